#!/usr/bin/env python3
"""Puts Hermes Agent's usage on CC Switch's dashboard: every call once, on its own model and day.

This file is the whole sync. It needs Python 3.8 or later and nothing else; run it with --help.

    locate -> read Hermes -> book growth in the ledger -> price -> deliver to CC Switch -> modes -> CLI

Each section uses only those above it. Hermes' files are never written. The words have one meaning each:

    profile   one Hermes home, with its database file
    session   one conversation or cron run: an id and a start time, in whichever file it is found
    route     a model, the way to reach it, and the auxiliary task if there is one
    counter   Hermes' running sums for one route of one session
    snapshot  a counter as one file held it; `previous` is that file's last one, `peak` the highest from anywhere
    growth    what a counter has gained and the ledger does not have yet
    entry     the part of a growth that falls in one quarter hour; entries are only ever appended
    plan      how an entry goes to the dashboard, or why it is withheld
    row       one request on the dashboard

Money is in whole nano-dollars. A routine run is mostly start-up, so slow imports stand where they are needed.
MIT licence.
"""

from __future__ import annotations

import atexit
import gc
import os
import sqlite3
import sys
import time
from collections import defaultdict, namedtuple
from contextlib import closing, contextmanager
from contextvars import ContextVar
from functools import lru_cache
from itertools import accumulate, chain, groupby, islice
from operator import add, attrgetter, itemgetter, lt, sub

TYPE_CHECKING = False
if TYPE_CHECKING:
    from argparse import ArgumentParser
    from hashlib import blake2b
    from typing import Any, BinaryIO, Callable, Iterable, Iterator, NamedTuple, NoReturn, Sequence, TextIO, TypeVar

    Opened = TypeVar("Opened", bound="Database")
    Times = Callable[[float], list[float]]  # a session's assistant messages after a moment
else:
    # Importing hashlib and typing would take longer than all the work of an idle sync.
    from _blake2 import blake2b

    class RecordType(type):
        """Makes `class X(NamedTuple)` declare a record, as it does with typing's."""

        def __new__(cls, name, bases, body):
            fields = body["__annotations__"]
            record = namedtuple(name, fields, defaults=[body[field] for field in fields if field in body])
            for key in body.keys() - fields.keys():
                setattr(record, key, body[key])
            return record

    NamedTuple = type.__new__(RecordType, "NamedTuple", (), {})

__version__ = "2.0.0"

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
DAY = 86400
QUARTER_HOUR = 900  # every time zone's midnight is on one
SMALL_CACHE = "PRAGMA cache_size = 48"  # a scan is a third faster when it reuses a few pages of memory


class Failure(Exception):
    """Something that the user must hear about: the cause, the remedy and the exit code."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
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
    reasoning_tokens: int = 0  # a part of the output, never added to it
    cost_nano: int = 0

    @property
    def tokens(self) -> tuple[int, int, int, int]:
        return self[1:5]

    @property
    def counts(self) -> tuple[int, ...]:
        return self[:6]

    def plus(self, other: Usage) -> Usage:
        return Usage(*map(add, self, other))

    def minus(self, other: Usage) -> Usage:
        return Usage(*map(sub, self, other))

    def lower(self, other: Usage) -> Usage:
        return Usage(*map(min, self, other))

    def higher(self, other: Usage) -> Usage:
        return Usage(*map(max, self, other))

    def beyond(self, other: Usage) -> Usage:
        return NOTHING if self == other else self.minus(self.lower(other))

    def falls_short_of(self, other: Usage) -> bool:
        return any(map(lt, self.counts, other.counts))


NOTHING = Usage()


def total_of(usages: Sequence[Usage]) -> Usage:
    return usages[0] if len(usages) == 1 else Usage(*map(sum, zip(*usages)))


def digest(*parts: object) -> int:
    """A 63-bit hash that is the same on every machine."""
    return int.from_bytes(blake2b(ascii(parts).encode(), digest_size=8).digest(), "big") >> 1


def printable(text: str) -> str:
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


@contextmanager
def even_if_unread(stream: TextIO) -> Iterator[None]:
    """A reader that has left, such as `| head`, changes neither the work nor the exit code."""
    try:
        yield
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if not isinstance(error, BrokenPipeError) and error.errno != 22:  # Windows calls it an invalid argument
            print(f"Cannot write the output: {error.strerror}. Send it somewhere else.", file=sys.stderr)
            sys.exit(EXIT_WRITE)


def put(text: str, stream: TextIO | None = None) -> None:
    with even_if_unread(stream or sys.stdout):
        print(text, end="", file=stream, flush=True)


def say(text: str, stream: TextIO | None = None) -> None:
    """Prints lines that may hold other programs' text, which must not steer the terminal."""
    put("\n".join(map(printable, text.split("\n"))) + "\n", stream)


def prepare_console() -> None:
    atexit.register(put, "")  # flushes what argparse has printed
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):  # pythonw has no streams
            stream.reconfigure(errors="replace")


TRANSLATIONS = "zh_CN.json"
LANGUAGE = ContextVar("language", default="en")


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
    import json

    for folder in ("tools", "hermes_usage_tools", ""):
        path = os.path.join(os.path.dirname(os.path.realpath(__file__)), folder, TRANSLATIONS)
        if os.path.isfile(path):
            return dict(json.loads(read_bytes(path, 2**22)))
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


def width_of(text: str) -> int:
    """The columns that a text takes in a terminal."""
    import unicodedata

    if text.isascii():
        return len(text)
    visible = [character for character in text if not unicodedata.combining(character)]
    return len(visible) + sum(unicodedata.east_asian_width(character) in "WF" for character in visible)


def argument_parser(prog: str, usage: str | None, description: str, epilog: str | None = None) -> ArgumentParser:
    import argparse

    class Parser(argparse.ArgumentParser):
        def error(self, message: str) -> NoReturn:
            raise Failure(EXIT_USAGE, f"{message}. See --help.")

    formatter = argparse.RawDescriptionHelpFormatter
    return Parser(prog, usage, description, epilog, formatter_class=formatter, allow_abbrev=False)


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
            print(f"\r{printable(self.what)}: {self.done:,} of {self.total:,}", end="", file=sys.stderr, flush=True)

    def __exit__(self, *error: object) -> None:
        if self.shown:
            print("\r" + " " * 79, end="\r", file=sys.stderr, flush=True)


class Database:
    """One SQLite file, which is never created here. Each subclass explains its own errors."""

    LOCK_WAIT = 10.0
    ERRORS = (sqlite3.Error, UnicodeDecodeError)  # the second: SQLite's message quotes a damaged schema

    def __init__(self, path: str, mode: str) -> None:
        self.path = path
        escaped = path.replace(os.sep, "/").replace("%", "%25").replace("?", "%3F").replace("#", "%23")
        uri = f"file://{'' if escaped.startswith('/') else '/'}{escaped}?mode={mode}"
        try:
            self.db = sqlite3.connect(uri, timeout=self.LOCK_WAIT, isolation_level=None, uri=True)
        except sqlite3.Error as error:
            raise self.explain(error) from error

    def __enter__(self: Opened) -> Opened:
        return self

    def __exit__(self, *error: object) -> None:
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

    def columns(self, table: str) -> set[str]:
        return {text_of(name).lower() for _, name, *_ in self.query(f"PRAGMA table_info({table})")}


def values_for(rows: int, columns: int) -> str:
    """Many rows to a statement is a quarter faster. Older SQLite takes 999 values at most."""
    return "VALUES " + ", ".join([f"({', '.join('?' * columns)})"] * rows)


def text_of(cell: object) -> str:
    """Any cell as text that every database can hold. Cells that differ stay different."""
    if cell is None:
        return ""
    raw = cell if isinstance(cell, bytes) else str(cell).encode(errors="backslashreplace")
    text = raw.decode(errors="backslashreplace").replace("\0", "\\x00")
    return text if len(text) <= 1024 else f"{text[:200]}...{digest(text):x}"


def read_bytes(path: str, limit: int) -> bytes:
    with open(path, "rb") as file:
        return file.read(limit)


def replace_file(path: str, fill: Callable[[BinaryIO, str], object], permissions: int) -> None:
    """Makes a file appear whole or not at all. `fill` gets a temporary file, open and by name."""
    folder, name = os.path.split(path)
    partial = os.path.join(folder, f".{name}.{os.getpid()}.tmp")
    try:
        with open(partial, "wb", opener=lambda name, flags: os.open(name, flags, permissions)) as file:
            fill(file, partial)
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, path)
    finally:
        if os.path.exists(partial):
            os.remove(partial)


def batches(items: Iterable[Any], size: int) -> Iterator[list[Any]]:
    remaining = iter(items)
    return iter(lambda: list(islice(remaining, size)), [])


# ======================================================================================================== Locate

LOCATION_VARIABLES = (
    "HERMES_HOME", "HERMES_REAL_HOME", "CC_SWITCH_DB", "CC_SWITCH_HOME", "HERMES_USAGE_SYNC_STATE_DB",
    "HERMES_USAGE_SYNC_HOME", "XDG_DATA_HOME",
)


class Profile(NamedTuple):
    name: str
    home: str
    path: str
    why: str


def user_folder(*parts: str) -> str:
    # In a Hermes cron script, HOME can be a folder inside the profile.
    return os.path.join(os.environ.get("HERMES_REAL_HOME") or os.path.expanduser("~"), *parts)


def full_path(path: str) -> str:
    return os.path.abspath(user_folder(path[2:]) if path[:2] in ("~", "~/", "~\\") else path)


def write_output(name: str, content: bytes) -> str:
    """Writes a file that the user named, but never over a database. Returns its full path."""
    path = os.path.realpath(full_path(name))
    try:
        if os.path.exists(path) and (not os.path.isfile(path) or read_bytes(path, 16) == b"SQLite format 3\0"):
            raise Failure(EXIT_USAGE, f"{path} is a database or is not a file. Give another name.")
        replace_file(path, lambda file, _: file.write(content), 0o666)
    except OSError as error:
        remedy = "Check that its folder exists and is writable, and that no program has the file open."
        raise Failure(EXIT_WRITE, f"Cannot write {path}: {error.strerror}. {remedy}") from error
    return path


def data_folder() -> str:
    if sys.platform == "win32":
        return os.environ.get("LOCALAPPDATA") or user_folder("AppData", "Local")
    return user_folder("Library/Application Support" if sys.platform == "darwin" else ".local/share")


def state_folder() -> str:
    return full_path(os.environ.get("HERMES_USAGE_SYNC_HOME") or os.path.join(data_folder(), "hermes-usage-sync"))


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


def cc_switch_setting(path: str, key: str) -> str:
    """One key of a file that also holds secrets. CC Switch ignores a damaged one, and so do we."""
    try:
        content = read_bytes(path, 2**22)
        if key.encode() not in content.replace(b"\0", b""):
            return ""
        import json

        value = json.loads(content)[key]
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return ""
    return value.strip() if isinstance(value, str) and "\0" not in value else ""


def profile_at(path: str, why: str) -> Profile:
    if not is_in_wsl(path):
        path = full_path(path)
        path = os.path.join(path, "state.db") if os.path.isdir(path) else path
    home = os.path.dirname(path)
    named = os.path.basename(os.path.dirname(home)).lower() == "profiles"
    return Profile(text_of(os.path.basename(home)) if named else "default", home, path, why)


def hermes_roots() -> list[tuple[str, str]]:
    roots = [
        (os.environ.get("HERMES_HOME", ""), "HERMES_HOME"),
        (cc_switch_setting(user_folder(".cc-switch", "settings.json"), "hermesConfigDir"), "CC Switch's settings"),
        (os.path.join(data_folder(), "hermes") if sys.platform == "win32" else "", "the default folder"),
        (user_folder(".hermes"), "the default folder"),
    ]
    return [(root, why) for root, why in roots if root]


def hermes_homes() -> list[Profile]:
    """Every profile on this machine, whether or not it has a database yet."""
    found: dict[str, Profile] = {}
    for root, why in hermes_roots():
        if is_in_wsl(root):
            found[root] = profile_at(os.path.join(root, "state.db"), why)
        else:
            root = full_path(root)
            if os.path.basename(os.path.dirname(root)).lower() == "profiles":
                root = os.path.dirname(os.path.dirname(root))
            folder = os.path.join(root, "profiles")
            try:
                names = sorted(os.listdir(folder))
            except OSError:
                names = [""]  # if the folder is there but closed to us, reading it as a profile will say so
            for home in filter(os.path.isdir, [root, *(os.path.join(folder, name) for name in names)]):
                found.setdefault(real_path(home), profile_at(home, why))
    return list(found.values())


def find_profiles(options: Options) -> list[Profile]:
    """The local databases to read. One inside WSL is listed so that it can be refused, unless a remote stands in."""
    if options.hermes_dbs:
        profiles = [profile_at(path, "--hermes-db") for path in options.hermes_dbs]
    else:
        elsewhere = options.remotes or options.imports
        profiles = [p for p in hermes_homes() if (not elsewhere if is_in_wsl(p.path) else may_exist(p.path))]
    return list({real_path(profile.path): profile for profile in profiles}.values())


def dashboard_candidates(options: Options) -> list[tuple[str, str]]:
    if options.cc_switch_db:
        return [(options.cc_switch_db, "--cc-switch-db")]
    for variable in ("CC_SWITCH_DB", "CC_SWITCH_HOME"):
        if os.environ.get(variable):
            return [(os.environ[variable], variable)]
    usual = [user_folder(".cc-switch")]
    if sys.platform == "win32":
        stores = [os.environ.get("APPDATA") or user_folder("AppData", "Roaming")]
        usual.append(os.path.join(os.environ.get("HOME") or user_folder(), ".cc-switch"))
    elif sys.platform == "darwin":
        stores = [data_folder()]
    else:
        stores = [os.environ.get("XDG_DATA_HOME") or data_folder(), user_folder(".var/app/com.ccswitch.desktop/data")]
    for store in stores:
        settings = os.path.join(store, "com.ccswitch.desktop", "app_paths.json")
        moved = cc_switch_setting(settings, "app_config_dir_override")
        if moved and (is_in_wsl(moved) or os.path.isdir(full_path(moved))):
            return [(moved, "CC Switch's app_paths.json")]
    return [(folder, "the default folder") for folder in usual]


def refuse_wsl(path: str, code: int) -> None:
    if is_in_wsl(real_path(path)):
        raise Failure(
            code,
            f"{path} is inside WSL, and SQLite can damage a database that is opened from outside. Keep CC Switch's "
            'database and the ledger on Windows, and read Hermes with --remote "wsl python3".',
        )


def find_dashboard(options: Options) -> tuple[str, str]:
    """CC Switch's database, and what led to it."""
    tried = []
    for path, why in dashboard_candidates(options):
        refuse_wsl(path, EXIT_BAD_DASHBOARD)
        path = full_path(path)
        path = os.path.join(path, "cc-switch.db") if os.path.isdir(path) else path
        if os.path.isfile(path):
            return path, why
        tried.append(f"{path} ({why})")
    raise Failure(
        EXIT_NO_DASHBOARD,
        f"Found no CC Switch database at {tried[0]}. Start CC Switch once, or name its file with --cc-switch-db.",
    )


def find_ledger(options: Options) -> str:
    path = options.state_db or os.environ.get("HERMES_USAGE_SYNC_STATE_DB")
    path = path or os.path.join(state_folder(), "sync-state.db")
    refuse_wsl(path, EXIT_USAGE)
    path = full_path(path)
    return os.path.join(path, "sync-state.db") if os.path.isdir(path) else path


# =================================================================================================== Read Hermes

COUNT_COLUMNS = ("api_call_count", *Usage._fields[1:6])
COUNTER_COLUMNS = (*COUNT_COLUMNS, "estimated_cost_usd", "actual_cost_usd")
ROUTE_COLUMNS = ("model", "billing_provider", "billing_base_url", "billing_mode", "task")
USAGE_TABLES = ("session_model_usage", "session_model_usage_v21")  # a migration can leave rows in the second
MOST_CALLS, MOST_TOKENS, MOST_DOLLARS = 10**6, 10**13, 10**8
EARLIEST, LATEST = 946684800, 4102444800  # the years 2000 and 2100
SESSIONS_PER_READ = 250  # with a rollback journal, Hermes cannot write while we read
TOTAL_KEY = 0


class Route(NamedTuple):
    model: str
    provider: str
    origin: str  # the scheme, host and port of the base URL; the rest of it can hold a key
    task: str  # empty for the main loop
    subscription: bool
    codex: bool = False  # run by Codex's app server, whose logs CC Switch reads
    remote: bool = False  # called from a machine with a loopback address of its own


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

    checksum: int
    last_session: int
    last_message: int
    last_counter: int


def name_of(cell: object) -> str:
    """A provider, task or source. In a corrupted file such a cell can hold a piece of a conversation."""
    text = text_of(cell)
    return text if len(text.encode()) <= 80 and text.count(" ") <= 3 and text.isprintable() else "unknown"


def time_of(cell: object) -> float | None:
    return float(cell) if isinstance(cell, (float, int)) and EARLIEST < cell < LATEST else None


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
    for cost in (actual, estimated):
        if cost and isinstance(cost, (float, int)) and 0 < cost < MOST_DOLLARS:
            return Usage._make((*counts, round(cost * DOLLAR)))
    return Usage._make((*counts, 0))


def origin_of(url: str) -> str:
    """`scheme://host:port`, or nothing if they cannot be told from a password."""
    scheme, _, rest = url.strip().lower().partition("://")
    authority, _, path = rest.replace("?", "/").replace("#", "/").partition("/")
    address = authority.rpartition("@")[2]
    host, _, port = address.rpartition(":") if ":" in address.rpartition("]")[2] else (address, "", "")
    port = port or ("443" if scheme == "https" else "80")
    name = host.strip("[]").replace(":", "") if host.startswith("[") else host
    plain = name.replace(".", "").replace("-", "").replace("_", "").isalnum() and port.isdecimal() and len(port) < 6
    return f"{scheme}://{host}:{int(port)}" if scheme in ("http", "https") and plain and "@" not in path else ""


def route_in(cells: Sequence[object]) -> tuple[int, Route]:
    """The key and the route that the five route cells stand for."""
    model, provider, url, mode, task = map(text_of, cells)
    subscription = mode == "subscription_included" or provider == "openai-codex"
    route = Route(model or "unknown", name_of(provider), origin_of(url), name_of(task), subscription)
    return digest(model, provider, url, mode, task), route


def with_provider(route: Route, main_loop: list[Counter]) -> Route:
    """An auxiliary call is billed like the main-loop route it borrowed, which Hermes records as `auto` or nothing."""
    same = attrgetter("origin" if route.origin else "model")
    lenders = [counter for counter in main_loop if same(counter.route) == same(route)]
    if not lenders:
        return route
    lender = max(lenders, key=lambda c: (c.key != TOTAL_KEY, c.route.model == route.model, c.last_seen or 0)).route
    return Route(route.model, lender.provider, lender.origin, route.task, lender.subscription)


def with_providers(session: Session) -> Session:
    if all(counter.route.provider not in ("auto", "") for counter in session.counters):
        return session
    main_loop = [counter for counter in (*session.counters, session.own) if counter and not counter.route.task]
    return session._replace(counters=[
        c._replace(route=with_provider(c.route, main_loop)) if c.route.task and c.route.provider in ("auto", "") else c
        for c in session.counters
    ])


class HermesFile(Database):
    """A local profile's database. Message text, titles and prompts are never selected."""

    def __init__(self, profile: Profile) -> None:
        refuse_wsl(profile.path, EXIT_BAD_HERMES)
        if not may_exist(profile.path):
            raise Failure(EXIT_NO_HERMES, f"There is no Hermes database at {profile.path}. Check {profile.why}.")
        super().__init__(profile.path, "ro")
        self.db.text_factory = bytes
        self.profile, self.home, self.place = profile.name, profile.home, text_of(real_path(profile.path))
        self.schema_version, self.named = -1, profile.why == "--hermes-db"
        self.codex: bool | None = None
        self.usage_tables: list[str] = []
        self.tables: dict[str, set[str]] = {}
        self.routes: dict[tuple[object, ...], tuple[int, Route]] = {}
        self.odd_ids: dict[str, object] = {}  # the cells behind the ids that had to be changed to be text
        self.query("PRAGMA query_only = ON")

    def explain(self, error: Exception) -> Failure:
        remedy = "Check that it is Hermes' state.db, that its folder is writable, and that `hermes doctor` passes."
        remedy = "The next sync will catch up." if "locked" in str(error) else remedy
        return Failure(EXIT_BAD_HERMES, f"Cannot read Hermes' database {self.path}: {error}. {remedy}")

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
        self.query(SMALL_CACHE)
        self.query("SELECT 1 FROM sqlite_master LIMIT 1")  # takes the read lock
        if self.schema_version != (version := self.value("PRAGMA schema_version")):
            needs = {table: {"session_id", "input_tokens"} for table in USAGE_TABLES}
            needs["sessions"] = {"id", "input_tokens"}
            needs["messages"] = {"session_id", "role", "timestamp"}
            needs["session_admissions"] = {"target_session_id", "request_id", "principal_id"}
            self.tables = {table: found for table in needs if (found := self.columns(table)) >= needs[table]}
            self.usage_tables = [table for table in USAGE_TABLES if table in self.tables]
            self.schema_version = version
        just_created = not version and not self.named
        if not just_created and not self.usage_tables and "sessions" not in self.tables:
            raise self.explain(sqlite3.Error("it has no table of sessions or usage"))

    def cells(self, table: str, *names: str) -> str:
        return ", ".join(name if name in self.tables[table] else "NULL" for name in names)

    def checksum(self, table: str) -> str:
        """SQL for a small whole number that moves when a counter does, whatever its cells hold."""

        def over(form: str) -> str:
            counts, fractions = (
                " + ".join(form.format(name) for name in names if name in self.tables[table]) or "0"
                for names in (COUNTER_COLUMNS[:5], (*COUNTER_COLUMNS[6:], "last_seen"))
            )
            return f"((({fractions}) * 1e6 & 0x7fffffff) + {counts}) & 0x7fffffff"

        return f"COALESCE({over('{}')}, {over('IFNULL({}, 0)')}, 0)"  # the first is quicker, and rarely NULL

    def marks(self) -> Marks:
        with self.reading():
            last = [
                self.value(f"SELECT IFNULL(MAX(rowid), 0) FROM {table}") if table in self.tables else 0
                for table in ("sessions", "messages", USAGE_TABLES[0])
            ]
            checksum = self.value("SELECT COUNT(*) FROM sessions") if "sessions" in self.tables else 0
            for table in self.usage_tables:
                checksum += self.value(f"SELECT SUM({self.checksum(table)}) FROM {table}") or 0
        if not self.usage_tables and "sessions" in self.tables:
            # These counters lie behind each session's prompt on disk: slow to reach, so a few at a time.
            page = f"SELECT rowid, {self.checksum('sessions')} AS part FROM sessions WHERE rowid > ? ORDER BY 1 LIMIT ?"
            after = -1
            while after is not None:
                ((after, part),) = self.query(f"SELECT MAX(rowid), SUM(part) FROM ({page})", (after, SESSIONS_PER_READ))
                checksum += part or 0
        return Marks(checksum, *last)

    def ids_past(self, marks: Marks) -> set[object]:
        """The sessions with a new row in any table."""
        sources = (
            ("sessions", "id", marks.last_session),
            ("messages", "session_id", marks.last_message),
            (USAGE_TABLES[0], "session_id", marks.last_counter),
        )
        ids: set[object] = set()
        for table, column, after in sources:
            while table in self.tables:
                page = self.query(f"SELECT rowid, {column} FROM {table} WHERE rowid > ? ORDER BY 1 LIMIT 999", [after])
                if not page:
                    break
                after = page[-1][0]
                ids.update(cell for _, cell in page)
        return ids

    def ids_seen_since(self, moment: float) -> set[object]:
        with self.reading():
            if "last_seen" not in self.tables.get(USAGE_TABLES[0], ()):
                return set()
            found = self.query(f"SELECT session_id FROM {USAGE_TABLES[0]} WHERE last_seen > ?", [moment])
        return {cell for (cell,) in found}

    def all_ids(self) -> list[object]:
        with self.reading():
            numbered = self.query("SELECT rowid, id FROM sessions") if "sessions" in self.tables else []
            others = [self.query(f"SELECT DISTINCT session_id FROM {table}") for table in self.usage_tables]
        return list(dict.fromkeys(found[-1] for found in chain(sorted(numbered), *others)))

    def read(self, ids: Sequence[object]) -> list[Session]:
        """Those of the sessions that still exist."""
        # Text comes back as bytes, since it may not be UTF-8, so each id is looked up in both forms.
        listed = ", ".join(["?"] * len(ids) + ["CAST(? AS TEXT)"] * len(ids))

        def select(cells: str, table: str, column: str, rest: str = "") -> list[Any]:
            where = f"{column} IN ({listed})" + (f" OR {column} IS NULL" if None in ids else "")
            return self.query(f"SELECT {cells} FROM {table} WHERE ({where}) {rest}", [*ids, *ids])

        heads, requests, rows = [], [], []
        with self.reading():
            if "sessions" in self.tables:
                cells = self.cells("sessions", *ROUTE_COLUMNS[:4], "", *COUNTER_COLUMNS, "started_at", "ended_at")
                checksum = "1" if self.usage_tables else f"1 + {self.checksum('sessions')}"
                about = self.cells("sessions", "source", "parent_session_id")
                # By rowid, the prompts are passed in the file's order, which is three times as fast from a disk.
                rowids = ", ".join(str(rowid) for (rowid,) in select("rowid", "sessions", "id"))
                heads = self.query(f"SELECT id, {checksum}, {cells}, {about} FROM sessions WHERE rowid IN ({rowids})")
            for table in self.usage_tables:
                cells = self.cells(table, *ROUTE_COLUMNS, *COUNTER_COLUMNS, "first_seen", "last_seen")
                cells = f"session_id, {self.checksum(table)}, {cells}"
                rows.append(select(cells, table, "session_id", "ORDER BY rowid"))
            if "session_admissions" in self.tables:
                only_cron = "AND principal_id = 'cron-owner' AND request_id LIKE 'cron:%'"
                requests = select("target_session_id, request_id", "session_admissions", "target_session_id", only_cron)
        return self.assemble(heads, rows, dict(requests))

    def counter_in(self, cells: tuple[Any, ...]) -> Counter | None:
        """Takes the five route cells, the eight counter cells and the two times."""
        route_cells, usage, first, last = cells[:5], usage_in(cells[5:13]), time_of(cells[13]), time_of(cells[14])
        key, route = self.routes.get(route_cells) or self.routes.setdefault(route_cells, route_in(route_cells))
        return Counter(key, route, usage, first, last) if usage else None

    def assemble(self, heads: list[Any], tables: list[list[Any]], requests: dict[object, object]) -> list[Session]:
        head_of = {head[0]: head for head in heads}
        rows_of: dict[object, list[tuple[int, Any]]] = {cell: [] for cell in head_of}
        for table, rows in enumerate(tables):
            for row in rows:
                rows_of.setdefault(row[0], []).append((table, row))
        sessions = []
        for cell, numbered in rows_of.items():
            name, checksum, spoilt = text_of(cell), 0, 0
            started_at = own = source = parent = None
            if cell in head_of:
                _, checksum, *cells, source, parent = head_of[cell]
                own, started_at = self.counter_in(tuple(cells)), time_of(cells[-2])
                own, spoilt = (Counter(TOTAL_KEY, *own[1:]), 0) if own else (None, 1)
            counters: dict[int, tuple[int, Counter]] = {}
            for table, row in numbered:
                checksum += row[1]
                counter = self.counter_in(row[2:])
                if not counter:
                    spoilt += 1
                elif counter.key not in counters:
                    counters[counter.key] = table, counter
                elif counters[counter.key][0] == table:  # `task` outside the key: NULL and '' are two rows
                    counters[counter.key] = table, merged(counters[counter.key][1], counter)
            if name.encode() != cell:
                self.odd_ids[name] = cell
            problem = f"impossible counts in {spoilt} of its rows, which are left out" if spoilt else ""
            sessions.append(with_providers(Session(
                name, started_at, name_of(source), text_of(parent), text_of(requests.get(cell)), own,
                [counter for _, counter in counters.values()], problem, checksum,
            )))
        return sessions

    def call_times(self, session_id: str, since: float) -> list[float]:
        """When the assistant spoke: once for each main-loop call, but for copies and deletions."""
        times: list[float] = []
        cell = self.odd_ids.get(session_id, session_id)
        while "messages" in self.tables:
            page = self.query(
                "SELECT timestamp FROM messages WHERE session_id = CAST(? AS TEXT) AND timestamp > ? AND timestamp < ?"
                " AND role = 'assistant' ORDER BY timestamp LIMIT 2000",
                (cell, times[-1] if times else max(since, EARLIEST), LATEST),
            )
            times += [moment for (moment,) in page if isinstance(moment, (float, int))]
            if len(page) < 2000 or not times:
                break
        return times

    def as_called(self, route: Route) -> Route:
        if route.task or route.provider not in ("openai", "openai-codex"):
            return route
        if self.codex is None:
            self.codex = uses_codex_runtime(os.path.join(self.home, "config.yaml"))
        return route._replace(codex=self.codex)


def merged(one: Counter, other: Counter) -> Counter:
    times = [moment for moment in (one.last_seen, other.last_seen) if moment]
    return one._replace(usage=one.usage.plus(other.usage), last_seen=max(times, default=None))


def uses_codex_runtime(config: str) -> bool:
    try:
        content = read_bytes(config, 2**22).replace(b"\0", b"")
    except FileNotFoundError:
        return False
    except OSError as error:
        message = f"Cannot read {config}, which says whether CC Switch gets these calls from Codex: {error.strerror}."
        raise Failure(EXIT_BAD_HERMES, f"{message} Check its permissions.") from error
    if b"codex_app_server" not in content.lower():
        return False
    import re

    return bool(re.search(rb"(?im)^[^#\n]*\bopenai_runtime['\"]?\s*:\s*['\"]?codex_app_server\b", content))


# ------------------------------------------------------------------------------------------------ Other machines

EXPORT_FORMAT, EXPORT_VERSION = "hermes-usage-export", 1
LARGEST_EXPORT = 256 * 2**20


class ExportedFile:
    """One profile of an export."""

    def __init__(self, document: dict[str, Any], profile: dict[str, Any]) -> None:
        self.host, self.wsl = text_of(document["host"]) or "unknown", document["wsl"] is True
        self.place, self.profile = text_of(profile["path"]), f"{self.host}/{text_of(profile['name'])}"
        routes = [
            Route(text_of(model) or "unknown", name_of(provider), origin_of(text_of(url)), name_of(task), free is True)
            for model, provider, url, task, free in profile["routes"]
        ]

        def counter(key: str, route: int, first_seen: object, last_seen: object, *cells: Any) -> Counter:
            usage = usage_in((*cells[:-1], cells[-1] / DOLLAR, 0))
            if usage is None or len(key) > 16:
                raise ValueError("impossible counter")
            return Counter(int(key, 16) % 2**63, routes[route], usage, time_of(first_seen), time_of(last_seen))

        self.times = {text_of(s["id"]): sorted(filter(None, map(time_of, s["times"]))) for s in profile["sessions"]}
        self.sessions = [
            Session(
                text_of(s["id"]), time_of(s["started_at"]), name_of(s["source"]), text_of(s["parent"]),
                text_of(s["cron_request"]), counter(*s["own"]) if s["own"] else None,
                [counter(*cells) for cells in s["counters"]], text_of(s["problem"]),
            )
            for s in profile["sessions"]
        ]

    def call_times(self, session_id: str, since: float) -> list[float]:
        return [moment for moment in self.times.get(session_id, ()) if moment > since]

    def as_called(self, route: Route) -> Route:
        return route._replace(remote=not self.wsl)  # WSL can share Windows' loopback address


if TYPE_CHECKING:
    Source = HermesFile | ExportedFile


def exported_profile(file: HermesFile) -> dict[str, Any]:
    routes: dict[Route, int] = {}

    def cells(counter: Counter) -> list[object]:
        route = routes.setdefault(counter.route, len(routes))
        return [f"{counter.key:x}", route, counter.first_seen, counter.last_seen, *counter.usage]

    def times(session: Session) -> list[float]:
        """None are needed where the counters put every main-loop call in one quarter hour."""
        rows = [counter for counter in session.counters if not counter.route.task]
        quarters = {(moment or 0) // QUARTER_HOUR for row in rows for moment in (row.first_seen, row.last_seen)}
        all_in_rows = session.own and session.own.usage.counts == total_of([row.usage for row in rows]).counts
        dated = len(quarters) == 1 and all(row.first_seen not in (None, session.started_at) for row in rows)
        return [] if all_in_rows and dated else file.call_times(session.id, 0)

    sessions = [
        {
            "id": s.id, "started_at": s.started_at, "source": s.source, "parent": s.parent,
            "cron_request": s.cron_request, "problem": s.problem, "own": s.own and cells(s.own),
            "counters": [cells(counter) for counter in s.counters], "times": times(s),
        }
        for ids in batches(file.all_ids(), SESSIONS_PER_READ)
        for s in file.read(ids)
    ]
    return {"name": file.profile, "path": file.place, "routes": [route[:5] for route in routes], "sessions": sessions}


def encode_export(profiles: list[dict[str, Any]], failures: list[Failure]) -> str:
    """ASCII only, so that it passes through PowerShell's pipes whatever their encoding."""
    import json
    import platform
    import zlib

    body = json.dumps(profiles, separators=(",", ":"))
    head = {
        "format": EXPORT_FORMAT, "version": EXPORT_VERSION, "host": platform.node(),
        "wsl": sys.platform == "linux" and "microsoft" in platform.release().lower(),
        "failures": [str(failure) for failure in failures], "crc32": zlib.crc32(body.encode()),
    }
    return f'{json.dumps(head)[:-1]}, "profiles": {body}}}\n'


def decode_export(content: bytes, name: str) -> Iterator[ExportedFile | Failure]:
    import json
    import zlib

    def refusal(reason: str, remedy: str = "Make it again with --export, and copy it whole.") -> Failure:
        return Failure(EXIT_BAD_HERMES, f"Cannot import {name}: {reason}. {remedy}")

    if len(content) > LARGEST_EXPORT:
        raise refusal(f"it is over {LARGEST_EXPORT >> 20} MiB", "Export one profile at a time, with --hermes-db.")
    if not looks_like_export(content):
        raise refusal("it is not an export of hermes-usage-sync" if content.strip() else "it is empty")
    try:
        document = json.loads(content)
        if document["version"] != EXPORT_VERSION:
            raise refusal("it was made by a newer version", "Upgrade hermes-usage-sync on this machine.")
        if document["crc32"] != zlib.crc32(json.dumps(document["profiles"], separators=(",", ":")).encode()):
            raise ValueError("checksum")
        while document["profiles"]:
            yield ExportedFile(document, document["profiles"].pop(0))
        for message in document["failures"]:
            yield Failure(EXIT_BAD_HERMES, f"On {text_of(document['host'])}: {text_of(message)}")
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError):
        raise refusal("it is cut off or damaged") from None


def looks_like_export(content: bytes) -> bool:
    return f'"{EXPORT_FORMAT}"'.encode() in content[:200].replace(b"\0", b"")  # PowerShell's > writes UTF-16


def read_import(name: str) -> Iterator[ExportedFile | Failure]:
    """The profiles in a file, in each export of a folder, or on standard input."""
    try:
        path = full_path(name)
        if name == "-":
            yield from decode_export(sys.stdin.buffer.read(LARGEST_EXPORT + 1), "standard input")
        elif os.path.isdir(path):
            files = [os.path.join(path, file) for file in sorted(os.listdir(path)) if not file.startswith(".")]
            exports = [file for file in files if os.path.isfile(file) and looks_like_export(read_bytes(file, 200))]
            if not exports:
                raise Failure(EXIT_NO_HERMES, f"There is no export in {path}. Make one with --export.")
            yield from chain.from_iterable(map(read_import, exports))
        else:
            yield from decode_export(read_bytes(path, LARGEST_EXPORT + 1), path)
    except OSError as error:
        code = EXIT_NO_HERMES if isinstance(error, FileNotFoundError) else EXIT_BAD_HERMES
        yield Failure(code, f"Cannot import {name}: {error.strerror}. Check the path given to --import.")
    except Failure as failure:
        yield failure


def run_remote(command: str, seconds: int) -> bytes | Failure:
    """Feeds this file to a Python somewhere else, and returns the export that it prints."""
    import shlex
    import subprocess
    import tempfile

    # Files, not pipes: a grandchild that outlives the time limit would keep a pipe open.
    with open(__file__, "rb") as script, tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        line = f"{command} - --export -"
        try:
            code = subprocess.run(
                line if sys.platform == "win32" else shlex.split(line), stdin=script, stdout=out, stderr=err,
                timeout=seconds, check=False, creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            ).returncode
            size = out.tell()
            out.seek(0)
            content = out.read(min(size, 2 * LARGEST_EXPORT))
            start = content.find(f'{{"format": "{EXPORT_FORMAT}"'.encode())  # a login script may print first
            if start >= 0 and code in (0, EXIT_BAD_HERMES):
                return content[start : content.find(b"\n", start) + 1 or None]
            err.seek(max(0, err.tell() - 400))
            said = " ".join(err.read().replace(b"\0", b"").decode(errors="replace").split())
            reason = f"it exited with code {code} and no export" + (f" ({said})" if said else "")
        except subprocess.TimeoutExpired:
            reason = f"it gave no answer in {seconds} s (--remote-timeout)"
        except (OSError, ValueError) as error:
            reason = f"it could not be started ({error})"
    remedy = "Check that it starts Python 3.8+ there without asking for a password."
    return Failure(EXIT_NO_HERMES, f"The remote `{command}` failed: {reason}. {remedy}")


def read_remote(command: str, answer: bytes | Failure) -> Iterator[ExportedFile | Failure]:
    try:
        yield from [answer] if isinstance(answer, Failure) else decode_export(answer, f"the answer of `{command}`")
    except Failure as failure:
        yield Failure(EXIT_NO_HERMES, str(failure))


def fetch_exports(options: Options) -> Iterator[ExportedFile | Failure]:
    """Runs the remotes now, side by side, so that no lock is held meanwhile. Exports are decoded as they are used."""
    answers: list[bytes | Failure] = []
    if options.remotes:
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(16) as pool:
            answers = list(pool.map(lambda command: run_remote(command, options.remote_timeout), options.remotes))
    return chain(*map(read_import, options.imports), *map(read_remote, options.remotes, answers))


# ===================================================================================================== Book: rules

SLACK = 0.2  # Hermes stamps a call's message within this many seconds of its counter
RECOVERED = "recovered"  # the source of a session that Hermes has lost and made up again
DEAREST_TOKEN = 1000 * DOLLAR // 10**6


class File(NamedTuple):
    """What the ledger knows about one Hermes database."""

    id: int
    host: str  # empty for this machine
    path: str
    profile: str
    gone: bool = False
    caught_up: bool = False  # read whole since the ledger began or was last adopted
    read_at: float = 0
    read_whole_at: float = 0
    counters: int = 0
    checksum: int = 0
    last_session: int = 0
    last_message: int = 0
    last_counter: int = 0

    @property
    def marks(self) -> Marks:
        return Marks(self.checksum, self.last_session, self.last_message, self.last_counter)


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
        recovered_at = session.started_at if session.started_at not in (None, started_at) else self.recovered_at
        about = self.source or session.source, self.parent or session.parent, self.cron_request or session.cron_request
        return Known(self.id, self.name, started_at, recovered_at, *about, self.holders)


class Snapshot(NamedTuple):
    key: int
    first_seen: float | None
    last_seen: float | None
    file: int
    live: int  # 0 once the file has lost the counter or it has fallen; kept for the peak
    usage: Usage


class Growth(NamedTuple):
    counter: Counter
    usage: Usage
    after: float | None  # the time of the last call booked before; None if these are the counter's first
    loose: bool = False  # the counter's own times say little: it was seeded, or is only in `sessions`
    late_bill: bool = False  # a cost for calls that were booked without one


class Window(NamedTuple):
    start: float
    end: float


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
        return parts if self.rest is NOTHING else [*parts, self.rest]


def is_believable(usage: Usage) -> bool:
    """On relays, Hermes can store a cost that is a million times too high."""
    return usage.cost_nano < sum(usage.tokens) * DEAREST_TOKEN


def sort_out(session: Session, true_start: float | None) -> Reading:
    """`hermes sessions recover` invents a start and sets the total back to 0. The ledger may have the true start."""
    main_loop = [counter for counter in session.counters if not counter.route.task]
    own, recovered = session.own.usage if session.own else NOTHING, session.source == RECOVERED
    starts = [true_start, session.started_at]
    if recovered and not true_start:  # a second seed still shows it, by being dated before the first counter
        starts += [c.first_seen for c in main_loop[1:] if (c.first_seen or 0) <= (main_loop[0].first_seen or 0)]
    seeds = {counter.key for counter in main_loop if counter.first_seen and counter.first_seen in starts}
    counted = total_of([counter.usage for counter in main_loop])
    if seeds and len(main_loop) > 1:
        # A second migration seeds the same usage again under another key.
        for index, counter in reversed(list(enumerate(main_loop))):
            if counter.key in seeds and (recovered or not own.falls_short_of(counter.usage)):
                excess = counter.usage.lower(counted.beyond(own))
                if recovered:  # with no total to go by, it repeats at most what the earlier counters hold
                    excess = excess.lower(total_of([earlier.usage for earlier in main_loop[:index]]))
                main_loop[index], counted = counter._replace(usage=counter.usage.minus(excess)), counted.minus(excess)
    rest = own.beyond(counted)
    rest = rest if any(rest.counts) else NOTHING
    last_seen = max([c.last_seen for c in main_loop if c.last_seen], default=None)
    route = session.own.route if session.own else Route("unknown", "", "", "", False)
    total = Counter(TOTAL_KEY, route, counted.plus(rest) if rest is not NOTHING else counted, None, last_seen)
    auxiliary = [counter for counter in session.counters if counter.route.task]
    return Reading(main_loop, auxiliary, total, rest, seeds, bool(session.problem), recovered)


def is_snapshot_of(snapshot: Snapshot, counter: Counter) -> bool:
    if snapshot.key != counter.key:
        return False
    if snapshot.first_seen and counter.first_seen:
        return snapshot.first_seen == counter.first_seen
    return (counter.first_seen or 0) <= (snapshot.last_seen or LATEST)


def same_session(
    session: Session, namesakes: list[tuple[Known, list[Snapshot]]], file: int, times: Times
) -> Known | None:
    """Which of the ledger's sessions with its id this one is, if any.

    Some ids are not random or are used again, and `hermes sessions recover` invents a start.
    """
    dated = {(counter.key, counter.first_seen) for counter in session.counters if counter.first_seen}
    began = session.started_at or min((first_seen or 0 for _, first_seen in dated), default=0)
    recovered = session.source == RECOVERED

    def likeness(known: Known, snapshots: list[Snapshot]) -> int:
        booked = {(snapshot.key, snapshot.first_seen) for snapshot in snapshots if snapshot.first_seen}
        if dated & booked:
            return 4
        starts = {known.started_at, known.recovered_at, *(first_seen for _, first_seen in booked)} - {None}
        if session.started_at in starts or any(first_seen == known.started_at for _, first_seen in dated):
            return 3  # a seed keeps the start that its session had
        for total in () if dated and booked and not recovered else snapshots:
            # Where there were rows, its time is a counter's. Otherwise it is the message's own.
            last_call, slack = total.last_seen, SLACK if booked and (recovered or total.file == file) else 0
            if total.key == TOTAL_KEY and last_call and any(abs(t - last_call) <= slack for t in times(last_call - 1)):
                return 2  # a call that is booked is among its messages
        undated = not (dated and booked) and not (session.started_at and known.started_at)
        return int(undated and began <= (latest(snapshots) or known.started_at or LATEST))

    best, _, index = max((likeness(k, s), file in k.holders, index) for index, (k, s) in enumerate(namesakes))
    return namesakes[index][0] if best else None


def latest(snapshots: Iterable[Snapshot]) -> float | None:
    return max((snapshot.last_seen for snapshot in snapshots if snapshot.last_seen), default=None)


def previous_in(history: list[Snapshot], file: int) -> Snapshot | None:
    return next((snapshot for snapshot in history if snapshot.file == file and snapshot.live), None)


def base_of(counter: Counter, history: list[Snapshot], file: int, exported: bool, repeated: bool = False) -> Usage:
    """How much of a counter is booked already. `history` is its snapshots from every file.

    `repeated` says that the session's messages show calls that are new to this file but not to the ledger.
    """
    current, previous = counter.usage, previous_in(history, file)
    peak = Usage(*map(max, zip(*(snapshot.usage for snapshot in history))))
    if exported or not previous:  # an export may be old or our own; a new file may be a rename or a copy
        return current.lower(peak)
    if current.falls_short_of(previous.usage):  # restored: go on from here
        return current
    booked_until = latest(snapshot for snapshot in history if snapshot.file == file)
    undone = (counter.last_seen or LATEST) <= (booked_until or 0)  # a restore, that is
    refreshed = any((s.usage.counts, s.last_seen) == (current.counts, counter.last_seen) for s in history)
    if undone or refreshed or repeated:
        return previous.usage.higher(current.lower(peak))
    if not previous.usage.cost_nano:  # if the same calls had a cost once, a damaged cell has been repaired
        return max(s.usage for s in history if s.usage.counts == previous.usage.counts)
    return previous.usage


def growth_of(counter: Counter, snapshots: list[Snapshot], file: File, repeated: bool) -> Growth:
    history = snapshots and [snapshot for snapshot in snapshots if is_snapshot_of(snapshot, counter)]
    if not history:
        return Growth(counter, counter.usage, None)
    base, previous = base_of(counter, history, file.id, bool(file.host), repeated), previous_in(history, file.id)
    after = previous.last_seen if previous and previous.usage.counts == base.counts else latest(history)
    usage = counter.usage.beyond(base)
    return Growth(counter, usage, after, late_bill=not base.cost_nano and not any(usage.counts))


def was_undone(total: Counter, snapshots: list[Snapshot], file: int, times: Times) -> bool:
    """Whether a restore was undone and the session then went on: some of the "new" calls have old messages."""
    history = [snapshot for snapshot in snapshots if snapshot.key == TOTAL_KEY and snapshot.file == file]
    previous, booked_until = previous_in(history, file), latest(history) or 0
    if not previous or not previous.last_seen or previous.last_seen >= booked_until:
        return False
    since = times(previous.last_seen)
    return sum(moment > booked_until for moment in since) < total.usage.calls - previous.usage.calls <= len(since)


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


def surely_grown(reading: Reading, snapshots: list[Snapshot], file: int) -> set[int]:
    """When one counter falls, the total hides the growth of the others. Their times still show it."""
    now = {counter.key: counter.usage for counter in (reading.total, *reading.main_loop, *reading.auxiliary)}
    held = {snapshot.key: snapshot for snapshot in snapshots if snapshot.file == file and snapshot.live}
    fallen = any(now.get(key, NOTHING).falls_short_of(snapshot.usage) for key, snapshot in held.items())
    if not (fallen or reading.damaged or reading.recovered):
        return set()
    totals = [snapshot for snapshot in snapshots if snapshot.key == TOTAL_KEY]
    booked_until = latest(total for total in totals if total.file == file) or latest(totals) or LATEST
    return {
        counter.key
        for counter in reading.main_loop
        if (counter.key not in reading.seeds or (reading.recovered and counter.key in held))
        and ((counter.last_seen if counter.key in held else counter.first_seen) or 0) > booked_until
    }


def pooled(growths: list[Growth]) -> list[Growth]:
    """Seeds and the session's own counters divide the same calls among them column by column. Joins them again."""
    loose = sorted((growth for growth in growths if growth.loose), key=lambda growth: -growth.usage.calls)
    parts = [growth for growth in loose if growth.counter.route == loose[0].counter.route or not growth.usage.calls]
    if len(parts) < 2:
        return growths
    counter = parts[0].counter._replace(usage=total_of([part.counter.usage for part in parts]))
    joined = parts[0]._replace(counter=counter, usage=total_of([part.usage for part in parts]))
    return [joined, *(growth for growth in growths if growth not in parts)]


def session_growth(reading: Reading, snapshots: list[Snapshot], file: File, repeated: bool) -> list[Growth]:
    total = growth_of(reading.total, snapshots, file, repeated)
    growths = []
    for counter in reading.main_loop:
        growth = growth_of(counter, snapshots, file, repeated)
        if counter.key in reading.seeds or not counter.last_seen:
            growth = growth._replace(after=total.after, loose=True)
        elif growth.after and growth.after < (total.after or 0) < counter.last_seen:
            growth = growth._replace(after=total.after)  # the messages in between are other routes'
        growths.append(growth)
    if snapshots or reading.seeds or reading.rest is not NOTHING:
        growths = within_total(growths, total, reading, surely_grown(reading, snapshots, file.id))
        growths = pooled([growth for growth in growths if growth.usage != NOTHING])
    for counter in reading.auxiliary:
        growth = growth_of(counter, snapshots, file, repeated)
        if growth.after and growth.after < file.read_at < (counter.last_seen or 0):
            growth = growth._replace(after=file.read_at)  # they leave no message, but had not been made by then
        growths.append(growth)
    growths = [g if is_believable(g.counter.usage) else g._replace(usage=Usage(*g.usage.counts)) for g in growths]
    return [growth for growth in growths if growth.usage != NOTHING]


def next_snapshots(counters: list[Counter], held: list[Snapshot], file: int, may_fall: bool) -> list[Snapshot]:
    """What replaces a file's live snapshots of a session. Those that are gone or have fallen are retired."""
    snapshots = []
    for counter in counters:
        previous = next((s for s in held if is_snapshot_of(s, counter)), None) if held else None
        current = Snapshot(counter.key, counter.first_seen, counter.last_seen, file, 1, counter.usage)
        if previous and not may_fall:
            current = current._replace(usage=counter.usage.higher(previous.usage))
            current = current._replace(last_seen=latest([current, previous]))
        if previous and not any(map(lt, current.usage, previous.usage)):
            held = [snapshot for snapshot in held if snapshot is not previous]
        snapshots.append(current)
    return snapshots + [snapshot._replace(live=int(not may_fall)) for snapshot in held]


def spread(count: int, start: float, end: float, opening: bool) -> list[float]:
    """Evenly spaced times, the last at `end`. The first is at `start` if it opened the counter, else after it."""
    if count <= 1:
        return [end]
    step = (end - start) / (count - opening)
    return [max(start, end - step * back) for back in range(count - 1, -1, -1)]


def choose_messages(times: list[float], count: int, after: float | None) -> list[float]:
    """The `count` messages most likely to be calls. Compaction and /branch copy messages in one burst."""
    booked = min(len(times) - count, sum(moment <= after + SLACK for moment in times)) if after else 0
    times = times[max(0, booked) :]
    if len(times) <= count:
        return times
    gaps = [DAY, *map(sub, times[1:], times), DAY]
    loneliest = sorted(range(len(times)), key=lambda index: min(gaps[index], gaps[index + 1]))[-count:]
    return [times[index] for index in sorted(loneliest)]


def last_call_among(times: list[float], count: int) -> float:
    """The last message, unless the session ends in a burst of copies."""
    in_burst = 0 < count < len(times) and times[-1] - times[-2] < SLACK
    return choose_messages(times, count, None)[-1] if in_burst else times[-1]


def window_of(growth: Growth, opened: float | None, closed: float | None, now: float, recent: bool) -> Window:
    """From when to when the calls were made. `opened` and `closed` are the session's first and last known moments.

    If Hermes has no later time for it than what is booked, growth that is known to be `recent` is dated now.
    """
    counter = growth.counter
    end = closed if growth.loose else counter.last_seen
    if not end or (growth.loose and end <= (growth.after or 0)):
        end = now if growth.after and recent else end or counter.last_seen or counter.first_seen or opened or now
    end = min(end, now)
    return Window(min(growth.after or counter.first_seen or opened or end, end), end)


def place_calls(growths: list[Growth], windows: list[Window], times: Times) -> list[list[float]]:
    """When each growth's calls were made: by the session's messages where a quarter hour is at stake, else evenly."""
    placed = [spread(g.usage.calls, *window, not g.after) for g, window in zip(growths, windows)]
    main_loop = [index for index, growth in enumerate(growths) if not growth.counter.route.task and growth.usage.calls]
    if all(windows[index].start // QUARTER_HOUR == windows[index].end // QUARTER_HOUR for index in main_loop):
        return placed
    free = times(min(windows[index].start for index in main_loop) - SLACK)
    for index in sorted(main_loop, key=lambda index: (growths[index].loose, windows[index].end - windows[index].start)):
        growth, (start, end), count = growths[index], windows[index], growths[index].usage.calls
        chosen = choose_messages([t for t in free if start - SLACK <= t <= end + SLACK], count, growth.after)
        if chosen:
            claimed = set(chosen)
            free = [moment for moment in free if moment not in claimed]
            calls = [min(max(start, chosen[call * len(chosen) // count]), end) for call in range(count)]
            if not growth.loose:  # the counter knows these two exactly
                calls[0] = calls[0] if growth.after or not growth.counter.first_seen else start
                calls[-1] = end
            placed[index] = calls
    return placed


def share(amounts: Sequence[int], start: int, stop: int, count: int) -> list[int]:
    """What calls `start` up to `stop` get when amounts are shared among `count` calls. The shares add up exactly."""
    return [amount * stop // count - amount * start // count for amount in amounts]


def by_quarter_hour(usage: Usage, calls: list[float]) -> list[tuple[float, float, Sequence[int]]]:
    """The first call, the last call and the usage of each entry."""
    if calls[0] // QUARTER_HOUR == calls[-1] // QUARTER_HOUR:
        return [(calls[0], calls[-1], usage)]
    quarters = [moment // QUARTER_HOUR for moment in calls]
    starts = [0, *(call for call in range(1, len(calls)) if quarters[call] != quarters[call - 1]), len(calls)]
    return [(calls[a], calls[b - 1], share(usage, a, b, len(calls))) for a, b in zip(starts, starts[1:])]


# ================================================================================================ Book: the ledger

LEDGER_VERSION = 1
USAGE_TYPED = ", ".join(f"{name} INTEGER" for name in Usage._fields)
LEDGER_SCHEMA = f"""
CREATE TABLE settings (name TEXT PRIMARY KEY, value);
CREATE TABLE files (id INTEGER PRIMARY KEY, host TEXT, path TEXT, profile TEXT, gone INTEGER, caught_up INTEGER,
    read_at REAL, read_whole_at REAL, counters INTEGER,
    checksum INTEGER, last_session INTEGER, last_message INTEGER, last_counter INTEGER);
CREATE TABLE routes (id INTEGER PRIMARY KEY, model TEXT, provider TEXT, origin TEXT, task TEXT,
    subscription INTEGER, codex INTEGER, remote INTEGER);
CREATE TABLE sessions (id INTEGER PRIMARY KEY, name TEXT, started_at REAL, recovered_at REAL,
    source TEXT, parent TEXT, cron_request TEXT);
CREATE INDEX sessions_by_name ON sessions (name);
CREATE TABLE holdings (session INTEGER, file INTEGER, fingerprint INTEGER, checksum INTEGER, counters INTEGER,
    problem TEXT, {USAGE_TYPED}, PRIMARY KEY (session, file)) WITHOUT ROWID;
CREATE INDEX holdings_by_file ON holdings (file, checksum, counters);
CREATE INDEX holdings_with_problems ON holdings (problem) WHERE problem > '';
CREATE TABLE counter_snapshots (session INTEGER, key INTEGER, first_seen REAL, last_seen REAL, file INTEGER,
    live INTEGER, {USAGE_TYPED});
CREATE INDEX snapshots_by_session ON counter_snapshots (session);
CREATE TABLE entries (id INTEGER PRIMARY KEY, file INTEGER, session INTEGER, route INTEGER, growth INTEGER,
    found_by TEXT, late_bill INTEGER, first_at REAL, last_at REAL, {USAGE_TYPED});
CREATE TABLE plans (entry INTEGER PRIMARY KEY, turn INTEGER, state TEXT, carrier INTEGER, status_code INTEGER,
    row_count INTEGER, input_tokens INTEGER, output_tokens INTEGER, cache_read_tokens INTEGER,
    cache_write_tokens INTEGER, input_nano INTEGER, output_nano INTEGER, cache_read_nano INTEGER,
    cache_write_nano INTEGER, flat_nano INTEGER);
CREATE TABLE totals (route INTEGER, state TEXT, row_count INTEGER, planned_nano INTEGER, {USAGE_TYPED},
    PRIMARY KEY (route, state));
CREATE TABLE inherited ({USAGE_TYPED});
PRAGMA user_version = {LEDGER_VERSION}"""
# Version 1.0 ignores user_version. It saves its state first, so this stops it before it touches the dashboard.
STOP_VERSION_1 = """CREATE TRIGGER IF NOT EXISTS superseded BEFORE INSERT ON snapshots BEGIN
    SELECT RAISE(ABORT, 'hermes-usage-sync 2 has taken over: replace this copy of the script'); END"""


def sums(prefix: str = "", names: Sequence[str] = Usage._fields) -> str:
    return ", ".join(f"IFNULL(CAST(TOTAL({prefix}{name}) AS INTEGER), 0)" for name in names)


class Ledger(Database):
    """The state database, under its write lock from opening to closing. Nothing is saved until `commit`.

    With `save` off no file is created. With `wait` off, a ledger that is locked is worked on as a copy in memory.
    """

    LOCK_WAIT = 0.2  # SQLite's own wait cannot be interrupted by Ctrl-C
    PATIENCE = 900

    def __init__(self, path: str, save: bool, wait: bool = True) -> None:
        self.path, self.save, self.from_version_1 = path, save, False
        exists = os.path.exists(path)
        if exists and os.path.basename(path) != "sync-state.db":
            self.check_kind()
        if save and not exists:
            os.makedirs(os.path.dirname(path), mode=0o700, exist_ok=True)
            os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
        super().__init__(path, "rw" if exists or save else "memory")
        try:
            if not self.lock(self.PATIENCE if wait else 0):
                self.work_on_copy()
            self.query("PRAGMA cache_size = -4000")
            self.create_tables()
        except BaseException:
            self.db.close()
            raise

    def explain(self, error: Exception) -> Failure:
        if isinstance(error, sqlite3.OperationalError) and "no such" not in str(error):
            remedy = "Check the disk's free space and the file's permissions; the next sync will catch up."
            remedy = "Another sync is still running; try again later." if "locked" in str(error) else remedy
            return Failure(EXIT_WRITE, f"Cannot write the ledger {self.path}: {error}. {remedy}")
        return Failure(
            EXIT_ATTENTION,
            f"Stopped, because without its ledger a sync could count calls twice.\n{self.path} is damaged or is not a "
            f"ledger: {error}.\nCheck --state-db, or put back a backup of it. Failing that, move it away and run "
            "--adopt, which keeps the dashboard as it is and goes on from there.",
        )

    def check_kind(self) -> None:
        """A wrong --state-db must not get Hermes' or CC Switch's database opened for writing."""
        super().__init__(self.path, "ro")
        try:
            self.tables()
        except Failure as failure:
            if failure.code == EXIT_ATTENTION:  # not for being locked
                raise
        finally:
            self.db.close()

    def tables(self) -> set[str]:
        version = self.value("PRAGMA user_version")
        tables = {name for (name,) in self.query("SELECT name FROM sqlite_master WHERE type = 'table'")}
        if "counter_snapshots" not in tables and tables - {"snapshots", "runs", "meta", "sqlite_sequence"}:
            raise self.explain(sqlite3.DatabaseError("it has another program's tables"))
        if version > LEDGER_VERSION:
            raise Failure(
                EXIT_ATTENTION,
                f"Stopped, because misreading the ledger could count calls twice.\n{self.path} was written by a newer "
                f"version (format {version}; this one knows {LEDGER_VERSION}).\nUpgrade this copy of the script. To "
                "stay with it, move the ledger away and run --adopt.",
            )
        return tables

    def lock(self, seconds: float = PATIENCE) -> bool:
        deadline = time.monotonic() + seconds
        self.query(f"PRAGMA busy_timeout = {int(min(seconds, self.LOCK_WAIT) * 1000)}")
        while True:
            try:
                if not self.save:
                    self.query("PRAGMA cache_spill = OFF")
                self.query("BEGIN IMMEDIATE")
                break
            except Failure as failure:
                if "locked" not in str(failure.__cause__) or (seconds and time.monotonic() > deadline):
                    raise
                if not seconds:
                    break
        self.query("PRAGMA busy_timeout = 60000")
        return self.db.in_transaction

    def work_on_copy(self) -> None:
        copy = sqlite3.connect(":memory:", isolation_level=None)
        try:
            self.db.backup(copy, sleep=0.05)
        except self.ERRORS as error:
            raise self.explain(error) from error
        self.db.close()
        self.db, self.save = copy, False
        self.lock()

    def create_tables(self) -> None:
        tables = self.tables()
        if "counter_snapshots" in tables:
            return
        for statement in LEDGER_SCHEMA.split(";"):
            self.query(statement)
        if "snapshots" in tables:
            self.query(STOP_VERSION_1)
            self.from_version_1 = bool(self.query("SELECT 1 FROM snapshots LIMIT 1"))
        if self.save:
            os.chmod(self.path, 0o600)

    def commit(self) -> None:
        """Saves and releases the lock. Version 1.0's state is saved only together with its adoption."""
        if self.save and not self.from_version_1:
            self.query("COMMIT")

    def commit_and_lock(self) -> bool:
        """Returns whether the ledger is still as we left it."""
        before = self.value("PRAGMA data_version")
        self.commit()
        return self.db.in_transaction or (self.lock() and bool(self.value("PRAGMA data_version") == before))

    def insert(self, table: str, records: Sequence[Sequence[object]]) -> None:
        try:
            for group in batches(records, 50):
                self.db.execute(f"REPLACE INTO {table} {values_for(len(group), len(group[0]))}", tuple(chain(*group)))
        except sqlite3.Error as error:
            raise self.explain(error) from error

    def setting(self, name: str, default: Any = None) -> Any:
        found = self.query("SELECT value FROM settings WHERE name = ?", [name])
        return default if not found or found[0][0] is None else found[0][0]

    def remember(self, **settings: object) -> None:
        self.insert("settings", [(name, value) for name, value in settings.items() if self.setting(name) != value])

    def last_id(self, table: str) -> int:
        return int(self.value(f"SELECT IFNULL(MAX(id), 0) FROM {table}"))

    def routes(self) -> dict[int, Route]:
        return {number: Route(*cells) for number, *cells in self.query("SELECT * FROM routes")}

    def snapshots(self, session: int) -> list[Snapshot]:
        found = self.query("SELECT * FROM counter_snapshots WHERE session = ?", [session])
        return [Snapshot._make((*cells[1:6], Usage._make(cells[6:]))) for cells in found]

    def held(self) -> tuple[Usage, Usage, int]:
        """What the files hold now, how much of that is copies, and in how many sessions."""
        ((count, *usage),) = self.query(f"SELECT TOTAL(counters > 0), {sums()} FROM holdings")
        spare = ", ".join(f"SUM({name}) - MAX({name}) AS {name}" for name in Usage._fields)
        shared = "session IN (SELECT session FROM holdings GROUP BY 1 HAVING COUNT(*) > 1)"
        (copies,) = self.query(f"SELECT {sums()} FROM (SELECT {spare} FROM holdings WHERE {shared} GROUP BY session)")
        return Usage(*usage), Usage(*copies), int(count)


class Change(NamedTuple):
    """A session that is not as one file last held it."""

    source: Source
    file: File
    session: Session
    number: int  # the ledger's id of it
    reading: Reading

    def times(self, since: float) -> list[float]:
        return self.source.call_times(self.session.id, since)


def fingerprint_of(session: Session) -> int:
    numbers = [(c.key, c.usage, c.first_seen or 0, c.last_seen or 0) for c in (session.own, *session.counters) if c]
    about = digest(session.source, session.parent, session.cron_request, session.problem)
    return hash((session.started_at or 0, session.checksum, about, *numbers))  # no text: its hash differs each run


class Bookkeeper:
    """Books the growth of every file in one transaction of the ledger."""

    def __init__(self, ledger: Ledger, daily: bool = False) -> None:
        self.ledger, self.now = ledger, time.time()
        self.daily = daily  # whether to read everything if that has not been done today
        self.failures: list[Failure] = []
        self.read: list[File] = []
        self.resets = 0
        self.files = {file.id: file for file in map(File._make, ledger.query("SELECT * FROM files"))}
        self.route_ids = {route: number for number, route in ledger.routes().items()}
        self.last_session, self.last_entry = ledger.last_id("sessions"), ledger.last_id("entries")
        self.found_by = ""
        self.unsaved: dict[str, list[Sequence[object]]] = defaultdict(list)  # by table
        self.sources: dict[int, HermesFile] = {}
        self.shared: dict[int, dict[int, Change]] = {}  # by session and file

    def book(self, profiles: list[Profile], exports: Iterable[ExportedFile | Failure] = ()) -> None:
        sources = []
        try:
            for profile in profiles:
                try:
                    sources.append(HermesFile(profile))
                except Failure as failure:
                    self.failures.append(failure)
            self.forget_gone_files({source.place for source in sources})
            if self.ledger.from_version_1:
                self.book_version_1(sources)
            known = {file.path for file in self.files.values() if not file.host}
            for source in sorted(sources, key=lambda source: source.place not in known):
                self.unless_unreadable(self.book_file, source)
            self.book_shared()
        finally:
            for source in sources:
                source.db.close()
        for export in exports:
            if isinstance(export, Failure):
                self.failures.append(export)
            else:
                self.book_export(export)

    def problems(self) -> list[str]:
        """The rows that are left out of the files just read, or of any if none could be."""
        profiles = {file.id: file.profile for file in self.read or self.files.values()}
        sql = "SELECT name, file, problem FROM holdings JOIN sessions ON id = session WHERE problem > ''"
        return [
            f"Session {name!r} of profile {profiles[file]}: {problem}. Correct it in Hermes, or delete the session."
            for name, file, problem in self.ledger.query(sql)
            if file in profiles
        ]

    def counters(self) -> int:
        return sum(file.counters for file in self.files.values())

    def unless_unreadable(self, step: Callable[..., None], *arguments: object) -> None:
        """One bad profile does not stop the others. The sessions booked before it failed are whole."""
        try:
            step(*arguments)
        except Failure as failure:
            if failure.code != EXIT_BAD_HERMES:
                raise
            self.failures += [] if str(failure) in map(str, self.failures) else [failure]
        self.flush()

    def flush(self) -> None:
        while self.unsaved:
            self.ledger.insert(*self.unsaved.popitem())

    def update(self, file: File) -> File:
        if self.files.get(file.id) != file:
            self.files[file.id] = file
            self.ledger.insert("files", [file])
        return file

    def file_at(self, host: str, path: str, profile: str) -> File:
        file = next((file for file in self.files.values() if (file.host, file.path) == (host, path)), None)
        file = file or File(len(self.files) + 1, host, path, profile)
        return self.update(file._replace(profile=profile, gone=False))

    def forget_gone_files(self, present: set[str]) -> None:
        for file in list(self.files.values()):
            if not (file.host or file.gone or file.path in present or may_exist(file.path)):
                self.forget_all_but(file, set())
                self.update(File(file.id, file.host, file.path, file.profile, gone=True))

    def forget(self, session: int, file: File) -> None:
        where = f"WHERE session = {session} AND file = {file.id}"
        self.ledger.query(f"DELETE FROM holdings {where}")
        if not file.host:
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

    def book_file(self, source: HermesFile) -> None:
        """Reads only the sessions that have moved, as long as they explain the file's checksum."""
        marks, started = source.marks(), time.time()
        file = self.file_at("", source.place, source.profile)
        self.sources[file.id] = source
        another_day = time.localtime(file.read_whole_at)[:3] != time.localtime(started)[:3]
        whole = not file.caught_up or (self.daily and another_day) or any(map(lt, marks[1:], file.marks[1:]))
        if whole or marks != file.marks:
            if not whole:
                self.book_ids(source, file, list(source.ids_past(file.marks)))
                checksum, counters = self.held_by(file)
                if checksum != marks.checksum:  # an auxiliary call adds no row, or Hermes wrote meanwhile
                    self.book_ids(source, file, list(source.ids_seen_since(file.read_at - 60)))
                    checksum, counters = self.held_by(file)
                    whole = checksum != marks.checksum and checksum != source.marks().checksum
            if whole:
                self.forget_all_but(file, self.book_ids(source, file, source.all_ids()))
                file = file._replace(caught_up=True, read_whole_at=started)
                checksum, counters = self.held_by(file)
            file = self.update(file._replace(read_at=started, counters=counters, **marks._asdict()))
        self.read.append(file)

    def book_ids(self, source: HermesFile, file: File, ids: list[object]) -> set[int]:
        present: set[int] = set()
        with Progress(f"Reading the sessions of {source.profile}", len(ids)) as progress:
            for batch in batches(ids, SESSIONS_PER_READ):
                present.update(self.book_sessions(source, file, source.read(batch)))
                progress.advance(len(batch))
        return present

    def book_export(self, source: ExportedFile) -> None:
        file, present = self.file_at(source.host, source.place, source.profile), set()
        for batch in batches(source.sessions, SESSIONS_PER_READ):
            present.update(self.book_sessions(source, file, batch))
        self.forget_all_but(file, present)
        self.read.append(self.update(file._replace(caught_up=True, counters=self.held_by(file)[1])))

    def recall(self, names: list[str]) -> dict[str, list[Known]]:
        found = self.ledger.query(
            "SELECT file, fingerprint, sessions.* FROM sessions LEFT JOIN holdings ON session = id"
            f" WHERE name IN ({', '.join('?' * len(names))}) ORDER BY name, id",
            names,
        )
        recalled: dict[str, list[Known]] = {}
        for file, fingerprint, *cells in found:
            known = Known._make((*cells, {}))
            namesakes = recalled.setdefault(known.name, [])
            if not namesakes or namesakes[-1].id != known.id:
                namesakes.append(known)
            if file:
                namesakes[-1].holders[file] = fingerprint
        return recalled

    def identify(self, source: Source, file: File, session: Session, namesakes: list[Known]) -> Known | None:
        if not namesakes or (len(namesakes) == 1 and namesakes[0].started_at == (session.started_at or 0)):
            return namesakes[0] if namesakes else None
        evidence = [(known, self.ledger.snapshots(known.id)) for known in namesakes]
        return same_session(session, evidence, file.id, lambda since: source.call_times(session.id, since))

    def book_sessions(self, source: Source, file: File, sessions: list[Session]) -> list[int]:
        """Returns the ledger's ids of these sessions."""
        self.now = time.time()
        recalled, present = self.recall([session.id for session in sessions]), []
        for session in sessions:
            namesakes, fingerprint = recalled.get(session.id, []), fingerprint_of(session)
            unchanged = [known.id for known in namesakes if known.holders.get(file.id) == fingerprint]
            present += unchanged or [self.book_session(source, file, session, namesakes, fingerprint)]
        self.flush()
        return present

    def book_session(self, source: Source, file: File, session: Session, namesakes: list[Known], mark: int) -> int:
        before = self.identify(source, file, session, namesakes)
        for other in namesakes:
            if other is not before and file.id in other.holders:  # deleted, and the id used again
                self.forget(other.id, file)
        if before:
            known = before.updated(session)
        else:
            self.last_session += 1
            about = session.source, session.parent, session.cron_request
            known = Known(self.last_session, session.id, session.started_at, None, *about, {})
        if known != before:
            self.unsaved["sessions"].append(known[:-1])
        others = {self.files[holder]: theirs for holder, theirs in known.holders.items() if holder != file.id}
        if file.host and any(not other.host and other.path == file.path for other in others):
            return known.id  # an export of this very machine
        reading = sort_out(session, None if known.source == RECOVERED else known.started_at)
        change = Change(source, file, session, known.id, reading)
        if others and not file.host and mark not in others.values():
            self.shared.setdefault(known.id, {})[file.id] = change
            mark = 0  # not booked yet
        else:
            self.book_growth(change, self.ledger.snapshots(known.id) if before else [])
        parts = [part if is_believable(part) else Usage(*part.counts) for part in reading.parts]
        held = known.id, file.id, mark, session.checksum, len(parts), session.problem, *total_of(parts)
        self.unsaved["holdings"].append(held)
        return known.id

    def book_shared(self) -> None:
        """Sessions that changed and are in several files. The file that had most of one books it first."""
        for number, changes in self.shared.items():
            before = self.ledger.snapshots(number)
            had: dict[int, Usage] = {}
            for snapshot in filter(attrgetter("live"), before):
                had[snapshot.file] = had.get(snapshot.file, NOTHING).plus(snapshot.usage)
            booked = [self.sources[file] for file in had if file in self.sources and file not in changes]
            sizes = {file: (had.get(file, ()), total_of(change.reading.parts)) for file, change in changes.items()}
            for file in sorted(changes, key=sizes.__getitem__, reverse=True):
                self.unless_unreadable(self.book_copy, changes[file], before, booked)
                booked += [self.sources[file]] if file in self.sources else []
        self.shared.clear()

    def book_copy(self, change: Change, before: list[Snapshot], booked: list[HermesFile]) -> None:
        """If a call that this file has gained is also in a file that is booked, one was copied from the other."""
        previous = previous_in([snapshot for snapshot in before if snapshot.key == TOTAL_KEY], change.file.id)
        count = change.reading.total.usage.calls - previous.usage.calls if previous else 0
        since = (previous and previous.last_seen or 0) - SLACK
        gained = set(change.times(since)[-count:] if count > 0 else ())
        copied = bool(gained) and any(gained.intersection(file.call_times(change.session.id, since)) for file in booked)
        earlier = [snapshot._replace(live=0) for snapshot in before if snapshot.file != change.file.id]
        self.book_growth(change, self.ledger.snapshots(change.number) + earlier, copied)
        held = fingerprint_of(change.session), change.number, change.file.id
        self.ledger.query("UPDATE holdings SET fingerprint = ? WHERE session = ? AND file = ?", held)

    def book_growth(self, change: Change, snapshots: list[Snapshot], copied: bool = False) -> None:
        source, file, session, number, reading = change
        closed = reading.total.last_seen
        if reading.seeds or reading.rest is not NOTHING or (reading.main_loop and not closed):
            times, ended = change.times(0), max(closed or 0, session.own and session.own.last_seen or 0)
            closed = last_call_among(times, reading.total.usage.calls) if times else ended or None
            reading = reading._replace(total=reading.total._replace(last_seen=closed))
        repeated = copied or (bool(snapshots) and was_undone(reading.total, snapshots, file.id, change.times))
        growths = session_growth(reading, snapshots, file, repeated)
        windows = [window_of(growth, session.started_at, closed, self.now, file.caught_up) for growth in growths]
        routes = [source.as_called(growth.counter.route) for growth in growths]
        # Hermes is not read below this line, so a session is booked whole or not at all.
        for growth, route, calls in zip(growths, routes, place_calls(growths, windows, change.times)):
            self.add_entries(change, growth, route, calls)
        held = [snapshot for snapshot in snapshots if snapshot.file == file.id and snapshot.live]
        if held:
            self.ledger.query(f"DELETE FROM counter_snapshots WHERE session = {number} AND file = {file.id} AND live")
        counters = [*reading.main_loop, *reading.auxiliary, reading.total]
        kept = next_snapshots(counters, held, file.id, may_fall=not file.host and not reading.damaged)
        self.unsaved["counter_snapshots"] += [(number, *snapshot[:-1], *snapshot.usage) for snapshot in kept]
        self.resets += any(not snapshot.live for snapshot in kept[len(counters) :]) if held else 0
        if snapshots and not file.caught_up:  # a renamed profile takes its history along
            for gone in {snapshot.file for snapshot in snapshots if self.files[snapshot.file].gone}:
                self.update(self.files[gone]._replace(profile=file.profile))

    def add_entries(self, change: Change, growth: Growth, route: Route, calls: list[float]) -> None:
        if not (route_id := self.route_ids.get(route)):
            self.route_ids[route] = route_id = len(self.route_ids) + 1
            self.unsaved["routes"].append((route_id, *route))
        content = abs(hash((change.number, growth.counter.key, growth.counter.usage, int(calls[-1])))) >> 1
        found_by = self.found_by or ("sync" if change.file.caught_up else "first read")
        about = change.file.id, change.number, route_id, content, found_by, int(growth.late_bill)
        for first_at, last_at, usage in by_quarter_hour(growth.usage, calls):
            self.last_entry += 1
            self.unsaved["entries"].append((self.last_entry, *about, first_at, last_at, *usage))

    def book_version_1(self, sources: list[HermesFile]) -> None:
        """Books each session as version 1.0 last saw it. What Hermes has gained since is then ordinary growth."""
        saved, self.found_by = version_1_counters(self.ledger), "version 1.0"
        unmatched = {(name, counter.key) for name, found in saved.items() for _, counter in found}

        def book_earlier(source: HermesFile) -> None:
            for ids in batches(source.all_ids(), SESSIONS_PER_READ):
                sessions = [as_version_1_saw(s, [c for _, c in saved.get(s.id, [])]) for s in source.read(ids)]
                sessions = [session for session in sessions if session.counters]
                self.book_sessions(source, self.file_at("", source.place, source.profile), sessions)
                unmatched.difference_update((s.id, counter.key) for s in sessions for counter in s.counters)

        for source in sources:
            self.unless_unreadable(book_earlier, source)
        self.book_shared()
        for name, found in saved.items():
            left = [(profile, counter) for profile, counter in found if (name, counter.key) in unmatched]
            if left:
                session = as_version_1_saw(Session(name, None, "", "", "", None, []), [counter for _, counter in left])
                file = self.file_at("", f"version 1.0: {left[0][0]}", left[0][0])
                self.book_sessions(NoFile(), file, [session])
                self.book_shared()
        self.forget_gone_files({source.place for source in sources})
        self.found_by = ""


class NoFile(ExportedFile):
    """Stands in for the file of a session that Hermes no longer has."""

    def __init__(self) -> None:
        self.wsl, self.times = True, {}


def version_1_counters(ledger: Ledger) -> dict[str, list[tuple[str, Counter]]]:
    """Each session's counters in version 1.0's state, with the profile that it saw them in."""
    saved: dict[str, list[tuple[str, Counter]]] = {}
    columns = ", ".join((*ROUTE_COLUMNS, *COUNTER_COLUMNS))
    for name, folder, seen, updated, *cells in ledger.stream(
        f"SELECT session_id, profile, source_last_seen, updated_at, {columns} FROM snapshots"
    ):
        usage = usage_in(cells[5:])
        if usage:
            profile = "default" if folder in (".hermes", "hermes") else text_of(folder)
            counter = Counter(*route_in(cells[:5]), usage, None, time_of(seen) or time_of(updated))
            saved.setdefault(text_of(name), []).append((profile, counter))
    return saved


def as_version_1_saw(session: Session, saved: list[Counter]) -> Session:
    """A rename left version 1.0 with several snapshots of one counter: the highest is the last."""
    current = {counter.key: counter for counter in session.counters}
    counters = {}
    exact = {(counter.key, counter.usage, counter.last_seen) for counter in session.counters}  # tells namesakes apart
    for counter in sorted(saved, key=lambda c: ((c.key, c.usage, c.last_seen) in exact, c.usage)):
        first_seen = current[counter.key].first_seen if counter.key in current else None
        if (first_seen or session.started_at or 0) <= (counter.last_seen or LATEST):
            counters[counter.key] = counter._replace(first_seen=first_seen)
    own = session.own and session.own._replace(usage=NOTHING)
    return with_providers(session._replace(own=own, counters=list(counters.values()), problem="", checksum=0))


# ========================================================================================================= Price

RATE_KEYS = ("input", "output", "cache_read", "cache_write")
LARGEST_PRICE_FILE = 2**20
NO_PARTS = (0, 0, 0, 0)


class Rule(NamedTuple):
    rates: tuple[int, ...]  # nano-dollars per million tokens, in the order of RATE_KEYS
    model: str = "*"
    provider: str = "*"
    date: str = ""
    since: float = 0
    peak_minutes: frozenset[int] = frozenset()  # of the UTC day
    peak_rates: tuple[int, ...] = ()


class Price(NamedTuple):
    source: str  # included, user, hermes, table, fallback or unpriced
    parts: tuple[int, ...] = NO_PARTS  # by kind of token, where rates gave the price
    flat: int = 0  # Hermes' cost, which has no parts
    date: str = ""  # of the user's rate

    @property
    def cost(self) -> int:
        return sum(self.parts) + self.flat


def parse_rule(fields: object, is_fallback: bool = False) -> Rule:
    """Raises ValueError with what is wrong."""
    import re
    from datetime import datetime, timezone

    def checked(found: object, required: Sequence[str], optional: Sequence[str]) -> dict[str, Any]:
        if not isinstance(found, dict):
            raise ValueError(f"expected an object with {', '.join(required)}")
        for key in found:
            if key not in (*required, *optional):
                raise ValueError(f"unknown key {key!r}; the keys are {', '.join((*required, *optional))}")
        for key in required:
            if key not in found:
                raise ValueError(f"the key {key!r} is missing")
        return found

    def number(key: str, value: Any, most: int) -> float:
        if type(value) not in (int, float) or not 0 <= value <= most:
            raise ValueError(f"{key!r} must be a number from 0 to {most:,}, without quotes")
        return float(value)

    required, optional = ("model", *RATE_KEYS[:3]), ("cache_write", "provider", "from", "peak")
    given = checked(fields, required[1:], optional[:1]) if is_fallback else checked(fields, required, optional)
    rates = [number(key, given.get(key, given["input"]), 100_000) for key in RATE_KEYS]
    texts = {"model": given.get("model", "*"), "provider": given.get("provider", "*"), "from": given.get("from", "")}
    for key, text in texts.items():
        if not isinstance(text, str) or (key in given and not text.strip()):
            raise ValueError(f"{key!r} must be text in quotes, and not empty")
    model, provider, date = (text.strip().lower() for text in texts.values())
    try:
        since = datetime.fromisoformat(f"{date or '1970-01-01'}T00:00").replace(tzinfo=timezone.utc)
    except ValueError:
        raise ValueError("'from' must be a date such as 2026-08-16") from None
    peak = checked(given.get("peak", {"utc": [], "factor": 1}), ("utc", "factor"), ())
    minutes: set[int] = set()
    for window in peak["utc"] if isinstance(peak["utc"], list) else [""]:
        hours = re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d) ?- ?([01]?\d|2[0-3]|24(?=:00)):([0-5]\d)", str(window))
        if not hours or hours.group(1, 2) == hours.group(3, 4):
            raise ValueError("'utc' must be a list of hours such as [\"01:00-04:00\"]")
        start, stop = int(hours[1]) * 60 + int(hours[2]), int(hours[3]) * 60 + int(hours[4])
        minutes.update(minute % 1440 for minute in range(start, stop if start < stop else stop + 1440))
    plain, dear = (tuple(round(r * f * DOLLAR) for r in rates) for f in (1, number("factor", peak["factor"], 100)))
    return Rule(plain, model, provider, date and str(since.date()), since.timestamp(), frozenset(minutes), dear)


def read_prices(ledger_path: str) -> tuple[list[Rule], Rule | None]:
    """The rules of prices.json, the latest first, and its fallback."""
    path = os.path.join(os.path.dirname(ledger_path), "prices.json")
    if not os.path.exists(path):
        return [], None
    import json

    def once_each(pairs: list[tuple[str, object]]) -> dict[str, object]:
        for key, group in groupby(sorted(key for key, _ in pairs)):
            if len(list(group)) > 1:
                raise ValueError(f"the key {key!r} is given twice")
        return dict(pairs)

    where, rules = "", []
    try:
        content = read_bytes(path, LARGEST_PRICE_FILE + 1)
        if len(content) > LARGEST_PRICE_FILE:
            raise ValueError("it is over 1 MiB")
        document = json.loads(content, object_pairs_hook=once_each)
        if not isinstance(document, dict) or not isinstance(document.get("rules", []), list):
            raise ValueError('expected {"rules": [...]}')
        for key in document.keys() - {"rules", "fallback"}:
            raise ValueError(f"unknown key {key!r}; the keys are rules, fallback")
        for number, fields in enumerate(document.get("rules", []), 1):
            model = fields.get("model") if isinstance(fields, dict) else None
            where = f", rule {number}" + (f" ({model!r})" if model else "")
            rules.append(parse_rule(fields))
        where = ", fallback"
        fallback = parse_rule(document["fallback"], True) if "fallback" in document else None
    except (OSError, ValueError, RecursionError) as error:
        reason = "it is not saved as UTF-8" if isinstance(error, UnicodeError) else error
        reason = f"it is not valid JSON ({error})" if isinstance(error, json.JSONDecodeError) else reason
        raise Failure(EXIT_USAGE, f"{path}{where}: {reason}. Correct the file, or move it away.") from None
    return sorted(rules, key=lambda rule: -rule.since), fallback


def model_candidates(model: str) -> list[str]:
    """The ids under which CC Switch looks for a model's price, least changed first."""
    import re

    others = "abab|ark-code|arctic|astron|codex|command-r|deepseek|doubao|ernie|gemini|gemma|glm|gpt|grok|hermes|hy3"
    others += "|hunyuan|jamba|kimi|lfm|llama|longcat|mercury|mimo|minimax|mistral|mixtral|moonshot|nemotron|nova-"
    others += "|openai|qianfan|qwen|seed-|solar|stepfun"
    drops = (
        r"^.+(?=claude-)", r"^(openai|anthropic|google|moonshot|moonshotai|bedrock|global)\.", f"^claude-(?={others})",
        r"-v\d+$", r"-(\d{4}-\d\d-\d\d|\d{8}|\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01]))$",
        r"-(minimal|low|medium|high|xhigh)$",
    )
    name = model.rpartition("/")[2].partition(":")[0].strip().lower().replace("@", "-")
    candidates = [re.sub(r"\s*\[1m\]$", "", name)[:200]]
    for candidate in candidates:
        shorter = [re.sub(pattern, "", candidate) for pattern in drops]
        if candidate.startswith("claude-"):
            shorter += [candidate.replace(".", "-"), re.sub("-thinking$", "", candidate)]
        candidates += [name for name in dict.fromkeys(shorter) if name and name not in candidates]
    return candidates


def match_model(model: str, ids: Sequence[str]) -> str | None:
    """The row of CC Switch's price table that it would use."""
    dashes = {"claude-": 3, **dict.fromkeys(("o1", "o3", "o4", "o5"), 1)}
    dashes.update(dict.fromkeys(("gpt-", "gemini-", "deepseek-", "qwen-", "glm-", "kimi-", "minimax-"), 2))
    candidates = model_candidates(model)
    matches = [candidate for candidate in candidates if candidate in ids]
    for candidate in candidates:
        if any(candidate.startswith(family) and candidate.count("-") >= least for family, least in dashes.items()):
            matches += sorted((name for name in ids if name.startswith(candidate + "-")), key=lambda n: (len(n), n))
    return matches[0] if matches else None


class Pricer:
    """The one place that prices usage, for the dashboard and for every view."""

    def __init__(
        self, cost_source: str, prices: tuple[list[Rule], Rule | None], table: Callable[[], dict[str, tuple[int, ...]]]
    ) -> None:
        self.cost_source, (self.rules, self.fallback), self.read_table = cost_source, prices, table
        self.table: dict[str, tuple[int, ...]] | None = None
        self.matching_rules: dict[tuple[str, str], list[Rule]] = {}
        self.table_rates: dict[str, tuple[int, ...] | None] = {}

    def price(self, route: Route, usage: Usage, at: float, late_bill: bool = False) -> Price:
        if self.cost_source != "pricing" and (route.subscription or route.model.lower().endswith(":free")):
            return Price("included")
        if self.cost_source == "hermes":
            return Price("hermes", NO_PARTS, usage.cost_nano)
        rule = self.rule_for(route, at) if self.rules else None
        if rule:
            rates = rule.peak_rates if int(at % DAY // 60) in rule.peak_minutes else rule.rates
            return Price("user", parts_of(usage, rates), 0, rule.date)
        # A late bill is for calls that the rates below have priced already, if there are any.
        priced_already = late_bill and (self.fallback or self.rates_for(route))
        if self.cost_source == "auto" and usage.cost_nano and not priced_already:
            return Price("hermes", NO_PARTS, usage.cost_nano)
        listed = self.rates_for(route)
        if listed:
            return Price("table", parts_of(usage, listed))
        return Price("fallback", parts_of(usage, self.fallback.rates)) if self.fallback else Price("unpriced")

    def rule_for(self, route: Route, at: float) -> Rule | None:
        if route[:2] not in self.matching_rules:
            from fnmatch import fnmatchcase

            def matches(name: str, pattern: str) -> bool:
                return fnmatchcase(name.lower(), pattern) or name.lower() == pattern  # `[1m]` is no wildcard

            rules = [r for r in self.rules if matches(route.model, r.model) and matches(route.provider, r.provider)]
            self.matching_rules[route[:2]] = rules
        return next((rule for rule in self.matching_rules[route[:2]] if rule.since <= at), None)

    def rates_for(self, route: Route) -> tuple[int, ...] | None:
        if route.model not in self.table_rates:
            self.table = self.read_table() if self.table is None else self.table
            self.table_rates[route.model] = self.table.get(match_model(route.model, list(self.table)) or "")
        return self.table_rates[route.model]


def parts_of(usage: Usage, rates: Sequence[int]) -> tuple[int, ...]:
    most = MOST_DOLLARS * DOLLAR  # keeps sums within SQLite's integers
    return tuple(min(most, (tokens * rate + 500_000) // 10**6) for tokens, rate in zip(usage.tokens, rates))


def dollars(nano: int) -> str:
    """Fixed-point text, as CC Switch stores it."""
    return f"{nano // DOLLAR}.{nano % DOLLAR:09d}" if nano else "0"


# ======================================================================================================= Deliver

OURS = "app_type = 'hermes' AND provider_id = '_hermes_session'"
ID_PREFIX = "hermes_session:"
MOST_TOKENS_IN_A_ROW = 2**32 - 1
DASHBOARD_TOKENS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_creation_tokens")
DASHBOARD_COSTS = tuple(f"{part}_cost_usd" for part in ("input", "output", "cache_read", "cache_creation", "total"))
LOCK_SECONDS = 0.1
ROWS_PER_READ = 20_000
LONG_DELIVERY = 20_000  # entries
WAYS_OUT = """There are two ways out; add --dry-run to see what either would do.
  --adopt  keeps the dashboard as it is, and adds the usage that is newer than
           its newest Hermes row. Older calls that it lacks stay missing.
  --purge  removes its Hermes rows; the next sync rebuilds them from the ledger
           and Hermes. It refuses if that would lose what neither has any more."""
PLANNED_COST = "input_nano + output_nano + cache_read_nano + cache_write_nano + flat_nano"
SHOWN = ("delivered", "unpriced")  # the states of the plans that have rows; it reads the same in SQL


class Entry(NamedTuple):
    id: int
    file: int
    route: int
    growth: int
    found_by: str
    late_bill: bool
    first_at: float
    usage: Usage


def entry_in(cells: Sequence[Any]) -> Entry:
    return Entry._make((*cells[:7], Usage._make(cells[7:])))


class Row(NamedTuple):
    """The cells of a dashboard row that vary."""

    request_id: str
    model: str
    session_id: str
    created_at: int
    status_code: int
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
    def day_and_model(self) -> tuple[str, str]:
        """What CC Switch rolls it up under."""
        return time.strftime("%Y-%m-%d", time.localtime(self.created_at)), self.model


ROW_CONSTANTS = {
    "app_type": "'hermes'", "provider_id": "'_hermes_session'", "provider_type": "'hermes_session'",
    "data_source": "'hermes_session'", "input_token_semantics": "2", "latency_ms": "0", "is_streaming": "1",
}


def pause_after(held: float) -> float:
    """How long to leave the lock free. A waiting SQLite tries again every 25 ms at first, then every 50, then 100."""
    return 0.03 if held < 0.125 else 0.055 if held < 0.225 else 0.105


def next_backup(stem: str, names: list[str], now: float) -> tuple[str, list[str]]:
    """The name of a new dated backup, and those it displaces. A number orders them, since a clock can step back."""
    import re

    matches = (re.fullmatch(re.escape(stem) + r"\.\d{8}-\d{6}\.(\d+)\.bak", name) for name in names)
    older = sorted((int(match[1]), match[0]) for match in matches if match)
    stamp, number = time.strftime("%Y%m%d-%H%M%S", time.localtime(now)), older[-1][0] + 1 if older else 1
    return f"{stem}.{stamp}.{number}.bak", [name for _, name in older[:-2]]


class Dashboard(Database):
    """CC Switch's database. Its schema is never changed, and no read or write holds it for long."""

    def __init__(self, path: str, write: bool) -> None:
        self.writing = False
        # Only a connection that may write can roll back the journal of a writer that was killed.
        super().__init__(path, "rw" if write or os.path.exists(path + "-journal") else "ro")
        self.db.text_factory = bytes
        try:
            self.query(f"PRAGMA query_only = {not write}")
            self.query(SMALL_CACHE)
            tables = {text_of(name) for (name,) in self.query("SELECT name FROM sqlite_master")}
            self.row_columns = self.columns("proxy_request_logs")
            if not self.row_columns >= {"data_source", *Row._fields}:
                raise self.explain(sqlite3.Error("it lacks the request log of CC Switch 3.13 or later"))
        except Failure:
            self.db.close()
            raise
        self.rollups, self.imports_hermes = "usage_daily_rollups" in tables, "hermes_usage_deltas" in tables
        self.counted = (-1, 0)

    def explain(self, error: Exception) -> Failure:
        if (self.writing and "malformed" not in str(error)) or "locked" in str(error):
            remedy = "CC Switch is busy." if "locked" in str(error) else "Check the disk's free space and permissions."
            message = f"Cannot write to {self.path}: {error}. {remedy} Nothing is lost: run this again later."
            return Failure(EXIT_WRITE, message)
        remedy = "Check --cc-switch-db, and that an up-to-date CC Switch starts."
        return Failure(EXIT_BAD_DASHBOARD, f"Cannot use {self.path} as CC Switch's database: {error}. {remedy}")

    def count(self) -> int:
        """Our rows, rolled up or not. One statement, so that a rollup cannot come between the two."""
        version = self.value("PRAGMA data_version")
        if self.counted[0] != version:
            rolled = f" + (SELECT TOTAL(request_count) FROM usage_daily_rollups WHERE {OURS})" if self.rollups else ""
            sql = f"SELECT CAST(COUNT(*){rolled} AS INTEGER) FROM proxy_request_logs WHERE {OURS}"
            self.counted = version, self.value(sql) or 0
        return self.counted[1]

    @staticmethod
    def sums(requests: str) -> str:
        cost = f"CAST(ROUND(TOTAL(total_cost_usd) * {DOLLAR}) AS INTEGER)"
        return f"IFNULL(CAST({requests} AS INTEGER), 0), {sums('', DASHBOARD_TOKENS)}, 0, IFNULL({cost}, 0)"

    def days(self) -> dict[tuple[str, str], Usage]:
        """Our rolled-up usage by day and model."""
        cells = self.sums("TOTAL(request_count)")
        sql = f"SELECT date, model, {cells} FROM usage_daily_rollups WHERE {OURS} GROUP BY 1, 2"
        found = self.query(sql) if self.rollups else []
        return {(text_of(day), text_of(model)): Usage(*cells) for day, model, *cells in found}

    def details(self, cells: str) -> tuple[list[Any], dict[tuple[str, str], Usage]]:
        """Selects from our rows a slice at a time, and adds the rolled-up days that go with them."""
        where = f"FROM proxy_request_logs WHERE {OURS} AND rowid > ?"
        while True:
            days, found, after = self.days(), [], -(2**63)
            while end := self.query(f"SELECT rowid {where} ORDER BY rowid LIMIT 1 OFFSET {ROWS_PER_READ}", [after]):
                found += self.query(f"SELECT {cells} {where} AND rowid <= ?", (after, end[0][0]))
                after = end[0][0]
            found += self.query(f"SELECT {cells} {where}", [after])
            if self.days() == days:
                return found, days

    def usage(self) -> Usage:
        slices, days = self.details(self.sums("COUNT(*)"))
        return total_of([*map(Usage._make, slices), *days.values()])

    def newest(self) -> int:
        """The second of our newest row, or the end of our last rolled-up day."""
        slices, days = self.details("MAX(CAST(created_at AS INTEGER))")
        end_of_day = "SELECT CAST(strftime('%s', ?, '+1 day', 'utc') AS INTEGER) - 1"
        moments = [moment for (moment,) in slices] + [self.value(end_of_day, [day]) for day, _ in days]
        return int(min(max(filter(None, moments), default=0), LATEST))

    def costs(self) -> tuple[dict[str, tuple[int, bool]], dict[tuple[str, str], Usage]]:
        """Each row's cost and whether that is a true 0, and the rolled-up days."""
        found, days = self.details(f"request_id, ROUND(total_cost_usd * {DOLLAR}), cost_multiplier * 1 = 0")
        return {text_of(request_id): (cost, free) for request_id, cost, free in found}, days

    def price_table(self) -> dict[str, tuple[int, ...]]:
        names = ["model_id", *(name.replace("_usd", "_per_million") for name in DASHBOARD_COSTS[:4])]
        if not self.columns("model_pricing").issuperset(names):
            return {}
        found = self.query(f"SELECT model_id, {', '.join(f'CAST({n} AS REAL)' for n in names[1:])} FROM model_pricing")
        return {
            text_of(model): tuple(round(rate * DOLLAR) for rate in rates)
            for model, *rates in found
            if all(rate is not None and 0 <= rate <= 100_000 for rate in rates)
        }

    def proxy(self) -> tuple[set[str], str]:
        """The addresses that CC Switch's proxy listens on besides loopback, and its port; none unless it logs."""
        if not self.columns("proxy_config") >= {"app_type", "listen_address", "listen_port", "enable_logging"}:
            return set(), ""
        sql = "SELECT listen_address, listen_port FROM proxy_config WHERE app_type = 'claude' AND enable_logging"
        for address, port in self.query(sql):
            return {text_of(address).lower().strip("[]"), "host.docker.internal"}, text_of(port)
        return set(), ""

    def back_up(self, dated: bool = False) -> str:
        """Before our first write, once for good; before a purge or reprice, to a dated file, keeping three."""
        folder, stem = os.path.split(self.path + ".hermes-usage-sync")
        name, displaced = next_backup(stem, os.listdir(folder), time.time()) if dated else (f"{stem}.bak", [])
        target, deadline = os.path.join(folder, name), time.monotonic() + 120
        if os.path.exists(target):
            return target

        def pause(status: int, remaining: int, total: int) -> None:
            if time.monotonic() > deadline:  # each write by CC Switch starts the copy again
                raise sqlite3.OperationalError("it stayed locked or kept changing during the backup")
            time.sleep(pause_after(0) if remaining else 0)

        def fill(_: BinaryIO, name: str) -> None:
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

    def write(self, sql: str, records: Iterable[Sequence[object]], progress: Progress | None = None) -> int:
        """Runs a statement for each record, leaving the lock to CC Switch in between. Returns the rows changed."""
        remaining, size, changed, free_until = iter(records), 20, 0, 0.0
        while batch := list(islice(remaining, size)):
            if not free_until:
                self.back_up()
                self.query("PRAGMA cache_size = -16000")  # its indexes are written all over
            self.writing, self.counted = True, (-1, 0)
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
            size = max(2, min(4 * size, int(size * LOCK_SECONDS / max(0.001, min(held, 2 * worked)))))
            if progress:
                progress.advance(count)
        return changed

    def insert(self, rows: Iterable[Row], count: int) -> int:
        """The last statement is filled up with repeats, which are ignored."""
        cells = {name: f"column{place}" for place, name in enumerate(Row._fields, 1)}  # as VALUES names them
        cells.update(ROW_CONSTANTS, request_model=cells["model"], pricing_model=cells["model"])
        cells = {name: cell for name, cell in cells.items() if name in self.row_columns}
        size = min(count, 50)
        source = f"SELECT {', '.join(cells.values())} FROM ({values_for(size, len(Row._fields))})"
        sql = f"INSERT OR IGNORE INTO proxy_request_logs ({', '.join(cells)}) {source}"
        records = (tuple(chain(*group, *group[-1:] * (size - len(group)))) for group in batches(rows, size))
        with Progress("Writing rows to the dashboard", count) as progress:
            return self.write(sql, records, progress)

    def set_costs(self, rows: list[Row], days: dict[tuple[str, str], Usage]) -> None:
        names = (*DASHBOARD_COSTS, "cost_multiplier")
        sql = f"UPDATE proxy_request_logs SET {', '.join(f'{name} = ?' for name in names)} WHERE request_id = ?"
        with Progress("Repricing rows", len(rows)) as progress:
            self.write(sql, map(attrgetter(*names, "request_id"), rows), progress)
        # A day and model can have two sums, if CC Switch was upgraded that day. Each gets its share.
        cost = "printf('%.9f', ? * (1.0 * request_count / ?))"
        sql = f"UPDATE usage_daily_rollups SET total_cost_usd = {cost} WHERE {OURS} AND date = ? AND model = ?"
        self.write(sql, [(usage.cost_nano / DOLLAR, usage.calls, *key) for key, usage in days.items()])

    def delete_ours(self) -> None:
        """The newest first and the rollups last: cut short, it leaves what a restore would, which a sync refills."""
        newest = f"SELECT rowid FROM proxy_request_logs WHERE {OURS} ORDER BY rowid DESC LIMIT ?"
        count = self.value(f"SELECT COUNT(*) FROM proxy_request_logs WHERE {OURS}")
        with Progress("Removing rows", count) as progress:
            self.write(f"DELETE FROM proxy_request_logs WHERE rowid IN ({newest})", [[50]] * -(-count // 50), progress)
        if self.days():
            self.write(f"DELETE FROM usage_daily_rollups WHERE {OURS}", [[]])

    def set_provider(self, present: bool, dry_run: bool) -> bool:
        """Adds or removes the card that names our provider. Returns whether that is a change."""
        ours = "FROM providers WHERE id = '_hermes_session' AND app_type = 'hermes'"
        if bool(self.query(f"SELECT 1 {ours}")) == present:
            return False
        # Without this meta, CC Switch would write the provider into Hermes' config.yaml.
        card = """INSERT OR IGNORE INTO providers (id, app_type, name, settings_config, meta)
            VALUES ('_hermes_session', 'hermes', 'Hermes Agent', '{}', '{"liveConfigManaged":false}')"""
        return dry_run or bool(self.write(card if present else f"DELETE {ours}", [[]]))


def counted_elsewhere(route: Route, proxy: tuple[set[str], str]) -> str:
    """Why CC Switch has these calls already, if it does."""
    host, _, port = route.origin.partition("://")[2].rpartition(":")
    host, (addresses, proxy_port) = host.strip("[]"), proxy
    loopback = host in ("localhost", "::1", "0.0.0.0", "::") or (host[:4] == "127." and not host.strip(".0123456789"))
    if proxy_port and port == proxy_port and (not route.remote if loopback else host in addresses):
        return "proxy"
    return "codex" if route.codex else ""


def stripe_of(usage: Usage, stripes: int) -> int:
    """CC Switch has an index by input tokens, and each write would touch most of its pages.

    A long delivery therefore goes in several turns, each with the rows of some stripes of that index.
    """
    return usage.input_tokens // (usage.calls or 1) // 256 % stripes


def plan_of(entry: Entry, usage: Usage, price: Price, rows: int, turn: int, status_code: int) -> tuple[object, ...]:
    """The plan of an entry that carries rows: at least `rows`, and enough for its tokens and cost."""
    tokens = usage.tokens
    # CC Switch prices a row of cost 0 by itself, unless the row says that it is a true 0.
    state = "unpriced" if price.source == "unpriced" and any(tokens) and not price.cost else "delivered"
    rows = max(rows, -(-max(tokens) // MOST_TOKENS_IN_A_ROW), min(1, price.flat))
    return entry.id, turn, state, entry.id, status_code, rows, *tokens, *price.parts, price.flat


def rowless_plan(entry: Entry, state: object, carrier: int, turn: int) -> tuple[object, ...]:
    """For an entry that is withheld, or whose usage is in the rows of a later one."""
    return entry.id, turn, state, carrier, *(0,) * 11


def evenly(amount: int, count: int, form: Callable[[int], Any] = int) -> list[Any]:
    """An amount in `count` whole shares that add up to it."""
    least, larger = divmod(amount, count)
    return [form(least + 1)] * larger + [form(least)] * (count - larger) if larger else [form(least)] * count


class Planner:
    """Decides how each entry is delivered, and keeps the sums that the dashboard is compared with."""

    ENTRY = ", ".join(f"entries.{name}" for name in (*Entry._fields[:-1], *Usage._fields))

    def __init__(self, ledger: Ledger, dashboard: Dashboard, prices: tuple[list[Rule], Rule | None]) -> None:
        self.ledger, self.dashboard, self.routes = ledger, dashboard, ledger.routes()
        self.pricer = Pricer(ledger.setting("cost_source", "auto"), prices, dashboard.price_table)

    def inherited(self) -> Usage:
        return total_of([Usage(*cells) for cells in self.ledger.query("SELECT * FROM inherited")])

    def expected_count(self) -> int:
        return self.inherited().calls + int(self.ledger.value("SELECT TOTAL(row_count) FROM totals"))

    def expected(self) -> Usage:
        cells = sums("", ("row_count", *Usage._fields[1:5], "0", "planned_nano"))
        (planned,) = self.ledger.query(f"SELECT {cells} FROM totals WHERE state IN {SHOWN}")
        return self.inherited().plus(Usage(*planned))

    def usage_by_state(self) -> dict[str, Usage]:
        found = self.ledger.query(f"SELECT state, {sums()} FROM totals GROUP BY 1")
        return {state: Usage(*cells) for state, *cells in found}

    def unpriced_models(self) -> list[str]:
        found = self.ledger.query("SELECT route FROM totals WHERE state = 'unpriced'")
        return sorted({self.routes[route].model for (route,) in found if not self.pricer.rates_for(self.routes[route])})

    def restorable(self, until: int) -> Usage:
        """The booked usage from before a moment that CC Switch does not count by itself."""
        proxy = self.dashboard.proxy()
        found = self.ledger.query(
            f"SELECT route, state, {sums('entries.')} FROM entries LEFT JOIN plans ON entry = id"
            f" WHERE first_at < {until} GROUP BY 1, 2"
        )
        return total_of([
            Usage(*usage) for route, state, *usage in found
            if (state or counted_elsewhere(self.routes[route], proxy)) not in ("proxy", "codex")
        ])

    def add_to_totals(self, where: str) -> None:
        self.ledger.query(
            f"REPLACE INTO totals SELECT route, state, {sums('', ['row_count', 'planned_nano'])}, {sums()}"
            f" FROM (SELECT * FROM totals UNION ALL SELECT route, state, {sums('', ['row_count', PLANNED_COST])},"
            f" {sums('entries.')} FROM plans JOIN entries ON id = entry WHERE {where} GROUP BY 1, 2) GROUP BY 1, 2"
        )

    def recount(self) -> None:
        self.ledger.query("DELETE FROM totals")
        self.add_to_totals("state != 'cleared'")

    def release(self, *states: str) -> None:
        """Has these plans made anew. A cleared plan remembers only that CC Switch did not count the calls itself."""
        listed = ", ".join("?" * len(states))
        self.ledger.query(f"UPDATE plans SET state = 'cleared', row_count = 0 WHERE state IN ({listed})", states)
        self.ledger.query(f"DELETE FROM totals WHERE state IN ({listed})", states)
        self.ledger.remember(planned_through=0)

    def inherit(self, until: int) -> None:
        """Takes the dashboard as it stands for everything booked so far whose first call is before `until`."""
        self.release(*SHOWN)
        self.ledger.query("DELETE FROM inherited")
        self.ledger.insert("inherited", [[max(-(2**62), min(2**62, n)) for n in self.dashboard.usage()]])
        self.ledger.remember(adopted_until=until, adopted_entry=self.ledger.last_id("entries"), begun=1)
        self.ledger.from_version_1 = False

    def clear(self) -> None:
        """After a purge, nothing is on the dashboard."""
        self.release(*SHOWN, "excluded", "inherited")
        self.ledger.query("DELETE FROM inherited")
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

    def withholder(self) -> Callable[[Entry, bool], str]:
        """A function that tells why an entry stays off the dashboard, if it does."""
        proxy, excluded = self.dashboard.proxy(), self.ledger.setting("excluded_providers", "").split("\n")
        cutoffs = [
            (state, self.ledger.setting(f"{name}_until"), self.ledger.setting(f"{name}_entry"))
            for state, name in (("inherited", "adopted"), ("baseline", "baseline"))
            if self.ledger.setting(f"{name}_until") is not None
        ]
        elsewhere = {number: counted_elsewhere(route, proxy) for number, route in self.routes.items()}
        unwanted = {number for number, route in self.routes.items() if (route.provider.lower() or None) in excluded}
        left_out = self.left_out()

        def why(entry: Entry, planned_before: bool) -> str:
            if elsewhere[entry.route] and not planned_before:
                return elsewhere[entry.route]
            for state, until, last_entry in cutoffs:
                early = entry.first_at < until and (entry.id <= last_entry or entry.found_by == "first read")
                if early or (state == "inherited" and entry.found_by == "version 1.0"):
                    return state
            if entry.file in left_out and not planned_before:
                return "unselected"
            return "excluded" if entry.route in unwanted else ""

        return why

    def plan(self) -> str:
        """Plans every entry that has no plan. Returns the SQL condition that picks the new plans."""
        ledger, after, last = self.ledger, self.ledger.setting("planned_through", 0), self.ledger.last_id("entries")
        if after == last:
            return "0"
        self.routes = ledger.routes()  # a view may have booked while we did not hold the lock
        turn, status_code = ledger.setting("turn", 0) + 1, ledger.setting("status_code", 200)
        per_call, why = ledger.setting("rows", "call") == "call", self.withholder()
        turns = 4 if last - after > LONG_DELIVERY else 1
        found = ledger.stream(
            f"SELECT state, {self.ENTRY} FROM entries LEFT JOIN plans ON entry = id"
            " WHERE id > ? AND (state IS NULL OR state = 'cleared') ORDER BY id",
            [after],
        )

        def records() -> Iterator[tuple[object, ...]]:
            for _, together in groupby(found, itemgetter(1 if per_call else 4)):  # by id or by growth
                going = []
                for cells in together:
                    entry = entry_in(cells[1:])
                    reason = why(entry, cells[0] is not None)
                    if reason:
                        yield rowless_plan(entry, reason, entry.id, turn)
                    else:
                        going.append(entry)
                if going:
                    rows = going[0].usage.calls if per_call else max(min(1, entry.usage.calls) for entry in going)
                    yield from self.plans(going, rows, turn + stripe_of(going[-1].usage, turns), status_code)

        for batch in batches(records(), 2000):
            ledger.insert("plans", batch)
        ledger.remember(planned_through=last, turn=turn + turns - 1)
        new = f"entry > {after} AND turn >= {turn}"
        self.add_to_totals(new)
        return new

    def plans(self, entries: list[Entry], rows: int, turn: int, status_code: int) -> list[tuple[object, ...]]:
        """For entries that go out together. The last one carries their rows."""
        *earlier, last = entries
        usage, price = last.usage, self.pricer.price(self.routes[last.route], last.usage, last.first_at, last.late_bill)
        for entry in earlier:
            more = self.pricer.price(self.routes[entry.route], entry.usage, entry.first_at, entry.late_bill)
            usage = usage.plus(entry.usage)
            price = Price(price.source, tuple(map(add, price.parts, more.parts)), price.flat + more.flat)
        plan = plan_of(last, usage, price, rows, turn, status_code)
        return [rowless_plan(entry, plan[2], last.id, turn) for entry in earlier] + [plan]

    def reprice(self, since: float) -> str:
        """Gives the plans that have rows today's prices. Returns the SQL condition that picks them."""
        recent = f"state IN {SHOWN} AND carrier IN (SELECT id FROM entries WHERE last_at >= {since})"
        found = self.ledger.stream(
            f"SELECT carrier, turn, status_code, row_count, {self.ENTRY} FROM plans JOIN entries ON id = entry"
            f" WHERE {recent} ORDER BY entry"
        )

        def records() -> Iterator[Any]:
            for _, together in groupby(found, itemgetter(0)):
                plans = list(together)
                group = [entry_in(cells[4:]) for cells in plans]
                _, turn, status_code, rows = plans[-1][:4]
                if rows:
                    yield from self.plans(group, rows, turn, status_code)

        for batch in batches(records(), 2000):
            self.ledger.insert("plans", batch)
        self.recount()
        return recent

    def rows(self, where: str) -> Iterator[Row]:
        """The rows of the plans that meet an SQL condition, in the order of their delivery."""
        found = self.ledger.stream(
            "SELECT growth, model, name, CAST(first_at AS INTEGER), CAST(last_at AS INTEGER), plans.*"
            " FROM plans JOIN entries ON entries.id = entry JOIN routes ON routes.id = route"
            " JOIN sessions ON sessions.id = session"
            f" WHERE row_count > 0 AND {where} ORDER BY turn, first_at, entry"
        )
        for growth, model, session, first, last, entry, _, state, _, status_code, count, *amounts in found:
            stem, tokens, parts, flat = f"{ID_PREFIX}{entry:010}:{growth:016x}:", amounts[:4], amounts[4:8], amounts[8]
            if any(parts):
                totals = map(sum, zip(*(evenly(amount, count) for amount in amounts[4:])))
                costs = list(zip(*(evenly(part, count, dollars) for part in parts), map(dollars, totals)))
            else:
                costs = evenly(flat, count, lambda nano: ("0", "0", "0", "0", dollars(nano)))
            shares = zip(*[evenly(amount, count) for amount in tokens]) if count > 1 else [tokens]
            for call, (its_tokens, cost) in enumerate(zip(shares, costs), 1):
                at = last - (last - first) * (count - call) // (count - 1) if call < count else last
                multiplier = "0" if cost[4] == "0" and state != "unpriced" else "1.0"
                yield Row._make((f"{stem}{call}", model, session, at, status_code, *its_tokens, *cost, multiplier))

    def missing(self) -> list[Row]:
        """The planned rows that the dashboard lacks. Raises if it has more than we gave it, or if it is unclear."""
        if self.dashboard.imports_hermes:
            raise Failure(
                EXIT_ATTENTION,
                "Stopped, because every call would be counted twice.\nThis CC Switch imports Hermes' usage by itself "
                "(it has a table hermes_usage_deltas).\nRemove the schedule with `hermes-usage-install uninstall`. If "
                "older usage now shows twice, --purge --yes removes our share.",
            )
        shown, expected = self.dashboard.count(), self.expected_count()
        if shown == expected:
            return []
        danger = "Stopped, because a sync could count calls twice."
        finding = f"The dashboard has {shown:,} Hermes requests, and the ledger {self.ledger.path} expects {expected:,}"
        if shown > expected:
            cause = "the ledger is new, lost or out of date, or another tool writes such rows too (stop it first)"
            raise Failure(EXIT_WOULD_DOUBLE, f"{danger}\n{finding}: {cause}.\n{WAYS_OUT}")
        ids, days = self.dashboard.details("request_id")
        present = {text_of(request_id) for (request_id,) in ids}
        absent = [row for row in self.rows("1") if row.request_id not in present]
        lost = lost_rows(absent, days, self.expected().minus(self.dashboard.usage()))
        if lost is None:
            raise Failure(EXIT_ATTENTION, f"{danger}\n{finding}: which ones are gone cannot be told.\n{WAYS_OUT}")
        return lost


def tally(usage: Usage) -> int:
    """A count of rows and the four token sums as one number, so that all five are added and compared at once."""
    return sum(amount << 80 * place for place, amount in enumerate(usage[:5]))


def run_adding_up(rows: list[Row], need: Usage) -> list[Row] | None:
    """Consecutive rows with exactly this count and these tokens: the last (a restore), the first, or any."""
    running = [0, *accumulate(tally(row.usage) for row in rows)]
    last, wanted = len(rows) - need.calls, tally(need)
    for start in (last, *range(last)) if 0 <= last <= len(rows) else ():
        if running[start + need.calls] - running[start] == wanted:
            return rows[start : start + need.calls]
    return None


def lost_rows(absent: list[Row], days: dict[tuple[str, str], Usage], need: Usage) -> list[Row] | None:
    """Which of the rows that are absent by id were not rolled up. They must make up `need` exactly."""
    by_day: dict[tuple[str, str], list[Row]] = {}
    for row in absent:
        by_day.setdefault(row.day_and_model, []).append(row)
    last_day = max((day for day, _ in days), default="")
    late = {row for (day, _), rows in by_day.items() if day > last_day for row in rows}

    def usage_of(rows: Iterable[Row]) -> Usage:
        return total_of([row.usage for row in rows])

    def guesses() -> Iterator[set[Row]]:
        yield {
            row
            for key, rows in by_day.items()
            for row in run_adding_up(rows, usage_of(rows).minus(days.get(key, NOTHING))) or ()
        }
        # Days do not match after a change of time zone, or where inherited rows are in the same sums.
        early = [row for row in absent if row not in late]
        for order in (early, sorted(early, key=attrgetter("created_at"))):  # for a restore, and for lost rollups
            yield late.union(run_adding_up(order, need.minus(usage_of(late))) or ())
        yield set(run_adding_up(absent, need) or ())

    for guess in guesses():
        if usage_of(guess)[:5] == need[:5]:
            return [row for row in absent if row in guess]
    return None


# ========================================================================================================= Modes


class Outcome(NamedTuple):
    document: dict[str, Any]  # what --json prints
    lines: list[str]
    failures: Sequence[Failure] = ()
    code: int = 0


def places_to_show(nano: int) -> int:
    """A small cost is never rounded to 0."""
    return max(4, 10 - len(str(nano)))


def money(nano: int) -> str:
    places = places_to_show(abs(nano)) if 0 < abs(nano) < DOLLAR else 2
    return f"{'-' if nano < 0 else ''}${abs(nano) / DOLLAR:,.{places}f}"


def clock(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(moment))


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows)]
    return ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows]


def combined(failures: Sequence[Failure]) -> Failure:
    return Failure(max(failure.code for failure in failures), "\n".join(map(str, failures)))


def no_hermes() -> Failure:
    return Failure(
        EXIT_NO_HERMES,
        f"Found no Hermes database in {' or '.join(root for root, _ in hermes_roots())}. Use Hermes once, set "
        "HERMES_HOME, or name a state.db with --hermes-db. For a Hermes in WSL, Docker or on a server, use --remote.",
    )


class Run:
    """What the modes share: both databases open, the ledger locked, and Hermes' growth booked in it."""

    def __init__(self, options: Options) -> None:
        self.options, self.saving = options, not options.dry_run and options.mode not in ("check", "report")
        self.dashboard = Dashboard(find_dashboard(options)[0], self.saving)
        self.opened: list[Database] = [self.dashboard]

    def __enter__(self) -> Run:
        try:
            self.book(self.options)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error: object) -> None:
        for database in self.opened:
            database.db.close()

    def book(self, options: Options) -> None:
        path, needs_hermes = find_ledger(options), options.mode not in ("purge", "reprice")
        prices, profiles = read_prices(path), find_profiles(options)
        if needs_hermes and not (profiles or options.imports or options.remotes):
            raise no_hermes()
        exports = fetch_exports(options)
        self.ledger = ledger = Ledger(path, self.saving)
        self.opened.append(ledger)
        given = {"rows": options.rows, "cost_source": options.cost_source, "status_code": options.status_code}
        if options.exclude_providers is not None:
            given["excluded_providers"] = "\n".join(text_of(name).strip().lower() for name in options.exclude_providers)
        ledger.remember(**{name: value for name, value in given.items() if value is not None})
        if options.mode == "adopt":  # a file that is not at hand now is judged by the same moment later
            ledger.query("UPDATE files SET caught_up = 0")
        self.keeper = Bookkeeper(ledger, daily=self.saving)
        self.keeper.book(profiles, exports)
        if needs_hermes and not self.keeper.read and self.keeper.failures and not ledger.last_id("entries"):
            raise combined(self.keeper.failures)
        self.hermes_rows = sum({file.id: file.counters for file in self.keeper.read}.values())
        self.planner = Planner(ledger, self.dashboard, prices)
        if ledger.from_version_1:
            self.planner.inherit(0)
        named = {text_of(real_path(profile.path)) for profile in profiles}
        others = [f.id for f in self.keeper.files.values() if not (f.host or f.gone or f.path in named)]
        self.planner.leave_out(others if options.hermes_dbs else [])

    def plan(self) -> tuple[list[Row], str]:
        """The rows to refill, and the condition that picks the new plans. Those are saved, and we hold the lock."""
        ledger = self.ledger
        while True:
            shown = self.dashboard.count()
            try:
                missing = self.planner.missing()
            except Failure:
                ledger.commit()  # what was booked is right, and Hermes may prune it before a person gets here
                raise
            if not ledger.setting("begun") and self.options.first_run == "baseline":  # up to and including now
                ledger.remember(baseline_until=time.time() + 0.001, baseline_entry=ledger.last_id("entries"))
            ledger.remember(begun=1)
            new = self.planner.plan()
            if ledger.commit_and_lock() and self.dashboard.count() == shown:  # else another sync came between
                return missing, new


# ---------------------------------------------------------------------------------------------- Modes that write

FIRST_SYNC = (
    "The dashboard opens on today: choose a longer range, under All, to see older days. Hermes keeps only sums, so "
    "calls that are synced together share their tokens and cost evenly: the totals are exact, a row is an average."
)


def sync(options: Options) -> Outcome:
    with Run(options) as run:
        ledger, planner, dry, notes = run.ledger, run.planner, options.dry_run, []
        if options.mode == "adopt":
            planner.inherit(run.dashboard.newest() + 1)
            adopted = counted(planner.inherited().calls, "Hermes request")
            notes.append(f"{'Would adopt' if dry else 'Adopted'} the {adopted} that it had.")
        if options.mode == "backfill":
            planner.release("baseline")
            ledger.remember(baseline_until=None, begun=1)
        baseline = options.first_run == "baseline" and not ledger.setting("begun")
        first = not planner.expected_count()
        missing, new = run.plan()
        counts = f"SELECT TOTAL(row_count), TOTAL(state NOT IN {SHOWN}) FROM plans WHERE {new}"
        fresh, withheld = map(int, ledger.query(counts)[0])
        rows, planned = chain(missing, planner.rows(new)), len(missing) + fresh
        sample = list(islice(rows, 20)) if dry or options.verbose else []
        inserted = run.dashboard.insert(chain(sample, rows), planned) if planned and not dry else 0
        if not dry and inserted < planned and run.dashboard.count() < planner.expected_count():
            taken = f"The dashboard refused {counted(planned - inserted, 'row')}: edited rows of ours have their ids."
            raise Failure(EXIT_ATTENTION, f"{taken} Delete those, or run --adopt to go on without them.")
        if options.register_provider and run.dashboard.set_provider(True, dry):
            notes.append(f"{'Would register' if dry else 'Registered'} the provider name Hermes Agent.")
        if run.saving:
            open(ledger.path + ".last-sync", "wb").close()  # an idle sync writes nothing else
        problems = run.keeper.problems()
    document = {
        "mode": "baseline" if baseline else options.mode, "hermesRows": run.hermes_rows, "planned": planned,
        "inserted": inserted, "duplicates": 0 if dry else planned - inserted, "skipped": withheld + len(problems),
        "resets": run.keeper.resets, "refilled": len(missing), "dryRun": dry, "stateDb": ledger.path,
        "ccSwitchDb": run.dashboard.path, "problems": problems, "sample": [row._asdict() for row in sample],
    }
    notes += [*problems, FIRST_SYNC] if first and inserted else problems
    if options.verbose:
        notes += [f"Read {file.path} (profile {file.profile})" for file in run.keeper.read]
    return Outcome(document, [describe_sync(document), *notes, *describe_rows(sample, planned)], run.keeper.failures)


def describe_sync(result: dict[str, Any]) -> str:
    if result["mode"] == "baseline":
        return f"{'Would take' if result['dryRun'] else 'Took'} a baseline: only usage from now on will be added."
    if not result["planned"]:
        return "Nothing to add to the dashboard."
    verb, count = ("Would add", result["planned"]) if result["dryRun"] else ("Added", result["inserted"])
    refilled = f", {result['refilled']:,} of which it had missed or lost" if result["refilled"] else ""
    return f"{verb} {counted(count, 'request')} to the dashboard{refilled}."


def describe_rows(rows: list[Row], planned: int) -> list[str]:
    cells = [(clock(row.created_at), f"{sum(row.usage.tokens):,}", "~" + money(row.usage.cost_nano)) for row in rows]
    models = ["model", *(printable(row.model) for row in rows)]
    lines = ["", *map("{}  {}".format, table([("time", "tokens", "cost"), *cells]), models)]
    return [] if not rows else lines if planned == len(rows) else [*lines, f"and {planned - len(rows):,} more"]


def purge(options: Options) -> Outcome:
    with Run(options) as run:
        planner, dashboard, backup = run.planner, run.dashboard, None
        shown = dashboard.usage()
        restorable = NOTHING if dashboard.imports_hermes else planner.restorable(dashboard.newest() + 1)
        lost = sum(shown.beyond(restorable).tokens)
        if lost and not options.yes:
            who = "CC Switch imports Hermes itself, so no sync" if dashboard.imports_hermes else "no sync"
            raise Failure(
                EXIT_WOULD_DOUBLE,
                f"Stopped, because a purge would destroy history.\nIt would remove {sum(shown.tokens):,} tokens, and "
                f"{who} can bring back {lost:,} of them.\n--adopt keeps the dashboard as it is and goes on from there. "
                "If the rest is on another machine, add its --import or --remote. --purge --yes removes it anyway.",
            )
        if not options.dry_run:
            backup = dashboard.back_up(dated=True) if shown.calls else None
            # Cut short, a purge of our own rows is undone by the next sync. Other rows must never pass for ours.
            if planner.inherited().calls or shown.calls > planner.expected_count():
                planner.clear()
            run.ledger.commit_and_lock()
            dashboard.delete_ours()
            planner.clear()
            run.ledger.commit()
    verb = "Would remove" if options.dry_run else "Removed"
    lines = [
        f"{verb} {counted(shown.calls, 'Hermes request')} from the dashboard.",
        "The ledger keeps its entries, so the next sync delivers them afresh. To keep them off, remove the schedule.",
    ]
    document = {"purged": shown.calls, "dryRun": options.dry_run, "backup": backup}
    return Outcome(document, [*lines, f"Backup: {backup}"] if backup else lines)


def stale_costs(
    rows: Iterable[Row], shown: dict[str, tuple[int, bool]], days: dict[tuple[str, str], Usage]
) -> tuple[list[Row], dict[tuple[str, str], Usage], list[tuple[str, str]]]:
    """The rows and the rolled-up days that show another cost than planned, and the days that are not ours alone."""
    stale, rolled = [], dict.fromkeys(days, NOTHING)
    for row in rows:
        if row.request_id not in shown:
            key = row.day_and_model
            rolled[key] = rolled.get(key, NOTHING).plus(row.usage)
        elif shown[row.request_id] != (row.usage.cost_nano, row.cost_multiplier == "0"):
            stale.append(row)
    ours = {key: rolled[key] for key in days if rolled[key].counts == days[key].counts}
    wrong = {key: usage for key, usage in ours.items() if abs(usage.cost_nano - days[key].cost_nano) > 10}
    return stale, wrong, sorted(days.keys() - ours.keys())


def reprice(options: Options) -> Outcome:
    year, month, today = time.localtime()[:3]
    since = time.mktime((year, month, today + 1 - options.days, 0, 0, 0, 0, 0, -1)) if options.days else EARLIEST
    with Run(options) as run:
        planner, dashboard, backup = run.planner, run.dashboard, None
        before, recent = planner.expected().cost_nano, planner.reprice(since)
        change = planner.expected().cost_nano - before
        missing = set(planner.missing())
        run.ledger.commit_and_lock()  # first, so that running it again finishes a run that was cut short
        shown, days = dashboard.costs()
        days = {key: usage for key, usage in days.items() if key[0] >= clock(since)[:10]}
        rows, days, left = stale_costs((row for row in planner.rows(recent) if row not in missing), shown, days)
        if (rows or days) and not options.dry_run:
            backup = dashboard.back_up(dated=True)
            dashboard.set_costs(rows, days)
    verb, sign = "Would reprice" if options.dry_run else "Repriced", "" if change < 0 else "+"
    lines = [f"{verb} {counted(len(rows), 'request')} and {counted(len(days), 'daily sum')}: {sign}{money(change)}."]
    lines += [f"Backup: {backup}"] if backup else []
    if left:
        lines.append("These daily sums differ from the ledger's and keep their cost. --purge and a sync rebuild them:")
        lines += [f"  {day}  {printable(model)}" for day, model in left]
    document = {
        "repriced": len(rows), "days": len(days), "change_usd": change / DOLLAR, "dryRun": options.dry_run,
        "daysLeft": [{"date": day, "model": model} for day, model in left], "backup": backup,
    }
    return Outcome(document, lines)


def unregister_provider(options: Options) -> Outcome:
    with Dashboard(find_dashboard(options)[0], not options.dry_run) as dashboard:
        changed = dashboard.set_provider(False, options.dry_run)
    done = f"{'Would remove' if options.dry_run else 'Removed'} the provider name Hermes Agent; its usage stays."
    document = {"unregistered": True, "changed": changed, "dryRun": options.dry_run}
    return Outcome(document, [done if changed else "The provider name was not registered."])


def export(options: Options) -> Outcome:
    profiles, failures = [], []
    for profile in find_profiles(options):
        try:
            with HermesFile(profile) as file:
                profiles.append(exported_profile(file))
        except Failure as failure:
            failures.append(failure)
    if not profiles:
        raise combined(failures) if failures else no_hermes()
    content, path = encode_export(profiles, failures), full_path(options.export or "")
    if options.export == "-" and not options.dry_run:
        print(content, end="", flush=True)
        return Outcome({"streamed": True}, [], failures)
    if not options.dry_run:
        write_output(path, content.encode())
    count = sum(len(profile["sessions"]) for profile in profiles)
    what = f"{counted(count, 'session')} of {counted(len(profiles), 'profile')}"
    document = {"exported": count, "profiles": len(profiles), "file": path, "dryRun": options.dry_run}
    return Outcome(document, [f"{'Would export' if options.dry_run else 'Exported'} {what} to {path}"], failures)


# ----------------------------------------------------------------------------------------------- Modes that look


def schedule_health() -> tuple[str, list[str]]:
    """The last scheduled run, and what is wrong with the schedule, from its log and the installer's record."""
    log, record = (os.path.join(state_folder(), name) for name in ("sync.log", "schedule.json"))
    runs: list[tuple[float, str]] = []
    for line in read_bytes(log, 2**21).decode(errors="replace").splitlines()[-9:] if os.path.isfile(log) else ():
        numbers = line[:19].replace("-", " ").replace(":", " ").split()
        if len(numbers) == 6 and all(map(str.isdecimal, numbers)) and line.startswith("20"):
            year, month, day, hour, minute, second = map(int, numbers)
            runs.append((time.mktime((year, month, day, hour, minute, second, 0, 0, -1)), line[20:]))
    every, since = 360.0, 0.0  # minutes, for a schedule made by other means
    if os.path.isfile(record):
        import json

        try:
            stored = json.loads(read_bytes(record, 2**20))
            every, since = float(stored["every"] or 0), time_of(stored.get("since")) or 0
        except (ValueError, LookupError, TypeError):
            pass
    summary, problems = f"{clock(runs[-1][0])} {runs[-1][1]}" if runs else "none yet", []
    last = max(runs[-1][0] if runs else 0, since)
    if every and last and time.time() - last > max(4 * every * 60, 3600):
        problems.append(
            f"The schedule has gone quiet: nothing has run since {clock(last)}. Unless this machine was asleep, "
            "renew it with `hermes-usage-install schedule`."
        )
    recent = [text for moment, text in runs[-3:] if moment >= since - 1]
    if every and len(recent) == 3 and all(text.startswith("exit=") for text in recent):
        problems.append(f"The scheduled runs keep failing: {recent[-1]} (from {log})")
    return summary, problems


def unpriced_note(models: list[str]) -> list[str]:
    remedy = "Add one to CC Switch's price table, or to prices.json and run --reprice."
    return [f"No price is known for {', '.join(map(printable, models))}: shown at $0. {remedy}"] if models else []


def check(options: Options) -> Outcome:
    profiles, ledger_path, code = find_profiles(options), find_ledger(options), EXIT_ATTENTION
    stamp, (scheduled, problems) = ledger_path + ".last-sync", schedule_health()
    result: dict[str, Any] = {
        "hermesDb": [profile.path for profile in profiles], "hermesRows": 0, "ccSwitchDb": None, "ccSwitchRows": 0,
        "stateDb": ledger_path, "snapshots": 0, "pending": 0, "missing": 0, "unpriced": [], "problems": problems,
        "lastSync": clock(os.path.getmtime(stamp)) if os.path.exists(stamp) else None,
    }
    found = [("Hermes", profile.path, f"profile {profile.name}, from {profile.why}") for profile in profiles]
    try:
        result["ccSwitchDb"], why = find_dashboard(options)
        found.append(("CC Switch", result["ccSwitchDb"], f"from {why}"))
        with Run(options) as run:
            found += [("Imported", file.path, f"profile {file.profile}") for file in run.keeper.read if file.host]
            problems += [*map(str, run.keeper.failures), *run.keeper.problems()]
            result.update(hermesRows=run.hermes_rows, ccSwitchRows=run.dashboard.count())
            result["snapshots"] = run.keeper.counters()
            result["missing"] = len(run.plan()[0])
            result["pending"] = run.planner.expected_count() - run.dashboard.count()
            result["unpriced"] = run.planner.unpriced_models()
    except Failure as failure:
        problems.append(str(failure))
        if failure.code < EXIT_WRITE:  # there is nothing to examine
            code = failure.code
            result.update(error=str(failure), code=code)
    found.append(("Ledger", ledger_path, "" if os.path.exists(ledger_path) else "the first sync creates it"))
    found += [("Last sync", result["lastSync"] or "none yet", ""), ("Scheduled", scheduled, "")]
    notes = unpriced_note(result["unpriced"])
    if result["missing"]:
        notes.append(f"The dashboard lacks {counted(result['missing'], 'request')}, which the next sync puts back.")
    state = f"the next sync adds {counted(result['pending'], 'request')}" if result["pending"] else "nothing to add"
    lines = [f"{counted(len(problems), 'problem')} to look at." if problems else f"All is well: {state}."]
    lines += [*(f"\nProblem: {problem}" for problem in problems), *(f"\nNote: {note}" for note in notes), ""]
    lines += [f"{label:9}  {what}" + (f"\n{'':9}  ({why})" if why else "") for label, what, why in found]
    return Outcome(result, lines, code=code if problems else 0)


WITHHELD = {
    "proxy": "they went through CC Switch's proxy, which logs them itself",
    "codex": "Codex ran them, and CC Switch reads its logs",
    "excluded": "--exclude-provider names their provider; --purge and a sync release them",
    "unselected": "their profile is not in --hermes-db; a sync that reads it releases them",
    "baseline": "they are from before --first-run baseline; --backfill releases them",
}
DIFFERENCES = {
    "copies": ("copies", "a session that is in several profiles counts once"),
    "pruned": ("pruned from Hermes", "deleted or rolled back there; the ledger keeps it"),
    "pending": ("not yet synced", "the next sync adds it"),
    **{state: (f"withheld ({state})", why) for state, why in WITHHELD.items()},
    "inherited": ("inherited", "the dashboard held more or less than the ledger when it was adopted; --purge and a "
                  "sync would rebuild it"),
    "priced": ("priced differently", "subscriptions are free, and prices.json or CC Switch's table can replace "
               "Hermes' cost; with --rows delta, one request stands for several calls"),
    "unexplained": ("unexplained", "see the problem above"),
}


def dashboard_problems(planner: Planner, gap: Usage, may_be_dearer: bool) -> list[str]:
    """`gap` is what the dashboard holds beyond what it was given."""
    try:
        if planner.missing():
            return ["The dashboard lacks rows that it was given. A sync puts them back."]
    except Failure as failure:
        return [str(failure)]
    if any(gap.counts):
        return [f"The dashboard's tokens differ from the ledger's: its rows were edited or replaced.\n{WAYS_OUT}"]
    rounding = 10_000 + planner.expected().cost_nano // 10**8  # a rolled-up cost is a float
    if gap.cost_nano < -rounding or (gap.cost_nano > rounding and not may_be_dearer):
        return ["The dashboard's costs differ from the ledger's. --reprice sets them."]
    return []


def report(options: Options) -> Outcome:
    with Run(options) as run:
        planner, shown = run.planner, run.dashboard.usage()
        expected, inherited, before = planner.expected(), planner.inherited(), planner.usage_by_state()
        gap = shown.minus(expected)
        # CC Switch gives a price to rows of cost 0 as soon as it has one.
        wrong = dashboard_problems(planner, gap, may_be_dearer="unpriced" in before or inherited.calls > 0)
        gap = gap if wrong else NOTHING
        planner.plan()
        states, unpriced = planner.usage_by_state(), planner.unpriced_models()
        left_out, rows = run.keeper.problems(), run.keeper.counters()
        hermes, copies, sessions = run.ledger.held()
    booked, problems = total_of(list(states.values())), [*map(str, run.keeper.failures), *wrong]
    delivered, planned = (total_of([by.get(state, NOTHING) for state in SHOWN]) for by in (before, states))
    steps = {
        "copies": NOTHING.minus(copies),
        "pruned": booked.minus(hermes.minus(copies)),
        "pending": delivered.minus(planned),
        **{state: NOTHING.minus(states.get(state, NOTHING)) for state in WITHHELD},
        "inherited": inherited.minus(states.get("inherited", NOTHING)),
        "priced": shown.minus(gap).minus(inherited).minus(delivered),
        "unexplained": gap,
    }
    steps = {name: step for name, step in steps.items() if step.calls or any(step.tokens) or abs(step.cost_nano) > 999}

    def figures(usage: Usage, calls: str, **more: int) -> dict[str, Any]:
        return {**dict(zip((calls, *Usage._fields[1:]), usage.counts)), "cost_usd": usage.cost_nano / DOLLAR, **more}

    document = {
        "reconciled": not problems, "problems": problems + left_out, "unpriced": unpriced,
        "hermes": figures(hermes, "api_call_count", rows=rows, sessions=sessions),
        "ledger": figures(booked, "api_call_count"), "ccSwitch": figures(shown, "rows"),
        "differences": {name: figures(step, "calls") for name, step in steps.items()},
    }
    verdict = "Not reconciled: see below." if problems else "Reconciled: the dashboard shows what it should."
    lines = [verdict, *(f"\nProblem: {problem}" for problem in problems + left_out), ""]
    lines += [*describe_report(hermes, booked, shown, steps), *(f"\n{note}" for note in unpriced_note(unpriced))]
    return Outcome(document, lines, code=EXIT_ATTENTION if problems else 0)


def describe_report(hermes: Usage, booked: Usage, shown: Usage, steps: dict[str, Usage]) -> list[str]:
    names, sides = ("calls", "input", "output", "cache read", "cache write"), (hermes, booked, shown)
    rows = [(name, *(f"{side[place]:,}" for side in sides)) for place, name in enumerate(names)]
    costs = ("cost", *(f"~{money(side.cost_nano)}" for side in sides))
    lines = table([("", "Hermes", "ledger", "dashboard"), *rows, costs])
    if steps:
        between = [(f" {DIFFERENCES[name][0]}", step) for name, step in steps.items()]
        walk = [("Hermes", hermes), *between, ("dashboard", shown)]
        rows = [(name, f"{step.calls:,}", f"{sum(step.tokens):,}", money(step.cost_nano)) for name, step in walk]
        lines += ["", *table([("", "calls", "tokens", "cost"), *rows]), ""]
        lines += ["{}: {}.".format(*DIFFERENCES[name]) for name in steps]
    return lines


MODES: dict[str, Callable[[Options], Outcome]] = {
    "sync": sync, "backfill": sync, "adopt": sync, "check": check, "report": report, "purge": purge,
    "reprice": reprice, "export": export, "unregister-provider": unregister_provider,
}


def failed(failure: Failure, done: Outcome | None = None) -> Outcome:
    document, lines = done[:2] if done else ({}, [])
    return Outcome({**document, "error": str(failure), "code": failure.code}, lines, [failure], failure.code)


def failure_of(error: BaseException) -> Failure:
    """Nothing may end as a traceback: an unattended run has to log it."""
    if isinstance(error, OSError):
        remedy = "Check the path, its permissions and the disk's free space."
        return Failure(EXIT_WRITE, f"{error.filename or 'A file'}: {error.strerror}. {remedy}")
    if isinstance(error, KeyboardInterrupt):
        return Failure(EXIT_INTERRUPTED, "Interrupted. Nothing is lost: run it again to finish.")
    if isinstance(error, Failure):
        return error
    remedy = "If the ledger was edited, move it away and run `hermes-usage-sync --adopt`; otherwise please report this."
    return Failure(EXIT_ATTENTION, f"Unexpected {type(error).__name__}: {error}. {remedy}")


def perform(options: Options) -> Outcome:
    """Runs a mode. Whatever goes wrong is in the outcome."""
    gc.set_threshold(100_000)  # a backfill makes millions of tuples and no cycles
    try:
        outcome = MODES[options.mode](options)
    except (Exception, KeyboardInterrupt) as error:
        return failed(failure_of(error))
    return failed(combined(outcome.failures), outcome) if outcome.failures else outcome


# =========================================================================================================== CLI

EPILOG = """examples:
  %(prog)s --check      what was found, and whether all is well
  %(prog)s --dry-run    what a sync would add
  %(prog)s              sync
  %(prog)s --remote "ssh vps python3"

exit codes:
   0  done                             21  CC Switch's database is unusable
   2  wrong option or prices.json      30  a write failed; nothing is lost
  10  no Hermes, or a remote failed    40  refused: would double or lose usage
  11  a Hermes database is unusable    42  a person must look
  20  no CC Switch database           130  interrupted"""
MODE_HELP = {
    "check": "show what was found, and each problem with its remedy",
    "report": "compare Hermes, the ledger and the dashboard",
    "backfill": "deliver what --first-run baseline withheld, and sync",
    "adopt": "take the dashboard as right so far, and sync",
    "purge": "remove our rows from the dashboard",
    "reprice": "bring delivered costs to today's prices",
    "unregister-provider": "undo --register-provider",
}


def make_parser() -> ArgumentParser:
    import argparse

    class Parser(argparse.ArgumentParser):
        def error(self, message: str) -> NoReturn:
            raise Failure(EXIT_USAGE, f"{message}. See --help.")

    def number(least: int, most: int, name: str = "N") -> dict[str, Any]:
        def checked(text: str) -> int:
            if not text.isdecimal() or not least <= int(text) <= most:
                raise argparse.ArgumentTypeError(f"give a whole number from {least} to {most}")
            return int(text)

        return {"type": checked, "metavar": name}

    def several(field: str, name: str) -> dict[str, Any]:
        return {"dest": field, "action": "append", "metavar": name}

    parser = Parser(
        "hermes-usage-sync", "%(prog)s [MODE] [OPTION ...]", "Puts Hermes Agent's usage on CC Switch's dashboard.",
        EPILOG, formatter_class=lambda prog: argparse.RawDescriptionHelpFormatter(prog, width=80),
    )
    add = parser.add_argument
    add("--dry-run", action="store_true", help="say what would happen, and change nothing")
    add("--json", action="store_true", help="print one JSON document, errors included")
    add("-v", "--verbose", action="store_true", help="list the files read and the first rows")
    add("--first-run", choices=("backfill", "baseline"), help="baseline: the first sync leaves out the past")
    add("--register-provider", action="store_true", help="with a sync: name the provider Hermes Agent")
    add("--yes", action="store_true", help="with --purge: even what cannot be restored")
    add("--days", **number(1, 9999), help="with --reprice: only the last N days; 1 is today")
    add("--version", action="version", version=f"%(prog)s {__version__}")
    modes = parser.add_argument_group("modes (without one, it syncs)").add_mutually_exclusive_group()
    for mode, text in MODE_HELP.items():
        modes.add_argument(f"--{mode}", dest="mode", action="store_const", const=mode, help=text)
    modes.add_argument("--export", metavar="FILE", help="write this machine's counters for --import; - is stdout")
    add = parser.add_argument_group("where things are (normally found without these)").add_argument
    add("--hermes-db", **several("hermes_dbs", "FILE"), help="read only this state.db; repeatable")
    add("--cc-switch-db", metavar="FILE", help="CC Switch's database")
    add("--state-db", metavar="FILE", help="the ledger")
    add = parser.add_argument_group("other machines").add_argument
    add("--import", **several("imports", "FILE"), help="add an export, a folder of them, or stdin (-); repeatable")
    add("--remote", **several("remotes", "COMMAND"), help="add the Hermes where COMMAND starts Python; repeatable")
    add("--remote-timeout", **number(1, DAY, "SECONDS"), help="the time that a remote gets (default: 60)")
    add = parser.add_argument_group("remembered until given again").add_argument
    add("--rows", choices=("call", "delta"), help="a row for each call (default), or for each growth")
    add("--cost-source", choices=("auto", "hermes", "pricing"), help="hermes: only its costs; pricing: only rates")
    add("--status-code", **number(0, 999), help="the status of new rows (default: 200)")
    add("--exclude-provider", **several("exclude_providers", "NAME"), help="withhold its calls; repeatable; '' clears")
    return parser


def parse_arguments(arguments: Sequence[str]) -> Options:
    options = Options()
    if list(arguments) in ([], ["--check"], ["--report"]):  # loading argparse would take longer than these do
        options.mode = arguments[0][2:] if arguments else "sync"
        return options
    parser, options.hermes_dbs, options.imports, options.remotes = make_parser(), [], [], []
    parser.parse_args(arguments, options)
    options.mode = "export" if options.export is not None else options.mode
    if options.days and options.mode != "reprice":
        parser.error("--days goes with --reprice")
    if options.register_provider and MODES[options.mode] is not sync:
        parser.error(f"--register-provider goes with a sync, not with --{options.mode}")
    if options.mode == "export" and (options.imports or options.remotes or not options.export):
        parser.error("--export takes a file name, and covers this machine only")
    return options


def wrapped(text: str, width: int = 80) -> str:
    """Prose at 80 columns. Tables and words are left whole."""
    lines = []
    for line in text.split("\n"):
        while len(line) > width and "  " not in line and (cut := max(line.rfind(" ", 0, width + 1), line.find(" "))) > 0:
            lines.append(line[:cut])
            line = line[cut + 1 :]
        lines.append(line)
    return "\n".join(lines)


def main(argv: Sequence[str] | None = None) -> int:
    prepare_console()
    arguments = sys.argv[1:] if argv is None else argv
    try:
        options = parse_arguments(arguments)
        outcome = perform(options)
        as_json = options.json and "streamed" not in outcome.document  # then the export is the document
    except Failure as failure:
        outcome, as_json = failed(failure), "--json" in arguments
    if as_json:
        import json

        put(json.dumps(outcome.document, indent=2) + "\n")
    elif outcome.lines:
        say(wrapped("\n".join(outcome.lines)))
    if outcome.failures and not as_json:
        say(wrapped(outcome.document["error"]), sys.stderr)
    return outcome.code


if __name__ == "__main__":
    exit_code = main()
    gc.freeze()  # spares the exit a last collection
    sys.exit(exit_code)
