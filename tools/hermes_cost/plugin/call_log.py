"""The call log: a file with a line for each attempt, which all of a profile's threads and processes append to."""

from __future__ import annotations

import errno
import os
import sys
import threading
import time
from contextlib import contextmanager, suppress
from typing import Iterator

from ..sync_script import tr
from .attempts import Attempt, attempt_on, line_of

LARGEST, KEPT_LINES = 2_000_000, 5000
LOCK_WAIT = 1.0

THREADS = threading.Lock()
next_trim: dict[str, int] = {}  # with long names, the kept lines alone can be over the limit


def data_folder_in(home: str) -> str:
    return os.path.join(home, "plugin-data", "hermes-cost")


def path_in(home: str) -> str:
    return os.path.join(data_folder_in(home), "calls.jsonl")


def set_lock(descriptor: int, held: bool) -> None:
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(descriptor, msvcrt.LK_NBLCK if held else msvcrt.LK_UNLCK, 1)
    else:
        import fcntl

        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if held else fcntl.LOCK_UN)


def size_of(path: str) -> int:
    return os.path.getsize(path) if os.path.exists(path) else 0


def take_lock(descriptor: int, path: str) -> bool:
    """False if another process hangs with it. One that is still writing is waited for."""
    deadline, size = time.monotonic() + LOCK_WAIT, -1
    while True:
        try:
            set_lock(descriptor, True)
            return True
        except OSError as error:
            if error.errno in (errno.ENOLCK, errno.ENOTSUP, errno.ENOSYS):  # a file system without locks
                return True
        if time.monotonic() > deadline:
            size_before, size = size, size_of(path)
            if size == size_before:
                return False
            deadline += LOCK_WAIT
        time.sleep(0.0005)


@contextmanager
def locked(path: str) -> Iterator[bool]:
    """Keeps other threads and processes out, and yields whether it could. Only then may the log be rewritten."""
    with THREADS:
        descriptor = os.open(path + ".lock", os.O_RDWR | os.O_CREAT, 0o600)
        try:
            yield take_lock(descriptor, path)
        finally:
            with suppress(OSError):
                set_lock(descriptor, False)
            os.close(descriptor)


def private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def lines_in(path: str) -> list[bytes]:
    with open(path, "rb") as file:
        return file.read().splitlines()


def rewrite(path: str, lines: list[bytes]) -> None:
    try:
        with open(path + ".tmp", "wb", opener=private) as file:
            file.writelines(line + b"\n" for line in lines)
        os.replace(path + ".tmp", path)
    finally:
        with suppress(FileNotFoundError):
            os.remove(path + ".tmp")


def trim_if_due(path: str, size: int) -> None:
    headroom = LARGEST // 10
    if size < LARGEST - headroom:  # another process has trimmed it, or it was deleted
        next_trim.pop(path, None)
    if size > next_trim.get(path, LARGEST):
        with suppress(OSError):  # a full disk, or on Windows any program that has it open: try again later
            rewrite(path, lines_in(path)[-KEPT_LINES:])
        next_trim[path] = max(LARGEST, size_of(path) + headroom)


def append(home: str, attempt: Attempt) -> None:
    path, line = path_in(home), line_of(attempt)
    os.makedirs(data_folder_in(home), exist_ok=True)
    with locked(path) as alone:
        with open(path, "a+b", buffering=0, opener=private) as file:
            size = file.tell()
            file.seek(max(0, size - 1))
            file.write(line if file.read(1) in (b"", b"\n") else b"\n" + line)  # a torn line must not spoil this one
        if alone:
            trim_if_due(path, size + len(line))


def auxiliary_attempt_on(line: bytes) -> Attempt | None:
    if b'"task"' not in line:  # most lines are the main loop's, and need no decoding
        return None
    attempt = attempt_on(line)
    return attempt if attempt and attempt.task else None


def auxiliary_attempts(home: str) -> list[Attempt]:
    path = path_in(home)
    if not os.path.isfile(path):
        return []
    with locked(path):  # Windows cannot replace a file that is being read
        lines = lines_in(path)
    return list(filter(None, map(auxiliary_attempt_on, lines)))


def clear_auxiliary(home: str) -> int:
    """Returns how many attempts were deleted."""
    path = path_in(home)
    if not os.path.isfile(path):
        return 0
    with locked(path) as alone:
        if not alone:
            raise OSError(errno.EBUSY, tr("Another Hermes process holds it"), path)
        lines = lines_in(path)
        kept = [line for line in lines if not auxiliary_attempt_on(line)]
        rewrite(path, kept)
    return len(lines) - len(kept)
