"""The views by local calendar day, week and month."""

from __future__ import annotations

from datetime import date, timedelta

from ..render.report import CACHE, CALLS, COST, INPUT, OUTPUT, Report, Row, Table, shortened, summed
from ..store.reader import Books
from ..store.spending import Spend, merged
from .footnotes import footnotes, headline, nothing

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable

COLUMNS = (CALLS, INPUT._replace(spare=1), OUTPUT._replace(spare=1), CACHE._replace(spare=2), COST)


def week_of(day: str) -> str:
    found = date.fromisoformat(day)
    return str(found - timedelta(found.weekday()))


def in_order(spends: dict[str, Spend]) -> list[Row]:
    return [Row(key, spends[key]) for key in sorted(spends)]


def periods(books: Books, heading: str, key_of: Callable[[str], str]) -> Report:
    request, scope = books.request, books.scope()
    rows = in_order(merged(books.sums("day", scope), key_of))
    if not rows:
        return Report(nothing(request), (), (), Spend())
    total, since = summed("total", rows), scope.window.since
    table = Table(heading, shortened(rows[::-1], request.most_rows(31), rest="earlier")[::-1], COLUMNS, total, True)
    notes = footnotes(books, total.spend, scope)
    if rows[0].key == key_of(str(since - timedelta(1))):
        notes.insert(0, f"The first row counts from {since}; --since or --all reaches further back.")
    return Report(headline(request, total.spend), [table], rows, total.spend, notes)


def daily(books: Books) -> Report:
    return periods(books, "day", str)


def weekly(books: Books) -> Report:
    return periods(books, "week of", week_of)


def monthly(books: Books) -> Report:
    return periods(books, "month", lambda day: day[:7])
