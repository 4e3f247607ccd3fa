"""The pricer, and the matching of names in CC Switch's table."""

import unittest

from rule_cases import MAIN, T
from world import utc

import hermes_usage_sync as sync
from hermes_usage_sync import DOLLAR, Usage


def pricer_with(*rules, cost_source="auto", table=()):
    prices = sync.PriceFile([sync.parse_rule({"output": 0, "cache_read": 0, **rule}, {}) for rule in rules], None, {})
    return sync.Pricer(cost_source, prices, lambda route: [], lambda: dict.fromkeys(table, (2 * DOLLAR, 0, 0, 0)))


class Pricing(unittest.TestCase):
    def test_the_first_match_wins(self):
        rules = {"model": "mine", "input": 7}, {"model": "gift", "input": 0}, {"provider": "seller", "input": 9}
        plan = MAIN._replace(subscription=True)
        for route, cost, expected in (
            (plan._replace(provider="openai-codex"), 5, ("included 0", "included 0", "table 2")),
            (plan._replace(model="mine"), 5, ("included 0", "hermes 5", "user 7")),
            (plan._replace(provider="seller"), 5, ("user 9", "hermes 5", "user 9")),
            (MAIN._replace(model="glm:FREE"), 5, ("included 0", "included 0", "table 2")),
            (MAIN._replace(model="MINE"), 5, ("user 7", "hermes 5", "user 7")),
            (MAIN._replace(model="gift"), 5, ("user 0", "hermes 5", "user 0")),
            (MAIN._replace(basis="provider"), 0, ("provider 0", "hermes 0", "table 2")),
            (MAIN._replace(basis="partial"), 5, ("table 2", "hermes 5", "table 2")),
            (MAIN, 5, ("hermes 5", "hermes 5", "table 2")),
            (MAIN, 0, ("table 2", "hermes 0", "table 2")),
            (MAIN._replace(model="rare"), 0, ("unpriced 0", "hermes 0", "unpriced 0")),
        ):
            for source, label in zip(("auto", "hermes", "pricing"), expected):
                pricer = pricer_with(*rules, cost_source=source, table=("glm", "mine", "gift"))
                price = pricer.price(route, Usage(1, 10**6, cost_nano=cost * DOLLAR), T)
                self.assertEqual(f"{price.source} {price.cost // DOLLAR}", label, (route, source))

    def test_peak_hours_may_cross_midnight(self):
        pricer = pricer_with({"model": "*", "input": 1, "peak": {"utc": ["22:30-00:30"], "factor": 3}})
        for hour, dollars in (("22:29", 1), ("22:30", 3), ("00:29", 3), ("00:30", 1)):
            self.assertEqual(pricer.price(MAIN, Usage(1, 10**6), utc(f"2026-05-05T{hour}")).cost, dollars * DOLLAR)

    def test_model_names_match_as_in_cc_switch(self):
        ids = [
            "claude-opus-9-1-20300101",
            "claude-opus-9",
            "gpt-9",
            "gpt-9-high",
            "gpt-9-mini-tts",
            "kimi-k9",
            "o3-pro",
        ]
        for name, match in {
            "OpenAI/GPT-9:nitro": "gpt-9",
            "gpt-9@high": "gpt-9-high",
            "gpt-9-low": "gpt-9",
            "gpt-9-2030-01-31": "gpt-9",
            "gpt-9-300131": "gpt-9",
            "gpt-9-mini": "gpt-9-mini-tts",
            "anthropic/claude-opus-9.1": "claude-opus-9-1-20300101",
            "us.anthropic.claude-opus-9-20300101-v1:0": "claude-opus-9",
            "claude-opus-9-thinking[1m]": "claude-opus-9",
            "claude-kimi-k9": "kimi-k9",
            "moonshot.kimi-k9": "kimi-k9",
            "claude-opus": None,
            "o3": None,
            "": None,
        }.items():
            self.assertEqual(sync.match_model(name, ids), match, name)
