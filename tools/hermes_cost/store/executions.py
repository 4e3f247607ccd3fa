"""The executions of cron jobs, each with the session that it started: the table cost_executions."""

from __future__ import annotations

from ..sync_script import Ledger

SCHEMA = (
    """CREATE TABLE cost_executions (job TEXT, claimed_at REAL, id TEXT, finished_at REAL, status TEXT, file INTEGER,
        session INTEGER, PRIMARY KEY (job, claimed_at, id)) WITHOUT ROWID""",
    "CREATE INDEX cost_executions_by_session ON cost_executions (session) WHERE session > 0",
    "CREATE INDEX cost_failures ON cost_executions (session) WHERE status = 'failed'",
)
COPY_NEW = """
    INSERT INTO cost_executions SELECT job, claimed_at, id, finished_at, status, file, 0 FROM executions
    WHERE number > ?
    ON CONFLICT (job, claimed_at, id) DO UPDATE
    SET finished_at = excluded.finished_at, status = excluded.status, file = excluded.file"""
JOBS_WITH_NEWS = """
    SELECT job, MIN(moment) FROM (
        SELECT job, claimed_at AS moment FROM executions WHERE number > ?
        UNION ALL SELECT job, started_at FROM cost_links NOT INDEXED WHERE session > ? AND job > ''
    ) GROUP BY job"""


def pair_new_executions(ledger: Ledger, after_execution: int, after_session: int) -> None:
    ledger.query(COPY_NEW, [after_execution])
    for job, since in ledger.query(JOBS_WITH_NEWS, (after_execution, after_session)):
        from .pairing import pair_since

        pair_since(ledger, job, since)


def last_execution(ledger: Ledger) -> int:
    return int(ledger.value("SELECT IFNULL(MAX(number), 0) FROM executions"))
