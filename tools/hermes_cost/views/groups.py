"""The views by model, profile, source and auxiliary task."""

from __future__ import annotations

from ..render.report import CALLS, COST, TOKENS, Column, Report, Row, Table, dearest_first, percent, shortened, summed
from ..request import Request
from ..store.reader import Books
from ..store.spending import Scope, Spend, added, merged
from .footnotes import footnotes, headline, nothing

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Sequence


def share_of(spend: Spend, total: Spend) -> float | None:
    return spend.cost / total.cost if total.cost else None


def ranked(spends: dict[str, Spend]) -> list[Row]:
    total = added(spends.values())
    return dearest_first([
        Row(key, s, {"share": share_of(s, total), "cache_hit_rate": s.hit_rate, "cost_per_million_nano": s.per_million})
        for key, s in spends.items()
    ])  # fmt: skip


def group_table(request: Request, heading: str, rows: Sequence[Row], usual: int = 20) -> Table:
    total = summed("total", rows)
    columns = (
        CALLS,
        TOKENS._replace(spare=2),
        COST,
        Column("share", lambda row: percent(share_of(row.spend, total.spend))),
        Column("cache hit", lambda row: percent(row.spend.hit_rate), 1),
        Column("per 1M", spare=1, amount=lambda row: row.spend.per_million or None),
    )
    return Table(heading, shortened(rows, request.most_rows(usual)), columns, total, name_room=30)


def grouped(books: Books, heading: str, spends: dict[str, Spend], scope: Scope, auxiliary: bool = False) -> Report:
    request, rows, total = books.request, ranked(spends), added(spends.values())
    if not rows:
        return Report(nothing(request, "auxiliary calls" if auxiliary else "usage"), (), (), total)
    conclusion = headline(request, total, "Auxiliary tasks" if auxiliary else "Hermes")
    return Report(conclusion, [group_table(request, heading, rows)], rows, total, footnotes(books, total, scope))


def models(books: Books) -> Report:
    scope = books.scope()
    return grouped(books, "model", books.by_model(scope), scope)


def profiles(books: Books) -> Report:
    scope = books.scope()
    return grouped(books, "profile", books.by_profile(scope), scope)


def sources(books: Books) -> Report:
    scope = books.scope()
    return grouped(books, "source", books.sums("source", scope), scope)


def by_auxiliary(books: Books, scope: Scope, field: str) -> dict[str, Spend]:
    """`field` is task or model."""
    return merged(books.sums("route", books.auxiliary(scope)), lambda route: str(getattr(books.routes[route], field)))


def aux(books: Books) -> Report:
    scope, by = books.scope(), books.request.by
    return grouped(books, by, by_auxiliary(books, scope, by), books.auxiliary(scope), auxiliary=True)
