"""A week, month or quarter against the one before: what grew, which tools were used, what looks wasteful."""

from __future__ import annotations

from contextlib import closing
from typing import Any, Mapping, NamedTuple, Sequence

from ..render.money import Currency
from ..render.report import (
    CALLS,
    COST,
    TOKENS,
    Line,
    Report,
    Section,
    Table,
    count_column,
    money_column,
    percent,
    shortened,
    summed,
)
from ..store.calendar import FIRST_DAY, Period
from ..store.spending import Spending, added
from ..store.tool_use import ToolUse
from ..sync_script import counted, tr, translatable
from .cron import job_lines
from .groups import HIT_RATE, ranked
from .question import Question
from .sentences import footnotes, headline, nothing
from .waste import Finding, job_findings, model_findings, session_findings

MOST_GROWTH, MOST_TOOLS, MOST_FINDINGS = 8, 5, 10
NAMES = {
    "model": translatable("model {name}"),
    "profile": translatable("profile {name}"),
    "task": translatable("task {name}"),
    "job": translatable("job {name}"),
    "session": translatable("session {name}"),
}


class Shares(NamedTuple):
    """A period's spending, divided in four ways."""

    models: Mapping[str, Spending] = {}
    profiles: Mapping[str, Spending] = {}
    tasks: Mapping[str, Spending] = {}
    jobs: Mapping[str, Line] = {}

    @property
    def total(self) -> Spending:
        return added(self.models.values())

    @property
    def by_kind_and_key(self) -> dict[tuple[str, str], Spending]:
        jobs = {key: line.spending for key, line in self.jobs.items()}
        kinds = {"model": self.models, "profile": self.profiles, "task": self.tasks, "job": jobs}
        return {(kind, key): spending for kind, spendings in kinds.items() for key, spending in spendings.items()}


def shares_of(question: Question) -> Shares:
    store, scope = question.store, question.scope
    return Shares(
        store.spending_by(scope, "model"),
        store.spending_by(scope, "profile"),
        store.spending_by(scope._replace(auxiliary=True), "task"),
        {line.key: line for line in job_lines(question, detailed=0)},
    )


def period_before(period: Period | None) -> Period | None:
    """None where the period reaches all the way back."""
    return period.before if period and period.since > FIRST_DAY else None


def growth_lines(now: Shares, before: Shares) -> list[Line]:
    """The kinds overlap, so these do not add up."""
    earlier, lines = before.by_kind_and_key, []
    for (kind, key), spending in now.by_kind_and_key.items():
        was = earlier.get((kind, key), Spending()).cost
        if spending.cost > was and (kind != "profile" or len(now.profiles) > 1):
            facts = {"kind": kind, "previous_cost_nano": was, "growth_nano": spending.cost - was}
            name = now.jobs[key].name if kind == "job" else key
            lines.append(Line(key, spending, facts, tr(NAMES[kind], name=name)))
    return sorted(lines, key=lambda line: (-line.fact("growth_nano"), line.name))


def model_lines(now: Shares, before: Shares) -> list[Line]:
    return [
        line._replace(facts={**line.facts, "previous_cost_nano": before.models.get(line.key, Spending()).cost})
        for line in ranked(now.models)
    ]


def comparison(currency: Currency, now: Spending, before: Spending, days: int) -> str:
    span = tr("the {days} before", days=counted(days, "day")) if days > 1 else tr("the day before")
    if not before.cost:
        return tr("Nothing was spent in {span}.", span=span)
    if now.cost == before.cost:
        return tr("That is the same as in {span}.", span=span)
    gap = abs(now.cost - before.cost)
    figures = {"gap": currency.amount(gap), "part": percent(gap / before.cost), "before": currency.figure(before)}
    if now.cost > before.cost:
        return tr("That is {gap} ({part}) more than the {before} of {span}.", span=span, **figures)
    return tr("That is {gap} ({part}) less than the {before} of {span}.", span=span, **figures)


def period_table(now: Spending, before: Spending) -> Table:
    lines = [Line(tr("this period"), now), Line(tr("the one before"), before)]
    return Table("", lines, (CALLS, TOKENS._replace(spare=1), HIT_RATE._replace(spare=0), COST))


def growth_table(question: Question, lines: Sequence[Line]) -> Table:
    columns = (
        money_column(translatable("before"), "previous_cost_nano"),
        COST,
        money_column(translatable("more"), "growth_nano"),
    )
    shown = lines[: question.request.most_lines(MOST_GROWTH)]
    return Table(translatable("what grew most"), shown, columns, name_room=40)


def tool_fields(question: Question, tool_use: ToolUse) -> list[dict[str, Any]]:
    scope, earlier = question.scope, period_before(question.scope.period)
    before = tool_use.counts(scope.during(earlier)) if earlier else {}
    return [
        {"name": name, "calls": calls, "previous_calls": before.get(name, 0)}
        for name, calls in tool_use.counts(scope).items()
    ]


def tool_table(question: Question, tools: Sequence[Mapping[str, Any]]) -> Table:
    lines, counts = [Line(tool["name"], Spending(), tool) for tool in tools], ("calls", "previous_calls")
    columns = (count_column(translatable("uses"), "calls"), count_column(translatable("before"), "previous_calls"))
    shown = shortened(lines, question.request.most_lines(MOST_TOOLS), counts)
    return Table(translatable("tool use"), shown, columns, summed("total", lines, counts))


def findings_in(question: Question, now: Shares, before: Shares, tool_use: ToolUse) -> list[Finding]:
    """The dearest first."""
    findings = session_findings(question, period_before(question.scope.period), tool_use)
    findings += model_findings(now.models, before.models)
    rise = now.total.cost - before.total.cost if before.total.cost else 0
    for key, job in now.jobs.items():
        findings += job_findings(question, job, before.jobs.get(key), rise)
    return sorted(findings, key=lambda finding: -finding.line.spending.cost)


def finding_sentence(currency: Currency, finding: Finding) -> str:
    subject = tr(NAMES[finding.subject], name=finding.line.name or finding.line.key)
    return tr(
        "{subject} ({cost}), {kind}: {evidence}.",
        subject=subject[:1].upper() + subject[1:],
        cost=currency.cost(finding.line.spending),
        kind=tr(finding.kind),
        evidence=finding.evidence,
    )


def waste_section(question: Question, findings: Sequence[Finding]) -> Section:
    if not findings:
        return Section("", [tr("No session or job looks wasteful.")])
    shown = findings[: question.request.most_lines(MOST_FINDINGS)]
    items = [finding_sentence(question.currency, finding) for finding in shown]
    if len(findings) > len(shown):
        items.append(tr("And {count} more; --limit 0 lists all.", count=f"{len(findings) - len(shown):,}"))
    return Section(tr("Worth a look, the dearest first:"), items)


def finding_line(finding: Finding) -> Line:
    line = finding.line
    facts = {"kind": finding.kind, "subject": finding.subject, "evidence": finding.evidence}
    known = {name: line.fact(name) for name in ("name", "profile") if line.fact(name)}
    return Line(line.key, line.spending, {**facts, **known})


def tool_notes(question: Question, tool_use: ToolUse, shows_tools: bool) -> list[str]:
    request = question.request
    notes = [tr("The tool use of profile {name} could not be read.", name=name) for name in tool_use.unreadable]
    if shows_tools and (request.models or request.providers or request.sources or request.jobs):
        notes.append(tr("Tool use is that of whole profiles."))
    return notes


def review(question: Question) -> Report:
    scope, earlier = question.scope, period_before(question.scope.period)
    now = shares_of(question)
    before = shares_of(question.within(scope.during(earlier))) if earlier else Shares()
    with closing(ToolUse(question.store)) as tool_use:
        tool_use.count_new()
        tools, findings = tool_fields(question, tool_use), findings_in(question, now, before, tool_use)
    grew, total = growth_lines(now, before), now.total
    more = {"previous": before.total, "grew": grew, "tools": tools, "findings": list(map(finding_line, findings))}
    conclusion = headline(question, total) if now.models else nothing(question)
    if earlier:
        conclusion += " " + comparison(question.currency, total, before.total, earlier.length)
    parts: list[Table | Section] = []
    if now.models or findings:
        parts.append(period_table(total, before.total))
        if grew:
            parts.append(growth_table(question, grew))
        if tools:
            parts.append(tool_table(question, tools))
        parts.append(waste_section(question, findings))
    notes = footnotes(question, total, beside_dashboard=True)
    notes += [*tool_notes(question, tool_use, bool(tools)), *question.store.cron_problems]
    return Report(conclusion, parts, model_lines(now, before), total, notes, more)
