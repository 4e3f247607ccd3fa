"""The plugin and the skill in each profile. The files are ours to write; only Hermes changes its config.yaml."""

from __future__ import annotations

import shutil
from pathlib import Path
from typing import Callable, NamedTuple

from hermes_usage_sync import EXIT_ATTENTION, EXIT_WRITE, Failure, Profile, tr

from .copies import Copy
from .enabling import PLUGIN, by_hand, is_enabled, switch
from .follow import SCRIPT, files_in
from .hermes import named_profile, profiles, some_profiles
from .kept_copy import TOOLS
from .system import changing, delete_file, tell, tell_problems, write_file

SKILL = "session-analytics"
SOURCE = TOOLS / "hermes_cost"
TRANSLATIONS = TOOLS / "zh_CN.json"
# `hermes plugins install` copies the plugin's folder alone, and leaves the rest to us.
TELLTALES = ("plugin.yaml", "sync_script.py", "skill/SKILL.md")
SHARING_NOTE = b"While this file exists, this profile's messaging chats see what every profile spends.\n"


class Finding(NamedTuple):
    """What a command found or did in one profile."""

    labels: list[str]
    details: tuple[str, ...] = ()
    problems: tuple[str, ...] = ()
    changed: bool = False


def plugin_copy(profile: Profile) -> Copy:
    originals = {**files_in(SOURCE), SCRIPT: TOOLS.parent / SCRIPT}
    if TRANSLATIONS.is_file():  # without them it speaks English
        originals[TRANSLATIONS.name] = TRANSLATIONS
    return Copy(Path(profile.home, "plugins", PLUGIN), originals, TELLTALES)


def skill_copy(profile: Profile) -> Copy:
    return Copy(Path(profile.home, "skills", SKILL), files_in(SOURCE / "skill"))


def folders_of(copies: list[Copy]) -> tuple[str, ...]:
    return tuple(f"  {copy.folder}" for copy in copies)


def sharing_mark(profile: Profile) -> Path:
    return Path(profile.home, "plugin-data", PLUGIN, "share-fleet")


def sharing_labels(shared: bool) -> list[str]:
    return [tr("chats see every profile")] if shared else []


def rival_skill(skill: Copy) -> Path | None:
    if skill.is_foreign():
        return skill.folder
    if skill.is_installed():
        return None
    # Hermes loads neither of two skills that have one name, whatever their categories.
    return next((path.parent for path in skill.folder.parent.glob(f"[!.]*/{SKILL}/SKILL.md")), None)


def in_the_way(folder: Path) -> str:
    return tr(
        "This was not installed from here, so it was left alone. Move it away, and run `plugin` again:\n  {path}",
        path=folder,
    )


def enable(profile: Profile) -> Finding:
    try:
        enabled = is_enabled(profile)
        if enabled:
            return Finding([tr("enabled")])
        if shutil.which("hermes"):
            tell(tr("Enabling the plugin in profile {name}. Hermes may take minutes over that.", name=profile.name))
            switch(profile, on=True)
            return Finding([tr("enabled")], changed=True)
    except Failure as failure:
        return Finding([tr("not enabled")], problems=(str(failure),))
    command = by_hand(profile, "enable")
    if enabled is None:
        advice = tr("There is no `hermes` on PATH to ask. To be sure, run:\n{command}", command=command)
        return Finding([tr("perhaps enabled")], details=(advice,))
    problem = tr("There is no `hermes` on PATH to enable the plugin. Where it works, run:\n{command}", command=command)
    return Finding([tr("not enabled")], problems=(problem,))


def install_in(profile: Profile, share_fleet: bool | None, dry_run: bool) -> Finding:
    plugin, skill = plugin_copy(profile), skill_copy(profile)
    if plugin.is_foreign():
        return Finding([tr("not installed")], problems=(in_the_way(plugin.folder),))
    rival = rival_skill(skill)
    problems = (in_the_way(rival),) if rival else ()
    wanted = [plugin] if rival else [plugin, skill]
    stale = [copy for copy in wanted if not copy.is_current()]
    shared = sharing_mark(profile).exists() if share_fleet is None else share_fleet
    if dry_run:
        label = tr("would be written and enabled") if stale else tr("would be enabled")
        return Finding([label, *sharing_labels(shared)], folders_of(stale), problems)

    labels = [tr("up to date")]
    if stale:
        labels = [tr("upgraded") if plugin.is_installed() else tr("installed")]
    if rival:
        labels.append(tr("without the skill"))
    for copy in stale:
        copy.write()
    if shared:
        write_file(sharing_mark(profile), SHARING_NOTE, private=False)
    else:
        delete_file(sharing_mark(profile))
    enabled = enable(profile)
    labels += [*enabled.labels, *sharing_labels(shared)]
    return Finding(labels, enabled.details, problems + enabled.problems, bool(stale) or enabled.changed)


def status_in(profile: Profile) -> Finding:
    plugin, skill = plugin_copy(profile), skill_copy(profile)
    if plugin.is_foreign():
        return Finding([tr("missing; the plugin of that name was not installed from here:")], folders_of([plugin]))
    if not plugin.is_installed():
        return Finding([tr("missing; run `plugin` to install it")])
    enabled, sharing = is_enabled(profile), sharing_labels(sharing_mark(profile).exists())
    checks = {
        tr("outdated"): not plugin.is_current(),
        tr("disabled"): enabled is False,
        tr("skill missing"): not skill.is_installed(),
        tr("skill outdated"): skill.is_installed() and not skill.is_current(),
    }
    faults = [fault for fault, found in checks.items() if found]
    if faults:
        remedy = tr("Run `plugin --profile {name}`, or `uninstall plugin --profile {name}`.", name=profile.name)
        return Finding([*faults, *sharing], problems=(remedy,))
    return Finding([tr("up to date"), tr("enabled") if enabled else tr("perhaps enabled"), *sharing])


def uninstall_in(profile: Profile, dry_run: bool) -> Finding:
    plugin = plugin_copy(profile)
    ours = [copy for copy in (plugin, skill_copy(profile)) if copy.is_installed()]
    if not ours:
        return Finding([tr("nothing to remove")])
    if dry_run:
        return Finding([tr("would be removed")], folders_of(ours))
    details = []
    try:
        # Hermes can only disable a plugin that it still finds.
        if plugin in ours and shutil.which("hermes") and is_enabled(profile):
            switch(profile, on=False)
    except Failure:
        details.append(tr("config.yaml may still name it, which Hermes ignores."))
    delete_file(sharing_mark(profile))
    for copy in ours:
        copy.remove()
        if copy.folder.exists():
            details.append(tr("Files that others added stay in\n  {path}", path=copy.folder))
    return Finding([tr("removed")], tuple(details), changed=True)


def tell_finding(profile: Profile, chosen: list[Profile], finding: Finding) -> None:
    has_namesake = sum(other.name == profile.name for other in chosen) > 1
    name = f"{profile.name} ({profile.home})" if has_namesake else profile.name
    tell(tr("Plugin in profile {name}: {state}", name=name, state=tr(", ").join(finding.labels)))
    for detail in finding.details:
        tell(detail)
    tell_problems(finding.problems)


def in_each(chosen: list[Profile], action: Callable[[Profile], Finding]) -> int:
    """One profile's failure does not stop the others."""
    codes, changed = [], False
    for profile in chosen:
        try:
            with changing(Path(profile.home)):
                finding = action(profile)
            if finding.problems:
                codes.append(EXIT_ATTENTION)
        except Failure as failure:
            label = tr("failed") if failure.code == EXIT_WRITE else tr("unknown")
            finding = Finding([label], problems=(str(failure),))
            codes.append(failure.code)
        tell_finding(profile, chosen, finding)
        changed |= finding.changed
    if changed:
        advice = tr(
            "What is running keeps what it loaded: start a new chat, run `hermes gateway restart`, "
            "and start `hermes dashboard` again."
        )
        tell(advice)
    return min(codes, default=0)


def install(name: str | None, share_fleet: bool | None, dry_run: bool) -> int:
    """With None for `share_fleet`, each profile keeps its choice."""
    for path in (SOURCE / "plugin.yaml", SOURCE / "skill" / "SKILL.md", TOOLS.parent / SCRIPT):
        if not path.is_file():
            message = tr("A file of the plugin is missing. Get the whole project again:\n  {path}", path=path)
            raise Failure(EXIT_WRITE, message)
    chosen = some_profiles() if name is None else [named_profile(name)]
    return in_each(chosen, lambda profile: install_in(profile, share_fleet, dry_run))


def status() -> int:
    return in_each(profiles(), status_in)


def uninstall(name: str | None, dry_run: bool) -> int:
    chosen = profiles() if name is None else [named_profile(name)]
    return in_each(chosen, lambda profile: uninstall_in(profile, dry_run))
