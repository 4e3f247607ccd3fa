"""The script's pricer as the sync would set it up, and the ledger's entries priced by it."""

from __future__ import annotations

import time

from ..sync_script import (
    EXIT_NO_DASHBOARD,
    QUARTER_HOUR,
    Dashboard,
    Failure,
    Ledger,
    NamedTuple,
    Options,
    Price,
    Pricer,
    Rule,
    Usage,
    digest,
    find_dashboard,
)
from .spending import Spend, day_of, label_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Iterator, Sequence

RATES = "CREATE TABLE IF NOT EXISTS cost_rates (model TEXT PRIMARY KEY, input, output, cache_read, cache_write)"
ENTRY = ", ".join(f"entries.{name}" for name in ("session", "file", "route", "first_at", "last_at", "late_bill"))
ENTRY += "".join(f", entries.{name}" for name in Usage._fields)


class PriceList(Dashboard):
    LOCK_WAIT = 0.3  # the copy in the ledger serves while CC Switch is busy


def listed_rates(options: Options) -> dict[str, tuple[int, ...]] | None:
    """CC Switch's price table, if it is at hand."""
    try:
        with PriceList(find_dashboard(options)[0], write=False) as dashboard:
            return dashboard.price_table()
    except Failure as failure:
        if options.cc_switch_db and failure.code == EXIT_NO_DASHBOARD:
            raise
        return None


class Entry(NamedTuple):
    session: int
    file: int
    route: int
    first_at: float
    last_at: float
    usage: Usage  # at Hermes' cost
    price: Price

    @property
    def spend(self) -> Spend:
        return Spend(self.usage._replace(cost_nano=self.price.cost), frozenset([label_of(self.price, self.route)]))


class Pricing:
    def __init__(
        self, ledger: Ledger, prices: tuple[list[Rule], Rule | None], rates: dict[str, tuple[int, ...]] | None
    ) -> None:
        self.ledger, self.routes = ledger, ledger.routes()
        self.days: dict[float, str] = {}
        ledger.query(RATES)
        if rates is not None and (mark := digest(rates)) != ledger.setting("cost_rates"):
            ledger.query("DELETE FROM cost_rates")
            ledger.insert("cost_rates", [(model, *rate) for model, rate in rates.items()])
            ledger.remember(cost_rates=mark)
        cost_source, (rules, fallback) = ledger.setting("cost_source", "auto"), prices
        self.pricer = Pricer(cost_source, prices, self.last_rates)
        plain = [[sorted(cell) if isinstance(cell, frozenset) else cell for cell in rule] for rule in rules]
        offsets = [time.localtime(moment).tm_gmtoff for moment in range(17 * 10**8, 20 * 10**8, 2 * 10**6)]
        self.fingerprint = digest(cost_source, plain, fallback, ledger.setting("cost_rates"), offsets)

    def last_rates(self) -> dict[str, tuple[int, ...]]:
        return {model: tuple(rates) for model, *rates in self.ledger.query("SELECT * FROM cost_rates")}

    def day(self, moment: float) -> str:
        quarter = moment // QUARTER_HOUR
        if quarter not in self.days:
            self.days[quarter] = day_of(moment)
        return self.days[quarter]

    def entries(self, rest: str, also: str = "NULL") -> Iterator[tuple[Entry, Sequence[Any]]]:
        """The entries that `rest` (joins and a WHERE clause) picks, each with the cells that `also` selects."""
        price, routes = self.pricer.price, self.routes
        for session, file, route, first_at, last_at, late_bill, *cells in self.ledger.stream(
            f"SELECT {ENTRY}, {also} FROM entries {rest}"
        ):
            usage = Usage._make(cells[:7])
            priced = price(routes[route], usage, first_at, late_bill)
            yield Entry(session, file, route, first_at, last_at, usage, priced), cells[7:]
