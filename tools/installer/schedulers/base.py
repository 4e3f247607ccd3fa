"""What the installer needs from a scheduler."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import NamedTuple

from ..job import Job


class Definition(NamedTuple):
    where: str
    text: str


class Found(NamedTuple):
    where: str
    active: bool


class Scheduler(ABC):
    name: str
    program: str
    hermes_home: str | None = None

    def is_at(self, via: str, hermes_home: str | None) -> bool:
        return via == self.name

    def errors(self) -> list[str]:
        """What went wrong before the sync could write its own log."""
        return []

    def python(self, job: Job) -> str | None:
        """The interpreter that runs the job; None if the scheduler brings its own."""
        return job.python

    @abstractmethod
    def definitions(self, job: Job) -> list[Definition]:
        """What `install` would write. Refuses a job that this scheduler cannot run exactly. Changes nothing."""

    @abstractmethod
    def install(self, job: Job) -> None:
        """Make `job` this scheduler's only schedule of ours. On failure the previous one still runs."""

    @abstractmethod
    def find(self) -> list[Found]:
        """Our schedules here."""

    @abstractmethod
    def installed_words(self) -> list[str]:
        """The words of the command that it runs for us. Raises Failure, OSError or ValueError if it cannot tell."""

    @abstractmethod
    def remove(self) -> None:
        """Remove all that `find` finds."""

    @abstractmethod
    def when_it_runs(self) -> str:
        """The condition that a user should know about."""
