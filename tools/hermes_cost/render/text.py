"""A report as text: tables for a terminal of 80 columns, short lines for a phone."""

from __future__ import annotations

from typing import Iterator, NamedTuple, Sequence

from ..sync_script import printable, tr, width_of, wrapped
from .money import Currency
from .report import COST, Column, PrintedLine, Report, Section, Table

TERMINAL, PHONE = 80, 36
SHORTEST_BAR, LONGEST_BAR = 8, 40
NARROWEST_TEXT, NARROWEST_NAME = 20, 6
GAP = "  "


def padded(text: str, width: int, left: bool = True) -> str:
    gap = " " * (width - width_of(text))
    return text + gap if left else gap + text


def pieces(text: str, width: int) -> Iterator[str]:
    """The text, cut wherever a line is full."""
    piece, used = "", 0
    for character in text:
        if used + width_of(character) > width:
            yield piece
            piece, used = "", 0
        piece, used = piece + character, used + width_of(character)
    yield piece


def elided(text: str, width: int) -> str:
    return text if width_of(text) <= width else next(pieces(text, width - 3)) + "..."


class Strip(NamedTuple):
    """A column as it stands in a terminal."""

    column: Column
    cells: list[str]  # the header first
    width: int

    @property
    def least_width(self) -> int:
        return min(self.width, NARROWEST_TEXT) if self.column.is_text else self.width


def room_for(widths: Sequence[int]) -> int:
    return sum(widths) + len(GAP) * len(widths)


def fitted(strips: list[Strip], room: int) -> list[Strip]:
    """Drops spare columns, and then cuts long texts short, as far as the room requires."""
    kept = list(strips)
    for strip in sorted(strips, key=lambda strip: -strip.column.spare):
        if strip.column.spare > 1 and room_for([other.least_width for other in kept]) > room:
            kept.remove(strip)
    for place, strip in enumerate(kept):
        excess = room_for([other.width for other in kept]) - room
        if excess > 0 and strip.column.is_text:
            width = max(strip.least_width, strip.width - excess)
            kept[place] = Strip(strip.column, [elided(cell, width) for cell in strip.cells], width)
    return kept


class Layout:
    """For a terminal. Text that its encoding lacks is replaced first, so that the columns still line up."""

    width = TERMINAL

    def __init__(self, currency: Currency, encoding: str = "utf-8") -> None:
        self.currency, self.encoding = currency, encoding
        self.block = "\u2588" if encoding.lower().startswith("utf") else "#"

    def plain(self, text: str) -> str:
        return printable(text).encode(self.encoding, "replace").decode(self.encoding)

    def prose(self, text: str, indent: str = "", first: str | None = None) -> list[str]:
        """Wrapped, with `first` before its first line and `indent` before the others."""
        room = self.width - len(indent)
        words = " ".join(self.plain(text).split())
        lines = [piece for line in wrapped(words, room).split("\n") for piece in pieces(line, room)]
        return [(indent if first is None else first) + lines[0], *(indent + line for line in lines[1:])]

    def notes(self, report: Report) -> Sequence[str]:
        return report.notes

    def text(self, report: Report) -> str:
        blocks = [self.prose(report.headline)]
        blocks += [self.section(part) if isinstance(part, Section) else self.table(part) for part in report.parts]
        blocks.append([line for note in self.notes(report) for line in self.prose(note, "  ", "")])
        return "\n\n".join("\n".join(line.rstrip() for line in block) for block in blocks if any(block))

    def section(self, section: Section) -> list[str]:
        lines = self.prose(section.title) if section.title else []
        for item in section.items:
            if section.verbatim:
                lines.append(self.plain(item))
            else:
                lines += self.prose(item, "  ", "- " if section.title else "")
        return lines

    def bars(self, table: Table, printed: Sequence[PrintedLine], room: int) -> list[str]:
        """One for each printed line, but none for those that stand for several."""
        costs = []
        for line, _, _ in printed:
            has_bar = table.bars and room > 0 and line and line is not table.total and not line.is_rest
            costs.append(line.spending.cost if line and has_bar else 0)
        longest, highest = min(room, LONGEST_BAR), max(costs, default=0)
        return [self.block * max(1, round(longest * cost / highest)) if cost else "" for cost in costs]

    def names_and_strips(self, table: Table, printed: Sequence[PrintedLine]) -> tuple[list[str], list[Strip]]:
        """Where there are too many columns of text, they become a part of the names."""
        names = [self.plain(name) for name in (tr(table.heading), *(line.name for line in printed))]
        strips = []
        for place, column in enumerate(table.columns):
            cells = [self.plain(cell) for cell in (tr(column.header), *(line.cells[place] for line in printed))]
            strips.append(Strip(column, cells, max(map(width_of, cells))))
        room = self.width - min(max(map(width_of, names)), table.name_room)
        if table.bars:
            room -= room_for([SHORTEST_BAR])
        kept = fitted(strips, room)
        if room_for([strip.width for strip in kept]) <= self.width - NARROWEST_NAME:
            return names, kept
        texts = [strip.cells for strip in strips if strip.column.is_text]
        names = [", ".join(filter(None, parts)) for parts in zip(names, *texts)]
        return names, fitted([strip for strip in strips if not strip.column.is_text], room)

    def table(self, table: Table) -> list[str]:
        """A name that is too long gets a line of its own: an id that is cut short would be of no use."""
        printed = table.printed(self.currency)
        names, strips = self.names_and_strips(table, printed)
        room = self.width - room_for([strip.width for strip in strips])
        name_width = max((width for width in map(width_of, names) if width <= room), default=0)
        bars = ["", *self.bars(table, printed, room - room_for([name_width]))]
        belows = ["", *(line.below if line else "" for line, _, _ in printed)]
        lines: list[str] = []
        for place, (name, bar, below) in enumerate(zip(names, bars, belows)):
            if width_of(name) > name_width:
                lines += pieces(elided(name, 2 * self.width), self.width)
                name = ""
            cells = [padded(strip.cells[place], strip.width, strip.column.is_text) for strip in strips]
            lines.append(GAP.join([padded(name, name_width), *cells, bar]))
            if below:
                lines += self.prose(below, "  ")
        return lines


class PhoneLayout(Layout):
    """Each line of a table is its name and cost, and under them its other figures."""

    width = PHONE

    def notes(self, report: Report) -> Sequence[str]:
        return report.notes[:1]

    def table(self, table: Table) -> list[str]:
        if len(table.lines) == 1:
            table = table._replace(total=None)
        printed = table.printed(self.currency)
        names = [self.plain(line.name) for line in printed]
        costs = [dict(zip(table.columns, line.cells)).get(COST, "") for line in printed]
        lines = [f"{tr(table.heading)}:"] if table.heading else []
        if table.bars:
            name_width, cost_width = max(map(width_of, names)), max(map(width_of, costs))
            bars = self.bars(table, printed, self.width - name_width - cost_width - 2)
            for name, cost, bar in zip(names, costs, bars):
                lines.append(f"{padded(name, name_width)} {padded(cost, cost_width, left=False)} {bar}")
            return lines
        for line, name, cost in zip(printed, names, costs):
            lines += self.name_and_cost(name, cost) + self.figures(table.columns, line.cells)
            if line.line and line.line.below:
                lines += self.prose(line.line.below, "  ")
        return lines

    def name_and_cost(self, name: str, cost: str) -> list[str]:
        *above, last = pieces(elided(name, 2 * self.width), self.width)
        if width_of(last) + 1 + width_of(cost) > self.width:
            above, last = [*above, last], ""
        return [*above, padded(last, self.width - width_of(cost)) + cost]

    def figures(self, columns: Sequence[Column], cells: Sequence[str]) -> list[str]:
        """As many to a line as fit. A figure stays beside its header."""
        lines: list[str] = []
        for column, cell in zip(columns, cells):
            if not cell or column.spare or column == COST:
                continue
            figure = self.plain(cell if column.is_text else f"{tr(column.header)} {cell}")
            if lines and width_of(f"{lines[-1]}, {figure},") <= self.width:
                lines[-1] += f", {figure}"
                continue
            if lines:
                lines[-1] += ","
            lines += ["  " + piece for piece in pieces(elided(figure, 2 * self.width), self.width - 3)]
        return lines
