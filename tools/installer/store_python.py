"""A Python from the Microsoft Store keeps new folders in a private place, which Windows deletes along with it."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from hermes_usage_sync import state_folder, tr

from . import kept_copy
from .job import STATE_VARIABLE
from .system import tell

PRIVATE_PLACE = "Packages/PythonSoftwareFoundation.*/LocalCache/Local/*"
SETTINGS = ("prices.json", "schedule.json")


def private_state_folder() -> Path | None:
    folder = Path(state_folder())
    return folder if sys.platform == "win32" and folder.match(PRIVATE_PLACE) else None


def move(app_data: Path, source: str, target: str) -> None:
    """cmd sees the real folders, where such a Python sees its private ones. It would expand a % in a full path."""
    command = f'if not exist "{target}" move "{source}" "{target}"'
    subprocess.run(command, shell=True, cwd=app_data, input=b"", capture_output=True, check=False)


def share_state_folder() -> None:
    """Moves a private state folder to the usual place. One that is busy stays, and is still used by every Python."""
    private = private_state_folder()
    if not private:
        return
    if os.environ.get(STATE_VARIABLE) or kept_copy.exists():  # the user or a job knows it by this path
        return
    app_data = private.parents[4]
    usual, unused = app_data / private.name, app_data / f"{private.name}.unused-{int(time.time())}"
    for name in SETTINGS:  # such a Python found in the usual folder what its own lacked
        if (usual / name).is_file() and not (private / name).exists():
            shutil.copyfile(usual / name, private / name)
    move(app_data, usual.name, unused.name)
    if unused.exists():
        tell(tr("Set aside a state folder that was not in use:\n  {path}", path=unused))
    move(app_data, str(private.relative_to(app_data)), usual.name)
    if not private.exists():
        tell(tr("Moved the ledger out of one Python's private folder, to\n  {path}", path=usual))
