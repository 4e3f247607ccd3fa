"""Says what is newly wrong, once, and with --pause-runaways pauses the jobs that run away.

It looks first, and lets go of the ledger. Then, holding its own memory, it pauses, prints, and only after that
remembers what it has said: an alert that could not be printed comes again.
"""

from __future__ import annotations

import time
from contextlib import nullcontext
from typing import Callable, Iterable, Mapping, NamedTuple, Sequence

from ..render.report import Line, Report
from ..request import Request, mistake
from ..store.alert_memory import Memory, memory_path, revising
from ..store.calendar import chosen_calendar
from ..store.reader import open_store
from ..store.spending import Spending
from ..store.watching import HOUR
from ..sync_script import DAY, Failure, Profile, find_ledger, say, speaking, tr
from . import alert_rules as rules
from .alert_rules import Alert
from .budget import refuse_unused_filters
from .hermes_cron import cron_command, is_enabled, pause, typed
from .limits import (
    SHOWN_CURRENCY,
    Allowance,
    allowances_in,
    filters_key,
    given_allowances,
    in_force,
    memory_of,
    remember_allowances,
)
from .pace import JOB, LEAST_RUNAWAY, Pace, is_runaway, paces
from .question import Question, question_for

# An alert is not said again until this long after it last held. What is judged by the hour can then be news again.
SILENCE, HOURLY_SILENCE = 400 * DAY, 3 * HOUR
HOURLY = (rules.RUNAWAY, rules.NOT_PAUSED, rules.FAILING_PROVIDER)
MOST_IN_FULL, MOST_BY_NAME = 3, 20  # of one kind


class RunawayJob(NamedTuple):
    """Of a profile on this machine."""

    alert: Alert
    id: str
    name: str
    home: str
    resumed: bool  # it was paused, and has not run away again since


class Look(NamedTuple):
    """All that is wrong at one moment, whether or not it has been said."""

    alerts: Sequence[Alert]
    allowances: Mapping[str, Allowance | None]  # given with this command
    runaway_jobs: Sequence[RunawayJob] = ()
    question: Question | None = None  # None if the ledger could not be looked at


def runaway_job(question: Question, pace: Pace, alert: Alert, memory: Memory) -> RunawayJob:
    store, resumed = question.store, False
    if alert.subject in memory.paused_at:
        job = question.scope._replace(period=None, jobs=frozenset([pace.id]), files=frozenset([pace.file]))
        since_pause = store.total(job._replace(start=memory.paused_at[alert.subject]))
        resumed = not is_runaway(since_pause.cost, pace.usual)
    return RunawayJob(alert, pace.id, alert.culprit, store.homes[pace.file].home, resumed)


def health_alerts(question: Question) -> list[Alert]:
    problems = question.store.health().problems
    if not problems:
        return []
    with speaking("en"):
        in_english = question.store.accounts.health().problems
    return rules.health_alerts(problems, in_english)


def look_at(question: Question) -> Look:
    refuse_unused_filters(question)
    memory, given = memory_of(question), given_allowances(question.request, question.currency)
    allowances = in_force({**allowances_in(memory, question.currency), **given})
    runaways = {pace: rules.runaway_alert(question, pace) for pace in paces(question, LEAST_RUNAWAY) if pace.runaway}
    alerts = [
        *runaways.values(),
        *rules.limit_alerts(question, allowances, memory.last_day),
        *rules.failing_job_alerts(question),
        *rules.failing_provider_alerts(question),
        *rules.unpriced_alerts(question, memory.silent_until),
        *health_alerts(question),
    ]
    jobs = [
        runaway_job(question, pace, alert, memory)
        for pace, alert in runaways.items()
        if pace.kind == JOB and pace.file in question.store.homes
    ]
    return Look(alerts, given, jobs, question)


def take_look(request: Request, also: Sequence[Profile]) -> Look:
    """What keeps the ledger shut is an alert too: as an error, Hermes would reword it and send it on every run."""
    if request.timezone:
        chosen_calendar(request.timezone)  # a mistake in the command stays an error
    store = None
    try:
        with open_store(request.options, also, request.timezone) as store:
            return look_at(question_for(store, request))
    except Failure as failure:
        if store or request.as_data:
            raise
        return Look([rules.failure_alert(failure)], given_allowances(request, SHOWN_CURRENCY))


def pause_runaways(jobs: Sequence[RunawayJob], memory: Memory) -> list[Alert]:
    """Tells of each job that it paused, or could not. One that the user has resumed is left to run."""
    alerts = []
    for job in jobs:
        enabled = is_enabled(job.home, job.id)
        if enabled is False:
            memory.paused_at[job.alert.subject] = time.time()
        if not enabled or job.resumed:
            continue
        obstacle = pause(job.home, job.id)
        if obstacle:
            lines = [tr("Job {name} could not be paused.", name=job.name), obstacle, job.alert.lines[-1]]
            alerts.append(Alert(rules.NOT_PAUSED, job.alert.subject, job.name, lines))
            continue
        memory.paused_at[job.alert.subject] = time.time()
        done = tr("It is paused now. A run that has begun goes on.")
        step = tr("Resume it: {command}", command=typed(cron_command(job.home, "resume", job.id)))
        alerts.append(Alert(rules.PAUSED, job.alert.subject, job.name, [*job.alert.lines[:-1], done, step]))
    return alerts


def news_in(alerts: Sequence[Alert], silent_until: Mapping[str, float], now: float) -> list[Alert]:
    """Each pause is told, in place of the alert about its job."""
    pauses = [alert for alert in alerts if alert.kind == rules.PAUSED]
    paused = {alert.subject for alert in pauses}
    others = [alert for alert in alerts if alert.subject not in paused and silent_until.get(alert.key, 0) <= now]
    return pauses + others


def silenced(alerts: Sequence[Alert], silent_until: Mapping[str, float], now: float, whole: bool) -> dict[str, float]:
    """What not to say from now on. A health problem that a whole look has not found is mended, and can return."""
    kept = {key: until for key, until in silent_until.items() if until > now}
    if whole:
        kept = {key: until for key, until in kept.items() if not key.startswith(rules.HEALTH)}
    for alert in alerts:
        kept[alert.key] = now + (HOURLY_SILENCE if alert.kind in HOURLY else SILENCE)
    return kept


def paragraphs_of(alike: Sequence[Alert]) -> list[str]:
    """For alerts of one kind. An outage can fail a hundred jobs at once, and a phone needs only the first in full."""
    if len(alike) <= MOST_IN_FULL + 1 or alike[0].kind in (rules.PAUSED, rules.HEALTH):
        return [alert.text for alert in alike]
    others = [alert.culprit for alert in alike[MOST_IN_FULL:]]
    names = ", ".join(others[:MOST_BY_NAME])
    if len(others) > MOST_BY_NAME:
        names += " " + tr("({count} more)", count=f"{len(others) - MOST_BY_NAME:,}")
    return [*(alert.text for alert in alike[:MOST_IN_FULL]), tr("The same goes for: {names}.", names=names)]


def text_for(alerts: Sequence[Alert]) -> str:
    """It is not wrapped: a phone does that, and a command must stay whole."""
    kinds: dict[str, list[Alert]] = {}
    for alert in alerts:
        kinds.setdefault(alert.kind, []).append(alert)
    return "\n\n".join(paragraph for alike in kinds.values() for paragraph in paragraphs_of(alike))


def data_for(question: Question, alerts: Sequence[Alert]) -> Iterable[str]:
    from ..render.json_csv import data_of

    lines = [
        Line(alert.key, Spending(), {"kind": alert.kind, "name": alert.culprit, "text": alert.text}) for alert in alerts
    ]
    return data_of(question, Report("", lines=lines))


def tell(look: Look, request: Request, write_data: Callable[[Iterable[str]], None]) -> None:
    with revising(memory_path(find_ledger(request.options)), filters_key(request)) as memory:
        alerts = list(look.alerts)
        if request.pause_runaways:
            alerts += pause_runaways(look.runaway_jobs, memory)
        now = time.time()
        news = news_in(alerts, memory.silent_until, now)
        if look.question and request.as_data:
            write_data(data_for(look.question, news))
        elif news:
            say(text_for(news))
        memory.silent_until = silenced(alerts, memory.silent_until, now, whole=bool(look.question))
        memory.paused_at = {job: at for job, at in memory.paused_at.items() if at > now - HOUR}
        if look.question:
            memory.last_day = str(look.question.store.calendar.today)
        remember_allowances(memory, look.allowances)


def watch(request: Request, also: Sequence[Profile], write_data: Callable[[Iterable[str]], None]) -> None:
    """`write_data` is given the JSON or CSV, if the request is for one. Those are always in English."""
    if request.html:
        raise mistake(tr("The view alerts has no page. Leave out --html."))
    with speaking("en") if request.as_data else nullcontext():
        tell(take_look(request, also), request, write_data)
