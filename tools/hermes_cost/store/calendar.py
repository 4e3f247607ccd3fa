"""Days and hours in the user's time zone."""

from __future__ import annotations

import os
import sys
import time
from contextlib import suppress
from datetime import date, datetime, timedelta, timezone, tzinfo
from typing import NamedTuple, Sequence

from ..sync_script import EXIT_USAGE, Failure, config_value, digest, tr

FIRST_DAY, LAST_DAY = date(1970, 1, 1), date(2999, 12, 31)
# Windows cannot convert every date, and no usage lies further out than these.
FIRST_CONVERTED, LAST_CONVERTED = date(1971, 1, 1), date(2200, 1, 1)
SAMPLE_MOMENTS = range(17 * 10**8, 20 * 10**8, 2 * 10**6)  # every 23 days from 2023 to 2033
TIME_DIMENSIONS = ("hour", "day", "week", "month")
QUARTER_HOUR = 900  # every zone's hours begin on one


class Period(NamedTuple):
    """Whole days, both ends included."""

    since: date
    until: date
    running: bool = False  # it ends today, and so also takes what a clock that is ahead has dated later

    @property
    def length(self) -> int:
        return (self.until - self.since).days + 1

    @property
    def before(self) -> Period:
        return Period(self.since - timedelta(self.length), self.since - timedelta(1))

    def holds(self, day: str) -> bool:
        return day >= str(self.since) and (self.running or day <= str(self.until))

    def days(self) -> list[str]:
        return [str(self.since + timedelta(later)) for later in range(self.length)]


class Calendar:
    def __init__(self, zone: tzinfo | None = None, note: str = "") -> None:
        """No zone means the system's. The note says why that stands in for the one that was asked for."""
        self.zone, self.note = zone, note
        self.now = time.time()
        self.today = self.local(self.now).date()
        self.hours: dict[float, str] = {}

    def fingerprint(self) -> int:
        """Equal for two calendars whose days begin at the same moments."""
        return digest(str(self.zone), [self.local(moment).isoformat() for moment in SAMPLE_MOMENTS])

    def local(self, moment: float) -> datetime:
        return datetime.fromtimestamp(moment, timezone.utc).astimezone(self.zone)

    def hour_of(self, moment: float) -> str:
        """SQL calls this for each entry, so the answers are kept."""
        quarter = moment // QUARTER_HOUR
        if quarter not in self.hours:
            self.hours[quarter] = self.local(moment).strftime("%Y-%m-%d %H:00")
        return self.hours[quarter]

    def day_of(self, moment: float) -> str:
        return self.hour_of(moment)[:10]

    def minute_of(self, moment: float) -> str:
        return self.local(moment).strftime("%Y-%m-%d %H:%M")

    def iso(self, moment: float) -> str:
        return self.local(moment).isoformat(timespec="seconds")

    def midnight(self, day: date) -> float:
        day = min(max(day, FIRST_CONVERTED), LAST_CONVERTED)
        return datetime(day.year, day.month, day.day, tzinfo=self.zone).timestamp()

    def moments(self, period: Period) -> tuple[float, float]:
        """When the period opens and when it closes."""
        opens = self.midnight(period.since) if period.since > FIRST_DAY else 0
        closes = self.midnight(LAST_DAY if period.running else period.until + timedelta(1))
        return opens, closes

    def last_days(self, count: int) -> Period:
        return Period(max(FIRST_DAY, self.today - timedelta(count - 1)), self.today, running=True)


def week_of(day: str) -> str:
    """Its Monday."""
    found = date.fromisoformat(day)
    return str(found - timedelta(found.weekday()))


def month_of(day: str) -> str:
    return day[:7]


def zone_named(name: str) -> tzinfo | None:
    if name.upper() == "UTC":
        return timezone.utc
    if sys.version_info >= (3, 9):
        from zoneinfo import ZoneInfo

        try:
            return ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            pass
    return None


def calendar_in(name: str) -> Calendar:
    if not name:
        return Calendar()
    zone = zone_named(name)
    if zone:
        return Calendar(zone)
    note = tr("Days follow the system's time zone, because this Python does not know {zone}.", zone=name[:80])
    return Calendar(note=note)


def chosen_calendar(name: str) -> Calendar:
    """For --timezone. A Python that knows other zones but not this one was given a wrong name."""
    calendar = calendar_in(name)
    if not calendar.zone and zone_named("Asia/Shanghai"):
        message = tr("There is no time zone {zone}. Give a name such as Asia/Shanghai or UTC.", zone=name[:80])
        raise Failure(EXIT_USAGE, message)
    return calendar


def hermes_calendar(homes: Sequence[str]) -> Calendar:
    """In the zone of Hermes' variable, or else of the first of these profiles that sets one."""
    name = os.environ.get("HERMES_TIMEZONE", "").strip()
    for home in homes:
        with suppress(Failure):  # one profile that cannot be read must not hide the others
            name = name or config_value(home, "timezone")
    return calendar_in(name)
