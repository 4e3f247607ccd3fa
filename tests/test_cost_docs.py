"""The manual names every view, option and key."""

import re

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
