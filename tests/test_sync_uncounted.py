"""Calls that Hermes logged and did not count are booked, but never where they might be counted twice."""

import shutil
import time

from sync_world import PROXY, ScriptTest, chat, clock_at, costs_by_session, in_ledger
from world import LIVE, PLAN, UNKNOWN, noon, price

REVIEW = (3_000, 400, 50_000, 0), (900, 80, 53_000, 0)


class Uncounted(ScriptTest):
    def setUp(self):
        super().setUp()
        self.h = self.m.hermes(logs="0.19")

    def test_a_review_between_the_calls_of_its_session(self):
        chat(self.h, "a", 3, noon(2))
        self.h.review("a", *REVIEW, at=noon(2) + 100)
        chat(self.h, "a", 3, noon(2) + 300)
        for _ in range(2):
            self.assert_rows_are_calls()
        tasks = "SELECT task, SUM(calls) FROM entries JOIN routes ON routes.id = route GROUP BY 1"
        self.assertEqual(in_ledger(self.m, tasks), [("", 6), ("uncounted", 2)])
        self.assertEqual(self.assert_reconciled()["differences"]["uncounted"]["calls"], 2)

    def test_a_review_with_the_tokens_of_a_counted_call_is_told_by_its_lack_of_a_message(self):
        self.h.call("a", at=noon(2) + 0.5, tokens=REVIEW[0])
        self.h.review("a", REVIEW[0], at=noon(2) + 50.5)
        self.h.call("a", 2, at=noon(2) + 99.5, every=9, tokens=REVIEW[0])
        self.assert_rows_are_calls()
        latencies = "SELECT task, latency_ms FROM entries JOIN routes ON routes.id = route GROUP BY 1, 2"
        self.assertEqual(in_ledger(self.m, latencies), [("", 2500), ("uncounted", 4000)])

    def test_a_session_that_was_deleted_before_any_sync(self):
        chat(self.h, "kept", 2, noon(3))
        chat(self.h, "deleted", 3, noon(2))
        self.h.delete("deleted")
        self.assert_rows_are_calls()
        self.assertEqual(set(costs_by_session(self.m)), {"kept", "deleted"})

    def test_a_session_that_was_deleted_after_a_sync_is_not_booked_again(self):
        chat(self.m.hermes(), "a", 3, noon(2))
        self.m.run_checked()
        self.h.delete("a")
        for number, call in enumerate(self.m.truth):  # its log is put back
            self.h.log_call("a", call.at - 0.004, number, call.model, "zai", call.tokens, 2.5)
        self.m.sync_checked()

    def test_a_record_waits_for_an_hour(self):
        now = time.time()
        chat(self.h, "a", 2, now - 999)
        self.h.review("a", REVIEW[0], at=now - 65)
        for minutes, added in ((0, 2), (55, 0), (61, 1), (62, 0)):
            with clock_at(now + 60 * minutes):
                self.assertEqual(self.m.json_checked()["inserted"], added, minutes)

    def test_it_is_booked_after_its_log_has_gone(self):
        now = time.time()
        chat(self.h, "a", 2, now - 999)
        self.h.review("a", REVIEW[0], at=now - 65)
        self.m.run_checked()
        shutil.rmtree(self.h.log_path.parent)
        with clock_at(now + 3700):
            self.assert_rows_are_calls()

    def test_not_while_its_profile_is_unreadable(self):
        chat(self.h, "a", 3, noon(2))
        content = self.h.path.read_bytes()
        self.h.path.write_bytes(b"garbage " * 1000)
        self.m.hermes("other")
        self.assertEqual(self.m.json_checked(code=11)["inserted"], 0)
        self.h.path.write_bytes(content)
        self.assert_rows_are_calls()

    def test_not_while_a_call_of_its_session_lacks_a_record(self):
        chat(self.h, "a", 2, noon(2))
        self.m.hermes().call("a", at=noon(2) + 100, tokens=REVIEW[1])
        self.h.review("a", REVIEW[0], at=noon(2) + 200, shown=False)
        self.assert_rows_are_calls()

    def test_calls_from_before_the_logs_first_line_do_not_stop_it(self):
        chat(self.m.hermes(), "a", 3, noon(9))
        chat(self.h, "a", 2, noon(2))
        self.h.review("a", *REVIEW, at=noon(2) + 200)
        self.assert_rows_are_calls()

    def test_not_when_it_may_be_a_counted_call_under_another_name(self):
        chat(self.h, "a", 2, noon(3))
        self.m.hermes().call("sk-0123456789abcdef", at=noon(2), tokens=REVIEW[0])
        self.h.log_call("sk-012...cdef", noon(2) - 0.004, 1, "glm-5.2", "zai", REVIEW[0], 2.5)
        self.m.sync_checked()

    def test_not_when_another_profile_counted_it(self):
        chat(self.h, "a", 2, noon(3))
        work = self.m.hermes("work", logs="0.19")
        work.log_path = self.h.log_path  # one process serves both, and logs where it started
        chat(work, "b", 3, noon(2))
        self.m.sync_checked()

    def test_growth_that_covers_it_later_books_nothing_more(self):
        chat(self.h, "a", 2, noon(3))
        saved = self.h.backup()
        chat(self.h, "a", 3, noon(2))
        whole = self.h.backup()
        for state in (saved, whole):
            self.h.restore(state)
            self.assert_rows_are_calls()
        chat(self.h, "a", 2, noon(1))
        self.assert_rows_are_calls()

    def test_a_review_that_hermes_counts_when_it_ends_counts_once(self):
        for day, synced_between in ((3, False), (2, True)):
            chat(self.h, str(day), 2, noon(day))
            self.h.review(str(day), *REVIEW, at=noon(day) + 100)
            if synced_between:
                self.m.run_checked()
            for tokens in REVIEW:
                self.h.call(str(day), at=noon(day) + 110.5, task="background_review", tokens=tokens, shown=False)
            self.assert_rows_are_calls()
        self.assert_reconciled()

    def test_it_takes_the_price_of_its_sessions_calls_or_else_of_the_profiles_latest(self):
        h, tokens = self.h, REVIEW[0]
        h.call("relay", at=noon(5), tokens=tokens, cost=0.3, url="https://relay.example/v1", **LIVE)
        h.call("listed", at=noon(4), tokens=tokens, **UNKNOWN)
        h.call("plan", at=noon(3), tokens=tokens, **PLAN, **UNKNOWN)
        for number, session in enumerate(("relay", "listed", "plan", "deleted")):
            h.review(session, tokens, at=noon(2) + 60 * number)
        h.review("another model", tokens, at=noon(1), model="gpt-5", provider="openai")
        listed = {"listed": 2 * price("glm-5.2", tokens), "another model": price("gpt-5", tokens)}
        self.assert_costs({"relay": 0.6, "plan": 0, "deleted": 0, **listed})

    def test_it_is_withheld_if_its_route_may_be(self):
        h = self.h
        h.call("proxied", at=noon(5), url=PROXY, shown=False)
        h.call("direct", at=noon(4) + 0.5)
        h.review("proxied", REVIEW[0], at=noon(3), shown=False)
        h.review("deleted", REVIEW[0], at=noon(3) + 60, shown=False)
        h.review("direct", REVIEW[0], at=noon(3) + 120)
        self.assert_rows_are_calls()
        self.assert_reconciled()

    def test_a_baseline_withholds_it_even_if_it_is_booked_later(self):
        now = time.time()
        chat(self.h, "a", 2, now - 999)
        self.h.review("a", REVIEW[0], at=now - 65)
        self.m.run_checked("--first-run", "baseline")
        with clock_at(now + 3700):
            self.assertEqual(self.m.json_checked()["inserted"], 0)
            self.assert_rows_are_calls("--backfill")
