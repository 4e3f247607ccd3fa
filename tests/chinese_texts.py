"""Finds the texts to translate. Run it to tidy tools/zh_CN.json: it sorts the file, drops the entries that nothing
uses, and gives each new text an empty entry to fill in."""

import ast
import json
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

PROJECT = Path(__file__).resolve().parent.parent
FILE = PROJECT / "tools" / "zh_CN.json"


class Use(NamedTuple):
    """A call of tr, translatable or counted."""

    place: str
    function: str
    call: ast.Call

    @property
    def argument(self):
        return self.call.args[1 if self.function == "counted" else 0]

    @property
    def text(self):
        """The entry that it looks up, or None if that is not written in the call."""
        if not isinstance(self.argument, ast.Constant):
            return None
        return "{count} " + self.argument.value if self.function == "counted" else self.argument.value


def uses_in(tree, name):
    for node in ast.walk(tree):
        if isinstance(node, ast.Call):
            function = getattr(node.func, "id", None) or getattr(node.func, "attr", None)
            if function in ("tr", "translatable", "counted"):
                yield Use(f"{name}:{node.lineno}", function, node)


@lru_cache(maxsize=None)
def sources():
    paths = [PROJECT / "hermes_usage_sync.py", *sorted((PROJECT / "tools").rglob("*.py"))]
    return {path.relative_to(PROJECT).as_posix(): ast.parse(path.read_bytes()) for path in paths}


@lru_cache(maxsize=None)
def uses():
    return [use for name, tree in sources().items() for use in uses_in(tree, name)]


def texts():
    return {use.text for use in uses()} - {None}


def entries():
    return json.loads(FILE.read_bytes())


def written(translations):
    """Sorted, with one entry to a line, so that changes merge."""
    return json.dumps(translations, ensure_ascii=False, indent=0, sort_keys=True) + "\n"


if __name__ == "__main__":
    old = entries()
    for text in sorted(old.keys() - texts()):
        print(f"dropped: {text!r}: {old[text]!r}")
    for text in sorted(texts() - old.keys()):
        print(f"to translate: {text!r}")
    FILE.write_bytes(written({text: old.get(text, "") for text in texts()}).encode())
