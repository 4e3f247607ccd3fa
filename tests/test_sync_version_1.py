"""Taking over from version 1.0."""

import sqlite3
import time
from contextlib import closing

from sync_world import ScriptTest
from world import COUNTERS, ROUTE, marks, noon


def synced_by_version_1(m):
    h = m.hermes()
    h.call("old", 10, at=noon(45))
    h.call("new", 5)
    key = ("session_id", *ROUTE, "task")
    m.state.mkdir(parents=True)
    with closing(sqlite3.connect(str(m.ledger))) as db, db:
        db.execute(
            f"CREATE TABLE snapshots (key PRIMARY KEY, profile, {', '.join(key + COUNTERS)},"
            " cost_status, source_last_seen, established, updated_at)"
        )
        for row in h.sql(f"SELECT {', '.join(key + COUNTERS)}, cost_status, last_seen FROM session_model_usage"):
            m.dashboard.add_row(f"hermes_session:{row[0]}", row[-1], tokens=row[7:11], cost=row[12], session=row[0])
            for profile in (".hermes", "renamed"):
                db.execute(
                    f"INSERT INTO snapshots VALUES ({marks(20)})",
                    ("\x1f".join((profile, *row[:6])), profile, *row, 1, time.time()),
                )
    m.dashboard.rollup()
    return h


class Version1(ScriptTest):
    def test_version_1_is_adopted(self):
        m = self.m
        h = synced_by_version_1(m)
        h.delete("old")
        h.call("new", 3)
        h.call("newer", 2)
        m.sync_checked(requests=7)
        m.sync_checked(requests=7)
        with closing(sqlite3.connect(str(m.ledger))) as db:
            assert db.execute(
                "SELECT 1 FROM sqlite_master WHERE type = 'trigger' AND tbl_name = 'snapshots'"
            ).fetchall()
        m.run_checked("--purge")
        m.sync_checked()

    def test_version_1_remains_the_base_of_a_profile_found_later(self):
        m = self.m
        h = synced_by_version_1(m)
        h.call("new", 3)
        m.hermes("work").call("b", 2)
        m.run_checked("--hermes-db", m.hermes("work").path)
        m.sync_checked(requests=2 + 3 + 2)
        self.assertEqual(m.json_checked("--report")["differences"]["inherited"]["calls"], 2 - 15)

    def test_version_1_is_untouched_by_looking_and_stopped_by_a_sync(self):
        m = self.m
        synced_by_version_1(m)
        before = m.ledger.read_bytes()
        for mode in ("--check", "--report", "--dry-run"):
            m.run_checked(mode)
        self.assertEqual(m.ledger.read_bytes(), before)
        m.sync_checked(requests=2)
        with closing(sqlite3.connect(str(m.ledger))) as db, self.assertRaisesRegex(sqlite3.Error, "taken over"):
            db.execute("REPLACE INTO snapshots (key) VALUES ('k')")

    def test_an_empty_version_1_state_is_a_lost_ledger(self):
        synced_by_version_1(self.m)
        with closing(sqlite3.connect(str(self.m.ledger))) as db, db:
            db.execute("DELETE FROM snapshots")
        self.m.sync_checked(code=40, requests=2)

    def test_the_highest_of_version_1s_snapshots_counts_unless_it_is_older_than_the_row(self):
        m = self.m
        h = synced_by_version_1(m)
        with closing(sqlite3.connect(str(m.ledger))) as db, db:
            db.execute("UPDATE snapshots SET api_call_count = 1, input_tokens = 1 WHERE profile = 'renamed'")
        h.call("new", 3)
        h.delete("old")
        h.call("old", 4)
        m.sync_checked(requests=2 + 3 + 4)
