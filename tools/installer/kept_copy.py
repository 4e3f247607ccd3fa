"""The copy of the project that the jobs run. It lies in the state folder, which nobody tidies and macOS leaves open."""

from __future__ import annotations

import json
import shutil
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator

from hermes_usage_sync import make_folder, state_folder, tr

from . import follow
from .system import changing, delete_file, write_file

TOOLS = Path(__file__).resolve().parent.parent


def folder() -> Path:
    return Path(state_folder(), "kept-copy")


def exists() -> bool:
    return (folder() / follow.ORIGIN).is_file()


def words_to_run(tool: str) -> list[str]:
    """The script and the first argument that run a file or folder of tools/."""
    return [str(folder() / "tools" / "installer" / "follow.py"), tool]


def write() -> None:
    copy = folder()
    if copy.resolve() == TOOLS.parent:  # the installer was started from the copy itself
        return
    with changing(copy):
        make_folder(state_folder())
        origin = {"tools": str(TOOLS), "owners": follow.owners(TOOLS)}
        write_file(copy / follow.ORIGIN, json.dumps(origin).encode())
        follow.update(TOOLS, copy)
        current = {follow.ORIGIN, *follow.project_files(TOOLS)}
        for name, path in follow.files_in(copy).items():
            if name not in current:
                delete_file(path)


def remove() -> None:
    if exists():
        shutil.rmtree(folder(), ignore_errors=True)


@contextmanager
def tentative() -> Iterator[None]:
    """Writes the copy. If the block fails, one that no earlier job needs goes again."""
    was_there = exists()
    try:
        write()
        yield
    except BaseException:
        if not was_there:
            remove()
        raise


def notes() -> list[str]:
    if not exists() or not follow.changes(TOOLS, folder()):
        return []
    return [tr("The jobs last ran another version than this one. Run `schedule` to give them this one now.")]
