"""Reading Hermes' database in every shape, and with damage."""

import os
import sqlite3
import time
import unittest
from contextlib import closing
from unittest import mock

from sync_world import ScriptTest, can_alter_columns, in_ledger, stored_by
from world import COUNTERS, ROUTE, SECRET, noon, used


class Reading(ScriptTest):
    def test_usage_still_in_the_wal_counts(self):
        m = self.m
        h = m.hermes()
        with closing(sqlite3.connect(str(h.path))) as gateway:
            gateway.execute("SELECT * FROM sessions").fetchall()
            for _ in range(3):
                h.call("a", 2)
                m.sync_checked()

    def test_every_hermes_shape_is_read(self):
        m = self.m
        for shape in ("current", "no-task", "sessions-only", "usage-only"):
            h = m.hermes(shape, shape=shape)
            h.call(shape, 3)
            m.sync_checked()
            h.call(shape, 2)
            m.sync_checked()
        (m.root / "profiles/unused").mkdir()
        m.sync_checked()

    def test_upgrading_hermes_adds_nothing(self):
        m = self.m
        early, h = m.hermes("early", shape="sessions-only"), m.hermes(shape="sessions-only")
        early.call("chat", 2, at=noon(9))
        early.call("chat", 3, at=noon(4))
        early.migrate()
        h.call("a", 5)
        m.sync_checked()
        h.migrate()
        m.sync_checked()
        h.call("a", 2)
        h.call("a", 1, task="vision")
        m.sync_checked()
        h.call("a", 3, usage_row=False)
        h.call("imported", 2, usage_row=False)
        m.sync_checked()
        h.sql("UPDATE sessions SET model = 'gpt-5' WHERE id = 'a'")
        h.migrate()
        m.sync_checked()

    def test_a_corrupt_profile_does_not_stop_the_rest(self):
        m = self.m
        m.hermes().call("a", 3)
        m.hermes("broken").path.write_bytes(b"garbage " * 1000)
        m.hermes("zoo").call("b", 2)
        result = m.run_checked(code=11)
        assert "broken" in result.stdout + result.stderr
        m.assert_agrees()

    def test_a_fleets_files_are_looked_at_side_by_side_with_the_same_results(self):
        m = self.m
        profiles = [m.hermes(name) for name in ("default", "broken", "p1", "p2", "p3")]
        with mock.patch("hermes_usage_sync.MANY_COUNTERS", 0):
            for task in ("", "vision", "vision"):
                for number, h in enumerate(profiles):
                    h.call(f"s{number}", number + 1, task=task)
                m.sync_checked()
            profiles.pop(1).path.write_bytes(b"garbage " * 1000)
            for h in profiles:
                h.call("later", 2)
            said = m.run_checked(code=11, HERMES_USAGE_SYNC_LANG="zh").stderr
        self.assertRegex(said, r"(?s)无法读取.*broken")
        m.assert_agrees()

    def test_garbage_cells_are_named_and_left_out(self):
        m = self.m
        h = m.hermes(shape="usage-only")
        h.call("good", 3)
        for session, cell in (
            ("prose", "input_tokens = 'hello'"),
            ("huge", "api_call_count = 9e15"),
            ("below", "output_tokens = -5"),
        ):
            h.call(session, shown=False)
            h.sql(f"UPDATE session_model_usage SET {cell} WHERE session_id = ?", session)
        for session, cell in (("future", "last_seen = 9e12"), ("undated", "first_seen = NULL, last_seen = NULL")):
            h.call(session)
            h.sql(f"UPDATE session_model_usage SET {cell} WHERE session_id = ?", session)
        m.sync_checked()
        problems = str(m.json_checked("--check", code=42)["problems"])
        assert all(name in problems for name in ("prose", "huge", "below")), problems
        assert m.dashboard.sql("SELECT MAX(created_at) FROM proxy_request_logs")[0][0] <= time.time()

    def test_the_daily_read_finds_what_no_watermark_shows(self):
        m, h = self.m, self.m.hermes()
        h.call("a", 2)
        m.sync_checked()
        h.sql("UPDATE sessions SET api_call_count = 3, input_tokens = input_tokens + 7")
        with closing(sqlite3.connect(str(m.ledger))) as ledger, ledger:
            ledger.execute("UPDATE files SET read_whole_at = read_whole_at - 86400")
        self.assertEqual(m.json_checked()["inserted"], 1)

    def test_prose_in_a_billing_column_is_not_kept(self):
        self.m.hermes().call("a", provider=f"so I told him that {SECRET} was the", mode=SECRET, url=SECRET)
        self.m.sync_checked()
        self.assertNotIn(SECRET.encode(), self.m.ledger.read_bytes())

    def test_a_half_done_migration_adds_nothing(self):
        m = self.m
        h = used(m)
        h.call("new", 2, model="gpt-5")
        h.call("new", 1, task="vision")
        m.sync_checked()
        h.sql("ALTER TABLE session_model_usage RENAME TO session_model_usage_v21")
        m.sync_checked()
        h.sql("ALTER TABLE session_model_usage_v21 RENAME TO session_model_usage")
        h.call("new", 1)
        m.sync_checked()

    def test_rows_left_by_a_migration_count_only_where_the_live_table_lacks_them(self):
        h = self.m.hermes()
        h.call("copied", 2)
        h.call("left", 3, task="vision")
        h.sql("CREATE TABLE session_model_usage_v21 AS SELECT * FROM session_model_usage")
        h.sql("DELETE FROM session_model_usage WHERE session_id = 'left'")
        h.call("copied", 4)
        self.m.sync_checked()

    def test_a_null_task_outside_the_key_is_the_main_loop(self):
        h = self.m.hermes(shape="usage-only")
        h.call("a", 2)
        h.call("a", 3, task="null")
        h.sql("ALTER TABLE session_model_usage RENAME TO keyed")
        cells = ", ".join(("session_id", *ROUTE, "NULLIF(task, 'null') AS task", *COUNTERS, "first_seen", "last_seen"))
        h.sql(f"CREATE TABLE session_model_usage AS SELECT {cells} FROM keyed")
        self.m.sync_checked()

    def test_a_row_that_is_repaired_counts_once(self):
        m = self.m
        for shape in ("current", "usage-only"):
            h = m.hermes(shape, shape=shape)
            h.call(shape, 3)
            m.sync_checked()
            h.sql("UPDATE session_model_usage SET input_tokens = -input_tokens")
            m.sync_checked()
            h.sql("UPDATE session_model_usage SET input_tokens = -input_tokens")
            h.call(shape, 2)
            m.sync_checked()
        m.run_checked("--check")

    def test_usage_that_moves_into_a_row_is_not_growth(self):
        m, h = self.m, self.m.hermes()
        h.call("a", 3, usage_row=False)
        m.sync_checked()
        h.call("a", 3, shown=False)
        h.sql(f"UPDATE sessions SET {', '.join(f'{name} = {name} / 2' for name in COUNTERS[:7])}")
        m.sync_checked()

    def test_growth_that_no_watermark_shows_is_found_by_the_checksum(self):
        m, h = self.m, self.m.hermes()
        h.call("a", at=noon(3), task="vision")
        m.sync_checked()
        h.call("a", at=noon(3) + 1, task="vision")
        m.sync_checked()

    def test_a_task_that_the_sessions_total_includes_counts_once(self):
        m, h = self.m, self.m.hermes()
        h.call("voice", 3)
        h.call("voice", task="vision")
        for task in ("voice_chat", "dictation"):
            h.call("voice", 2, model=task)
            h.sql("UPDATE session_model_usage SET task = model WHERE model = ?", task)
            m.sync_checked()
        h.call("voice", 2)
        m.sync_checked()
        self.assert_reconciled()

    def test_a_total_that_a_web_front_end_overwrites_adds_nothing(self):
        h = self.m.hermes()
        for count, since_its_start in ((6, 6), (2, 2), (3, 5)):
            h.call("web", count, tokens=(10_000, 1_000, 90_000, 0))
            h.sql(
                "UPDATE sessions SET input_tokens = ?1 * 100000, output_tokens = ?1 * 1000,"
                " cache_read_tokens = ?1 * 90000, api_call_count = ?1",
                since_its_start,
            )
            self.m.sync_checked()

    @can_alter_columns
    def test_a_file_without_a_call_counter_counts_its_replies(self):
        m, h = self.m, self.m.hermes(shape="sessions-only")
        h.call("a", 3, at=noon(3), every=60)
        h.call("a", 2, at=noon(2), every=60)
        h.sql("ALTER TABLE sessions RENAME COLUMN api_call_count TO aside")
        m.sync_checked()
        h.sql("ALTER TABLE sessions RENAME COLUMN aside TO api_call_count")
        h.call("a", 2)
        m.sync_checked()

    def test_a_subagent_is_known_whatever_hermes_calls_its_source(self):
        h = self.m.hermes()
        h.call("parent", source="tui")
        for child, config in (("helper", f'{{"_delegate_from": "parent", "key": "{SECRET}"}}'), ("branch", "{broken")):
            h.call(child, source="tui", parent="parent")
            h.sql("UPDATE sessions SET model_config = ? WHERE id = ?", config, child)
        self.m.sync_checked()
        children = in_ledger(self.m, "SELECT name, source FROM sessions WHERE parent = 'parent' ORDER BY name")
        self.assertEqual(children, [("branch", "tui"), ("helper", "subagent")])
        self.assertNotIn(SECRET.encode(), stored_by(self.m))

    @unittest.skipUnless(hasattr(os, "geteuid") and os.geteuid() == 0, "only root can act as two users")
    def test_reading_as_another_user_leaves_no_file_that_hermes_cannot_write(self):
        m, h, reader, owner = self.m, self.m.hermes(), 61001, 61002
        h.call("a", 3)
        h.execute("job", noon(1))
        h.executions().sql("PRAGMA journal_mode = WAL")
        m.run_checked("--dry-run")  # imports all that it needs while it may
        for path in (m.home, *m.home.rglob("*")):
            os.chown(path, owner if m.root in (path, *path.parents) else reader, -1)
        h.path.chmod(0o644)
        (m.root / "cron").chmod(0o777)
        for sidecar in (*m.root.rglob("*-wal"), *m.root.rglob("*-shm")):  # Hermes is idle
            sidecar.unlink()
        for permissions in (0o777, 0o755):
            m.root.chmod(permissions)
            os.seteuid(reader)
            try:
                m.run_checked()
            finally:
                os.seteuid(0)
            m.assert_agrees()
            self.assertEqual(in_ledger(m, "SELECT job FROM executions"), [("job",)])
            self.assertEqual({path.stat().st_uid for path in m.root.rglob("*")}, {owner})
