"""Cron jobs and their runs."""

import json
import shutil

from cost_world import CostTest, module
from world import SECRET, noon


class Cron(CostTest):
    def setUp(self):
        super().setUp()
        self.h = self.m.hermes()

    def jobs(self, *args):
        return {
            job: (row["runs"], row["failures"], row["calls"]) for job, row in self.rows_checked("cron", *args).items()
        }

    def runs(self, job):
        return [(row["status"], row["calls"]) for row in self.rows_checked("cron", job).values()]

    def test_a_job_is_told_from_either_kind_of_id(self):
        job_of = module("store.lineage").job_of
        self.assertEqual(job_of("cron_daily_news_20260101_080000", ""), "daily_news")
        self.assertEqual(job_of("cron_a_20250101_000000_20260101_080000", ""), "a_20250101_000000")
        self.assertEqual(job_of("local-ffee", "cron:a:b:77"), "a:b")
        for name in ("cron_20260101_080000", "cron_notes", "cron_a_b_c", "20260101_080000_ab12cd"):
            self.assertEqual(job_of(name, ""), "", name)

    def test_subagents_and_compressed_continuations_count_towards_their_run(self):
        run = self.h.run_job("news", noon(2), 2)
        self.h.call("child", 3, at=noon(2) + 9, source="subagent", parent=run)
        self.h.call("continued", 4, at=noon(2) + 12, source="cron", parent=run)
        self.h.call("late-child", 5, at=noon(2) + 15, source="subagent", parent="continued")
        self.h.call("branch", 9, parent=run)
        self.h.run_job("news", noon(1), 1, model="gpt-5")
        self.h.write_jobs(news="\u65e9\u62a5")
        row = self.rows_checked("cron")["news"]
        shown = [row[key] for key in ("name", "runs", "cost_usd", "mean_cost_usd", "last_cost_usd", "model")]
        self.assertEqual(shown, ["\u65e9\u62a5", 2, 0.15, 0.075, 0.01, "gpt-5"])
        self.assertEqual(self.runs("\u65e9\u62a5"), [("completed", 1), ("completed", 14)])

    def test_a_newer_run_is_matched_by_its_execution_id(self):
        self.h.call("local-ffee", 4, source="cron")
        self.assertEqual(self.jobs(), {"(unknown)": (1, None, 4)})
        self.h.sql("CREATE TABLE session_admissions (request_id, principal_id, target_session_id, payload_json)")
        self.h.sql("INSERT INTO session_admissions VALUES ('cron:news:77', 'cron-owner', 'local-ffee', ?)", SECRET)
        self.h.call("local-ffee", 1)
        self.h.execute("news", noon(1), "failed", name="77")
        self.assertEqual(self.jobs(), {"news": (1, 1, 5)})

    def test_failed_runs_keep_their_cost_and_scripts_count_at_nothing(self):
        self.h.run_job("news", noon(3), 2, "failed")
        self.h.execute("news", noon(2), "failed")
        self.h.run_job("news", noon(1), 3)
        for back in (1, 2, 45):
            self.h.execute("script", noon(back))
        self.assertEqual(self.jobs(), {"news": (3, 2, 5), "script": (2, 0, 0)})
        self.assertEqual(self.runs("news"), [("completed", 3), ("failed", 0), ("failed", 2)])
        self.assertEqual(self.jobs("--all", "--model", "glm-5.2"), {"news": (2, 1, 5)})
        self.assertEqual(self.jobs("--days", 2), {"news": (1, 0, 3), "script": (1, 0, 0)})

    def test_a_run_is_one_run_from_its_claim_to_its_end(self):
        at, session = noon(1), "cron_news_20260101_080000"
        self.h.execute("news", at, "running")
        self.assertEqual(self.runs("news"), [("running", 0)])
        self.h.sql("INSERT INTO sessions (id, source, started_at) VALUES (?, 'cron', ?)", session, at + 1)
        self.assertEqual(self.jobs(), {"news": (1, 0, 0)})
        self.assertEqual(self.rows_checked("sessions"), {})
        self.h.call(session, 2, at=at + 5)
        self.h.execute("news", at, "failed")
        self.assertEqual(self.jobs(), {"news": (1, 1, 2)})

    def test_runs_seconds_apart_and_clones_of_a_job_keep_their_own_status(self):
        at, work = noon(1), self.m.hermes("work")
        for start, status in ((0, "failed"), (3, "completed")):
            self.h.execute("news", at + start, status, seconds=2)
        self.h.call("cron_news_20260101_080003", 2, at=at + 4, source="cron")
        work.run_job("news", at + 2, 7, "failed")
        self.assertEqual(sorted(self.runs("news")), [("completed", 2), ("failed", 0), ("failed", 7)])
        self.assertEqual(self.jobs("--profile", "work"), {"news": (1, 1, 7)})

    def test_runs_and_names_outlive_hermes_pruning_and_a_change_of_prices(self):
        session = self.h.run_job("news", noon(2), 2, "failed")
        self.h.execute("script", noon(1))
        self.h.run_job("deleted", noon(1), status=None)
        self.h.write_jobs(news="News", script="Script")
        self.cost_checked("daily")
        self.h.delete(session)
        self.h.executions().sql("DELETE FROM executions")
        self.h.write_jobs()
        self.m.write_prices({"model": "*", "input": 1, "output": 1, "cache_read": 1})
        self.assertEqual(self.jobs(), {"news": (1, 1, 2), "script": (1, 0, 0), "deleted": (1, None, 1)})
        self.assertEqual(
            self.column_checked("name", "cron"), {"news": "News", "script": "Script", "deleted": "deleted"}
        )
        self.assertNotIn(SECRET.encode(), self.m.ledger.read_bytes())

    def test_a_copied_profile_does_not_double_its_runs(self):
        self.h.run_job("news", noon(1), 2, "failed")
        self.h.execute("script", noon(1))
        shutil.copytree(self.m.root, self.m.home / "copy")
        (self.m.root / "profiles").mkdir()
        shutil.move(str(self.m.home / "copy"), str(self.m.root / "profiles/copy"))
        self.assertEqual(self.jobs(), {"news": (1, 1, 2), "script": (1, 0, 0)})

    def test_a_profile_with_only_scripts_needs_no_database(self):
        scripts = self.m.hermes("scripts")
        scripts.execute("ping", noon(1))
        scripts.path.unlink()
        self.assertEqual(self.jobs("--profile", "scripts"), {"ping": (1, 0, 0)})

    def test_a_name_that_hermes_cut_from_the_prompt_is_not_kept(self):
        self.h.run_job("news", noon(1))
        prompt = f"{SECRET} " * 9
        jobs = [{"id": "news", "name": prompt[:50].strip(), "prompt": prompt}]
        (self.m.root / "cron/jobs.json").write_text(json.dumps({"jobs": jobs}))
        self.assertEqual(self.column_checked("name", "cron"), {"news": "news"})

    def test_damaged_cron_files_are_named_and_costs_still_show(self):
        self.h.run_job("news", noon(1), 2)
        self.h.executions().sql("INSERT INTO executions (id, job_id, claimed_at) VALUES (x'ff', 'news', 'soon')")
        self.assertEqual(self.jobs(), {"news": (1, 0, 2)})
        for name in ("jobs.json", "executions.db"):
            (self.m.root / "cron" / name).write_text("{ broken" * 100)
        self.assertEqual(self.jobs(), {"news": (1, 0, 2)})
        self.assertRegex(" ".join(self.document_checked("cron")["notes"]), "jobs.json.*executions.db")

    def test_jobs_of_one_name_are_told_apart(self):
        for job in ("aaa", "bbb"):
            self.h.run_job(job, noon(1))
        self.h.write_jobs(aaa="Daily news", bbb="Daily news")
        self.assertRegex(self.text_checked("cron"), r"Daily news \(aaa\).*Daily news \(bbb\)")
        self.assertIn("2 cron jobs match", self.document_checked("cron", "daily", "news", code=2)["error"])
        self.assertEqual(self.document_checked("cron", "b")["job"], "bbb")

    def test_failures_are_unknown_without_hermes_record_of_the_runs(self):
        self.h.run_job("news", noon(1), status=None)
        self.assertIn("news 1 - ~$0.0100", self.text_checked("cron"))
        self.assertIn("how they ended is not known", self.text_checked("cron", "news"))

    def test_a_servers_jobs_have_their_own_names_and_failures(self):
        server = self.m.server()
        there = server.hermes("bots")
        for hermes, name, status in ((self.h, "Here", "completed"), (there, "There", "failed")):
            hermes.run_job("news", noon(1) + len(name) * 100, status=status)
            hermes.write_jobs(news=name)
        self.m.run_checked("--import", server.export_as("vps", self.m.home / "export"))
        rows = [self.rows_checked("cron", "--profile", profile)["news"] for profile in ("default", "vps/bots")]
        shown = [(row["name"], row["runs"], row["failures"], row["last_status"]) for row in rows]
        self.assertEqual(shown, [("Here", 1, 0, "completed"), ("There", 1, 1, "failed")])
