"""A launch agent, on macOS."""

from __future__ import annotations

import os
import plistlib
import shutil
import time
from contextlib import suppress
from pathlib import Path
from xml.parsers.expat import ExpatError

from hermes_usage_sync import EXIT_WRITE, Failure, state_folder, tr, translatable, user_folder

from ..job import NAME, Job
from ..system import delete_file, must_run, run, tentative_file
from .base import Definition, Found, Scheduler

LABEL = f"local.{NAME}"
REMEDY = translatable("Run this as the user who is logged in at the Mac's screen, without sudo, or use --via cron.")
# launchd gives a running job 20 seconds to stop.
UNLOAD_SECONDS = 30


class Launchd(Scheduler):
    name = "launchd"
    program = "launchctl"

    def definitions(self, job: Job) -> list[Definition]:
        return [Definition(str(agent_path()), agent(job).decode())]

    def install(self, job: Job) -> None:
        was_loaded = is_loaded()
        try:
            with tentative_file(agent_path(), agent(job)):
                unload()
                delete_file(error_log())  # its errors were the earlier schedule's
                load()
        except Failure:
            if was_loaded:
                with suppress(Failure):
                    load()
            raise

    def find(self) -> list[Found]:
        return [Found(str(agent_path()), active=is_loaded())] if os.path.exists(agent_path()) else []

    def installed_words(self) -> list[str]:
        try:
            return list(plistlib.loads(agent_path().read_bytes()).get("ProgramArguments", []))
        except ExpatError:
            return []

    def remove(self) -> None:
        unload()
        delete_file(agent_path())

    def when_it_runs(self) -> str:
        return tr("It runs while you are logged in.")

    def errors(self) -> list[str]:
        log, sync_log = error_log(), Path(state_folder(), "sync.log")
        if not log.exists() or not log.stat().st_size:
            return []
        if sync_log.exists() and sync_log.stat().st_mtime >= log.stat().st_mtime:  # it has run since
            return []
        return [tr("launchd could not run the sync. The reason is in\n  {path}", path=log)]


def error_log() -> Path:
    """Without one, launchd throws away what a Python that cannot start has to say."""
    return Path(state_folder(), "launchd.log")


def agent_path() -> Path:
    return Path(user_folder("Library", "LaunchAgents", f"{LABEL}.plist"))


def agent(job: Job) -> bytes:
    keys = {
        "Label": LABEL,
        "ProgramArguments": job.command,
        "StartInterval": job.every * 60,
        "RunAtLoad": True,
        "StandardErrorPath": str(error_log()),
    }
    return plistlib.dumps(keys)


def domain() -> str:
    return f"gui/{os.getuid()}"  # type: ignore[attr-defined,unused-ignore]


def is_loaded() -> bool:
    return bool(shutil.which("launchctl")) and run(["launchctl", "print", f"{domain()}/{LABEL}"]).code == 0


def load() -> None:
    # A label that was once disabled stays so, and cannot be loaded.
    must_run(["launchctl", "enable", f"{domain()}/{LABEL}"], tr(REMEDY))
    must_run(["launchctl", "bootstrap", domain(), str(agent_path())], tr(REMEDY))


def unload() -> None:
    if not is_loaded():
        return
    # bootout can return before the job has gone, and until then bootstrap fails with "Input/output error".
    result = run(["launchctl", "bootout", f"{domain()}/{LABEL}"])
    deadline = time.monotonic() + UNLOAD_SECONDS
    while is_loaded():
        if time.monotonic() > deadline:
            message = tr("launchd did not unload {label}: {said}", label=LABEL, said=result.said())
            raise Failure(EXIT_WRITE, f"{message}\n{tr(REMEDY)}")
        time.sleep(0.2)
