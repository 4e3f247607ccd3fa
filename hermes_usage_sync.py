#!/usr/bin/env python3
"""Puts Hermes Agent's usage on CC Switch's dashboard: every call once, as it was, at what it cost.

This file is the whole sync. It needs Python 3.8 or later and nothing else; run it with --help.

    locate -> read Hermes -> price -> export -> book in the ledger -> deliver to CC Switch -> adopt -> modes -> CLI

Each section uses only those above it. Hermes' files are never written. The words have one meaning each:

    profile   one Hermes home, with its database file
    session   one conversation or cron run: an id and a start time, in whichever file it is found
    route     a model, the way to reach it and pay for it, and the auxiliary task if there is one
    counter   Hermes' running sums for one route of one session
    record    one attempt at a call, as a log has it
    reply     the time of a message of the assistant's: one for each main-loop call
    snapshot  a counter as one file held it; `previous` is that file's last one, `peak` the highest from anywhere
    growth    what a counter has gained and the ledger does not have yet
    entry     a recorded call, a failed attempt, or the other calls of a growth that fall in one quarter hour
    sighting  a price that the catalogue gave for a route, and from when to when
    plan      how an entry goes to the dashboard, or why it is withheld
    row       one request on the dashboard

Money is in whole nano-dollars. A routine run is mostly start-up, so slow imports stand where they are needed.
MIT licence.
"""

from __future__ import annotations

import sys

# A remote reads this file from stdin. A json.py in its working folder would then be imported in place of Python's.
if __name__ == "__main__" and sys.argv[0] == "-" and not getattr(sys.flags, "safe_path", sys.flags.isolated):
    del sys.path[0]

__lazy_modules__ = ["bisect", "hashlib"]  # from Python 3.15 on, loaded at first use: an idle sync has none

import atexit
import json
import os
import re
import sqlite3
import time
from bisect import bisect_left, bisect_right
from collections import defaultdict
from contextlib import ExitStack, closing, contextmanager, suppress
from contextvars import ContextVar, copy_context
from datetime import datetime, timezone
from functools import cached_property, lru_cache, partial
from hashlib import blake2b
from itertools import accumulate, chain, combinations, dropwhile, groupby, islice, takewhile
from operator import add, attrgetter, itemgetter, lt, mul, sub
from typing import IO, TYPE_CHECKING, Any, Callable, Iterable, Iterator, NamedTuple, Sequence, TextIO, TypeVar

if TYPE_CHECKING:
    from argparse import ArgumentParser
    from typing import NoReturn

__version__ = "2.1.0"
__all__ = [
    "DAY", "DOLLAR", "EXIT_ATTENTION", "EXIT_BAD_HERMES", "EXIT_NO_DASHBOARD", "EXIT_NO_HERMES", "EXIT_USAGE",
    "EXIT_WRITE", "LOCATION_VARIABLES", "NOTHING", "PLANNED_COST", "SHOWN", "Accounts", "Failure", "Health",
    "HermesDatabase", "Ledger", "Options", "Outcome", "Price", "Pricer", "Profile", "Route", "Usage", "__version__",
    "argument_parser", "clock", "closed_up", "command_for", "config_value", "counted", "digest", "failure_of",
    "find_ledger", "full_path", "hermes_homes", "is_in_wsl", "language_for", "make_folder", "name_of", "open_accounts",
    "parse_arguments", "perform", "places_to_show", "prepare_console", "printable", "profile_at", "put", "real_path",
    "replace_file", "say", "speaking", "state_folder", "text_of", "total_of", "tr", "translatable", "user_folder",
    "width_of", "wrapped", "write_output",
]

EXIT_USAGE = 2
EXIT_NO_HERMES = 10
EXIT_BAD_HERMES = 11
EXIT_NO_DASHBOARD = 20
EXIT_BAD_DASHBOARD = 21
EXIT_WRITE = 30
EXIT_WOULD_DOUBLE = 40
EXIT_ATTENTION = 42
EXIT_INTERRUPTED = 130

DOLLAR = 10**9
DAY, HOUR = 86400, 3600
QUARTER_HOUR = 900  # every time zone's midnight is on one
MIB = 2**20
EARLIEST, LATEST = 946684800, 4102444800  # the years 2000 and 2100
SMALL_CACHE = "PRAGMA cache_size = 48"  # a scan is a third faster when it reuses a few pages of memory
BAD_DATA = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)  # from others' JSON

Item = TypeVar("Item")
Opened = TypeVar("Opened", bound="Database")
Closable = TypeVar("Closable", bound="Database | IO[bytes]")


class Failure(Exception):
    """Something that the user must hear about: the cause, the remedy and the exit code."""

    def __init__(self, code: int, *sentences: str) -> None:
        super().__init__("\n".join(sentences))
        self.code = code


class Options:
    """The command line. None means "as last time" for the options that the ledger remembers."""

    mode = "sync"
    hermes_dbs: Sequence[str] = ()
    imports: Sequence[str] = ()
    remotes: Sequence[str] = ()
    remote_timeout = 60
    cc_switch_db: str | None = None
    state_db: str | None = None
    export: str | None = None
    cursor = ""
    days: int | None = None
    first_run = "backfill"
    rows: str | None = None
    cost_source: str | None = None
    status_code: int | None = None
    exclude_providers: list[str] | None = None
    register_provider = dry_run = yes = json = verbose = False


class Usage(NamedTuple):
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0  # a part of the output
    cost_nano: int = 0

    @property
    def tokens(self) -> tuple[int, int, int, int]:
        return self[1:5]

    @property
    def counts(self) -> tuple[int, ...]:
        return self[:6]

    @property
    def calls_and_tokens(self) -> tuple[int, ...]:
        return self[:5]

    @property
    def prompt_tokens(self) -> int:
        return self.input_tokens + self.cache_read_tokens + self.cache_write_tokens

    def plus(self, other: Usage) -> Usage:
        return Usage._make(map(add, self, other))

    def minus(self, other: Usage) -> Usage:
        return Usage._make(map(sub, self, other))

    def lower(self, other: Usage) -> Usage:
        return Usage._make(map(min, self, other))

    def higher(self, other: Usage) -> Usage:
        return Usage._make(map(max, self, other))

    def beyond(self, other: Usage) -> Usage:
        return NOTHING if self == other else self.higher(other).minus(other)

    def falls_short_of(self, other: Usage) -> bool:
        return any(map(lt, self.counts, other.counts))


NOTHING = Usage()
TOKEN_COLUMNS = Usage._fields[1:5]


def total_of(usages: Sequence[Usage]) -> Usage:
    return usages[0] if len(usages) == 1 else Usage(*map(sum, zip(*usages)))


def share(amount: int, count: int) -> list[int]:
    """An amount in `count` whole shares that add up to it, the larger first."""
    least, larger = divmod(amount, count)
    return [least + 1] * larger + [least] * (count - larger)


def apportion(amount: int, weights: Sequence[int]) -> list[int]:
    """An amount in whole parts that add up to it, in proportion to the weights, or evenly if they are all 0."""
    whole = sum(weights)
    if not whole:
        return share(amount, len(weights))
    parts, reached, given = [], 0, 0
    for weight in weights:
        reached += weight
        due = amount * reached // whole
        parts.append(due - given)
        given = due
    return parts


def digest(*parts: object) -> int:
    """A 63-bit hash that is the same on every machine."""
    return int.from_bytes(blake2b(ascii(parts).encode(), digest_size=8).digest(), "big") >> 1


def batches(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def closed_with(opened: ExitStack, resource: Closable) -> Closable:
    """As `opened.enter_context`, which in Python 3.15 imports `inspect`: a sixth of an idle sync."""
    opened.callback(resource.close)
    return resource


def side_by_side(steps: Sequence[Callable[[], Item]], at_once: int) -> list[Callable[[], Item]]:
    """Runs steps that mostly wait. Returns for each a function that gives its result, or raises its error.

    concurrent.futures does the same, but importing it takes about as long as this saves.
    """
    import threading

    results: dict[int, Item] = {}
    errors: dict[int, Exception] = {}

    def work(first: int) -> None:
        for number in range(first, len(steps), at_once):
            try:
                results[number] = steps[number]()
            except Exception as error:
                errors[number] = error

    def outcome(number: int) -> Item:
        if number in errors:
            raise errors[number]
        return results[number]

    others = range(1, min(at_once, len(steps)))
    helpers = [threading.Thread(target=copy_context().run, args=(work, first)) for first in others]
    for helper in helpers:
        helper.start()
    work(0)
    for helper in helpers:
        helper.join()
    return [partial(outcome, number) for number in range(len(steps))]


def grouped(items: Iterable[Item], key: Callable[[Item], Any]) -> dict[Any, list[Item]]:
    groups: dict[Any, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


# ------------------------------------------------------------------------------------------- Words and the console

TRANSLATIONS = "zh_CN.json"
LANGUAGE = ContextVar("language", default="en")
WINDOWS_CLOSED_PIPE = 22  # it calls that an invalid argument


def language_for(preferred: str = "") -> str:
    """Either zh or en. Our variable comes first, then the caller's preference, then the system's language."""
    variables = ("LC_ALL", "LC_MESSAGES", "LANG")
    choices = [os.environ.get("HERMES_USAGE_SYNC_LANG"), preferred, *map(os.environ.get, variables)]
    chosen = next(filter(None, choices), "")
    if not chosen and sys.platform == "win32":
        import ctypes
        import locale

        chosen = locale.windows_locale.get(ctypes.windll.kernel32.GetUserDefaultUILanguage(), "")
    return "zh" if chosen.lower().startswith(("zh", "chinese")) else "en"


@contextmanager
def speaking(language: str) -> Iterator[None]:
    token = LANGUAGE.set(language)
    try:
        yield
    finally:
        LANGUAGE.reset(token)


@lru_cache(maxsize=None)
def chinese() -> dict[str, str]:
    """Empty where this file was copied alone."""
    for folder in ("tools", "hermes_usage_tools", ""):
        path = os.path.join(os.path.dirname(os.path.realpath(__file__)), folder, TRANSLATIONS)
        with suppress(OSError, *BAD_DATA):
            return dict(json.loads(read_file(path, MIB)))
    return {}


def tr(text: str, /, **values: object) -> str:
    """The text in the user's language, with its placeholders filled in."""
    if LANGUAGE.get() == "zh":
        text = chinese().get(text, text)
    return text.format(**values) if values else text


def translatable(text: str) -> str:
    """Marks a text that is given to `tr` later."""
    return text


def counted(count: int, noun: str) -> str:
    """Chinese has a measure word for each noun, so the number and the noun are translated together."""
    singular = "{count} " + noun
    phrase = tr(singular)
    if phrase == singular and count != 1:
        phrase += "s"
    return phrase.format(count=f"{count:,}")


def places_to_show(nano: int) -> int:
    """A small cost is never rounded to 0."""
    return max(4, 10 - len(str(nano)))


def money(nano: int) -> str:
    places = places_to_show(abs(nano)) if 0 < abs(nano) < DOLLAR else 2
    unit = DOLLAR // 10**places
    rounded = (abs(nano) + unit // 2) // unit * unit  # a half goes up, as in the views
    return f"{'-' if nano < 0 else ''}${rounded / DOLLAR:,.{places}f}"


def clock(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(moment))


def width_of(text: str) -> int:
    """The columns that a text takes in a terminal."""
    if text.isascii():
        return len(text)
    import unicodedata

    visible = [character for character in text if not unicodedata.combining(character)]
    return len(visible) + sum(unicodedata.east_asian_width(character) in "WF" for character in visible)


def closed_up(sentences: str) -> str:
    """Sentences are joined with a space, which Chinese does not have."""
    return sentences.replace("。 ", "。")


def wrapped(text: str, width: int = 80) -> str:
    """Prose within a width. Lines with aligned columns, and words, are left whole."""
    lines = closed_up(text).split("\n")
    return "\n".join(line if width_of(line) <= width or "  " in line else filled(line, width) for line in lines)


def filled(line: str, width: int) -> str:
    """Chinese may break without a space, but punctuation stays with its word, and a short `command` stays whole.

    Meanwhile a NUL makes a wide character count 2, and another control character stands for a command's spaces.
    """
    import textwrap

    closing = "[，。；：、？！）]"
    breaks = f"( +)|(?=（)|(?<={closing}\0)(?!{closing})|(?<=[^（]\0)(?!{closing})(?=.\0)"
    wrapper = textwrap.TextWrapper(width, break_long_words=False, break_on_hyphens=False, tabsize=1)
    wrapper.wordsep_simple_re = re.compile(breaks)
    line = re.sub("`[^`]*`", lambda code: code[0].replace(" ", "\1") if len(code[0]) < width / 2 else code[0], line)
    padded = "".join(character.ljust(width_of(character), "\0") for character in line)
    return wrapper.fill(padded).replace("\0", "").replace("\1", " ")


def printable(text: str) -> str:
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def put(text: str, stream: TextIO | None = None) -> None:
    """A reader that has left, such as `| head`, changes neither the work nor the exit code."""
    try:
        print(text, end="", file=stream, flush=True)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), (stream or sys.stdout).fileno())
        if not isinstance(error, BrokenPipeError) and error.errno != WINDOWS_CLOSED_PIPE:
            message = tr("Cannot write the output: {reason}. Send it somewhere else.", reason=error.strerror)
            print(message, file=sys.stderr)
            sys.exit(EXIT_WRITE)


def say(text: str, stream: TextIO | None = None) -> None:
    """Prints lines that may hold other programs' text, which must not steer the terminal."""
    put("\n".join(map(printable, text.split("\n"))) + "\n", stream)


def prepare_console() -> None:
    atexit.register(put, "")  # flushes what argparse has printed
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):  # pythonw has no streams
            stream.reconfigure(errors="replace")


class Progress:
    """A line on the terminal, shown once a step has taken a second."""

    def __init__(self, what: str, total: int) -> None:
        self.what, self.total, self.done = what, total, 0
        self.started, self.shown = time.monotonic(), False

    def __enter__(self) -> Progress:
        return self

    def advance(self, count: int) -> None:
        self.done += count
        if time.monotonic() - self.started > 1 and sys.stderr and sys.stderr.isatty():
            self.shown = True
            put(f"\r{printable(self.what)}: {self.done:,} / {self.total:,}", sys.stderr)

    def __exit__(self, *error: object) -> None:
        if self.shown:
            put("\r" + " " * 79 + "\r", sys.stderr)


# --------------------------------------------------------------------------------------------- Files and databases


def read_file(path: str, limit: int) -> bytes:
    """The whole of a file. Raises ValueError if it is over the limit."""
    size = os.path.getsize(path)
    if size > limit:
        raise ValueError(tr("it is over {size} MiB", size=limit // MIB))
    with open(path, "rb") as file:
        return file.read(size)


def first_bytes(path: str, count: int) -> bytes:
    with open(path, "rb") as file:
        return file.read(count)


def stamp_of(*paths: str) -> int:
    """A number that changes when any of these files does."""
    states: list[int] = []
    for path in paths:
        with suppress(OSError):
            status = os.stat(path)
            states += status.st_size, status.st_mtime_ns
    return hash(tuple(states)) if states else 0


def replace_file(path: str, fill: Callable[[IO[bytes], str], object], permissions: int) -> None:
    """Makes a file appear whole or not at all. `fill` gets a temporary file, open and by name."""
    folder, name = os.path.split(path)
    unfinished = os.path.join(folder, f".{name}.{os.getpid()}.tmp")
    try:
        with open(unfinished, "wb", opener=lambda name, flags: os.open(name, flags, permissions)) as file:
            fill(file, unfinished)
            file.flush()
            os.fsync(file.fileno())
        os.replace(unfinished, path)
    finally:
        if os.path.exists(unfinished):
            os.remove(unfinished)


def text_of(cell: object) -> str:
    """Any cell as text that every database can hold. Cells that differ stay different."""
    if cell is None:
        return ""
    raw = cell if isinstance(cell, bytes) else str(cell).encode(errors="backslashreplace")
    text = raw.decode(errors="backslashreplace").replace("\0", "\\x00")
    return text if len(text) <= 1024 else f"{text[:200]}...{digest(text):x}"


def placeholders(count: int) -> str:
    return ", ".join("?" * count)


@lru_cache(maxsize=None)
def values_for(rows: int, columns: int) -> str:
    """Many rows to a statement is a quarter faster. Older SQLite takes 999 values at most."""
    return "VALUES " + ", ".join([f"({placeholders(columns)})"] * rows)


def listed(numbers: Iterable[int]) -> str:
    """Some ids as SQL, after IN."""
    return f"({', '.join(map(str, numbers))})"


def sums(prefix: str = "", names: Sequence[str] = Usage._fields) -> str:
    """SQL for the sums of some columns, as whole numbers that cannot overflow."""
    return ", ".join(f"IFNULL(CAST(TOTAL({prefix}{name}) AS INTEGER), 0)" for name in names)


class Database:
    """One SQLite file, which is never created here. Each subclass explains its own errors."""

    LOCK_WAIT = 10.0
    ERRORS = (sqlite3.Error, UnicodeDecodeError)  # the second: SQLite's message quotes a damaged schema

    def __init__(self, path: str, parameters: str) -> None:
        self.path, location = path, path.replace(os.sep, "/")
        if set(location) & set("%?#"):  # all that SQLite needs escaped, and the import is a tenth of an idle sync
            from urllib.parse import quote

            location = quote(os.fsencode(location), safe="/:")
        uri = f"file://{'' if location.startswith('/') else '/'}{location}?{parameters}"
        try:
            self.db = sqlite3.connect(
                uri, timeout=self.LOCK_WAIT, isolation_level=None, check_same_thread=False, uri=True
            )
        except sqlite3.Error as error:
            raise self.explain(error) from error

    def __enter__(self: Opened) -> Opened:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self.db.close()  # rolls back what is not committed

    def explain(self, error: Exception) -> Failure:
        raise NotImplementedError

    def query(self, sql: str, values: Sequence[object] = ()) -> list[Any]:
        try:
            return self.db.execute(sql, values).fetchall()
        except self.ERRORS as error:
            raise self.explain(error) from error

    def stream(self, sql: str, values: Sequence[object] = ()) -> Iterator[Any]:
        try:
            yield from chain(self.db.execute(sql, values))  # a bare cursor would be closed, maybe after its database
        except self.ERRORS as error:
            raise self.explain(error) from error

    def value(self, sql: str, values: Sequence[object] = ()) -> Any:
        return self.query(sql, values)[0][0]

    def tables(self) -> set[str]:
        return {text_of(name).lower() for (name,) in self.query("SELECT name FROM sqlite_master WHERE type = 'table'")}

    def columns(self, table: str) -> set[str]:
        return {text_of(name).lower() for _, name, *_ in self.query(f"PRAGMA table_info({table})")}


# ======================================================================================================== Locate

LOCATION_VARIABLES = (
    "HERMES_HOME", "HERMES_REAL_HOME", "CC_SWITCH_DB", "CC_SWITCH_HOME", "HERMES_USAGE_SYNC_STATE_DB",
    "HERMES_USAGE_SYNC_HOME", "XDG_DATA_HOME",
)
LEDGER_NAME = "sync-state.db"
LAST_SYNC = ".last-sync"  # an empty file beside the ledger, since an idle sync writes nothing else
NAMED = "--hermes-db"


class Profile(NamedTuple):
    name: str
    home: str
    path: str
    why: str  # what led to it


def user_folder(*parts: str) -> str:
    # In a Hermes cron script, HOME can be a folder inside the profile.
    return os.path.join(os.environ.get("HERMES_REAL_HOME") or os.path.expanduser("~"), *parts)


def full_path(path: str) -> str:
    return os.path.abspath(user_folder(path[2:]) if path[:2] in ("~", "~/", "~\\") else path)


def write_output(name: str, chunks: Iterable[bytes]) -> str:
    """Writes a file that the user named, but never over a database. Returns its full path."""
    path = os.path.realpath(full_path(name))
    try:
        if os.path.exists(path) and (not os.path.isfile(path) or first_bytes(path, 16) == b"SQLite format 3\0"):
            raise Failure(EXIT_USAGE, tr("{path} is a database or is not a file. Give another name.", path=path))
        replace_file(path, lambda file, _: file.writelines(chunks), 0o666)
    except OSError as error:
        raise Failure(EXIT_WRITE, tr(
            "Cannot write {path}: {reason}. Check that its folder exists and is writable, and that no program has the "
            "file open.", path=path, reason=error.strerror,
        )) from error
    return path


def data_folder() -> str:
    if sys.platform == "win32":
        return os.environ.get("LOCALAPPDATA") or user_folder("AppData", "Local")
    return user_folder("Library/Application Support" if sys.platform == "darwin" else ".local/share")


def tauri_folder() -> str:
    """Where desktop apps made with Tauri keep their data: CC Switch, and Hermes' Chinese edition."""
    if sys.platform == "win32":
        return os.environ.get("APPDATA") or user_folder("AppData", "Roaming")
    if sys.platform == "darwin":
        return data_folder()
    return os.environ.get("XDG_DATA_HOME") or data_folder()


def usual_state_folder() -> str:
    return full_path(os.path.join(data_folder(), "hermes-usage-sync"))


def private_state_folders() -> list[str]:
    """Windows gave one to each Python from the Microsoft Store with which an earlier version made the usual one."""
    packages = os.path.join(data_folder(), "Packages")
    if sys.platform != "win32" or not os.path.isdir(packages):
        return []
    pythons = [name for name in sorted(os.listdir(packages)) if name.startswith("PythonSoftwareFoundation.")]
    folders = [os.path.join(packages, name, "LocalCache", "Local", "hermes-usage-sync") for name in pythons]
    return [full_path(folder) for folder in folders if os.path.isdir(folder)]


def last_use(folder: str) -> list[float]:
    """When its ledger last delivered, and when that last changed; 0 for never."""
    paths = [os.path.join(folder, name) for name in (LEDGER_NAME + LAST_SYNC, LEDGER_NAME)]
    return [os.path.getmtime(path) if os.path.exists(path) else 0 for path in paths]


def state_folder() -> str:
    """Where there are several, every Python goes on with the one that was used last."""
    if os.environ.get("HERMES_USAGE_SYNC_HOME"):
        return full_path(os.environ["HERMES_USAGE_SYNC_HOME"])
    usual, private = usual_state_folder(), private_state_folders()
    if not private:
        return usual
    # A Store Python sees its private files in the usual folder too. So a tie goes to the private one, and one that
    # loses has to get out of the way.
    usual_use, latest_private = last_use(usual), max(private, key=last_use)
    if last_use(latest_private) >= usual_use:
        return latest_private
    for folder in private:
        with suppress(OSError):
            os.rename(folder, f"{folder}.unused-{int(time.time())}")
    return usual


def make_folder(path: str) -> None:
    """Windows hides a new folder in AppData if a Store Python makes it, but not if that Python's child does."""
    if sys.platform == "win32" and "WindowsApps" in sys.base_prefix and not os.path.isdir(path):
        import subprocess

        variables = {**os.environ, "NEW_FOLDER": path}  # cmd would expand a % in the path itself
        subprocess.run('mkdir "%NEW_FOLDER%"', shell=True, env=variables, input=b"", capture_output=True, check=False)
    os.makedirs(path, mode=0o700, exist_ok=True)


def is_in_wsl(path: str) -> bool:
    plain = path.lower().replace("\\", "/").replace("//?/unc/", "//")
    return plain.startswith(("//wsl$/", "//wsl.localhost/"))


def real_path(path: str) -> str:
    """One name for each file. A path into WSL is not looked at: that alone would start the distribution."""
    return path if is_in_wsl(path) else os.path.normcase(os.path.realpath(full_path(path)))


def may_exist(path: str) -> bool:
    """A file that we are not allowed to look for must be reported, not taken for absent."""
    try:
        return bool(os.stat(path))
    except OSError as error:
        return isinstance(error, PermissionError)


def refuse_wsl(path: str, code: int) -> None:
    if is_in_wsl(real_path(path)):
        raise Failure(code, tr(
            "{path} is inside WSL, and SQLite can damage a database that is opened from outside. Keep CC Switch's "
            'database and the ledger on Windows, and read Hermes with --remote "wsl python3".', path=path,
        ))


def cc_switch_setting(path: str, key: str) -> str:
    """One key of a file that also holds secrets. CC Switch ignores a damaged one, and so do we."""
    try:
        value = json.loads(read_file(path, 4 * MIB))[key].strip()
    except (OSError, *BAD_DATA):
        return ""
    return "" if "\0" in value else str(value)


def is_named_profile(home: str) -> bool:
    return os.path.basename(os.path.dirname(home)).lower() == "profiles"


def profile_at(path: str, why: str) -> Profile:
    if not is_in_wsl(path):
        path = full_path(path)
        if os.path.isdir(path):
            path = os.path.join(path, "state.db")
    home = os.path.dirname(path)
    return Profile(text_of(os.path.basename(home)) if is_named_profile(home) else "default", home, path, why)


def hermes_roots() -> list[tuple[str, str]]:
    """Where Hermes may be, each with what led there."""
    named_by_cc_switch = cc_switch_setting(user_folder(".cc-switch", "settings.json"), "hermesConfigDir")
    desktop_edition = os.path.join(tauri_folder(), "cn.org.hermesagent.desktop", "runtime", "hermes-home")
    roots = [(os.environ.get("HERMES_HOME", ""), "HERMES_HOME"), (named_by_cc_switch, tr("CC Switch's settings"))]
    if sys.platform == "win32":
        roots.append((os.path.join(data_folder(), "hermes"), tr("the default folder")))
    roots.append((user_folder(".hermes"), tr("the default folder")))
    if os.path.isdir(desktop_edition):
        roots.append((desktop_edition, tr("the Chinese desktop edition")))
    return [(root, why) for root, why in roots if root]


def root_above(home: str) -> str:
    """A named profile's home leads to the folder that has them all."""
    if is_in_wsl(home):
        return home
    home = full_path(home)
    return os.path.dirname(os.path.dirname(home)) if is_named_profile(home) else home


def profiles_under(root: str, why: str) -> list[Profile]:
    if is_in_wsl(root):
        return [profile_at(os.path.join(root, "state.db"), why)]
    folder = os.path.join(root, "profiles")
    try:
        names = sorted(os.listdir(folder))
    except OSError:
        names = [""]  # if the folder is there but closed to us, reading it as a profile will say so
    homes = [root, *(os.path.join(folder, name) for name in names)]
    return [profile_at(home, why) for home in homes if os.path.isdir(home)]


def once_each(profiles: Iterable[Profile]) -> list[Profile]:
    return [same[0] for same in grouped(profiles, lambda profile: real_path(profile.path)).values()]


def hermes_homes(found_before: Iterable[str] = ()) -> list[Profile]:
    """Every profile on this machine, whether or not it has a database yet."""
    roots: dict[str, str] = {}
    for home, why in [*hermes_roots(), *((home, tr("an earlier sync")) for home in found_before)]:
        roots.setdefault(root_above(home), why)
    return once_each(profile for root, why in roots.items() for profile in profiles_under(root, why))


def find_profiles(options: Options, found_before: Iterable[str] = ()) -> list[Profile]:
    """The local profiles to read. One inside WSL is listed so that it can be refused, unless a remote stands in."""
    if options.hermes_dbs:
        return once_each(profile_at(path, NAMED) for path in options.hermes_dbs)
    profiles = hermes_homes(found_before)
    if options.remotes or options.imports:
        return [profile for profile in profiles if not is_in_wsl(profile.path)]
    return profiles


def has_database(profile: Profile) -> bool:
    """Whether it should have one, so that not finding it is a failure. A new profile has none."""
    return profile.why == NAMED or is_in_wsl(profile.path) or may_exist(profile.path)


def refuse_missing(profile: Profile) -> None:
    refuse_wsl(profile.path, EXIT_BAD_HERMES)
    if not may_exist(profile.path):
        message = tr("There is no Hermes database at {path}. Check {why}.", path=profile.path, why=profile.why)
        raise Failure(EXIT_NO_HERMES, message)


def no_hermes() -> Failure:
    return Failure(EXIT_NO_HERMES, tr(
        "Found no Hermes database in {places}. Use Hermes once, set HERMES_HOME, or name a state.db with --hermes-db. "
        "For a Hermes in WSL, Docker or on a server, use --remote.",
        places=", ".join(root for root, _ in hermes_roots()),
    ))


def dashboard_candidates(options: Options) -> list[tuple[str, str]]:
    if options.cc_switch_db:
        return [(options.cc_switch_db, "--cc-switch-db")]
    for variable in ("CC_SWITCH_DB", "CC_SWITCH_HOME"):
        if os.environ.get(variable):
            return [(os.environ[variable], variable)]
    for store in (tauri_folder(), user_folder(".var/app/com.ccswitch.desktop/data")):  # the second is Flatpak's
        settings = os.path.join(store, "com.ccswitch.desktop", "app_paths.json")
        moved = cc_switch_setting(settings, "app_config_dir_override")
        if moved and (is_in_wsl(moved) or os.path.isdir(full_path(moved))):
            return [(moved, tr("CC Switch's app_paths.json"))]
    usual = [user_folder(".cc-switch")]
    if sys.platform == "win32" and os.environ.get("HOME"):
        usual.append(os.path.join(os.environ["HOME"], ".cc-switch"))
    return [(folder, tr("the default folder")) for folder in usual]


def find_dashboard(options: Options) -> tuple[str, str]:
    """CC Switch's database, and what led to it."""
    tried = []
    for path, why in dashboard_candidates(options):
        refuse_wsl(path, EXIT_BAD_DASHBOARD)
        path = full_path(path)
        if os.path.isdir(path):
            path = os.path.join(path, "cc-switch.db")
        if os.path.isfile(path):
            return path, why
        tried.append(f"{path} ({why})")
    raise Failure(EXIT_NO_DASHBOARD, tr(
        "Found no CC Switch database at {place}. Start CC Switch once, or name its file with --cc-switch-db. On a "
        "machine without CC Switch, use --book.", place=tried[0],
    ))


def command_for(installed_name: str) -> str:
    """How to run one of our commands: by its name where pip has installed it, and in a download by its path."""
    paths = {
        "hermes-usage-sync": "hermes_usage_sync.py", "hermes-usage-install": "tools/install.py",
        "hermes-cost": "tools/hermes_cost",
    }
    folder = os.path.dirname(os.path.abspath(__file__))
    if os.path.exists(os.path.join(folder, "tools", "install.py")):
        return f"python {paths[installed_name]}"
    is_in_plugin = os.path.exists(os.path.join(folder, "plugin.yaml"))
    return "hermes cost" if is_in_plugin and installed_name == "hermes-cost" else installed_name


def find_ledger(options: Options) -> str:
    path = options.state_db or os.environ.get("HERMES_USAGE_SYNC_STATE_DB") or os.path.join(state_folder(), LEDGER_NAME)
    refuse_wsl(path, EXIT_USAGE)
    path = full_path(path)
    return os.path.join(path, LEDGER_NAME) if os.path.isdir(path) else path


# =================================================================================================== Read Hermes

COUNTER_COLUMNS = ("api_call_count", *Usage._fields[1:6], "estimated_cost_usd", "actual_cost_usd")
ROUTE_COLUMNS = ("model", "billing_provider", "billing_base_url", "billing_mode", "task")
USAGE_TABLES = ("session_model_usage", "session_model_usage_v21")  # a migration can leave rows in the second
MOST_CALLS, MOST_TOKENS, MOST_DOLLARS = 10**6, 10**13, 10**8
DEAREST_TOKEN = 1000 * DOLLAR // 10**6
SESSIONS_PER_READ = 250  # with a rollback journal, Hermes cannot write while we read
TOTAL_KEY = 0
SLACK = 0.2  # a call's record, reply and counter are stamped within this many seconds of each other
REPLY_SLACK = SLACK + 0.05  # a record is a little before its counter

PLAN_PROVIDERS = ("openai-codex", "xai-oauth", "qwen-oauth", "minimax-oauth", "alibaba-coding-plan", "lmstudio")
PLAN_ENDPOINTS = (
    "api.z.ai/api/coding/", "open.bigmodel.cn/api/coding/", "api.kimi.com/coding/",
    "api.lkeap.cloud.tencent.com/coding/", "coding.dashscope.aliyuncs.com/", "coding-intl.dashscope.aliyuncs.com/",
    "api.stepfun.ai/step_plan/", "api.stepfun.com/step_plan/", "chatgpt.com/backend-api/codex/",
)
OLLAMA_PORT, LM_STUDIO_PORT = "11434", "1234"
# Hermes' table has no cache rate for these, so it prices only their calls that missed the cache.
PARTLY_PRICED = ("minimax-", "gemini-2.", "amazon.nova-")


class Route(NamedTuple):
    model: str
    provider: str
    origin: str  # the scheme, host and port of the base URL; the rest of it can hold a key
    task: str  # empty for the main loop
    subscription: bool  # a plan or a local model: nothing is charged by the token
    codex: bool = False  # run by Codex's app server, whose logs CC Switch reads
    remote: bool = False  # called from a machine with a loopback address of its own
    basis: str = "estimate"  # of Hermes' cost: provider, estimate, partial, or legacy where release 2.0.0 read it
    long_cache: bool = False  # Anthropic's cache is kept for an hour
    endpoint: int = 0  # a hash of the whole base URL
    other_origins: str = ""  # where else the calls may have gone, if no counter tells

    @property
    def host(self) -> str:
        return address_of(self.origin)[0]

    @property
    def essentials(self) -> tuple[str, str, str, str]:
        """What every version has known of it, whoever pays."""
        return self.model, self.provider, self.origin, self.task


class Counter(NamedTuple):
    key: int  # a hash of the five route columns, or TOTAL_KEY for the counters in `sessions`
    route: Route
    usage: Usage
    first_seen: float | None
    last_seen: float | None


class Session(NamedTuple):
    id: str
    started_at: float | None
    source: str
    parent: str
    cron_request: str
    own: Counter | None  # the main loop's sums, from the `sessions` table
    counters: list[Counter]  # oldest first
    problem: str = ""
    checksum: int = 0


class Marks(NamedTuple):
    """What a quick look at a file shows. While these stay the same, nothing has been spent."""

    checksum: int = 0
    last_session: int = 0
    last_message: int = 0
    last_counter: int = 0

    def went_back_from(self, before: Marks) -> bool:
        return any(map(lt, self[1:], before[1:]))


def name_of(cell: object) -> str:
    """A provider, task or source. In a corrupted file such a cell can hold a piece of a conversation."""
    text = text_of(cell)
    return text if len(text.encode()) <= 80 and text.count(" ") <= 3 and text.isprintable() else "unknown"


def time_of(cell: object) -> float | None:
    return float(cell) if isinstance(cell, (float, int)) and EARLIEST < cell < LATEST else None


def cost_in(cell: object) -> int:
    return round(cell * DOLLAR) if isinstance(cell, (float, int)) and 0 < cell < MOST_DOLLARS else 0


def usage_in(cells: Sequence[Any]) -> Usage | None:
    """The eight counter cells as numbers, or None if a count is impossible."""
    *counts, estimated, actual = cells
    if not {int}.issuperset(map(type, counts)):
        counts = [0 if count is None else count for count in counts]
        if not all(isinstance(count, (int, float)) and count % 1 == 0 for count in counts):
            return None
        counts = [int(count) for count in counts]
    if min(counts) < 0 or counts[0] > MOST_CALLS or max(counts) > MOST_TOKENS:
        return None
    return Usage._make((*counts, cost_in(actual or None) or cost_in(estimated)))


def is_believable(usage: Usage) -> bool:
    """On relays, Hermes can store a cost that is a million times too high."""
    return usage.cost_nano < sum(usage.tokens) * DEAREST_TOKEN


def origin_of(url: str) -> str:
    """`scheme://host:port`, or nothing if they cannot be told from a password."""
    parts = re.fullmatch(
        r"(https?)://(?:[^/?#]*@)?([\w.-]+|\[[\w:.]+\])(?::([0-9]{0,5}))?(?:[/?#][^@]*)?", url.strip().lower()
    )
    if not parts:
        return ""
    scheme, host, port = parts.groups()
    return f"{scheme}://{host}:{int(port or (443 if scheme == 'https' else 80))}"


def address_of(origin: str) -> tuple[str, str]:
    """Its host and its port."""
    host, _, port = origin.partition("://")[2].rpartition(":")
    return host.strip("[]"), port


def path_of(url: str) -> str:
    """Without a query, and without the final /v1 by which two spellings of one endpoint may differ."""
    without_query = url.strip().lower().partition("#")[0].partition("?")[0]
    after_host = without_query.split("/")[3:]
    path = "/".join(["", *after_host]).rstrip("/")
    return path[: -len("/v1")] if path.endswith("/v1") else path


def endpoint_of(url: str) -> int:
    origin = origin_of(url)
    return digest(origin, path_of(url)) if origin else 0


def is_private(host: str) -> bool:
    """Whether it is this machine or one on its own network."""
    import ipaddress

    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return "." not in host or host.endswith((".local", ".localhost", ".internal", ".lan", ".home.arpa", ".ts.net"))


def charges_nothing(model: str, provider: str, url: str) -> bool:
    """Whether these calls are part of a plan, or go to a model on the user's own hardware."""
    host, port = address_of(origin_of(url))
    subdomain, _, domain = host.partition(".")
    is_xiaomis_plan = domain == "xiaomimimo.com" and subdomain.startswith("token-plan-")
    if provider.lower() in PLAN_PROVIDERS or is_xiaomis_plan or f"{host}{path_of(url)}/".startswith(PLAN_ENDPOINTS):
        return True
    in_ollamas_cloud = model.lower().endswith((":cloud", "-cloud"))
    return (port == LM_STUDIO_PORT or (port == OLLAMA_PORT and not in_ollamas_cloud)) and is_private(host)


@lru_cache(maxsize=4096)
def route_in(cells: tuple[object, ...], status: object, source: object, has_cost: bool) -> tuple[int, Route]:
    """The key and the route that the five route cells stand for, given how Hermes came by its cost."""
    model, provider, url, mode, task = map(text_of, cells)
    status, source = text_of(status), text_of(source)
    subscription, basis = mode == "subscription_included" or charges_nothing(model, provider, url), "estimate"
    if provider == "moa" and has_cost:  # its advisers are paid, whoever sums them up
        subscription, basis = False, "provider"
    elif status == "unknown":
        basis = "partial" if has_cost else "estimate"
    elif status == "actual" or source.startswith("provider_"):
        basis = "provider"
    elif source == "official_docs_snapshot" and model.lower().startswith(PARTLY_PRICED):
        basis = "partial"
    route = Route(model or "unknown", name_of(provider), origin_of(url), name_of(task), subscription)
    return digest(model, provider, url, mode, task), route._replace(basis=basis, endpoint=endpoint_of(url))


def counter_in(cells: Sequence[Any]) -> Counter | None:
    """Takes the cells that HermesFile.counter_cells selects."""
    status, source, first_seen, last_seen = cells[-4:]
    amounts = cells[len(ROUTE_COLUMNS) : -4]
    usage = usage_in(amounts)
    if not usage:
        return None
    estimated, actual = amounts[-2:]
    has_cost = usage.cost_nano > 0 and is_believable(usage)
    if (estimated or actual) and not has_cost:
        status = "unknown"  # an absurd cost is no price, wherever it came from
    elif actual and cost_in(actual):
        status = "actual"
    key, route = route_in(tuple(cells[: len(ROUTE_COLUMNS)]), status, source, has_cost)
    return Counter(key, route, usage, time_of(first_seen), time_of(last_seen))


def billed_like(auxiliary: Counter, main_loop: list[Counter]) -> Route:
    """Hermes says little about an auxiliary call: it goes by the main-loop route at its host, or else of its model."""
    route = auxiliary.route
    same = attrgetter("origin" if route.origin else "model")
    lenders = [counter for counter in main_loop if same(counter.route) == same(route)]
    is_borrowed = route.provider in ("auto", "")
    if not lenders or not (route.origin or is_borrowed):
        return route

    def likeness(counter: Counter) -> tuple[object, ...]:
        same_endpoint, same_model = counter.route.endpoint == route.endpoint, counter.route.model == route.model
        return counter.key != TOTAL_KEY, same_endpoint, same_model, counter.last_seen or 0

    lender = max(lenders, key=likeness).route
    if lender.basis == "provider" and auxiliary.usage.cost_nano and is_believable(auxiliary.usage):
        route = route._replace(basis="provider")
    if not is_borrowed:
        return route
    if not route.origin:
        route = route._replace(origin=lender.origin, endpoint=lender.endpoint, subscription=lender.subscription)
    on_its_plan = lender.provider in PLAN_PROVIDERS
    return route._replace(provider=lender.provider, subscription=route.subscription or on_its_plan)


def with_auxiliary_routes(session: Session) -> Session:
    def may_borrow(route: Route) -> bool:
        return bool(route.task) and (has_live_price or route.provider in ("auto", ""))

    has_live_price = any(counter.route.basis == "provider" for counter in session.counters)
    if not any(may_borrow(counter.route) for counter in session.counters):
        return session
    main_loop = [counter for counter in (*session.counters, session.own) if counter and not counter.route.task]
    counters = [c._replace(route=billed_like(c, main_loop)) if may_borrow(c.route) else c for c in session.counters]
    return session._replace(counters=counters)


def merged(one: Counter, other: Counter) -> Counter:
    times = [moment for moment in (one.last_seen, other.last_seen) if moment]
    return one._replace(usage=one.usage.plus(other.usage), last_seen=max(times, default=None))


class HeadRow(NamedTuple):
    """A row of Hermes' `sessions`."""

    checksum: int = 0
    source: object = None
    parent: object = None
    delegated_by: object = None  # a few characters of its JSON settings
    cells: Sequence[Any] = ()  # of its counter


class UsageRow(NamedTuple):
    table: str
    checksum: int
    cells: Sequence[Any]  # of its counter


def session_in(name: str, head: HeadRow, rows: list[UsageRow], cron_request: str) -> Session:
    own = counter_in(head.cells) if head.cells else None
    spoilt = int(bool(head.cells) and not own)
    counters: dict[int, Counter] = {}
    table_of: dict[int, str] = {}
    for row in rows:
        counter = counter_in(row.cells)
        if not counter:
            spoilt += 1
        elif counter.key not in counters:
            counters[counter.key], table_of[counter.key] = counter, row.table
        elif table_of[counter.key] == row.table:  # `task` is outside the key, where NULL and '' are two rows
            counters[counter.key] = merged(counters[counter.key], counter)
    source, parent = name_of(head.source), text_of(head.parent)
    delegation = head.delegated_by and re.match(r'"_delegate_from":\s*"([^"]+)"', text_of(head.delegated_by))
    if isinstance(delegation, re.Match):
        source, parent = "subagent", parent or delegation[1]
    return with_auxiliary_routes(Session(
        id=name, started_at=time_of(head.cells[-2]) if head.cells else None, source=source, parent=parent,
        cron_request=cron_request, own=Counter(TOTAL_KEY, *own[1:]) if own else None, counters=list(counters.values()),
        problem=f"impossible counts in {spoilt} of its rows" if spoilt else "",
        checksum=head.checksum + sum(row.checksum for row in rows),
    ))


def config_value(home: str, *keys: str) -> str:
    """One plain value of a profile's config.yaml, which also holds secrets. Empty if it is not set."""
    path = os.path.join(home, "config.yaml")
    try:
        content = read_file(path, 4 * MIB)
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return ""
    except OSError as error:
        message = tr("Cannot read {path}: {reason}. Check its permissions.", path=path, reason=error.strerror)
        raise Failure(EXIT_BAD_HERMES, message) from error
    text, indent = content.decode(json.detect_encoding(content), "replace").replace("\r", "\n"), ""
    for key in keys:  # each key's value is the rest of its line and the deeper lines below, or a {flow mapping}
        found = re.search(rf"(?m)^({indent})['\"]?{key}['\"]?[ \t]*:(.*(?:\n(?:\1[ \t].*|\s*#.*|$))*)", text)
        if not found:
            return ""
        text, indent = re.sub(r"[{},]", "\n ", found[2]), "[ \t]+"
    return re.sub(r"(^|\s)#.*", "", text).strip().partition("\n")[0].strip().strip("'\"")


class HermesDatabase(Database):
    """One of Hermes' SQLite files, read so that Hermes can always go on writing. Text comes back as bytes."""

    def __init__(self, path: str) -> None:
        parameters, self.frozen_stamp = "mode=ro", 0
        with suppress(OSError):
            if self.is_anothers_wal(path):  # a -wal or -shm file that we made would lock its owner out
                parameters += "&readonly_shm=1"
                if not os.path.exists(path + "-wal"):
                    parameters, self.frozen_stamp = "immutable=1&mode=ro", stamp_of(path)
        super().__init__(path, parameters)
        self.db.text_factory = bytes

    @staticmethod
    def is_anothers_wal(path: str) -> bool:
        """SQLite gives the files that root makes to the database's owner."""
        if sys.platform == "win32" or os.geteuid() in (0, os.stat(path).st_uid):
            return False
        # Inside Hermes, closing the file would drop its locks. While it holds any, there is a -wal file.
        return os.path.exists(path + "-wal") or first_bytes(path, 19).endswith(b"\2")

    def query(self, sql: str, values: Sequence[object] = ()) -> list[Any]:
        found = super().query(sql, values)
        if self.frozen_stamp and self.frozen_stamp != stamp_of(self.path):
            raise self.explain(sqlite3.Error(tr("it was locked and changed while it was read")))
        return found

    def explain(self, error: Exception) -> Failure:
        remedy = tr("Check that it is Hermes' own file, that its folder is writable, and that `hermes doctor` passes.")
        if "locked" in str(error):
            remedy = tr("The next sync will catch up.")
        cause = tr("Cannot read Hermes' database {path}: {reason}.", path=self.path, reason=error)
        return Failure(EXIT_BAD_HERMES, f"{cause} {remedy}")


class HermesFile(HermesDatabase):
    """A local profile's state.db. Message text, titles and prompts are never selected."""

    def __init__(self, profile: Profile) -> None:
        refuse_missing(profile)
        super().__init__(profile.path)
        self.profile, self.place = profile, text_of(real_path(profile.path))
        self.schema_version = -1
        self.columns_of: dict[str, set[str]] = {}  # of the tables that can be used
        self.odd_ids: dict[str, object] = {}  # the cells behind the ids that had to be changed to be text
        self.called: dict[Route, Route] = {}

    @property
    def usage_tables(self) -> list[str]:
        return [table for table in USAGE_TABLES if table in self.columns_of]

    @contextmanager
    def reading(self) -> Iterator[None]:
        """One short read transaction."""
        self.query("BEGIN")
        try:
            self.describe()
            yield
        finally:
            self.db.rollback()

    def describe(self) -> None:
        """Asks which tables and columns there are. Hermes may have migrated the file since the last read."""
        self.query("SELECT 1 FROM sqlite_master LIMIT 1")  # takes the read lock
        version = self.value("PRAGMA schema_version")
        if version != self.schema_version:
            self.query(SMALL_CACHE)
            needs = {table: {"session_id", "input_tokens"} for table in USAGE_TABLES}
            needs["sessions"] = {"id", "input_tokens"}
            needs["messages"] = {"session_id", "role", "timestamp"}
            needs["session_admissions"] = {"target_session_id", "request_id", "principal_id"}
            found = {table: self.columns(table) for table in needs}
            self.columns_of = {table: columns for table, columns in found.items() if columns >= needs[table]}
            self.schema_version = version
        just_created = not version and self.profile.why != NAMED
        if not just_created and not self.usage_tables and "sessions" not in self.columns_of:
            raise self.explain(sqlite3.Error(tr("it has no table of sessions or usage")))

    def cells(self, table: str, *names: str) -> str:
        return ", ".join(name if name in self.columns_of[table] else "NULL" for name in names)

    def counter_cells(self, table: str) -> str:
        times = ("started_at", "ended_at") if table == "sessions" else ("first_seen", "last_seen")
        task = "" if table == "sessions" else "task"
        return self.cells(table, *ROUTE_COLUMNS[:-1], task, *COUNTER_COLUMNS, "cost_status", "cost_source", *times)

    def checksum_sql(self, table: str) -> str:
        """A small whole number that moves when a counter does, whatever its cells hold."""

        def over(form: str) -> str:
            counts, fractions = (
                " + ".join(form.format(name) for name in names if name in self.columns_of[table]) or "0"
                for names in (COUNTER_COLUMNS[:5], (*COUNTER_COLUMNS[6:], "last_seen"))
            )
            return f"((({fractions}) * 1e6 & 0x7fffffff) + {counts}) & 0x7fffffff"

        return f"COALESCE({over('{}')}, {over('IFNULL({}, 0)')}, 0)"  # the first is quicker, and rarely NULL

    def marks(self) -> Marks:
        with self.reading():
            last_rows = [
                self.value(f"SELECT IFNULL(MAX(rowid), 0) FROM {table}") if table in self.columns_of else 0
                for table in ("sessions", "messages", USAGE_TABLES[0])
            ]
            checksum = self.value("SELECT COUNT(*) FROM sessions") if "sessions" in self.columns_of else 0
            for table in self.usage_tables:
                checksum += self.value(f"SELECT SUM({self.checksum_sql(table)}) FROM {table}") or 0
        if not self.usage_tables and "sessions" in self.columns_of:
            checksum += self.checksum_of_totals()
        return Marks(checksum, *last_rows)

    def look(self) -> tuple[Marks, float]:
        """Its marks, and when it had them."""
        return self.marks(), time.time()

    def checksum_of_totals(self) -> int:
        """These counters lie behind each session's prompt on disk: slow to reach, so a few at a time."""
        page = f"SELECT rowid, {self.checksum_sql('sessions')} AS part FROM sessions WHERE rowid > ? ORDER BY 1 LIMIT ?"
        checksum, after = 0, -1
        while after is not None:
            ((after, part),) = self.query(f"SELECT MAX(rowid), SUM(part) FROM ({page})", (after, SESSIONS_PER_READ))
            checksum += part or 0
        return checksum

    def ids_past(self, marks: Marks) -> set[object]:
        """The sessions with a new row in any table."""
        ids: set[object] = set()
        for table, column, after in (
            ("sessions", "id", marks.last_session),
            ("messages", "session_id", marks.last_message),
            (USAGE_TABLES[0], "session_id", marks.last_counter),
        ):
            sql = f"SELECT rowid, {column} FROM {table} WHERE rowid > ? ORDER BY 1 LIMIT 999"
            while table in self.columns_of and (page := self.query(sql, [after])):
                ids.update(cell for _, cell in page)
                after = page[-1][0]
        return ids

    def ids_seen_since(self, moment: float) -> set[object]:
        """An auxiliary call adds no row."""
        with self.reading():
            if "last_seen" not in self.columns_of.get(USAGE_TABLES[0], ()):
                return set()
            found = self.query(f"SELECT session_id FROM {USAGE_TABLES[0]} WHERE last_seen > ?", [moment - 60])
        return {cell for (cell,) in found}

    def all_ids(self) -> list[object]:
        with self.reading():
            numbered = self.query("SELECT rowid, id FROM sessions") if "sessions" in self.columns_of else []
            ids = dict.fromkeys(cell for _, cell in sorted(numbered))
            for table in self.usage_tables:
                ids.update(dict.fromkeys(cell for (cell,) in self.query(f"SELECT DISTINCT session_id FROM {table}")))
        return list(ids)

    def select(self, cells: str, table: str, column: str, ids: Sequence[object], rest: str = "") -> list[Any]:
        """Text comes back as bytes, since it may not be UTF-8, so each id is looked up in both forms."""
        marks = ", ".join(["?"] * len(ids) + ["CAST(? AS TEXT)"] * len(ids))
        without_id = f"OR {column} IS NULL" if None in ids else ""
        sql = f"SELECT {cells} FROM {table} WHERE ({column} IN ({marks}) {without_id}) {rest}"
        return self.query(sql, [*ids, *ids])

    def head_rows(self, ids: Sequence[object]) -> dict[object, HeadRow]:
        if "sessions" not in self.columns_of:
            return {}
        checksum = "1" if self.usage_tables else f"1 + {self.checksum_sql('sessions')}"
        about, settings = self.cells("sessions", "source", "parent_session_id"), self.cells("sessions", "model_config")
        delegation = f"""substr({settings}, NULLIF(instr({settings}, '"_delegate_from"'), 0), 200)"""
        # By rowid, the prompts are passed in the file's order, which is three times as fast from a disk.
        rowids = listed(rowid for (rowid,) in self.select("rowid", "sessions", "id", ids))
        cells = f"id, {checksum}, {about}, {delegation}, {self.counter_cells('sessions')}"
        found = self.query(f"SELECT {cells} FROM sessions WHERE rowid IN {rowids}")
        return {row[0]: HeadRow._make((*row[1:5], row[5:])) for row in found}

    def read(self, ids: Sequence[object]) -> list[Session]:
        """Those of the sessions that still exist."""
        requests = {}
        with self.reading():
            heads = self.head_rows(ids)
            rows: dict[object, list[UsageRow]] = {cell: [] for cell in heads}
            for table in self.usage_tables:
                cells = f"session_id, {self.checksum_sql(table)}, {self.counter_cells(table)}"
                for row in self.select(cells, table, "session_id", ids, "ORDER BY rowid"):
                    rows.setdefault(row[0], []).append(UsageRow(table, row[1], row[2:]))
            if "session_admissions" in self.columns_of:
                only_cron = "AND principal_id = 'cron-owner' AND request_id LIKE 'cron:%'"
                cells = "target_session_id, request_id"
                requests = dict(self.select(cells, "session_admissions", "target_session_id", ids, only_cron))
        sessions = []
        for cell, its_rows in rows.items():
            name = text_of(cell)
            if name.encode() != cell:
                self.odd_ids[name] = cell
            session = session_in(name, heads.get(cell) or HeadRow(), its_rows, text_of(requests.get(cell)))
            sessions.append(self.with_calls_counted(session))
        return sessions

    def with_calls_counted(self, session: Session) -> Session:
        """The oldest versions count tokens but no calls."""
        own = session.own
        if not own or own.usage.calls or not any(own.usage.tokens) or session.counters:
            return session
        usage = own.usage._replace(calls=len(self.replies(session.id)))
        return session._replace(own=own._replace(usage=usage))

    def replies(self, session_id: str, since: float = 0) -> list[float]:
        """Compaction can add copies of messages and /retry can delete some, so they place calls but are no count."""
        times: list[float] = []
        cell = self.odd_ids.get(session_id, session_id)
        while "messages" in self.columns_of:
            page = self.query(
                "SELECT DISTINCT timestamp FROM messages WHERE session_id = CAST(? AS TEXT) AND timestamp > ?"
                " AND timestamp < ? AND role = 'assistant' ORDER BY timestamp LIMIT 2000",
                (cell, times[-1] if times else max(since, EARLIEST), LATEST),
            )
            times += [moment for (moment,) in page if isinstance(moment, (float, int))]
            if len(page) < 2000 or not times:
                break
        return times

    def counter_times(self, session_id: str) -> list[float]:
        """When each main-loop counter of a session had its first and its last call."""
        table = USAGE_TABLES[0]
        if table not in self.columns_of:
            return []
        cells = self.cells(table, "task", "first_seen", "last_seen")
        found = self.query(f"SELECT {cells} FROM {table} WHERE session_id = ?", [session_id])
        return sorted({moment for task, *times in found if not task for moment in map(time_of, times) if moment})

    def as_called(self, route: Route) -> Route:
        """With what only the profile's settings tell."""
        if route not in self.called:
            home, codex, long_cache = self.profile.home, False, False
            if not route.task and route.provider in ("openai", "openai-codex"):
                codex = config_value(home, "model", "openai_runtime").lower() == "codex_app_server"
            if "claude" in route.model.lower():
                with suppress(Failure):
                    long_cache = config_value(home, "prompt_caching", "cache_ttl").lower() == "1h"
            self.called[route] = route._replace(codex=codex, long_cache=long_cache)
        return self.called[route]


# --------------------------------------------------------------------------------------------------------- The logs

AGENT_LOGS = ("agent.log", "agent.log.1", "agent.log.2", "agent.log.3")  # the newest first
CALL_LOG = os.path.join("plugin-data", "hermes-cost", "calls.jsonl")
LOOK_BACK = 4096  # bytes; no longer line is a record
WIDEST_ZONES = 26 * HOUR  # by which two clocks can differ
TOOL_ERROR_LENGTH = 250  # Hermes logs the first 200 characters of a tool's error, after a few words of its own
LONGEST_ATTEMPT = 10 * 60  # seconds, for all but a few; less than any two zones differ
LOGGERS = (b"agent.conversation_loop", b"run_agent")
# The patterns are compiled when there is something new to read.
LINE_HEAD = (
    rb"(?P<time>\d{4}-\d\d-\d\d \d\d:\d\d:\d\d,\d{3}) (?P<level>[A-Z]+)(?: \[(?P<session>[^:]{1,200}?|\S{1,200})\])?"
    rb" (?P<logger>[\w.]+): "
)
CALL_LINE = (
    rb"API call #\d{1,9}: model=(?P<model>.{0,200}?) provider=(?P<provider>.{0,80}?) in=(?P<prompt>\d{1,9})"
    rb" out=(?P<output>\d{1,9}) total=(?P<total>\d{1,10}) latency=(?P<latency>\d{1,6}\.\d)s"
    rb"(?: cache=(?P<read>\d{1,9})/(?P=prompt) \(\d{1,3}%\))?(?P<newer>(?: write=(?P<write>\d{1,9}))?(?: id=\S+)?"
    rb"(?: upstream=[^\r]+)?)\r?$"
)
FAILURE_LINE = (
    rb"API call failed \(attempt \d+/\d+\) error_type=(?P<error>[A-Za-z_][\w.]{0,79}) thread=.{0,200}?"
    rb" provider=(?P<provider>.{0,80}?) base_url=(?P<url>\S*) model=(?P<model>.{0,200}?)"
    rb" summary=(?:(?:HTTP|Error code:) (?P<status>[1-5]\d\d)\b)?"
)


class Record(NamedTuple):
    key: int  # a hash of its line
    session: str
    at: float  # in agent.log, at first by this machine's time zone, until `in_true_time` has seen it
    model: str
    provider: str
    prompt_tokens: int = 0  # with cache reads and writes
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int | None = None  # older versions do not tell them from fresh input
    latency_ms: int | None = None
    first_token_ms: int | None = None
    status: int | None = None  # of a failed attempt: its HTTP status, or 0
    error: str = ""  # the name of its class
    origin: str = ""
    by_plugin: bool = False
    doubtful: bool = False  # it may be text that a chat or a tool put in the log, so only a counter can vouch for it
    replied: bool = False  # a reply of its session is at the same moment, which a background review never has
    log_began: float = 0  # the time of its log's first line

    @property
    def usage(self) -> Usage:
        written = self.cache_write_tokens or 0
        fresh = self.prompt_tokens - self.cache_read_tokens - written
        return Usage(1, fresh, self.output_tokens, self.cache_read_tokens, written)

    @property
    def sums(self) -> tuple[int, int, int, int]:
        """What every version logs, to be compared with a counter's."""
        return 1, self.prompt_tokens, self.output_tokens, self.cache_read_tokens

    def is_possible(self) -> bool:
        usage = self.usage
        counted_something = self.status is not None or self.prompt_tokens + self.output_tokens > 0
        return counted_something and min(usage) >= 0 and max(usage) < 10**9 and bool(time_of(self.at))


class Bookmark(NamedTuple):
    """How far a profile's logs have been read."""

    stamp: int = 0
    places: Sequence[Sequence[int]] = ()  # for each file an offset, and a hash that tells the file under any name
    shift: int | None = None  # the seconds by which agent.log's clock was ahead of ours
    latest: float = 0  # the time of its last record


def open_log(path: str) -> IO[bytes]:
    """On Windows, a file that is opened in the usual way would keep Hermes from rotating it."""
    if sys.platform == "win32":
        import ctypes
        import msvcrt

        read, share_all, existing = 0x80000000, 7, 3
        create = ctypes.WinDLL("kernel32").CreateFileW
        create.restype = ctypes.c_ssize_t
        handle = create(path, ctypes.c_uint32(read), share_all, None, existing, 0, None)
        return open(msvcrt.open_osfhandle(handle, os.O_RDONLY), "rb")
    return open(path, "rb")


def bytes_before(file: IO[bytes], offset: int) -> bytes:
    """The text that leads up to an offset. A file starts as if after the end of a line."""
    start = max(0, offset - LOOK_BACK)
    file.seek(start)
    return (b"" if start else b"\n") + file.read(offset - start)


def place_in(file: IO[bytes], offset: int) -> list[int]:
    return [offset, digest(bytes_before(file, min(offset, 256)), bytes_before(file, offset)[-256:])]


def new_lines(file: IO[bytes], places: Sequence[Sequence[int]], word: bytes) -> Iterator[tuple[bytes, bytes, bytes]]:
    """The whole lines with a word in them that are past a bookmark, each between the text before and after it."""
    size = file.seek(0, os.SEEK_END)
    possible = sorted((list(place) for place in places if place[0] <= size), reverse=True)
    offset = next((place[0] for place in possible if place_in(file, place[0]) == place), 0)
    text = bytes_before(file, offset)
    while block := file.read(MIB):
        text = text[-LOOK_BACK:] + block
        end = text.rfind(b"\n", 0, len(text) - len(block)) + 1
        while (found := text.find(word, end)) >= 0 and (end := text.find(b"\n", found) + 1):
            start = text.rfind(b"\n", 0, found) + 1
            if start:  # else it is the end of a long line
                yield text[max(0, start - LOOK_BACK) : start], text[start : end - 1][:LOOK_BACK], text[end : end + 300]


def local_time(stamp: bytes) -> float:
    return datetime.fromisoformat(stamp.decode().replace(",", ".")).timestamp()


def follows_warning(warning: re.Match[bytes], line: bytes, distance: int) -> bool:
    """Whether an attempt came after a warning, and is not text in it. Its line ends `distance` bytes into the text."""
    gap = local_time(line[:23]) - local_time(warning["time"])
    if warning["logger"] == b"agent.tool_executor" and (distance <= TOOL_ERROR_LENGTH or not gap):
        return False
    latency = re.search(rb" latency=(\d+\.\d)s", line)
    if not latency:  # a failure can be logged in the same millisecond as its cause
        return 0 <= gap <= LONGEST_ATTEMPT
    return 0 < gap <= min(float(latency[1]) + 60, LONGEST_ATTEMPT)


def may_be_quoted(before: bytes, line: bytes) -> bool:
    """Whether a line may be part of the message before it. Attempts in a row go by the first of them."""
    end, line_end = len(before) - 1, len(before) + len(line)
    while (start := before.rfind(b"\n", 0, end) + 1) > 0:
        if head := re.match(LINE_HEAD, before[start:end]):
            is_own, is_warning = head["logger"] in LOGGERS, head["level"] not in (b"INFO", b"DEBUG")
            is_attempt, is_call = is_own and head.string.startswith(b"API call ", head.end()), line[24:29] == b"INFO "
            if is_warning and (is_call or not is_own):  # Hermes says what it does about a failure before it goes on
                return is_attempt or not follows_warning(head, line, line_end - start - head.end())
            if not is_attempt:
                return not is_own and head["time"][:16] > line[:16]
            line, line_end = head.string, end
        end = start - 1
    return False


def record_in_agent_log(before: bytes, line: bytes, after: bytes) -> Record | None:
    head = re.match(LINE_HEAD, line)
    if not head or head["logger"] not in LOGGERS or not head["session"]:
        return None
    is_call = head["level"] == b"INFO"
    found = re.match(CALL_LINE if is_call else FAILURE_LINE, line[head.end() :])
    if not found:
        return None
    known = digest(line[: head.end() + found.end()].rstrip()), text_of(head["session"]), local_time(head["time"])
    route = text_of(found["model"]) or "unknown", name_of(found["provider"])
    doubtful = may_be_quoted(before, line)
    if not is_call:
        error, origin = text_of(found["error"]), origin_of(text_of(found["url"]))
        return Record(*known, *route, status=int(found["status"] or 0), error=error, origin=origin, doubtful=doubtful)
    prompt, output = int(found["prompt"]), int(found["output"])
    goes_on = after and not re.match(rb"\d{4}-\d\d-\d\d |[\d-]*$", after)
    return Record(
        *known, *route, prompt, output, int(found["read"] or 0), int(found["write"] or 0) if found["newer"] else None,
        latency_ms=round(float(found["latency"]) * 1000),
        doubtful=doubtful or bool(goes_on) or int(found["total"]) != prompt + output,
    )


def milliseconds(seconds: Any) -> int | None:
    return round(seconds * 1000) if isinstance(seconds, (int, float)) and 0 <= seconds < DAY else None


def record_in_call_log(before: bytes, line: bytes, after: bytes) -> Record | None:
    """Our plugin's log. Its auxiliary attempts are no records: their counters place them."""
    fields = json.loads(line)
    names = [fields["session"], fields["model"], fields.get("provider", ""), fields.get("error", "")]
    fresh, output, read, written = (fields.get(name, 0) for name in TOKEN_COLUMNS)
    has_right_types = {*map(type, names)} == {str} and {*map(type, (fresh, output, read, written))} == {int}
    if fields["v"] != 1 or fields.get("task") or not has_right_types:
        return None
    session, model, provider, error = map(text_of, names)
    record = Record(digest(line.rstrip()), session, fields["time"], model, name_of(provider), by_plugin=True)
    record = record._replace(latency_ms=milliseconds(fields.get("duration")))
    if fields["status"] == "ok":
        return record._replace(
            prompt_tokens=fresh + read + written, output_tokens=output, cache_read_tokens=read,
            cache_write_tokens=written, latency_ms=record.latency_ms or 0,
            first_token_ms=milliseconds(fields.get("first_token")),
        )
    status = fields["status_code"] if fields.get("status_code") in range(100, 600) else 0
    is_class_name = re.fullmatch(r"[A-Za-z_][\w.]{0,79}", error)
    return record._replace(status=int(status), error=error if is_class_name else "")


def near(moments: Sequence[float], at: float, tolerance: float = REPLY_SLACK) -> bool:
    index = bisect_left(moments, at - tolerance)
    return index < len(moments) and moments[index] <= at + tolerance


class Timeline(NamedTuple):
    """The moments of a session's calls, as its database has them."""

    replies: list[float]
    counter_times: list[float]


def shifts_to(moments: list[float], at: float, tolerance: float) -> set[int]:
    """The whole quarter hours, short of a day, by which a record is later than one of these moments."""
    first, last = bisect_left(moments, at - DAY + HOUR), bisect_left(moments, at + DAY - HOUR)
    gaps = [at - moment + tolerance for moment in moments[first:last]]
    return {int(gap // QUARTER_HOUR) * QUARTER_HOUR for gap in gaps if gap % QUARTER_HOUR <= 2 * tolerance}


def zones_for(moments: list[float], at: float, tolerance: float) -> set[int]:
    """The differences between our time zone and a real one that would put a record at one of these moments."""
    ours = time.localtime(at).tm_gmtoff
    return {shift for shift in shifts_to(moments, at, tolerance) if -12 * HOUR <= ours + shift <= 14 * HOUR}


def shift_of(burst: list[Record], timelines: dict[str, Timeline], usual: int) -> int | None:
    """By how many seconds the clock of these records is ahead of ours, or None if the database does not tell.

    Time zones differ by whole quarter hours. The shift that puts most records at a reply wins, and a counter's first
    or last call decides a tie. One reply alone could be chance.
    """
    calls = [record for record in burst if record.status is None][:20]
    if calls and all(near(timelines[call.session].replies, call.at - usual) for call in calls):
        return usual
    by_replies: list[int] = []
    by_counters: list[int] = []
    for call in calls:
        by_replies += zones_for(timelines[call.session].replies, call.at, REPLY_SLACK)
        by_counters += zones_for(timelines[call.session].counter_times, call.at, 1)
    has_counters = any(timelines[call.session].counter_times for call in calls)
    likely = {*by_counters, *(s for s in by_replies if s == usual or by_replies.count(s) > 1 or not has_counters)}
    return max(
        likely, key=lambda s: (by_replies.count(s), s == usual, by_counters.count(s), -abs(s - usual)), default=None
    )


def shift_to_spare_reply(burst: list[Record], spare: dict[str, list[float]], after: float, usual: int) -> int | None:
    """One reply is enough if no other record explains it, and it is later than the record before these."""
    for record in burst[:20]:
        shifts = zones_for(spare[record.session], record.at, REPLY_SLACK) if record.status is None else set()
        if possible := [shift for shift in shifts if record.at - shift > after + REPLY_SLACK]:
            return min(possible, key=lambda shift: abs(shift - usual))
    return None


def in_true_time(
    records: list[Record], timelines: dict[str, Timeline], shift: int | None, latest: float
) -> tuple[list[Record], int | None]:
    """Moves agent.log's records to our clock, given the last known shift and time. Also returns the new last shift.

    A change of zone makes the clock jump, so the records of one burst of activity have one shift.
    """

    @lru_cache(maxsize=1)
    def spare_replies(shift: int) -> dict[str, list[float]]:
        spare = {}
        for name, its_records in grouped(records, attrgetter("session")).items():
            logged = sorted(record.at - shift for record in its_records)
            spare[name] = [moment for moment in timelines[name].replies if not near(logged, moment)]
        return spare

    bursts: list[list[Record]] = []
    for record in records:
        if not bursts or abs(record.at - bursts[-1][-1].at) > QUARTER_HOUR / 2:
            bursts.append([])
        bursts[-1].append(record)
    told: list[int | None] = []
    usual = shift or 0
    for burst in bursts:
        its_shift = shift_of(burst, timelines, usual)
        if its_shift is None:
            its_shift = shift_to_spare_reply(burst, spare_replies(usual), latest, usual)
        told.append(its_shift)
        usual = usual if its_shift is None else its_shift
        latest = burst[-1].at - usual
    shift = next((known for known in (shift, *told) if known is not None), None)
    first_shift = WIDEST_ZONES if shift is None else shift  # the nearest in time to the log's first line
    moved = []
    for burst, its_shift in zip(bursts, told):
        shift = shift if its_shift is None else its_shift
        for record in burst:
            moved.append(record._replace(at=record.at - (shift or 0), log_began=record.log_began - first_shift))
    return moved, shift


class Logs:
    """A profile's logs. They are evidence and never a need: what cannot be read is passed over."""

    def __init__(self, database: HermesFile, bookmark: Bookmark) -> None:
        self.database, self.bookmark = database, bookmark
        self.agent_logs = [os.path.join(database.profile.home, "logs", name) for name in AGENT_LOGS]
        self.call_log = os.path.join(database.profile.home, CALL_LOG)

    def new_records(self) -> Iterator[list[Record]]:
        """In batches. The bookmark moves when the last has been taken."""
        stamp = stamp_of(*self.agent_logs, self.call_log)
        if stamp == self.bookmark.stamp:
            return
        places: list[list[int]] = []
        for paths in (self.agent_logs, [self.call_log]):
            with ExitStack() as opened:
                files = []
                for path in filter(os.path.isfile, paths):  # the newest first, so that a rotation hides none
                    with suppress(OSError):
                        files.append(closed_with(opened, open_log(path)))
                records = self.records_in(files[::-1], paths is not self.agent_logs, places)
                yield from map(self.checked, batches(records, 2000))
        self.bookmark = self.bookmark._replace(stamp=stamp, places=places)

    def records_in(self, files: list[IO[bytes]], by_plugin: bool, places: list[list[int]]) -> Iterator[Record]:
        """Adds to `places` how far each file was read."""
        word, parse = (b'"time"', record_in_call_log) if by_plugin else (b": API call ", record_in_agent_log)
        began = 0.0
        for file in files:
            with suppress(OSError):
                began = began or first_time_in(file)
                for before, line, after in new_lines(file, self.bookmark.places, word):
                    try:
                        record = parse(before, line, after)
                    except (*BAD_DATA, OSError):
                        continue
                    if record and record.is_possible():
                        yield Record._make((*record[:-1], began))
                places.append(place_in(file, file.tell()))

    def checked(self, records: list[Record]) -> list[Record]:
        """Compares records with the database, for their true time and for whether they have a reply."""
        since = min(record.at for record in records) - WIDEST_ZONES
        latest = self.bookmark.latest
        with self.database.reading():
            timelines = {}
            for name in {record.session for record in records}:
                # A counter's last call, once read, is no evidence for the time of later lines.
                unexplained = [moment for moment in self.database.counter_times(name) if abs(moment - latest) > 1]
                timelines[name] = Timeline(self.database.replies(name, since), unexplained)
        if not records[0].by_plugin:
            records, shift = in_true_time(records, timelines, self.bookmark.shift, latest)
            self.bookmark = self.bookmark._replace(shift=shift, latest=records[-1].at)
        records = [record._replace(replied=near(timelines[record.session].replies, record.at)) for record in records]
        # What may be a chat's text is kept only if it may also be a counted call.
        return [record for record in records if not record.doubtful or (record.replied and record.status is None)]


def first_time_in(log: IO[bytes]) -> float:
    """The time of the first line of either kind of log, or 0 if it has none."""
    start = bytes_before(log, LOOK_BACK)
    with suppress(OSError, *BAD_DATA):
        return float(json.loads(start.split(b"\n")[1])["time"]) if start[1:2] == b"{" else local_time(start[1:24])
    return 0


# ----------------------------------------------------------------------------------------------------- Cron history

STATUSES = ("claimed", "running", "completed", "failed", "unknown")
CUT_PROMPT_LENGTHS = (49, 50)


class Job(NamedTuple):
    id: str
    name: str  # empty if it has none that may be kept
    refused: int = 0  # a hash of a name that was seen to start the job's prompt


class Execution(NamedTuple):
    job: str
    claimed_at: float
    id: str
    finished_at: float | None
    status: str


def job_in(job_id: object, fields: dict[str, Any]) -> Job:
    """Hermes names a job that was given no name after the start of its prompt, which is not ours to keep."""
    name, prompt = fields.get("name"), fields.get("prompt")
    if not isinstance(name, str) or len(name) in CUT_PROMPT_LENGTHS or len(name.strip()) in CUT_PROMPT_LENGTHS:
        return Job(text_of(job_id), "")
    if isinstance(prompt, str) and prompt.strip().startswith(name.strip()):
        return Job(text_of(job_id), "", digest(text_of(name.strip())))
    return Job(text_of(job_id), text_of(name.strip()))


def read_jobs(path: str) -> list[Job]:
    document = json.loads(read_file(path, 16 * MIB), strict=False)  # as leniently as Hermes does
    jobs = document.get("jobs", []) if isinstance(document, dict) else document
    keyed = jobs.items() if isinstance(jobs, dict) else [(None, job) for job in jobs]
    return [job_in(job.get("id") or key, job) for key, job in keyed if isinstance(job, dict) and (job.get("id") or key)]


def iso_time(cell: object) -> float | None:
    with suppress(OSError, *BAD_DATA):
        return time_of(datetime.fromisoformat(text_of(cell).replace("Z", "+00:00")).timestamp())
    return None


def execution_in(job: object, claimed: float | None, name: object, finished: float | None, status: object) -> Execution:
    known_status = text_of(status) if text_of(status) in STATUSES else "unknown"
    return Execution(text_of(job), claimed or 0, text_of(name), finished, known_status)


def read_executions(path: str) -> list[Execution]:
    """Their error text is never selected."""
    with HermesDatabase(path) as database:
        found = database.query("SELECT job_id, claimed_at, id, finished_at, status FROM executions")
    return [execution_in(job, iso_time(start), name, iso_time(end), status) for job, start, name, end, status in found]


class CronFiles:
    """A profile's jobs and their executions. A damaged file is named in `problems`, and stops nothing."""

    def __init__(self, home: str) -> None:
        self.jobs_path = os.path.join(home, "cron", "jobs.json")
        self.executions_path = os.path.join(home, "cron", "executions.db")
        self.problems: list[str] = []

    def stamp(self) -> int:
        log = self.executions_path + "-wal"  # a reader leaves an empty one
        paths = [self.jobs_path, self.executions_path]
        with suppress(OSError):
            if os.path.getsize(log):
                paths.append(log)
        return stamp_of(*paths)

    def jobs(self) -> list[Job]:
        return self.attempt(read_jobs, self.jobs_path)

    def executions(self) -> list[Execution]:
        return self.attempt(read_executions, self.executions_path)

    def attempt(self, read: Callable[[str], list[Item]], path: str) -> list[Item]:
        try:
            return read(path) if os.path.isfile(path) else []
        except (Failure, OSError, *BAD_DATA) as error:
            reason = tr("it is not saved as UTF-8") if isinstance(error, UnicodeError) else error.__cause__ or error
            self.problems.append(tr(
                "Cannot read {path}: {reason}. The latest cron history is missing; see `hermes doctor`.",
                path=path, reason=reason,
            ))
            return []


# ========================================================================================================= Price

RATE_KEYS = ("input", "output", "cache_read", "cache_write")
DEAREST_RATE = 100_000  # dollars for a million tokens
NO_PARTS = (0, 0, 0, 0)
USUAL_WEIGHTS = (100, 400, 10, 125)  # how the four rates compare where none are known
WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
FRESH_FOR = 60 * DAY  # how far from a sighting the catalogue is trusted over Hermes


class Rates(NamedTuple):
    source: str
    per_million: tuple[int, ...]  # nano-dollars, in the order of RATE_KEYS
    tiers: tuple[tuple[int, tuple[int, ...]], ...] = ()  # other rates for a prompt over each size, the largest last

    def times(self, factor: float) -> Rates:
        def scaled(rates: tuple[int, ...]) -> tuple[int, ...]:
            return tuple(round(rate * factor) for rate in rates)

        return Rates(self.source, scaled(self.per_million), tuple((over, scaled(rates)) for over, rates in self.tiers))

    def for_prompts_of(self, usage: Usage) -> tuple[int, ...]:
        for over, rates in reversed(self.tiers):
            if usage.prompt_tokens > over * max(1, usage.calls):
                return rates
        return self.per_million


class Peak(NamedTuple):
    """The hours in which rates are higher, in UTC."""

    windows: tuple[tuple[int, int], ...]  # the minute of the day at which each starts, and its length
    factor: float
    weekdays: tuple[int, ...]
    holidays: tuple[int, ...]  # days since 1970

    def applied_to(self, rates: Rates, at: float) -> Rates:
        day, minute = divmod(int(at // 60), 1440)
        is_due = (day + WEEKDAYS.index("thu")) % 7 in self.weekdays and day not in self.holidays
        if is_due and any((minute - start) % 1440 < length for start, length in self.windows):
            return rates.times(self.factor)
        return rates


class Rule(NamedTuple):
    """It has rates, a price for each call, or a factor."""

    model: str = "*"
    provider: str = "*"
    host: str = "*"
    since: float = 0
    date: str = ""  # `since`, for people
    rates: Rates | None = None
    peak: Peak | None = None
    per_call: int | None = None
    factor: float | None = None
    number: int = 0  # its place in prices.json

    @property
    def names_a_seller(self) -> bool:
        return (self.provider, self.host) != ("*", "*")

    def selects(self, route: Route) -> bool:
        from fnmatch import fnmatchcase

        def any_matches(pattern: str, *names: str) -> bool:
            return any(name == pattern or fnmatchcase(name, pattern) for name in map(str.lower, names))

        return (
            any_matches(self.model, route.model, route.model.split("/", 1)[-1], route.model.split("/")[-1])
            and any_matches(self.provider, route.provider)
            and any_matches(self.host, route.host, ":".join(address_of(route.origin)))
        )

    def rates_at(self, at: float) -> Rates | None:
        return self.peak.applied_to(self.rates, at) if self.rates and self.peak else self.rates


class PriceFile(NamedTuple):
    rules: list[Rule]  # the latest first
    fallback: Rates | None
    currencies: dict[str, float]  # how much of each a dollar buys
    show: str = "USD"


NO_PRICE_FILE = PriceFile([], None, {})


class Price(NamedTuple):
    source: str  # user, included, provider, built-in, catalogue, hermes, table, fallback or unpriced
    parts: tuple[int, ...] = NO_PARTS  # by kind of token
    flat: int = 0  # what belongs to no kind
    date: str = ""  # from which a dated rule holds

    @property
    def cost(self) -> int:
        return sum(self.parts) + self.flat


# ------------------------------------------------------------------------------------------------------ prices.json
# These functions raise ValueError with what is wrong.


def object_in(found: object, what: str, required: Sequence[str], optional: Sequence[str] = ()) -> dict[str, Any]:
    keys = ", ".join((*required, *optional))
    if not isinstance(found, dict):
        raise ValueError(tr("{what} must be an object, with the keys {keys}", what=what, keys=keys))
    for key in found:
        if key not in (*required, *optional):
            raise ValueError(tr("unknown key {key}; the keys are {keys}", key=repr(key), keys=keys))
    for key in required:
        if key not in found:
            raise ValueError(tr("the key {key} is missing", key=repr(key)))
    return found


def list_in(fields: dict[str, Any], key: str, default: Sequence[Any] = ()) -> Sequence[Any]:
    if key in fields and not isinstance(fields[key], list):
        raise ValueError(tr("{key} must be a list in square brackets", key=repr(key)))
    return list(fields.get(key, default))


def number_in(fields: dict[str, Any], key: str, most: int, least: float = 0) -> float:
    if type(fields[key]) not in (int, float) or not least <= fields[key] <= most:
        raise ValueError(tr(
            "{key} must be a number from {least} to {most}, without quotes",
            key=repr(key), least=least, most=f"{most:,}",
        ))
    return float(fields[key])


def word_in(fields: dict[str, Any], key: str, default: str) -> str:
    word = fields.get(key, default)
    if not isinstance(word, str) or not word.strip():
        raise ValueError(tr("{key} must be text in quotes, and not empty", key=repr(key)))
    return word.strip().lower()


def moment_in(text: object, key: str) -> datetime:
    """A date, with or without a time and a zone. Without a zone it is in UTC."""
    with_times = [f"%Y-%m-%dT{hour}{zone}" for hour in ("%H:%M", "%H:%M:%S") for zone in ("", "%z")]
    for form in ("%Y-%m-%d", "%Y%m%d", *with_times):
        with suppress(ValueError):
            moment = datetime.strptime(str(text).strip().upper().replace(" ", "T"), form)
            return moment if moment.tzinfo else moment.replace(tzinfo=timezone.utc)
    raise ValueError(tr("{key} takes a date such as 2026-08-16 or 2026-08-17T00:00+08:00", key=repr(key)))


def four_rates(fields: dict[str, Any]) -> tuple[int, ...]:
    """A cache rate that is left out is the input rate."""
    complete = {"cache_read": fields["input"], "cache_write": fields["input"], **fields}
    return tuple(round(number_in(complete, key, DEAREST_RATE) * DOLLAR) for key in RATE_KEYS)


def parse_rates(fields: dict[str, Any], source: str) -> Rates:
    tiers = []
    for tier in list_in(fields, "tiers"):
        object_in(tier, tr("each of 'tiers'"), ("over", *RATE_KEYS[:3]), RATE_KEYS[3:])
        tiers.append((int(number_in(tier, "over", 10**9)), four_rates(tier)))
    return Rates(source, four_rates(fields), tuple(sorted(tiers)))


def parse_peak(fields: object) -> Peak:
    peak, windows = object_in(fields, "'peak'", ("utc", "factor"), ("days", "except")), []
    for window in list_in(peak, "utc"):
        hours = re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d) ?- ?([01]?\d|2[0-3]|24(?=:00)):([0-5]\d)", str(window))
        if not hours or hours.group(1, 2) == hours.group(3, 4):
            raise ValueError(tr("'utc' must be a list of hours such as \"01:00-04:00\""))
        start, stop = int(hours[1]) * 60 + int(hours[2]), int(hours[3]) * 60 + int(hours[4])
        windows.append((start, (stop - start) % 1440 or 1440))
    days = [str(day).strip().lower() for day in list_in(peak, "days", WEEKDAYS)]
    if not set(days) <= set(WEEKDAYS):
        raise ValueError(tr("'days' takes these names: {names}", names=", ".join(WEEKDAYS)))
    dates = [moment_in(day, "except").replace(tzinfo=timezone.utc) for day in list_in(peak, "except")]  # as written
    holidays = tuple(int(date.timestamp() // DAY) for date in dates)
    return Peak(tuple(windows), number_in(peak, "factor", 100), tuple(map(WEEKDAYS.index, days)), holidays)


def per_dollar(code: str, key: str, currencies: dict[str, float]) -> float:
    if code != "USD" and code not in currencies:
        raise ValueError(tr("{key} is {code}, which 'currencies' has no exchange rate for", key=repr(key), code=code))
    return currencies.get(code, 1)


def parse_rule(found: object, currencies: dict[str, float]) -> Rule:
    selectors = ("model", "provider", "host")
    common = (*selectors, "from", "currency")
    fields = object_in(found, tr("a rule"), (), (*common, *RATE_KEYS, "tiers", "peak", "per_call", "factor"))
    if not fields.keys() & set(selectors):
        raise ValueError(tr("it needs a 'model', a 'provider' or a 'host'"))
    model, provider, host = (word_in(fields, key, "*") for key in selectors)
    rule = Rule(model, provider, host)
    if "from" in fields:
        since = moment_in(fields["from"], "from")
        rule = rule._replace(since=since.timestamp(), date=str(since.date()))
    exchange = 1 / per_dollar(word_in(fields, "currency", "USD").upper(), "currency", currencies)
    amounts = [key for key in fields if key not in common]
    if len(amounts) > 1 and {"per_call", "factor"} & set(amounts):
        raise ValueError(tr("give rates, 'per_call' or 'factor', but not {keys} together", keys=", ".join(amounts)))
    if amounts == ["factor"]:
        return rule._replace(factor=number_in(fields, "factor", 1000) * exchange)
    if amounts == ["per_call"]:
        return rule._replace(per_call=round(number_in(fields, "per_call", DEAREST_RATE) * exchange * DOLLAR))
    object_in(fields, tr("a rule"), RATE_KEYS[:3], list(fields))
    peak = parse_peak(fields["peak"]) if "peak" in fields else None
    return rule._replace(rates=parse_rates(fields, "user").times(exchange), peak=peak)


def parse_currencies(found: object) -> dict[str, float]:
    if not isinstance(found, dict) or not all(re.fullmatch("[A-Za-z]{3}", code) for code in found):
        raise ValueError(tr("'currencies' must be an object such as {example}", example='{"CNY": 7.1}'))
    return {code.upper(): number_in(found, code, 10**7, least=0.001) for code in found if code.upper() != "USD"}


def without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    for key, same in grouped(pairs, itemgetter(0)).items():
        if len(same) > 1:
            raise ValueError(tr("the key {key} is given twice", key=repr(key)))
    return dict(pairs)


def prices_path(ledger_path: str) -> str:
    """Beside the ledger. To a user of a Store Python, its private folder and the usual one looked like one."""
    folder = os.path.dirname(ledger_path)
    if folder in private_state_folders() and not os.path.exists(os.path.join(folder, "prices.json")):
        folder = usual_state_folder()
    return os.path.join(folder, "prices.json")


def read_prices(path: str) -> PriceFile:
    if not os.path.exists(path):
        return NO_PRICE_FILE
    place, rules, fallback = path, [], None
    try:
        document = json.loads(read_file(path, MIB), object_pairs_hook=without_repeats)
        object_in(document, tr("the file"), (), ("rules", "fallback", "currencies", "show"))
        currencies, show = parse_currencies(document.get("currencies", {})), word_in(document, "show", "USD").upper()
        per_dollar(show, "show", currencies)
        for number, fields in enumerate(list_in(document, "rules"), 1):
            place = tr("{path}, rule {number}", path=path, number=number)
            rules.append(parse_rule(fields, currencies)._replace(number=number))
        if "fallback" in document:
            place = f"{path}, fallback"
            fields = object_in(document["fallback"], "'fallback'", RATE_KEYS[:3], RATE_KEYS[3:])
            fallback = parse_rates(fields, "fallback")
    except (OSError, ValueError, RecursionError) as error:
        reason = str(error)
        if isinstance(error, UnicodeError):
            reason = tr("it is not saved as UTF-8")
        elif isinstance(error, json.JSONDecodeError):
            reason = tr("it is not valid JSON ({reason})", reason=error)
        message = tr("{place}: {reason}. Correct the file, or move it away.", place=place, reason=reason)
        raise Failure(EXIT_USAGE, message) from None
    return PriceFile(sorted(rules, key=lambda rule: -rule.since), fallback, currencies, show)


# --------------------------------------------------------------------------------------------------- Built-in rules

# DeepSeek's own API, in the form of prices.json, as its price page stood in January 2027.
DEEPSEEK_HOST = "api.deepseek.com"
DEEPSEEK_PEAK = {
    "utc": ["01:00-04:00", "06:00-10:00"], "factor": 2, "days": list(WEEKDAYS[:5]),
    "except": [
        "2026-09-25", *(f"2026-10-0{day}" for day in range(1, 8)),
        "2027-01-01", *(f"2027-02-{day:02}" for day in range(5, 13)), "2027-04-05",
        *(f"2027-05-0{day}" for day in range(1, 6)), "2027-06-09", "2027-09-15",
        *(f"2027-10-0{day}" for day in range(1, 8)),
    ],
}
DEEPSEEK_RULES: Sequence[tuple[tuple[str, ...], dict[str, Any]]] = (  # the latest first
    (("deepseek-v4-flash", "deepseek-v4-flash-vision-exp", "deepseek-flash"),
     {"from": "2026-09-10T04:00", "input": 0.15, "output": 0.60, "cache_read": 0.003, "peak": DEEPSEEK_PEAK}),
    (("deepseek-v4-flash", "deepseek-v4-flash-vision-exp"),
     {"from": "2026-08-16T16:00", "input": 0.22, "output": 0.66, "cache_read": 0.007, "peak": DEEPSEEK_PEAK}),
    (("deepseek-v4-pro",),
     {"from": "2026-08-16T16:00", "input": 0.66, "output": 1.98, "cache_read": 0.022, "peak": DEEPSEEK_PEAK}),
    (("deepseek-v4-pro",), {"from": "2026-05-25", "input": 0.435, "output": 0.87, "cache_read": 0.003625}),
    (("deepseek-v4-flash", "deepseek-chat", "deepseek-reasoner"),
     {"from": "2026-04-26", "input": 0.14, "output": 0.28, "cache_read": 0.0028}),
    (("deepseek-v4-pro",), {"from": "2026-04-24", "input": 1.74, "output": 3.48, "cache_read": 0.145}),
)
DEEPSEEK_RETIRED = {"deepseek-chat": "2026-07-25", "deepseek-reasoner": "2026-07-25"}


class Sighting(NamedTuple):
    first_seen: float
    last_seen: float
    rates: Rates


@lru_cache(maxsize=None)
def deepseek_rules() -> list[Rule]:
    rules = [Rule(model, since=moment_in(day, "from").timestamp()) for model, day in DEEPSEEK_RETIRED.items()]
    for models, fields in DEEPSEEK_RULES:
        rule = parse_rule({"model": "*", **fields}, {})._replace(rates=parse_rates(fields, "built-in"))
        rules += [rule._replace(model=model) for model in models]
    return sorted(rules, key=lambda rule: -rule.since)


def built_in_rules(route: Route, sightings: Sequence[Sighting]) -> list[Rule]:
    """The latest first. An input rate that they never had, in a later catalogue, is a change of the off-peak price."""
    if route.host != DEEPSEEK_HOST and (route.origin or route.provider != "deepseek"):
        return []
    latest = deepseek_rules()[0]
    known_rates = {rule.rates.per_million[0] for rule in deepseek_rules() if rule.rates}
    later = [seen for seen in sightings if seen.first_seen > latest.since]
    changed = dropwhile(lambda seen: seen.rates.per_million[0] in known_rates, later)  # and any change back
    changes = [latest._replace(since=seen.first_seen, rates=seen.rates._replace(source="built-in")) for seen in changed]
    return changes[::-1] + [rule for rule in deepseek_rules() if rule.selects(route)]


# ---------------------------------------------------------------------------------------------------- The catalogue

LARGEST_CATALOGUE = 16 * MIB
# Hermes' names for providers, where the catalogue has others.
CATALOGUE_NAMES = {
    "openai-api": "openai", "openai-codex": "openai", "gemini": "google", "bedrock": "amazon-bedrock",
    "xai-oauth": "xai", "minimax-oauth": "minimax", "qwen-oauth": "alibaba", "kimi-coding": "moonshotai",
    "copilot": "github-copilot", "opencode-zen": "opencode", "kilocode": "kilo", "fireworks": "fireworks-ai",
    "novita": "novita-ai",
}
# The hosts of the providers for which the catalogue has no URL.
CATALOGUE_HOSTS = {
    "api.openai.com": "openai", "api.anthropic.com": "anthropic", "generativelanguage.googleapis.com": "google",
    "api.x.ai": "xai", "api.mistral.ai": "mistral", "api.groq.com": "groq", "api.cerebras.ai": "cerebras",
    "api.together.xyz": "togetherai", "api.deepinfra.com": "deepinfra", "api.perplexity.ai": "perplexity",
    "api.cohere.ai": "cohere", "api.cohere.com": "cohere", "api.venice.ai": "venice", "aihubmix.com": "aihubmix",
    "ai-gateway.vercel.sh": "vercel", "bedrock*.amazonaws.com": "amazon-bedrock",
    "*aiplatform.googleapis.com": "google-vertex", "*.openai.azure.com": "azure", "*.ai.azure.com": "azure",
    "*.cognitiveservices.azure.com": "azure-cognitive-services",
}
MAKERS = (
    "openai", "anthropic", "google", "xai", "deepseek", "zai", "moonshotai", "minimax", "alibaba", "xiaomi", "mistral",
)
# Their price of 0 is not believed: the first two now bill credits, and the others share the URL of a metered API.
NOT_SURELY_FREE = ("github-copilot", "ollama-cloud", "minimax-coding-plan", "minimax-cn-coding-plan", "firepass")


def listing_of(route: Route) -> int:
    """The same for all routes that have the same price in the catalogue."""
    return digest(route.model, route.provider, route.origin, route.endpoint, bool(route.subscription))


def catalogue_rates(cost: dict[str, Any]) -> Rates:
    """Raises one of BAD_DATA if any rate is missing or impossible."""
    tiers = [
        (int(number_in(tier["tier"], "size", 10**9, least=1)), four_rates(tier))
        for tier in cost.get("tiers", ()) if tier["tier"]["type"] == "context"
    ]
    if not tiers and "context_over_200k" in cost:
        tiers = [(200_000, four_rates(cost["context_over_200k"]))]
    return Rates("catalogue", four_rates(cost), tuple(sorted(tiers)))


class Catalogue:
    """Hermes' copy of models.dev: the newest readable one of any profile. It is parsed when it is first asked."""

    def __init__(self, homes: Iterable[str]) -> None:
        self.paths = sorted(os.path.join(home, "models_dev_cache.json") for home in homes)
        self.date = 0.0

    @cached_property
    def providers(self) -> dict[str, dict[str, Any]]:
        now, dated = time.time(), []
        for path in self.paths:
            with suppress(OSError):
                dated.append((min(os.path.getmtime(path), now), path))
        for date, path in sorted(dated, reverse=True):
            with suppress(OSError, MemoryError, *BAD_DATA):
                document = json.loads(read_file(path, LARGEST_CATALOGUE), object_hook=self.without_details)
                providers = {
                    name: fields for name, fields in document.items()
                    if isinstance(fields, dict) and isinstance(fields.get("models"), dict)
                }
                if providers:
                    self.date = date
                    return providers
        return {}

    @staticmethod
    def without_details(found: dict[str, Any]) -> dict[str, Any]:
        """Of a model we need only the cost, and keeping the rest would take most of the memory."""
        return {"cost": found["cost"]} if "cost" in found else found

    @cached_property
    def by_endpoint(self) -> dict[int, list[str]]:
        return grouped(self.providers, lambda name: endpoint_of(text_of(self.providers[name].get("api"))))

    @cached_property
    def metered_by_origin(self) -> dict[str, list[str]]:
        """A provider can serve the same models under a second path, such as /anthropic."""
        metered = [name for name in self.providers if "-plan" not in name]
        return grouped(metered, lambda name: origin_of(text_of(self.providers[name].get("api"))))

    def sellers(self, route: Route) -> list[str]:
        """The providers whose price may be this route's, the likeliest first. At a stranger's host it is a relay."""
        from fnmatch import fnmatchcase

        named = CATALOGUE_NAMES.get(route.provider.lower(), route.provider.lower())
        sellers = []
        if route.origin:
            sellers += self.by_endpoint.get(route.endpoint) or self.metered_by_origin.get(route.origin, [])
            sellers += [name for host, name in CATALOGUE_HOSTS.items() if fnmatchcase(route.host, host)]
            sellers.sort(key=lambda name: name != named)
        if route.subscription or not route.origin:
            sellers.append(named)
        if route.subscription:  # its list price is the maker's
            sellers += MAKERS
        return [name for name in sellers if name in self.providers]

    def rates_at(self, seller: str, model: str) -> Rates | None:
        models = {name.lower(): fields for name, fields in self.providers[seller]["models"].items()}
        plain = model.lower().rpartition("/")[2]
        undated = re.sub(r"-(\d{4}-\d\d-\d\d|\d{8})$", "", plain)
        for name in (model.lower(), plain, plain.replace(".", "-"), undated):
            with suppress(*BAD_DATA):
                return catalogue_rates(models[name]["cost"])
        return None

    def sighting(self, route: Route) -> Sighting | None:
        """A plan can have the URL of a metered API, so a price of 0 counts only where there is no other."""
        free = None
        for seller in self.sellers(route):
            rates = self.rates_at(seller, route.model)
            if rates and any(rates.per_million):
                return Sighting(self.date, self.date, rates)
            if rates and not route.subscription and seller not in NOT_SURELY_FREE:
                free = Sighting(self.date, self.date, rates)
        return free


def with_sighting(history: list[Sighting], new: Sighting) -> list[Sighting]:
    """A route's prices in order of time. The same price seen again, not too much later, extends its sighting."""
    if any(seen.first_seen <= new.first_seen <= seen.last_seen for seen in history):
        return history
    joined: list[Sighting] = []
    for seen in sorted([*history, new]):
        if joined and joined[-1].rates == seen.rates and seen.first_seen - joined[-1].last_seen <= FRESH_FOR:
            seen = joined.pop()._replace(last_seen=seen.last_seen)
        joined.append(seen)
    return joined


def sighting_in(cells: Sequence[Any]) -> Sighting:
    """From its JSON form, in the ledger or in an export."""
    first_seen, last_seen, (source, per_million, tiers) = cells
    sized = tuple((int(over), tuple(map(int, four))) for over, four in tiers)
    rates = Rates("catalogue", tuple(map(int, per_million)), sized)
    for four in (rates.per_million, *(its for _, its in rates.tiers)):
        if len(four) != len(RATE_KEYS) or min(four) < 0 or max(four) > DEAREST_RATE * DOLLAR:
            raise ValueError("impossible rates")
    return Sighting(time_of(first_seen) or EARLIEST, time_of(last_seen) or EARLIEST, rates)


# ------------------------------------------------------------------------------------------------ CC Switch's table

OTHER_FAMILIES = (
    "abab", "ark-code", "arctic", "astron", "codex", "command-r", "deepseek", "doubao", "ernie", "gemini", "gemma",
    "glm", "gpt", "grok", "hermes", "hy3", "hunyuan", "jamba", "kimi", "lfm", "llama", "longcat", "mercury", "mimo",
    "minimax", "mistral", "mixtral", "moonshot", "nemotron", "nova-", "openai", "qianfan", "qwen", "seed-", "solar",
    "stepfun",
)


def model_candidates(model: str) -> list[str]:
    """The ids under which CC Switch looks for a model's price, least changed first."""
    candidates = [plain_name(model)]
    for candidate in candidates:
        candidates += [name for name in dict.fromkeys(shortened(candidate)) if name and name not in candidates]
    return candidates


def shortened(name: str) -> Iterator[str]:
    """A model's name after each of CC Switch's changes that applies to it."""
    namespace, _, after_dot = name.partition(".")
    family, _, after_family = name.partition("-")
    stem, _, ending = name.rpartition("-")
    if name.rfind("claude-") > 0:
        yield name[name.rfind("claude-") :]
    if namespace in ("openai", "anthropic", "google", "moonshot", "moonshotai", "bedrock", "global"):
        yield after_dot
    if family == "claude" and after_family.startswith(OTHER_FAMILIES):
        yield after_family
    if ending[:1] == "v" and ending[1:].isdecimal():
        yield stem
    if ending.isdecimal() and len(ending) in (2, 6, 8):
        yield re.sub(r"-(\d{4}-\d\d-\d\d|\d{8}|\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01]))$", "", name)
    if ending in ("minimal", "low", "medium", "high", "xhigh"):
        yield stem
    if family == "claude":
        yield name.replace(".", "-")
    if (family, ending) in (("claude", "thinking"), ("gemini", "tiered")):
        yield stem


def plain_name(model: str) -> str:
    name = model.rpartition("/")[2].partition(":")[0].strip().lower().replace("@", "-")
    return (name[:-4].strip() if name.endswith("[1m]") else name)[:200]


def match_model(model: str, ids: Sequence[str]) -> str | None:
    """The row of CC Switch's price table that it would use. The ids are in lower case."""
    if plain_name(model) in ids:
        return plain_name(model)
    dashes = {"claude-": 3, **dict.fromkeys(("o1", "o3", "o4", "o5"), 1)}
    dashes.update(dict.fromkeys(("gpt-", "gemini-", "deepseek-", "qwen-", "glm-", "kimi-", "minimax-"), 2))
    candidates = model_candidates(model)
    matches = [candidate for candidate in candidates if candidate in ids]
    for candidate in candidates:
        if any(candidate.startswith(family) and candidate.count("-") >= least for family, least in dashes.items()):
            matches += sorted((name for name in ids if name.startswith(candidate + "-")), key=lambda n: (len(n), n))
    return matches[0] if matches else None


# ------------------------------------------------------------------------------------------------------- The pricer


class Tariff(NamedTuple):
    """Everything that can price one route."""

    rules: list[Rule]  # the user's, the latest first
    built_in: list[Rule]
    sightings: list[Sighting]
    last_resort: Rates | None  # CC Switch's table, or else the user's fallback


def begun(rules: Sequence[Rule], at: float) -> Rule | None:
    return next((rule for rule in rules if rule.since <= at), None)


def rules_in_force(rules: Sequence[Rule], at: float, is_included: bool) -> tuple[Rule | None, Rule | None]:
    """The rule that gives a call's price and the one that multiplies it. Only a seller's own can charge for a plan."""
    current = [rule for rule in rules if rule.since <= at and (rule.names_a_seller or not is_included)]
    pricing = next((rule for rule in current if rule.factor is None), None)
    scaling = next((rule for rule in current if rule.factor is not None), None)
    if pricing and scaling and current[0] is pricing and pricing.names_a_seller >= scaling.names_a_seller:
        return pricing, None  # it says what this seller charges, factor and all
    return pricing, scaling


def is_included(route: Route) -> bool:
    return route.subscription or route.model.lower().endswith((":free", "-free"))


def parts_of(route: Route, usage: Usage, rates: Rates) -> tuple[int, ...]:
    per_million, (fresh, output, read, written) = rates.for_prompts_of(usage), usage.tokens
    if usage.reasoning_tokens > output:  # then it was reported beside the output
        output += usage.reasoning_tokens
    write_rate = 2 * per_million[0] if route.long_cache and rates.source != "user" else per_million[3]
    millionths = fresh * per_million[0], output * per_million[1], read * per_million[2], written * write_rate
    most = MOST_DOLLARS * DOLLAR  # keeps sums within SQLite's integers
    return tuple([min(most, (amount + 500_000) // 10**6) for amount in millionths])


class Pricer:
    """The one place that prices usage, for the dashboard and for every view."""

    def __init__(
        self, cost_source: str, prices: PriceFile, sightings_of: Callable[[Route], list[Sighting]],
        read_table: Callable[[], dict[str, tuple[int, ...]]],
    ) -> None:
        self.cost_source, self.prices, self.sightings_of = cost_source, prices, sightings_of
        self.table = lru_cache(maxsize=None)(read_table)
        self.tariff = lru_cache(maxsize=None)(self.find_tariff)

    def find_tariff(self, route: Route) -> Tariff:
        sightings, table = self.sightings_of(route), self.table()
        in_table = table.get(match_model(route.model, list(table)) or "") if table else None
        last_resort = Rates("table", in_table) if in_table else self.prices.fallback
        rules = [rule for rule in self.prices.rules if rule.selects(route)]
        return Tariff(rules, built_in_rules(route, sightings), sightings, last_resort)

    def fingerprint(self, route: Route) -> int:
        """Changes when the route's calls might be priced differently, but not when a price is only seen again."""
        tariff = self.tariff(route)
        sightings = [(seen.first_seen, seen.rates) for seen in tariff.sightings]
        rules = [rule._replace(number=0) for rule in tariff.rules]
        return digest(self.cost_source, rules, tariff.built_in, sightings, tariff.last_resort)

    @staticmethod
    def route_for(model: str) -> Route:
        """A route with a model's own list price."""
        origin = f"https://{DEEPSEEK_HOST}:443" if "deepseek-" in model.lower() else ""
        return Route(model, "", origin, "", subscription=True)

    def price(self, route: Route, usage: Usage, at: float, late_bill: bool = False) -> Price:
        if self.cost_source == "hermes":
            is_free = route.provider == "openai-codex" or route.model.lower().endswith(":free")
            return Price("included") if is_free else self.hermes_price(route, usage, at, "hermes")
        included, rules = self.cost_source == "auto" and is_included(route), self.tariff(route).rules
        pricing, scaling = rules_in_force(rules, at, included) if rules else (None, None)
        if pricing:
            rates = pricing.rates_at(at)
            parts = parts_of(route, usage, rates) if rates else NO_PARTS
            price = Price("user", parts, (pricing.per_call or 0) * usage.calls, pricing.date)
        elif included:
            return Price("included")
        elif self.cost_source == "pricing" or (late_bill and self.rates(route, at)):  # rates priced its calls already
            price = self.list_price(route, usage, at)
        else:
            price = self.market_price(route, usage, at)
        if not scaling or (scaling.factor and price.source == "unpriced"):
            return price
        *parts_after, flat = (round(amount * (scaling.factor or 0)) for amount in (*price.parts, price.flat))
        return Price("user", tuple(parts_after), flat, scaling.date)

    def market_price(self, route: Route, usage: Usage, at: float) -> Price:
        """What the call costs where the user has no rule for it and no plan."""
        if route.basis == "provider":
            return self.hermes_price(route, usage, at, "provider")
        rates, is_fresh = self.published_rates(route, at)
        if not usage.cost_nano:
            trust_hermes = False
        elif route.basis == "partial":
            trust_hermes = not rates
        elif route.basis == "legacy":  # it may have been the provider's own
            trust_hermes = not rates or rates.source != "built-in"
        else:
            trust_hermes = not is_fresh
        if not trust_hermes:
            return Price(rates.source, parts_of(route, usage, rates)) if rates else Price("unpriced")
        price = self.hermes_price(route, usage, at, "hermes")
        if route.long_cache:  # Hermes charges 1.25 times the input rate for a cache write, and Anthropic twice
            return price._replace(parts=(*price.parts[:3], price.parts[3] * 200 // 125))
        return price

    def hermes_price(self, route: Route, usage: Usage, at: float, source: str) -> Price:
        weights = self.weights(route, usage, at)
        if not any(weights):
            return Price(source, flat=usage.cost_nano)
        return Price(source, tuple(apportion(usage.cost_nano, weights)))

    def weights(self, route: Route, usage: Usage, at: float) -> list[int]:
        """How the kinds of token share a cost that Hermes gives only as a sum. It knows nothing of peak hours."""
        rates = self.published_rates(route, at, peaks=False)[0]
        per_million = rates.per_million if rates and any(rates.per_million) else USUAL_WEIGHTS
        return list(map(mul, usage.tokens, per_million))

    def published_rates(self, route: Route, at: float, peaks: bool = True) -> tuple[Rates | None, bool]:
        """The best rates that are not the user's own, and whether they are fresh enough to beat Hermes' estimate."""
        tariff = self.tariff(route)
        rule = begun(tariff.built_in, at) if tariff.built_in else None
        if rule and rule.rates:
            return rule.rates_at(at) if peaks else rule.rates, True
        if not tariff.sightings:
            return tariff.last_resort, False
        earlier = [seen for seen in tariff.sightings if seen.first_seen <= at]
        is_fresh = any(seen.first_seen - FRESH_FOR <= at <= seen.last_seen + FRESH_FOR for seen in tariff.sightings)
        return (earlier[-1] if earlier else tariff.sightings[0]).rates, is_fresh

    def rates(self, route: Route, at: float) -> Rates | None:
        """The route's list price: by no plan, no factor, and no figure of Hermes'."""
        rules = self.tariff(route).rules
        rule = begun([rule for rule in rules if rule.rates], at) if rules else None
        return rule.rates_at(at) if rule else self.published_rates(route, at)[0]

    def list_price(self, route: Route, usage: Usage, at: float) -> Price:
        rates = self.rates(route, at)
        return Price(rates.source, parts_of(route, usage, rates)) if rates else Price("unpriced")

    def idle_rules(self, routes: Iterable[Route]) -> list[tuple[Rule, bool]]:
        """The user's rules that can never price these routes, each with whether it matches any of them."""
        matching: set[Rule] = set()
        in_force: set[Rule | None] = set()
        for route in routes:
            rules = self.tariff(route).rules
            matching.update(rules)
            for rule in rules:
                in_force.update(rules_in_force(rules, rule.since, is_included(route)))
        return [(rule, rule in matching) for rule in self.prices.rules if rule not in in_force]


# ================================================================================================ Other machines

EXPORT_FORMAT, EXPORT_VERSION = "hermes-usage-export", 2
LARGEST_EXPORT, LARGEST_FORMAT_1, LONGEST_EXPORT_LINE = 1024 * MIB, 256 * MIB, 16 * MIB
REPLIES_PER_LINE = 200_000
LONGEST_CURSOR = 6000  # Windows takes command lines of 8,191 characters


class Position(NamedTuple):
    """How far a profile has been exported. A cursor is these, packed for a command line."""

    marks: Marks = Marks()
    read_at: float = 0
    bookmark: Bookmark = Bookmark()
    cron_stamp: int = 0


def packed(positions: dict[str, Position]) -> str:
    import base64
    import zlib

    cursor = base64.urlsafe_b64encode(zlib.compress(json.dumps(positions).encode())).decode().rstrip("=")
    return cursor if len(cursor) <= LONGEST_CURSOR else ""


def unpacked(cursor: str) -> dict[str, Position]:
    """Nothing if it cannot be read: then everything is exported."""
    import base64
    import zlib

    with suppress(zlib.error, *BAD_DATA):
        found = json.loads(zlib.decompress(base64.urlsafe_b64decode(cursor + "==")))
        return {
            key: Position(Marks(*marks), read_at, Bookmark(*bookmark), cron_stamp)
            for key, (marks, read_at, bookmark, cron_stamp) in found.items()
        }
    return {}


class Exporter:
    """Makes an export a line at a time: a header, lines of [kind, content], and a closing line."""

    def __init__(self, profiles: list[Profile], cursor: str, opened: ExitStack) -> None:
        self.profiles, self.before = profiles, unpacked(cursor)
        self.catalogue = Catalogue(profile.home for profile in profiles)
        self.positions: dict[str, Position] = {}
        self.priced: set[int] = set()
        self.files: dict[Profile, HermesFile] = {}
        self.failures: list[Failure] = []
        self.session_count = 0
        for profile in filter(has_database, profiles):
            try:
                file = closed_with(opened, HermesFile(profile))
                with file.reading():
                    self.files[profile] = file
            except Failure as failure:
                self.failures.append(failure)

    def lines(self) -> Iterator[str]:
        """ASCII only, so that they pass through PowerShell's pipes whatever their encoding."""
        import platform
        import zlib

        header = json.dumps({
            "format": EXPORT_FORMAT, "version": EXPORT_VERSION, "made_at": time.time(), "host": platform.node(),
            "wsl": sys.platform == "linux" and "microsoft" in platform.release().lower(),
        })
        crc = 0
        for line in chain([header], (json.dumps(part, separators=(",", ":")) for part in self.parts())):
            crc = zlib.crc32(line.encode(), crc)
            yield line + "\n"
        yield json.dumps({"crc32": crc}) + "\n"

    def parts(self) -> Iterator[tuple[str, object]]:
        for profile in self.profiles:
            try:
                yield from self.profile_parts(profile)
            except Failure as failure:
                self.failures.append(failure)
        yield from (("failure", str(failure)) for failure in self.failures)
        discovered = [profile for profile in self.profiles if profile.why != NAMED and has_database(profile)]
        yield "found", [text_of(real_path(profile.path)) for profile in discovered]
        yield "cursor", packed(self.positions)

    def profile_parts(self, profile: Profile) -> Iterator[tuple[str, object]]:
        place, cron, file = text_of(real_path(profile.path)), CronFiles(profile.home), self.files.get(profile)
        key = f"{digest(place):x}"
        before, position = self.before.get(key, Position()), Position(read_at=time.time(), cron_stamp=cron.stamp())
        if not file and not position.cron_stamp:
            return
        yield "profile", (profile.name, place)
        if position.cron_stamp != before.cron_stamp:
            yield "jobs", cron.jobs()
            since = before.read_at - HOUR
            yield "executions", [each for each in cron.executions() if (each.finished_at or LATEST) > since]
        if file:
            logs, marks = Logs(file, before.bookmark), file.marks()
            whole = key not in self.before or marks.went_back_from(before.marks)
            ids = file.all_ids() if whole else []
            if not whole and marks != before.marks:
                ids = list(file.ids_past(before.marks) | file.ids_seen_since(before.read_at))
            yield from self.usage_parts(file, logs, ids)
            is_settled = not whole and (not ids or file.marks() == marks)
            yield "end", (whole, marks.checksum if is_settled else None)
            position = position._replace(marks=marks, bookmark=logs.bookmark)
        self.positions[key] = position

    def usage_parts(self, file: HermesFile, logs: Logs, ids: list[object]) -> Iterator[tuple[str, object]]:
        for batch in list(batches(ids, SESSIONS_PER_READ)) or [[]]:
            sessions = file.read(batch)
            yield from (("records", records) for records in logs.new_records())  # later, so that none is missing
            routes: dict[Route, int] = {}
            cells, size = [], 0
            for session in sessions:
                replies = file.replies(session.id)[-REPLIES_PER_LINE:]
                own = session.own and self.counter_cells(file, session.own, routes)
                counters = [self.counter_cells(file, counter, routes) for counter in session.counters]
                about = session.id, session.started_at, session.source, session.parent, session.cron_request
                cells.append((*about, own, counters, session.problem, session.checksum, replies))
                size += len(replies)
                if size > REPLIES_PER_LINE or session is sessions[-1]:
                    yield from self.price_parts(routes)
                    yield "sessions", (list(routes), cells)
                    cells, size = [], 0
            self.session_count += len(sessions)

    @staticmethod
    def counter_cells(file: HermesFile, counter: Counter, routes: dict[Route, int]) -> tuple[object, ...]:
        route = routes.setdefault(file.as_called(counter.route), len(routes))
        return f"{counter.key:x}", route, counter.first_seen, counter.last_seen, *counter.usage

    def price_parts(self, routes: Iterable[Route]) -> Iterator[tuple[str, object]]:
        for route in routes:
            if listing_of(route) not in self.priced:
                self.priced.add(listing_of(route))
                if sighting := self.catalogue.sighting(route):
                    yield "price", (route, sighting)


def imported_route(cells: Sequence[Any], remote: bool = False) -> Route:
    """Format 1 has only the first five cells."""
    sent = Route(*cells)
    model, provider, origin = text_of(sent.model) or "unknown", name_of(sent.provider), origin_of(text_of(sent.origin))
    route = Route(model, provider, origin, name_of(sent.task), sent.subscription is True, remote=remote)
    if len(cells) == len(Route._fields):
        endpoint = int(sent.endpoint) % 2**63
        return route._replace(basis=name_of(sent.basis), long_cache=sent.long_cache is True, endpoint=endpoint)
    return route._replace(basis="legacy", subscription=route.subscription or charges_nothing(model, provider, origin))


def imported_record(cells: Sequence[Any]) -> Record:
    sent = Record(*cells)
    numbers = [None if number is None else int(number) % 10**9 for number in sent[5:12]]
    record = Record._make((
        int(sent.key) % 2**63, text_of(sent.session), float(sent.at), text_of(sent.model), name_of(sent.provider),
        *numbers,
        name_of(sent.error), origin_of(sent.origin), bool(sent.by_plugin), bool(sent.doubtful), bool(sent.replied),
        time_of(sent.log_began) or 0,
    ))
    if not record.is_possible():
        raise ValueError("impossible record")
    return record


class ImportedSessions:
    """Some sessions of an export, with what a local file would be asked about them."""

    def __init__(self, route_cells: Sequence[Any], session_cells: Sequence[Any], remote: bool) -> None:
        self.routes = [imported_route(cells, remote) for cells in route_cells]
        self.sessions: list[Session] = []
        self.times: dict[str, list[float]] = {}
        for name, started_at, source, parent, request, own, counters, problem, checksum, replies in session_cells:
            self.times[text_of(name)] = sorted(filter(None, map(time_of, replies)))
            self.sessions.append(Session(
                text_of(name), time_of(started_at), name_of(source), text_of(parent), text_of(request),
                self.counter(*own) if own else None, [self.counter(*cells) for cells in counters], text_of(problem),
                int(checksum) % 2**48,
            ))

    def counter(self, key: str, route: int, first_seen: object, last_seen: object, *amounts: Any) -> Counter:
        *counts, cost_nano = amounts
        usage = usage_in((*counts, cost_nano / DOLLAR, 0))
        if usage is None:
            raise ValueError("impossible counter")
        return Counter(int(key, 16) % 2**63, self.routes[route], usage, time_of(first_seen), time_of(last_seen))

    def replies(self, session_id: str, since: float = 0) -> list[float]:
        times = self.times.get(session_id, [])
        return times[bisect_right(times, since) :]

    def as_called(self, route: Route) -> Route:
        return route


class Header(NamedTuple):
    host: str
    remote: bool  # its loopback address is not ours, which WSL's can be
    made_at: float  # 0 in format 1
    crc: int


def decoded(kind: str, content: Any, header: Header) -> Any:
    """The content of one line of an export, checked as if it came from Hermes."""
    if kind == "sessions":
        return ImportedSessions(*content, remote=header.remote)  # type: ignore[misc]
    if kind == "records":
        return list(map(imported_record, content))
    if kind == "price":
        return imported_route(content[0]), sighting_in(content[1])
    if kind == "jobs":
        return [Job(text_of(job), text_of(name), int(refused) % 2**63) for job, name, refused in content]
    if kind == "executions":
        return [execution_in(job, time_of(at), name, time_of(end), status) for job, at, name, end, status in content]
    if kind == "profile":
        name, place = map(text_of, content)
        return name, place
    if kind == "found":
        return list(map(text_of, content))
    if kind == "end":
        whole, checksum = content
        return whole is True, checksum
    if kind == "cursor":
        return content if re.fullmatch("[A-Za-z0-9_-]*", content) else ""
    return text_of(content)


def format_1_parts(document: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    keys = ("id", "started_at", "source", "parent", "cron_request", "own", "counters", "problem")
    for profile in document["profiles"]:
        yield "profile", (profile["name"], profile["path"])
        for sessions in batches(profile["sessions"], SESSIONS_PER_READ):
            cells = [(*itemgetter(*keys)(session), 0, session["times"]) for session in sessions]
            yield "sessions", (profile["routes"], cells)
        yield "end", (True, None)
    yield from (("failure", message) for message in document["failures"])


def looks_like_export(start: bytes) -> bool:
    return f'"{EXPORT_FORMAT}"'.encode() in start[:200].replace(b"\0", b"")  # PowerShell's > writes UTF-16


def cannot_import(name: str, error: OSError) -> Failure:
    message = tr("Cannot import {name}: {reason}. Check the path given to --import.", name=name, reason=error.strerror)
    return Failure(EXIT_NO_HERMES if isinstance(error, FileNotFoundError) else EXIT_BAD_HERMES, message)


class Export:
    """An export in a file. It is checked whole, and then read again a line at a time."""

    def __init__(self, name: str, open_file: Callable[[], IO[bytes]], command: str = "", start: int = 0) -> None:
        self.name, self.open_file, self.start = name, open_file, start
        self.command = command  # that fetched it from a remote
        self.saved_at = 0.0
        self.is_skimming = False  # through a profile that is booked already

    def refusal(self, reason: str, remedy: str = "") -> Failure:
        cause = tr("Cannot import {name}: {reason}.", name=self.name, reason=reason)
        if self.command:
            return Failure(EXIT_NO_HERMES, f"{cause} " + (remedy or tr("The next sync will catch up.")))
        remedy = remedy or tr("Make it again with --export, and copy it whole.")
        return Failure(EXIT_BAD_HERMES, f"{cause} {remedy}")

    def parts(self) -> Iterator[tuple[str, Any]]:
        """First the header, then each line's kind and content."""
        try:
            with self.open_file() as file:
                header, parts = self.checked(file)
                yield "header", header
                for kind, content in parts:
                    if not (self.is_skimming and kind in ("sessions", "records")):
                        yield kind, decoded(kind, content, header)
        except OSError as error:
            raise cannot_import(self.name, error) from None
        except BAD_DATA:
            raise self.refusal(tr("it is cut off or damaged")) from None

    def checked(self, file: IO[bytes]) -> tuple[Header, Iterator[tuple[str, Any]]]:
        import zlib

        status = os.fstat(file.fileno())
        file.seek(self.start)
        start, self.saved_at = file.read(200), status.st_mtime
        if not looks_like_export(start):
            raise self.refusal(tr("it is not an export of hermes-usage-sync") if start.strip() else tr("it is empty"))
        version = int(re.findall(rb'"version": ?(\d+)', start.replace(b"\0", b""))[0])
        if version > EXPORT_VERSION:
            raise self.refusal(tr("it was made by a newer version"), tr("Upgrade hermes-usage-sync on this machine."))
        largest = LARGEST_EXPORT if version == EXPORT_VERSION else LARGEST_FORMAT_1
        if status.st_size > largest:
            remedy = tr("Export one profile at a time, with --hermes-db.")
            raise self.refusal(tr("it is over {size} MiB", size=largest // MIB), remedy)
        if version == 1:
            file.seek(self.start)
            fields = json.loads(file.readline() if self.command else file.read())
            crc = zlib.crc32(json.dumps(fields["profiles"], separators=(",", ":")).encode())
            closing_line, parts = fields, format_1_parts(fields)
        else:
            lines = self.lines(file, json.detect_encoding(start))
            fields, crc = json.loads(line := next(lines, "")), zlib.crc32(line.encode())
            while (line := next(lines, "")).startswith("["):
                crc = zlib.crc32(line.encode(), crc)
            closing_line, lines = json.loads(line), self.lines(file, json.detect_encoding(start))
            parts = map(json.loads, takewhile(lambda line: line.startswith("["), islice(lines, 1, None)))
        if closing_line["crc32"] != crc:
            raise ValueError("checksum")
        host, made_at = text_of(fields["host"]) or "unknown", time_of(fields.get("made_at")) or 0
        return Header(host, fields["wsl"] is not True, made_at, crc), parts

    def lines(self, file: IO[bytes], encoding: str) -> Iterator[str]:
        with open(file.fileno(), encoding=encoding, errors="replace", closefd=False) as text:
            text.seek(self.start)
            while line := text.readline(LONGEST_EXPORT_LINE):
                yield line.rstrip("\n")


def export_at(path: str) -> Export:
    return Export(path, lambda: open(path, "rb"))


def export_in(file: IO[bytes], name: str, command: str = "", start: int = 0) -> Export:
    return Export(name, lambda: open(file.fileno(), "rb", closefd=False), command, start)


def exports_named(name: str, opened: ExitStack) -> list[Export]:
    """A file, standard input, or each export of a folder, the oldest first."""
    path = full_path(name)
    if name == "-":
        import tempfile

        file = closed_with(opened, tempfile.TemporaryFile())  # noqa: SIM115
        while file.tell() <= LARGEST_EXPORT and (block := sys.stdin.buffer.read(MIB)):
            file.write(block)
        file.flush()
        return [export_in(file, tr("standard input"))]
    if not os.path.isdir(path):
        return [export_at(path)]
    files = [os.path.join(path, file) for file in os.listdir(path) if not file.startswith(".")]
    starts = {file: first_bytes(file, 200) for file in files if os.path.isfile(file)}
    dated = [
        (re.findall(rb'"made_at": ([\d.]+)', start.replace(b"\0", b"")), file)
        for file, start in starts.items() if looks_like_export(start)
    ]
    if not dated:
        raise Failure(EXIT_NO_HERMES, tr("There is no export in {path}. Make one with --export.", path=path))
    return [export_at(file) for _, file in sorted(dated)]


def last_words(file: IO[bytes]) -> str:
    """What a program printed last. wsl.exe prints in UTF-16."""
    file.seek(max(0, file.seek(0, os.SEEK_END) - 800) // 2 * 2)
    said = file.read()
    return " ".join(said.decode("utf-16-le" if b"\0" in said else "utf-8", "replace").split())[-400:]


def script_for_remotes() -> bytes:
    """This file without the sections that book and deliver: a remote gets and compiles it anew on every run."""
    with open(__file__, "rb") as script:
        return re.sub(rb"(?s)\n# =+ Book: rules.*\n# =+ Modes", b"", script.read())


def run_remote(command: str, cursor: str, seconds: int, opened: ExitStack) -> Export:
    """Feeds the script to a Python somewhere else, and returns the export that it prints."""
    import shlex
    import subprocess
    import tempfile

    line = f"{command} - --export -" + (f" --cursor {cursor}" if cursor else "")
    # Files, not pipes: a grandchild that outlives the time limit would keep a pipe open.
    script, out, err = (closed_with(opened, tempfile.TemporaryFile()) for _ in range(3))  # noqa: SIM115
    try:
        script.write(script_for_remotes())
        script.seek(0)
        code = subprocess.run(
            line if sys.platform == "win32" else shlex.split(line), stdin=script, stdout=out, stderr=err,
            timeout=seconds, check=False, creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        ).returncode
        out.seek(0)
        start = out.read(MIB).find(f'{{"format": "{EXPORT_FORMAT}"'.encode())  # a login script may print first
        if start >= 0 and code in (0, EXIT_BAD_HERMES):
            return export_in(out, tr("the answer of `{command}`", command=command), command, start)
        said = " ".join(filter(None, (last_words(out) if start < 0 else "", last_words(err))))
        reason = tr("it exited with code {code} and no export", code=code) + (f" ({said})" if said else "")
    except subprocess.TimeoutExpired:
        reason = tr("it gave no answer in {seconds} s (--remote-timeout)", seconds=seconds)
    except (OSError, ValueError) as error:
        reason = tr("it could not be started ({reason})", reason=error)
    raise Failure(EXIT_NO_HERMES, tr(
        "The remote `{command}` failed: {reason}. Check that it starts Python 3.8+ there without asking for a "
        "password.",
        command=command, reason=reason,
    ))


def fetch_exports(options: Options, cursors: dict[str, str], opened: ExitStack) -> tuple[list[Export], list[Failure]]:
    """Runs the remotes side by side. A source that fails does not stop the others."""

    def fetch(command: str) -> list[Export]:
        return [run_remote(command, cursors.get(command, ""), options.remote_timeout, opened)]

    fetchers: list[Callable[[], list[Export]]] = [partial(exports_named, name, opened) for name in options.imports]
    if options.remotes:
        fetchers += side_by_side([partial(fetch, command) for command in options.remotes], at_once=16)
    exports, failures = [], []
    for fetcher in fetchers:
        try:
            exports += fetcher()
        except Failure as failure:
            failures.append(failure)
        except OSError as error:
            failures.append(cannot_import(error.filename, error))
    return exports, failures


# ===================================================================================================== Book: rules
# Growth is a counter minus the latest booked state that it descends from. Each stage is a pure function:
#
#   1. identify the session   2. undo seeds and recovery   3. choose the base   4. cap to the session's total
#   5. divide into calls

RECOVERED = "recovered"  # the source of a session that Hermes has lost and made up again
REVIEW = "background_review"  # a task whose calls are logged one by one, and counted in one sum when it ends
TURNS = ("", "voice_chat")  # the tasks whose calls have replies
MOST_TRIALS = 20_000  # in a search for the records that add up to a growth


class Known(NamedTuple):
    """A session of the ledger, and its fingerprint in each file that holds it."""

    id: int
    name: str
    started_at: float | None
    recovered_at: float | None  # the start that `hermes sessions recover` invented
    source: str
    parent: str
    cron_request: str
    holders: dict[int, int]

    def updated(self, session: Session) -> Known:
        """What is known stays: Hermes unlinks a subagent when it prunes the parent."""
        started_at = self.started_at or session.started_at
        return self._replace(
            started_at=started_at,
            recovered_at=self.recovered_at if session.started_at in (None, started_at) else session.started_at,
            source="subagent" if session.source == "subagent" else self.source or session.source,
            parent=self.parent or session.parent,
            cron_request=self.cron_request or session.cron_request,
        )


class Snapshot(NamedTuple):
    key: int
    first_seen: float | None
    last_seen: float | None
    file: int
    live: int  # 0 once the file has lost the counter or it has fallen; kept for the peak
    usage: Usage


def latest(snapshots: Iterable[Snapshot]) -> float | None:
    return max((snapshot.last_seen for snapshot in snapshots if snapshot.last_seen), default=None)


def previous_in(history: list[Snapshot], file: int) -> Snapshot | None:
    return next((snapshot for snapshot in history if snapshot.file == file and snapshot.live), None)


def totals_in(snapshots: list[Snapshot]) -> list[Snapshot]:
    return [snapshot for snapshot in snapshots if snapshot.key == TOTAL_KEY]


# ------------------------------------------------------------------------------------------ 1. Identify the session


class Namesake(NamedTuple):
    """A session of the ledger that has the id of one in Hermes."""

    known: Known
    snapshots: list[Snapshot]

    @property
    def beginnings(self) -> set[tuple[int, float]]:
        return beginnings_of(self.snapshots)


def beginnings_of(counters: Iterable[Counter | Snapshot]) -> set[tuple[int, float]]:
    return {(counter.key, counter.first_seen) for counter in counters if counter.first_seen}


def same_session(session: Session, namesakes: list[Namesake], file: int, replies: list[float]) -> Known | None:
    """Which of the ledger's sessions with its id this one is, if any.

    Some ids are not random or are used again, and `hermes sessions recover` invents a start.
    """
    beginnings, recovered = beginnings_of(session.counters), session.source == RECOVERED
    first_calls = {first_seen for _, first_seen in beginnings}

    def shares_counter(other: Namesake) -> bool:
        return bool(beginnings & other.beginnings)

    def shares_start(other: Namesake) -> bool:
        """A seed keeps the start that its session had."""
        starts = {other.known.started_at, other.known.recovered_at, *(first_seen for _, first_seen in other.beginnings)}
        return session.started_at in starts - {None} or other.known.started_at in first_calls

    def shares_call(other: Namesake) -> bool:
        """A total's last call is timed by a counter if the session had any, and otherwise by the reply itself."""
        if beginnings and other.beginnings and not recovered:
            return False
        return any(
            near(replies, total.last_seen, SLACK if other.beginnings and (recovered or total.file == file) else 0)
            for total in totals_in(other.snapshots) if total.last_seen
        )

    def may_overlap(other: Namesake) -> bool:
        """With no times to compare, it is enough that it began before the other ended."""
        if (beginnings and other.beginnings) or (session.started_at and other.known.started_at):
            return False
        began = session.started_at or min(first_calls, default=0)
        return began <= (latest(other.snapshots) or other.known.started_at or LATEST)

    for is_same in (shares_counter, shares_start, shares_call, may_overlap):
        matches = [other.known for other in namesakes if is_same(other)]
        if matches:
            return max(matches, key=lambda known: (file in known.holders, known.id))
    return None


# --------------------------------------------------------------------------------------- 2. Undo seeds and recovery


class Reading(NamedTuple):
    """A session in one file, sorted out."""

    main_loop: list[Counter]
    auxiliary: list[Counter]
    total: Counter  # of the main loop
    rest: Usage  # what the total holds beyond the main-loop counters
    seeds: set[int]  # the keys of the counters that Hermes' migration copied from `sessions`
    damaged: bool  # some of its rows are left out
    recovered: bool  # its total has lost what was spent before

    @property
    def parts(self) -> list[Usage]:
        parts = [counter.usage for counter in (*self.main_loop, *self.auxiliary)]
        return parts if self.rest == NOTHING else [*parts, self.rest]

    def is_loose(self, counter: Counter) -> bool:
        """Whether a main-loop counter's own times say little about its calls."""
        return counter.key in self.seeds or not counter.last_seen

    @property
    def has_loose_usage(self) -> bool:
        return self.rest != NOTHING or any(map(self.is_loose, self.main_loop))


def without_second_seeds(main_loop: list[Counter], seeds: set[int], total: Usage, recovered: bool) -> list[Counter]:
    """A second migration seeds the same usage again under another key."""
    trimmed = list(main_loop)
    for index, counter in reversed(list(enumerate(main_loop))):
        if counter.key in seeds and (recovered or not total.falls_short_of(counter.usage)):
            excess = counter.usage.lower(total_of([each.usage for each in trimmed]).beyond(total))
            if recovered:  # with no total to go by, it repeats at most what the earlier counters hold
                excess = excess.lower(total_of([earlier.usage for earlier in main_loop[:index]]))
            trimmed[index] = counter._replace(usage=counter.usage.minus(excess))
    return trimmed


def is_usage_of_its_own(rest: Usage, auxiliary: list[Counter], has_main_loop: bool) -> bool:
    """Some tasks also count in the total, and a web front end overwrites it with sums whose input has the cache."""
    if not any(rest.counts) or (has_main_loop and not rest.calls):
        return False
    candidates = [counter.usage for counter in auxiliary if has_main_loop or counter.route.task in TURNS]
    choices = chain.from_iterable(combinations(candidates, size) for size in range(1, len(candidates) + 1))
    totals = map(total_of, islice(choices, MOST_TRIALS))
    return not any(total.calls_and_tokens == rest.calls_and_tokens for total in totals)


def sort_out(session: Session, true_start: float | None) -> Reading:
    """`hermes sessions recover` invents a start and sets the total back to 0. The ledger may have the true start."""
    main_loop = [counter for counter in session.counters if not counter.route.task]
    auxiliary = [counter for counter in session.counters if counter.route.task]
    own, recovered = session.own.usage if session.own else NOTHING, session.source == RECOVERED
    starts = [true_start, session.started_at]
    if recovered and not true_start:  # a second seed still shows it, by being dated before the first counter
        starts += [c.first_seen for c in main_loop[1:] if (c.first_seen or 0) <= (main_loop[0].first_seen or 0)]
    seeds = {counter.key for counter in main_loop if counter.first_seen and counter.first_seen in starts}
    if seeds and len(main_loop) > 1:
        main_loop = without_second_seeds(main_loop, seeds, own, recovered)
    # What is left of a second seed is a part of the rest, and can have all of its calls.
    shares_rest = any(counter.key in seeds and counter.usage.calls for counter in main_loop[1:])
    usage = total_of([counter.usage for counter in main_loop])
    rest = own.beyond(usage)
    if shares_rest or is_usage_of_its_own(rest, auxiliary, bool(main_loop)):
        usage = usage.plus(rest)
    else:
        rest = NOTHING
    last_seen = max([counter.last_seen for counter in main_loop if counter.last_seen], default=None)
    route = session.own.route if session.own else Route("unknown", "", "", "", False)
    total = Counter(TOTAL_KEY, route, usage, None, last_seen)
    return Reading(main_loop, auxiliary, total, rest, seeds, bool(session.problem), recovered)


def last_call_among(replies: list[float], count: int) -> float:
    """The last reply, unless the session ends in a burst of copies."""
    in_burst = 0 < count < len(replies) and replies[-1] - replies[-2] < SLACK
    return choose_replies(replies, count, None)[-1] if in_burst else replies[-1]


# ----------------------------------------------------------------------------------------------- 3. Choose the base


class Witness(NamedTuple):
    """The file in which a session is seen, and what is known of it besides the counters."""

    file: int
    read_at: float = 0  # when it was last read
    stale: bool = False  # an export that may be older than what is booked
    repeats: bool = False  # its replies show calls that are new to this file but not to the ledger
    tangled: bool = False  # the session has been in another file, or has fallen
    data_at: float = 0  # the counters at hand were read no earlier
    booked_alone: frozenset[int] = frozenset()  # the keys of its records that were booked while no counter held them


class Growth(NamedTuple):
    counter: Counter
    usage: Usage
    after: float | None  # the time of the last call booked before; None if these are the counter's first
    loose: bool = False  # the counter's own times say little: it was seeded, or is only in `sessions`
    late_bill: bool = False  # a cost for calls that were booked without one


def is_snapshot_of(snapshot: Snapshot, counter: Counter) -> bool:
    if snapshot.key != counter.key:
        return False
    if snapshot.first_seen and counter.first_seen:
        return snapshot.first_seen == counter.first_seen
    return (counter.first_seen or 0) <= (snapshot.last_seen or LATEST)


def was_undone(total: Counter, snapshots: list[Snapshot], file: int, replies: list[float]) -> bool:
    """Whether a restore was undone and the session then went on: some of the "new" calls have old replies."""
    history = [snapshot for snapshot in totals_in(snapshots) if snapshot.file == file]
    previous, booked_until = previous_in(history, file), latest(history) or 0
    if not previous or not previous.last_seen:
        return False
    lacks_its_last_call = bool(replies) and replies[0] < previous.last_seen and not near(replies, previous.last_seen, 1)
    if lacks_its_last_call and len(history) > 1:
        return True
    if previous.last_seen >= booked_until:
        return False
    since_previous = len(replies) - bisect_right(replies, previous.last_seen)
    since_booked = len(replies) - bisect_right(replies, booked_until)
    return since_booked < total.usage.calls - previous.usage.calls <= since_previous


def went_on_alone(counter: Counter, previous: Snapshot, history: list[Snapshot], witness: Witness) -> bool:
    """Whether all that a counter has gained since this file's previous snapshot is calls made in this file."""
    restored = any(map(lt, counter.usage.tokens, previous.usage.tokens))
    booked_until = latest(snapshot for snapshot in history if snapshot.file == witness.file) or 0
    restore_undone = (counter.last_seen or LATEST) <= booked_until
    refreshed = any((s.usage.counts, s.last_seen) == (counter.usage.counts, counter.last_seen) for s in history)
    return not (restored or restore_undone or refreshed or witness.stale or witness.repeats)


def base_of(counter: Counter, history: list[Snapshot], witness: Witness) -> Usage:
    """How much of a counter is booked already. `history` is its snapshots from every file."""
    previous = previous_in(history, witness.file)
    if not previous or not went_on_alone(counter, previous, history, witness):
        peak = Usage(*map(max, zip(*(snapshot.usage for snapshot in history))))
        return counter.usage.lower(peak)
    if not previous.usage.cost_nano:  # if the same calls had a cost once, a damaged cell has been repaired
        return max(snapshot.usage for snapshot in history if snapshot.usage.counts == previous.usage.counts)
    return previous.usage


def growth_of(counter: Counter, snapshots: list[Snapshot], witness: Witness) -> Growth:
    history = [snapshot for snapshot in snapshots if is_snapshot_of(snapshot, counter)]
    if not history:
        return Growth(counter, counter.usage, None)
    base, previous = base_of(counter, history, witness), previous_in(history, witness.file)
    after = previous.last_seen if previous and previous.usage.counts == base.counts else latest(history)
    usage = counter.usage.beyond(base)
    return Growth(counter, usage, after, late_bill=not base.cost_nano and not any(usage.counts))


def next_snapshots(counters: list[Counter], held: list[Snapshot], file: int, may_fall: bool) -> list[Snapshot]:
    """What replaces a file's live snapshots of a session. Those that are gone or have fallen are retired."""
    snapshots = []
    for counter in counters:
        current = Snapshot(counter.key, counter.first_seen, counter.last_seen, file, 1, counter.usage)
        previous = next((snapshot for snapshot in held if is_snapshot_of(snapshot, counter)), None) if held else None
        if previous and not may_fall:
            last_seen = latest([current, previous])
            current = current._replace(usage=counter.usage.higher(previous.usage), last_seen=last_seen)
        if previous and not any(map(lt, current.usage, previous.usage)):
            held = [snapshot for snapshot in held if snapshot is not previous]
        snapshots.append(current)
    return snapshots + [snapshot._replace(live=int(not may_fall)) for snapshot in held]


# ----------------------------------------------------------------------------------- 4. Cap to the session's total


def surely_grown(reading: Reading, snapshots: list[Snapshot], file: int) -> set[int]:
    """When one counter falls, the total hides the growth of the others. Their times still show it."""
    now = {counter.key: counter.usage for counter in (reading.total, *reading.main_loop, *reading.auxiliary)}
    held = {snapshot.key: snapshot for snapshot in snapshots if snapshot.file == file and snapshot.live}
    fallen = any(now.get(key, NOTHING).falls_short_of(snapshot.usage) for key, snapshot in held.items())
    if not (fallen or reading.damaged or reading.recovered):
        return set()
    totals = totals_in(snapshots)
    booked_until = latest(total for total in totals if total.file == file) or latest(totals) or LATEST

    def is_newer(counter: Counter) -> bool:
        if counter.key in held:
            return (counter.key not in reading.seeds or reading.recovered) and (counter.last_seen or 0) > booked_until
        return counter.key not in reading.seeds and (counter.first_seen or 0) > booked_until

    return {counter.key for counter in reading.main_loop if is_newer(counter)}


def within_total(growths: list[Growth], total: Growth, reading: Reading, sure: set[int]) -> list[Growth]:
    """Main-loop growth never exceeds the total's, so usage that only moves between Hermes' tables is not growth.

    What the counters leave goes to the session's own route. The counters in `sure` have grown whatever the total says.
    """
    left, kept = total.usage, []
    for growth in sorted(growths, key=lambda g: (g.counter.key not in sure, g.loose, -(g.counter.last_seen or 0))):
        if growth.counter.key not in sure and left.falls_short_of(growth.usage):
            growth = growth._replace(usage=growth.usage.lower(left))
        kept.append(growth)
        left = left.beyond(growth.usage)
    # A seed's own growth can be hidden by a copy's, since its last_seen need not move. Only a true total shows it.
    hidden = [g.counter.usage.beyond(g.usage) for g in kept if g.loose and not reading.recovered]
    room = total_of([reading.rest, *hidden])
    if any(room.counts):
        kept.append(total._replace(counter=total.counter._replace(usage=room), usage=left.lower(room), loose=True))
    return kept


def pooled(growths: list[Growth]) -> list[Growth]:
    """Seeds and the session's own counters divide the same calls among them column by column. Joins them again."""
    loose = sorted((growth for growth in growths if growth.loose), key=lambda growth: -growth.usage.calls)
    parts = [g for g in loose if g.counter.route.essentials == loose[0].counter.route.essentials or not g.usage.calls]
    if len(parts) < 2:
        return growths
    counter = parts[0].counter._replace(usage=total_of([part.counter.usage for part in parts]))
    joined = parts[0]._replace(counter=counter, usage=total_of([part.usage for part in parts]))
    return [joined, *(growth for growth in growths if growth not in parts)]


def main_loop_growth(reading: Reading, snapshots: list[Snapshot], witness: Witness) -> list[Growth]:
    total, growths = growth_of(reading.total, snapshots, witness), []
    for counter in reading.main_loop:
        growth = growth_of(counter, snapshots, witness)
        if reading.is_loose(counter):
            growth = growth._replace(after=total.after, loose=True)
        elif growth.after and growth.after < (total.after or 0) < (counter.last_seen or 0):
            growth = growth._replace(after=total.after)  # the replies in between are other routes'
        growths.append(growth)
    if not snapshots and not reading.seeds and reading.rest == NOTHING:
        return growths
    growths = within_total(growths, total, reading, surely_grown(reading, snapshots, witness.file))
    growths = pooled([growth for growth in growths if growth.usage != NOTHING])
    # Calls alone are replies that have been counted for tokens that were booked before.
    return [growth for growth in growths if not growth.loose or growth.usage != Usage(growth.usage.calls)]


def without_damage(growth: Growth) -> Growth:
    """An absurd cost is none, and reasoning cannot grow by itself."""
    if not is_believable(growth.counter.usage):
        growth = growth._replace(usage=Usage(*growth.usage.counts))
    if not any(growth.usage.calls_and_tokens):
        growth = growth._replace(usage=Usage(cost_nano=growth.usage.cost_nano))
    return growth


def session_growth(reading: Reading, snapshots: list[Snapshot], witness: Witness) -> list[Growth]:
    growths = main_loop_growth(reading, snapshots, witness)
    for counter in reading.auxiliary:
        growth = growth_of(counter, snapshots, witness)
        if growth.after and growth.after < witness.read_at < (counter.last_seen or 0) and counter.route.task != REVIEW:
            growth = growth._replace(after=witness.read_at)  # they had not been made by then
        growths.append(growth)
    return [growth for growth in map(without_damage, growths) if growth.usage != NOTHING]


# -------------------------------------------------------------------------------------------- 5. Divide into calls

Weigh = Callable[[Route, Usage, float], int]  # what some usage at some time is worth, compared with other usage


class Window(NamedTuple):
    start: float
    end: float


class Piece(NamedTuple):
    """What becomes an entry."""

    first_at: float
    last_at: float
    usage: Usage
    record: Record | None = None


def with_replies(records: list[Record], replies: list[float]) -> list[Record]:
    """Marks the records that have a reply at their moment, one record to a reply. Both are in order of time."""
    marked, index = [], 0
    for record in records:
        index = bisect_left(replies, record.at - REPLY_SLACK, index)
        replied = index < len(replies) and replies[index] <= record.at + REPLY_SLACK
        marked.append(record if record.replied == replied else record._replace(replied=replied))
        index += replied
    return marked


def calls_with_replies(growths: list[Growth]) -> int:
    return sum(growth.usage.calls for growth in growths if growth.counter.route.task in TURNS)


def rezoned(records: list[Record], replies: list[float], growths: list[Growth]) -> list[Record]:
    """Moves records to the growths' replies that lack one. Read where its call was unknown, a line had no sure zone."""
    calls, sure = calls_with_replies(growths), [record.at for record in records if record.replied]
    if len(sure) == len(records) or len(sure) >= calls:
        return records
    after = min(growth.after or (growth.counter.first_seen or 1) - 1 for growth in growths)
    spare = [moment for moment in choose_replies(replies, calls, after) if not near(sure, moment)]
    moved = []
    for record in records:
        is_sure = record.by_plugin or near(sure, record.at, QUARTER_HOUR / 2)
        shifts = set() if is_sure else shifts_to(spare, record.at, REPLY_SLACK)
        moved.append(record._replace(at=record.at - min(shifts, key=abs)) if shifts else record)
    return with_replies(sorted(moved, key=attrgetter("at")), replies)


def sums_of(records: Sequence[Record]) -> tuple[int, ...]:
    return tuple(map(sum, zip(*(record.sums for record in records)))) or (0, 0, 0, 0)


def as_logged(usage: Usage) -> tuple[int, ...]:
    return usage.calls, usage.prompt_tokens, usage.output_tokens, usage.cache_read_tokens


def left_over(usage: Usage, records: Sequence[Record]) -> tuple[int, ...]:
    """The calls and tokens that are left of some usage when these records are taken from it."""
    return tuple(map(sub, as_logged(usage), sums_of(records)))


def choose_records(usage: Usage, records: list[Record]) -> list[Record]:
    """The records that add up to some usage exactly, or none. Those that are likelier to be its calls come first."""
    if not 0 < usage.calls <= len(records):
        return []
    surplus = tuple(-amount for amount in left_over(usage, records))
    too_many = len(records) - usage.calls
    trials = max(1, MOST_TRIALS // max(1, too_many))
    runs = (records[start : start + too_many] for start in range(usage.calls, -1, -1))  # another route's turn
    for dropped in chain(islice(runs, trials), islice(combinations(reversed(records), too_many), trials)):
        if sums_of(dropped) == surplus:
            keys = {record.key for record in dropped}
            return [record for record in records if record.key not in keys]
    return []


def some_records(usage: Usage, records: list[Record]) -> list[Record]:
    """All of these records if they leave room for the calls that have none, and otherwise none."""
    calls, prompt, output, cache_read = left_over(usage, records)
    return records if calls > 0 and output >= 0 and prompt >= cache_read >= 0 else []


def candidates_for(growth: Growth, records: list[Record]) -> list[Record]:
    """The records that may be a growth's, the likeliest first."""
    route, first_seen, last_seen = growth.counter.route, growth.counter.first_seen, growth.counter.last_seen
    if growth.loose:
        found = [r for r in records if r.at > (growth.after or 0) and (r.replied or r.model == route.model)]
        return sorted(found, key=lambda record: (not record.replied, record.model != route.model, -record.at))
    start = growth.after or (0 if route.task == REVIEW else (first_seen or 0) - 1 - SLACK)
    found = [r for r in records if r.model == route.model and start < r.at <= (last_seen or LATEST) + SLACK]
    if route.task == REVIEW:
        return [record for record in reversed(found) if not record.replied]
    return sorted(found, key=lambda record: (not record.replied, record.provider != route.provider))


def claim_records(growths: list[Growth], records: list[Record], has_replies: bool) -> list[list[Record]]:
    """Each growth's records. Growths that some add up to go first, and of those the main loop's."""
    claims: list[list[Record]] = [[] for _ in growths]
    for is_exact in (True, False):
        for index, growth in enumerate(growths):
            task, candidates = growth.counter.route.task, candidates_for(growth, records)
            if claims[index] or not candidates:
                continue
            replied = [record for record in candidates if record.replied]
            if is_exact:
                claims[index] = choose_records(growth.usage, replied) or choose_records(growth.usage, candidates)
            elif task == REVIEW:
                claims[index] = some_records(growth.usage, candidates)
            elif not task:
                claims[index] = some_records(growth.usage, replied if has_replies else candidates)
            taken = {record.key for record in claims[index]}
            records = [record for record in records if record.key not in taken]
    return claims


def cost_like(sample: Usage, route: Route, usage: Usage, at: float, weigh: Weigh) -> Usage:
    """Gives some usage the cost that Hermes would have, judged by a sample that it priced."""
    if not is_believable(sample):
        return usage
    return usage._replace(cost_nano=sample.cost_nano * weigh(route, usage, at) // max(1, weigh(route, sample, at)))


def overrule(records: list[Record], growths: list[Growth], witness: Witness) -> bool:
    """Whether these records show more calls than the growths, or the counters are in doubt."""
    calls = calls_with_replies(growths)
    if any(record.key in witness.booked_alone for record in records):  # the growths may hold those calls again
        return True
    return len(records) > calls or (witness.tangled and len(records) == calls > 0)


def counter_for(record: Record, reading: Reading, witness: Witness) -> Counter | None:
    """The counter that should hold a call with a reply, unless the call may be newer than the reading."""
    counters = [c for c in reading.main_loop if c.route.model == record.model and not reading.is_loose(c)]
    for counter in counters:
        if (counter.first_seen or 0) - 1 <= record.at <= (counter.last_seen or 0):
            return counter
    if record.at > witness.data_at - 60 and record.key not in witness.booked_alone:
        return None
    if reading.has_loose_usage:
        return reading.total._replace(route=reading.total.route._replace(model=record.model))
    return counters[-1]._replace(last_seen=None) if counters else None  # the clock has stepped back


def growth_from(records: list[Record], counter: Counter, weigh: Weigh) -> Growth:
    usage = cost_like(counter.usage, counter.route, total_of([r.usage for r in records]), records[-1].at, weigh)
    return Growth(counter, usage, after=records[0].at - 0.001, loose=counter.key == TOTAL_KEY)


def decided_by_records(
    growths: list[Growth], reading: Reading, records: list[Record], witness: Witness, weigh: Weigh
) -> list[Growth]:
    """After a restore or a copy a counter can hide new calls. `records` have replies, and no growth had them."""

    def kind_of(model: str) -> str:
        return "" if reading.has_loose_usage else model  # loose usage can be of any model

    turns = [growth for growth in growths if growth.counter.route.task in TURNS and not growth.late_bill]
    claims = claim_records(turns, records, has_replies=True)
    exact = {growth: claim for growth, claim in zip(turns, claims) if claim and len(claim) == growth.usage.calls}
    claimed = set(chain(*exact.values()))
    counter_of = {record: counter_for(record, reading, witness) for record in records if record not in claimed}
    for kind, hidden in grouped(filter(counter_of.get, counter_of), lambda record: kind_of(record.model)).items():
        wrong = [growth for growth in turns if growth not in exact and kind_of(growth.counter.route.model) == kind]
        if len(wrong) == 1 and not any(left_over(wrong[0].usage, hidden)):  # only its start is off: a clock went back
            growths = [g._replace(after=hidden[0].at - 0.001) if g in wrong else g for g in growths]
        elif overrule(hidden, wrong, witness):
            growths = [growth for growth in growths if growth not in wrong]
            growths += [growth_from(its, counter, weigh) for counter, its in grouped(hidden, counter_of.get).items()]
    return growths


def window_of(growth: Growth, opened: float | None, closed: float | None, now: float, recent: bool) -> Window:
    """From when to when the calls were made. `opened` and `closed` are the session's first and last known moments.

    If Hermes has no later time for it than what is booked, growth that is known to be `recent` is dated now.
    """
    counter = growth.counter
    end = closed if growth.loose else counter.last_seen
    is_undated = not end or (growth.loose and end <= (growth.after or 0))
    if is_undated and growth.after and recent:
        end = now
    end = min(now, end or counter.last_seen or counter.first_seen or opened or now)
    return Window(min(growth.after or counter.first_seen or opened or end, end), end)


def needs_replies(growth: Growth, window: Window) -> bool:
    """Whether even spacing could put a call in another quarter hour, or the first one later than it was."""
    return window.start // QUARTER_HOUR != window.end // QUARTER_HOUR or bool(growth.after and growth.usage.calls > 1)


def spread(count: int, start: float, end: float, opening: bool) -> list[float]:
    """Evenly spaced times, the last at `end`. The first is at `start` if it opened the counter, else after it."""
    if count <= 1:
        return [end]
    step = (end - start) / (count - opening)
    return [max(start, end - step * back) for back in range(count - 1, -1, -1)]


def choose_replies(replies: list[float], count: int, after: float | None) -> list[float]:
    """The `count` replies most likely to be calls. Compaction and /branch copy messages in one burst."""
    booked = min(len(replies) - count, bisect_right(replies, after + SLACK)) if after else 0
    replies = replies[max(0, booked) :]
    if len(replies) <= count:
        return replies
    gaps = [DAY, *map(sub, replies[1:], replies), DAY]
    loneliest = sorted(range(len(replies)), key=lambda index: min(gaps[index], gaps[index + 1]))[-count:]
    return [replies[index] for index in sorted(loneliest)]


def calls_at(moments: list[float], growth: Growth, window: Window) -> list[float]:
    """A growth's calls at these moments. Main-loop calls whose replies are gone were before the first that is left."""
    count, (start, end), counter = growth.usage.calls, window, growth.counter
    if not counter.route.task and len(moments) < count and moments[0] - start > QUARTER_HOUR:
        calls = spread(count - len(moments), start, moments[0], not growth.after) + moments
    else:
        calls = [moments[(2 * call + 1) * len(moments) // (2 * count)] for call in range(count)]
    calls = [min(max(start, moment), end) for moment in calls]
    if not growth.loose:  # the counter knows these two exactly
        if counter.first_seen and not growth.after:
            calls[0] = start
        calls[-1] = end
    return calls


def place_calls(growths: list[Growth], windows: list[Window], replies: list[float]) -> list[list[float]]:
    """When each growth's calls were made: at its replies, or where the session was active, or else evenly."""
    placed: dict[int, list[float]] = {}
    free = replies
    by_certainty = sorted(range(len(growths)), key=lambda i: (growths[i].loose, windows[i].end - windows[i].start))
    for index in by_certainty if replies else ():
        growth, (start, end) = growths[index], windows[index]
        if growth.counter.route.task:
            moments = replies[bisect_left(replies, start - 60) : bisect_right(replies, end + 60)]
        else:
            within = free[bisect_left(free, start - SLACK) : bisect_right(free, end + SLACK)]
            moments = choose_replies(within, growth.usage.calls, growth.after) if growth.usage.calls else []
            free = sorted(set(free).difference(moments))
        if moments and growth.usage.calls:
            placed[index] = calls_at(moments, growth, windows[index])
    return [
        placed.get(index) or spread(growth.usage.calls, *windows[index], opening=not growth.after)
        for index, growth in enumerate(growths)
    ]


def by_quarter_hour(usage: Usage, calls: list[float]) -> list[Piece]:
    if calls[0] // QUARTER_HOUR == calls[-1] // QUARTER_HOUR:
        return [Piece(calls[0], calls[-1], usage)]
    quarters = [list(same) for _, same in groupby(calls, lambda moment: int(moment // QUARTER_HOUR))]
    columns = [apportion(amount, [len(quarter) for quarter in quarters]) for amount in usage]
    return [Piece(quarter[0], quarter[-1], Usage._make(amounts)) for quarter, amounts in zip(quarters, zip(*columns))]


def recorded_usages(usage: Usage, records: list[Record]) -> list[Usage]:
    """The tokens of each record. Where lines do not tell cache writes, the growth's are shared in proportion."""
    uncached = [record.prompt_tokens - record.cache_read_tokens for record in records]
    uncached_elsewhere = usage.input_tokens + usage.cache_write_tokens - sum(uncached)
    told = [record.cache_write_tokens or 0 for record in records]
    room = [amount if record.cache_write_tokens is None else 0 for record, amount in zip(records, uncached)]
    if not 0 <= usage.cache_write_tokens - sum(told) <= sum(room) + uncached_elsewhere:
        told, room = [0] * len(records), uncached
    writes = map(add, told, apportion(usage.cache_write_tokens - sum(told), [*room, uncached_elsewhere]))
    return [
        Usage(1, amount - written, record.output_tokens, record.cache_read_tokens, written)
        for record, amount, written in zip(records, uncached, writes)
    ]


def divide(growth: Growth, records: list[Record], calls: list[float], weigh: Weigh) -> list[Piece]:
    """A piece for each record, and the rest by quarter hour at the times in `calls`. They add up to the growth."""
    if not records:
        return by_quarter_hour(growth.usage, calls)
    usage, usages = growth.usage, recorded_usages(growth.usage, records)
    pieces = [Piece(record.at, record.at, its_usage, record) for record, its_usage in zip(records, usages)]
    if usage.calls > len(records):
        pieces += by_quarter_hour(Usage(*usage.calls_and_tokens).minus(total_of(usages)), calls)
    pieces.sort(key=attrgetter("last_at"))
    reasoning = apportion(usage.reasoning_tokens, [piece.usage.output_tokens for piece in pieces])
    costs = apportion(usage.cost_nano, [weigh(growth.counter.route, piece.usage, calls[-1]) for piece in pieces])
    return [
        Piece(first_at, last_at, Usage._make((*its_usage.calls_and_tokens, thought, cost)), record)
        for (first_at, last_at, its_usage, record), thought, cost in zip(pieces, reasoning, costs)
    ]


def pieces_of(
    growths: list[Growth], windows: list[Window], records: list[Record], replies: list[float], weigh: Weigh
) -> list[list[Piece]]:
    """Stage 5 as a whole, for one session."""
    if not records:
        return [by_quarter_hour(g.usage, calls) for g, calls in zip(growths, place_calls(growths, windows, replies))]
    claims = claim_records(growths, records, bool(replies))
    claimed = sorted(record.at for claim in claims for record in claim if record.replied)
    unrecorded = [
        growth._replace(usage=Usage(growth.usage.calls - len(claim)), loose=True) if claim else growth
        for growth, claim in zip(growths, claims)
    ]
    if any(growth.usage.calls and not growth.counter.route.task for growth in unrecorded):
        replies = [moment for moment in replies if not near(claimed, moment)]
    placed = place_calls(unrecorded, windows, replies)
    return [divide(growth, claim, calls, weigh) for growth, claim, calls in zip(growths, claims, placed)]


# ================================================================================================ Book: the ledger

LEDGER_VERSION, OLDEST_SQLITE = 2, (3, 24)
USAGE_TYPED = ", ".join(f"{name} INTEGER" for name in Usage._fields)
# A later format only adds tables, and columns at the end, so that one piece of code creates and migrates.
LEDGER_TABLES = {
    "settings": "name TEXT PRIMARY KEY, value",
    "files": "id INTEGER PRIMARY KEY, host TEXT, path TEXT, profile TEXT, gone INTEGER, caught_up INTEGER,"
    " read_at REAL, read_whole_at REAL, counters INTEGER, checksum INTEGER, last_session INTEGER, last_message INTEGER,"
    " last_counter INTEGER, home TEXT DEFAULT '', bookmark TEXT DEFAULT '[]', cron_stamp INTEGER DEFAULT 0,"
    " made_at REAL DEFAULT 0, data_at REAL DEFAULT 0, remote INTEGER DEFAULT 0, legacy INTEGER DEFAULT 1",
    "routes": "id INTEGER PRIMARY KEY, model TEXT, provider TEXT, origin TEXT, task TEXT, subscription INTEGER,"
    " codex INTEGER, remote INTEGER, basis TEXT DEFAULT 'legacy', long_cache INTEGER DEFAULT 0,"
    " endpoint INTEGER DEFAULT 0, other_origins TEXT DEFAULT ''",
    "sessions": "id INTEGER PRIMARY KEY, name TEXT, started_at REAL, recovered_at REAL, source TEXT, parent TEXT,"
    " cron_request TEXT",
    "holdings": "session INTEGER, file INTEGER, fingerprint INTEGER, checksum INTEGER, counters INTEGER, problem TEXT,"
    f" {USAGE_TYPED}, PRIMARY KEY (session, file)",
    "counter_snapshots": "session INTEGER, key INTEGER, first_seen REAL, last_seen REAL, file INTEGER, live INTEGER,"
    f" {USAGE_TYPED}",
    "imported_replies": "session INTEGER, at REAL, file INTEGER, PRIMARY KEY (session, at)",
    "records": "key INTEGER PRIMARY KEY, session TEXT, at REAL, model TEXT, provider TEXT, prompt_tokens INTEGER,"
    " output_tokens INTEGER, cache_read_tokens INTEGER, cache_write_tokens INTEGER, latency_ms INTEGER,"
    " first_token_ms INTEGER, status INTEGER, error TEXT, origin TEXT, by_plugin INTEGER, doubtful INTEGER,"
    " replied INTEGER, log_began REAL, file INTEGER, state TEXT",
    "entries": "id INTEGER PRIMARY KEY, file INTEGER, session INTEGER, route INTEGER, growth INTEGER, found_by TEXT,"
    f" late_bill INTEGER, first_at REAL, last_at REAL, {USAGE_TYPED}, latency_ms INTEGER, first_token_ms INTEGER,"
    " status INTEGER, error TEXT, counter INTEGER, reached TEXT",
    "listings": "listing INTEGER PRIMARY KEY, catalogue_stamp INTEGER, sightings TEXT",
    "table_rates": "model TEXT PRIMARY KEY, input INTEGER, output INTEGER, cache_read INTEGER, cache_write INTEGER",
    "jobs": "file INTEGER, job TEXT, name TEXT, refused INTEGER, PRIMARY KEY (job, file)",
    "executions": "number INTEGER PRIMARY KEY AUTOINCREMENT, job TEXT, claimed_at REAL, id TEXT, finished_at REAL,"
    " status TEXT, file INTEGER",
    "plans": "entry INTEGER PRIMARY KEY, turn INTEGER, state TEXT, carrier INTEGER, status_code INTEGER,"
    " row_count INTEGER, input_tokens INTEGER, output_tokens INTEGER, cache_read_tokens INTEGER,"
    " cache_write_tokens INTEGER, input_nano INTEGER, output_nano INTEGER, cache_read_nano INTEGER,"
    " cache_write_nano INTEGER, flat_nano INTEGER",
    "planned_prices": "route INTEGER PRIMARY KEY, fingerprint INTEGER",
    "totals": f"route INTEGER, state TEXT, row_count INTEGER, planned_nano INTEGER, {USAGE_TYPED},"
    " failures INTEGER DEFAULT 0, PRIMARY KEY (route, state)",
    "inherited": USAGE_TYPED,
    "adopted_counters": f"counter INTEGER PRIMARY KEY, session TEXT, at INTEGER, reached TEXT, {USAGE_TYPED}",
    "adopted_records": "session TEXT, model TEXT, at INTEGER, prompt_tokens INTEGER, output_tokens INTEGER,"
    " counter INTEGER",
    "adopted_sessions": f"session TEXT, model TEXT, newest INTEGER, {USAGE_TYPED}, PRIMARY KEY (session, model)",
}
KEY_ONLY_TABLES = ("holdings", "imported_replies")  # stored in the order of their key
LEDGER_INDEXES = (
    "INDEX IF NOT EXISTS sessions_by_name ON sessions (name)",
    "INDEX IF NOT EXISTS holdings_by_file ON holdings (file, checksum, counters)",
    "INDEX IF NOT EXISTS holdings_with_problems ON holdings (problem) WHERE problem > ''",
    "INDEX IF NOT EXISTS snapshots_by_session ON counter_snapshots (session)",
    "INDEX IF NOT EXISTS entries_by_session ON entries (session)",
    "INDEX IF NOT EXISTS entries_by_time ON entries (first_at)",
    "INDEX IF NOT EXISTS records_by_session ON records (session, at)",
    "INDEX IF NOT EXISTS unclaimed_records ON records (session, at) WHERE state != 'claimed'",
    "INDEX IF NOT EXISTS new_records ON records (file, at) WHERE state = 'new'",
    "INDEX IF NOT EXISTS adopted_counters_by_session ON adopted_counters (session)",
    "INDEX IF NOT EXISTS adopted_records_by_session ON adopted_records (session, model)",
    "UNIQUE INDEX IF NOT EXISTS executions_by_job ON executions (job, claimed_at, id)",
)
VERSION_1_TABLES = {"snapshots", "runs", "meta", "sqlite_sequence"}


class File(NamedTuple):
    """What the ledger knows about one profile's database, here or on another machine."""

    id: int
    host: str  # empty for this machine
    path: str
    profile: str
    gone: bool = False
    caught_up: bool = False  # read whole since the ledger began or was last adopted
    read_at: float = 0
    read_whole_at: float = 0
    counters: int = 0
    checksum: int = 0  # for an import, that of its export
    last_session: int = 0
    last_message: int = 0
    last_counter: int = 0
    home: str = ""  # where it was found without being named
    bookmark: str = "[]"
    cron_stamp: int = 0
    made_at: float = 0  # of its latest export, by that machine's clock
    data_at: float = 0  # the same for people, with a guess where the export does not say
    remote: bool = False
    legacy: bool = False  # its entries have the routes that release 2.0.0 gave them

    @property
    def marks(self) -> Marks:
        return Marks(self.checksum, self.last_session, self.last_message, self.last_counter)


class Entry(NamedTuple):
    id: int
    file: int
    session: int
    route: int
    growth: int  # the same for all entries of one growth
    found_by: str  # sync, first read, log, or version 1.0
    late_bill: int
    first_at: float
    last_at: float
    usage: Usage  # at Hermes' cost
    latency_ms: int | None = None  # None unless it has a record
    first_token_ms: int | None = None
    status: int | None = None  # None unless it is a failed attempt
    error: str | None = None
    counter: int | None = None  # a hash that is the same in any ledger; 0 if Hermes counted nothing, None in format 1
    reached: str | None = None  # the counter's state after it

    @property
    def cells(self) -> tuple[object, ...]:
        return (*self[:9], *self.usage, *self[10:])


def entry_in(cells: tuple[Any, ...]) -> Entry:
    return Entry._make(cells[:9] + (Usage._make(cells[9:16]),) + cells[16:])


def state_text(amounts: Sequence[int]) -> str:
    """A counter's usage, short enough for a row's id."""
    return "%x.%x.%x.%x.%x.%x.%x" % tuple(amounts)  # noqa: UP031


def state_in(text: str | None) -> Usage:
    return Usage(*[int(amount, 16) for amount in text.split(".")]) if text else NOTHING


class Ledger(Database):
    """The state database. From `begin` on it is under our write lock, and nothing is saved until `commit`."""

    LOCK_WAIT = 0.2  # SQLite's own wait cannot be interrupted by Ctrl-C
    PATIENCE = 900

    def __init__(self, path: str, save: bool) -> None:
        """With `save` off no file is created or changed."""
        if sqlite3.sqlite_version_info < OLDEST_SQLITE:
            raise Failure(EXIT_ATTENTION, tr(
                "This Python has SQLite {version}, and the ledger needs 3.24 or later. Use a newer Python, or run "
                "--export here and --import on another machine.", version=sqlite3.sqlite_version,
            ))
        self.path, self.save = path, save
        self.was_busy = False  # a sync had the lock, so what we work on is a copy that may be out of date
        exists = os.path.exists(path)
        if exists and os.path.basename(path) != LEDGER_NAME:
            self.check_kind()
        if save and not exists:
            make_folder(os.path.dirname(path))
            os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
        if exists or save:
            super().__init__(path, "mode=rw")
        else:
            self.db = sqlite3.connect("", isolation_level=None)

    def explain(self, error: Exception) -> Failure:
        if isinstance(error, sqlite3.OperationalError) and "no such" not in str(error):
            remedy = tr("Check the disk's free space and the file's permissions; the next sync will catch up.")
            if "locked" in str(error):
                remedy = tr("Another sync is still running; try again later.")
            cause = tr("Cannot write the ledger {path}: {reason}.", path=self.path, reason=error)
            return Failure(EXIT_WRITE, f"{cause} {remedy}")
        return Failure(
            EXIT_ATTENTION,
            tr("Stopped, because without its ledger a sync could count calls twice."),
            tr("{path} is damaged or is not a ledger: {reason}.", path=self.path, reason=error),
            tr("Check --state-db, or put back a backup of it. Failing that, move it away and run --adopt, which keeps "
               "the dashboard as it is and goes on from there."),
        )

    def check_kind(self) -> None:
        """A wrong --state-db must not get Hermes' or CC Switch's database opened for writing."""
        super().__init__(self.path, "mode=ro")
        try:
            self.version()
        except Failure as failure:
            if failure.code == EXIT_ATTENTION:  # not for being locked
                raise
        finally:
            self.db.close()

    def version(self) -> int:
        """Its format, or 0 if it has none of our tables yet."""
        version, tables = int(self.value("PRAGMA user_version")), self.tables()
        if "counter_snapshots" not in tables and tables - VERSION_1_TABLES:
            raise self.explain(sqlite3.DatabaseError(tr("it has another program's tables")))
        if version > LEDGER_VERSION:
            raise Failure(
                EXIT_ATTENTION,
                tr("Stopped, because misreading the ledger could count calls twice."),
                tr("{path} was written by a newer version (format {found}; this one knows {known}).",
                   path=self.path, found=version, known=LEDGER_VERSION),
                tr("Upgrade this copy of the script. To stay with it, move the ledger away and run --adopt."),
            )
        return version if "counter_snapshots" in tables else 0

    def begin(self, wait: bool) -> int:
        """Takes the lock and brings the tables up to date. Returns the format that they had.

        Unless it may wait, it works on a private copy while a sync has the lock.
        """
        with suppress(Failure):  # what is booked can be booked again, so the first commit need not wait for the disk
            self.query("PRAGMA synchronous = NORMAL")
        self.was_busy = not self.lock(self.PATIENCE if wait else 0)
        if self.was_busy:
            self.work_on_copy()
        version = self.version()
        if version < LEDGER_VERSION and not self.save:
            self.work_on_copy()
        elif self.save and self.value("PRAGMA journal_mode") != "wal":  # with which no reader waits for a writer
            self.query("ROLLBACK")
            with suppress(Failure):  # while another process has it open, the next run tries again
                self.query(f"PRAGMA busy_timeout = {int(self.LOCK_WAIT * 1000)}")
                self.query("PRAGMA journal_mode = WAL")
            self.lock()
            version = self.version()
        self.query("PRAGMA cache_size = -8000")
        if version < LEDGER_VERSION:
            self.upgrade(version)
        return version

    def lock(self, seconds: float = PATIENCE) -> bool:
        """With no seconds to wait, returns whether it could."""
        deadline = time.monotonic() + seconds
        self.query(f"PRAGMA busy_timeout = {int(min(seconds, self.LOCK_WAIT) * 1000)}")
        while not self.db.in_transaction:
            try:
                self.query("BEGIN IMMEDIATE")
            except Failure as failure:
                if "locked" not in str(failure.__cause__) or (seconds and time.monotonic() > deadline):
                    raise
                if not seconds:
                    break
        self.query("PRAGMA busy_timeout = 60000")
        return self.db.in_transaction

    def work_on_copy(self) -> None:
        copy = sqlite3.connect("", isolation_level=None)  # a temporary file
        try:
            self.db.rollback()
            self.db.backup(copy, sleep=0.05)
        except self.ERRORS as error:
            raise self.explain(error) from error
        self.db.close()
        self.db, self.save = copy, False
        self.lock()

    def upgrade(self, version: int) -> None:
        if self.save:
            os.chmod(self.path, 0o600)
        if self.save and version:
            replace_file(f"{self.path}.format-{version}.bak", self.copy_to, 0o600)
        for table, definition in LEDGER_TABLES.items():
            storage = "WITHOUT ROWID" if table in KEY_ONLY_TABLES else ""
            self.query(f"CREATE TABLE IF NOT EXISTS {table} ({definition}) {storage}")
            present = self.columns(table)
            for column in definition.partition(", PRIMARY KEY")[0].split(", "):
                if column.split()[0] not in present:
                    self.query(f"ALTER TABLE {table} ADD COLUMN {column}")
        for index in LEDGER_INDEXES:
            self.query(f"CREATE {index}")
        if version == 1:
            carry_over_format_1(self)
        self.query(f"PRAGMA user_version = {LEDGER_VERSION}")

    def copy_to(self, _: IO[bytes], name: str) -> None:
        """Through a second connection: one that holds the write lock cannot be backed up."""
        try:
            with closing(sqlite3.connect(self.path)) as original, closing(sqlite3.connect(name)) as copy:
                original.backup(copy)
                copy.execute("PRAGMA journal_mode = DELETE")
        except self.ERRORS as error:
            raise self.explain(error) from error

    def commit(self) -> None:
        """Saves, and releases the lock."""
        if self.save and self.db.in_transaction:
            self.query("COMMIT")

    def commit_and_lock(self) -> bool:
        """Returns whether the ledger is still as we left it."""
        before = self.value("PRAGMA data_version")
        self.commit()
        if self.save:  # plans must be on the disk before their rows are
            self.query("PRAGMA synchronous = FULL")
        return self.lock() and bool(self.value("PRAGMA data_version") == before)

    def insert(self, table: str, rows: Iterable[Sequence[object]], verb: str = "REPLACE") -> None:
        try:
            for group in batches(rows, 40):
                self.db.execute(f"{verb} INTO {table} {values_for(len(group), len(group[0]))}", tuple(chain(*group)))
        except sqlite3.Error as error:
            raise self.explain(error) from error

    def setting(self, name: str, default: Any = None) -> Any:
        found = self.query("SELECT value FROM settings WHERE name = ?", [name])
        return default if not found or found[0][0] is None else found[0][0]

    def remember(self, **settings: object) -> None:
        self.insert("settings", [(name, value) for name, value in settings.items() if self.setting(name) != value])

    def revise(self) -> None:
        """Tells the views that entries or sessions which they may have summed up have changed."""
        self.remember(revision=self.setting("revision", 0) + 1)

    def last_id(self, table: str) -> int:
        return int(self.value(f"SELECT IFNULL(MAX(id), 0) FROM {table}"))

    def routes(self) -> dict[int, Route]:
        return {number: Route(*cells) for number, *cells in self.query("SELECT * FROM routes")}

    def files(self) -> dict[int, File]:
        return {file.id: file for file in map(File._make, self.query("SELECT * FROM files"))}

    def snapshots(self, session: int) -> list[Snapshot]:
        found = self.query("SELECT * FROM counter_snapshots WHERE session = ?", [session])
        return [Snapshot._make((*cells[1:6], Usage._make(cells[6:]))) for cells in found]

    def set_state(self, record_keys: list[int], state: str) -> None:
        for keys in batches(record_keys, 2000):
            self.query(f"UPDATE records SET state = ? WHERE key IN {listed(keys)}", [state])

    def held(self) -> tuple[Usage, Usage, int]:
        """What the files hold now, how much of that is copies, and in how many sessions."""
        ((count, *usage),) = self.query(f"SELECT TOTAL(counters > 0), {sums()} FROM holdings")
        surplus = ", ".join(f"SUM({name}) - MAX({name}) AS {name}" for name in Usage._fields)
        shared = "session IN (SELECT session FROM holdings GROUP BY 1 HAVING COUNT(*) > 1)"
        (copies,) = self.query(f"SELECT {sums()} FROM (SELECT {surplus} FROM holdings WHERE {shared} GROUP BY session)")
        return Usage(*usage), Usage(*copies), int(count)

    def cursors(self, commands: Sequence[str]) -> dict[str, str]:
        """How far each remote has been read, unless it is time to read it whole. It needs no lock."""
        cursors = {}
        for command in commands:
            with suppress(Failure):  # the tables may not exist yet
                if 0 <= time.time() - self.setting(f"whole {digest(command):x}", 0) < DAY:
                    cursors[command] = self.setting(f"cursor {digest(command):x}", "")
        return cursors


def carry_over_format_1(ledger: Ledger) -> None:
    """The views kept cron history in tables of their own. The rest of those tables is derived, and is made again."""
    tables = ledger.tables()
    if "cost_homes" in tables:  # profiles with no database, under negative numbers
        homes = ledger.query("SELECT * FROM cost_homes")
        ledger.insert("files", [File(number, "", "", name, gone=True) for number, name in homes])
    if "cost_jobs" in tables:
        named = f"cost_jobs WHERE LENGTH(name) NOT IN {CUT_PROMPT_LENGTHS}"
        ledger.query(f"INSERT INTO jobs SELECT 0, job, name, 0 FROM {named}")
        columns = ", ".join((*Execution._fields, "file"))
        ledger.query(f"INSERT INTO executions ({columns}) SELECT {columns} FROM cost_executions ORDER BY claimed_at")
    ledger.query("PRAGMA secure_delete = ON")  # a job's name may have been the start of its prompt
    for table in tables:
        if table.startswith("cost_"):
            ledger.query(f"DROP TABLE {table}")
    ledger.query("DELETE FROM settings WHERE name GLOB 'cost_*' AND name != 'cost_source'")
    for number, route in ledger.routes().items():
        if charges_nothing(route.model, route.provider, route.origin):
            ledger.query("UPDATE routes SET subscription = 1 WHERE id = ?", [number])
    ledger.remember(mend_costs=1)


class PriceHistory:
    """The catalogue's prices for the routes in use, kept in the ledger."""

    def __init__(self, ledger: Ledger, profiles: list[Profile]) -> None:
        self.ledger, self.catalogue = ledger, Catalogue(profile.home for profile in profiles)
        self.stamp = stamp_of(*self.catalogue.paths)

    def follow_catalogue(self) -> None:
        """Hermes keeps only its latest copy, so each is looked at once, whether or not a call is to be priced."""
        if self.ledger.setting("catalogue_stamp", 0) != self.stamp:
            for route in self.ledger.routes().values():
                self.sightings(route)
            self.ledger.remember(catalogue_stamp=self.stamp)

    def sightings(self, route: Route, imported: Sighting | None = None) -> list[Sighting]:
        listing = listing_of(route)
        found = self.ledger.query("SELECT catalogue_stamp, sightings FROM listings WHERE listing = ?", [listing])
        stamp, text = found[0] if found else (0, "[]")
        history = known = list(map(sighting_in, json.loads(text)))
        for sighting in filter(None, [imported, self.catalogue.sighting(route) if stamp != self.stamp else None]):
            history = with_sighting(history, sighting)
        if (stamp, known) != (self.stamp, history):
            self.ledger.insert("listings", [(listing, self.stamp, json.dumps(history))])
        return history


class Writer:
    """Adds to the ledger: numbers what is new, and saves it many rows at a time."""

    def __init__(self, ledger: Ledger, pricer: Pricer) -> None:
        self.ledger, self.pricer, self.files = ledger, pricer, ledger.files()
        self.route_ids = {route: number for number, route in ledger.routes().items()}
        self.last_ids = {table: ledger.last_id(table) for table in ("routes", "sessions", "entries")}
        self.unsaved: dict[str, list[Sequence[object]]] = defaultdict(list)  # by table
        self.claimed: list[int] = []  # the keys of records

    def next_id(self, table: str) -> int:
        self.last_ids[table] += 1
        return self.last_ids[table]

    def flush(self) -> None:
        while self.unsaved:
            self.ledger.insert(*self.unsaved.popitem())
        self.ledger.set_state(self.claimed, "claimed")
        self.claimed.clear()

    def update(self, file: File, **changes: Any) -> File:
        file = self.files.get(file.id, file)._replace(**changes)
        if self.files.get(file.id) != file:
            self.files[file.id] = file
            self.ledger.insert("files", [file])
        return file

    def find_file(self, host: str, path: str) -> File | None:
        return next((file for file in self.files.values() if (file.host, file.path) == (host, path)), None)

    def file_at(self, host: str, path: str, profile: str) -> File:
        """A new one counts as gone until its database has been read."""
        file = self.find_file(host, path) or File(max([0, *self.files]) + 1, host, path, profile, gone=True)
        return self.update(file)

    def route_id(self, route: Route) -> int:
        if route not in self.route_ids:
            self.route_ids[route] = self.next_id("routes")
            self.unsaved["routes"].append((self.route_ids[route], *route))
        return self.route_ids[route]

    def add_session(self, session: Session) -> Known:
        about = session.source, session.parent, session.cron_request
        known = Known(self.next_id("sessions"), session.id, session.started_at, None, *about, {})
        self.unsaved["sessions"].append(known[:-1])
        return known

    def weigh(self, route: Route, usage: Usage, at: float) -> int:
        return sum(self.pricer.weights(route, usage, at))


# ------------------------------------------------------------------------------------------------- Records and cron

UNCOUNTED = "uncounted"  # the task of a call that Hermes logged and did not count
# Release 2.0.0 spaced the calls of a quarter hour evenly, so the first may have been earlier than its entry says.
EARLIEST_CALL = f"first_at - (counter IS NULL AND calls > 1) * (first_at % {QUARTER_HOUR})"
NAMESAKES = "session IN (SELECT id FROM sessions WHERE name = ?)"
RECORD_COLUMNS = ", ".join(Record._fields)
UNRECORDED = (
    "entries JOIN routes ON routes.id = route WHERE latency_ms IS NULL AND status IS NULL"
    f" AND calls + input_tokens + output_tokens > 0 AND task IN {(*TURNS, REVIEW)}"
)


def are_twins(one: Record, other: Record) -> bool:
    """Whether two logs' records are of the same attempt. If the tokens agree, the zone need not."""
    gap = abs(one.at - other.at)
    if one.by_plugin == other.by_plugin or (one.status is None) != (other.status is None):
        return False
    return gap <= SLACK or (one.sums == other.sums and (gap + 2) % QUARTER_HOUR <= 4)


class Recorder:
    """Keeps the records in the ledger, and books those that no counter covers.

    A record is `new` until a growth has `claimed` it, or until it is `booked` by itself or `passed` over.
    """

    def __init__(self, writer: Writer) -> None:
        self.writer, self.ledger = writer, writer.ledger
        self.lenders: dict[tuple[object, ...], list[tuple[Route, Usage]]] = {}

    def keep(self, file: File, records: list[Record]) -> None:
        self.writer.flush()
        kept = []
        for session, its_records in grouped(records, attrgetter("session")).items():
            for same_log in grouped(its_records, attrgetter("by_plugin")).values():
                kept += self.without_twins(session, same_log)
        self.ledger.insert("records", [(*record, file.id, "new") for record in kept], "INSERT OR IGNORE")

    def without_twins(self, session: str, records: list[Record]) -> list[Record]:
        """Takes records of one log. Where the other log's is known, that gets what only this one tells."""
        times = [record.at for record in records]
        found = self.ledger.query(
            f"SELECT {RECORD_COLUMNS} FROM records WHERE session = ? AND at BETWEEN ? AND ? AND by_plugin != ?"
            " ORDER BY at",
            (session, min(times) - WIDEST_ZONES, max(times) + WIDEST_ZONES, records[0].by_plugin),
        )
        if not found:
            return records
        others, single = list(map(Record._make, found)), []
        other_times, by_sums = [other.at for other in others], grouped(others, attrgetter("sums"))
        for record in records:
            close = others[bisect_left(other_times, record.at - SLACK) : bisect_right(other_times, record.at + SLACK)]
            alike = chain(close, by_sums.get(record.sums, ()))
            twin = next((other for other in alike if are_twins(record, other)), None)
            if not twin:
                single.append(record)
            elif record.by_plugin and twin.sums == record.sums:
                self.ledger.query(
                    "UPDATE records SET cache_write_tokens = ?, first_token_ms = ?, doubtful = 0 WHERE key = ?",
                    (record.cache_write_tokens, record.first_token_ms, twin.key),
                )
        return single

    def unclaimed(self, session: str) -> tuple[list[Record], frozenset[int]]:
        """A session's calls that no growth has claimed, and the keys of those that are booked by themselves."""
        found = self.ledger.query(
            f"SELECT {RECORD_COLUMNS}, state FROM records INDEXED BY unclaimed_records"
            " WHERE session = ? AND state != 'claimed' AND status IS NULL ORDER BY at",
            [session],
        )
        booked_alone = frozenset(cells[0] for cells in found if cells[-1] == "booked")
        return [Record._make(cells[:-1]) for cells in found], booked_alone

    def mark(self, records: Iterable[Record], state: str) -> None:
        self.ledger.set_state([record.key for record in records], state)

    def surely_unbooked(self, name: str, records: list[Record]) -> list[Record]:
        """Leaves out the records that may be of a call of their session which was booked without one."""
        began = min(min(record.log_began, record.at) for record in records) - 1
        sql = f"SELECT MAX(last_at), {sums()} FROM {UNRECORDED} AND {NAMESAKES} AND last_at >= ?"
        ((until, *unrecorded),) = self.ledger.query(sql, (name, began))
        if not until:
            return records
        # If records that came late, and have replies, make up those calls, the other records are not theirs.
        late = [r for r in self.unclaimed(name)[0] if r.replied and began <= r.at <= until + REPLY_SLACK]
        if max(left_over(Usage(*unrecorded), late)) > 0:
            return []
        keys = {record.key for record in late}
        return [record for record in records if record.key not in keys]

    def book_leftovers(self, file: File, as_of: float) -> None:
        """Failed attempts, and the calls that Hermes has had an hour to count. Its database was read at `as_of`."""
        sql = (
            f"SELECT {RECORD_COLUMNS} FROM records INDEXED BY new_records WHERE state = 'new' AND file = ?"
            f" AND at <= ? - CASE WHEN status IS NULL THEN {HOUR} ELSE 0 END LIMIT 2000"
        )
        while found := self.ledger.query(sql, (file.id, as_of)):
            for name, records in grouped(map(Record._make, found), attrgetter("session")).items():
                vouched = [record for record in records if not record.doubtful]
                failures = [record for record in vouched if record.status is not None]
                calls = self.surely_uncounted(name, [record for record in vouched if record.status is None])
                self.mark(records, "passed")
                self.mark(failures, "claimed")
                self.mark(calls, "booked")
                for record in sorted(failures + calls, key=attrgetter("at")):
                    self.book_alone(file, record)

    def surely_uncounted(self, name: str, records: list[Record]) -> list[Record]:
        """Leaves out the records that may be of a counted call which was booked without one."""
        if not records or self.ledger.query(f"SELECT 1 FROM holdings WHERE {NAMESAKES} AND problem > ''", [name]):
            return []
        records = self.surely_unbooked(name, records)
        at_that_second = (
            f"SELECT 1 FROM {UNRECORDED} AND first_at BETWEEN ?2 - {QUARTER_HOUR + 1} AND ?2 + {QUARTER_HOUR}"
            f" AND {EARLIEST_CALL} <= ?2 + 1 AND last_at >= ?2 - 1"
            " AND session NOT IN (SELECT id FROM sessions WHERE name = ?1)"
        )
        return [record for record in records if not self.ledger.query(at_that_second, (name, record.at))]

    def session_of(self, file: File, record: Record) -> int:
        found = self.ledger.query(
            "SELECT id FROM sessions WHERE name = ? ORDER BY IFNULL(started_at, 0) <= ? DESC,"
            " EXISTS (SELECT 1 FROM holdings WHERE session = id AND file = ?) DESC, started_at DESC LIMIT 1",
            (record.session, record.at + 1, file.id),
        )
        if found:
            return int(found[0][0])
        source = "cron" if record.session.startswith("cron_") else ""
        known = self.writer.add_session(Session(record.session, None, source, "", "", None, []))
        self.writer.flush()
        return known.id

    def routes_like(self, record: Record, column: str, number: int) -> list[tuple[Route, Usage]]:
        """A session's or a file's main-loop routes to the record's model, the latest first, with their last usage."""
        key = record.model, record.provider, record.origin, column, number
        if key not in self.lenders:
            routes = {
                its_id: route for route, its_id in self.writer.route_ids.items()
                if route.model == record.model and route.task in TURNS
                and record.provider in (route.provider, "unknown") and record.origin in (route.origin, "")
            }
            found = self.ledger.query(
                f"SELECT route, MAX(last_at), {', '.join(Usage._fields)} FROM entries WHERE {column} = ? AND calls > 0"
                f" AND route IN {listed(routes)} GROUP BY route ORDER BY 2 DESC",
                [number],
            ) if routes else []
            self.lenders[key] = [(routes[route], Usage._make(amounts)) for route, _, *amounts in found]
        return self.lenders[key]

    def book_alone(self, file: File, record: Record) -> None:
        """It takes the route and the price of its session's like calls, or else of its profile's."""
        session = self.session_of(file, record)
        lenders = self.routes_like(record, "session", session) or self.routes_like(record, "file", file.id)
        is_free = charges_nothing(record.model, record.provider, record.origin)
        unknown = Route(record.model, record.provider, record.origin, "", is_free)
        route, sample = lenders[0] if lenders else (unknown._replace(remote=file.remote), NOTHING)
        route = route._replace(
            other_origins=" ".join(sorted({other.origin for other, _ in lenders} - {route.origin})),
            codex=any(other.codex for other, _ in lenders),
        )
        usage = NOTHING
        if record.status is None:
            usage = cost_like(sample, route, record.usage, record.at, self.writer.weigh)
            route = route._replace(task=UNCOUNTED)
        at = min(record.at, time.time())
        entry = Entry(
            self.writer.next_id("entries"), file.id, session, self.writer.route_id(route), record.key, "log", 0, at, at,
            usage, record.latency_ms, record.first_token_ms, record.status, record.error or None, counter=0,
        )
        self.writer.unsaved["entries"].append(entry.cells)


def keep_jobs(ledger: Ledger, file: File, jobs: list[Job]) -> None:
    """A name that was once seen to start the prompt stays refused when the prompt is edited."""
    refused = set(ledger.query("SELECT job, refused FROM jobs WHERE refused"))
    found = ledger.query("SELECT job, name, refused FROM jobs WHERE file = ?", [file.id])
    known = {job.id: job for job in map(Job._make, found)}
    for job in jobs:
        if (job.id, digest(job.name)) in refused:
            job = Job(job.id, "", digest(job.name))
        if job != known.get(job.id):
            ledger.query("DELETE FROM jobs WHERE job = ? AND file = 0", [job.id])
            ledger.insert("jobs", [(file.id, *job)])


def keep_executions(ledger: Ledger, file: File, executions: list[Execution]) -> None:
    """A finished execution never changes, though a copy of the profile may still show it as running."""
    for execution in executions:
        found = ledger.query("SELECT status FROM executions WHERE job = ? AND claimed_at = ? AND id = ?", execution[:3])
        is_news = not found or found[0][0] not in (execution.status, "completed", "failed")
        if is_news and execution.job and execution.claimed_at:
            ledger.insert("executions", [(None, *execution, file.id)])


# --------------------------------------------------------------------------------------------------- The bookkeeper

MANY_COUNTERS = 20_000  # from here on, looking at the files side by side saves more time than threads take


class Change(NamedTuple):
    """A session that is not as one file last held it."""

    source: HermesFile | ImportedSessions
    file: File
    session: Session
    known: Known
    reading: Reading
    stale: bool

    def replies(self, since: float = 0) -> list[float]:
        return self.source.replies(self.session.id, since)


def fingerprint_of(session: Session) -> int:
    numbers = [(c.key, c.usage, c.first_seen or 0, c.last_seen or 0) for c in (session.own, *session.counters) if c]
    about = digest(session.source, session.parent, session.cron_request, session.problem)
    return hash((session.started_at or 0, session.checksum, about, *numbers))  # no text: its hash differs each run


def identity_and_state(growth: Growth, reading: Reading, known: Known) -> tuple[int, Usage]:
    """A hash of the counter that any ledger would give it, and its usage. The loose ones of a session count as one."""
    if not growth.loose:
        return digest(known.name, growth.counter.key, growth.counter.first_seen), growth.counter.usage
    loose = [counter.usage for counter in reading.main_loop if reading.is_loose(counter)]
    return digest(known.name, known.started_at), total_of([reading.rest, *loose])


class Bookkeeper:
    """Loads what the rules need to know about sessions, and saves what they decide."""

    def __init__(self, writer: Writer) -> None:
        self.writer, self.ledger, self.recorder = writer, writer.ledger, Recorder(writer)
        self.found_by = ""
        self.resets, self.has_renewed_routes = 0, False
        self.data_at = time.time()  # the counters that are being booked were read no earlier
        self.sources: dict[int, HermesFile] = {}  # the local files that are open
        self.shared: dict[int, dict[int, Change]] = {}  # by session and file, waiting for `book_shared`

    def forget(self, session: int, file: File) -> None:
        where = f"WHERE session = {session} AND file = {file.id}"
        self.ledger.query(f"DELETE FROM holdings {where}")
        self.ledger.query(f"UPDATE counter_snapshots SET live = 0 {where}")

    def forget_all_but(self, file: File, present: set[int]) -> None:
        for (session,) in self.ledger.query("SELECT session FROM holdings WHERE file = ?", [file.id]):
            if session not in present:
                self.forget(session, file)

    def held_by(self, file: File) -> tuple[int, int]:
        """The checksum of what the ledger believes the file holds, and the number of its counters."""
        sql = "SELECT IFNULL(SUM(checksum), 0), IFNULL(SUM(counters), 0) FROM holdings WHERE file = ?"
        ((checksum, counters),) = self.ledger.query(sql, [file.id])
        return checksum, counters

    def recall(self, names: list[str]) -> dict[str, list[Known]]:
        found = self.ledger.query(
            "SELECT file, fingerprint, sessions.* FROM sessions LEFT JOIN holdings ON session = id"
            f" WHERE name IN ({placeholders(len(names))}) ORDER BY id",
            names,
        )
        sessions: dict[int, Known] = {}
        for file, fingerprint, *cells in found:
            known = sessions.setdefault(cells[0], Known._make((*cells, {})))
            if file:
                known.holders[file] = fingerprint
        return grouped(sessions.values(), attrgetter("name"))

    def book_sessions(
        self, source: HermesFile | ImportedSessions, file: File, sessions: list[Session], stale: bool = False
    ) -> list[int]:
        """Returns the ledger's ids of these sessions."""
        recalled, present = self.recall([session.id for session in sessions]), []
        for session in sessions:
            namesakes, fingerprint = recalled.get(session.id, []), fingerprint_of(session)
            known = next((known for known in namesakes if known.holders.get(file.id) == fingerprint), None)
            if not known:
                known = self.identify(source, file, session, namesakes, stale)
                reading = sort_out(session, None if known.source == RECOVERED else known.started_at)
                self.book_or_defer(Change(source, file, session, known, reading, stale), fingerprint, bool(namesakes))
            if namesakes and not stale and (file.legacy or not file.caught_up):  # or it has been renamed since
                self.renew_routes(source, session, known)
            present.append(known.id)
        self.writer.flush()
        return present

    def identify(
        self, source: HermesFile | ImportedSessions, file: File, session: Session, namesakes: list[Known], stale: bool
    ) -> Known:
        before = namesakes[0] if namesakes else None
        if before and (len(namesakes) > 1 or before.started_at != (session.started_at or 0)):
            evidence = [Namesake(known, self.ledger.snapshots(known.id)) for known in namesakes]
            before = same_session(session, evidence, file.id, source.replies(session.id))
        for other in namesakes:
            if other is not before and file.id in other.holders and not stale:  # deleted, and the id used again
                self.forget(other.id, file)
        if not before:
            return self.writer.add_session(session)
        known = before.updated(session)
        if known != before:
            self.writer.unsaved["sessions"].append(known[:-1])
            self.ledger.revise()
        return known

    def book_or_defer(self, change: Change, fingerprint: int, may_be_known: bool) -> None:
        """A session that is in several files waits until all local ones are read, unless it equals a booked copy."""
        copies = [theirs for holder, theirs in change.known.holders.items() if holder != change.file.id]
        snapshots = self.ledger.snapshots(change.known.id) if may_be_known else []
        if copies and change.file.host:
            self.book_change(change, snapshots, self.is_copied(change, snapshots, list(self.sources)))
        elif copies and fingerprint not in copies:
            self.shared.setdefault(change.known.id, {})[change.file.id] = change
            fingerprint = 0  # not booked yet
        else:
            self.book_change(change, snapshots)
        if change.stale and change.file.made_at:  # a later export has said what the file holds
            return
        parts = [part if is_believable(part) else Usage(*part.counts) for part in change.reading.parts]
        held = change.known.id, change.file.id, fingerprint, change.session.checksum, len(parts), change.session.problem
        self.writer.unsaved["holdings"].append((*held, *total_of(parts)))

    def shared_in_order(self) -> Iterator[Callable[[], None]]:
        """The steps that book the waiting sessions. The file that had most of one books it first."""
        while self.shared:
            number, changes = self.shared.popitem()
            before = self.ledger.snapshots(number)
            live = grouped((snapshot for snapshot in before if snapshot.live), attrgetter("file"))
            had = {file: total_of([snapshot.usage for snapshot in its]) for file, its in live.items()}
            booked = [file for file in had if file not in changes]
            sizes = {file: (had.get(file, ()), total_of(change.reading.parts)) for file, change in changes.items()}
            for file in sorted(changes, key=sizes.__getitem__, reverse=True):
                yield partial(self.book_copy, changes[file], before, booked)
                booked.append(file)

    def book_copy(self, change: Change, before: list[Snapshot], booked: list[int]) -> None:
        earlier = [snapshot._replace(live=0) for snapshot in before if snapshot.file != change.file.id]
        snapshots = self.ledger.snapshots(change.known.id) + earlier
        self.book_change(change, snapshots, self.is_copied(change, before, booked))
        held = fingerprint_of(change.session), change.known.id, change.file.id
        self.ledger.query("UPDATE holdings SET fingerprint = ? WHERE session = ? AND file = ?", held)

    def is_copied(self, change: Change, snapshots: list[Snapshot], booked: list[int]) -> bool:
        """If a call that this file has gained is also in a file that is booked, one was copied from the other."""
        previous = previous_in(totals_in(snapshots), change.file.id)
        count = change.reading.total.usage.calls - previous.usage.calls if previous else 0
        if not previous or count <= 0:
            return False
        since = (previous.last_seen or 0) - SLACK
        gained = set(change.replies(since)[-count:])
        sql = "SELECT at FROM imported_replies WHERE session = ? AND at > ? AND file != ?"
        elsewhere = [moment for (moment,) in self.ledger.query(sql, (change.known.id, since, change.file.id))]
        for file in set(booked) & set(self.sources) & set(change.known.holders):
            elsewhere += self.sources[file].replies(change.session.id, since)
        return not gained.isdisjoint(elsewhere)

    def book_change(self, change: Change, snapshots: list[Snapshot], copied: bool = False) -> None:
        """Everything is read before anything is saved, so a session is booked whole or not at all."""
        file, session, reading, now = change.file, change.session, change.reading, time.time()
        records, booked_alone = self.recorder.unclaimed(session.id)
        is_loose = reading.has_loose_usage
        has_fallen = any(not snapshot.live for snapshot in snapshots)
        replies = change.replies() if records or is_loose or has_fallen else None
        if is_loose:
            ended = max(reading.total.last_seen or 0, session.own and session.own.last_seen or 0)
            closed = last_call_among(replies, reading.total.usage.calls) if replies else ended or None
            reading = reading._replace(total=reading.total._replace(last_seen=closed))
        repeats = copied or (has_fallen and was_undone(reading.total, snapshots, file.id, replies or []))
        tangled = has_fallen or any(snapshot.file != file.id for snapshot in snapshots)
        witness = Witness(file.id, file.read_at, change.stale, repeats, tangled, self.data_at, booked_alone)
        growths = session_growth(reading, snapshots, witness)
        if records:
            records = rezoned(with_replies(records, replies or []), replies or [], growths)
        replied = [record for record in records if record.replied]
        if snapshots and not reading.damaged and overrule(replied, growths, witness):
            unbooked = set(self.recorder.surely_unbooked(session.id, replied))
            proof = [record for record in replied if record in unbooked or record.key in booked_alone]
            growths = decided_by_records(growths, reading, proof, witness, self.writer.weigh)
        windows = [window_of(g, session.started_at, reading.total.last_seen, now, file.caught_up) for g in growths]
        if replies is None and any(map(needs_replies, growths, windows)):
            replies = change.replies(min(windows).start - 60)
        routes = [change.source.as_called(growth.counter.route) for growth in growths]
        divided = pieces_of(growths, windows, records, replies or [], self.writer.weigh)
        for growth, route, pieces in zip(growths, routes, divided):
            self.save_entries(change, growth, route, pieces, booked_alone)
        if growths or not change.stale:
            self.save_snapshots(change, reading, snapshots)

    def save_entries(
        self, change: Change, growth: Growth, route: Route, pieces: list[Piece], booked_alone: frozenset[int]
    ) -> None:
        counter, state = identity_and_state(growth, change.reading, change.known)
        state = state.beyond(growth.usage)
        found_by = self.found_by or ("sync" if change.file.caught_up else "first read")
        about = change.file.id, change.known.id, self.writer.route_id(route), self.writer.last_ids["entries"] + 1
        now = time.time()
        for first_at, last_at, usage, record in pieces:
            state = state.plus(usage)
            if not record or record.key not in booked_alone:
                timing = (record.latency_ms, record.first_token_ms) if record else (None, None)
                self.writer.unsaved["entries"].append((
                    self.writer.next_id("entries"), *about, found_by, int(growth.late_bill), min(first_at, now),
                    min(last_at, now), *usage, *timing, None, None, counter, state_text(state),
                ))
        self.writer.claimed += [piece.record.key for piece in pieces if piece.record]

    def save_snapshots(self, change: Change, reading: Reading, snapshots: list[Snapshot]) -> None:
        file, number = change.file, change.known.id
        held = [snapshot for snapshot in snapshots if snapshot.file == file.id and snapshot.live]
        if held:
            self.ledger.query(f"DELETE FROM counter_snapshots WHERE session = {number} AND file = {file.id} AND live")
        counters = [*reading.main_loop, *reading.auxiliary, reading.total]
        kept = next_snapshots(counters, held, file.id, may_fall=not change.stale and not reading.damaged)
        self.writer.unsaved["counter_snapshots"] += [(number, *snapshot[:-1], *snapshot.usage) for snapshot in kept]
        self.resets += any(not snapshot.live for snapshot in kept[len(counters) :])
        if file.host:  # an export cannot be asked later, as a local file can, whether it has a copy's calls
            replies = change.replies(latest(held) or 0)
            is_shared = any(holder != file.id for holder in change.known.holders)
            telling = replies if is_shared else replies[-1:]
            self.writer.unsaved["imported_replies"] += [(number, moment, file.id) for moment in telling]
        elif not file.caught_up:  # a renamed profile takes its history along
            for old in {self.writer.files[snapshot.file] for snapshot in snapshots}:
                if old.gone and not old.host:
                    self.writer.update(old, profile=file.profile)

    def renew_routes(self, source: HermesFile | ImportedSessions, session: Session, known: Known) -> None:
        """Release 2.0.0 kept too little of a route to price it. Hermes still has the rest for this session."""
        counters = [*session.counters, *filter(None, [session.own])]
        renewed = grouped((source.as_called(counter.route) for counter in counters), attrgetter("essentials"))
        sql = "SELECT * FROM routes WHERE basis = 'legacy' AND id IN (SELECT route FROM entries WHERE session = ?)"
        for number, *cells in self.ledger.query(sql, [known.id]):
            old = Route(*cells)
            routes = renewed.get(old.essentials, [])
            if len({route.subscription for route in routes}) == 1:
                new = self.writer.route_id(routes[0]._replace(codex=old.codex, remote=old.remote))
                update = "UPDATE entries SET route = ? WHERE session = ? AND route = ?"
                self.ledger.query(update, (new, known.id, number))
                self.has_renewed_routes = True


class Collector:
    """Goes through the sources: decides what to read of each, and has it booked."""

    def __init__(self, ledger: Ledger, pricer: Pricer, history: PriceHistory) -> None:
        self.ledger, self.history, self.writer = ledger, history, Writer(ledger, pricer)
        self.keeper = Bookkeeper(self.writer)
        self.failures: list[Failure] = []
        self.cron_problems: list[str] = []
        self.homes: dict[int, Profile] = {}  # by file
        self.read: dict[int, float] = {}  # the files that were read, and the time of their data
        self.imported: set[int] = set()  # those of them that came by --import

    def attempt(self, step: Callable[[], object]) -> None:
        """One bad source does not stop the others. The sessions booked before it failed are whole."""
        try:
            step()
        except Failure as failure:
            if failure.code not in (EXIT_NO_HERMES, EXIT_BAD_HERMES):
                raise
            if str(failure) not in map(str, self.failures):
                self.failures.append(failure)
        self.writer.flush()

    def open_files(self, profiles: list[Profile], opened: ExitStack) -> list[HermesFile]:
        """Those that the ledger knows come first, so that a copy is judged after its original."""
        sources: list[HermesFile] = []

        def open_file(profile: Profile) -> None:
            sources.append(closed_with(opened, HermesFile(profile)))

        for profile in filter(has_database, profiles):
            self.attempt(partial(open_file, profile))
        return sorted(sources, key=lambda source: not self.writer.find_file("", source.place))

    def book_local(self, profiles: list[Profile], sources: list[HermesFile], daily: bool) -> None:
        """With `daily`, a file is read whole if that has not been done today."""
        present = {source.place for source in sources}
        for file in list(self.writer.files.values()):
            if not (file.host or file.gone or file.path in present or may_exist(file.path)):
                self.retire(file)
        for source in sources:  # first, since a session's lines can be in another profile's log
            self.attempt(partial(self.read_logs, source))
        looks: Sequence[Callable[[], tuple[Marks, float]]] = [source.look for source in sources]
        if len(sources) > 1 and sum(file.counters for file in self.writer.files.values()) > MANY_COUNTERS:
            looks = side_by_side(looks, at_once=2)
        for source, look in zip(sources, looks):
            self.attempt(partial(self.book_file, source, look, daily))
        self.book_shared()
        for profile in profiles:
            if not is_in_wsl(profile.path):
                self.copy_cron(profile)

    def book_shared(self) -> None:
        for step in self.keeper.shared_in_order():
            self.attempt(step)

    def book_leftovers(self) -> None:
        """A profile that has been renamed or removed will count nothing more."""
        gone = [] if self.failures else [file.id for file in self.writer.files.values() if file.gone]
        for number, as_of in {**dict.fromkeys(gone, time.time()), **self.read}.items():
            self.keeper.recorder.book_leftovers(self.writer.files[number], as_of)
        self.writer.flush()

    def retire(self, file: File) -> None:
        self.keeper.forget_all_but(file, set())
        self.writer.update(file, gone=True, caught_up=False, counters=0, **Marks()._asdict())

    def copy_cron(self, profile: Profile) -> None:
        cron, place = CronFiles(profile.home), text_of(real_path(profile.path))
        stamp = cron.stamp()
        file = self.writer.file_at("", place, profile.name) if stamp else self.writer.find_file("", place)
        if file and stamp != file.cron_stamp:
            keep_jobs(self.ledger, file, cron.jobs())
            keep_executions(self.ledger, file, cron.executions())
            self.cron_problems += cron.problems
            self.writer.update(file, cron_stamp=0 if cron.problems else stamp)
        if file:
            self.homes[file.id] = profile

    def read_logs(self, source: HermesFile) -> None:
        file = self.writer.file_at("", source.place, source.profile.name)
        logs = Logs(source, Bookmark(*json.loads(file.bookmark)))
        self.take_records(logs, file)
        self.writer.update(file, bookmark=json.dumps(logs.bookmark))

    def book_file(self, source: HermesFile, look: Callable[[], tuple[Marks, float]], daily: bool) -> None:
        """Reads only the sessions that have moved, as long as they explain the file's checksum."""
        marks, started = look()
        profile = source.profile
        file = self.writer.file_at("", source.place, profile.name)
        home = file.home if profile.why == NAMED else text_of(profile.home)
        file = self.writer.update(file, profile=profile.name, gone=False, home=home)
        self.keeper.sources[file.id] = source
        logs = Logs(source, Bookmark(*json.loads(file.bookmark)))
        is_due = daily and clock(file.read_whole_at)[:10] != clock(started)[:10]
        whole = not file.caught_up or file.legacy or is_due or marks.went_back_from(file.marks)
        if not whole and marks != file.marks:
            self.book_ids(logs, file, list(source.ids_past(file.marks)))
            held, counters = self.keeper.held_by(file)
            if held != marks.checksum:  # an auxiliary call, or Hermes wrote meanwhile
                self.book_ids(logs, file, list(source.ids_seen_since(file.read_at)))
                held, counters = self.keeper.held_by(file)
                whole = held != marks.checksum and held != source.marks().checksum
        if whole:
            self.finish_whole(file, self.book_ids(logs, file, source.all_ids()), started)
            _, counters = self.keeper.held_by(file)
        if whole or marks != file.marks:
            self.writer.update(file, read_at=started, counters=counters, **marks._asdict())
        self.take_records(logs, file)
        self.writer.update(file, bookmark=json.dumps(logs.bookmark))
        self.read[file.id] = started

    def finish_whole(self, file: File, present: set[int], read_at: float) -> None:
        self.keeper.forget_all_but(file, present)
        self.writer.update(file, caught_up=True, read_whole_at=read_at, legacy=False)
        if file.legacy or self.keeper.has_renewed_routes:
            self.ledger.remember(mend_costs=1, recount=1)
            self.ledger.revise()

    def take_records(self, logs: Logs, file: File) -> None:
        for records in logs.new_records():
            self.keeper.recorder.keep(file, records)

    def book_ids(self, logs: Logs, file: File, ids: list[object]) -> set[int]:
        source = logs.database
        present: set[int] = set()
        with Progress(tr("Reading the sessions of {profile}", profile=file.profile), len(ids)) as progress:
            for batch in batches(ids, SESSIONS_PER_READ):
                sessions = source.read(batch)
                self.take_records(logs, file)  # afterwards, since a call is logged before it is counted
                present.update(self.keeper.book_sessions(source, file, sessions))
                progress.advance(len(batch))
        return present

    def book_export(self, export: Export, fetch_whole: Callable[[str], Export]) -> None:
        """If the changes that a remote sent do not explain its checksum, it is asked for everything."""
        if not Import(self, export).book():
            Import(self, fetch_whole(export.command)).book()


def root_of(path: str) -> str:
    """The Hermes folder of a profile's database, on any system."""
    return re.sub(r"([/\\]profiles[/\\][^/\\]+)?[/\\][^/\\]+$", "", path)


class Import:
    """Books one export. Its source's latest word counts like a local file, and any other only beyond the peak."""

    def __init__(self, collector: Collector, export: Export) -> None:
        self.collector, self.export = collector, export
        self.ledger, self.writer, self.keeper = collector.ledger, collector.writer, collector.keeper
        self.parts = export.parts()
        self.header: Header = next(self.parts)[1]
        self.siblings = [file for file in self.writer.files.values() if file.host == self.header.host]
        self.is_complete = self.is_whole = True

    def book(self) -> bool:
        """Returns whether the ledger now agrees with the source."""
        file, stale = None, False
        present: set[int] = set()
        self.keeper.data_at = self.header.made_at
        for kind, content in self.parts:
            if kind == "profile":
                (file, stale), present = self.start_profile(*content), set()
                self.export.is_skimming = not file
            elif kind == "failure":
                self.collector.failures.append(Failure(EXIT_BAD_HERMES, f"{self.header.host}: {content}"))
            elif kind == "found":
                self.retire_all_but(content)
            elif kind == "cursor" and self.export.command:
                self.keep_cursor(content)
            elif file and kind == "sessions":
                present.update(self.keeper.book_sessions(content, file, content.sessions, stale))
            elif file and kind == "end":
                self.finish_profile(file, stale, present, *content)
            elif file:
                self.keep_evidence(file, stale, kind, content)
        if self.is_whole and not any(file.read_whole_at for file in self.siblings):
            self.take_over()
        return self.is_complete or not self.export.command

    def start_profile(self, name: str, path: str) -> tuple[File | None, bool]:
        """The file to book into, unless there is nothing to book, and whether this export of it is stale."""
        import platform

        header = self.header
        if header.host == platform.node() and self.writer.find_file("", path):
            return None, False
        label = self.siblings[0].profile.rpartition("/")[0] if self.siblings else header.host
        file = self.writer.file_at(header.host, path, f"{label}/{name}")
        clock_was_ahead = file.made_at > time.time() + DAY
        stale = not header.made_at or (header.made_at < file.made_at and not clock_was_ahead)
        if file.gone and file.made_at:  # it was replaced or deleted, and only a later export brings it back
            stale = stale or header.made_at == file.made_at
            if not stale:
                self.take_back(label)
        if file.caught_up and file.checksum == header.crc:
            self.note_as_read(self.writer.update(file, data_at=header.made_at or self.export.saved_at))
            return None, stale
        return self.writer.update(file, remote=header.remote), stale

    def keep_evidence(self, file: File, stale: bool, kind: str, content: Any) -> None:
        if kind == "records":
            self.keeper.recorder.keep(file, content)
        elif kind == "price":
            self.collector.history.sightings(*content)
            self.writer.pricer.tariff.cache_clear()
        elif kind == "jobs" and not stale:
            keep_jobs(self.ledger, file, content)
        elif kind == "executions":
            keep_executions(self.ledger, file, content)

    def finish_profile(self, file: File, stale: bool, present: set[int], whole: bool, checksum: int | None) -> None:
        self.is_whole = self.is_whole and whole
        if not (stale and file.made_at):
            if whole:
                self.collector.finish_whole(file._replace(legacy=file.legacy and not stale), present, time.time())
            held, counters = self.keeper.held_by(file)
            if not whole and (file.legacy or not file.caught_up or checksum not in (None, held)):
                self.is_complete = False
            self.writer.update(
                file, gone=False, counters=counters, checksum=self.header.crc, made_at=self.header.made_at,
                data_at=self.header.made_at or self.export.saved_at, legacy=stale,
            )
        self.note_as_read(self.writer.files[file.id])

    def note_as_read(self, file: File) -> None:
        self.collector.read[file.id] = min(file.data_at, time.time())
        if not self.export.command:
            self.collector.imported.add(file.id)

    def retire_all_but(self, paths: list[str]) -> None:
        """A profile that was deleted or renamed there is no source any more. Another user's Hermes is left alone."""
        roots = set(map(root_of, paths))
        for file in self.siblings:
            is_missing = file.path not in paths and root_of(file.path) in roots
            if is_missing and not file.gone and file.made_at < self.header.made_at:
                self.collector.retire(file)

    def keep_cursor(self, cursor: str) -> None:
        name = f"{digest(self.export.command):x}"
        self.ledger.remember(**{f"cursor {name}": cursor if self.is_complete else ""})
        if self.is_whole:
            self.ledger.remember(**{f"whole {name}": time.time()})

    def take_over(self) -> None:
        """A new host name that brings all the sessions of an earlier one is that machine: a container, for example."""
        imported = [file for file in self.writer.files.values() if file.host and not file.gone]
        hosts = grouped(imported, attrgetter("host"))
        new_files = hosts.pop(self.header.host, [])
        for old_files in hosts.values():
            new_ids, old_ids = listed(file.id for file in new_files), listed(file.id for file in old_files)
            ((count, brought),) = self.ledger.query(
                "SELECT COUNT(*), TOTAL(EXISTS (SELECT 1 FROM holdings WHERE session = old.session"
                f" AND file IN {new_ids})) FROM holdings AS old WHERE file IN {old_ids}"
            )
            if count and brought == count and all(file.made_at <= self.header.made_at for file in old_files):
                self.relabel(self.header.host, old_files[0].profile.rpartition("/")[0])
                for file in old_files:
                    self.ledger.query("DELETE FROM holdings WHERE file = ?", [file.id])
                    self.writer.update(file, gone=True, counters=0, made_at=max(1, file.made_at))

    def take_back(self, label: str) -> None:
        """A host that was replaced exports again, so the one that took its label is a machine of its own."""
        heirs = [
            file for file in self.writer.files.values()
            if file.host not in ("", self.header.host) and not file.gone and file.profile.rpartition("/")[0] == label
        ]
        for host in {file.host for file in heirs}:
            self.relabel(host, label=host)

    def relabel(self, host: str, label: str) -> None:
        for file in list(self.writer.files.values()):
            if file.host == host:
                self.writer.update(file, profile=f"{label}/{file.profile.rpartition('/')[2]}")


# ======================================================================================================= Deliver

OUR_PROVIDER = "app_type = 'hermes' AND provider_id = '_hermes_session'"
OUR_ROWS = f"{OUR_PROVIDER} AND data_source = 'hermes_session'"
# Hermes rows with another data source, in the form that one of CC Switch's indexes answers without a scan.
OTHER_SOURCES = "({})".format(" UNION ALL ".join(
    "SELECT app_type, provider_id, COALESCE(data_source, 'proxy') AS data_source FROM proxy_request_logs"
    f" WHERE app_type = 'hermes' AND COALESCE(data_source, 'proxy') {side} 'hermes_session'" for side in "<>"
))
ID_PREFIX = "hermes_session:"
MOST_TOKENS_IN_A_ROW = 2**32 - 1
DASHBOARD_TOKENS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_creation_tokens")
DASHBOARD_COSTS = tuple(f"{part}_cost_usd" for part in ("input", "output", "cache_read", "cache_creation", "total"))
ROW_CONSTANTS = {
    "app_type": "'hermes'", "provider_id": "'_hermes_session'", "provider_type": "'hermes_session'",
    "data_source": "'hermes_session'", "input_token_semantics": "2", "is_streaming": "1",
}
LOCK_SECONDS = 0.2  # every commit rewrites much of CC Switch's indexes, so shorter writes add up to far more
ROWS_PER_READ, ROWS_PER_WRITE = 20_000, 50
MOST_VALUES_HELD = 200_000  # in memory for one transaction, however fast the machine is
LONG_DELIVERY = 50_000  # entries
STRIPED_TURNS, STRIPE_TOKENS = 4, 256
PLANNED_COST = "input_nano + output_nano + cache_read_nano + cache_write_nano + flat_nano"
SHOWN = ("delivered", "unpriced")  # the states of the plans that have rows; it reads the same in SQL


class Row(NamedTuple):
    """The cells of a dashboard row that vary."""

    request_id: str
    model: str
    session_id: str
    created_at: int
    status_code: int
    latency_ms: int
    first_token_ms: int | None
    error_message: str | None
    input_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cache_creation_tokens: int
    input_cost_usd: str
    output_cost_usd: str
    cache_read_cost_usd: str
    cache_creation_cost_usd: str
    total_cost_usd: str
    cost_multiplier: str

    @property
    def usage(self) -> Usage:
        tokens = self.input_tokens, self.output_tokens, self.cache_read_tokens, self.cache_creation_tokens
        return Usage(1, *tokens, cost_nano=int(self.total_cost_usd.replace(".", "")))

    @property
    def entry(self) -> int:
        return int(self.request_id.split(":")[1])


class DayKey(NamedTuple):
    """What CC Switch rolls rows up under."""

    date: str
    model: str


class Proxy(NamedTuple):
    """Where CC Switch's own proxy listens. It has no port unless it logs."""

    address: str = ""
    port: str = ""

    def serves(self, origin: str, remote: bool) -> bool:
        host, port = address_of(origin)
        if not port or port != self.port:
            return False
        if host in ("localhost", "::1", "0.0.0.0", "::") or re.fullmatch(r"127[.\d]+", host):
            return not remote
        listens_everywhere = self.address in ("0.0.0.0", "::")
        return host in (self.address, "host.docker.internal") or (listens_everywhere and is_private(host))


def counted_elsewhere(route: Route, proxy: Proxy) -> str:
    """Why CC Switch has these calls already, if it does."""
    if any(proxy.serves(origin, route.remote) for origin in (route.origin, *route.other_origins.split())):
        return "proxy"
    return "codex" if route.codex else ""


def pause_after(held: float) -> float:
    """How long to leave the lock free. A waiting SQLite tries again every 25 ms at first, then every 50, then 100."""
    if held < 0.125:
        return 0.03
    return 0.055 if held < 0.225 else 0.105


def next_backup(stem: str, names: list[str], now: float) -> tuple[str, list[str]]:
    """The name of a new dated backup, and those it displaces. A number orders them, since a clock can step back."""
    matches = (re.fullmatch(re.escape(stem) + r"\.\d{8}-\d{6}\.(\d+)\.bak", name) for name in names)
    older = sorted((int(match[1]), match[0]) for match in matches if match)
    stamp, number = time.strftime("%Y%m%d-%H%M%S", time.localtime(now)), older[-1][0] + 1 if older else 1
    return f"{stem}.{stamp}.{number}.bak", [name for _, name in older[:-2]]


class Dashboard(Database):
    """CC Switch's database. Its schema is never changed, and no read or write holds it for long."""

    def __init__(self, path: str, write: bool) -> None:
        self.writing = False
        # Only a connection that may write can roll back the journal of a writer that was killed.
        super().__init__(path, "mode=rw" if write or os.path.exists(path + "-journal") else "mode=ro")
        self.db.text_factory = bytes
        try:
            self.query(f"PRAGMA query_only = {not write}")
            self.query(SMALL_CACHE)
            self.table_names, self.row_columns = self.tables(), self.columns("proxy_request_logs")
            if not self.row_columns >= {"data_source", *Row._fields}:
                raise self.explain(sqlite3.Error(tr("it lacks the request log of CC Switch 3.13 or later")))
        except Failure:
            self.db.close()
            raise
        self.has_rollups = "usage_daily_rollups" in self.table_names
        self.counts: dict[int, int] = {}  # by SQLite's data_version

    def explain(self, error: Exception) -> Failure:
        if (self.writing and "malformed" not in str(error)) or "locked" in str(error):
            remedy = tr("Check the disk's free space and permissions.")
            if "locked" in str(error):
                remedy = tr("CC Switch is busy.")
            return Failure(EXIT_WRITE, tr(
                "Cannot write to {path}: {reason}. {remedy} Nothing is lost: run this again later.",
                path=self.path, reason=error, remedy=remedy,
            ))
        return Failure(EXIT_BAD_DASHBOARD, tr(
            "Cannot use {path} as CC Switch's database: {reason}. Check --cc-switch-db, and that an up-to-date "
            "CC Switch starts.", path=self.path, reason=error,
        ))

    def count(self) -> int:
        """Our rows, rolled up or not. One statement, so that a rollup cannot come between the two."""
        version = self.value("PRAGMA data_version")
        if version not in self.counts:
            rows = f"(SELECT COUNT(*) FROM proxy_request_logs WHERE {OUR_PROVIDER})"
            others = f"(SELECT COUNT(*) FROM {OTHER_SOURCES} WHERE {OUR_PROVIDER})"
            rolled = f"(SELECT TOTAL(request_count) FROM usage_daily_rollups WHERE {OUR_PROVIDER})"
            total = f"{rows} - {others} + {rolled if self.has_rollups else 0}"
            self.counts[version] = self.value(f"SELECT CAST({total} AS INTEGER)") or 0
        return self.counts[version]

    def own_importer(self, thorough: bool = True) -> str:
        """The table that shows that CC Switch imports Hermes by itself, if any does. To be thorough takes a scan."""
        for table in sorted(self.table_names):
            if "hermes" in table:
                return table
            if re.fullmatch(r"agent_session_\w+", table):
                columns = self.columns(table) & {"app_type", "app", "agent", "source", "data_source", "provider_id"}
                if any(self.query(f"SELECT 1 FROM {table} WHERE {name} LIKE '%hermes%' LIMIT 1") for name in columns):
                    return table
        suspects = [f"{OTHER_SOURCES} WHERE data_source != 'proxy'"]
        if thorough:  # by the index of providers, on either side of our own rows
            like_ours = "proxy_request_logs WHERE +app_type = 'hermes' AND data_source = 'hermes_session'"
            suspects += [f"{like_ours} AND provider_id {side} '_hermes_session'" for side in "<>"]
        return "proxy_request_logs" if any(self.query(f"SELECT 1 FROM {rows} LIMIT 1") for rows in suspects) else ""

    @staticmethod
    def usage_sql(requests: str) -> str:
        cost = f"CAST(ROUND(TOTAL(total_cost_usd) * {DOLLAR}) AS INTEGER)"
        return f"IFNULL(CAST({requests} AS INTEGER), 0), {sums('', DASHBOARD_TOKENS)}, 0, IFNULL({cost}, 0)"

    def days(self) -> dict[DayKey, Usage]:
        """Our rolled-up usage."""
        cells = self.usage_sql("TOTAL(request_count)")
        sql = f"SELECT date, model, {cells} FROM usage_daily_rollups WHERE {OUR_PROVIDER} GROUP BY 1, 2"
        found = self.query(sql) if self.has_rollups else []
        return {DayKey(text_of(date), text_of(model)): Usage(*amounts) for date, model, *amounts in found}

    def pages(self, cells: str) -> Iterator[Any]:
        """Selects from our rows, a page at a time."""
        after = -(2**63)
        ends = f"SELECT rowid FROM proxy_request_logs WHERE {OUR_PROVIDER} AND rowid > ? ORDER BY 1 LIMIT 1 OFFSET ?"
        page = f"SELECT {cells} FROM proxy_request_logs WHERE {OUR_ROWS} AND rowid > ? AND rowid <= ?"
        while after < 2**63 - 1:
            found = self.query(ends, (after, ROWS_PER_READ))
            end = found[0][0] if found else 2**63 - 1
            yield from self.query(page, (after, end))
            after = end

    def scan(self, cells: str, take: Callable[[Iterator[Any]], Item]) -> tuple[Item, dict[DayKey, Usage]]:
        """Gives our rows to `take`, again if a rollup came between. Returns its result and the rolled-up days."""
        while True:
            version, days = self.value("PRAGMA data_version"), self.days()
            taken = take(self.pages(cells))
            if self.value("PRAGMA data_version") == version or self.days() == days:
                return taken, days

    def usage(self) -> Usage:
        pages, days = self.scan(self.usage_sql("COUNT(*)"), list)
        return total_of([*map(Usage._make, pages), *days.values()])

    def price_table(self) -> dict[str, tuple[int, ...]]:
        """By ids in lower case."""
        names = [name.replace("_usd", "_per_million") for name in DASHBOARD_COSTS[:4]]
        if not self.columns("model_pricing").issuperset(["model_id", *names]):
            return {}
        rates = ", ".join(f"CAST({name} * {DOLLAR} + 0.5 AS INTEGER)" for name in names)
        possible = " AND ".join(f"{name} + 0 BETWEEN 0 AND {DEAREST_RATE}" for name in names)
        found = self.query(f"SELECT model_id, {rates} FROM model_pricing WHERE {possible} ORDER BY model_id")
        return {text_of(cells[0]).lower(): cells[1:] for cells in found}

    def proxy(self) -> Proxy:
        if not self.columns("proxy_config") >= {"app_type", "listen_address", "listen_port", "enable_logging"}:
            return Proxy()
        sql = "SELECT listen_address, listen_port FROM proxy_config WHERE app_type = 'claude' AND enable_logging"
        found = self.query(sql)
        return next((Proxy(text_of(address).lower().strip("[]"), text_of(port)) for address, port in found), Proxy())

    def back_up(self, dated: bool = False) -> str:
        """Before our first write, once for good; before a purge or reprice, to a dated file, keeping three."""
        folder, stem = os.path.split(self.path + ".hermes-usage-sync")
        name, displaced = next_backup(stem, os.listdir(folder), time.time()) if dated else (f"{stem}.bak", [])
        target, deadline = os.path.join(folder, name), time.monotonic() + 120
        if os.path.exists(target):
            return target

        def pause(status: int, remaining: int, total: int) -> None:
            if time.monotonic() > deadline:  # each write by CC Switch starts the copy again
                raise sqlite3.OperationalError(tr("it stayed locked or kept changing during the backup"))
            time.sleep(pause_after(0) if remaining else 0)

        def fill(_: IO[bytes], name: str) -> None:
            with closing(sqlite3.connect(name)) as copy:
                copy.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
                self.db.backup(copy, pages=4096, progress=pause)

        self.writing = True
        try:
            replace_file(target, fill, os.stat(self.path).st_mode & 0o777)  # it holds API keys
        except sqlite3.Error as error:
            raise self.explain(error) from error
        unfinished = [name for name in os.listdir(folder) if name.startswith(f".{stem}") and name.endswith(".tmp")]
        for name in displaced + unfinished:
            os.remove(os.path.join(folder, name))
        return target

    def write(self, sql: str, parameters: Iterable[Sequence[object]], progress: Progress | None = None) -> int:
        """Runs a statement many times, leaving the lock to CC Switch in between. Returns the rows changed."""
        remaining, size, changed, free_until = iter(parameters), 20, 0, 0.0
        while batch := list(islice(remaining, size)):
            if not free_until:
                self.back_up()
                self.query("PRAGMA cache_size = -16000")  # its indexes are written all over
                self.query("PRAGMA temp_store = MEMORY")  # else each statement's undo log is a file
            self.writing = True
            self.counts.clear()
            time.sleep(max(0, free_until - time.monotonic()))
            self.query("BEGIN IMMEDIATE")
            locked = time.monotonic()
            try:
                count = self.db.executemany(sql, batch).rowcount
            except self.ERRORS as error:
                raise self.explain(error) from error
            worked = time.monotonic() - locked
            self.query("COMMIT")
            held, changed = time.monotonic() - locked, changed + count
            free_until = locked + held + pause_after(held)
            # A slow disk makes every commit slow, however small: that must not shrink the batches to nothing.
            fitting = int(size * LOCK_SECONDS / max(0.001, min(held, 2 * worked)))
            size = max(2, min(fitting, 4 * size, MOST_VALUES_HELD // max(1, len(batch[0]))))
            if progress:
                progress.advance(count)
        return changed

    def insert(self, rows: Iterable[Row], count: int) -> int:
        """The last statement is filled up with repeats, which are ignored."""
        cells = {name: f"column{place}" for place, name in enumerate(Row._fields, 1)}  # as VALUES names them
        cells.update(ROW_CONSTANTS, request_model=cells["model"], pricing_model=cells["model"])
        cells.update(duration_ms=f"NULLIF({cells['latency_ms']}, 0)")
        cells = {name: cell for name, cell in cells.items() if name in self.row_columns}
        size = min(count, ROWS_PER_WRITE)
        source = f"SELECT {', '.join(cells.values())} FROM ({values_for(size, len(Row._fields))})"
        sql = f"INSERT OR IGNORE INTO proxy_request_logs ({', '.join(cells)}) {source}"
        parameters = (tuple(chain(*group, *group[-1:] * (size - len(group)))) for group in batches(rows, size))
        with Progress(tr("Writing rows to the dashboard"), count) as progress:
            return self.write(sql, parameters, progress)

    def set_costs(self, rows: Iterable[Row], count: int, days: dict[DayKey, Usage]) -> None:
        names = (*DASHBOARD_COSTS, "cost_multiplier")
        sql = f"UPDATE proxy_request_logs SET {', '.join(f'{name} = ?' for name in names)} WHERE request_id = ?"
        with Progress(tr("Repricing rows"), count) as progress:
            self.write(sql, map(attrgetter(*names, "request_id"), rows), progress)
        # A day and model can have two sums, if CC Switch was upgraded that day. Each gets its share.
        cost = "printf('%.9f', ? * (1.0 * request_count / ?))"
        sql = f"UPDATE usage_daily_rollups SET total_cost_usd = {cost} WHERE {OUR_PROVIDER} AND date = ? AND model = ?"
        self.write(sql, [(usage.cost_nano / DOLLAR, usage.calls, *key) for key, usage in days.items()])

    def delete_ours(self) -> None:
        """The newest first and the rollups last: cut short, it leaves what a restore would, which a sync refills."""
        newest = f"SELECT rowid FROM proxy_request_logs WHERE {OUR_ROWS} ORDER BY rowid DESC LIMIT {ROWS_PER_WRITE}"
        count = self.value(f"SELECT COUNT(*) FROM proxy_request_logs WHERE {OUR_PROVIDER}")
        with Progress(tr("Removing rows"), count) as progress:
            statements = [() for _ in range(0, count, ROWS_PER_WRITE)]
            self.write(f"DELETE FROM proxy_request_logs WHERE rowid IN ({newest})", statements, progress)
        if self.days():
            self.write(f"DELETE FROM usage_daily_rollups WHERE {OUR_PROVIDER}", [()])

    def set_provider(self, present: bool, dry_run: bool) -> bool:
        """Adds or removes the card that names our provider. Returns whether that is a change."""
        ours = "FROM providers WHERE id = '_hermes_session' AND app_type = 'hermes'"
        if bool(self.query(f"SELECT 1 {ours}")) == present:
            return False
        # Without this meta, CC Switch would write the provider into Hermes' config.yaml.
        card = """INSERT OR IGNORE INTO providers (id, app_type, name, settings_config, meta)
            VALUES ('_hermes_session', 'hermes', 'Hermes Agent', '{}', '{"liveConfigManaged":false}')"""
        return dry_run or bool(self.write(card if present else f"DELETE {ours}", [()]))


class QuickLook(Dashboard):
    LOCK_WAIT = 0.3  # the ledger's copy of the price table serves while CC Switch is busy


# ------------------------------------------------------------------------------------------------------------ Plans


class Plan(NamedTuple):
    """An entry that is withheld has no rows, nor has one whose usage is in the rows of a later one, its carrier."""

    entry: int
    turn: int  # rows are delivered turn by turn: one for each sync, or several for a long one
    state: str
    carrier: int
    status_code: int = 0
    row_count: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    input_nano: int = 0
    output_nano: int = 0
    cache_read_nano: int = 0
    cache_write_nano: int = 0
    flat_nano: int = 0

    @property
    def tokens(self) -> tuple[int, ...]:
        return self[6:10]

    @property
    def costs(self) -> tuple[int, ...]:
        return self[10:]


def plans_for(entries: list[Entry], prices: list[Price], rows: int, turn: int, status_code: int) -> list[Plan]:
    """For entries that go out together, in at least `rows` rows. The last one carries them."""
    *carried, carrier = entries
    tokens, price = carrier.usage.tokens, prices[-1]
    if carried:
        tokens = total_of([entry.usage for entry in entries]).tokens
        parts = tuple(map(sum, zip(*(each.parts for each in prices))))
        price = Price(price.source, parts, sum(each.flat for each in prices))
    # CC Switch prices a row of cost 0 by itself, unless the row says that it is a true 0.
    state = "unpriced" if price.source == "unpriced" and any(tokens) and not price.cost else "delivered"
    rows = max(rows, -(-max(tokens) // MOST_TOKENS_IN_A_ROW), min(1, price.flat))
    plan = Plan._make((carrier.id, turn, state, carrier.id, status_code, rows, *tokens, *price.parts, price.flat))
    return [Plan(entry.id, turn, state, carrier.id) for entry in carried] + [plan]


def stripe_of(usage: Usage) -> int:
    """CC Switch has an index by input tokens, and a commit of rows in order of time rewrites most of its pages.

    So a long delivery goes in several turns, each with the rows of some stripes of that index.
    """
    return usage.input_tokens // (usage.calls or 1) // STRIPE_TOKENS


@lru_cache(maxsize=4096)
def dollars(nano: int) -> str:
    """Fixed-point text, as CC Switch stores it."""
    return "%d.%09d" % divmod(nano, DOLLAR) if nano else "0"  # noqa: UP031


def row_ids(entry: Entry, count: int) -> list[str]:
    """Each ends in its counter's state after that row, so that a lost ledger can tell how far it had delivered."""
    if entry.counter is None:  # booked by release 2.0.0
        return [f"{ID_PREFIX}{entry.id:010}:{entry.growth:016x}:{call}" for call in range(1, count + 1)]
    stem = f"{ID_PREFIX}{entry.id:010}:{entry.counter:x}:{int(entry.last_at):x}:"
    if count == 1 or not entry.counter:
        return [f"{stem}{entry.reached or entry.growth}"] * count
    before = state_in(entry.reached).beyond(entry.usage)
    columns = [accumulate(share(amount, count), initial=start) for start, amount in zip(before, entry.usage)]
    return [f"{stem}{state_text(state)}:{call}" for call, state in enumerate(zip(*columns)) if call]


def rows_of(plan: Plan, entry: Entry, model: str, session: str) -> Iterator[Row]:
    """Its calls share its tokens, its cost and its span of time evenly."""
    count, first, last = plan.row_count, int(entry.first_at), int(entry.last_at)
    latency_ms, first_token_ms = 0, None
    if entry.latency_ms is not None and plan.tokens == entry.usage.tokens:
        latency_ms, first_token_ms = entry.latency_ms, entry.first_token_ms
    whole = plan.tokens + plan.costs
    shares = zip(*[share(amount, count) for amount in whole]) if count > 1 else [whole]
    for later, request_id, amounts in zip(range(count - 1, -1, -1), row_ids(entry, count), shares):
        fresh, output, read, written, fresh_cost, output_cost, read_cost, write_cost, flat_cost = amounts
        cost = fresh_cost + output_cost + read_cost + write_cost + flat_cost
        at = last - (last - first) * later // (count - 1) if later else last
        yield Row(
            request_id, model, session, at, plan.status_code, latency_ms, first_token_ms, entry.error,
            fresh, output, read, written,
            dollars(fresh_cost), dollars(output_cost), dollars(read_cost), dollars(write_cost), dollars(cost),
            "1.0" if cost or plan.state == "unpriced" else "0",
        )


class Planner:
    """Decides how each entry is delivered, and keeps the sums that the dashboard is compared with."""

    def __init__(self, ledger: Ledger, dashboard: Dashboard, pricer: Pricer) -> None:
        self.ledger, self.dashboard, self.pricer, self.routes = ledger, dashboard, pricer, ledger.routes()
        if ledger.setting("recount"):
            self.recount()

    def inherited(self) -> Usage:
        return total_of([Usage(*cells) for cells in self.ledger.query("SELECT * FROM inherited")])

    def expected_count(self) -> int:
        return self.inherited().calls + int(self.ledger.value("SELECT TOTAL(row_count) FROM totals"))

    def expected(self) -> Usage:
        cells = sums("", ("row_count", *TOKEN_COLUMNS, "0", "planned_nano"))
        (planned,) = self.ledger.query(f"SELECT {cells} FROM totals WHERE state IN {SHOWN}")
        return self.inherited().plus(Usage(*planned))

    def usage_by_state(self) -> dict[str, Usage]:
        found = self.ledger.query(f"SELECT state, {sums()} FROM totals GROUP BY 1")
        return {state: Usage(*amounts) for state, *amounts in found}

    def unpriced_models(self) -> list[str]:
        found = self.ledger.query("SELECT route FROM totals WHERE state = 'unpriced'")
        routes = [self.routes[route] for (route,) in found]
        return sorted({route.model for route in routes if not self.pricer.rates(route, time.time())})

    def add_to_totals(self, where: str) -> None:
        new = (
            f"SELECT route, state, {sums('', ['row_count', PLANNED_COST])}, {sums('entries.')},"
            f" TOTAL(status NOT NULL AND row_count) FROM plans JOIN entries ON id = entry WHERE {where} GROUP BY 1, 2"
        )
        amounts = sums("", ["row_count", "planned_nano", *Usage._fields, "failures"])
        both = f"SELECT * FROM totals UNION ALL {new}"
        self.ledger.query(f"REPLACE INTO totals SELECT route, state, {amounts} FROM ({both}) GROUP BY 1, 2")

    def recount(self) -> None:
        self.ledger.query("DELETE FROM totals")
        self.add_to_totals("state != 'cleared'")
        self.ledger.remember(recount=None)

    def release(self, *states: str) -> None:
        """Has these plans made anew. A cleared plan remembers only that CC Switch did not count the calls itself."""
        marks = placeholders(len(states))
        self.ledger.query(f"UPDATE plans SET state = 'cleared', row_count = 0 WHERE state IN ({marks})", states)
        self.ledger.query(f"DELETE FROM totals WHERE state IN ({marks})", states)
        self.ledger.remember(planned_through=0)

    def clear(self) -> None:
        """After a purge, nothing is on the dashboard."""
        self.release(*SHOWN, "excluded", "inherited")
        for table in ("inherited", "adopted_counters", "adopted_records", "adopted_sessions", "planned_prices"):
            self.ledger.query(f"DELETE FROM {table}")
        self.ledger.remember(adopted_until=None)

    def leave_out(self, files: list[int]) -> None:
        """A view books every profile, but a sync with --hermes-db must not deliver the others."""
        if set(files) != self.left_out():
            if "unselected" in self.usage_by_state():
                self.ledger.query("DELETE FROM plans WHERE state = 'unselected'")
                self.release("unselected")
            self.ledger.remember(unselected_files=" ".join(map(str, files)))

    def left_out(self) -> set[int]:
        return set(map(int, self.ledger.setting("unselected_files", "").split()))

    def unplanned(self, rest: str = "ORDER BY entries.id") -> Iterator[tuple[Entry, str]]:
        """The entries without a plan, each with why CC Switch has its calls already, if it does."""
        self.routes, proxy = self.ledger.routes(), self.dashboard.proxy()  # a view may have booked since we last looked
        elsewhere = {number: counted_elsewhere(route, proxy) for number, route in self.routes.items()}
        for cells in self.ledger.stream(
            "SELECT entries.*, state FROM entries LEFT JOIN plans ON entry = id"
            f" WHERE id > ? AND (state IS NULL OR state = 'cleared') {rest}",
            [self.ledger.setting("planned_through", 0)],
        ):
            entry = entry_in(cells[:-1])
            yield entry, "" if cells[-1] else elsewhere[entry.route]

    def next_turn(self) -> int:
        return int(self.ledger.setting("turn", 0)) + 1

    def withholder(self) -> Callable[[Entry], str]:
        """A function that tells by which of the user's choices an entry stays off the dashboard, if by any."""
        excluded, left_out = self.ledger.setting("excluded_providers", "").split("\n"), self.left_out()
        until, last_entry = self.ledger.setting("baseline_until", 0), self.ledger.setting("baseline_entry", 0)

        def why(entry: Entry) -> str:
            if entry.first_at < until and (entry.id <= last_entry or entry.found_by != "sync"):
                return "baseline"
            if entry.file in left_out:
                return "unselected"
            provider = self.routes[entry.route].provider.lower()
            return "excluded" if provider and provider in excluded else ""

        return why

    def new_plans(self, turn: int, turns: int) -> Iterator[Plan]:
        status_code, why = self.ledger.setting("status_code", 200), self.withholder()
        per_call = self.ledger.setting("rows", "call") == "call"
        for _, together in groupby(self.unplanned(), lambda pair: pair[0].id if per_call else pair[0].growth):
            going = []
            for entry, elsewhere in together:
                if reason := elsewhere or why(entry):
                    yield Plan(entry.id, turn, reason, entry.id)
                elif entry.status is not None:  # CC Switch takes any 2xx for a success
                    status = entry.status if entry.status >= 300 else 0
                    yield Plan(entry.id, turn, "delivered", entry.id, status, row_count=int(per_call))
                else:
                    going.append(entry)
            if going:
                calls = sum(entry.usage.calls for entry in going)
                rows = calls if per_call else min(1, calls)
                its_turn = turn + stripe_of(going[-1].usage) % turns
                yield from plans_for(going, self.prices(going), rows, its_turn, status_code)

    def prices(self, entries: list[Entry]) -> list[Price]:
        return [self.pricer.price(self.routes[e.route], e.usage, e.first_at, bool(e.late_bill)) for e in entries]

    def plan(self) -> str:
        """Plans every entry that has no plan. Returns the SQL condition that picks the new plans."""
        ledger, turn = self.ledger, self.next_turn()
        after, last = ledger.setting("planned_through", 0), ledger.last_id("entries")
        if after == last:
            return "0"
        turns = STRIPED_TURNS if last - after > LONG_DELIVERY else 1
        ledger.insert("plans", self.new_plans(turn, turns))
        ledger.remember(planned_through=last, turn=turn + turns - 1)
        new = f"entry > {after} AND turn >= {turn}"
        self.add_to_totals(new)
        planned_at = dict(ledger.query("SELECT * FROM planned_prices"))
        for (route,) in ledger.query("SELECT DISTINCT route FROM entries WHERE id > ?", [after]):
            fingerprint = self.pricer.fingerprint(self.routes[route])
            if planned_at.get(route) != fingerprint:  # 0 says that its plans are at several prices
                ledger.insert("planned_prices", [(route, 0 if route in planned_at else fingerprint)])
        return new

    def plans_at_todays_prices(self, where: str) -> Iterator[Plan]:
        """Replacements for the plans with rows whose cost would now be another."""
        found = self.ledger.stream(
            "SELECT plans.*, entries.* FROM plans JOIN entries ON id = entry"
            f" WHERE state IN {SHOWN} AND status IS NULL AND {where} ORDER BY entry"
        )
        size = len(Plan._fields)
        pairs = ((Plan._make(cells[:size]), entry_in(cells[size:])) for cells in found)
        for _, together in groupby(pairs, lambda pair: pair[0].carrier):
            old_plans, entries = map(list, zip(*together))
            old = old_plans[-1]
            plans = plans_for(entries, self.prices(entries), old.row_count, old.turn, old.status_code)
            if old.row_count and (sum(plans[-1].costs), plans[-1].state) != (sum(old.costs), old.state):
                yield from plans

    def has_outdated_prices(self) -> bool:
        """Only the routes whose prices have changed since they were planned need a look."""
        planned_at = dict(self.ledger.query("SELECT * FROM planned_prices"))
        changed = [
            route for (route,) in self.ledger.query(f"SELECT route FROM totals WHERE state IN {SHOWN}")
            if planned_at.get(route) != self.pricer.fingerprint(self.routes[route])
        ]
        return bool(changed) and any(self.plans_at_todays_prices(f"route IN {listed(changed)}"))

    def reprice(self, since: float) -> str:
        """Gives the plans that have rows today's prices. Returns the SQL condition that picks them."""
        recent = f"carrier IN (SELECT id FROM entries WHERE last_at >= {since})" if since else "1"
        self.ledger.insert("plans", self.plans_at_todays_prices(recent))
        self.recount()
        fingerprints = [(its, 0 if since else self.pricer.fingerprint(route)) for its, route in self.routes.items()]
        self.ledger.insert("planned_prices", fingerprints)
        return recent

    def rows(self, where: str) -> Iterator[Row]:
        """The rows of the plans that meet an SQL condition, in the order of their delivery."""
        size = len(Plan._fields)
        for cells in self.ledger.stream(
            "SELECT plans.*, entries.*, name FROM plans JOIN entries ON entries.id = entry"
            f" JOIN sessions ON sessions.id = session WHERE row_count > 0 AND {where} ORDER BY turn, first_at, entry"
        ):
            entry = entry_in(cells[size:-1])
            yield from rows_of(Plan._make(cells[:size]), entry, self.routes[entry.route].model, cells[-1])


# --------------------------------------------------------------------------------- The dashboard beside the plans


def start_of_run(rows: Callable[[], Iterator[Sequence[int]]], need: Usage) -> int | None:
    """Where consecutive rows have exactly this count and these tokens: the last (a restore), or else the first."""
    ahead, behind, wanted = rows(), rows(), list(need.tokens)
    tokens, first_match, start = [0, 0, 0, 0], None, 0
    for count, row in enumerate(ahead, 1):
        tokens = list(map(add, tokens, row))
        if count > need.calls:
            tokens, start = list(map(sub, tokens, next(behind))), start + 1
        if tokens == wanted and count >= need.calls and first_match is None:
            first_match = start
    return start if tokens == wanted and first_match is not None else first_match


class Comparison:
    """Planned rows beside the dashboard's, in temporary tables: there can be millions. A row is known by a hash."""

    TOKENS = ", ".join(DASHBOARD_TOKENS)
    ROW_USAGE = sums("", ("1", *DASHBOARD_TOKENS, "0", "cost"))

    def __init__(self, planner: Planner, where: str = "1") -> None:
        self.planner, self.ledger, self.where = planner, planner.ledger, where
        cells = f"request_id, ROUND(total_cost_usd * {DOLLAR}), cost_multiplier * 1 = 0"
        _, self.days = planner.dashboard.scan(cells, self.load_shown)
        self.ledger.query("DROP TABLE IF EXISTS temp.planned")
        self.ledger.query(
            f"CREATE TEMP TABLE planned (id, entry, date, model, at, {self.TOKENS}, cost, free, verdict)"
        )
        date_of = lru_cache(maxsize=None)(lambda quarter: clock(quarter * QUARTER_HOUR)[:10])
        self.ledger.insert("temp.planned", (
            (hash(row.request_id), row.entry, date_of(row.created_at // QUARTER_HOUR), row.model, row.created_at,
             *row.usage.tokens, row.usage.cost_nano, row.cost_multiplier == "0", "absent")
            for row in planner.rows(where)
        ))
        self.ledger.query(
            "UPDATE planned SET verdict = IFNULL((SELECT CASE WHEN cost = planned.cost AND free = planned.free"
            " THEN 'right' ELSE 'stale' END FROM shown WHERE id = planned.id), 'absent')"
        )
        self.ledger.query("DELETE FROM planned WHERE verdict = 'right'")
        self.ledger.query("CREATE INDEX temp.planned_by_day ON planned (date, model)")

    def load_shown(self, rows: Iterator[Any]) -> None:
        self.ledger.query("DROP TABLE IF EXISTS temp.shown")
        self.ledger.query("CREATE TEMP TABLE shown (id INTEGER PRIMARY KEY, cost, free)")
        self.ledger.insert("temp.shown", ((hash(text_of(request_id)), cost, free) for request_id, cost, free in rows))

    def usage_of(self, verdict: str) -> Usage:
        return Usage(*self.ledger.query(f"SELECT {self.ROW_USAGE} FROM planned WHERE verdict = ?", [verdict])[0])

    def absent_by_day(self) -> dict[DayKey, Usage]:
        sql = f"SELECT date, model, {self.ROW_USAGE} FROM planned WHERE verdict = 'absent' GROUP BY 1, 2"
        found = self.ledger.query(sql)
        return {DayKey(date, model): Usage(*amounts) for date, model, *amounts in found}

    def rows(self, verdict: str) -> Iterator[Row]:
        self.ledger.query("CREATE INDEX IF NOT EXISTS temp.planned_by_id ON planned (id) WHERE verdict != 'absent'")
        sql = "SELECT 1 FROM planned WHERE id = ? AND verdict = ? AND verdict != 'absent'"
        for row in self.planner.rows(f"entry IN (SELECT entry FROM planned WHERE verdict = '{verdict}')"):
            if self.ledger.query(sql, (hash(row.request_id), verdict)):
                yield row

    def mark_run(self, need: Usage, where: str = "1", values: Sequence[object] = (), order: str = "rowid") -> None:
        """Takes consecutive absent rows for lost, if some make up `need`."""
        rows = f"FROM planned WHERE verdict = 'absent' AND {where} ORDER BY {order}"
        if need.calls > 0:
            start = start_of_run(lambda: self.ledger.stream(f"SELECT {self.TOKENS} {rows}", values), need)
            if start is not None:
                run = f"SELECT rowid {rows} LIMIT {need.calls} OFFSET {start}"
                self.ledger.query(f"UPDATE planned SET verdict = 'lost' WHERE rowid IN ({run})", values)

    def guess_by_day(self, need: Usage) -> None:
        for key, usage in self.absent_by_day().items():
            self.mark_run(usage.minus(self.days.get(key, NOTHING)), "date = ? AND model = ?", key)

    def guess_late_and_run(self, need: Usage, order: str) -> None:
        """Days do not match after a change of time zone, or where inherited rows are in the same sums."""
        last_day = max((key.date for key in self.days), default="")
        self.ledger.query("UPDATE planned SET verdict = 'lost' WHERE verdict = 'absent' AND date > ?", [last_day])
        self.mark_run(need.minus(self.usage_of("lost")), order=order)

    def find_lost(self, need: Usage) -> bool:
        """Tells which absent rows were lost and not rolled up. They must make up `need` exactly."""
        after_restore = partial(self.guess_late_and_run, order="rowid")
        after_lost_rollups = partial(self.guess_late_and_run, order="at, rowid")
        guesses: list[Callable[[Usage], None]] = [self.guess_by_day, after_restore, after_lost_rollups, self.mark_run]
        for guess in guesses:
            guess(need)
            if self.usage_of("lost").calls_and_tokens == need.calls_and_tokens:
                return True
            self.ledger.query("UPDATE planned SET verdict = 'absent' WHERE verdict = 'lost'")
        return False

    def change_of_stale_rows(self) -> int:
        return int(self.ledger.value("SELECT TOTAL(planned.cost - shown.cost) FROM planned JOIN shown USING (id)"))


def ways_out() -> str:
    return "\n".join([
        tr("There are two ways out; add --dry-run to see what either would do."),
        tr("--adopt keeps the dashboard as it is, and adds the calls that it lacks."),
        tr("--purge removes its Hermes rows, and the next sync rebuilds them from the ledger and Hermes. It refuses "
           "if that would lose what neither has any more."),
    ])


def refuse_own_importer(dashboard: Dashboard, thorough: bool) -> None:
    if table := dashboard.own_importer(thorough):
        raise Failure(
            EXIT_ATTENTION,
            tr("Stopped, because every call would be counted twice."),
            tr("This CC Switch imports Hermes' usage by itself, into its table {table}.", table=table),
            tr("Remove the schedule with `{installer} uninstall`. If older usage now shows twice, --purge --yes "
               "removes our share.", installer=command_for("hermes-usage-install")),
        )


def has_strangers(planner: Planner) -> bool:
    """Whether the dashboard has rows of a session that the ledger has never seen."""
    names = filter(None, (text_of(name) for (name,) in planner.dashboard.pages("DISTINCT session_id")))
    return any(not planner.ledger.query("SELECT 1 FROM sessions WHERE name = ?", [name]) for name in names)


def missing_rows(planner: Planner) -> Comparison | None:
    """The planned rows that the dashboard lacks, as `lost`. Raises if it has more than we gave it, or if in doubt."""
    ledger, shown, expected = planner.ledger, planner.dashboard.count(), planner.expected_count()
    is_idle = shown == expected and ledger.setting("planned_through", 0) == ledger.last_id("entries")
    refuse_own_importer(planner.dashboard, thorough=not (is_idle and ledger.save))
    if shown == expected:
        return None
    danger = tr("Stopped, because a sync could count calls twice.")
    finding = tr(
        "The dashboard has {shown} Hermes requests, and the ledger {path} expects {expected}.",
        shown=f"{shown:,}", path=ledger.path, expected=f"{expected:,}",
    )
    if shown > expected:
        causes = [tr("The ledger is new, lost or out of date, or another tool writes such rows too (stop it first).")]
        if has_strangers(planner):
            causes.append(tr(
                "Some are of sessions that are unknown here. If a second computer shares CC Switch's folder, sync on "
                "one only: run --export on the other, and --import its file."
            ))
        raise Failure(EXIT_WOULD_DOUBLE, danger, finding, *causes, ways_out())
    comparison = Comparison(planner)
    if not comparison.find_lost(planner.expected().minus(planner.dashboard.usage())):
        raise Failure(EXIT_ATTENTION, danger, finding, tr("Which ones are gone cannot be told."), ways_out())
    return comparison


# ========================================================================================================= Adopt
# Without its ledger, a sync learns from the dashboard what was delivered: a counter's state from the id of its latest
# row, a record from its own row, a session's sums from rows whose ids do not tell, and only for rows without a session
# a moment, the horizon.

STATE_IN_ID = ID_PREFIX + r"\d+:([0-9a-f]{1,16}):[0-9a-f]+:((?:[0-9a-f]{1,15}\.){6}[0-9a-f]{1,15})?"


class DeliveredCounter(NamedTuple):
    at: int  # of its latest row
    reached: Usage
    usage: Usage  # of its rows that are left


class DeliveredRecord(NamedTuple):
    rowid: int
    at: int
    prompt_tokens: int
    output_tokens: int
    counter: int  # 0 if Hermes had not counted it


class DeliveredSession(NamedTuple):
    """What the dashboard holds for one session and model."""

    newest: int = 0  # of the rows without a record
    usage: Usage = NOTHING  # of the rows whose ids do not tell their counter


class Delivered(NamedTuple):
    """What the dashboard tells about the entries of one session and model."""

    counters: dict[int, DeliveredCounter]  # of the session's entries
    strays: list[DeliveredCounter]  # of no entry: a session that is moved or recovered can get other counters
    session: DeliveredSession
    shown: set[int]  # the entries with a call that has a row of its own
    horizon: float


def rows_of_records(entries: list[Entry], rows: list[DeliveredRecord]) -> dict[int, DeliveredRecord]:
    """The row that shows each recorded entry, if any. Where Hermes has lost a call, its log's zone can be in doubt.

    A row goes first to an entry of its own counter, or an uncounted call could take that of a like one beside it.
    """
    left = grouped(rows, attrgetter("prompt_tokens", "output_tokens"))
    found: dict[int, DeliveredRecord] = {}
    recorded = [entry for entry in entries if entry.latency_ms is not None or entry.status is not None]
    for tolerance, any_counter in ((0, False), (0, True), (1, False), (1, True)):
        for entry in [entry for entry in recorded if entry.id not in found]:
            alike = left.get((entry.usage.prompt_tokens, entry.usage.output_tokens), [])
            widest = WIDEST_ZONES if tolerance and not entry.counter else tolerance
            for row in alike:
                gap = abs(row.at - int(entry.first_at))
                is_in_time = gap <= widest and (gap + tolerance) % QUARTER_HOUR <= 2 * tolerance
                if is_in_time and (any_counter or row.counter == entry.counter):
                    found[entry.id] = row
                    alike.remove(row)
                    break
    return found


def may_hold(entry: Entry, task: str, uncounted: list[int]) -> bool:
    """Whether Hermes may since have counted a call that went out by itself at one of these times, and lost its line."""
    if entry.latency_ms is not None or entry.status is not None:
        return False
    start = 0 if task == REVIEW else entry.first_at - 1
    return bisect_left(uncounted, start) < bisect_right(uncounted, entry.last_at)


def refitted(entries: list[Entry], usage: Usage) -> list[Entry]:
    """The same calls with other sums. Recorded calls keep their own where the others can make up the difference."""

    def fitted(amount_in: Callable[[Usage], int]) -> list[int]:
        amount, amounts = amount_in(usage), [amount_in(entry.usage) for entry in entries]
        fixed = [0 if entry.latency_ms is None else its for entry, its in zip(entries, amounts)]
        weights = [entry.usage.calls or 1 if entry.latency_ms is None else 0 for entry in entries]
        if amount == sum(amounts):
            return amounts
        if any(weights) and amount >= sum(fixed):
            return list(map(add, fixed, apportion(amount - sum(fixed), weights)))
        return apportion(amount, amounts)

    columns = {name: fitted(attrgetter(name)) for name in Usage._fields[2:]}
    uncached = fitted(lambda its: its.input_tokens + its.cache_write_tokens)  # a log may tell only their sum
    if any(map(lt, uncached, columns["cache_write_tokens"])):
        columns["cache_write_tokens"] = apportion(usage.cache_write_tokens, uncached)
    fresh = map(sub, uncached, columns["cache_write_tokens"])
    return [
        entry._replace(usage=Usage(entry.usage.calls, *amounts))
        for entry, amounts in zip(entries, zip(fresh, *columns.values()))
    ]


def cut(entries: list[Entry], due: Usage) -> tuple[list[Entry], list[Entry]]:
    """Entries as those that were delivered and the last ones, which hold what is `due`. A part cut off has the id 0."""
    total = total_of([entry.usage for entry in entries])
    # Where a log does not tell cache writes from fresh input, the two may have been divided in another way.
    moved = max(0, due.cache_write_tokens - total.cache_write_tokens) - max(0, due.input_tokens - total.input_tokens)
    due = due.plus(Usage(input_tokens=moved, cache_write_tokens=-moved)).lower(total)
    if not any(due.tokens):
        return entries, []
    if due.tokens == total.tokens:
        return [], entries
    early, calls = list(entries), max(1, due.calls)
    late: list[Entry] = []
    while len(early) > 1 and 0 < calls >= early[-1].usage.calls:
        late.insert(0, early.pop())
        calls -= late[0].usage.calls
    if calls:
        both = early.pop()
        calls = min(calls, both.usage.calls)
        moment = both.last_at - (both.last_at - both.first_at) * max(0, calls - 1) / max(1, both.usage.calls - 1)
        early.append(both._replace(id=0, last_at=moment, usage=Usage(both.usage.calls - calls), latency_ms=None))
        late.insert(0, both._replace(first_at=moment, usage=Usage(calls)))
    return refitted(early, total.minus(due)), with_states(refitted(late, due))


def with_states(entries: list[Entry]) -> list[Entry]:
    """Works each counter's states back from its last."""
    states: dict[int | None, Usage] = {}
    restated = []
    for entry in reversed(entries):
        state = states.get(entry.counter) or state_in(entry.reached)
        restated.append(entry._replace(reached=state_text(state)) if entry.counter else entry)
        states[entry.counter] = state.beyond(entry.usage)
    return restated[::-1]


def due_of_counter(entries: list[Entry], counter: DeliveredCounter, delivered: Delivered) -> Usage:
    """After a restore, a copy or a move the states cannot be compared. Then what is later than the rows is due."""
    reached, last_stray = state_in(entries[-1].reached), max((stray.at for stray in delivered.strays), default=0)
    due = reached.beyond(counter.reached)
    unshown = list(takewhile(lambda e: e.id not in delivered.shown and int(e.last_at) > last_stray, reversed(entries)))
    later = [entry for entry in unshown if int(entry.first_at) > max(counter.at, last_stray)]
    sure = total_of([entry.usage for entry in later if entry.latency_ms is not None])
    is_enough = due.calls > sure.calls or as_logged(due) == as_logged(sure)
    is_possible = due.calls <= sum(entry.usage.calls for entry in unshown)
    if is_enough and is_possible and not reached.falls_short_of(counter.reached):
        return due
    return total_of([entry.usage for entry in later])


def due_of_session(entries: list[Entry], delivered: DeliveredSession) -> Usage:
    """Another tool's row can stand for several calls, so their number is judged by time, or else by tokens."""
    total = total_of([entry.usage for entry in entries])
    due = total.beyond(delivered.usage)
    later = sum(entry.usage.calls for entry in entries if int(entry.last_at) > delivered.newest)
    by_tokens = round(total.calls * sum(due.tokens) / max(1, sum(total.tokens)))
    reasoning = due.reasoning_tokens * due.output_tokens // max(1, total.output_tokens)  # rows do not have it
    return due._replace(calls=min(due.calls, later or by_tokens), reasoning_tokens=reasoning)


def judge_unmarked(entries: list[Entry], delivered: Delivered, tokens_taken: int) -> tuple[list[Entry], list[Entry]]:
    """For entries whose counter no row names. Other entries account for `tokens_taken` of the session's rows."""
    first_at, (newest, usage) = min(entry.first_at for entry in entries), delivered.session
    tokens = sum(usage.tokens)
    usage = Usage(*(amount * max(0, tokens - tokens_taken) // max(1, tokens) for amount in usage))
    strays = [stray for stray in delivered.strays if stray.at >= int(first_at)]
    last_stray = max((stray.at for stray in strays), default=0)
    newest, usage = max(newest, last_stray), total_of([usage, *(stray.usage for stray in strays)])
    if any(usage.tokens) and first_at >= delivered.horizon:
        later = total_of([entry.usage for entry in entries if int(entry.last_at) > last_stray])
        return cut(entries, due_of_session(entries, DeliveredSession(newest, usage)).lower(later))
    until = max(delivered.horizon, newest + 1) if any(usage.tokens) else delivered.horizon
    late = [entry for entry in entries if entry.first_at >= until and entry.id not in delivered.shown]
    return [entry for entry in entries if entry.first_at < until or entry.id in delivered.shown], late


def is_inherited(entry: Entry, delivered: Delivered) -> bool:
    """For an entry from the log alone. A call may have been delivered without its record while Hermes counted it."""
    may_be_unrecorded = entry.status is None and entry.first_at < delivered.session.newest + 1
    return entry.id in delivered.shown or entry.first_at < delivered.horizon or may_be_unrecorded


def judge(entries: list[Entry], delivered: Delivered) -> tuple[list[Entry], list[Entry]]:
    """One session's entries for one model, in order of time, as those that the dashboard has and those it lacks."""
    inherited: list[Entry] = []
    due: list[Entry] = []
    unmarked: list[Entry] = []
    tokens_taken, by_counter = 0, grouped(entries, attrgetter("counter"))
    last_row = max((delivered.counters[key].at for key in by_counter if key in delivered.counters), default=0)
    for key, its_entries in by_counter.items():
        counter = delivered.counters.get(key)
        is_older = its_entries[-1].last_at < last_row  # then the sync that made that row had seen all of it
        if key == 0:
            for entry in its_entries:
                (inherited if is_inherited(entry, delivered) else due).append(entry)
        elif counter or is_older:
            its_due = due_of_counter(its_entries, counter, delivered) if counter and not is_older else NOTHING
            early, late = cut(its_entries, its_due)
            in_own_rows = sum(counter.usage.tokens) if counter else 0
            tokens_taken += max(0, sum(sum(entry.usage.tokens) for entry in early) - in_own_rows)
            inherited, due = inherited + early, due + late
        else:
            unmarked += its_entries
    if not unmarked:
        return inherited, due
    early, late = judge_unmarked(sorted(unmarked, key=attrgetter("last_at")), delivered, tokens_taken)
    return inherited + early, due + late


class Adoption:
    """Keeps what the dashboard showed when it was adopted, and withholds the entries that this covers."""

    def __init__(self, planner: Planner) -> None:
        self.planner, self.ledger, self.dashboard = planner, planner.ledger, planner.dashboard

    def survey(self) -> float:
        """Copies our rows into the temporary table `surveyed`. Returns the horizon."""
        amounts = (1, *DASHBOARD_TOKENS, 0, f"ROUND(total_cost_usd * {DOLLAR})")
        usage = ", ".join(f"CAST({amount} AS INTEGER)" for amount in amounts)
        cells = f"request_id, session_id, model, CAST(created_at AS INTEGER), latency_ms > 0, {usage}"
        _, days = self.dashboard.scan(cells, self.load)
        ends = [(iso_time(key.date) or 0) + DAY + 2 * HOUR for key in days]  # a day can have 25 hours
        ends = [datetime.fromtimestamp(end).replace(hour=0, minute=0).timestamp() for end in ends if end > EARLIEST]
        sessionless = self.ledger.value("SELECT MAX(at) + 1 FROM surveyed WHERE session = ''") or 0
        return float(min(max([sessionless, *ends]), time.time()))

    def load(self, rows: Iterator[Any]) -> None:
        def cells(row: Sequence[Any]) -> tuple[object, ...]:
            request_id, session, model, created_at, has_latency, *usage = row
            at, state = min(created_at or 0, LATEST), re.match(STATE_IN_ID, text_of(request_id))
            counter = int(state[1], 16) % 2**63 if state and (state[2] or state[1] == "0") else None
            reached = state[2] if state else None
            recency = at * 2**20 + state_in(reached).calls % 2**20
            recorded = counter == 0 or bool(counter and has_latency)
            return text_of(session), text_of(model), at, counter, reached, recency, recorded, *usage

        columns = f"session, model, at, counter, reached, recency, recorded, {USAGE_TYPED}"
        self.ledger.query("DROP TABLE IF EXISTS temp.surveyed")
        self.ledger.query(f"CREATE TEMP TABLE surveyed ({columns})")
        self.ledger.insert("temp.surveyed", map(cells, rows))

    def inherit_dashboard(self) -> None:
        self.ledger.query("DELETE FROM inherited")
        self.ledger.insert("inherited", [[max(-(2**62), min(2**62, amount)) for amount in self.dashboard.usage()]])
        self.ledger.remember(begun=1)

    def adopt(self) -> None:
        """Takes the dashboard as it stands. All entries are judged anew, and later those of files not yet read."""
        ledger, horizon = self.ledger, self.survey()
        self.planner.release(*SHOWN)
        self.inherit_dashboard()
        totals = ", ".join(f"CAST(TOTAL({name}) AS INTEGER) AS {name}" for name in Usage._fields)
        by_counter = "counter, session, at, reached"
        latest_rows = f"SELECT {by_counter}, MAX(recency), {totals} FROM surveyed WHERE counter GROUP BY 1"
        prompt, unmarked = "input_tokens + cache_read_tokens + cache_write_tokens", sums("(counter IS NULL) * ")
        named = "surveyed WHERE session > ''"
        for table, select in (
            ("adopted_counters", f"{by_counter}, {', '.join(Usage._fields)} FROM ({latest_rows})"),
            ("adopted_records", f"session, model, at, {prompt}, output_tokens, counter FROM {named} AND recorded"),
            ("adopted_sessions", f"session, model, MAX(at * (1 - recorded)), {unmarked} FROM {named} GROUP BY 1, 2"),
        ):
            ledger.query(f"DELETE FROM {table}")
            ledger.query(f"INSERT INTO {table} SELECT {select}")
        ledger.remember(adopted_until=horizon, adopted_entry=ledger.last_id("entries"), adopted_at=time.time())

    def withhold_inherited(self) -> None:
        """Plans the entries that the dashboard had. Of a routine sync's since then, only old records can be such."""
        ledger, horizon, turn = self.ledger, self.ledger.setting("adopted_until"), self.planner.next_turn()
        if horizon is None:
            return
        old_record = f"latency_ms NOT NULL AND last_at < {ledger.setting('adopted_at', 0)}"
        suspects = f"AND (id <= {ledger.setting('adopted_entry', 0)} OR found_by != 'sync' OR {old_record})"
        unplanned = self.planner.unplanned(f"{suspects} ORDER BY session, last_at, id")
        entries = (entry for entry, elsewhere in unplanned if not elsewhere)
        for session, its_entries in groupby(entries, attrgetter("session")):
            name = ledger.value("SELECT name FROM sessions WHERE id = ?", [session])
            counters, strays = self.counters(name)
            for model, same_model in grouped(its_entries, lambda entry: self.planner.routes[entry.route].model).items():
                rows, shown = self.use_up(name, model, same_model), self.use_up_records(name, model, same_model)
                inherited, due = judge(same_model, Delivered(counters, strays, rows, shown, horizon))
                inherited = [entry if entry.id else self.appended(entry) for entry in inherited]
                if changed := set(inherited + due).difference(same_model):
                    ledger.insert("entries", [entry.cells for entry in changed])
                    ledger.revise()
                ledger.insert("plans", [Plan(entry.id, turn, "inherited", entry.id) for entry in inherited])

    def appended(self, entry: Entry) -> Entry:
        entry = entry._replace(id=self.ledger.last_id("entries") + 1)
        self.ledger.insert("entries", [entry.cells])
        return entry

    def counters(self, name: str) -> tuple[dict[int, DeliveredCounter], list[DeliveredCounter]]:
        """Those that the dashboard had under a session's name: the ones of its entries, and the others."""
        rows = self.ledger.query("SELECT * FROM adopted_counters WHERE session = ?", [name])
        found = {
            counter: DeliveredCounter(at, state_in(reached), Usage(*amounts).higher(NOTHING))
            for counter, _, at, reached, *amounts in rows
        }
        own = self.ledger.query(f"SELECT DISTINCT counter FROM entries WHERE {NAMESAKES}", [name]) if found else []
        return {counter: found.pop(counter) for (counter,) in own if counter in found}, list(found.values())

    def use_up_records(self, name: str, model: str, entries: list[Entry]) -> set[int]:
        """The entries whose records the dashboard had. A row stands for one only."""
        columns = ", ".join(DeliveredRecord._fields)
        sql = f"SELECT {columns} FROM adopted_records WHERE session = ? AND model = ? ORDER BY at"
        rows = list(map(DeliveredRecord._make, self.ledger.query(sql, (name, model))))
        found = rows_of_records(entries, rows)
        used = {row.rowid for row in found.values()}
        if used:
            self.ledger.query(f"DELETE FROM adopted_records WHERE rowid IN {listed(used)}")
        uncounted = [row.at for row in rows if row.prompt_tokens and not row.counter and row.rowid not in used]
        return {e.id for e in entries if e.id in found or may_hold(e, self.planner.routes[e.route].task, uncounted)}

    def use_up(self, name: str, model: str, entries: list[Entry]) -> DeliveredSession:
        """What the dashboard had of a session. What these entries account for is left for no namesake."""
        found = self.ledger.query("SELECT * FROM adopted_sessions WHERE session = ? AND model = ?", (name, model))
        if not found:
            return DeliveredSession()
        _, _, newest, *amounts = found[0]
        usage = Usage(*amounts).higher(NOTHING)
        left = usage.beyond(total_of([entry.usage for entry in entries if entry.counter != 0]))
        self.ledger.insert("adopted_sessions", [(name, model, newest, *left)])
        return DeliveredSession(newest, usage)

    def tokens_beyond_the_ledger(self, shown: int) -> int:
        """How many of the dashboard's tokens a sync could not bring back: judged by session, and the rest by time."""
        horizon, proxy, tokens = self.survey(), self.dashboard.proxy(), " + ".join(TOKEN_COLUMNS)
        elsewhere = listed(number for number, route in self.planner.routes.items() if counted_elsewhere(route, proxy))
        ((restorable, older),) = self.ledger.query(f"""
            SELECT TOTAL(MIN(shown, booked)), TOTAL(MAX(0, booked - shown) * began_before) FROM (
                SELECT TOTAL(shown) AS shown, TOTAL(booked) AS booked, MAX(began_before) AS began_before FROM (
                    SELECT session, model, {tokens} AS shown, 0 AS booked, 0 AS began_before FROM surveyed
                        WHERE session > ''
                    UNION ALL SELECT name, model, 0, {tokens}, first_at < ? FROM entries
                        JOIN sessions ON sessions.id = session JOIN routes ON routes.id = route
                        WHERE IFNULL((SELECT state NOT IN ('proxy', 'codex') FROM plans WHERE entry = entries.id),
                            route NOT IN {elsewhere})
                ) GROUP BY session, model)""", [horizon])
        sessionless = shown - int(self.ledger.value(f"SELECT TOTAL({tokens}) FROM surveyed WHERE session > ''"))
        return shown - int(restorable) - min(sessionless, int(older))


# ------------------------------------------------------------------------------------------------------ Version 1.0

# Version 1.0 ignores user_version. It saves its state first, so this stops it before it touches the dashboard.
STOP_VERSION_1 = """CREATE TRIGGER IF NOT EXISTS superseded BEFORE INSERT ON snapshots BEGIN
    SELECT RAISE(ABORT, 'hermes-usage-sync 2 has taken over: replace this copy of the script'); END"""


def version_1_counters(ledger: Ledger) -> dict[str, list[tuple[str, Counter]]]:
    """Each session's counters in version 1.0's state, with the profile that it saw them in."""
    saved: dict[str, list[tuple[str, Counter]]] = {}
    columns = ", ".join((*ROUTE_COLUMNS, *COUNTER_COLUMNS))
    for name, folder, seen, updated, *cells in ledger.stream(
        f"SELECT session_id, profile, source_last_seen, updated_at, {columns} FROM snapshots"
    ):
        counter = counter_in((*cells, None, None, None, time_of(seen) or updated))
        if counter:
            profile = "default" if folder in (".hermes", "hermes") else text_of(folder)
            counter = counter._replace(route=counter.route._replace(basis="legacy"))
            saved.setdefault(text_of(name), []).append((profile, counter))
    return saved


def as_version_1_saw(session: Session, saved: list[Counter]) -> Session:
    """A rename left version 1.0 with several snapshots of one counter: the highest is the last."""
    current = {counter.key: counter for counter in session.counters}
    counters = {}
    exact = {(counter.key, counter.usage, counter.last_seen) for counter in session.counters}  # tells namesakes apart
    for counter in sorted(saved, key=lambda c: ((c.key, c.usage, c.last_seen) in exact, c.usage)):
        same = current.get(counter.key, counter)
        if (same.first_seen or session.started_at or 0) <= (counter.last_seen or LATEST):
            counters[counter.key] = counter._replace(first_seen=same.first_seen, route=same.route)
    own = session.own and session.own._replace(usage=NOTHING)
    return with_auxiliary_routes(session._replace(own=own, counters=list(counters.values()), problem="", checksum=0))


def book_version_1(collector: Collector, sources: list[HermesFile]) -> None:
    """Books each session as version 1.0 last saw it. What Hermes has gained since is then ordinary growth."""
    ledger, writer, keeper = collector.ledger, collector.writer, collector.keeper
    ledger.query(STOP_VERSION_1)
    saved, keeper.found_by = version_1_counters(ledger), "version 1.0"
    unmatched = {(name, counter.key) for name, found in saved.items() for _, counter in found}

    def book_earlier(source: HermesFile) -> None:
        file = writer.update(writer.file_at("", source.place, source.profile.name), gone=False)
        for ids in batches(source.all_ids(), SESSIONS_PER_READ):
            sessions = [as_version_1_saw(s, [counter for _, counter in saved.get(s.id, [])]) for s in source.read(ids)]
            keeper.book_sessions(source, file, [session for session in sessions if session.counters])
            unmatched.difference_update((s.id, counter.key) for s in sessions for counter in s.counters)

    for source in sources:
        collector.attempt(partial(book_earlier, source))
    collector.book_shared()
    for name, found in saved.items():
        left = [(profile, counter) for profile, counter in found if (name, counter.key) in unmatched]
        if left:  # Hermes no longer has them
            session = as_version_1_saw(Session(name, None, "", "", "", None, []), [counter for _, counter in left])
            file = writer.update(writer.file_at("", f"version 1.0: {left[0][0]}", left[0][0]), gone=False)
            keeper.book_sessions(ImportedSessions((), (), remote=False), file, [session])
            collector.book_shared()
    keeper.found_by = ""
    ledger.remember(version_1_unadopted=int(bool(saved)))


def adopt_version_1(planner: Planner) -> None:
    """The dashboard as it stands takes the place of all that version 1.0 had seen."""
    Adoption(planner).inherit_dashboard()
    turn, entries = planner.next_turn(), planner.unplanned("AND found_by = 'version 1.0'")
    plans = (Plan(entry.id, turn, elsewhere or "inherited", entry.id) for entry, elsewhere in entries)
    planner.ledger.insert("plans", plans)
    planner.ledger.remember(version_1_unadopted=0)
    planner.recount()
    planner.ledger.remember(turn=turn)


# ========================================================================================================= Modes

OLDEST_IMPORT = 2 * DAY


class Outcome(NamedTuple):
    document: dict[str, Any]  # what --json prints
    lines: list[str]
    failures: Sequence[Failure] = ()
    code: int = 0


class SourceAge(NamedTuple):
    profile: str
    path: str
    host: str  # empty for this machine
    data_at: float | None


class Health(NamedTuple):
    problems: list[str]
    sources: list[SourceAge]
    last_run: str  # of the schedule, or empty
    is_scheduled: bool


def combined(failures: Sequence[Failure]) -> Failure:
    return Failure(max(failure.code for failure in failures), *map(str, failures))


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    """The first column to the left and the others to the right."""
    widths = [max(map(width_of, column)) for column in zip(*rows)]
    padded = [[(cell, " " * (width - width_of(cell))) for cell, width in zip(row, widths)] for row in rows]
    return ["  ".join(["".join(first), *(gap + cell for cell, gap in rest)]) for first, *rest in padded]


def scheduled_runs(log: str) -> list[tuple[float, str]]:
    """The time and the text of the last lines of sync.log."""
    runs = []
    with suppress(OSError), open(log, "rb") as file:
        file.seek(max(0, os.path.getsize(log) - 2**16))
        for line in file.read().splitlines()[-9:]:
            if moment := iso_time(line[:19]):
                runs.append((moment, line[20:].decode(errors="replace")))
    return runs


def schedule_health() -> Health:
    """From the schedule's log and the installer's record."""
    log, minutes, since = os.path.join(state_folder(), "sync.log"), 360.0, 0.0  # for a schedule made by other means
    with suppress(OSError, *BAD_DATA):
        record = json.loads(read_file(os.path.join(state_folder(), "schedule.json"), MIB))
        minutes, since = float(record["every"] or 0), time_of(record.get("since")) or 0
    runs, problems = scheduled_runs(log), []
    last = max([since, *(moment for moment, _ in runs[-1:])])
    if minutes and last and time.time() - last > max(4 * minutes * 60, HOUR):
        problems.append(tr(
            "The schedule has gone quiet: nothing has run since {time}. Unless this machine was asleep, renew it with "
            "`{installer} schedule`.", time=clock(last), installer=command_for("hermes-usage-install"),
        ))
    recent = [text for moment, text in runs[-3:] if moment >= since - 1]
    if minutes and len(recent) == 3 and all(text.startswith("exit=") for text in recent):
        problems.append(tr("The scheduled runs keep failing: {line} (from {log})", line=recent[-1], log=log))
    return Health(problems, [], f"{clock(runs[-1][0])} {runs[-1][1]}" if runs else "", bool(minutes and last))


class Accounts:
    """The ledger, locked, with all that the sources have gained booked in it, and the pricer that goes with it."""

    def __init__(self, options: Options, opened: ExitStack, save: bool) -> None:
        self.options, self.opened, self.path = options, opened, find_ledger(options)
        self.dashboard: Dashboard | None = None
        self.wrong_prices: Failure | None = None
        try:
            prices = read_prices(prices_path(self.path))
        except Failure as failure:
            prices, self.wrong_prices = NO_PRICE_FILE, failure
        self.prices, self.save = prices, save

    def book(self, wait: bool, also: Sequence[Profile] = (), takes_over: bool = True) -> None:
        """Unless it `takes_over` from version 1.0, it saves nothing in that version's state."""
        options, opened = self.options, self.opened
        self.ledger = ledger = closed_with(opened, Ledger(self.path, self.save))
        exports, failures = fetch_exports(options, ledger.cursors(options.remotes), opened)
        from_version_1 = ledger.begin(wait) == 0 and "snapshots" in ledger.tables()
        ledger.save = ledger.save and (takes_over or not from_version_1)
        found_before = [file.home for file in ledger.files().values() if file.home]  # a drive can come back
        self.profiles = once_each([*find_profiles(options, found_before), *(() if options.hermes_dbs else also)])
        history = PriceHistory(ledger, self.profiles)
        self.pricer = Pricer(ledger.setting("cost_source", "auto"), self.prices, history.sightings, self.price_table)
        self.collector = collector = Collector(ledger, self.pricer, history)
        collector.failures += failures
        self.failures, self.cron_problems, self.homes = collector.failures, collector.cron_problems, collector.homes
        with ExitStack() as reading:
            sources = collector.open_files(self.profiles, reading)
            if from_version_1:
                book_version_1(collector, sources)
            collector.book_local(self.profiles, sources, daily=wait)
            for export in exports:
                collector.attempt(partial(collector.book_export, export, self.fetch_whole))
        collector.book_leftovers()
        history.follow_catalogue()

    def fetch_whole(self, command: str) -> Export:
        return run_remote(command, "", self.options.remote_timeout, self.opened)

    def price_table(self) -> dict[str, tuple[int, ...]]:
        """CC Switch's, or the ledger's copy where that is not at hand."""
        try:
            if self.dashboard:
                rates = self.dashboard.price_table()
            else:
                with QuickLook(find_dashboard(self.options)[0], write=False) as dashboard:
                    rates = dashboard.price_table()
        except Failure:
            return {model: tuple(four) for model, *four in self.ledger.query("SELECT * FROM table_rates")}
        fingerprint = digest(rates)
        if fingerprint != self.ledger.setting("table_rates"):
            self.ledger.query("DELETE FROM table_rates")
            self.ledger.insert("table_rates", [(model, *four) for model, four in rates.items()])
            self.ledger.remember(table_rates=fingerprint)
        return rates

    def has_source(self) -> bool:
        """Whether this run was given anything to read."""
        return bool(self.options.imports or self.options.remotes or any(map(has_database, self.profiles)))

    def left_out_rows(self) -> list[str]:
        """Of the files just read, or of any if none could be."""
        files = self.collector.writer.files
        found = self.ledger.query("SELECT name, file FROM holdings JOIN sessions ON id = session WHERE problem > ''")
        return [
            tr("Session {name} of profile {profile} has rows with impossible counts, which are left out. Correct it in "
               "Hermes, or delete the session.", name=repr(name), profile=files[file].profile)
            for name, file in found if file in (self.collector.read or files)
        ]

    def health(self) -> Health:
        """The one definition of it, for --check, the views and the alerts."""
        schedule, read, files = schedule_health(), self.collector.read, self.collector.writer.files
        problems = [*map(str, self.failures), *self.left_out_rows(), *schedule.problems]
        imported = self.collector.imported.union(json.loads(self.ledger.setting("imported_files", "[]")))
        sources = []
        for file in files.values():
            if not file.gone:
                data_at = read.get(file.id) or min(file.data_at if file.host else file.read_at, time.time())
                sources.append(SourceAge(file.profile, file.path, file.host, data_at or None))
                if file.id in imported and time.time() - data_at > OLDEST_IMPORT:
                    problems.append(tr(
                        "The import of {profile} is from {time}. Check the --export on that machine and whatever "
                        "brings its file here.", profile=file.profile, time=clock(data_at),
                    ))
        return schedule._replace(problems=problems, sources=sources)


def has_anything_to_read(options: Options) -> bool:
    """So that no ledger is made on a machine without Hermes."""
    is_known = os.path.exists(find_ledger(options)) or bool(options.imports or options.remotes)
    return is_known or any(map(has_database, find_profiles(options)))


@contextmanager
def open_accounts(options: Options, also: Sequence[Profile] = ()) -> Iterator[Accounts]:
    """For the views. It never waits for a sync, and saves what was booked whatever becomes of the view."""
    if not (also or has_anything_to_read(options) or find_profiles(options)):
        raise no_hermes()
    if options.cc_switch_db:
        find_dashboard(options)
    for path in options.hermes_dbs:
        refuse_missing(profile_at(path, NAMED))
    with ExitStack() as opened:
        accounts = Accounts(options, opened, save=True)
        accounts.book(wait=False, also=also, takes_over=False)
        try:
            if accounts.wrong_prices:
                raise accounts.wrong_prices
            if accounts.failures and not accounts.ledger.last_id("entries"):
                raise combined(accounts.failures)
            yield accounts
        except Failure:
            accounts.ledger.commit()
            raise
        accounts.ledger.commit()


class SyncIsRunning(Failure):
    """It may have changed the dashboard since the ledger was copied, so that a difference means nothing."""

    def __init__(self) -> None:
        super().__init__(EXIT_WRITE, tr(
            "A sync is running, so the dashboard cannot be compared with the ledger. Try again when it has finished."
        ))


def settings_given(options: Options) -> dict[str, object]:
    """The options that the ledger remembers."""
    given = {"rows": options.rows, "cost_source": options.cost_source, "status_code": options.status_code}
    if options.exclude_providers is not None:
        given["excluded_providers"] = "\n".join(text_of(name).strip().lower() for name in options.exclude_providers)
    return {name: value for name, value in given.items() if value is not None}


class Run:
    """What the modes share. Booking comes first and is saved, so that whatever stops the rest loses nothing."""

    def __init__(self, options: Options, opened: ExitStack) -> None:
        self.options, self.only_looks = options, options.mode in ("check", "report")
        self.saving = not options.dry_run and not self.only_looks
        self.accounts = Accounts(options, opened, self.saving)
        self.no_dashboard: Failure | None = None
        try:
            if options.mode != "book":
                self.accounts.dashboard = closed_with(opened, Dashboard(find_dashboard(options)[0], self.saving))
        except Failure as failure:
            self.no_dashboard = failure

    def book(self) -> None:
        accounts, needs_source = self.accounts, self.options.mode not in ("purge", "reprice")
        if needs_source and not has_anything_to_read(self.options):
            raise self.no_dashboard or no_hermes()
        accounts.book(wait=self.saving)
        self.ledger, self.read = accounts.ledger, accounts.collector.read
        if not self.only_looks and needs_source:
            self.ledger.remember(imported_files=json.dumps(sorted(accounts.collector.imported)))
        self.ledger.commit_and_lock()
        knows_source = self.only_looks and any(not file.gone for file in self.ledger.files().values())
        if needs_source and not accounts.has_source() and not knows_source:
            raise self.no_dashboard or no_hermes()
        if needs_source and accounts.failures and not self.read and not self.ledger.last_id("entries"):
            raise self.no_dashboard or combined(accounts.failures)

    def prepare(self) -> None:
        """What it changes in the ledger, such as the options, is saved only if the command goes ahead."""
        options, ledger, accounts = self.options, self.ledger, self.accounts
        if self.no_dashboard or not accounts.dashboard:
            raise self.no_dashboard or no_hermes()
        if accounts.wrong_prices:
            raise accounts.wrong_prices
        ledger.remember(book_only=None, **settings_given(options))
        accounts.pricer.cost_source = ledger.setting("cost_source", "auto")
        self.dashboard, self.planner = accounts.dashboard, Planner(ledger, accounts.dashboard, accounts.pricer)
        if ledger.setting("version_1_unadopted"):
            adopt_version_1(self.planner)
        named = {text_of(real_path(profile.path)) for profile in accounts.profiles} if options.hermes_dbs else None
        others = [f.id for f in ledger.files().values() if named and not (f.host or f.gone or f.path in named)]
        self.planner.leave_out(others)

    def rows_to_refill(self) -> Comparison | None:
        if self.ledger.was_busy and self.dashboard.count() != self.planner.expected_count():
            raise SyncIsRunning
        return missing_rows(self.planner)

    def plan(self) -> tuple[Comparison | None, str]:
        """The rows to refill, and the condition that picks the new plans. Those are saved, and we hold the lock."""
        ledger = self.ledger
        while True:
            shown, missing = self.dashboard.count(), self.rows_to_refill()
            if not ledger.setting("begun") and self.options.first_run == "baseline":  # up to and including now
                ledger.remember(baseline_until=time.time() + 0.001, baseline_entry=ledger.last_id("entries"))
            ledger.remember(begun=1)
            Adoption(self.planner).withhold_inherited()
            new = self.planner.plan()
            if ledger.commit_and_lock() and self.dashboard.count() == shown:  # else another sync came between
                return missing, new

    def note_the_time(self) -> None:
        if self.saving:
            open(self.ledger.path + LAST_SYNC, "wb").close()

    def counters(self, only_read: bool = False) -> int:
        files = self.accounts.collector.writer.files
        return sum(files[file].counters for file in (self.read if only_read else files))


@contextmanager
def started(options: Options) -> Iterator[Run]:
    with ExitStack() as opened:
        run = Run(options, opened)
        run.book()
        run.prepare()
        yield run


# ---------------------------------------------------------------------------------------------- Modes that write


class Repricing(NamedTuple):
    rows: int
    days: int
    change: int
    days_left: list[DayKey]  # rolled up together with usage that the ledger does not have
    backup: str | None

    def describe(self, dry_run: bool) -> list[str]:
        sentence = translatable("Repriced {requests} and {sums}: {change}.")
        if dry_run:
            sentence = translatable("Would reprice {requests} and {sums}: {change}.")
        change = money(self.change) if self.change < 0 else f"+{money(self.change)}"
        requests, days = counted(self.rows, "request"), counted(self.days, "daily sum")
        lines = [tr(sentence, requests=requests, sums=days, change=change)]
        if self.backup:
            lines.append(tr("Backup: {path}", path=self.backup))
        if self.days_left:
            lines.append(tr(
                "These daily sums differ from the ledger's and keep their cost. --purge and a sync rebuild them:"
            ))
            lines += [f"  {date}  {printable(model)}" for date, model in self.days_left]
        return lines


def reprice_dashboard(run: Run, since: float = 0) -> Repricing:
    recent = run.planner.reprice(since)
    comparison = run.rows_to_refill() or Comparison(run.planner, recent)
    run.ledger.commit_and_lock()  # first, so that running it again finishes a run that was cut short
    shown = {key: usage for key, usage in comparison.days.items() if not since or key.date >= clock(since)[:10]}
    absent = comparison.absent_by_day()
    planned = {key: absent[key] for key, usage in shown.items() if absent.get(key, NOTHING).counts == usage.counts}
    wrong = {key: usage for key, usage in planned.items() if abs(usage.cost_nano - shown[key].cost_nano) > 10}
    change = comparison.change_of_stale_rows() + sum(wrong[key].cost_nano - shown[key].cost_nano for key in wrong)
    count, backup = comparison.usage_of("stale").calls, None
    if (count or wrong) and run.saving:
        backup = run.dashboard.back_up(dated=True)
        run.dashboard.set_costs(comparison.rows("stale"), count, wrong)
    if not since:
        run.ledger.remember(mend_costs=None)
    run.ledger.commit()
    return Repricing(count, len(wrong), change, sorted(shown.keys() - planned.keys()), backup)


def reprice(options: Options) -> Outcome:
    year, month, today = time.localtime()[:3]
    since = time.mktime((year, month, today + 1 - options.days, 0, 0, 0, 0, 0, -1)) if options.days else 0
    with started(options) as run:
        done = reprice_dashboard(run, since)
    document = {
        "repriced": done.rows, "days": done.days, "change_usd": done.change / DOLLAR, "dryRun": options.dry_run,
        "daysLeft": [key._asdict() for key in done.days_left], "backup": done.backup,
    }
    return Outcome(document, done.describe(options.dry_run), run.accounts.failures)


def before_syncing(run: Run) -> list[str]:
    """What --adopt and --backfill do besides a sync. Returns what to tell the user."""
    if run.options.mode == "backfill":
        run.planner.release("baseline")
        run.ledger.remember(baseline_until=None, begun=1)
    if run.options.mode != "adopt":
        return []
    # A file that is not at hand now is judged when it is.
    run.ledger.query(f"UPDATE files SET caught_up = 0 WHERE id NOT IN {listed(run.read)}")
    Adoption(run.planner).adopt()
    requests = counted(run.planner.inherited().calls, "Hermes request")
    if run.options.dry_run:
        return [tr("Would adopt the {requests} that it had.", requests=requests)]
    return [tr("Adopted the {requests} that it had.", requests=requests)]


def after_syncing(run: Run) -> list[str]:
    notes = []
    if run.options.register_provider and run.dashboard.set_provider(True, run.options.dry_run):
        if run.saving:
            notes.append(tr("Registered the provider name Hermes Agent."))
        else:
            notes.append(tr("Would register the provider name Hermes Agent."))
    if run.saving and run.ledger.setting("mend_costs"):
        mended = reprice_dashboard(run)._replace(days_left=[])
        if mended.backup:
            notes += [tr("This version prices calls more exactly than the last."), *mended.describe(dry_run=False)]
    run.note_the_time()
    return notes


def deliver(run: Run) -> dict[str, Any]:
    """Plans what is new and inserts its rows. Returns that part of the sync's document."""
    missing, new = run.plan()
    counts = f"SELECT TOTAL(row_count), TOTAL(state NOT IN {SHOWN}) FROM plans WHERE {new}"
    fresh, withheld = map(int, run.ledger.query(counts)[0])
    lost = missing.usage_of("lost").calls if missing else 0
    rows, planned = chain(missing.rows("lost") if missing else (), run.planner.rows(new)), lost + fresh
    sample = list(islice(rows, 20)) if run.options.dry_run or run.options.verbose else []
    inserted = run.dashboard.insert(chain(sample, rows), planned) if planned and run.saving else 0
    if run.saving and inserted < planned and run.dashboard.count() < run.planner.expected_count():
        raise Failure(EXIT_ATTENTION, tr(
            "The dashboard refused {rows}: edited rows of ours have their ids. Delete those, or run --adopt to go on "
            "without them.", rows=counted(planned - inserted, "row"),
        ))
    return {
        "planned": planned, "inserted": inserted, "duplicates": planned - inserted if run.saving else 0,
        "skipped": withheld, "refilled": lost, "sample": [row._asdict() for row in sample],
    }


def sync(options: Options) -> Outcome:
    with started(options) as run:
        notes = before_syncing(run)
        is_baseline = options.first_run == "baseline" and not run.ledger.setting("begun")
        is_first = not run.planner.expected_count()
        delivery = deliver(run)
        unpriced, problems = run.planner.unpriced_models() if delivery["planned"] else [], run.accounts.left_out_rows()
        notes += [*after_syncing(run), *problems]
    document = {
        "mode": "baseline" if is_baseline else options.mode, "hermesRows": run.counters(only_read=True), **delivery,
        "skipped": delivery["skipped"] + len(problems), "resets": run.accounts.collector.keeper.resets,
        "dryRun": options.dry_run, "stateDb": run.ledger.path, "ccSwitchDb": run.dashboard.path, "problems": problems,
        "unpriced": unpriced,
    }
    if is_first and delivery["inserted"]:
        notes.append(tr(
            "The dashboard opens on today: choose a longer range to see older days. All Sources > _hermes_session "
            "shows Hermes alone."
        ))
        notes += unpriced_note(unpriced)
    if options.verbose:
        files = map(run.accounts.collector.writer.files.__getitem__, run.read)
        notes += [tr("Read {path} (profile {profile})", path=file.path, profile=file.profile) for file in files]
    sample = describe_rows([Row(**cells) for cells in delivery["sample"]], delivery["planned"])
    return Outcome(document, [describe_sync(document), *notes, *sample], run.accounts.failures)


def describe_sync(result: dict[str, Any]) -> str:
    if result["mode"] == "baseline" and result["dryRun"]:
        return tr("Would take a baseline: only usage from now on will be added.")
    if result["mode"] == "baseline":
        return tr("Took a baseline: only usage from now on will be added.")
    if not result["planned"]:
        return tr("Nothing to add to the dashboard.")
    if result["dryRun"]:
        added = tr("Would add {requests} to the dashboard.", requests=counted(result["planned"], "request"))
    else:
        added = tr("Added {requests} to the dashboard.", requests=counted(result["inserted"], "request"))
    if result["refilled"]:
        return added + " " + tr("It had missed or lost {count} of them.", count=f"{result['refilled']:,}")
    return added


def describe_rows(rows: list[Row], planned: int) -> list[str]:
    if not rows:
        return []
    cells = [(clock(row.created_at), f"{sum(row.usage.tokens):,}", "~" + money(row.usage.cost_nano)) for row in rows]
    models = [tr("model"), *(printable(row.model) for row in rows)]
    lines = ["", *map("{}  {}".format, table([(tr("time"), tr("tokens"), tr("cost")), *cells]), models)]
    return lines if planned == len(rows) else [*lines, tr("and {count} more", count=f"{planned - len(rows):,}")]


def unpriced_note(models: list[str]) -> list[str]:
    if not models:
        return []
    return [tr(
        "No price is known for {models}: shown at $0. `{views} prices` prints a rule for prices.json; then run "
        "--reprice.", models=", ".join(map(printable, models)), views=command_for("hermes-cost"),
    )]


def book(options: Options) -> Outcome:
    """For a machine without CC Switch, where the views are all there is."""
    with ExitStack() as opened:
        run = Run(options, opened)
        run.book()
        run.ledger.remember(book_only=1, **settings_given(options))
        run.ledger.commit()
        run.note_the_time()
        problems = run.accounts.left_out_rows()
    document = {
        "mode": "book", "hermesRows": run.counters(only_read=True), "dryRun": options.dry_run,
        "stateDb": run.ledger.path, "problems": problems,
    }
    profiles = counted(len(run.read), "profile")
    done = tr("Booked the usage of {profiles}.", profiles=profiles)
    if options.dry_run:
        done = tr("Would book the usage of {profiles}.", profiles=profiles)
    return Outcome(document, [done, *problems], run.accounts.failures)


def refuse_to_lose_history(run: Run, shown: Usage) -> None:
    tokens = sum(shown.tokens)
    lost = tokens if run.dashboard.own_importer() else Adoption(run.planner).tokens_beyond_the_ledger(tokens)
    if lost > 0:
        raise Failure(
            EXIT_WOULD_DOUBLE,
            tr("Stopped, because a purge would destroy history."),
            tr("It would remove {tokens} tokens, and no sync can bring back {lost} of them.",
               tokens=f"{tokens:,}", lost=f"{lost:,}"),
            tr("--adopt keeps the dashboard as it is and goes on from there. If the rest is on another machine, add "
               "its --import or --remote. --purge --yes removes it anyway."),
        )


def purge(options: Options) -> Outcome:
    with started(options) as run:
        if run.accounts.failures:
            raise combined([*run.accounts.failures, Failure(0, tr("Nothing was removed."))])
        planner, dashboard, shown, backup = run.planner, run.dashboard, run.dashboard.usage(), None
        if not options.yes:
            refuse_to_lose_history(run, shown)
        if run.saving:
            backup = dashboard.back_up(dated=True) if shown.calls else None
            # Cut short, a purge leaves a gap that the next sync refills. If some rows were not the ledger's, the count
            # could match by chance and hide the gap, so then the ledger forgets its rows first.
            if planner.inherited().calls or shown.calls > planner.expected_count():
                planner.clear()
            run.ledger.commit_and_lock()
            dashboard.delete_ours()
            planner.clear()
            run.ledger.commit()
    requests = counted(shown.calls, "Hermes request")
    lines = [
        tr("Removed {requests} from the dashboard.", requests=requests) if run.saving
        else tr("Would remove {requests} from the dashboard.", requests=requests),
        tr("The ledger keeps its entries, so the next sync delivers them afresh. To keep them off, remove the "
           "schedule."),
    ]
    if backup:
        lines.append(tr("Backup: {path}", path=backup))
    return Outcome({"purged": shown.calls, "dryRun": options.dry_run, "backup": backup}, lines)


def unregister_provider(options: Options) -> Outcome:
    with Dashboard(find_dashboard(options)[0], not options.dry_run) as dashboard:
        changed = dashboard.set_provider(False, options.dry_run)
    if not changed:
        line = tr("The provider name was not registered.")
    elif options.dry_run:
        line = tr("Would remove the provider name Hermes Agent; its usage stays.")
    else:
        line = tr("Removed the provider name Hermes Agent; its usage stays.")
    return Outcome({"unregistered": True, "changed": changed, "dryRun": options.dry_run}, [line])


def export(options: Options) -> Outcome:
    with ExitStack() as opened:
        exporter, path = Exporter(find_profiles(options), options.cursor, opened), full_path(options.export or "")
        if not exporter.files and (exporter.failures or not any(CronFiles(p.home).stamp() for p in exporter.profiles)):
            raise combined(exporter.failures) if exporter.failures else no_hermes()
        if options.dry_run:
            for _ in exporter.parts():
                pass
        elif options.export == "-":
            for line in exporter.lines():
                put(line)
            return Outcome({"streamed": True}, [], exporter.failures)
        else:
            write_output(path, map(str.encode, exporter.lines()))
    sentence = translatable("Exported {sessions} of {profiles} to {path}")
    if options.dry_run:
        sentence = translatable("Would export {sessions} of {profiles} to {path}")
    sessions, profiles = exporter.session_count, len(exporter.positions)
    line = tr(sentence, sessions=counted(sessions, "session"), profiles=counted(profiles, "profile"), path=path)
    document = {"exported": sessions, "profiles": profiles, "file": path, "dryRun": options.dry_run}
    return Outcome(document, [line], exporter.failures)


# ----------------------------------------------------------------------------------------------- Modes that look


def price_notes(run: Run) -> list[str]:
    notes = []
    for rule, matches in run.accounts.pricer.idle_rules(run.ledger.routes().values()):
        selects = ", ".join(pattern for pattern in (rule.model, rule.provider, rule.host) if pattern != "*") or "*"
        name = f"{rule.number} ({selects})"
        if matches:
            notes.append(tr("Rule {name} of prices.json never applies: another rule or a plan comes first.", name=name))
        else:
            cost = command_for("hermes-cost")
            notes.append(tr("Rule {name} of prices.json matches no call. See `{views} prices`.", name=name, views=cost))
    return notes


def examine(run: Run, result: dict[str, Any]) -> None:
    """Fills in --check's document as far as it gets."""
    run.book()
    health = run.accounts.health()
    result.update(
        problems=health.problems, hermesRows=run.counters(only_read=True), snapshots=run.counters(),
        hermesDb=[profile.path for profile in run.accounts.profiles if has_database(profile)],
        sources=[{**age._asdict(), "data_at": age.data_at and clock(age.data_at)} for age in health.sources],
    )
    notes = result["notes"]
    notes += [*run.accounts.cron_problems, *price_notes(run)]
    if run.no_dashboard and run.no_dashboard.code == EXIT_NO_DASHBOARD and run.ledger.setting("book_only"):
        if run.accounts.wrong_prices:
            raise run.accounts.wrong_prices
        return
    run.prepare()
    result["ccSwitchRows"] = run.dashboard.count()
    if not run.ledger.setting("mend_costs") and run.planner.has_outdated_prices():
        notes.append(tr("Some costs on the dashboard are not at today's prices. --reprice sets them."))
    missing, _ = run.plan()
    if missing:
        result["missing"] = missing.usage_of("lost").calls
        requests = counted(result["missing"], "request")
        notes.append(tr("The dashboard lacks {requests}, which the next sync puts back.", requests=requests))
    result.update(pending=run.planner.expected_count() - run.dashboard.count(), unpriced=run.planner.unpriced_models())
    notes += unpriced_note(result["unpriced"])


def check(options: Options) -> Outcome:
    ledger_path, schedule, code = find_ledger(options), schedule_health(), EXIT_ATTENTION
    stamp = ledger_path + LAST_SYNC
    result: dict[str, Any] = {
        "hermesDb": [], "hermesRows": 0, "ccSwitchDb": None, "ccSwitchRows": 0, "stateDb": ledger_path, "snapshots": 0,
        "pending": 0, "missing": 0, "unpriced": [], "sources": [], "problems": schedule.problems, "notes": [],
        "lastSync": clock(os.path.getmtime(stamp)) if os.path.exists(stamp) else None,
        "lastRun": schedule.last_run or None,
    }
    with suppress(Failure):
        result["ccSwitchDb"] = find_dashboard(options)[0]
    with ExitStack() as opened:
        try:
            examine(Run(options, opened), result)
        except SyncIsRunning as running:
            result.update(pending=None, missing=None, notes=[*result["notes"], str(running)])
        except Failure as failure:
            result["problems"] = [*result["problems"], str(failure)]
            if failure.code < EXIT_WRITE:  # there is nothing to examine
                code = failure.code
                result.update(error=str(failure), code=code)
    if not schedule.is_scheduled:
        installer = command_for("hermes-usage-install")
        result["notes"].append(tr("No schedule is known. To make one, run `{installer} setup`.", installer=installer))
    return Outcome(result, describe_check(result, options), code=code if result["problems"] else 0)


def describe_check(result: dict[str, Any], options: Options) -> list[str]:
    if result["problems"]:
        lines = [tr("{problems} to look at.", problems=counted(len(result["problems"]), "problem"))]
    elif result["pending"] is None:
        lines = [tr("No problem so far.")]
    elif result["pending"]:
        lines = [tr("All is well: the next sync adds {requests}.", requests=counted(result["pending"], "request"))]
    else:
        lines = [tr("All is well: nothing to add.")]
    lines += ["\n" + tr("Problem: {text}", text=problem) for problem in result["problems"]]
    lines += ["\n" + tr("Note: {text}", text=note) for note in result["notes"]]
    led_by = {text_of(real_path(profile.path)): profile.why for profile in find_profiles(options)}
    found = []
    for source in result["sources"]:
        about = tr("profile {profile}, data as of {time}", profile=source["profile"], time=source["data_at"] or "-")
        why = "" if source["host"] else led_by.get(source["path"])
        label = tr("Imported") if source["host"] else "Hermes"
        found.append((label, source["path"], tr("; ").join(filter(None, (about, why)))))
    if result["ccSwitchDb"]:
        found.append(("CC Switch", *find_dashboard(options)))
    has_ledger = os.path.exists(result["stateDb"])
    found.append((tr("Ledger"), result["stateDb"], "" if has_ledger else tr("the first sync creates it")))
    found.append((tr("Last sync"), result["lastSync"] or tr("none yet"), ""))
    found.append((tr("Scheduled"), result["lastRun"] or tr("none yet"), ""))
    lines.append("")
    for label, what, about in found:
        lines.append(label + " " * max(2, 11 - width_of(label)) + what)
        if about:
            lines.append(" " * 11 + tr("({remark})", remark=about))
    return lines


WITHHELD = ("proxy", "codex", "excluded", "unselected", "baseline")
DIFFERENCES = {  # what stands before the colon is the label in a table
    "copies": translatable("copies: a session that is in several profiles counts once."),
    "pruned": translatable("pruned from Hermes: deleted or rolled back there; the ledger keeps it."),
    "uncounted": translatable("uncounted: Hermes logged these calls, such as reviews, but did not count them."),
    "failed": translatable("failed attempts: each is a request on the dashboard, without tokens or cost."),
    "pending": translatable("not yet synced: the next sync adds it."),
    "proxy": translatable("withheld (proxy): they went through CC Switch's proxy, which logs them itself."),
    "codex": translatable("withheld (codex): Codex ran them, and CC Switch reads its logs."),
    "excluded": translatable("withheld (excluded): by --exclude-provider; --purge and a sync release them."),
    "unselected": translatable("withheld (unselected): not in --hermes-db; a sync that reads them releases them."),
    "baseline": translatable("withheld (baseline): from before --first-run baseline; --backfill releases them."),
    "inherited": translatable(
        "inherited: the dashboard held more or less than the ledger when it was adopted; --purge and a sync would "
        "rebuild it."
    ),
    "priced": translatable(
        "priced differently: plans are free, and other prices can replace Hermes' estimate; with --rows delta, one "
        "request stands for several calls."
    ),
    "unexplained": translatable("unexplained: see the problem above."),
}


def dashboard_problems(planner: Planner, gap: Usage) -> list[str]:
    """`gap` is what the dashboard holds beyond what it was given."""
    try:
        if missing_rows(planner):
            return [tr("The dashboard lacks rows that it was given. A sync puts them back.")]
    except Failure as failure:
        return [str(failure)]
    if any(gap.counts):
        finding = tr("The dashboard's tokens differ from the ledger's: its rows were edited or replaced.")
        return [f"{finding}\n{ways_out()}"]
    # CC Switch gives a price to rows of cost 0 as soon as it has one.
    may_be_dearer = "unpriced" in planner.usage_by_state() or planner.inherited().calls > 0
    rounding = 10_000 + planner.expected().cost_nano // 10**8  # a rolled-up cost is a float
    if gap.cost_nano < -rounding or (gap.cost_nano > rounding and not may_be_dearer):
        return [tr("The dashboard's costs differ from the ledger's. --reprice sets them.")]
    return []


def differences(planner: Planner, hermes: Usage, copies: Usage, explained: Usage) -> dict[str, Usage]:
    """The steps from Hermes' sums to what the dashboard shows and the ledger explains. It plans what is pending."""
    ledger, inherited = planner.ledger, planner.inherited()
    delivered = total_of([planner.usage_by_state().get(state, NOTHING) for state in SHOWN])
    failures = Usage(int(ledger.value("SELECT TOTAL(failures) FROM totals")))
    Adoption(planner).withhold_inherited()
    planner.plan()
    states = defaultdict(Usage, planner.usage_by_state())
    sql = f"SELECT {sums()} FROM totals JOIN routes ON id = route WHERE task = ?"
    uncounted = Usage(*ledger.query(sql, [UNCOUNTED])[0])
    return {
        "copies": NOTHING.minus(copies),
        "pruned": total_of(list(states.values())).minus(uncounted).minus(hermes.minus(copies)),
        "uncounted": uncounted,
        "failed": failures,
        "pending": delivered.minus(total_of([states[state] for state in SHOWN])),
        **{state: NOTHING.minus(states[state]) for state in WITHHELD},
        "inherited": inherited.minus(states["inherited"]),
        "priced": explained.minus(total_of([inherited, delivered, failures])),
    }


def report(options: Options) -> Outcome:
    with started(options) as run:
        planner, shown = run.planner, run.dashboard.usage()
        gap = shown.minus(planner.expected())
        wrong = dashboard_problems(planner, gap)
        if wrong and run.ledger.was_busy:
            raise SyncIsRunning
        unexplained = gap if wrong else NOTHING
        hermes, copies, sessions = run.ledger.held()
        steps = {**differences(planner, hermes, copies, shown.minus(unexplained)), "unexplained": unexplained}
        booked, unpriced = total_of(list(planner.usage_by_state().values())), planner.unpriced_models()
        problems, left_out = [*map(str, run.accounts.failures), *wrong], run.accounts.left_out_rows()
    steps = {name: step for name, step in steps.items() if step.calls or any(step.tokens) or abs(step.cost_nano) > 999}

    def figures(usage: Usage, calls: str, **more: int) -> dict[str, Any]:
        return {**dict(zip((calls, *Usage._fields[1:]), usage.counts)), "cost_usd": usage.cost_nano / DOLLAR, **more}

    document = {
        "reconciled": not problems, "problems": problems + left_out, "unpriced": unpriced,
        "hermes": figures(hermes, "api_call_count", rows=run.counters(), sessions=sessions),
        "ledger": figures(booked, "api_call_count"), "ccSwitch": figures(shown, "rows"),
        "differences": {name: figures(step, "calls") for name, step in steps.items()},
    }
    lines = [tr("Not reconciled: see below.") if problems else tr("Reconciled: the dashboard shows what it should.")]
    lines += ["\n" + tr("Problem: {text}", text=problem) for problem in problems + left_out]
    lines += ["", *describe_report(hermes, booked, shown, steps), *("\n" + note for note in unpriced_note(unpriced))]
    return Outcome(document, lines, code=EXIT_ATTENTION if problems else 0)


def describe_report(hermes: Usage, booked: Usage, shown: Usage, steps: dict[str, Usage]) -> list[str]:
    names = tr("calls"), tr("input"), tr("output"), tr("cache read"), tr("cache write")
    sides = hermes, booked, shown
    rows = [(name, *(f"{side[place]:,}" for side in sides)) for place, name in enumerate(names)]
    costs = (tr("cost"), *(f"~{money(side.cost_nano)}" for side in sides))
    lines = table([("", "Hermes", tr("ledger"), tr("dashboard")), *rows, costs])
    if steps:
        between = [(" " + re.split("[:：]", tr(DIFFERENCES[name]))[0], step) for name, step in steps.items()]
        walk = [("Hermes", hermes), *between, (tr("dashboard"), shown)]
        rows = [(name, f"{step.calls:,}", f"{sum(step.tokens):,}", money(step.cost_nano)) for name, step in walk]
        lines += ["", *table([("", tr("calls"), tr("tokens"), tr("cost")), *rows]), ""]
        lines += [tr(DIFFERENCES[name]) for name in steps]
    return lines


MODES: dict[str, Callable[[Options], Outcome]] = {
    "sync": sync, "backfill": sync, "adopt": sync, "book": book, "check": check, "report": report, "purge": purge,
    "reprice": reprice, "export": export, "unregister-provider": unregister_provider,
}


def failed(failure: Failure, done: Outcome | None = None) -> Outcome:
    document, lines = (done.document, done.lines) if done else ({}, [])
    return Outcome({**document, "error": str(failure), "code": failure.code}, lines, [failure], failure.code)


def failure_of(error: BaseException) -> Failure:
    """Nothing may end as a traceback: an unattended run has to log it."""
    if isinstance(error, Failure):
        return error
    if isinstance(error, OSError):
        return Failure(EXIT_WRITE, tr(
            "{path}: {reason}. Check the path, its permissions and the disk's free space.",
            path=error.filename or tr("A file"), reason=error.strerror,
        ))
    if isinstance(error, KeyboardInterrupt):
        return Failure(EXIT_INTERRUPTED, tr("Interrupted. Nothing is lost: run it again to finish."))
    if isinstance(error, MemoryError):
        return Failure(EXIT_WRITE, tr("Out of memory. Nothing is lost: run it again with 256 MiB or more free."))
    return Failure(EXIT_ATTENTION, tr(
        "Unexpected {kind}: {reason}. If the ledger was edited, move it away and run `{sync} --adopt`; otherwise "
        "please report this.", kind=type(error).__name__, reason=error, sync=command_for("hermes-usage-sync"),
    ))


def perform(options: Options) -> Outcome:
    """Runs a mode. Whatever goes wrong is in the outcome."""
    try:
        outcome = MODES[options.mode](options)
    except (Exception, KeyboardInterrupt) as error:
        return failed(failure_of(error))
    return failed(combined(outcome.failures), outcome) if outcome.failures else outcome


# =========================================================================================================== CLI

EPILOG = translatable("""examples:
  %(prog)s --check      what was found, and whether all is well
  %(prog)s --dry-run    what a sync would add
  %(prog)s              sync
  %(prog)s --remote "ssh vps python3"

exit codes:
   0  done                             21  CC Switch's database is unusable
   2  wrong option or prices.json      30  a write failed; nothing is lost
  10  no Hermes, or a remote failed    40  refused: would double or lose usage
  11  a Hermes database is unusable    42  a person must look
  20  no CC Switch database           130  interrupted""")
MODE_HELP = {
    "check": translatable("show what was found, and each problem with its remedy"),
    "report": translatable("compare Hermes, the ledger and the dashboard"),
    "book": translatable("only book usage in the ledger, where there is no CC Switch"),
    "backfill": translatable("deliver what --first-run baseline withheld, and sync"),
    "adopt": translatable("take the dashboard as right so far, and sync"),
    "purge": translatable("remove our rows from the dashboard"),
    "reprice": translatable("bring delivered costs to today's prices"),
    "unregister-provider": translatable("undo --register-provider"),
}
# What argparse says, in words that can be translated.
ARGUMENT_ERRORS = {
    r"unrecognized arguments: (?P<words>.*)": translatable("Unknown arguments: {words}"),
    r"argument (?P<option>\S+): expected one argument": translatable("{option} needs a value"),
    r"argument (?P<option>\S+): invalid choice: (?P<word>.*) \(choose from (?P<choices>.*)\)":
        translatable("{option} cannot be {word}; choose from {choices}"),
    r"argument (?P<option>\S+): not allowed with argument (?P<other>.*)":
        translatable("{option} does not go with {other}"),
    r"the following arguments are required: (?P<words>.*)": translatable("Missing: {words}"),
    r"argument (?P<option>\S+): (?P<reason>.*)": translatable("{option}: {reason}"),
}


def argument_parser(prog: str, usage: str | None, description: str, epilog: str | None = None) -> ArgumentParser:
    """It speaks the user's language, raises Failure, and takes no abbreviation: --p must not purge."""
    import argparse

    class Formatter(argparse.RawDescriptionHelpFormatter):
        def __init__(self, prog: str) -> None:
            super().__init__(prog, width=80)

        def format_help(self) -> str:
            """Translated afterwards, to the same width, since argparse indents by characters and not by columns."""
            return super().format_help().replace("usage: ", tr("usage: "), 1)

        def start_section(self, heading: str | None) -> None:
            if heading in ("options", "optional arguments"):
                heading = tr("options")
            super().start_section(tr("arguments") if heading == "positional arguments" else heading)

        def _split_lines(self, text: str, width: int) -> list[str]:
            return filled(text, width).split("\n")

    class Parser(argparse.ArgumentParser):
        def __init__(self, *arguments: Any, **settings: Any) -> None:
            settings.update(formatter_class=Formatter, allow_abbrev=False, add_help=False)
            super().__init__(*arguments, **settings)
            self.add_argument("-h", "--help", action="help", help=tr("show this help"))

        def error(self, message: str) -> NoReturn:
            for pattern, words in ARGUMENT_ERRORS.items():
                if found := re.fullmatch(pattern, message, re.DOTALL):
                    message = tr(words, **found.groupdict())
                    break
            raise Failure(EXIT_USAGE, tr("{mistake}. See --help.", mistake=message))

    return Parser(prog, usage, description, epilog)


def whole_number(least: int, most: int, name: str = "N") -> dict[str, Any]:
    """The settings of an option that takes one."""
    import argparse

    def checked(text: str) -> int:
        if not re.fullmatch("[0-9]{1,9}", text) or not least <= int(text) <= most:
            raise argparse.ArgumentTypeError(tr("give a whole number from {least} to {most}", least=least, most=most))
        return int(text)

    return {"type": checked, "metavar": name}


def make_parser() -> ArgumentParser:
    import argparse

    def several(field: str, name: str) -> dict[str, Any]:
        return {"dest": field, "action": "append", "metavar": name}

    description = tr("Puts Hermes Agent's usage on CC Switch's dashboard.")
    parser = argument_parser("hermes-usage-sync", "%(prog)s [MODE] [OPTION ...]", description, tr(EPILOG))
    add = parser.add_argument
    add("--dry-run", action="store_true", help=tr("say what would happen, and change nothing"))
    add("--json", action="store_true", help=tr("print one JSON document, errors included"))
    add("-v", "--verbose", action="store_true", help=tr("list the files read and the first rows"))
    add("--first-run", choices=("backfill", "baseline"), help=tr("baseline: the first sync leaves out the past"))
    add("--register-provider", action="store_true", help=tr("with a sync: name the provider Hermes Agent"))
    add("--yes", action="store_true", help=tr("with --purge: even what cannot be restored"))
    add("--days", **whole_number(1, 9999), help=tr("with --reprice: only the last N days; 1 is today"))
    add("--version", action="version", version=f"%(prog)s {__version__}", help=tr("show the version"))
    add("--cursor", help=argparse.SUPPRESS)  # with --export: what the importer has already
    modes = parser.add_argument_group(tr("modes (without one, it syncs)")).add_mutually_exclusive_group()
    for mode, text in MODE_HELP.items():
        modes.add_argument(f"--{mode}", dest="mode", action="store_const", const=mode, help=tr(text))
    modes.add_argument("--export", metavar="FILE", help=tr("write this machine's usage for --import; - is stdout"))
    add = parser.add_argument_group(tr("where things are (normally found without these)")).add_argument
    add("--hermes-db", **several("hermes_dbs", "FILE"), help=tr("read only this state.db; repeatable"))
    add("--cc-switch-db", metavar="FILE", help=tr("CC Switch's database"))
    add("--state-db", metavar="FILE", help=tr("the ledger"))
    add = parser.add_argument_group(tr("other machines")).add_argument
    add("--import", **several("imports", "FILE"), help=tr("add an export, a folder of them, or stdin (-); repeatable"))
    add("--remote", **several("remotes", "COMMAND"), help=tr("add the Hermes where COMMAND starts Python; repeatable"))
    add("--remote-timeout", **whole_number(1, DAY, "SECONDS"), help=tr("the time that a remote gets (default: 60)"))
    add = parser.add_argument_group(tr("remembered until given again")).add_argument
    add("--rows", choices=("call", "delta"), help=tr("a row for each call (default), or for each growth"))
    add("--cost-source", choices=("auto", "hermes", "pricing"), help=tr("hermes: only its costs; pricing: only rates"))
    add("--status-code", **whole_number(0, 999), help=tr("the status of new rows (default: 200)"))
    add("--exclude-provider", **several("exclude_providers", "NAME"), help=tr("withhold these; repeatable; '' clears"))
    return parser


def parse_arguments(arguments: Sequence[str]) -> Options:
    options = Options()
    if not arguments:  # a routine sync is spared loading argparse
        return options
    parser, options.hermes_dbs, options.imports, options.remotes = make_parser(), [], [], []
    parser.parse_args(arguments, options)
    if options.export is not None:
        options.mode = "export"
    if options.days and options.mode != "reprice":
        parser.error(tr("--days goes with --reprice"))
    if options.register_provider and MODES[options.mode] is not sync:
        parser.error(tr("--register-provider goes with a sync, not with --{mode}", mode=options.mode))
    if options.mode == "export" and (options.imports or options.remotes or not options.export):
        parser.error(tr("--export takes a file name, and covers this machine only"))
    return options


def main(argv: Sequence[str] | None = None) -> int:
    prepare_console()
    arguments = sys.argv[1:] if argv is None else argv
    as_json = "--json" in arguments
    with speaking("en" if as_json else language_for()):
        try:
            outcome = perform(parse_arguments(arguments))
        except Failure as failure:
            outcome = failed(failure)
    if as_json and "streamed" not in outcome.document:  # else the export is the document
        put(json.dumps(outcome.document, indent=2) + "\n")
        return outcome.code
    if outcome.lines:
        say(wrapped("\n".join(outcome.lines)))
    if outcome.failures:
        say(wrapped(outcome.document["error"]), sys.stderr)
    return outcome.code


if __name__ == "__main__":
    sys.exit(main())
