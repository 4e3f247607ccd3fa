"""An attempt at a request: from what Hermes gives a hook, to a line of the call log, and back.

Only the fields of `Attempt` are ever written, so no prompt, reply, error text, URL or key can get in.
"""

from __future__ import annotations

import json
import time
from typing import Any, Mapping, NamedTuple

FORMAT = 1
LONGEST_NAME = 200
EARLIEST, LATEST = 10**9, 4 * 10**9  # seconds since 1970: the years 2001 and 2096
TOKENS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "reasoning_tokens")


class Attempt(NamedTuple):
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


def name_in(value: object) -> str:
    return value[:LONGEST_NAME] if isinstance(value, str) and "://" not in value else ""


def number_in(value: object) -> float | None:
    return round(value, 3) if isinstance(value, (int, float)) and 0 <= value < 10**13 else None


def count_in(value: object) -> int | None:
    number = number_in(value)
    return None if number is None else int(number)


def field(holder: object, name: str) -> Any:
    return holder.get(name) if isinstance(holder, dict) else getattr(holder, name, None)


def checked(fields: Mapping[str, Any], usage: object) -> Attempt:
    """An attempt from values that may be anything."""
    counts = [count_in(field(usage, name)) for name in TOKENS]
    moment, error = number_in(fields.get("time")) or 0, name_in(fields.get("error"))
    return Attempt(
        time=moment if EARLIEST < moment < LATEST else 0,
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


def attempt_in(hook: str, payload: Mapping[str, Any]) -> Attempt:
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
    attempt = checked(fields, payload.get("usage"))
    return attempt if attempt.time else attempt._replace(time=round(time.time(), 3))


def line_of(attempt: Attempt) -> bytes:
    fields = {"v": FORMAT, **attempt._asdict(), **dict(zip(TOKENS, attempt.tokens or ())), "tokens": None}
    known = {name: value for name, value in fields.items() if value is not None and value != ""}
    return json.dumps(known, separators=(",", ":")).encode() + b"\n"


def attempt_on(line: bytes) -> Attempt | None:
    """None for a torn line, and for one of another format."""
    try:
        fields = json.loads(line)
    except (ValueError, RecursionError):
        return None
    if not isinstance(fields, dict) or fields.get("v") != FORMAT:
        return None
    attempt = checked(fields, fields)
    return attempt if attempt.time else None
