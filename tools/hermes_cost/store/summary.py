"""What the views keep in the ledger, so that none of them need go through its whole history.

All of it is derived. New entries are added as they come; other prices or another time zone start it afresh.

    cost_entries    each entry's cost
    cost_days       their sums by day, route, file, source and label
    cost_sessions   their sums by session as well, where the first of like routes stands for them all
    cost_moments    the entries that cost something, in order of time, for any span of hours
    cost_routes     a fingerprint of each route's prices

lineage.py, executions.py and gaps.py each keep one more table.
"""

from __future__ import annotations

from typing import Iterable, Mapping

from ..sync_script import Ledger, Pricer, Route, Usage, __version__, digest
from . import executions, lineage
from .calendar import Calendar
from .routes import first_alike
from .scope import listed
from .spending import FAILED, UNPRICED, label_of

FORMAT = 5  # raise it when the tables change
ENTRIES_AT_ONCE = 20_000
SCHEMA = (
    "CREATE TABLE cost_entries (entry INTEGER PRIMARY KEY, label TEXT, cost_nano INTEGER, list_nano INTEGER)",
    "CREATE TABLE cost_routes (route INTEGER PRIMARY KEY, fingerprint INTEGER)",
    *lineage.SCHEMA,
    *executions.SCHEMA,
)
COUNTS = ", ".join(Usage._fields[:6])
AMOUNTS = (*Usage._fields, "failed", "recorded", "list_nano")
# Each entry, with every column that the tables of sums have. SQLite computes only those that a query uses.
ENTRIES = f"""(
    SELECT id, first_at, hour_of(first_at) AS hour, day_of(first_at) AS day, entries.file, route, session, lead, job,
        started_at, source, label, {COUNTS}, priced.cost_nano, list_nano, latency_ms, first_token_ms, status, error,
        status NOT NULL AS failed, status IS NULL AND latency_ms NOT NULL AS recorded,
        CASE WHEN status IS NULL THEN latency_ms END AS latencies
    FROM entries JOIN cost_links USING (session) CROSS JOIN cost_entries AS priced ON entry = id)"""
SUMMED_BY = {
    "cost_days": ("day", "route", "file", "source", "label"),
    "cost_sessions": ("job", "started_at", "lead", "session", "day", "file", "route", "source", "label"),
}
MOMENTS = ("first_at", "id", "source", "job", "file", "route", "cost_nano")  # the first two are its key
# SQLite uses only that part of a key whose types match those of the values that it is compared with.
TYPES = {"first_at": "REAL", "started_at": "REAL", "day": "TEXT", "source": "TEXT", "label": "TEXT", "job": "TEXT"}
NO_LONGER_IDLE = f"UPDATE cost_links SET idle = 0 WHERE idle AND session IN (SELECT lead FROM {ENTRIES} WHERE id > ?)"


def teach_calendar(ledger: Ledger, calendar: Calendar) -> None:
    """Makes the days and hours of ENTRIES those of this calendar."""
    ledger.db.create_function("day_of", 1, calendar.day_of)
    ledger.db.create_function("hour_of", 1, calendar.hour_of)


def typed(columns: Iterable[str]) -> str:
    return ", ".join(f"{name} {TYPES.get(name, 'INTEGER')}" for name in columns)


class Summary:
    def __init__(self, ledger: Ledger, pricer: Pricer, routes: Mapping[int, Route], calendar: Calendar) -> None:
        self.ledger, self.pricer, self.routes, self.calendar = ledger, pricer, routes, calendar
        self.first_alike = first_alike(routes)
        ledger.db.create_function("first_alike", 1, self.first_alike.get)
        teach_calendar(ledger, calendar)

    def bring_up_to_date(self) -> None:
        ledger = self.ledger
        version = digest(FORMAT, __version__, ledger.setting("revision", 0))
        if ledger.setting("cost_version") != version or lineage.orphan_has_parent(ledger):
            self.start_afresh()
        known_session, known_entry = lineage.last_linked(ledger), ledger.setting("cost_entry", 0)
        lineage.link_new_sessions(ledger)
        executions.pair_new_executions(ledger, ledger.setting("cost_execution", 0), known_session)
        repriced = self.follow_prices(known_entry)
        last_entry, zone = ledger.last_id("entries"), self.calendar.fingerprint()
        self.price_entries(known_entry, last_entry)
        if repriced or ledger.setting("cost_zone") != zone:
            self.empty_sums()
            known_entry = 0
        if last_entry > known_entry:
            ledger.query(NO_LONGER_IDLE, [known_entry])
            for table in SUMMED_BY:
                self.add_to(table, known_entry, last_entry)
            paid = f"SELECT {', '.join(MOMENTS)} FROM {ENTRIES} WHERE id > ? AND cost_nano > 0"
            ledger.query(f"INSERT INTO cost_moments {paid}", [known_entry])
        last_execution = executions.last_execution(ledger)
        ledger.remember(cost_version=version, cost_zone=zone, cost_entry=last_entry, cost_execution=last_execution)

    def start_afresh(self) -> None:
        for table in ("cost_entries", "cost_routes", "cost_links", "cost_executions"):
            self.ledger.query(f"DROP TABLE IF EXISTS {table}")
        for statement in SCHEMA:
            self.ledger.query(statement)
        self.ledger.remember(cost_zone=0, cost_entry=0, cost_execution=0)

    def empty_sums(self) -> None:
        for table, key in SUMMED_BY.items():
            self.create(table, f"{typed((*key, *AMOUNTS))}, latencies TEXT", key)
        self.create("cost_moments", typed(MOMENTS), MOMENTS[:2])
        self.ledger.query("DROP TABLE IF EXISTS cost_gaps")
        self.ledger.remember(cost_plan=0, cost_plans_checksum=0)

    def create(self, table: str, columns: str, key: Iterable[str]) -> None:
        self.ledger.query(f"DROP TABLE IF EXISTS {table}")
        self.ledger.query(f"CREATE TABLE {table} ({columns}, PRIMARY KEY ({', '.join(key)})) WITHOUT ROWID")

    def follow_prices(self, known_entry: int) -> bool:
        """Prices the known entries again whose route has other prices now, and says whether there is such a route."""
        before = dict(self.ledger.query("SELECT route, fingerprint FROM cost_routes"))
        now = {number: self.pricer.fingerprint(route) for number, route in self.routes.items()}
        self.ledger.insert("cost_routes", [(route, now[route]) for route in now if now[route] != before.get(route)])
        changed = [route for route in before if before[route] != now.get(route)]
        if changed:
            self.price_entries(0, known_entry, f"route IN {listed(changed)}")
        return bool(changed)

    def price_entries(self, after: int, last: int, condition: str = "1") -> None:
        sql = (
            f"SELECT id, route, first_at, late_bill, status, {COUNTS}, cost_nano FROM entries"
            f" WHERE id > ? AND id <= ? AND {condition}"
        )
        for start in range(after, last, ENTRIES_AT_ONCE):
            costs = []
            for entry, number, at, late_bill, status, *amounts in self.ledger.stream(
                sql, (start, min(last, start + ENTRIES_AT_ONCE))
            ):
                if status is not None:
                    costs.append((entry, FAILED, 0, 0))
                    continue
                route, usage = self.routes[number], Usage(*amounts)
                price = self.pricer.price(route, usage, at, late_bill)
                list_price = self.pricer.list_price(route, usage, at)
                if list_price.source == UNPRICED:
                    list_price = price
                costs.append((entry, label_of(price, self.first_alike[number]), price.cost, list_price.cost))
            self.ledger.insert("cost_entries", costs)

    def add_to(self, table: str, after: int, last: int) -> None:
        key = ", ".join(SUMMED_BY[table])
        grouping = key.replace("route", "first_alike(route)") if table == "cost_sessions" else key
        sums = ", ".join(f"SUM({name})" for name in AMOUNTS)
        adding = ", ".join(f"{name} = {name} + excluded.{name}" for name in AMOUNTS)
        sql = f"""
            INSERT INTO {table} SELECT {grouping}, {sums}, GROUP_CONCAT(latencies) FROM {ENTRIES}
            WHERE id > ? AND id <= ? GROUP BY {grouping}
            ON CONFLICT ({key}) DO UPDATE SET {adding},
                latencies = COALESCE(latencies || ',' || excluded.latencies, latencies, excluded.latencies)"""
        for start in range(after, last, ENTRIES_AT_ONCE):
            self.ledger.query(sql, (start, start + ENTRIES_AT_ONCE))
