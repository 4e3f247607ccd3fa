"""Which tools the agent called, from the names in Hermes' messages. Their arguments and results are never read."""

from __future__ import annotations

from contextlib import contextmanager
from itertools import groupby
from typing import Iterator

from ..sync_script import EXIT_BAD_HERMES, Failure, HermesDatabase, name_of
from .calendar import QUARTER_HOUR
from .reader import Store, all_of
from .scope import Scope
from .sessions import session_info

PAGE = 2000  # messages: with a rollback journal, Hermes cannot write while we read
NEEDED_COLUMNS = {"session_id", "role", "tool_name", "timestamp"}
# `at` is the start of a quarter of an hour, so that the counts serve every time zone.
SCHEMA = """CREATE TABLE IF NOT EXISTS cost_tools (at INTEGER, file INTEGER, tool TEXT, calls INTEGER,
    PRIMARY KEY (at, file, tool)) WITHOUT ROWID"""
ADD = """INSERT INTO cost_tools VALUES (?, ?, ?, ?)
    ON CONFLICT (at, file, tool) DO UPDATE SET calls = calls + excluded.calls"""
BY_QUARTER_HOUR = f"""
    SELECT CAST(timestamp AS INTEGER) / {QUARTER_HOUR} * {QUARTER_HOUR}, tool_name, COUNT(*) FROM messages
    WHERE rowid > ? AND rowid <= ? AND role = 'tool' AND timestamp > 0 GROUP BY 1, 2"""


class ToolUse:
    """The counts are kept in the ledger, so that each message is read once."""

    def __init__(self, store: Store) -> None:
        self.store, self.ledger = store, store.ledger
        self.databases: dict[int, HermesDatabase] = {}  # by file
        self.unreadable: list[str] = []  # profiles
        self.ledger.query(SCHEMA)

    def close(self) -> None:
        for database in self.databases.values():
            database.db.close()

    @contextmanager
    def reading(self, file: int) -> Iterator[None]:
        """Gives up on a database that cannot be read."""
        try:
            yield
        except Failure as failure:
            if failure.code != EXIT_BAD_HERMES:
                raise
            self.unreadable.append(self.store.profile_of[file])
            if file in self.databases:
                self.databases.pop(file).db.close()

    def count_new(self) -> None:
        for file, profile in self.store.homes.items():
            if file not in self.store.accounts.collector.read:
                continue
            with self.reading(file):
                database = self.databases[file] = HermesDatabase(profile.path)
                if database.columns("messages") >= NEEDED_COLUMNS:
                    self.count_in(database, file)
                else:
                    self.databases.pop(file).db.close()

    def count_in(self, database: HermesDatabase, file: int) -> None:
        setting = f"cost_tools_{file}"
        after, last = self.ledger.setting(setting, 0), database.value("SELECT IFNULL(MAX(rowid), 0) FROM messages")
        while after < last:
            page_end = database.query(f"SELECT rowid FROM messages WHERE rowid > ? LIMIT 1 OFFSET {PAGE}", [after])
            stop = min(page_end[0][0], last) if page_end else last
            for at, tool, calls in database.query(BY_QUARTER_HOUR, (after, stop)):
                self.ledger.query(ADD, (at, file, name_of(tool) or "unknown", calls))
            after = stop
            self.ledger.remember(**{setting: after})
        self.ledger.remember(**{setting: last})  # it falls when Hermes is restored from a backup

    def counts(self, scope: Scope) -> dict[str, int]:
        """Of the profiles that are here now: a renamed one has been counted again under its new name."""
        files = frozenset(file for file in self.store.homes if scope.files is None or file in scope.files)
        condition = all_of(self.store.moment_filters(scope, "at") + self.store.filters(Scope(files=files)))
        sql = f"SELECT tool, SUM(calls) FROM cost_tools WHERE {condition} GROUP BY tool ORDER BY 2 DESC, tool"
        return dict(self.ledger.query(sql))

    def longest_streak(self, scope: Scope, lead: int) -> tuple[str, int]:
        """The tool called most often in a row, among the latest messages of the lead's busiest session."""
        members = self.store.spending_by(scope._replace(leads=frozenset([lead])), "session")
        busiest = session_info(self.store, max(members, key=lambda session: members[session].calls))
        sql = f"""
            SELECT role = 'tool', tool_name FROM messages
            WHERE session_id = ? AND {all_of(self.store.moment_filters(scope, "timestamp"))}
            ORDER BY timestamp DESC LIMIT {PAGE}"""
        tools = []
        if busiest.file in self.databases:
            with self.reading(busiest.file):
                tools = [tool for is_tool, tool in self.databases[busiest.file].query(sql, [busiest.name]) if is_tool]
        streaks = ((name_of(tool), len(list(uses))) for tool, uses in groupby(tools))
        return max(streaks, key=lambda streak: streak[1], default=("", 0))
