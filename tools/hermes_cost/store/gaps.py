"""Where the dashboard was given something else than the views show, and why: the table cost_gaps."""

from __future__ import annotations

from typing import Any, NamedTuple, Sequence

from ..sync_script import PLANNED_COST, SHOWN, Ledger, digest
from .summary import ENTRIES

KEY = "day, route, file, source, job, reason"
SCHEMA = f"""CREATE TABLE IF NOT EXISTS cost_gaps (day TEXT, route INTEGER, file INTEGER, source TEXT, job TEXT,
    reason TEXT, calls INTEGER, cost_nano INTEGER, PRIMARY KEY ({KEY})) WITHOUT ROWID"""
NEW_PLANS = f"""SELECT state, SUM(calls), SUM({PLANNED_COST}) FROM plans JOIN entries ON id = entry
    WHERE entry > ? AND state != 'cleared' GROUP BY state"""
# A row that was delivered without a price gets the table's from CC Switch itself, so that is no gap.
ADD_GAPS = f"""
    INSERT INTO cost_gaps
    SELECT day_of((SELECT first_at FROM entries WHERE id = carrier)), route, file, source, job,
        CASE WHEN state IN {SHOWN} THEN 'prices' ELSE state END, SUM(calls), SUM(cost_nano - ({PLANNED_COST}))
    FROM plans CROSS JOIN {ENTRIES} ON id = entry
    WHERE entry > ? AND state != 'cleared'
        AND (state NOT IN {SHOWN} OR cost_nano != {PLANNED_COST} AND NOT (state = 'unpriced' AND label = 'table'))
    GROUP BY 1, 2, 3, 4, 5, 6
    ON CONFLICT ({KEY}) DO UPDATE SET calls = calls + excluded.calls, cost_nano = cost_nano + excluded.cost_nano"""


class Gap(NamedTuple):
    reason: str  # `prices`, or the state of a plan that has no rows
    calls: int
    cost: int  # what the views show beyond the dashboard


def checksum_of(totals: Sequence[Any], start: int = 0) -> int:
    """Of calls and planned cost by state. The checksum of more plans is that of the old plus that of the new."""
    parts = (digest(state) * (calls * 1_000_003 + cost) for state, calls, cost in totals)
    return int(sum(parts, start)) % (2**61 - 1)


def follow_plans(ledger: Ledger) -> None:
    """Plans are mostly appended. A purge, an adoption or a repricing changes old ones, and so their checksum."""
    ledger.query(SCHEMA)
    checksum = checksum_of(ledger.query("SELECT state, calls, planned_nano FROM totals"))
    last_plan = ledger.setting("planned_through", 0)
    known_plan, known_checksum = ledger.setting("cost_plan", 0), ledger.setting("cost_plans_checksum", 0)
    if (known_plan, known_checksum) == (last_plan, checksum):
        return
    if not known_plan or checksum_of(ledger.query(NEW_PLANS, [known_plan]), known_checksum) != checksum:
        ledger.query("DELETE FROM cost_gaps")
        known_plan = 0
    ledger.query(ADD_GAPS, [known_plan])
    ledger.remember(cost_plan=last_plan, cost_plans_checksum=checksum)


def gaps_where(ledger: Ledger, condition: str) -> list[Gap]:
    sql = f"SELECT reason, SUM(calls), SUM(cost_nano) FROM cost_gaps WHERE {condition} GROUP BY reason"
    return [Gap(*cells) for cells in ledger.query(sql)]
