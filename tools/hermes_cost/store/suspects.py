"""The sessions that `review` should look at, picked by SQLite so that the others are never in memory."""

from __future__ import annotations

from typing import NamedTuple

from .reader import Store, spending_in
from .scope import Scope
from .sessions import LEAD
from .spending import Spending

PROMPT = "SUM(input_tokens + cache_read_tokens + cache_write_tokens)"
FRESH = "SUM(input_tokens + cache_write_tokens)"
OUTPUT = "SUM(output_tokens)"


class Thresholds(NamedTuple):
    """From which on a session looks wasteful."""

    loop_calls: int
    short_answer: int  # output tokens a call
    long_streak: int  # uses of one tool in a row
    failed_requests: int
    much_input: int
    fresh_per_output: int
    any_per_output: int


def suspects(store: Store, scope: Scope, least: Thresholds, most: int) -> list[int]:
    """The dearest leads whose sums reach a threshold, and after them those with enough calls for a long streak."""
    lopsided = f"{FRESH} >= {OUTPUT} * {least.fresh_per_output} OR {PROMPT} >= {OUTPUT} * {least.any_per_output}"
    bloated = f"{PROMPT} >= {least.much_input} AND ({lopsided})"
    terse = f"SUM(calls) >= {least.loop_calls} AND {OUTPUT} < SUM(calls) * {least.short_answer}"
    fits = f"({bloated} OR {terse} OR SUM(failed) >= {least.failed_requests})"
    table, condition = store.table_for(scope, "lead")
    sql = f"""
        SELECT lead FROM {table} WHERE {condition} GROUP BY {LEAD} HAVING {fits} OR SUM(calls) >= {least.long_streak}
        ORDER BY {fits} DESC, SUM(cost_nano) DESC LIMIT ?"""
    return [lead for (lead,) in store.ledger.query(sql, [most])]


def chats_begun_before(store: Store, scope: Scope, moment: float, least_input: int) -> dict[int, Spending]:
    """By lead, what those that are no cron run spent within the scope."""
    table, condition = store.table_for(scope, "lead")
    sql = f"""
        SELECT lead, {store.sums} FROM {table} WHERE job = '' AND started_at < ? AND {condition}
        GROUP BY {LEAD} HAVING {PROMPT} >= ?"""
    return {lead: spending_in(cells) for lead, *cells in store.ledger.stream(sql, (moment, least_input))}
