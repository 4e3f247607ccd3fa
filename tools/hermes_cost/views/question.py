"""A request, with its names, dates and currency looked up in the store. Every view takes one."""

from __future__ import annotations

from datetime import date, timedelta
from fnmatch import fnmatchcase
from typing import Iterable, NamedTuple, Sequence

from ..render.money import Currency
from ..request import REVIEW_DAYS, Request, mistake
from ..store.calendar import FIRST_DAY, Calendar, Period
from ..store.reader import Store
from ..store.scope import Scope
from ..sync_script import text_of, tr

USUAL_DAYS = 30
TIMELESS_VIEWS = ("session", "now", "alerts")


class Question(NamedTuple):
    store: Store
    request: Request
    scope: Scope
    currency: Currency

    def about(self, view: str, argument: str = "") -> Question:
        """The same days and filters, for another view."""
        return self._replace(request=self.request._replace(view=view, argument=argument, by=()))

    def within(self, scope: Scope) -> Question:
        return self._replace(scope=scope)


def question_for(store: Store, request: Request) -> Question:
    if request.as_model:
        store.compare_with(text_of(request.as_model))
    return Question(store, request, scope_of(store, request), currency_of(store, request))


def currency_of(store: Store, request: Request) -> Currency:
    prices = store.pricer.prices
    code = request.currency or prices.show
    if code == "USD":
        if request.rate not in (None, 1):
            raise mistake(tr("--rate needs a --currency other than USD, such as CNY."))
        return Currency()
    rate = request.rate or prices.currencies.get(code)
    if not rate:
        raise mistake(tr("--currency needs --rate: how much of it a dollar buys, such as --rate 7.1."))
    return Currency(code, rate)


def scope_of(store: Store, request: Request) -> Scope:
    scope = Scope(period_of(store.calendar, request))
    if request.profiles:
        scope = scope._replace(files=frozenset(file for name in request.profiles for file in store.files_of(name)))
    if request.models:
        scope = scope._replace(models=matching({route.model for route in store.routes.values()}, request.models))
    if request.providers:
        names = {name for route in store.routes for name in store.provider_names(route) if name}
        scope = scope._replace(providers=matching(names, request.providers))
    if request.sources:
        scope = scope._replace(sources=matching(store.source_names(), request.sources))
    if request.jobs:
        scope = scope._replace(jobs=frozenset(job_named(store, scope.files, job).id for job in request.jobs))
    return scope


def matching(names: Iterable[str], patterns: Sequence[str]) -> frozenset[str]:
    return frozenset(name for name in names if any(matches(name, pattern) for pattern in patterns))


def matches(name: str, pattern: str) -> bool:
    """In any letter case, with or without `vendor/`. Only * and ? are wildcards, since `[1m]` is a part of names."""
    name, pattern = name.lower(), pattern.lower().replace("[", "[[]")
    return fnmatchcase(name, pattern) or fnmatchcase(name.rpartition("/")[2], pattern)


def date_of(calendar: Calendar, day: date | int) -> date:
    return day if isinstance(day, date) else calendar.today - timedelta(day)


def days_of(request: Request) -> int | None:
    """How many days a request without --since reaches back. None is all the way."""
    if request.days or request.all:
        return request.days
    if request.view == "review":
        return REVIEW_DAYS[request.argument.lower() or "week"]
    if request.view == "budget":
        return 1
    return None if request.dated or request.view in TIMELESS_VIEWS else USUAL_DAYS


def period_of(calendar: Calendar, request: Request) -> Period | None:
    running = request.until is None
    until = date_of(calendar, request.until or 0)
    if request.since is not None:
        since = date_of(calendar, request.since)
        if since > until and not running:
            raise mistake(tr("--since must not be after --until."))
        return Period(since, max(since, until), running)
    days = days_of(request)
    if days:
        return Period(max(FIRST_DAY, until - timedelta(days - 1)), until, running)
    return None if running else Period(FIRST_DAY, until)


class Job(NamedTuple):
    id: str
    name: str


def job_named(store: Store, files: frozenset[int] | None, wanted: str) -> Job:
    """By its id or name, or failing that by how one of them begins, or by any part of one."""
    from ..store.jobs import job_names

    jobs = [Job(*job) for job in sorted(job_names(store, files).items())]
    text = text_of(wanted).casefold()
    found = (
        [job for job in jobs if job.id == wanted]
        or [job for job in jobs if text in (job.id.casefold(), job.name.casefold())]
        or [job for job in jobs if job.id.casefold().startswith(text) or job.name.casefold().startswith(text)]
        or [job for job in jobs if text in job.id.casefold() or text in job.name.casefold()]
    )
    if not found:
        raise mistake(tr("There is no cron job {name}. The view `cron --all` lists the jobs.", name=wanted[:80]))
    if len(found) > 1:
        some = ", ".join(f"{job.id} ({job.name})" for job in found[:5])
        message = tr(
            "{count} cron jobs match {name}. Give the id of one, such as {some}.",
            count=f"{len(found):,}",
            name=wanted[:80],
            some=some,
        )
        raise mistake(message)
    return found[0]
