"""The installer as a command, with the real Hermes and the real crontab. Its PATH holds no other scheduler."""

import os
import shutil
import subprocess
import unittest

from install_fakes import ODD, as_cron_runs, jobs_in
from real_hermes import HERMES, Rig, needs_hermes
from world import Machine, MachineTest


class WithOneProgram(MachineTest):
    def offer(self, program):
        self.path = self.m.home / "bin"
        self.path.mkdir()
        (self.path / os.path.basename(program)).symlink_to(program)

    def install_checked(self, *arguments, code=0):
        done = self.m.run_checked(*arguments, script="tools/install.py", code=code, PATH=str(self.path))
        return " ".join(done.stdout.split())


@unittest.skipUnless(os.environ.get("HERMES_USAGE_TEST_CRONTAB"), "set HERMES_USAGE_TEST_CRONTAB=1 to use your crontab")
@unittest.skipUnless(shutil.which("crontab"), "needs crontab")
class RealCrontab(WithOneProgram):
    def crontab(self, flag, content=b""):
        return subprocess.run(["crontab", flag], input=content, capture_output=True)

    def test_the_line_is_accepted_fills_the_dashboard_and_goes_again(self):
        before = self.crontab("-l")
        self.addCleanup(self.crontab, "-r" if before.returncode else "-", before.stdout)
        others = "# 备份\n0 0 1 1 * true 100\\% # hermes-usage-sync\n".encode()
        self.crontab("-", others).check_returncode()
        self.offer(shutil.which("crontab"))
        self.m = Machine(self.m.home / ODD)
        self.m.hermes().call("first", 3)
        # Once a day, so that a running daemon does not join in.
        self.install_checked("schedule", "--via", "cron", "--every", 720)
        self.install_checked("schedule", "--via", "cron", "--every", 1440)
        *kept, ours = self.crontab("-l").stdout.splitlines(keepends=True)
        self.assertEqual(b"".join(kept), others)
        subprocess.run(as_cron_runs(ours.decode()), shell=True, env={"PATH": os.defpath}, check=True)
        self.m.assert_agrees()
        self.assertIn("inserted=3", self.install_checked("status"))
        self.install_checked("uninstall")
        self.assertEqual(self.crontab("-l").stdout, others)


@needs_hermes
class RealHermes(WithOneProgram):
    def setUp(self):
        super().setUp()
        self.offer(HERMES)
        self.m = Machine(self.m.home / "张三's 100% home")
        self.rig = Rig(self.m.home)
        self.addCleanup(self.rig.close)
        self.m.env = self.rig.env
        self.work = self.rig.home / "profiles" / "work"
        self.rig.configure(self.work)
        self.rig.run("choose", "profile", "use", "work")

    def test_a_cron_job_is_created_fires_fills_the_dashboard_and_is_removed(self):
        self.rig.chat("LOOP2")
        self.install_checked("schedule", "--via", "hermes", "--profile", "default")
        self.assertEqual((len(jobs_in(self.rig.home)), jobs_in(self.work)), (1, []))
        self.install_checked("schedule", "--via", "hermes", "--every", 30)
        self.install_checked("schedule", "--via", "hermes", "--every", 30)
        (job,) = jobs_in(self.work)
        self.assertEqual((job["no_agent"], job["schedule_display"], jobs_in(self.rig.home)), (True, "every 30m", []))

        self.rig.run("fire", "cron", "run", job["id"])
        shown, served = self.m.dashboard.totals(), self.rig.truth()["total"]
        self.assertEqual(shown[:3], (3, served["input_tokens"], served["output_tokens"]))
        self.assertAlmostEqual(shown.cost, served["cost_usd"], 6)
        self.assertEqual([job["last_status"] for job in jobs_in(self.work)], ["ok"])
        self.assertIn("inserted=3", self.install_checked("status"))

        self.install_checked("uninstall")
        self.assertEqual((jobs_in(self.work), list(self.work.glob("scripts/*"))), ([], []))
        self.assertTrue(self.m.ledger.is_file())
        self.assertEqual(self.rig.refused, [])

    def test_the_plugin_is_enabled_seen_when_disabled_and_removed(self):
        def enabled(profile):
            return "hermes-cost" in self.rig.run("list", "-p", profile, "plugins", "list", "--enabled", "--plain")

        self.install_checked("plugin")
        self.assertTrue(enabled("default") and enabled("work"))
        self.assertIn("session-analytics", self.rig.run("skills", "skills", "list"))
        self.assertIn("allow_tool_override: false", (self.work / "config.yaml").read_text("utf-8"))
        self.rig.run("disable", "plugins", "disable", "hermes-cost")
        self.assertRegex(self.install_checked("status", code=42), "default: up to date, enabled.* work: disabled")
        self.install_checked("uninstall")
        self.assertEqual(list(self.rig.home.rglob("plugins/hermes-cost")), [])

    def test_settings_with_a_typo_are_not_replaced_by_the_defaults(self):
        broken = b"model:\n  api_key: sk-secret: [\n"
        (self.work / "config.yaml").write_bytes(broken)
        said = self.install_checked("plugin", "--profile", "work", code=42)
        self.assertIn("cannot read its settings", said)
        self.assertNotIn("sk-secret", said)
        self.install_checked("uninstall")
        self.assertEqual((self.work / "config.yaml").read_bytes(), broken)
