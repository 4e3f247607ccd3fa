"""Whether a day or a calendar month has cost more than it may."""

from __future__ import annotations

from datetime import date

from ..render.report import Report, Section
from ..request import mistake
from ..store.reader import SPEND, Books, spend_in
from ..store.spending import Scope, Spend, added, merged
from ..sync_script import NamedTuple, counted
from .cron import job_named
from .footnotes import filters_of, footnotes
from .periods import in_order

EXIT_OVER = 1


class Verdict(NamedTuple):
    period: str  # a day or a month
    kind: str
    limit: int
    spend: Spend

    @property
    def over(self) -> bool:
        return self.spend.cost > self.limit


def days_in(books: Books, scope: Scope, job: str) -> dict[str, Spend]:
    if not job:
        return books.sums("day", scope)
    sql = f"SELECT day, {SPEND} FROM cost_sessions WHERE job = ? AND route AND {scope.sql} GROUP BY day"
    return {day: spend_in(cells) for day, *cells in books.query(sql, [job])}


def judged(kind: str, limit: int | None, spends: dict[str, Spend], current: str) -> list[Verdict]:
    """The current period, and each earlier one that is over."""
    if limit is None:
        return []
    verdicts = [Verdict(period, kind, limit, spends.get(period, Spend())) for period in sorted({*spends, current})]
    return [verdict for verdict in verdicts if verdict.over or verdict.period == current]


def sentence(books: Books, verdict: Verdict) -> str:
    currency, today = books.request.currency, str(date.today())
    period = {today: "Today", today[:7]: "This month"}.get(verdict.period, verdict.period)
    gap = f"{currency.amount(abs(verdict.spend.cost - verdict.limit))} {'over' if verdict.over else 'left'}"
    return f"{period}: {currency.figure(verdict.spend)} of {currency.limit(verdict.limit)}, {gap}."


def budget(books: Books) -> Report:
    request, scope = books.request, books.scope()
    if scope.routes == frozenset():  # a misspelt name would keep the alert silent for good
        raise mistake(f"No model named {', '.join(request.models)} has been used. The view `models --all` lists them")
    window, (job, name) = scope.window, job_named(books, request.job) if request.job else ("", "")
    if request.monthly is not None:
        scope = scope.during(window._replace(since=window.since.replace(day=1)))
    days, last = days_in(books, scope, job), str(window.last)
    verdicts = judged("daily", request.daily, {day: spend for day, spend in days.items() if window.holds(day)}, last)
    verdicts += judged("monthly", request.monthly, merged(days, lambda day: day[:7]), last[:7])
    over, total = sum(verdict.over for verdict in verdicts), added(days.values())
    about = (f" for job {name}" if job else "") + filters_of(request)
    times = f", {counted(over, 'time')}" if over > 1 and request.dated else ""
    budgets = [
        {"period": v.period, "kind": v.kind, "limit_nano": v.limit, "cost_nano": v.spend.cost, "over": v.over}
        for v in verdicts
    ]
    return Report(
        f"{'Over' if over else 'Within'} budget{about}{times}.",
        [Section("", [sentence(books, verdict) for verdict in verdicts])],
        in_order(days),
        total,
        footnotes(books, total),
        {"over": bool(over), "budgets": budgets},
        EXIT_OVER if over else 0,
    )
