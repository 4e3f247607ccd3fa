"""The view `budget`, and the month's forecast."""

import time
import unittest
from datetime import date

from cost_world import CostTest, day, module
from world import MILLION, noon


class Forecast(unittest.TestCase):
    def test_each_day_to_come_costs_the_mean_of_the_last_seven(self):
        def april(first, last, cost):
            return {f"2026-04-{number:02}": cost for number in range(first, last + 1)}

        for why, costs, today, expected in (
            ("no usage", {}, 10, None),
            ("steady, and today is still to come", april(1, 9, 10), 10, (300, 7)),
            ("today is dearer than usual", {**april(1, 9, 10), **april(10, 10, 50)}, 10, (340, 7)),
            ("only recent days count", {**april(1, 2, 100), **april(3, 9, 1)}, 10, (228, 7)),
            ("quiet days count", {**april(1, 1, 5), **april(9, 9, 70)}, 10, (285, 7)),
            ("days before the first use do not", april(8, 9, 10), 10, (230, 2)),
            ("the first day", april(10, 10, 4), 10, (84, 0)),
            ("last month sets the pace, and is not in the sum", {"2026-03-25": 70}, 1, (300, 7)),
            ("the last day", april(1, 30, 10), 30, (300, 7)),
        ):
            self.assertEqual(module("views.forecast").forecast_from(costs, date(2026, 4, today)), expected, why)

    def test_the_days_left_in_a_month(self):
        days = date(2028, 2, 1), date(2027, 2, 28), date(2026, 12, 30)
        self.assertEqual(list(map(module("views.forecast").days_after, days)), [28, 0, 1])


class Budget(CostTest):
    def test_over_is_exit_1_and_quiet_is_silent_only_when_under(self):
        self.m.hermes().call("a", 5, tokens=MILLION, cost=1)
        self.assertEqual(self.text_checked("budget", "--daily", 5, "--quiet"), "")
        shown = self.text_checked("budget", "--daily", 4, "--quiet", code=1)
        self.assertIn("Today: ~$5.00 of $4.00, $1.00 over.", shown)
        self.assertTrue(self.document_checked("budget", "--daily", 0, code=1)["over"])

    def test_a_month_is_the_calendars(self):
        h = self.m.hermes()
        for number, when in enumerate(("2025-01-31", "2025-02-01", "2025-02-10", "2025-02-11")):
            h.call(f"s{number}", at=time.mktime(time.strptime(when, "%Y-%m-%d")) + 60, tokens=MILLION, cost=2**number)
        shown = self.text_checked("budget", "--daily", 4, "--monthly", 5, "--until", "2025-02-10", code=1)
        self.assertIn("2025-02-10: ~$4.00 of $4.00, $0.00 left. 2025-02: ~$6.00 of $5.00, $1.00 over.", shown)
        budgets = self.document_checked("budget", "--daily", 3, "--all", code=1)["budgets"]
        self.assertEqual([budget["period"] for budget in budgets if budget["over"]], ["2025-02-10", "2025-02-11"])

    def test_one_job_and_misspelt_names(self):
        h = self.m.hermes()
        h.call("chat", tokens=MILLION, cost=50)
        h.call("cron_news_20260101_080000", source="cron", tokens=MILLION, cost=1)
        h.call("child", source="subagent", parent="cron_news_20260101_080000", tokens=MILLION, cost=1)
        self.cost_checked("budget", "--daily", 2, "--job", "news")
        self.cost_checked("budget", "--daily", 1.99, "--job", "news", code=1)
        for option in ("--job", "--model", "--provider", "--source"):
            self.assertIn("typo", self.cost_checked("budget", "--daily", 2, option, "typo", "--quiet", code=2).stderr)

    def test_a_month_on_course_to_pass_is_not_within_budget(self):
        for days_ago in range(1, 32):
            self.m.hermes().call(f"s{days_ago}", at=noon(days_ago), tokens=MILLION, cost=2)
        whole = 2 * (date.today().day + module("views.forecast").days_after(date.today()))
        document = self.document_checked("budget", "--monthly", whole - 1)
        self.assertEqual([document[key] for key in ("forecast_usd", "on_course_to_pass", "over")], [whole, True, False])
        self.assertRegex(self.text_checked("budget", "--monthly", whole - 1), rf"on course to pass.* ~\${whole}\.00")
        self.assertIn("Within budget.", self.text_checked("budget", "--monthly", whole))
        self.assertEqual(self.document_checked("overview")["forecast_usd"], whole)

    def test_limits_are_in_the_shown_currency_unless_they_start_with_a_dollar_sign(self):
        self.m.hermes().call("a", tokens=MILLION, cost=2)
        self.m.write_prices(currencies={"CNY": 7}, show="CNY")
        self.assertIn("~CNY 14.00 of CNY 10.00, CNY 4.00 over", self.text_checked("budget", "--daily", 10, code=1))
        self.assertIn("~CNY 14.00 of CNY 70.00", self.text_checked("budget", "--daily", "$10"))
        self.cost_checked("budget", "--daily", 14)
        self.cost_checked("budget", "--daily", 10, "--currency", "USD")

    def test_without_limits_it_takes_those_of_alerts(self):
        def limits(*args, code=0):
            budgets = self.document_checked("budget", *args, code=code)["budgets"]
            return {budget["period"]: budget["limit_usd"] for budget in budgets}

        self.m.hermes().call("a", tokens=MILLION, cost=2)
        self.assertIn("--daily or --monthly", self.cost_checked("budget", code=2).stderr)
        self.cost_checked("alerts", "--daily", 1, "--monthly", 900)
        self.assertEqual(limits("--daily", 3), {day(0): 3})
        self.assertEqual(limits(code=1), {day(0): 1, day(0)[:7]: 900})
        self.cost_checked("alerts", "--daily", "off")
        self.assertEqual(limits(), {day(0)[:7]: 900})

    def test_a_remembered_limit_keeps_its_currency(self):
        self.m.hermes().call("a", tokens=MILLION, cost=2)
        self.m.write_prices(currencies={"CNY": 7}, show="CNY")
        self.cost_checked("alerts", "--daily", 7)
        self.m.write_prices()
        self.assertIn("~$2.00 of $1.00", self.text_checked("budget", code=1))
