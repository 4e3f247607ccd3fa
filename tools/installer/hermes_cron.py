"""A `no_agent` job in Hermes' own cron. Hermes makes every change, and jobs.json shows whether it did."""

from __future__ import annotations

import json
from pathlib import Path
from typing import NamedTuple

from hermes_usage_sync import EXIT_WRITE, Failure, real_path

from .hermes import hermes_said, profiles, run_hermes
from .job import NAME, Job
from .scheduler import Definition, Found, Scheduler
from .system import delete_file, tentative_file

# A job is ours if it runs this script; names are not unique.
SCRIPT = f"{NAME}-job.py"


class CronJob(NamedTuple):
    id: str
    every: int | None
    active: bool


class HermesCron(Scheduler):
    """The cron of one profile."""

    name = "hermes"
    program = "hermes"

    def __init__(self, home: Path) -> None:
        self.home = home
        self.script = home / "scripts" / SCRIPT

    def python(self, job: Job) -> None:
        return None

    def definitions(self, job: Job) -> list[Definition]:
        summary = f"{NAME}: every {job.every}m, no agent, script {SCRIPT}, delivered locally\n"
        # Hermes runs a real file in its scripts folder, with no arguments.
        return [Definition(str(self.script), job.launcher()), Definition(f"a job in {self.home}", summary)]

    def install(self, job: Job) -> None:
        before = self.jobs()
        with tentative_file(self.script, job.launcher().encode()):
            # A second `create` under the same name makes a duplicate.
            kept = next((old for old in before if old.active and old.every == job.every), None) or self.create(job)
        for old in before:
            if old is not kept:
                self.delete(old)

    def find(self) -> list[Found]:
        return [Found(f"job {job.id} in {self.home}", job.active and self.script.is_file()) for job in self.jobs()]

    def remove(self) -> None:
        for job in self.jobs():
            self.delete(job)
        delete_file(self.script)

    def when_it_runs(self) -> str:
        return "It runs while that profile's gateway does; see `hermes cron status`."

    def create(self, job: Job) -> CronJob:
        # Without "every", the job would fire once.
        options = ("--no-agent", "--script", SCRIPT, "--name", NAME, "--deliver", "local")
        said = hermes_said(run_hermes(self.home, "cron", "create", f"every {job.every}m", *options))
        for created in self.jobs():
            if created.active and created.every == job.every:
                return created
        remedy = "Check that `hermes cron create --help` lists --no-agent, or choose another scheduler with --via."
        raise Failure(EXIT_WRITE, f"Hermes did not create the job. It said: {said}\n{remedy}")

    def delete(self, job: CronJob) -> None:
        said = hermes_said(run_hermes(self.home, "cron", "remove", job.id))
        if any(left.id == job.id for left in self.jobs()):
            remedy = f"Run `hermes cron remove {job.id}` in the profile at {self.home}."
            raise Failure(EXIT_WRITE, f"Hermes did not remove job {job.id}. It said: {said}\n{remedy}")

    def jobs(self) -> list[CronJob]:
        path = self.home / "cron" / "jobs.json"
        try:
            # Hermes accepts a byte order mark, raw control characters and a bare list.
            stored = json.loads(path.read_text(encoding="utf-8-sig"), strict=False)
            return [
                CronJob(
                    id=str(job["id"]),
                    every=job["schedule"].get("minutes"),
                    active=bool(job.get("enabled", True) and job.get("no_agent")),
                )
                for job in (stored if isinstance(stored, list) else stored.get("jobs", []))
                if job.get("script") == SCRIPT
            ]
        except FileNotFoundError:
            return []
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            message = f"Cannot read {path}: {error}. Repair it until `hermes cron list` works."
            raise Failure(EXIT_WRITE, message) from None


def hermes_crons(recorded: str | None) -> list[HermesCron]:
    """One for each profile, and for the recorded folder, which may have been a profile under another HERMES_HOME."""
    homes = filter(None, [*(profile.home for profile in profiles()), recorded])
    return list({real_path(home): HermesCron(Path(home)) for home in homes}.values())
