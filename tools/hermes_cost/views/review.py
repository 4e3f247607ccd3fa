"""A week, month or quarter against the one before: what grew, which tools were used, what looks wasteful."""

from __future__ import annotations

from ..render.money import Currency
from ..render.report import (
    CALLS,
    COST,
    TOKENS,
    Column,
    Report,
    Row,
    Section,
    Table,
    count_column,
    money_column,
    percent,
    shortened,
    summed,
)
from ..store.reader import Books
from ..store.spending import Scope, Spend, added
from ..store.tool_use import ToolUse
from ..sync_script import NamedTuple, counted
from .cron import job_rows
from .footnotes import footnotes, headline, nothing
from .groups import by_auxiliary, ranked
from .waste import Finding, job_findings, model_findings, session_findings

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Sequence

TOP = 5


class Period(NamedTuple):
    models: dict[str, Spend]
    profiles: dict[str, Spend]
    tasks: dict[str, Spend]
    jobs: dict[str, Row]

    @property
    def spends(self) -> dict[tuple[str, str], Spend]:
        jobs = {key: row.spend for key, row in self.jobs.items()}
        kinds = {"model": self.models, "profile": self.profiles, "task": self.tasks, "job": jobs}
        return {(kind, key): spend for kind, spends in kinds.items() for key, spend in spends.items()}


def period_of(books: Books, scope: Scope) -> Period:
    jobs = {row.key: row for row in job_rows(books, scope, detailed=0)}
    return Period(books.by_model(scope), books.by_profile(scope), by_auxiliary(books, scope, "task"), jobs)


def growth_rows(now: Period, before: Period) -> list[Row]:
    """The kinds overlap, so these do not add up."""
    earlier, rows = before.spends, []
    for (kind, key), spend in now.spends.items():
        was = earlier.get((kind, key), Spend()).cost
        if spend.cost > was and (kind != "profile" or len(now.profiles) > 1):
            facts = {"kind": kind, "previous_cost_nano": was, "growth_nano": spend.cost - was}
            rows.append(Row(key, spend, facts, f"{kind} {now.jobs[key].name if kind == 'job' else key}"))
    return sorted(rows, key=lambda row: (-row.fact("growth_nano"), row.name))


def comparison(currency: Currency, now: Spend, before: Spend, days: int) -> str:
    span = f"the {counted(days, 'day')} before" if days > 1 else "the day before"
    if not before.cost:
        return f"Nothing was spent in {span}."
    if now.cost == before.cost:
        return f"That is the same as in {span}."
    gap = abs(now.cost - before.cost)
    more = f"{currency.amount(gap)} ({percent(gap / before.cost)}) {'more' if now.cost > before.cost else 'less'}"
    return f"That is {more} than the {currency.figure(before)} of {span}."


def tool_table(tools: Sequence[dict[str, Any]], most: int | None) -> Table:
    rows, counts = [Row(tool["name"], Spend(), tool) for tool in tools], ("calls", "previous_calls")
    columns = (count_column("uses", "calls"), count_column("before", "previous_calls"))
    return Table("tool use", shortened(rows, most, counts), columns, summed("total", rows, counts))


def waste_section(findings: Sequence[Finding], currency: Currency, most: int | None) -> Section:
    if not findings:
        return Section("", ["No session or job looks wasteful."])
    items = [
        f"{finding.subject.capitalize()} {finding.row.name or finding.row.key} ({currency.cost(finding.row.spend)}), "
        f"{finding.kind}: {finding.evidence}."
        for finding in findings[:most]
    ]
    rest = [f"And {len(findings) - len(items):,} more; --limit 0 lists all."] if len(findings) > len(items) else []
    return Section("Worth a look, the dearest first:", items + rest)


def finding_fields(finding: Finding) -> Row:
    facts = {"kind": finding.kind, "subject": finding.subject, "evidence": finding.evidence}
    known = {name: finding.row.fact(name) for name in ("name", "profile") if finding.row.fact(name)}
    return Row(finding.row.key, finding.row.spend, {**facts, **known})


def review(books: Books) -> Report:
    tool_use = ToolUse(books)
    try:
        tool_use.count_new()
        return review_with(books, tool_use)
    finally:
        tool_use.close()


def review_with(books: Books, tool_use: ToolUse) -> Report:
    request, scope = books.request, books.scope()
    earlier, currency = scope.during(scope.window.before), request.currency
    now, before = period_of(books, scope), period_of(books, earlier)
    total, previous, grew = added(now.models.values()), added(before.models.values()), growth_rows(now, before)
    rows = [
        row._replace(facts={**row.facts, "previous_cost_nano": before.models.get(row.key, Spend()).cost})
        for row in ranked(now.models)
    ]
    used_before = tool_use.counts(earlier)
    tools = [
        {"name": name, "calls": n, "previous_calls": used_before.get(name, 0)}
        for name, n in tool_use.counts(scope).items()
    ]
    findings = [*session_findings(books, scope, tool_use), *model_findings(rows, before.models)]
    findings += [
        found for key, job in now.jobs.items() for found in job_findings(books, scope, job, before.jobs.get(key))
    ]
    findings.sort(key=lambda finding: -finding.row.spend.cost)
    more = {"previous": previous, "grew": grew, "tools": tools, "findings": list(map(finding_fields, findings))}
    conclusion = headline(request, total) if rows else nothing(request)
    if scope.window.moments[0]:
        conclusion += f" {comparison(currency, total, previous, scope.window.length)}"
    if not (rows or findings):
        return Report(conclusion, (), (), total, more=more)
    periods = [Row("this period", total), Row("the one before", previous)]
    tokens = TOKENS._replace(spare=1)
    parts: list[Table | Section] = [
        Table("", periods, (CALLS, tokens, Column("cache hit", lambda row: percent(row.spend.hit_rate)), COST))
    ]
    if grew:
        columns = (money_column("before", "previous_cost_nano"), COST, money_column("more", "growth_nano"))
        parts.append(Table("what grew most", grew[: request.most_rows(8)], columns, name_room=40))
    parts += [tool_table(tools, request.most_rows(TOP))] if tools else []
    parts.append(waste_section(findings, currency, request.most_rows(10)))
    notes = [*footnotes(books, total, scope), *tool_use.problems, *books.cron_problems]
    notes += ["Tool use is that of all models."] if tools and request.models else []
    return Report(conclusion, parts, rows, total, notes, more)
