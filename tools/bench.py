#!/usr/bin/env python3
"""The benchmark behind docs/performance.md: whole processes, each beside a floor measured in the same run.

The scan floor is a bare Python that sums each usage table and counts our dashboard rows. The insert floor is a bare
Python that inserts as many ready-made rows as the first sync does. During each long step, two threads stand in for
Hermes (with a rollback journal, where readers block it) and CC Switch, and note their longest wait for the lock.
Linux or macOS.
"""

from __future__ import annotations

import argparse
import os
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
from typing import Callable

from sample import DAY, Sample, run_script

PROJECT = Path(__file__).resolve().parent.parent
SYNC, SCHEDULED, COST = (PROJECT / p for p in ("hermes_usage_sync.py", "tools/scheduled_sync.py", "tools/hermes_cost"))
# Sessions and profiles. `long` adds one session of 100,000 calls; `aged` is two years, of which Hermes keeps 90 days.
SIZES = {"small": (100, 1), "medium": (2000, 3), "large": (20_000, 3), "heavy": (55_000, 7)}
SIZES.update(long=(100, 1), aged=(55_000, 3))
VIEWS = ("daily --all", "models --all", "sessions --all", "cron --all", "aux --all", "review month")
SCAN = """
import sqlite3, sys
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
    '0', '0', '0', '0.001410000', 0, 200, ?, 'hermes_session', 1, '1.0', ?, 'hermes_session')'''
for first in range(0, count, 5000):
    with db:
        db.executemany(sql, ((f"hermes_session:{n // 8 * 7**40 % 2**96:024x}:{n % 8}", f"vendor/model-{n // 8 % 4}",
            n // 8 * 7919 % 9000, f"cron_{n // 8 % 99:012}_{n // 8:015}", 1_800_000_000 + n * 20)
            for n in range(first, min(count, first + 5000))))
"""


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
    def __init__(self, home: Path, size: str, seed: int) -> None:
        sessions, profiles = SIZES[size]
        self.size, self.sample = size, Sample(home, ["default", *(f"p{n}" for n in range(1, profiles))], seed, "DELETE")
        self.sample.add_history(sessions, days=730 if size == "aged" else 90, jobs=33)
        if size == "long":
            self.sample.chat(100_000, seconds=60 * DAY)
        # Installed packages can add tens of milliseconds to both sides of a ratio.
        venv.create(home / "bare", symlinks=True)
        self.python = home / "bare/bin/python"
        self.env = {name: value for name, value in self.sample.env.items() if not name.startswith("PYTHON")}

    def run(self, *arguments: object) -> tuple[float, float]:
        """Seconds and peak MiB."""
        started = time.perf_counter()
        process = subprocess.Popen([self.python, *map(str, arguments)], env=self.env, stdout=subprocess.DEVNULL)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        if process.returncode:
            sys.exit(f"{arguments} failed")
        return time.perf_counter() - started, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)

    def routine(self, what: str, *arguments: object, before: Callable[[], object] = list) -> None:
        """The median of seven runs after a warm-up, each against the scan floor run next to it."""
        pairs = []
        for _ in range(8):
            before()
            floor = self.run("-c", SCAN, self.sample.dashboard, *self.sample.profiles)[0]
            pairs.append((self.run(*arguments)[0], floor))
        ratio = median(seconds / floor for seconds, floor in pairs[1:])
        print(f"{self.size:7}{what:22}{median(seconds for seconds, _ in pairs[1:]):8.3f} s{ratio:7.2f} x scan floor")

    def once(self, what: str, floor: float, *arguments: object) -> None:
        done = Event()
        with ThreadPoolExecutor() as pool:
            waits = [pool.submit(longest_wait, p, done) for p in (self.sample.profiles, [self.sample.dashboard])]
            try:
                seconds, memory = self.run(*arguments)
            finally:
                done.set()
        waited = "Hermes waited {:.2f} s, CC Switch {:.2f} s".format(*(wait.result() for wait in waits))
        print(f"{self.size:7}{what:22}{seconds:8.3f} s{seconds / floor:7.2f} x insert floor{memory:5.0f} MiB  {waited}")

    def measure(self) -> None:
        sample, export = self.sample, self.sample.home / "export"
        empty = shutil.copy(sample.dashboard, sample.home / "empty.db")
        floor = self.run("-c", INSERT, shutil.copy(empty, sample.home / "floor.db"), sample.calls)[0]
        print(f"{self.size}: {sample.calls:,} calls; the insert floor takes {floor:.2f} s")
        self.once("first --dry-run", floor, SYNC, "--dry-run")
        self.once("first sync", floor, SCHEDULED)
        sample.roll_up()
        if self.size == "aged":
            self.prune()
        self.routine("nothing new", SCHEDULED)
        self.routine("new usage", SCHEDULED, before=lambda: sample.chat(10))
        for mode in ("--check", "--report", "--dry-run"):
            self.routine(mode, SYNC, mode)
        self.once("first view", floor, COST, "daily")
        for view in VIEWS:
            self.routine(view, COST, *view.split(), before=lambda: sample.chat(10))
        self.routine("--html", COST, "--html", sample.home / "page.html")
        run_script(sample.ledger, "UPDATE files SET read_whole_at = 0")
        self.once("daily full read", floor, SCHEDULED)
        self.once("--export", floor, SYNC, "--export", export)
        elsewhere = "--cc-switch-db", empty, "--state-db", sample.home / "other/ledger.db", "--import", export
        nobody = Sample(sample.home / "other", ["default"]).profiles[0]
        self.once("first --import", floor, SYNC, "--hermes-db", nobody, *elsewhere)
        self.once("--import again", floor, SYNC, "--hermes-db", nobody, *elsewhere)
        rule = '{"rules": [{"model": "*", "input": 1, "output": 2, "cache_read": 0.1}]}'
        sample.ledger.with_name("prices.json").write_text(rule)
        self.once("--reprice", floor, SYNC, "--reprice")
        run_script(sample.dashboard, "DELETE FROM proxy_request_logs WHERE rowid % 100 = 0")
        self.once("refill", floor, SCHEDULED)
        self.once("--adopt", floor, SYNC, "--adopt")
        self.once("--purge", floor, SYNC, "--purge")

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
