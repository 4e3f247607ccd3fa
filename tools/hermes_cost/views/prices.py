"""Why each model costs what it does: the source of its price, and its rates."""

from __future__ import annotations

import json
import os
from functools import partial
from typing import Any, Callable, NamedTuple, Sequence

from ..render.money import Currency
from ..render.report import CALLS, COST, Column, Line, Report, Section, Table, dearest_first, shortened, summed
from ..store.calls import latest_calls
from ..store.spending import FAILED, UNPRICED, Spending, added
from ..sync_script import Price, Pricer, Route, Usage, tr, translatable
from .question import Question
from .sentences import empty_report, footnotes, headline

RATES = ("input", "output", "cache_read", "cache_write")
WITHOUT_RATES = ("provider", "hermes", "included")  # the sources that give a cost whole
MILLION = 10**6
SOURCES = (
    translatable("user"), translatable("included"), translatable("provider"), translatable("built-in"),
    translatable("catalogue"), translatable("hermes"), translatable("table"), translatable("fallback"),
    translatable("unpriced"),
)  # fmt: skip


class Offer(NamedTuple):
    """A model at one provider and host, priced from one source."""

    model: str
    provider: str
    host: str
    source: str


def rates_in(price_of: Callable[[Usage], Price], prompt: int) -> dict[str, int]:
    """The rates for a prompt of this size, found by pricing such calls, so that every factor and peak is in them."""
    calls = -(-MILLION // prompt)
    tokens = prompt * calls  # of each kind, and three of the kinds make up prompts
    price = price_of(Usage(3 * calls, tokens, tokens, tokens, tokens))
    return {f"{name}_per_million_nano": round(part * MILLION / tokens) for name, part in zip(RATES, price.parts)}


def rate_facts(pricer: Pricer, route: Route, source: str, at: float) -> dict[str, Any]:
    """The rates that were charged at that time, or the list rates where none were."""
    price_of = partial(pricer.list_price, route, at=at)
    if source not in WITHOUT_RATES:
        price_of = partial(pricer.price, route._replace(basis="estimate"), at=at)
    one_call, listed = price_of(Usage(calls=1)), pricer.rates(route, at)
    facts: dict[str, Any] = rates_in(price_of, 1)
    tiers = [{"over": over, **rates_in(price_of, over + 1)} for over, _ in (listed.tiers if listed else ())]
    if one_call.source == UNPRICED or (one_call.flat and not any(facts.values())):
        facts, tiers = dict.fromkeys(facts), []
    return {**facts, "per_call_nano": one_call.flat or None, "tiers": tiers}


def offer_lines(question: Question) -> list[Line]:
    store = question.store
    latest = latest_calls(store, question.scope)
    spendings: dict[Offer, list[Spending]] = {}
    rates: dict[Offer, dict[str, Any]] = {}
    by_route = store.spending_by(question.scope, "route", "price_source")
    for number, source in sorted(by_route, key=latest.__getitem__):
        route = store.routes[number]
        if source != FAILED:
            offer = Offer(route.model, route.provider, route.host, source)
            spendings.setdefault(offer, []).append(by_route[number, source])
            rates[offer] = rate_facts(store.pricer, route, source, latest[number, source])
    lines = []
    for offer, parts in spendings.items():
        line = Line(" | ".join(offer), added(parts), {**offer._asdict(), **rates[offer]}, offer.model)
        lines.append(line._replace(below=rates_text(question.currency, line)))
    return dearest_first(lines)


def rates_text(currency: Currency, line: Line) -> str:
    amounts, phrases = {name: line.fact(f"{name}_per_million_nano") for name in RATES}, []
    if amounts["input"] is not None:
        phrase = translatable("per 1M: {input} in, {output} out, {cache_read} cache read, {cache_write} cache write")
        if line.fact("source") in WITHOUT_RATES:
            phrase = translatable("list: {input} in, {output} out, {cache_read} cache read, {cache_write} cache write")
        phrases.append(tr(phrase, **{name: currency.limit(amount) for name, amount in amounts.items()}))
    if line.fact("per_call_nano"):
        phrases.append(tr("{cost} for each call", cost=currency.limit(line.fact("per_call_nano"))))
    if line.fact("tiers"):
        phrases.append(tr("other rates over {tokens} tokens", tokens=f"{line.fact('tiers')[0]['over']:,}"))
    return tr("; ").join(phrases)


def source_name(line: Line) -> str:
    return tr(line.fact("source")) if line.fact("source") in SOURCES else ""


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
    texts = [json.dumps(rule, ensure_ascii=False).replace(' "input":', '\n   "input":') for rule in rules]
    if question.store.pricer.prices.rules:
        title = tr('Add these at the start of "rules" in {path}.', path=path)
        text = "".join(f"  {rule},\n" for rule in texts)
    else:
        title = tr("Put these rules into {path}.", path=path)
        text = '{"rules": [\n  ' + ",\n  ".join(texts) + "\n]}"
    advice = tr("In place of each 0, write the dollars per million tokens.")
    return Section(f"{title} {advice}", text.split("\n"), verbatim=True)


def prices(question: Question) -> Report:
    lines = offer_lines(question)
    if not lines:
        return empty_report(question)
    total = summed("total", lines)
    columns = (
        Column(translatable("at"), lambda line: line.fact("host") or line.fact("provider") or "", is_text=True),
        Column(translatable("price from"), source_name, is_text=True),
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
    notes.append(tr("Rates are per million tokens, as at each route's latest call."))
    return Report(headline(question, total.spending), parts, lines, total.spending, notes, {"rules_to_add": rules})
