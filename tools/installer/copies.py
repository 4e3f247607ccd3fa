"""A folder of our files among the user's. A list in it names the files that are ours; no other is ever removed."""

from __future__ import annotations

import json
import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Iterable, NamedTuple

from .follow import files_in
from .system import delete_file, write_file

FILE_LIST = ".hermes-usage-install.json"


class Copy(NamedTuple):
    folder: Path
    originals: dict[str, Path]
    telltales: tuple[str, ...] = ()  # files that show a folder without a list to be ours, copied by other means

    def is_ours_unlisted(self) -> bool:
        if not self.telltales or self.folder.resolve() != self.folder.parent.resolve() / self.folder.name:
            return False  # a link leads to someone's checkout
        return all((self.folder / name).is_file() for name in self.telltales)

    def is_foreign(self) -> bool:
        if not os.path.lexists(self.folder) or (self.folder / FILE_LIST).is_file() or self.is_ours_unlisted():
            return False
        return not self.folder.is_dir() or any(self.folder.iterdir())

    def listed(self) -> set[str]:
        try:
            return set(json.loads((self.folder / FILE_LIST).read_bytes()))
        except (FileNotFoundError, NotADirectoryError):
            return set(self.originals) if self.is_ours_unlisted() else set()
        except (ValueError, TypeError):
            return set(self.originals)

    def is_installed(self) -> bool:
        return bool(self.listed())

    def differing(self) -> list[str]:
        present = files_in(self.folder)
        return [
            name
            for name, original in self.originals.items()
            if name not in present or present[name].read_bytes() != original.read_bytes()
        ]

    def is_current(self) -> bool:
        return self.listed() == set(self.originals) and not self.differing()

    def write(self) -> None:
        # The list comes first, so that the next run can finish a copy that was cut off.
        self.write_list({*self.listed(), *self.originals})
        for name in self.differing():
            write_file(self.folder / name, self.originals[name].read_bytes(), private=False)
        self.keep_only(self.originals)

    def remove(self) -> None:
        self.keep_only(())
        # While it holds the user's additions, the empty list keeps the folder open to a later install.
        if os.listdir(self.folder) == [FILE_LIST]:
            delete_file(self.folder / FILE_LIST)
            with suppress(OSError):
                self.folder.rmdir()

    def keep_only(self, names: Iterable[str]) -> None:
        unwanted = self.listed().difference(names)
        for name, path in files_in(self.folder).items():
            if name in unwanted:
                delete_file(path)
                shutil.rmtree(path.parent / "__pycache__", ignore_errors=True)
                with suppress(OSError):
                    os.removedirs(path.parent)  # Only empty folders go, so it stops at the list.
        self.write_list(names)

    def write_list(self, names: Iterable[str]) -> None:
        write_file(self.folder / FILE_LIST, json.dumps(sorted(names), indent=1).encode(), private=False)
