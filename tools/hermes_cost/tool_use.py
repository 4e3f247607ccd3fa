"""Which tools the agent called, from the names in Hermes' messages. Their arguments and results are never read."""

from __future__ import annotations

import os
from contextlib import closing

from .books import Books
from .script import EARLIEST, EXIT_BAD_HERMES, LATEST, Failure, HermesFile, name_of
from .spend import Scope

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MESSAGES_PER_READ = 2000  # with a rollback journal, Hermes cannot write while we read
SCHEMA = "CREATE TABLE IF NOT EXISTS cost_tools (day, file, tool, calls, PRIMARY KEY (day, file, tool)) WITHOUT ROWID"


class ToolUse:
    """Counts by day are kept in the ledger, so that each message is read once."""

    def __init__(self, books: Books) -> None:
        self.books, self.ledger = books, books.ledger
        self.problems: list[str] = []
        self.ledger.query(SCHEMA)
        for file in books.local:
            self.count_new(file)

    def select(self, source: HermesFile, sql: str, *values: object) -> list[Any]:
        return source.query(sql, values) if source.columns("messages") >= {"role", "tool_name", "timestamp"} else []

    def opened(self, file: int) -> HermesFile | None:
        profile = self.books.local.get(file)
        return HermesFile(profile) if profile and file > 0 and os.path.isfile(profile.path) else None

    def count_new(self, file: int) -> None:
        try:
            if source := self.opened(file):
                with closing(source.db):
                    self.count_in(source, file)
        except Failure as failure:
            if failure.code != EXIT_BAD_HERMES:
                raise
            self.problems.append(f"The tool use of profile {self.books.profile_of[file]} could not be read.")

    def count_in(self, source: HermesFile, file: int) -> None:
        setting = f"cost_tools_{file}"
        for (last,) in self.select(source, "SELECT IFNULL(MAX(rowid), 0) FROM messages"):
            after = self.ledger.setting(setting, 0)
            while after < last:
                end = source.query(
                    f"SELECT rowid FROM messages WHERE rowid > ? LIMIT 1 OFFSET {MESSAGES_PER_READ}", [after]
                )
                stop = min(end[0][0], last) if end else last
                found = source.query(
                    "SELECT date(timestamp, 'unixepoch', 'localtime'), tool_name, COUNT(*) FROM messages"
                    " WHERE rowid > ? AND rowid <= ? AND role = 'tool' AND timestamp > ? AND timestamp < ? GROUP BY 1, 2",
                    (after, stop, EARLIEST, LATEST),
                )
                for day, tool, calls in found:
                    self.ledger.query(
                        "INSERT INTO cost_tools VALUES (?, ?, ?, ?)"
                        " ON CONFLICT (day, file, tool) DO UPDATE SET calls = calls + excluded.calls",
                        (day.decode(), file, name_of(tool) or "unknown", calls),
                    )
                self.ledger.remember(**{setting: (after := stop)})
            self.ledger.remember(**{setting: last})  # it falls when Hermes is restored from a backup

    def counts(self, scope: Scope) -> dict[str, int]:
        """Of the profiles that are here now: a renamed one has been counted again under its new name."""
        files = frozenset(self.books.local if scope.files is None else scope.files.intersection(self.books.local))
        sql = f"SELECT tool, SUM(calls) FROM cost_tools WHERE {Scope(scope.window, files).sql} GROUP BY 1 ORDER BY 2 DESC, 1"
        return dict(self.ledger.query(sql))

    def longest_streak(self, session: int, scope: Scope) -> tuple[str, int]:
        """The tool that a session called most often in a row, among its latest messages in the window."""
        from itertools import groupby

        name, file = self.books.names_of([session])[session], self.books.lineage.link(session).file
        source = None if self.problems else self.opened(file)
        if not source:
            return "", 0
        with closing(source.db):
            found = self.select(
                source,
                "SELECT role = 'tool', tool_name FROM messages WHERE session_id = ? AND timestamp >= ? AND timestamp < ?"
                f" ORDER BY timestamp DESC LIMIT {MESSAGES_PER_READ}",
                name,
                *scope.window.moments,
            )
        streaks = ((name_of(tool), len(list(run))) for tool, run in groupby(tool for is_tool, tool in found if is_tool))
        return max(streaks, key=lambda streak: streak[1], default=("", 0))
