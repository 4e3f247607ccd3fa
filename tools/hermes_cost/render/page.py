"""One HTML page of charts and tables. It has no script and asks for nothing outside itself."""

from __future__ import annotations

import os
import time
from html import escape

from ..store.reader import Books
from ..store.spending import Scope, Spend, merged, minute_of
from ..sync_script import counted, printable
from ..views.cron import job_rows, job_table
from ..views.footnotes import footnotes, headline, nothing
from ..views.groups import by_auxiliary, group_table, ranked
from ..views.overview import calendar, recent_rows
from .money import Currency
from .report import CALLS, COST, Column, Row, Table, shortened, summed

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable, Sequence

COLOURS = 6  # and a grey for the rest
USUAL_ROWS = 50
HEAD = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<link rel="icon" href="data:,">
<title>Hermes costs</title>"""


def text(words: str) -> str:
    return escape(printable(words))


def classes_of(column: Column) -> str:
    return " ".join(["text"] * column.is_text + ["spare"] * bool(column.spare))


def html_table(table: Table, currency: Currency, swatches: bool = False) -> str:
    columns = [(classes_of(column), column.header, table.cells(column, currency)) for column in table.columns]
    head = "".join(f'<th class="{classes}">{header}</th>' for classes, header, _ in columns)
    lines = []
    for index, row in enumerate(table.all_rows):
        swatch = f'<i class="c{index}"></i>' if swatches and row is not table.total else ""
        cells = "".join(f'<td class="{classes}">{text(found[index])}</td>' for classes, _, found in columns)
        lines.append(f'<tr><td class="text">{swatch}{text(row.name or row.key)}</td>{cells}</tr>\n')
    return (
        f'<div class="scroll"><table><thead><tr><th class="text">{table.heading}</th>{head}</tr></thead>\n'
        f"<tbody>{''.join(lines[:-1])}</tbody><tfoot>{lines[-1]}</tfoot></table></div>"
    )


def ceiling(highest: int) -> int:
    """A round number for the top of a scale, whose half is round too."""
    unit = 10 ** max(0, len(str(highest)) - 2)
    return int(next(step * unit for step in (10, 12, 16, 20, 30, 40, 50, 60, 80, 100) if step * unit >= highest))


def plot(days: Sequence[str], stacks: dict[tuple[str, int], Spend], names: Sequence[str], currency: Currency) -> str:
    """`stacks` has what each day spent under the place of each name."""
    totals = merged(stacks, lambda key: key[0])
    top = ceiling(currency.convert(max(spend.cost for spend in totals.values())))
    bars = []
    for place, day in enumerate(days):
        level, rects, tip = 0.0, "", f"{day}: {currency.cost(totals.get(day, Spend()))}"
        for layer, name in enumerate(names):
            if (spend := stacks.get((day, layer))) and spend.cost:
                height = 100 * currency.convert(spend.cost) / top
                level += height
                rects += (
                    f'<rect class="c{layer}" x="{place}.1" y="{100 - level:.3f}" width=".8" height="{height:.3f}"/>'
                )
                tip += f"\n{text(name)}: {currency.cost(spend)}"
        bars.append(f"<g><title>{tip}</title>{rects}</g>\n" if rects else "")
    marks = Currency(currency.code).aligned([top, top // 2, 0]) if any(bars) else []
    grid = "".join(f'<line x1="0" x2="{len(days)}" y1="{y}" y2="{y}"/>' for y in (0, 50, 100))
    return (
        f'<div class="plot"><div class="scale">{"".join(f"<span>{mark}</span>" for mark in marks)}</div>'
        f'<svg viewBox="0 0 {len(days)} 100" preserveAspectRatio="none" role="img" aria-label="Cost per day">'
        f'{grid}{"".join(bars)}</svg><div class="axis"><span>{days[0]}</span><span>{days[-1]}</span></div></div>'
    )


def chart(books: Books, scope: Scope, heading: str, column: str, name_of: Callable[[int], str]) -> str:
    spends, currency = books.sums(f"day, {column}", scope), books.request.currency
    rows = ranked(merged(spends, lambda key: name_of(key[1])))
    layers, shown = {row.key: min(index, COLOURS) for index, row in enumerate(rows)}, shortened(rows, COLOURS)
    stacks = merged(spends, lambda key: (key[0], layers[name_of(key[1])]))
    days = calendar(scope.window, merged(stacks, lambda key: key[0]))
    legend = html_table(Table(heading, shown, (CALLS, COST), summed("total", rows)), currency, swatches=True)
    drawn = plot(days, stacks, [row.key for row in shown], currency)
    return f'<section class="chart"><h2>Daily cost by {heading}</h2>{drawn}{legend}</section>'


def tile(row: Row, currency: Currency) -> str:
    figures = f"<b>{currency.cost(row.spend)}</b><span>{counted(row.spend.calls, 'call')}</span>"
    return f'<section class="tile"><h2>{row.name.capitalize()}</h2>{figures}</section>'


def page_of(books: Books) -> str:
    request, scope = books.request, books.scope()
    currency, total = request.currency, books.total(scope)
    sections = [tile(row, currency) for row in recent_rows(books)]
    if total.labels:
        sections.append(chart(books, scope, "model", "route", lambda route: books.routes[route].model))
        sections.append(chart(books, scope, "profile", "file", books.profile_of.__getitem__))
    jobs, tasks = job_rows(books, scope, request.most_rows(USUAL_ROWS)), ranked(by_auxiliary(books, scope, "task"))
    tables = {
        "Cron jobs": job_table(request, jobs, USUAL_ROWS),
        "Auxiliary tasks": group_table(request, "task", tasks, USUAL_ROWS),
    }
    for title, table in tables.items():
        content = html_table(table, currency) if table.rows else "<p>None in this period.</p>"
        sections.append(f"<section><h2>{title}</h2>{content}</section>")
    notes = [*footnotes(books, total, scope), *books.cron_problems]
    notes += ["Some of Hermes' databases could not be read, so usage may be missing."] * bool(books.failures)
    notes.append(f"Made by hermes-cost on {minute_of(time.time())}.")
    with open(os.path.join(os.path.dirname(__file__), "page.css"), encoding="utf-8") as file:
        style = file.read()
    title = text(headline(request, total) if total.labels else nothing(request))
    footer = "".join(f"<p>{text(note)}</p>" for note in notes)
    body = [f"<h1>{title}</h1>", "<main>", *sections, "</main>", f"<footer>{footer}</footer>"]
    return "\n".join([HEAD, f"<style>\n{style}</style>", *body, "</html>\n"])
