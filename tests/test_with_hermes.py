"""The real Hermes talks to a mock model; the dashboard must show what the mock served."""

import time
from collections import Counter
from unittest import mock

from real_hermes import THINKING, Rig, needs_hermes
from world import TOKENS, MachineTest


def as_logged(tokens):
    """Hermes 0.19 logs cache writes as part of the fresh input."""
    fresh, output, read, written = tokens
    return fresh + written, output, read


def tokens_of(request):
    return as_logged([request[kind] for kind in TOKENS])


@needs_hermes
class RealHermes(MachineTest):
    def assert_dashboard_shows_what_was_served(self, rig, requests):
        self.m.run_checked()
        rows, served = self.m.dashboard.calls(), rig.truth()["total"]
        self.assertEqual((len(rows), served["calls"]), (requests, requests))
        self.assertEqual(self.m.dashboard.totals()[1:5], tuple(served[kind] for kind in TOKENS))
        self.assertAlmostEqual(self.m.dashboard.totals().cost, served["cost_usd"], places=8)
        self.assertTrue(self.m.json_checked("--report")["reconciled"])

    def assert_each_row_is_its_request(self, requests):
        """The mock gives no two requests the same tokens."""
        rows = self.m.dashboard.calls()
        self.assertEqual(Counter(as_logged(row.tokens) for row in rows), Counter(map(tokens_of, requests)))
        row_of = {as_logged(row.tokens): row for row in rows}
        for request in requests:
            row = row_of[tokens_of(request)]
            self.assertEqual(row.model, request["model"])
            self.assertAlmostEqual(row.cost / request["cost_usd"], 1, delta=0.02)
            if request["model"] == "mock-main":
                self.assertGreaterEqual(row.latency, THINKING - 0.05)
                self.assertAlmostEqual(row.at, request["ts"], delta=row.latency + 1)

    def test_two_profiles_across_two_syncs(self):
        with Rig(self.m.home) as rig:
            first = rig.chat("hello")
            rig.run("new profile", "profile", "create", "work", "--no-alias", "--no-skills")
            rig.configure(rig.home / "profiles" / "work")
            rig.chat("LOOP2", profile="work")
            self.assert_dashboard_shows_what_was_served(rig, requests=4)
            rig.chat("FAILONCE", "--resume", first)
            rig.chat("another model", "--resume", first, "-m", "mock-unpriced")
            rig.run("rename", "profile", "rename", "work", "job")
            rig.chat("LOOP1", profile="job")
            rig.cron("delegating", "DELEGATE")
            self.assert_dashboard_shows_what_was_served(rig, requests=12)
            self.assertEqual(self.m.json_checked("--check")["unpriced"], ["mock-unpriced"])

    def test_a_tool_loop_a_failure_and_reviews_show_request_by_request(self):
        with Rig(self.m.home) as rig:
            rig.review_every_turn()
            rig.repl("chat", ["LOOP3", "FAILONCE"], reviews=2)
        served = [request for request in rig.requests if request["status"] == 200]
        counted = [request for request in served if not request["review"]]
        self.assertEqual(len(served) - len(counted), 2)

        self.m.perform_checked(code=0)
        self.assert_each_row_is_its_request(counted)
        with mock.patch("time.time", return_value=time.time() + 3700):  # a newer Hermes could still count a review
            for _ in range(2):
                self.m.perform_checked(code=0)
                self.assert_each_row_is_its_request(served)
            self.m.perform_checked("--report", code=0)
        self.assertEqual(self.m.dashboard.failures(), [(500, "InternalServerError")])
