"""One marked line in the user's crontab. The other lines stay bytes, as their encoding is unknown."""

from __future__ import annotations

import io
import os
import re
import shlex
from pathlib import Path

from hermes_usage_sync import EXIT_USAGE, EXIT_WRITE, Failure, state_folder, tr

from ..job import NAME, Job, launcher, words_in_launcher
from ..system import delete_file, must_run, run, tentative_file
from .base import Definition, Found, Scheduler

MARK = f" # {NAME}: written by hermes-usage-install"
LAUNCHER_NAME = "cron-job.py"
# Vixie cron keeps a command in 1,000 bytes; some of its descendants cut a longer one without a word.
LONGEST_COMMAND = 998
# The second wording is BusyBox's.
NO_CRONTAB = re.compile(rb"no crontab for|can't open '[^'/]*': No such file")


class Cron(Scheduler):
    name = "cron"
    program = "crontab"

    def definitions(self, job: Job) -> list[Definition]:
        line = Definition(tr("your crontab"), crontab_line(job))
        if fits(job.command):
            return [line]
        return [Definition(str(launcher_path()), launcher(job.words, {})), line]

    def install(self, job: Job) -> None:
        others = other_lines()
        if others and not others.endswith(b"\n"):
            others += b"\n"
        content = others + os.fsencode(crontab_line(job))
        if fits(job.command):
            write_crontab(content)
            delete_file(launcher_path())
        else:
            with tentative_file(launcher_path(), launcher(job.words, {}).encode()):
                write_crontab(content)

    def find(self) -> list[Found]:
        ours = filter(is_ours, read_crontab())
        return [Found(tr("your crontab"), active=not line.lstrip().startswith(b"#")) for line in ours]

    def installed_words(self) -> list[str]:
        line = os.fsdecode(next(filter(is_ours, read_crontab()), b""))
        words = shlex.split(line.rpartition(MARK)[0].replace("\\%", "%"))
        if words and os.path.basename(words[-1]) == LAUNCHER_NAME:
            return words_in_launcher(Path(words[-1]))
        return words

    def remove(self) -> None:
        write_crontab(other_lines())
        delete_file(launcher_path())

    def when_it_runs(self) -> str:
        return tr("It runs while the cron daemon does.")


def time_fields(every: int) -> str:
    # A step starts over each hour or day: */45 fires at :00 and :45.
    if every < 60 and 60 % every == 0:
        return f"*/{every} * * * *"
    if every == 24 * 60:
        return "0 0 * * *"
    if every % 60 == 0 and 24 * 60 % every == 0:
        return f"0 */{every // 60} * * *"
    message = tr(
        "cron cannot run a job every {every} minutes. Give --every a number that divides an hour (such as 10, 15 "
        "or 30), or whole hours that divide a day (such as 60, 120 or 1440), or choose another scheduler with --via.",
        every=every,
    )
    raise Failure(EXIT_USAGE, message)


def launcher_path() -> Path:
    """Holds a command that is too long for the crontab."""
    return Path(state_folder(), LAUNCHER_NAME)


def escaped(command: list[str]) -> str:
    # cron ends a command at a bare %, and its variants disagree on two backslashes in a row. Every backslash is
    # inside single quotes here, so an empty pair of quotes can part it from what follows.
    return shlex.join(command).replace("\\", "\\''").replace("%", "\\%") + MARK


def fits(command: list[str]) -> bool:
    return len(os.fsencode(escaped(command))) <= LONGEST_COMMAND


def crontab_line(job: Job) -> str:
    command = job.command if fits(job.command) else [job.python, str(launcher_path())]
    if not fits(command):
        message = tr(
            "The paths of Python and of the state folder are too long for cron. Choose another scheduler with --via."
        )
        raise Failure(EXIT_USAGE, message)
    return f"{time_fields(job.every)} {escaped(command)}\n"


def is_ours(line: bytes) -> bool:
    return line.rstrip().endswith(MARK.encode())


def read_crontab() -> list[bytes]:
    result = run(["crontab", "-l"], variables={"LC_ALL": "C"})
    if result.code and not NO_CRONTAB.search(result.stderr):
        message = tr(
            "Cannot read your crontab, so it was left alone: {said}\n"
            "Make `crontab -l` work, or choose another scheduler with --via.",
            said=result._replace(stdout=b"").said(),
        )
        raise Failure(EXIT_WRITE, message)
    return io.BytesIO(result.stdout).readlines()  # Unlike splitlines, and like cron, this ends a line only at \n.


def other_lines() -> bytes:
    return b"".join(line for line in read_crontab() if not is_ours(line))


def write_crontab(content: bytes) -> None:
    must_run(["crontab", "-"], tr("Your crontab is unchanged. Check that `crontab -e` can save it."), stdin=content)
