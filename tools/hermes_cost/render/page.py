"""Charts and tables in HTML, for --html and the dashboard's tab. It has no script and asks for nothing outside."""

from __future__ import annotations

from html import escape
from pathlib import Path
from typing import Iterable, Mapping, Sequence

from ..store.spending import Spending, merged
from ..sync_script import closed_up, counted, printable, tr, translatable
from ..views import report_for
from ..views.forecast import month_forecast
from ..views.groups import ranked
from ..views.overview import days_charted, recent_lines
from ..views.question import Question
from ..views.sentences import footnotes, headline, health_notes, nothing
from .money import Currency
from .report import COST, Column, Line, PrintedLine, Table, shortened, summed

COLOURS = 6  # and a grey for the rest
ROUND_NUMBERS = (10, 12, 16, 20, 30, 40, 50, 60, 80, 100)  # their halves are round too
CHART_TITLES = {
    ("day", "model"): translatable("Daily cost by model"),
    ("day", "profile"): translatable("Daily cost by profile"),
    ("hour", "model"): translatable("Hourly cost by model"),
    ("hour", "profile"): translatable("Hourly cost by profile"),
}
# The view, its title, and how many lines it gets without --limit.
TABLES = (
    ("models", translatable("Models"), 20),
    ("providers", translatable("Providers"), 20),
    ("cron", translatable("Cron jobs"), 50),
    ("sessions", translatable("Dearest sessions"), 10),
    ("aux", translatable("Auxiliary tasks"), 20),
)
HEAD = """<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<link rel="icon" href="data:,">"""


def text(words: str) -> str:
    """Every name and sentence goes through this."""
    return escape(printable(words))


def element(tag: str, content: str | Iterable[str], classes: str = "") -> str:
    """The content is HTML already."""
    opening = f'{tag} class="{classes}"' if classes else tag
    return f"<{opening}>{''.join(content)}</{tag}>"


def card(title: str, content: str, classes: str = "") -> str:
    return element("section", [element("h2", text(title)), content], classes) + "\n"


def paragraphs(sentences: Iterable[str]) -> list[str]:
    return [element("p", text(closed_up(sentence))) for sentence in sentences]


def classes_of(column: Column) -> str:
    wanted = {"text": column.is_text, "spare": column.spare, "cost": column == COST}
    return " ".join(name for name in wanted if wanted[name])


def table_row(printed: PrintedLine, columns: Sequence[Column]) -> str:
    """A phone has no room for the row of headers, so each cell has its own."""
    name = text(printed.name)
    if printed.line and printed.line.below:
        name += element("small", text(printed.line.below))
    cells = [
        f'<td class="{classes_of(column)}" data-header="{text(tr(column.header))}">{text(cell)}</td>'
        for cell, column in zip(printed.cells, columns)
    ]
    return element("tr", [element("td", name, "text"), *cells]) + "\n"


def html_table(table: Table, currency: Currency) -> str:
    """Takes a table that has a total."""
    headers = [element("th", text(tr(column.header)), classes_of(column)) for column in table.columns]
    head = element("tr", [element("th", text(tr(table.heading)), "text"), *headers])
    *lines, total = [table_row(printed, table.columns) for printed in table.printed(currency)]
    parts = [element("thead", head), element("tbody", lines), element("tfoot", total)]
    return element("div", element("table", parts), "scroll")


def table_cards(question: Question) -> list[str]:
    cards = []
    for view, title, usual_lines in TABLES:
        request = question.about(view).request._replace(json=False, csv=False)
        request = request._replace(limit=request.most_lines(usual_lines) or 0)
        parts = report_for(question._replace(request=request)).parts
        tables = [html_table(part, question.currency) for part in parts if isinstance(part, Table)]
        cards.append(card(tr(title), "".join(tables) or element("p", text(tr("None in this period.")), "empty")))
    return cards


def top_of_scale(highest: int) -> int:
    unit: int = 10 ** max(0, len(str(highest)) - 2)
    return next(number * unit for number in ROUND_NUMBERS if number * unit >= highest)


def bar(place: int, label: str, layers: Sequence[Line], top: int, currency: Currency) -> str:
    """A stack of rectangles, 1 wide and up to 100 high, and the figures that show when it is pointed at."""
    level, rectangles = 0.0, []
    tip = [f"{label}: {currency.cost(summed(label, layers).spending)}"]
    for colour, layer in enumerate(layers):
        if layer.spending.cost:
            height = 100 * currency.convert(layer.spending.cost) / top
            level += height
            box = f'x="{place}.1" y="{100 - level:.3f}" width=".8" height="{height:.3f}"'
            rectangles.append(f'<rect class="c{colour}" {box}/>')
            tip.append(f"{layer.key}: {currency.cost(layer.spending)}")
    if not rectangles:
        return ""
    return element("g", [element("title", "\n".join(map(text, tip))), *rectangles]) + "\n"


def plot(title: str, stacks: Mapping[str, Sequence[Line]], currency: Currency) -> str:
    """`stacks` has the layers of each day or hour, in order."""
    highest = max(sum(layer.spending.cost for layer in layers) for layers in stacks.values())
    top, labels = top_of_scale(currency.convert(highest)), list(stacks)
    bars = [bar(place, label, stacks[label], top, currency) for place, label in enumerate(labels)]
    marks = Currency(currency.code).aligned([top, top // 2, 0]) if highest else []
    grid = [f'<line x1="0" x2="{len(labels)}" y1="{y}" y2="{y}"/>' for y in (0, 50, 100)]
    opening = f'<svg viewBox="0 0 {len(labels)} 100" preserveAspectRatio="none" role="img" aria-label="{text(title)}">'
    scale = element("div", [element("span", text(mark)) for mark in marks], "scale")
    axis = element("div", [element("span", labels[0]), element("span", labels[-1])], "axis")
    return element("div", [scale, opening, *grid, *bars, "</svg>", axis], "plot")


def legend(lines: Sequence[Line], currency: Currency) -> str:
    items = []
    for colour, line in enumerate(lines):
        swatch, cost = element("i", "", f"c{colour}"), element("span", text(currency.cost(line.spending)))
        items.append(element("li", [swatch, text(line.key), " ", cost]))
    return element("ul", items, "legend")


def chart(question: Question, dimension: str) -> str:
    """A single day is drawn by the hour."""
    period = question.scope.period
    step = "hour" if period and period.length == 1 else "day"
    spendings = question.store.spending_by(question.scope, step, dimension)
    everyone = ranked(merged(spendings, lambda key: key[1]))
    shown = shortened(everyone, COLOURS)
    colour_of = {line.key: min(rank, COLOURS) for rank, line in enumerate(everyone)}
    spent = merged(spendings, lambda key: (key[0], colour_of[key[1]]))
    labels = days_charted(question, merged(spendings, lambda key: key[0][: len("2026-08-16")]))
    if step == "hour":
        labels = [f"{day} {hour:02}:00" for day in labels for hour in range(24)]
    stacks = {
        label: [Line(line.key, spent.get((label, colour), Spending())) for colour, line in enumerate(shown)]
        for label in labels
    }
    title = tr(CHART_TITLES[step, dimension])
    return card(title, plot(title, stacks, question.currency) + legend(shown, question.currency))


def charts(question: Question) -> str:
    drawn = [chart(question, "model")]
    if len(question.store.spending_by(question.scope, "profile")) > 1:
        drawn.append(chart(question, "profile"))
    return element("div", drawn, "charts")


def tile(title: str, figure: str, remark: str) -> str:
    return card(title, element("b", text(figure)) + element("span", text(remark)), "tile")


def tiles(question: Question) -> str:
    currency, forecast = question.currency, month_forecast(question)
    drawn = [
        tile(line.name.capitalize(), currency.cost(line.spending), counted(line.spending.calls, "call"))
        for line in recent_lines(question)
    ]
    expected = "-" if forecast is None else f"~{currency.amount(forecast)}"
    drawn.append(tile(tr("Forecast"), expected, tr("for this month")))
    return element("div", drawn, "tiles")


def costs_of(question: Question, problems: Sequence[str] = (), beside_dashboard: bool = False) -> str:
    """The page's content, with its styles. `problems` are shown on top, before the line that names --check."""
    store = question.store
    total, health = store.total(question.scope), health_notes(store)
    cards = [element("section", paragraphs([*problems, *health]), "problems")] if health else []
    cards.append(tiles(question))
    if total.labels:
        cards.append(charts(question))
    cards += table_cards(question)
    notes = [note for note in footnotes(question, total, beside_dashboard) if note not in health]
    notes += [
        *store.cron_problems,
        tr("Made by hermes-cost on {time}.", time=store.calendar.minute_of(store.calendar.now)),
    ]
    conclusion = closed_up(headline(question, total) if total.labels else nothing(question))
    content = [element("h1", text(conclusion)), element("div", cards, "cards"), element("footer", paragraphs(notes))]
    style = Path(__file__).with_name("page.css").read_text("utf-8")
    return element("style", style) + "\n" + element("div", content, "costs")


def page_of(question: Question) -> str:
    title = tr("Hermes costs")
    language = "en" if title.isascii() else "zh-CN"  # which picks the browser's font for Chinese characters
    head = f"{HEAD}\n{element('title', text(title))}"
    body = costs_of(question, beside_dashboard=True)
    return f'<!DOCTYPE html>\n<html lang="{language}">\n{head}\n{body}\n</html>\n'
