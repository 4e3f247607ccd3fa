"""Which of the ledger's usage a view looks at."""

from __future__ import annotations

from typing import Iterable, NamedTuple

from .calendar import Period


class Scope(NamedTuple):
    """Usage must pass every filter. None lets all pass."""

    period: Period | None = None
    start: float | None = None  # epoch seconds, for a span that is not whole days
    end: float | None = None
    files: frozenset[int] | None = None
    models: frozenset[str] | None = None
    providers: frozenset[str] | None = None  # or hosts
    sources: frozenset[str] | None = None
    jobs: frozenset[str] | None = None
    scheduled: bool = False  # only the runs of cron jobs
    auxiliary: bool = False  # only calls that have a task
    leads: frozenset[int] | None = None
    sessions: frozenset[int] | None = None

    def during(self, period: Period | None) -> Scope:
        return self._replace(period=period)

    @property
    def picks_routes(self) -> bool:
        return self.models is not None or self.providers is not None or self.auxiliary

    @property
    def picks_sessions(self) -> bool:
        return self.leads is not None or self.sessions is not None


def literal(value: int | str) -> str:
    """In hexadecimal, no name can be read as SQL. Parameters will not do, since SQLite may take only 999."""
    if isinstance(value, str):
        return f"CAST(x'{value.encode().hex()}' AS TEXT)"
    return str(value)


def listed(values: Iterable[int | str]) -> str:
    """For SQL's IN."""
    return f"({', '.join(map(literal, values))})"
