"""The two replies that set the call log beside the ledger: /cost log and /aux.

Money always comes from the ledger. The log adds what Hermes' counters lack: single requests, failures and time.
"""

from __future__ import annotations

import time
from datetime import date
from itertools import islice
from typing import Iterable, Sequence

from ..render.report import (
    COST,
    INPUT_IN_ALL,
    OUTPUT,
    Column,
    Report,
    Row,
    Table,
    count_column,
    dearest_first,
    shortened,
    summed,
)
from ..store.pricing import Entry
from ..store.reader import Books, spent_in
from ..store.spending import ESTIMATED, UNPRICED, Scope, Spend, Window, added, merged
from ..sync_script import DAY, NOTHING, Usage, counted, total_of
from ..views.footnotes import footnotes
from ..views.sessions import sessions_named
from . import call_log
from .call_log import Call

USUAL_RATES = (20, 80, 2, 25)  # how input, output, cache reads and cache writes commonly compare in price
SLACK = 1000  # seconds by which the ledger may have placed a call beside its true time
COUNTS = ("calls", "failed", "seconds")
TIME = Column("time", lambda row: f"{row.fact('seconds'):,.1f}s" if row.fact("seconds") else "-")


def usage_of(call: Call) -> Usage:
    return Usage(1, *(call.tokens or ()))


def weight_of(usage: Usage) -> int:
    return sum(tokens * rate for tokens, rate in zip(usage.tokens, USUAL_RATES))


def spend_of(books: Books, call: Call, entries: Sequence[Entry]) -> Spend | None:
    """A request at the rates of its entry. Hermes keeps no rates, so its cost for the entry is shared by tokens."""

    def away(entry: Entry) -> float:
        return max(0, entry.first_at - call.time, call.time - entry.last_at)

    def fits(entry: Entry) -> bool:
        route = books.routes[entry.route]
        return route.task == call.task and route.model in (call.model, call.response_model) and any(entry.usage.tokens)

    entry, usage = min(filter(fits, entries), key=away, default=None), usage_of(call)
    if not entry or away(entry) > (DAY if call.task else SLACK):  # auxiliary calls leave no time of their own
        return None
    share = usage._replace(cost_nano=entry.usage.cost_nano * weight_of(usage) // weight_of(entry.usage))
    price = books.pricing.pricer.price(books.routes[entry.route], share, entry.first_at)
    return entry._replace(usage=usage, price=price).spend


def request_row(call: Call, spend: Spend | None) -> Row:
    today = date.fromtimestamp(call.time) == date.today()
    when = time.strftime("%H:%M:%S" if today else "%m-%d %H:%M", time.localtime(call.time))
    if call.failed:
        below = " ".join(filter(None, ("failed:", call.error, str(call.status_code or "")))).rstrip(":")
    else:
        below = "" if spend else "Hermes did not record it" if call.tokens else "no usage reported"
    name = f"{when} {call.model or 'unknown'}" + (f" ({call.task})" if call.task else "")
    unknown = Spend(usage_of(call), frozenset([] if call.failed else [UNPRICED]))
    return Row(name, spend or unknown, {"seconds": call.duration or 0}, below=below)


def calls_of(books: Books, calls: Iterable[Call], family: list[int] | None) -> Iterable[Call]:
    names = None if family is None else set(books.names_of(family).values())
    return (call for call in calls if names is None or call.session in names)


def log_report(books: Books, home: str, files: frozenset[int], own: list[int] | None) -> Report:
    """The latest requests of a session and its subagents, or of the whole profile."""
    whose, family = ("this profile", None) if own is None else ("this session", books.lineage.family(own))
    holding = () if family is None else books.names_of(family).values()
    calls = list(islice(calls_of(books, call_log.read(home, *holding), family), books.request.most_rows()))
    if not calls:
        return Report(
            f"No request of {whose} is in the call log. It begins when the plugin is loaded.", (), (), Spend()
        )
    entries = {
        name: list(books.entries(sessions_named(books, name, files), Scope(), min(call.time for call in calls) - DAY))
        for name in {call.session for call in calls}
    }
    spends = [spend_of(books, call, entries[call.session]) if call.tokens else None for call in calls]
    rows = list(map(request_row, calls, spends))[::-1]
    total = summed("total", rows, ["seconds"])
    notes = footnotes(books, total.spend)
    if ESTIMATED in total.spend.labels:
        notes.append("Hermes keeps only sums, so a request's cost is its share by tokens.")
    table = Table("", rows, (INPUT_IN_ALL, OUTPUT, TIME, COST), total)
    conclusion = (
        f"The last {counted(len(rows), 'request')} of {whose} cost {books.request.currency.figure(total.spend)}."
    )
    return Report(conclusion, [table], rows, total.spend, notes)


def booked(books: Books, scope: Scope, family: list[int] | None, since: float) -> dict[tuple[str, str], Spend]:
    """Auxiliary usage by task and model."""
    scope = books.auxiliary(scope)
    if family is None and not since:
        spends = books.sums("route", scope)
    else:
        if family is None:
            recent = Scope(Window(date.fromtimestamp(since)), scope.files)
            family = [
                session for (session,) in books.query(f"SELECT DISTINCT session FROM cost_sessions WHERE {recent.sql}")
            ]
        groups: dict[int, list[Entry]] = {}
        for entry in books.entries(family, scope, since):
            groups.setdefault(entry.route, []).append(entry)
        spends = {route: spent_in(entries) for route, entries in groups.items()}
    return merged(spends, lambda route: (books.routes[route].task, books.routes[route].model))


def unbooked(
    spends: dict[tuple[str, str], Spend], answers: dict[tuple[str, str], Usage]
) -> dict[tuple[str, str], Usage]:
    """What the log has beyond the ledger. A task is judged whole, since the two may name a model differently."""
    room = {
        task: s.usage for task, s in merged({key: Spend(u) for key, u in answers.items()}, lambda key: key[0]).items()
    }
    for (task, _), spend in spends.items():
        room[task] = room.get(task, NOTHING).beyond(spend.usage)
    extra = {}
    for key, usage in answers.items():
        extra[key] = usage.beyond(spends.get(key, Spend()).usage).lower(room[key[0]])
        room[key[0]] = room[key[0]].minus(extra[key])
    return extra


def auxiliary_rows(spends: dict[tuple[str, str], Spend], calls: Sequence[Call], by: str) -> tuple[list[Row], Usage]:
    """The rows, and the part of them that only the log knows."""
    attempts: dict[tuple[str, str], list[Call]] = {}
    for call in calls:
        model = call.response_model if (call.task, call.response_model) in spends else call.model
        attempts.setdefault((call.task, model or "unknown"), []).append(call)
    answers = {key: total_of([usage_of(call) for call in made if not call.failed]) for key, made in attempts.items()}
    extra = unbooked(spends, answers)
    parts: dict[str, list[Row]] = {}
    for key in {*spends, *attempts}:
        spend, made = added([spends.get(key, Spend()), Spend(extra.get(key, NOTHING))]), attempts.get(key, [])
        failed = sum(call.failed for call in made)
        facts = {"calls": spend.calls + failed, "failed": failed, "seconds": sum(call.duration or 0 for call in made)}
        parts.setdefault(key[by == "model"], []).append(Row("", spend, facts))
    return dearest_first([summed(key, rows, COUNTS) for key, rows in parts.items()]), total_of(list(extra.values()))


def attempt_notes(calls: Sequence[Call], extra: Usage) -> list[str]:
    if not calls:
        return ["Failures, time and attempts without usage: none logged. Hermes reports them from 0.21.5 on."]
    notes = [f"{counted(sum(not call.tokens for call in calls), 'attempt')} without usage (failed or streamed)."]
    if any(extra.tokens):
        notes.append(f"{sum(extra.tokens):,} of the tokens are only in the call log, and have no cost here.")
    return notes


def auxiliary_report(
    books: Books, home: str, files: frozenset[int], own: list[int] | None, ever: bool, by: str
) -> Report:
    since, family = 0 if ever else time.time() - DAY, None if own is None else books.lineage.family(own)
    when = f"in this profile {'so far' if ever else 'in the last 24 hours'}" if own is None else "in this session"
    calls = [call for call in calls_of(books, call_log.read(home, "task"), family) if call.task and call.time >= since]
    rows, extra = auxiliary_rows(booked(books, Scope(files=files), family, since), calls, by)
    if not rows:
        return Report(f"No auxiliary calls {when}." + ("" if ever else " Try /aux all."), (), (), Spend())
    total = summed("total", rows, COUNTS)
    failed = count_column("failed", "failed") if calls else Column("failed", lambda _: "-")
    columns = (count_column("calls", "calls"), failed, INPUT_IN_ALL, OUTPUT, TIME, COST)
    table = Table(by, shortened(rows, books.request.most_rows(), COUNTS), columns, total)
    conclusion = f"Auxiliary calls cost {books.request.currency.figure(total.spend)} {when}."
    notes = [*attempt_notes(calls, extra), "Input is fresh plus cache.", *footnotes(books, total.spend)]
    return Report(conclusion, [table], rows, total.spend, notes)
