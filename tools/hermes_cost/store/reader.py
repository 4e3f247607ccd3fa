"""The ledger as the views see it: new growth booked, the summary up to date. CC Switch's dashboard is never written."""

from __future__ import annotations

from contextlib import contextmanager
from typing import Any, Callable, Iterator, Sequence, Tuple

from ..sync_script import (
    EXIT_USAGE,
    Accounts,
    Failure,
    Health,
    Ledger,
    Options,
    Profile,
    Route,
    Usage,
    open_accounts,
    tr,
)
from .calendar import TIME_DIMENSIONS, Calendar, chosen_calendar, hermes_calendar, month_of, week_of
from .gaps import Gap, follow_plans, gaps_where
from .routes import first_alike, providers_of, route_with_rates
from .scope import Scope, listed
from .spending import INCLUDED, Spending, source_in
from .summary import AMOUNTS, COUNTS, ENTRIES, Summary, teach_calendar

# The column that a dimension is made from, where that has another name.
COLUMN_OF = {
    "week": "day",
    "month": "day",
    "model": "route",
    "provider": "route",
    "task": "route",
    "profile": "file",
    "price_source": "label",
}
Group = Tuple[Tuple[Any, ...], Spending]  # its value in each dimension, and what it spent
LIST_OF_LABELS = "GROUP_CONCAT(DISTINCT label)"
DEAREST_FIRST = "SUM(cost_nano) DESC, SUM(input_tokens + output_tokens + cache_read_tokens + cache_write_tokens) DESC"


def spending_in(cells: Sequence[Any]) -> Spending:
    """From the cells that `Store.sums` selects."""
    *usage, failed, recorded, list_cost, saved, as_cost, labels = cells
    return Spending(Usage(*usage), frozenset(labels.split(",")), failed, recorded, list_cost, saved, as_cost)


def latencies_in(cell: str | None) -> tuple[int, ...]:
    return tuple(sorted(map(int, cell.split(",")))) if cell else ()


class Store:
    def __init__(self, accounts: Accounts, calendar: Calendar, summed_calendar: Calendar) -> None:
        self.accounts, self.ledger, self.pricer = accounts, accounts.ledger, accounts.pricer
        self.failures, self.cron_problems, self.homes = accounts.failures, accounts.cron_problems, accounts.homes
        self.routes = self.ledger.routes()
        self.provider_of = providers_of(self.routes)
        self.profile_of: dict[int, str] = dict(self.ledger.query("SELECT id, profile FROM files"))
        self.calendar = calendar
        self.days_are_summed = calendar is summed_calendar or calendar.fingerprint() == summed_calendar.fingerprint()
        self.confined = False
        self.as_route: Route | None = None
        self.known_health: Health | None = None
        with whole_or_not_at_all(self.ledger):
            Summary(self.ledger, self.pricer, self.routes, summed_calendar).bring_up_to_date()
            follow_plans(self.ledger)
        teach_calendar(self.ledger, calendar)
        for dimension in COLUMN_OF:
            self.ledger.db.create_function(f"{dimension}_in", 1, self.namer(dimension))

    def confine_to(self, files: frozenset[int]) -> None:
        """From now on, nothing tells of any other profile. Messages go too, since they name files."""
        self.confined = True
        self.profile_of = {file: profile for file, profile in self.profile_of.items() if file in files}
        self.homes = {file: home for file, home in self.homes.items() if file in files}
        self.failures, self.cron_problems = [], []
        used = self.ledger.query(f"SELECT DISTINCT route FROM cost_days WHERE file IN {listed(files)}")
        alike = first_alike(self.routes)  # which stands for a route in cost_sessions and in labels
        numbers = {route for (route,) in used} | {alike[route] for (route,) in used}
        self.routes = {number: route for number, route in self.routes.items() if number in numbers}
        self.provider_of = providers_of(self.routes)

    def visible(self, files: frozenset[int] | None) -> frozenset[int] | None:
        """Those of the files that may be shown. None stands for all."""
        if not self.confined:
            return files
        return frozenset(file for file in self.profile_of if files is None or file in files)

    def compare_with(self, model: str) -> None:
        """From now on, every Spending has the cost of its tokens at this model's rates."""
        route = route_with_rates(model, self.routes.values(), self.pricer, self.calendar.now)

        def as_cost(at: float, *counts: int) -> int:
            return self.pricer.list_price(route, Usage(*counts), at).cost

        self.ledger.db.create_function("as_cost", -1, as_cost)
        self.as_route = route

    def health(self) -> Health:
        if self.known_health is None:
            self.known_health = self.accounts.health()
        if not self.confined:
            return self.known_health
        sources = [source for source in self.known_health.sources if source.profile in self.profile_of.values()]
        return self.known_health._replace(sources=sources)

    def files_of(self, name: str) -> list[int]:
        exact = [file for file, profile in self.profile_of.items() if profile == name]
        files = exact or [file for file, profile in self.profile_of.items() if profile.lower() == name.lower()]
        if not files:
            names = ", ".join(sorted(set(self.profile_of.values()))) or "-"
            message = tr("There is no profile named {name}. The profiles are: {names}.", name=name[:80], names=names)
            raise Failure(EXIT_USAGE, message)
        return files

    def profiles_in(self, files: Sequence[int]) -> str:
        return ", ".join(sorted({self.profile_of[file] for file in files if file in self.profile_of}))

    def source_names(self) -> list[str]:
        sql = f"SELECT DISTINCT source FROM cost_days WHERE {all_of(self.filters(Scope()))}"
        return [source for (source,) in self.ledger.query(sql)]

    def provider_names(self, route: int) -> set[str]:
        """Each of these picks the route in a scope."""
        return {self.provider_of[route], self.routes[route].provider, self.routes[route].host}

    def routes_in(self, scope: Scope) -> frozenset[int] | None:
        if not scope.picks_routes:
            return None
        return frozenset(
            number
            for number, route in self.routes.items()
            if (scope.models is None or route.model in scope.models)
            and (scope.providers is None or scope.providers & self.provider_names(number))
            and (route.task or not scope.auxiliary)
        )

    def filters(self, scope: Scope) -> list[str]:
        """The scope, all but its time, as conditions in SQL."""
        allowed: dict[str, frozenset[int] | frozenset[str] | None] = {
            "file": self.visible(scope.files),
            "route": self.routes_in(scope),
            "source": scope.sources,
            "job": scope.jobs,
            "lead": scope.leads,
            "session": scope.sessions,
        }
        conditions = [f"{column} IN {listed(values)}" for column, values in allowed.items() if values is not None]
        return [*conditions, "job > ''"] if scope.scheduled else conditions

    def moment_filters(self, scope: Scope, column: str) -> list[str]:
        opens, closes = self.calendar.moments(scope.period) if scope.period else (None, None)
        starts = [f"{column} >= {moment}" for moment in (opens, scope.start) if moment]
        return starts + [f"{column} < {moment}" for moment in (closes, scope.end) if moment is not None]

    def table_for(self, scope: Scope, *dimensions: str) -> tuple[str, str]:
        """The smallest table that can tell these dimensions apart within the scope, and the condition to put on it."""
        picks_jobs = scope.jobs is not None or scope.scheduled
        by_session = picks_jobs or not {"job", "lead", "session"}.isdisjoint(dimensions)
        by_task = scope.auxiliary or not {"task", "route"}.isdisjoint(dimensions)
        by_moment = not self.days_are_summed or "hour" in dimensions or (scope.start, scope.end) != (None, None)
        if by_moment or (by_session and by_task) or scope.picks_sessions or self.as_route:
            return ENTRIES, self.entry_condition(scope)
        return "cost_sessions" if by_session else "cost_days", all_of(day_filters(scope) + self.filters(scope))

    def entry_condition(self, scope: Scope) -> str:
        return all_of(self.moment_filters(scope, "first_at") + self.filters(scope))

    @property
    def amounts(self) -> dict[str, str]:
        """The numbers of a Spending by name, as SQL on the table of `table_for`."""
        as_cost = f"as_cost(first_at, {COUNTS})" if self.as_route else "0"
        return {**{name: name for name in AMOUNTS}, "saved": f"list_nano * (label = '{INCLUDED}')", "as_cost": as_cost}

    @property
    def sums(self) -> str:
        """What to select from the table of `table_for`, for `spending_in`."""
        sums = ", ".join(f"SUM({amount}) AS {name}" for name, amount in self.amounts.items())
        return f"{sums}, {LIST_OF_LABELS} AS label"

    def namer(self, dimension: str) -> Callable[[Any], Any]:
        """What turns a cell of the dimension's column into its key."""
        namers: dict[str, Callable[[Any], Any]] = {
            "week": week_of,
            "month": month_of,
            "model": lambda route: self.routes[route].model,
            "provider": lambda route: self.provider_of[route],
            "task": lambda route: self.routes[route].task,
            "profile": lambda file: self.profile_of[file],
            "price_source": source_in,
        }
        return namers.get(dimension, lambda cell: cell)

    def groups(self, scope: Scope, dimensions: Sequence[str], latencies: bool = False) -> Iterator[Group]:
        """Every table's grouping: in order of time, where that is a dimension, and then the dearest first.

        The inner query adds up by column, so that Python names each sum only once. SQLite holds them, not we.
        """
        table, condition = self.table_for(scope, *dimensions)
        columns = [COLUMN_OF.get(dimension, dimension) for dimension in dimensions]
        keys = [f"key_{dimension}" for dimension in dimensions]
        cells = [f"{name}_in({COLUMN_OF[name]})" if name in COLUMN_OF else name for name in dimensions]
        named = ", ".join(f"{cell} AS {key}" for cell, key in zip(cells, keys))
        times = [key for key, dimension in zip(keys, dimensions) if dimension in TIME_DIMENSIONS]
        joined = "GROUP_CONCAT(latencies)" if latencies else "NULL"
        sql = f"""
            SELECT {joined}, {", ".join(keys)}, {", ".join(f"SUM({name})" for name in self.amounts)}, {LIST_OF_LABELS}
            FROM (SELECT {joined} AS latencies, {named}, {self.sums} FROM {table}
                WHERE {condition} GROUP BY {", ".join(columns)})
            GROUP BY {", ".join(keys)} ORDER BY {", ".join([*times, DEAREST_FIRST, *keys])}"""
        for milliseconds, *found in self.ledger.stream(sql):
            spending = spending_in(found[len(keys) :])
            if latencies:
                spending = spending._replace(latencies=latencies_in(milliseconds))
            yield tuple(found[: len(keys)]), spending

    def spending_by(self, scope: Scope, *dimensions: str, latencies: bool = False) -> dict[Any, Spending]:
        """What was spent under each key: the value of the one dimension, or a tuple of those of several."""
        groups = self.groups(scope, dimensions, latencies)
        if len(dimensions) == 1:
            return {value: spending for (value,), spending in groups}
        return dict(groups)

    def total(self, scope: Scope, latencies: bool = False) -> Spending:
        table, condition = self.table_for(scope)
        joined = "GROUP_CONCAT(latencies)" if latencies else "NULL"
        ((milliseconds, *cells),) = self.ledger.query(f"SELECT {joined}, {self.sums} FROM {table} WHERE {condition}")
        total = Spending() if cells[0] is None else spending_in(cells)
        return total._replace(latencies=latencies_in(milliseconds)) if latencies else total

    def gaps(self, scope: Scope) -> list[Gap]:
        """Why the dashboard shows other figures for the scope. They are kept by whole days, and for no session."""
        other_days = scope.period and not self.days_are_summed
        if other_days or scope.picks_sessions or (scope.start, scope.end) != (None, None):
            return []
        return gaps_where(self.ledger, all_of(day_filters(scope) + self.filters(scope)))


def all_of(conditions: Sequence[str]) -> str:
    return " AND ".join(conditions) or "1"


def day_filters(scope: Scope) -> list[str]:
    if not scope.period:
        return []
    if scope.period.running:
        return [f"day >= '{scope.period.since}'"]
    return [f"day BETWEEN '{scope.period.since}' AND '{scope.period.until}'"]


@contextmanager
def whole_or_not_at_all(ledger: Ledger) -> Iterator[None]:
    """What was booked is committed whatever becomes of the view, and half an update must not go with it."""
    ledger.query("SAVEPOINT summary")
    try:
        yield
    except BaseException:
        if ledger.db.in_transaction:
            ledger.query("ROLLBACK TO summary")
        raise
    ledger.query("RELEASE summary")


@contextmanager
def open_store(options: Options, also: Sequence[Profile] = (), timezone: str = "") -> Iterator[Store]:
    """`also` has the profile that a plugin runs in. The summary keeps the days of the main profile's zone."""
    chosen = chosen_calendar(timezone) if timezone else None
    with open_accounts(options, also=list(also)) as accounts:
        profiles = sorted(accounts.homes.values(), key=lambda profile: profile.name != "default")
        main = [profile.home for profile in profiles[:1]]
        usual = hermes_calendar(main)
        if also and not chosen:
            chosen = hermes_calendar([also[0].home, *main])
        yield Store(accounts, chosen or usual, usual)
