"""What the views say of prices: labels, rates, currencies, other models, and the dashboard."""

import sqlite3
from contextlib import closing

from cost_world import WHOLE_VIEWS, CostTest, day
from world import MILLION, noon


class Prices(CostTest):
    def test_each_kind_of_cost_is_labelled(self):
        h = self.m.hermes()
        self.m.write_prices({"model": "mine", "from": "2024-08-16", "input": 2, "output": 0, "cache_read": 0})
        h.call("a", model="hermes-priced", cost=1, tokens=MILLION)
        h.call("a", model="glm-5.2", cost=0, tokens=MILLION)
        h.call("a", model="mine", tokens=MILLION)
        h.call("a", model="gpt-5.5", mode="subscription_included", cost=0, tokens=MILLION)
        h.call("a", model="mystery", cost=0)
        found = {
            key: (row["cost_usd"], *row["labels"], *row["rate_dates"])
            for key, row in self.rows_checked("models").items()
        }
        self.assertEqual(found, {
            "mine": (2, "user-priced", "2024-08-16"), "glm-5.2": (1.5, "estimated"), "hermes-priced": (1, "estimated"),
            "gpt-5.5": (0, "included"), "mystery": (0, "unpriced"),
        })  # fmt: skip
        shown = self.text_checked("models")
        for words in ("000 $2.00", "~$1.50", "000 included", "the rates of 2024-08-16", "counted as 0: mystery."):
            self.assertIn(words, shown)
        self.m.run_checked()
        self.assertAlmostEqual(self.m.dashboard.totals().cost, self.document_checked("daily")["total"]["cost_usd"])

    def test_new_prices_show_at_once_and_the_dashboard_is_said_to_differ_until_repriced(self):
        self.m.hermes().call("a", 2, tokens=MILLION, cost=1)
        self.m.sync_checked()
        self.assertNotIn("dashboard", self.text_checked("daily"))
        self.m.write_prices({"model": "glm*", "input": 3, "output": 0, "cache_read": 0})
        self.assertRegex(self.text_checked("daily"), r"cost \$6.00 .* the dashboard shows \$4.00 less. .*--reprice")
        self.m.run_checked("--reprice")
        self.assertNotIn("dashboard", self.text_checked("daily"))

    def test_withheld_usage_is_counted_and_said_to_be_missing_from_the_dashboard(self):
        h = self.m.hermes()
        h.call("before", 10, at=noon(2), shown=False)
        self.cost_checked("daily")
        self.m.sync_checked("--first-run", "baseline")
        h.call("after", 3)
        self.m.sync_checked()
        self.assertRegex(self.text_checked("daily"), r"for 13 calls.* 10 calls \(\$0.1000\) .*baseline")
        self.assertNotIn("dashboard", self.text_checked("daily", "--days", 1))
        self.m.run_checked("--backfill")
        self.assertNotIn("dashboard", self.text_checked("daily"))

    def test_the_syncs_cost_source_is_used_and_the_dashboard_is_left_alone(self):
        h = self.m.hermes()
        h.call("a", tokens=MILLION, cost=9)
        self.assertEqual(self.column_checked("cost_usd", "models"), {"glm-5.2": 9})
        self.m.run_checked("--cost-source", "pricing")
        h.call("a", tokens=MILLION, cost=9)
        before = self.m.dashboard.fingerprint()
        self.assertEqual(self.column_checked("cost_usd", "models"), {"glm-5.2": 3})
        self.assertEqual(self.m.dashboard.fingerprint(), before)

    def test_cc_switchs_rates_are_followed_and_remembered_while_it_is_locked(self):
        self.m.hermes().call("a", tokens=MILLION, cost=0)
        self.cost_checked("daily")
        self.m.dashboard.sql("UPDATE model_pricing SET input_cost_per_million = '7'")
        self.assertEqual(self.column_checked("cost_usd", "models"), {"glm-5.2": 7})
        with closing(sqlite3.connect(str(self.m.dashboard.path), isolation_level=None)) as app:
            app.execute("BEGIN EXCLUSIVE")
            self.assertEqual(self.column_checked("cost_usd", "models"), {"glm-5.2": 7})

    def test_another_currency_is_for_display(self):
        self.m.hermes().call("a", 2, tokens=MILLION, cost=1)
        self.assertIn("cost ~CNY 14.20", self.text_checked("daily", "--currency", "cny", "--rate", 7.1))
        total = self.document_checked("daily", "--currency", "CNY", "--rate", 7.1)["total"]
        self.assertEqual((total["cost_usd"], total["cost_cny"]), (2, 14.2))

    def test_the_price_file_chooses_the_currency_and_every_cost_has_it(self):
        self.m.hermes().run_job("news", noon(1), 2, tokens=MILLION, cost=1)
        self.m.write_prices(currencies={"CNY": 7, "EUR": 0.5}, show="CNY")
        row = self.rows_checked("cron")["news"]
        self.assertEqual(
            [row[key] for key in ("cost_usd", "cost_cny", "list_cost_cny", "mean_cost_cny")], [2, 14, 21, 14]
        )
        self.assertIn("cost_cny", self.cost_checked("daily", "--csv").stdout)
        for args, cost in (([], "CNY 14.00"), (["--currency", "eur"], "EUR 1.00"), (["--currency", "USD"], "$2.00")):
            self.assertIn(f"cost ~{cost} in", self.text_checked("daily", *args))

    def test_a_plan_shows_what_it_saved(self):
        self.m.hermes().call("a", 2, model="gpt-5", mode="subscription_included", cost=0, tokens=MILLION)
        row = self.rows_checked("models")["gpt-5"]
        self.assertEqual((row["cost_usd"], row["list_cost_usd"]), (0, 2.5))
        self.m.hermes().call("b", model="glm-5.2", cost=9, tokens=MILLION)
        self.assertIn("At list prices they would cost $2.50.", self.text_checked("models"))

    def test_what_has_no_rates_is_not_listed_as_free(self):
        self.m.hermes().call("a", model="rare", cost=3)
        self.m.hermes().call("a", model="mystery", cost=0)
        self.assertEqual(self.column_checked("list_cost_usd", "models"), {"rare": 3, "mystery": 0})
        self.assertRegex(self.text_checked("models"), r"mystery 1 \S+ unpriced - ")

    def test_another_model_may_be_a_relays_or_openrouters_but_never_the_fallback(self):
        self.m.hermes().call("a", model="vendor/own", provider="custom", url="https://relay.example/v1", tokens=MILLION)
        self.m.catalogue({("openrouter", "small/lab-7b"): {"input": 0.5, "output": 1}})
        rates = {"input": 2, "output": 0, "cache_read": 0}
        self.m.write_prices({"host": "relay.example", **rates}, fallback=rates)
        for model, cost in (("OWN", 2), ("small/lab-7b", 0.5)):
            self.assertEqual(self.document_checked("--as", model)["total"]["as_cost_usd"], cost)
        self.assertIn("No rates are known", self.document_checked("--as", "typo", code=2)["error"])

    def test_another_models_rates_apply_call_by_call_in_every_view(self):
        h = self.m.hermes()
        tier = {"over": 500_000, "input": 10, "output": 0, "cache_read": 0}
        self.m.write_prices({"model": "other", "input": 1, "output": 0, "cache_read": 0, "tiers": [tier]})
        h.run_job("short", noon(1), 10, tokens=(100_000, 0, 0, 0))
        h.run_job("long", noon(1), 1, tokens=MILLION)
        for view in (*WHOLE_VIEWS, "cron"):
            document = self.document_checked(view, "--as", "other")
            self.assertAlmostEqual(sum(row["as_cost_usd"] for row in document["rows"]), 11, msg=view)
            self.assertEqual(document["total"]["as_cost_usd"], 11, view)
        self.assertRegex(self.text_checked("cron", "--as", "other"), r"same tokens cost ~\$11.00.* ~\$0.1000 ~\$1.00")
        self.assertIn("No rates are known for ohter", self.document_checked("--as", "ohter", code=2)["error"])


class PricesView(CostTest):
    def setUp(self):
        super().setUp()
        self.h = self.m.hermes()
        self.h.call(
            "a", model="\u901a\u4e49", provider="custom", url="https://relay.example/v1", cost=0, tokens=MILLION
        )

    def test_a_route_has_a_row_for_each_source_of_its_prices(self):
        self.m.write_prices({"model": "glm-5.2", "from": day(3), "input": 2, "output": 8, "cache_read": 0.5})
        self.h.call("early", at=noon(9), tokens=MILLION, cost=0)
        self.h.call("late", 2, at=noon(1), tokens=MILLION, cost=0)
        self.h.call("late", at=noon(1), task="vision", tokens=MILLION, cost=0)
        names = ("model", "provider", "host", "source", "cost_usd", "output_per_million_usd")
        self.assertEqual(
            [tuple(row[name] for name in names) for row in self.rows_checked("prices").values()],
            [("glm-5.2", "zai", "llm.example", "user", 6, 8), ("glm-5.2", "zai", "llm.example", "table", 1.5, 4),
             ("\u901a\u4e49", "custom", "relay.example", "unpriced", 0, None)],
        )  # fmt: skip
        self.assertIn("per 1M: $2.00 in, $8.00 out, $0.50 cache read", self.text_checked("prices"))

    def test_the_rates_are_those_that_were_charged(self):
        tier = {"over": 272_000, "input": 10, "output": 45, "cache_read": 1}
        self.m.write_prices(
            {"model": "big", "input": 5, "output": 30, "cache_read": 0.5, "tiers": [tier]},
            {"host": "cheap.example", "factor": 0.3},
            {"model": "flat", "per_call": 0.02},
        )
        self.h.call("b", model="big", provider="custom", url="https://cheap.example/v1")
        self.h.call("c", model="flat")
        self.h.call("d", model="gpt-5", mode="subscription_included", cost=0)
        rows = {row["model"]: row for row in self.rows_checked("prices").values()}
        rates = [rows["big"], *rows["big"]["tiers"], rows["flat"]]
        self.assertEqual([rate["output_per_million_usd"] for rate in rates], [9, 13.5, None])
        shown = self.text_checked("prices")
        for words in ("per 1M: $1.50 in, $9.00 out", "$0.02 for each call", "list: $1.25 in"):
            self.assertIn(words, shown)

    def test_the_rule_that_it_prints_fits_among_those_that_there_are(self):
        self.m.write_prices({"model": "other", "per_call": 1})
        shown, file = self.cost_checked("prices").stdout, self.m.state / "prices.json"
        rule = shown[shown.index('{"model"') : shown.index("},") + 2].replace('"input": 0', '"input": 3')
        file.write_text(file.read_text("utf-8").replace("[", "[" + rule, 1), "utf-8")
        self.assertEqual(self.document_checked("prices")["total"]["cost_usd"], 3)

    def test_the_rule_that_it_prints_can_be_pasted(self):
        shown = self.cost_checked("prices").stdout
        rules = shown[shown.index('{"rules"') : shown.index("]}") + 2]
        (self.m.state / "prices.json").write_text(rules.replace('"input": 0', '"input": 3'), "utf-8")
        self.assertEqual(
            [(row["source"], row["cost_usd"]) for row in self.rows_checked("prices").values()], [("user", 3)]
        )
