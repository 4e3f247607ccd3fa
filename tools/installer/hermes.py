"""Chooses a Hermes profile, and runs the `hermes` command for it."""

from __future__ import annotations

import os
from pathlib import Path

from hermes_usage_sync import EXIT_NO_HERMES, Failure, hermes_homes

from .system import run


def profile_home(name: str | None) -> Path:
    """The folder of the named profile; with no name, the one in HERMES_HOME, else the default one."""
    profiles = hermes_homes()
    if not profiles:
        raise Failure(EXIT_NO_HERMES, "Found no Hermes folder. Run Hermes once, or set HERMES_HOME to its folder.")
    current = os.path.expanduser(os.environ.get("HERMES_HOME", ""))
    if name is None and os.path.isdir(current):
        return Path(os.path.abspath(current))
    for profile in profiles:
        if profile.name == (name or "default"):
            return Path(profile.home)
    names = ", ".join(sorted({profile.name for profile in profiles}))
    raise Failure(EXIT_NO_HERMES, f"Hermes has no profile named {name or 'default'}. Give --profile one of: {names}.")


def run_hermes(home: Path, *arguments: str) -> str:
    """Returns what Hermes said. It exits 0 after many failures, so the caller must check the effect."""
    # Given its root folder, Hermes moves on to the profile chosen by `hermes profile use`, unless told not to.
    stay = ["-p", "default"] if os.path.exists(home / "active_profile") else []
    variables = {"HERMES_HOME": str(home), "PYTHONIOENCODING": "utf-8", "NO_COLOR": "1"}
    return run(["hermes", *stay, *arguments], variables=variables).said("utf-8")
