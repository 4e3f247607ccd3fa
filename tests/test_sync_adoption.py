"""A lost ledger or someone else's rows, and the two ways out: --adopt and --purge."""

import shutil
import sqlite3
import time
from contextlib import closing
from unittest import mock

from world import OURS, Dashboard, ScriptTest, noon, used


class Adoption(ScriptTest):
    def test_purge_takes_only_ours_and_a_sync_restores_it(self):
        m = self.m
        h = used(m)
        neighbours = m.dashboard.totals(f"NOT ({OURS})")
        m.dashboard.rollup()
        h.delete("old")
        m.sync_checked()
        assert "purged" in m.json_checked("--purge")
        assert m.dashboard.totals().requests == 0 and m.dashboard.totals(f"NOT ({OURS})") == neighbours
        m.sync_checked()
        first = Dashboard(str(m.dashboard.path) + ".hermes-usage-sync.bak")
        assert first.totals().requests == 0 and first.sql(
            "SELECT 1 FROM proxy_request_logs WHERE request_id = 'neighbour-45'"
        )

    def test_a_lost_ledger_is_refused_then_rebuilt(self):
        m = self.m
        m.hermes().call("old", 10, at=noon(45))
        m.sync_checked()
        m.dashboard.rollup()
        shutil.rmtree(m.state)
        m.run_checked("--check", code=42)
        error = m.json_checked(code=40)["error"]
        assert "--purge" in error and "--adopt" in error
        m.sync_checked("--first-run", "baseline", code=40)
        m.run_checked("--purge")
        m.sync_checked()

    def test_a_lost_ledger_can_keep_the_history(self):
        m = self.m
        h = m.hermes()
        h.call("pruned", 10, at=noon(45))
        h.call("chat", 5, at=noon(3))
        m.hermes("work").call("b", 4, at=noon(4))
        m.sync_checked()
        m.dashboard.rollup()
        h.delete("pruned")
        shutil.rmtree(m.state)
        assert "--yes" in m.json_checked("--purge", code=40)["error"]
        m.assert_agrees()
        h.call("chat", 2, at=noon(1))
        m.sync_checked("--adopt", "--hermes-db", h.path)
        h.call("chat", 3)
        m.sync_checked()
        m.sync_checked("--backfill")
        m.run_checked("--purge", "--yes")
        assert m.dashboard.totals().requests == 0

    def test_an_outdated_or_damaged_ledger_never_doubles(self):
        m = self.m
        h = used(m)
        older = m.ledger.read_bytes()
        h.call("new", 4)
        m.sync_checked()
        m.ledger.write_bytes(older)
        m.sync_checked(code=(0, 40))
        m.ledger.write_bytes(b"garbage " * 1000)
        m.sync_checked(code=(30, 40, 42))
        assert m.ledger.read_bytes().startswith(b"garbage")

    def test_another_writer_stops_the_sync(self):
        m = self.m
        h = used(m)
        m.dashboard.add_row("hermes:other-tool:1", time.time())
        before = m.dashboard.totals()
        h.call("new", 3)
        m.run_checked(code=40)
        assert m.dashboard.totals() == before and m.json_checked("--report", code=42)["reconciled"] is False
        m.run_checked("--adopt")
        adopted = m.dashboard.totals()
        h.call("new", 2)
        m.run_checked()
        assert m.dashboard.totals().requests == adopted.requests + 2

    def test_a_ledger_from_a_newer_version_is_left_alone(self):
        m = self.m
        used(m).call("new", shown=False)
        with closing(sqlite3.connect(str(m.ledger))) as db:
            db.execute("PRAGMA user_version = 2")
        before = m.ledger.read_bytes()
        for args in ([], ["--adopt"], ["--purge", "--yes"], ["--check"]):
            result = m.run_checked(*args, code=42)
            self.assertIn("newer", result.stdout + result.stderr)
        m.assert_agrees()
        self.assertEqual(m.ledger.read_bytes(), before)

    def test_a_file_first_read_after_an_adoption_adds_only_what_is_newer(self):
        m, h, work = self.m, self.m.hermes(), self.m.hermes("work")
        work.call("b", 2, at=noon(9))
        m.sync_checked()
        old_ledger = m.ledger.read_bytes()
        work.call("b", 3, at=noon(5))
        h.call("a", at=noon(4))
        m.sync_checked()
        m.ledger.write_bytes(old_ledger)
        work.call("b", 4, at=noon(1))
        m.run_checked("--adopt", "--hermes-db", h.path)
        m.sync_checked()

    def test_a_purge_of_other_rows_that_is_cut_short_never_passes_for_a_sync(self):
        m = self.m
        m.dashboard.add_row("theirs", noon(50))
        m.run_checked("--adopt", "--hermes-db", m.hermes().path)
        m.hermes().call("a", 3)
        m.run_checked()
        with mock.patch("hermes_usage_sync.Dashboard.delete_ours", side_effect=KeyboardInterrupt):
            self.assertEqual(m.perform_checked("--purge", "--yes").code, 130)
        m.run_checked(code=40)
