"""Keeps exactly one Hermes job that runs `hermes-cost alerts`, shows it, and removes it."""

from __future__ import annotations

import os
import sys
import time
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from hermes_usage_sync import EXIT_ATTENTION, EXIT_USAGE, EXIT_WRITE, Failure, tr

from . import kept_copy
from .hermes import current_profile, has_home_channel, named_profile
from .hermes_jobs import HermesJob, ScriptJobs, homes_to_search
from .job import launcher, recorded_settings, renewed_locations
from .record import AlertsRecord, alerts_path, encoded, read_alerts, read_schedule
from .system import delete_file, run, show_file, tell, tell_notes, tell_problems, tentative_file, write_file

NAME = "hermes-cost-alerts"
EVERY = 15
HOME_CHANNEL = "origin"  # for a job that no chat made, Hermes takes the first platform that has a home channel
OVERDUE_SECONDS = 3600
NO_LIMITS = ("", "off")
LANGUAGE_VARIABLE = "HERMES_USAGE_SYNC_LANG"


class Wishes(NamedTuple):
    """The command line. None means "as before"."""

    profile: str | None
    deliver: str | None
    daily: str | None
    monthly: str | None
    pause_runaways: bool


class Survey(NamedTuple):
    found: list[tuple[ScriptJobs, HermesJob]]
    problems: list[str]


def survey(record: AlertsRecord | None) -> Survey:
    """A profile whose jobs cannot be read is a problem only if the job was put there."""
    result = Survey([], [])
    for home in homes_to_search(record.hermes_home if record else None):
        jobs = ScriptJobs(home, NAME)
        try:
            result.found.extend((jobs, job) for job in jobs.find())
        except Failure as failure:
            if record and Path(record.hermes_home) == home:
                result.problems.append(str(failure))
    return result


def renewed(earlier: AlertsRecord | None, wishes: Wishes) -> AlertsRecord:
    """Pausing is never carried over: it stops people's jobs, so it has to be asked for each time."""
    earlier = earlier or AlertsRecord("", HOME_CHANNEL, "", "", pause_runaways=False)
    if wishes.profile is not None:
        home = named_profile(wishes.profile).home
    elif os.path.isdir(earlier.hermes_home):
        home = earlier.hermes_home
    else:
        home = current_profile().home
    return AlertsRecord(
        home,
        (wishes.deliver or "").strip() or earlier.deliver,
        wishes.daily or earlier.daily,
        wishes.monthly or earlier.monthly,
        wishes.pause_runaways,
    )


def view_arguments(record: AlertsRecord) -> list[str]:
    arguments = ["alerts"]
    if record.daily:
        arguments.append(f"--daily={record.daily}")
    if record.monthly:
        arguments.append(f"--monthly={record.monthly}")
    if record.pause_runaways:
        arguments.append("--pause-runaways")
    return arguments


def refuse_wrong_limits(record: AlertsRecord) -> None:
    """The view judges them. With --version it stops there, and uses up no alert."""
    view = [sys.executable, str(kept_copy.TOOLS / "hermes_cost"), *view_arguments(record), "--version"]
    result = run(view, variables={"PYTHONIOENCODING": "utf-8"})
    if result.code:
        raise Failure(EXIT_USAGE, result.said("utf-8"))


def script_of(record: AlertsRecord) -> str:
    """It finds the ledger that the schedule writes."""
    scheduled = recorded_settings(read_schedule())
    variables = {**renewed_locations(scheduled.variables), "HERMES_HOME": record.hermes_home}
    if os.environ.get(LANGUAGE_VARIABLE):
        variables[LANGUAGE_VARIABLE] = os.environ[LANGUAGE_VARIABLE]
    words = [*kept_copy.words_to_run("installer/alerts_job.py"), *view_arguments(record), *scheduled.place_arguments()]
    return launcher(words, variables)


def delivery_notes(home: str, deliver: str) -> list[str]:
    """Hermes takes a job that has nowhere to deliver, and may then drop its output without a word."""
    platform = "" if deliver in (HOME_CHANNEL, "all") else deliver
    names_its_chats = ":" in deliver or "," in deliver
    if deliver == "local" or names_its_chats or has_home_channel(home, platform):
        return []
    return [tr("No home channel was found, and without one no alert arrives. Send /sethome in the chat that you want.")]


def describe(record: AlertsRecord, deliver: str) -> None:
    if deliver == HOME_CHANNEL:
        tell(tr("They go to that profile's home channel. --deliver names another chat."))
    elif deliver == "local":
        tell(tr("They are only saved, in that profile's cron/output folder. --deliver names a chat."))
    else:
        tell(tr("They go to {target}.", target=deliver))
    if record.daily not in NO_LIMITS:
        tell(tr("A day's limit is {amount}.", amount=record.daily))
    if record.monthly not in NO_LIMITS:
        tell(tr("A month's limit is {amount}.", amount=record.monthly))
    if record.pause_runaways:
        tell(tr("A cron job that runs away is paused."))
    else:
        tell(tr("No cron job is paused; --pause-runaways would do that."))
    tell(tr("It runs while that profile's gateway does; see `hermes cron status`."))
    tell_notes(delivery_notes(record.hermes_home, deliver))


def remove_all(surveyed: Survey, dry_run: bool) -> list[str]:
    """Returns what stood in the way."""
    problems = list(surveyed.problems)
    for jobs, job in surveyed.found:
        if dry_run:
            tell(tr("Would remove the alerts:\n  {where}", where=jobs.where(job)))
            continue
        try:
            jobs.remove()
            tell(tr("Removed the alerts:\n  {where}", where=jobs.where(job)))
        except Failure as failure:
            problems.append(str(failure))
    return problems


def install(wishes: Wishes, dry_run: bool) -> int:
    earlier = read_alerts()
    record = renewed(earlier, wishes)
    refuse_wrong_limits(record)
    jobs, surveyed = ScriptJobs(Path(record.hermes_home), NAME), survey(earlier)
    elsewhere = [(other, job) for other, job in surveyed.found if not other.home.samefile(jobs.home)]
    if dry_run:
        tell(tr("Would look for alerts every {every} minutes, with a job in\n  {path}", every=EVERY, path=jobs.home))
    else:
        with kept_copy.tentative(), tentative_file(alerts_path(), encoded(record)):
            job = jobs.install(script_of(record), EVERY, record.deliver)
        tell(tr("Alerts are looked for every {every} minutes:\n  {where}", every=EVERY, where=jobs.where(job)))
    describe(record, record.deliver)
    problems = remove_all(surveyed._replace(found=elsewhere), dry_run)
    tell_problems(problems)
    if dry_run:
        show_file(str(jobs.script), script_of(record))
    return EXIT_ATTENTION if problems else 0


def follow_the_schedule() -> None:
    """A new schedule may use another ledger, and the alerts must watch that one."""
    record = read_alerts()
    if not record:
        return
    script = ScriptJobs(Path(record.hermes_home), NAME).script
    if script.is_file():
        write_file(script, script_of(record).encode())


def is_overdue(job: HermesJob) -> bool:
    try:
        return time.time() - datetime.fromisoformat(job.due).timestamp() > OVERDUE_SECONDS
    except ValueError:
        return False


def faults_of(job: HermesJob) -> list[str]:
    if not job.active:
        return [tr("The alerts' job is switched off. Run `alerts` to switch it on, or `uninstall alerts`.")]
    faults = []
    if is_overdue(job):
        faults.append(tr("The alerts' job is over an hour late. Start that profile's gateway."))
    if job.failed:
        faults.append(tr("The alerts' job failed on its last run. `hermes cron list` has the reason."))
    if job.undelivered:
        faults.append(tr("Hermes could not deliver the last alert. Run `alerts` with another --deliver."))
    return faults


def status() -> int:
    record = read_alerts()
    surveyed = survey(record)
    problems = list(surveyed.problems)
    for jobs, job in surveyed.found:
        tell(tr("Alerts are looked for every {every} minutes:\n  {where}", every=job.every, where=jobs.where(job)))
        if record:
            describe(record, job.deliver)
        problems += faults_of(job)
    if len(surveyed.found) > 1:
        problems.append(tr("Several jobs send the alerts. Run `alerts` to leave one."))
    if not surveyed.found and not problems:
        if record:
            problems.append(tr("The alerts' job is gone. Run `alerts` to put it back, or `uninstall alerts`."))
        else:
            tell(tr("No alerts are sent. Run `alerts` to start."))
    tell_problems(problems)
    return EXIT_ATTENTION if problems else 0


def uninstall(dry_run: bool) -> int:
    surveyed = survey(read_alerts())
    if not surveyed.found and not surveyed.problems:
        tell(tr("There is no job for alerts."))
    problems = remove_all(surveyed, dry_run)
    if problems:
        tell_problems(problems)
        return EXIT_WRITE
    if not dry_run:
        delete_file(alerts_path())
    return 0
