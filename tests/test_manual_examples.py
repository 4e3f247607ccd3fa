"""The worked examples of docs/accounting.md and docs/prices.md are what the product does."""

import re
from datetime import datetime

from sync_world import ScriptTest
from world import PLAN, PROJECT, UNKNOWN, price

SCRIPTS = {"hermes-usage-sync": "hermes_usage_sync.py", "hermes-cost": "tools/hermes_cost"}
NOVEMBER, DECEMBER = (datetime(2026, month, 16, 9).timestamp() for month in (11, 12))
EXAMPLE_CALL = {"tokens": (1_000_000, 100_000, 0, 0), **UNKNOWN}


def section(page, title):
    return (PROJECT / "docs" / page).read_text("utf-8").partition(f"\n## {title}\n")[2].partition("\n## ")[0]


class ExampleTest(ScriptTest):
    def assert_commands_print_as_shown(self, text):
        shown = re.findall(r"(?ms)^\$ (.*?)\n(.*?)(?=^\$ |^```)", text)
        self.assertTrue(shown)
        for command, output in shown:
            program, *arguments = command.split()
            self.assertEqual(self.m.run_checked(*arguments, script=SCRIPTS[program]).stdout, output)


class Accounting(ExampleTest):
    def chat_past_a_sync(self, hermes):
        def call(second, tokens, latency):
            hermes.call("chat", at=DECEMBER + second, tokens=tokens, cost=price("glm-5.2", tokens), latency=latency)

        call(0.5, (2000, 500, 0, 0), 1.5)
        self.m.run_checked()
        call(1200.5, (1000, 250, 0, 0), 2.0)
        if hermes.logs:
            hermes.fail("chat", DECEMBER + 1500)
        call(1510.5, (5000, 750, 0, 0), 6.5)

    def test_with_the_log(self):
        self.chat_past_a_sync(self.m.hermes(logs="0.19"))
        self.assert_commands_print_as_shown(section("accounting.md", "An example"))

    def test_without_the_log(self):
        self.chat_past_a_sync(self.m.hermes())
        self.m.run_checked()
        rows = [(call.tokens, call.cost, call.latency) for call in self.m.dashboard.calls()]
        self.assertEqual(rows[1:], [((3000, 500, 0, 0), 0.0065, 0)] * 2)


class Prices(ExampleTest):
    def use_prices_of(self, title):
        text = section("prices.md", title)
        self.m.state.mkdir(parents=True, exist_ok=True)
        (self.m.state / "prices.json").write_text(re.search(r"(?s)```json\n(.*?)```", text)[1], "utf-8")
        return text

    def call(self, session, model, host, at=DECEMBER):
        self.m.hermes().call(session, at=at, model=model, provider="custom", url=f"https://{host}/v1", **EXAMPLE_CALL)

    def test_a_plan(self):
        self.m.hermes().call("a", at=DECEMBER, **PLAN, **EXAMPLE_CALL)
        self.m.catalogue()
        self.assert_commands_print_as_shown(section("prices.md", "A plan"))

    def test_a_relay(self):
        self.call("a", "claude-sonnet-4-5", "relay.example")
        self.assertIn("$1.35", self.use_prices_of("A relay with a multiplier"))
        self.assert_costs({"a": 1.35})

    def test_yuan(self):
        self.call("a", "qwen-max", "llm.example.cn")
        self.assertRegex(self.use_prices_of("Yuan"), r"CNY 9\.80.*\$1\.40")
        self.assert_costs({"a": 1.4})
        self.assertIn("CNY 9.80", self.m.run_checked("prices", "--all", script=SCRIPTS["hermes-cost"]).stdout)

    def test_a_price_rise(self):
        self.call("november", "qwen-max", "llm.example", at=NOVEMBER)
        self.call("december", "qwen-max", "llm.example")
        self.m.write_prices({"model": "qwen-max", "input": 1, "output": 4, "cache_read": 0.2})
        self.m.run_checked()
        self.assert_commands_print_as_shown(self.use_prices_of("A price rise"))
        self.assert_costs({"november": 1.4, "december": 2.8}, "--reprice")
