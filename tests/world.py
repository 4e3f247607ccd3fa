"""A throw-away machine with Hermes and CC Switch databases, and the truth about what was spent.

`Hermes` writes a profile's state.db, agent.log and cron files as Hermes does. `Dashboard` models CC Switch's tables,
rollup and cost backfill. `Machine` holds both under a private home and runs the product there. Python 3.8+, any OS.
"""

import copy
import io
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
import unittest
from collections import Counter, namedtuple
from contextlib import closing, contextmanager, redirect_stderr, redirect_stdout
from datetime import date, datetime, timedelta, timezone
from pathlib import Path
from unittest import mock

PROJECT = Path(__file__).resolve().parent.parent
if str(PROJECT) not in sys.path:
    sys.path.insert(0, str(PROJECT))

DAY = 86400
TOKENS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
COUNTERS = ("api_call_count", *TOKENS, "reasoning_tokens", "estimated_cost_usd", "actual_cost_usd")
ROUTE = ("model", "billing_provider", "billing_base_url", "billing_mode")
OURS = "app_type = 'hermes' AND provider_id = '_hermes_session'"
NOT_INHERITED = ("HERMES", "CC_SWITCH", "XDG_", "PYTHON", "LANG", "LC_", "WSL_")
SECRET = "never-leaves-hermes"
MILLION = (1_000_000, 0, 0, 0)
# Made-up dollars per million input, output, cache read and cache write tokens.
PRICES = {
    "glm-5.2": (1.5, 4, 0.25, 0),
    "gpt-5": (1.25, 10, 0.125, 0),
    "gpt-5.5": (5, 30, 0.5, 0),
    "claude-sonnet-4-5-20250929": (3, 15, 0.3, 3.75),
    "deepseek-v4-flash": (0.2, 0.4, 0.01, 0),
}
# A made-up models.dev catalogue. Its rates differ from PRICES, so a cost tells where it came from.
LONG_PROMPTS = {"tier": {"type": "context", "size": 272_000}, "input": 8, "output": 36, "cache_read": 0.8}
CATALOGUE = {
    "openai": {"models": {"gpt-5.5": {"cost": {"input": 4, "output": 24, "cache_read": 0.4, "tiers": [LONG_PROMPTS]}}}},
    "anthropic": {
        "models": {"claude-sonnet-4-6": {"cost": {"input": 2, "output": 10, "cache_read": 0.2, "cache_write": 2.5}}}
    },
    "zai": {
        "api": "https://api.z.ai/api/paas/v4",
        "models": {"glm-5.2": {"cost": {"input": 1.2, "output": 3, "cache_read": 0.2, "cache_write": 0}}},
    },
    "zai-coding-plan": {
        "api": "https://api.z.ai/api/coding/paas/v4",
        "models": {"glm-5.2": {"cost": {"input": 0, "output": 0}}},
    },
}
# Keywords for `Hermes.call`: where Hermes got its cost, and some routes.
UNKNOWN = {"status": "unknown", "cost": 0, "cost_source": "none"}
SNAPSHOT = {"cost_source": "official_docs_snapshot"}
LIVE = {"cost_source": "provider_models_api"}
OPENAI = {"provider": "openai-api", "url": "https://api.openai.com/v1"}
ANTHROPIC = {"provider": "anthropic", "url": "https://api.anthropic.com"}
DEEPSEEK = {"provider": "deepseek", "url": "https://api.deepseek.com/v1"}
PLAN = {"provider": "zai", "url": "https://api.z.ai/api/coding/paas/v4"}

Call = namedtuple("Call", "at model tokens cost latency", defaults=[0])  # latency 0: the call is in no log
Totals = namedtuple("Totals", "requests input output cache_read cache_write cost")


def noon(days_ago):
    return datetime.combine(date.today() - timedelta(days_ago), datetime.min.time()).timestamp() + 12 * 3600


def utc(text):
    return datetime.fromisoformat(text + "+00:00").timestamp()


def price(model, tokens):
    return sum(count * rate for count, rate in zip(tokens, PRICES[model])) / 1e6


def columns(names, kind):
    return ", ".join(f"{name} {kind}" for name in names)


def marks(count):
    return ", ".join("?" * count)


def call_line(number, model, provider, tokens, latency, version):
    """The message that Hermes logs for a call. Version 0.19 does not tell cache writes from fresh input."""
    fresh, output, read, written = tokens
    prompt = fresh + read + written
    line = f"API call #{number}: model={model} provider={provider} in={prompt} out={output} total={prompt + output}"
    line += f" latency={latency:.1f}s"
    if read:
        line += f" cache={read}/{prompt} ({100 * read / prompt:.0f}%)"
    if version == "0.19":
        return line
    if written:
        line += f" write={written}"
    return f"{line} id=gen-{number} upstream=Some Cloud"


class Database:
    def __init__(self, path):
        self.path = Path(path)
        self.path.parent.mkdir(parents=True, exist_ok=True)

    @contextmanager
    def open(self):
        with closing(sqlite3.connect(str(self.path), timeout=20)) as db:
            db.execute("PRAGMA synchronous = OFF")
            with db:
                yield db

    def sql(self, statement, *values):
        with self.open() as db:
            return db.execute(statement, values).fetchall()

    def backup(self):
        with tempfile.TemporaryDirectory() as folder:
            saved = Database(Path(folder, "copy.db"))
            saved.copy_from(self)
            return saved.path.read_bytes()

    def restore(self, content):
        with tempfile.TemporaryDirectory() as folder:
            saved = Database(Path(folder, "copy.db"))
            saved.path.write_bytes(content)
            self.copy_from(saved)

    def copy_from(self, other):
        """In place, as both programs restore."""
        with other.open() as source, self.open() as db:
            source.backup(db)

    def fingerprint(self):
        return self.path.read_bytes(), self.path.stat().st_mtime_ns


class Hermes(Database):
    """One profile. `shape` is current, no-task, sessions-only or usage-only.

    With `logs` "0.19" or "0.22", main-loop calls also go to agent.log. Its clock is this machine's, or else
    `hours_off` from UTC, so that it is in a real zone wherever the tests run.
    """

    ADD = ", ".join(f"{counter} = COALESCE({counter}, 0) + ?" for counter in COUNTERS[:7])

    def __init__(self, path, truth, shape="current", journal="WAL", logs=None, hours_off=0):
        super().__init__(path)
        self.truth, self.shape, self.logs, self.hours_off = truth, shape, logs, hours_off
        self.home, self.numbers = self.path.parent, Counter()
        self.log_path = self.home / "logs/agent.log"
        self.call_log_path = self.home / "plugin-data/hermes-cost/calls.jsonl"
        if self.path.exists():
            return
        with self.open() as db:
            db.execute(f"PRAGMA journal_mode = {journal}")
            if shape != "usage-only":
                db.executescript(f"""
                    CREATE TABLE sessions (id TEXT PRIMARY KEY, source TEXT NOT NULL, session_key TEXT, model TEXT,
                        model_config TEXT, system_prompt TEXT, parent_session_id TEXT, started_at REAL NOT NULL,
                        ended_at REAL,
                        {columns(("message_count", "tool_call_count", *COUNTERS[:6]), "INTEGER DEFAULT 0")},
                        {columns(COUNTERS[6:], "REAL")},
                        {columns((*ROUTE[1:], "cost_status", "title", "cwd"), "TEXT")});
                    CREATE INDEX idx_sessions_started ON sessions (started_at DESC);
                    CREATE INDEX idx_sessions_parent ON sessions (parent_session_id);
                    CREATE TABLE messages (id INTEGER PRIMARY KEY AUTOINCREMENT, session_id TEXT NOT NULL,
                        role TEXT NOT NULL, content TEXT, tool_name TEXT, timestamp REAL NOT NULL);
                    CREATE INDEX idx_messages_session ON messages (session_id, timestamp);""")
            if shape != "sessions-only":
                self.create_usage_table(db)

    @property
    def key(self):
        return ("session_id", *ROUTE) + (() if self.shape == "no-task" else ("task",))

    def create_usage_table(self, db):
        db.execute(f"""CREATE TABLE session_model_usage ({columns(self.key, "TEXT NOT NULL DEFAULT ''")},
            {columns(COUNTERS[:6], "INTEGER NOT NULL DEFAULT 0")}, {columns(COUNTERS[6:], "REAL NOT NULL DEFAULT 0")},
            cost_status TEXT, cost_source TEXT, first_seen REAL, last_seen REAL,
            PRIMARY KEY ({", ".join(self.key)}))""")
        db.execute("CREATE INDEX idx_session_model_usage_session ON session_model_usage (session_id)")

    def call(
        self,
        session,
        n=1,
        at=None,
        every=0.001,
        model="glm-5.2",
        task="",
        provider="zai",
        url="https://llm.example/v1",
        mode="",
        status="estimated",
        tokens=(1001, 103, 5007, 53),
        cost=0.01,
        true_cost=None,
        source="cli",
        parent=None,
        shown=True,
        usage_row=True,
        cost_source=None,
        latency=2.5,
    ):
        """Record `n` calls, the first at `at` (default: just now). `shown=False` keeps them out of the truth."""
        if at is None:
            time.sleep(n * every + 0.002)
            at = time.time() - n * every
        route, growth = (model, provider, url, mode), (1, *tokens, tokens[1] // 5, cost, 0)
        logged = self.logs and not task
        with self.open() as db:
            for when in (at + i * every for i in range(n)):
                if self.shape != "usage-only":
                    self._open_session(db, session, when, source, parent, route)
                if self.shape != "usage-only" and not task:
                    self._count_in_session(db, session, when, growth, status)
                if self.shape != "sessions-only" and usage_row:
                    origin = (None, None) if task else (status, cost_source)
                    self._count_in_row(db, (session, *route, task), when, growth, origin)
                if logged:
                    self.numbers[session] += 1
                    self.log_call(session, when - 0.004, self.numbers[session], model, provider, tokens, latency)
                if shown:
                    paid = cost if true_cost is None else true_cost
                    self.truth.append(Call(when, model, tokens, paid, latency if logged else 0))

    def _open_session(self, db, session, when, source, parent, route):
        db.execute(
            f"""INSERT OR IGNORE INTO sessions (id, source, parent_session_id, started_at, system_prompt, title,
            {", ".join(ROUTE)}) VALUES ({marks(10)})""",
            (session, source, parent, when - 0.5, SECRET, SECRET, *route),
        )

    def _count_in_session(self, db, session, when, growth, status):
        db.execute(
            f"UPDATE sessions SET {self.ADD}, cost_status = ?, message_count = message_count + 2 WHERE id = ?",
            (*growth[:7], status, session),
        )
        db.executemany(
            "INSERT INTO messages (session_id, role, content, timestamp) VALUES (?, ?, ?, ?)",
            [(session, "user", SECRET, when - 0.4), (session, "assistant", SECRET, when + 0.0005)],
        )

    def _count_in_row(self, db, key, when, growth, origin):
        key = key[: len(self.key)]
        db.execute(
            f"""INSERT INTO session_model_usage VALUES ({marks(len(key) + 12)})
            ON CONFLICT ({", ".join(self.key)}) DO UPDATE SET {self.ADD}, cost_status = excluded.cost_status,
            cost_source = COALESCE(excluded.cost_source, cost_source), last_seen = excluded.last_seen""",
            (*key, *growth, *origin, when, when, *growth[:7]),
        )

    def log(self, session, at, message, level="INFO", logger="agent.conversation_loop"):
        stamp = datetime.fromtimestamp(at, timezone(timedelta(hours=self.hours_off)) if self.hours_off else None)
        moment = f"{stamp:%Y-%m-%d %H:%M:%S},{stamp.microsecond // 1000:03}"
        self.log_path.parent.mkdir(exist_ok=True)
        with open(self.log_path, "a", encoding="utf-8") as log:
            log.write(f"{moment} {level} [{session}] {logger}: {message}\n")

    def log_call(self, session, at, number, model, provider, tokens, latency):
        turn = f"conversation turn: session={session} msg='{SECRET}'"
        self.log(session, at - latency, turn, logger="agent.turn_context")
        self.log(session, at, call_line(number, model, provider, tokens, latency, self.logs))

    def review(self, session, *calls, at, model="glm-5.2", provider="zai", true_cost=0.0, latency=4.0, shown=True):
        """A background review: a call for each tuple of tokens, 5 s apart. It is logged, and not counted."""
        for number, tokens in enumerate(calls, 1):
            self.log_call(session, at + 5 * number, number, model, provider, tokens, latency)
            if shown:
                self.truth.append(Call(at + 5 * number, model, tokens, true_cost, latency))

    def fail(
        self,
        session,
        at,
        summary="HTTP 429",
        error="RateLimitError",
        model="glm-5.2",
        provider="zai",
        url="https://llm.example/v1",
    ):
        """A failed attempt. It is only logged, and the truth holds only calls."""
        message = (
            f"API call failed (attempt 1/3) error_type={error} thread=Thread-7 (run_agent):1400"
            f" provider={provider} base_url={url}/{SECRET} model={model} summary={summary}: {SECRET}"
        )
        self.log(session, at, message, "WARNING")

    def rotate_log(self):
        names = ("agent.log", "agent.log.1", "agent.log.2", "agent.log.3")
        paths = [self.log_path.with_name(name) for name in names]
        for path, older in reversed(list(zip(paths, paths[1:]))):
            if path.exists():
                path.replace(older)
        self.log_path.parent.mkdir(exist_ok=True)
        self.log_path.touch()

    def log_by_plugin(self, session, at, tokens=(1001, 103, 5007, 53), latency=2.5, **fields):
        """A line of our plugin's call log. `tokens` is None for an attempt without counts."""
        line = {"v": 1, "time": at, "duration": latency, "session": session, "provider": "zai", "model": "glm-5.2"}
        line.update(zip(TOKENS, tokens or ()), status="ok")
        self.call_log_path.parent.mkdir(parents=True, exist_ok=True)
        with open(self.call_log_path, "a", encoding="utf-8") as log:
            log.write(json.dumps({**line, **fields}) + "\n")

    def configure(self, text):
        (self.home / "config.yaml").write_text(text, "utf-8")

    def write_jobs(self, **jobs):
        """Each job by its id: a name, or a dict of fields."""
        fields = {job: given if isinstance(given, dict) else {"name": given} for job, given in jobs.items()}
        listed = [{"id": job, "prompt": SECRET, **fields[job]} for job in jobs]
        (self.home / "cron").mkdir(exist_ok=True)
        (self.home / "cron/jobs.json").write_text(json.dumps({"jobs": listed}, ensure_ascii=False), "utf-8-sig")

    def executions(self):
        file = Database(self.home / "cron/executions.db")
        file.sql(
            "CREATE TABLE IF NOT EXISTS executions"
            " (id TEXT PRIMARY KEY, job_id, status, claimed_at, started_at, finished_at, error)"
        )
        return file

    def execute(self, job, at, status="completed", seconds=30, name=None):
        """An execution as Hermes records it, in a time zone that is not the machine's."""
        start, end = (datetime.fromtimestamp(t, timezone(timedelta(hours=8))).isoformat() for t in (at, at + seconds))
        cells = name or f"{job}-{at}", job, status, start, start, None if status == "running" else end, SECRET
        self.executions().sql(f"REPLACE INTO executions VALUES ({marks(7)})", *cells)

    def run_job(self, job, at, calls=1, status="completed", **options):
        """An agent's run, and its execution unless `status` is None. Returns the session's id."""
        session = f"cron_{job}_{time.strftime('%Y%m%d_%H%M%S', time.gmtime(at))}"
        self.call(session, calls, at=at + 2, source="cron", **options)
        if status:
            self.execute(job, at, status)
        return session

    def migrate(self):
        """What Hermes 0.19.0 does to an older file, and does again where SQLite lacks FTS5."""
        with self.open() as db:
            if self.shape == "sessions-only":
                self.shape = "current"
                self.create_usage_table(db)
            db.execute(f"""INSERT OR IGNORE INTO session_model_usage SELECT id, {", ".join(ROUTE)}, '',
                {", ".join(f"COALESCE({c}, 0)" for c in COUNTERS)}, cost_status, NULL, started_at,
                COALESCE(ended_at, started_at) FROM sessions WHERE input_tokens > 0""")

    def recover(self, keep_counters=False):
        """`hermes sessions recover` makes up each lost session: at its first message, and without its counters."""
        first = "COALESCE((SELECT MIN(timestamp) FROM messages WHERE session_id = sessions.id), started_at)"
        lost = "".join(f", {name} = 0" for name in (() if keep_counters else COUNTERS))
        self.sql(f"UPDATE sessions SET source = 'recovered', started_at = {first}, ended_at = NULL{lost}")

    def take(self, session, source, usage_rows):
        """A session import, or a profile repair."""
        tables = (("sessions", "id"), ("messages", "session_id"), ("session_model_usage", "session_id"))
        with self.open() as db, source.open() as theirs:
            for table, key in tables[: 2 + usage_rows]:
                for row in theirs.execute(f"SELECT * FROM {table} WHERE {key} = ? ORDER BY rowid", (session,)):
                    cells = (None, *row[1:]) if table == "messages" else row
                    db.execute(f"INSERT INTO {table} VALUES ({marks(len(row))})", cells)

    def compact(self, session, at):
        """Copies the messages in one burst, with new times."""
        copies = "SELECT session_id, role, ? + id / 1e6 FROM messages WHERE session_id = ? ORDER BY id DESC LIMIT 6"
        self.sql(f"INSERT INTO messages (session_id, role, timestamp) {copies}", at, session)

    def delete(self, session):
        with self.open() as db:
            if self.shape != "sessions-only":
                db.execute("DELETE FROM session_model_usage WHERE session_id = ?", (session,))
            db.execute("DELETE FROM messages WHERE session_id = ?", (session,))
            db.execute("DELETE FROM sessions WHERE id = ?", (session,))


class Dashboard(Database):
    SUMS = "input_tokens, output_tokens, cache_read_tokens, cache_creation_tokens"
    PARTS = ("input", "output", "cache_read", "cache_creation")

    def __init__(self, path, journal="DELETE"):
        super().__init__(path)
        if self.path.exists():
            return
        counts = columns((*self.SUMS.split(", "), "input_token_semantics"), "INTEGER NOT NULL DEFAULT 0")
        costs = columns((f"{part}_cost_usd" for part in (*self.PARTS, "total")), "TEXT NOT NULL DEFAULT '0'")
        indexes = (
            "provider_id, app_type",
            "created_at",
            "model",
            "session_id",
            "status_code",
            "app_type, created_at DESC",
            "app_type, COALESCE(data_source, 'proxy'), input_tokens, output_tokens, cache_read_tokens,"
            " created_at, cache_creation_tokens",
        )
        with self.open() as db:
            db.executescript(f"""
                PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = {journal}; PRAGMA user_version = 17;
                CREATE TABLE proxy_request_logs (request_id TEXT PRIMARY KEY,
                    {
                columns(("provider_id", "app_type", "model"), "TEXT NOT NULL")
            }, request_model TEXT, pricing_model TEXT,
                    {counts}, {costs}, latency_ms INTEGER NOT NULL, first_token_ms INTEGER, duration_ms INTEGER,
                    status_code INTEGER NOT NULL, error_message TEXT, session_id TEXT, provider_type TEXT,
                    is_streaming INTEGER NOT NULL DEFAULT 0, cost_multiplier TEXT NOT NULL DEFAULT '1.0',
                    created_at INTEGER NOT NULL, data_source TEXT NOT NULL DEFAULT 'proxy');
                {"".join(f"CREATE INDEX logs_{i} ON proxy_request_logs ({on});" for i, on in enumerate(indexes))}
                CREATE TABLE usage_daily_rollups ({
                columns(("date", "app_type", "provider_id", "model", "request_model", "pricing_model"), "TEXT NOT NULL")
            }, request_count INTEGER NOT NULL, success_count INTEGER NOT NULL,
                    {counts}, total_cost_usd TEXT NOT NULL DEFAULT '0', avg_latency_ms INTEGER NOT NULL DEFAULT 0,
                    PRIMARY KEY (date, app_type, provider_id, model, request_model, pricing_model));
                CREATE TABLE model_pricing (model_id TEXT PRIMARY KEY, display_name TEXT NOT NULL,
                    {columns((f"{part}_cost_per_million" for part in self.PARTS), "TEXT NOT NULL")});
                CREATE TABLE providers ({columns(("id", "app_type", "name", "settings_config"), "TEXT NOT NULL")},
                    category TEXT, created_at INTEGER, sort_index INTEGER, notes TEXT,
                    meta TEXT NOT NULL DEFAULT '{{}}',
                    is_current BOOLEAN NOT NULL DEFAULT 0, in_failover_queue BOOLEAN NOT NULL DEFAULT 0,
                    cost_multiplier TEXT NOT NULL DEFAULT '1.0', provider_type TEXT, PRIMARY KEY (id, app_type));
                CREATE TABLE proxy_config (app_type TEXT PRIMARY KEY, proxy_enabled INTEGER, listen_address TEXT,
                    listen_port INTEGER, enable_logging INTEGER);
                INSERT INTO proxy_config VALUES ('claude', 0, '127.0.0.1', 15721, 1);""")
            db.executemany(
                f"INSERT INTO model_pricing VALUES ({marks(6)})",
                [(model, model, *rates) for model, rates in PRICES.items()],
            )
        for days in (0, 45):
            self.add_row(f"neighbour-{days}", time.time() - days * DAY, app="claude", provider="p", source="proxy")

    def add_row(
        self,
        request_id,
        at,
        tokens=(7, 7, 7, 7),
        cost=0.5,
        model="glm-5.2",
        session=None,
        app="hermes",
        provider="_hermes_session",
        source="hermes_session",
    ):
        self.sql(
            f"""INSERT INTO proxy_request_logs (request_id, app_type, provider_id, data_source, model, request_model,
            pricing_model, session_id, created_at, total_cost_usd, {self.SUMS}, latency_ms, status_code)
            VALUES ({marks(14)}, 0, 200)""",
            request_id,
            app,
            provider,
            source,
            model,
            model,
            model,
            session,
            int(at),
            f"{cost:.8f}",
            *tokens,
        )

    def backfill_costs(self):
        """CC Switch prices every zero-cost row that it has a price for (here: by the plain model name)."""
        price = " + ".join(
            f"{tokens} * {part}_cost_per_million" for tokens, part in zip(self.SUMS.split(", "), self.PARTS)
        )
        with self.open() as db:
            db.create_function("plain", 1, lambda name: name.rsplit("/")[-1].split(":")[0].lower())
            db.execute(f"""UPDATE proxy_request_logs SET total_cost_usd = COALESCE((SELECT printf('%.6f',
                ({price}) * cost_multiplier / 1e6) FROM model_pricing WHERE model_id = plain(model)), total_cost_usd)
                WHERE CAST(total_cost_usd AS REAL) <= 0""")

    def rollup(self, cutoff=None):
        """What CC Switch does at every start: fold rows over 30 days old into daily sums, and delete them."""
        self.backfill_costs()
        cutoff, sums = (
            cutoff or noon(29) - 12 * 3600,
            ["request_count", "success_count", *self.SUMS.split(", "), "total_cost_usd"],
        )
        with self.open() as db:
            db.execute(
                f"""INSERT INTO usage_daily_rollups (date, app_type, provider_id, model, request_model,
                    pricing_model, input_token_semantics, {", ".join(sums)})
                SELECT date(created_at, 'unixepoch', 'localtime'), app_type, provider_id, model,
                    COALESCE(request_model, ''), COALESCE(pricing_model, ''), 2, COUNT(*), SUM(status_code / 100 = 2),
                    {", ".join(f"SUM({c})" for c in sums[2:])}
                FROM proxy_request_logs WHERE created_at < ? GROUP BY 1, 2, 3, 4, 5, 6
                ON CONFLICT (date, app_type, provider_id, model, request_model, pricing_model)
                DO UPDATE SET {", ".join(f"{c} = {c} + excluded.{c}" for c in sums)}""",
                (cutoff,),
            )
            db.execute("DELETE FROM proxy_request_logs WHERE created_at < ?", (cutoff,))

    def _shown(self, select, where=OURS, group=""):
        return self.sql(f"""SELECT {select} FROM (
            SELECT date(created_at, 'unixepoch', 'localtime') AS date, model, 1 AS request_count, {self.SUMS},
                total_cost_usd FROM proxy_request_logs WHERE {where}
            UNION ALL SELECT date, model, request_count, {self.SUMS}, total_cost_usd FROM usage_daily_rollups
                WHERE {where}) {group}""")

    def calls(self):
        """Our successful rows that are not rolled up, as a Call each, oldest first."""
        rows = self.sql(f"""SELECT created_at, model, total_cost_usd, latency_ms, {self.SUMS} FROM proxy_request_logs
            WHERE {OURS} AND status_code = 200 ORDER BY created_at, rowid""")
        return [Call(at, model, tuple(tokens), float(cost), ms / 1000) for at, model, cost, ms, *tokens in rows]

    def failures(self):
        """The status and message of our other rows, oldest first."""
        return self.sql(f"""SELECT status_code, error_message FROM proxy_request_logs
            WHERE {OURS} AND status_code != 200 ORDER BY created_at, rowid""")

    def totals(self, where=OURS):
        sums = ", ".join(f"COALESCE(SUM({c}), 0)" for c in ("request_count", *self.SUMS.split(", ")))
        return Totals(*self._shown(f"{sums}, TOTAL(total_cost_usd)", where)[0])

    def requests_by(self, column):
        return dict(self._shown(f"{column}, SUM(request_count)", group="GROUP BY 1"))


class Machine:
    def __init__(self, home, dashboard=True):
        self.home, self.truth, self.in_process = Path(home), [], False
        self.home.mkdir(parents=True, exist_ok=True)
        local = self.home / "AppData" / "Local"
        data = {"win32": local, "darwin": self.home / "Library/Application Support"}.get(
            sys.platform, self.home / ".local/share"
        )
        self.root = local / "hermes" if os.name == "nt" else self.home / ".hermes"
        self.tauri = (local.with_name("Roaming") if os.name == "nt" else data) / "com.ccswitch.desktop"
        self.state = data / "hermes-usage-sync"
        self.ledger = self.state / "sync-state.db"
        self.dashboard = Dashboard(self.home / ".cc-switch/cc-switch.db") if dashboard else None
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(NOT_INHERITED)}
        self.env.update(
            HOME=str(home),
            USERPROFILE=str(home),
            LOCALAPPDATA=str(local),
            APPDATA=str(local.with_name("Roaming")),
            LANG="C.UTF-8",  # English on every system; a test can still choose another language in any of the ways
            PYTHONIOENCODING="utf-8",
            PYTHONWARNINGS="error::DeprecationWarning",
        )

    def hermes(self, profile="default", **options):
        folder = self.root if profile == "default" else self.root / "profiles" / profile
        return Hermes(folder / "state.db", self.truth, **options)

    def server(self, name="vps"):
        """Another machine, without CC Switch, whose calls belong to the same truth."""
        other = Machine(self.home / name, dashboard=False)
        other.truth, other.in_process = self.truth, self.in_process
        return other

    def catalogue(self, changes=None, at=None, home=None):
        """Hermes' copy of CATALOGUE, fetched at `at`. `changes` maps (provider, model) to a cost."""
        document = copy.deepcopy(CATALOGUE)
        for (provider, model), cost in (changes or {}).items():
            document.setdefault(provider, {"models": {}})["models"][model] = {"cost": cost}
        return self.write_catalogue(json.dumps(document), at, home)

    def write_catalogue(self, text, at=None, home=None):
        path = (home or self.root) / "models_dev_cache.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
        os.utime(path, (at or time.time(),) * 2)
        return path

    def export_as(self, host, file, at=None):
        """Export as if this machine had that host name, and its clock stood at `at`."""
        clock = time.time if at is None else lambda: at
        with mock.patch("platform.node", lambda: host), mock.patch("time.time", clock):
            self.perform("--export", file)
        return file

    def start(self, *args, script="hermes_usage_sync.py", **env):
        return subprocess.Popen(
            [sys.executable, str(PROJECT / script), *map(str, args)],
            env={**self.env, **env},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            cwd=str(self.home),
        )

    def run(self, *args, **options):
        """Run a command. With `in_process` the script runs inside this process, unless it is given variables."""
        if self.in_process and not options:
            return self._run_here(args)
        process = self.start(*args, **options)
        try:
            out, err = process.communicate(timeout=120)
        finally:
            process.kill()
        return subprocess.CompletedProcess(args, process.returncode, out, err)

    def _run_here(self, args):
        import hermes_usage_sync

        out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", newline="\n", write_through=True) for _ in range(2))
        with mock.patch.dict(os.environ, self.env, clear=True), redirect_stdout(out), redirect_stderr(err):
            code = hermes_usage_sync.main(list(map(str, args)))
        return subprocess.CompletedProcess(args, code, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())

    def run_checked(self, *args, code=0, **options):
        """Run the product; check its exit code (one, or a tuple of them) and that it neither crashed nor leaked."""
        done = self.run(*args, **options)
        said = done.stdout + done.stderr
        assert done.returncode in (code if isinstance(code, tuple) else (code,)), (
            f"{args}: exit {done.returncode}, expected {code}: {said[-600:]}"
        )
        assert not any(word in said for word in ("Traceback", "Unexpected", SECRET)), said[-600:]
        return done

    def perform(self, *args, **env):
        """Run the script inside this process, which is quicker; returns its outcome."""
        import hermes_usage_sync

        with mock.patch.dict(os.environ, {**self.env, **env}, clear=True):
            return hermes_usage_sync.perform(hermes_usage_sync.parse_arguments(list(map(str, args))))

    def perform_checked(self, *args, code=None, **env):
        """Perform; check that it neither crashed nor leaked, and its exit code if one is given."""
        outcome = self.perform(*args, **env)
        said = f"{outcome.document} {outcome.lines}"
        assert "Unexpected" not in said and SECRET not in said, said
        assert code in (None, outcome.code), f"{args}: exit {outcome.code}, expected {code}: {said[-600:]}"
        return outcome

    def json_checked(self, *args, **options):
        return json.loads(self.run_checked(*args, "--json", **options).stdout)

    def expected(self):
        return Totals(
            len(self.truth), *(sum(c.tokens[i] for c in self.truth) for i in range(4)), sum(c.cost for c in self.truth)
        )

    def assert_agrees(self, requests=None):
        """The dashboard shows the truth: requests, tokens and cost; and, row per call, its models and days."""
        shown, true = self.dashboard.totals(), self.expected()
        true = true._replace(requests=true.requests if requests is None else requests)
        assert shown[:5] == true[:5] and abs(shown.cost - true.cost) < 1e-5 + true.cost * 1e-6, (
            f"shows {shown}, truth {true}"
        )
        if requests is None:
            for column, counts in (
                ("model", Counter(c.model for c in self.truth)),
                ("date", Counter(str(date.fromtimestamp(c.at)) for c in self.truth)),
            ):
                assert self.dashboard.requests_by(column) == counts, (
                    f"by {column}: {self.dashboard.requests_by(column)}, truth {dict(counts)}"
                )

    def sync_checked(self, *args, requests=None, **options):
        """Run the product, and check that the dashboard then shows the truth."""
        self.run_checked(*args, **options)
        self.assert_agrees(requests)

    def write_prices(self, *rules, **more):
        self.state.mkdir(parents=True, exist_ok=True)
        (self.state / "prices.json").write_text(json.dumps({"rules": rules, **more}), "utf-8")


class MachineTest(unittest.TestCase):
    """Gives each test `self.m`, a machine with an empty dashboard."""

    def setUp(self):
        if (left := noon(-1) - DAY / 2 - time.time()) < 120:  # "today" must be one day from start to end
            time.sleep(max(0, left) + 1)
        home = os.path.realpath(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, home, ignore_errors=True)
        self.m = Machine(home)


def used(m):
    """A synced profile with one session that CC Switch will roll up, and one from just now."""
    h = m.hermes()
    h.call("old", 10, at=noon(45))
    h.call("new", 5)
    m.perform()
    return h
