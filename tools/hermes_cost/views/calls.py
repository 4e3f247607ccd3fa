"""Single calls and failed attempts, the newest first. Calls that no log tells apart share a line."""

from __future__ import annotations

from functools import lru_cache, partial
from typing import Iterator

from ..render.report import COST, INPUT_IN_ALL, OUTPUT, Column, Line, Report, Table, rest_of, seconds
from ..store.reader import PricedEntry
from ..store.sessions import session_info
from ..sync_script import counted, tr, translatable
from .question import Question
from .sentences import empty_report, footnotes, headline

OK = 200


def model_cell(line: Line) -> str:
    model, task = (line.fact("model") or "").rpartition("/")[2], line.fact("task")
    return f"{model} ({task})" if task else model


def status_cell(line: Line) -> str:
    if not line.facts:
        return ""
    if line.spending.failed_attempts:
        return str(line.fact("status") or tr("failed"))
    return counted(line.spending.calls, "call") if line.spending.calls != 1 else tr("ok")


COLUMNS = (
    Column(translatable("model"), model_cell, is_text=True),
    Column(translatable("status"), status_cell, is_text=True),
    INPUT_IN_ALL,
    OUTPUT,
    Column(translatable("latency"), lambda line: seconds(line.fact("latency_ms")) if line.facts else ""),
    COST,
)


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
    name = moment.strftime("%H:%M:%S" if moment.date() == store.calendar.today else "%m-%d %H:%M")
    return Line(f"call-{entry.id}", entry.spending, facts, name, below=entry.error or "")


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
        notes.append(tr("Calls without a latency are in no log, so their tokens and time are averages."))
    report = Report(headline(question, total, subject), (), lines, total, notes)
    if question.request.as_data:
        return report
    shown = list(lines)
    table = Table(translatable("time"), shown + rest_of(total, shown, tr("(earlier)")), COLUMNS, Line("total", total))
    return report._replace(parts=[table], lines=shown)
