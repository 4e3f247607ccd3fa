"""What the tests of the script share: a clock that can be moved, varied calls, and ways to look at the result."""

import os
import random
import sqlite3
import tempfile
import time
import unittest
from collections import Counter
from contextlib import contextmanager
from unittest import mock

from world import OURS, SECRET, Database, Machine, MachineTest, price

import hermes_usage_sync

PROXY = "http://127.0.0.1:15721/v1"
can_alter_columns = unittest.skipIf(sqlite3.sqlite_version_info < (3, 35), "needs SQLite 3.35 to alter a column")
VIEWS, SCHEDULED = {"script": "tools/hermes_cost"}, {"script": "tools/scheduled_sync.py"}


def clock_at(moment):
    """Inside this context, the clock runs on from that moment."""
    real, shift = time.time, moment - time.time()
    return mock.patch("time.time", lambda: real() + shift)


def chat(hermes, session, count, at, **options):
    """Calls that differ from each other, 20 s apart, at the price in CC Switch's table."""
    dice = random.Random(f"{session} {count} {int(at) % 7919}")
    for number in range(count):
        cached = dice.choice((0, dice.randint(1, 90_000)))
        tokens = dice.randint(1, 9000), dice.randint(1, 2000), cached, 0
        call = {"tokens": tokens, "cost": price("glm-5.2", tokens), "latency": dice.randint(3, 150) / 10}
        hermes.call(session, at=int(at) + 20 * number + 0.5, **{**call, **options})


def stored_by(m):
    """Every byte in our folder and CC Switch's."""
    return b"".join(path.read_bytes() for path in (*m.state.rglob("*"), m.dashboard.path) if path.is_file())


def in_ledger(m, statement, *values):
    return Database(m.ledger).sql(statement, *values)


def request_ids(m):
    return {name for (name,) in m.dashboard.sql(f"SELECT request_id FROM proxy_request_logs WHERE {OURS}")}


def costs_by_session(m):
    """As the dashboard shows them once CC Switch has priced what it takes for unpriced."""
    m.dashboard.backfill_costs()
    select = f"SELECT session_id, TOTAL(total_cost_usd) FROM proxy_request_logs WHERE {OURS} GROUP BY 1"
    return {session: round(cost, 8) for session, cost in m.dashboard.sql(select)}


@contextmanager
def accounts_of(m, *args):
    """What a view gets."""
    options = hermes_usage_sync.parse_arguments(list(map(str, args)))
    with mock.patch.dict(os.environ, m.env, clear=True), hermes_usage_sync.open_accounts(options) as accounts:
        yield accounts


def sources_by_session(m):
    """Which line of the price order each session's latest entry takes."""
    usage = hermes_usage_sync.Usage
    select = f"""SELECT name, route, first_at, late_bill, {", ".join(usage._fields)}
        FROM entries JOIN sessions ON sessions.id = session ORDER BY first_at"""
    with accounts_of(m) as accounts:
        routes = accounts.ledger.routes()
        return {
            session: accounts.pricer.price(routes[route], usage(*cells), at, bool(late_bill)).source
            for session, route, at, late_bill, *cells in accounts.ledger.query(select)
        }


class ScriptTest(MachineTest):
    """For tests of the script alone. It runs inside this process, which is ten times quicker."""

    maxDiff = None

    def setUp(self):
        super().setUp()
        self.m.in_process = True

    def another_machine(self):
        """Replace `self.m` with a new machine, for the next case of a table."""
        self.m = Machine(tempfile.mkdtemp(dir=self.m.home))
        self.m.in_process = True
        return self.m

    def assert_costs(self, expected, *args):
        """Run the script; the dashboard then has these sessions, at these dollars."""
        self.m.run_checked(*args)
        self.assertEqual(costs_by_session(self.m), {session: round(cost, 8) for session, cost in expected.items()})

    def assert_prices(self, expected):
        """Sync; each session then has this source and cost."""
        self.m.run_checked()
        sources, costs = sources_by_session(self.m), costs_by_session(self.m)
        wrong = {
            session: {"expected": (source, cost), "got": (sources.get(session), costs.get(session))}
            for session, (source, cost) in expected.items()
            if (source, round(cost, 8)) != (sources.get(session), costs.get(session))
        }
        self.assertEqual(wrong, {})

    def assert_rows_are_calls(self, *args, **options):
        """Run the script; each logged call then has a row of its own, and all rows add up to the truth."""
        self.m.run_checked(*args, **options)
        rows, truth = self.m.dashboard.calls(), self.m.truth

        def marks_of(calls):
            return Counter((int(c.at), c.model, c.tokens, round(c.latency, 3)) for c in calls if c.latency)

        def sums_of(calls):
            return len(calls), [sum(counts) for counts in zip(*(call.tokens for call in calls))]

        self.assertEqual(sums_of(rows), sums_of(truth))
        self.assertEqual(marks_of(truth) - marks_of(rows), Counter(), "these calls have no row")
        self.assertNotIn(SECRET.encode(), stored_by(self.m))

    def assert_reconciled(self, *args):
        """Returns the report."""
        report = self.m.json_checked("--report", *args)
        self.assertTrue(report["reconciled"], report)
        return report
