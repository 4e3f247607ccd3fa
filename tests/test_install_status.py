"""What `status` says about the schedule and the sync's health."""

import json
import time
from datetime import datetime

from install_fakes import InstallerTest


class Status(InstallerTest):
    def setUp(self):
        super().setUp()
        self.install_checked("schedule", "--via", "cron")
        self.record = self.m.state / "schedule.json"

    def change_record(self, **changes):
        self.record.write_text(json.dumps({**json.loads(self.record.read_text()), **changes}))

    def log(self, *lines, ago=0):
        stamp = datetime.fromtimestamp(time.time() - ago).strftime("%Y-%m-%d %H:%M:%S")
        (self.m.state / "sync.log").write_text("".join(f"{stamp} {line}\n" for line in lines))
        return stamp

    def test_it_says_when_the_last_run_was(self):
        self.assertIn("Last run: none yet", self.install_checked("status"))
        stamp = self.log("inserted=3 duplicates=0 planned=3 mode=sync")
        self.assertIn(f"Last run: {stamp} inserted=3", self.install_checked("status"))

    def test_it_complains_of_a_quiet_schedule_until_that_is_removed(self):
        self.change_record(since=int(time.time()) - 86400)
        self.log("inserted=3", ago=80000)
        self.assertIn("gone quiet", self.install_checked("status", code=42))
        self.install_checked("uninstall")
        self.assertIn("Nothing is scheduled", self.install_checked("status"))

    def test_it_complains_of_runs_that_keep_failing(self):
        self.log(*["exit=20 error=No dashboard"] * 3)
        self.assertIn("keep failing: exit=20 error=No dashboard", self.install_checked("status", code=42))

    def test_it_notices_a_schedule_that_was_switched_off_or_deleted(self):
        self.crontab.content = b"# " + self.crontab.content
        self.assertIn("switched off", self.install_checked("status", code=42))
        self.crontab.content = b""
        self.assertIn("gone from cron", self.install_checked("status", code=42))

    def test_it_notices_that_python_has_moved(self):
        self.change_record(python=str(self.m.home / "old-python"))
        self.assertRegex(self.install_checked("status", code=42), "is gone.*old-python")

    def test_a_damaged_record_does_not_hide_the_schedule(self):
        for damage in (b"", b"\xff", b"[]", b'{"every": "x"}'):
            self.record.write_bytes(damage)
            self.assertIn("Scheduled via cron", self.install_checked("status"))
        self.install_checked("uninstall")
        self.assertEqual(self.crontab.lines(), [])

    def test_its_problems_are_those_of_check(self):
        self.m.write_prices({"model": "glm-5.2", "input": "dear"})
        (problem,) = self.m.perform("--check").document["problems"]
        self.assertIn(" ".join(problem.split()), self.install_checked("status", code=42))

    def test_it_looks_where_the_schedule_does(self):
        self.m.dashboard.path.parent.rename("moved")
        self.assertIn("Problem: Found no CC Switch", self.install_checked("status", code=42))
        self.install_checked("schedule", CC_SWITCH_HOME="moved")
        self.install_checked("status")
        self.install_checked("schedule", "--", "--cc-switch-db", "typo.db")
        self.assertIn("typo.db", self.install_checked("status", code=42))

    def test_without_a_schedule_nothing_needs_cc_switch(self):
        self.install_checked("uninstall")
        self.m.dashboard.path.unlink()
        self.assertNotIn("Problem", self.install_checked("status"))
