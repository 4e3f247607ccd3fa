"""The ledger as the views see it: new growth booked, sums up to date. CC Switch's dashboard is never written."""

from __future__ import annotations

import os

from ..request import Request, mistake
from ..sync_script import (
    EXIT_NO_HERMES,
    Bookkeeper,
    Failure,
    Ledger,
    Profile,
    Usage,
    combined,
    digest,
    fetch_exports,
    find_ledger,
    find_profiles,
    hermes_homes,
    no_hermes,
    read_prices,
    real_path,
    text_of,
)
from .cron_history import CronRecords
from .lineage import Lineage
from .pricing import Entry, Pricing, listed_rates
from .running_totals import Sums
from .spending import Scope, Spend, Window, added, listed, merged

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Iterator, Sequence

SPEND = ", ".join(f"SUM({name})" for name in Usage._fields) + ", GROUP_CONCAT(DISTINCT label)"


def spend_in(cells: Sequence[Any]) -> Spend:
    """From the cells that SPEND selects."""
    return Spend(Usage._make(cells[:7]), frozenset(filter(None, (cells[7] or "").split(","))))


def is_model(model: str, wanted: str) -> bool:
    """By its whole name, by the name without its vendor, or by a pattern."""
    names, wanted = (model.lower(), model.lower().rpartition("/")[2]), wanted.lower()
    if wanted in names or not ("*" in wanted or "?" in wanted):
        return wanted in names
    from fnmatch import fnmatchcase

    return any(fnmatchcase(name, wanted) for name in names)


class Books:
    """Holds the ledger's lock from entering to leaving. While a sync has it, this works on a copy in memory."""

    def __init__(self, request: Request, host: Profile | None = None) -> None:
        """`host` is the profile that the plugin runs in, wherever that is."""
        self.request, path = request, find_ledger(request)
        prices, rates = read_prices(path), listed_rates(request)
        self.homes = profiles = find_profiles(request)
        if not request.hermes_dbs:
            homes = [*profiles, *hermes_homes(), *([host] if host else [])]
            self.homes = list({real_path(profile.path): profile for profile in reversed(homes)}.values())
            if host and host in self.homes and host not in profiles and os.path.isfile(host.path):
                profiles = [*profiles, host]
        if not (os.path.exists(path) or self.homes or request.imports or request.remotes):
            raise no_hermes()
        for profile in profiles if request.hermes_dbs else ():
            if not os.path.exists(profile.path):
                raise Failure(EXIT_NO_HERMES, f"There is no Hermes database at {profile.path}. Check --hermes-db.")
        exports = fetch_exports(request)
        self.ledger = Ledger(path, save=True, wait=False)
        try:
            keeper = Bookkeeper(self.ledger)
            keeper.book(profiles, exports)
            self.failures = keeper.failures
            if self.failures and not self.ledger.last_id("entries"):
                raise combined(self.failures)
            self.pricing, self.lineage = Pricing(self.ledger, prices, rates), Lineage(self.ledger)
            Sums(self.ledger, self.pricing, self.lineage).bring_up_to_date()
            self.take_in_cron()
        except BaseException:
            self.ledger.db.close()
            raise
        self.routes, self.query = self.pricing.routes, self.ledger.query

    def __enter__(self) -> Books:
        return self

    def __exit__(self, *error: object) -> None:
        with self.ledger:
            self.ledger.commit()  # what was booked is right, whatever became of the view

    def take_in_cron(self) -> None:
        """A profile that only runs scripts may have no database. A negative number stands in for its file."""
        ledger = self.ledger
        ledger.query("CREATE TABLE IF NOT EXISTS cost_homes (file INTEGER PRIMARY KEY, profile TEXT)")
        self.profile_of: dict[int, str] = dict(
            ledger.query("SELECT id, profile FROM files UNION SELECT * FROM cost_homes")
        )
        files = dict(ledger.query("SELECT path, id FROM files WHERE host = ''"))
        self.local: dict[int, Profile] = {}
        for profile in self.homes:
            file = files.get(text_of(real_path(profile.path)), -digest(profile.name))
            if file not in self.profile_of:
                ledger.insert("cost_homes", [(file, profile.name)])
                self.profile_of[file] = profile.name
            self.local[file] = profile
        records = CronRecords(ledger)
        records.collect({file: profile.home for file, profile in self.local.items()})
        self.cron_problems = records.problems

    def files_of(self, name: str) -> list[int]:
        exact = [file for file, profile in self.profile_of.items() if profile == name]
        files = exact or [file for file, profile in self.profile_of.items() if profile.lower() == name.lower()]
        if not files:
            names = ", ".join(sorted(set(self.profile_of.values()))) or "none"
            raise mistake(f"There is no profile named {name}. The profiles are: {names}")
        return files

    def scope(self) -> Scope:
        profiles, models = self.request.profiles, self.request.models
        files = frozenset(file for name in profiles for file in self.files_of(name))
        routes = frozenset(n for n, route in self.routes.items() if any(is_model(route.model, m) for m in models))
        return Scope(self.request.window, files if profiles else None, routes if models else None)

    def sums(self, by: str, scope: Scope, where: str = "1", table: str = "cost_days") -> dict[Any, Spend]:
        """What was spent under each value of `by`, which may list several columns."""
        found = self.query(f"SELECT {by}, {SPEND} FROM {table} WHERE {scope.sql} AND {where} GROUP BY {by}")
        return {cells[:-8] if "," in by else cells[0]: spend_in(cells[-8:]) for cells in found}

    def total(self, scope: Scope) -> Spend:
        cells = self.query(f"SELECT {SPEND} FROM cost_days WHERE {scope.sql}")[0]
        return Spend() if cells[0] is None else spend_in(cells)

    def by_model(self, scope: Scope) -> dict[str, Spend]:
        return merged(self.sums("route", scope), lambda route: self.routes[route].model)

    def by_profile(self, scope: Scope) -> dict[str, Spend]:
        return merged(self.sums("file", scope), self.profile_of.__getitem__)

    def auxiliary(self, scope: Scope) -> Scope:
        routes = frozenset(number for number, route in self.routes.items() if route.task)
        return scope._replace(routes=routes if scope.routes is None else routes & scope.routes)

    def entries(self, sessions: Sequence[int], scope: Scope, since: float = 0) -> Iterator[Entry]:
        opens, closes = scope.window.moments
        where = f"{scope.during(Window()).sql} AND first_at >= {opens} AND first_at < {closes} AND last_at >= {since}"
        return (entry for entry, _ in self.pricing.entries(f"WHERE session IN {listed(sessions)} AND {where}"))

    def names_of(self, sessions: Sequence[int]) -> dict[int, str]:
        return dict(self.query(f"SELECT id, name FROM sessions WHERE id IN {listed(sessions)}"))

    def profiles_in(self, files: str) -> str:
        """Takes ids as GROUP_CONCAT lists them."""
        return ", ".join(sorted({self.profile_of.get(int(file), "") for file in files.split(",") if file}))


def spent_in(entries: Sequence[Entry]) -> Spend:
    return added(entry.spend for entry in entries)
