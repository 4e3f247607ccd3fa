"""A report as text: tables for a terminal of 80 columns, short lines for a phone."""

from __future__ import annotations

from ..sync_script import printable
from .money import Currency
from .report import COST, Column, Report, Section, Table

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Iterator, Sequence

TERMINAL, PHONE = 80, 36
SHORTEST_BAR, LONGEST_BAR, NARROWEST_TEXT = 8, 40, 16


def width_of(text: str) -> int:
    """In a terminal's cells: a Chinese character takes two, and an accent none."""
    if text.isascii():
        return len(text)
    from unicodedata import category, east_asian_width

    return sum(0 if category(c) in ("Mn", "Me") else 2 if east_asian_width(c) in "WF" else 1 for c in text)


def padded(text: str, width: int, left: bool = True) -> str:
    gap = " " * (width - width_of(text))
    return text + gap if left else gap + text


def pieces(word: str, width: int) -> Iterator[str]:
    piece, used = "", 0
    for character in word:
        if used + width_of(character) > width:
            yield piece
            piece, used = "", 0
        piece, used = piece + character, used + width_of(character)
    yield piece


def elided(text: str, width: int) -> str:
    return text if width_of(text) <= width else next(pieces(text, width - 3)) + "..."


def flowed(words: Sequence[str], width: int, indent: str = "", first: str | None = None) -> list[str]:
    lines, empty = [indent if first is None else first], True
    for word in words:
        for piece in [word] if width_of(word) <= width - len(indent) else pieces(word, width - len(indent)):
            if not empty and width_of(lines[-1]) + 1 + width_of(piece) > width:
                lines.append(indent + piece)
            else:
                lines[-1] += piece if empty else " " + piece
            empty = False
    return lines


class Layout:
    """For a terminal. Text that its encoding lacks is replaced first, so that the columns still line up."""

    width = TERMINAL

    def __init__(self, currency: Currency, encoding: str = "utf-8") -> None:
        self.currency, self.encoding = currency, encoding
        self.block = "\u2588" if encoding.lower().startswith("utf") else "#"

    def plain(self, text: str) -> str:
        return printable(text).encode(self.encoding, "replace").decode(self.encoding)

    def prose(self, text: str, indent: str = "", first: str | None = None) -> list[str]:
        return flowed(self.plain(text).split(), self.width, indent, first)

    def text(self, report: Report) -> str:
        blocks = [self.prose(report.headline)]
        blocks += [self.section(part) if isinstance(part, Section) else self.table(part) for part in report.parts]
        blocks.append([line for note in report.notes for line in self.prose(note, "  ", "")])
        return "\n\n".join("\n".join(line.rstrip() for line in block) for block in blocks if block)

    def section(self, section: Section) -> list[str]:
        title, bullet = (self.prose(section.title), "- ") if section.title else ([], "")
        return title + [line for item in section.items for line in self.prose(item, "  ", bullet)]

    def bars(self, table: Table, room: int) -> list[str]:
        """A row that stands for several gets none."""
        costs = [0 if row.key.startswith("(") else row.spend.cost for row in table.rows]
        longest, highest = min(room, LONGEST_BAR), max(costs, default=0)
        lengths = [max(1, round(longest * cost / highest)) if cost and table.bars and room > 0 else 0 for cost in costs]
        return [self.block * length for length in lengths] + [""]

    def fitted(self, table: Table, name_width: int) -> list[tuple[Column, list[str], int]]:
        """The columns that there is room for, each with its cells and its width."""
        columns = []
        for column in table.columns:
            cells = [column.header, *table.cells(column, self.currency)]
            cells = list(map(self.plain, cells)) if column.is_text else cells
            columns.append((column, cells, max(map(width_of, cells))))
        room = self.width - name_width - (SHORTEST_BAR + 2 if table.bars else 0)
        for spare in sorted((found for found in columns if found[0].spare > 1), key=lambda found: -found[0].spare):
            if sum(width + 2 for _, _, width in columns) > room:
                columns.remove(spare)
        excess = sum(width + 2 for _, _, width in columns) - room
        for index, (column, cells, width) in enumerate(columns):
            if column.is_text and excess > 0 and width > NARROWEST_TEXT:
                narrower = max(NARROWEST_TEXT, width - excess)
                columns[index] = column, [elided(cell, narrower) for cell in cells], narrower
                excess -= width - narrower
        return columns

    def table(self, table: Table) -> list[str]:
        """A name that is too long gets a line of its own: an id that is cut short would be of no use."""
        names = [table.heading, *(self.plain(row.name or row.key) for row in table.all_rows)]
        widths = sorted(map(width_of, names))
        columns = self.fitted(table, min(widths[-1], table.name_room))
        used = sum(width + 2 for _, _, width in columns)
        name_width = max(width for width in (1, *widths) if width <= max(1, self.width - used))
        bars = ["", *self.bars(table, self.width - used - name_width - 2)]
        lines: list[str] = []
        for index, (name, below) in enumerate(zip(names, ["", *(row.below for row in table.all_rows)])):
            if width_of(name) > name_width:
                lines += pieces(elided(name, 2 * self.width), self.width)
                name = ""
            cells = [padded(cells[index], width, column.is_text) for column, cells, width in columns]
            lines.append("  ".join([padded(name, name_width), *cells, bars[index]]))
            lines += self.prose(below, "  ") if below else []
        return lines


class PhoneLayout(Layout):
    """Each row is its name and cost, and under them its other figures."""

    width = PHONE

    def table(self, table: Table) -> list[str]:
        costs = table.costs(self.currency) if COST in table.columns else [""] * len(table.all_rows)
        details = [(c, table.cells(c, self.currency)) for c in table.columns if c != COST and not c.spare]
        names = [self.plain(row.name or row.key) for row in table.all_rows]
        name_width, cost_width = max(map(width_of, names)), max(map(len, costs))
        bars = self.bars(table, self.width - name_width - cost_width - 2)
        lines = [f"{table.heading}:"] if table.heading else []
        for index, (row, name, cost, bar) in enumerate(zip(table.all_rows, names, costs, bars)):
            if table.bars:
                lines.append(f"{padded(name, name_width)} {cost:>{cost_width}} {bar}")
                continue
            *above, name = pieces(elided(name, 2 * self.width), self.width)
            if width_of(name) + 1 + len(cost) > self.width:
                above, name = [*above, name], ""
            lines += [*above, padded(name, self.width - len(cost)) + cost]
            cells = [(column, self.plain(found[index])) for column, found in details]
            figures = [cell if column.is_text else f"{column.header} {cell}" for column, cell in cells if cell]
            lines += flowed([f"{f}," for f in figures[:-1]] + figures[-1:], self.width, "  ") if figures else []
            lines += self.prose(row.below, "  ") if row.below else []
        return lines
