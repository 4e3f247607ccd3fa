"""`alerts`, with its parts of `status` and `uninstall`, against a model of the `hermes` command."""

import sys
from datetime import datetime, timedelta

from install_fakes import REAL_RUN, InstallerTest, contents, jobs_in, save_jobs
from world import MILLION


class Alerts(InstallerTest):
    def setUp(self):
        super().setUp()
        self.work = self.m.hermes("work").path.parent
        self.script = self.m.root / "scripts" / "hermes-cost-alerts-job.py"

    def message(self):
        """What the job's script prints when Hermes runs it."""
        command = [sys.executable, str(self.script)]
        done = REAL_RUN(command, env=self.elsewhere.env, cwd=self.script.parent, input=b"", capture_output=True)
        return (done.stdout + done.stderr).decode().strip(), done.returncode

    def test_the_job_says_a_thing_once_and_installing_does_not_use_it_up(self):
        self.m.hermes().call("dear", tokens=MILLION, cost=7)
        self.install_checked("alerts", "--daily", "$5")
        (job,) = jobs_in(self.m.root)
        self.assertEqual((job["no_agent"], job["deliver"], job["script"]), (True, "origin", self.script.name))
        text, code = self.message()
        self.assertEqual(("$7.03" in text, code), (True, 0), text)
        self.assertEqual(self.message(), ("", 0))

    def test_it_says_when_there_is_no_chat_to_deliver_to(self):
        def asks_for_a_home(target):
            said = self.install_checked("alerts", "--deliver", target) + self.install_checked("status")
            self.assertNotIn("sk-secret", said)
            return said.count("/sethome") == 2

        targets = ("origin", "telegram", "telegarm", "slack:C1", "local")
        (self.m.root / ".env").write_text("KEY=sk-secret\n# TELEGRAM_HOME_CHANNEL=1\nSLACK_HOME_CHANNEL=\n")
        self.assertEqual(list(filter(asks_for_a_home, targets)), ["origin", "telegram", "telegarm"])
        (self.m.root / ".env").write_text("TELEGRAM_HOME_CHANNEL=1\nKEY=sk-secret\n", "utf-8-sig")
        self.assertEqual(list(filter(asks_for_a_home, targets)), ["telegarm"])

    def test_it_speaks_the_language_of_the_profiles_chats(self):
        self.install_checked("alerts", "--daily", "$5")
        self.m.hermes().call("dear", tokens=MILLION, cost=7)
        self.m.hermes().configure("display:\n  language: zh\n")
        self.assertRegex(self.message()[0], "[\u4e00-\u9fff]")

    def test_a_limit_can_be_taken_back(self):
        self.install_checked("alerts", "--daily", "$5")
        self.assertEqual(self.message(), ("", 0))
        self.assertNotIn("limit", self.install_checked("alerts", "--daily", "off"))
        self.m.hermes().call("dear", tokens=MILLION, cost=7)
        self.assertEqual(self.message(), ("", 0))

    def test_running_it_again_leaves_one_job_and_keeps_all_but_the_pausing(self):
        self.install_checked("alerts", "--profile", "work")
        self.install_checked("alerts", "--profile", "default", "--deliver", "telegram", "--daily", 5)
        self.install_checked("alerts", "--deliver", "slack", "--pause-runaways")
        self.assertIn("--pause-runaways", self.script.read_text("utf-8"))
        self.assertIn("day's limit is 5. A month's limit is 90.", self.install_checked("alerts", "--monthly", 90))
        self.assertNotIn("--pause-runaways", self.script.read_text("utf-8"))
        self.assertEqual(([job["deliver"] for job in jobs_in(self.m.root)], jobs_in(self.work)), (["slack"], []))
        self.assertEqual(list(self.work.glob("scripts/*")), [])

    def test_it_watches_the_ledger_of_the_schedule_even_of_a_later_one(self):
        self.install_checked("alerts")
        self.install_checked("schedule", "--via", "launchd", "--", "--state-db", "my.db")
        self.fire_agent_checked()
        self.assertEqual(self.message(), ("", 0))
        self.assertFalse(self.m.ledger.exists())

    def test_what_is_wrong_is_refused_before_any_change(self):
        before = contents(self.m.home)
        self.assertIn("--daily", self.install_checked("alerts", "--daily", "lots", code=2))
        self.assertIn("--monthly", self.install_checked("alerts", "--monthly=-5", code=2))
        self.assertIn("default, work", self.install_checked("alerts", "--profile", "play", code=10))
        self.hermes.refuses.add("create")
        self.assertIn("not allowed", self.install_checked("alerts", code=30))
        del self.programs["hermes"]
        self.assertIn("on PATH", self.install_checked("alerts", code=30))
        self.assertEqual(contents(self.m.home), before)

    def test_dry_runs_change_nothing(self):
        self.install_checked("alerts", "--profile", "work")
        before = contents(self.m.home)
        said = self.install_checked("alerts", "--profile", "default", "--daily", 5, "--dry-run")
        self.assertRegex(said, "Would look for alerts.*Would remove the alerts.*--daily=5")
        self.assertIn("Would remove the alerts", self.install_checked("uninstall", "--dry-run"))
        self.assertEqual(contents(self.m.home), before)

    def test_status_names_each_way_in_which_alerts_can_fail_to_arrive(self):
        self.assertIn("No alerts are sent", self.install_checked("status"))
        self.install_checked("alerts", "--deliver", "telegram")
        self.assertIn("They go to telegram", self.install_checked("status"))
        sound = jobs_in(self.m.root)
        cases = {
            "switched off": {"enabled": False},
            "over an hour late": {"next_run_at": (datetime.now() - timedelta(hours=2)).astimezone().isoformat()},
            "failed on its last run": {"last_status": "error", "last_error": "sk-secret"},
            "could not deliver": {"last_delivery_error": "sk-secret"},
            "is gone": {"script": "another.py"},
        }
        for problem, changes in cases.items():
            save_jobs(self.m.root, [{**job, **changes} for job in sound])
            said = self.install_checked("status", code=42)
            self.assertIn(problem, said)
            self.assertNotIn("sk-secret", said)

    def test_it_and_a_schedule_in_the_same_profile_are_removed_apart(self):
        self.install_checked("schedule", "--via", "hermes")
        self.install_checked("alerts")
        self.install_checked("uninstall", "alerts")
        self.assertEqual(([job["script"] for job in jobs_in(self.m.root)]), ["hermes-usage-sync-job.py"])
        self.install_checked("alerts")
        self.install_checked("uninstall", "schedule")
        self.assertEqual(self.message(), ("", 0))
        self.install_checked("uninstall")
        self.assertEqual((jobs_in(self.m.root), list(self.m.root.glob("scripts/*"))), ([], []))
        self.install_checked("status")

    def test_a_job_that_will_not_go_keeps_what_it_runs(self):
        self.install_checked("alerts")
        self.hermes.refuses.add("remove")
        self.assertIn("did not remove", self.install_checked("uninstall", code=30))
        self.assertEqual(self.message(), ("", 0))
