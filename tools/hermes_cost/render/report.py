"""What a view returns, ready to be shown in a terminal, a chat or a page, or written as JSON or CSV."""

from __future__ import annotations

from ..store.spending import Spend, added
from ..sync_script import NamedTuple
from .money import Currency, labelled, marked

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Mapping, Sequence


class Row(NamedTuple):
    key: str
    spend: Spend
    facts: Mapping[str, Any] = {}  # further fields of its JSON; those that end in _nano are costs
    name: str = ""  # shown in place of the key
    below: str = ""  # a line of text under the row

    def fact(self, name: str) -> Any:
        return self.facts.get(name)


class Column(NamedTuple):
    header: str
    cell: Callable[[Row], str] | None = None
    spare: int = 0  # from 1 on, a phone leaves it out; from 2 on, so does a terminal short of room, the highest first
    is_text: bool = False
    amount: Callable[[Row], int | None] | None = None  # in place of `cell`, for money that does not add up


class Table(NamedTuple):
    heading: str  # of the first column
    rows: Sequence[Row]
    columns: Sequence[Column]
    total: Row | None = None
    bars: bool = False
    name_room: int = 16  # columns are dropped until the names have this much room

    @property
    def all_rows(self) -> list[Row]:
        return [*self.rows, self.total] if self.total else list(self.rows)

    def costs(self, currency: Currency) -> list[str]:
        costs = [row.spend.cost for row in self.rows]
        texts = currency.column(costs) if self.total else currency.aligned(costs)
        return [labelled(text, row.spend) for text, row in zip(texts, self.all_rows)]

    def cells(self, column: Column, currency: Currency) -> list[str]:
        if column.amount:
            amounts = currency.aligned([column.amount(row) for row in self.all_rows])
            return [text and marked(text, row.spend) for text, row in zip(amounts, self.all_rows)]
        return [column.cell(row) for row in self.all_rows] if column.cell else self.costs(currency)


class Section(NamedTuple):
    """Sentences under a title."""

    title: str
    items: Sequence[str]


class Report(NamedTuple):
    headline: str
    parts: Sequence[Table | Section]
    rows: Sequence[Row]  # for JSON and CSV
    total: Spend
    notes: Sequence[str] = ()
    more: Mapping[str, Any] = {}  # further keys of the JSON document
    code: int = 0


def percent(part: float | None) -> str:
    if part is None:
        return "-"
    return "<0.1%" if 0 < part < 0.0005 else f"{part:.1%}"


def count_column(header: str, fact: str, spare: int = 0) -> Column:
    return Column(header, lambda row: "" if row.fact(fact) is None else f"{row.fact(fact):,}", spare)


def text_column(header: str, fact: str, spare: int = 0) -> Column:
    return Column(header, lambda row: row.fact(fact) or "", spare, True)


def money_column(header: str, fact: str, spare: int = 0) -> Column:
    return Column(header, spare=spare, amount=lambda row: row.facts.get(fact))


CALLS = Column("calls", lambda row: f"{row.spend.calls:,}")
TOKENS = Column("tokens", lambda row: f"{row.spend.tokens:,}")
INPUT = Column("input", lambda row: f"{row.spend.usage.input_tokens:,}")
INPUT_IN_ALL = Column("input", lambda row: f"{row.spend.prompt:,}")
OUTPUT = Column("output", lambda row: f"{row.spend.usage.output_tokens:,}")
CACHE = Column("cache", lambda row: f"{row.spend.cached:,}")
COST = Column("cost")


def dearest_first(rows: Sequence[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: (-row.spend.cost, -row.spend.tokens, row.key))


def summed(name: str, rows: Sequence[Row], counts: Sequence[str] = ()) -> Row:
    """One row for several. `counts` names the facts that add up."""
    facts = {fact: sum(row.facts[fact] for row in rows) for fact in counts}
    return Row(name, added(row.spend for row in rows), facts)


def shortened(rows: Sequence[Row], most: int | None, counts: Sequence[str] = (), rest: str = "more") -> list[Row]:
    """The first rows, and one for the rest."""
    if most is None or len(rows) <= most:
        return list(rows)
    return [*rows[:most], summed(f"({len(rows) - most:,} {rest})", rows[most:], counts)]
