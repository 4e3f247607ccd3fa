"""What every job starts: brings the kept copy of the project up to date, and runs one of its tools.

    follow.py TOOL [ARGUMENTS]

So an upgrade in place takes effect with the next run, and a project that is gone or closed to the job is not missed.
This file imports nothing of ours, because that would load the old version.
"""

from __future__ import annotations

import json
import os
import runpy
import sys
from contextlib import suppress
from pathlib import Path

SCRIPT = "hermes_usage_sync.py"
ORIGIN = "origin.json"  # in the kept copy: the tools folder that it was made from, and who owned that


def files_in(folder: Path) -> dict[str, Path]:
    """By relative name. Python's caches and hidden files, such as a file manager leaves, do not count."""
    found = {}
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if name != "__pycache__" and not name.startswith(".")]
        paths = [Path(parent, name) for name in files if not name.startswith(".")]
        found.update({path.relative_to(folder).as_posix(): path for path in paths})
    return found


def project_files(tools: Path) -> dict[str, Path]:
    """By their names in a checkout. A wheel has another name for tools/."""
    return {SCRIPT: tools.parent / SCRIPT, **{f"tools/{name}": path for name, path in files_in(tools).items()}}


def changes(tools: Path, copy: Path) -> dict[Path, bytes]:
    """All is read before any is written, so that a project that is only partly readable changes nothing."""
    contents = {copy / name: original.read_bytes() for name, original in project_files(tools).items()}
    return {path: content for path, content in contents.items() if not path.exists() or path.read_bytes() != content}


def update(tools: Path, copy: Path) -> None:
    for path, content in changes(tools, copy).items():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f".{path.name}.{os.getpid()}.tmp")
        partial.write_bytes(content)
        partial.replace(path)


def owners(tools: Path) -> list[int]:
    return [path.stat().st_uid for path in (tools.parent, tools, tools.parent / SCRIPT)]


def follow(copy: Path) -> None:
    origin = json.loads((copy / ORIGIN).read_bytes())
    tools = Path(origin["tools"])
    # Once a project under /tmp is gone, another user could put a program of theirs in its place.
    if owners(tools) == origin["owners"]:
        update(tools, copy)


def main() -> None:
    copy = Path(__file__).resolve().parents[2]
    with suppress(OSError, ValueError):
        follow(copy)
    sys.argv = [str(copy / "tools" / sys.argv[1]), *sys.argv[2:]]
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
