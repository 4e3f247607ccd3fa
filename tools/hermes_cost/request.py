"""What the user asked for, on the command line or after /cost."""

from __future__ import annotations

from datetime import date

from .render.money import Currency
from .store.spending import FIRST_DAY, LAST_DAY, Window, last_days
from .sync_script import DOLLAR, EXIT_USAGE, Failure, NamedTuple, Options

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Sequence


class View(NamedTuple):
    module: str
    argument: str
    about: str


VIEWS = {
    "overview": View("overview", "", "today, 7 and 30 days, a chart and the top spenders (default)"),
    "daily": View("periods", "", "each day"),
    "weekly": View("periods", "", "each week, from Monday"),
    "monthly": View("periods", "", "each calendar month"),
    "models": View("groups", "", "each model, with its share and cache hit rate"),
    "profiles": View("groups", "", "the same for each profile"),
    "sources": View("groups", "", "the same for cli, cron, telegram and so on"),
    "sessions": View("sessions", "", "the dearest sessions, with their subagents"),
    "session": View("sessions", "ID", "one session, by model and task"),
    "aux": View("groups", "", "auxiliary calls (titles, compression, vision) by task"),
    "cron": View("cron", "[JOB]", "each cron job, or the runs of one"),
    "review": View("review", "[PERIOD]", "week, month or quarter: what grew, what looks wasteful"),
    "budget": View("budget", "", "exit 1 when over --daily or --monthly"),
}
REVIEW_DAYS = {"week": 7, "month": 30, "quarter": 90}


class Request(Options):
    view = "overview"
    argument = ""
    since: date | None = None
    until: date | None = None
    profiles: Sequence[str] = ()
    models: Sequence[str] = ()
    limit: int | None = None
    by = "task"
    daily: int | None = None
    monthly: int | None = None
    job = html = output = currency_code = ""
    rate: float | None = None
    all = csv = quiet = help = version = False
    window = Window()
    currency = Currency()
    masked = False  # whether the ids of chat sessions are kept from whoever asks

    @property
    def dated(self) -> bool:
        return bool(self.days or self.since or self.until or self.all)

    def most_rows(self, usual: int = 20) -> int | None:
        """JSON and CSV are always complete."""
        return None if self.json or self.csv or self.limit == 0 else self.limit or usual


def mistake(message: str) -> Failure:
    return Failure(EXIT_USAGE, f"{message}.")


def whole_number(least: int, most: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not (text.isdecimal() and len(text) < 20 and least <= int(text) <= most):
            raise ValueError(f"a whole number from {least} to {most:,}")
        return int(text)

    return number


def amount(text: str, least: float = 0) -> float:
    try:
        if least <= (number := float(text.lstrip("$"))) <= 10**9:
            return number
    except ValueError:
        pass
    raise ValueError(f"a number {'above 0' if least else 'of dollars'}, such as 7.5")


def day(text: str) -> date:
    try:
        if text[:4].isdecimal():
            return min(max(date(*map(int, text.replace("/", "-").split("-"))), FIRST_DAY), LAST_DAY)
    except (ValueError, TypeError, OverflowError):
        pass
    raise ValueError("a date such as 2026-08-16")


def task_or_model(text: str) -> str:
    if text not in ("task", "model"):
        raise ValueError("task or model")
    return text


def currency_code(text: str) -> str:
    if not (len(text) == 3 and text.isascii() and text.isalpha()):
        raise ValueError("three letters, such as CNY")
    return text.upper()


class Flag(NamedTuple):
    field: str
    value: str  # its name in the help; empty for a switch
    about: str
    read: Callable[[str], Any] = str
    view: str = ""  # the only one that it goes with


# A chat may use these. The others name files and commands on the machine.
CHAT_FLAGS = {
    "--days": Flag("days", "N", "the last N days (default: 30); 1 is today", whole_number(1, 100_000)),
    "--since": Flag("since", "DATE", "from this day on", day),
    "--until": Flag("until", "DATE", "up to this day, and including it", day),
    "--all": Flag("all", "", "the whole history"),
    "--profile": Flag("profiles", "NAME", "only this profile; repeatable"),
    "--model": Flag("models", "NAME", "only this model; * matches anything; repeatable"),
    "--limit": Flag("limit", "N", "rows in a table; 0 shows all", whole_number(0, 10**9)),
    "--currency": Flag("currency_code", "CODE", "show costs in this currency, at --rate", currency_code),
    "--rate": Flag("rate", "N", "how much of it a dollar buys", lambda text: amount(text, 1e-6)),
    "--by": Flag("by", "task|model", "with aux: what a row is", task_or_model, "aux"),
    "--daily": Flag("daily", "USD", "with budget: a day's limit", lambda text: round(amount(text) * DOLLAR), "budget"),
    "--monthly": Flag("monthly", "USD", "with budget: a month's", lambda text: round(amount(text) * DOLLAR), "budget"),
    "--job": Flag("job", "JOB", "with budget: count only this cron job", str, "budget"),
}
FLAGS = {
    **CHAT_FLAGS,
    "--quiet": Flag("quiet", "", "with budget: print nothing when under", str, "budget"),
    "--json": Flag("json", "", "print one JSON document, errors included"),
    "--csv": Flag("csv", "", "print CSV for a spreadsheet"),
    "--output": Flag("output", "FILE", "write the JSON or CSV to a file"),
    "--html": Flag("html", "FILE", "write a self-contained page with charts"),
    "--hermes-db": Flag("hermes_dbs", "FILE", "book only this state.db; repeatable"),
    "--cc-switch-db": Flag("cc_switch_db", "FILE", "CC Switch's database, for its price table"),
    "--state-db": Flag("state_db", "FILE", "the ledger"),
    "--import": Flag("imports", "FILE", "book another machine's export too; repeatable"),
    "--remote": Flag("remotes", "COMMAND", "book the Hermes where COMMAND starts Python"),
    "--remote-timeout": Flag(
        "remote_timeout", "SECONDS", "the time a remote gets (default: 60)", whole_number(1, 86400)
    ),
    "--version": Flag("version", "", "print the version"),
    "--help": Flag("help", "", "print this text"),
}


def unknown(kind: str, word: str, known: Sequence[str]) -> Failure:
    from difflib import get_close_matches

    close = get_close_matches(word[:40], known, 1)
    return mistake(f"There is no {kind} {word[:80]}. " + (f"Try {close[0]}" if close else f"Use {', '.join(known)}"))


def set_flag(request: Request, name: str, flag: Flag, text: str | None) -> None:
    if not flag.value:
        if text is not None:
            raise mistake(f"{name} takes no value")
        setattr(request, flag.field, True)
        return
    if not text or text in FLAGS:
        raise mistake(f"{name} needs a value: {name} {flag.value}")
    try:
        value = flag.read(text)
    except ValueError as error:
        raise mistake(f"{name} takes {error}, not {text[:80]}") from None
    before = getattr(request, flag.field)
    setattr(request, flag.field, (*before, value) if isinstance(before, tuple) else value)


def parse(arguments: Sequence[str], flags: dict[str, Flag] = FLAGS) -> Request:
    """Not argparse: it prints and exits, which a chat cannot have, and takes longer to load than a view to run."""
    request, given, remaining = Request(), [], iter(arguments)
    words: list[str] = []
    for argument in remaining:
        name, equals, text = ("--help" if argument == "-h" else argument).partition("=")
        if argument == "--":
            words += remaining
        elif name in flags:
            set_flag(request, name, flags[name], text if equals else next(remaining, "") if flags[name].value else None)
            given.append(name)
        elif name.startswith("-"):
            raise unknown("option", name, list(flags))
        else:
            words.append(argument)
    if request.help or request.version:
        return request
    request.view, request.argument = words[0].lower() if words else request.view, " ".join(words[1:])
    if request.view not in VIEWS:
        raise unknown("view", words[0], list(VIEWS))
    for name in given:
        if flags[name].view not in ("", request.view):
            raise mistake(f"{name} goes with the view {flags[name].view}")
    check(request)
    request.window, request.currency = window_of(request), Currency(request.currency_code or "USD", request.rate or 1)
    return request


def check(request: Request) -> None:
    view, argument, foreign = request.view, request.argument, request.currency_code not in ("", "USD")
    mistakes = (
        (argument and not VIEWS[view].argument, f"The view {view} takes no argument, but was given {argument[:80]}"),
        (view == "session" and not argument, "Say which session: session ID. The view `sessions` lists the ids"),
        (view == "review" and argument.lower() not in ("", *REVIEW_DAYS), "Review a week, a month or a quarter"),
        (view == "budget" and request.daily is None and request.monthly is None, "Give budget --daily or --monthly"),
        (request.all and (request.days or request.since or request.until), "Give either --all or dates"),
        (request.days and request.since, "Give either --days or --since"),
        ((request.since or FIRST_DAY) > (request.until or LAST_DAY), "--since must not be after --until"),
        (request.json and request.csv, "Give either --json or --csv"),
        (request.output and not (request.json or request.csv), "--output goes with --json or --csv"),
        (foreign and not request.rate, "--currency needs --rate: how much of it a dollar buys, such as --rate 7.1"),
        (not foreign and request.rate not in (None, 1), "--rate needs a --currency other than USD, such as CNY"),
    )
    for made, message in mistakes:
        if made:
            raise mistake(message)


def window_of(request: Request) -> Window:
    until, days = request.until or LAST_DAY, request.days
    if request.view == "review" and not (days or request.since or request.all):
        days = REVIEW_DAYS[request.argument.lower() or "week"]
    if request.view == "budget" and not (days or request.since or request.all):
        days = 1
    if days or not (request.dated or request.view == "session"):
        return last_days(days or 30, until)
    return Window(request.since or FIRST_DAY, until)
