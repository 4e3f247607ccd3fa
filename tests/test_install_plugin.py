"""`plugin`, with its parts of `status` and `uninstall`, against a model of the `hermes` command."""

import shutil
import subprocess
from unittest import mock

from install_fakes import InstallerTest, cli, contents, enabled_in, posix_only
from world import PROJECT

ORIGINALS = {
    "plugin.yaml": b"name: hermes-cost\n",
    "__init__.py": b"# one\n",
    "sync_script.py": b"",
    "dashboard/manifest.json": b"{}",
    "views/old.py": b"# old\n",
    "skill/SKILL.md": b"# skill\n",
}


def put(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def visible(folder):
    return {name: content for name, content in contents(folder).items() if not name.startswith(".")}


class Plugin(InstallerTest):
    def setUp(self):
        super().setUp()
        self.source, self.work = self.elsewhere.home / "source", self.m.root / "profiles" / "work"
        put(self.source, {**ORIGINALS, "__pycache__/x.pyc": b"", ".DS_Store": b""})
        self.work.mkdir(parents=True)
        self.patch(mock.patch.object(cli.plugin, "SOURCE", self.source))
        put(self.elsewhere.home, {"zh_CN.json": b"{}"})
        self.patch(mock.patch.object(cli.plugin, "TRANSLATIONS", self.elsewhere.home / "zh_CN.json"))
        self.plugin, self.skill = self.m.root / "plugins/hermes-cost", self.m.root / "skills/session-analytics"

    def test_every_profile_gets_an_enabled_copy_with_the_script_and_the_skill(self):
        (self.m.root / "active_profile").write_text("work")
        (self.m.root / "profiles" / ".trash").mkdir()
        self.assertIn("hermes gateway restart", self.install_checked("plugin"))
        script = {"hermes_usage_sync.py": (PROJECT / "hermes_usage_sync.py").read_bytes(), "zh_CN.json": b"{}"}
        for home in (self.m.root, self.work):
            self.assertEqual(visible(home / "plugins/hermes-cost"), {**ORIGINALS, **script})
            self.assertEqual(visible(home / "skills/session-analytics"), {"SKILL.md": b"# skill\n"})
            self.assertEqual(enabled_in(home), {"hermes-cost"})
        self.assertEqual(contents(self.m.root / "profiles" / ".trash"), {})
        self.assertEqual(self.install_checked("status").count("up to date, enabled"), 2)

    def test_one_profile_can_be_named(self):
        self.install_checked("plugin", "--profile", "Work")
        self.assertRegex(self.install_checked("status"), "default: missing.* work: up to date")
        self.assertIn("default, work", self.install_checked("plugin", "--profile", "../work", code=10))

    def test_without_hermes_there_is_nowhere_to_install(self):
        shutil.rmtree(self.m.root)
        self.assertIn("Run Hermes once", self.install_checked("plugin", code=10))
        self.assertFalse(self.m.root.exists())

    def test_a_second_run_changes_nothing_and_asks_for_no_restart(self):
        self.install_checked("plugin")
        self.hermes.calls.clear()
        self.assertNotIn("restart", self.install_checked("plugin"))
        self.assertEqual({words[1] for words in self.hermes.calls}, {"list"})

    def test_an_upgrade_replaces_our_files_and_keeps_the_users(self):
        self.install_checked("plugin")
        put(self.plugin, {"notes.txt": b"mine", "views/__pycache__/old.pyc": b""})
        self.install_checked("status")
        shutil.rmtree(self.source / "views")
        put(self.source, {"__init__.py": b"# two\n", "skill/SKILL.md": b"# SKILL\n"})
        self.assertIn("default: outdated, skill outdated", self.install_checked("status", code=42))
        self.assertRegex(self.install_checked("plugin"), "upgraded, enabled.*hermes gateway restart")
        self.assertEqual([visible(self.plugin)[name] for name in ("__init__.py", "notes.txt")], [b"# two\n", b"mine"])
        self.assertFalse((self.plugin / "views").exists())
        self.install_checked("status")

    def test_status_shows_a_disabled_or_damaged_copy_and_plugin_mends_it(self):
        self.install_checked("plugin")
        (self.m.root / "config.yaml").unlink()
        (self.work / "plugins/hermes-cost/hermes_usage_sync.py").unlink()
        (self.work / "plugins/hermes-cost/.hermes-usage-install.json").write_bytes(b"\0")
        shutil.rmtree(self.work / "skills")
        self.assertRegex(self.install_checked("status", code=42), "default: disabled .* work: outdated, skill missing")
        self.install_checked("plugin")
        self.install_checked("status")

    def test_uninstall_removes_and_disables_it_and_keeps_the_call_log(self):
        self.install_checked("plugin")
        put(self.m.root, {"plugin-data/hermes-cost/log": b"kept", "plugins/hermes-cost/__pycache__/x.pyc": b""})
        self.install_checked("uninstall")
        for home in (self.m.root, self.work):
            self.assertEqual(([*home.glob("plugins/*"), *home.glob("skills/*")], enabled_in(home)), ([], set()))
        self.assertEqual(contents(self.m.root / "plugin-data"), {"hermes-cost/log": b"kept"})

    def test_what_was_added_to_the_skill_outlives_uninstall_and_reinstall(self):
        self.install_checked("plugin")
        put(self.skill, {"references/mine.md": b"mine"})
        self.install_checked("uninstall")
        self.assertEqual(visible(self.skill), {"references/mine.md": b"mine"})
        self.install_checked("plugin")
        self.assertEqual(visible(self.skill).keys(), {"references/mine.md", "SKILL.md"})

    def test_the_schedule_and_the_plugin_can_be_removed_apart(self):
        self.install_checked("schedule", "--via", "cron")
        self.install_checked("plugin")
        self.install_checked("uninstall", "--profile", "work")
        self.assertRegex(self.install_checked("status"), "via cron.* default: up to date.* work: missing")
        self.install_checked("uninstall", "schedule")
        self.assertRegex(self.install_checked("status"), "Nothing is scheduled.* default: up to date")
        self.install_checked("schedule", "--via", "cron")
        self.install_checked("uninstall", "plugin")
        self.assertRegex(self.install_checked("status"), "via cron.* default: missing")

    def test_someone_elses_plugin_of_that_name_is_not_changed_enabled_or_removed(self):
        put(self.plugin, {"plugin.yaml": b"name: hermes-cost\nauthor: other\n"})
        before = contents(self.plugin)
        self.assertIn("left alone", self.install_checked("plugin", code=42))
        self.assertEqual((enabled_in(self.m.root), enabled_in(self.work)), (set(), {"hermes-cost"}))
        self.install_checked("uninstall")
        self.assertEqual(contents(self.plugin), before)

    def test_someone_elses_skill_of_that_name_keeps_working(self):
        put(self.skill, {"SKILL.md": b"theirs"})
        put(self.work, {"skills/data/session-analytics/SKILL.md": b"theirs"})
        self.assertEqual(self.install_checked("plugin", code=42).count("installed, without the skill, enabled"), 2)
        self.assertEqual(len(contents(self.work / "skills")), 1)
        self.install_checked("uninstall")
        self.assertEqual(contents(self.skill), {"SKILL.md": b"theirs"})

    def test_without_the_hermes_command_it_copies_and_says_what_is_left(self):
        del self.programs["hermes"]
        self.assertIn("hermes -p work plugins enable hermes-cost", self.install_checked("plugin", code=42))
        self.assertTrue((self.work / "plugins/hermes-cost/plugin.yaml").is_file())
        self.assertIn("work: disabled", self.install_checked("status", code=42))
        (self.work / "config.yaml").write_text("plugins: {enabled: [hermes-cost]}")
        self.assertIn("perhaps enabled", self.install_checked("plugin", "--profile", "work"))
        self.install_checked("uninstall")
        self.assertFalse(self.plugin.exists())

    def test_an_enabling_that_only_seems_to_work_is_noticed(self):
        self.hermes.refuses.add("enable")
        self.assertIn("did not switch the plugin on or off. It said: Failed", self.install_checked("plugin", code=42))

    def test_a_profile_that_cannot_be_written_does_not_stop_the_others(self):
        (self.m.root / "plugins").write_text("a file")
        self.assertRegex(self.install_checked("plugin", code=30), "default: failed.* work: installed, enabled")

    def test_enabling_is_announced_and_may_take_minutes(self):
        with mock.patch.object(subprocess, "run", wraps=self.answer) as run:
            self.assertIn("may take minutes", self.install_checked("plugin", "--profile", "work"))
        (seconds,) = [options["timeout"] for (command,), options in run.call_args_list if "enable" in command]
        self.assertGreaterEqual(seconds, 900)

    def test_the_folder_that_hermes_copied_alone_is_finished(self):
        put(self.plugin, ORIGINALS)
        self.assertIn("default: outdated", self.install_checked("status", code=42))
        self.install_checked("plugin")
        self.assertIn("hermes_usage_sync.py", visible(self.plugin))
        self.install_checked("status")

    @posix_only
    def test_a_link_to_a_checkout_is_left_alone(self):
        self.plugin.parent.mkdir()
        self.plugin.symlink_to(self.source)
        self.assertIn("left alone", self.install_checked("plugin", code=42))
        self.install_checked("uninstall")
        self.assertLessEqual(ORIGINALS.items(), contents(self.source).items())

    def test_the_fleet_is_shared_only_on_request_and_until_that_is_taken_back(self):
        def sharing():
            return [(home / "plugin-data/hermes-cost/share-fleet").exists() for home in (self.m.root, self.work)]

        self.install_checked("plugin")
        self.install_checked("plugin", "--share-fleet", "--dry-run")
        self.assertEqual(sharing(), [False, False])
        self.install_checked("plugin", "--share-fleet", "--profile", "work")
        self.install_checked("plugin")
        self.assertEqual(sharing(), [False, True])
        self.assertEqual(self.install_checked("status").count("chats see every profile"), 1)
        self.install_checked("plugin", "--no-share-fleet")
        self.assertEqual(sharing(), [False, False])
        self.install_checked("plugin", "--share-fleet")
        self.install_checked("uninstall", "plugin")
        self.assertEqual(sharing(), [False, False])

    def test_dry_runs_change_nothing(self):
        self.install_checked("plugin", "--profile", "work")
        before = contents(self.m.root)
        self.assertIn("session-analytics", self.install_checked("plugin", "--dry-run"))
        self.assertIn("work: would be removed", self.install_checked("uninstall", "--dry-run"))
        self.assertEqual(contents(self.m.root), before)
