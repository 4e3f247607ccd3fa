"""Usage at our prices, and how to add it up."""

from __future__ import annotations

import math
from itertools import chain
from typing import Callable, Iterable, Mapping, NamedTuple, TypeVar

from ..sync_script import NOTHING, Price, Usage, total_of

Key = TypeVar("Key")
MergedKey = TypeVar("MergedKey")

# The kinds of cost that a reader is told apart. Every other source of a price gives an estimate.
ESTIMATED, INCLUDED, USER_PRICED, UNPRICED = "estimated", "included", "user-priced", "unpriced"
KINDS = {"user": USER_PRICED, "fallback": USER_PRICED, "included": INCLUDED, "unpriced": UNPRICED}
FAILED = "failed"  # the label of an attempt that failed, and so has no price


def label_of(price: Price, route: int) -> str:
    """The source of a price. After a colon comes the date of the user's rule, or the route that has no price."""
    if price.source == "user":
        return f"user:{price.date}"
    if price.source == UNPRICED:
        return f"{UNPRICED}:{route}"
    return price.source


def source_in(label: str) -> str:
    return label.partition(":")[0]


class Spending(NamedTuple):
    usage: Usage = NOTHING  # with our cost in place of Hermes'
    labels: frozenset[str] = frozenset()
    failed_attempts: int = 0
    recorded: int = 0  # calls that a log tells of one by one
    list_cost: int = 0  # at rates alone; where none are known, the cost
    saved: int = 0  # the list cost of the calls that were included
    as_cost: int = 0  # at the rates of the model in --as
    latencies: tuple[int, ...] | None = None  # of the recorded calls, rising, where they were asked for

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
    def failed(self) -> int | None:
        """Only logs tell of failures. Where there were calls and no log has any of them, nothing is known."""
        if self.calls and not (self.recorded or self.failed_attempts):
            return None
        return self.failed_attempts

    @property
    def price_sources(self) -> set[str]:
        return {source_in(label) for label in self.labels} - {FAILED}

    @property
    def kinds(self) -> list[str]:
        return sorted({KINDS.get(source, ESTIMATED) for source in self.price_sources})

    def details(self, source: str) -> list[str]:
        """What the labels of this source have after their colon."""
        return sorted(label.partition(":")[2] for label in self.labels if label.startswith(source + ":"))

    def latency(self, part: float) -> int | None:
        """The milliseconds within which this part of the recorded calls was answered."""
        if not self.latencies:
            return None
        return self.latencies[math.ceil(part * len(self.latencies)) - 1]

    def without(self, other: Spending) -> Spending:
        return Spending(
            self.usage.minus(other.usage),
            self.labels,
            self.failed_attempts - other.failed_attempts,
            self.recorded - other.recorded,
            self.list_cost - other.list_cost,
            self.saved - other.saved,
            self.as_cost - other.as_cost,
        )


def added(spendings: Iterable[Spending]) -> Spending:
    parts = list(spendings)
    if len(parts) == 1:
        return parts[0]
    latencies = [part.latencies for part in parts if part.latencies is not None]
    return Spending(
        total_of([part.usage for part in parts]),
        frozenset().union(*(part.labels for part in parts)),
        sum(part.failed_attempts for part in parts),
        sum(part.recorded for part in parts),
        sum(part.list_cost for part in parts),
        sum(part.saved for part in parts),
        sum(part.as_cost for part in parts),
        tuple(sorted(chain(*latencies))) if latencies else None,
    )


def merged(spendings: Mapping[Key, Spending], key_of: Callable[[Key], MergedKey]) -> dict[MergedKey, Spending]:
    groups: dict[MergedKey, list[Spending]] = {}
    for key, spending in spendings.items():
        groups.setdefault(key_of(key), []).append(spending)
    return {key: added(group) for key, group in groups.items()}
