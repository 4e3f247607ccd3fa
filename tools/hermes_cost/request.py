"""What the user asked for, on the command line or after /cost."""

from __future__ import annotations

from datetime import date, datetime
from typing import TYPE_CHECKING, Any, Callable, Iterable, NamedTuple, Sequence

from .store.calendar import FIRST_DAY, LAST_DAY, TIME_DIMENSIONS
from .sync_script import DOLLAR, EXIT_USAGE, Failure, Options, argument_parser, tr, translatable

if TYPE_CHECKING:
    import argparse


class View(NamedTuple):
    module: str
    about: str
    argument: str = ""  # its name in the help


VIEWS = {
    "overview": View("overview", translatable("today, 7 and 30 days, a chart and the top spenders (default)")),
    "daily": View("groups", translatable("each day")),
    "weekly": View("groups", translatable("each week, from Monday")),
    "monthly": View("groups", translatable("each calendar month")),
    "models": View("groups", translatable("each model, with its share and cache hit rate")),
    "providers": View("groups", translatable("each provider, with its failures and latency")),
    "profiles": View("groups", translatable("each profile")),
    "sources": View("groups", translatable("cli, cron, telegram and so on")),
    "aux": View("groups", translatable("auxiliary calls (titles, compression, vision) by task")),
    "breakdown": View("groups", translatable("any grouping, as in --by day,model")),
    "sessions": View("sessions", translatable("the dearest sessions, with their subagents")),
    "session": View("sessions", translatable("one session, by model and task"), "ID"),
    "calls": View("calls", translatable("single calls, the newest first")),
    "cron": View("cron", translatable("each cron job, or the runs of one"), "[JOB]"),
    "prices": View("prices", translatable("where each model's price comes from, and its rates")),
    "now": View("now", translatable("what spent in the last 60 minutes, against its usual")),
    "review": View("review", translatable("week, month or quarter: what grew, what looks wasteful"), "[PERIOD]"),
    "budget": View("budget", translatable("the forecast; exit 1 when over --daily or --monthly")),
    "alerts": View("alerts", translatable("what is newly wrong; silent when all is well")),
}
REVIEW_DAYS = {"week": 7, "month": 30, "quarter": 90}
DIMENSIONS = (*TIME_DIMENSIONS, "model", "provider", "profile", "source", "job", "task")
DAYS_AGO = {"today": 0, "yesterday": 1}
USUAL_LINES = 20


class Limit(NamedTuple):
    amount: int  # billionths of a dollar, or of the shown currency
    in_dollars: bool


NO_LIMIT = Limit(-1, True)


class Request(NamedTuple):
    view: str = "overview"
    argument: str = ""
    days: int | None = None
    since: date | int | None = None  # a number stands for so many days ago, since today depends on the time zone
    until: date | int | None = None
    all: bool = False
    timezone: str = ""
    profiles: Sequence[str] = ()
    models: Sequence[str] = ()
    providers: Sequence[str] = ()
    sources: Sequence[str] = ()
    jobs: Sequence[str] = ()
    as_model: str = ""
    by: Sequence[str] = ()
    limit: int | None = None
    currency: str = ""
    rate: float | None = None
    daily: Limit | None = None
    monthly: Limit | None = None
    pause_runaways: bool = False
    quiet: bool = False
    json: bool = False
    csv: bool = False
    output: str = ""
    html: str = ""
    hermes_dbs: Sequence[str] = ()
    cc_switch_db: str | None = None
    state_db: str | None = None
    imports: Sequence[str] = ()
    remotes: Sequence[str] = ()
    remote_timeout: int = 60
    version: bool = False
    help: bool = False
    masked: bool = False  # whether the ids of chat sessions are kept from whoever asks

    @property
    def dated(self) -> bool:
        return bool(self.days or self.all) or self.since is not None or self.until is not None

    @property
    def as_data(self) -> bool:
        return self.json or self.csv

    @property
    def options(self) -> Options:
        """Where the script finds Hermes, the ledger and CC Switch."""
        options = Options()
        for name in ("hermes_dbs", "cc_switch_db", "state_db", "imports", "remotes", "remote_timeout"):
            setattr(options, name, getattr(self, name))
        return options

    def most_lines(self, usual: int = USUAL_LINES) -> int | None:
        """None for all of them. JSON and CSV are always complete."""
        if self.as_data or self.limit == 0:
            return None
        return self.limit or usual


def mistake(message: str) -> Failure:
    return Failure(EXIT_USAGE, message)


def unknown(sentence: str, word: str, known: Iterable[str]) -> Failure:
    """The sentence, which says that there is no such word, and then what to try."""
    from difflib import get_close_matches

    choices = list(known)
    close = get_close_matches(word[:40], choices, 1)
    return mistake(sentence + " " + tr("Try {choices}.", choices=", ".join(close or choices)))


# Each of these reads an option's value. Its ValueError says what the option takes.


def whole_number(least: int, most: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not (text.isdecimal() and len(text) < 20 and least <= int(text) <= most):
            raise ValueError(tr("a whole number from {least} to {most}", least=least, most=f"{most:,}"))
        return int(text)

    return number


def number_from(least: float, text: str) -> float | None:
    try:
        number = float(text)
    except ValueError:
        return None
    return number if least <= number <= 10**9 else None


def rate_in(text: str) -> float:
    rate = number_from(1e-6, text)
    if rate is None:
        raise ValueError(tr("a number above 0, such as 7.1"))
    return rate


def limit_in(text: str) -> Limit:
    if text.lower() == "off":
        return NO_LIMIT
    amount = number_from(0, text.lstrip("$"))
    if amount is None:
        raise ValueError(tr("an amount of money, such as 7.5"))
    return Limit(round(amount * DOLLAR), text.startswith("$"))


def day_in(text: str) -> date | int:
    if text.lower() in DAYS_AGO:
        return DAYS_AGO[text.lower()]
    try:
        day = datetime.strptime(text.replace("/", "-"), "%Y-%m-%d").date()
    except ValueError:
        raise ValueError(tr("today, yesterday or a date such as 2026-08-16")) from None
    return min(max(day, FIRST_DAY), LAST_DAY)


def dimensions_in(text: str) -> tuple[str, ...]:
    """PowerShell turns the commas of an unquoted list into spaces, and a Chinese keyboard types wide ones."""
    names = text.lower().replace("\uff0c", ",").replace(",", " ").split()
    if not names or not set(names).issubset(DIMENSIONS):
        raise ValueError(tr("any of {names}, with commas between", names=", ".join(DIMENSIONS)))
    return tuple(dict.fromkeys(names))


def currency_in(text: str) -> str:
    if not (len(text) == 3 and text.isascii() and text.isalpha()):
        raise ValueError(tr("three letters, such as CNY"))
    return text.upper()


class Flag(NamedTuple):
    field: str
    value: str  # its name in the help; empty for a switch
    about: str
    read: Callable[[str], Any] = str
    repeatable: bool = False
    views: Sequence[str] = ()  # the only ones that it goes with


LIMITED = ("budget", "alerts")
CHAT_FLAGS = {
    "--days": Flag("days", "N", translatable("the last N days (default: 30); 1 is today"), whole_number(1, 100_000)),
    "--since": Flag("since", "DATE", translatable("from this day on; also today or yesterday"), day_in),
    "--until": Flag("until", "DATE", translatable("up to this day, and including it"), day_in),
    "--all": Flag("all", "", translatable("the whole history")),
    "--timezone": Flag("timezone", "ZONE", translatable("whose days count (default: Hermes' setting)")),
    "--profile": Flag("profiles", "NAME", translatable("only this profile; repeatable"), repeatable=True),
    "--model": Flag("models", "NAME", translatable("only this model; * matches anything; repeatable"), repeatable=True),
    "--provider": Flag("providers", "NAME", translatable("only this provider or host; repeatable"), repeatable=True),
    "--source": Flag("sources", "NAME", translatable("only this source, such as cron; repeatable"), repeatable=True),
    "--job": Flag("jobs", "JOB", translatable("only this cron job; repeatable"), repeatable=True),
    "--as": Flag("as_model", "MODEL", translatable("add what the same tokens cost at this model's rates")),
    "--by": Flag(
        "by", "A,B", translatable("with breakdown or aux: what a row is"), dimensions_in, views=("breakdown", "aux")
    ),
    "--limit": Flag("limit", "N", translatable("rows in a table; 0 shows all"), whole_number(0, 10**9)),
    "--currency": Flag("currency", "CODE", translatable("show costs in this currency"), currency_in),
    "--rate": Flag("rate", "N", translatable("how much of it a dollar buys"), rate_in),
    "--daily": Flag("daily", "N", translatable("with budget or alerts: a day's limit"), limit_in, views=LIMITED),
    "--monthly": Flag("monthly", "N", translatable("with budget or alerts: a month's limit"), limit_in, views=LIMITED),
}
# A chat may not use the rest, which name files and commands on the machine, or change something.
FLAGS = {
    **CHAT_FLAGS,
    "--pause-runaways": Flag("pause_runaways", "", translatable("with alerts: pause a runaway job"), views=["alerts"]),
    "--quiet": Flag("quiet", "", translatable("with budget: print nothing when under"), views=["budget"]),
    "--json": Flag("json", "", translatable("print one JSON document, errors included")),
    "--csv": Flag("csv", "", translatable("print CSV for a spreadsheet")),
    "--output": Flag("output", "FILE", translatable("write the JSON or CSV to a file")),
    "--html": Flag("html", "FILE", translatable("write a self-contained page with charts")),
    "--hermes-db": Flag("hermes_dbs", "FILE", translatable("book only this state.db; repeatable"), repeatable=True),
    "--cc-switch-db": Flag("cc_switch_db", "FILE", translatable("CC Switch's database, for its price table")),
    "--state-db": Flag("state_db", "FILE", translatable("the ledger")),
    "--import": Flag("imports", "FILE", translatable("book another machine's export too"), repeatable=True),
    "--remote": Flag(
        "remotes", "COMMAND", translatable("book the Hermes where COMMAND starts Python"), repeatable=True
    ),
    "--remote-timeout": Flag(
        "remote_timeout", "SECONDS", translatable("the time a remote gets (default: 60)"), whole_number(1, 86400)
    ),
    "--version": Flag("version", "", translatable("print the version")),
}


def parser_of(flags: dict[str, Flag], description: str = "", epilog: str = "") -> argparse.ArgumentParser:
    """It keeps each option's values as they were typed, under the option's name."""
    parser = argument_parser("hermes-cost", "hermes-cost [VIEW] [OPTION ...]", description, epilog)
    for name, flag in flags.items():
        if flag.value:
            parser.add_argument(name, dest=name, action="append", metavar=flag.value, help=tr(flag.about))
        else:
            parser.add_argument(name, dest=name, action="store_true", help=tr(flag.about))
    return parser


def value_of(name: str, texts: list[str]) -> Any:
    flag, values = FLAGS[name], []
    for text in texts:
        if not text:
            raise mistake(tr("{option} needs a value: {option} {value}.", option=name, value=flag.value))
        try:
            values.append(flag.read(text))
        except ValueError as wanted:
            message = tr("{option} takes {wanted}, not {text}.", option=name, wanted=wanted, text=text[:80])
            raise mistake(message) from None
    return tuple(values) if flag.repeatable else values[-1]


def options_and_words(arguments: Sequence[str], flags: dict[str, Flag]) -> tuple[dict[str, Any], list[str]]:
    """The options that were given, and the other words, which may stand anywhere among them."""
    if not any(argument.startswith("-") for argument in arguments):  # spared loading argparse
        return {}, list(arguments)
    end = arguments.index("--") if "--" in arguments else len(arguments)
    parsed, words = parser_of(flags).parse_known_args(arguments[:end])
    for word in words:
        if word.startswith("-"):
            name = word.partition("=")[0]
            raise unknown(tr("There is no option {name}.", name=name[:80]), name, flags)
    given = {name: typed for name, typed in vars(parsed).items() if typed}
    return given, [*words, *arguments[end + 1 :]]


def on_one_day(day: str, given: dict[str, Any]) -> dict[str, Any]:
    """The options that a bare `today` or `yesterday` stands for, with the others."""
    if given.keys() & {"--days", "--since", "--until", "--all"}:
        raise mistake(tr("Give either `{day}` or other dates.", day=day))
    if day == "today":
        return {**given, "--days": ["1"]}
    return {**given, "--days": ["1"], "--until": [day]}


def parse(arguments: Sequence[str], in_chat: bool = False) -> Request:
    """Never prints or exits, which is why argparse is not shown a call for help."""
    if any(argument == "--help" or argument.startswith("-h") for argument in arguments):
        return Request(help=True)
    given, words = options_and_words(arguments, CHAT_FLAGS if in_chat else FLAGS)
    if words and words[-1].lower() in DAYS_AGO and words[0].lower() not in ("cron", "session"):
        given = on_one_day(words.pop().lower(), given)
    view = words[0].lower() if words else "overview"
    if view not in VIEWS:
        raise unknown(tr("There is no view {name}.", name=words[0][:80]), view, VIEWS)
    fields: dict[str, Any] = {}
    for name, typed in given.items():
        flag = FLAGS[name]
        if flag.views and view not in flag.views:
            raise mistake(tr("{option} goes with the view {views}.", option=name, views=", ".join(flag.views)))
        fields[flag.field] = value_of(name, typed) if flag.value else True
    request = Request(view, " ".join(words[1:]), **fields)
    check_view(request)
    check_options(request)
    return request


def check_view(request: Request) -> None:
    view, argument = request.view, request.argument
    if argument and not VIEWS[view].argument:
        raise mistake(tr("The view {view} takes no argument, but was given {text}.", view=view, text=argument[:80]))
    if view == "session" and not argument:
        raise mistake(tr("Say which session: session ID. The view `sessions` lists the ids."))
    if view == "review" and argument and argument.lower() not in REVIEW_DAYS:
        raise mistake(tr("Review a week, a month or a quarter."))
    if view == "breakdown" and not request.by:
        message = tr("Say what a row is, as in --by day,model. Use any of {names}.", names=", ".join(DIMENSIONS))
        raise mistake(message)


def check_options(request: Request) -> None:
    if request.all and request._replace(all=False).dated:
        raise mistake(tr("Give either --all or dates."))
    if request.days and request.since is not None:
        raise mistake(tr("Give either --days or --since."))
    if request.json and request.csv:
        raise mistake(tr("Give either --json or --csv."))
    if request.output and not request.as_data:
        raise mistake(tr("--output goes with --json or --csv."))
