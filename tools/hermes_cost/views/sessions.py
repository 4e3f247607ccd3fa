"""The dearest sessions, and one session by model and task. A session's subagents count towards it."""

from __future__ import annotations

from typing import Collection, Mapping

from ..render.report import (
    CALLS,
    COST,
    TOKENS,
    TOKENS_BY_KIND,
    Column,
    Line,
    Report,
    Table,
    calls_and_failures,
    dearest_first,
    rest_of,
    shortened,
    summed,
    text_column,
)
from ..request import mistake
from ..store.jobs import given_names
from ..store.reader import Store
from ..store.scope import Scope
from ..store.sessions import LeadSpending, dearest_leads, family_of, names_beginning, session_info, sessions_named
from ..store.spending import Spending, added
from ..sync_script import counted, tr, translatable
from .question import Question
from .sentences import empty_report, footnotes, headline, token_note, when

JOB_OR_SOURCE = Column(
    translatable("job or source"), lambda line: line.fact("job_name") or line.fact("source") or "", is_text=True
)
SESSION_COLUMNS = (
    text_column(translatable("profile"), "profile", spare=2),
    JOB_OR_SOURCE,
    CALLS,
    TOKENS._replace(spare=3),
    COST,
)


def subagent_lines(question: Question, scope: Scope, apart_from: Collection[int]) -> list[Line]:
    lines = []
    for session, spending in question.store.spending_by(scope, "session").items():
        info = session_info(question.store, session)
        if info.source == "subagent" and session not in apart_from:
            lines.append(Line(info.name, spending))
    return dearest_first(lines)


def session_line(question: Question, found: LeadSpending, jobs: Mapping[str, str]) -> Line:
    store, lead = question.store, found.lead
    subagents, name, below = [], "", ""
    if found.has_helpers:
        subagents = subagent_lines(question, question.scope._replace(leads=frozenset([lead.id])), [lead.id])
    if subagents:
        theirs = added(line.spending for line in subagents)
        below = tr(
            "of which {subagents}: {calls}, {cost}",
            subagents=counted(len(subagents), "subagent"),
            calls=counted(theirs.calls, "call"),
            cost=question.currency.cost(theirs),
        )
    if question.request.masked and not lead.job:
        name = tr("(a {source} session)", source=lead.source)
    facts = {
        "profile": store.profiles_in(found.files),
        "source": lead.source,
        "started_at": store.calendar.iso(lead.started_at) if lead.started_at else None,
        "job": lead.job or None,
        "subagents": subagents,
        "job_name": jobs.get(lead.job, lead.job) or None,
    }
    return Line(lead.name, found.spending, facts, name, below)


def lead_line(question: Question, lead: int) -> Line:
    """One session as the view `sessions` shows it."""
    store = question.store
    info = session_info(store, lead)
    found = list(dearest_leads(store, question.scope._replace(leads=frozenset([lead]))))
    jobs = given_names(store, question.scope.files) if info.job else {}
    return session_line(question, found[0] if found else LeadSpending(info, [info.file], False, Spending()), jobs)


def sessions(question: Question) -> Report:
    store, scope = question.store, question.scope
    total = store.total(scope)
    if not total.labels:
        return empty_report(question)
    jobs = given_names(store, scope.files)
    lines = (
        session_line(question, found, jobs) for found in dearest_leads(store, scope, question.request.most_lines())
    )
    report = Report(headline(question, total), (), lines, total, footnotes(question, total, beside_dashboard=True))
    if question.request.as_data:
        return report
    shown = list(lines)
    others = rest_of(total, shown)
    table = Table(translatable("session"), shown + others, SESSION_COLUMNS, Line("total", total), name_room=33)
    return report._replace(parts=[table], lines=shown)


def full_name(store: Store, start: str) -> str:
    names = names_beginning(store, start, most=4)
    if not names:
        raise mistake(tr("There is no session {name}. The view `sessions --all` lists the ids.", name=start[:80]))
    if len(names) > 1 and names[0] != start:
        some = ", ".join(names)
        raise mistake(tr("Several ids begin with {start}, such as {some}. Give more of one.", start=start, some=some))
    return names[0]


def route_lines(question: Question, scope: Scope) -> list[Line]:
    return dearest_first(
        Line(f"{model} ({task})" if task else model, spending, {"model": model, "task": task or None})
        for (model, task), spending in question.store.spending_by(scope, "model", "task").items()
    )


def session_report(question: Question, own: Collection[int], subject: str) -> Report:
    scope = question.scope._replace(sessions=family_of(question.store, own))
    lines, subagents = route_lines(question, scope), subagent_lines(question, scope, own)
    total, most = summed("total", lines), question.request.most_lines()
    notes, more = footnotes(question, total.spending), {"subagents": subagents}
    if not lines:
        return Report(
            tr("{subject} has no usage {when}.", subject=subject, when=when(question)), notes=notes, more=more
        )
    columns = (*calls_and_failures(total.spending), *TOKENS_BY_KIND, COST)
    parts = [Table(translatable("model (task)"), shortened(lines, most), columns, total)]
    if subagents:
        heading = translatable("of which subagents")
        parts.append(Table(heading, shortened(subagents, most), (CALLS, COST), summed("total", subagents)))
    if len(own) > 1:
        notes.append(tr("{count} sessions have this id, and are added up; --profile picks one.", count=len(own)))
    notes.append(token_note(total.spending))
    return Report(headline(question, total.spending, subject), parts, lines, total.spending, notes, more)


def session(question: Question) -> Report:
    store = question.store
    name = full_name(store, question.request.argument)
    own = sessions_named(store, name, question.scope.files) or sessions_named(store, name)
    return session_report(question, own, tr("Session {name}", name=name))
