"""Asks Hermes whether the plugin is enabled, and has it switch the plugin on or off."""

from __future__ import annotations

import json
import os
import shutil
from pathlib import Path

from hermes_usage_sync import EXIT_ATTENTION, Failure, Profile, tr

from .hermes import hermes_said, run_hermes

PLUGIN = "hermes-cost"
SWITCH_SECONDS = 30 * 60  # newer versions of Hermes may download a Python first


def is_enabled(profile: Profile) -> bool | None:
    """None if there is no telling without the `hermes` command."""
    config = Path(profile.home, "config.yaml")
    if not shutil.which("hermes"):
        is_named = config.exists() and PLUGIN.encode() in config.read_bytes()
        return None if is_named else False
    result = run_hermes(Path(profile.home), "plugins", "list", "--json")
    # Hermes goes on with its defaults, and to enable or disable a plugin it would save them over the user's settings.
    if b"Failed to parse" in result.stderr and config.name.encode() in result.stderr:
        message = tr(
            "Hermes cannot read its settings, so they were left alone. "
            "Repair them until `hermes plugins list` gives no warning, and run this again:\n  {path}",
            path=config,
        )
        raise Failure(EXIT_ATTENTION, message)
    try:
        printed = "\n" + result.stdout.decode()  # other lines can come before and after the list
        listing, _ = json.JSONDecoder().raw_decode(printed, printed.index("\n[") + 1)
        return any(entry["name"] == PLUGIN and entry["status"] == "enabled" for entry in listing)
    except (ValueError, KeyError, TypeError):
        message = tr(
            "Hermes did not list its plugins. It said: {said}\nCheck that `hermes plugins list --json` works.",
            said=hermes_said(result),
        )
        raise Failure(EXIT_ATTENTION, message) from None


def by_hand(profile: Profile, verb: str) -> str:
    home = Path(profile.home)
    root = home if profile.name == "default" else home.parent.parent
    command = f"  hermes -p {profile.name} plugins {verb} {PLUGIN}"
    if root == Path.home() / ".hermes" and not os.environ.get("HERMES_HOME"):
        return command
    return tr("{command}\n  with HERMES_HOME set to {path}", command=command, path=root)


def switch(profile: Profile, on: bool) -> None:
    verb = "enable" if on else "disable"
    # With no input, Hermes answers no to its own question whether the plugin may replace built-in tools.
    result = run_hermes(Path(profile.home), "plugins", verb, PLUGIN, seconds=SWITCH_SECONDS)
    if is_enabled(profile) is not on:
        message = tr(
            "Hermes did not switch the plugin on or off. It said: {said}\nTry it by hand:\n{command}",
            said=hermes_said(result),
            command=by_hand(profile, verb),
        )
        raise Failure(EXIT_ATTENTION, message)
