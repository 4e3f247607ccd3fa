"""The ledger's sessions: found by name, with those that work for them, and ranked by cost."""

from __future__ import annotations

from typing import Iterable, Iterator, NamedTuple

from ..sync_script import text_of
from .reader import DEAREST_FIRST, Store, spending_in
from .scope import Scope, listed
from .spending import Spending

LEAD = "job, started_at, lead"  # the start of cost_sessions' key, so that grouping by it needs no sorting


class SessionInfo(NamedTuple):
    id: int
    name: str
    source: str
    lead: int
    job: str
    started_at: float  # the lead's
    file: int


class LeadSpending(NamedTuple):
    """What a lead has spent, together with the sessions that work for it."""

    lead: SessionInfo
    files: list[int]
    has_helpers: bool
    spending: Spending


def numbers_in(cell: str) -> list[int]:
    """As GROUP_CONCAT lists them."""
    return [int(number) for number in cell.split(",")]


def held_in(store: Store, files: frozenset[int] | None) -> str:
    """A condition on `sessions`. One that only a log tells of has no counters."""
    files = store.visible(files)
    if files is None:
        return "1"
    held = f"WHERE session = sessions.id AND file IN {listed(files)}"
    return f"(EXISTS (SELECT 1 FROM counter_snapshots {held}) OR EXISTS (SELECT 1 FROM entries {held}))"


def sessions_named(store: Store, name: str, files: frozenset[int] | None = None) -> list[int]:
    """There are several where profiles have equal ids, or where an id was used again."""
    sql = f"SELECT id FROM sessions WHERE name = ? AND {held_in(store, files)} ORDER BY id"
    return [session for (session,) in store.ledger.query(sql, [text_of(name)])]


def names_beginning(store: Store, start: str, most: int) -> list[str]:
    sql = f"""SELECT DISTINCT name FROM sessions WHERE name >= ?1 AND name < ?1 || char(1114111)
        AND {held_in(store, None)} ORDER BY name LIMIT ?2"""
    return [name for (name,) in store.ledger.query(sql, (text_of(start), most))]


def session_info(store: Store, session: int) -> SessionInfo:
    sql = """SELECT id, name, link.source, lead, job, link.started_at, file
        FROM sessions JOIN cost_links AS link ON session = id WHERE id = ?"""
    return SessionInfo(*store.ledger.query(sql, [session])[0])


def family_of(store: Store, sessions: Iterable[int]) -> frozenset[int]:
    """These sessions, and all that work for them."""
    members = list(sessions)
    children: dict[int, list[int]] = {}
    leads = f"SELECT lead FROM cost_links WHERE session IN {listed(members)}"
    for child, parent in store.ledger.query(f"SELECT session, parent FROM cost_links WHERE lead IN ({leads})"):
        children.setdefault(parent, []).append(child)
    for member in members:
        members.extend(children.pop(member, []))
    return frozenset(members)


def dearest_leads(store: Store, scope: Scope, most: int | None = None) -> Iterator[LeadSpending]:
    """SQLite does the sorting, so that the whole history is never in memory."""
    table, condition = store.table_for(scope, "lead")
    if most:  # picking the few by their cost alone is much quicker than adding up everything for all
        sql = f"SELECT lead FROM {table} WHERE {condition} GROUP BY {LEAD} ORDER BY {DEAREST_FIRST} LIMIT ?"
        leads = frozenset(lead for (lead,) in store.ledger.query(sql, [most]))
        table, condition = store.table_for(scope._replace(leads=leads), "lead")
    sql = f"""
        SELECT lead, GROUP_CONCAT(DISTINCT file), MAX(session != lead), {store.sums} FROM {table}
        WHERE {condition} GROUP BY {LEAD} ORDER BY {DEAREST_FIRST}, lead"""
    for lead, files, has_helpers, *cells in store.ledger.stream(sql):
        yield LeadSpending(session_info(store, lead), numbers_in(files), bool(has_helpers), spending_in(cells))
