"""The view `review`: what grew, which tools were used, and what looks wasteful."""

import time

from cost_world import CostTest, use_tool
from world import MILLION, noon

HEALTHY = (2000, 600, 40_000, 0)
RUNS_JUMPED = "number of runs jumped"


class Review(CostTest):
    def setUp(self):
        super().setUp()
        self.h = self.m.hermes()
        self.h.call("fine", 60, at=noon(1), tokens=HEALTHY)

    def findings(self, *args):
        found = self.document_checked("review", *args)["findings"]
        return {(finding["key"], finding["kind"]): finding["evidence"] for finding in found}

    def run_often(self, job, days_ago, runs, cost=0.1):
        for run in range(runs):
            self.h.run_job(job, noon(days_ago) + 60 * run, status=None, tokens=HEALTHY, cost=cost)

    def test_ordinary_use_is_not_called_wasteful(self):
        for days_ago in range(1, 14):
            self.h.run_job("steady", noon(days_ago), 5, tokens=HEALTHY)
        self.assertEqual(self.findings(), {})
        self.assertIn("No session or job looks wasteful", self.text_checked("review"))

    def test_a_period_is_set_against_the_one_before(self):
        self.h.call("earlier", 20, at=noon(7))
        self.h.call("shrunk", 10, at=noon(13), model="gpt-5")
        self.h.call("long-ago", 5, at=noon(31))
        review = self.document_checked("review", "week")
        self.assertEqual((review["total"]["calls"], review["previous"]["calls"]), (60, 30))
        self.assertEqual([(row["key"], row["growth_usd"]) for row in review["grew"]], [("glm-5.2", 0.4)])
        self.assertRegex(self.text_checked("review"), r"\$0\.30* \(100\.0%\) more")
        earlier = [self.document_checked("review", span)["previous"]["calls"] for span in ("month", "quarter")]
        self.assertEqual(earlier, [5, 0])
        self.assertEqual(self.document_checked("review", "--all")["total"]["calls"], 95)

    def test_tool_use_is_counted_once_however_often_it_is_reviewed(self):
        use_tool(self.h, "fine", "terminal", 4, noon(8))
        use_tool(self.h, "fine", "terminal", 4500, noon(1))
        self.cost_checked("review")
        use_tool(self.h, "fine", "terminal", 2, time.time() - 1)
        for _ in range(2):
            tools = self.document_checked("review")["tools"]
            self.assertEqual(tools, [{"name": "terminal", "calls": 4502, "previous_calls": 4}])

    def test_retry_loops(self):
        self.h.call("terse", 80, at=noon(1), tokens=(100, 20, 0, 0))
        self.h.call("stuck", 25, at=noon(1), tokens=HEALTHY)
        use_tool(self.h, "stuck", "terminal", 24, noon(1))
        for days_ago in (1, 2, 3):
            self.h.execute("broken", noon(days_ago), "failed")
        for attempt in range(6):
            self.h.fail("fine", noon(1) + 10 + attempt)
        expected = {
            ("terse", "retry loop"): "80 calls that wrote 20 tokens each",
            ("stuck", "retry loop"): "terminal called 24 times in a row",
            ("broken", "retry loop"): "3 of 3 runs failed",
            ("fine", "retry loop"): "6 failed requests",
        }
        self.assertEqual(self.findings(), expected)
        self.assertEqual(self.findings("--timezone", "UTC", "--as", "gpt-5"), expected)

    def test_much_input_and_little_output(self):
        self.h.call("reader", 2, at=noon(1), tokens=(500_000, 200, 0, 0))
        evidence = "1,000,000 tokens in (0.0% from the cache) and 400 out"
        self.assertEqual(self.findings(), {("reader", "much input, little output"): evidence})

    def test_a_falling_cache_hit_rate(self):
        for days_ago, tokens in ((8, (10_000, 2000, 90_000, 0)), (1, (80_000, 2000, 20_000, 0))):
            self.h.call("chat", at=noon(days_ago), tokens=tokens, model="gpt-5")
            self.h.run_job("news", noon(days_ago), tokens=tokens, model="gpt-5")
            self.cost_checked("daily")  # calls that are booked together share their tokens evenly
        found = self.findings()
        self.assertEqual(set(found), {(key, "falling cache hit rate") for key in ("chat", "news", "gpt-5")})
        self.assertIn("20.0% of 100,000 input tokens, down from 90.0%", found["news", "falling cache hit rate"])

    def test_a_jump_in_cost_per_run(self):
        for job, costs in (("dearer", {8: 1, 9: 1, 1: 2, 2: 2}), ("spike", {3: 1, 2: 1, 1: 5})):
            for days_ago, cost in costs.items():
                self.h.run_job(job, noon(days_ago), tokens=(MILLION[0], 50_000, 0, 0), cost=cost)
        expected = {
            ("dearer", "cost per run jumped"): "a run cost $2.00, 2.0 times the $1.00 of the period before",
            ("spike", "cost per run jumped"): "its last run cost $5.00, 5.0 times the $1.00 of the others",
        }
        self.assertEqual(self.findings(), expected)

    def test_a_jump_in_runs_and_the_dearest_finding_comes_first(self):
        self.h.write_jobs(often="Price watch")
        self.h.call("terse", 80, at=noon(1), tokens=(100, 20, 0, 0))
        for job, before, now in (("often", 1, 41), ("a-few-more", 1, 7), ("busy", 30, 41)):
            self.run_often(job, 8, before)
            self.run_often(job, 2, now)
        found = self.findings()
        self.assertEqual(list(found), [("often", RUNS_JUMPED), ("terse", "retry loop")])
        self.assertEqual(found["often", RUNS_JUMPED], "41 runs, up from 1 in the period before, for $4.00 more")
        self.assertIn(f"first: - Job Price watch (~$4.10), {RUNS_JUMPED}: 41 runs", self.text_checked("review"))

    def test_a_new_job_is_named_only_if_it_makes_up_half_of_a_rise(self):
        self.run_often("dear", 2, 12, cost=0.5)
        self.run_often("cheap", 2, 12, cost=0.01)
        self.assertEqual(self.findings(), {})
        self.h.call("earlier", at=noon(8))
        self.assertEqual(list(self.findings()), [("dear", RUNS_JUMPED)])
