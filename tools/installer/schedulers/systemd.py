"""A timer and its service, in the user's own systemd."""

from __future__ import annotations

import json
import os
import re
import shutil
from pathlib import Path

from hermes_usage_sync import Failure, tr, user_folder

from ..job import DESCRIPTION, NAME, Job
from ..system import delete_file, must_run, run, tentative_file
from .base import Definition, Found, Scheduler

SERVICE, TIMER = f"{NAME}.service", f"{NAME}.timer"
SYSTEMCTL = ("systemctl", "--user")
QUOTED = re.compile(r'"(?:[^"\\]|\\.)*"')


class Systemd(Scheduler):
    name = "systemd"
    program = "systemctl"

    def definitions(self, job: Job) -> list[Definition]:
        return [
            Definition(str(unit_path(SERVICE)), service_unit(job)),
            Definition(str(unit_path(TIMER)), timer_unit(job)),
        ]

    def install(self, job: Job) -> None:
        systemctl("show-environment")
        replacing = os.path.exists(unit_path(TIMER))
        service, timer = service_unit(job).encode(), timer_unit(job).encode()
        try:
            with tentative_file(unit_path(SERVICE), service), tentative_file(unit_path(TIMER), timer):
                if os.environ.get("XDG_CONFIG_HOME"):
                    # systemd starts before the shell's profile sets this, and then looks elsewhere for units.
                    systemctl("link", "--force", str(unit_path(SERVICE)), str(unit_path(TIMER)))
                systemctl("daemon-reload")
                systemctl("restart", TIMER)
                systemctl("enable", TIMER)
        except Failure:
            run([*SYSTEMCTL, "daemon-reload"])
            run([*SYSTEMCTL, "restart" if replacing else "stop", TIMER])
            raise

    def find(self) -> list[Found]:
        if not os.path.exists(unit_path(TIMER)):
            return []
        return [Found(str(unit_path(TIMER)), active=manager_answers("is-active", TIMER))]

    def installed_words(self) -> list[str]:
        quoted = QUOTED.findall(unit_path(SERVICE).read_text("utf-8"))
        return [json.loads(word).replace("%%", "%").replace("$$", "$") for word in quoted]

    def remove(self) -> None:
        # Without a running manager no timer is ticking, and deleting the files is all there is to do.
        running = manager_answers()
        if running:
            systemctl("disable", "--now", TIMER)
            run([*SYSTEMCTL, "disable", SERVICE])  # Removes its link, if it has one.
        for name in (f"timers.target.wants/{TIMER}", SERVICE, TIMER):
            delete_file(unit_path(name))
        if running:
            systemctl("daemon-reload")

    def when_it_runs(self) -> str:
        return tr("It runs while you are logged in; after `loginctl enable-linger`, always.")


def systemctl(*arguments: str) -> None:
    remedy = tr(
        "Run this in a login session where `systemctl --user status` works, or choose another scheduler with --via."
    )
    must_run([*SYSTEMCTL, *arguments], remedy)


def manager_answers(*question: str) -> bool:
    return bool(shutil.which("systemctl")) and run([*SYSTEMCTL, *(question or ["show-environment"])]).code == 0


def unit_path(name: str) -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or user_folder(".config"), "systemd", "user", name)


def quote(word: str) -> str:
    # A unit file takes JSON's escapes, and expands % and $ even inside quotes.
    return json.dumps(word, ensure_ascii=False).replace("%", "%%").replace("$", "$$")


def service_unit(job: Job) -> str:
    # systemd refuses a program whose own path holds a quote or a backslash, but takes any argument.
    return f"""\
[Unit]
Description={DESCRIPTION}

[Service]
Type=oneshot
TimeoutStartSec=1h
ExecStart=/bin/sh -c 'exec "$$0" "$$@"' {" ".join(map(quote, job.command))}
"""


def timer_unit(job: Job) -> str:
    return f"""\
[Unit]
Description=Starts {SERVICE}

[Timer]
OnActiveSec=10s
OnUnitActiveSec={job.every}min
AccuracySec=1s

[Install]
WantedBy=timers.target
"""
