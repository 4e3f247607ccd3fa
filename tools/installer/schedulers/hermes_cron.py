"""A `no_agent` job in Hermes' own cron."""

from __future__ import annotations

from pathlib import Path

from hermes_usage_sync import real_path, tr

from ..hermes_jobs import ScriptJobs
from ..job import NAME, Job, launcher, words_in_launcher
from .base import Definition, Found, Scheduler


class HermesCron(Scheduler):
    """The cron of one profile."""

    name = "hermes"
    program = "hermes"

    def __init__(self, home: Path) -> None:
        self.hermes_home = str(home)
        self.jobs = ScriptJobs(home, NAME)

    def is_at(self, via: str, hermes_home: str | None) -> bool:
        return via == self.name and real_path(hermes_home or "") == real_path(str(self.jobs.home))

    def python(self, job: Job) -> None:
        return None

    def definitions(self, job: Job) -> list[Definition]:
        summary = f"{NAME}: every {job.every}m, no_agent, {self.jobs.script.name}\n"
        return [
            Definition(str(self.jobs.script), launcher(job.words, {})),
            Definition(tr("a job in {path}", path=self.jobs.home), summary),
        ]

    def install(self, job: Job) -> None:
        self.jobs.install(launcher(job.words, {}), job.every, deliver="local")

    def find(self) -> list[Found]:
        return [Found(self.jobs.where(job), job.active) for job in self.jobs.find()]

    def installed_words(self) -> list[str]:
        return words_in_launcher(self.jobs.script)

    def remove(self) -> None:
        self.jobs.remove()

    def when_it_runs(self) -> str:
        return tr("It runs while that profile's gateway does; see `hermes cron status`.")
