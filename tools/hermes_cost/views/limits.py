"""Daily and monthly limits: those that were given or remembered, and the days and months that passed them."""

from __future__ import annotations

from typing import Mapping, NamedTuple

from ..render.money import Currency
from ..request import NO_LIMIT, Limit, Request
from ..store.alert_memory import Memory, memory_path, recall
from ..store.calendar import Period, month_of
from ..store.spending import Spending, merged
from ..store.watching import hides_profiles
from .question import Question

DAILY, MONTHLY = "daily", "monthly"
SHOWN_CURRENCY = Currency("")  # stands for it while prices.json cannot be read


class Allowance(NamedTuple):
    """A limit, in the currency that it was meant in."""

    amount: int
    currency: Currency

    @property
    def nano(self) -> int:
        return self.currency.dollars(Limit(self.amount, in_dollars=False))

    def shown_in(self, currency: Currency) -> str:
        if currency.code != self.currency.code:
            return currency.amount(self.nano)
        return Currency(currency.code).limit(self.amount)


class Verdict(NamedTuple):
    period: str  # a day or a month
    kind: str
    allowance: Allowance
    spending: Spending

    @property
    def over(self) -> bool:
        return self.spending.cost > self.allowance.nano


def filters_key(request: Request) -> str:
    """The same however the filters were ordered, and empty without any."""
    filters = {
        "profile": request.profiles,
        "model": request.models,
        "provider": request.providers,
        "source": request.sources,
        "job": request.jobs,
    }
    return " ".join(sorted({f"{kind}={name.casefold()!a}" for kind, names in filters.items() for name in names}))


def memory_of(question: Question) -> Memory:
    return recall(memory_path(question.store.ledger.path), filters_key(question.request))


def given_allowances(request: Request, shown: Currency) -> dict[str, Allowance | None]:
    """By kind. None stands for `off`."""
    given: dict[str, Allowance | None] = {}
    for kind, limit in ((DAILY, request.daily), (MONTHLY, request.monthly)):
        if limit == NO_LIMIT:
            given[kind] = None
        elif limit:
            given[kind] = Allowance(limit.amount, Currency() if limit.in_dollars else shown)
    return given


def allowances_in(memory: Memory, shown: Currency) -> dict[str, Allowance]:
    """A limit in the shown currency follows its rate. One in another keeps the rate at which it was set."""
    return {
        kind: Allowance(amount, shown if code in (shown.code, SHOWN_CURRENCY.code) else Currency(code, rate))
        for kind, (amount, code, rate) in memory.limits.items()
    }


def remembered_allowances(question: Question) -> dict[str, Allowance]:
    """Those for the question's filters, or else those for everything. A chat that sees only a part gets neither."""
    if hides_profiles(question.store):
        return {}
    memory = memory_of(question)
    if not memory.limits:
        memory = recall(memory_path(question.store.ledger.path), "")
    return allowances_in(memory, question.currency)


def remember_allowances(memory: Memory, given: Mapping[str, Allowance | None]) -> None:
    for kind, allowance in given.items():
        if allowance:
            memory.limits[kind] = allowance.amount, allowance.currency.code, allowance.currency.rate
        else:
            memory.limits.pop(kind, None)


def in_force(allowances: Mapping[str, Allowance | None]) -> dict[str, Allowance]:
    return {kind: allowance for kind, allowance in allowances.items() if allowance}


def days_to_judge(question: Question, period: Period, allowances: Mapping[str, Allowance]) -> dict[str, Spending]:
    """A month is judged from its first day."""
    if MONTHLY in allowances:
        period = period._replace(since=period.since.replace(day=1))
    return question.store.spending_by(question.scope.during(period), "day")


def judged(days: Mapping[str, Spending], period: Period, allowances: Mapping[str, Allowance]) -> list[Verdict]:
    """The period's last day and month, and each earlier one that is over its limit."""
    spendings = {DAILY: {day: days[day] for day in days if period.holds(day)}, MONTHLY: merged(days, month_of)}
    last = {DAILY: str(period.until), MONTHLY: month_of(str(period.until))}
    verdicts = [
        Verdict(key, kind, allowances[kind], spendings[kind].get(key, Spending()))
        for kind in sorted(allowances)
        for key in sorted({*spendings[kind], last[kind]})
    ]
    return [verdict for verdict in verdicts if verdict.over or verdict.period == last[verdict.kind]]
