"""Chooses Hermes profiles, and runs the `hermes` command for one."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path

from hermes_usage_sync import EXIT_NO_HERMES, Failure, Profile, hermes_homes, is_in_wsl, real_path, tr

from .system import TIME_LIMIT_SECONDS, Result, run

# Hermes takes no other folder under profiles/ for a profile.
PROFILE_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,63}")


def profiles() -> list[Profile]:
    """Those that this machine's `hermes` command serves; one inside WSL has a Hermes of its own."""
    return [found for found in hermes_homes() if PROFILE_NAME.fullmatch(found.name) and not is_in_wsl(found.home)]


def some_profiles() -> list[Profile]:
    known = profiles()
    if not known:
        raise Failure(EXIT_NO_HERMES, tr("Found no Hermes folder. Run Hermes once, or set HERMES_HOME to its folder."))
    return known


def named_profile(name: str) -> Profile:
    known = some_profiles()
    for profile in known:
        if profile.name == name.lower():
            return profile
    names = ", ".join(sorted({profile.name for profile in known}))
    message = tr("Hermes has no profile named {name}. Give --profile one of: {names}.", name=repr(name), names=names)
    raise Failure(EXIT_NO_HERMES, message)


def current_profile() -> Profile:
    """The one that a plain `hermes` uses: in HERMES_HOME, else chosen by `hermes profile use`, else the default."""
    given = os.environ.get("HERMES_HOME")
    for profile in profiles():
        if given and profile.name != "default" and real_path(profile.home) == real_path(given):
            return profile
    choice = Path(named_profile("default").home, "active_profile")
    name = choice.read_text("utf-8-sig", "replace").strip() if choice.exists() else ""
    return named_profile(name or "default")


def has_home_channel(home: str, platform: str) -> bool:
    """On that platform, or with "" on any. /sethome saves it as a variable; nothing else of that file is used."""
    saved = Path(home, ".env")
    lines = [f"{name}={value}" for name, value in os.environ.items()]
    with suppress(OSError):
        lines += saved.read_text("utf-8-sig", "replace").splitlines()
    setting = re.compile(rf"(export )?{re.escape(platform.upper())}\w*_HOME_(CHANNEL|ROOM|ADDRESS) *= *\S")
    return any(setting.match(line.strip()) for line in lines)


def run_hermes(home: Path, *arguments: str, seconds: int = TIME_LIMIT_SECONDS) -> Result:
    """Hermes exits 0 after many failures, so the caller must check the effect."""
    # Given its root folder, Hermes moves on to the profile chosen by `hermes profile use`, unless told not to.
    stay = ["-p", "default"] if os.path.exists(home / "active_profile") else []
    variables = {"HERMES_HOME": str(home), "PYTHONIOENCODING": "utf-8", "NO_COLOR": "1"}
    return run(["hermes", *stay, *arguments], variables=variables, seconds=seconds)


def hermes_said(result: Result) -> str:
    # Warnings come first on stderr, and one about config.yaml may quote a key from it.
    last_line = result.stderr.strip().rpartition(b"\n")[2]
    return result._replace(stderr=last_line if result.code else b"").said("utf-8")
