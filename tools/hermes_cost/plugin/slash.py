"""/cost and /aux: from the words after the command to a reply that fits the chat."""

from __future__ import annotations

import shlex
from typing import Callable, NamedTuple

from ..render.money import Currency
from ..render.report import Report, Section
from ..render.text import PhoneLayout
from ..request import VIEWS, Request, mistake, parse, unknown
from ..sync_script import EXIT_USAGE, counted, failure_of, speaking, tr, translatable
from . import auxiliary, call_log, hermes_context
from .asker import Asker, Place
from .chat import Chat, log_report, open_chat, own_session_report, profile_report, view_report

USUAL_LINES, MOST_LINES = 8, 100
PERIODS = {"today": "today", "yesterday": "yesterday", "week": "--days=7", "month": "--days=30"}
CHAT_VIEWS = [view for view in VIEWS if view != "alerts"]  # an alert that a chat had seen would never be sent
COST_WORDS = {
    "": translatable("this session"),
    "log": translatable("its latest calls"),
    "today": translatable("today, by model"),
    "yesterday": translatable("yesterday, by model"),
    "week": translatable("the last 7 days"),
    "month": translatable("the last 30 days"),
    "profile": translatable("this profile"),
    "fleet": translatable("all profiles"),
    "help": translatable("this text"),
}
AUX_WORDS = {
    "": translatable("the last 24 hours"),
    "session": translatable("this session"),
    "all": translatable("all time"),
    "models": translatable("by model; goes with each of the above"),
    "clear": translatable("delete the logged attempts"),
    "help": translatable("this text"),
}
# A phone turns two hyphens into a dash and curls quotation marks, and a Chinese keyboard types wide spaces.
AS_MEANT = str.maketrans({"\u2014": "--", "\u201c": '"', "\u201d": '"', "\u3000": " ", "\xa0": " "})


class Command(NamedTuple):
    request: Request
    report_for: Callable[[Chat], Report]
    of_own_session: bool = False


def words_in(arguments: str) -> list[str]:
    """Only double quotes group words, since a job's name may hold an apostrophe or a backslash."""
    lexer = shlex.shlex(arguments.translate(AS_MEANT), posix=True)
    lexer.whitespace_split, lexer.quotes, lexer.escape, lexer.commenters = True, '"', "", ""
    try:
        return [word for word in lexer if word]
    except ValueError:
        raise mistake(tr("A quotation mark is not closed.")) from None


def help_lines(command: str, words: dict[str, str]) -> list[str]:
    return [f"{command} {word}".strip() + ": " + tr(about) for word, about in words.items()]


def cost_help() -> Report:
    views = tr("Views, as in /cost cron JOB: {views}.", views=", ".join(CHAT_VIEWS))
    options = tr("Options: --days N, --all, --model NAME, --job JOB, --limit N.")
    return Report(
        tr("What Hermes cost."), [Section("", help_lines("/cost", COST_WORDS)), Section("", [views, options])]
    )


def own_session_command(report_for: Callable[[Chat], Report], options: list[str]) -> Command:
    request = parse(["calls", *options], in_chat=True)
    if request.profiles or request.jobs:
        raise mistake(tr("--profile and --job do not go with this session. Try /cost help."))
    return Command(request, report_for, of_own_session=True)


def view_command(words: list[str], asker: Asker) -> Command:
    """`calls` and `sessions` list everyone's, unless they are kept to a cron job."""
    request = parse(words, in_chat=True)
    if not asker.sees_every_session and not request.jobs:
        if request.view == "calls":
            return own_session_command(log_report, words[1:])
        if request.view == "sessions":
            raise mistake(tr("Other sessions are not shown here. Try /cost, or /cost cron JOB for a job's runs."))
    return Command(request, view_report)


def cost_command(words: list[str], asker: Asker) -> Command | Report:
    if not words or words[0].startswith("-"):
        words = ["session", *words]
    first, options = words[0].lower(), words[1:]
    if first == "help" or any(word == "--help" or word.startswith("-h") for word in options):
        return cost_help()
    if first == "session" and (not options or options[0].startswith("-")):
        return own_session_command(own_session_report, options)
    if first == "log":
        return own_session_command(log_report, ["--limit", *options] if options and options[0].isdecimal() else options)
    if first == "profile":
        return Command(parse(["profiles", *options], in_chat=True), profile_report)
    if first == "fleet" and not asker.sees_every_profile:
        raise mistake(
            tr("This chat sees only its own profile, until its owner runs `install.py plugin --share-fleet`.")
        )
    if first == "fleet":
        return view_command(["profiles", *options], asker)
    if first in PERIODS:
        return view_command(["models", PERIODS[first], *options], asker)
    if first not in CHAT_VIEWS:
        raise unknown(tr("There is no /cost {word}.", word=first[:80]), first, filter(None, [*COST_WORDS, *CHAT_VIEWS]))
    return view_command(words, asker)


def cleared(asker: Asker) -> Report:
    attempts = counted(call_log.clear_auxiliary(asker.home), "auxiliary attempt")
    return Report(tr("Deleted {attempts} from the call log. Calls, tokens and costs stay.", attempts=attempts))


def aux_command(words: list[str], asker: Asker) -> Command | Report:
    given = {"models" if word == "model" else word for word in map(str.lower, words)}
    for word in sorted(given.difference(AUX_WORDS)):
        raise unknown(tr("There is no /aux {word}.", word=word[:80]), word, filter(None, AUX_WORDS))
    if "help" in given:
        return Report(tr("What auxiliary calls cost in this profile."), [Section("", help_lines("/aux", AUX_WORDS))])
    if given == {"clear"}:
        return cleared(asker)
    if "clear" in given or {"session", "all"} <= given:
        raise mistake(tr("Give one of session, all and clear. Only the first two go with models."))
    request = Request("aux", all=True, by=["model" if "models" in given else "task"])
    if "session" in given:
        return Command(request, auxiliary.of_own_session, of_own_session=True)
    return Command(request, auxiliary.of_all_time if "all" in given else auxiliary.of_last_day)


def framed(text: str, asker: Asker) -> str:
    """In a code block the columns line up, and a name cannot become a link or a mention."""
    if asker.place is Place.TERMINAL:
        return text
    return "```\n" + text.replace("`", "'") + "\n```"


def fits(text: str, asker: Asker) -> bool:
    """Telegram counts in UTF-16, which is never less than the number of characters."""
    length = len(framed(text, asker).encode("utf-16-le", "replace")) // 2
    return asker.longest_reply is None or length <= asker.longest_reply


def cut_to_fit(text: str, asker: Asker) -> str:
    lines = text.split("\n")
    while lines and not fits(text, asker):
        lines.pop()
        text = "\n".join([*lines, "..."])
    return text


def text_for(command: Command, asker: Asker) -> str:
    """Tables get shorter until the text fits. Each keeps its total, and a line for what it leaves out."""
    request, home = command.request, asker.home
    if command.of_own_session:
        home = asker.session_home or home
    limit = min(request.most_lines(USUAL_LINES) or MOST_LINES, MOST_LINES)
    with open_chat(asker, request, home) as chat:
        while True:
            question = chat.question._replace(request=chat.question.request._replace(limit=limit))
            text = PhoneLayout(question.currency).text(command.report_for(chat._replace(question=question)))
            if limit == 1 or fits(text, asker):
                return text
            limit = limit * 2 // 3


def explanation(error: Exception, asker: Asker) -> str:
    """A mistake in the command is told to anyone. Other failures name files and profiles, which are the owner's."""
    failure = failure_of(error)
    if asker.place is Place.MESSAGING and failure.code != EXIT_USAGE:
        return tr("The costs cannot be read. On Hermes' machine, `hermes cost` says why.")
    return str(failure)


def answer(name: str, arguments: str, asker: Asker) -> str:
    interpret = cost_command if name == "cost" else aux_command
    plain = PhoneLayout(Currency())
    with speaking(hermes_context.language_of(asker.home)):
        try:
            command = interpret(words_in(arguments), asker)
            text = text_for(command, asker) if isinstance(command, Command) else plain.text(command)
        except Exception as error:
            text = plain.text(Report(explanation(error, asker)))
    return framed(cut_to_fit(text, asker), asker)
