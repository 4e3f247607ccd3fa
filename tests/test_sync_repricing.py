"""Bringing delivered costs to today's prices."""

from datetime import date

from sync_world import ScriptTest
from world import MILLION, OPENAI, SNAPSHOT, UNKNOWN, noon


class Repricing(ScriptTest):
    def test_repricing_reaches_rolled_up_days(self):
        m = self.m
        h = m.hermes()
        h.call("old", 2, at=noon(45), tokens=MILLION, true_cost=3)
        h.call("new", 2, tokens=MILLION, true_cost=3)
        m.run_checked()
        m.dashboard.rollup()
        m.write_prices({"model": "glm-*", "input": 3, "output": 9, "cache_read": 1})
        before = m.dashboard.fingerprint()
        m.run_checked("--reprice", "--dry-run")
        assert m.dashboard.fingerprint() == before
        m.run_checked("--reprice", "--days", 7)
        assert abs(m.dashboard.totals().cost - 6.02) < 1e-6
        for args in (["--reprice"], ["--reprice"], []):
            m.sync_checked(*args)

    def test_repricing_leaves_a_day_that_is_not_ours_alone(self):
        m, h = self.m, self.m.hermes()
        m.dashboard.add_row("someone-elses", noon(45) - 3600)
        m.run_checked("--adopt", "--hermes-db", h.path)
        for days in (45, 44):
            h.call(f"s{days}", 2, at=noon(days), tokens=MILLION)
        m.run_checked("--rows", "delta")
        m.dashboard.rollup()
        m.write_prices({"model": "glm-*", "input": 3, "output": 9, "cache_read": 1})
        result = m.json_checked("--reprice")
        self.assertEqual([day["date"] for day in result["daysLeft"]], [str(date.fromtimestamp(noon(45)))])
        self.assertAlmostEqual(m.dashboard.totals().cost, 0.5 + 0.02 + 6)

    def test_check_names_reprice_while_delivered_costs_differ_from_todays_prices(self):
        m = self.m
        m.hermes().call("a", 2, model="gpt-5.5", tokens=(100_000, 0, 0, 0), cost=0.5, **OPENAI, **SNAPSHOT)
        m.run_checked()
        changes = (m.catalogue, lambda: m.write_prices({"host": "api.openai.com", "factor": 0.5}))
        for change, before, after in zip(changes, (1, 0.8), (0.8, 0.4)):
            self.assertNotIn("--reprice", m.run_checked("--check").stdout)
            change()
            self.assert_costs({"a": before})
            self.assertIn("--reprice", m.run_checked("--check").stdout)
            self.assert_costs({"a": after}, "--reprice")

    def test_a_row_that_becomes_free_stays_free_and_the_other_way_round(self):
        m = self.m
        m.hermes().call("a", 2, tokens=MILLION, **UNKNOWN)
        self.assert_costs({"a": 3})
        m.write_prices({"provider": "zai", "factor": 0})
        self.assert_costs({"a": 0}, "--reprice")
        m.write_prices()
        self.assert_costs({"a": 3}, "--reprice")
        self.assertEqual(m.dashboard.sql("SELECT DISTINCT cost_multiplier FROM proxy_request_logs"), [("1.0",)])

    def test_a_rolled_up_day_with_failures_is_repriced(self):
        m, h = self.m, self.m.hermes(logs="0.22")
        h.fail("a", noon(45))
        h.call("a", 2, at=noon(45) + 9, every=9, tokens=MILLION, true_cost=3)
        m.run_checked()
        m.dashboard.rollup()
        m.write_prices({"model": "glm-*", "input": 3, "output": 9, "cache_read": 1})
        m.sync_checked("--reprice", requests=3)
