"""A made-up home folder with Hermes' and CC Switch's databases, for the demo and the benchmark."""

from __future__ import annotations

import json
import os
import random
import sqlite3
import sys
import time
from contextlib import closing
from pathlib import Path
from typing import Sequence

DAY = 86400
COUNTERS = (
    "api_call_count", "input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "estimated_cost_usd",
)  # fmt: skip
ADD = ", ".join(f"{name} = {name} + excluded.{name}" for name in COUNTERS)
COUNTER_COLUMNS = ", ".join(f"{name} {'REAL' if name.endswith('usd') else 'INTEGER'}" for name in COUNTERS)
HERMES_TABLES = f"""
CREATE TABLE sessions (id TEXT PRIMARY KEY, source TEXT, model TEXT, system_prompt TEXT, started_at REAL,
    {COUNTER_COLUMNS});
CREATE TABLE session_model_usage (session_id TEXT, model TEXT, billing_provider TEXT, billing_base_url TEXT,
    billing_mode TEXT, task TEXT, {COUNTER_COLUMNS}, reasoning_tokens INTEGER, actual_cost_usd REAL, first_seen REAL,
    last_seen REAL, PRIMARY KEY (session_id, model, billing_provider, billing_base_url, billing_mode, task));
CREATE TABLE messages (id INTEGER PRIMARY KEY AUTOINCREMENT, session_id TEXT, role TEXT, content TEXT,
    tool_name TEXT, timestamp REAL);
CREATE INDEX messages_by_session ON messages (session_id, timestamp);
"""
TOKENS = "input_tokens, output_tokens, cache_read_tokens, cache_creation_tokens"
INDEXES = (
    "provider_id, app_type", "created_at", "model", "session_id", "status_code", "app_type, created_at DESC",
    "app_type, data_source, input_tokens, output_tokens, cache_read_tokens, created_at, cache_creation_tokens",
)  # fmt: skip
DASHBOARD_TABLES = f"""
PRAGMA auto_vacuum = INCREMENTAL;
CREATE TABLE proxy_request_logs (request_id TEXT PRIMARY KEY, provider_id, app_type, model, request_model,
    pricing_model, {TOKENS}, input_token_semantics, input_cost_usd, output_cost_usd, cache_read_cost_usd,
    cache_creation_cost_usd, total_cost_usd, latency_ms, status_code, session_id, provider_type, is_streaming,
    cost_multiplier, created_at, data_source);
CREATE TABLE usage_daily_rollups (date, app_type, provider_id, model, request_count, {TOKENS}, total_cost_usd);
CREATE INDEX rollups_by_day ON usage_daily_rollups (date);
{"".join(f"CREATE INDEX logs_{number} ON proxy_request_logs ({on});" for number, on in enumerate(INDEXES))}
"""
# Made-up dollars per million input tokens.
MODELS = {"deepseek/deepseek-v4-flash": 0.2, "anthropic/claude-sonnet-4.5": 3.0, "gpt-5.5": 5.0, "glm-5.2": 1.4}
JOBS = ("morning briefing", "inbox triage", "price watch", "每日总结", "repo digest")


class Sample:
    def __init__(self, home: Path, profiles: Sequence[str], seed: int = 1, journal: str = "WAL") -> None:
        self.dice, self.calls = random.Random(seed), 0
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(("HERMES", "CC_SWITCH"))}
        self.env.update(dict.fromkeys(("HOME", "USERPROFILE", "LOCALAPPDATA", "APPDATA", "XDG_DATA_HOME"), str(home)))
        self.env["HERMES_USAGE_SYNC_HOME"] = str(home / "state")
        self.home, self.dashboard, self.ledger = home, home / ".cc-switch/cc-switch.db", home / "state/sync-state.db"
        root = home / ("hermes" if sys.platform == "win32" else ".hermes")
        self.profiles = [(root if name == "default" else root / "profiles" / name) / "state.db" for name in profiles]
        run_script(self.dashboard, DASHBOARD_TABLES)
        for path in self.profiles:
            run_script(path, f"PRAGMA journal_mode = {journal}; {HERMES_TABLES}")

    def spend(self, db: sqlite3.Connection, session: str, model: str, times: Sequence[float], task: str = "") -> None:
        """Records calls as Hermes does: sums in two tables, and messages for the main loop only."""
        fresh, output, cached = (len(times) * self.dice.randint(most // 9, most) for most in (9000, 1500, 60_000))
        spent = len(times), fresh, output, cached, 0, (fresh + 4 * output + cached / 10) * MODELS[model] / 1e6
        db.execute(
            "INSERT INTO session_model_usage VALUES (?, ?, 'openrouter', 'https://llm.example/v1', '', ?, ?, ?, ?, ?,"
            " ?, ?, 0, 0, ?, ?) ON CONFLICT (session_id, model, billing_provider, billing_base_url, billing_mode, task)"
            f" DO UPDATE SET {ADD}, last_seen = excluded.last_seen",
            (session, model, task, *spent, times[0], times[-1]),
        )
        self.calls += len(times)
        if not task:
            source = "cron" if session.startswith("cron_") else self.dice.choice(("cli", "telegram"))
            db.execute(
                f"INSERT INTO sessions VALUES ({', '.join('?' * 11)}) ON CONFLICT (id) DO UPDATE SET {ADD}",
                (session, source, model, "p" * 20_000, times[0] - 1, *spent),
            )
            messages = [(session, role, "m" * 300, at) for at in times for role in ("user", "assistant")]
            db.executemany("INSERT INTO messages VALUES (NULL, ?, ?, ?, NULL, ?)", messages)

    def add_history(self, sessions: int, days: float, jobs: int = len(JOBS)) -> None:
        """Mostly short cron runs, and chats of which some last for days."""
        dice, now, models = self.dice, time.time(), list(MODELS)
        for place, path in enumerate(self.profiles):
            ids = [f"{place * jobs + job + 1:012x}" for job in range(jobs)]
            named = [{"id": job, "name": JOBS[(place + n) % len(JOBS)]} for n, job in enumerate(ids)]
            (path.parent / "cron").mkdir(exist_ok=True)
            (path.parent / "cron/jobs.json").write_text(json.dumps({"jobs": named}))
            starts = {int(now - dice.uniform(0.01, days) * DAY) for _ in range(sessions // len(self.profiles))}
            with closing(sqlite3.connect(path)) as db, db:
                for start in sorted(starts):
                    job, count = dice.randrange(jobs) if dice.random() < 0.7 else None, dice.randint(1, 11)
                    pace = min(dice.choice((20, 300, 20_000)) if job is None else 10, (now - start) / (count + 2))
                    times = [start + (call + 1) * pace for call in range(count)]
                    stamp = time.strftime("%Y%m%d_%H%M%S", time.gmtime(start))
                    session = f"{stamp}_{dice.getrandbits(24):06x}" if job is None else f"cron_{ids[job]}_{stamp}"
                    self.spend(db, session, dice.choice(models) if job is None else models[job % len(models)], times)
                    self.spend(db, session, models[0], times[:1], "title_generation")
                    self.spend(db, session, models[0], times[-1:], "compression")

    def chat(self, count: int, seconds: float = 0.001) -> None:
        """Calls in each profile's running chat, ending now."""
        for place, path in enumerate(self.profiles):
            times = [time.time() - seconds * back / count for back in range(count, 0, -1)]
            with closing(sqlite3.connect(path)) as db, db:
                self.spend(db, f"chat-{place}", "glm-5.2", times)

    def roll_up(self) -> None:
        """What CC Switch does to rows that are over 30 days old."""
        old = "FROM proxy_request_logs WHERE created_at < strftime('%s', 'now', '-30 days', 'start of day') + 0"
        sums = ", ".join(f"SUM({name})" for name in (*TOKENS.split(", "), "total_cost_usd"))
        day = "date(created_at, 'unixepoch', 'localtime'), app_type, provider_id, model"
        run_script(
            self.dashboard,
            f"BEGIN; INSERT INTO usage_daily_rollups SELECT {day}, COUNT(*), {sums} {old} GROUP BY 1, 2, 3, 4;"
            f" DELETE {old}; COMMIT",
        )


def run_script(path: Path, script: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)
