"""Why each model costs what it does: the source of its price, and its rates."""

from __future__ import annotations

import json
import os
from typing import Any, NamedTuple, Sequence

from ..render.money import Currency
from ..render.report import CALLS, COST, Column, Line, Report, Section, Table, dearest_first, shortened, summed
from ..store.spending import FAILED, UNPRICED, Spending, added
from ..sync_script import Route, tr, translatable
from .question import Question
from .sentences import empty_report, footnotes, headline

RATES = ("input", "output", "cache_read", "cache_write")


class Offer(NamedTuple):
    """A model at one provider and host, priced from one source."""

    model: str
    provider: str
    host: str
    source: str


def rate_facts(question: Question, route: Route) -> dict[str, Any]:
    """Per million tokens, at the end of the period."""
    store, period = question.store, question.scope.period
    moment = store.calendar.now
    if period:
        moment = min(moment, store.calendar.moments(period)[1] - 1)
    rates = store.pricer.rates(route, moment)
    amounts = rates.per_million if rates else (None,) * len(RATES)
    tiers = [{"over": over, **per_million(amounts)} for over, amounts in (rates.tiers if rates else ())]
    return {**per_million(amounts), "tiers": tiers, "rates_source": rates.source if rates else None}


def per_million(amounts: Sequence[int | None]) -> dict[str, int | None]:
    return {f"{name}_per_million_nano": amount for name, amount in zip(RATES, amounts)}


def offer_lines(question: Question) -> list[Line]:
    store = question.store
    spendings: dict[Offer, list[Spending]] = {}
    routes: dict[Offer, Route] = {}
    for (number, source), spending in sorted(store.spending_by(question.scope, "route", "price_source").items()):
        route = store.routes[number]
        if source != FAILED:
            offer = Offer(route.model, route.provider, route.host, source)
            spendings.setdefault(offer, []).append(spending)
            routes[offer] = route
    lines = []
    for offer, parts in spendings.items():
        facts = {**offer._asdict(), **rate_facts(question, routes[offer])}
        line = Line(" | ".join(offer), added(parts), facts, offer.model)
        lines.append(line._replace(below=rates_text(question.currency, line)))
    return dearest_first(lines)


def rates_text(currency: Currency, line: Line) -> str:
    amounts = [line.fact(f"{name}_per_million_nano") for name in RATES]
    if amounts[0] is None:
        return ""
    fresh, output, read, written = map(currency.limit, amounts)
    text = tr(
        "per 1M: {fresh} in, {output} out, {read} cache read, {written} cache write",
        fresh=fresh,
        output=output,
        read=read,
        written=written,
    )
    if line.fact("tiers"):
        text += "; " + tr("other rates over {tokens} tokens", tokens=f"{line.fact('tiers')[0]['over']:,}")
    return text


def rule_for(line: Line) -> dict[str, Any]:
    """For prices.json, with its rates left to fill in."""
    rule = {"model": line.fact("model")}
    if line.fact("host"):
        rule["host"] = line.fact("host")
    return {**rule, "input": 0, "output": 0, "cache_read": 0}


def rule_section(question: Question, rules: Sequence[dict[str, Any]]) -> Section:
    path = "prices.json"
    if not question.store.confined:
        path = os.path.join(os.path.dirname(question.store.ledger.path), path)
    title = tr("Put these rules into {path}, with the dollars per million tokens in place of each 0:", path=path)
    lines = ['{"rules": [']
    for place, rule in enumerate(rules):
        comma = "," if place < len(rules) - 1 else ""
        text = f"  {json.dumps(rule, ensure_ascii=False)}{comma}"
        lines += text.replace(' "input":', '\n   "input":').split("\n")
    return Section(title, [*lines, "]}"], verbatim=True)


def prices(question: Question) -> Report:
    lines = offer_lines(question)
    if not lines:
        return empty_report(question)
    total = summed("total", lines)
    columns = (
        Column(translatable("at"), lambda line: line.fact("host") or line.fact("provider") or "", is_text=True),
        Column(translatable("price from"), lambda line: line.fact("source") or "", is_text=True),
        CALLS._replace(spare=2),
        COST,
    )
    shown = shortened(lines, question.request.most_lines(50))
    parts: list[Table | Section] = [Table(translatable("model"), shown, columns, total, name_room=28)]
    unpriced = {(line.fact("model"), line.fact("host")): line for line in lines if line.fact("source") == UNPRICED}
    rules = [rule_for(line) for line in unpriced.values()]
    if rules:
        parts.append(rule_section(question, rules[: question.request.most_lines()]))
    notes = footnotes(question, total.spending, beside_dashboard=True)
    return Report(headline(question, total.spending), parts, lines, total.spending, notes, {"rules_to_add": rules})
