"""Priced usage, the part of the ledger that a view looks at, and the calendar."""

from __future__ import annotations

import time
from datetime import date, timedelta

from ..sync_script import DOLLAR, NOTHING, NamedTuple, Price, Usage, total_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable, Iterable, TypeVar

    Key = TypeVar("Key")
    Merged = TypeVar("Merged")

ESTIMATED, INCLUDED, USER_PRICED, UNPRICED = "estimated", "included", "user-priced", "unpriced"
FIRST_DAY, LAST_DAY = date(1970, 1, 1), date(2999, 12, 31)


def label_of(price: Price, route: int) -> str:
    """How a cost was arrived at. After a colon comes the date of the user's rate, or the route that has no price."""
    if price.source in ("user", "fallback"):
        return f"{USER_PRICED}:{price.date if price.source == 'user' else 'fallback'}"
    return {"included": INCLUDED, "unpriced": f"{UNPRICED}:{route}"}.get(price.source, ESTIMATED)


class Spend(NamedTuple):
    usage: Usage = NOTHING
    labels: frozenset[str] = frozenset()

    @property
    def cost(self) -> int:
        return self.usage.cost_nano

    @property
    def calls(self) -> int:
        return self.usage.calls

    @property
    def tokens(self) -> int:
        return sum(self.usage.tokens)

    @property
    def cached(self) -> int:
        return self.usage.cache_read_tokens + self.usage.cache_write_tokens

    @property
    def prompt(self) -> int:
        """All the input, fresh or cached."""
        return self.usage.input_tokens + self.cached

    @property
    def hit_rate(self) -> float | None:
        return self.usage.cache_read_tokens / self.prompt if self.prompt else None

    @property
    def per_million(self) -> int | None:
        return self.cost * 10**6 // self.tokens if self.tokens else None

    @property
    def kinds(self) -> list[str]:
        return sorted({label.partition(":")[0] for label in self.labels})

    def details(self, kind: str) -> list[str]:
        return sorted(label.partition(":")[2] for label in self.labels if label.startswith(kind + ":"))

    def without(self, other: Spend) -> Spend:
        return Spend(self.usage.minus(other.usage), self.labels)


def added(spends: Iterable[Spend]) -> Spend:
    parts = list(spends)
    if len(parts) == 1:
        return parts[0]
    return Spend(total_of([spend.usage for spend in parts]), frozenset().union(*(spend.labels for spend in parts)))


def merged(spends: dict[Key, Spend], key_of: Callable[[Key], Merged]) -> dict[Merged, Spend]:
    groups: dict[Merged, list[Spend]] = {}
    for key, spend in spends.items():
        groups.setdefault(key_of(key), []).append(spend)
    return {key: added(group) for key, group in groups.items()}


def usd(nano: int | None) -> float | None:
    return None if nano is None else nano / DOLLAR


def day_of(moment: float) -> str:
    return time.strftime("%Y-%m-%d", time.localtime(moment))


def minute_of(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(moment))


def iso_time(moment: float) -> str:
    text = time.strftime("%Y-%m-%dT%H:%M:%S", time.localtime(moment))
    hours, minutes = divmod(abs(offset := time.localtime(moment).tm_gmtoff) // 60, 60)
    return f"{text}{'-' if offset < 0 else '+'}{hours:02}:{minutes:02}"


class Window(NamedTuple):
    """Local calendar days, both ends included."""

    since: date = FIRST_DAY
    until: date = LAST_DAY

    @property
    def last(self) -> date:
        return max(date.today(), self.since) if self.until == LAST_DAY else self.until

    @property
    def length(self) -> int:
        return (self.last - self.since).days + 1

    @property
    def before(self) -> Window:
        return Window(self.since - timedelta(self.length), self.since - timedelta(1))

    @property
    def moments(self) -> tuple[float, float]:
        """When it opens and when it closes. Windows cannot convert every date, and no usage lies that far out."""
        days = (min(max(day, date(1971, 1, 1)), date(2200, 1, 1)) for day in (self.since, self.until + timedelta(1)))
        opens, closes = (time.mktime(day.timetuple()) for day in days)
        return opens if self.since > FIRST_DAY else 0, closes

    def holds(self, day: str) -> bool:
        return str(self.since) <= day <= str(self.until)

    def __str__(self) -> str:
        if self.since == FIRST_DAY:
            return "in all" if self.until == LAST_DAY else f"up to {self.until}"
        if self.until == LAST_DAY and self.since <= date.today():
            return "today" if self.length == 1 else f"in the last {self.length:,} days"
        return f"on {self.since}" if self.length == 1 else f"from {self.since} to {self.until}"


def last_days(count: int, until: date = LAST_DAY) -> Window:
    last = date.today() if until == LAST_DAY else until
    return Window(max(FIRST_DAY, last - timedelta(count - 1)), until)


def listed(numbers: Iterable[int]) -> str:
    return f"({', '.join(map(str, numbers))})"


class Scope(NamedTuple):
    """A window, and the ledger's ids of the files and routes that pass the filters. None lets all pass."""

    window: Window = Window()
    files: frozenset[int] | None = None
    routes: frozenset[int] | None = None

    def during(self, window: Window) -> Scope:
        return Scope(window, self.files, self.routes)

    @property
    def sql(self) -> str:
        """A condition on `day`, `file` and `route`. It holds no text of the user's."""
        parts = [f"day >= '{self.window.since}'"] if self.window.since != FIRST_DAY else []
        parts += [f"day <= '{self.window.until}'"] if self.window.until != LAST_DAY else []
        filters = (("file", self.files), ("route", self.routes))
        return " AND ".join(parts + [f"{name} IN {listed(ids)}" for name, ids in filters if ids is not None]) or "1"
