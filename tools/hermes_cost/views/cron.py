"""What each cron job cost, and each run of one."""

from __future__ import annotations

from collections import Counter
from typing import Any, Sequence

from ..render.report import (
    CALLS,
    COST,
    TOKENS,
    UNKNOWN,
    Column,
    Line,
    Report,
    Table,
    count_column,
    dearest_first,
    money_column,
    shortened,
    summed,
)
from ..store.jobs import JobRun, given_names, run_counts, runs_of
from ..store.spending import Spending
from ..sync_script import counted, tr, translatable
from .question import Question, job_named
from .sentences import empty_report, footnotes, headline

COUNTS = ("runs", "failures")
STATUSES = {
    "claimed": translatable("claimed"),
    "running": translatable("running"),
    "completed": translatable("completed"),
    "failed": translatable("failed"),
}


def last_run_facts(question: Question, job: str) -> dict[str, Any]:
    store = question.store
    (run,) = runs_of(store, question.scope, job, 1)
    return {
        "last_cost_nano": run.spending.cost,
        "last_run_at": store.calendar.iso(run.started_at),
        "last_status": run.status,
        "model": run.model,
        "profile": store.profiles_in(run.files),
    }


def job_lines(question: Question, detailed: int | None) -> list[Line]:
    """The dearest first. The first `detailed` lines, or all, also tell of the last run."""
    store, scope = question.store, question.scope
    spendings, names = store.spending_by(scope._replace(scheduled=True), "job"), given_names(store, scope.files)
    lines = []
    for job, (runs, failures) in run_counts(store, scope).items():
        name, spending = names.get(job, job), spendings.get(job, Spending())
        facts = {"name": name, "runs": runs, "failures": failures, "mean_cost_nano": spending.cost // runs}
        lines.append(Line(job, spending, facts, name))
    lines = dearest_first(lines)
    for place, line in enumerate(lines[:detailed]):
        lines[place] = line._replace(facts={**line.facts, **last_run_facts(question, line.key)})
    return told_apart(lines)


def told_apart(lines: list[Line]) -> list[Line]:
    """Hermes lets jobs share a name."""
    uses = Counter(line.name for line in lines)
    return [line._replace(name=f"{line.name} ({line.key})") if uses[line.name] > 1 else line for line in lines]


def job_table(question: Question, lines: Sequence[Line], usual: int = 20) -> Table:
    columns = (
        count_column(translatable("runs"), "runs"),
        count_column(translatable("failed"), "failures"),
        COST,
        money_column(translatable("mean"), "mean_cost_nano"),
        money_column(translatable("last"), "last_cost_nano", spare=2),
        Column(translatable("model"), lambda line: (line.fact("model") or "").rpartition("/")[2], 3, is_text=True),
    )
    shown = shortened(lines, question.request.most_lines(usual), COUNTS)
    return Table(translatable("job"), shown, columns, summed("total", lines, COUNTS), name_room=18)


def run_line(question: Question, run: JobRun) -> Line:
    store = question.store
    facts = {
        "started_at": store.calendar.iso(run.started_at),
        "status": run.status,
        "model": run.model,
        "profile": store.profiles_in(run.files),
    }
    return Line(run.key, run.spending, facts)


def run_table(question: Question, lines: Sequence[Line]) -> Table:
    period = question.scope.period
    year = len("2026-") if period and period.length < 365 else 0  # left out where it goes without saying

    def started(line: Line) -> str:
        return str(line.fact("started_at") or "")[year : len("2026-08-16T12:00")].replace("T", " ")

    def status(line: Line) -> str:
        return tr(STATUSES.get(line.fact("status"), UNKNOWN)) if line.facts else ""

    columns = (
        Column(translatable("started"), started, is_text=True),
        Column(translatable("status"), status, is_text=True),
        CALLS._replace(spare=3),
        TOKENS._replace(spare=2 if question.request.as_model else 0),
        COST,
    )
    shown = shortened(lines, question.request.most_lines(), rest=translatable("({count} earlier)"))
    return Table(translatable("run"), shown, columns, summed("total", lines), name_room=33)


def one_job(question: Question) -> Report:
    store = question.store
    job = job_named(store, question.scope.files, question.request.argument)
    runs, more = runs_of(store, question.scope, job.id), {"job": job.id, "name": job.name}
    if not runs:
        return empty_report(question, translatable("No runs of {job} {when}."), job=job.name)._replace(more=more)
    lines = [run_line(question, run) for run in runs]
    total, statuses = summed("total", lines).spending, Counter(run.status for run in runs)
    subject = tr("Job {job}", job=job.id if job.name == job.id else f"{job.name} ({job.id})")
    if statuses["unknown"] == len(runs):
        outcome = tr("It had {runs}; how they ended is not known.", runs=counted(len(runs), "run"))
    else:
        failed = f"{statuses['failed']:,}"
        outcome = tr("It had {runs}, of which {failed} failed.", runs=counted(len(runs), "run"), failed=failed)
    conclusion = f"{headline(question, total, subject)} {outcome}"
    return Report(conclusion, [run_table(question, lines)], lines, total, footnotes(question, total), more)


def every_job(question: Question) -> Report:
    lines = job_lines(question, question.request.most_lines())
    if not lines:
        return empty_report(question, translatable("No cron runs {when}."))
    total = summed("total", lines).spending
    conclusion = headline(question, total, tr("Cron jobs"))
    return Report(conclusion, [job_table(question, lines)], lines, total, footnotes(question, total))


def cron(question: Question) -> Report:
    report = one_job(question) if question.request.argument else every_job(question)
    return report._replace(notes=[*report.notes, *question.store.cron_problems])
