"""The installer's command line."""

from __future__ import annotations

import argparse
import os
import sys
from typing import Any, NoReturn, Sequence

from hermes_usage_sync import EXIT_INTERRUPTED, EXIT_USAGE, EXIT_WRITE, Failure, prepare_console

from . import plugin, schedule
from .job import make_job
from .system import tell

# Task Scheduler's limit, 31 days.
LONGEST_INTERVAL = 31 * 24 * 60
EPILOG = """\
examples:
  %(prog)s schedule
  %(prog)s schedule --every 30 -- --remote "ssh vps python3"
  %(prog)s plugin --profile work

exit codes: 0 done; 2 wrong arguments; 10 no such Hermes profile;
30 a change failed; 42 something needs you"""


class Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(formatter_class=lambda prog: argparse.RawDescriptionHelpFormatter(prog, width=80), **settings)

    def error(self, message: str) -> NoReturn:
        raise Failure(EXIT_USAGE, f"{message}\nSee `{self.prog} --help`.")


def minutes(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= LONGEST_INTERVAL:
        raise argparse.ArgumentTypeError(f"give whole minutes from 1 to {LONGEST_INTERVAL}, not {text!r}")
    return int(text)


def make_parser() -> Parser:
    description = "Schedules the sync, and puts the cost plugin and its skill in Hermes."
    parser = Parser(prog=os.path.basename(sys.argv[0]), description=description, epilog=EPILOG)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    timed = commands.add_parser(
        "schedule",
        help="run the sync regularly; replaces any earlier schedule",
        epilog='Arguments after -- go to the sync: schedule -- --remote "ssh vps python3"',
    )
    timed.add_argument("--every", type=minutes, default=15, metavar="MINUTES", help="the interval (default: 15)")
    timed.add_argument("--via", choices=schedule.VIA, default="auto", help="the scheduler (default: the system's own)")
    timed.add_argument("--profile", metavar="NAME", help="with --via hermes: the profile whose gateway runs the job")
    add = commands.add_parser("plugin", help="install or upgrade the plugin and the skill, and enable it")
    add.add_argument("--profile", metavar="NAME", help="only this profile (default: all)")
    commands.add_parser("status", help="show the schedule, its last run, the plugin and any problem")
    remove = commands.add_parser("uninstall", help="remove the schedule and the plugin; your data stays")
    remove.add_argument("part", nargs="?", choices=("schedule", "plugin"), help="only this part (default: both)")
    remove.add_argument("--profile", metavar="NAME", help="only the plugin and the skill of this profile")
    for command in (timed, add, remove):
        command.add_argument("--dry-run", action="store_true", help="print what would change, and change nothing")
    return parser


def uninstall(part: str | None, profile: str | None, dry_run: bool) -> int:
    if part == "schedule" and profile is not None:
        raise Failure(EXIT_USAGE, "--profile goes with `uninstall plugin`. One schedule serves all the profiles.")
    schedule_code = schedule.uninstall(dry_run) if part != "plugin" and profile is None else 0
    plugin_code = plugin.uninstall(profile, dry_run) if part != "schedule" else 0
    return schedule_code or plugin_code


def dispatch(arguments: list[str]) -> int:
    split = arguments.index("--") if "--" in arguments else len(arguments)
    sync_arguments = arguments[split + 1 :]
    parser = make_parser()
    options, unknown = parser.parse_known_args(arguments[:split] or ["--help"])
    if options.command == "schedule":
        if unknown:
            parser.error(f"unrecognized arguments: {' '.join(unknown)}. The sync's own arguments go after `--`.")
        job = make_job(options.every, sync_arguments)
        return schedule.install(job, schedule.choose(options.via, options.profile), options.dry_run)
    if unknown or sync_arguments:
        parser.error(f"unrecognized arguments: {' '.join(unknown + sync_arguments)}")
    if options.command == "plugin":
        return plugin.install(options.profile, options.dry_run)
    if options.command == "status":
        return max(schedule.status(), plugin.status())
    return uninstall(options.part, options.profile, options.dry_run)


def main(argv: Sequence[str] | None = None) -> int:
    prepare_console()
    try:
        return dispatch(list(sys.argv[1:] if argv is None else argv))
    except Failure as failure:
        code, message = failure.code, str(failure)
    except OSError as error:
        code, message = EXIT_WRITE, f"Cannot use {error.filename}: {error.strerror}. Check that it is yours."
    except KeyboardInterrupt:
        code, message = EXIT_INTERRUPTED, "Interrupted. Run the same command again to finish."
    tell(f"Error: {message}", sys.stderr)
    return code
