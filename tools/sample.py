"""A made-up home folder with Hermes' and CC Switch's files, for the demo and the benchmark."""

from __future__ import annotations

import json
import os
import random
import sqlite3
import sys
import time
from contextlib import closing
from pathlib import Path
from typing import NamedTuple, Sequence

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
    "app_type, COALESCE(data_source, 'proxy'), input_tokens, output_tokens, cache_read_tokens, created_at,"
    " cache_creation_tokens",
)  # fmt: skip
DASHBOARD_TABLES = f"""
PRAGMA auto_vacuum = INCREMENTAL;
CREATE TABLE proxy_request_logs (request_id TEXT PRIMARY KEY, provider_id, app_type, model, request_model,
    pricing_model, {TOKENS}, input_token_semantics, input_cost_usd, output_cost_usd, cache_read_cost_usd,
    cache_creation_cost_usd, total_cost_usd, latency_ms, status_code, session_id, provider_type, is_streaming,
    cost_multiplier, created_at, data_source, first_token_ms, duration_ms, error_message);
CREATE TABLE usage_daily_rollups (date, app_type, provider_id, model, request_count, {TOKENS}, total_cost_usd);
CREATE INDEX rollups_by_day ON usage_daily_rollups (date);
{"".join(f"CREATE INDEX logs_{number} ON proxy_request_logs ({on});" for number, on in enumerate(INDEXES))}
"""
JOBS = (
    "morning briefing",
    "inbox triage",
    "price watch",
    "每日总结",
    "repo digest",
    "standup",
    "code review",
    "papers",
)
LOG_NAMES = ("agent.log", "agent.log.1", "agent.log.2", "agent.log.3")
LOG_BYTES, LOGGED_CALLS = 5 * 2**20, 8000  # the size at which Hermes rotates its log, and what its four files hold
OTHER_MODELS = 5000  # in the catalogue


class Model(NamedTuple):
    name: str
    rate: float  # made-up dollars per million input tokens
    provider: str = "openrouter"
    url: str = "https://openrouter.ai/api/v1"


CHEAP, DEAR = Model("deepseek/deepseek-v4-flash", 0.2), Model("openai/gpt-5.5", 5.0)
ON_A_PLAN = Model("glm-5.2", 1.4, "zai", "https://api.z.ai/api/coding/paas/v4")
MODELS = (CHEAP, Model("anthropic/claude-sonnet-4.5", 3.0), DEAR, ON_A_PLAN)


class Call(NamedTuple):
    at: float
    fresh: int
    output: int
    cached: int


class LogLine(NamedTuple):
    at: float
    level: str
    session: str
    message: str

    def among_others(self) -> str:
        """With the 2 kB that Hermes logs about other things for each call."""
        moment = f"{time.strftime('%Y-%m-%d %H:%M:%S', time.localtime(self.at))},{int(self.at % 1 * 1000):03}"
        other = f"{moment} INFO [{self.session}] agent.tool_executor: {'t' * 100}\n"
        return other * 12 + f"{moment} {self.level} [{self.session}] agent.conversation_loop: {self.message}\n"


def call_message(number: int, model: Model, call: Call) -> str:
    prompt = call.fresh + call.cached
    return (
        f"API call #{number}: model={model.name} provider={model.provider} in={prompt} out={call.output}"
        f" total={prompt + call.output} latency={1 + call.output / 150:.1f}s"
        f" cache={call.cached}/{prompt} ({call.cached / prompt:.0%})"
    )


def catalogue_entry(name: str, rate: float) -> dict[str, object]:
    cost = {"input": rate, "output": rate * 4, "cache_read": rate / 10}
    kinds = {"input": ["text", "image"], "output": ["text"]}
    return {"id": name, "cost": cost, "modalities": kinds, "limit": {"context": 200_000}, "about": "a" * 300}


def job_id(place: int, job: int) -> str:
    """Of the job with that number in the profile at that place."""
    return f"a41f09c2{place:02x}{job:02x}"


def stamp_of(moment: float) -> str:
    return time.strftime("%Y%m%d_%H%M%S", time.gmtime(moment))


class Sample:
    def __init__(self, home: Path, profiles: Sequence[str], seed: int = 1, journal: str = "WAL") -> None:
        self.dice, self.calls = random.Random(seed), 0
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(("HERMES", "CC_SWITCH"))}
        self.env.update(dict.fromkeys(("HOME", "USERPROFILE", "LOCALAPPDATA", "APPDATA", "XDG_DATA_HOME"), str(home)))
        self.env["HERMES_USAGE_SYNC_HOME"] = str(home / "state")
        self.home, self.dashboard, self.ledger = home, home / ".cc-switch/cc-switch.db", home / "state/sync-state.db"
        self.root = home / ("hermes" if sys.platform == "win32" else ".hermes")
        folders = [self.root if name == "default" else self.root / "profiles" / name for name in profiles]
        self.profiles = [folder / "state.db" for folder in folders]
        self.unlogged: list[list[LogLine]] = [[] for _ in profiles]
        run_script(self.dashboard, DASHBOARD_TABLES)
        for path in self.profiles:
            run_script(path, f"PRAGMA journal_mode = {journal}; {HERMES_TABLES}")

    def count(self, db: sqlite3.Connection, session: str, model: Model, calls: Sequence[Call], task: str = "") -> None:
        """Records calls as Hermes does: sums in two tables, and messages for the main loop only."""
        times, *tokens = zip(*calls)
        fresh, output, cached = map(sum, tokens)
        spent = len(calls), fresh, output, cached, 0, (fresh + 4 * output + cached / 10) * model.rate / 1e6
        db.execute(
            "INSERT INTO session_model_usage VALUES (?, ?, ?, ?, '', ?, ?, ?, ?, ?, ?, ?, 0, 0, ?, ?)"
            " ON CONFLICT (session_id, model, billing_provider, billing_base_url, billing_mode, task)"
            f" DO UPDATE SET {ADD}, last_seen = excluded.last_seen",
            (session, model.name, model.provider, model.url, task, *spent, times[0], times[-1]),
        )
        self.calls += len(calls)
        if not task:
            source = "cron" if session.startswith("cron_") else self.dice.choice(("cli", "telegram"))
            db.execute(
                f"INSERT INTO sessions VALUES ({', '.join('?' * 11)}) ON CONFLICT (id) DO UPDATE SET {ADD}",
                (session, source, model.name, "p" * 20_000, times[0] - 1, *spent),
            )
            messages = [(session, role, "m" * 300, at) for at in times for role in ("user", "assistant")]
            db.executemany("INSERT INTO messages VALUES (NULL, ?, ?, ?, NULL, ?)", messages)

    def call_at(self, moment: float) -> Call:
        return Call(moment, *(self.dice.randint(most // 9, most) for most in (9000, 1500, 60_000)))

    def converse(self, db: sqlite3.Connection, place: int, session: str, model: Model, times: Sequence[float]) -> None:
        """Main-loop calls in the profile at that place. They reach its log with the next `write_logs`."""
        calls = [self.call_at(moment) for moment in times]
        self.count(db, session, model, calls)
        for number, call in enumerate(calls, 1):
            self.unlogged[place].append(LogLine(call.at, "INFO", session, call_message(number, model, call)))

    def add_session(self, db: sqlite3.Connection, place: int, start: int, jobs: int) -> None:
        """Mostly a short cron run, or else a chat that may last for days."""
        if self.dice.random() < 0.7:
            job = self.dice.randrange(jobs)
            session, model, pace = f"cron_{job_id(place, job)}_{stamp_of(start)}", MODELS[job % len(MODELS)], 10
        else:
            session = f"{stamp_of(start)}_{self.dice.getrandbits(24):06x}"
            model, pace = self.dice.choice(MODELS), self.dice.choice((20, 300, 20_000))
        count = self.dice.randint(1, 11)
        gap = min(pace, (time.time() - start) / (count + 2))
        times = [start + (call + 1) * gap for call in range(count)]
        self.converse(db, place, session, model, times)
        self.count(db, session, CHEAP, [self.call_at(times[0])], "title_generation")
        self.count(db, session, CHEAP, [self.call_at(times[-1])], "compression")

    def add_history(self, sessions: int, days: float, jobs: int = len(MODELS)) -> None:
        now = time.time()
        for place, path in enumerate(self.profiles):
            named = [{"id": job_id(place, job), "name": JOBS[(place * jobs + job) % len(JOBS)]} for job in range(jobs)]
            (path.parent / "cron").mkdir(exist_ok=True)
            (path.parent / "cron/jobs.json").write_text(json.dumps({"jobs": named}))
            starts = {int(now - self.dice.uniform(0.01, days) * DAY) for _ in range(sessions // len(self.profiles))}
            with closing(sqlite3.connect(path)) as db, db:
                for start in sorted(starts):
                    self.add_session(db, place, start, jobs)

    def chat(self, count: int, seconds: float = 0.01) -> None:
        """Calls in each profile's running chat, ending now."""
        for place, path in enumerate(self.profiles):
            times = [time.time() - seconds * back / count for back in range(count, 0, -1)]
            with closing(sqlite3.connect(path)) as db, db:
                self.converse(db, place, f"chat-{place}", MODELS[-1 - place % len(MODELS)], times)
        self.write_logs()

    def run_away(self, count: int) -> None:
        """A job of the first profile gets stuck in a loop, which ends now."""
        times = [time.time() - back / 1000 for back in range(count, 0, -1)]
        session = f"cron_{job_id(0, MODELS.index(DEAR))}_{stamp_of(times[0])}"
        with closing(sqlite3.connect(self.profiles[0])) as db, db:
            self.converse(db, 0, session, DEAR, times)
        self.write_logs()

    def fail(self) -> None:
        """The provider turns down a request of the first profile's chat."""
        message = (
            f"API call failed (attempt 1/3) error_type=RateLimitError thread=MainThread:1 provider={ON_A_PLAN.provider}"
            f" base_url={ON_A_PLAN.url} model={ON_A_PLAN.name} summary=HTTP 429: Too many requests"
        )
        self.unlogged[0].append(LogLine(time.time(), "WARNING", "chat-0", message))
        self.write_logs()

    def write_logs(self) -> None:
        for path, lines in zip(self.profiles, self.unlogged):
            log = path.parent / "logs" / LOG_NAMES[0]
            log.parent.mkdir(exist_ok=True)
            for line in sorted(lines)[-LOGGED_CALLS:]:
                with open(log, "a", encoding="utf-8") as file:
                    file.write(line.among_others())
                if log.stat().st_size > LOG_BYTES:
                    rotate(log)
            lines.clear()

    def write_catalogue(self, factor: float = 1) -> None:
        """Hermes' copy of models.dev, at its real size, with the rates of our models multiplied by `factor`."""
        models: dict[str, dict[str, object]] = {}
        for number in range(OTHER_MODELS):
            name = f"model-{number}"
            models.setdefault(f"provider-{number % 130}", {})[name] = catalogue_entry(name, 1)
        for model in MODELS:
            models.setdefault(model.provider, {})[model.name] = catalogue_entry(model.name, model.rate * factor)
        catalogue: dict[str, dict[str, object]] = {provider: {"models": models[provider]} for provider in models}
        catalogue[CHEAP.provider]["api"] = CHEAP.url
        (self.root / "models_dev_cache.json").write_text(json.dumps(catalogue))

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


def rotate(log: Path) -> None:
    files = [log.with_name(name) for name in LOG_NAMES]
    for newer, older in reversed(list(zip(files, files[1:]))):
        if newer.exists():
            newer.replace(older)
    log.touch()


def run_script(path: Path, script: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)
