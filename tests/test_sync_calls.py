"""With a log at hand, a row is a call as it was, and a failed attempt is a row too."""

import shutil
import time
from decimal import Decimal

from sync_world import PROXY, ScriptTest, chat, stored_by
from world import LIVE, OPENAI, OURS, SECRET, UNKNOWN, noon, price

SMALL, LARGE = (1000, 100, 0, 0), (3000, 100, 10_000, 0)


class Rows(ScriptTest):
    def test_each_row_is_its_call(self):
        m = self.m
        for start in (noon(3), noon(2)):
            for version in ("0.19", "0.22"):
                h = m.hermes(version, logs=version)
                chat(h, version, 5, start)
                chat(h, version, 3, start + 7, model="vendor/My Model:8b", provider="custom:My Relay")
                h.call(version, at=start + 600, task="title_generation")
            self.assert_rows_are_calls()
            m.assert_agrees()
        self.assert_reconciled()

    def test_the_ledger_alone_brings_the_calls_back(self):
        m, h = self.m, self.m.hermes(logs="0.22")
        chat(h, "a", 5, noon(2))
        h.fail("a", noon(2) + 200)
        m.run_checked()
        before = m.dashboard.sql(f"SELECT * FROM proxy_request_logs WHERE {OURS} ORDER BY request_id")
        shutil.rmtree(h.log_path.parent)
        h.delete("a")
        for lose in (lambda: m.run_checked("--purge"), lambda: m.dashboard.sql("DELETE FROM proxy_request_logs")):
            lose()
            m.run_checked()
            self.assertEqual(m.dashboard.sql(f"SELECT * FROM proxy_request_logs WHERE {OURS} ORDER BY 1"), before)

    def test_calls_that_look_alike_are_each_a_call(self):
        h = self.m.hermes(logs="0.22")
        h.call("a", 3, at=noon(2) + 0.2, every=0.25)
        h.call("b", 3, at=noon(2) + 0.2, every=0.25)
        self.assert_rows_are_calls()

    def test_every_shape_of_hermes_gets_its_records(self):
        for day, shape in enumerate(("no-task", "sessions-only", "usage-only"), 1):
            chat(self.m.hermes(shape, shape=shape, logs="0.19"), shape, 4, noon(day))
        self.assert_rows_are_calls()

    def test_calls_without_a_record_share_what_is_left(self):
        m = self.m
        m.hermes().call("a", at=noon(2), tokens=(100, 10, 0, 0))
        m.hermes().call("a", at=noon(2) + 9, tokens=(300, 30, 0, 0))
        chat(m.hermes(logs="0.22"), "a", 3, noon(2) + 60)
        self.assert_rows_are_calls()
        self.assertEqual([call.tokens for call in m.dashboard.calls() if not call.latency], [(200, 20, 0, 0)] * 2)

    def test_cache_writes_are_as_logged_or_else_in_proportion(self):
        for version, writes in (("0.22", [800, 0]), ("0.19", [200, 600])):
            with self.subTest(version):
                m = self.another_machine()
                for number, tokens in enumerate(((200, 1, 0, 800), (3000, 1, 50, 0))):
                    m.hermes(logs=version).call("a", at=noon(1) + 9 * number, tokens=tokens)
                m.sync_checked()
                self.assertEqual([call.tokens[3] for call in m.dashboard.calls()], writes)

    def test_a_call_in_both_logs_is_one_row_with_its_first_token(self):
        m, h = self.m, self.m.hermes(logs="0.19")
        chat(h, "a", 3, noon(2))
        for call in m.truth:
            h.log_by_plugin("a", call.at - 0.006, call.tokens, call.latency, first_token=0.25)
        h.fail("a", noon(2) + 99)
        h.log_by_plugin("a", noon(2) + 98.99, None, status="error", status_code=429, error="RateLimitError")
        h.log_by_plugin("a", noon(2) + 100, task="vision")
        h.log_by_plugin("a", noon(2) + 101, None)
        self.assert_rows_are_calls()
        self.assertEqual(m.dashboard.failures(), [(429, "RateLimitError")])
        timings = (
            f"SELECT first_token_ms, typeof(latency_ms) FROM proxy_request_logs WHERE {OURS} AND status_code = 200"
        )
        self.assertEqual(m.dashboard.sql(timings), [(250, "integer")] * 3)

    def test_a_call_that_reaches_the_second_log_after_a_sync_is_still_one_row(self):
        h = self.m.hermes(logs="0.19")
        chat(h, "a", 3, noon(2))
        h.review("a", SMALL, at=noon(2) + 99)
        h.fail("a", noon(2) + 200)
        self.m.run_checked()
        for call in self.m.truth:
            h.log_by_plugin("a", call.at - 0.006, call.tokens, call.latency + 0.03)
        h.log_by_plugin("a", noon(2) + 199.99, None, status="error", status_code=429, error="RateLimitError")
        self.assert_rows_are_calls()
        self.assertEqual(len(self.m.dashboard.failures()), 1)

    def test_the_plugins_log_serves_alone(self):
        m, h = self.m, self.m.hermes()
        chat(h, "one shot", 3, noon(2))
        m.truth[:] = [call._replace(latency=1.234) for call in m.truth]
        for call in m.truth:
            h.log_by_plugin("one shot", call.at - 0.006, call.tokens, call.latency)
        self.assert_rows_are_calls()

    def test_a_line_that_is_written_before_or_after_its_counter_counts_once(self):
        m, h, now = self.m, self.m.hermes(logs="0.22"), int(time.time()) - 9.5
        h.log_call("early", now - 0.004, 1, "glm-5.2", "zai", SMALL, 2.5)
        m.hermes().call("late", at=now - 7200, tokens=LARGE)
        m.sync_checked()
        m.hermes().call("early", at=now, tokens=SMALL)
        m.hermes("other", logs="0.22").log_call("late", now - 7200.004, 1, "glm-5.2", "zai", LARGE, 2.5)
        m.sync_checked()
        self.assertEqual(m.dashboard.calls()[-1].latency, 2.5)

    def test_the_records_decide_after_a_restore(self):
        m, h = self.m, self.m.hermes(logs="0.22")
        chat(h, "a", 4, noon(6))
        saved = h.backup()
        for day, count in ((5, 5), (4, 3), (3, 9), (2, 9)):
            h.restore(saved)
            chat(h, "a", count, noon(day))
            self.assert_rows_are_calls()
        m.assert_agrees()

    def test_the_records_decide_after_a_copy(self):
        m, h = self.m, self.m.hermes("work", logs="0.19")
        chat(h, "a", 4, noon(6))
        h.fail("a", noon(6) + 99)
        m.run_checked()
        chat(h, "a", 2, noon(5))
        shutil.copytree(h.home, h.home.with_name("copy"))
        chat(h, "a", 2, noon(3))
        chat(m.hermes("copy", logs="0.19"), "a", 3, noon(2))
        self.assert_rows_are_calls()
        self.assertEqual(len(m.dashboard.failures()), 1)

    def test_an_export_carries_the_records(self):
        m, vps = self.m, self.m.server()
        h = vps.hermes(logs="0.19", hours_off=-8)
        for day in (3, 2):
            chat(h, "a", 4, noon(day))
            h.review("a", SMALL, at=noon(day) + 100)
            h.fail("a", noon(day) + 200)
            export = vps.export_as("vps", m.home / "export")
            self.assertNotIn(SECRET, export.read_text())
            self.assert_rows_are_calls("--import", export)
        self.assert_rows_are_calls("--import", export)
        self.assertEqual(len(m.dashboard.failures()), 2)

    def test_delta_rows_have_neither_failures_nor_latency(self):
        m, h = self.m, self.m.hermes(logs="0.22")
        chat(h, "a", 4, noon(2))
        h.fail("a", noon(2) + 99)
        m.sync_checked("--rows", "delta", requests=1)
        self.assertEqual([call.latency for call in m.dashboard.calls()], [0])
        self.assert_reconciled()


class Costs(ScriptTest):
    def test_only_the_long_prompts_pay_the_tier(self):
        self.m.catalogue()
        for number, (cached, cost) in enumerate(((40_000, 0.08), (290_000, 0.348), (40_000, 0.08))):
            call = {"model": "gpt-5.5", "tokens": (10_000, 1_000, cached, 0), **OPENAI, **UNKNOWN}
            self.m.hermes(logs="0.19").call("a", at=noon(1) + number, true_cost=cost, **call)
        self.m.run_checked()
        self.assertEqual([call.cost for call in self.m.dashboard.calls()], [0.08, 0.348, 0.08])

    def test_hermes_figure_is_shared_by_list_rates_or_else_by_the_usual_weights(self):
        calls = (1000, 100, 0, 0), (3000, 100, 10_000, 800)
        parts = ", ".join(f"{part}_cost_usd" for part in (*self.m.dashboard.PARTS, "total"))
        for model, weights in (("claude-sonnet-4.5", (3, 15, 0.3, 3.75)), ("rare", (1, 4, 0.1, 1.25))):
            for number, tokens in enumerate(calls):
                self.m.hermes(logs="0.22").call(
                    model, at=noon(1) + number, model=model, tokens=tokens, cost=0.5, **LIVE
                )
            self.m.sync_checked()
            weighed = [[count * weight for count, weight in zip(tokens, weights)] for tokens in calls]
            rows = self.m.dashboard.sql(
                f"SELECT {parts} FROM proxy_request_logs WHERE model = ? ORDER BY created_at", model
            )
            self.assertEqual(sum(Decimal(row[-1]) for row in rows), 1)
            for (*costs, total), shares in zip(rows, weighed):
                self.assertEqual(sum(map(Decimal, costs)), Decimal(total))
                for cost, share in zip(costs, shares):
                    self.assertAlmostEqual(float(cost), share / sum(map(sum, weighed)), 7, model)

    def test_a_long_chat_costs_each_day_what_it_did(self):
        for day in (9, 5, 2):
            self.m.hermes(logs="0.19").call("a", at=noon(day), tokens=(1000 * day, 99, 0, 0), cost=0)
        self.m.run_checked()
        costs = [round(price("glm-5.2", call.tokens), 9) for call in self.m.truth]
        self.assertEqual([call.cost for call in self.m.dashboard.calls()], costs)


class Failures(ScriptTest):
    def test_a_failed_attempt_is_a_row_without_tokens_or_cost(self):
        m, h = self.m, self.m.hermes(logs="0.19")
        chat(h, "a", 2, noon(2))
        attempts = (
            ("HTTP 503", "InternalServerError", 503),
            ("Request timed out after 429 s", "APITimeoutError", 0),
            ("HTTP 400: bad model=other summary=HTTP 500", "BadRequestError", 400),
        )
        for number, (summary, error, _) in enumerate(attempts):
            h.fail("a", noon(2) + 99 + number, summary, error)
        for _ in range(2):
            m.sync_checked("--status-code", 200, requests=5)
        self.assertEqual(m.dashboard.failures(), [(status, error) for _, error, status in attempts])
        self.assertEqual(m.dashboard.requests_by("model"), {"glm-5.2": 5})
        self.assertEqual(self.assert_reconciled()["differences"]["failed"]["calls"], 3)
        self.assertNotIn(SECRET.encode(), stored_by(m))

    def test_an_error_that_came_with_status_200_is_no_success(self):
        h = self.m.hermes(logs="0.19")
        h.call("a", at=noon(2))
        h.fail("a", noon(2) + 9, "HTTP 200", "APIError")
        self.m.run_checked()
        self.assertEqual([error for _, error in self.m.dashboard.failures()], ["APIError"])

    def test_a_session_that_only_failed_shows_at_once(self):
        self.m.hermes(logs="0.19").fail("never answered", time.time() - 120)
        self.m.sync_checked(requests=1)

    def test_it_is_withheld_like_its_route(self):
        m, h = self.m, self.m.hermes(logs="0.22")
        h.fail("before the baseline", noon(3))
        m.run_checked("--first-run", "baseline", "--exclude-provider", "openai")
        h.call("a")
        h.fail("a", time.time(), url=PROXY)
        h.fail("a", time.time(), provider="openai")
        m.sync_checked()
        self.assert_reconciled()
        m.sync_checked("--backfill", requests=2)

    def test_failures_are_refilled_and_survive_the_rollup(self):
        m, h = self.m, self.m.hermes(logs="0.22")
        for day in (45, 44, 2):
            h.fail("a", noon(day))
            h.call("a", at=noon(day) + 9)
        m.run_checked()
        m.dashboard.sql("DELETE FROM proxy_request_logs WHERE status_code = 429 AND created_at > ?", noon(45) + 99)
        m.dashboard.rollup()
        for _ in range(2):
            m.sync_checked(requests=6)
            m.dashboard.rollup()
        self.assertEqual(m.dashboard.sql(f"SELECT SUM(success_count) FROM usage_daily_rollups WHERE {OURS}"), [(2,)])
