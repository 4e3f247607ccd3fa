"""Everyday use of the script, as a user runs it."""

import io
import json
import re
import shutil
import sqlite3
import time
from contextlib import closing, redirect_stderr
from pathlib import Path

from world import (
    MILLION,
    OURS,
    PROJECT,
    SECRET,
    TOKENS,
    Dashboard,
    MachineTest,
    noon,
    price,
    used,
)

import hermes_usage_sync


class Sync(MachineTest):
    def test_ordinary_use(self):
        m = self.m
        h, work = m.hermes(), m.hermes("work", journal="DELETE")
        h.call("a", 3)
        h.call("a", 2, model="qwen3:8b")
        h.call("a", task="title_generation", model="gpt-5-mini")
        work.call("b", 4)
        m.sync_checked()
        h.call("a", 7, tokens=(11, 13, 17, 19), cost=0.0000001)
        h.call("a", 2, tokens=(1, 1, 1, 1), cost=0.0000001)
        work.call("c")
        m.sync_checked()
        assert m.json_checked("--report")["reconciled"] is True
        m.run_checked("--check")
        assert SECRET.encode() not in m.ledger.read_bytes() + m.dashboard.path.read_bytes()

    def test_the_script_works_alone(self):
        m = self.m
        m.hermes().call("a", 3)
        m.sync_checked(script=shutil.copy(PROJECT / "hermes_usage_sync.py", m.home))

    def test_rows_follow_cc_switch_conventions(self):
        m = self.m
        m.hermes().call("a", 3, tokens=(3, 0, 0, 0), cost=1e-7)
        m.sync_checked()
        with m.dashboard.open() as db:
            db.row_factory = sqlite3.Row
            rows = [dict(row) for row in db.execute(f"SELECT * FROM proxy_request_logs WHERE {OURS}")]
        fixed = dict(
            provider_type="hermes_session",
            data_source="hermes_session",
            request_model="glm-5.2",
            pricing_model="glm-5.2",
            input_token_semantics=2,
            latency_ms=0,
            first_token_ms=None,
            duration_ms=None,
            status_code=200,
            session_id="a",
        )
        for row in rows:
            assert {key: row[key] for key in fixed} == fixed and row["request_id"].startswith("hermes_session:"), row
            assert all(type(row[key]) is int for key in row if key.endswith(("_tokens", "_at"))), row
            assert all(re.fullmatch(r"\d+(\.\d+)?", row[key]) for key in row if key.endswith("_cost_usd")), row

    def test_idle_and_read_only_runs_write_nothing(self):
        m = self.m
        h = m.hermes(journal="DELETE")
        h.call("a", 3)
        schema, before = m.dashboard.sql("SELECT * FROM sqlite_master"), (h.fingerprint(), m.dashboard.fingerprint())
        for args in (["--check"], ["--report"], ["--dry-run", "-v"], ["--dry-run", "--register-provider"]):
            m.run_checked(*args)
        assert m.json_checked("--dry-run")["planned"] == 3
        assert before == (h.fingerprint(), m.dashboard.fingerprint()) and not m.ledger.exists()
        m.sync_checked()
        after = m.dashboard.fingerprint()
        m.sync_checked()
        m.run_checked("--purge", "--dry-run")
        m.run_checked("--purge", "--check", code=2)
        assert (h.fingerprint(), m.dashboard.fingerprint()) == (before[0], after)
        assert schema == m.dashboard.sql("SELECT * FROM sqlite_master")

    def test_a_long_session_lands_on_its_own_days(self):
        m = self.m
        h = m.hermes()
        for days, calls in ((40, 7), (39, 1), (12, 30), (3, 2)):
            h.call("chat", calls, at=noon(days), every=60)
        m.sync_checked()
        h.call("chat", 4, at=noon(2))
        h.call("chat", 5, at=noon(1), model="gpt-5")
        h.call("chat", 3)
        m.sync_checked()

    def test_usage_still_in_the_wal_counts(self):
        m = self.m
        h = m.hermes()
        with closing(sqlite3.connect(str(h.path))) as gateway:
            gateway.execute("SELECT * FROM sessions").fetchall()
            for _ in range(3):
                h.call("a", 2)
                m.sync_checked()

    def test_every_hermes_shape_is_read(self):
        m = self.m
        for shape in ("current", "no-task", "sessions-only", "usage-only"):
            h = m.hermes(shape, shape=shape)
            h.call(shape, 3)
            m.sync_checked()
            h.call(shape, 2)
            m.sync_checked()
        (m.root / "profiles/unused").mkdir()
        m.sync_checked()

    def test_upgrading_hermes_adds_nothing(self):
        m = self.m
        early, h = m.hermes("early", shape="sessions-only"), m.hermes(shape="sessions-only")
        early.call("chat", 2, at=noon(9))
        early.call("chat", 3, at=noon(4))
        early.migrate()
        h.call("a", 5)
        m.sync_checked()
        h.migrate()
        m.sync_checked()
        h.call("a", 2)
        h.call("a", 1, task="vision")
        m.sync_checked()
        h.call("a", 3, usage_row=False)
        h.call("imported", 2, usage_row=False)
        m.sync_checked()
        h.sql("UPDATE sessions SET model = 'gpt-5' WHERE id = 'a'")
        h.migrate()
        m.sync_checked()

    def test_old_and_new_dashboards(self):
        m = self.m
        h = m.hermes()
        h.call("a", 3)
        m.dashboard.sql("ALTER TABLE proxy_request_logs DROP COLUMN input_token_semantics")
        m.dashboard.sql("DROP TABLE proxy_config")
        m.dashboard.sql("DROP TABLE model_pricing")
        m.sync_checked()
        m.dashboard.sql("PRAGMA journal_mode = WAL")
        m.dashboard.sql("PRAGMA user_version = 99")
        m.dashboard.sql("ALTER TABLE proxy_request_logs ADD COLUMN service_tier TEXT")
        h.call("a", 2)
        m.sync_checked()
        assert m.dashboard.sql("PRAGMA journal_mode") == [("wal",)]

    def test_finds_moved_databases(self):
        m = self.m
        m.root = m.home / "数据 #1 50%" / "agent"
        m.hermes().call("a", 2)
        m.hermes("work").call("b", 3)
        m.dashboard = Dashboard(m.home / "云 drive" / "cc-switch.db")
        m.tauri.mkdir(parents=True)
        (m.tauri / "app_paths.json").write_text(
            json.dumps({"app_config_dir_override": "~/云 drive"}, ensure_ascii=False), "utf-8"
        )
        m.sync_checked(HERMES_HOME=str(m.root / "profiles/work"))
        m.hermes().call("a")
        (m.home / ".cc-switch/settings.json").write_text(json.dumps({"hermesConfigDir": str(m.root)}), "utf-8-sig")
        m.sync_checked()
        m.run_checked("--check", PYTHONIOENCODING="cp1252")

    def test_runs_inside_a_profiles_cron_job(self):
        m = self.m
        m.hermes().call("a", 2)
        m.hermes("work").call("b", 3)
        fake = m.root / "profiles/work/home"
        fake.mkdir()
        m.sync_checked(HERMES_HOME=str(fake.parent), HOME=str(fake), HERMES_REAL_HOME=str(m.home))
        m.sync_checked()

    def test_missing_and_wrong_files_have_their_exit_codes(self):
        m = self.m
        assert m.json_checked(code=10)["code"] == 10
        m.hermes().call("a")
        m.run_checked("--cc-switch-db", m.home / "absent.db", code=20)
        assert not (m.home / "absent.db").exists()
        m.run_checked("--cc-switch-db", m.hermes().path, code=21)
        m.run_checked("--hermes-db", m.dashboard.path, code=11)
        (m.home / "text.db").write_text("not a database " * 100)
        m.run_checked("--cc-switch-db", m.home / "text.db", code=21)
        m.sync_checked()

    def test_a_corrupt_profile_does_not_stop_the_rest(self):
        m = self.m
        m.hermes().call("a", 3)
        m.hermes("broken").path.write_bytes(b"garbage " * 1000)
        m.hermes("zoo").call("b", 2)
        result = m.run_checked(code=11)
        assert "broken" in result.stdout + result.stderr
        m.assert_agrees()

    def test_garbage_cells_are_named_and_left_out(self):
        m = self.m
        h = m.hermes(shape="usage-only")
        h.call("good", 3)
        for session, cell in (
            ("prose", "input_tokens = 'hello'"),
            ("huge", "api_call_count = 9e15"),
            ("below", "output_tokens = -5"),
        ):
            h.call(session, shown=False)
            h.sql(f"UPDATE session_model_usage SET {cell} WHERE session_id = ?", session)
        for session, cell in (("future", "last_seen = 9e12"), ("undated", "first_seen = NULL, last_seen = NULL")):
            h.call(session)
            h.sql(f"UPDATE session_model_usage SET {cell} WHERE session_id = ?", session)
        m.sync_checked()
        problems = str(m.json_checked("--check", code=42)["problems"])
        assert all(name in problems for name in ("prose", "huge", "below")), problems
        assert m.dashboard.sql("SELECT MAX(created_at) FROM proxy_request_logs")[0][0] <= time.time()

    def test_free_usage_stays_free(self):
        m = self.m
        h = m.hermes()
        h.call(
            "plan", 2, model="gpt-5.5", provider="openai-codex", mode="subscription_included", status="included", cost=0
        )
        h.call("plan", task="compression", model="gpt-5.5", provider="auto", url="https://llm.example/v1/", cost=0)
        h.call("plan", task="title_generation", model="gpt-5.5", provider="", url="", cost=0)
        h.call("free", 2, model="deepseek/deepseek-v4-flash:free", provider="openrouter", cost=0)
        m.sync_checked()
        m.dashboard.backfill_costs()
        m.assert_agrees()

    def test_missing_and_absurd_costs_use_the_price_table(self):
        m = self.m
        h, tokens = m.hermes(), (12_998, 235, 0, 0)
        h.call(
            "none",
            model="anthropic/claude-sonnet-4.5",
            status="unknown",
            tokens=tokens,
            cost=0,
            true_cost=price("claude-sonnet-4-5-20250929", tokens),
        )
        h.call("relay", model="gpt-5", tokens=tokens, cost=555.17, true_cost=price("gpt-5", tokens))
        h.call("rare", model="my-own-model", status="unknown", cost=0)
        m.sync_checked()
        assert "my-own-model" in m.run_checked("--check", code=(0, 42)).stdout

    def test_a_bill_replaces_its_estimate(self):
        m = self.m
        h = m.hermes(shape="usage-only")
        h.call("a", 10, true_cost=0.012)
        m.run_checked()
        h.sql(
            "UPDATE session_model_usage SET actual_cost_usd = 0.12, cost_status = 'actual', last_seen = ?", time.time()
        )
        m.run_checked()
        assert abs(m.dashboard.totals().cost - 0.12) < 1e-6 and m.dashboard.totals()[1:5] == m.expected()[1:5]

    def test_calls_through_the_proxy_count_once(self):
        m = self.m
        h = m.hermes()
        m.dashboard.sql("UPDATE proxy_config SET listen_port = 3088")
        h.call("proxied", 4, url="http://localhost:3088/v1", shown=False)
        h.call("excluded", 2, provider="openai", shown=False)
        h.call("ollama", 3, url="http://127.0.0.1:11434/v1")
        h.call("keyed", 1, url=f"https://user:{SECRET}@relay.example/{SECRET}/v1?key={SECRET}")
        codex = m.hermes("codex")
        codex.path.with_name("config.yaml").write_text(
            f"model:\n  api_key: {SECRET}\n  openai_runtime: codex_app_server\n"
        )
        codex.call("logged-by-codex", 2, provider="openai-codex", cost=0, shown=False)
        m.sync_checked("--exclude-provider", "openai")
        h.call("excluded", 1, provider="openai", shown=False)
        m.sync_checked()
        assert m.json_checked("--report")["reconciled"] is True and SECRET.encode() not in m.ledger.read_bytes()

    def test_one_row_per_growth(self):
        m = self.m
        h = m.hermes()
        h.call("a", 10, at=noon(3))
        h.call("a", 10, at=noon(2))
        m.sync_checked("--rows", "delta", "--status-code", 204, requests=1)
        assert m.dashboard.sql(f"SELECT status_code FROM proxy_request_logs WHERE {OURS}") == [(204,)]
        h.call("a", 3)
        m.sync_checked(requests=2)
        h.call("a", 3)
        m.sync_checked("--rows", "call", requests=5)
        h.call("big", 30, tokens=(1, 1, 200_000_000, 1))
        m.run_checked("--rows", "delta")
        assert m.dashboard.totals()[1:5] == m.expected()[1:5]
        assert m.dashboard.sql("SELECT MAX(cache_read_tokens) FROM proxy_request_logs")[0][0] < 2**32

    def test_a_baseline_acts_once_and_backfill_undoes_it(self):
        m = self.m
        h = m.hermes()
        h.call("before", 10, at=noon(5))
        history = [m.truth.pop() for _ in range(10)]
        m.sync_checked("--first-run", "baseline")
        h.call("before", 2)
        h.call("after", 5)
        m.sync_checked("--first-run", "baseline")
        assert m.json_checked("--report")["reconciled"] is True
        m.truth += history
        m.sync_checked("--backfill")
        m.sync_checked("--backfill")

    def test_purge_takes_only_ours_and_a_sync_restores_it(self):
        m = self.m
        h = used(m)
        neighbours = m.dashboard.totals(f"NOT ({OURS})")
        m.dashboard.rollup()
        h.delete("old")
        m.sync_checked()
        assert "purged" in m.json_checked("--purge")
        assert m.dashboard.totals().requests == 0 and m.dashboard.totals(f"NOT ({OURS})") == neighbours
        m.sync_checked()
        first = Dashboard(str(m.dashboard.path) + ".hermes-usage-sync.bak")
        assert first.totals().requests == 0 and first.sql(
            "SELECT 1 FROM proxy_request_logs WHERE request_id = 'neighbour-45'"
        )

    def test_the_provider_is_opt_in_and_never_live(self):
        m = self.m
        used(m)
        assert m.dashboard.sql("SELECT * FROM providers") == []
        m.sync_checked("--register-provider")
        ((name, meta),) = m.dashboard.sql(
            "SELECT name, meta FROM providers WHERE id = '_hermes_session' AND app_type = 'hermes'"
        )
        assert name == "Hermes Agent" and json.loads(meta)["liveConfigManaged"] is False
        assert (
            m.json_checked("--unregister-provider")["unregistered"] and m.dashboard.sql("SELECT * FROM providers") == []
        )

    def test_json_keeps_its_keys(self):
        m = self.m
        m.hermes().call("a", 3)
        assert set(m.json_checked()) >= set(
            [
                "mode",
                "hermesRows",
                "planned",
                "inserted",
                "duplicates",
                "skipped",
                "resets",
                "dryRun",
                "stateDb",
                "ccSwitchDb",
            ]
        )
        assert set(m.json_checked("--check")) >= set(
            ["hermesDb", "hermesRows", "ccSwitchDb", "ccSwitchRows", "stateDb", "snapshots", "problems"]
        )
        report = m.json_checked("--report")
        assert report["hermes"]["api_call_count"] == 3 and report["hermes"]["sessions"] == 1
        assert all(abs(report["hermes"][key] - report["ccSwitch"][key]) < 1e-6 for key in (*TOKENS, "cost_usd"))

    def test_the_scheduled_run_is_silent_unless_it_fails(self):
        m = self.m
        failed = m.run_checked(script="tools/scheduled_sync.py", code=10)
        assert len(failed.stdout.splitlines()) == 1 and not failed.stderr
        m.hermes().call("a", 3)
        with open(m.state / "sync.log", "a") as log:
            log.write("filler\n" * 200_000)
        done = m.run_checked("--", "--cost-source", "hermes", script="tools/scheduled_sync.py")
        m.assert_agrees()
        lines = (m.state / "sync.log").read_text("utf-8").splitlines()
        assert done.stdout + done.stderr == "" and "inserted=3" in lines[-1] and len(lines) < 50_000

    def test_calls_keep_their_day_in_any_time_zone(self):
        m = self.m
        midnight = noon(5) // 86400 * 86400 - 5.75 * 3600  # in Kathmandu
        m.hermes().call("chat", 9, at=midnight - 50, every=20)
        m.run_checked()
        times = [at for (at,) in m.dashboard.sql(f"SELECT created_at FROM proxy_request_logs WHERE {OURS}")]
        self.assertEqual((len(times), sum(at < midnight for at in times)), (9, 3))

    def test_compaction_copies_do_not_move_calls(self):
        m, h = self.m, self.m.hermes()
        h.call("chat", 4, at=noon(9), every=60)
        for copy in range(4):
            h.sql("INSERT INTO messages VALUES (NULL, 'chat', 'assistant', '', NULL, ?)", noon(5) + copy / 1e5)
        h.call("chat", 2, at=noon(2), every=60)
        m.sync_checked()

    def test_an_auxiliary_call_in_an_old_session_lands_today(self):
        m, h = self.m, self.m.hermes()
        h.call("chat", at=noon(9), task="compression")
        m.sync_checked()
        h.call("chat", 3, task="compression")
        m.sync_checked()

    def test_the_daily_read_finds_what_no_watermark_shows(self):
        m, h = self.m, self.m.hermes()
        h.call("a", 2)
        m.sync_checked()
        h.sql("UPDATE sessions SET api_call_count = 3, input_tokens = input_tokens + 7")
        with closing(sqlite3.connect(str(m.ledger))) as ledger, ledger:
            ledger.execute("UPDATE files SET read_whole_at = read_whole_at - 86400")
        self.assertEqual(m.json_checked()["inserted"], 1)

    def test_an_idle_sync_does_not_write_the_ledger(self):
        used(self.m)
        before = self.m.ledger.read_bytes()
        for args in ([], ["--check"], ["--report"], ["--adopt", "--dry-run"], ["--reprice", "--dry-run"]):
            self.m.run_checked(*args)
        self.assertEqual(self.m.ledger.read_bytes(), before)

    def test_a_late_bill_is_not_added_to_a_list_price(self):
        m, h = self.m, self.m.hermes(shape="usage-only")
        h.call("listed", cost=0, true_cost=price("glm-5.2", (1001, 103, 5007, 53)))
        h.call("unlisted", cost=0, model="rare", true_cost=0.02)
        m.run_checked()
        h.sql("UPDATE session_model_usage SET actual_cost_usd = 0.02")
        m.sync_checked(requests=3)

    def test_a_proxy_that_does_not_log_hides_nothing(self):
        m, h = self.m, self.m.hermes()
        m.dashboard.sql("UPDATE proxy_config SET enable_logging = 0")
        h.call("a", 2, url="http://127.0.0.1:15721/v1")
        m.sync_checked()
        m.dashboard.sql("UPDATE proxy_config SET enable_logging = 1")
        h.call("a", 3, url="http://127.0.0.1:15721/v1", shown=False)
        m.run_checked("--purge")
        m.sync_checked()
        self.assertEqual(m.json_checked("--report")["differences"]["proxy"]["calls"], -3)

    def test_a_purge_applies_a_change_of_excluded_providers(self):
        m, h = self.m, self.m.hermes()
        h.call("a", 2)
        h.call("b", 3, provider="OpenAI")
        m.sync_checked()
        m.run_checked("--purge", "--exclude-provider", "openai")
        self.assertEqual(m.json_checked()["inserted"], 2)
        m.run_checked("--purge", "--exclude-provider", "")
        m.sync_checked()

    def test_a_commented_out_codex_runtime_is_not_in_use(self):
        h = self.m.hermes()
        h.path.with_name("config.yaml").write_text("model:\r\n  # openai_runtime: codex_app_server\r\n", "utf-8-sig")
        h.call("a", 2, provider="openai")
        self.m.sync_checked()

    def test_prose_in_a_billing_column_is_not_kept(self):
        self.m.hermes().call("a", provider=f"so I told him that {SECRET} was the", mode=SECRET, url=SECRET)
        self.m.sync_checked()
        self.assertNotIn(SECRET.encode(), self.m.ledger.read_bytes())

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

    def test_three_dated_backups_are_kept_with_the_original_permissions(self):
        m = self.m
        m.dashboard.path.chmod(0o600)
        used(m)
        backups = []
        for _ in range(4):
            backups.append(Path(m.json_checked("--purge")["backup"]))
            m.sync_checked()
        first = Path(f"{m.dashboard.path}.hermes-usage-sync.bak")
        self.assertEqual(set(m.dashboard.path.parent.iterdir()), {m.dashboard.path, first, *backups[1:]})
        self.assertEqual(
            {path.stat().st_mode for path in (first, m.ledger, backups[-1])}, {m.dashboard.path.stat().st_mode}
        )

    def test_another_database_is_never_taken_for_the_ledger_or_overwritten(self):
        m, h = self.m, self.m.hermes(journal="DELETE")
        h.call("a")
        before = h.fingerprint(), m.dashboard.fingerprint()
        for path in (h.path, m.dashboard.path):
            m.run_checked("--state-db", path, code=42)
            m.run_checked("--export", path, code=2)
        self.assertEqual((h.fingerprint(), m.dashboard.fingerprint()), before)

    def test_a_database_inside_wsl_is_refused(self):
        self.m.hermes().call("a")
        for path in (r"\\wsl$\Ubuntu\home\me\.hermes\state.db", r"\\WSL.localhost\Ubuntu\state.db"):
            self.assertIn("--remote", self.m.json_checked("--hermes-db", path, code=11)["error"])
        self.m.sync_checked(code=11, HERMES_HOME=r"\\wsl$\Ubuntu\home\me\.hermes")

    def test_wrong_options_are_explained(self):
        for args in (["--days", 3], ["--rows", "x"], ["--status-code", "-1"], ["--check", "--register-provider"]):
            self.assertIn("--help", self.m.json_checked(*args, code=2)["error"])

    def test_check_complains_about_a_quiet_or_failing_schedule(self):
        m = self.m
        used(m)

        def problems(*runs):
            lines = [
                time.strftime("%Y-%m-%d %H:%M:%S ", time.localtime(time.time() - ago)) + text for ago, text in runs
            ]
            (m.state / "sync.log").write_text("\n".join(lines))
            return " ".join(m.json_checked("--check", code=(0, 42))["problems"])

        self.assertEqual(problems((7200, "inserted=0"), (60, "exit=30 error=busy")), "")
        self.assertIn("quiet", problems((2 * 86400, "inserted=0")))
        self.assertIn("error=busy", problems(*[(60, "exit=30 error=busy")] * 3))

    def test_a_long_step_shows_progress_on_a_terminal_only(self):
        for on_terminal in (True, False):
            screen = io.StringIO()
            screen.isatty = lambda answer=on_terminal: answer
            with redirect_stderr(screen), hermes_usage_sync.Progress("Writing", 2000) as progress:
                progress.advance(500)
                progress.started -= 2
                progress.advance(500)
            self.assertEqual(screen.getvalue().strip(), "Writing: 1,000 of 2,000" * on_terminal)

    def test_a_view_puts_no_profile_on_the_dashboard_that_the_sync_leaves_out(self):
        m, h, private = self.m, self.m.hermes(), self.m.hermes("private")
        for _ in range(2):
            h.call("a", 2)
            private.call("b", 3)
            m.run_checked(script="tools/hermes_cost")
            self.assertEqual(m.json_checked("--hermes-db", h.path)["inserted"], 2)
        m.run_checked("--purge", "--hermes-db", h.path)
        self.assertEqual(m.json_checked("--hermes-db", h.path)["inserted"], 4)
        self.assertEqual(m.json_checked("--report", "--hermes-db", h.path)["differences"]["unselected"]["calls"], -6)
        self.assertIn("6 calls", m.run_checked("daily", script="tools/hermes_cost").stdout.split("Not under Hermes")[1])
        m.sync_checked()

    def test_cc_switch_prices_an_unpriced_model_once_it_knows_it(self):
        m = self.m
        m.hermes().call("a", 2, model="rare", cost=0, tokens=MILLION, true_cost=7)
        m.run_checked()
        m.dashboard.sql("INSERT INTO model_pricing VALUES ('rare', 'Rare', '7', '0', '0', '0')")
        m.dashboard.backfill_costs()
        m.sync_checked()
        report = m.json_checked("--report")
        self.assertEqual((report["unpriced"], report["differences"]["priced"]["cost_usd"]), ([], 14))
