"""The manual names every view, option and key, and its examples are what the views print."""

import re
from datetime import datetime

from cost_world import CostTest, module
from world import PROJECT, noon

COSTS, ALERTS = ((PROJECT / "docs" / name).read_text("utf-8") for name in ("costs.md", "alerts.md"))
OF_THE_SYNC = {"--cost-source", "--reprice", "--check"}


def missing(names):
    return sorted(name for name in names if not re.search(rf"`{re.escape(name)}[ `]", COSTS + ALERTS))


class Manual(CostTest):
    def test_every_view_and_option_is_documented_and_no_other_option_is(self):
        request = module("request")
        self.assertEqual(missing([*request.VIEWS, *request.FLAGS, *request.DIMENSIONS]), [])
        self.assertEqual(set(re.findall(r"--[a-z][a-z-]+", COSTS)) - set(request.FLAGS) - OF_THE_SYNC, {"--help"})

    def test_every_key_of_the_json_is_documented(self):
        h, keys = self.m.hermes(), set()
        session = h.run_job("news", noon(1))
        h.call(session, task="vision")
        arguments = {"session": [session], "budget": ["--daily", 9], "breakdown": ["--by", "job", "--as", "gpt-5"]}
        for words in [["cron", "news"], *([view, *arguments.get(view, [])] for view in module("request").VIEWS)]:
            document = self.document_checked(*words)
            keys.update(document, *document["rows"])
        self.assertEqual(missing(keys - {"rows"}), [])


class Examples(CostTest):
    def setUp(self):
        super().setUp()
        home, work = self.m.hermes(), self.m.hermes("work", logs="0.22")
        sonnet = {"model": "claude-sonnet-4-5", "provider": "openrouter", "url": "https://openrouter.ai/api/v1"}
        relay = {"model": "gpt-5.5", "provider": "custom", "url": "https://relay.example/v1", "cost": 0}
        self.m.write_prices({"host": "relay.example", "factor": 0.3})
        for day in range(1, 7):
            at = datetime(2026, 12, day, 9).timestamp()
            home.run_job("a41f09c2d7e3", at, 4, tokens=(90_000, 3000, 0, 0), **relay)
            run = work.run_job(
                "7be20d5c91aa", at, 1, "failed" if day == 6 else "completed",
                tokens=(200_000 + 10_000 * day, 8000, 0, 0), cost=0.72 + 0.03 * day, latency=2.5 * day, **sonnet,
            )  # fmt: skip
        work.fail(run, at + 20, "HTTP 429", "RateLimitError", **sonnet)
        home.write_jobs(a41f09c2d7e3="Morning briefing")
        work.write_jobs(**{"7be20d5c91aa": "Triage new issues"})

    def test_each_prints_what_is_shown(self):
        examples = re.findall(r"(?ms)^\$ hermes-cost (.*?)\n(.*?)^```", COSTS)
        self.assertEqual(len(examples), 6)
        for line, shown in examples:
            self.assertEqual(self.cost_checked(*line.split()).stdout, shown)
