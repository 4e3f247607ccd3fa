"""The dearest sessions, and one session by model and task. A session's subagents count towards it."""

from __future__ import annotations

from ..render.report import (
    CACHE,
    CALLS,
    COST,
    INPUT,
    OUTPUT,
    TOKENS,
    Report,
    Row,
    Table,
    dearest_first,
    shortened,
    summed,
    text_column,
)
from ..request import mistake
from ..store.reader import SPEND, Books, spend_in, spent_in
from ..store.spending import Scope, Spend, added, iso_time, listed
from ..sync_script import NamedTuple, counted, text_of
from .footnotes import footnotes, headline, nothing, token_note

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Sequence

    from ..store.pricing import Entry

LEAD = "job, started_at, lead"  # the start of the table's key, so that grouping by it needs no sorting


class Lead(NamedTuple):
    job: str
    started_at: float
    session: int


class Member(NamedTuple):
    session: int
    name: str
    source: str
    files: str
    spend: Spend


def members_of(books: Books, scope: Scope, lead: Lead | None = None) -> dict[Lead, list[Member]]:
    """What each session of one lead, or of every lead, has spent."""
    found = books.query(
        f"SELECT {LEAD}, session, (SELECT name FROM sessions WHERE id = session),"
        " (SELECT source FROM cost_links WHERE cost_links.session = cost_sessions.session),"
        f" GROUP_CONCAT(file), {SPEND} FROM cost_sessions WHERE {scope.sql} AND route"
        f" {'AND job = ? AND started_at = ? AND lead = ?' if lead else ''} GROUP BY {LEAD}, session",
        lead or (),
    )
    members: dict[Lead, list[Member]] = {}
    for job, started_at, number, session, name, source, files, *cells in found:
        member = Member(session, name, source, files, spend_in(cells))
        members.setdefault(Lead(job, started_at, number), []).append(member)
    return members


def session_row(books: Books, lead: Lead, members: Sequence[Member]) -> Row:
    own = next((member for member in members if member.session == lead.session), None)
    name = own.name if own else books.names_of([lead.session])[lead.session]
    source = own.source if own else books.lineage.link(lead.session).source
    subagents = dearest_first(
        [Row(member.name, member.spend) for member in members if member.source == "subagent" and member is not own]
    )
    facts = {
        "profile": books.profiles_in(",".join(member.files for member in members)),
        "source": source,
        "started_at": iso_time(lead.started_at) if lead.started_at else None,
        "job": lead.job or None,
        "subagents": subagents,
    }
    below = ""
    if subagents:
        theirs = added(row.spend for row in subagents)
        figures = f"{counted(theirs.calls, 'call')}, {books.request.currency.cost(theirs)}"
        below = f"of which {counted(len(subagents), 'subagent')}: {figures}"
    shown = f"(a {source} session)" if books.request.masked and not lead.job else ""
    return Row(name, added(member.spend for member in members), facts, shown, below)


def dearest_sessions(books: Books, scope: Scope, most: int | None) -> list[Row]:
    if most is None:
        members = members_of(books, scope)
    else:
        top = books.query(
            f"SELECT {LEAD} FROM cost_sessions WHERE {scope.sql} AND route GROUP BY {LEAD}"
            " ORDER BY SUM(cost_nano) DESC,"
            f" SUM(input_tokens + output_tokens + cache_read_tokens + cache_write_tokens) DESC LIMIT {most}"
        )
        members = {lead: members_of(books, scope, lead)[lead] for lead in map(Lead._make, top)}
    return dearest_first([session_row(books, lead, found) for lead, found in members.items()])


def sessions(books: Books) -> Report:
    request, scope = books.request, books.scope()
    rows, total = dearest_sessions(books, scope, request.most_rows()), books.total(scope)
    if not rows:
        return Report(nothing(request), (), (), total)
    rest = total.without(added(row.spend for row in rows))
    shown = [*rows, Row("(all others)", rest if rest.cost else Spend(rest.usage))] if any(rest.usage) else rows
    columns = (
        text_column("profile", "profile"),
        text_column("source", "source", 2),
        CALLS,
        TOKENS._replace(spare=3),
        COST,
    )
    table = Table("session", shown, columns, Row("total", total), name_room=33)
    return Report(headline(request, total), [table], rows, total, footnotes(books, total, scope))


def sessions_named(books: Books, name: str, files: frozenset[int] | None = None) -> list[int]:
    """There are several where profiles have equal ids, or where an id was used again."""
    held = (
        "1"
        if files is None
        else f"EXISTS (SELECT 1 FROM counter_snapshots WHERE session = id AND file IN {listed(files)})"
    )
    return [number for (number,) in books.query(f"SELECT id FROM sessions WHERE name = ? AND {held}", [text_of(name)])]


def full_name(books: Books, start: str) -> str:
    sql = "SELECT DISTINCT name FROM sessions WHERE name >= ? AND name < ? || char(1114111) ORDER BY name LIMIT 4"
    names = [name for (name,) in books.query(sql, [text_of(start)] * 2)]
    if not names:
        raise mistake(f"There is no session {start[:80]}. The view `sessions --all` lists the ids")
    if len(names) > 1 and names[0] != start:
        raise mistake(f"Several sessions begin with {start}, such as {', '.join(names)}. Give more of the id")
    return str(names[0])


def route_rows(books: Books, entries: Sequence[Entry]) -> list[Row]:
    groups: dict[tuple[str, str], list[Entry]] = {}
    for entry in entries:
        route = books.routes[entry.route]
        groups.setdefault((route.model, route.task), []).append(entry)
    return dearest_first([
        Row(f"{model} ({task})" if task else model, spent_in(group), {"model": model, "task": task or None})
        for (model, task), group in groups.items()
    ])  # fmt: skip


def subagent_rows(books: Books, entries: Sequence[Entry], own: Sequence[int]) -> list[Row]:
    groups: dict[int, list[Entry]] = {}
    for entry in entries:
        if entry.session not in own:
            groups.setdefault(entry.session, []).append(entry)
    return dearest_first([Row(name, spent_in(groups[number])) for number, name in books.names_of(list(groups)).items()])


def session_report(books: Books, own: list[int], subject: str) -> Report:
    request = books.request
    entries = list(books.entries(books.lineage.family(own), books.scope()))
    if not entries:
        return Report(f"{subject} has no usage {request.window if request.dated else 'so far'}.", (), (), Spend())
    rows, subagents = route_rows(books, entries), subagent_rows(books, entries, own)
    total, most = summed("total", rows), request.most_rows()
    tokens = (INPUT._replace(spare=1), OUTPUT._replace(spare=1), CACHE._replace(spare=2))
    parts = [Table("model (task)", shortened(rows, most), (CALLS, *tokens, COST), total)]
    if subagents:
        parts.append(Table("of which subagents", shortened(subagents, most), (CALLS, COST), summed("total", subagents)))
    notes = [token_note(total.spend), *footnotes(books, total.spend)]
    if len(own) > 1:
        notes.insert(0, f"{len(own)} sessions have this id, and are added up; --profile picks one profile's.")
    return Report(headline(request, total.spend, subject), parts, rows, total.spend, notes, {"subagents": subagents})


def session(books: Books) -> Report:
    name = full_name(books, books.request.argument)
    own = sessions_named(books, name, books.scope().files)
    return session_report(books, own or sessions_named(books, name), f"Session {name}")
