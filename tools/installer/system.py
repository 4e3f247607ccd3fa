"""Programs, files and the console. Whatever goes wrong here becomes a Failure that names the cause."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator, Mapping, NamedTuple, Sequence, TextIO

from hermes_usage_sync import EXIT_WRITE, Failure, replace_file, say, wrapped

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
        return " ".join(text.split())[-500:] or f"exit code {self.code}"


def run(command: Sequence[str], stdin: bytes = b"", variables: Mapping[str, str] | None = None) -> Result:
    program = shutil.which(command[0])
    if program is None:
        raise NoProgram(EXIT_WRITE, f"There is no `{command[0]}` on PATH. Add its folder to PATH and run this again.")
    try:
        done = subprocess.run(
            [program, *command[1:]],
            input=stdin,
            capture_output=True,
            env={**os.environ, **(variables or {})},
            timeout=TIME_LIMIT_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        message = f"`{command[0]}` did not answer in {TIME_LIMIT_SECONDS} seconds. Check that it works by hand."
        raise Failure(EXIT_WRITE, message) from None
    except OSError as error:
        raise Failure(EXIT_WRITE, f"Cannot start {program}: {error.strerror}. Check that it works by hand.") from None
    return Result(done.returncode, done.stdout, done.stderr)


def must_run(command: Sequence[str], remedy: str, stdin: bytes = b"") -> None:
    result = run(command, stdin)
    if result.code:
        raise Failure(EXIT_WRITE, f"`{' '.join(command)}` failed: {result.said()}\n{remedy}")


@contextmanager
def changing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = f"Cannot use {path}: {error.strerror}. Check that its folder is yours and has room."
        raise Failure(EXIT_WRITE, message) from None


def write_file(path: Path, content: bytes, private: bool = True) -> None:
    """Replace a file in one step, so that a scheduler never reads half of it."""
    with changing(path):
        path.parent.mkdir(0o700 if private else 0o777, parents=True, exist_ok=True)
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


def report(label: str, messages: Sequence[str]) -> None:
    for message in messages:
        tell(f"{label}: {message}")
