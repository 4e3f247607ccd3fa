"""Keeps exactly one schedule across all the schedulers, shows it, and removes it."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import sys
import time
from typing import NamedTuple

from hermes_usage_sync import EXIT_ATTENTION, EXIT_USAGE, EXIT_WRITE, Failure, say, schedule_health, state_folder

from .cron import Cron
from .hermes import profile_home
from .hermes_cron import HermesCron, hermes_crons
from .job import Job
from .launchd import Launchd
from .record import Record, encode_record, read_record, record_path
from .scheduler import Found, Scheduler
from .schtasks import TaskScheduler
from .system import tell, tentative_file, write_file
from .systemd import Systemd, manager_answers

SYSTEM_SCHEDULERS = {scheduler.name: scheduler for scheduler in (TaskScheduler(), Launchd(), Systemd(), Cron())}
VIA = ("auto", *SYSTEM_SCHEDULERS, HermesCron.name)


class Survey(NamedTuple):
    found: dict[Scheduler, list[Found]]
    problems: list[str]
    notes: list[str]


def choose(via: str, profile: str | None) -> Scheduler:
    if via == HermesCron.name:
        return HermesCron(profile_home(profile).resolve())
    if profile is not None:
        raise Failure(EXIT_USAGE, "--profile needs --via hermes. Every schedule syncs all the profiles.")
    if via == "auto":
        native = {"win32": TaskScheduler.name, "darwin": Launchd.name}.get(sys.platform)
        via = native or (Systemd.name if manager_answers() else Cron.name)
    return SYSTEM_SCHEDULERS[via]


def hermes_home(scheduler: Scheduler) -> str | None:
    return str(scheduler.home) if isinstance(scheduler, HermesCron) else None


def survey(record: Record | None, but: Scheduler | None = None) -> Survey:
    """Look in every scheduler. One that cannot be read is a problem only if the schedule was put there."""
    result = Survey({}, [], [])
    for scheduler in (*SYSTEM_SCHEDULERS.values(), *hermes_crons(record.hermes_home if record else None)):
        place = (scheduler.name, hermes_home(scheduler))
        if but and place == (but.name, hermes_home(but)):
            continue
        try:
            found = scheduler.find()
        except Failure as failure:
            recorded = record and place == (record.via, record.hermes_home)
            (result.problems if recorded else result.notes).append(str(failure))
            continue
        if found:
            result.found[scheduler] = found
    return result


def remove_all(surveyed: Survey, dry_run: bool) -> list[str]:
    """Returns what stood in the way; one scheduler's failure does not stop the others."""
    problems = list(surveyed.problems)
    for scheduler, found in surveyed.found.items():
        try:
            if not dry_run:
                scheduler.remove()
        except Failure as failure:
            problems.append(str(failure))
            continue
        for one in found:
            tell(f"{'Would remove' if dry_run else 'Removed'} the schedule via {scheduler.name}: {one.where}")
    report("Note", surveyed.notes)
    return problems


def report(label: str, messages: list[str]) -> None:
    for message in messages:
        tell(f"{label}: {message}")


def interval(every: int) -> str:
    return "every minute" if every == 1 else f"every {every:,} minutes"


def schedule(job: Job, scheduler: Scheduler, dry_run: bool) -> int:
    definitions = scheduler.definitions(job)
    others = survey(read_record(), but=scheduler)
    if dry_run:
        tell(f"Would schedule the sync {interval(job.every)} via {scheduler.name}. Nothing was changed.")
        remove_all(others, dry_run)
        for definition in definitions:
            for line in ("", f"--- {definition.where}", *definition.text.splitlines()):
                say(line.expandtabs(2))
        return 0
    if not shutil.which(scheduler.program):
        message = f"Cannot schedule via {scheduler.name}: there is no `{scheduler.program}` on PATH."
        raise Failure(EXIT_WRITE, f"{message} Install it, or choose another scheduler with --via.")
    record = Record(job.every, int(time.time()), scheduler.name, job.command, hermes_home(scheduler))
    with tentative_file(record_path(), encode_record(record)):
        scheduler.install(job)
    tell(f"Scheduled the sync {interval(job.every)} via {scheduler.name}: {definitions[-1].where}")
    tell(scheduler.when_it_runs())
    problems = remove_all(others, dry_run)
    report("Problem", [f"An earlier schedule may still run. {problem}" for problem in problems])
    return EXIT_ATTENTION if problems else 0


def uninstall(dry_run: bool) -> int:
    surveyed = survey(read_record())
    if not surveyed.found and not surveyed.problems:
        tell("Nothing is scheduled.")
    problems = remove_all(surveyed, dry_run)
    if problems:
        raise Failure(EXIT_WRITE, "\n".join(["The schedule may still run.", *problems]))
    # Version 1.0's task leaves a log and no record; without one, its silence would look like a fault.
    if not dry_run and (surveyed.found or os.path.exists(record_path())):
        write_file(record_path(), encode_record(None))
    if surveyed.found:
        tell(f"The dashboard's rows stay, and so does the ledger in {state_folder()}")
    return 0


def faults(record: Record | None, surveyed: Survey) -> list[str]:
    found = [one for several in surveyed.found.values() for one in several]
    problems = list(surveyed.problems)
    if record and not found and not problems:
        problems.append(f"The schedule is gone from {record.via}. Run `schedule` to put it back, or `uninstall`.")
    if len(found) > 1:
        problems.append(f"There are {len(found)} schedules. Run `schedule` to leave one.")
    if any(not one.active for one in found):
        problems.append("A schedule is switched off. Run `schedule` to switch it on, or `uninstall`.")
    if record and found:
        # Hermes brings its own Python.
        files = record.command[1:2] if record.via == HermesCron.name else record.command[:2]
        missing = [path for path in files if not os.path.exists(path)]
        problems += [f"The schedule runs {path}, which is gone. Run `schedule` again." for path in missing]
    return problems


def status() -> int:
    record = read_record()
    surveyed = survey(record)
    for scheduler, found in surveyed.found.items():
        how_often = f" {interval(record.every)}" if record and record.via == scheduler.name else ""
        for one in found:
            tell(f"Scheduled{how_often} via {scheduler.name}: {one.where}")
        tell(scheduler.when_it_runs())
    if not surveyed.found:
        tell("No schedule was found." if record else "Nothing is scheduled. Run `schedule` to start.")
    elif record:
        join = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
        say(f"Command: {join(record.command)}")
    summary, complaints = schedule_health()
    tell(summary)
    problems = [*faults(record, surveyed), *complaints]
    report("Problem", problems)
    report("Note", surveyed.notes)
    return EXIT_ATTENTION if problems else 0
