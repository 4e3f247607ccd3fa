"""Keeps exactly one schedule across all the schedulers, shows it, and removes it."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from hermes_usage_sync import (
    EXIT_ATTENTION,
    EXIT_USAGE,
    EXIT_WRITE,
    Failure,
    Options,
    find_dashboard,
    find_profiles,
    no_hermes,
    real_path,
    say,
    schedule_health,
    state_folder,
)

from .cron import Cron
from .hermes import current_profile, named_profile
from .hermes_cron import HermesCron, hermes_crons
from .job import Job
from .launchd import Launchd
from .record import Record, encode_record, read_record, record_path
from .scheduler import Found, Scheduler
from .schtasks import TaskScheduler, sync_arguments_of_task
from .system import NoProgram, report, tell, tentative_file, write_file
from .systemd import Systemd, manager_answers

SYSTEM_SCHEDULERS = {scheduler.name: scheduler for scheduler in (TaskScheduler(), Launchd(), Systemd(), Cron())}
VIA = ("auto", *SYSTEM_SCHEDULERS, HermesCron.name)


class Survey(NamedTuple):
    found: dict[Scheduler, list[Found]]
    problems: list[str]
    notes: list[str]


def choose(via: str, profile: str | None) -> Scheduler:
    if via == HermesCron.name:
        return HermesCron(Path((current_profile() if profile is None else named_profile(profile)).home))
    if profile is not None:
        raise Failure(EXIT_USAGE, "--profile needs --via hermes. Every schedule syncs all the profiles.")
    if via == "auto":
        native = {"win32": TaskScheduler.name, "darwin": Launchd.name}.get(sys.platform)
        via = native or (Systemd.name if manager_answers() else Cron.name)
    return SYSTEM_SCHEDULERS[via]


def hermes_home(scheduler: Scheduler) -> str | None:
    return str(scheduler.home) if isinstance(scheduler, HermesCron) else None


def is_at(scheduler: Scheduler, via: str, home: str | None) -> bool:
    own = hermes_home(scheduler)
    return scheduler.name == via and (own and real_path(own)) == (home and real_path(home))


def survey(record: Record | None, but: Scheduler | None = None) -> Survey:
    """Look in every scheduler. One that cannot be read is a problem only if the schedule was put there."""
    result = Survey({}, [], [])
    for scheduler in (*SYSTEM_SCHEDULERS.values(), *hermes_crons(record.hermes_home if record else None)):
        if but and is_at(scheduler, but.name, hermes_home(but)):
            continue
        try:
            found = scheduler.find()
        except Failure as failure:
            if record and is_at(scheduler, record.via, record.hermes_home):
                result.problems.append(f"{failure}\nIf {record.via} is gone for good, delete\n  {record_path()}")
            elif not isinstance(failure, NoProgram):
                result.notes.append(str(failure))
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
            tell(f"{'Would remove' if dry_run else 'Removed'} the schedule via {scheduler.name}:\n  {one.where}")
    report("Note", surveyed.notes)
    return problems


def obstacles(options: Options) -> list[str]:
    """What would make the first run fail. It may be gone by then, so the schedule is made anyway."""
    found = [] if options.remotes or options.imports or find_profiles(options) else [str(no_hermes())]
    try:
        find_dashboard(options)
    except Failure as failure:
        found.append(str(failure))
    return [f"The runs will fail for now. {obstacle}" for obstacle in found]


def typed(words: list[str]) -> str:
    return subprocess.list2cmdline(words) if sys.platform == "win32" else shlex.join(words)


def dropped_arguments(previous: Record | None, job: Job) -> list[str]:
    if "--" in job.arguments:
        return []
    command = previous.command if previous else []
    arguments = typed(command[command.index("--") :]) if "--" in command else sync_arguments_of_task()
    if not arguments:
        return []
    return [f"The earlier schedule had arguments for the sync. To keep them, run this again with\n  {arguments}"]


def interval(every: int) -> str:
    return "every minute" if every == 1 else f"every {every:,} minutes"


def install(job: Job, scheduler: Scheduler, dry_run: bool) -> int:
    definitions = scheduler.definitions(job)
    previous = read_record()
    others, dropped = survey(previous, but=scheduler), dropped_arguments(previous, job)
    if dry_run:
        tell(f"Would schedule the sync {interval(job.every)} via {scheduler.name}. Nothing was changed.")
        report("Note", dropped)
        remove_all(others, dry_run)
        for definition in definitions:
            for line in ("", f"--- {definition.where}", *definition.text.splitlines()):
                say(line.expandtabs(2))
        return 0
    if not shutil.which(scheduler.program):
        message = f"Cannot schedule via {scheduler.name}: there is no `{scheduler.program}` on PATH."
        raise Failure(EXIT_WRITE, f"{message} Install it, or choose another scheduler with --via.")
    command = [job.script, *job.arguments]
    record = Record(job.every, int(time.time()), scheduler.name, scheduler.python(job), command, hermes_home(scheduler))
    with tentative_file(record_path(), encode_record(record)):
        scheduler.install(job)
    tell(f"Scheduled the sync {interval(job.every)} via {scheduler.name}:\n  {definitions[-1].where}")
    tell(scheduler.when_it_runs())
    report("Note", [*dropped, *obstacles(job.sync_options)])
    problems = remove_all(others, dry_run)
    report("Problem", [f"An earlier schedule may still run. {problem}" for problem in problems])
    return EXIT_ATTENTION if problems else 0


def uninstall(dry_run: bool) -> int:
    surveyed = survey(read_record())
    if not surveyed.found and not surveyed.problems:
        tell("Nothing is scheduled.")
    problems = remove_all(surveyed, dry_run)
    if problems:
        report("Problem", [f"The schedule may still run. {problem}" for problem in problems])
        return EXIT_WRITE
    # Version 1.0's task leaves a log and no record; without one, its silence would look like a fault.
    if not dry_run and (surveyed.found or os.path.exists(record_path())):
        write_file(record_path(), encode_record(None))
    if surveyed.found:
        tell(f"The dashboard's rows stay, and so does the ledger in\n  {state_folder()}")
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
        missing = [path for path in (record.python, record.command[0]) if path and not os.path.exists(path)]
        problems += [f"The schedule runs a file that is gone. Run `schedule` again.\n  {path}" for path in missing]
    return problems


def status() -> int:
    record = read_record()
    surveyed = survey(record)
    for scheduler, found in surveyed.found.items():
        how_often = f" {interval(record.every)}" if record and record.via == scheduler.name else ""
        for one in found:
            tell(f"Scheduled{how_often} via {scheduler.name}:\n  {one.where}")
        tell(scheduler.when_it_runs())
    if not surveyed.found:
        tell("No schedule was found." if record else "Nothing is scheduled. Run `schedule` to start.")
    elif record:
        tell(f"Command:\n  {typed([record.python or 'python', *record.command])}")
    summary, complaints = schedule_health()
    tell(f"Last run: {summary}")
    problems = [*faults(record, surveyed), *complaints]
    report("Problem", problems)
    report("Note", surveyed.notes)
    return EXIT_ATTENTION if problems else 0
