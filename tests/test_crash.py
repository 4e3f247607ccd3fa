"""The real script, stopped dead at each commit in turn, or by a full disk."""

import itertools
import os
import shutil
import sqlite3
import sys
import unittest
from contextlib import closing

from world import MILLION, PROJECT, Machine, MachineTest, noon, used

# Runs the script, and ends the process just before or just after its nth COMMIT, in whichever database.
DIE = """
import os, runpy, sqlite3, sys
left, connect, last = [int(os.environ["BOUNDARY"])], sqlite3.connect, [""]

def trace(statement):
    for _ in range((statement == "COMMIT") + (last[0] == "COMMIT")):
        left[0] -= 1
        if left[0] < 0:
            os._exit(99)
    last[0] = statement

def traced(*args, **options):
    db = connect(*args, **options)
    db.set_trace_callback(trace)
    return db

sqlite3.connect = traced
sys.exit(runpy.run_path(sys.argv.pop(1))["main"]())
"""
FULL_DISK = """
import resource, runpy, sys
main = runpy.run_path(sys.argv.pop(1))["main"]
resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv.pop(1)),) * 2)
sys.exit(main())
"""


class Crashes(MachineTest):
    def at_each_boundary(self, prepare, *args):
        """Yields a machine on which the script has just died, once for each boundary."""
        wrapper = self.m.home / "die.py"
        wrapper.write_text(DIE)
        for boundary in itertools.count():
            m = Machine(self.m.home / str(boundary))
            prepare(m)
            run = m.run_checked(
                PROJECT / "hermes_usage_sync.py", *args, script=wrapper, code=(0, 99), BOUNDARY=str(boundary)
            )
            if run.returncode == 0:
                self.assertGreaterEqual(boundary, 3)
                return
            yield m
            shutil.rmtree(m.home)

    def life_goes_on(self, m):
        m.hermes().call("old", 3, at=noon(41))
        m.hermes().call("new", 2)
        m.dashboard.rollup()

    def long_history(self, m):
        m.hermes().call("old", 1100, at=noon(45))
        m.hermes("work").call("new", 5)

    def test_a_first_sync(self):
        for m in self.at_each_boundary(self.long_history):
            m.run_checked("--check")
            self.life_goes_on(m)
            m.sync_checked()
            m.run_checked("--report")

    def test_a_later_sync(self):
        def prepare(m):
            used(m).call("older", 1100, at=noon(50))
            m.dashboard.rollup()

        for m in self.at_each_boundary(prepare):
            self.life_goes_on(m)
            m.sync_checked()

    def test_a_refill(self):
        def prepare(m):
            empty = m.dashboard.backup()
            self.long_history(m)
            m.sync_checked()
            m.dashboard.restore(empty)

        for m in self.at_each_boundary(prepare):
            self.life_goes_on(m)
            m.sync_checked()

    def test_a_purge_is_undone_or_finished_by_the_next_sync(self):
        def prepare(m):
            used(m).call("busy", 1100)
            m.sync_checked()
            m.dashboard.rollup()

        for m in self.at_each_boundary(prepare, "--purge"):
            self.life_goes_on(m)
            m.sync_checked()

    def test_an_adoption_is_done_whole_or_asked_for_again(self):
        def prepare(m):
            m.hermes().call("old", 10, at=noon(45))
            m.sync_checked()
            m.ledger.unlink()
            m.hermes().call("later", 1100, at=noon(42))

        for m in self.at_each_boundary(prepare, "--adopt"):
            if m.run_checked(code=(0, 40)).returncode:
                m.run_checked("--adopt")
            self.life_goes_on(m)
            m.sync_checked()

    def test_a_reprice_is_finished_by_running_it_again(self):
        def prepare(m):
            for days in (45, 2):
                m.hermes().call(f"s{days}", 30, at=noon(days), tokens=MILLION, true_cost=3)
            m.run_checked()
            m.dashboard.rollup()
            m.write_prices({"model": "*", "input": 3, "output": 0, "cache_read": 0})

        for m in self.at_each_boundary(prepare, "--reprice"):
            m.sync_checked("--reprice")
            m.run_checked("--report")

    @unittest.skipIf(sys.platform == "win32", "needs a limit on file size")
    def test_a_full_disk_loses_nothing(self):
        wrapper = self.m.home / "full.py"
        wrapper.write_text(FULL_DISK)
        failures = set()
        for kib in (0, 16, 80, 128, 200, 500):
            m = Machine(self.m.home / str(kib))
            m.hermes(journal="DELETE").call("old", 1500, at=noon(45))
            run = m.run_checked(PROJECT / "hermes_usage_sync.py", kib * 1024, script=wrapper, code=30)
            failures.add("ledger" in run.stderr)
            self.assertEqual([name for name in os.listdir(m.dashboard.path.parent) if name.endswith(".tmp")], [])
            self.life_goes_on(m)
            m.sync_checked()
            with closing(sqlite3.connect(f"{m.dashboard.path}.hermes-usage-sync.bak")) as backup:
                self.assertEqual(backup.execute("PRAGMA integrity_check").fetchall(), [("ok",)])
        self.assertEqual(failures, {True, False}, "both databases must have been hit")
