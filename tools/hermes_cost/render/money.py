"""Costs as text. They stay nano-dollars until this point."""

from __future__ import annotations

from ..store.spending import ESTIMATED, INCLUDED, UNPRICED, Spend
from ..sync_script import DOLLAR, NamedTuple, places_to_show

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Sequence


def places_for(amounts: Sequence[int], size: int) -> int:
    """Cents where they say enough, and else as many places as keep the smallest cost from showing as 0."""
    smallest = min(filter(None, amounts), default=0)
    if not smallest or (size >= DOLLAR and smallest >= DOLLAR // 100):
        return 2
    return places_to_show(smallest)


def rounded_together(amounts: Sequence[int], unit: int) -> list[int]:
    """Whole units that add up to the rounded sum: the largest remainders are rounded up."""
    units = [amount // unit for amount in amounts]
    spare = (sum(amounts) + unit // 2) // unit - sum(units)
    for index in sorted(range(len(amounts)), key=lambda index: -(amounts[index] % unit))[:spare]:
        units[index] += 1
    return units


def marked(text: str, spend: Spend) -> str:
    """`~` marks an estimate."""
    return f"~{text}" if spend.cost and {ESTIMATED, UNPRICED}.intersection(spend.kinds) else text


def labelled(text: str, spend: Spend) -> str:
    """A cost of 0 says why it is one."""
    kinds = spend.kinds
    if not spend.cost and (UNPRICED in kinds or kinds == [INCLUDED]):
        return UNPRICED if UNPRICED in kinds else INCLUDED
    return marked(text, spend)


class Currency(NamedTuple):
    code: str = "USD"
    rate: float = 1

    def convert(self, nano: int) -> int:
        return (nano * round(self.rate * DOLLAR) + DOLLAR // 2) // DOLLAR

    def written(self, units: int, places: int) -> str:
        whole, fraction = divmod(units, 10**places)
        return f"{'$' if self.code == 'USD' else self.code + ' '}{whole:,}.{fraction:0{places}}"

    def column(self, costs: Sequence[int]) -> list[str]:
        """The costs and then their total, to the same number of places, and adding up as shown."""
        amounts = [self.convert(cost) for cost in costs]
        places = places_for(amounts, sum(amounts))
        units = rounded_together(amounts, 10 ** (9 - places))
        return [self.written(count, places) for count in (*units, sum(units))]

    def aligned(self, costs: Sequence[int | None]) -> list[str]:
        """Costs that are not added up, to the same number of places."""
        amounts = [self.convert(cost or 0) for cost in costs]
        places = places_for(amounts, max(amounts, default=0) * 10)
        texts = [self.written(rounded_together([amount], 10 ** (9 - places))[0], places) for amount in amounts]
        return ["" if cost is None else text for cost, text in zip(costs, texts)]

    def amount(self, nano: int) -> str:
        return self.column([nano])[0]

    def limit(self, nano: int) -> str:
        """A figure that the user typed, without needless places."""
        amount = self.convert(nano)
        places = max(2, len(f"{amount % DOLLAR:09}".rstrip("0")))
        return self.written(amount // 10 ** (9 - places), places)

    def cost(self, spend: Spend) -> str:
        return labelled(self.amount(spend.cost), spend)

    def figure(self, spend: Spend) -> str:
        """For a sentence, which needs a number."""
        text = self.cost(spend)
        return f"{self.amount(0)} ({text})" if text in (INCLUDED, UNPRICED) else text
