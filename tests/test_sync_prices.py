"""Where a cost comes from, with no set-up."""

import time
from decimal import Decimal

from sync_world import ScriptTest, sources_by_session
from world import DEEPSEEK, LIVE, MILLION, OPENAI, PLAN, SNAPSHOT, UNKNOWN, noon, price, utc

WHEN = utc("2026-11-18T12:00")
TENTH = (100_000, 0, 0, 0)  # of a million


class Sources(ScriptTest):
    def test_free_usage_stays_free(self):
        m = self.m
        h = m.hermes()
        h.call(
            "plan", 2, model="gpt-5.5", provider="openai-codex", mode="subscription_included", status="included", cost=0
        )
        h.call("plan", task="compression", model="gpt-5.5", provider="auto", url="https://llm.example/v1/", cost=0)
        h.call("plan", task="title_generation", model="gpt-5.5", provider="", url="", cost=0)
        h.call("free", 2, model="deepseek/deepseek-v4-flash:free", provider="openrouter", cost=0)
        m.sync_checked()
        m.dashboard.backfill_costs()
        m.assert_agrees()

    def test_missing_and_absurd_costs_use_the_price_table(self):
        m = self.m
        h, tokens = m.hermes(), (12_998, 235, 0, 0)
        h.call(
            "none",
            model="anthropic/claude-sonnet-4.5",
            status="unknown",
            tokens=tokens,
            cost=0,
            true_cost=price("claude-sonnet-4-5-20250929", tokens),
        )
        h.call("relay", model="gpt-5", tokens=tokens, cost=555.17, true_cost=price("gpt-5", tokens))
        h.call("rare", model="my-own-model", status="unknown", cost=0)
        m.sync_checked()
        assert "my-own-model" in m.run_checked("--check").stdout

    def test_a_bill_replaces_its_estimate(self):
        m = self.m
        h = m.hermes(shape="usage-only")
        h.call("a", 10, true_cost=0.012)
        m.run_checked()
        h.sql(
            "UPDATE session_model_usage SET actual_cost_usd = 0.12, cost_status = 'actual', last_seen = ?", time.time()
        )
        m.run_checked()
        assert abs(m.dashboard.totals().cost - 0.12) < 1e-6 and m.dashboard.totals()[1:5] == m.expected()[1:5]

    def test_a_late_bill_is_not_added_to_a_list_price(self):
        m, h = self.m, self.m.hermes(shape="usage-only")
        h.call("listed", cost=0, true_cost=price("glm-5.2", (1001, 103, 5007, 53)))
        h.call("unlisted", cost=0, model="rare", true_cost=0.02)
        m.run_checked()
        h.sql("UPDATE session_model_usage SET actual_cost_usd = 0.02")
        m.sync_checked(requests=3)

    def test_cc_switch_prices_an_unpriced_model_once_it_knows_it(self):
        m = self.m
        m.hermes().call("a", 2, model="rare", cost=0, tokens=MILLION, true_cost=7)
        m.run_checked()
        m.dashboard.sql("INSERT INTO model_pricing VALUES ('rare', 'Rare', '7', '0', '0', '0')")
        m.dashboard.backfill_costs()
        m.sync_checked()
        report = m.json_checked("--report")
        self.assertEqual((report["unpriced"], report["differences"]["priced"]["cost_usd"]), ([], 14))

    def test_component_costs_add_up_to_the_total(self):
        self.m.hermes().call("a", 7, cost=0, tokens=(1001, 103, 5007, 0))
        self.m.run_checked()
        columns = ", ".join(f"{part}_cost_usd" for part in (*self.m.dashboard.PARTS, "total"))
        for *parts, total in self.m.dashboard.sql(f"SELECT {columns} FROM proxy_request_logs WHERE session_id = 'a'"):
            self.assertEqual((sum(map(Decimal, parts)), Decimal(parts[0])), (Decimal(total), Decimal("0.0015015")))

    def test_the_first_line_that_has_a_price_wins(self):
        m, h = self.m, self.m.hermes()
        m.catalogue({("deepseek", "deepseek-v4-flash"): {"input": 0.14, "output": 0.28}}, at=WHEN)
        rates = {"input": 9, "output": 0, "cache_read": 0}
        rules = {"model": "mine", **rates}, {"model": "ours", "provider": "zai", **rates}
        m.write_prices(*rules, {"model": "hosted", "host": "api.z.ai", **rates}, fallback={**rates, "input": 8})
        flash, gpt = {**DEEPSEEK, "model": "deepseek-v4-flash"}, {**OPENAI, "model": "gpt-5.5"}
        cases = {
            "a rule for the provider, on a plan": ({**PLAN, "model": "ours"}, "user", 0.9),
            "a rule for the host, on a plan": ({**PLAN, "model": "hosted"}, "user", 0.9),
            "a rule for the model, on a plan": ({**PLAN, "model": "mine"}, "included", 0),
            "a rule for the model, with a live price": ({**LIVE, "model": "mine"}, "user", 0.9),
            "a plan with a live price": ({**PLAN, **LIVE}, "included", 0),
            "a live price at DeepSeek": ({**flash, **LIVE}, "provider", 0.01),
            "a live price of nothing": ({**gpt, **LIVE, "cost": 0}, "provider", 0),
            "an absurd live price": ({**gpt, **LIVE, "cost": 400_000}, "catalogue", 0.4),
            "DeepSeek": ({**flash, **SNAPSHOT}, "built-in", 0.015),
            "in the catalogue": ({**gpt, **SNAPSHOT}, "catalogue", 0.4),
            "Hermes' estimate": ({**SNAPSHOT, "model": "gpt-5"}, "hermes", 0.01),
            "in the table": ({**UNKNOWN, "model": "gpt-5"}, "table", 0.125),
            "nowhere": ({**UNKNOWN, "model": "rare"}, "fallback", 0.8),
        }
        for session, (call, _, _) in cases.items():
            h.call(session, at=WHEN, tokens=TENTH, **call)
        self.assert_prices({session: (source, cost) for session, (_, source, cost) in cases.items()})

    def test_a_bill_beats_the_catalogue(self):
        h = self.m.hermes(shape="usage-only")
        self.m.catalogue()
        h.call("billed", model="gpt-5.5", tokens=TENTH, **OPENAI, **SNAPSHOT)
        h.sql("UPDATE session_model_usage SET actual_cost_usd = 0.33, cost_status = 'actual'")
        self.assert_prices({"billed": ("provider", 0.33)})

    def test_an_auxiliary_call_goes_by_the_main_loop_at_its_host(self):
        h, gpt = self.m.hermes(), {"model": "gpt-5.5", "tokens": TENTH, **OPENAI}
        self.m.catalogue()
        cases = {
            "live": (LIVE, 0.25, ("provider", 0.01 + 0.25)),
            "live, and its own cost is 0": (LIVE, 0, ("catalogue", 0.01 + 0.4)),
            "stale": (SNAPSHOT, 0.25, ("catalogue", 0.4 + 0.4)),
            "live at another host": ({**LIVE, "url": "https://relay.example/v1"}, 0.25, ("catalogue", 0.01 + 0.4)),
        }
        for session, (main_loop, cost, _) in cases.items():
            h.call(session, at=noon(1), **{**gpt, **main_loop})
            h.call(session, at=noon(1) + 5, **{**gpt, "provider": "auto"}, task="vision", cost=cost)
        self.assert_prices({session: outcome for session, (_, _, outcome) in cases.items()})

    def test_advisers_are_paid_for_beside_a_subscription(self):
        council = {"model": "council", "provider": "moa", "url": "moa://local", "mode": "subscription_included"}
        self.m.hermes().call("paid", 2, status="included", cost=0.4, **council)
        self.m.hermes().call("free", 2, status="included", cost=0, **council)
        self.assert_costs({"paid": 0.8, "free": 0})

    def test_an_estimate_for_some_calls_yields_to_any_later_line(self):
        h = self.m.hermes()
        for model in ("gpt-5", "rare"):
            h.call(model, model=model, tokens=TENTH, **SNAPSHOT)
            h.call(model, 3, model=model, tokens=TENTH, **UNKNOWN)
        self.assert_prices({"gpt-5": ("table", 0.5), "rare": ("hermes", 0.01)})

    def test_a_cost_does_not_depend_on_when_the_sync_ran(self):
        cold, warm = (20_000, 500, 0, 0), (2_000, 500, 60_000, 0)
        priced = {"tokens": cold, "cost": price("gpt-5", cold), **SNAPSHOT}
        model = "MiniMax-M2.7"  # Hermes' table has no cache rate for it
        unpriced = {"tokens": warm, **UNKNOWN}
        for case, calls in {
            "cold first": (priced, unpriced, unpriced),
            "cold last": (unpriced, unpriced, priced),
        }.items():
            for in_between in (True, False):
                with self.subTest(case, in_between=in_between):
                    m = self.another_machine()
                    m.dashboard.sql("UPDATE model_pricing SET model_id = ? WHERE model_id = 'gpt-5'", model)
                    for number, call in enumerate(calls):
                        m.hermes(logs="0.22").call("a", at=noon(1) + 1000 * number, model=model, **call)
                        if in_between:
                            m.run_checked()
                    self.assert_costs({"a": price("gpt-5", cold) + 2 * price("gpt-5", warm)})

    def test_a_route_that_hermes_prices_only_now_and_then_counts_each_call_once(self):
        h = self.m.hermes()
        for by_hermes in (LIVE, UNKNOWN, SNAPSHOT, LIVE):
            h.call("a", 2, **by_hermes)
            self.m.run_checked()
        self.assertEqual(self.m.dashboard.totals()[:5], self.m.expected()[:5])

    def test_the_other_cost_sources(self):
        for source, expected in (
            ("hermes", {"live": 0.01, "stale": 0.01, "unknown": 0, "plan": 0, "mine": 0.01}),
            ("pricing", {"live": 0.4, "stale": 0.015, "unknown": 0.125, "plan": 0.125, "mine": 0.9}),
        ):
            with self.subTest(source):
                m = self.another_machine()
                m.catalogue(at=WHEN)
                m.write_prices({"model": "mine", "input": 9, "output": 0, "cache_read": 0})
                for session, call in {
                    "live": {"model": "gpt-5.5", **OPENAI, **LIVE},
                    "stale": {"model": "deepseek-v4-flash", **DEEPSEEK, **SNAPSHOT},
                    "unknown": {"model": "gpt-5", **UNKNOWN},
                    "plan": {"model": "gpt-5", **PLAN, **UNKNOWN},
                    "mine": {"model": "mine"},
                }.items():
                    m.hermes().call(session, at=WHEN, tokens=TENTH, **call)
                self.assert_costs(expected, "--cost-source", source)

    def test_the_tables_ids_match_in_any_letter_case(self):
        self.m.dashboard.sql("INSERT INTO model_pricing VALUES ('Qwen9-Coder', 'Qwen', '2', '2', '0', '0')")
        self.m.hermes().call("a", model="QWEN9-coder", tokens=TENTH, **UNKNOWN)
        self.assert_prices({"a": ("table", 0.2)})

    def test_a_row_of_the_table_with_an_impossible_rate_is_passed_over(self):
        for model, rate in {"exact": "0.29", "negative": "-1", "absurd": "100001", "endless": "1e999"}.items():
            self.m.dashboard.sql("INSERT INTO model_pricing VALUES (?1, ?1, '0.29', '1', ?2, '0')", model, rate)
            self.m.hermes().call(model, model=model, tokens=TENTH, **UNKNOWN)
        self.m.run_checked()
        unpriced = dict.fromkeys(("negative", "absurd", "endless"), "unpriced")
        self.assertEqual(sources_by_session(self.m), {"exact": "table", **unpriced})
        rows = self.m.dashboard.sql("SELECT total_cost_usd FROM proxy_request_logs WHERE session_id = 'exact'")
        self.assertEqual(rows, [("0.029000000",)])
