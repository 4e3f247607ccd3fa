"""The installer's command line."""

from __future__ import annotations

import os
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from functools import partial
from typing import Callable, NamedTuple, Sequence

from hermes_usage_sync import (
    EXIT_USAGE,
    Failure,
    argument_parser,
    failure_of,
    language_for,
    prepare_console,
    speaking,
    tr,
    translatable,
    wrapped,
)

from . import alerts, first_sync, kept_copy, plugin, schedule
from .job import STATE_VARIABLE, seeing
from .record import read_alerts, read_schedule
from .schedulers import VIA
from .store_python import private_state_folder, share_state_folder
from .system import each_of, tell

LONGEST_INTERVAL = 31 * 24 * 60  # Task Scheduler's limit


class Command(NamedTuple):
    summary: str
    add_flags: Callable[[ArgumentParser], None]
    run: Callable[[Namespace], int]


def minutes(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= LONGEST_INTERVAL:
        raise ArgumentTypeError(tr("give whole minutes from 1 to {most}", most=LONGEST_INTERVAL))
    return int(text)


def add_dry_run(parser: ArgumentParser) -> None:
    parser.add_argument("--dry-run", action="store_true", help=tr("print what would change, and change nothing"))


def add_schedule_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--every", type=minutes, metavar="MINUTES", help=tr("the interval (at first: 15)"))
    add("--via", choices=VIA, help=tr("the scheduler (at first: the system's own)"))
    add("--profile", metavar="NAME", help=tr("with --via hermes: the profile whose gateway runs the job"))
    add_dry_run(parser)
    parser.epilog = tr(
        'Arguments after -- go to the sync: -- --remote "ssh vps python3"\n'
        "What you do not give stays as it was; -- alone clears the sync's arguments."
    )


def add_plugin_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--profile", metavar="NAME", help=tr("only this profile (default: all)"))
    add = partial(parser.add_mutually_exclusive_group().add_argument, dest="share_fleet", action="store_const")
    add("--share-fleet", const=True, help=tr("let anyone who may chat see what every profile spends"))
    add("--no-share-fleet", const=False, help=tr("take that back"))
    add_dry_run(parser)


def add_alerts_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--deliver", metavar="TARGET", help=tr("such as telegram or local (at first: the home channel)"))
    add("--daily", metavar="N", help=tr("a day's limit, or off"))
    add("--monthly", metavar="N", help=tr("a month's limit, or off"))
    add("--pause-runaways", action="store_true", help=tr("pause a cron job that runs away; give it each time"))
    add("--profile", metavar="NAME", help=tr("the profile whose gateway runs the job"))
    add_dry_run(parser)


def add_uninstall_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("part", nargs="?", choices=("schedule", "plugin", "alerts"), help=tr("only this part (default: all)"))
    add("--profile", metavar="NAME", help=tr("only the plugin and the skill of this profile"))
    add_dry_run(parser)


def schedule_wishes(options: Namespace) -> schedule.Wishes:
    return schedule.Wishes(options.every, options.via, options.profile, options.sync_arguments)


def run_setup(options: Namespace) -> int:
    return first_sync.set_up(schedule_wishes(options), options.dry_run)


def run_schedule(options: Namespace) -> int:
    return schedule.install(schedule_wishes(options), options.dry_run)


def run_plugin(options: Namespace) -> int:
    return plugin.install(options.profile, options.share_fleet, options.dry_run)


def run_alerts(options: Namespace) -> int:
    wishes = alerts.Wishes(options.profile, options.deliver, options.daily, options.monthly, options.pause_runaways)
    return alerts.install(wishes, options.dry_run)


def run_status(options: Namespace) -> int:
    return max(schedule.status(), alerts.status(), plugin.status())


def run_uninstall(options: Namespace) -> int:
    steps = {
        "schedule": lambda: schedule.uninstall(options.dry_run),
        "alerts": lambda: alerts.uninstall(options.dry_run),
        "plugin": lambda: plugin.uninstall(options.profile, options.dry_run),
    }
    if options.profile is not None:
        if options.part not in (None, "plugin"):
            message = tr("--profile goes with `uninstall plugin`. One schedule and one alerts job serve all profiles.")
            raise Failure(EXIT_USAGE, message)
        return steps["plugin"]()
    code = each_of([step for part, step in steps.items() if options.part in (None, part)])
    if not (code or options.dry_run or read_schedule() or read_alerts()):
        kept_copy.remove()
    return code


COMMANDS = {
    "setup": Command(translatable("sync now, schedule it, and install the plugin"), add_schedule_flags, run_setup),
    "schedule": Command(translatable("run the sync regularly"), add_schedule_flags, run_schedule),
    "plugin": Command(translatable("install or upgrade the plugin and the skill"), add_plugin_flags, run_plugin),
    "alerts": Command(translatable("have Hermes tell you in a chat what is newly wrong"), add_alerts_flags, run_alerts),
    "status": Command(translatable("show what is installed, and any problem"), lambda parser: None, run_status),
    "uninstall": Command(translatable("remove it again; your data stays"), add_uninstall_flags, run_uninstall),
}


def program_name() -> str:
    return os.path.basename(sys.argv[0])


def main_parser() -> ArgumentParser:
    summaries = [f"  {name:11}{tr(command.summary)}" for name, command in COMMANDS.items()]
    description = "\n".join([tr("Sets up the sync, the cost plugin and the alerts."), "", *summaries])
    epilog = tr(
        "examples:\n"
        "  %(prog)s setup\n"
        '  %(prog)s setup --remote "ssh vps python3"\n'
        "  %(prog)s alerts --deliver telegram --daily 5\n"
        "\n"
        "exit codes: 0 done; 2 wrong arguments; 10 no such Hermes profile;\n"
        "30 a change failed; 42 something needs you"
    )
    parser = argument_parser(program_name(), "%(prog)s COMMAND [OPTION ...]", description, epilog)
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND", help=tr("each has its own --help"))
    return parser


def parser_of(name: str) -> ArgumentParser:
    parser = argument_parser(f"{program_name()} {name}", None, wrapped(tr(COMMANDS[name].summary)))
    COMMANDS[name].add_flags(parser)
    return parser


def parse(name: str, arguments: list[str]) -> Namespace:
    """`sync_arguments` is None where none were given, and empty after a `--` alone."""
    parser = parser_of(name)
    if name not in ("setup", "schedule"):
        return parser.parse_args(arguments)
    end = arguments.index("--") if "--" in arguments else len(arguments)
    options, unknown = parser.parse_known_args(arguments[:end])
    options.sync_arguments = None
    if unknown or "--" in arguments:
        options.sync_arguments = [*unknown, *arguments[end + 1 :]]
    return options


def dispatch(arguments: list[str]) -> int:
    name = main_parser().parse_args(arguments[:1] or ["--help"]).command
    options = parse(name, arguments[1:])
    if name in ("setup", "schedule", "alerts") and not options.dry_run:
        share_state_folder()
    follows_the_schedule = name != "plugin" and not os.environ.get(STATE_VARIABLE) and not private_state_folder()
    with seeing(schedule.state_variables() if follows_the_schedule else {}):
        return COMMANDS[name].run(options)


def main(argv: Sequence[str] | None = None) -> int:
    prepare_console()
    with speaking(language_for()):
        try:
            return dispatch(list(sys.argv[1:] if argv is None else argv))
        except (Exception, KeyboardInterrupt) as error:
            failure = failure_of(error)
        tell(tr("Error: {message}", message=failure), sys.stderr)
        return failure.code
