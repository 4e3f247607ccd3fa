"""What a view returns, ready to be shown in a terminal, a chat or a page, or written as JSON or CSV."""

from __future__ import annotations

from typing import Any, Callable, Iterable, Mapping, NamedTuple, Sequence

from ..store.spending import Spending, added
from ..sync_script import tr, translatable
from .money import Currency, labelled, marked

UNKNOWN = "-"


class Line(NamedTuple):
    """A line of a table, and a row of the JSON or CSV."""

    key: str
    spending: Spending
    facts: Mapping[str, Any] = {}  # further fields of its JSON; those that end in _nano are costs
    name: str = ""  # shown in place of the key
    below: str = ""  # a sentence under it
    is_rest: bool = False  # it stands for all that the table leaves out

    def fact(self, name: str) -> Any:
        return self.facts.get(name)


class Column(NamedTuple):
    header: str  # in English
    cell: Callable[[Line], str] | None = None
    spare: int = 0  # from 1 on, a phone leaves it out; from 2 on, so does a terminal short of room, the highest first
    is_text: bool = False
    amount: Callable[[Line], int | None] | None = None  # in place of `cell`, for money
    adds_up: bool = False  # whether the total's amount is the sum of the others


class PrintedLine(NamedTuple):
    line: Line | None  # None for the one that has the rounding
    name: str
    cells: list[str]


class Cells(NamedTuple):
    """One column's texts."""

    texts: list[str]  # of the lines, and then of the total if there is one
    rounding: str = ""


class Table(NamedTuple):
    heading: str  # of the first column, in English
    lines: Sequence[Line]
    columns: Sequence[Column]
    total: Line | None = None
    bars: bool = False
    name_room: int = 16  # columns are dropped until the names have this much room

    @property
    def all_lines(self) -> list[Line]:
        return [*self.lines, self.total] if self.total else list(self.lines)

    def cells(self, column: Column, currency: Currency) -> Cells:
        lines = self.all_lines
        if column.cell:
            return Cells([column.cell(line) for line in lines])
        assert column.amount
        rounding = ""
        if column.adds_up and self.total:
            texts, rounding, total = currency.column([column.amount(line) or 0 for line in self.lines])
            texts.append(total)
        else:
            texts = currency.aligned([column.amount(line) for line in lines])
        if column.amount is cost_at_other_rates:
            return Cells([f"~{text}" for text in texts], rounding)
        mark = labelled if column.amount is cost_of else marked
        return Cells([text and mark(text, line.spending) for text, line in zip(texts, lines)], rounding)

    def printed(self, currency: Currency) -> list[PrintedLine]:
        """The lines and the total. Where rounded costs miss their total, a line between makes the column add up."""
        columns = [self.cells(column, currency) for column in self.columns]
        printed = [
            PrintedLine(line, line.name or line.key, [column.texts[place] for column in columns])
            for place, line in enumerate(self.all_lines)
        ]
        if any(column.rounding for column in columns):
            printed.insert(-1, PrintedLine(None, tr("(rounding)"), [column.rounding for column in columns]))
        if self.total:
            printed[-1] = printed[-1]._replace(name=tr("total"))
        return printed


class Section(NamedTuple):
    """Sentences under a title."""

    title: str
    items: Sequence[str]
    verbatim: bool = False  # the items are lines to be copied, and so are not wrapped


class Report(NamedTuple):
    headline: str
    parts: Sequence[Table | Section] = ()
    lines: Iterable[Line] = ()  # for JSON and CSV, which go through them once, while the store is open
    total: Spending = Spending()
    notes: Sequence[str] = ()  # the weightiest first
    more: Mapping[str, Any] = {}  # further keys of the JSON document
    code: int = 0


def percent(part: float | None) -> str:
    if part is None:
        return UNKNOWN
    return "<0.1%" if 0 < part < 0.0005 else f"{part:.1%}"


def count_text(count: int | None) -> str:
    return UNKNOWN if count is None else f"{count:,}"


def seconds(milliseconds: int | None) -> str:
    return UNKNOWN if milliseconds is None else f"{milliseconds / 1000:,.1f}s"


def count_column(header: str, fact: str, spare: int = 0) -> Column:
    """A line without the fact gets an empty cell, and one where it is None gets `-`."""
    return Column(header, lambda line: count_text(line.facts[fact]) if fact in line.facts else "", spare)


def text_column(header: str, fact: str, spare: int = 0) -> Column:
    return Column(header, lambda line: line.fact(fact) or "", spare, is_text=True)


def money_column(header: str, fact: str, spare: int = 0) -> Column:
    return Column(header, spare=spare, amount=lambda line: line.facts.get(fact))


def cost_of(line: Line) -> int:
    return line.spending.cost


def cost_at_other_rates(line: Line) -> int:
    return line.spending.as_cost


CALLS = Column(translatable("calls"), lambda line: f"{line.spending.calls:,}")
FAILED = Column(translatable("failed"), lambda line: count_text(line.spending.failed))
TOKENS = Column(translatable("tokens"), lambda line: f"{line.spending.tokens:,}")
INPUT = Column(translatable("input"), lambda line: f"{line.spending.usage.input_tokens:,}")
INPUT_IN_ALL = Column(translatable("input"), lambda line: f"{line.spending.prompt:,}")
OUTPUT = Column(translatable("output"), lambda line: f"{line.spending.usage.output_tokens:,}")
CACHE = Column(translatable("cache"), lambda line: f"{line.spending.cached:,}")
COST = Column(translatable("cost"), amount=cost_of, adds_up=True)
AS_COST = Column(translatable("would be"), amount=cost_at_other_rates, adds_up=True)
# A phone leaves these out, and a terminal that is short of room the last.
TOKENS_BY_KIND = (INPUT._replace(spare=1), OUTPUT._replace(spare=1), CACHE._replace(spare=2))


def dearest_first(lines: Iterable[Line]) -> list[Line]:
    return sorted(lines, key=lambda line: (-line.spending.cost, -line.spending.tokens, line.key))


def summed(key: str, lines: Sequence[Line], counts: Sequence[str] = ()) -> Line:
    """One line for several. `counts` names the facts that add up; a sum is unknown if all its parts are."""
    facts = {}
    for fact in counts:
        known = [line.facts[fact] for line in lines if line.facts[fact] is not None]
        facts[fact] = sum(known) if known else None
    return Line(key, added(line.spending for line in lines), facts)


def shortened(
    lines: Sequence[Line], most: int | None, counts: Sequence[str] = (), rest: str = translatable("({count} more)")
) -> list[Line]:
    """The first lines, and one for the rest."""
    if most is None or len(lines) <= most:
        return list(lines)
    others = summed(tr(rest, count=f"{len(lines) - most:,}"), lines[most:], counts)
    return [*lines[:most], others._replace(is_rest=True)]


def rest_of(total: Spending, lines: Sequence[Line]) -> list[Line]:
    """A line for what these lines lack of the total, if anything."""
    rest = total.without(added(line.spending for line in lines))
    if not (any(rest.usage) or rest.failed_attempts):
        return []
    if not rest.cost:  # the total's labels would give a reason that may be another line's
        rest = rest._replace(labels=frozenset())
    return [Line(tr("(all others)"), rest, is_rest=True)]


def calls_and_failures(total: Spending) -> list[Column]:
    """Failed attempts get a column where there were any."""
    return [CALLS, FAILED._replace(spare=2)] if total.failed else [CALLS]
