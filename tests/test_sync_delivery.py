"""Locks, failed writes and a dashboard that loses rows: nothing is lost and nothing is doubled."""

import random
import sqlite3
import time
from contextlib import closing
from unittest import mock

from sync_world import ScriptTest, can_alter_columns, in_ledger
from world import OURS, Dashboard, noon, used

import hermes_usage_sync


class Delivery(ScriptTest):
    @can_alter_columns
    def test_old_and_new_dashboards(self):
        m = self.m
        h = m.hermes()
        h.call("a", 3)
        m.dashboard.sql("ALTER TABLE proxy_request_logs DROP COLUMN input_token_semantics")
        m.dashboard.sql("DROP TABLE proxy_config")
        m.dashboard.sql("DROP TABLE model_pricing")
        m.sync_checked()
        m.dashboard.sql("PRAGMA journal_mode = WAL")
        m.dashboard.sql("PRAGMA user_version = 99")
        m.dashboard.sql("ALTER TABLE proxy_request_logs ADD COLUMN service_tier TEXT")
        h.call("a", 2)
        m.sync_checked()
        assert m.dashboard.sql("PRAGMA journal_mode") == [("wal",)]

    def test_killed_at_any_moment(self):
        m = self.m
        h, dice = m.hermes(), random.Random(1)
        h.call("first", 1500, at=noon(40))
        started = time.time()
        m.run_checked()
        span = time.time() - started
        for turn in range(25):
            h.call(f"old{turn}", 1500, at=noon(40))
            h.call("live", 2)
            process = m.start()
            time.sleep(span * dice.uniform(0.3, 1.1))
            process.kill()
            process.communicate()
            if turn % 2:
                m.dashboard.rollup()
        m.sync_checked()

    def test_a_failed_write_loses_nothing(self):
        m = self.m
        h = used(m)
        h.call("new", 5)
        m.dashboard.sql(
            "CREATE TRIGGER full BEFORE INSERT ON proxy_request_logs BEGIN SELECT RAISE(ABORT, 'disk full'); END"
        )
        m.run_checked(code=30)
        m.dashboard.sql("DROP TRIGGER full")
        h.call("new", 3)
        m.sync_checked()

    def test_a_locked_dashboard_loses_nothing(self):
        m = self.m
        h = used(m)
        with closing(sqlite3.connect(str(m.dashboard.path), isolation_level=None)) as app:
            app.execute("BEGIN IMMEDIATE")
            m.run_checked()
            h.call("new", 5)
            m.run_checked(code=30)
        h.call("new", 3)
        m.sync_checked()

    def test_several_syncs_at_once(self):
        m = self.m
        h = m.hermes()
        for turn in range(4):
            h.call(f"s{turn}", 200)
            running = []
            for _ in range(4):
                running.append(m.start())
                h.call("live", 3)
            for process in running:
                out, err = process.communicate()
                assert process.returncode == 0, out + err
        m.sync_checked()

    def test_the_rollup_changes_nothing(self):
        m = self.m
        h = used(m)
        for _ in range(2):
            m.dashboard.rollup()
            h.call("old", 2)
            m.sync_checked()
        report = m.json_checked("--report")
        assert report["reconciled"] is True and report["ccSwitch"]["input_tokens"] == m.expected().input

    def test_a_restored_dashboard_is_refilled(self):
        m = self.m
        h = used(m)
        backup = m.dashboard.backup()
        h.call("late-import", 4, at=noon(50))
        h.call("new", 3)
        m.sync_checked()
        m.dashboard.rollup()
        h.delete("late-import")
        m.dashboard.restore(backup)
        m.dashboard.rollup()
        h.call("new", 2)
        m.sync_checked()

    def test_a_delivery_is_finished_wherever_it_was_cut(self):
        self.assert_every_cut_is_finished(self.m)

    def test_a_long_delivery_goes_in_stripes_and_is_finished_wherever_it_was_cut(self):
        with mock.patch("hermes_usage_sync.LONG_DELIVERY", 7):
            self.assert_every_cut_is_finished(self.m)
        self.m.hermes().call("later")
        self.m.sync_checked()
        self.assertEqual(in_ledger(self.m, "SELECT turn FROM plans"), [(turn,) for turn in (1, 2, 3, 4, 1, 2, 3, 4, 5)])

    def assert_every_cut_is_finished(self, m):
        h = m.hermes()
        for number in range(8):
            h.call(f"s{number}", 2, at=noon(50 - number // 4) + number, tokens=(256 * number + 9, 999, 0, 0))
        m.sync_checked()
        whole = m.dashboard.backup()
        for (rowid,) in m.dashboard.sql(f"SELECT rowid FROM proxy_request_logs WHERE {OURS}"):
            m.dashboard.restore(whole)
            m.dashboard.sql("DELETE FROM proxy_request_logs WHERE rowid >= ?", rowid)
            m.dashboard.rollup()
            m.sync_checked()

    def test_a_dashboard_that_is_read_in_pages_is_read_whole(self):
        m, h = self.m, self.m.hermes(shape="usage-only")
        h.call("busy", 2, at=noon(9), every=3 * 86400, shown=False)
        h.sql("UPDATE session_model_usage SET api_call_count = 41000, input_tokens = 41000 * 1000")
        m.run_checked()
        whole = m.dashboard.totals()
        rowids = m.dashboard.sql(f"SELECT rowid FROM proxy_request_logs WHERE {OURS} ORDER BY rowid")
        for place in (0, 19_999, 20_000, 20_001, 40_000, -1):
            m.dashboard.sql("DELETE FROM proxy_request_logs WHERE rowid = ?", *rowids[place])
        self.assertEqual(m.json_checked()["refilled"], 6)
        self.assertEqual((whole.requests, m.dashboard.totals()[:5]), (41_000, whole[:5]))
        self.assertEqual(self.assert_reconciled()["ccSwitch"]["input_tokens"], 41_000_000)
        self.assertEqual(m.json_checked("--purge")["purged"], 41_000)

    def test_a_rollup_while_the_dashboard_is_read_makes_no_difference(self):
        m, pages, rollups = self.m, hermes_usage_sync.Dashboard.pages, []
        m.hermes().call("old", 5, at=noon(45))
        m.sync_checked()

        def pages_after_a_rollup(dashboard, cells):
            if not rollups:
                rollups.append(m.dashboard.rollup())
            return pages(dashboard, cells)

        with mock.patch("hermes_usage_sync.Dashboard.pages", pages_after_a_rollup):
            self.assertEqual(self.assert_reconciled()["ccSwitch"]["rows"], 5)
        self.assertEqual(len(rollups), 1)

    def test_lost_rows_and_rollups_are_refilled(self):
        m = self.m
        h = used(m)
        m.dashboard.rollup()
        h.call("later", 4)
        m.sync_checked()
        m.dashboard.sql("DELETE FROM proxy_request_logs WHERE session_id = 'new'")
        m.sync_checked()
        m.dashboard.sql("DELETE FROM usage_daily_rollups")
        m.sync_checked()
        m.dashboard.path.unlink()
        m.dashboard = Dashboard(m.dashboard.path)
        m.sync_checked()

    def test_rows_that_cannot_be_identified_are_not_refilled(self):
        m = self.m
        used(m)
        m.dashboard.rollup()
        m.dashboard.sql("UPDATE usage_daily_rollups SET request_count = request_count - 1, input_tokens = 5")
        before = m.dashboard.fingerprint()
        self.assertIn("--purge", m.json_checked(code=42)["error"])
        self.assertEqual(m.dashboard.fingerprint(), before)
        m.run_checked("--purge")
        m.sync_checked()

    def test_ctrl_c_leaves_nothing_broken(self):
        m = self.m
        m.hermes().call("a", 1500)
        with mock.patch("hermes_usage_sync.Progress.advance", side_effect=[None, None, KeyboardInterrupt]):
            self.assertEqual(m.perform_checked().code, 130)
        self.assertGreater(m.dashboard.totals().requests, 0)
        m.sync_checked()

    def test_hermes_and_cc_switch_can_write_between_any_two_of_our_steps(self):
        m, h = self.m, self.m.hermes(journal="DELETE")
        for number in range(3):
            h.call(f"s{number}", 600, at=noon(3), every=9)
        steps = []

        def write_both(*_):
            for path in (h.path, m.dashboard.path):
                with closing(sqlite3.connect(str(path), timeout=0)) as db:
                    db.executescript("BEGIN EXCLUSIVE; COMMIT")
            steps.append(path)

        with mock.patch("hermes_usage_sync.Progress.advance", write_both):
            for args in ([], ["--purge"], []):
                self.assertEqual(m.perform_checked(*args).code, 0)
        self.assertGreater(len(steps), 5)
        m.assert_agrees()

    def test_a_sync_that_slips_in_after_our_commit_is_noticed(self):
        m, lock, slipped = self.m, hermes_usage_sync.Ledger.lock, []
        m.hermes().call("old", 5, at=noon(45))
        m.in_process = False

        def lock_later(ledger, *patience):
            if not patience and not slipped:
                slipped.append(m.run_checked())
                m.dashboard.rollup()
                m.hermes().call("new", model="gpt-5")
                m.run_checked("models", script="tools/hermes_cost")
            return lock(ledger, *patience)

        with mock.patch.object(hermes_usage_sync.Ledger, "lock", lock_later):
            self.assertEqual(m.perform_checked().document["inserted"], 1)
        m.assert_agrees()
