"""What a view says when usage may be missing, and how it shares the ledger with a sync."""

import re
import sqlite3
import time
from contextlib import closing
from unittest import mock

from cost_world import WHOLE_VIEWS, CostTest, module
from world import SECRET, noon


class Health(CostTest):
    def setUp(self):
        super().setUp()
        self.h = self.m.hermes()
        self.h.run_job("news", noon(1))

    def test_a_problem_gets_one_line_in_every_view_even_an_empty_one(self):
        self.m.run_checked()
        self.assertNotIn("--check", self.text_checked())
        self.m.dashboard.add_row("stray", time.time())
        for _ in range(4):
            self.m.run_checked(script="tools/scheduled_sync.py", code=40)
        for view in (*WHOLE_VIEWS, "cron", "aux", "cron news", "session cron", "daily --days 1"):
            self.assertEqual(self.text_checked(*view.split()).count("--check"), 1, view)

    def test_a_source_older_than_an_hour_is_named(self):
        for host, minutes in (("fresh", 50), ("stale", 70)):
            server = self.m.server(host)
            server.hermes().call(host, at=noon(2))
            self.m.run_checked("--import", server.export_as(host, self.m.home / "export", time.time() - 60 * minutes))
        (note,) = (note for note in self.document_checked("daily")["notes"] if "hour old" in note)
        self.assertEqual(re.findall(r"(\w+)/default", note), ["stale"])

    def test_a_csv_has_its_warning_beside_it(self):
        self.assertEqual(self.cost_checked("daily", "--csv").stderr, "")
        self.h.call("a", tokens=(-5, 0, 0, 0))
        done = self.cost_checked("daily", "--csv")
        self.assertEqual(("--check" in done.stdout, "--check" in done.stderr), (False, True))

    def test_a_session_with_impossible_counts_is_mentioned(self):
        self.h.call("a", tokens=(-5, 0, 0, 0))
        self.assertIn("--check", self.text_checked("daily"))


class Sharing(CostTest):
    def setUp(self):
        super().setUp()
        self.h = self.m.hermes()
        self.h.run_job("job", noon(1))
        self.h.write_jobs(job="Job")
        self.cost_checked("review")

    def test_a_view_with_nothing_new_changes_nothing_of_hermes_or_of_its_own_tables(self):
        before = self.own_tables(), self.h.fingerprint()
        for view in (*WHOLE_VIEWS, "cron"):
            self.cost_checked(view, "--timezone", "UTC")
        self.assertEqual((self.own_tables(), self.h.fingerprint()), before)
        self.assertNotIn(SECRET.encode(), self.m.ledger.read_bytes())

    def test_while_a_sync_holds_the_ledger_a_view_is_right_and_saves_nothing(self):
        self.h.call("late", 7)
        before = self.own_tables()
        with closing(sqlite3.connect(str(self.m.ledger), isolation_level=None)) as sync:
            sync.execute("BEGIN IMMEDIATE")
            self.assertEqual(self.column_checked("calls", "sessions")["late"], 7)
        self.assertEqual(self.own_tables(), before)

    def test_a_view_that_is_interrupted_leaves_no_half_of_its_sums(self):
        self.h.call("late", 7)
        summary = module("store.summary").Summary
        add_to = summary.add_to

        def interrupted(*args):
            add_to(*args)
            raise KeyboardInterrupt

        with mock.patch.object(summary, "add_to", interrupted):
            self.cost_checked("daily", code=130)
        self.assertEqual(self.document_checked("daily")["total"]["calls"], 8)

    def own_tables(self):
        with closing(sqlite3.connect(str(self.m.ledger))) as db:
            return [line for line in db.iterdump() if "cost_" in line]
