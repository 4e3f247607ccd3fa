"""A report as JSON or CSV, a row at a time, so that the whole history is never in memory."""

from __future__ import annotations

import csv
import json
from functools import partial
from itertools import chain
from tempfile import SpooledTemporaryFile
from typing import IO, Any, Iterator

from ..store.calendar import FIRST_DAY
from ..store.spending import Spending
from ..sync_script import DOLLAR, Usage, printable
from ..views.question import Question
from ..views.sentences import unpriced_models
from .report import Line, Report

COUNTS = Usage._fields[:6]
CHUNK = 2**20  # bytes; longer output waits in a temporary file
FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


def money_fields(question: Question, name: str, nano: int | None) -> dict[str, float | None]:
    """In dollars, and in the shown currency."""
    currency = question.currency
    fields = {f"{name}_usd": None if nano is None else nano / DOLLAR}
    if currency.code != "USD":
        fields[f"{name}_{currency.code.lower()}"] = None if nano is None else currency.convert(nano) / DOLLAR
    return fields


def spending_fields(question: Question, spending: Spending) -> dict[str, Any]:
    fields: dict[str, Any] = dict(zip(COUNTS, spending.usage))
    fields.update(money_fields(question, "cost", spending.cost))
    fields["labels"] = spending.kinds
    fields["rate_dates"] = [date for date in spending.details("user") if date]
    return fields


def later_fields(question: Question, spending: Spending) -> dict[str, Any]:
    """These come last in a row, so that a spreadsheet finds the others in the columns where they always were."""
    fields: dict[str, Any] = {"failed": spending.failed, **money_fields(question, "list_cost", spending.list_cost)}
    if question.request.as_model:
        fields.update(money_fields(question, "as_cost", spending.as_cost))
    if spending.latencies is not None:
        fields.update(latency_p50_ms=spending.latency(0.5), latency_p95_ms=spending.latency(0.95))
    return fields


def plain(question: Question, value: Any) -> Any:
    """Turns lines and spendings into objects, and each field in nano-dollars into one in dollars."""
    if isinstance(value, Line):
        spending, facts = value.spending, plain(question, value.facts)
        return {"key": value.key, **spending_fields(question, spending), **facts, **later_fields(question, spending)}
    if isinstance(value, Spending):
        return {**spending_fields(question, value), **later_fields(question, value)}
    if isinstance(value, (list, tuple)):
        return [plain(question, part) for part in value]
    if not isinstance(value, dict):
        return value
    fields = {}
    for name, part in value.items():
        if name.endswith("_nano"):
            fields.update(money_fields(question, name[: -len("_nano")], part))
        else:
            fields[name] = plain(question, part)
    return fields


def document_of(question: Question, report: Report) -> dict[str, Any]:
    """All but the rows."""
    store, period = question.store, question.scope.period
    document = {
        "total": report.total,
        **report.more,
        "since": str(period.since) if period and period.since != FIRST_DAY else None,
        "until": str(period.until if period else store.calendar.today),
        "currency": question.currency.code,
        "rate": question.currency.rate,
        "unpriced_models": unpriced_models(store, report.total),
        "notes": report.notes,
    }
    if store.failures:
        document["error"] = "\n".join(map(str, store.failures))
        document["code"] = max(failure.code for failure in store.failures)
    return dict(plain(question, document))


def write_json(question: Question, report: Report, file: IO[str]) -> None:
    """ASCII, so that any console and any pipe leaves it whole."""
    file.write('{"rows": [')
    for place, line in enumerate(report.lines):
        if place:
            file.write(", ")
        file.write(json.dumps(plain(question, line)))
    rest = json.dumps(document_of(question, report))[len("{") :]
    file.write(f"], {rest}\n")


def is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def cell_of(value: object) -> object:
    """An apostrophe keeps Excel from running a name as a formula, or from rounding an id such as 12e345."""
    if isinstance(value, list):
        value = len(value) if value and isinstance(value[0], dict) else " ".join(value)
    if isinstance(value, float):
        return f"{value:.9f}".rstrip("0").rstrip(".")
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(FORMULA_STARTS) or is_number(text) else text


def columns_of(question: Question, row: dict[str, Any]) -> list[str]:
    """Costs in the shown currency come last, all but the main one, so that they push no other column aside."""
    suffix = f"_{question.currency.code.lower()}"
    if question.currency.code == "USD":
        return list(row)
    converted = [name for name in row if name.endswith(suffix) and name != f"cost{suffix}"]
    return [name for name in row if name not in converted] + converted


def write_csv(question: Question, report: Report, file: IO[str]) -> None:
    """With the byte order mark by which Excel tells UTF-8."""
    rows = (plain(question, line) for line in report.lines)
    first = next(rows, None)
    names = columns_of(question, first or plain(question, Line("", Spending())))
    file.write("\ufeff")
    writer = csv.writer(file)
    writer.writerow(names)
    if first:
        writer.writerows([cell_of(row.get(name)) for name in names] for row in chain([first], rows))


def chunks_of(file: IO[str]) -> Iterator[str]:
    with file:
        file.seek(0)
        yield from iter(partial(file.read, CHUNK), "")


def data_of(question: Question, report: Report) -> Iterator[str]:
    """The JSON or CSV that the request asks for. It can still be read after the store is closed."""
    file = SpooledTemporaryFile(CHUNK, "w+", encoding="utf-8", newline="")  # noqa: SIM115
    write = write_csv if question.request.csv else write_json
    write(question, report, file)
    return chunks_of(file)
