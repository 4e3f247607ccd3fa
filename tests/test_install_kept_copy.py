"""The schedule outlives the folder that it was made from, and follows an upgrade of it."""

import json
import os
import shutil
import sys
from pathlib import Path
from unittest import mock

from install_fakes import REAL_RUN, InstallerTest, cli, posix_only
from world import PROJECT


class KeptCopy(InstallerTest):
    def setUp(self):
        super().setUp()
        self.download, self.kept = self.m.home / "Downloads" / "project", self.m.state / "kept-copy"
        # A wheel's name for the folder, as in uvx's cache.
        self.tools = self.download / "hermes_usage_tools"
        shutil.copytree(PROJECT / "tools", self.tools, ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copy(PROJECT / "hermes_usage_sync.py", self.download)
        self.patch(mock.patch.object(cli.kept_copy, "TOOLS", self.tools))
        self.install_checked("schedule", "--via", "launchd")

    def upgrade(self):
        with open(self.download / "hermes_usage_sync.py", "a", encoding="utf-8") as script:
            script.write('\n\ndef perform(options):\n    print("upgraded", end="")\n    sys.exit(0)\n')

    def printed_by_a_run(self):
        command = self.agent()["ProgramArguments"]
        return REAL_RUN(command, env=self.elsewhere.env, input=b"", capture_output=True, check=True).stdout

    def test_it_runs_when_the_download_is_gone(self):
        shutil.rmtree(self.download)
        self.assertNotIn("Downloads", str(self.agent()))
        self.fire_agent_checked()
        self.m.assert_agrees()

    def test_it_runs_when_the_download_is_half_gone_or_cannot_be_read(self):
        (self.tools / "scheduled_sync.py").unlink()
        self.fire_agent_checked()
        (self.download / "hermes_usage_sync.py").unlink()
        (self.download / "hermes_usage_sync.py").mkdir()  # opening it fails, as in a folder that macOS protects
        self.m.hermes().call("later", 2)
        self.fire_agent_checked()
        self.m.assert_agrees()

    def test_an_upgrade_in_place_is_followed_at_once_and_outlives_the_download(self):
        self.upgrade()
        self.assertIn("another version", self.install_checked("status"))
        self.assertEqual(self.printed_by_a_run(), b"upgraded")
        self.assertNotIn("another version", self.install_checked("status"))
        shutil.rmtree(self.download)
        self.assertEqual(self.printed_by_a_run(), b"upgraded")

    def test_a_folder_that_has_changed_hands_is_not_followed(self):
        origin = json.loads((self.kept / "origin.json").read_bytes())
        (self.kept / "origin.json").write_text(json.dumps({**origin, "owners": [uid + 1 for uid in origin["owners"]]}))
        self.upgrade()
        self.fire_agent_checked()
        self.m.assert_agrees()

    def test_scheduling_again_clears_an_older_versions_files(self):
        (self.tools / "bench.py").unlink()
        self.install_checked("schedule")
        self.assertFalse((self.kept / "tools" / "bench.py").exists())

    def test_the_copy_can_renew_the_schedule_and_still_follows_the_download(self):
        with mock.patch.object(cli.kept_copy, "TOOLS", self.kept / "tools"):
            self.install_checked("schedule", "--every", 30)
        self.upgrade()
        self.assertEqual(self.printed_by_a_run(), b"upgraded")

    def test_it_goes_with_the_last_job(self):
        self.install_checked("alerts")
        self.install_checked("uninstall", "schedule")
        self.assertTrue(self.kept.exists())
        self.install_checked("uninstall", "alerts")
        self.assertFalse(self.kept.exists())


class VirtualEnvironment(InstallerTest):
    @posix_only
    def test_the_schedule_takes_the_python_that_it_was_made_from(self):
        venv = self.elsewhere.home / "cache"
        REAL_RUN([sys.executable, "-m", "venv", "--without-pip", str(venv)], check=True)
        command = [venv / "bin" / "python", PROJECT / "tools" / "install.py", "schedule", "--via=systemd", "--dry-run"]
        unit = REAL_RUN(command, env={**self.m.env, "PATH": ""}, capture_output=True, text=True, check=True).stdout
        python = Path(unit.split('"$$@"\' "')[1].split('"')[0])
        shutil.rmtree(venv)
        self.assertTrue(os.access(python, os.X_OK), python)
