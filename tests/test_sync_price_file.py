"""The user's own prices, in prices.json."""

import json
import os
from datetime import datetime, timezone
from pathlib import Path
from unittest import mock

from sync_world import ScriptTest, accounts_of, in_ledger
from world import MILLION, PLAN, UNKNOWN, noon, utc

import hermes_usage_sync


def rates(dollars, **more):
    return {"input": dollars, "output": dollars, "cache_read": dollars, **more}


class Rules(ScriptTest):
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

    def call_hosts(self, *hosts, **call):
        """A call of a million tokens at each, in a session named after it. The table's price is $5."""
        for host in hosts:
            usual = {"model": "gpt-5.5", "provider": "custom", "url": f"https://{host}/v1", "tokens": MILLION}
            self.m.hermes().call(host, **{**usual, **UNKNOWN, **call})

    def assert_by_time(self, expected):
        for when in expected:
            self.m.hermes().call(when, at=utc(when), tokens=MILLION)
        self.assert_costs(expected)

    def test_a_rule_selects_by_model_provider_and_host(self):
        self.m.write_prices(
            {"host": "*.CN", "model": "gpt-5.?", **rates(1)},
            {"host": "one.example", **rates(2)},
            {"provider": "custom:team*", **rates(3)},
            {"model": "vendor/special", **rates(4)},
        )
        self.call_hosts("relay.cn", "one.example:8443", "none.example", "cn.example")
        self.call_hosts("vendor.cn", model="openai/gpt-5.5")
        self.call_hosts("deep.cn", model="accounts/fireworks/models/gpt-5.5")
        self.call_hosts("other.cn", model="gpt-5")
        self.call_hosts("team.example", provider="custom:Team-A")
        self.call_hosts("special.example", model="vendor/special")
        matched = {"relay.cn": 1, "vendor.cn": 1, "one.example:8443": 2, "team.example": 3, "special.example": 4}
        self.assert_costs({**matched, "deep.cn": 1, "none.example": 5, "cn.example": 5, "other.cn": 1.25})

    def test_a_factor_multiplies_the_price_that_the_call_would_otherwise_get(self):
        self.m.write_prices({"host": "zero.*", "factor": 0}, {"host": "*", "factor": 0.3}, fallback=rates(2))
        self.call_hosts("table.example", "zero.example")
        self.call_hosts("hermes.example", status="estimated", cost=1)
        self.call_hosts("fallback.example", model="rare")
        self.call_hosts("plan", **PLAN)
        expected = {"table.example": 1.5, "hermes.example": 0.3, "fallback.example": 0.6, "zero.example": 0, "plan": 0}
        self.assert_costs(expected)

    def test_a_factor_multiplies_the_users_own_rates_for_the_model(self):
        rules = [{"host": "relay.example", "factor": 0.5}, {"model": "rare", **rates(8)}]
        self.m.write_prices(*rules)
        self.call_hosts("relay.example", "maker.example", model="rare")
        self.assert_costs({"relay.example": 4, "maker.example": 8})

    def test_a_factor_on_no_price_is_no_price(self):
        self.m.write_prices({"host": "relay.example", "factor": 0.3}, {"host": "plan.example", "factor": 0})
        self.call_hosts("relay.example", model="rare")
        self.call_hosts("plan.example", model="included")
        self.assertEqual(self.m.json_checked()["unpriced"], ["rare"])

    def test_a_price_for_each_call(self):
        self.m.write_prices({"host": "flat.example", "per_call": 0.02})
        self.call_hosts("flat.example", n=3)
        self.m.hermes(logs="0.22").fail("flat.example", noon(1), provider="custom", url="https://flat.example/v1")
        self.assert_costs({"flat.example": 0.06})

    def test_amounts_in_another_currency(self):
        tiers = [{"over": 500_000, **rates(28)}]
        self.m.write_prices(
            {"host": "rates.cn", "currency": "CNY", **rates(14)},
            {"host": "tiers.cn", "currency": "CNY", **rates(14, tiers=tiers)},
            {"host": "flat.cn", "currency": "CNY", "per_call": 0.7},
            {"host": "factor.cn", "currency": "CNY", "factor": 1.4},
            {"host": "dollars.cn", "currency": "USD", **rates(3)},
            currencies={"CNY": 7},
            show="CNY",
        )
        expected = {"rates.cn": 2, "tiers.cn": 4, "flat.cn": 0.1, "factor.cn": 1, "dollars.cn": 3}
        self.call_hosts(*expected)
        self.assert_costs(expected)
        with accounts_of(self.m) as accounts:
            self.assertEqual((accounts.pricer.prices.show, accounts.pricer.prices.currencies["CNY"]), ("CNY", 7))

    def test_the_latest_rule_that_has_begun_wins_and_of_equals_the_first(self):
        self.m.write_prices(
            {"model": "glm-*", "from": "2026-09-01T08:00+08:00", **rates(2)},
            {"model": "glm-*", "from": "20260801", **rates(1)},
            {"model": "glm-5.2", "from": "2026-08-01", **rates(9)},
            {"model": "glm-*", "from": "2026-10-01T12:30Z", **rates(3)},
            {"model": "glm-*", "from": "2026-11-01T06:00", **rates(4)},
        )
        before = {"2026-07-31T23:59": 0.01, "2026-08-31T23:59": 1, "2026-10-01T12:29": 2, "2026-11-01T05:59": 3}
        self.assert_by_time(
            {**before, "2026-08-01T00:00": 1, "2026-09-01T00:00": 2, "2026-10-01T12:30": 3, "2026-11-01T06:00": 4}
        )

    def test_peak_hours_on_some_days(self):
        holidays = ["2026-09-15", "2026-09-22T00:00+08:00"]
        peak = {"utc": ["01:00-04:00", "22:30-00:30"], "factor": 3, "days": ["mon", "tue"], "except": holidays}
        self.m.write_prices({"model": "glm-*", **rates(1, peak=peak)})
        peaks = ("07T01:00", "07T03:59", "08T02:00", "07T22:30", "08T00:29", "14T02:00", "21T02:00")
        others = ("07T00:59", "07T04:00", "07T22:29", "08T00:30", "06T02:00", "09T02:00", "15T02:00", "22T02:00")
        self.assert_by_time({f"2026-09-{when}": 3 if when in peaks else 1 for when in peaks + others})

    def test_tiers_and_a_peak_together(self):
        tiers = [{"over": 999_999, **rates(3)}, {"over": 200_000, **rates(2)}, {"over": 1_000_000, **rates(9)}]
        self.m.write_prices({"model": "glm-*", **rates(1, tiers=tiers, peak={"utc": ["01:00-04:00"], "factor": 2})})
        self.assert_by_time({"2026-09-07T12:00": 3, "2026-09-07T02:00": 6})

    def test_a_ledger_in_a_store_pythons_private_folder_goes_with_the_usual_folders_prices(self):
        m, app_data = self.m, Path(self.m.env["LOCALAPPDATA"])
        usual = app_data / "hermes-usage-sync"
        private = app_data / "Packages/PythonSoftwareFoundation.Python.3.12_x/LocalCache/Local/hermes-usage-sync"
        private.mkdir(parents=True)
        ledger = str(private / "sync-state.db")
        with mock.patch.dict(os.environ, m.env), mock.patch("sys.platform", "win32"):
            self.assertEqual(hermes_usage_sync.prices_path(ledger), str(usual / "prices.json"))
            (private / "prices.json").touch()
            self.assertEqual(hermes_usage_sync.prices_path(ledger), str(private / "prices.json"))

    def test_a_file_as_windows_saves_it(self):
        text = json.dumps({"rules": [{"model": "模型", **rates(2)}]}, indent=2, ensure_ascii=False)
        self.m.state.mkdir(parents=True)
        for encoding in ("utf-8", "utf-8-sig", "utf-16"):
            (self.m.state / "prices.json").write_bytes(text.replace("\n", "\r\n").encode(encoding))
            self.m.hermes().call(encoding, model="模型", tokens=MILLION, true_cost=2)
            self.m.sync_checked()

    def test_check_names_the_rules_that_never_apply(self):
        m = self.m
        self.call_hosts("relay.example")
        m.hermes().call("earlier", at=utc("2026-07-01T00:00"))
        m.hermes().call("later", at=utc("2026-09-01T00:00"))
        working = [{"model": "glm-*", **rates(1)}, {"model": "glm-*", "from": "2026-08-01", **rates(2)}]
        working += [{"host": "relay.*", "factor": 2}, {"model": "glm-*", "from": "2099-01-01", **rates(3)}]
        m.write_prices(*working)
        m.run_checked()
        self.assertNotIn("rule", m.run_checked("--check").stdout.lower())
        idle = [{"model": "glm-5,2", **rates(1)}, {"host": "relai.example", "factor": 1}]
        m.write_prices(*working, *idle, {"host": "relay.example", "factor": 3})
        said = " ".join(m.run_checked("--check").stdout.split())
        for words in ("prices.json", "glm-5,2", "relai.example", "relay.example"):
            self.assertIn(words, said)


class Mistakes(ScriptTest):
    def setUp(self):
        super().setUp()
        self.m.hermes().call("a", shown=False)

    def assert_refused(self, words):
        self.assertRegex(self.m.json_checked(code=2)["error"], f"(?s)prices.json.*{words}")
        self.m.assert_agrees()

    def test_each_mistake_in_a_rule_is_named(self):
        good, hours = {"model": "glm-*", **rates(3)}, {"utc": ["01:00-04:00"], "factor": 2}
        for key, values in {
            "imput": [3],
            "input": ["3", -1, float("nan"), float("inf"), 1e30, True, None, [3]],
            "cache_write": [-1, "3"],
            "model": ["", 7, ["a"]],
            "provider": ["", 7],
            "host": ["", 7],
            "from": ["16/08/2026", "2026-02-30", "2026-08-17T25:00", 2026, ""],
            "currency": ["EUR", 7],
            "factor": [2],
            "per_call": [2],
            "tiers": [{}, [7]],
            "peak": [[], 2],
        }.items():
            for value in values:
                with self.subTest(key=key, value=value):
                    self.m.write_prices(good, {**good, key: value})
                    self.assert_refused(f"rule 2.*{key}")
        for rule, word in (
            ({"model": "a"}, "input"),
            ({"model": "a", "input": 1, "cache_read": 1}, "output"),
            (rates(1), "model"),
            ({"host": "a", "factor": -1}, "factor"),
            ({"host": "a", "per_call": "1"}, "per_call"),
            ({"host": "a", "per_call": 1, "factor": 1}, "per_call"),
            ({"host": "a", "factor": 1, "tiers": [{"over": 9, **rates(1)}]}, "tiers"),
            ({**good, "tiers": [rates(1)]}, "over"),
            ({**good, "tiers": [{"over": -1, **rates(1)}]}, "over"),
            ({**good, "tiers": [{"over": 9, "size": 9, **rates(1)}]}, "size"),
            ({**good, "peak": {"utc": ["01:00-04:00"]}}, "factor"),
            ({**good, "peak": {**hours, "utc": ["1-4"]}}, "utc"),
            ({**good, "peak": {**hours, "utc": ["25:00-26:00"]}}, "utc"),
            ({**good, "peak": {**hours, "days": ["someday"]}}, "days"),
            ({**good, "peak": {**hours, "days": [1]}}, "days"),
            ({**good, "peak": {**hours, "except": ["10-05"]}}, "except"),
            ({**good, "peak": {**hours, "hours": []}}, "hours"),
            ("glm", ""),
        ):
            with self.subTest(rule):
                self.m.write_prices(good, rule)
                self.assert_refused(f"rule 2.*{word}")

    def test_each_mistake_in_the_file_is_named(self):
        self.m.state.mkdir(parents=True)
        for content, words in (
            (b'{"rules": [],}', "line 1"),
            (b'{"rule": []}', "'rule'"),
            (b'{"rules": [], "rules": []}', "twice"),
            (b'{"rules": {}}', "rules"),
            (b'{"fallback": {"input": 1}}', "fallback"),
            (b'{"currencies": ["CNY"]}', "currencies"),
            (b'{"currencies": {"CNY": 0}}', "CNY"),
            (b'{"currencies": {"CNY": 1e-300}}', "CNY"),
            (b'{"currencies": {"CNY": "7"}}', "CNY"),
            (b'{"show": "CNY"}', "CNY"),
            (b'{"show": 7}', "show"),
            (b"[]", ""),
            (b"[" * 100_000, ""),
            ('{"模型": 1}'.encode("gbk"), "UTF-8"),
            (b" " * 2**21, "1 MiB"),
        ):
            with self.subTest(content[:50]):
                (self.m.state / "prices.json").write_bytes(content)
                self.assert_refused(words)

    def test_usage_is_booked_all_the_same(self):
        self.m.write_prices({"model": "glm-*"})
        self.assert_refused("rule 1")
        self.assertEqual(in_ledger(self.m, "SELECT SUM(calls) FROM entries"), [(1,)])
        self.assertIn("prices.json", self.m.json_checked("--check", code=2)["problems"][0])
