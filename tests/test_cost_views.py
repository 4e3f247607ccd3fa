"""The views by period, model, profile, source, session and task; their filters, labels and formats."""

import csv
import io
import os
import shutil
import sqlite3
import subprocess
import sys
import time
import unittest
from contextlib import closing
from datetime import date, timedelta

from cost_world import FOLDER, WHOLE_VIEWS, CostTest, flat, plugin, run_job, write_jobs
from world import MILLION, SECRET, Machine, noon


def day(days_ago):
    return str(date.today() - timedelta(days_ago))


class Grouping(CostTest):
    def setUp(self):
        super().setUp()
        self.m = Machine(self.m.home / "server", dashboard=False)
        self.h = self.m.hermes()
        self.h.call("chat", 4, at=noon(40), source="telegram")
        self.h.call("chat", 2, model="openai/gpt-5", cost=0.5, tokens=(1000, 500, 3000, 0))
        self.h.call("chat", 3, task="compression", model="gpt-5.5")
        self.m.hermes("Work").call("b", 1, at=noon(3))

    def test_an_old_session_that_spends_today_shows_today(self):
        self.assertEqual(self.column("calls", "daily", "--all"), {day(40): 4, day(3): 1, day(0): 5})
        self.assertEqual(self.column("calls", "daily", "--days", 1), {day(0): 5})

    def test_each_grouping_without_cc_switch(self):
        self.assertEqual(self.column("calls", "models", "--all"), {"glm-5.2": 5, "openai/gpt-5": 2, "gpt-5.5": 3})
        self.assertEqual(self.column("calls", "profiles", "--all"), {"default": 9, "Work": 1})
        self.assertEqual(self.column("calls", "sources", "--all"), {"telegram": 9, "cli": 1})
        self.assertEqual(self.column("calls", "aux"), {"compression": 3})
        self.assertEqual(self.column("calls", "aux", "--by", "model"), {"gpt-5.5": 3})

    def test_share_cache_hit_rate_and_cost_per_million(self):
        row = self.rows("models")["openai/gpt-5"]
        self.assertAlmostEqual(row["share"], 1 / 1.04)
        self.assertEqual(row["cache_hit_rate"], 0.75)
        self.assertAlmostEqual(row["cost_per_million_usd"], 1e6 / 9000, 5)
        self.assertIn("openai/gpt-5 2 9,000 ~$1.00 96.2% 75.0% ~$111.11", self.text("models"))

    def test_the_overview_has_today_and_7_and_30_days(self):
        overview = self.document()
        self.assertEqual([overview[key]["calls"] for key in ("today", "last_7_days", "last_30_days")], [5, 6, 6])
        self.assertEqual([row["key"] for row in overview["profiles"]], ["default", "Work"])
        self.assertIn(f"{day(1)} $0.00 {day(0)} ~$1.03 \u2588", self.text())

    def test_both_ends_of_a_range_count(self):
        self.assertEqual(self.column("calls", "daily", "--since", day(40), "--until", day(3)), {day(40): 4, day(3): 1})
        self.assertEqual(self.column("calls", "daily", f"--since={day(39)}", "--until", day(4)), {})
        self.assertEqual(self.column("calls", "daily", "--until", day(1)), {day(40): 4, day(3): 1})
        self.assertEqual(self.column("calls", "daily", "--until", day(3), "--days", 37), {day(3): 1})
        self.assertEqual(self.column("calls", "daily", "--days", 3), {day(0): 5})

    def test_a_model_is_picked_by_its_name_or_a_pattern(self):
        self.assertEqual(list(self.rows("models", "--model", "GPT-5")), ["openai/gpt-5"])
        self.assertEqual(list(self.rows("models", "--model", "gpt*")), ["openai/gpt-5", "gpt-5.5"])
        self.assertEqual(
            self.column("calls", "sessions", "--model", "gpt-5.5", "--model", "glm-5.2"), {"chat": 3, "b": 1}
        )
        self.assertIn("`models --all`", self.text("daily", "--model", "' OR 1 --"))

    def test_a_profile_is_picked_in_any_case_and_a_wrong_one_is_refused(self):
        self.assertEqual(self.column("calls", "sessions", "--profile", "work"), {"b": 1})
        self.assertIn("Work, default", self.document("daily", "--profile", "wrok", code=2)["error"])

    def test_history_outlives_hermes(self):
        self.cost("daily")
        self.h.delete("chat")
        self.assertEqual(self.column("calls", "sessions", "--all"), {"chat": 9, "b": 1})
        shutil.rmtree(self.m.root)
        self.assertEqual(self.column("calls", "profiles", "--all"), {"default": 9, "Work": 1})

    def test_a_renamed_profile_takes_its_history_along(self):
        self.cost("daily")
        (self.m.root / "profiles/Work").rename(self.m.root / "profiles/office")
        self.assertEqual(self.column("calls", "profiles"), {"default": 5, "office": 1})

    def test_a_view_with_nothing_new_writes_nothing(self):
        run_job(self.h, "job", noon(1))
        write_jobs(self.h, job="Job")
        self.cost("review")
        before = self.m.ledger.read_bytes(), self.h.fingerprint()
        for view in (*WHOLE_VIEWS, "cron"):
            self.cost(view)
        self.assertEqual((self.m.ledger.read_bytes(), self.h.fingerprint()), before)
        self.assertNotIn(SECRET.encode(), before[0])

    def test_while_a_sync_holds_the_ledger_a_view_is_right_and_saves_nothing(self):
        self.cost("daily")
        self.h.call("late", 7)
        before = self.m.ledger.read_bytes()
        with closing(sqlite3.connect(str(self.m.ledger), isolation_level=None)) as sync:
            sync.execute("BEGIN IMMEDIATE")
            self.assertEqual(self.column("calls", "sessions")["late"], 7)
        self.assertEqual(self.m.ledger.read_bytes(), before)

    def test_a_bad_profile_is_named_and_the_others_are_shown(self):
        (self.m.root / "profiles/Work/state.db").write_text("not a database" * 100)
        shown = self.cost("profiles", code=11)
        self.assertIn("default", shown.stdout)
        self.assertIn("state.db", shown.stderr)
        self.assertEqual(self.document("profiles", code=11)["total"]["calls"], 5)

    def test_another_machine_is_a_further_profile(self):
        vps = Machine(self.m.home / "vps", dashboard=False)
        vps.hermes().call("far", 6)
        vps.run_checked("--export", vps.home / "out.json")
        calls = self.column("calls", "profiles", "--import", vps.home / "out.json")
        self.assertEqual([count for name, count in calls.items() if name.endswith("/default")], [6])


class Calendar(CostTest):
    def test_weeks_start_on_monday_and_months_on_the_first(self):
        h = self.m.hermes()
        for number, when in enumerate(("2024-12-29 23:50", "2024-12-30 00:10", "2025-01-01 00:10", "2025-01-05 23:50")):
            h.call(f"s{number}", at=time.mktime(time.strptime(when, "%Y-%m-%d %H:%M")))
        self.assertEqual(self.column("calls", "weekly", "--all"), {"2024-12-23": 1, "2024-12-30": 3})
        self.assertEqual(self.column("calls", "monthly", "--all"), {"2024-12": 2, "2025-01": 2})
        self.assertIn("first row counts from 2024-12-30", self.text("monthly", "--since", "2024-12-30"))

    @unittest.skipIf(os.name == "nt", "Windows takes its time zone from the system")
    def test_days_follow_the_time_zone_when_it_changes(self):
        self.m.hermes().call("a", at=1735755600)  # 2025-01-01 18:20 UTC
        for zone, expected in (("UTC0", "2025-01-01"), ("NPT-5:45", "2025-01-02"), ("IST-5:30", "2025-01-01")):
            self.assertEqual(list(self.rows("daily", "--all", TZ=zone)), [expected], zone)


class Sessions(CostTest):
    def setUp(self):
        super().setUp()
        self.h = h = self.m.hermes()
        h.call("parent", 2)
        h.call("parent", 1, task="vision", model="gpt-5")
        h.call("child", 3, source="subagent", parent="parent")
        h.call("grandchild", 4, source="subagent", parent="child", model="gpt-5")
        h.call("branch", 5, parent="parent")

    def test_subagents_count_towards_their_session_and_a_branch_does_not(self):
        rows = self.rows("sessions")
        self.assertEqual([(key, row["calls"]) for key, row in rows.items()], [("parent", 10), ("branch", 5)])
        self.assertEqual(
            [(row["key"], row["calls"]) for row in rows["parent"]["subagents"]], [("grandchild", 4), ("child", 3)]
        )
        self.assertIn("of which 2 subagents: 7 calls, ~$0.0700", self.text("sessions"))

    def test_one_session_by_model_and_task(self):
        self.assertEqual(self.column("calls", "session", "par"), {"glm-5.2": 5, "gpt-5": 4, "gpt-5 (vision)": 1})
        self.assertEqual(self.column("calls", "session", "child"), {"glm-5.2": 3, "gpt-5": 4})
        self.assertIn("no session nope", self.document("session", "nope", code=2)["error"])

    def test_one_session_is_shown_whole_however_old(self):
        self.h.call("old", 2, at=noon(100))
        self.h.call("older", 2, at=noon(101))
        self.assertEqual(self.column("calls", "session", "old"), {"glm-5.2": 2})
        self.assertEqual(self.column("calls", "session", "old", "--days", 7), {})
        self.assertIn("old, older", self.document("session", "ol", code=2)["error"])

    def test_equal_ids_in_two_profiles_keep_their_own_subagents(self):
        work = self.m.hermes("work")
        work.call("parent", 20)
        work.call("other-child", 30, source="subagent", parent="parent")
        found = {(row["key"], row["profile"]): row["calls"] for row in self.document("sessions")["rows"]}
        self.assertEqual(found, {("parent", "work"): 50, ("parent", "default"): 10, ("branch", "default"): 5})
        self.assertEqual(self.column("calls", "session", "parent", "--profile", "work"), {"glm-5.2": 50})

    def test_a_subagent_stays_with_a_parent_that_hermes_has_pruned(self):
        self.cost("sessions")
        self.h.delete("parent")
        self.h.sql("UPDATE sessions SET parent_session_id = NULL WHERE parent_session_id = 'parent'")
        self.h.call("child", 1)
        self.assertEqual(self.column("calls", "sessions"), {"parent": 11, "branch": 5})

    def test_a_parent_that_turns_up_later_gets_its_subagent(self):
        self.h.call("orphan", 6, source="subagent", parent="imported")
        self.assertEqual(self.column("calls", "sessions")["orphan"], 6)
        self.h.call("imported", 1)
        self.assertEqual(self.column("calls", "sessions"), {"parent": 10, "branch": 5, "imported": 7})

    def test_sessions_that_are_each_others_parent_count_once(self):
        self.h.call("a", 1, source="subagent", parent="b")
        self.h.call("b", 1, source="subagent", parent="a")
        self.assertEqual(self.column("calls", "sessions"), {"parent": 10, "branch": 5, "a": 2})

    def test_a_long_table_ends_in_one_row_for_the_rest_and_json_is_complete(self):
        self.assertRegex(self.text("sessions", "--limit", 1), r"\(all others\) 5 30,820 ~\$0.0500 total 15 92,460")
        self.assertIn("(1 more) 5 30,820", self.text("models", "--limit", 1))
        self.assertEqual(len(self.rows("sessions", "--limit", 1)), 2)


class Prices(CostTest):
    def test_each_kind_of_cost_is_labelled(self):
        h = self.m.hermes()
        self.m.write_prices({"model": "mine", "from": "2024-08-16", "input": 2, "output": 0, "cache_read": 0})
        h.call("a", model="hermes-priced", cost=1, tokens=MILLION)
        h.call("a", model="glm-5.2", cost=0, tokens=MILLION)
        h.call("a", model="mine", tokens=MILLION)
        h.call("a", model="gpt-5.5", mode="subscription_included", cost=0, tokens=MILLION)
        h.call("a", model="mystery", cost=0)
        found = {key: (row["cost_usd"], *row["labels"], *row["rate_dates"]) for key, row in self.rows("models").items()}
        self.assertEqual(found, {
            "mine": (2, "user-priced", "2024-08-16"), "glm-5.2": (1.5, "estimated"), "hermes-priced": (1, "estimated"),
            "gpt-5.5": (0, "included"), "mystery": (0, "unpriced"),
        })  # fmt: skip
        shown = self.text("models")
        for words in ("000 $2.00", "~$1.50", "000 included", "the rates of 2024-08-16", "counted as 0: mystery."):
            self.assertIn(words, shown)
        self.m.run_checked()
        self.assertAlmostEqual(self.m.dashboard.totals().cost, self.document("daily")["total"]["cost_usd"])

    def test_new_prices_show_at_once_and_the_dashboard_is_said_to_differ_until_repriced(self):
        self.m.hermes().call("a", 2, tokens=MILLION, cost=1)
        self.m.sync_checked()
        self.assertNotIn("dashboard", self.text("daily"))
        self.m.write_prices({"model": "glm*", "input": 3, "output": 0, "cache_read": 0})
        self.assertRegex(self.text("daily"), r"cost \$6.00 .* the dashboard shows \$4.00 less. .*--reprice")
        self.m.run_checked("--reprice")
        self.assertNotIn("dashboard", self.text("daily"))

    def test_withheld_usage_is_counted_and_said_to_be_missing_from_the_dashboard(self):
        h = self.m.hermes()
        h.call("before", 10, at=noon(2), shown=False)
        self.cost("daily")
        self.m.sync_checked("--first-run", "baseline")
        h.call("after", 3)
        self.m.sync_checked()
        self.assertRegex(self.text("daily"), r"for 13 calls.* 10 calls \(\$0.1000\) .*baseline")
        self.assertNotIn("dashboard", self.text("daily", "--days", 1))
        self.m.run_checked("--backfill")
        self.assertNotIn("dashboard", self.text("daily"))

    def test_the_syncs_cost_source_is_used_and_the_dashboard_is_left_alone(self):
        h = self.m.hermes()
        h.call("a", tokens=MILLION, cost=9)
        self.assertEqual(self.column("cost_usd", "models"), {"glm-5.2": 9})
        self.m.run_checked("--cost-source", "pricing")
        h.call("a", tokens=MILLION, cost=9)
        before = self.m.dashboard.fingerprint()
        self.assertEqual(self.column("cost_usd", "models"), {"glm-5.2": 3})
        self.assertEqual(self.m.dashboard.fingerprint(), before)

    def test_cc_switchs_rates_are_followed_and_remembered_while_it_is_locked(self):
        self.m.hermes().call("a", tokens=MILLION, cost=0)
        self.cost("daily")
        self.m.dashboard.sql("UPDATE model_pricing SET input_cost_per_million = '7'")
        self.assertEqual(self.column("cost_usd", "models"), {"glm-5.2": 7})
        with closing(sqlite3.connect(str(self.m.dashboard.path), isolation_level=None)) as app:
            app.execute("BEGIN EXCLUSIVE")
            self.assertEqual(self.column("cost_usd", "models"), {"glm-5.2": 7})

    def test_another_currency_is_for_display(self):
        self.m.hermes().call("a", 2, tokens=MILLION, cost=1)
        self.assertIn("cost ~CNY 14.20", self.text("daily", "--currency", "cny", "--rate", 7.1))
        total = self.document("daily", "--currency", "CNY", "--rate", 7.1)["total"]
        self.assertEqual((total["cost_usd"], total["cost_cny"]), (2, 14.2))

    def test_a_column_of_costs_adds_up_as_shown_and_none_is_rounded_to_nothing(self):
        column = plugin("render.money").Currency().column
        self.assertEqual(column([1_004_000_000] * 3), ["$1.01", "$1.00", "$1.00", "$3.01"])
        self.assertEqual(column([5 * 10**12, 30_000]), ["$5,000.00000", "$0.00003", "$5,000.00003"])
        self.assertEqual(column([0]), ["$0.00", "$0.00"])


class Output(CostTest):
    NAMES = (
        "=cmd|' /C calc'!A0",
        "@SUM(1)",
        "12e345678901",
        'a,"b"\r\n\x1b[2J',
        "\u901a\u4e49\u5343\u95ee",
        "long/" + "x" * 150,
    )

    def setUp(self):
        super().setUp()
        self.h = self.m.hermes()
        for number, name in enumerate(self.NAMES):
            self.h.call(name, model=name, source=name[:60], tokens=(10**11, 10**10, 10**12, 0), cost=10**number)
            run_job(self.h, f"job{number}", noon(1), model=name)
        write_jobs(self.h, **{f"job{number}": name for number, name in enumerate(self.NAMES)})

    def test_every_view_fits_80_columns_and_cannot_steer_the_terminal(self):
        for view in (*WHOLE_VIEWS, "aux", "cron", "cron job5", "session long", "budget --daily 999999", "--help"):
            shown = self.cost(*view.split()).stdout
            self.assertNotIn("\x1b", shown)
            self.assertLessEqual(max(map(plugin("render.text").width_of, shown.splitlines())), 80, shown)

    def test_chinese_names_line_up_and_other_consoles_get_no_error(self):
        for encoding, name in (("utf-8", self.NAMES[4]), ("gbk", self.NAMES[4]), ("cp1252", "????")):
            command, env = [sys.executable, str(FOLDER), "models"], {**self.m.env, "PYTHONIOENCODING": encoding}
            shown = subprocess.run(command, env=env, input=b"", capture_output=True, check=True).stdout.decode(encoding)
            lines = [line for line in shown.splitlines() if line.startswith((name, "total"))]
            self.assertEqual(*(len(line.encode("gbk")) for line in lines))
        self.assertIn(" ####", self.text("daily", PYTHONIOENCODING="cp1252"))

    def test_csv_is_utf_8_for_excel_and_holds_no_formula(self):
        self.cost("models", "--csv", "--output", "out.csv", PYTHONIOENCODING="cp1252")
        content = (self.m.home / "out.csv").read_bytes()
        self.assertEqual((content[:6], content.count(b"\r\n"), content.count(b"\r")), (b"\xef\xbb\xbfkey", 7, 7))
        rows = {row["key"]: row for row in csv.DictReader(io.StringIO(content.decode("utf-8-sig")))}
        self.assertLess({"'" + name for name in self.NAMES[:3]} | {self.NAMES[4]}, set(rows))
        self.assertEqual(rows["'@SUM(1)"]["cost_usd"], "10.01")
        self.assertEqual(self.cost("models", "--csv").stdout.splitlines(), content.decode().splitlines())

    def test_a_file_is_not_written_over_a_database_or_into_nowhere(self):
        before = self.h.fingerprint()
        self.assertIn("is a database", flat(self.cost("--html", self.h.path, code=2).stderr))
        self.assertEqual(self.h.fingerprint(), before)
        self.assertIn("folder exists", flat(self.cost("--html", "no/such/page.html", code=30).stderr))


class Mistakes(CostTest):
    def test_a_wrong_command_line_is_explained_and_creates_nothing(self):
        self.m.hermes().call("a")
        for line, words in {
            "dialy": "Try daily", "daily --day 7": "Try --days", "daily --days 0": "whole number",
            "daily --days": "needs a value", "daily --since 8/16/2026": "a date such as", "daily extra": "no argument",
            "daily --all --days 3": "either", "daily --since 2025-02-01 --until 2025-01-01": "after --until",
            "daily --currency CNY": "needs --rate", "daily --rate 7": "needs a --currency", "daily --csv": "either",
            "daily --currency CNY --rate nan": "above 0", "daily --job x": "goes with", "session": "which session",
            "review year": "a quarter", "budget": "--daily or --monthly", "budget --daily -1": "of dollars",
        }.items():  # fmt: skip
            self.assertIn(words, self.document(*line.split(), code=2)["error"], line)
        self.assertFalse(self.m.ledger.exists())

    def test_a_machine_without_hermes_is_told_where_to_point(self):
        self.assertIn("--hermes-db", self.cost(code=10).stderr)
        self.assertIn("nope.db", self.cost("--hermes-db", "nope.db", code=10).stderr)
        self.assertFalse(self.m.ledger.exists())

    def test_an_empty_result_suggests_the_next_command(self):
        self.m.hermes().call("a", at=noon(99))
        for view in (*WHOLE_VIEWS, "aux", "cron"):
            self.assertIn("Add --all", self.text(view))

    def test_a_session_with_impossible_counts_is_mentioned(self):
        self.m.hermes().call("a", tokens=(-5, 0, 0, 0))
        self.m.hermes().call("b")
        self.assertIn("Impossible counts are left out of 1 session", self.text("daily"))

    def test_a_wrong_price_file_is_named(self):
        self.m.hermes().call("a")
        self.m.write_prices({"model": "glm-*", "imput": 3})
        self.assertIn("imput", self.document("daily", code=2)["error"])


class Budget(CostTest):
    def test_over_is_exit_1_and_quiet_is_silent_only_when_under(self):
        self.m.hermes().call("a", 5, tokens=MILLION, cost=1)
        self.assertEqual(self.text("budget", "--daily", 5, "--quiet"), "")
        self.assertIn("Today: ~$5.00 of $4.00, $1.00 over.", self.text("budget", "--daily", 4, "--quiet", code=1))
        self.assertTrue(self.document("budget", "--daily", 0, code=1)["over"])

    def test_a_month_is_the_calendars(self):
        h = self.m.hermes()
        for number, when in enumerate(("2025-01-31", "2025-02-01", "2025-02-10", "2025-02-11")):
            h.call(f"s{number}", at=time.mktime(time.strptime(when, "%Y-%m-%d")) + 60, tokens=MILLION, cost=2**number)
        shown = self.text("budget", "--daily", 4, "--monthly", 5, "--until", "2025-02-10", code=1)
        self.assertIn("2025-02-10: ~$4.00 of $4.00, $0.00 left. 2025-02: ~$6.00 of $5.00, $1.00 over.", shown)
        budgets = self.document("budget", "--daily", 3, "--all", code=1)["budgets"]
        self.assertEqual([budget["period"] for budget in budgets if budget["over"]], ["2025-02-10", "2025-02-11"])

    def test_one_job_and_a_misspelt_one(self):
        h = self.m.hermes()
        h.call("chat", tokens=MILLION, cost=50)
        h.call("cron_news_20260101_080000", source="cron", tokens=MILLION, cost=1)
        h.call("child", source="subagent", parent="cron_news_20260101_080000", tokens=MILLION, cost=1)
        self.cost("budget", "--daily", 2, "--job", "news")
        self.cost("budget", "--daily", 1.99, "--job", "news", code=1)
        self.cost("budget", "--daily", 2, "--job", "nwes", "--quiet", code=2)
        self.cost("budget", "--daily", 2, "--model", "gml", "--quiet", code=2)
