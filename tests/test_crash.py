"""The real script, stopped dead at each commit in turn, or by a full disk."""

import itertools
import os
import shutil
import sys
import unittest

import released
from sync_world import ScriptTest, chat
from world import MILLION, PROJECT, Database, noon, used

SCRIPT = PROJECT / "hermes_usage_sync.py"
KILLED = 99
# Runs the script, and ends the process at the nth boundary: just before or after a COMMIT, or the renaming of a file.
DIE = f"""
import os, runpy, sqlite3, sys
left, last_statement = int(os.environ["BOUNDARY"]), ""
connect, replace = sqlite3.connect, os.replace

def boundary():
    global left
    left -= 1
    if left < 0:
        os._exit({KILLED})

def trace(statement):
    global last_statement
    if last_statement == "COMMIT":
        boundary()
    if statement == "COMMIT":
        boundary()
    last_statement = statement

def traced_connect(*args, **options):
    db = connect(*args, **options)
    db.set_trace_callback(trace)
    return db

def traced_replace(*args):
    boundary()
    replace(*args)
    boundary()

sqlite3.connect, os.replace = traced_connect, traced_replace
sys.exit(runpy.run_path(sys.argv.pop(1))["main"]())
"""
FULL_DISK = """
import resource, runpy, sys
main = runpy.run_path(sys.argv.pop(1))["main"]
resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv.pop(1)),) * 2)
sys.exit(main())
"""


def life_goes_on(m):
    m.hermes().call("old", 3, at=noon(41))
    m.hermes().call("new", 2)
    m.dashboard.rollup()


def long_history(m):
    m.hermes().call("old", 1100, at=noon(45))
    m.hermes("work").call("new", 5)


def logged_history(hermes):
    """Calls, a failure and a review."""
    chat(hermes, "logged", 4, noon(3))
    hermes.fail("logged", noon(3) + 100)
    hermes.review("logged", (2_000_000, 0, 0, 0), at=noon(3) + 200, true_cost=3)


class Crashes(ScriptTest):
    def at_each_boundary(self, prepare, *args, code=0):
        """Yields a machine on which the script has just died, once for each boundary. Unharmed, it exits `code`."""
        wrapper, first = self.m.home / "die.py", self.m
        wrapper.write_text(DIE)
        for boundary in itertools.count():
            self.m = first
            m = self.another_machine()
            prepare(m)
            process = m.start(SCRIPT, *args, script=wrapper, BOUNDARY=str(boundary))
            output = process.communicate()
            if process.returncode != KILLED:
                self.assertEqual(process.returncode, code, output)
                self.assertGreaterEqual(boundary, 2)
                return
            yield m
            shutil.rmtree(m.home)

    def assert_a_sync_catches_up(self, m, *args):
        life_goes_on(m)
        m.sync_checked(*args)
        self.assert_reconciled(*args)

    def assert_logged_history_shows_once(self, m, *args):
        self.assert_rows_are_calls(*args)
        self.assertEqual(m.dashboard.failures(), [(429, "RateLimitError")])
        self.assert_reconciled(*args)

    def test_a_first_sync(self):
        for m in self.at_each_boundary(long_history):
            m.run_checked("--check")
            self.assert_a_sync_catches_up(m)

    def test_a_later_sync(self):
        def prepare(m):
            used(m).call("older", 1100, at=noon(50))
            m.dashboard.rollup()

        for m in self.at_each_boundary(prepare):
            self.assert_a_sync_catches_up(m)

    def test_the_place_in_a_log_is_saved_with_its_records(self):
        def prepare(m):
            hermes = m.hermes(logs="0.22")
            chat(hermes, "logged", 2, noon(4))
            m.run_checked()
            logged_history(hermes)

        for m in self.at_each_boundary(prepare):
            m.hermes().rotate_log()
            self.assert_logged_history_shows_once(m)

    def test_booking_that_no_delivery_follows(self):
        def prepare(m):
            logged_history(m.hermes(logs="0.22"))

        for args, code in ((["--book"], 0), (["--cc-switch-db", "absent.db"], 20)):
            for m in self.at_each_boundary(prepare, *args, code=code):
                self.assert_logged_history_shows_once(m)

    def test_what_is_booked_is_safe_before_the_dashboard_is_written(self):
        def prepare(m):
            used(m).call("pruned", 4)

        booked = []
        for m in self.at_each_boundary(prepare):
            delivered = "pruned" in dict(m.dashboard.sql("SELECT session_id, 1 FROM proxy_request_logs"))
            m.hermes().delete("pruned")
            m.run_checked()
            missing = m.expected().requests - m.dashboard.totals().requests
            self.assertIn(missing, (0,) if delivered else (0, 4))
            booked.append(not missing and not delivered)
        self.assertIn(True, booked)

    def test_an_import(self):
        def prepare(m):
            vps = m.server()
            hermes = vps.hermes(logs="0.22", hours_off=8)
            chat(hermes, "logged", 2, noon(4))
            m.run_checked("--import", vps.export_as("vps", m.home / "vps.export", at=noon(4) + 100))
            logged_history(hermes)
            vps.export_as("vps", m.home / "vps.export")

        for m in self.at_each_boundary(prepare, "--import", "vps.export"):
            self.assert_logged_history_shows_once(m, "--import", m.home / "vps.export")

    def test_an_export_is_the_old_one_or_the_new_one(self):
        def prepare(m):
            m.hermes().call("a", 2)
            m.run_checked("--export", m.home / "export")
            m.hermes().call("a", 3)

        imported = set()
        for m in self.at_each_boundary(prepare, "--export", "export"):
            shutil.rmtree(m.root)
            imported.add(m.json_checked("--import", m.home / "export")["inserted"])
        self.assertEqual(imported, {2, 5})

    def test_the_upgrade_and_its_mending_of_costs(self):
        def prepare(m):
            released.restore(m)
            m.dashboard.rollup(released.START + 1515)  # some of the wrong costs are then in a daily sum
            m.hermes().call("chat", 2)

        for m in self.at_each_boundary(prepare):
            m.run_checked("--check")
            self.assert_a_sync_catches_up(m)
            self.assertEqual(Database(f"{m.ledger}.format-1.bak").sql("PRAGMA user_version"), [(1,)])

    def test_a_refill(self):
        def prepare(m):
            empty = m.dashboard.backup()
            long_history(m)
            m.sync_checked()
            m.dashboard.restore(empty)

        for m in self.at_each_boundary(prepare):
            self.assert_a_sync_catches_up(m)

    def test_a_purge_is_undone_or_finished_by_the_next_sync(self):
        def prepare(m):
            used(m).call("busy", 1100, at=noon(1))
            m.sync_checked()
            m.dashboard.rollup()

        for m in self.at_each_boundary(prepare, "--purge"):
            self.assert_a_sync_catches_up(m)

    def test_an_adoption_is_done_whole_or_asked_for_again(self):
        def prepare(m):
            m.hermes().call("old", 10, at=noon(45))
            logged_history(m.hermes(logs="0.22"))
            m.run_checked()
            shutil.rmtree(m.state)
            m.hermes().call("old", 1100, at=noon(42))
            chat(m.hermes(logs="0.22"), "logged", 2, noon(2))

        for m in self.at_each_boundary(prepare, "--adopt"):
            if m.perform().code == 40:
                m.run_checked("--adopt")
            self.assert_logged_history_shows_once(m)

    def test_a_reprice_is_finished_by_running_it_again(self):
        def prepare(m):
            for days in (45, 2):
                m.hermes().call(f"s{days}", 30, at=noon(days), tokens=MILLION, true_cost=3)
            m.run_checked()
            m.dashboard.rollup()
            m.write_prices({"model": "*", "input": 3, "output": 0, "cache_read": 0})

        for m in self.at_each_boundary(prepare, "--reprice"):
            m.sync_checked("--reprice")
            self.assert_reconciled()

    @unittest.skipIf(sys.platform == "win32", "needs a limit on file size")
    def test_a_full_disk_loses_nothing(self):
        wrapper = self.m.home / "full.py"
        wrapper.write_text(FULL_DISK)
        named_the_ledger = set()
        for kib in (0, 16, 80, 128, 200, 500):
            m = self.another_machine()
            m.hermes(journal="DELETE").call("old", 1500, at=noon(45))
            run = m.run_checked(SCRIPT, kib * 1024, script=wrapper, code=30)
            named_the_ledger.add("ledger" in run.stderr)
            self.assertEqual([name for name in os.listdir(m.dashboard.path.parent) if name.endswith(".tmp")], [])
            self.assert_a_sync_catches_up(m)
            backup = Database(f"{m.dashboard.path}.hermes-usage-sync.bak")
            self.assertEqual(backup.sql("PRAGMA integrity_check"), [("ok",)])
        self.assertEqual(named_the_ledger, {True, False}, "both databases must have been hit")
