"""Single calls and failed attempts, the newest first. Calls that no log tells apart share a line."""

from __future__ import annotations

from functools import lru_cache, partial
from typing import Iterator

from ..render.report import COST, INPUT_IN_ALL, OUTPUT, UNKNOWN, Column, Line, Report, Table, seconds, summed
from ..store.calls import PricedEntry, newest_entries
from ..store.sessions import session_info
from ..store.spending import Spending
from ..sync_script import counted, tr, translatable
from .question import Question
from .sentences import empty_report, footnotes, headline

OK = 200
LATENCY = Column(translatable("latency"), lambda line: seconds(line.fact("latency_ms")) if line.facts else "")


def remark_on(entry: PricedEntry) -> str:
    """Where the entry is not one successful call."""
    if entry.status is not None:
        cause = " ".join(str(part) for part in (entry.status, entry.error) if part)
        return tr("failed: {cause}", cause=cause or UNKNOWN)
    if entry.spending.calls != 1:
        return tr("the sum of {calls}", calls=counted(entry.spending.calls, "call"))
    return ""


def call_line(question: Question, entry: PricedEntry, session: str) -> Line:
    store = question.store
    moment = store.calendar.local(entry.at)
    facts = {
        "time": moment.isoformat(timespec="seconds"),
        "model": entry.route.model,
        "provider": entry.provider,
        "task": entry.route.task or None,
        "profile": store.profile_of[entry.file],
        "session": None if question.request.masked and not entry.job else session,
        "job": entry.job or None,
        "status": OK if entry.status is None else entry.status,
        "error": entry.error or None,
        "latency_ms": entry.latency_ms,
        "first_token_ms": entry.first_token_ms,
    }
    clock = moment.strftime("%H:%M:%S" if moment.date() == store.calendar.today else "%m-%d %H:%M")
    name = f"{clock} {entry.route.model.rpartition('/')[2]}"
    if entry.route.task:
        name += f" ({entry.route.task})"
    return Line(f"call-{entry.id}", entry.spending, facts, name, remark_on(entry))


def call_lines(question: Question, most: int | None) -> Iterator[Line]:
    info_of = lru_cache(maxsize=1000)(partial(session_info, question.store))
    for entry in newest_entries(question.store, question.scope, most):
        yield call_line(question, entry, info_of(entry.session).name)


def share_notes(listed: Spending) -> list[str]:
    if listed.recorded >= listed.calls:
        return []
    return [tr("No log has the calls without a latency, so their tokens and times are shares of sums.")]


def calls(question: Question, subject: str = "Hermes") -> Report:
    """Unlike other views, it keeps to a --limit in JSON and CSV too: few who ask for the latest want them all."""
    total, most = question.store.total(question.scope), question.request.limit or question.request.most_lines()
    if not total.labels:
        return empty_report(question)
    conclusion = headline(question, total, subject)
    if question.request.as_data and not most:
        notes = footnotes(question, total) + share_notes(total)
        return Report(conclusion, (), call_lines(question, None), total, notes)
    lines = list(call_lines(question, most))
    listed = summed("total", lines)
    if len(lines) == most:
        conclusion += " " + tr("The latest are below; --limit N shows more.")
    table = Table(translatable("call"), lines, (INPUT_IN_ALL, OUTPUT, LATENCY, COST), listed)
    if question.request.as_data:
        total = listed.spending
    return Report(conclusion, [table], lines, total, footnotes(question, total) + share_notes(listed.spending))
