"""Hermes' `cron` command: as a next step to type, and as run by --pause-runaways."""

from __future__ import annotations

import json
import os
import re
import sys
from typing import Sequence

from ..sync_script import tr

TIME_LIMIT = 60  # seconds
PLAIN_WORD = re.compile(r"\w[\w.-]*")  # no program, and no batch file on Windows, reads more into it


def typed(command: Sequence[str]) -> str:
    """For a person to paste into a shell."""
    import shlex

    return shlex.join(command)


def cron_command(home: str, *arguments: str) -> list[str]:
    """For the profile in that folder. Without -p, Hermes takes the one chosen by `hermes profile use`."""
    parent, name = os.path.split(home)
    if os.path.basename(parent) == "profiles":
        return ["hermes", "-p", name, "cron", *arguments]
    if os.path.exists(os.path.join(home, "active_profile")):
        return ["hermes", "-p", "default", "cron", *arguments]
    return ["hermes", "cron", *arguments]


def is_enabled(home: str, job: str) -> bool | None:
    """None unless the profile's jobs.json can be read and has a job of that id."""
    try:
        with open(os.path.join(home, "cron", "jobs.json"), "rb") as file:
            document = json.loads(file.read(), strict=False)  # as leniently as Hermes does
        jobs = document["jobs"] if isinstance(document, dict) else document
        by_id = jobs if isinstance(jobs, dict) else {fields.get("id"): fields for fields in jobs}
        return bool(by_id[job].get("enabled", True)) and by_id[job].get("state") != "paused"
    except (OSError, ValueError, RecursionError, LookupError, TypeError, AttributeError):
        return None


def pause(home: str, job: str) -> str:
    """Returns why the job is not paused, or nothing. Hermes exits 0 either way, so jobs.json decides."""
    import shutil
    import subprocess

    # A Hermes job runs under Hermes' own Python, whose folder has the command even where a service's PATH lacks it.
    program = shutil.which("hermes") or shutil.which("hermes", path=os.path.dirname(sys.executable))
    if not program:
        return tr("There is no `hermes` on PATH.")
    if not PLAIN_WORD.fullmatch(job):
        return tr("Its id is not one that Hermes makes.")
    try:
        subprocess.run(
            [program, *cron_command(home, "pause", job)[1:]],
            env={**os.environ, "HERMES_HOME": home},
            input=b"",
            capture_output=True,  # Hermes' answer can quote the job's prompt
            timeout=TIME_LIMIT,
        )
    except subprocess.TimeoutExpired:
        pass
    except OSError as error:
        return tr("`hermes` cannot be started: {error}.", error=error.strerror)
    return "" if is_enabled(home, job) is False else tr("`hermes cron pause` had no effect.")
