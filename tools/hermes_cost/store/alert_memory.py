"""alerts.db: the limits that `alerts` was given, and what it has said.

It is a file of its own. While a sync holds the ledger, a view works on a copy of that and can save nothing in it, and
a ledger that cannot be opened is itself something to say only once.
"""

from __future__ import annotations

import json
import os
import sqlite3
from contextlib import closing, contextmanager
from typing import Iterator

from ..sync_script import EXIT_ATTENTION, EXIT_WRITE, Failure, make_folder, tr

LOCK_WAIT = 300  # seconds: another `alerts` may be waiting for Hermes to pause a job
SCHEMA = "CREATE TABLE IF NOT EXISTS memories (filters TEXT PRIMARY KEY, memory TEXT)"


class Memory:
    """Each combination of filters has its own, so that a watch on one profile does not silence another."""

    def __init__(self, text: str = "{}") -> None:
        saved = json.loads(text)
        self.limits: dict[str, tuple[int, str, float]] = saved.get("limits", {})  # by kind: amount, currency, rate
        self.silent_until: dict[str, float] = saved.get("silent_until", {})  # by the key of an alert
        self.paused_at: dict[str, float] = saved.get("paused_at", {})  # when a runaway job was last seen paused
        self.last_day: str = saved.get("last_day", "")  # on which the limits were looked at

    def text(self) -> str:
        return json.dumps(vars(self), sort_keys=True)


def memory_path(ledger_path: str) -> str:
    return os.path.join(os.path.dirname(ledger_path), "alerts.db")


@contextmanager
def connected(path: str) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(path, timeout=LOCK_WAIT, isolation_level=None)) as db:
            db.execute(SCHEMA)
            yield db
    except sqlite3.OperationalError as error:
        message = tr(
            "Cannot use {path}: {error}. Check the disk's free space and the file's permissions.",
            path=path,
            error=error,
        )
        raise Failure(EXIT_WRITE, message) from error
    except (sqlite3.DatabaseError, json.JSONDecodeError) as error:
        message = tr(
            "{path} is damaged: {error}. Delete it, and give `alerts` its limits again.", path=path, error=error
        )
        raise Failure(EXIT_ATTENTION, message) from error


def memory_in(db: sqlite3.Connection, filters: str) -> Memory:
    found = db.execute("SELECT memory FROM memories WHERE filters = ?", [filters]).fetchall()
    return Memory(found[0][0]) if found else Memory()


def recall(path: str, filters: str) -> Memory:
    if not os.path.exists(path):
        return Memory()
    with connected(path) as db:
        return memory_in(db, filters)


@contextmanager
def revising(path: str, filters: str) -> Iterator[Memory]:
    """One process at a time gets the memory. Its changes are saved only if the block ends well."""
    make_folder(os.path.dirname(path))
    os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
    with connected(path) as db:
        db.execute("BEGIN IMMEDIATE")
        memory = memory_in(db, filters)
        before = memory.text()
        yield memory
        if memory.text() != before:
            db.execute("REPLACE INTO memories VALUES (?, ?)", (filters, memory.text()))
        db.execute("COMMIT")
