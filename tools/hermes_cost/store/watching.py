"""What `now`, `budget` and `alerts` ask of the ledger, beyond its sums."""

from __future__ import annotations

from collections import Counter
from typing import Any, NamedTuple

from .jobs import place_filters
from .reader import Store, all_of
from .scope import Scope
from .spending import UNPRICED
from .summary import ENTRIES

HOUR = 3600
STREAKS = """
    SELECT file, job, since, (
        SELECT COUNT(*) FROM cost_executions AS run
        WHERE job = failing.job AND file = failing.file AND claimed_at > since AND status = 'failed')
    FROM (
        SELECT file, job, IFNULL((
            SELECT claimed_at FROM cost_executions
            WHERE job = failed.job AND file = failed.file AND status = 'completed' ORDER BY claimed_at DESC LIMIT 1
        ), 0) AS since, last_failure
        FROM (
            SELECT file, job, MAX(claimed_at) AS last_failure FROM cost_executions
            WHERE status = 'failed' AND claimed_at >= ? AND {in_scope} GROUP BY file, job
        ) AS failed
    ) AS failing WHERE last_failure > since"""


class Streak(NamedTuple):
    """The runs of a job that have failed since it last succeeded."""

    file: int
    job: str
    since: float  # 0 if it never has
    failures: int


def failure_streaks(store: Store, scope: Scope, failed_after: float) -> list[Streak]:
    sql = STREAKS.format(in_scope=all_of(place_filters(store, scope)))
    return [Streak(*cells) for cells in store.ledger.query(sql, [failed_after])]


def earlier_hours(store: Store, scope: Scope, count: int, *columns: str) -> dict[tuple[Any, ...], dict[int, int]]:
    """For each value of the columns, the cost of each hour with any, by how many hours ago it ended: 1 to `count`."""
    now = store.calendar.now
    table = ENTRIES if scope.picks_sessions else "cost_moments"
    condition = store.entry_condition(scope._replace(period=None, start=now - (count + 1) * HOUR, end=now - HOUR))
    sql = f"""
        SELECT CAST((? - first_at) / {HOUR} AS INTEGER) AS ago, SUM(cost_nano), {", ".join(columns)} FROM {table}
        WHERE {condition} AND cost_nano > 0 GROUP BY ago, {", ".join(columns)}"""
    hours: dict[tuple[Any, ...], dict[int, int]] = {}
    for ago, cost, *key in store.ledger.stream(sql, [now]):
        hours.setdefault(tuple(key), {})[ago] = cost
    return hours


def unpriced_tokens(store: Store, scope: Scope) -> dict[str, int]:
    """By model."""
    table, condition = store.table_for(scope, "model")
    sql = f"""
        SELECT route, SUM(input_tokens + output_tokens + cache_read_tokens + cache_write_tokens) FROM {table}
        WHERE label GLOB '{UNPRICED}:*' AND {condition} GROUP BY route"""
    tokens: Counter[str] = Counter()
    for route, count in store.ledger.query(sql):
        tokens[store.routes[route].model] += count
    return tokens


def hides_profiles(store: Store) -> bool:
    """Whether the store is confined to fewer profiles than the ledger has."""
    profiles = {profile for (profile,) in store.ledger.query("SELECT profile FROM files")}
    return profiles != set(store.profile_of.values())
