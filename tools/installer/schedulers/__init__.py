"""Chooses a scheduler, and looks for our schedule in all of them."""

from __future__ import annotations

import shutil
import sys
from pathlib import Path
from typing import NamedTuple

from hermes_usage_sync import EXIT_USAGE, Failure, tr

from ..hermes import current_profile, named_profile
from ..hermes_jobs import homes_to_search
from ..record import ScheduleRecord, schedule_path
from ..system import NoProgram
from .base import Found, Scheduler
from .cron import Cron
from .hermes_cron import HermesCron
from .launchd import Launchd
from .schtasks import TaskScheduler
from .systemd import Systemd, manager_answers

SYSTEM_SCHEDULERS = {scheduler.name: scheduler for scheduler in (TaskScheduler(), Launchd(), Systemd(), Cron())}
VIA = ("auto", *SYSTEM_SCHEDULERS, HermesCron.name)


class Survey(NamedTuple):
    found: dict[Scheduler, list[Found]]
    problems: list[str]
    notes: list[str]


def usual_via() -> str:
    if sys.platform == "win32":
        return TaskScheduler.name
    if sys.platform == "darwin":
        return Launchd.name
    if manager_answers():
        return Systemd.name
    if shutil.which(HermesCron.program) and not shutil.which(Cron.program):  # as in a container
        return HermesCron.name
    return Cron.name


def choose(via: str | None, profile: str | None, earlier: ScheduleRecord | None) -> Scheduler:
    """With no `via`, the schedule stays where it is."""
    if via is None and earlier and earlier.via in VIA:
        via = earlier.via
        if profile is None and earlier.hermes_home and Path(earlier.hermes_home).is_dir():
            return HermesCron(Path(earlier.hermes_home))
    if via is None or via == "auto":
        via = usual_via()
    if via == HermesCron.name:
        chosen = current_profile() if profile is None else named_profile(profile)
        return HermesCron(Path(chosen.home))
    if profile is not None:
        raise Failure(EXIT_USAGE, tr("--profile needs --via hermes. Every schedule syncs all the profiles."))
    return SYSTEM_SCHEDULERS[via]


def survey(record: ScheduleRecord | None, but: Scheduler | None = None) -> Survey:
    """A scheduler that cannot be read is a problem only if the schedule was put there."""
    result = Survey({}, [], [])
    homes = homes_to_search(record.hermes_home if record else None)
    for scheduler in (*SYSTEM_SCHEDULERS.values(), *map(HermesCron, homes)):
        if but and scheduler.is_at(but.name, but.hermes_home):
            continue
        try:
            found = scheduler.find()
        except Failure as failure:
            if record and scheduler.is_at(record.via, record.hermes_home):
                remedy = tr("If {via} is gone for good, delete\n  {path}", via=record.via, path=schedule_path())
                result.problems.append(f"{failure}\n{remedy}")
            elif not isinstance(failure, NoProgram):
                result.notes.append(str(failure))
            continue
        if found:
            result.found[scheduler] = found
    return result
