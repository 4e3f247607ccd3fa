"""The view that shows without being asked for."""

from __future__ import annotations

from datetime import date, timedelta

from ..render.report import CACHE, CALLS, COST, INPUT, OUTPUT, Report, Row, Table, count_column, shortened, summed
from ..store.reader import Books
from ..store.spending import Spend, Window, added, last_days
from .cron import job_rows
from .footnotes import footnotes, headline, nothing
from .groups import ranked
from .periods import in_order

RECENT = (("today", "today", 1), ("last_7_days", "7 days", 7), ("last_30_days", "30 days", 30))
CHART_DAYS, TOP = 14, 5


def calendar(window: Window, days: dict[str, Spend]) -> list[str]:
    """The days of a window, with those on which nothing was spent."""
    last = min(window.until, max(date.today(), date.fromisoformat(max(days))))
    first = window.since if window.length <= 366 else date.fromisoformat(min(days))
    return [str(first + timedelta(later)) for later in range((last - first).days + 1)]


def recent_rows(books: Books) -> list[Row]:
    days = books.sums("day", books.scope().during(last_days(30)))
    return [
        Row(key, added(spend for day, spend in days.items() if last_days(count).holds(day)), name=name)
        for key, name, count in RECENT
    ]


def overview(books: Books) -> Report:
    request, scope = books.request, books.scope()
    days, recent = books.sums("day", scope), recent_rows(books)
    tops = {
        "models": ranked(books.by_model(scope)),
        "profiles": ranked(books.by_profile(scope)),
        "jobs": job_rows(books, scope, detailed=0 if request.most_rows() else None),
    }
    total, more = added(days.values()), {**{row.key: row.spend for row in recent}, **tops}
    if not days:
        return Report(nothing(request), (), (), total, more=more)
    charted = calendar(scope.window, days)[-(request.most_rows(CHART_DAYS) or 0) :]
    chart = [Row(day, days.get(day, Spend())) for day in charted]
    tokens = [column._replace(spare=1) for column in (INPUT, OUTPUT, CACHE)]
    parts = [Table("", recent, (CALLS, *tokens, COST)), Table("day", chart, [COST], bars=True)]
    for name, rows in tops.items():
        counts, count = (["runs"], count_column("runs", "runs")) if name == "jobs" else ([], CALLS)
        shown = shortened(rows, request.most_rows(TOP), counts)
        parts += [Table(f"top {name}", shown, (count, COST), summed("total", rows, counts))] if rows else []
    return Report(headline(request, total), parts, in_order(days), total, footnotes(books, total, scope), more)
