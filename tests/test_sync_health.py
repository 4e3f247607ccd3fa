"""What --check and --report say."""

import json
import shutil
import sqlite3
import time
from contextlib import closing, contextmanager
from unittest import mock

from sync_world import ScriptTest, accounts_of
from world import DAY, OURS, TOKENS, UNKNOWN, noon, used

import hermes_usage_sync


class Health(ScriptTest):
    def test_the_report_walks_from_hermes_to_the_dashboard(self):
        m, h = self.m, used(self.m)
        h.delete("old")
        shutil.copytree(m.root, m.home / "copy")
        (m.root / "profiles").mkdir()
        (m.home / "copy").rename(m.root / "profiles/copy")
        h.call("free", 2, provider="openai-codex")
        m.run_checked()
        h.call("waiting", 3)
        report = m.json_checked("--report")
        steps = {name: step["calls"] for name, step in report["differences"].items()}
        self.assertEqual(steps, {"copies": -5, "pruned": 10, "pending": -3, "priced": 0})
        for key in (*TOKENS, "cost_usd"):
            walked = report["hermes"][key] + sum(step[key] for step in report["differences"].values())
            self.assertAlmostEqual(walked, report["ccSwitch"][key])
        lines = m.run_checked("--report").stdout.splitlines()
        self.assertTrue(lines[0].startswith("Reconciled") and max(map(len, lines)) <= 80, lines)

    def test_the_report_notices_edited_rows(self):
        m = self.m
        used(m)
        m.dashboard.sql(f"UPDATE proxy_request_logs SET total_cost_usd = '9' WHERE {OURS}")
        self.assertIn("--reprice", m.json_checked("--report", code=42)["problems"][0])
        m.sync_checked("--reprice")
        m.dashboard.sql(f"UPDATE proxy_request_logs SET input_tokens = 9 WHERE {OURS}")
        self.assertIn("--purge", m.json_checked("--report", code=42)["problems"][0])

    def test_check_complains_about_a_quiet_or_failing_schedule(self):
        m = self.m
        used(m)

        def problems(*runs):
            lines = [
                time.strftime("%Y-%m-%d %H:%M:%S ", time.localtime(time.time() - ago)) + text for ago, text in runs
            ]
            (m.state / "sync.log").write_text("\n".join(lines))
            return " ".join(m.perform_checked("--check").document["problems"])

        self.assertEqual(problems((7200, "inserted=0"), (60, "exit=30 error=busy")), "")
        self.assertIn("quiet", problems((2 * 86400, "inserted=0")))
        self.assertIn("error=busy", problems(*[(60, "exit=30 error=busy")] * 3))

    def assert_problems(self, *words, args=()):
        """--check and the views see the same problems: one for each of these words."""
        problems = self.m.json_checked("--check", *args, code=42 if words else 0)["problems"]
        self.assertEqual(len(problems), len(words), problems)
        for word, problem in zip(words, problems):
            self.assertIn(word, problem)
        with accounts_of(self.m, *args) as accounts:
            self.assertEqual(list(accounts.health().problems), problems)

    def test_the_views_see_a_failing_or_stopped_schedule_as_check_does(self):
        m = self.m
        used(m)
        self.assert_problems()
        stamp = time.strftime("%Y-%m-%d %H:%M:%S")
        (m.state / "sync.log").write_text(f"{stamp} exit=10 error=no route to vps\n" * 3)
        self.assert_problems("no route to vps")
        (m.state / "sync.log").unlink()
        (m.state / "schedule.json").write_text(json.dumps({"every": 15, "since": noon(21)}))
        self.assert_problems("schedule")

    def test_check_without_a_schedule_gives_the_command(self):
        m = self.m
        used(m)
        self.assertRegex(" ".join(m.json_checked("--check")["notes"]), r"install(\.py)?\"? (schedule|setup)")
        (m.state / "schedule.json").write_text(json.dumps({"every": 15, "since": time.time()}))
        self.assertNotIn("install", " ".join(m.json_checked("--check")["notes"]))

    def test_an_old_import_is_a_problem_while_it_is_given(self):
        m, vps, export = self.m, self.m.server(), self.m.home / "export"
        used(m)
        vps.hermes().call("there", 3, at=noon(31))
        vps.export_as("far-away", export, at=time.time() - 2.1 * DAY)
        self.assert_problems("far-away", args=("--import", export))
        m.sync_checked("--import", export)
        self.assert_problems("far-away")
        m.sync_checked()
        self.assert_problems()
        m.sync_checked("--import", vps.export_as("far-away", export, at=time.time() - 1.9 * DAY))
        self.assert_problems()

    def test_check_lists_every_known_source_with_the_time_of_its_data(self):
        m, vps, made = self.m, self.m.server(), noon(30)
        vps.hermes().call("there", 3, at=noon(31))
        m.run_checked("--check", code=10)
        m.sync_checked("--import", vps.export_as("far-away", m.home / "export", at=made))
        m.server("near").hermes().call("near")
        m.sync_checked("--import", m.server("near").export_as("near", m.home / "export"))
        said = m.run_checked("--check").stdout
        self.assertRegex(said, "(?s)far-away.*" + time.strftime("%Y-%m-%d", time.localtime(made)))
        m.hermes().call("here")
        self.assertEqual(len(m.json_checked("--check")["sources"]), 3)
        with accounts_of(m) as accounts:
            ages = {source.host: round((time.time() - source.data_at) / 60) for source in accounts.health().sources}
        self.assertEqual(ages, {"": 0, "near": 0, "far-away": round((time.time() - made) / 60)})

    def test_looking_never_waits_for_a_sync(self):
        m = self.m
        used(m).call("new", 2)
        m.in_process = False  # so that a wait ends
        with closing(sqlite3.connect(str(m.ledger), isolation_level=None)) as sync:
            sync.execute("BEGIN IMMEDIATE")
            self.assertEqual(m.json_checked("--check")["pending"], 2)
            self.assertEqual(m.json_checked("--dry-run")["planned"], 2)
            self.assert_reconciled()
            with accounts_of(m) as accounts:
                self.assertEqual(
                    (accounts.ledger.save, accounts.ledger.value("SELECT SUM(calls) FROM entries")), (False, 17)
                )
        m.sync_checked()

    @contextmanager
    def overtaken(self):
        """A sync has the ledger when the command starts, and has delivered when that looks at the dashboard."""
        m, prepare = self.m, hermes_usage_sync.Run.prepare

        def after_the_sync(run):
            sync.execute("ROLLBACK")
            m.sync_checked(script="hermes_usage_sync.py")  # in a process of its own
            prepare(run)

        m.hermes().call("new", 2)
        with closing(sqlite3.connect(str(m.ledger), isolation_level=None)) as sync:
            sync.execute("BEGIN IMMEDIATE")
            with mock.patch("hermes_usage_sync.Run.prepare", after_the_sync):
                yield

    def test_a_sync_that_overtakes_a_look_is_not_taken_for_a_lost_ledger(self):
        used(self.m)
        for args, code in ((["--check"], 0), (["--report"], 30), (["--dry-run"], 30), (["--reprice", "--dry-run"], 30)):
            with self.subTest(args), self.overtaken():
                said = str(self.m.json_checked(*args, code=code))
                self.assertIn("A sync is running", said)
                self.assertNotIn("--adopt", said)
        with self.overtaken():
            self.assertRegex(self.m.run_checked("--check").stdout, "^No problem so far")

    def test_the_first_sync_says_where_to_look_and_what_has_no_price(self):
        m = self.m
        m.hermes().call("a", model="my-own-model", **UNKNOWN)
        said = " ".join(m.run_checked().stdout.split())
        for words in ("All Sources > _hermes_session", "today", "my-own-model", "prices"):
            self.assertIn(words, said)
        m.hermes().call("a")
        self.assertNotIn("All Sources", m.run_checked().stdout)
