"""What the sync's own --check says about the places that a schedule uses."""

from __future__ import annotations

from typing import Any, NamedTuple

from hermes_usage_sync import EXIT_NO_DASHBOARD, EXIT_NO_HERMES, parse_arguments, perform, state_folder, tr

from .job import BOOK, STATE_VARIABLE, Settings, seeing


class Checked(NamedTuple):
    last_run: str
    problems: list[str]
    notes: list[str]


def check_document(settings: Settings) -> dict[str, Any]:
    """Other machines are left out, so that no command is run; the ledger knows how old their data is."""
    with seeing({**settings.variables, STATE_VARIABLE: state_folder()}):
        return perform(parse_arguments(["--check", *settings.place_arguments()])).document


def missing_ends(settings: Settings) -> list[int]:
    """The exit codes that would mean that this sync has nothing to read, or nowhere to write."""
    has_other_machines = any(word.partition("=")[0] in ("--remote", "--import") for word in settings.arguments)
    codes = [] if has_other_machines else [EXIT_NO_HERMES]
    if BOOK not in settings.arguments:
        codes.append(EXIT_NO_DASHBOARD)
    return codes


def obstacles(settings: Settings) -> list[str]:
    """What would make the first run fail. It may be gone by then, so the schedule is made anyway."""
    document = check_document(settings)
    if document.get("code") not in missing_ends(settings):
        return []
    return [tr("The runs will fail for now. {reason}", reason=document["error"])]


def check(settings: Settings, scheduled: bool) -> Checked:
    document = check_document(settings)
    problems = list(document.get("problems", [document.get("error")]))
    notes = []
    code = document.get("code")
    if code in (EXIT_NO_HERMES, EXIT_NO_DASHBOARD) and not (scheduled and code in missing_ends(settings)):
        # No run needs what is missing: someone who uses only the plugin has no CC Switch.
        problems = [problem for problem in problems if problem != document["error"]]
        notes.append(document["error"])
    if BOOK in settings.arguments and document.get("ccSwitchDb"):
        notes.append(tr("CC Switch is here, but the schedule only books. Run `setup` to fill its dashboard."))
    return Checked(document.get("lastRun") or tr("none yet"), problems, notes)
