"""Where a cost comes from, with no set-up."""

import time
from decimal import Decimal

from world import MILLION, ScriptTest, price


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
        assert "my-own-model" in m.run_checked("--check", code=(0, 42)).stdout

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
