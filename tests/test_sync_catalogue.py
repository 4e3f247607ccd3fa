"""Hermes' copy of the models.dev catalogue: its tiers, its history, and its damage."""

import json
import os
import time

from sync_world import ScriptTest, accounts_of, in_ledger
from world import ANTHROPIC, CATALOGUE, DAY, LIVE, OPENAI, PLAN, SNAPSHOT, UNKNOWN, noon

TENTH = (100_000, 0, 0, 0)  # of a million
GPT = {"model": "gpt-5.5", "tokens": TENTH, **OPENAI}
ESTIMATED = {**GPT, **SNAPSHOT, "cost": 0.07}


def gpt_at(rate, **more):
    return {("openai", "gpt-5.5"): {"input": rate, "output": 30, **more}}


def tier(size, rate, kind="context"):
    return {"tier": {"type": kind, "size": size}, "input": rate, "output": rate, "cache_read": rate}


class Rates(ScriptTest):
    def assert_by_tokens(self, cases):
        for tokens in cases:
            self.m.hermes().call(str(tokens), **{**GPT, **UNKNOWN, "tokens": tokens})
        self.assert_costs({str(tokens): dollars for tokens, dollars in cases.items()})

    def test_a_missing_cache_rate_is_the_input_rate(self):
        self.m.catalogue(gpt_at(2))
        self.assert_by_tokens({(0, 0, 100_000, 0): 0.2, (0, 0, 0, 100_000): 0.2, (0, 100_000, 0, 0): 3})

    def test_a_tier_prices_the_whole_call_once_its_prompt_exceeds_the_size(self):
        tiers = [tier(400_000, 3), tier(10, 99, "speed"), tier(200_000, 2)]
        self.m.catalogue(gpt_at(1, output=1, tiers=tiers))
        self.assert_by_tokens(
            {
                (100_000, 0, 50_000, 50_000): 0.2,
                (100_000, 0, 100_001, 0): 0.400002,
                (100_000, 100_000, 50_000, 50_001): 0.600002,
                (100_000, 500_000, 0, 0): 0.6,
                (400_001, 0, 0, 0): 1.200003,
            }
        )

    def test_the_older_form_of_a_tier(self):
        self.m.catalogue(gpt_at(1, context_over_200k={"input": 2, "output": 60}))
        self.assert_by_tokens({(200_000, 0, 0, 0): 0.2, (250_000, 1000, 0, 0): 0.56})

    def test_tiers_come_before_their_older_form(self):
        self.m.catalogue(gpt_at(1, context_over_200k={"input": 2, "output": 60}, tiers=[tier(272_000, 2)]))
        self.assert_by_tokens({(250_000, 0, 0, 0): 0.25, (300_000, 0, 0, 0): 0.6})

    def test_many_short_prompts_are_no_long_one(self):
        self.m.catalogue()
        self.m.hermes().call("short", 5, **GPT, **UNKNOWN)
        self.assert_costs({"short": 2})

    def test_a_cache_that_lives_an_hour_costs_twice_the_input_at_anthropic(self):
        m, writes = self.m, {"tokens": (0, 0, 0, 100_000), **SNAPSHOT}
        m.catalogue()
        for profile, lifetime in (("hour", '"1h"  # dearer'), ("minutes", "5m")):
            h = m.hermes(profile)
            h.configure(f"other:\n  cache_ttl: 1h\nprompt_caching:\n  cache_ttl: {lifetime}\n")
            h.call(profile, model="claude-sonnet-4-6", **ANTHROPIC, **writes)
            h.call(f"{profile} elsewhere", model="gpt-5.5", **OPENAI, **writes)
        self.assert_costs({"hour": 0.4, "minutes": 0.25, "hour elsewhere": 0.4, "minutes elsewhere": 0.4})

    def test_reasoning_is_paid_on_top_only_where_it_exceeds_the_output(self):
        h = self.m.hermes(shape="usage-only")
        self.m.catalogue()
        for reasoning in (10_000, 40_000):
            h.call(str(reasoning), **{**GPT, **UNKNOWN, "tokens": (0, 10_000, 0, 0)})
            h.sql("UPDATE session_model_usage SET reasoning_tokens = ?1 WHERE session_id = ?1", reasoning)
        self.assert_costs({"10000": 0.24, "40000": 1.2})

    def test_a_plan_and_a_live_price_have_a_list_price(self):
        m = self.m
        m.catalogue()
        m.hermes().call("plan", tokens=TENTH, **PLAN, **UNKNOWN)
        m.hermes().call("live", **GPT, **LIVE)
        with accounts_of(m) as accounts:
            routes = accounts.ledger.routes().values()
            rates = {route.model: accounts.pricer.rates(route, time.time()).per_million[0] / 1e9 for route in routes}
        self.assertEqual(rates["gpt-5.5"], 4)
        self.assertIn(rates["glm-5.2"], (1.2, 1.5), "the metered rate, by the catalogue or else the table")


class History(ScriptTest):
    def test_the_newest_copy_of_any_profile_counts(self):
        m = self.m
        m.hermes().call("a", **ESTIMATED)
        for profile, age in (("default", 3), ("work", 1), ("zoo", 2)):
            m.catalogue(gpt_at(age), noon(age), m.hermes(profile).home)
        self.assert_costs({"a": 0.1})

    def test_a_call_takes_the_latest_price_before_it_else_the_earliest(self):
        m, h = self.m, self.m.hermes()
        for days, rate in ((20, 7), (10, 3), (5, 7)):
            h.call("in use", at=noon(days) + 60, **ESTIMATED)
            m.catalogue(gpt_at(rate), noon(days))
            m.run_checked()
        (m.root / "models_dev_cache.json").unlink()
        expected = {"25": 0.7, "11": 0.7, "9": 0.3, "6": 0.3, "4": 0.7}
        for days in expected:
            h.call(days, at=noon(int(days)), **ESTIMATED)
        self.assert_costs({**expected, "in use": 1.7})
        self.assertEqual(m.json_checked("--reprice")["repriced"], 0)

    def test_further_than_60_days_from_any_sighting_it_comes_after_hermes(self):
        m, h = self.m, self.m.hermes()
        m.catalogue(at=noon(70))
        for days in (131, 129, 11, 9):
            h.call(str(days), at=noon(days), **ESTIMATED)
        h.call("no estimate", at=noon(9), **GPT, **UNKNOWN)
        near, far = ("catalogue", 0.4), ("hermes", 0.07)
        self.assert_prices({"131": far, "129": near, "11": near, "9": far, "no estimate": near})

    def test_a_price_that_is_seen_again_stays_fresh(self):
        m, h = self.m, self.m.hermes()
        for days in (200, 150, 100, 50, 1):
            m.catalogue(at=noon(days))
            h.call("a", at=noon(days) + 60, **ESTIMATED)
            m.run_checked()
        h.call("between", at=noon(120), **ESTIMATED)
        self.assert_costs({"a": 2, "between": 0.4})

    def test_a_copy_dated_in_the_future_does_not_hide_later_ones(self):
        m, h = self.m, self.m.hermes()
        h.call("a", at=noon(9), **ESTIMATED)
        m.catalogue(gpt_at(7), time.time() + 900 * DAY)
        m.run_checked()
        m.catalogue(gpt_at(3))
        h.call("b", **ESTIMATED)
        m.run_checked()
        self.assertEqual(m.dashboard.calls()[-1].cost, 0.3)

    def test_a_model_that_comes_into_use_is_looked_up_in_the_same_copy(self):
        m, h = self.m, self.m.hermes()
        m.catalogue(at=noon(1))
        h.call("a", **ESTIMATED)
        m.run_checked()
        h.call("b", model="claude-sonnet-4-6", tokens=TENTH, **ANTHROPIC, **UNKNOWN)
        self.assert_costs({"a": 0.4, "b": 0.2})

    def test_an_unchanged_copy_is_not_parsed_again(self):
        m, h = self.m, self.m.hermes()
        path = m.catalogue(gpt_at(7), noon(1))
        h.call("a", **ESTIMATED)
        h.call("not in it", model="rare", **OPENAI)
        m.run_checked()
        before, ledger = path.stat(), m.ledger.read_bytes()
        with open(path, "r+b") as file:  # only a reader can tell
            changed = file.read().replace(b'"input": 7', b'"input": 9')
            file.seek(0)
            file.write(changed)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        m.run_checked()
        self.assertEqual(m.ledger.read_bytes(), ledger)
        h.call("a", **ESTIMATED)
        self.assert_costs({"a": 1.4, "not in it": 0.01})

    def test_a_new_copy_with_the_same_prices_asks_for_no_repricing(self):
        m = self.m
        m.hermes().call("a", **ESTIMATED)
        fingerprints = set()
        for hours in (3, 2, 1):
            m.catalogue(at=time.time() - 3600 * hours)
            m.run_checked()
            with accounts_of(m) as accounts:
                fingerprints.update(map(accounts.pricer.fingerprint, accounts.ledger.routes().values()))
        self.assertEqual(len(fingerprints), 1)
        self.assertNotIn("--reprice", m.run_checked("--check").stdout)


class Damage(ScriptTest):
    def assert_passed_over(self, texts):
        m, h = self.m, self.m.hermes()
        for number, text in enumerate(texts, 1):
            with self.subTest(text[:200]):
                m.write_catalogue(text, time.time() - 999 + number)
                h.call(str(number), **ESTIMATED)
                m.run_checked()
                self.assertEqual(m.dashboard.calls()[-1].cost, 0.07)

    def test_a_file_that_is_no_catalogue_is_passed_over(self):
        good = json.dumps(CATALOGUE)
        deep = ("[" * 200_000, '{"a":' * 100_000 + "1" + "}" * 100_000)
        self.assert_passed_over(
            ("", "{}", "null", "[1]", '"text"', "<html>", "\0" * 99, good[:-40], good + good, *deep)
        )

    def test_wrong_types_are_passed_over(self):
        shapes = ("@", '{"models": @}', '{"models": {"gpt-5.5": @}}', '{"models": {"gpt-5.5": {"cost": @}}}')
        values = ("null", "7", '"x"', "[]", "[{}]", "{}")
        self.assert_passed_over(f'{{"openai": {shape.replace("@", value)}}}' for shape in shapes for value in values)

    def test_impossible_rates_are_passed_over(self):
        wrong = ("-1", "1e999", "NaN", "-Infinity", "1e30", "9" * 5000, "true", '"4"', "[4]")
        over = '"input": 4, "output": 4, "tiers": [{"tier": {"type": "context", "size": 9}, "output": 4, "input": @}]'
        costs = ['"input": @, "output": 4', '"input": 4, "output": @', '"input": 4, "output": 4, "cache_read": @']
        costs += [over, over.replace("@", "8").replace("9", "@")]
        model = '{"openai": {"models": {"gpt-5.5": {"cost": {%s}}}}}'
        self.assert_passed_over(model % cost.replace("@", value) for cost in costs for value in wrong)

    def test_a_huge_file_is_passed_over(self):
        path = self.m.catalogue()
        os.truncate(path, 300 * 2**20)
        self.m.hermes().call("a", **ESTIMATED)
        self.assert_costs({"a": 0.07})

    def test_a_folder_of_that_name_is_passed_over(self):
        self.m.hermes().call("a", **ESTIMATED)
        (self.m.root / "models_dev_cache.json").mkdir()
        self.assert_costs({"a": 0.07})

    def test_damage_elsewhere_in_the_file_spoils_no_price(self):
        odd = {"a": 7, "b": {"api": 7, "models": []}, "c": {"api": "http://[", "models": {"\ud800": {"cost": 1}}}}
        self.m.write_catalogue("\ufeff" + json.dumps({**odd, **CATALOGUE}, indent=1))
        self.m.hermes().call("a", **ESTIMATED)
        self.assert_costs({"a": 0.4})

    def test_a_damaged_copy_or_a_stub_yields_to_an_older_one(self):
        for text in ('{"openai": {"mod', "{}"):
            with self.subTest(text):
                m = self.another_machine()
                m.catalogue(at=noon(2), home=m.hermes("work").home)
                m.write_catalogue(text, noon(1))
                m.hermes().call("a", **ESTIMATED)
                self.assert_costs({"a": 0.4})


class OtherMachines(ScriptTest):
    def test_an_export_carries_what_pricing_needs(self):
        m, vps = self.m, self.m.server()
        h = vps.hermes()
        vps.catalogue()
        h.configure("prompt_caching:\n  cache_ttl: 1h\n")
        h.call("listed", **ESTIMATED)
        h.call("long", **{**ESTIMATED, "tokens": (300_000, 0, 0, 0)})
        h.call("live", **GPT, **LIVE, cost=0.25)
        h.call("plan", tokens=TENTH, **PLAN, **UNKNOWN)
        h.call("local", tokens=TENTH, url="http://localhost:11434/v1", **UNKNOWN)
        h.call("metered", tokens=TENTH, url="https://api.z.ai/api/paas/v4", provider="custom", **UNKNOWN)
        h.call("cached", model="claude-sonnet-4-6", tokens=(0, 0, 0, 100_000), **ANTHROPIC, **SNAPSHOT)
        export = vps.export_as("vps", m.home / "export")
        expected = {"listed": 0.4, "long": 2.4, "live": 0.25, "plan": 0, "local": 0, "metered": 0.12, "cached": 0.4}
        self.assert_costs(expected, "--import", export)
        self.assertNotIn("paas", export.read_text() + str(in_ledger(m, "SELECT * FROM routes")))
        m.hermes()
        self.assert_costs(expected, "--reprice")

    def test_our_catalogue_and_our_rules_price_their_usage(self):
        m, vps = self.m, self.m.server()
        vps.hermes().call("listed", **ESTIMATED)
        vps.hermes().call("by endpoint", tokens=TENTH, url="https://api.z.ai/api/paas/v4", provider="custom", **UNKNOWN)
        vps.hermes().call("relayed", url="https://relay.example/v1", cost=0.5)
        m.hermes()
        m.catalogue()
        m.write_prices({"host": "relay.example", "factor": 0.5})
        expected = {"listed": 0.4, "by endpoint": 0.12, "relayed": 0.25}
        self.assert_costs(expected, "--import", vps.export_as("vps", m.home / "export"))
