"""The sync as a scheduler runs it. It depends on neither the working directory nor the shell that installed it."""

from __future__ import annotations

import ast
import os
import re
import shlex
import sys
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator, Mapping, NamedTuple, Sequence

from hermes_usage_sync import EXIT_USAGE, LOCATION_VARIABLES, Failure, full_path, parse_arguments, state_folder, tr

from . import kept_copy
from .record import ScheduleRecord

NAME = "hermes-usage-sync"
DESCRIPTION = "Copies Hermes Agent's usage to the CC Switch dashboard"
BOOK = "--book"
STATE_VARIABLE = "HERMES_USAGE_SYNC_HOME"
PLACE_FLAGS = ("--hermes-db", "--cc-switch-db", "--state-db")
PATH_FLAGS = (*PLACE_FLAGS, "--import")
HOME_VARIABLES = ("HOME", "USERPROFILE", "LOCALAPPDATA", "APPDATA") if sys.platform == "win32" else ("HOME",)
CC_SWITCH_VARIABLES = ("CC_SWITCH_DB", "CC_SWITCH_HOME")
# Control characters, the stand-ins for bytes that are not text, and two more that XML forbids.
UNWRITABLE = re.compile("[\x00-\x1f\x7f\ud800-\udfff\ufffe\uffff]")
LAUNCHER = '''\
"""Written by hermes-usage-install."""

import os
import runpy
import sys

if sys.platform == "win32":
    sys.stdout.reconfigure(encoding="utf-8")  # as Hermes reads it
os.environ.update({variables!r})
sys.argv = {words!r}
runpy.run_path(sys.argv[0], run_name="__main__")
'''


class Settings(NamedTuple):
    """What the sync is given. A flag that takes a path is a word of its own, and the path is absolute."""

    variables: dict[str, str]
    arguments: list[str]

    def place_arguments(self) -> list[str]:
        """Those that say where this machine's databases are."""
        pairs = zip(self.arguments, self.arguments[1:])
        return [word for flag, path in pairs if flag in PLACE_FLAGS for word in (flag, path)]


class Job(NamedTuple):
    every: int
    python: str
    settings: Settings

    @property
    def words(self) -> list[str]:
        """The command, without its Python."""
        words = kept_copy.words_to_run("scheduled_sync.py")
        for name, value in self.settings.variables.items():
            words += ["--env", f"{name}={value}"]
        if self.settings.arguments:
            words += ["--", *self.settings.arguments]
        return words

    @property
    def command(self) -> list[str]:
        return [self.python, *self.words]


def launcher(words: Sequence[str], variables: Mapping[str, str]) -> str:
    """A script and its arguments, as a Python script that takes none."""
    return LAUNCHER.format(words=list(words), variables=dict(variables))


def words_in_launcher(path: Path) -> list[str]:
    found = re.search(r"^sys\.argv = (\[.*\])$", path.read_text("utf-8"), re.MULTILINE | re.DOTALL)
    try:
        return list(ast.literal_eval(found[1])) if found else []
    except SyntaxError:
        return []


def make_job(every: int, settings: Settings) -> Job:
    job = Job(every, lasting_python(), settings)
    for word in job.command:
        if UNWRITABLE.search(word):
            message = tr(
                "A schedule cannot hold {word}: it has a control character or a byte that is not text. "
                "Use another name.",
                word=ascii(word),
            )
            raise Failure(EXIT_USAGE, message)
    return job


def lasting_python() -> str:
    """The one that a virtual environment was made from: uvx's environments are a cache, and ours needs no package."""
    if sys.platform == "win32":
        return str(vars(sys)["_base_executable"])
    exact = Path(sys.base_prefix, "bin", f"python3.{sys.version_info.minor}")
    if sys.prefix == sys.base_prefix or not exact.exists():
        return sys.executable
    general = exact.with_name("python3")  # outlasts an upgrade of the system, but can be an older Python
    return str(general if general.resolve() == exact.resolve() else exact)


def recorded_settings(record: ScheduleRecord | None) -> Settings:
    return settings_in(record.command if record else [])


def settings_in(command: list[str]) -> Settings:
    end = command.index("--") if "--" in command else len(command)
    assignments = [value.partition("=") for flag, value in zip(command[:end], command[1:]) if flag == "--env"]
    return Settings({name: value for name, _, value in assignments}, command[end + 1 :])


def renewed_settings(earlier: Settings, given: Sequence[str] | None) -> Settings:
    """The earlier ones, but for what this shell sets, and for the arguments if any were given."""
    arguments = earlier.arguments if given is None else given
    try:
        options = parse_arguments(list(arguments))
    except Failure as failure:
        if given is not None:
            raise
        remedy = tr("That is in the earlier schedule's arguments. Give new ones after `--`.")
        raise Failure(EXIT_USAGE, f"{failure}\n{remedy}") from None
    if options.mode not in ("sync", "book") or options.dry_run:
        flag = "--dry-run" if options.dry_run else f"--{options.mode}"
        message = tr("{flag} cannot be scheduled. Run it once by hand, and schedule a plain sync.", flag=flag)
        raise Failure(EXIT_USAGE, message)
    for remote in options.remotes:
        refuse_relative_program(remote)
    variables = renewed_locations(earlier.variables)
    if options.remotes and sys.platform != "win32":
        # cron, launchd and systemd give a job a minimal PATH; Windows gives it the user's own.
        variables["PATH"] = search_path(earlier.variables.get("PATH", ""))
    return Settings(variables, with_absolute_paths(arguments))


def renewed_locations(earlier: Mapping[str, str]) -> dict[str, str]:
    names = (*HOME_VARIABLES, *LOCATION_VARIABLES)
    given = {name: full_path(os.environ[name]) for name in names if os.environ.get(name)}
    kept = {name: earlier[name] for name in names if name in earlier}
    if given.keys() & CC_SWITCH_VARIABLES:  # both name one place, and the earlier one could outrank the new one
        kept = {name: value for name, value in kept.items() if name not in CC_SWITCH_VARIABLES}
    # A scheduler may set variables that this shell lacks; they must not move the ledger or the log.
    return {**kept, **given, STATE_VARIABLE: state_folder()}


def search_path(earlier: str) -> str:
    folders = [*os.get_exec_path(), *earlier.split(os.pathsep)]
    usable = [folder for folder in folders if os.path.isabs(folder) and os.path.isdir(folder)]
    return os.pathsep.join(dict.fromkeys(usable))


def refuse_relative_program(remote: str) -> None:
    try:
        program = shlex.split(remote, posix=sys.platform != "win32")[0].strip('"')
    except (ValueError, IndexError):
        message = tr("--remote {command} is no command. Check its quotes.", command=repr(remote))
        raise Failure(EXIT_USAGE, message) from None
    if os.path.dirname(program) and not os.path.isabs(program):
        message = tr("A schedule runs in another folder. In --remote, give the full path of {path}.", path=program)
        raise Failure(EXIT_USAGE, message)


def with_absolute_paths(arguments: Sequence[str]) -> list[str]:
    """Takes arguments that the sync has accepted, so each flag has its value."""
    result: list[str] = []
    words = iter(arguments)
    for word in words:
        flag, equals, value = word.partition("=")
        if flag not in PATH_FLAGS:
            result.append(word)
            continue
        path = value if equals else next(words)
        if path == "-":
            message = tr("`{flag} -` cannot be scheduled: a job has no standard input. Name a file.", flag=flag)
            raise Failure(EXIT_USAGE, message)
        result += [flag, path and full_path(path)]
    return result


@contextmanager
def seeing(variables: Mapping[str, str]) -> Iterator[None]:
    """Lets this process find what a job with these variables finds."""
    before = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            if name in before:
                os.environ[name] = before[name]
            else:
                del os.environ[name]
