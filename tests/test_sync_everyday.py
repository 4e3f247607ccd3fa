"""Everyday use of the script, and the rows that it writes."""

import json
import re
import shutil
import sqlite3
from pathlib import Path

from sync_world import ScriptTest
from world import OURS, PROJECT, SECRET, noon, used


class Everyday(ScriptTest):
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

    def test_an_idle_sync_does_not_write_the_ledger(self):
        used(self.m)
        before = self.m.ledger.read_bytes()
        for args in ([], ["--check"], ["--report"], ["--adopt", "--dry-run"], ["--reprice", "--dry-run"]):
            self.m.run_checked(*args)
        self.assertEqual(self.m.ledger.read_bytes(), before)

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
