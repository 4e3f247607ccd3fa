"""A report as JSON or CSV."""

from __future__ import annotations

from ..store.spending import FIRST_DAY, USER_PRICED, Spend, Window, usd
from ..sync_script import DOLLAR, Usage, printable
from .money import Currency
from .report import Report, Row

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

COUNTS = Usage._fields[:6]


def spend_fields(spend: Spend, currency: Currency) -> dict[str, Any]:
    fields: dict[str, Any] = dict(zip(COUNTS, spend.usage), cost_usd=spend.cost / DOLLAR)
    if currency.code != "USD":
        fields[f"cost_{currency.code.lower()}"] = usd(currency.convert(spend.cost))
    fields["labels"] = spend.kinds
    fields["rate_dates"] = [date for date in spend.details(USER_PRICED) if date[:1].isdecimal()]
    return fields


def plain(value: Any, currency: Currency) -> Any:
    """Turns rows and spends into objects, and each field in nano-dollars into one in dollars."""
    if isinstance(value, Row):
        return {"key": value.key, **spend_fields(value.spend, currency), **plain(value.facts, currency)}
    if isinstance(value, Spend):
        return spend_fields(value, currency)
    if not isinstance(value, dict):
        return [plain(part, currency) for part in value] if isinstance(value, (list, tuple)) else value
    fields = {}
    for name, part in value.items():
        if name.endswith("_nano"):
            fields[name[:-4] + "usd"] = usd(part)
        else:
            fields[name] = plain(part, currency) if isinstance(part, (dict, list, tuple)) else part
    return fields


def as_json(document: dict[str, Any]) -> bytes:
    """ASCII, so that any console and any pipe leaves it whole."""
    import json

    return json.dumps(document).encode() + b"\n"


def document_of(report: Report, window: Window, currency: Currency, unpriced: list[str]) -> dict[str, Any]:
    document = {
        "rows": report.rows,
        "total": report.total,
        **report.more,
        "since": None if window.since == FIRST_DAY else str(window.since),
        "until": str(window.last),
        "currency": currency.code,
        "rate": currency.rate,
        "unpriced_models": unpriced,
        "notes": report.notes,
    }
    return dict(plain(document, currency))


def is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def cell_of(value: object) -> str:
    """An apostrophe keeps Excel from running a name as a formula, or from rounding an id such as 12e345."""
    if isinstance(value, list):
        value = len(value) if value and isinstance(value[0], dict) else " ".join(value)
    if isinstance(value, float):
        return f"{value:.9f}".rstrip("0").rstrip(".")
    if not isinstance(value, str):
        return "" if value is None else str(value)
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(tuple("=+-@\uff1d\uff0b\uff0d\uff20")) or is_number(text) else text


def as_csv(report: Report, currency: Currency) -> bytes:
    """With the byte order mark by which Excel tells UTF-8."""
    import csv
    import io

    rows, out = plain(report.rows, currency), io.StringIO()
    names = list(rows[0] if rows else plain(Row("", Spend()), currency))
    csv.writer(out).writerows([names, *([cell_of(row.get(name)) for name in names] for row in rows)])
    return out.getvalue().encode("utf-8-sig")
