"""The call log: a line of JSON for each request, with what the counters lack (its time, duration and outcome).

Only the fields of `Call` are ever written, so no prompt, reply, error text, URL or key can get in.
"""

from __future__ import annotations

import errno
import json
import os
import sys
import threading
import time
from contextlib import contextmanager, suppress
from typing import Any, Iterator, Mapping, NamedTuple

from ..sync_script import tr

FORMAT = 1
LARGEST, KEPT_LINES = 2_000_000, 5000
LONGEST_NAME = 200
LOCK_WAIT = 1.0
TOKENS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "reasoning_tokens")

THREADS = threading.Lock()
next_trim: dict[str, int] = {}  # with long names, the kept lines alone can be over the limit


class Call(NamedTuple):
    time: float = 0
    session: str = ""
    task: str = ""  # empty for the main loop
    provider: str = ""
    model: str = ""
    response_model: str = ""
    retry_count: int | None = None
    streaming: bool | None = None
    duration: float | None = None
    first_token: float | None = None  # seconds from the request's start
    status: str = "ok"
    status_code: int | None = None
    error: str = ""  # the name of its class
    tokens: tuple[int, ...] | None = None  # in the order of TOKENS

    @property
    def failed(self) -> bool:
        return self.status != "ok"


def data_folder_in(home: str) -> str:
    return os.path.join(home, "plugin-data", "hermes-cost")


def path_in(home: str) -> str:
    return os.path.join(data_folder_in(home), "calls.jsonl")


def name_in(value: object) -> str:
    return value[:LONGEST_NAME] if isinstance(value, str) and "://" not in value else ""


def number_in(value: object) -> float | None:
    return round(value, 3) if isinstance(value, (int, float)) and 0 <= value < 10**13 else None


def count_in(value: object) -> int | None:
    number = number_in(value)
    return None if number is None else int(number)


def field(holder: object, name: str) -> Any:
    return holder.get(name) if isinstance(holder, dict) else getattr(holder, name, None)


def checked(fields: Mapping[str, Any], usage: object) -> Call:
    """A call from values that may be anything."""
    counts = [count_in(field(usage, name)) for name in TOKENS]
    moment, error = number_in(fields.get("time")) or 0, name_in(fields.get("error"))
    return Call(
        time=moment if 10**9 < moment < 4 * 10**9 else 0,
        session=name_in(fields.get("session")),
        task=name_in(fields.get("task")),
        provider=name_in(fields.get("provider")),
        model=name_in(fields.get("model")),
        response_model=name_in(fields.get("response_model")),
        retry_count=count_in(fields.get("retry_count")),
        streaming=fields["streaming"] if isinstance(fields.get("streaming"), bool) else None,
        duration=number_in(fields.get("duration")),
        first_token=number_in(fields.get("first_token")),
        status="ok" if fields.get("status") == "ok" else "error",
        status_code=count_in(fields.get("status_code")),
        error=error if error.replace(".", "_").isidentifier() else "",
        tokens=None if counts.count(None) == len(counts) else tuple(count or 0 for count in counts),
    )


def error_class_in(payload: Mapping[str, Any]) -> object:
    error = payload.get("error")
    if payload.get("error_type"):
        return payload["error_type"]
    if isinstance(error, BaseException):
        return type(error).__name__
    return field(error, "type")


def first_token_in(payload: Mapping[str, Any]) -> float | None:
    started_at, first_chunk_at = number_in(payload.get("started_at")), number_in(payload.get("first_chunk_at"))
    if started_at and first_chunk_at:
        return first_chunk_at - started_at
    return None


def call_in(hook: str, payload: Mapping[str, Any]) -> Call:
    error_class = error_class_in(payload)
    failed = hook == "api_request_error" or payload.get("error") or error_class
    task = name_in(payload.get("aux_task")) or "unknown"
    fields = {
        **payload,
        "time": payload.get("ended_at"),
        "session": payload.get("session_id"),
        "task": task if hook == "post_auxiliary_call" else "",
        "duration": payload.get("api_duration"),
        "first_token": first_token_in(payload),
        "status": "error" if failed else "ok",
        "error": error_class,
    }
    call = checked(fields, payload.get("usage"))
    return call if call.time else call._replace(time=round(time.time(), 3))


def line_of(call: Call) -> bytes:
    fields = {"v": FORMAT, **call._asdict(), **dict(zip(TOKENS, call.tokens or ())), "tokens": None}
    known = {name: value for name, value in fields.items() if value is not None and value != ""}
    return json.dumps(known, separators=(",", ":")).encode() + b"\n"


def call_on(line: bytes) -> Call | None:
    """None for a torn line, and for one of another format."""
    try:
        fields = json.loads(line)
    except (ValueError, RecursionError):
        return None
    if not isinstance(fields, dict) or fields.get("v") != FORMAT:
        return None
    call = checked(fields, fields)
    return call if call.time else None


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


def append(home: str, call: Call) -> None:
    path, line = path_in(home), line_of(call)
    os.makedirs(data_folder_in(home), exist_ok=True)
    with locked(path) as alone:
        with open(path, "a+b", buffering=0, opener=private) as file:
            size = file.tell()
            file.seek(max(0, size - 1))
            file.write(line if file.read(1) in (b"", b"\n") else b"\n" + line)  # a torn line must not spoil this one
        if alone:
            trim_if_due(path, size + len(line))


def auxiliary_attempt_on(line: bytes) -> Call | None:
    call = call_on(line) if b'"task"' in line else None  # most lines are the main loop's, and need no decoding
    return call if call and call.task else None


def auxiliary_attempts(home: str) -> list[Call]:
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
