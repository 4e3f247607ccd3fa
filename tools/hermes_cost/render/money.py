"""Costs as text. They stay nano-dollars until this point.

Each cost is rounded by itself, so that it reads the same wherever it is shown.
"""

from __future__ import annotations

from typing import NamedTuple, Sequence

from ..request import Limit
from ..store.spending import ESTIMATED, INCLUDED, UNPRICED, Spending
from ..sync_script import DOLLAR, places_to_show, tr


def places_for(amounts: Sequence[int], size: int) -> int:
    """Cents where they say enough, and else as many places as keep the smallest cost from showing as 0."""
    smallest = min(filter(None, map(abs, amounts)), default=0)
    if not smallest or (size >= DOLLAR and smallest >= DOLLAR // 100):
        return 2
    return places_to_show(smallest)


def rounded(amount: int, places: int) -> int:
    unit: int = 10 ** (9 - places)
    return (amount + unit // 2) // unit * unit


def marked(text: str, spending: Spending) -> str:
    """`~` marks an estimate."""
    if spending.cost and {ESTIMATED, UNPRICED}.intersection(spending.kinds):
        return f"~{text}"
    return text


def why_free(spending: Spending) -> str:
    """Why a cost is 0, where that is known."""
    if spending.cost:
        return ""
    if UNPRICED in spending.kinds:
        return tr("unpriced")
    return tr("included") if spending.kinds == [INCLUDED] else ""


def labelled(text: str, spending: Spending) -> str:
    return why_free(spending) or marked(text, spending)


class MoneyColumn(NamedTuple):
    texts: list[str]
    rounding: str  # what the texts lack of their total, if anything
    total: str


class Currency(NamedTuple):
    code: str = "USD"
    rate: float = 1

    def convert(self, nano: int) -> int:
        return (nano * round(self.rate * DOLLAR) + DOLLAR // 2) // DOLLAR

    def dollars(self, limit: Limit) -> int:
        """In nano-dollars."""
        return limit.amount if limit.in_dollars else round(limit.amount / self.rate)

    def written(self, amount: int, places: int) -> str:
        """Takes an amount that is converted already."""
        whole, fraction = divmod(rounded(abs(amount), places) // 10 ** (9 - places), 10**places)
        sign = "-" if amount < 0 else ""
        symbol = "$" if self.code == "USD" else f"{self.code} "
        return f"{sign}{symbol}{whole:,}.{fraction:0{places}}"

    def column(self, costs: Sequence[int]) -> MoneyColumn:
        """The costs and their total, to the same number of places."""
        amounts, total = [self.convert(cost) for cost in costs], self.convert(sum(costs))
        places = places_for(amounts, total)
        lacking = rounded(total, places) - sum(rounded(amount, places) for amount in amounts)
        texts = [self.written(amount, places) for amount in amounts]
        return MoneyColumn(texts, self.written(lacking, places) if lacking else "", self.written(total, places))

    def aligned(self, costs: Sequence[int | None]) -> list[str]:
        """Costs that are not added up, to the same number of places."""
        amounts = [self.convert(cost or 0) for cost in costs]
        places = places_for(amounts, max(amounts, default=0) * 10)
        return ["" if cost is None else self.written(amount, places) for cost, amount in zip(costs, amounts)]

    def amount(self, nano: int) -> str:
        return self.column([nano]).total

    def limit(self, nano: int) -> str:
        """A figure that a person has set, without needless places."""
        amount = self.convert(nano)
        if self.code != "USD":  # it has been to dollars and back
            amount = rounded(amount, 4)
        return self.written(amount, max(2, len(f"{amount % DOLLAR:09}".rstrip("0"))))

    def cost(self, spending: Spending) -> str:
        return labelled(self.amount(spending.cost), spending)

    def figure(self, spending: Spending) -> str:
        """For a sentence, which needs a number."""
        reason = why_free(spending)
        return f"{self.amount(0)} ({reason})" if reason else self.cost(spending)
