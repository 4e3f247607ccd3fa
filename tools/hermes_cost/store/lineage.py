"""Which session each subagent works for, and which cron job each run belongs to.

A lead is a session that works for no other. Hermes drops the link when it prunes a parent, so what was learnt
once is kept in a table of our own.
"""

from __future__ import annotations

from ..sync_script import Ledger, NamedTuple, batches

UNKNOWN, UNKNOWN_JOB = "unknown", "(unknown)"
SCHEMA = (
    "CREATE TABLE IF NOT EXISTS cost_links (session INTEGER PRIMARY KEY, source TEXT, parent INTEGER, job TEXT,"
    " started_at REAL, file INTEGER, settled INTEGER)",
    "CREATE INDEX IF NOT EXISTS cost_links_by_parent ON cost_links (parent) WHERE parent > 0",
    "CREATE INDEX IF NOT EXISTS cost_links_unsettled ON cost_links (session) WHERE NOT settled",
)
MAY_HAVE_CHANGED = """
    SELECT session FROM entries NOT INDEXED WHERE id > ? AND session <= ?
    UNION SELECT session FROM cost_links AS link CROSS JOIN sessions ON id = session WHERE NOT settled
        AND (sessions.source NOT IN ('', link.source) OR cron_request > '' OR sessions.parent > '')"""


class Link(NamedTuple):
    session: int
    source: str
    parent: int  # the session that it works for, or 0
    job: str
    started_at: float
    file: int
    settled: bool  # False while Hermes may yet say more about it


def job_of(name: str, cron_request: str) -> str:
    """From `cron:<job>:<execution>`, or from `cron_<job>_YYYYMMDD_HHMMSS`. A job's id can hold underscores."""
    if cron_request.startswith("cron:"):
        return cron_request[5:].rpartition(":")[0] or cron_request[5:]
    if name.startswith("cron_"):
        job, day, second = ("", "", *name[5:].rsplit("_", 2))[-3:]
        if len(day) == 8 and len(second) == 6 and (day + second).isdecimal():
            return job
    return ""


class Lineage:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.leads: dict[int, Link] = {}

    def link(self, session: int) -> Link:
        return Link(*self.ledger.query("SELECT * FROM cost_links WHERE session = ?", [session])[0])

    def lead_of(self, link: Link) -> Link:
        trail: dict[int, Link] = {}
        while link.parent and link.session not in trail and link.session not in self.leads:
            trail[link.session] = link
            link = self.link(link.parent)
        if link.session in trail:  # a damaged file can make sessions each other's parents
            link = min(trail[session] for session in list(trail)[list(trail).index(link.session) :])
        lead = self.leads.get(link.session, link)
        self.leads.update(dict.fromkeys(trail, lead))
        return lead

    def family(self, sessions: list[int]) -> list[int]:
        """These sessions, and all that work for them."""
        members, seen = list(sessions), set(sessions)
        for member in members:
            found = self.ledger.query("SELECT session FROM cost_links WHERE parent = ? AND parent > 0", [member])
            members += [child for (child,) in found if child not in seen]
            seen.update(child for (child,) in found)
        return members

    def parent_named(self, name: str, child: int, file: int) -> int:
        """Ids can coincide across profiles, so the one in the child's own file comes first."""
        found = self.ledger.query(
            "SELECT id FROM sessions WHERE name = ? AND id != ? ORDER BY"
            " EXISTS (SELECT 1 FROM counter_snapshots WHERE session = id AND file = ?) DESC,"
            " started_at <= (SELECT started_at + 1 FROM sessions WHERE id = ?) DESC, started_at DESC LIMIT 1",
            (name, child, file, child),
        )
        return found[0][0] if found else 0

    def derive(self, where: str) -> list[Link]:
        """The links as the ledger's sessions have them now."""
        found = self.ledger.query(
            "SELECT id, name, source, parent, cron_request,"
            " COALESCE(started_at, (SELECT MIN(first_seen) FROM counter_snapshots WHERE session = id), 0),"
            f" IFNULL((SELECT MIN(file) FROM counter_snapshots WHERE session = id), 0) FROM sessions WHERE {where}"
        )
        links = []
        for session, name, source, parent_name, cron_request, started_at, file in found:
            source, job = source or UNKNOWN, "" if source == "subagent" else job_of(name, cron_request)
            # A cron session without a job of its own goes on from one that was compressed.
            works_for_another = source == "subagent" or (source == "cron" and not job)
            parent = self.parent_named(parent_name, session, file) if works_for_another and parent_name else 0
            job = job or (UNKNOWN_JOB if source == "cron" and not parent else "")
            settled = source != UNKNOWN and (bool(parent) or not works_for_another)
            links.append(Link(session, source, parent, job, started_at, file, settled))
        return links

    def learn(self, after_entry: int) -> tuple[int, bool]:
        """Returns the last session that was known before, and whether the link of such a session has changed."""
        known = self.ledger.value("SELECT IFNULL(MAX(session), 0) FROM cost_links")
        for start in range(known, self.ledger.last_id("sessions"), 5000):
            self.ledger.insert("cost_links", self.derive(f"id > {start} AND id <= {start + 5000}"))
        changed = False
        for batch in batches(self.ledger.query(MAY_HAVE_CHANGED, (after_entry, known)), 500):
            for new in self.derive(f"id IN ({', '.join(str(session) for (session,) in batch)})"):
                old = self.link(new.session)
                new = new._replace(started_at=old.started_at, file=old.file)
                if new != old and (new.settled or (old.source == UNKNOWN and not old.settled)):
                    self.ledger.insert("cost_links", [new])
                    changed = True
        return known, changed
