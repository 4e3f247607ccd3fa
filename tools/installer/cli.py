"""The installer's command line."""

from __future__ import annotations

import argparse
import sys
from typing import NoReturn, Sequence

from hermes_usage_sync import EXIT_USAGE, Failure, prepare_console

from . import schedule
from .job import make_job
from .system import tell

# Task Scheduler's limit, 31 days.
LONGEST_INTERVAL = 31 * 24 * 60


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Failure(EXIT_USAGE, f"{message}\nSee `{self.prog} --help`.")


def minutes(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= LONGEST_INTERVAL:
        raise argparse.ArgumentTypeError(f"give whole minutes from 1 to {LONGEST_INTERVAL}, not {text!r}")
    return int(text)


def make_parser() -> Parser:
    parser = Parser(description="Keeps CC Switch's dashboard filled with Hermes' usage, on a schedule.")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    add = commands.add_parser(
        "schedule",
        help="run the sync regularly; replaces any earlier schedule",
        epilog="Arguments after -- go to the sync: schedule -- --remote 'ssh vps python3'",
    )
    add.add_argument("--every", type=minutes, default=15, metavar="MINUTES", help="the interval (default: 15)")
    add.add_argument("--via", choices=schedule.VIA, default="auto", help="the scheduler (default: this system's own)")
    add.add_argument("--profile", metavar="NAME", help="with --via hermes: the profile whose gateway runs the job")
    add.add_argument("--dry-run", action="store_true", help="print what would be written, and change nothing")
    commands.add_parser("status", help="show the schedule, its last run and any problem")
    remove = commands.add_parser("uninstall", help="remove the schedule; the ledger and the dashboard stay")
    remove.add_argument("--dry-run", action="store_true", help="print what would be removed, and change nothing")
    return parser


def dispatch(arguments: list[str]) -> int:
    split = arguments.index("--") if "--" in arguments else len(arguments)
    sync_arguments = arguments[split + 1 :]
    parser = make_parser()
    options, unknown = parser.parse_known_args(arguments[:split])
    if options.command == "schedule":
        if unknown:
            parser.error(f"unrecognized arguments: {' '.join(unknown)}. The sync's own arguments go after `--`.")
        job = make_job(options.every, sync_arguments)
        return schedule.schedule(job, schedule.choose(options.via, options.profile), options.dry_run)
    if unknown or sync_arguments:
        parser.error(f"unrecognized arguments: {' '.join(unknown + sync_arguments)}")
    return schedule.status() if options.command == "status" else schedule.uninstall(options.dry_run)


def main(argv: Sequence[str] | None = None) -> int:
    prepare_console()
    try:
        return dispatch(list(sys.argv[1:] if argv is None else argv))
    except Failure as failure:
        tell(f"Error: {failure}", sys.stderr)
        return failure.code
