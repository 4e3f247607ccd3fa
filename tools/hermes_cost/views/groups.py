"""The views that group usage: `breakdown`, and its common cases by period, model, provider, profile and so on."""

from __future__ import annotations

from collections import deque
from datetime import timedelta
from itertools import islice
from typing import Any, Iterable, Iterator, Mapping, Sequence

from ..render.report import (
    CALLS,
    COST,
    FAILED,
    TOKENS,
    TOKENS_BY_KIND,
    UNKNOWN,
    Column,
    Line,
    Report,
    Table,
    calls_and_failures,
    dearest_first,
    percent,
    rest_of,
    seconds,
    shortened,
    summed,
)
from ..store.calendar import TIME_DIMENSIONS
from ..store.reader import Group
from ..store.spending import UNPRICED, Spending, added
from ..sync_script import tr, translatable
from .question import Question
from .sentences import empty_report, footnotes, headline

HEADINGS = {
    "hour": translatable("hour"),
    "day": translatable("day"),
    "week": translatable("week of"),
    "month": translatable("month"),
    "model": translatable("model"),
    "provider": translatable("provider"),
    "profile": translatable("profile"),
    "source": translatable("source"),
    "job": translatable("job"),
    "task": translatable("task"),
}
USUAL_PERIODS, USUAL_COMBINATIONS = 31, 50
HIT_RATE = Column(translatable("cache hit"), lambda line: percent(line.spending.hit_rate), 2)
PER_MILLION = Column(translatable("per 1M"), spare=4, amount=lambda line: line.spending.per_million or None)
MEDIAN_LATENCY = Column(translatable("p50"), lambda line: seconds(line.spending.latency(0.5)))
SLOW_LATENCY = Column(translatable("p95"), lambda line: seconds(line.spending.latency(0.95)), 1)


def share_of(spending: Spending, total: Spending) -> float | None:
    return spending.cost / total.cost if total.cost else None


def share_text(spending: Spending, total: Spending) -> str:
    if spending.kinds == [UNPRICED]:
        return UNKNOWN
    return percent(share_of(spending, total))


def ratios_of(spending: Spending, total: Spending) -> dict[str, float | None]:
    return {
        "share": share_of(spending, total),
        "cache_hit_rate": spending.hit_rate,
        "cost_per_million_nano": spending.per_million,
    }


def ranked(spendings: Mapping[str, Spending]) -> list[Line]:
    total = added(spendings.values())
    return dearest_first(Line(key, spending, ratios_of(spending, total)) for key, spending in spendings.items())


def in_order(spendings: Mapping[str, Spending]) -> list[Line]:
    return [Line(key, spendings[key]) for key in sorted(spendings)]


def group_table(question: Question, dimension: str, lines: Sequence[Line], usual: int = 20) -> Table:
    total = summed("total", lines)
    share = Column(translatable("share"), lambda line: share_text(line.spending, total.spending))
    tokens = TOKENS._replace(spare=5)
    columns = [CALLS, tokens, COST, share, HIT_RATE, PER_MILLION]
    if dimension == "provider":
        columns = [CALLS, FAILED, tokens, COST, share, MEDIAN_LATENCY, SLOW_LATENCY]
    elif total.spending.latencies or total.spending.failed:
        columns.insert(1, FAILED._replace(spare=2))
    if dimension == "model" and total.spending.latencies:
        columns.append(MEDIAN_LATENCY._replace(spare=3))
    shown = shortened(lines, question.request.most_lines(usual))
    return Table(HEADINGS[dimension], shown, columns, total, name_room=30)


def group_report(question: Question, table: Table, lines: Iterable[Line]) -> Report:
    """The table shows the lines, or some of them."""
    assert table.total
    total, auxiliary = table.total.spending, question.scope.auxiliary
    if not total.labels and auxiliary:
        return empty_report(question, translatable("No auxiliary calls {when}."))
    if not total.labels:
        return empty_report(question)
    conclusion = headline(question, total, tr("Auxiliary tasks") if auxiliary else "Hermes")
    return Report(conclusion, [table], lines, total, footnotes(question, total, beside_dashboard=True))


def by_name(question: Question, dimension: str, latencies: bool = False) -> Report:
    lines = ranked(question.store.spending_by(question.scope, dimension, latencies=latencies))
    return group_report(question, group_table(question, dimension, lines), lines)


def by_time(question: Question, dimension: str) -> Report:
    store, period = question.store, question.scope.period
    lines = in_order(store.spending_by(question.scope, dimension))
    latest = shortened(lines[::-1], question.request.most_lines(USUAL_PERIODS), rest=translatable("({count} earlier)"))
    table = Table(HEADINGS[dimension], latest[::-1], (CALLS, *TOKENS_BY_KIND, COST), summed("total", lines), bars=True)
    report = group_report(question, table, lines)
    if period and lines and lines[0].key == store.namer(dimension)(str(period.since - timedelta(1))):
        note = tr("The first row counts from {day}; --since or --all reaches further back.", day=period.since)
        return report._replace(notes=[*report.notes, note])
    return report


def combination_lines(question: Question, groups: Iterable[Group], total: Spending) -> Iterator[Line]:
    from ..store.jobs import given_names

    store, dimensions = question.store, question.request.by
    jobs = given_names(store, question.scope.files) if "job" in dimensions else {}
    for values, spending in groups:
        facts: dict[str, Any] = {dimension: value or None for dimension, value in zip(dimensions, values)}
        if "job" in facts:
            facts["job_name"] = jobs.get(facts["job"], facts["job"])
        line = Line(" | ".join(value or "-" for value in values), spending, {**facts, **ratios_of(spending, total)})
        yield line._replace(name=dimension_cell(line, dimensions[0]))


def dimension_cell(line: Line, dimension: str) -> str:
    if dimension not in line.facts:
        return ""
    if dimension == "job":
        return str(line.fact("job_name") or tr("(no job)"))
    return str(line.fact(dimension) or tr("(main loop)"))


def dimension_column(dimension: str) -> Column:
    return Column(HEADINGS[dimension], lambda line: dimension_cell(line, dimension), is_text=True)


def breakdown(question: Question) -> Report:
    """There can be a line for every call, so only those that are shown are kept."""
    request, dimensions = question.request, question.request.by
    total = question.store.total(question.scope, latencies=request.as_data)
    groups = question.store.groups(question.scope, dimensions, latencies=request.as_data)
    most = request.most_lines(USUAL_COMBINATIONS)
    if request.as_data:
        shown = []
    elif set(dimensions).isdisjoint(TIME_DIMENSIONS):
        dearest = list(combination_lines(question, islice(groups, most), total))
        shown = dearest + rest_of(total, dearest)
    else:
        latest = list(combination_lines(question, deque(groups, most), total))
        shown = rest_of(total, latest) + latest
    columns = (*map(dimension_column, dimensions[1:]), *calls_and_failures(total), TOKENS._replace(spare=3), COST)
    table = Table(HEADINGS[dimensions[0]], shown, columns, Line("total", total), name_room=24)
    return group_report(question, table, combination_lines(question, groups, total) if request.as_data else shown)


def daily(question: Question) -> Report:
    return by_time(question, "day")


def weekly(question: Question) -> Report:
    return by_time(question, "week")


def monthly(question: Question) -> Report:
    return by_time(question, "month")


def models(question: Question) -> Report:
    return by_name(question, "model", latencies=True)


def providers(question: Question) -> Report:
    return by_name(question, "provider", latencies=True)


def profiles(question: Question) -> Report:
    return by_name(question, "profile")


def sources(question: Question) -> Report:
    return by_name(question, "source")


def aux(question: Question) -> Report:
    question = question.within(question.scope._replace(auxiliary=True))
    dimensions = tuple(question.request.by) or ("task",)
    if dimensions in (("task",), ("model",)):
        return by_name(question, dimensions[0])
    return breakdown(question)
