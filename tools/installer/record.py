"""What was installed. A record can be lost or damaged: the schedulers themselves have the last word."""

from __future__ import annotations

import json
from pathlib import Path
from typing import NamedTuple

from hermes_usage_sync import state_folder

UNREADABLE = (OSError, ValueError, KeyError, TypeError, RecursionError)
NO_SCHEDULE = b'{"every": null}\n'


class ScheduleRecord(NamedTuple):
    """The sync reads `every` and `since` too, to tell whether the schedule has gone quiet."""

    every: int
    since: int
    via: str
    python: str | None
    command: list[str]
    hermes_home: str | None


class AlertsRecord(NamedTuple):
    hermes_home: str
    deliver: str
    daily: str  # a limit as it was typed, or ""
    monthly: str
    pause_runaways: bool


def schedule_path() -> Path:
    return Path(state_folder(), "schedule.json")


def alerts_path() -> Path:
    return Path(state_folder(), "alerts.json")


def encoded(record: ScheduleRecord | AlertsRecord) -> bytes:
    return json.dumps(record._asdict(), indent=2).encode() + b"\n"


def are_texts(*values: object) -> bool:
    return all(isinstance(value, str) for value in values)


def read_schedule() -> ScheduleRecord | None:
    try:
        stored = json.loads(schedule_path().read_bytes())
        record = ScheduleRecord(*(stored[field] for field in ScheduleRecord._fields))
        has_texts = are_texts(record.via, record.python or "", record.hermes_home or "", *record.command)
    except UNREADABLE:
        return None
    return record if has_texts and record.command and isinstance(record.every, int) else None


def read_alerts() -> AlertsRecord | None:
    try:
        stored = json.loads(alerts_path().read_bytes())
        record = AlertsRecord(*(stored[field] for field in AlertsRecord._fields))
    except UNREADABLE:
        return None
    return record if are_texts(record.hermes_home, record.deliver, record.daily, record.monthly) else None
