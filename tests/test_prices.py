"""prices.json, CC Switch's price table and --reprice."""

from datetime import datetime, timezone

from world import MILLION, MachineTest, noon


class Prices(MachineTest):
    def test_dated_and_peak_prices(self):
        m = self.m
        h, day = m.hermes(), datetime.fromtimestamp(noon(10), timezone.utc).replace(hour=0, minute=0, second=0)
        m.write_prices(
            {"model": "*V4-FLASH", "input": 0.14, "output": 0.28, "cache_read": 0},
            {
                "model": "*v4-flash",
                "from": str(day.date()),
                "input": 0.22,
                "output": 0.66,
                "cache_read": 0,
                "peak": {"utc": ["01:00-04:00"], "factor": 2},
            },
        )
        for hour, cost in ((-2, 0.14), (0.5, 0.22), (2, 0.44), (5, 0.22)):
            h.call(
                "a",
                at=day.timestamp() + hour * 3600,
                model="deepseek/deepseek-v4-flash",
                tokens=MILLION,
                true_cost=cost,
            )
        m.sync()

    def test_repricing_reaches_rolled_up_days(self):
        m = self.m
        h = m.hermes()
        h.call("old", 2, at=noon(45), tokens=MILLION, true_cost=3)
        h.call("new", 2, tokens=MILLION, true_cost=3)
        m.run()
        m.dashboard.rollup()
        m.write_prices({"model": "glm-*", "input": 3, "output": 9, "cache_read": 1})
        before = m.dashboard.fingerprint()
        m.run("--reprice", "--dry-run")
        assert m.dashboard.fingerprint() == before
        m.run("--reprice", "--days", 7)
        assert abs(m.dashboard.totals().cost - 6.02) < 1e-6
        for args in (["--reprice"], ["--reprice"], []):
            m.sync(*args)

    def test_a_wrong_price_file_is_named(self):
        m = self.m
        m.hermes().call("a", shown=False)
        m.write_prices({"model": "glm-*", "imput": 3, "output": 9, "cache_read": 1})
        assert "imput" in m.json(code=2)["error"]
        m.agrees()
