"""Cron jobs and their runs.

A run is an agent's session with those that work for it, or an execution that had no session: a script's, or one that
failed before its agent started.
"""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from .reader import Store, all_of, spending_in
from .scope import Scope
from .sessions import numbers_in
from .spending import Spending

STATUS = "(SELECT status FROM cost_executions AS paired WHERE paired.session = lead AND paired.session > 0)"
LEAD_NAME = "(SELECT name FROM sessions WHERE sessions.id = lead)"
LAST_MODEL = """(SELECT model FROM entries JOIN routes ON routes.id = entries.route
    WHERE entries.session = lead AND task = '' ORDER BY last_at DESC LIMIT 1)"""
RUNS_WITHOUT_CALLS = f"""(
    SELECT job, claimed_at AS started_at, id AS name, status, file FROM cost_executions WHERE session = 0
    UNION ALL
    SELECT job, started_at, {LEAD_NAME}, {STATUS}, file FROM cost_links WHERE idle)"""


class JobRun(NamedTuple):
    started_at: float
    key: str  # the id of its session, or else of its execution
    status: str
    files: list[int]
    model: str | None = None
    spending: Spending = Spending()


class RunCount(NamedTuple):
    runs: int
    failures: int | None  # None where Hermes' record of the job's executions is not at hand


def place_filters(store: Store, scope: Scope) -> list[str]:
    """The part of a scope that means something for what has no calls."""
    return store.filters(Scope(files=scope.files, jobs=scope.jobs))


def without_calls(store: Store, scope: Scope) -> str:
    """A condition on RUNS_WITHOUT_CALLS. These used no model, so a filter on models leaves them out."""
    if scope.picks_routes or scope.picks_sessions or (scope.sources is not None and "cron" not in scope.sources):
        return "0"
    return all_of(store.moment_filters(scope, "started_at") + place_filters(store, scope))


def given_names(store: Store, files: frozenset[int] | None) -> dict[str, str]:
    """What jobs are called, by id. File 0 has the names that release 2.0.0 kept, which may be of any profile."""
    in_files = all_of(store.filters(Scope(files=files)))
    sql = f"SELECT job, name FROM jobs WHERE file = 0 OR {in_files} ORDER BY file != 0, file DESC"
    return {job: name or job for job, name in store.ledger.query(sql)}


def job_names(store: Store, files: frozenset[int] | None = None) -> dict[str, str]:
    """Every job that these profiles have or had, with its name, or its id if it has none."""
    in_files, names = all_of(store.filters(Scope(files=files))), given_names(store, files)
    sql = f"""SELECT DISTINCT job FROM cost_links WHERE job > '' AND {in_files}
        UNION SELECT DISTINCT job FROM cost_executions WHERE {in_files}
        UNION SELECT job FROM jobs WHERE file AND {in_files}"""
    return {job: names.get(job, job) for (job,) in store.ledger.query(sql)}


def failures_with_calls(store: Store, scope: Scope) -> dict[str, int]:
    table, condition = store.table_for(scope, "lead")
    sql = f"""
        SELECT link.job, COUNT(*) FROM cost_executions
        CROSS JOIN cost_links AS link USING (session) WHERE status = 'failed' AND EXISTS (
            SELECT 1 FROM {table}
            WHERE job = link.job AND started_at = link.started_at AND lead = link.session AND {condition})
        GROUP BY link.job"""
    return dict(store.ledger.query(sql))


def run_counts(store: Store, scope: Scope) -> dict[str, RunCount]:
    query = store.ledger.query
    table, condition = store.table_for(scope._replace(scheduled=True), "lead")
    sql = f"SELECT job, COUNT(DISTINCT lead) FROM {table} WHERE {condition} GROUP BY job"
    runs, failures = Counter(dict(query(sql))), Counter(failures_with_calls(store, scope))
    for job, count, failed in query(
        f"SELECT job, COUNT(*), TOTAL(status = 'failed') FROM {RUNS_WITHOUT_CALLS}"
        f" WHERE {without_calls(store, scope)} GROUP BY job"
    ):
        runs[job] += count
        failures[job] += int(failed)
    in_scope = all_of(store.moment_filters(scope, "claimed_at") + place_filters(store, scope))
    recorded = f"SELECT 1 FROM cost_executions WHERE job = ? AND {in_scope} LIMIT 1"
    return {
        job: RunCount(count, failures[job] if failures[job] or query(recorded, [job]) else None)
        for job, count in runs.items()
    }


def runs_of(store: Store, scope: Scope, job: str, most: int | None = None) -> list[JobRun]:
    """The latest first."""
    table, condition = store.table_for(scope, "lead")
    starts = f"SELECT DISTINCT started_at FROM {table} WHERE job = ?1 AND {condition} ORDER BY 1 DESC LIMIT ?2"
    with_calls = f"""
        SELECT started_at, {LEAD_NAME}, {STATUS}, GROUP_CONCAT(DISTINCT file), {LAST_MODEL}, {store.sums} FROM {table}
        WHERE job = ?1 AND started_at IN ({starts}) AND {condition} GROUP BY started_at, lead"""
    others = f"""
        SELECT started_at, name, status, file FROM {RUNS_WITHOUT_CALLS}
        WHERE job = ? AND {without_calls(store, scope)} ORDER BY started_at DESC LIMIT ?"""
    runs = []
    for started_at, name, status, files, model, *cells in store.ledger.stream(with_calls, (job, most or -1)):
        runs.append(JobRun(started_at, name, status or "unknown", numbers_in(files), model, spending_in(cells)))
    for started_at, name, status, file in store.ledger.stream(others, (job, most or -1)):
        runs.append(JobRun(started_at, name, status or "unknown", [file]))
    runs.sort(key=lambda run: (run.started_at, run.key), reverse=True)
    return runs[:most]
