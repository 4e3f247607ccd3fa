"""Single calls and failed attempts, the newest first. Calls that no log tells apart share a line."""

from __future__ import annotations

from functools import lru_cache, partial
from typing import Iterator

from ..render.report import COST, INPUT_IN_ALL, OUTPUT, UNKNOWN, Column, Line, Report, Table, seconds, summed
from ..store.reader import PricedEntry
from ..store.sessions import session_info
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


def call_lines(question: Question) -> Iterator[Line]:
    info_of = lru_cache(maxsize=1000)(partial(session_info, question.store))
    for entry in question.store.entries(question.scope, question.request.most_lines()):
        yield call_line(question, entry, info_of(entry.session).name)


def calls(question: Question, subject: str = "Hermes") -> Report:
    total = question.store.total(question.scope)
    if not total.labels:
        return empty_report(question)
    lines, notes = call_lines(question), footnotes(question, total)
    if total.recorded < total.calls:
        notes.append(tr("No log has the calls without a latency, so their tokens and times are shares of sums."))
    report = Report(headline(question, total, subject), (), lines, total, notes)
    if question.request.as_data:
        return report
    shown = list(lines)
    table = Table(translatable("call"), shown, (INPUT_IN_ALL, OUTPUT, LATENCY, COST), summed("total", shown))
    if len(shown) == question.request.most_lines():
        latest = tr("The latest are below; --limit N shows more.")
        report = report._replace(headline=f"{report.headline} {latest}")
    return report._replace(parts=[table], lines=shown)
