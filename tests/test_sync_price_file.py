"""The user's own prices, in prices.json."""

from datetime import datetime, timezone

from world import MILLION, ScriptTest, noon


class PriceFile(ScriptTest):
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
        m.sync_checked()

    def test_a_wrong_price_file_is_named(self):
        m = self.m
        m.hermes().call("a", shown=False)
        m.write_prices({"model": "glm-*", "imput": 3, "output": 9, "cache_read": 1})
        assert "imput" in m.json_checked(code=2)["error"]
        m.assert_agrees()

    def test_each_mistake_in_a_price_file_is_named(self):
        m, good = self.m, {"model": "glm-*", "input": 3, "output": 9, "cache_read": 1}
        m.hermes().call("a", shown=False)
        for change, words in (
            ({"input": "3"}, "rule 2 .*'input' must be a number"),
            ({"output": -1}, "'output' must be"),
            ({"output": float("nan")}, "'output' must be"),
            ({"cache_read": True}, "'cache_read' must be"),
            ({"model": ""}, "'model' must be"),
            ({"from": "16/08/2026"}, "'from' must be a date"),
            ({"peak": {"utc": ["1-4"], "factor": 2}}, "'utc' must be"),
            ({"peak": {"utc": ["01:00-04:00"]}}, "'factor' is missing"),
        ):
            m.write_prices(good, {**good, **change})
            self.assertRegex(m.perform_checked().document["error"], words)
        for content, words in (
            (b'{"rules": [],}', "not valid JSON .*line 1"),
            (b'{"rule": []}', "unknown key 'rule'"),
            (b'{"rules": [], "rules": []}', "given twice"),
            (b"[]", "expected"),
            ('{"模型": 1}'.encode("gbk"), "UTF-8"),
            (b" " * 2**21, "over 1 MiB"),
        ):
            (m.state / "prices.json").write_bytes(content)
            self.assertRegex(m.json_checked(code=2)["error"], words)
        self.assertFalse(m.ledger.exists())

    def test_provider_fallback_and_a_true_zero(self):
        m, h, rates = self.m, self.m.hermes(), {"output": 0, "cache_read": 0}
        m.write_prices({"model": "*", "provider": "Local*", "input": 0, **rates}, fallback={"input": 2, **rates})
        h.call("local", provider="localhost", tokens=MILLION, true_cost=0)
        h.call("rare", model="rare", tokens=(0, 0, 0, 1_000_000), cost=0, true_cost=2)
        h.call("known")
        m.sync_checked()
        m.dashboard.backfill_costs()
        m.assert_agrees()
        self.assertEqual(m.json_checked("--reprice")["repriced"], 0)
