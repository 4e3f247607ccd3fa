"""Which of a cron job's executions started which of its sessions."""

from __future__ import annotations

from bisect import bisect
from typing import Iterator, NamedTuple

from ..sync_script import DAY, Ledger

SLACK = 5.0  # seconds by which a session may start outside its execution
LONGEST_RUN = 7 * DAY
MOST_AT_ONCE = 32  # executions of one job that overlap
UNPAIRED_EXECUTIONS = """
    SELECT * FROM cost_executions WHERE job = ? AND claimed_at >= ? AND session = 0 ORDER BY claimed_at"""
UNPAIRED_SESSIONS = """
    SELECT lead, link.started_at, file, cron_request FROM cost_links AS link JOIN sessions ON id = lead
    WHERE job = ? AND link.started_at >= ? AND link.session = lead
        AND NOT EXISTS (SELECT 1 FROM cost_executions WHERE session = lead AND session > 0)"""


class Execution(NamedTuple):
    job: str
    claimed_at: float
    id: str
    finished_at: float | None
    status: str
    file: int
    session: int = 0  # the agent's, if it had one


class CronSession(NamedTuple):
    id: int
    started_at: float
    file: int
    cron_request: str


class Fit(NamedTuple):
    """How well a session goes with an execution. The best sorts first."""

    in_another_file: bool
    seconds_outside: float
    seconds_apart: float
    session: int
    place: int  # of the execution


def fits_of(executions: list[Execution], sessions: list[CronSession]) -> Iterator[Fit]:
    """Newer Hermes names the execution in the session's request. Otherwise the session began during it."""
    times = [execution.claimed_at for execution in executions]
    places = {execution.id: place for place, execution in enumerate(executions)}
    for session in sessions:
        named = places.get(session.cron_request.rpartition(":")[2])
        if named is not None:
            yield Fit(executions[named].file != session.file, -1, 0, session.id, named)
            continue
        later = bisect(times, session.started_at + SLACK)
        for place in range(max(0, later - MOST_AT_ONCE), later):
            execution = executions[place]
            finished_at = execution.finished_at or execution.claimed_at + LONGEST_RUN
            outside = max(0, execution.claimed_at - session.started_at, session.started_at - finished_at)
            if outside <= SLACK:
                apart = abs(session.started_at - execution.claimed_at)
                yield Fit(execution.file != session.file, outside, apart, session.id, place)


def paired(executions: list[Execution], sessions: list[CronSession]) -> list[Execution]:
    """Those of one job's executions, given in order of time, that have found their session."""
    pairs: dict[int, int] = {}
    taken = set()
    for fit in sorted(fits_of(executions, sessions)):
        if fit.place not in pairs and fit.session not in taken:
            pairs[fit.place] = fit.session
            taken.add(fit.session)
    return [executions[place]._replace(session=session) for place, session in pairs.items()]


def pair_since(ledger: Ledger, job: str, since: float) -> None:
    executions = [Execution(*cells) for cells in ledger.query(UNPAIRED_EXECUTIONS, (job, since - LONGEST_RUN))]
    if executions:
        sessions = [CronSession(*cells) for cells in ledger.query(UNPAIRED_SESSIONS, (job, since - SLACK))]
        ledger.insert("cost_executions", paired(executions, sessions))
