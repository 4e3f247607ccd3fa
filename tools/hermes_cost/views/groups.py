"""The views that group usage: `breakdown`, and its common cases by period, model, provider, profile and so on."""

from __future__ import annotations

from datetime import timedelta
from typing import Any, Mapping, Sequence

from ..render.report import (
    CALLS,
    COST,
    FAILED,
    TOKENS,
    TOKENS_BY_KIND,
    Column,
    Line,
    Report,
    Table,
    dearest_first,
    percent,
    seconds,
    shortened,
    summed,
)
from ..request import TIME_DIMENSIONS
from ..store.spending import Spending, added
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


def with_ratios(lines: Sequence[Line]) -> list[Line]:
    total, result = added(line.spending for line in lines), []
    for line in lines:
        ratios = {
            "share": share_of(line.spending, total),
            "cache_hit_rate": line.spending.hit_rate,
            "cost_per_million_nano": line.spending.per_million,
        }
        result.append(line._replace(facts={**line.facts, **ratios}))
    return result


def ranked(spendings: Mapping[str, Spending]) -> list[Line]:
    return dearest_first(with_ratios([Line(key, spending) for key, spending in spendings.items()]))


def in_order(spendings: Mapping[str, Spending]) -> list[Line]:
    return [Line(key, spendings[key]) for key in sorted(spendings)]


def group_table(question: Question, dimension: str, lines: Sequence[Line], usual: int = 20) -> Table:
    total = summed("total", lines)
    share = Column(translatable("share"), lambda line: percent(share_of(line.spending, total.spending)))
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


def group_report(question: Question, table: Table, lines: Sequence[Line]) -> Report:
    """The table shows the lines, or the first of them."""
    auxiliary = question.scope.auxiliary
    if not lines and auxiliary:
        return empty_report(question, translatable("No auxiliary calls {when}."))
    if not lines:
        return empty_report(question)
    assert table.total
    total = table.total.spending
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


def combination_lines(question: Question, dimensions: Sequence[str]) -> list[Line]:
    """In order of time, if that is among the dimensions, and then the dearest first."""
    from ..store.jobs import job_names

    store, lines = question.store, []
    jobs = job_names(store, question.scope.files) if "job" in dimensions else {}
    for key, spending in store.spending_by(question.scope, *dimensions, latencies=True).items():
        values = key if len(dimensions) > 1 else (key,)
        facts: dict[str, Any] = {dimension: value or None for dimension, value in zip(dimensions, values)}
        if "job" in facts:
            facts["job_name"] = jobs.get(facts["job"], facts["job"])
        line = Line(" | ".join(value or "-" for value in values), spending, facts)
        lines.append(line._replace(name=dimension_cell(line, dimensions[0])))
    times = [dimension for dimension in dimensions if dimension in TIME_DIMENSIONS]
    return sorted(dearest_first(with_ratios(lines)), key=lambda line: [line.fact(dimension) for dimension in times])


def dimension_cell(line: Line, dimension: str) -> str:
    if dimension not in line.facts:
        return ""
    if dimension == "job":
        return str(line.fact("job_name") or tr("(no job)"))
    return str(line.fact(dimension) or tr("(main loop)"))


def dimension_column(dimension: str) -> Column:
    return Column(HEADINGS[dimension], lambda line: dimension_cell(line, dimension), is_text=True)


def breakdown(question: Question) -> Report:
    dimensions, most = question.request.by, question.request.most_lines(USUAL_COMBINATIONS)
    lines = combination_lines(question, dimensions)
    if set(dimensions).isdisjoint(TIME_DIMENSIONS):
        shown = shortened(lines, most)
    else:
        shown = shortened(lines[::-1], most, rest=translatable("({count} earlier)"))[::-1]
    columns = (*map(dimension_column, dimensions[1:]), CALLS, TOKENS._replace(spare=2), COST)
    table = Table(HEADINGS[dimensions[0]], shown, columns, summed("total", lines), name_room=24)
    return group_report(question, table, lines)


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
