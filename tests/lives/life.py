"""The machines of one life, its clock, and the sync."""

import itertools
import random
from contextlib import contextmanager, nullcontext
from datetime import datetime
from unittest import mock

from world import DAY, OURS, Hermes, Machine

from .truth import HELPER, RATES, Attempt, Row, Truth, cost_of

MODELS = ("glm-5.2", "gpt-5", "qwen3-8b")
ROW_CELLS = """session_id, model, created_at, status_code, latency_ms, CAST(total_cost_usd AS REAL),
    input_tokens, output_tokens, cache_read_tokens, cache_creation_tokens"""


class Profile(Hermes):
    def __init__(self, host, name, shape, journal="WAL"):
        folder = host.machine.root if name == "default" else host.machine.root / "profiles" / name
        super().__init__(folder / "state.db", [], shape, journal, host.logs, host.hours_off)
        self.host, self.name = host, name

    def __str__(self):
        return f"{self.host.name}/{self.name}"

    def sessions(self):
        return [session for (session,) in self.sql("SELECT id FROM sessions ORDER BY id")]

    def log_files(self):
        return sorted(self.log_path.parent.glob("agent.log*"))

    def last_line(self):
        return self.log_path.read_bytes().splitlines()[-1]


class Host:
    """A machine with Hermes on it. A `twin` is a server whose files have the same paths as the desktop's."""

    def __init__(self, machine, name, dice, twin=False):
        self.machine, self.name, self.twin = machine, name, twin
        self.logs = dice.choice((None, "0.19", "0.19", "0.22"))
        self.hours_off = dice.choice((0, 0, 8, -5.5))
        self.profiles = {}
        self.exports = []

    def add_profile(self, name, shape, journal="WAL"):
        self.profiles[name] = Profile(self, name, shape, journal)
        return self.profiles[name]


class Life:
    def __init__(self, seed, home, careless=False):
        """A `careless` life does not avoid what cannot be decided, and so may show too few calls."""
        self.dice, self.careless = random.Random(seed), careless
        self.story = []
        self.now = self.latest = datetime(2026, 3, 1).timestamp() + self.dice.uniform(0, 300 * DAY)
        self.truth = Truth(per_call=careless or self.dice.random() < 0.85)
        self.names = (f"n{number}" for number in itertools.count())
        self.m = Machine(home)
        self.prepare_dashboard()
        self.desktop, self.servers = Host(self.m, "desktop", self.dice), []
        self.add_profile(self.desktop, "default", self.dice.choice(("current", "current", "sessions-only", "no-task")))
        self.recovery_keeps_counters = self.dice.random() < 0.25
        self.hermes_backups, self.dashboard_backups, self.ledger_backups = [], [], []
        self.routes_since_sync = {}
        self.tangled = False  # a counter has been below its peak
        self.inherited = False  # the dashboard has rows that the ledger cannot refill
        self.forgetful = False  # a ledger has been lost

    def prepare_dashboard(self):
        """One price for all, and a table in which the rollup leaves us the rows that it takes."""
        dashboard = self.m.dashboard
        for model in (*MODELS, HELPER):
            dashboard.sql("REPLACE INTO model_pricing VALUES (?, ?, ?, ?, ?, ?)", model, model, *RATES)
        dashboard.sql("CREATE TABLE rolled_up AS SELECT * FROM proxy_request_logs WHERE 0")

    def tell(self, text):
        self.story.append(f"    {text}")

    # Time

    def wait(self, seconds=None):
        self.now += seconds or self.dice.choice((1, 40, 700, 5000, DAY, 12 * DAY)) * self.dice.uniform(1, 2)
        self.latest = max(self.latest, self.now)

    def next_moment(self, seconds=2):
        """Away from a whole second, so that a call's line and its counter agree on the second."""
        self.wait(seconds + 1.1 - self.now % 1 + self.dice.uniform(0, 0.8))
        return self.now

    @property
    def clock_is_behind(self):
        return self.now < self.latest

    # Hermes

    def add_profile(self, host, name, shape):
        return host.add_profile(name, shape, self.dice.choice(("WAL", "DELETE")))

    def profiles(self):
        return [profile for host in (self.desktop, *self.servers) for profile in host.profiles.values()]

    def any_profile(self):
        return self.dice.choice(self.profiles())

    def any_tokens(self):
        return tuple(self.dice.randint(1, 9999) for _ in range(4))

    def spend(self, profile, session, model, **route):
        """A few calls that Hermes counts, and logs if it keeps a log. Returns their attempts."""
        count, every = self.dice.randint(1, 6), self.dice.choice((2, 50, 4000, 50_000))
        all_alike = self.dice.random() < 0.3
        # Calls of one kind can have the same tokens. Between kinds, only chance could make them so.
        kind = (bool(route.get("task")), route.get("usage_row", True), bool(route.get("mode")), bool(profile.logs))
        alike = tuple(5 + 2 * flag for flag in kind)
        self.tell(f"{profile} {session} {model} x{count}, {every} s apart from {self.now:.0f} {route or ''}")
        attempts = []
        for number in range(count):
            tokens, tenths = (alike, 25) if all_alike else (self.any_tokens(), self.dice.randint(3, 19))
            attempt = self.truth.add(Attempt(session, model, self.next_moment(every if number else 2), tokens))
            profile.call(
                session, at=attempt.at, model=model, tokens=tokens, cost=cost_of(tokens), latency=tenths / 10, **route
            )
            if profile.logs and not route.get("task"):
                attempt.latency_ms, attempt.line = tenths * 100, profile.last_line()
            attempts.append(attempt)
        self.wait(1)
        return attempts

    def logs(self):
        return b"".join(path.read_bytes() for profile in self.profiles() for path in profile.log_files())

    # The sync

    @contextmanager
    def at_the_desktops_paths(self, server):
        aside = self.m.root.rename(self.m.home / "aside")
        server.machine.root.rename(self.m.root)
        yield
        self.m.root.rename(server.machine.root)
        aside.rename(self.m.root)

    def export(self, server):
        file, machine = self.m.home / f"{next(self.names)}.export", self.m if server.twin else server.machine
        in_place = self.at_the_desktops_paths(server) if server.twin else nullcontext()
        with in_place, mock.patch("platform.node", lambda: server.name):
            machine.perform_checked("--export", file, code=0, HERMES_USAGE_SYNC_HOME=str(server.machine.state))
        return file

    def run(self, *args, code=0):
        """Run a command on the desktop, with a new export of each server."""
        self.wait(2)
        imports = [f"--import={self.export(server)}" for server in self.servers]
        self.tell(f"run {' '.join(args)} at {self.now:.0f}")
        return self.m.perform_checked(*args, *imports, code=code)

    def sync(self, *args):
        rows = [] if self.truth.per_call else ["--rows", self.dice.choice(("call", "delta"))]
        self.run(*args, *rows)
        self.truth.offer(self.logs())
        self.routes_since_sync.clear()
        self.assert_dashboard_is_right()

    def settle(self):
        """A sync without which the next event could not be told from another."""
        if not self.careless:
            self.sync()

    def rows(self):
        tables = "SELECT * FROM proxy_request_logs UNION ALL SELECT * FROM rolled_up"
        return [Row(*cells) for cells in self.m.dashboard.sql(f"SELECT {ROW_CELLS} FROM ({tables}) WHERE {OURS}")]

    def assert_dashboard_is_right(self):
        rows = self.rows()
        assert self.m.dashboard.totals().requests == len(rows), "a daily sum has changed"
        if self.careless:
            self.truth.assert_nothing_twice(rows)
            self.truth.assert_records_decide(rows, self.now)
        else:
            self.truth.assert_exact(rows, self.now)
