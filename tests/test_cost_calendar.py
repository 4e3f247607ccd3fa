"""Which day, week and month a call belongs to."""

import os
import time
import unittest
from datetime import date
from unittest import mock

from cost_world import CostTest, day, module
from world import noon


class Calendar(CostTest):
    def test_weeks_start_on_monday_and_months_on_the_first(self):
        h = self.m.hermes()
        for number, when in enumerate(("2024-12-29 23:50", "2024-12-30 00:10", "2025-01-01 00:10", "2025-01-05 23:50")):
            h.call(f"s{number}", at=time.mktime(time.strptime(when, "%Y-%m-%d %H:%M")))
        self.assertEqual(self.column_checked("calls", "weekly", "--all"), {"2024-12-23": 1, "2024-12-30": 3})
        self.assertEqual(self.column_checked("calls", "monthly", "--all"), {"2024-12": 2, "2025-01": 2})
        self.assertIn("first row counts from 2024-12-30", self.text_checked("monthly", "--since", "2024-12-30"))

    @unittest.skipIf(os.name == "nt", "Windows takes its time zone from the system")
    def test_days_follow_the_time_zone_when_it_changes(self):
        self.m.hermes().call("a", at=1735755600)  # 2025-01-01 18:20 UTC
        for zone, expected in (("UTC0", "2025-01-01"), ("NPT-5:45", "2025-01-02"), ("IST-5:30", "2025-01-01")):
            self.assertEqual(list(self.rows_checked("daily", "--all", TZ=zone)), [expected], zone)

    def test_today_and_yesterday_are_dates(self):
        for ago in range(3):
            self.m.hermes().call(f"s{ago}", at=noon(ago) if ago else None)
        self.assertEqual(list(self.rows_checked("daily", "--since", "yesterday", "--until", "Yesterday")), [day(1)])
        self.assertEqual(list(self.rows_checked("daily", "--since", "today")), [day(0)])
        self.assertEqual(list(self.rows_checked("daily", "--until", "today", "--days", 2)), [day(1), day(0)])

    def test_either_word_alone_is_that_day(self):
        for ago in range(3):
            self.m.hermes().call(f"s{ago}", at=noon(ago) if ago else None)
        self.assertEqual(list(self.rows_checked("today")), [day(0)])
        self.assertEqual(list(self.rows_checked("sessions", "Yesterday")), ["s1"])
        self.assertIn("or other dates", self.document_checked("today", "--all", code=2)["error"])


class Zones(CostTest):
    def setUp(self):
        super().setUp()
        self.h = self.m.hermes()
        self.h.call("a", at=1735755600)  # 2025-01-01 18:20 UTC

    def days(self, *args, **env):
        return list(self.rows_checked("daily", "--all", *args, **env))

    @unittest.skipUnless(module("store.calendar").zone_named("Asia/Shanghai"), "this Python has no zone data")
    def test_the_option_comes_before_hermes_variable_and_that_before_its_setting(self):
        self.h.configure("timezone: Asia/Shanghai\n")
        self.assertEqual(self.days(), ["2025-01-02"])
        self.assertEqual(self.days("--timezone", "utc"), ["2025-01-01"])
        self.assertEqual(self.days(HERMES_TIMEZONE="America/New_York"), ["2025-01-01"])
        (call,) = self.rows_checked("calls", "--since", "2025-01-02", "--timezone", "Asia/Kathmandu").values()
        self.assertEqual(call["time"], "2025-01-02T00:05:00+05:45")
        for name in ("Asia/Shangai", "Asia", "../x"):
            self.assertIn("no time zone", self.document_checked("--timezone", name, code=2)["error"])

    def test_a_setting_that_cannot_be_read_is_passed_over(self):
        (self.h.home / "config.yaml").mkdir()
        work = self.m.hermes("work")
        work.configure("timezone: UTC\n")
        with mock.patch.dict(os.environ, HERMES_TIMEZONE=""):
            calendar = module("store.calendar").hermes_calendar([str(self.h.home), str(work.home)])
        self.assertEqual(str(calendar.zone), "UTC")

    def test_without_zone_data_the_systems_zone_serves_and_a_note_says_so(self):
        with mock.patch.object(module("store.calendar"), "zone_named", lambda name: None):
            document = self.document_checked("daily", "--all", "--timezone", "Asia/Shanghai")
        self.assertEqual(document["rows"][0]["key"], str(date.fromtimestamp(1735755600)))
        self.assertIn("does not know Asia/Shanghai", document["notes"][-1])
