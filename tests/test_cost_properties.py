"""Seeded random lives of a machine. HERMES_USAGE_TEST_COST_LIVES sets how many."""

import os
import random
import sqlite3
from collections import Counter
from contextlib import closing
from datetime import date
from unittest import mock

from cost_world import WHOLE_VIEWS, CostTest, module
from world import DAY, Machine, noon

LIVES = int(os.environ.get("HERMES_USAGE_TEST_COST_LIVES", 3))
FILTERS = (
    ["--all"],
    ["--days", 45, "--profile", "default"],
    ["--all", "--model", "g*", "--source", "c*", "--provider", "zai"],
)
MODELS = ("glm-5.2", "gpt-5", "mystery", "some:free")


def report(*arguments):
    request = module("request").parse([*map(str, arguments), "--json"])
    with module("store.reader").open_store(request.options) as store:
        found = module("views").report_for(module("views.question").question_for(store, request))
        return found._replace(lines=list(found.lines))


class Life:
    def __init__(self, m, seed):
        self.m, self.dice, self.now = m, random.Random(seed), noon(60)
        self.homes, self.sessions, self.runs = [m.hermes(logs="0.22"), m.hermes("work")], [], Counter()
        self.job_of, self.job_calls = {}, Counter()

    def spending(self):
        tokens = tuple(self.dice.randint(1, 9999) for _ in range(4))
        return {"model": self.dice.choice(MODELS), "tokens": tokens, "cost": self.dice.choice((0, 0.003))}

    def step(self, number):
        dice, calls = self.dice, self.dice.randint(1, 6)
        self.now += dice.uniform(600, 2 * DAY)
        hermes, session = dice.choice(self.sessions) if self.sessions else (self.homes[0], None)
        event = dice.choice(
            ("chat", "run", "script", "more", "task", "subagent", "prune", "prices") if session else ("chat",)
        )
        if event == "chat":
            hermes, session = dice.choice(self.homes), f"chat{number}"
            hermes.call(session, calls, at=self.now, source=dice.choice(("cli", "telegram")), **self.spending())
        elif event == "run":
            job = dice.choice(("a", "b_c"))
            session = hermes.run_job(
                job, self.now, calls, dice.choice(("completed", "failed", None)), **self.spending()
            )
            self.job_of[session] = job
            self.runs[job] += 1
        elif event == "subagent":
            hermes.call(f"child{number}", calls, at=self.now, source="subagent", parent=session, **self.spending())
            self.job_of[f"child{number}"], session = self.job_of.get(session), f"child{number}"
        elif event in ("more", "task"):
            hermes.call(session, 1, at=self.now, task="vision" * (event == "task"), **self.spending())
            calls = 1
        else:
            return self.upset(event, hermes, session)
        self.job_calls[self.job_of.get(session)] += calls
        self.sessions += [(hermes, session)] * ((hermes, session) not in self.sessions)
        return None

    def upset(self, event, hermes, session):
        if event == "script":
            hermes.execute("script", self.now)
            self.runs["script"] += 1
        elif event == "prune":
            report("daily")
            hermes.delete(session)
            self.sessions.remove((hermes, session))
        else:
            since = str(date.fromtimestamp(self.now))
            self.m.write_prices(
                {"model": "g*", "from": since, "input": self.dice.randint(1, 9), "output": 3, "cache_read": 0.1}
            )


class Lives(CostTest):
    def test_all_views_add_up_to_one_total_and_the_kept_sums_equal_a_rebuild(self):
        for seed in range(LIVES):
            m = Machine(self.m.home / str(seed))
            with self.subTest(seed=seed), mock.patch.dict(os.environ, m.env, clear=True):
                life = Life(m, seed)
                for number in range(28):
                    life.step(number)
                    if life.dice.random() < 0.5:
                        report("daily")
                    if life.dice.random() < 0.1:
                        m.run_checked()
                self.assert_views_agree(life)
                self.assert_rebuild_is_equal(m)
                m.run_checked()
                m.run_checked("--reprice")
                self.assertAlmostEqual(m.dashboard.totals().cost * 1e9, report("daily", "--all").total.cost, delta=100)
                self.assertNotIn("dashboard", " ".join(report("daily", "--all").notes))

    def assert_views_agree(self, life):
        added = module("store.spending").added
        for filters in FILTERS:
            reports = [report(view, *filters) for view in WHOLE_VIEWS]
            reports += [report("breakdown", "--by", by, *filters) for by in ("hour", "week,job", "task,job,provider")]
            totals = {r.total.usage for r in reports} | {added(row.spending for row in r.lines).usage for r in reports}
            self.assertEqual(len(totals), 1, filters)
        self.assertEqual(report("models", "--all").total.usage[:5], life.m.expected()[:5])
        jobs = report("cron", "--all").lines
        self.assertEqual({row.key: row.facts["runs"] for row in jobs}, life.runs)
        for job in jobs:
            runs = report("cron", job.key, "--all")
            self.assertEqual((len(runs.lines), runs.total.usage), (job.facts["runs"], job.spending.usage))
            self.assertEqual(job.spending.calls, life.job_calls[job.key])
        for row in report("sessions", "--all").lines:
            self.assertEqual(report("session", row.key).total.usage, row.spending.usage)

    def assert_rebuild_is_equal(self, m):
        def sums():
            with closing(sqlite3.connect(str(m.ledger))) as db, db:
                found = [db.execute(f"SELECT * FROM {table}").fetchall() for table in module("store.summary").SUMMED_BY]
                db.execute("DELETE FROM settings WHERE name = 'cost_version'")
            return found

        kept = sums()
        report("daily")
        self.assertEqual(sums(), kept)


class Growth(CostTest):
    def steps(self, runs):
        """SQLite's instructions on the ledger, for each view of one job with so many runs."""
        m, steps, connect = Machine(self.m.home / str(runs)), Counter(), sqlite3.connect
        hermes = m.hermes()
        for number in range(runs):
            at = noon(2) + 60 * number
            session = hermes.run_job("job", at, status=("completed", "failed", None)[number % 3])
            hermes.call(f"child{number}", at=at + 9, source="subagent", parent=session)
            hermes.execute("job", at + 45, "failed", seconds=1)
        m.run_checked()

        def counting(*args, **options):
            db = connect(*args, **options)
            if m.ledger.name in args[0]:
                db.set_progress_handler(lambda: steps.update([line]), 1)
            return db

        with mock.patch.dict(os.environ, m.env, clear=True), mock.patch("sqlite3.connect", counting):
            for line in ("weekly", "daily", "cron", "cron job", "sessions", "review", "session child0"):
                report(*line.split())
        return list(steps.values())

    def test_work_grows_with_the_history_only_where_it_must_and_no_faster(self):
        few, many = self.steps(40), self.steps(160)
        self.assertLess(max(after / before for before, after in zip(few, many)), 4.6, (few, many))
        self.assertLess(many[1] / few[1], 1.2, "a second view goes through the history again")
