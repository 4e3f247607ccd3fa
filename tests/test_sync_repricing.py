"""Bringing delivered costs to today's prices."""

from datetime import date

from world import MILLION, ScriptTest, noon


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
