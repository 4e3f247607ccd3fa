"""Which session each subagent works for, and which cron job each run belongs to: the table cost_links.

A lead is a session that works for no other. Each link has its lead's job and start.
"""

from __future__ import annotations

from ..sync_script import Ledger

UNKNOWN_SOURCE, UNKNOWN_JOB = "unknown", "(unknown)"
SESSIONS_AT_ONCE = 5000
SCHEMA = (
    """CREATE TABLE cost_links (session INTEGER PRIMARY KEY, source TEXT, parent INTEGER, lead INTEGER, job TEXT,
        started_at REAL, file INTEGER,
        orphan INTEGER,  -- it works for a session that the ledger does not have
        idle INTEGER  -- a cron run that has made no call
    )""",
    "CREATE INDEX cost_links_by_lead ON cost_links (lead)",
    "CREATE INDEX cost_links_by_job ON cost_links (job, started_at)",
    "CREATE INDEX cost_orphans ON cost_links (session) WHERE orphan",
    "CREATE INDEX cost_idle_runs ON cost_links (job, started_at) WHERE idle",
)
SESSIONS = """
    SELECT id, name, source, parent, cron_request,
        COALESCE(started_at, (SELECT MIN(first_seen) FROM counter_snapshots WHERE session = sessions.id),
            (SELECT MIN(first_at) FROM entries WHERE session = sessions.id), 0),
        COALESCE((SELECT MIN(file) FROM counter_snapshots WHERE session = sessions.id),
            (SELECT MIN(file) FROM entries WHERE session = sessions.id), 0)
    FROM sessions WHERE id > ? AND id <= ?"""
PARENT = """
    SELECT id FROM sessions WHERE name = ?1 AND id != ?2
    ORDER BY EXISTS (SELECT 1 FROM counter_snapshots WHERE session = id AND file = ?3) DESC,
        started_at <= (SELECT started_at + 1 FROM sessions WHERE id = ?2) DESC, started_at DESC
    LIMIT 1"""
FOUND_PARENTS = """
    SELECT 1 FROM cost_links CROSS JOIN sessions AS child ON child.id = session
    CROSS JOIN sessions AS parent ON parent.name = child.parent WHERE orphan AND parent.id > ? LIMIT 1"""
JOIN_LEAD = """
    UPDATE cost_links SET idle = 0,
        (lead, job, started_at) = (SELECT lead, job, started_at FROM cost_links WHERE session = ?)
    WHERE session = ?"""


def job_of(name: str, cron_request: str) -> str:
    """From `cron:<job>:<execution>`, or from `cron_<job>_YYYYMMDD_HHMMSS`. A job's id can hold underscores."""
    if cron_request.startswith("cron:"):
        return cron_request[5:].rpartition(":")[0] or cron_request[5:]
    parts = name[5:].rsplit("_", 2)
    if name.startswith("cron_") and len(parts) == 3:
        job, day, second = parts
        if len(day) == 8 and len(second) == 6 and (day + second).isdecimal():
            return job
    return ""


def topmost(parents: dict[int, int]) -> dict[int, int]:
    """Where each session's chain of parents ends. In a damaged file it can be a circle, whose first session leads."""
    tops: dict[int, int] = {}
    for session in parents:
        trail: dict[int, int] = {}  # each session on the way, and its place
        while session in parents and session not in tops and session not in trail:
            trail[session] = len(trail)
            session = parents[session]
        if session in trail:
            session = min(list(trail)[trail[session] :])
        tops.update(dict.fromkeys(trail, tops.get(session, session)))
    return tops


def last_linked(ledger: Ledger) -> int:
    return int(ledger.value("SELECT IFNULL(MAX(session), 0) FROM cost_links"))


def orphan_has_parent(ledger: Ledger) -> bool:
    """Whether a new session is the parent of one that was linked without it."""
    known = last_linked(ledger)
    return known < ledger.last_id("sessions") and bool(ledger.query(FOUND_PARENTS, [known]))


def parent_named(ledger: Ledger, name: str, child: int, file: int) -> int:
    """Ids can coincide across profiles, so the one in the child's own file comes first."""
    found = ledger.query(PARENT, (name, child, file))
    return found[0][0] if found else 0


def link_alone(ledger: Ledger, after: int, last: int) -> None:
    """Links each of these sessions as its own lead."""
    links = []
    for session, name, source, parent_name, cron_request, started_at, file in ledger.query(SESSIONS, (after, last)):
        job = "" if source == "subagent" else job_of(name, cron_request)
        # A cron session without a job of its own goes on from one that was compressed.
        works_for_another = bool(parent_name) and (source == "subagent" or (source == "cron" and not job))
        parent = parent_named(ledger, parent_name, session, file) if works_for_another else 0
        if source == "cron" and not job:
            job = UNKNOWN_JOB
        orphan, idle = works_for_another and not parent, bool(job)
        links.append((session, source or UNKNOWN_SOURCE, parent, session, job, started_at, file, orphan, idle))
    ledger.insert("cost_links", links)


def link_new_sessions(ledger: Ledger) -> None:
    known = last_linked(ledger)
    for after in range(known, ledger.last_id("sessions"), SESSIONS_AT_ONCE):
        link_alone(ledger, after, after + SESSIONS_AT_ONCE)
    parents = dict(ledger.query("SELECT session, parent FROM cost_links WHERE session > ? AND parent", [known]))
    for session, top in topmost(parents).items():
        ledger.query(JOIN_LEAD, (top, session))
