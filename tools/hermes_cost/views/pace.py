"""What each job and each session spent in the last 60 minutes, and what an hour of it usually costs."""

from __future__ import annotations

from typing import Mapping, NamedTuple

from ..store.jobs import job_names
from ..store.scope import Scope
from ..store.sessions import SessionInfo, session_info
from ..store.spending import Spending, merged
from ..store.watching import HOUR, earlier_hours
from ..sync_script import DOLLAR
from .question import Question

JOB, SESSION = "job", "session"
USUAL_HOURS = 14 * 24
LEAST_RUNAWAY, RUNAWAY_FACTOR = DOLLAR, 5


class Pace(NamedTuple):
    kind: str  # job or session
    id: str  # Hermes' own
    name: str
    file: int
    source: str
    spending: Spending
    usual: int | None

    @property
    def runaway(self) -> bool:
        return is_runaway(self.spending.cost, self.usual)


def is_runaway(cost: int, usual: int | None) -> bool:
    return usual is not None and cost > LEAST_RUNAWAY and cost > RUNAWAY_FACTOR * usual


def usual_of(hours: Mapping[int, int]) -> int | None:
    """The median of these costs, whose keys say how many hours ago each ended.

    What began in the hour before the last has no history yet: that may be its first few minutes, and beside them any
    steady pace would look like a runaway.
    """
    if max(hours, default=0) < 2:
        return None
    costs = sorted(hours.values())
    return (costs[(len(costs) - 1) // 2] + costs[len(costs) // 2]) // 2


def last_hour(question: Question) -> Scope:
    """With an hour to spare for another machine's clock that is ahead."""
    now = question.store.calendar.now
    return question.scope._replace(period=None, start=now - HOUR, end=now + HOUR)


def job_paces(question: Question, spendings: Mapping[tuple[str, int], Spending]) -> list[Pace]:
    """`spendings` is by job and file: a copy of a profile has jobs with the same ids, which go their own ways."""
    if not spendings:
        return []
    scope = question.scope._replace(jobs=frozenset(job for job, _ in spendings))
    hours, names = earlier_hours(question.store, scope, USUAL_HOURS, "job", "file"), job_names(question.store)
    return [
        Pace(JOB, job, names.get(job, job), file, "cron", spending, usual_of(hours.get((job, file), {})))
        for (job, file), spending in spendings.items()
    ]


def session_paces(question: Question, spendings: Mapping[SessionInfo, Spending]) -> list[Pace]:
    """A session without a history of its own is held against its source's."""
    if not spendings:
        return []
    store, scope = question.store, question.scope
    own = earlier_hours(store, scope._replace(leads=frozenset(lead.id for lead in spendings)), USUAL_HOURS, "lead")
    usuals = {lead: usual_of(own.get((lead.id,), {})) for lead in spendings}
    new = [lead for lead, usual in usuals.items() if usual is None]
    if new:
        sources = scope._replace(sources=frozenset(lead.source for lead in new))
        theirs = earlier_hours(store, sources, USUAL_HOURS, "source")
        usuals.update((lead, usual_of(theirs.get((lead.source,), {}))) for lead in new)
    return [
        Pace(SESSION, lead.name, lead.name, lead.file, lead.source, spending, usuals[lead])
        for lead, spending in spendings.items()
    ]


def paces(question: Question, least_cost: int = 0) -> list[Pace]:
    """The dearest first. A subagent counts towards the session that it works for, and a run towards its job."""
    store = question.store
    found = store.spending_by(last_hour(question), "job", "file", "lead")
    by_job = merged({key: spending for key, spending in found.items() if key[0]}, lambda key: key[:2])
    by_lead = merged({key: spending for key, spending in found.items() if not key[0]}, lambda key: key[2])
    jobs = {job: spending for job, spending in by_job.items() if spending.cost >= least_cost}
    leads = {session_info(store, lead): spending for lead, spending in by_lead.items() if spending.cost >= least_cost}
    both = job_paces(question, jobs) + session_paces(question, leads)
    return sorted(both, key=lambda pace: (-pace.spending.cost, -pace.spending.tokens, pace.id))
