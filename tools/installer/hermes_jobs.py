"""A script of ours as a `no_agent` job in one profile. Hermes makes each change, and jobs.json shows if it did."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, NamedTuple

from hermes_usage_sync import EXIT_WRITE, Failure, real_path, tr

from .hermes import hermes_said, profiles, run_hermes
from .system import delete_file, tentative_file


class HermesJob(NamedTuple):
    id: str
    every: int | None
    deliver: str
    active: bool
    due: str  # the time of the next run, in ISO form
    failed: bool
    undelivered: bool


class ScriptJobs:
    """The jobs in one profile that run a script of ours. They are known by that, because names are not unique."""

    def __init__(self, home: Path, name: str) -> None:
        self.home, self.name = home, name
        # Hermes runs a real file in its scripts folder, with no arguments.
        self.script = home / "scripts" / f"{name}-job.py"

    def where(self, job: HermesJob) -> str:
        return tr("job {id} in {path}", id=job.id, path=self.home)

    def install(self, text: str, every: int, deliver: str) -> HermesJob:
        """Leaves one job. On failure the previous one still runs."""
        before = self.find()
        with tentative_file(self.script, text.encode()):
            kept = self.running(every, deliver) or self.create(every, deliver)
        for old in before:
            if old.id != kept.id:
                self.delete(old)
        return kept

    def remove(self) -> None:
        for job in self.find():
            self.delete(job)
        delete_file(self.script)

    def running(self, every: int, deliver: str) -> HermesJob | None:
        return next((job for job in self.find() if job.active and (job.every, job.deliver) == (every, deliver)), None)

    def create(self, every: int, deliver: str) -> HermesJob:
        options = ("--no-agent", "--script", self.script.name, "--name", self.name, "--deliver", deliver)
        result = run_hermes(self.home, "cron", "create", f"every {every}m", *options)  # without "every" it fires once
        created = self.running(every, deliver)
        if not created:
            message = tr(
                "Hermes did not create the job. It said: {said}\n"
                "Check that `hermes cron create --help` lists --no-agent.",
                said=hermes_said(result),
            )
            raise Failure(EXIT_WRITE, message)
        return created

    def delete(self, job: HermesJob) -> None:
        result = run_hermes(self.home, "cron", "remove", job.id)
        if any(left.id == job.id for left in self.find()):
            message = tr(
                "Hermes did not remove job {id}. It said: {said}\n"
                "Run `hermes cron remove {id}` in the profile at {path}.",
                id=job.id,
                said=hermes_said(result),
                path=self.home,
            )
            raise Failure(EXIT_WRITE, message)

    def find(self) -> list[HermesJob]:
        path = self.home / "cron" / "jobs.json"
        try:
            return [self.job_of(stored) for stored in stored_jobs(path) if stored.get("script") == self.script.name]
        except FileNotFoundError:
            return []
        except (OSError, ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            message = tr(
                "Cannot read {path}: {error}. Repair it until `hermes cron list` works.", path=path, error=error
            )
            raise Failure(EXIT_WRITE, message) from None

    def job_of(self, stored: dict[str, Any]) -> HermesJob:
        return HermesJob(
            id=str(stored["id"]),
            every=stored["schedule"].get("minutes"),
            deliver=str(stored.get("deliver") or "local"),
            active=bool(stored.get("enabled", True) and stored.get("no_agent") and self.script.is_file()),
            due=str(stored.get("next_run_at") or ""),
            failed=stored.get("last_status") == "error",
            undelivered=bool(stored.get("last_delivery_error")),
        )


def stored_jobs(path: Path) -> list[dict[str, Any]]:
    # Hermes accepts a byte order mark, raw control characters and a bare list.
    stored = json.loads(path.read_text(encoding="utf-8-sig"), strict=False)
    jobs = stored if isinstance(stored, list) else stored.get("jobs", [])
    if isinstance(jobs, dict):
        return [{"id": key, **job} for key, job in jobs.items()]
    return list(jobs)


def homes_to_search(recorded: str | None) -> list[Path]:
    """Each profile, and the recorded folder, which may have been a profile under another HERMES_HOME."""
    homes = filter(None, [*(profile.home for profile in profiles()), recorded])
    return list({real_path(home): Path(home) for home in homes}.values())
