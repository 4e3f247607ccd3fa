"""Programs, files and the console. Whatever goes wrong here becomes a Failure that names the cause."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from typing import Callable, Iterator, Mapping, NamedTuple, Sequence, TextIO

from hermes_usage_sync import EXIT_WRITE, Failure, make_folder, replace_file, say, tr, wrapped

TIME_LIMIT_SECONDS = 120
# Windows' own programs write to a pipe in the console's code page.
PROGRAM_ENCODING = "oem" if sys.platform == "win32" else "utf-8"


class NoProgram(Failure):
    """A program is not on PATH."""


class Result(NamedTuple):
    code: int
    stdout: bytes
    stderr: bytes

    def said(self, encoding: str = PROGRAM_ENCODING) -> str:
        """The program's own account of a failure, on one line."""
        text = (self.stdout + b" " + self.stderr).decode(encoding, "replace")
        return " ".join(text.split())[-500:] or tr("exit code {code}", code=self.code)


def run(
    command: Sequence[str],
    stdin: bytes = b"",
    variables: Mapping[str, str] | None = None,
    seconds: int = TIME_LIMIT_SECONDS,
) -> Result:
    program = shutil.which(command[0])
    if program is None:
        message = tr("There is no `{program}` on PATH. Add its folder to PATH and run this again.", program=command[0])
        raise NoProgram(EXIT_WRITE, message)
    try:
        done = subprocess.run(
            [program, *command[1:]],
            input=stdin,
            capture_output=True,
            env={**os.environ, **(variables or {})},
            timeout=seconds,
            check=False,
        )
    except subprocess.TimeoutExpired:
        message = tr(
            "`{program}` did not answer in {seconds} seconds. Check that it works by hand.",
            program=command[0],
            seconds=seconds,
        )
        raise Failure(EXIT_WRITE, message) from None
    except OSError as error:
        message = tr("Cannot start {path}: {error}. Check that it works by hand.", path=program, error=error.strerror)
        raise Failure(EXIT_WRITE, message) from None
    return Result(done.returncode, done.stdout, done.stderr)


def must_run(command: Sequence[str], remedy: str, stdin: bytes = b"") -> None:
    result = run(command, stdin)
    if result.code:
        message = tr("`{command}` failed: {said}", command=" ".join(command), said=result.said())
        raise Failure(EXIT_WRITE, f"{message}\n{remedy}")


def typed(words: Sequence[str]) -> str:
    """A command as the user would type it."""
    return subprocess.list2cmdline(words) if sys.platform == "win32" else shlex.join(words)


@contextmanager
def changing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = tr(
            "Cannot use {path}: {error}. Check that its folder is yours and has room.", path=path, error=error.strerror
        )
        raise Failure(EXIT_WRITE, message) from None


def write_file(path: Path, content: bytes, private: bool = True) -> None:
    """Replace a file in one step, so that a scheduler never reads half of it."""
    with changing(path):
        if private:
            make_folder(str(path.parent))
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
        # launchd refuses a definition that others can write.
        replace_file(str(path), lambda file, _: file.write(content), 0o600 if private else 0o666)


def delete_file(path: Path) -> None:
    with changing(path):
        path.unlink(missing_ok=True)


@contextmanager
def tentative_file(path: Path, content: bytes) -> Iterator[None]:
    """Write a file, and put back what was there if the block fails."""
    with changing(path):
        previous = path.read_bytes() if path.exists() else None
    write_file(path, content)
    try:
        yield
    except BaseException:
        if previous is None:
            delete_file(path)
        else:
            write_file(path, previous)
        raise


def tell(text: str, stream: TextIO | None = None) -> None:
    """Print prose in 80 columns. An indented line, for a path or a command, stays whole."""
    say(wrapped(text), stream)


def tell_problems(problems: Sequence[str]) -> None:
    for problem in problems:
        tell(tr("Problem: {problem}", problem=problem))


def tell_notes(notes: Sequence[str]) -> None:
    for note in notes:
        tell(tr("Note: {note}", note=note))


def show_file(where: str, text: str) -> None:
    for line in ("", f"--- {where}", *text.splitlines()):
        say(line.expandtabs(2))


def each_of(steps: Sequence[Callable[[], int]]) -> int:
    """One step's failure does not stop the others. Returns the first exit code that is not 0."""
    codes = []
    for step in steps:
        try:
            codes.append(step())
        except Failure as failure:
            tell_problems([str(failure)])
            codes.append(failure.code)
    return next(filter(None, codes), 0)
