"""The plugin and the skill in each profile. The files are ours to write; only Hermes changes its config.yaml."""

from __future__ import annotations

import json
import shutil
from pathlib import Path
from typing import Callable, NamedTuple

import hermes_usage_sync
from hermes_usage_sync import EXIT_ATTENTION, EXIT_WRITE, Failure, Profile

from .copies import Copy, files_in
from .hermes import hermes_said, named_profile, profiles, run_hermes, some_profiles
from .job import TOOLS
from .system import changing, report, tell

PLUGIN, SKILL = "hermes-cost", "session-analytics"
SOURCE = TOOLS / "hermes_cost"
RESTART = "Open chats and a running gateway keep what they loaded: start a new chat, and run `hermes gateway restart`."


class Outcome(NamedTuple):
    summary: str
    problems: list[str]
    changed: bool = False


def plugin_copy(profile: Profile) -> Copy:
    script = Path(hermes_usage_sync.__file__)
    return Copy(Path(profile.home, "plugins", PLUGIN), {**files_in(SOURCE), script.name: script})


def skill_copy(profile: Profile) -> Copy:
    return Copy(Path(profile.home, "skills", SKILL), files_in(SOURCE / "skill"))


def rival_skill(skill: Copy) -> Path | None:
    if skill.is_foreign():
        return skill.folder
    # Hermes loads neither of two skills that have one name, whatever their categories.
    elsewhere = (path.parent for path in skill.folder.parent.glob(f"[!.]*/{SKILL}/SKILL.md"))
    return None if skill.is_installed() else next(elsewhere, None)


def in_the_way(folder: Path) -> str:
    return f"This was not installed from here, so it was left alone. Move it away, and run `plugin` again:\n  {folder}"


def is_enabled(profile: Profile) -> bool | None:
    """None if there is no telling without the `hermes` command."""
    config = Path(profile.home, "config.yaml")
    if not shutil.which("hermes"):
        return None if config.exists() and PLUGIN.encode() in config.read_bytes() else False
    result = run_hermes(Path(profile.home), "plugins", "list", "--json")
    # Hermes goes on with its defaults, and to enable or disable a plugin it would save them over the user's settings.
    if b"Failed to parse" in result.stderr and config.name.encode() in result.stderr:
        remedy = "Repair it until `hermes plugins list` gives no warning, and run this again"
        raise Failure(
            EXIT_ATTENTION, f"Hermes cannot read its settings, so they were left alone. {remedy}:\n  {config}"
        )
    try:
        listing, _ = json.JSONDecoder().raw_decode("[" + ("\n" + result.stdout.decode()).partition("\n[")[2])
        return any(entry["name"] == PLUGIN and entry["status"] == "enabled" for entry in listing)
    except (ValueError, KeyError, TypeError):
        message = f"Hermes did not list its plugins. It said: {hermes_said(result)}"
        raise Failure(EXIT_ATTENTION, f"{message}\nCheck that `hermes plugins list --json` works.") from None


def by_hand(profile: Profile, verb: str) -> str:
    home = Path(profile.home)
    root = home if profile.name == "default" else home.parent.parent
    command = f"  hermes -p {profile.name} plugins {verb} {PLUGIN}"
    return command if profile.why == "the default folder" else f"{command}\n  with HERMES_HOME set to {root}"


def switch(profile: Profile, on: bool) -> None:
    verb = "enable" if on else "disable"
    # With no input, Hermes answers no to its own question whether the plugin may replace built-in tools.
    result = run_hermes(Path(profile.home), "plugins", verb, PLUGIN)
    if is_enabled(profile) is not on:
        message = f"Hermes did not {verb} the plugin. It said: {hermes_said(result)}"
        raise Failure(EXIT_ATTENTION, f"{message}\nTry it by hand:\n{by_hand(profile, verb)}")


def enable(profile: Profile) -> Outcome:
    try:
        enabled = is_enabled(profile)
        if enabled:
            return Outcome("enabled", [])
        if shutil.which("hermes"):
            switch(profile, on=True)
            return Outcome("enabled", [], changed=True)
    except Failure as failure:
        return Outcome("not enabled", [str(failure)])
    command = by_hand(profile, "enable")
    if enabled is None:
        return Outcome(f"perhaps enabled: there is no `hermes` on PATH to ask. To be sure, run:\n{command}", [])
    return Outcome(
        "not enabled", [f"There is no `hermes` on PATH to enable the plugin. Where it works, run:\n{command}"]
    )


def install_in(profile: Profile, dry_run: bool) -> Outcome:
    plugin, skill = plugin_copy(profile), skill_copy(profile)
    if plugin.is_foreign():
        return Outcome("not installed", [in_the_way(plugin.folder)])
    rival = rival_skill(skill)
    problems = [in_the_way(rival)] if rival else []
    stale = [copy for copy in ([plugin] if rival else [plugin, skill]) if not copy.is_current()]
    if dry_run:
        folders = "".join(f"\n  {copy.folder}" for copy in stale)
        return Outcome(f"would be enabled{', after writing' if stale else ''}{folders}", problems)
    done = "up to date" if not stale else "upgraded" if plugin.is_installed() else "installed"
    for copy in stale:
        copy.write()
    enabled = enable(profile)
    summary = f"{done}{' without the skill' if rival else ''}, {enabled.summary}"
    return Outcome(summary, problems + enabled.problems, bool(stale) or enabled.changed)


def status_in(profile: Profile) -> Outcome:
    plugin, skill = plugin_copy(profile), skill_copy(profile)
    if plugin.is_foreign():
        return Outcome(f"missing; the plugin of that name was not installed from here:\n  {plugin.folder}", [])
    if not plugin.is_installed():
        return Outcome("missing; run `plugin` to install it", [])
    enabled = is_enabled(profile)
    checks = {
        "outdated": not plugin.is_current(),
        "disabled": enabled is False,
        "skill missing": not skill.is_installed(),
        "skill outdated": skill.is_installed() and not skill.is_current(),
    }
    faults = ", ".join(fault for fault, found in checks.items() if found)
    if faults:
        remedy = f"Run `plugin --profile {profile.name}`, or `uninstall --profile {profile.name}`."
        return Outcome(faults, [remedy])
    return Outcome("up to date, enabled" if enabled else "up to date; there is no `hermes` on PATH to ask for more", [])


def uninstall_in(profile: Profile, dry_run: bool) -> Outcome:
    plugin = plugin_copy(profile)
    ours = [copy for copy in (plugin, skill_copy(profile)) if copy.is_installed()]
    if not ours:
        return Outcome("nothing to remove", [])
    if dry_run:
        return Outcome("would be removed from" + "".join(f"\n  {copy.folder}" for copy in ours), [])
    summary = "removed"
    try:
        # Hermes can only disable a plugin that it still finds.
        if plugin in ours and shutil.which("hermes") and is_enabled(profile):
            switch(profile, on=False)
    except Failure:
        summary += "; config.yaml may still name it, which Hermes ignores"
    for copy in ours:
        copy.remove()
    kept = "".join(f"\nFiles that others added stay in\n  {copy.folder}" for copy in ours if copy.folder.exists())
    return Outcome(summary + kept, [], changed=True)


def in_each(chosen: list[Profile], action: Callable[[Profile], Outcome]) -> int:
    """One profile's failure does not stop the others."""
    codes, changed = [], False
    for profile in chosen:
        namesakes = sum(other.name == profile.name for other in chosen)
        label = f"Plugin in profile {profile.name}{f' ({profile.home})' if namesakes > 1 else ''}"
        try:
            with changing(Path(profile.home)):
                outcome = action(profile)
            codes += [EXIT_ATTENTION] if outcome.problems else []
        except Failure as failure:
            outcome = Outcome("failed" if failure.code == EXIT_WRITE else "unknown", [str(failure)])
            codes.append(failure.code)
        tell(f"{label}: {outcome.summary}")
        report("Problem", outcome.problems)
        changed |= outcome.changed
    if changed:
        tell(RESTART)
    return min(codes, default=0)


def install(name: str | None, dry_run: bool) -> int:
    if not (SOURCE / "plugin.yaml").is_file() or not (SOURCE / "skill" / "SKILL.md").is_file():
        raise Failure(EXIT_WRITE, f"The plugin's files are missing. Get the whole project again:\n  {SOURCE}")
    chosen = some_profiles() if name is None else [named_profile(name)]
    return in_each(chosen, lambda profile: install_in(profile, dry_run))


def status() -> int:
    return in_each(profiles(), status_in)


def uninstall(name: str | None, dry_run: bool) -> int:
    chosen = profiles() if name is None else [named_profile(name)]
    return in_each(chosen, lambda profile: uninstall_in(profile, dry_run))
