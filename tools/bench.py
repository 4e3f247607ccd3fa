#!/usr/bin/env python3
"""The benchmark behind docs/performance.md: whole processes, each beside a floor measured in the same run.

The scan floor is a Python script with ordinary imports that sums each usage table and counts our dashboard rows. The
insert floor is a bare Python that inserts as many ready-made rows as the first sync does. Each profile has its logs,
and the machine has Hermes' price catalogue. During each long step, two threads stand in for Hermes (with a rollback
journal, where readers block it) and CC Switch, and note their longest wait for the lock. Linux or macOS.
"""

from __future__ import annotations

import argparse
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
import venv
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from statistics import median
from threading import Event
from typing import Callable, NamedTuple

from sample import DAY, Sample, run_script

PROJECT = Path(__file__).resolve().parent.parent
SYNC, SCHEDULED, COST = (PROJECT / p for p in ("hermes_usage_sync.py", "tools/scheduled_sync.py", "tools/hermes_cost"))
VIEWS = (
    "daily --all", "models --all", "sessions --all", "cron --all", "aux --all", "providers", "calls", "now", "alerts",
    "breakdown --by day,model,job", "review month",
)  # fmt: skip
# A process starts with its parent's peak memory, and ours holds the sample. So a small parent starts and measures it.
MEASURE = """
import os, sys, time
started = time.perf_counter()
silence = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=silence), 0)
print(status, time.perf_counter() - started, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))
"""
SCAN = """
import argparse, dataclasses, hashlib, json, re, sqlite3, sys, typing
for path in sys.argv[2:]:
    db = sqlite3.connect(path)
    db.execute("SELECT COUNT(*), TOTAL(input_tokens), MAX(last_seen) FROM session_model_usage").fetchall()
ours = "app_type = 'hermes' AND provider_id = '_hermes_session'"
sqlite3.connect(sys.argv[1]).execute(f"SELECT COUNT(*) FROM proxy_request_logs WHERE {ours}").fetchall()
"""
INSERT = """
import sqlite3, sys
db, count = sqlite3.connect(sys.argv[1]), int(sys.argv[2])
sql = '''INSERT INTO proxy_request_logs VALUES (?, '_hermes_session', 'hermes', ?2, ?2, ?2, ?, 900, 9000, 0, 2, '0',
    '0', '0', '0', '0.001410000', 0, 200, ?, 'hermes_session', 1, '1.0', ?, 'hermes_session', NULL, NULL, NULL)'''
for first in range(0, count, 5000):
    with db:
        db.executemany(sql, ((f"hermes_session:{n // 8 * 7**40 % 2**96:024x}:{n % 8}", f"vendor/model-{n // 8 % 4}",
            n // 8 * 7919 % 9000, f"cron_{n // 8 % 99:012}_{n // 8:015}", 1_800_000_000 + n * 20)
            for n in range(first, min(count, first + 5000))))
"""


class Size(NamedTuple):
    sessions: int
    profiles: int
    days: int = 90  # after the first sync, Hermes keeps only the last 90
    long_chat: int = 0  # the calls of one more session


SIZES = {
    "small": Size(100, 1),
    "medium": Size(2000, 3),
    "large": Size(20_000, 3),
    "heavy": Size(55_000, 7),
    "long": Size(100, 1, long_chat=100_000),
    "aged": Size(55_000, 3, days=730),
}


class Measurement(NamedTuple):
    seconds: float
    peak_mib: float


def measured(*command: object, env: dict[str, str] | None = None) -> Measurement:
    answer = subprocess.check_output([sys.executable, "-S", "-c", MEASURE, *map(str, command)], env=env)
    status, seconds, peak_mib = map(float, answer.split())
    if status:
        sys.exit(f"{command} failed")
    return Measurement(seconds, peak_mib)


def longest_wait(paths: list[Path], done: Event) -> float:
    longest = 0.0
    while not done.wait(0.05):
        for path in paths:
            with closing(sqlite3.connect(path, timeout=60)) as db:
                started = time.perf_counter()
                db.executescript("BEGIN EXCLUSIVE; COMMIT")
                longest = max(longest, time.perf_counter() - started)
    return longest


class Bench:
    def __init__(self, home: Path, name: str, seed: int) -> None:
        size = SIZES[name]
        self.name = name
        self.sample = Sample(home, ["default", *(f"p{n}" for n in range(1, size.profiles))], seed, "DELETE")
        self.sample.add_history(size.sessions, size.days, jobs=33)
        if size.long_chat:
            self.sample.chat(size.long_chat, seconds=60 * DAY)
        self.sample.write_logs()
        self.sample.write_catalogue()
        # Installed packages can add tens of milliseconds to both sides of a ratio.
        venv.create(home / "bare", symlinks=True)
        self.python = home / "bare/bin/python"
        self.env = {name: value for name, value in self.sample.env.items() if not name.startswith("PYTHON")}
        spare = shutil.copy(self.sample.dashboard, home / "floor.db")
        self.insert_floor = self.run("-c", INSERT, spare, self.sample.calls).seconds

    def run(self, *arguments: object) -> Measurement:
        return measured(self.python, *arguments, env=self.env)

    def routine(self, what: str, *arguments: object, before: Callable[[], object] = list) -> None:
        """The median of seven runs after a warm-up, each against the scan floor run next to it."""
        times, ratios = [], []
        for _ in range(8):
            before()
            floor = self.run("-c", SCAN, self.sample.dashboard, *self.sample.profiles).seconds
            times.append(self.run(*arguments).seconds)
            ratios.append(times[-1] / floor)
        print(f"{self.name:7}{what:30}{median(times[1:]):8.3f} s{median(ratios[1:]):7.2f} x scan floor")

    def once(self, what: str, *arguments: object) -> None:
        done = Event()
        with ThreadPoolExecutor() as pool:
            hermes = pool.submit(longest_wait, self.sample.profiles, done)
            cc_switch = pool.submit(longest_wait, [self.sample.dashboard], done)
            try:
                seconds, peak_mib = self.run(*arguments)
            finally:
                done.set()
        print(
            f"{self.name:7}{what:30}{seconds:8.3f} s{seconds / self.insert_floor:7.2f} x insert floor"
            f"{peak_mib:5.0f} MiB  Hermes waited {hermes.result():.2f} s, CC Switch {cc_switch.result():.2f} s"
        )

    def measure(self) -> None:
        print(f"{self.name}: {self.sample.calls:,} calls; the insert floor takes {self.insert_floor:.2f} s")
        self.once("first --dry-run", SYNC, "--dry-run")
        self.once("first sync", SCHEDULED)
        self.sample.roll_up()
        if SIZES[self.name].days > 90:
            self.prune()
        self.measure_syncs()
        self.measure_views()
        self.measure_new_prices()
        self.measure_transfer()
        self.measure_repairs()

    def measure_syncs(self) -> None:
        self.routine("nothing new", SCHEDULED)
        self.routine("new usage", SCHEDULED, before=lambda: self.sample.chat(10))
        self.routine("catalogue fetched again", SCHEDULED, before=self.sample.write_catalogue)
        for mode in ("--check", "--report", "--dry-run"):
            self.routine(mode, SYNC, mode)
        run_script(self.sample.ledger, "UPDATE files SET read_whole_at = 0")
        self.once("daily full read", SCHEDULED)

    def measure_views(self) -> None:
        self.once("first view", COST, "daily")
        for view in VIEWS:
            self.routine(view, COST, *view.split(), before=lambda: self.sample.chat(10))
        self.routine("--html", COST, "--html", self.sample.home / "page.html")

    def measure_new_prices(self) -> None:
        self.sample.write_catalogue(factor=2)
        self.once("catalogue changed: sync", SCHEDULED)
        self.once("catalogue changed: view", COST, "daily")
        rule = '{"rules": [{"model": "*", "input": 1, "output": 2, "cache_read": 0.1}]}'
        self.sample.ledger.with_name("prices.json").write_text(rule)
        self.once("--reprice", SYNC, "--reprice")

    def measure_transfer(self) -> None:
        export, other = self.sample.home / "export", Sample(self.sample.home / "other", ["default"])
        self.once("--export", SYNC, "--export", export)
        elsewhere = "--hermes-db", other.profiles[0], "--cc-switch-db", other.dashboard, "--state-db", other.ledger
        self.once("first --import", SYNC, *elsewhere, "--import", export)
        self.once("--import again", SYNC, *elsewhere, "--import", export)

    def measure_repairs(self) -> None:
        run_script(self.sample.dashboard, "DELETE FROM proxy_request_logs WHERE rowid % 100 = 0")
        self.once("refill", SCHEDULED)
        self.once("--adopt", SYNC, "--adopt")
        self.once("--purge", SYNC, "--purge")

    def prune(self) -> None:
        old = f"SELECT id FROM sessions WHERE started_at < {time.time() - 90 * DAY}"
        tables = (("messages", "session_id"), ("session_model_usage", "session_id"), ("sessions", "id"))
        for path in self.sample.profiles:
            run_script(path, "".join(f"DELETE FROM {table} WHERE {key} IN ({old});" for table, key in tables))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sizes", nargs="*", metavar="SIZE", help=f"{', '.join(SIZES)} (default: small large)")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if sys.platform == "win32" or not SIZES.keys() >= set(options.sizes):
        parser.error(f"it runs on Linux and macOS, and the sizes are {', '.join(SIZES)}")
    for size in options.sizes or ("small", "large"):
        with tempfile.TemporaryDirectory(prefix="hermes-bench-") as home:
            Bench(Path(home), size, options.seed).measure()


if __name__ == "__main__":
    main()
