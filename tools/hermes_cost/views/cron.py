"""What each cron job cost, and each run of one.

A run is an agent's session with its subagents, or an execution that had no session: a script's, or one that failed
before its agent started.
"""

from __future__ import annotations

from ..render.report import (
    CALLS,
    COST,
    TOKENS,
    Column,
    Report,
    Row,
    Table,
    count_column,
    dearest_first,
    money_column,
    shortened,
    summed,
    text_column,
)
from ..request import Request, mistake
from ..store.reader import SPEND, Books, spend_in
from ..store.spending import Scope, Spend, iso_time
from ..sync_script import NamedTuple, counted, text_of
from .footnotes import footnotes, headline, nothing

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Sequence

COUNTS = ("runs", "failures")


class Run(NamedTuple):
    started_at: float
    id: str
    status: str
    files: str
    model: str | None = None
    spend: Spend = Spend()


def without_session(scope: Scope) -> str:
    """A condition on executions. These used no model, so --model leaves them out."""
    opens, closes = scope.window.moments
    within = f"claimed_at >= {opens} AND claimed_at < {closes} AND {Scope(files=scope.files).sql}"
    return f"session = 0 AND {within}" if scope.routes is None else "0"


def runs_of(books: Books, scope: Scope, job: str, most: int = -1) -> list[Run]:
    """A job's runs, the latest first."""
    starts = f"SELECT DISTINCT started_at FROM cost_sessions WHERE job = ? AND {scope.sql} ORDER BY 1 DESC LIMIT {most}"
    found = books.query(
        "SELECT started_at, (SELECT name FROM sessions WHERE id = lead),"
        " (SELECT status FROM cost_executions WHERE cost_executions.session = lead AND cost_executions.session > 0),"
        " GROUP_CONCAT(file), (SELECT model FROM entries JOIN routes ON routes.id = entries.route"
        "  WHERE entries.session = lead AND task = '' ORDER BY last_at DESC LIMIT 1),"
        f" {SPEND} FROM cost_sessions WHERE job = ? AND started_at IN ({starts}) AND {scope.sql}"
        " GROUP BY started_at, lead",
        [job, job],
    )
    runs = [
        Run(at, name, status or "unknown", files, model, spend_in(cells))
        for at, name, status, files, model, *cells in found
    ]
    found = books.query(
        "SELECT claimed_at, id, status, CAST(file AS TEXT) FROM cost_executions"
        f" WHERE job = ? AND {without_session(scope)} ORDER BY claimed_at DESC LIMIT {most}",
        [job],
    )
    return sorted([*runs, *(Run(*cells) for cells in found)], key=lambda run: run[:2], reverse=True)


def latest_of(books: Books, scope: Scope, job: str) -> dict[str, object]:
    runs = runs_of(books, scope, job, 1)
    return {
        "last_cost_nano": runs[0].spend.cost,
        "last_run_at": iso_time(runs[0].started_at),
        "last_status": runs[0].status,
        "model": next((run.model for run in runs if run.model), None),
        "profile": books.profiles_in(runs[0].files),
    }


def job_rows(books: Books, scope: Scope, detailed: int | None) -> list[Row]:
    """The dearest first. The first `detailed` rows, or all, also tell of the last run."""
    agents = books.query(
        f"SELECT job, COUNT(DISTINCT lead), {SPEND} FROM cost_sessions WHERE job > '' AND {scope.sql} GROUP BY job"
    )
    runs = {job: count for job, count, *_ in agents}
    spends = {job: spend_in(cells) for job, _, *cells in agents}
    failures = dict(books.query(
        "SELECT link.job, COUNT(*) FROM cost_executions AS run INDEXED BY cost_failures"
        " CROSS JOIN cost_links AS link USING (session) WHERE status = 'failed' AND EXISTS (SELECT 1 FROM cost_sessions"
        f"  WHERE job = link.job AND started_at = link.started_at AND lead = link.session AND {scope.sql}) GROUP BY 1"
    ))  # fmt: skip
    scripts = (
        f"SELECT job, COUNT(*), SUM(status = 'failed') FROM cost_executions WHERE {without_session(scope)} GROUP BY 1"
    )
    for job, count, failed in books.query(scripts):
        runs[job], failures[job] = runs.get(job, 0) + count, failures.get(job, 0) + failed
    names, rows = dict(books.query("SELECT * FROM cost_jobs")), []
    for job, count in runs.items():
        name, spend = names.get(job) or job, spends.get(job, Spend())
        facts = {"name": name, "runs": count, "failures": failures.get(job, 0), "mean_cost_nano": spend.cost // count}
        rows.append(Row(job, spend, facts, name))
    rows = dearest_first(rows)
    rows[:detailed] = [row._replace(facts={**row.facts, **latest_of(books, scope, row.key)}) for row in rows[:detailed]]
    return told_apart(rows)


def told_apart(rows: list[Row]) -> list[Row]:
    """Hermes lets jobs share a name."""
    keys: dict[str, list[str]] = {}
    for row in rows:
        keys.setdefault(row.name, []).append(row.key)
    return [row._replace(name=f"{row.name} ({row.key})") if len(keys[row.name]) > 1 else row for row in rows]


def job_table(request: Request, rows: Sequence[Row], usual: int = 20) -> Table:
    columns = (
        count_column("runs", "runs"),
        count_column("failed", "failures"),
        COST,
        money_column("mean", "mean_cost_nano"),
        money_column("last", "last_cost_nano", 1),
        Column("model", lambda row: (row.fact("model") or "").rpartition("/")[2], 1, True),
    )
    shown = shortened(rows, request.most_rows(usual), COUNTS)
    return Table("job", shown, columns, summed("total", rows, COUNTS), name_room=20)


def job_named(books: Books, wanted: str) -> tuple[str, str]:
    """The id and the name of a job, found by either, or by how one of them begins."""
    known = "SELECT DISTINCT job FROM cost_sessions WHERE job > '' UNION SELECT DISTINCT job FROM cost_executions"
    names = {job: job for (job,) in books.query(known)}
    names.update((job, name or job) for job, name in books.query("SELECT * FROM cost_jobs"))
    text = text_of(wanted).casefold()
    jobs = (
        [job for job in names if job == wanted]
        or [job for job, name in names.items() if text in (job.casefold(), name.casefold())]
        or [job for job, name in names.items() if job.casefold().startswith(text) or name.casefold().startswith(text)]
    )
    if not jobs:
        raise mistake(f"There is no cron job {wanted[:80]}. The view `cron --all` lists the jobs")
    if len(jobs) > 1:
        some = ", ".join(f"{job} ({names[job]})" for job in sorted(jobs)[:5])
        raise mistake(f"{len(jobs):,} cron jobs match {wanted}. Give the id of one, such as {some}")
    return jobs[0], names[jobs[0]]


def run_row(books: Books, run: Run) -> Row:
    facts = {
        "started_at": iso_time(run.started_at),
        "status": run.status,
        "model": run.model,
        "profile": books.profiles_in(run.files),
    }
    return Row(run.id, run.spend, facts)


def one_job(books: Books) -> Report:
    request, scope = books.request, books.scope()
    job, name = job_named(books, request.argument)
    rows, more = [run_row(books, run) for run in runs_of(books, scope, job)], {"job": job, "name": name}
    if not rows:
        return Report(nothing(request, f"runs of {name}"), (), (), Spend(), books.cron_problems, more)
    total, failed = summed("total", rows), sum(row.fact("status") == "failed" for row in rows)
    year = 5 if scope.window.length < 365 else 0  # left out where it goes without saying
    started = Column("started", lambda row: (row.fact("started_at") or "")[year:16].replace("T", " "), is_text=True)
    columns = (started, text_column("status", "status"), CALLS._replace(spare=2), TOKENS, COST)
    table = Table("run", shortened(rows, request.most_rows(), rest="earlier"), columns, total, name_room=33)
    conclusion = headline(request, total.spend, f"Job {name}" + (f" ({job})" if name != job else ""))
    conclusion += f" It had {counted(len(rows), 'run')}, of which {failed:,} failed."
    return Report(conclusion, [table], rows, total.spend, [*footnotes(books, total.spend), *books.cron_problems], more)


def cron(books: Books) -> Report:
    request = books.request
    if request.argument:
        return one_job(books)
    rows = job_rows(books, books.scope(), request.most_rows())
    if not rows:
        return Report(nothing(request, "cron runs"), (), (), Spend(), books.cron_problems)
    total = summed("total", rows).spend
    notes = [*footnotes(books, total), *books.cron_problems]
    return Report(headline(request, total, "Cron jobs"), [job_table(request, rows)], rows, total, notes)
