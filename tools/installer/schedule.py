"""Keeps exactly one schedule across all the schedulers, shows it, and removes it."""

from __future__ import annotations

import os
import shutil
import time
from contextlib import suppress
from typing import NamedTuple

from hermes_usage_sync import EXIT_ATTENTION, EXIT_WRITE, Failure, counted, state_folder, tr

from . import alerts, health, kept_copy
from .job import BOOK, STATE_VARIABLE, Job, Settings, make_job, recorded_settings, renewed_settings, seeing, settings_in
from .record import NO_SCHEDULE, ScheduleRecord, encoded, read_schedule, schedule_path
from .schedulers import Survey, choose, survey
from .schedulers.base import Scheduler
from .schedulers.schtasks import sync_arguments_of_task
from .system import show_file, tell, tell_notes, tell_problems, tentative_file, typed, write_file

USUAL_INTERVAL = 15


class Wishes(NamedTuple):
    """The command line. None means "as before"."""

    every: int | None
    via: str | None
    profile: str | None
    arguments: list[str] | None


def state_variables() -> dict[str, str]:
    """Names the schedule's state folder. The records are in there, so only its scheduler can tell which it is."""
    for scheduler in survey(None).found:
        with suppress(Failure, OSError, ValueError):
            folder = settings_in(scheduler.installed_words()).variables.get(STATE_VARIABLE, "")
            if folder and os.path.isfile(os.path.join(folder, schedule_path().name)):
                return {STATE_VARIABLE: folder}
    return {}


def earlier_record() -> ScheduleRecord | None:
    """Also where this shell names a new state folder."""
    with seeing(state_variables()):
        return read_schedule()


def prepare(wishes: Wishes) -> tuple[Job, Scheduler]:
    """Refuses what cannot be scheduled, and changes nothing."""
    earlier = earlier_record()
    every = wishes.every or (earlier.every if earlier else USUAL_INTERVAL)
    job = make_job(every, renewed_settings(recorded_settings(earlier), wishes.arguments))
    scheduler = choose(wishes.via, wishes.profile, earlier)
    scheduler.definitions(job)
    return job, scheduler


def heading(every: int, via: str, settings: Settings, dry_run: bool) -> str:
    values = {"interval": counted(every, "minute"), "via": via}
    if BOOK in settings.arguments and dry_run:
        return tr("Would schedule the booking alone, every {interval} via {via}:", **values)
    if BOOK in settings.arguments:
        return tr("Scheduled the booking alone, every {interval} via {via}:", **values)
    if dry_run:
        return tr("Would schedule the sync every {interval} via {via}:", **values)
    return tr("Scheduled every {interval} via {via}:", **values)


def forgotten_arguments(job: Job) -> list[str]:
    """Those of a Windows task that we have no record of, such as version 1.0's."""
    if job.settings.arguments or read_schedule():
        return []
    arguments = sync_arguments_of_task()
    if not arguments:
        return []
    note = tr(
        "The earlier schedule had arguments for the sync. To keep them, run this again with\n  {arguments}",
        arguments=arguments,
    )
    return [note]


def remove_all(surveyed: Survey, dry_run: bool) -> list[str]:
    """Returns what stood in the way; one scheduler's failure does not stop the others."""
    problems = list(surveyed.problems)
    for scheduler, found in surveyed.found.items():
        places = "\n  ".join(one.where for one in found)
        if dry_run:
            tell(tr("Would remove the schedule via {via}:\n  {where}", via=scheduler.name, where=places))
            continue
        try:
            scheduler.remove()
            tell(tr("Removed the schedule via {via}:\n  {where}", via=scheduler.name, where=places))
        except Failure as failure:
            problems.append(str(failure))
    tell_notes(surveyed.notes)
    return problems


def register(job: Job, scheduler: Scheduler) -> None:
    if not shutil.which(scheduler.program):
        message = tr(
            "Cannot schedule via {via}: there is no `{program}` on PATH. "
            "Install it, or choose another scheduler with --via.",
            via=scheduler.name,
            program=scheduler.program,
        )
        raise Failure(EXIT_WRITE, message)
    python = scheduler.python(job)
    record = ScheduleRecord(job.every, int(time.time()), scheduler.name, python, job.words, scheduler.hermes_home)
    with kept_copy.tentative(), tentative_file(schedule_path(), encoded(record)):
        scheduler.install(job)
    alerts.follow_the_schedule()


def replace_with(job: Job, scheduler: Scheduler, dry_run: bool) -> int:
    """Makes the new schedule first, and then removes the others."""
    others, forgotten = survey(read_schedule(), but=scheduler), forgotten_arguments(job)
    if not dry_run:
        register(job, scheduler)
    tell(heading(job.every, scheduler.name, job.settings, dry_run))
    tell(f"  {scheduler.definitions(job)[-1].where}")
    if job.settings.arguments:
        tell(tr("The sync's arguments:\n  {arguments}", arguments=typed(job.settings.arguments)))
    tell(scheduler.when_it_runs())
    tell_notes(forgotten)
    problems = remove_all(others, dry_run)
    tell_problems([tr("An earlier schedule may still run. {reason}", reason=problem) for problem in problems])
    return EXIT_ATTENTION if problems and not dry_run else 0


def install(wishes: Wishes, dry_run: bool) -> int:
    job, scheduler = prepare(wishes)
    code = replace_with(job, scheduler, dry_run)
    if dry_run:
        for definition in scheduler.definitions(job):
            show_file(definition.where, definition.text)
    else:
        tell_notes(health.obstacles(job.settings))
    return code


def uninstall(dry_run: bool) -> int:
    surveyed = survey(read_schedule())
    if not surveyed.found and not surveyed.problems:
        tell(tr("Nothing is scheduled."))
    problems = remove_all(surveyed, dry_run)
    if problems:
        tell_problems([tr("The schedule may still run. {reason}", reason=problem) for problem in problems])
        return EXIT_WRITE
    # Version 1.0's task leaves a log and no record; without one, its silence would look like a fault.
    if not dry_run and (surveyed.found or schedule_path().exists()):
        write_file(schedule_path(), NO_SCHEDULE)
    if surveyed.found:
        tell(tr("The dashboard's rows stay, and so does the ledger in\n  {path}", path=state_folder()))
    return 0


def faults(record: ScheduleRecord | None, surveyed: Survey) -> list[str]:
    found = [one for several in surveyed.found.values() for one in several]
    problems = list(surveyed.problems)
    if record and not found and not problems:
        gone = tr("The schedule is gone from {via}. Run `schedule` to put it back, or `uninstall`.", via=record.via)
        problems.append(gone)
    if len(found) > 1:
        problems.append(tr("There are {count} schedules. Run `schedule` to leave one.", count=len(found)))
    if any(not one.active for one in found):
        problems.append(tr("A schedule is switched off. Run `schedule` to switch it on, or `uninstall`."))
    if record and found:
        for path in (record.python, record.command[0]):
            if path and not os.path.exists(path):
                problems.append(tr("The schedule runs a file that is gone. Run `schedule` again.\n  {path}", path=path))
    return problems + [error for scheduler in surveyed.found for error in scheduler.errors()]


def tell_found(record: ScheduleRecord | None, surveyed: Survey) -> None:
    for scheduler, found in surveyed.found.items():
        if record and record.via == scheduler.name:
            tell(heading(record.every, scheduler.name, recorded_settings(record), dry_run=False))
        else:
            tell(tr("Scheduled via {via}:", via=scheduler.name))
        for one in found:
            tell(f"  {one.where}")
        tell(scheduler.when_it_runs())
    if record and surveyed.found:
        tell(tr("Command:\n  {command}", command=typed([record.python or "python", *record.command])))
    elif record:
        tell(tr("No schedule was found."))
    elif not surveyed.found:
        tell(tr("Nothing is scheduled. Run `setup` to start."))


def status() -> int:
    record = read_schedule()
    surveyed = survey(record)
    tell_found(record, surveyed)
    checked = health.check(recorded_settings(record), scheduled=bool(surveyed.found))
    tell(tr("Last run: {run}", run=checked.last_run))
    problems = [*faults(record, surveyed), *checked.problems]
    tell_problems(problems)
    tell_notes([*surveyed.notes, *checked.notes, *kept_copy.notes()])
    if record and surveyed.found and not kept_copy.exists():
        tell_notes([tr("The schedule stops if its download is moved. Run `setup` to give it a copy of its own.")])
    return EXIT_ATTENTION if problems else 0
