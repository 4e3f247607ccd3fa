"""The ledger's entries one by one, at our prices."""

from __future__ import annotations

from typing import Iterator, NamedTuple

from ..sync_script import Route
from .reader import Store, spending_in
from .scope import Scope
from .spending import Spending, source_in
from .summary import ENTRIES


class PricedEntry(NamedTuple):
    id: int
    session: int
    lead: int
    job: str
    file: int
    route: Route
    provider: str
    at: float
    latency_ms: int | None
    first_token_ms: int | None
    status: int | None  # of a failed attempt: HTTP's, or 0
    error: str | None
    spending: Spending


def newest_entries(store: Store, scope: Scope, most: int | None) -> Iterator[PricedEntry]:
    sql = f"""
        SELECT id, session, lead, job, file, route, first_at, latency_ms, first_token_ms, status, error,
            {", ".join(store.amounts.values())}, label
        FROM {ENTRIES} WHERE {store.entry_condition(scope)} ORDER BY first_at DESC, id DESC LIMIT ?"""
    found = store.ledger.stream(sql, [most or -1])
    for entry, session, lead, job, file, route, at, latency, first_token, status, error, *cells in found:
        place = entry, session, lead, job, file, store.routes[route], store.provider_of[route]
        yield PricedEntry(*place, at, latency, first_token, status, error, spending_in(cells))


def latest_calls(store: Store, scope: Scope) -> dict[tuple[int, str], float]:
    """When each route was last used at a price from each source."""
    sql = f"""SELECT route, label, MAX(first_at) AS latest FROM {ENTRIES}
        WHERE {store.entry_condition(scope)} GROUP BY route, label ORDER BY latest"""
    return {(route, source_in(label)): at for route, label, at in store.ledger.query(sql)}
