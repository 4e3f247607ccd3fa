"""Cron jobs and their runs, and the review that judges them."""

import json
import shutil
import time

from cost_world import CostTest, execute, executions, plugin, run_job, use_tool, write_jobs
from world import MILLION, SECRET, noon


class Cron(CostTest):
    def setUp(self):
        super().setUp()
        self.h = self.m.hermes()

    def jobs(self, *args):
        return {job: (row["runs"], row["failures"], row["calls"]) for job, row in self.rows("cron", *args).items()}

    def runs(self, job):
        return [(row["status"], row["calls"]) for row in self.rows("cron", job).values()]

    def test_a_job_is_told_from_either_kind_of_id(self):
        job_of = plugin("store.lineage").job_of
        self.assertEqual(job_of("cron_daily_news_20260101_080000", ""), "daily_news")
        self.assertEqual(job_of("cron_a_20250101_000000_20260101_080000", ""), "a_20250101_000000")
        self.assertEqual(job_of("local-ffee", "cron:a:b:77"), "a:b")
        for name in ("cron_20260101_080000", "cron_notes", "cron_a_b_c", "20260101_080000_ab12cd"):
            self.assertEqual(job_of(name, ""), "", name)

    def test_subagents_and_compressed_continuations_count_towards_their_run(self):
        run = run_job(self.h, "news", noon(2), 2)
        self.h.call("child", 3, at=noon(2) + 9, source="subagent", parent=run)
        self.h.call("continued", 4, at=noon(2) + 12, source="cron", parent=run)
        self.h.call("late-child", 5, at=noon(2) + 15, source="subagent", parent="continued")
        self.h.call("branch", 9, parent=run)
        run_job(self.h, "news", noon(1), 1, model="gpt-5")
        write_jobs(self.h, news="\u65e9\u62a5")
        row = self.rows("cron")["news"]
        shown = [row[key] for key in ("name", "runs", "cost_usd", "mean_cost_usd", "last_cost_usd", "model")]
        self.assertEqual(shown, ["\u65e9\u62a5", 2, 0.15, 0.075, 0.01, "gpt-5"])
        self.assertEqual(self.runs("\u65e9\u62a5"), [("completed", 1), ("completed", 14)])

    def test_a_newer_run_is_matched_by_its_execution_id(self):
        self.h.call("local-ffee", 4, source="cron")
        self.assertEqual(self.jobs(), {"(unknown)": (1, 0, 4)})
        self.h.sql("CREATE TABLE session_admissions (request_id, principal_id, target_session_id, payload_json)")
        self.h.sql("INSERT INTO session_admissions VALUES ('cron:news:77', 'cron-owner', 'local-ffee', ?)", SECRET)
        self.h.call("local-ffee", 1)
        execute(self.h, "news", noon(1), "failed", name="77")
        self.assertEqual(self.jobs(), {"news": (1, 1, 5)})

    def test_failed_runs_keep_their_cost_and_scripts_count_at_nothing(self):
        run_job(self.h, "news", noon(3), 2, "failed")
        execute(self.h, "news", noon(2), "failed")
        run_job(self.h, "news", noon(1), 3)
        for back in (1, 2, 45):
            execute(self.h, "script", noon(back))
        self.assertEqual(self.jobs(), {"news": (3, 2, 5), "script": (2, 0, 0)})
        self.assertEqual(self.runs("news"), [("completed", 3), ("failed", 0), ("failed", 2)])
        self.assertEqual(self.jobs("--all", "--model", "glm-5.2"), {"news": (2, 1, 5)})
        self.assertEqual(self.jobs("--days", 2), {"news": (1, 0, 3), "script": (1, 0, 0)})

    def test_a_run_is_one_run_from_its_claim_to_its_end(self):
        at, session = noon(1), "cron_news_20260101_080000"
        execute(self.h, "news", at, "running")
        self.assertEqual(self.runs("news"), [("running", 0)])
        self.h.sql("INSERT INTO sessions (id, source, started_at) VALUES (?, 'cron', ?)", session, at + 1)
        self.assertEqual(self.jobs(), {"news": (1, 0, 0)})
        self.assertEqual(self.rows("sessions"), {})
        self.h.call(session, 2, at=at + 5)
        execute(self.h, "news", at, "failed")
        self.assertEqual(self.jobs(), {"news": (1, 1, 2)})

    def test_runs_seconds_apart_and_clones_of_a_job_keep_their_own_status(self):
        at, work = noon(1), self.m.hermes("work")
        for start, status in ((0, "failed"), (3, "completed")):
            execute(self.h, "news", at + start, status, seconds=2)
        self.h.call("cron_news_20260101_080003", 2, at=at + 4, source="cron")
        run_job(work, "news", at + 2, 7, "failed")
        self.assertEqual(sorted(self.runs("news")), [("completed", 2), ("failed", 0), ("failed", 7)])
        self.assertEqual(self.jobs("--profile", "work"), {"news": (1, 1, 7)})

    def test_runs_and_names_outlive_hermes_pruning_and_a_change_of_prices(self):
        session = run_job(self.h, "news", noon(2), 2, "failed")
        execute(self.h, "script", noon(1))
        run_job(self.h, "deleted", noon(1), status=None)
        write_jobs(self.h, news="News", script="Script")
        self.cost("daily")
        self.h.delete(session)
        executions(self.h).sql("DELETE FROM executions")
        write_jobs(self.h)
        self.m.write_prices({"model": "*", "input": 1, "output": 1, "cache_read": 1})
        self.assertEqual(self.jobs(), {"news": (1, 1, 2), "script": (1, 0, 0), "deleted": (1, 0, 1)})
        self.assertEqual(self.column("name", "cron"), {"news": "News", "script": "Script", "deleted": "deleted"})
        self.assertNotIn(SECRET.encode(), self.m.ledger.read_bytes())

    def test_a_copied_profile_does_not_double_its_runs(self):
        run_job(self.h, "news", noon(1), 2, "failed")
        execute(self.h, "script", noon(1))
        shutil.copytree(self.m.root, self.m.home / "copy")
        (self.m.root / "profiles").mkdir()
        shutil.move(str(self.m.home / "copy"), str(self.m.root / "profiles/copy"))
        self.assertEqual(self.jobs(), {"news": (1, 1, 2), "script": (1, 0, 0)})

    def test_a_profile_with_only_scripts_needs_no_database(self):
        scripts = self.m.hermes("scripts")
        execute(scripts, "ping", noon(1))
        scripts.path.unlink()
        self.assertEqual(self.jobs("--profile", "scripts"), {"ping": (1, 0, 0)})

    def test_a_name_that_hermes_cut_from_the_prompt_is_not_kept(self):
        run_job(self.h, "news", noon(1))
        prompt = f"{SECRET} " * 9
        jobs = [{"id": "news", "name": prompt[:50].strip(), "prompt": prompt}]
        (self.m.root / "cron/jobs.json").write_text(json.dumps({"jobs": jobs}))
        self.assertEqual(self.column("name", "cron"), {"news": "news"})

    def test_damaged_cron_files_are_named_and_costs_still_show(self):
        run_job(self.h, "news", noon(1), 2)
        executions(self.h).sql("INSERT INTO executions (id, job_id, claimed_at) VALUES (x'ff', 'news', 'soon')")
        self.assertEqual(self.jobs(), {"news": (1, 0, 2)})
        for name in ("jobs.json", "executions.db"):
            (self.m.root / "cron" / name).write_text("{ broken" * 100)
        self.assertEqual(self.jobs(), {"news": (1, 0, 2)})
        self.assertRegex(" ".join(self.document("cron")["notes"]), "jobs.json.*executions.db")

    def test_jobs_of_one_name_are_told_apart(self):
        for job in ("aaa", "bbb"):
            run_job(self.h, job, noon(1))
        write_jobs(self.h, aaa="Daily news", bbb="Daily news")
        self.assertRegex(self.text("cron"), r"Daily news \(aaa\).*Daily news \(bbb\)")
        self.assertIn("2 cron jobs match", self.document("cron", "daily", "news", code=2)["error"])
        self.assertEqual(self.document("cron", "b")["job"], "bbb")


class Review(CostTest):
    HEALTHY = (2000, 600, 40_000, 0)

    def setUp(self):
        super().setUp()
        self.h = self.m.hermes()
        self.h.call("fine", 60, at=noon(1), tokens=self.HEALTHY)

    def findings(self, *args):
        return {(f["key"], f["kind"]): f["evidence"] for f in self.document("review", *args)["findings"]}

    def test_ordinary_use_is_not_called_wasteful(self):
        for back in range(1, 14):
            run_job(self.h, "steady", noon(back), 5, tokens=self.HEALTHY)
        self.assertEqual(self.findings(), {})
        self.assertIn("No session or job looks wasteful", self.text("review"))

    def test_a_period_is_set_against_the_one_before(self):
        self.h.call("earlier", 20, at=noon(7))
        self.h.call("shrunk", 10, at=noon(13), model="gpt-5")
        self.h.call("long-ago", 5, at=noon(31))
        review = self.document("review", "week")
        self.assertEqual((review["total"]["calls"], review["previous"]["calls"]), (60, 30))
        self.assertEqual([(row["key"], row["growth_usd"]) for row in review["grew"]], [("glm-5.2", 0.4)])
        self.assertIn("$0.3000 (100.0%) more", self.text("review"))
        self.assertEqual([self.document("review", span)["previous"]["calls"] for span in ("month", "quarter")], [5, 0])
        self.assertEqual(self.document("review", "--all")["total"]["calls"], 95)

    def test_tool_use_is_counted_once_however_often_it_is_reviewed(self):
        use_tool(self.h, "fine", "terminal", 4, noon(8))
        use_tool(self.h, "fine", "terminal", 4500, noon(1))
        self.cost("review")
        use_tool(self.h, "fine", "terminal", 2, time.time() - 1)
        self.assertEqual(self.document("review")["tools"], [{"name": "terminal", "calls": 4502, "previous_calls": 4}])

    def test_retry_loops(self):
        self.h.call("terse", 80, at=noon(1), tokens=(100, 20, 0, 0))
        self.h.call("stuck", 25, at=noon(1), tokens=self.HEALTHY)
        use_tool(self.h, "stuck", "terminal", 24, noon(1))
        for back in (1, 2, 3):
            execute(self.h, "broken", noon(back), "failed")
        log = plugin("plugin.call_log")
        for _ in range(6):
            log.append(str(self.m.root), log.call_in("api_request_error", {"session_id": "fine"}))
        self.assertEqual(self.findings(), {
            ("terse", "retry loop"): "80 calls that wrote 20 tokens each",
            ("stuck", "retry loop"): "terminal called 24 times in a row",
            ("broken", "retry loop"): "3 of 3 runs failed",
            ("fine", "retry loop"): "6 failed requests",
        })  # fmt: skip

    def test_much_input_and_little_output(self):
        self.h.call("reader", 2, at=noon(1), tokens=(500_000, 200, 0, 0))
        evidence = "1,000,000 tokens in (0.0% from the cache) and 400 out"
        self.assertEqual(self.findings(), {("reader", "much input, little output"): evidence})

    def test_a_falling_cache_hit_rate(self):
        for back, tokens in ((8, (10_000, 2000, 90_000, 0)), (1, (80_000, 2000, 20_000, 0))):
            self.h.call("chat", at=noon(back), tokens=tokens, model="gpt-5")
            run_job(self.h, "news", noon(back), tokens=tokens, model="gpt-5")
            self.cost("daily")  # calls that are booked together share their tokens evenly
        found = self.findings()
        self.assertEqual(set(found), {(key, "falling cache hit rate") for key in ("chat", "news", "gpt-5")})
        self.assertIn("20.0% of 100,000 input tokens, down from 90.0%", found["news", "falling cache hit rate"])

    def test_a_jump_in_cost_per_run(self):
        for job, costs in (("dearer", {8: 1, 9: 1, 1: 2, 2: 2}), ("spike", {3: 1, 2: 1, 1: 5})):
            for back, cost in costs.items():
                run_job(self.h, job, noon(back), tokens=(MILLION[0], 50_000, 0, 0), cost=cost)
        self.assertEqual(self.findings(), {
            ("dearer", "cost per run jumped"): "a run cost $2.00, 2.0 times the $1.00 of the period before",
            ("spike", "cost per run jumped"): "its last run cost $5.00, 5.0 times the $1.00 of the others",
        })  # fmt: skip
