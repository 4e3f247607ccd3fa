"""Sessions and cron jobs that look wasteful. Each rule is a function that returns its evidence, or nothing."""

from __future__ import annotations

from typing import Mapping, NamedTuple

from ..render.money import Currency
from ..render.report import Line, percent
from ..store.calendar import Period
from ..store.jobs import runs_of
from ..store.spending import Spending
from ..store.suspects import Thresholds, chats_begun_before, suspects
from ..store.tool_use import ToolUse
from ..sync_script import DOLLAR, counted, tr, translatable
from .question import Question
from .sessions import lead_line

LOOP = translatable("retry loop")
BLOAT = translatable("much input, little output")
CACHE_FELL = translatable("falling cache hit rate")
COST_JUMPED = translatable("cost per run jumped")
RUNS_JUMPED = translatable("number of runs jumped")

SESSION = Thresholds(
    loop_calls=50,
    short_answer=120,
    long_streak=20,
    failed_requests=5,
    much_input=200_000,
    fresh_per_output=100,
    any_per_output=500,
)
MOST_SESSIONS = 50  # that are examined
FAILED_RUNS, FAILED_PART = 3, 0.25
ENOUGH_INPUT, CACHE_FALL = 50_000, 0.2
MEAN_JUMP, LAST_JUMP, LEAST_JUMP = 1.5, 3, DOLLAR // 100
RUNS_JUMP, LEAST_MORE_RUNS = 1.5, 10


class Finding(NamedTuple):
    kind: str  # in English
    subject: str  # session, job or model
    line: Line
    evidence: str


def findings_of(subject: str, line: Line, evidence_by_kind: Mapping[str, str]) -> list[Finding]:
    return [Finding(kind, subject, line, evidence) for kind, evidence in evidence_by_kind.items() if evidence]


def short_answers(spending: Spending) -> str:
    calls, output = spending.calls, spending.usage.output_tokens
    if calls < SESSION.loop_calls or output >= calls * SESSION.short_answer:
        return ""
    return tr("{calls} that wrote {count} tokens each", calls=counted(calls, "call"), count=f"{output // calls:,}")


def failed_requests(spending: Spending) -> str:
    if spending.failed_attempts < SESSION.failed_requests:
        return ""
    return tr("{count} failed requests", count=f"{spending.failed_attempts:,}")


def bloat(spending: Spending) -> str:
    prompt, output = spending.prompt, spending.usage.output_tokens
    fresh = prompt - spending.usage.cache_read_tokens
    is_lopsided = fresh >= output * SESSION.fresh_per_output or prompt >= output * SESSION.any_per_output
    if prompt < SESSION.much_input or not is_lopsided:
        return ""
    figures = {"input": f"{prompt:,}", "part": percent(spending.hit_rate), "output": f"{output:,}"}
    return tr("{input} tokens in ({part} from the cache) and {output} out", **figures)


def cache_fall(now: Spending, before: Spending, span: str = translatable("the period before")) -> str:
    if min(now.prompt, before.prompt) < ENOUGH_INPUT or (before.hit_rate or 0) - (now.hit_rate or 0) < CACHE_FALL:
        return ""
    figures = {"part": percent(now.hit_rate), "input": f"{now.prompt:,}", "before": percent(before.hit_rate)}
    return tr("{part} of {input} input tokens, down from {before} in {span}", span=tr(span), **figures)


def cost_jump(currency: Currency, cost: int, before: int, factor: float, sentence: str) -> str:
    if not before or cost < before * factor or cost - before < LEAST_JUMP:
        return ""
    return tr(sentence, cost=currency.amount(cost), times=f"{cost / before:,.1f}", before=currency.amount(before))


def failed_runs(job: Line) -> str:
    runs, failures = job.fact("runs"), job.fact("failures") or 0
    if failures < FAILED_RUNS or failures < runs * FAILED_PART:
        return ""
    return tr("{failed} of {runs} failed", failed=f"{failures:,}", runs=counted(runs, "run"))


def runs_jump(currency: Currency, job: Line, earlier: Line | None, rise: int) -> str:
    """Every new job begins from no runs, so such a one must also make up half of the period's `rise` in cost."""
    runs = job.fact("runs")
    runs_before, cost_before = (earlier.fact("runs"), earlier.spending.cost) if earlier else (0, 0)
    growth = job.spending.cost - cost_before
    if runs < runs_before * RUNS_JUMP or runs - runs_before < LEAST_MORE_RUNS or growth < LEAST_JUMP:
        return ""
    if not earlier and not 0 < rise <= 2 * growth:
        return ""
    figures = {"runs": counted(runs, "run"), "before": f"{runs_before:,}", "growth": currency.amount(growth)}
    return tr("{runs}, up from {before} in the period before, for {growth} more", **figures)


def job_findings(question: Question, job: Line, earlier: Line | None, rise: int) -> list[Finding]:
    """Against the period before, and failing that its last run against its others."""
    currency, runs = question.currency, job.fact("runs")
    fell = jumped = ""
    if earlier:
        fell = cache_fall(job.spending, earlier.spending)
        sentence = translatable("a run cost {cost}, {times} times the {before} of the period before")
        jumped = cost_jump(currency, job.fact("mean_cost_nano"), earlier.fact("mean_cost_nano"), MEAN_JUMP, sentence)
    if runs >= 3 and job.spending.calls:
        last = runs_of(question.store, question.scope, job.key, 1)[0].spending
        others = job.spending.without(last)
        fell = fell or cache_fall(last, others, translatable("the runs before its last"))
        sentence = translatable("its last run cost {cost}, {times} times the {before} of the others")
        jumped = jumped or cost_jump(currency, last.cost, others.cost // (runs - 1), LAST_JUMP, sentence)
    evidence = {
        RUNS_JUMPED: runs_jump(currency, job, earlier, rise),
        LOOP: failed_runs(job),
        BLOAT: bloat(job.spending),
        CACHE_FELL: fell,
        COST_JUMPED: jumped,
    }
    return findings_of("job", job, evidence)


def cache_falls(question: Question, earlier: Period) -> dict[int, str]:
    """By lead, of the chats that went on from the period before."""
    store, scope = question.store, question.scope
    _, closes = store.calendar.moments(earlier)
    now = chats_begun_before(store, scope, closes, ENOUGH_INPUT)
    before = chats_begun_before(store, scope.during(earlier), closes, ENOUGH_INPUT) if now else {}
    falls = {lead: cache_fall(now[lead], before[lead]) for lead in now if lead in before}
    return {lead: evidence for lead, evidence in falls.items() if evidence}


def tool_streak(question: Question, lead: int, spending: Spending, tool_use: ToolUse) -> str:
    if spending.calls < SESSION.long_streak:
        return ""
    tool, streak = tool_use.longest_streak(question.scope, lead)
    if streak < SESSION.long_streak:
        return ""
    return tr("{tool} called {count} times in a row", tool=tool, count=f"{streak:,}")


def session_findings(question: Question, earlier: Period | None, tool_use: ToolUse) -> list[Finding]:
    falls, findings = cache_falls(question, earlier) if earlier else {}, []
    for lead in dict.fromkeys([*suspects(question.store, question.scope, SESSION, MOST_SESSIONS), *falls]):
        line = lead_line(question, lead)
        spending = line.spending
        signs = failed_requests(spending), tool_streak(question, lead, spending, tool_use), short_answers(spending)
        looping = tr("; ").join(filter(None, signs))
        evidence = {LOOP: looping, BLOAT: bloat(spending), CACHE_FELL: falls.get(lead, "")}
        findings += findings_of("session", line, evidence)
    return findings


def model_findings(now: Mapping[str, Spending], before: Mapping[str, Spending]) -> list[Finding]:
    findings = []
    for model, spending in now.items():
        fell = cache_fall(spending, before.get(model, Spending()))
        findings += findings_of("model", Line(model, spending), {CACHE_FELL: fell})
    return findings
