"""The views that group usage, and the filters that every view takes."""

import shutil

from cost_world import CostTest, day
from world import Machine, noon


class Grouping(CostTest):
    def setUp(self):
        super().setUp()
        self.m = self.m.server()
        self.h = self.m.hermes()
        self.h.call("chat", 4, at=noon(40), source="telegram")
        self.h.call("chat", 2, model="openai/gpt-5", cost=0.5, tokens=(1000, 500, 3000, 0))
        self.h.call("chat", 3, task="compression", model="gpt-5.5")
        self.m.hermes("Work").call("b", 1, at=noon(3))

    def test_an_old_session_that_spends_today_shows_today(self):
        self.assertEqual(self.column_checked("calls", "daily", "--all"), {day(40): 4, day(3): 1, day(0): 5})
        self.assertEqual(self.column_checked("calls", "daily", "--days", 1), {day(0): 5})

    def test_each_grouping_without_cc_switch(self):
        self.assertEqual(
            self.column_checked("calls", "models", "--all"), {"glm-5.2": 5, "openai/gpt-5": 2, "gpt-5.5": 3}
        )
        self.assertEqual(self.column_checked("calls", "profiles", "--all"), {"default": 9, "Work": 1})
        self.assertEqual(self.column_checked("calls", "sources", "--all"), {"telegram": 9, "cli": 1})
        self.assertEqual(self.column_checked("calls", "aux"), {"compression": 3})
        self.assertEqual(self.column_checked("calls", "aux", "--by", "model"), {"gpt-5.5": 3})

    def test_share_cache_hit_rate_and_cost_per_million(self):
        row = self.rows_checked("models")["openai/gpt-5"]
        self.assertAlmostEqual(row["share"], 1 / 1.04)
        self.assertEqual(row["cache_hit_rate"], 0.75)
        self.assertAlmostEqual(row["cost_per_million_usd"], 1e6 / 9000, 5)
        self.assertIn("openai/gpt-5 2 9,000 ~$1.00 96.2% 75.0% ~$111.11", self.text_checked("models"))

    def test_the_overview_has_today_and_7_and_30_days(self):
        overview = self.document_checked()
        self.assertEqual([overview[key]["calls"] for key in ("today", "last_7_days", "last_30_days")], [5, 6, 6])
        self.assertEqual([row["key"] for row in overview["profiles"]], ["default", "Work"])
        self.assertIn(f"{day(1)} $0.00 {day(0)} ~$1.03 \u2588", self.text_checked())

    def test_the_overview_has_the_budgets_forecast(self):
        forecast = self.document_checked("budget", "--monthly", 999)["forecast_usd"]
        self.assertEqual(self.document_checked()["forecast_usd"], forecast)
        self.assertIn(f"on course for ~${forecast:.2f}", self.text_checked())

    def test_both_ends_of_a_range_count(self):
        self.assertEqual(
            self.column_checked("calls", "daily", "--since", day(40), "--until", day(3)), {day(40): 4, day(3): 1}
        )
        self.assertEqual(self.column_checked("calls", "daily", f"--since={day(39)}", "--until", day(4)), {})
        self.assertEqual(self.column_checked("calls", "daily", "--until", day(1)), {day(40): 4, day(3): 1})
        self.assertEqual(self.column_checked("calls", "daily", "--until", day(3), "--days", 37), {day(3): 1})
        self.assertEqual(self.column_checked("calls", "daily", "--days", 3), {day(0): 5})

    def test_a_model_is_picked_by_its_name_or_a_pattern(self):
        self.assertEqual(list(self.rows_checked("models", "--model", "GPT-5")), ["openai/gpt-5"])
        self.assertEqual(list(self.rows_checked("models", "--model", "gpt*")), ["openai/gpt-5", "gpt-5.5"])
        self.assertEqual(
            self.column_checked("calls", "sessions", "--model", "gpt-5.5", "--model", "glm-5.2"), {"chat": 3, "b": 1}
        )
        self.assertIn("`models --all`", self.text_checked("daily", "--model", "' OR 1 --"))

    def test_a_profile_is_picked_in_any_case_and_a_wrong_one_is_refused(self):
        self.assertEqual(self.column_checked("calls", "sessions", "--profile", "work"), {"b": 1})
        self.assertIn("Work, default", self.document_checked("daily", "--profile", "wrok", code=2)["error"])

    def test_history_outlives_hermes(self):
        self.cost_checked("daily")
        self.h.delete("chat")
        self.assertEqual(self.column_checked("calls", "sessions", "--all"), {"chat": 9, "b": 1})
        shutil.rmtree(self.m.root)
        self.assertEqual(self.column_checked("calls", "profiles", "--all"), {"default": 9, "Work": 1})

    def test_a_renamed_profile_takes_its_history_along(self):
        self.cost_checked("daily")
        (self.m.root / "profiles/Work").rename(self.m.root / "profiles/office")
        self.assertEqual(self.column_checked("calls", "profiles"), {"default": 5, "office": 1})

    def test_a_bad_profile_is_named_and_the_others_are_shown(self):
        (self.m.root / "profiles/Work/state.db").write_text("not a database" * 100)
        shown = self.cost_checked("profiles", code=11)
        self.assertIn("default", shown.stdout)
        self.assertIn("state.db", shown.stderr)
        self.assertEqual(self.document_checked("profiles", code=11)["total"]["calls"], 5)

    def test_another_machine_is_a_further_profile(self):
        vps = Machine(self.m.home / "vps", dashboard=False)
        vps.hermes().call("far", 6)
        vps.run_checked("--export", vps.home / "out.json")
        calls = self.column_checked("calls", "profiles", "--import", vps.home / "out.json")
        self.assertEqual([count for name, count in calls.items() if name.endswith("/default")], [6])


class Providers(CostTest):
    def setUp(self):
        super().setUp()
        self.h = self.m.hermes(logs="0.22")
        for number in range(20):
            self.h.call("a", at=noon(1) + 30 * number, latency=number + 1)
        self.h.fail("a", noon(1) + 700)
        for host in ("one", "two"):
            self.m.hermes("old").call(host, 2, at=noon(2), provider="custom", url=f"https://{host}.example/v1")

    def test_each_has_its_failures_and_latency_or_null_where_no_log_tells(self):
        figures = ("calls", "failed", "latency_p50_ms", "latency_p95_ms")
        found = {key: [row[name] for name in figures] for key, row in self.rows_checked("providers").items()}
        unknown = [2, None, None, None]
        self.assertEqual(found, {"zai": [20, 1, 10_000, 19_000], "one.example": unknown, "two.example": unknown})
        self.assertEqual([self.rows_checked("models")["glm-5.2"][name] for name in figures], [24, 1, 10_000, 19_000])
        self.assertRegex(self.text_checked("providers"), r"zai 20 1 .* 10.0s 19.0s one.example 2 - .*% - - two")

    def test_an_auxiliary_call_goes_to_the_provider_at_its_host(self):
        self.h.call("a", 3, task="vision", provider="auto")
        self.h.call("a", 5, task="compression", provider="auto", url="https://one.example/v1")
        self.assertEqual(self.column_checked("calls", "providers"), {"zai": 23, "one.example": 7, "two.example": 2})

    def test_one_is_picked_by_its_name_or_its_host(self):
        for name, calls in {"ZAI": 20, "llm.example": 20, "one.example": 2, "custom": 4, "t*.example": 2}.items():
            self.assertEqual(self.document_checked("daily", "--provider", name)["total"]["calls"], calls, name)
        self.assertIn("`providers --all`", self.text_checked("daily", "--provider", "zia"))


class Breakdown(CostTest):
    def setUp(self):
        super().setUp()
        self.h = self.m.hermes()
        run = self.h.run_job("news", noon(2), 2)
        self.h.call(run, 4, at=noon(2) + 20, task="vision")
        self.h.call("child", 8, at=noon(2) + 3600, source="subagent", parent=run, model="gpt-5")
        self.h.write_jobs(news="Morning news")
        self.m.hermes("work").call("chat", 1, at=noon(1), source="telegram")

    def calls_by(self, dimensions, *args):
        rows = self.rows_checked("breakdown", "--by", dimensions, *args).values()
        return {tuple(row[name] for name in dimensions.split(",")): row["calls"] for row in rows}

    def test_each_dimension_is_a_column(self):
        self.assertEqual(
            self.calls_by("job,task,source"),
            {("news", None, "cron"): 2, ("news", "vision", "cron"): 4, ("news", None, "subagent"): 8,
             (None, None, "telegram"): 1},
        )  # fmt: skip
        hours = {(f"{day(2)} 12:00", "default"): 6, (f"{day(2)} 13:00", "default"): 8, (f"{day(1)} 12:00", "work"): 1}
        self.assertEqual(list(self.calls_by("hour,profile").items())[-3:], list(hours.items()))
        self.assertIn("Morning news gpt-5 8", self.text_checked("breakdown", "--by", "job,model"))

    def test_a_job_is_picked_by_any_part_of_its_name_with_all_that_worked_for_it(self):
        self.assertEqual(self.calls_by("model", "--job", "ning NE"), {("glm-5.2",): 6, ("gpt-5",): 8})
        self.assertEqual(self.column_checked("calls", "aux", "--job", "news"), {"vision": 4})
        self.assertIn("(job Morning news)", self.text_checked("daily", "--job", "morn"))
        self.assertIn("no cron job evening", self.document_checked("daily", "--job", "evening", code=2)["error"])

    def test_a_long_table_keeps_the_dearest_lines_or_the_latest(self):
        dearest = self.text_checked("breakdown", "--by", "source", "--limit", 1)
        self.assertRegex(dearest, r"subagent 8 \S+ \S+ \(all others\) 7 \S+ \S+ total 15 ")
        latest = self.text_checked("breakdown", "--by", "day", "--limit", 1)
        self.assertRegex(latest, rf"\(all others\) 14 \S+ \S+ {day(1)} 1 \S+ \S+ total 15 ")

    def test_a_source_is_picked(self):
        self.assertEqual(self.column_checked("calls", "sessions", "--source", "Telegram"), {"chat": 1})
        self.assertIn("`sources --all`", self.text_checked("daily", "--source", "telegrm"))


class Calls(CostTest):
    def test_each_call_and_failure_is_a_row_and_the_newest_is_first(self):
        h = self.m.hermes(logs="0.22")
        self.m.hermes("old").call("unlogged", 3, at=noon(2))
        h.call("a", at=noon(1), tokens=(10, 20, 0, 0), latency=1.5)
        h.fail("a", noon(1) + 10, "HTTP 503", "InternalServerError")
        h.call("a", at=noon(1) + 20, tokens=(30, 40, 0, 0), latency=9)
        names = ("session", "calls", "output_tokens", "latency_ms", "status", "error")
        self.assertEqual(
            [tuple(row[name] for name in names) for row in self.rows_checked("calls").values()],
            [("a", 1, 40, 9000, 200, None), ("a", 0, 0, None, 503, "InternalServerError"),
             ("a", 1, 20, 1500, 200, None), ("unlogged", 3, 309, None, 200, None)],
        )  # fmt: skip
        shown = self.text_checked("calls")
        self.assertRegex(shown, r"glm-5.2 30 40 9.0s ~\$0.0.* failed: 503 InternalServerError .* the sum of 3 calls")

    def test_json_keeps_to_a_limit_that_was_given(self):
        for number in range(25):
            self.m.hermes().call(f"s{number}", at=noon(1) + number)
        self.assertEqual(len(self.rows_checked("calls")), 25)
        self.assertEqual([row["session"] for row in self.rows_checked("calls", "--limit", 2).values()], ["s24", "s23"])
