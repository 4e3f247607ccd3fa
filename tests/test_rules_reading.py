"""What is made of Hermes' cells and settings."""

import tempfile
import unittest
from pathlib import Path

from rule_cases import counter

import hermes_usage_sync as sync
from hermes_usage_sync import DOLLAR, Route, Usage


class Reading(unittest.TestCase):
    def test_only_the_origin_of_a_url_is_kept(self):
        for url, origin in {
            "https://API.example/v1/": "https://api.example:443",
            "http://user:pw@localhost:15721/v1?key=k": "http://localhost:15721",
            "http://[::1]:80/v1": "http://[::1]:80",
            "http://[::1]": "http://[::1]:80",
            "https://user:123/456@relay.example/v1": "",
            "https://user:pass#word@relay.example": "",
            "sk-a-key-in-the-wrong-field": "",
            "http://some prose here": "",
        }.items():
            self.assertEqual(sync.origin_of(url), origin, url)

    def test_two_spellings_of_an_endpoint_have_one_path(self):
        for url, path in {
            "https://api.example": "",
            "https://api.example/v1//": "",
            " HTTPS://api.example/API/v1?key=a/b ": "/api",
            "https://api.example?next=/v2": "",
            "https://api.example/api#/v2": "/api",
            "https://api.example/v1/chat": "/v1/chat",
            "https://api.example/nov1": "/nov1",
        }.items():
            self.assertEqual(sync.path_of(url), path, url)

    def test_counts_and_costs(self):
        for cells, usage in {
            (1, 2, 3, 4, 5, 1, 0.25, 0): Usage(1, 2, 3, 4, 5, 1, DOLLAR // 4),
            (1, 2, 3, 4, 5, 1, 0.25, 0.5): Usage(1, 2, 3, 4, 5, 1, DOLLAR // 2),
            (None, 2.0, None, None, None, None, None, None): Usage(0, 2),
            (1, 2, 3, 4, 5, 1, 1e179, b"x"): Usage(1, 2, 3, 4, 5, 1, 0),
            (10**6, 10**13, 0, 0, 0, 0, -1, 0): Usage(10**6, 10**13),
            (10**6 + 1, 0, 0, 0, 0, 0, 0, 0): None,
            (1, 10**13 + 1, 0, 0, 0, 0, 0, 0): None,
            (1, -1, 0, 0, 0, 0, 0, 0): None,
            (1, 0.5, 0, 0, 0, 0, 0, 0): None,
            (1, float("inf"), 0, 0, 0, 0, 0, 0): None,
        }.items():
            self.assertEqual(sync.usage_in(cells), usage, cells)

    def test_an_auxiliary_call_borrows_its_provider(self):
        plan = Route("gpt", "openai-codex", "https://plan.example:443", "", True)
        paid = Route("glm", "zai", "https://plan.example:443", "", False)
        lenders = [counter(1, last=5, route=plan), counter(1, last=9, route=paid)]
        for model, origin, provider in (
            ("gpt", plan.origin, "openai-codex"),  # the same model first
            ("mini", plan.origin, "zai"),  # then the latest
            ("gpt", "", "openai-codex"),
            ("mini", "", "auto"),
            ("gpt", "https://other.example:443", "auto"),
        ):
            route = sync.billed_like(counter(1, route=Route(model, "auto", origin, "vision", False)), lenders)
            self.assertEqual((route.provider, route.subscription), (provider, provider == "openai-codex"))
            self.assertEqual((route.model, route.task), (model, "vision"))

    def test_a_setting_is_found_as_people_write_it(self):
        cases = {
            "prompt_caching:\n  cache_ttl: 1h": "1h",
            "prompt_caching:\r\n\r\n    cache_ttl: '1h'  # or 5m\r\nmodel: x\r\n": "1h",
            '---\n"prompt_caching":  # a remark\n# another\n  other: 1\n  cache_ttl : "1h"\n': "1h",
            "model: x\rprompt_caching:\r  cache_ttl: 1h\r": "1h",
            "prompt_caching: {enabled: true, cache_ttl: 1h}": "1h",
            "prompt_caching:\n  cache_ttl:\n    1h\n": "1h",
            "prompt_caching:\n  # cache_ttl: 1h\n": "",
            "prompt_caching:\n  enabled: true\nother:\n  cache_ttl: 1h\n": "",
            "other:\n  prompt_caching:\n    cache_ttl: 1h\n": "",
            "": "",
        }
        with tempfile.TemporaryDirectory() as home:
            for text, value in cases.items():
                for encoding in ("utf-8", "utf-8-sig", "utf-16"):
                    Path(home, "config.yaml").write_bytes(text.encode(encoding))
                    self.assertEqual(sync.config_value(home, "prompt_caching", "cache_ttl"), value, (text, encoding))
