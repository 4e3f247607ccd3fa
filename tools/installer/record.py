"""schedule.json: what was scheduled and when. The sync reads it too, to tell whether the schedule has gone quiet."""

from __future__ import annotations

import json
from pathlib import Path
from typing import NamedTuple

from hermes_usage_sync import state_folder


class Record(NamedTuple):
    every: int
    since: int
    via: str
    python: str | None
    command: list[str]
    hermes_home: str | None


def record_path() -> Path:
    return Path(state_folder(), "schedule.json")


def encode_record(record: Record | None) -> bytes:
    return json.dumps(record._asdict() if record else {"every": None}, indent=2).encode() + b"\n"


def read_record() -> Record | None:
    """None if nothing is scheduled, or if the file is lost or damaged: the schedulers themselves have the last word."""
    try:
        stored = json.loads(record_path().read_bytes())
        record = Record(*(stored[field] for field in Record._fields))
        texts = [record.via, record.python or "", record.hermes_home or "", *record.command]
    except (OSError, ValueError, KeyError, TypeError):
        return None
    usable = isinstance(record.every, int) and record.command and all(isinstance(text, str) for text in texts)
    return record if usable else None
