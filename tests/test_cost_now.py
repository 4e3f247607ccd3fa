"""The view `now`: the last 60 minutes against their usual."""

import time
import unittest

from cost_world import CostTest, module
from world import DAY, MILLION

HOUR, DOLLAR = 3600, 10**9


class Rules(unittest.TestCase):
    def test_the_usual_is_the_median_of_hours_that_reach_back_far_enough(self):
        for hours, usual in (
            ({}, None),
            ({1: 7}, None),
            ({2: 7}, 7),
            ({1: 10, 300: 20}, 15),
            ({5: 900, 6: 1, 7: 4}, 4),
        ):
            self.assertEqual(module("views.pace").usual_of(hours), usual, hours)

    def test_a_runaway_costs_over_a_dollar_and_over_five_times_its_usual(self):
        for cost, usual, expected in (
            (DOLLAR, 1, False),
            (DOLLAR + 1, 1, True),
            (5 * DOLLAR, DOLLAR, False),
            (5 * DOLLAR + 1, DOLLAR, True),
            (99 * DOLLAR, None, False),
        ):
            self.assertIs(module("views.pace").is_runaway(cost, usual), expected, (cost, usual))


class Now(CostTest):
    def setUp(self):
        super().setUp()
        self.h, self.now = self.m.hermes(), time.time()

    def spend(self, session, seconds_ago, cost, **options):
        self.h.call(session, at=self.now - seconds_ago, cost=cost, tokens=MILLION, **options)
        self.cost_checked("now")  # calls that are booked together would share their cost

    def paces(self, *args):
        rows = self.rows_checked("now", *args)
        return {key: (row["cost_usd"], row["usual_usd"], row["runaway"]) for key, row in rows.items()}

    def test_a_job_is_held_against_its_hours_in_14_days_with_its_subagents(self):
        self.h.write_jobs(watch="Price watch")
        for days_ago, cost in ((20, 50), (15, 50), (13, 0.1), (5, 0.2), (1, 0.9)):
            self.h.run_job("watch", self.now - days_ago * DAY, cost=cost, tokens=MILLION)
        run = self.h.run_job("watch", self.now - 3000, cost=0.5, tokens=MILLION)
        self.spend("child", 60, 1, source="subagent", parent=run)
        self.assertEqual(self.paces(), {"watch": (1.5, 0.2, True)})
        self.assertRegex(self.text_checked("now"), r"^Running away: Price watch\. .* ~\$1\.50 ~?\$0\.20* 7\.5")

    def test_a_new_session_is_held_against_its_source_and_an_old_one_against_itself(self):
        self.spend("earlier", 3 * DAY, 0.1, source="telegram")
        self.spend("long", 2 * DAY, 3)
        for session, source in (("long", "cli"), ("new", "telegram"), ("first", "discord")):
            self.spend(session, 60, 4, source=source)
        self.assertEqual(self.paces(), {"long": (4, 3, False), "new": (4, 0.1, True), "first": (4, None, False)})
        self.assertEqual(list(self.paces("--source", "discord")), ["first"])

    def test_the_first_minutes_of_a_steady_job_are_not_its_usual(self):
        for minutes_ago in range(2, 65, 5):
            self.h.run_job("steady", self.now - 60 * minutes_ago, cost=0.5, tokens=MILLION)
        self.assertEqual(self.paces(), {"steady": (6, None, False)})

    def test_jobs_with_one_id_in_two_profiles_stay_apart(self):
        self.h.run_job("twin", self.now - 100, cost=2, tokens=MILLION)
        self.m.hermes("work").run_job("twin", self.now - 200, cost=1, tokens=MILLION)
        self.assertEqual(self.column_checked("profile", "now"), {"twin": "default", "twin#2": "work"})

    def test_a_quiet_hour_suggests_another_view(self):
        self.spend("a", HOUR + 60, 1)
        self.assertIn("No usage in the last 60 minutes. Try the view `calls`.", self.text_checked("now"))
