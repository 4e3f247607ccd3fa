"""The command that a scheduler runs. It depends on neither the working directory nor the shell that installed it."""

from __future__ import annotations

import os
import re
import shlex
import sys
from pathlib import Path
from typing import NamedTuple, Sequence

from hermes_usage_sync import EXIT_USAGE, LOCATION_VARIABLES, Failure, Options, full_path, parse_arguments, state_folder

NAME = "hermes-usage-sync"
DESCRIPTION = "Copies Hermes Agent's usage to the CC Switch dashboard"
TOOLS = Path(__file__).resolve().parent.parent
PATH_FLAGS = ("--hermes-db", "--cc-switch-db", "--state-db", "--import")
HOME_VARIABLES = ("HOME", "USERPROFILE", "LOCALAPPDATA", "APPDATA") if sys.platform == "win32" else ("HOME",)
# Control characters, the stand-ins for bytes that are not text, and two more that XML forbids.
UNWRITABLE = re.compile("[\x00-\x1f\x7f\ud800-\udfff\ufffe\uffff]")


class Job(NamedTuple):
    every: int
    python: str
    script: str
    arguments: list[str]
    sync_options: Options

    @property
    def command(self) -> list[str]:
        return [self.python, self.script, *self.arguments]

    def launcher(self) -> str:
        """The job as a Python script that takes no arguments."""
        words = "".join(f"    {word!r},\n" for word in (self.script, *self.arguments))
        return f'''\
"""{DESCRIPTION}. Written by hermes-usage-install."""

import runpy
import sys

sys.argv = [
{words}]
runpy.run_path(sys.argv[0], run_name="__main__")
'''


def make_job(every: int, sync_arguments: Sequence[str]) -> Job:
    options = parse_arguments(list(sync_arguments))
    if options.mode != "sync" or options.dry_run:
        flag = "--dry-run" if options.mode == "sync" else f"--{options.mode}"
        raise Failure(EXIT_USAGE, f"{flag} cannot be scheduled. Run it once by hand, and schedule a plain sync.")
    for remote in options.remotes:
        refuse_relative_program(remote)
    variables = locations()
    if options.remotes and sys.platform != "win32":
        # cron, launchd and systemd give a job a minimal PATH; Windows gives it the user's own.
        variables["PATH"] = search_path()
    arguments = [word for name, value in variables.items() for word in ("--env", f"{name}={value}")]
    if sync_arguments:
        arguments += ["--", *with_absolute_paths(sync_arguments)]
    job = Job(every, sys.executable, str(TOOLS / "scheduled_sync.py"), arguments, options)
    for word in job.command:
        if UNWRITABLE.search(word):
            message = f"A schedule cannot hold {word!a}: it has a control character or a byte that is not text."
            raise Failure(EXIT_USAGE, f"{message} Use another name.")
    return job


def refuse_relative_program(remote: str) -> None:
    try:
        program = shlex.split(remote, posix=sys.platform != "win32")[0].strip('"')
    except (ValueError, IndexError):
        raise Failure(EXIT_USAGE, f"--remote {remote!r} is no command. Check its quotes.") from None
    if os.path.dirname(program) and not os.path.isabs(program):
        raise Failure(EXIT_USAGE, f"A schedule runs in another folder. In --remote, give the full path of {program}.")


def locations() -> dict[str, str]:
    names = (*HOME_VARIABLES, *LOCATION_VARIABLES)
    variables = {name: full_path(os.environ[name]) for name in names if os.environ.get(name)}
    # A scheduler may set variables that this shell lacks; they must not move the ledger or the log.
    return {**variables, "HERMES_USAGE_SYNC_HOME": state_folder()}


def search_path() -> str:
    folders = (folder for folder in os.get_exec_path() if os.path.isabs(folder) and os.path.isdir(folder))
    return os.pathsep.join(dict.fromkeys(folders))


def with_absolute_paths(arguments: Sequence[str]) -> list[str]:
    """Takes arguments that the sync has accepted, so each flag has its value and an abbreviation has one meaning."""
    result: list[str] = []
    words = iter(arguments)
    for word in words:
        given, equals, value = word.partition("=")
        flag = next((flag for flag in PATH_FLAGS if len(given) > len("--") and flag.startswith(given)), None)
        if flag is None:
            result.append(word)
            continue
        path = value if equals else next(words)
        if path == "-":
            raise Failure(EXIT_USAGE, f"`{flag} -` cannot be scheduled: a job has no standard input. Name a file.")
        result += [flag, path and full_path(path)]
    return result
