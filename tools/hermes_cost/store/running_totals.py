"""Sums of the priced entries, kept in the ledger so that a view need not go through its whole history.

They are derived: new entries are added as they come, and other prices or another time zone start them afresh.

    cost_days       by day, route, file, source and label
    cost_sessions   by session, day, file, model and label, each under its lead and the lead's cron job. The first
                    route of a model stands for the model. A run that has spent nothing has a row with route 0.
    cost_gaps       where the dashboard was given something else than the views show, and why
"""

from __future__ import annotations

from operator import add

from ..sync_script import NOTHING, PLANNED_COST, SHOWN, Ledger, Usage, __version__, digest
from .lineage import SCHEMA as LINKS_SCHEMA
from .lineage import Lineage, Link
from .pricing import Pricing
from .spending import label_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Dict, Sequence, Tuple

    Amounts = Dict[Tuple[Any, ...], Sequence[int]]

FORMAT = 2  # raise it when these tables change
ENTRIES_AT_ONCE = 20_000
TABLES = {
    "cost_days": ("day, route, file, source, label", Usage._fields),
    "cost_sessions": ("job, started_at, lead, session, day, file, route, label", Usage._fields),
    "cost_gaps": ("day, route, file, reason", ("calls", "cost_nano")),
}
# SQLite uses only that part of a key whose types match those of the columns that it is compared with.
TYPES = {"started_at": "REAL", **dict.fromkeys(("day", "source", "label", "job", "reason"), "TEXT")}


def count_in(amounts: Amounts, key: tuple[Any, ...], more: Sequence[int]) -> None:
    amounts[key] = tuple(map(add, amounts[key], more)) if key in amounts else more


class Sums:
    def __init__(self, ledger: Ledger, pricing: Pricing, lineage: Lineage) -> None:
        self.ledger, self.pricing, self.lineage = ledger, pricing, lineage

    def bring_up_to_date(self) -> None:
        ledger, fingerprint = self.ledger, digest(FORMAT, __version__, self.pricing.fingerprint)
        stale, after = ledger.setting("cost_fingerprint") != fingerprint, ledger.setting("cost_through", 0)
        for statement in LINKS_SCHEMA if stale else ():
            ledger.query(statement)
        known, relinked = self.lineage.learn(after)
        if stale or relinked:
            self.start_afresh()
            known = after = 0
        last = ledger.last_id("entries")
        for start in range(after, last, ENTRIES_AT_ONCE):
            self.add_entries(start, start + ENTRIES_AT_ONCE, known)
        self.add_idle_runs(known)
        ledger.remember(cost_fingerprint=fingerprint, cost_through=last)
        self.compare_with_plans()

    def start_afresh(self) -> None:
        for table, (key, amounts) in TABLES.items():
            columns = ", ".join(f"{name} {TYPES.get(name, 'INTEGER')}" for name in (*key.split(", "), *amounts))
            self.ledger.query(f"DROP TABLE IF EXISTS {table}")
            self.ledger.query(f"CREATE TABLE {table} ({columns}, PRIMARY KEY ({key})) WITHOUT ROWID")
        self.ledger.query("CREATE INDEX IF NOT EXISTS cost_entries_by_session ON entries (session)")
        self.ledger.remember(cost_plans_through=0, cost_plans_checksum=0)

    def save(self, table: str, amounts: Amounts) -> None:
        key, names = TABLES[table]
        marks = ", ".join("?" * (key.count(",") + 1 + len(names)))
        adding = ", ".join(f"{name} = {name} + excluded.{name}" for name in names)
        sql = f"INSERT INTO {table} VALUES ({marks}) ON CONFLICT ({key}) DO UPDATE SET {adding}"
        try:
            self.ledger.db.executemany(sql, ((*cells, *more) for cells, more in amounts.items()))
        except self.ledger.ERRORS as error:
            raise self.ledger.explain(error) from error

    def add_entries(self, after: int, last: int, known: int) -> None:
        days: Amounts = {}
        sessions: Amounts = {}
        routes = sorted(self.pricing.routes.items())
        first_routes = {route.model: number for number, route in reversed(routes)}
        models = {number: first_routes[route.model] for number, route in routes}
        link = lead = None
        rest = f"CROSS JOIN cost_links USING (session) WHERE id > {after} AND id <= {last}"
        for entry, cells in self.pricing.entries(rest, "cost_links.*"):
            if not link or not lead or link.session != entry.session:
                link = Link._make(cells)
                lead = self.lineage.lead_of(link)
                if lead.job and lead.session <= known:
                    self.ledger.query(
                        "DELETE FROM cost_sessions WHERE job = ? AND started_at = ? AND lead = ? AND route = 0",
                        (lead.job, lead.started_at, lead.session),
                    )
            day, model = self.pricing.day(entry.first_at), models[entry.route]
            label, amounts = label_of(entry.price, model), (*entry.usage.counts, entry.price.cost)
            count_in(days, (day, entry.route, entry.file, link.source, label), amounts)
            place = lead.job, lead.started_at, lead.session, entry.session
            count_in(sessions, (*place, day, entry.file, model, label), amounts)
        self.save("cost_days", days)
        self.save("cost_sessions", sessions)

    def add_idle_runs(self, known: int) -> None:
        """A run that failed before its first answer is still a run."""
        found = self.ledger.query(
            "SELECT job, started_at, session, file FROM cost_links AS link WHERE session > ? AND job > ''"
            " AND NOT EXISTS (SELECT 1 FROM cost_sessions"
            "  WHERE job = link.job AND started_at = link.started_at AND lead = link.session)",
            [known],
        )
        keys = ((job, at, session, session, self.pricing.day(at), file, 0, "") for job, at, session, file in found)
        self.save("cost_sessions", dict.fromkeys(keys, NOTHING))

    def compare_with_plans(self) -> None:
        """Plans are mostly appended. A purge, an adoption or a repricing changes old ones, and so their checksum."""
        ledger = self.ledger
        totals = ledger.query("SELECT state, calls, planned_nano FROM totals")
        wanted, through = checksum_of(totals), ledger.setting("planned_through", 0)
        after, checksum = ledger.setting("cost_plans_through", 0), ledger.setting("cost_plans_checksum", 0)
        if (after, checksum) == (through, wanted):
            return
        new = f"JOIN plans ON entry = entries.id WHERE entry > {after} AND state != 'cleared'"
        sql = f"SELECT state, SUM(calls), SUM({PLANNED_COST}) FROM entries {new} GROUP BY 1"
        if after and checksum_of(ledger.query(sql), checksum) != wanted:
            after = 0
        if not after:
            ledger.query("DELETE FROM cost_gaps")
        self.add_gaps(after)
        ledger.remember(cost_plans_through=through, cost_plans_checksum=wanted)

    def add_gaps(self, after: int) -> None:
        gaps: Amounts = {}
        rest = "JOIN plans ON entry = entries.id JOIN entries AS carrying ON carrying.id = carrier"
        rest += f" WHERE entry > {after} AND state != 'cleared'"
        for entry, (state, planned, carried_at) in self.pricing.entries(
            rest, f"state, {PLANNED_COST}, carrying.first_at"
        ):
            priced_later = state == "unpriced" and entry.price.source == "table"  # by CC Switch itself
            if state not in SHOWN or (entry.price.cost != planned and not priced_later):
                key = self.pricing.day(carried_at), entry.route, entry.file, "prices" if state in SHOWN else state
                count_in(gaps, key, (entry.usage.calls, entry.price.cost - planned))
        self.save("cost_gaps", gaps)


def checksum_of(totals: list[Any], start: int = 0) -> int:
    """Of calls and planned cost by state. The checksum of more plans is that of the old plus that of the new."""
    parts = (digest(state) * (calls * 1_000_003 + cost) for state, calls, cost in totals)
    return int(sum(parts, start)) % (2**61 - 1)
