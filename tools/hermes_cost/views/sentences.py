"""The sentences around a view's tables: its conclusion above, and below how far to trust its costs."""

from __future__ import annotations

from typing import Sequence

from ..render.report import Report
from ..store.calendar import FIRST_DAY, Period
from ..store.reader import Store
from ..store.spending import ESTIMATED, INCLUDED, KINDS, UNPRICED, Spending
from ..sync_script import command_for, counted, tr, translatable
from .question import Question

OLD_DATA = 3600  # seconds
MOST_NAMES = 20
PRICE_SOURCES = {
    "provider": translatable("the provider's figure"),
    "built-in": translatable("built-in rules"),
    "catalogue": translatable("the models.dev catalogue"),
    "hermes": translatable("Hermes' figure"),
    "table": translatable("CC Switch's price table"),
}
WHY_WITHHELD = {
    "proxy": translatable("They went through CC Switch's proxy, which lists them itself."),
    "codex": translatable("They were run by Codex, under which CC Switch lists them."),
    "excluded": translatable("Their provider is named in --exclude-provider."),
    "unselected": translatable("The sync's --hermes-db leaves their profile out."),
    "baseline": translatable("They are from before --first-run baseline."),
}


def sync_command(option: str) -> str:
    return f"{command_for('hermes-usage-sync')} {option}"


def period_text(period: Period | None) -> str:
    if period is None:
        return tr("so far")
    if period.since == FIRST_DAY:
        return tr("up to {day}", day=period.until)
    if period.running and period.length > 1:
        return tr("in the last {days}", days=counted(period.length, "day"))
    if period.length > 1:
        return tr("from {since} to {until}", since=period.since, until=period.until)
    return tr("on {day}", day=period.since)


def when(question: Question) -> str:
    """The period and the filters."""
    period = question.scope.period
    is_today = period == question.store.calendar.last_days(1)
    return (tr("today") if is_today else period_text(period)) + filters_of(question)


def filters_of(question: Question) -> str:
    request = question.request
    filters = {
        tr("profile"): request.profiles,
        tr("model"): request.models,
        tr("provider"): request.providers,
        tr("source"): request.sources,
        tr("job"): job_names_in(question),
    }
    given = [f"{kind} {', '.join(names)}" for kind, names in filters.items() if names]
    return tr(" ({filters})", filters=tr("; ").join(given)) if given else ""


def job_names_in(question: Question) -> list[str]:
    """Of the jobs that --job picked, which may have been given only a part of a name."""
    if not question.request.jobs:
        return []
    from ..store.jobs import job_names

    names = job_names(question.store, question.scope.files)
    return sorted(names.get(job, job) for job in question.scope.jobs or ())


def headline(question: Question, total: Spending, subject: str = "Hermes") -> str:
    return tr(
        "{subject} cost {cost} {when}, for {calls}.",
        subject=subject,
        cost=question.currency.figure(total),
        when=when(question),
        calls=counted(total.calls, "call"),
    )


def next_step(question: Question) -> str:
    scope = question.scope
    if scope.models == frozenset():
        return tr("The view `models --all` lists the names; --model takes * for any text.")
    if scope.providers == frozenset():
        return tr("The view `providers --all` lists the names.")
    if scope.sources == frozenset():
        return tr("The view `sources --all` lists the names.")
    if scope.period:
        return tr("Add --all for the whole history.")
    if filters_of(question):
        return tr("Try it with fewer filters.")
    return tr("`{command}` shows which Hermes databases are read.", command=sync_command("--check"))


def nothing(question: Question, sentence: str = translatable("No usage {when}."), **values: str) -> str:
    """An empty result, and what to try next."""
    return f"{tr(sentence, when=when(question), **values)} {next_step(question)}"


def empty_report(question: Question, sentence: str = translatable("No usage {when}."), **values: str) -> Report:
    return Report(nothing(question, sentence, **values), notes=footnotes(question, Spending()))


def token_note(spending: Spending) -> str:
    fresh, output, read, written = (f"{tokens:,}" for tokens in spending.usage.tokens)
    return tr(
        "Tokens: {fresh} input, {output} output, {read} cache read, {written} cache write.",
        fresh=fresh,
        output=output,
        read=read,
        written=written,
    )


def health_notes(store: Store) -> list[str]:
    """Why usage may be missing. It is one note, since a phone shows no more."""
    health, sentences = store.health(), []
    if health.problems:
        sentences.append(tr("These figures may be incomplete: run `{command}`.", command=sync_command("--check")))
    old = [
        f"{source.profile} ({store.calendar.minute_of(source.data_at)})"
        for source in health.sources
        if source.data_at and source.data_at < store.calendar.now - OLD_DATA
    ]
    if old:
        sentences.append(tr("The latest data is over an hour old for {sources}.", sources=some_of(old)))
    return [" ".join(sentences)] if sentences else []


def some_of(names: Sequence[str]) -> str:
    text = ", ".join(names[:MOST_NAMES])
    if len(names) > MOST_NAMES:
        text += " " + tr("({count} more)", count=f"{len(names) - MOST_NAMES:,}")
    return text


def unpriced_models(store: Store, spending: Spending) -> list[str]:
    return sorted({store.routes[int(route)].model for route in spending.details(UNPRICED)})


def unpriced_notes(store: Store, spending: Spending) -> list[str]:
    models = unpriced_models(store, spending)
    if not models:
        return []
    return [tr("unpriced, counted as 0: {models}. The view `prices` has a rule to paste.", models=some_of(models))]


def user_rates(spending: Spending) -> list[str]:
    rates = [tr("the rates of {day}", day=day) if day else tr("undated rates") for day in spending.details("user")]
    if "fallback" in spending.labels:
        rates.append(tr("the fallback"))
    return rates


def price_notes(question: Question, spending: Spending) -> list[str]:
    currency, notes = question.currency, []
    if ESTIMATED in spending.kinds:
        sources = [tr(PRICE_SOURCES[source]) for source in sorted(spending.price_sources.difference(KINDS))]
        notes.append(tr("~ estimated, from {sources}.", sources=tr(", ").join(sources)))
    if user_rates(spending):
        notes.append(tr("user-priced: from prices.json, at {rates}.", rates=tr(", ").join(user_rates(spending))))
    if INCLUDED in spending.kinds:
        note = tr("included: plans, local and free models count as 0.")
        if spending.saved:
            note += " " + tr("At list prices they would cost {cost}.", cost=currency.amount(spending.saved))
        notes.append(note)
    if currency.code != "USD":
        notes.append(tr("Converted at {rate} {code} to the dollar.", rate=f"{currency.rate:g}", code=currency.code))
    return notes


def dashboard_notes(question: Question) -> list[str]:
    """Why CC Switch shows another figure for this scope, if it does."""
    notes, remedy = [], tr("`{command}` updates it.", command=sync_command("--reprice"))
    for gap in question.store.gaps(question.scope):
        calls, cost = counted(gap.calls, "call"), question.currency.amount(abs(gap.cost))
        if gap.reason == "prices" and gap.cost > 0:
            sentence = tr("Prices have changed: for this period the dashboard shows {cost} less.", cost=cost)
            notes.append(sentence + " " + remedy)
        elif gap.reason == "prices" and gap.cost < 0:
            sentence = tr("Prices have changed: for this period the dashboard shows {cost} more.", cost=cost)
            notes.append(sentence + " " + remedy)
        elif gap.reason == "inherited" and gap.calls:
            notes.append(tr("The dashboard has its own figures for {calls} from before it was adopted.", calls=calls))
        elif gap.reason in WHY_WITHHELD and gap.calls:
            sentence = tr("Not under Hermes on the dashboard: {calls} ({cost}) of this period.", calls=calls, cost=cost)
            notes.append(sentence + " " + tr(WHY_WITHHELD[gap.reason]))
    return notes


def footnotes(question: Question, spending: Spending, beside_dashboard: bool = False) -> list[str]:
    """The weightiest first. `beside_dashboard` says that the spending is all of the scope's, and so comparable."""
    store = question.store
    notes = health_notes(store) + unpriced_notes(store, spending)
    if beside_dashboard:
        notes += dashboard_notes(question)
    notes += price_notes(question, spending)
    if store.calendar.note:
        notes.append(store.calendar.note)
    return notes
