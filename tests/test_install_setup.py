"""`setup`, on a desktop and on a server."""

import json
import shutil
import sys

from install_fakes import InstallerTest, contents, enabled_in
from world import Dashboard, Machine


class Setup(InstallerTest):
    def set_up_checked(self, *arguments, **options):
        return self.install_checked("setup", "--via", "launchd", *arguments, **options)

    def booked_calls(self):
        return json.loads(self.m.run_checked("models", "--json", script="tools/hermes_cost").stdout)["total"]["calls"]

    def test_it_syncs_schedules_installs_and_says_where_to_look(self):
        said = self.set_up_checked()
        self.assertRegex(said, "Added 3 requests.*every 15 minutes.*installed, enabled.*Where to look.*_hermes_session")
        self.m.assert_agrees()
        self.assertEqual((self.running(), enabled_in(self.m.root)), (["launchd"], {"hermes-cost"}))
        self.m.hermes().call("later", 2)
        self.fire_agent_checked()
        self.m.assert_agrees()
        self.install_checked("status")

    def test_it_is_safe_to_repeat(self):
        self.set_up_checked("--every", 30, "--state-db", "my.db")
        before = self.agent(), contents(self.m.root / "plugins")
        self.assertIn("up to date, enabled", self.install_checked("setup"))
        self.assertEqual((self.agent(), contents(self.m.root / "plugins")), before)
        self.assertEqual(self.running(), ["launchd"])
        self.m.assert_agrees()

    def test_repeated_in_another_shell_it_finds_what_the_schedule_finds(self):
        self.m.root.rename("moved")
        self.set_up_checked(HERMES_HOME="moved")
        self.assertIn("up to date, enabled", self.install_checked("setup"))

    def test_a_dry_run_changes_nothing(self):
        def files():
            return {name: data for name, data in contents(self.m.home).items() if not name.endswith(("-wal", "-shm"))}

        before = files()
        self.assertRegex(self.set_up_checked("--dry-run"), "Would add 3.*Would schedule.*would be written and enabled")
        self.assertEqual((files(), self.running()), (before, []))
        self.m.dashboard.path.unlink()
        self.assertIn("Would schedule the booking alone", self.set_up_checked("--dry-run"))
        self.assertFalse(self.m.state.exists())

    def test_a_server_books_alone_until_cc_switch_comes(self):
        shutil.rmtree(self.m.dashboard.path.parent)
        said = self.set_up_checked()
        self.assertIn("Scheduled the booking alone", said)
        self.assertNotRegex(said, "Problem|Error|will fail")
        hermes = self.m.hermes()
        hermes.call("later", 2)
        self.fire_agent_checked()
        hermes.sql("DELETE FROM session_model_usage")
        hermes.sql("DELETE FROM sessions")
        self.assertEqual(self.booked_calls(), 5)
        self.install_checked("status")
        self.install_checked("setup")
        self.assertEqual(self.agent()["ProgramArguments"].count("--book"), 1)

        self.m.dashboard = Dashboard(self.m.dashboard.path)
        self.assertIn("Run `setup` to fill", self.install_checked("status"))
        self.install_checked("setup")
        self.m.assert_agrees()
        self.assertNotIn("--book", self.agent()["ProgramArguments"])

    def test_a_cc_switch_that_was_named_must_be_there(self):
        self.assertIn("typo.db", self.set_up_checked("--cc-switch-db", "typo.db", code=20))
        self.assertIn("typo.db", self.set_up_checked(code=20, CC_SWITCH_DB="typo.db"))
        self.assertEqual(self.running(), [])

    def test_with_hermes_on_another_machine_it_takes_that_and_installs_no_plugin(self):
        shutil.rmtree(self.m.root)
        far = Machine(self.elsewhere.home / "far", dashboard=False)
        far.hermes().call("there", 4)
        self.m.truth = far.truth
        far.run_checked("--export", self.m.home / "far.json")
        self.assertNotIn("Plugin", self.set_up_checked("--import", "far.json"))
        self.m.assert_agrees()
        self.assertEqual(self.agent()["ProgramArguments"][-2:], ["--import", str(self.m.home / "far.json")])

    def test_a_remote_that_fails_leaves_the_schedule_as_it_was(self):
        self.set_up_checked()
        before = self.agent()
        said = self.set_up_checked("--remote", f'"{sys.executable}" --no-such-flag', code=10)
        self.assertIn("No schedule was made or changed", said)
        self.assertEqual(self.agent(), before)

    def test_with_no_hermes_at_all_nothing_is_installed(self):
        shutil.rmtree(self.m.root)
        self.set_up_checked(code=10)
        self.assertEqual(self.running(), [])

    def test_one_damaged_profile_does_not_keep_the_others_from_their_schedule(self):
        self.m.hermes("work").path.write_bytes(b"not a database" * 100)
        self.assertRegex(self.set_up_checked(code=11), "Problem: .*work.*Scheduled every")
        self.m.assert_agrees()

    def test_a_scheduler_that_refuses_does_not_keep_the_plugin_out(self):
        self.launchctl.refuses.add("bootstrap")
        self.assertIn("not allowed", self.set_up_checked(code=30))
        self.assertEqual(enabled_in(self.m.root), {"hermes-cost"})

    def test_it_does_not_sync_without_the_arguments_of_version_1s_task(self):
        self.schtasks.tasks["hermes-usage-sync"] = "<Task><Arguments>sync.py -- --state-db s.db</Arguments></Task>"
        self.assertIn("again with -- --state-db s.db", self.set_up_checked(code=2))
        self.assertFalse(self.m.ledger.exists())
        self.set_up_checked("--")
        self.assertEqual(self.running(), ["launchd"])
