"""Crashes, locks, restores, renames and lost files: nothing is lost and nothing is doubled."""

import random
import shutil
import sqlite3
import time
from contextlib import closing
from unittest import mock

from world import COUNTERS, OURS, ROUTE, Dashboard, MachineTest, marks, noon, used

import hermes_usage_sync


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


class Faults(MachineTest):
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

    def test_a_long_delivery_goes_in_turns_and_is_finished_wherever_it_was_cut(self):
        m, h = self.m, self.m.hermes()
        for number in range(8):
            h.call(f"s{number}", 2, at=noon(50 - number // 4) + number, tokens=(256 * number + 9, 999, 0, 0))
        with mock.patch("hermes_usage_sync.LONG_DELIVERY", 5):
            m.perform_checked()
        m.assert_agrees()
        rows = m.dashboard.sql(f"SELECT rowid, session_id FROM proxy_request_logs WHERE {OURS} ORDER BY rowid")
        self.assertEqual([name for _, name in rows[::2]], ["s0", "s4", "s1", "s5", "s2", "s6", "s3", "s7"])
        whole = m.dashboard.backup()
        for rowid, _ in rows:
            m.dashboard.restore(whole)
            m.dashboard.sql("DELETE FROM proxy_request_logs WHERE rowid >= ?", rowid)
            m.dashboard.rollup()
            m.perform_checked()
            m.assert_agrees()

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

    def test_a_restored_hermes_counts_only_new_calls(self):
        m = self.m
        h = used(m)
        older = h.backup()
        h.call("new", 5)
        m.sync_checked()
        newer = h.backup()
        for state in (older, newer, older):
            h.restore(state)
            m.sync_checked()
        h.call("new", 5)
        m.sync_checked()

    def test_a_renamed_profile_counts_once(self):
        m = self.m
        names = ("work", "job", "work")
        m.hermes("work").call("a", 10)
        m.sync_checked()
        for old, new in zip(names, names[1:]):
            (m.root / "profiles" / old).rename(m.root / "profiles" / new)
            m.hermes(new).call("a", 3)
            m.sync_checked()

    def test_a_copied_profile_counts_once_then_diverges(self):
        m = self.m
        h = m.hermes("work")
        h.call("a", 10)
        m.sync_checked()
        h.call("a", 2)
        for name in ("copy", "yet-another"):
            shutil.copytree(h.path.parent, m.root / "profiles" / name)
        m.sync_checked()
        h.call("a", 1)
        m.hermes("copy").call("a", 4)
        m.sync_checked()
        m.hermes("yet-another").restore(m.hermes("copy").backup())
        m.sync_checked()
        assert m.json_checked("--report")["reconciled"] is True

    def test_equal_ids_are_not_always_one_session(self):
        m = self.m
        h = m.hermes()
        h.call("api-1234", 5, at=noon(2))
        m.hermes("work").call("api-1234", 5, at=noon(1))
        m.sync_checked()
        h.delete("api-1234")
        h.call("api-1234", 7)
        m.sync_checked()
        h.sql("UPDATE sessions SET started_at = started_at - 100, source = 'recovered'")
        h.call("api-1234", 1)
        m.sync_checked()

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

    def test_a_native_importer_stops_the_sync(self):
        m = self.m
        h = used(m)
        m.dashboard.sql("CREATE TABLE hermes_usage_deltas (id)")
        h.call("new", 3, shown=False)
        m.sync_checked(code=42)

    def test_an_undone_restore_is_seen_even_after_new_calls(self):
        m, h = self.m, self.m.hermes()
        h.call("a", 5, at=noon(3), every=60)
        older = h.backup()
        h.call("a", 5, at=noon(2), every=60)
        m.sync_checked()
        newer = h.backup()
        h.restore(older)
        m.sync_checked()
        h.restore(newer)
        h.call("a", 2)
        m.sync_checked()

    def test_calls_on_another_model_count_right_after_a_restore(self):
        m, h = self.m, used(self.m)
        older = h.backup()
        h.call("new", 5)
        m.sync_checked()
        h.restore(older)
        h.call("new", 2, model="gpt-5")
        m.sync_checked()

    def test_a_copy_refreshed_between_two_syncs_adds_nothing(self):
        m, h, copy = self.m, used(self.m), self.m.hermes("copy")
        for _ in range(3):
            h.call("new", 3)
            copy.restore(h.backup())
            h.call("new", 2)
            m.sync_checked()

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

    def test_copies_that_each_start_the_same_task_both_count(self):
        m, h, copy = self.m, used(self.m), self.m.hermes("copy")
        copy.restore(h.backup())
        for profile in (h, copy):
            profile.call("new", task="vision")
            m.sync_checked()

    def test_a_recovered_session_is_still_known_without_its_rows(self):
        m, h = self.m, used(self.m)
        h.sql("UPDATE sessions SET started_at = started_at - 100")
        m.sync_checked()
        h.sql("DROP TABLE session_model_usage")
        m.sync_checked()
        h.sql("DELETE FROM messages")
        h.sql("UPDATE sessions SET source = 'recovered', estimated_cost_usd = estimated_cost_usd / 2")
        m.sync_checked()

    def test_a_second_seed_counts_once_after_its_session_is_recovered(self):
        m, h = self.m, self.m.hermes()
        for session in ("synced before", "never synced"):
            h.call(session, 4)
            h.sql("UPDATE sessions SET billing_mode = 'chat_completions'")
            h.migrate()
            if session == "synced before":
                m.sync_checked()
        h.recover()
        m.sync_checked()
        h.call("synced before", 2)
        h.call("never synced", 3, model="gpt-5")
        m.sync_checked()

    def test_a_recovered_session_that_goes_on_at_once_keeps_its_new_calls(self):
        m, h = self.m, self.m.hermes()
        h.call("seeded", 2, usage_row=False)
        h.migrate()
        for session in ("seeded", "imported"):
            h.call(session, 3, usage_row=False)
        m.sync_checked()
        h.recover()
        for session in ("seeded", "imported"):
            h.call(session, 4)
        m.sync_checked()

    def test_a_recovered_session_adds_nothing_when_its_rows_come_back(self):
        m, h = self.m, self.m.hermes()
        h.call("a", 2, usage_row=False)
        h.migrate()
        m.sync_checked()
        h.recover()
        h.sql("ALTER TABLE session_model_usage RENAME TO aside")
        m.sync_checked()
        h.sql("ALTER TABLE aside RENAME TO session_model_usage")
        h.call("a")
        m.sync_checked()

    def test_a_recovered_copy_is_known_by_its_seed_or_its_messages(self):
        m, h = self.m, self.m.hermes()
        h.call("seeded", 3, at=noon(2), usage_row=False)
        copy = m.hermes("copy")
        copy.restore(h.backup())
        copy.migrate()
        copy.recover()
        m.sync_checked()
        h.call("imported", 2, at=noon(1), usage_row=False)
        m.sync_checked()
        copy.restore(h.backup())
        m.sync_checked()
        copy.call("imported", 6)
        m.sync_checked()
        h.recover(keep_counters=True)
        h.call("imported", 5, model="gpt-5")
        m.sync_checked()

    def test_copies_that_both_go_on_after_one_is_recovered_both_count(self):
        m, h, copy = self.m, self.m.hermes(), self.m.hermes("copy")
        h.call("a", usage_row=False)
        copy.restore(h.backup())
        m.sync_checked()
        copy.recover()
        copy.call("a", 4, model="gpt-5")
        h.call("a", 3)
        m.sync_checked()

    def test_seeds_that_share_new_calls_make_no_extra_row(self):
        m, h = self.m, self.m.hermes()
        for session in ("synced before", "never synced"):
            h.call(session, 4, tokens=(9, 1, 9, 1), cost=1e-5)
            for mode in ("one", "two"):
                h.sql("UPDATE sessions SET billing_mode = ?", mode)
                h.migrate()
            if session == "synced before":
                m.sync_checked()
        h.call("synced before", 3, tokens=(1, 9, 1, 9), cost=1e-5, usage_row=False)
        h.call("never synced", 3, tokens=(1, 2, 1, 2), cost=1e-5, usage_row=False)
        m.sync_checked()

    def test_a_copy_that_lagged_only_in_auxiliary_calls_is_refreshed(self):
        m, h = self.m, self.m.hermes("original")
        copies = [m.hermes(name) for name in ("a-copy", "z-copy")]
        h.call("a")
        for _ in range(3):
            h.call("a", 4, task="vision")
            for copy in copies:
                copy.restore(h.backup())
            m.sync_checked()
            h.call("a", 2, task="vision")
            m.sync_checked()

    def test_a_session_that_moves_without_its_rows_counts_once(self):
        m, h, other = self.m, used(self.m), self.m.hermes("other")
        other.take("old", h, usage_rows=False)
        h.delete("old")
        m.sync_checked()
        h.recover(keep_counters=True)
        other.take("new", h, usage_rows=False)
        m.sync_checked()
        other.call("old", 2)
        m.sync_checked()

    def test_a_clock_that_is_ahead_puts_nothing_in_the_future(self):
        self.m.hermes().call("a", 3, at=time.time() + 3600, shown=False)
        self.assertEqual(self.m.json_checked()["inserted"], 3)
        self.assertLessEqual(self.m.dashboard.sql("SELECT MAX(created_at) FROM proxy_request_logs")[0][0], time.time())

    def test_a_route_that_is_used_again_does_not_take_the_days_of_another(self):
        m, h = self.m, self.m.hermes()
        h.call("a", at=noon(9))
        h.call("a", 3, at=noon(8), every=86400, model="gpt-5")
        m.sync_checked()
        h.call("a", 3, at=noon(2), every=60)
        m.sync_checked()

    def test_growth_that_no_watermark_shows_is_found_by_the_checksum(self):
        m, h = self.m, self.m.hermes()
        h.call("a", at=noon(3), task="vision")
        m.sync_checked()
        h.call("a", at=noon(3) + 1, task="vision")
        m.sync_checked()

    def test_a_sync_that_slips_in_after_our_commit_is_noticed(self):
        m, lock, slipped = self.m, hermes_usage_sync.Ledger.lock, []
        m.hermes().call("old", 5, at=noon(45))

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

    def test_a_purge_of_other_rows_that_is_cut_short_never_passes_for_a_sync(self):
        m = self.m
        m.dashboard.add_row("theirs", noon(50))
        m.run_checked("--adopt", "--hermes-db", m.hermes().path)
        m.hermes().call("a", 3)
        m.run_checked()
        with mock.patch("hermes_usage_sync.Dashboard.delete_ours", side_effect=KeyboardInterrupt):
            self.assertEqual(m.perform_checked("--purge", "--yes").code, 130)
        m.run_checked(code=40)

    def test_the_highest_of_version_1s_snapshots_counts_unless_it_is_older_than_the_row(self):
        m = self.m
        h = synced_by_version_1(m)
        with closing(sqlite3.connect(str(m.ledger))) as db, db:
            db.execute("UPDATE snapshots SET api_call_count = 1, input_tokens = 1 WHERE profile = 'renamed'")
        h.call("new", 3)
        h.delete("old")
        h.call("old", 4)
        m.sync_checked(requests=2 + 3 + 4)

    def test_the_ledger_follows_a_rename_and_keeps_a_link_that_hermes_drops(self):
        m, h = self.m, self.m.hermes("work")
        h.call("child", parent="run")
        m.sync_checked()
        h.sql("UPDATE sessions SET parent_session_id = NULL")
        h.path.parent.rename(h.path.parent.with_name("job"))
        m.sync_checked()
        with closing(sqlite3.connect(str(m.ledger))) as db:
            found = "SELECT profile, parent FROM entries, files, sessions WHERE files.id = file"
            self.assertEqual(db.execute(found).fetchall(), [("job", "run")])

    def test_a_copy_that_is_read_before_its_original_counts_once(self):
        m, h, copy = self.m, used(self.m), self.m.hermes("copy")
        h.call("new", 2)
        copy.restore(h.backup())
        m.sync_checked("--hermes-db", copy.path)
        h.call("new", 3)
        m.sync_checked()
