"""A Python from the Microsoft Store keeps new folders in a private place, which Windows deletes along with it."""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path

from hermes_usage_sync import state_folder, tr

from . import kept_copy
from .system import tell

PRIVATE_PLACE = "Packages/PythonSoftwareFoundation.*/LocalCache/Local/*"


def share_state_folder() -> None:
    """Moves a private state folder to the usual place if that is free. One that stays is still used by every Python."""
    private = Path(state_folder())
    if sys.platform != "win32" or not private.match(PRIVATE_PLACE):
        return
    if os.environ.get("HERMES_USAGE_SYNC_HOME") or kept_copy.exists():  # the user or a job knows it by this path
        return
    app_data = private.parents[4]
    # cmd sees the real folders, where such a Python sees its private ones. It would expand a % in a full path.
    move = f'if not exist "{private.name}" move "{private.relative_to(app_data)}" "{private.name}"'
    subprocess.run(move, shell=True, cwd=app_data, input=b"", capture_output=True, check=False)
    if not private.exists():
        tell(tr("Moved the ledger out of one Python's private folder, to\n  {path}", path=app_data / private.name))
