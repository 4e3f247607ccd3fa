"""Sessions and cron jobs that look wasteful. Each rule is a function that returns its evidence, or nothing."""

from __future__ import annotations

import os
from collections import Counter

from ..render.money import Currency
from ..render.report import Row, percent
from ..store.reader import SPEND, Books, spend_in
from ..store.spending import Scope, Spend, added
from ..store.tool_use import ToolUse
from ..sync_script import DOLLAR, NamedTuple, counted
from .cron import runs_of
from .sessions import LEAD, Lead, members_of, session_row, sessions_named

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Iterator, Sequence

LOOP, BLOAT, CACHE, JUMP = "retry loop", "much input, little output", "falling cache hit rate", "cost per run jumped"
LOOP_CALLS, SHORT_ANSWER, LONG_STREAK, FAILED_REQUESTS, FAILED_RUNS = 50, 120, 20, 5, 3
MUCH_INPUT, FRESH_PER_OUTPUT, ANY_PER_OUTPUT = 200_000, 100, 500
ENOUGH_INPUT, CACHE_FALL = 50_000, 0.2
MEAN_JUMP, LAST_JUMP, LEAST_JUMP = 1.5, 3, DOLLAR // 100
MOST_SESSIONS = 50  # that are examined, the dearest first


class Finding(NamedTuple):
    kind: str
    subject: str  # session, job or model
    row: Row
    evidence: str


def short_answers(spend: Spend) -> str:
    if spend.calls < LOOP_CALLS or spend.usage.output_tokens >= spend.calls * SHORT_ANSWER:
        return ""
    return f"{spend.calls:,} calls that wrote {spend.usage.output_tokens // spend.calls:,} tokens each"


def bloat(spend: Spend) -> str:
    output, fresh = spend.usage.output_tokens, spend.prompt - spend.usage.cache_read_tokens
    if spend.prompt < MUCH_INPUT or (fresh < output * FRESH_PER_OUTPUT and spend.prompt < output * ANY_PER_OUTPUT):
        return ""
    return f"{spend.prompt:,} tokens in ({percent(spend.hit_rate)} from the cache) and {output:,} out"


def cache_fall(now: Spend, before: Spend, than: str = "the period before") -> str:
    if min(now.prompt, before.prompt) < ENOUGH_INPUT or (before.hit_rate or 0) - (now.hit_rate or 0) < CACHE_FALL:
        return ""
    return f"{percent(now.hit_rate)} of {now.prompt:,} input tokens, down from {percent(before.hit_rate)} in {than}"


def jump(now: int, before: int, factor: float, currency: Currency, what: str, than: str) -> str:
    if not before or now < before * factor or now - before < LEAST_JUMP:
        return ""
    return f"{what} cost {currency.amount(now)}, {now / before:,.1f} times the {currency.amount(before)} of {than}"


def findings_of(subject: str, row: Row, *evidence: tuple[str, str]) -> list[Finding]:
    return [Finding(kind, subject, row, text) for kind, text in evidence if text]


def job_findings(books: Books, scope: Scope, job: Row, earlier: Row | None) -> list[Finding]:
    """Against the period before, and failing that its last run against its others."""
    currency, runs, failures = books.request.currency, job.fact("runs"), job.fact("failures")
    fell = jumped = ""
    if earlier:
        mean, mean_before = (row.fact("mean_cost_nano") for row in (job, earlier))
        fell = cache_fall(job.spend, earlier.spend)
        jumped = jump(mean, mean_before, MEAN_JUMP, currency, "a run", "the period before")
    if runs >= 3 and job.spend.calls:
        last = runs_of(books, scope, job.key, 1)[0].spend
        others = job.spend.without(last)
        fell = fell or cache_fall(last, others, "the runs before its last")
        jumped = jumped or jump(last.cost, others.cost // (runs - 1), LAST_JUMP, currency, "its last run", "the others")
    failing = f"{failures:,} of {runs:,} runs failed" if failures >= FAILED_RUNS and failures * 4 >= runs else ""
    return findings_of("job", job, (LOOP, failing), (BLOAT, bloat(job.spend)), (CACHE, fell), (JUMP, jumped))


def failed_requests(books: Books, scope: Scope) -> dict[Lead, int]:
    """From the plugin's call logs, where there are any."""
    opens, closes = scope.window.moments
    failures: Counter[Lead] = Counter()
    for file, profile in books.local.items():
        if (scope.files is None or file in scope.files) and os.path.isdir(os.path.join(profile.home, "plugin-data")):
            from ..plugin import call_log

            calls = call_log.read(profile.home, "error")
            for name, count in Counter(
                call.session for call in calls if call.failed and opens <= call.time < closes
            ).items():
                for session in sessions_named(books, name, frozenset([file]))[-1:]:
                    lead = books.lineage.lead_of(books.lineage.link(session))
                    failures[Lead(lead.job, lead.started_at, lead.session)] += count
    return {lead: count for lead, count in failures.most_common(MOST_SESSIONS) if count >= FAILED_REQUESTS}


def suspects(books: Books, scope: Scope) -> list[Lead]:
    """The dearest of the sessions that are large enough for a rule to fit."""
    prompt, output = "SUM(input_tokens + cache_read_tokens + cache_write_tokens)", "SUM(output_tokens)"
    fresh = "SUM(input_tokens + cache_write_tokens)"
    lopsided = f"{fresh} >= {output} * {FRESH_PER_OUTPUT} OR {prompt} >= {output} * {ANY_PER_OUTPUT}"
    terse = f"SUM(calls) >= {LOOP_CALLS} AND {output} < SUM(calls) * {SHORT_ANSWER}"
    fits = f"({prompt} >= {MUCH_INPUT} AND ({lopsided}) OR {terse})"
    found = books.query(
        f"SELECT {LEAD} FROM cost_sessions WHERE {scope.sql} GROUP BY {LEAD}"
        f" HAVING SUM(calls) >= {LONG_STREAK} OR {fits} ORDER BY {fits} DESC, SUM(cost_nano) DESC LIMIT {MOST_SESSIONS}"
    )
    return [Lead(*cells) for cells in found]


def cache_falls(books: Books, scope: Scope) -> dict[Lead, str]:
    """Of the chats that went on from the period before."""
    since, older = scope.window.since, f"job = '' AND started_at < {scope.window.moments[0]}"
    both = scope.during(scope.window._replace(since=scope.window.before.since))
    found = books.query(
        f"SELECT {LEAD}, day >= '{since}', {SPEND} FROM cost_sessions WHERE {older} AND {both.sql} AND lead IN"
        f" (SELECT lead FROM cost_sessions WHERE {older} AND {scope.sql}) GROUP BY 1, 2, 3, 4"
    )
    spends = {(Lead(*cells[:3]), cells[3]): spend_in(cells[4:]) for cells in found}
    falls = {lead: cache_fall(spend, spends.get((lead, 0), Spend())) for (lead, now), spend in spends.items() if now}
    return {lead: evidence for lead, evidence in falls.items() if evidence}


def session_findings(books: Books, scope: Scope, tools: ToolUse) -> Iterator[Finding]:
    failures, falls = failed_requests(books, scope), cache_falls(books, scope)
    for lead in dict.fromkeys([*suspects(books, scope), *failures, *falls]):
        members = members_of(books, scope, lead).get(lead, [])
        if not members and scope.routes is not None:
            continue
        row, spend = session_row(books, lead, members), added(member.spend for member in members)
        busiest = max(members, key=lambda member: member.spend.calls).session if members else lead.session
        tool, streak = tools.longest_streak(busiest, scope) if spend.calls >= LONG_STREAK else ("", 0)
        signs = (
            counted(failures[lead], "failed request") if lead in failures else "",
            f"{tool} called {streak:,} times in a row" if streak >= LONG_STREAK else "",
            short_answers(spend),
        )
        evidence = (LOOP, "; ".join(filter(None, signs))), (BLOAT, bloat(spend)), (CACHE, falls.get(lead, ""))
        yield from findings_of("session", row, *evidence)


def model_findings(rows: Sequence[Row], before: dict[str, Spend]) -> Iterator[Finding]:
    for row in rows:
        yield from findings_of("model", row, (CACHE, cache_fall(row.spend, before.get(row.key, Spend()))))
