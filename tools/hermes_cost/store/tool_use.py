"""Which tools the agent called, from the names in Hermes' messages. Their arguments and results are never read."""

from __future__ import annotations

import os
from itertools import groupby

from ..sync_script import EARLIEST, EXIT_BAD_HERMES, LATEST, Failure, HermesFile, name_of
from .reader import Books
from .spending import Scope

PAGE = 2000  # messages: with a rollback journal, Hermes cannot write while we read
SCHEMA = "CREATE TABLE IF NOT EXISTS cost_tools (day, file, tool, calls, PRIMARY KEY (day, file, tool)) WITHOUT ROWID"
ADD = """INSERT INTO cost_tools VALUES (?, ?, ?, ?)
    ON CONFLICT (day, file, tool) DO UPDATE SET calls = calls + excluded.calls"""
BY_DAY = f"""SELECT date(timestamp, 'unixepoch', 'localtime'), tool_name, COUNT(*) FROM messages
    WHERE rowid > ? AND rowid <= ? AND role = 'tool' AND timestamp > {EARLIEST} AND timestamp < {LATEST}
    GROUP BY 1, 2"""
LATEST_TOOLS = f"""SELECT role = 'tool', tool_name FROM messages
    WHERE session_id = ? AND timestamp >= ? AND timestamp < ? ORDER BY timestamp DESC LIMIT {PAGE}"""


class ToolUse:
    """Counts by day are kept in the ledger, so that each message is read once."""

    def __init__(self, books: Books) -> None:
        self.books, self.ledger = books, books.ledger
        self.sources: dict[int, HermesFile] = {}
        self.problems: list[str] = []
        self.ledger.query(SCHEMA)

    def close(self) -> None:
        for source in self.sources.values():
            source.db.close()

    def give_up(self, file: int, failure: Failure) -> None:
        if failure.code != EXIT_BAD_HERMES:
            raise failure
        self.problems.append(f"The tool use of profile {self.books.profile_of[file]} could not be read.")
        if file in self.sources:
            self.sources.pop(file).db.close()

    def count_new(self) -> None:
        for file, profile in self.books.local.items():
            try:
                if file > 0 and os.path.isfile(profile.path):
                    source = self.sources[file] = HermesFile(profile)
                    if source.columns("messages") >= {"session_id", "role", "tool_name", "timestamp"}:
                        self.count_in(source, file)
                    else:
                        self.sources.pop(file).db.close()
            except Failure as failure:
                self.give_up(file, failure)

    def count_in(self, source: HermesFile, file: int) -> None:
        setting = f"cost_tools_{file}"
        last, after = source.value("SELECT IFNULL(MAX(rowid), 0) FROM messages"), self.ledger.setting(setting, 0)
        while after < last:
            page = source.query(f"SELECT rowid FROM messages WHERE rowid > ? LIMIT 1 OFFSET {PAGE}", [after])
            stop = min(page[0][0], last) if page else last
            for day, tool, calls in source.query(BY_DAY, (after, stop)):
                self.ledger.query(ADD, (day.decode(), file, name_of(tool) or "unknown", calls))
            after = stop
            self.ledger.remember(**{setting: after})
        self.ledger.remember(**{setting: last})  # it falls when Hermes is restored from a backup

    def counts(self, scope: Scope) -> dict[str, int]:
        """Of the profiles that are here now: a renamed one has been counted again under its new name."""
        files = frozenset(self.books.local if scope.files is None else scope.files.intersection(self.books.local))
        sql = f"SELECT tool, SUM(calls) FROM cost_tools WHERE {Scope(scope.window, files).sql} GROUP BY 1"
        return dict(self.ledger.query(f"{sql} ORDER BY 2 DESC, 1"))

    def longest_streak(self, session: int, scope: Scope) -> tuple[str, int]:
        """The tool that a session called most often in a row, among its latest messages in the window."""
        name, file = self.books.names_of([session])[session], self.books.lineage.link(session).file
        found = []
        try:
            if file in self.sources:
                found = self.sources[file].query(LATEST_TOOLS, (name, *scope.window.moments))
        except Failure as failure:
            self.give_up(file, failure)
        streaks = ((name_of(tool), len(list(run))) for tool, run in groupby(tool for is_tool, tool in found if is_tool))
        return max(streaks, key=lambda streak: streak[1], default=("", 0))
