"""`setup`: the first sync, then the schedule and the plugin, and where to look."""

from __future__ import annotations

from hermes_usage_sync import (
    EXIT_BAD_HERMES,
    EXIT_NO_DASHBOARD,
    EXIT_USAGE,
    Failure,
    Outcome,
    command_for,
    parse_arguments,
    perform,
    tr,
)

from . import plugin, schedule
from .hermes import profiles
from .job import BOOK, CC_SWITCH_VARIABLES, Job, Settings, seeing
from .system import each_of, tell, tell_problems


def with_arguments(job: Job, arguments: list[str]) -> Job:
    return job._replace(settings=job.settings._replace(arguments=arguments))


def names_cc_switch(settings: Settings) -> bool:
    return "--cc-switch-db" in settings.arguments or any(name in settings.variables for name in CC_SWITCH_VARIABLES)


def sync_once(job: Job, dry_run: bool) -> Outcome:
    return perform(parse_arguments([*job.settings.arguments, *(["--dry-run"] if dry_run else [])]))


def first_sync(job: Job, dry_run: bool) -> tuple[Job, int]:
    """Returns the job that suits this machine, and an exit code. Raises what a schedule would only repeat."""
    outcome = sync_once(job, dry_run)
    if outcome.code == EXIT_NO_DASHBOARD and not names_cc_switch(job.settings):
        tell(tr("There is no CC Switch here, so usage is only booked, for the cost views."))
        job = with_arguments(job, [*job.settings.arguments, BOOK])
        outcome = sync_once(job, dry_run)
    if outcome.lines:
        tell("\n".join(outcome.lines))
    if outcome.code == EXIT_BAD_HERMES:  # the other profiles deserve their schedule
        tell_problems([outcome.document["error"]])
    elif outcome.code:
        remedy = tr("No schedule was made or changed. Put that right, and run `setup` again.")
        raise Failure(outcome.code, f"{outcome.document['error']}\n{remedy}")
    return job, outcome.code


def tell_where_to_look(job: Job, has_plugin: bool) -> None:
    installer = command_for("hermes-usage-install")
    tell("\n" + tr("Where to look:"))
    if BOOK in job.settings.arguments:
        tell(tr("- If CC Switch comes to this machine, start it once and run `setup` again."))
    else:
        tell(tr("- In CC Switch: the usage dashboard. All Sources > _hermes_session shows Hermes alone."))
    if has_plugin:
        tell(tr("- In Hermes: /cost in a chat, and the Costs tab of `hermes dashboard`."))
    tell(tr("- In a terminal:\n  {command}", command=command_for("hermes-cost")))
    tell(tr("- Whether all is well:\n  {command}", command=f"{installer} status"))
    if has_plugin:
        tell(tr("- To be told in a chat when something goes wrong:\n  {command}", command=f"{installer} alerts"))


def set_up(wishes: schedule.Wishes, dry_run: bool) -> int:
    job, scheduler = schedule.prepare(wishes)
    if wishes.arguments is None:  # an earlier `setup` may have found no CC Switch
        job = with_arguments(job, [word for word in job.settings.arguments if word != BOOK])
    forgotten = schedule.forgotten_arguments(job)
    if forgotten and wishes.arguments is None:  # they may name the ledger, without which no sync should run
        remedy = tr("To go on without them, run `setup --`.")
        raise Failure(EXIT_USAGE, "\n".join([*forgotten, remedy]))
    with seeing(job.settings.variables):
        job, sync_code = first_sync(job, dry_run)
        tell("")
        steps = [lambda: schedule.replace_with(job, scheduler, dry_run)]
        has_hermes = bool(profiles())
        if has_hermes:
            steps.append(lambda: plugin.install(None, None, dry_run))
        code = each_of(steps)
    if dry_run:
        tell("\n" + tr("Nothing was changed."))
    else:
        tell_where_to_look(job, has_hermes)
    return sync_code or code
