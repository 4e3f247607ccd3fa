"""The sentences around a view's tables: its conclusion above, and below how far to trust its costs."""

from __future__ import annotations

from ..request import Request
from ..store.reader import Books
from ..store.spending import ESTIMATED, INCLUDED, UNPRICED, USER_PRICED, Scope, Spend, Window
from ..sync_script import counted

WHY_WITHHELD = {
    "proxy": "went through CC Switch's proxy, which lists them itself",
    "codex": "were run by Codex, under which CC Switch lists them",
    "excluded": "are of a provider named in --exclude-provider",
    "unselected": "are of a profile that the sync's --hermes-db leaves out",
    "baseline": "are from before --first-run baseline",
}


def filters_of(request: Request) -> str:
    given = [
        f"{kind} {', '.join(names)}"
        for kind, names in (("profile", request.profiles), ("model", request.models))
        if names
    ]
    return f" ({'; '.join(given)})" if given else ""


def headline(request: Request, total: Spend, subject: str = "Hermes") -> str:
    when = f"{request.window}{filters_of(request)}"
    return f"{subject} cost {request.currency.figure(total)} {when}, for {counted(total.calls, 'call')}."


def nothing(request: Request, what: str = "usage") -> str:
    """An empty result, and what to try next."""
    if request.models:
        hint = "The view `models --all` lists the names; --model takes * for any text."
    elif request.window != Window():
        hint = "Add --all for the whole history."
    else:
        hint = "`hermes-usage-sync --check` shows which Hermes databases are read."
    when = "so far" if request.window == Window() else request.window
    return f"No {what} {when}{filters_of(request)}. {hint}"


def token_note(spend: Spend) -> str:
    usage = spend.usage
    return (
        f"Tokens: {usage.input_tokens:,} input, {usage.output_tokens:,} output, "
        f"{usage.cache_read_tokens:,} cache read, {usage.cache_write_tokens:,} cache write."
    )


def unpriced_models(books: Books, spend: Spend) -> list[str]:
    return sorted({books.routes[int(route)].model for route in spend.details(UNPRICED)})


def price_notes(books: Books, spend: Spend) -> list[str]:
    currency, dates, notes = books.request.currency, spend.details(USER_PRICED), []
    if ESTIMATED in spend.labels:
        notes.append("~ estimated, by Hermes or from CC Switch's price table.")
    if dates:
        rates = [{"": "undated rates", "fallback": "the fallback"}.get(date, f"the rates of {date}") for date in dates]
        notes.append(f"user-priced: from prices.json, at {', '.join(rates)}.")
    if INCLUDED in spend.labels:
        notes.append("included: subscription and free calls count as 0.")
    if models := unpriced_models(books, spend):
        names = ", ".join(models[:20]) + (f" and {len(models) - 20:,} more" if len(models) > 20 else "")
        notes.append(f"unpriced, counted as 0: {names}. Add rates to prices.json.")
    if currency.code != "USD":
        notes.append(f"Converted at {currency.rate:g} {currency.code} to the dollar.")
    return notes


def dashboard_notes(books: Books, scope: Scope) -> list[str]:
    """Why CC Switch shows another figure for these days, profiles and models, if it does."""
    amount, notes = books.request.currency.amount, []
    sql = f"SELECT reason, SUM(calls), SUM(cost_nano) FROM cost_gaps WHERE {scope.sql} GROUP BY 1"
    for reason, calls, cost in books.query(sql):
        if reason == "prices" and cost:
            notes.append(
                f"Prices have changed: for this period the dashboard shows {amount(abs(cost))} "
                f"{'less' if cost > 0 else 'more'}. `hermes-usage-sync --reprice` updates it."
            )
        elif reason == "inherited":
            notes.append(f"The dashboard has its own figures for {counted(calls, 'call')} from before it was adopted.")
        elif reason in WHY_WITHHELD:
            left_out = f"{counted(calls, 'call')} ({amount(cost)})"
            notes.append(f"Not under Hermes on the dashboard: {left_out} of this period that {WHY_WITHHELD[reason]}.")
    return notes


def footnotes(books: Books, spend: Spend, scope: Scope | None = None) -> list[str]:
    notes = price_notes(books, spend) + (dashboard_notes(books, scope) if scope else [])
    if spoilt := set(books.query("SELECT session FROM holdings WHERE problem > ''")):
        sessions = counted(len(spoilt), "session")
        notes.append(f"Impossible counts are left out of {sessions}: see `hermes-usage-sync --check`.")
    return notes
