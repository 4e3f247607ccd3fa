"""The view that shows without being asked for."""

from __future__ import annotations

from datetime import date
from typing import Any, Mapping

from ..render.report import CALLS, COST, TOKENS_BY_KIND, Line, Report, Section, Table, count_column, shortened, summed
from ..store.calendar import Period
from ..store.spending import Spending, added
from ..sync_script import tr, translatable
from .cron import job_lines
from .forecast import forecast_sentence, month_forecast
from .groups import in_order, ranked
from .question import Question
from .sentences import empty_report, footnotes, headline

CHART_DAYS, TOP = 14, 5
LONGEST_CHART = 366


def days_charted(question: Question, spent: Mapping[str, Spending]) -> list[str]:
    """The days of the period, with those on which nothing was spent. A long one begins at its first spending."""
    period = question.scope.period
    first, last = date.fromisoformat(min(spent)), date.fromisoformat(max(spent))
    last = max(last, question.store.calendar.today)
    if period and period.length <= LONGEST_CHART:
        first = period.since
    if period and not period.running:
        last = min(last, period.until)
    return Period(first, last).days()


def recent_lines(question: Question) -> list[Line]:
    calendar = question.store.calendar
    days = question.store.spending_by(question.scope.during(calendar.last_days(30)), "day")
    spans = (("today", tr("today"), 1), ("last_7_days", tr("7 days"), 7), ("last_30_days", tr("30 days"), 30))
    return [
        Line(key, added(days[day] for day in days if calendar.last_days(count).holds(day)), name=name)
        for key, name, count in spans
    ]


def top_table(question: Question, heading: str, lines: list[Line]) -> Table:
    counts, column = [], CALLS
    if "runs" in lines[0].facts:
        counts, column = ["runs"], count_column(translatable("runs"), "runs")
    shown = shortened(lines, question.request.most_lines(TOP), counts)
    return Table(heading, shown, (column, COST), summed("total", lines, counts))


def overview(question: Question) -> Report:
    store, request, scope = question.store, question.request, question.scope
    days, recent, forecast = store.spending_by(scope, "day"), recent_lines(question), month_forecast(question)
    models, profiles = ranked(store.spending_by(scope, "model")), ranked(store.spending_by(scope, "profile"))
    jobs = job_lines(question, detailed=None if request.as_data else 0)
    more: dict[str, Any] = {line.key: line.spending for line in recent}
    more.update(models=models, profiles=profiles, jobs=jobs, forecast_nano=forecast)
    if not days:
        return empty_report(question)._replace(more=more)
    charted = days_charted(question, days)[-(request.most_lines(CHART_DAYS) or 0) :]
    parts: list[Table | Section] = [Table("", recent, (CALLS, *TOKENS_BY_KIND, COST))]
    if forecast:
        parts.append(Section("", [forecast_sentence(question, forecast)]))
    chart = [Line(day, days.get(day, Spending())) for day in charted]
    parts.append(Table(translatable("day"), chart, [COST], bars=True))
    tops = {translatable("top models"): models, translatable("top profiles"): profiles, translatable("top jobs"): jobs}
    parts += [top_table(question, heading, lines) for heading, lines in tops.items() if lines]
    total = added(days.values())
    notes = footnotes(question, total, beside_dashboard=True)
    return Report(headline(question, total), parts, in_order(days), total, notes, more)
