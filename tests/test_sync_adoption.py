"""A lost ledger or someone else's rows, and the two ways out: --adopt and --purge."""

import shutil
import sqlite3
import time
from contextlib import closing
from unittest import mock

import released
from sync_world import ScriptTest, chat
from world import OURS, Dashboard, noon, used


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
        m.sync_checked(code=40)
        m.ledger.write_bytes(b"garbage " * 1000)
        m.sync_checked(code=42)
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
            db.execute("PRAGMA user_version = 3")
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


class Exactness(ScriptTest):
    def lose_the_ledger(self, *args):
        self.m.run_checked(*args)
        shutil.rmtree(self.m.state)

    def grow(self, hermes, days):
        """A chat whose calls get dearer, and whose auxiliary calls get fewer."""
        for day in days:
            hermes.call("chat", 3, at=noon(day), every=60, tokens=(9000 // day, 100, 50_000 // day, 0), cost=0.5 / day)
            hermes.call("chat", day, at=noon(day) + 5, every=9, task="vision", tokens=(day, 9, 0, 0))

    def test_a_chat_that_went_on_is_adopted_to_the_token(self):
        for logs, rows, requests in ((None, "call", 42), ("0.19", "call", 42), (None, "delta", 2 + 12)):
            with self.subTest(logs=logs, rows=rows):
                m = self.another_machine()
                self.grow(m.hermes(logs=logs), (9, 8, 4))
                self.lose_the_ledger("--rows", rows)
                self.grow(m.hermes(logs=logs), (3, 2))
                m.hermes(logs=logs).call("chat", 1)
                m.sync_checked("--adopt", requests=requests)
                self.assert_reconciled()

    def test_one_surviving_row_tells_how_far_its_counter_was_delivered(self):
        m, h = self.m, self.m.hermes()
        self.grow(h, (45, 40, 5))
        self.lose_the_ledger()
        m.dashboard.rollup()
        self.grow(h, (3, 2))
        m.sync_checked("--adopt", requests=len(m.truth))

    def test_older_calls_that_the_dashboard_lacks_are_added(self):
        m = self.m
        m.hermes().call("a", 3, at=noon(2))
        self.lose_the_ledger()
        m.hermes("found later").call("b", 4, at=noon(9))
        m.sync_checked("--adopt")

    def test_failures_and_uncounted_calls_are_adopted_once(self):
        m, h = self.m, self.m.hermes(logs="0.19")
        for day in (45, 5, 2):
            chat(h, f"s{day}", 2, noon(day))
            h.review(f"s{day}", (9, 9, 0, 0), at=noon(day) + 99)
            h.fail(f"s{day}", noon(day) + 200)
            if day == 5:
                self.lose_the_ledger()
                m.dashboard.rollup()
        for args in (["--adopt"], []):
            m.run_checked(*args)
            self.assertEqual(m.dashboard.totals()[:5], m.expected()._replace(requests=9 + 3)[:5])

    def test_rows_of_release_2_0_0_are_subtracted_by_session_and_model(self):
        m = self.m
        released.restore(m)
        shutil.rmtree(m.state)
        chat(m.hermes(), "chat", 3, noon(2))
        before = m.dashboard.totals()
        self.assertEqual(m.json_checked("--adopt")["inserted"], 3 + 3, "the new calls, and those before the baseline")
        self.assertEqual(m.dashboard.totals().output - before.output, 3 * 103 + sum(c.tokens[1] for c in m.truth[-3:]))

    def test_another_tools_rows_are_subtracted_and_a_rest_without_tokens_is_nothing(self):
        m, h = self.m, self.m.hermes()
        for session in ("whole", "went on"):
            h.call(session, 4, at=noon(5), tokens=(10, 10, 10, 10))
            m.dashboard.add_row(f"theirs:{session}", noon(1), (40, 40, 40, 40), cost=0.04, session=session)
        h.call("went on", 2, at=noon(3), model="gpt-5")
        m.sync_checked("--adopt", requests=2 + 2)

    def test_rows_without_a_session_are_judged_by_time(self):
        m, h = self.m, self.m.hermes()
        h.call("a", 4, at=noon(5), tokens=(10, 10, 10, 10))
        m.dashboard.add_row("theirs", noon(4), (40, 40, 40, 40), cost=0.04)
        h.call("b", 2, at=noon(3))
        m.sync_checked("--adopt", requests=1 + 2)

    def test_a_source_that_fails_during_an_adoption_is_exact_when_it_is_back(self):
        m, vps, export = self.m, self.m.server(), self.m.home / "export"
        m.hermes().call("here", 2, at=noon(1))
        self.grow(vps.hermes(), (9, 8))
        self.lose_the_ledger("--import", vps.export_as("vps", export))
        self.grow(vps.hermes(), (5,))
        m.run_checked("--adopt", "--import", m.home / "typo", code=10)
        m.sync_checked("--adopt", "--import", vps.export_as("vps", export), requests=len(m.truth))

    def test_a_purge_sees_its_loss_behind_growth_elsewhere(self):
        m, h = self.m, self.m.hermes()
        h.call("kept", 2, at=noon(9))
        h.call("pruned", 3, at=noon(5))
        self.lose_the_ledger()
        h.delete("pruned")
        m.hermes("found later").call("more", 30, at=noon(7))
        self.assertIn("--yes", m.json_checked("--purge", code=40)["error"])
        self.assertEqual(m.dashboard.totals().requests, 5)

    def test_a_purge_that_loses_nothing_needs_no_yes(self):
        m = self.m
        self.grow(m.hermes(), (9, 8))
        self.lose_the_ledger()
        self.grow(m.hermes(), (3, 2))
        self.assertNotIn("--export", m.json_checked(code=40)["error"])
        m.run_checked("--purge")
        m.sync_checked(requests=len(m.truth))

    def test_a_second_computer_is_named_and_its_history_is_added(self):
        m, laptop = self.m, self.m.server("laptop")
        laptop.env["CC_SWITCH_DB"] = str(m.dashboard.path)
        laptop.hermes().call("the laptop's", 5, at=noon(9))
        m.hermes().call("the desktop's", 3, at=noon(2))
        m.run_checked()
        self.assertRegex(laptop.json_checked(code=40)["error"], "(?s)computer.*--export")
        laptop.run_checked("--adopt")
        m.assert_agrees()
        self.assertIn("--export", m.json_checked(code=40)["error"])
