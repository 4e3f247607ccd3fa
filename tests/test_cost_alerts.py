"""The view `alerts`: each kind of alert, said once, and --pause-runaways."""

import os
import random
import re
import sqlite3
import sys
import time
import unittest
from contextlib import closing
from datetime import date, datetime
from unittest import mock

from cost_world import CostTest, day, module
from world import DAY, MILLION, PROJECT, UNKNOWN, noon

HOUR = 3600
# Stands in for `hermes [-p NAME] cron pause ID`, which exits 0 whatever happens.
HERMES = """\
import json, os, sys
from pathlib import Path

home = Path(os.environ["HERMES_HOME"])
with open(home / "commands", "a") as commands:
    print(*sys.argv[1:], file=commands)
document = json.loads((home / "cron/jobs.json").read_bytes())
for job in document["jobs"]:
    if job["id"] == sys.argv[-1] and job["name"] != "Stubborn":
        job.update(enabled=False, state="paused")
        print("Paused", job["prompt"])
(home / "cron/jobs.json").write_text(json.dumps(document))
"""


def run_away(hermes, job):
    """It usually costs 10 cents an hour, and now $3."""
    for days_ago in (3, 2):
        hermes.run_job(job, noon(days_ago), cost=0.1)
    hermes.run_job(job, time.time() - 600, 3, cost=1, tokens=MILLION)


def later(seconds):
    clock = time.time
    return mock.patch("time.time", lambda: clock() + seconds)


class AlertTest(CostTest):
    def setUp(self):
        super().setUp()
        self.h = self.m.hermes()

    def said_once_checked(self, *args):
        """What `alerts` says, after checking that it says nothing the next time."""
        first, second = self.cost_checked("alerts", *args), self.cost_checked("alerts", *args)
        self.assertEqual((first.stderr, second.stdout, second.stderr), ("", "", ""))
        return first.stdout

    def assert_silent(self, *args):
        self.assertEqual(self.said_once_checked(*args), "")


class Limits(AlertTest):
    def test_all_is_well(self):
        self.assert_silent()
        self.h.call("a", tokens=MILLION, cost=5)
        self.assert_silent("--daily", 5, "--monthly", 500)

    def test_yesterdays_limit_with_its_culprit_and_then_todays_from_memory(self):
        self.h.write_jobs(news="Morning news")
        self.h.call("long ago", at=noon(2), tokens=MILLION, cost=90)
        self.h.call("chat", at=noon(1), tokens=MILLION, cost=2)
        self.h.run_job("news", noon(1), tokens=MILLION, cost=7)
        expected = [
            "Over the daily limit.",
            "Yesterday: ~$9.00 of $5.00, $4.00 over.",
            "Dearest: job Morning news, $7.00.",
            f"See: python tools/hermes_cost --since {day(1)} --until {day(1)}",
        ]
        self.assertEqual(self.said_once_checked("--daily", 5).splitlines(), expected)
        self.h.call("today", tokens=MILLION, cost=6, source="telegram")
        self.assertIn("Today: ~$6.00 of $5.00, $1.00 over.\nDearest: telegram sessions", self.said_once_checked())
        self.h.call("today", tokens=MILLION, cost=6)
        self.assert_silent()
        self.assertIn("of $10.00", self.said_once_checked("--daily", 10))
        with later(DAY):
            self.assert_silent()

    def test_days_on_which_it_did_not_run_are_judged_too(self):
        with later(-5 * DAY):
            self.assert_silent("--daily", 5)
        self.h.call("a", at=noon(4), tokens=MILLION, cost=6)
        self.assertIn(f"{day(4)}: ~$6.00 of $5.00", self.said_once_checked())

    def test_each_day_over_its_limit_is_said_once_whenever_it_looks(self):
        dice, costs, said = random.Random(1), dict.fromkeys(range(12, 0, -1), 0), []
        with later(-13 * DAY):
            self.assert_silent("--daily", 5)
        for days_ago in costs:
            for hour in (-11, 0, 11):
                at, cost = noon(days_ago) + hour * HOUR, dice.randint(1, 3)
                self.h.call(f"s{at}", at=at, tokens=MILLION, cost=cost)
                costs[days_ago] += cost
                if dice.random() < 0.25:
                    with later(at + 60 - time.time()):
                        said += self.document_checked("alerts")["rows"]
        said += self.document_checked("alerts")["rows"]
        over = [day(days_ago) for days_ago, cost in costs.items() if cost > 5]
        self.assertTrue(0 < len(over) < len(costs))
        self.assertEqual(sorted(row["name"] for row in said if row["kind"] == "limit"), over)

    def test_a_month_on_course_to_pass_and_then_past_its_limit(self):
        for days_ago in range(1, 32):
            self.h.call(f"s{days_ago}", at=noon(days_ago), tokens=MILLION, cost=0.5)
        whole = (date.today().day + module("views.forecast").days_after(date.today())) / 2
        self.assertNotIn("On course", self.said_once_checked("--monthly", whole))
        expected = (
            f"On course to pass the monthly limit.\nForecast: ~${whole:.2f} of ${whole - 0.25:.2f}.\nDearest: cli"
        )
        self.assertIn(expected, self.said_once_checked("--monthly", whole - 0.25))
        self.h.call("dear", tokens=MILLION, cost=20, source="api")
        self.assertRegex(self.said_once_checked(), r"^Over the monthly limit\.\nThis month: ")

    def test_a_watch_with_filters_has_its_own_limits_and_memory(self):
        self.m.hermes("work").call("a", tokens=MILLION, cost=3)
        self.assertIn("of $1.00", self.said_once_checked("--daily", 1))
        self.assert_silent("--profile", "work")
        self.assertIn("limit (profile work).", self.said_once_checked("--profile", "work", "--daily", 1))
        self.assert_silent()


class Troubles(AlertTest):
    def test_a_runaway_job_is_news_again_after_it_has_calmed_down(self):
        self.h.write_jobs(watch="Price\nwatch\x1b[2J")
        run_away(self.h, "watch")
        title, figures, step = self.said_once_checked().splitlines()
        self.assertEqual(title, r"Job Price\nwatch\x1b[2J is running away.")
        self.assertRegex(figures, r"^Last hour: ~\$3\.00\. Usually: \$0\.10*\.$")
        self.assertEqual(step, "Pause it: hermes cron pause watch")
        for hours, is_news in ((2, False), (4, False), (9, True)):
            with later(hours * HOUR):
                self.h.run_job("watch", time.time() - 60, tokens=MILLION, cost=20 * hours)
                self.assertEqual("running away" in self.said_once_checked(), is_news, hours)

    def test_a_runaway_session_needs_a_history_of_its_source(self):
        self.h.call("wild", tokens=MILLION, cost=9, source="telegram")
        self.assert_silent()
        self.h.call("earlier", at=noon(2), source="telegram")
        self.assertRegex(self.said_once_checked(), r"(?s)^The telegram session wild is running.*cost session wild\n$")

    def test_a_job_that_failed_three_times_in_a_row(self):
        self.h.write_jobs(backup="Backup")
        statuses = "failed failed completed failed failed failed failed completed failed failed failed"
        told = []
        for run, status in enumerate(statuses.split()):
            self.h.execute("backup", noon(1) + 60 * run, status)
            if said := self.said_once_checked():
                self.assertEqual(said, "Job Backup has failed 3 times in a row.\nIts error is in: hermes cron list\n")
                told.append(run)
        self.assertEqual(told, [5, 10])

    def test_an_outage_names_every_job_in_a_few_lines(self):
        for job in range(12):
            for run in range(3):
                self.h.execute(f"job{job:02}", noon(1) + 60 * run, "failed")
        said = self.said_once_checked()
        self.assertEqual([job for job in range(12) if f"job{job:02}" not in said], [])
        self.assertEqual(len(said.splitlines()), 10)

    def test_a_provider_that_failed_half_of_ten_attempts(self):
        h, start = self.m.hermes(logs="0.22"), time.time() - 900
        for attempt in range(9):
            h.fail("a", start - HOUR + attempt)
        h.call("a", 4, at=start, every=10)
        for attempt in range(5):
            h.fail("a", start + 100 + attempt)
        self.assert_silent()
        h.call("a", at=start + 200)
        expected = "Provider zai is failing.\nLast hour: 5 of 10 attempts failed.\n"
        self.assertEqual(self.said_once_checked(), expected + "See: python tools/hermes_cost calls --provider zai\n")

    def test_a_million_tokens_without_a_price(self):
        self.h.call("a", model="unheard-of", tokens=(999_999, 0, 0, 0), **UNKNOWN)
        self.assert_silent()
        self.h.call("a", model="unheard-of", tokens=(1, 0, 0, 0), **UNKNOWN)
        self.assertIn("Model unheard-of has no price.\nIts 1,000,000 tokens", self.said_once_checked())
        self.h.call("b", model="hardly-used", **UNKNOWN)
        self.assert_silent()

    def test_a_health_problem_is_news_again_once_it_was_mended(self):
        self.h.call("a")
        work = self.m.hermes("work")
        sound = work.path.read_bytes()
        for _ in range(2):
            work.path.write_bytes(b"not a database" * 100)
            self.assertRegex(self.said_once_checked(), r"(?s)^Costs may be incomplete\..*work.*sync\.py --check\n$")
            work.path.write_bytes(sound)
            self.assert_silent()

    def test_a_lasting_problem_stays_the_same_while_its_figures_move(self):
        subjects = module("views.alert_rules").problem_subjects
        self.assertEqual(subjects(["1 row since 2026-01-02 03:04."]), subjects(["2,000 rows since 2026-05-06 07:08."]))
        self.assertEqual(len(set(subjects(["Profile p1 failed.", "Profile p2 failed.", "Row 1.", "Row 2."]))), 4)

    def test_what_keeps_the_ledger_shut_is_an_alert_and_loses_no_limit(self):
        self.h.call("a", tokens=MILLION, cost=3)
        self.m.write_prices({"model": "a", "imput": 1})
        self.assertRegex(self.said_once_checked("--daily", 2), r"(?s)^Costs are not being watched\..*imput")
        self.assertIn("imput", self.document_checked("alerts", code=2)["error"])
        self.m.write_prices()
        self.assertIn("~$3.00 of $2.00", self.said_once_checked())
        self.m.ledger.write_bytes(b"not a ledger" * 100)
        self.assertIn("is damaged", self.said_once_checked())

    def test_a_mistake_in_the_command_stays_an_error(self):
        self.h.call("a")
        for option in ("--job", "--model", "--profile", "--daily", "--html"):
            self.assertEqual(self.cost_checked("alerts", option, "typo", code=2).stdout, "", option)


class Once(AlertTest):
    def setUp(self):
        super().setUp()
        self.assert_silent()
        self.h.call("a", tokens=MILLION, cost=3)

    def test_while_a_sync_holds_the_ledger(self):
        run_away(self.h, "watch")
        with closing(sqlite3.connect(self.m.ledger, isolation_level=None)) as sync:
            sync.execute("BEGIN IMMEDIATE")
            self.assertRegex(self.said_once_checked("--daily", 2), "(?s)running away.*Over the daily limit")
        self.assert_silent()
        self.cost_checked("budget", code=1)

    def test_among_several_processes(self):
        processes = [self.m.start("alerts", "--daily", 2, script="tools/hermes_cost") for _ in range(4)]
        outputs = [process.communicate() for process in processes]
        self.assertEqual([(process.returncode, err) for process, (_, err) in zip(processes, outputs)], [(0, "")] * 4)
        self.assertEqual("".join(out for out, _ in outputs).count("Over the daily limit"), 1)

    def test_what_could_not_be_written_comes_again(self):
        with mock.patch.object(module("views.alerts"), "say", side_effect=OSError(28, "No space left on device")):
            self.cost_checked("alerts", "--daily", 2, code=30)
        (row,) = self.document_checked("alerts", "--daily", 2)["rows"]
        self.assertEqual((row["kind"], row["name"]), ("limit", day(0)))
        self.assertEqual(self.document_checked("alerts")["rows"], [])

    def test_a_damaged_memory_is_named(self):
        (self.m.state / "alerts.db").write_bytes(b"not a database" * 100)
        self.assertIn("Delete it", " ".join(self.cost_checked("alerts", code=42).stderr.split()))


@unittest.skipIf(os.name == "nt", "the stand-in for hermes is a script with a #! line")
class Pausing(AlertTest):
    def setUp(self):
        super().setUp()
        self.work, self.program = self.m.hermes("work"), self.m.home / "bin/hermes"
        self.program.parent.mkdir()
        self.program.write_text(f"#!{sys.executable}\n{HERMES}")
        self.program.chmod(0o755)
        self.m.env["PATH"] = str(self.program.parent)
        for hermes in (self.h, self.work):
            hermes.write_jobs(watch="Price watch", calm="Calm")
            hermes.run_job("calm", time.time() - 900)

    def commands(self):
        files = {hermes.home.name: hermes.home / "commands" for hermes in (self.h, self.work)}
        return {name: file.read_text().splitlines() for name, file in files.items() if file.exists()}

    def test_only_the_option_pauses_and_only_the_job_in_its_own_profile(self):
        run_away(self.work, "watch")
        self.assertIn("Pause it: hermes -p work cron pause watch", self.said_once_checked())
        self.assertEqual(self.commands(), {})
        said = self.said_once_checked("--pause-runaways")
        self.assertRegex(said, r"(?s)^Job Price watch \(work\).*paused now.*: hermes -p work cron resume watch\n$")
        self.assertEqual(self.commands(), {"work": ["-p work cron pause watch"]})

    def test_the_default_profile_is_named_where_another_is_active(self):
        run_away(self.h, "watch")
        (self.m.root / "active_profile").write_text("work")
        self.m.env["HERMES_HOME"] = str(self.work.home)
        self.said_once_checked("--pause-runaways")
        self.assertEqual(self.commands(), {self.m.root.name: ["-p default cron pause watch"]})

    def test_a_resumed_job_runs_until_it_runs_away_anew(self):
        run_away(self.h, "watch")
        self.said_once_checked("--pause-runaways")
        self.h.write_jobs(watch="Price watch")
        self.assert_silent("--pause-runaways")
        self.h.run_job("watch", time.time(), tokens=MILLION, cost=2)
        with later(60):
            self.assertIn("paused now", self.said_once_checked("--pause-runaways"))

    def test_jobs_json_decides_whether_it_worked(self):
        self.h.write_jobs(watch="Stubborn")
        run_away(self.h, "watch")
        said = self.said_once_checked("--pause-runaways")
        self.assertRegex(said, r"(?s)running away.*could not be paused.*no effect.*hermes cron pause watch\n$")
        self.assertNotIn("paused now", said)

    def test_without_hermes_it_says_so(self):
        run_away(self.h, "watch")
        self.program.unlink()
        self.assertIn("no `hermes` on PATH", self.said_once_checked("--pause-runaways"))

    def test_an_id_that_could_be_read_as_more_is_never_passed_on(self):
        self.h.write_jobs(**{"a&b": "Odd", "--all": "Option"})
        for job in ("a&b", "--all"):
            run_away(self.h, job)
        self.assertEqual(self.said_once_checked("--pause-runaways").count("could not be paused"), 2)
        self.assertEqual(self.commands(), {})

    def test_neither_another_machines_job_nor_a_session_is_paused(self):
        server = self.m.server()
        run_away(server.hermes(), "watch")
        export = server.export_as("vps", self.m.home / "export")
        self.h.call("earlier", at=noon(2))
        self.h.call("watch", tokens=MILLION, cost=2)
        said = self.said_once_checked("--pause-runaways", "--import", export)
        self.assertRegex(said, "(?s)Pause it on its machine: hermes cron pause watch.*session watch")
        self.assertEqual(self.commands(), {})


class Manual(AlertTest):
    NOW = datetime(2026, 8, 16, 12).timestamp()

    def assert_as_shown(self, command):
        manual = (PROJECT / "docs/alerts.md").read_text("utf-8")
        shown = re.search(rf"(?s)\$ hermes-cost {command}\n(.*?)```", manual)[1]
        with later(self.NOW - time.time()):
            printed = self.cost_checked(*command.split()).stdout.replace("python tools/hermes_cost", "hermes-cost")
        self.assertEqual(printed[: len(shown)], shown)

    def test_a_runaway(self):
        self.h.write_jobs(a41f09c2d7e3="Price watch")
        self.h.run_job("a41f09c2d7e3", self.NOW - DAY, cost=0.1, tokens=MILLION)
        self.h.run_job("a41f09c2d7e3", self.NOW - 600, 60, cost=0.1, tokens=MILLION)
        self.assert_as_shown("now")
        self.assert_as_shown("alerts --daily 5 --monthly 100")
        with mock.patch.object(module("views.alerts"), "pause", return_value=""):
            self.assert_as_shown("alerts --pause-runaways")

    def test_a_budget(self):
        for days_ago in range(16):
            self.h.call(f"s{days_ago}", at=self.NOW - days_ago * DAY - 60, cost=6 if days_ago else 2, tokens=MILLION)
        self.assert_as_shown("budget --daily 10 --monthly 150")
