"""/aux. Calls, tokens and costs are the ledger's. Only the call log knows of failed attempts, and of time."""

from __future__ import annotations

from typing import Sequence

from ..render.report import (
    CALLS,
    COST,
    INPUT_IN_ALL,
    OUTPUT,
    Column,
    Line,
    Report,
    Table,
    count_column,
    dearest_first,
    seconds,
    shortened,
    summed,
)
from ..store.sessions import session_info
from ..store.spending import Spending
from ..sync_script import DAY, counted, tr, translatable
from ..views.groups import HEADINGS
from ..views.question import Question
from ..views.sentences import footnotes
from . import call_log
from .attempts import Attempt
from .chat import Chat, in_place_of_the_session

FROM_THE_LOG = ("failed", "milliseconds")
TIME = Column(translatable("time"), lambda line: seconds(line.fact("milliseconds")))
COLUMNS = (CALLS, count_column(translatable("failed"), "failed"), INPUT_IN_ALL, OUTPUT, TIME, COST)


def attempts_within(question: Question, home: str) -> list[Attempt]:
    store, scope = question.store, question.scope
    attempts = [attempt for attempt in call_log.auxiliary_attempts(home) if attempt.time >= (scope.start or 0)]
    if scope.sessions is None:
        return attempts
    names = {session_info(store, session).name for session in scope.sessions}
    return [attempt for attempt in attempts if attempt.session in names]


def line_of(key: str, spending: Spending, attempts: Sequence[Attempt]) -> Line:
    if not attempts:
        return Line(key, spending, dict.fromkeys(FROM_THE_LOG))
    milliseconds = round(1000 * sum(attempt.duration or 0 for attempt in attempts))
    failed = sum(attempt.failed for attempt in attempts)
    return Line(key, spending, {"failed": failed, "milliseconds": milliseconds})


def lines_by(dimension: str, spendings: dict[str, Spending], attempts: Sequence[Attempt]) -> list[Line]:
    attempts_of: dict[str, list[Attempt]] = {key: [] for key in spendings}
    for attempt in attempts:
        key = attempt.task
        if dimension == "model":  # Hermes may have counted it under the name in the response
            key = attempt.response_model if attempt.response_model in spendings else attempt.model
        attempts_of.setdefault(key or "unknown", []).append(attempt)
    return dearest_first(line_of(key, spendings.get(key, Spending()), made) for key, made in attempts_of.items())


def auxiliary_report(question: Question, home: str, when: str) -> Report:
    dimension, scope = question.request.by[0], question.scope._replace(auxiliary=True)
    attempts = attempts_within(question, home)
    lines = lines_by(dimension, question.store.spending_by(scope, dimension), attempts)
    if not lines:
        return Report(tr("No auxiliary calls {when}.", when=when))
    total = summed("total", lines, FROM_THE_LOG)
    table = Table(HEADINGS[dimension], shortened(lines, question.request.most_lines(), FROM_THE_LOG), COLUMNS, total)
    conclusion = tr("Auxiliary calls cost {cost} {when}.", cost=question.currency.figure(total.spending), when=when)
    uncounted = sum(not attempt.failed for attempt in attempts) - total.spending.calls
    if uncounted > 0:
        conclusion += " " + tr("The call log has {calls} that Hermes did not count.", calls=counted(uncounted, "call"))
    return Report(conclusion, [table], lines, total.spending, footnotes(question, total.spending))


def of_last_day(chat: Chat) -> Report:
    question = chat.about_own_profile()
    scope = question.scope._replace(start=question.store.calendar.now - DAY)
    return auxiliary_report(question.within(scope), chat.asker.home, tr("in this profile in the last 24 hours"))


def of_all_time(chat: Chat) -> Report:
    return auxiliary_report(chat.about_own_profile(), chat.asker.home, tr("in this profile so far"))


def of_own_session(chat: Chat) -> Report:
    if chat.asker.session is None:
        return in_place_of_the_session(of_last_day(chat))
    return auxiliary_report(chat.about_own_session(), chat.asker.home, tr("in this session"))
