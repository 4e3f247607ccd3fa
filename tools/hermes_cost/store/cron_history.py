"""Copies job names and executions from Hermes into the ledger, where they outlive Hermes' pruning.

A job's prompt and an execution's error text are never kept.
"""

from __future__ import annotations

import os
from datetime import datetime

from ..sync_script import EXIT_BAD_HERMES, Database, Failure, Ledger, NamedTuple, digest, read_bytes, text_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable

LARGEST_JOBS_FILE = 64 * 2**20
STATUSES = ("claimed", "running", "completed", "failed", "unknown")
SLACK = 5.0  # seconds by which a session may start outside its execution
LONGEST_RUN = 7 * 86400
SIGNS_OF_CHANGE = "COUNT(*), MAX(rowid), MAX(claimed_at), COUNT(finished_at), TOTAL(LENGTH(status))"
SCHEMA = (
    "CREATE TABLE IF NOT EXISTS cost_jobs (job TEXT PRIMARY KEY, name TEXT)",
    "CREATE TABLE IF NOT EXISTS cost_executions (job TEXT, claimed_at REAL, id TEXT, finished_at REAL, status TEXT,"
    " file INTEGER, session INTEGER, PRIMARY KEY (job, claimed_at, id)) WITHOUT ROWID",
    "CREATE INDEX IF NOT EXISTS cost_executions_by_session ON cost_executions (session) WHERE session > 0",
    "CREATE INDEX IF NOT EXISTS cost_failures ON cost_executions (session) WHERE status = 'failed'",
)


class Execution(NamedTuple):
    job: str
    claimed_at: float
    id: str
    finished_at: float | None
    status: str
    file: int
    session: int = 0  # the agent's, if it had one


class AgentRun(NamedTuple):
    session: int
    started_at: float
    file: int
    cron_request: str


class ExecutionsFile(Database):
    LOCK_WAIT = 1.0

    def explain(self, error: Exception) -> Failure:
        return Failure(EXIT_BAD_HERMES, str(error))


def moment_in(cell: object) -> float | None:
    try:
        moment = datetime.fromisoformat(text_of(cell).replace("Z", "+00:00")).timestamp()
    except (ValueError, OverflowError, OSError):
        return None
    return moment if 10**9 < moment < 4 * 10**9 else None


def job_names(path: str) -> dict[str, str]:
    import json

    if os.path.getsize(path) > LARGEST_JOBS_FILE:
        raise ValueError(f"it is over {LARGEST_JOBS_FILE >> 20} MiB")
    document = json.loads(read_bytes(path, os.path.getsize(path)), strict=False)  # as leniently as Hermes does
    jobs = document.get("jobs", []) if isinstance(document, dict) else document
    if not isinstance(jobs, list):
        raise ValueError("it holds no list of jobs")
    return {text_of(job["id"]): name_of(job) for job in jobs if isinstance(job, dict) and job.get("id")}


def name_of(job: dict[str, object]) -> str:
    """Hermes names a job that was given no name after the start of its prompt, which is not ours to keep."""
    name, prompt = job.get("name"), job.get("prompt")
    if not isinstance(name, str) or (isinstance(prompt, str) and name.strip() == prompt[:50].strip()):
        return ""
    return text_of(name.strip())


def distance(execution: Execution, run: AgentRun) -> float | None:
    """How far outside an execution a session began, or None if it cannot be that execution's."""
    if run.cron_request.rpartition(":")[2] == execution.id:
        return -1
    finished_at = execution.finished_at or execution.claimed_at + LONGEST_RUN
    outside = max(0, execution.claimed_at - run.started_at, run.started_at - finished_at)
    return outside if outside <= SLACK else None


def pair_up(executions: list[Execution], runs: list[AgentRun]) -> list[Execution]:
    """Gives executions their sessions, the best fits first. `executions` are one job's, in order of time."""
    from bisect import bisect

    times, by_id = [execution.claimed_at for execution in executions], {e.id: e for e in executions}
    fits = []
    for run in runs:
        place, named = bisect(times, run.started_at + SLACK), by_id.get(run.cron_request.rpartition(":")[2])
        for execution in [named] if named else executions[max(0, place - 32) : place]:
            if (off := distance(execution, run)) is not None:
                fits.append(
                    ((execution.file != run.file, off, abs(run.started_at - execution.claimed_at)), run, execution)
                )
    pairs: dict[Execution, int] = {}
    taken = set()
    for _, run, execution in sorted(fits, key=lambda fit: fit[0]):
        if execution not in pairs and run.session not in taken:
            pairs[execution] = run.session
            taken.add(run.session)
    return [execution._replace(session=session) for execution, session in pairs.items()]


class CronRecords:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.problems: list[str] = []
        self.unpaired: dict[str, float] = {}  # the jobs with something new, and since when
        for statement in SCHEMA:
            ledger.query(statement)

    def collect(self, homes: dict[int, str]) -> None:
        """`homes` has each profile's folder under the ledger's id of its file."""
        for file, home in homes.items():
            self.attempt(self.copy_names, file, os.path.join(home, "cron", "jobs.json"), "job names")
            self.attempt(self.copy_executions, file, os.path.join(home, "cron", "executions.db"), "runs and failures")
        new_runs = "SELECT job, MIN(started_at) FROM cost_links WHERE session > ? AND job > '' GROUP BY job"
        for job, since in self.ledger.query(new_runs, [self.ledger.setting("cost_paired_through", 0)]):
            self.mark(job, since)
        for job, since in self.unpaired.items():
            self.pair(job, since)
        self.ledger.remember(cost_paired_through=self.ledger.last_id("sessions"))

    def attempt(self, copy: Callable[[int, str], None], file: int, path: str, what: str) -> None:
        try:
            if os.path.isfile(path):
                copy(file, path)
        except (Failure, OSError, ValueError, RecursionError) as error:
            if isinstance(error, Failure) and error.code != EXIT_BAD_HERMES:
                raise
            reason = "it is not saved as UTF-8" if isinstance(error, UnicodeError) else error
            self.problems.append(f"Cannot read {path}: {reason}. Its latest {what} are missing; see `hermes doctor`.")

    def mark(self, job: str, since: float) -> None:
        self.unpaired[job] = min(since, self.unpaired.get(job, since))

    def copy_names(self, file: int, path: str) -> None:
        status, setting = os.stat(path), f"cost_jobs_{file}"
        mark = digest(status.st_mtime_ns, status.st_size, status.st_ino)
        if self.ledger.setting(setting) != mark:
            known = dict(self.ledger.query("SELECT * FROM cost_jobs"))
            self.ledger.insert("cost_jobs", [job for job in job_names(path).items() if known.get(job[0]) != job[1]])
            self.ledger.remember(**{setting: mark})

    def copy_executions(self, file: int, path: str) -> None:
        source, setting = ExecutionsFile(path, "ro"), f"cost_executions_{file}"
        try:
            source.db.text_factory = bytes
            source.query("BEGIN")
            mark = digest(source.query(f"SELECT {SIGNS_OF_CHANGE} FROM executions"))
            if self.ledger.setting(setting) == mark:
                return
            found = source.query("SELECT job_id, claimed_at, id, finished_at, status FROM executions")
        finally:
            source.db.close()
        for job, claimed, name, finished, status in found:
            claimed_at, status = moment_in(claimed), text_of(status)
            if claimed_at and job:
                status = status if status in STATUSES else "unknown"
                self.keep(Execution(text_of(job), claimed_at, text_of(name), moment_in(finished), status, file))
        self.ledger.remember(**{setting: mark})

    def keep(self, new: Execution) -> None:
        """A finished execution never changes. A copy of the profile may still show it as running."""
        found = self.ledger.query("SELECT * FROM cost_executions WHERE job = ? AND claimed_at = ? AND id = ?", new[:3])
        old = Execution(*found[0]) if found else None
        if not old or (old.status != new.status and old.status not in ("completed", "failed")):
            self.ledger.insert("cost_executions", [new._replace(session=old.session) if old else new])
            self.mark(new.job, new.claimed_at)

    def pair(self, job: str, since: float) -> None:
        runs = self.ledger.query(
            "SELECT DISTINCT lead, sums.started_at, link.file, cron_request FROM cost_sessions AS sums"
            " JOIN cost_links AS link ON link.session = lead JOIN sessions ON sessions.id = lead"
            " WHERE sums.job = ? AND sums.started_at >= ? AND EXISTS (SELECT 1 FROM cost_executions WHERE job = ?)"
            " AND NOT EXISTS (SELECT 1 FROM cost_executions WHERE session = lead AND session > 0)",
            (job, since - SLACK, job),
        )
        if runs:
            free = "SELECT * FROM cost_executions WHERE job = ? AND claimed_at >= ? AND session = 0 ORDER BY claimed_at"
            executions = [Execution(*cells) for cells in self.ledger.query(free, (job, since - LONGEST_RUN))]
            self.ledger.insert("cost_executions", pair_up(executions, [AgentRun(*cells) for cells in runs]))
