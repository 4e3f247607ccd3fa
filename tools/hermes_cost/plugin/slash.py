"""/cost and /aux: the views in a chat. In a gateway, nobody is shown another person's session."""

from __future__ import annotations

import os
import shlex
from contextlib import closing
from typing import Callable

from ..render.money import Currency
from ..render.report import CALLS, COST, Report, Section, Table
from ..render.text import PhoneLayout
from ..request import CHAT_FLAGS, VIEWS, Request, mistake, parse, unknown
from ..store.reader import Books
from ..store.spending import Spend, Window
from ..sync_script import HermesFile, Profile, counted, failure_of, profile_at, real_path, text_of
from ..views import report_of
from ..views.footnotes import footnotes, headline, nothing, token_note
from ..views.groups import profiles
from ..views.overview import recent_rows
from ..views.sessions import session_report, sessions_named
from . import call_log
from .attempts import auxiliary_report, log_report
from .hermes_context import Asker

CHAT_ROWS, MOST_CHAT_ROWS = 8, 100
LOG_FLAGS = {name: CHAT_FLAGS[name] for name in ("--limit", "--currency", "--rate")}
UNKNOWN_ASKER = "Hermes does not say which session is asking, so these are the profile's totals."
COST_WORDS = {
    "": "this session",
    "profile": "this profile",
    "fleet": "all profiles",
    "log": "the latest requests",
    "help": "this text",
}
AUX_WORDS = {
    "": "the last 24 hours",
    "session": "this session",
    "all": "all time",
    "models": "by model; goes with each of the above",
    "clear": "delete the logged attempts",
    "help": "this text",
}


def said(sentence: str, *lines: str) -> Report:
    return Report(sentence, [Section("", lines)], (), Spend())


def help_of(command: str, words: dict[str, str]) -> list[str]:
    return [f"{f'/{command} {word}'.strip()}: {about}" for word, about in words.items()]


class Chat:
    """One command, and the books as they stand for whoever gave it."""

    def __init__(self, asker: Asker, profile: Profile, books: Books) -> None:
        self.asker, self.profile, self.books = asker, profile, books
        self.name = next(home.name for home in books.homes if real_path(home.path) == real_path(profile.path))
        self.files = frozenset(books.files_of(self.name))

    def session_by_key(self) -> str:
        if not os.path.isfile(self.profile.path):
            return ""
        source = HermesFile(self.profile)
        with closing(source.db):
            if not source.columns("sessions") >= {"session_key", "source", "started_at"}:
                return ""
            sql = "SELECT id FROM sessions WHERE session_key = ? AND source != 'subagent' ORDER BY started_at DESC"
            found = source.query(f"{sql} LIMIT 1", [self.asker.session_key])
        return text_of(found[0][0]) if found else ""

    def own_session(self) -> list[int] | None:
        """The ledger's id of the asking session: none if it has not begun, and None if Hermes does not say."""
        asker, lineage = self.asker, self.books.lineage
        name = asker.session or asker.latest_agent or (asker.session_key and self.session_by_key())
        found = sessions_named(self.books, name, self.files)[-1:] if name else []
        if not asker.latest_agent or not found:
            return found if name or asker.session_key else None
        lead = lineage.lead_of(lineage.link(found[0]))  # the agent made last may be a subagent
        return [lead.session] if lead.source == "cli" else None

    def profile_report(self) -> Report:
        books, request = self.books, self.books.request
        request.profiles = [self.name]
        total = books.total(scope := books.scope())
        if not total.labels:
            return said(nothing(request))
        table = Table("", recent_rows(books), (CALLS, COST))
        return Report(
            headline(request, total), [table], (), total, [token_note(total), *footnotes(books, total, scope)]
        )

    def fleet_report(self) -> Report:
        report = profiles(self.books)
        return report._replace(notes=[token_note(report.total), *report.notes]) if report.rows else report

    def totals_instead(self) -> Report:
        report = self.profile_report()
        return report._replace(headline=f"{UNKNOWN_ASKER} {report.headline}")

    def this_session(self) -> Report:
        own = self.own_session()
        if own is None:
            return self.totals_instead()
        if not self.books.request.dated:
            self.books.request.window = Window()
        return session_report(self.books, own, "This session")

    def log(self) -> Report:
        own = self.own_session()
        if own is None and (self.asker.in_gateway or self.asker.latest_agent):
            return self.totals_instead()
        return log_report(self.books, self.asker.home, self.files, own)

    def view(self) -> Report:
        books = self.books
        if self.asker.in_gateway and books.request.view == "session":
            allowed, wanted = books.lineage.family(self.own_session() or []), books.request.argument
            links = [books.lineage.link(number) for number in sessions_named(books, wanted)]
            if not links or not all(link.session in allowed or books.lineage.lead_of(link).job for link in links):
                raise mistake(
                    "In a gateway, give the whole id of a cron run or of this session. "
                    "For any other, run `hermes-cost session ID` in a terminal"
                )
        return report_of(books)

    def auxiliary(self, words: list[str]) -> Report:
        own = self.own_session() if "session" in words else None
        by = "model" if "models" in words else "task"
        report = auxiliary_report(self.books, self.asker.home, self.files, own, "all" in words or own is not None, by)
        if "session" in words and own is None:
            return report._replace(headline=f"{UNKNOWN_ASKER} {report.headline}")
        return report


def from_the_books(request: Request, asker: Asker, make: Callable[[Chat], Report]) -> Report:
    request.masked = asker.in_gateway
    request.limit = CHAT_ROWS if request.limit is None else min(request.limit or MOST_CHAT_ROWS, MOST_CHAT_ROWS)
    profile = profile_at(os.path.join(asker.home, "state.db"), "Hermes")
    with Books(request, profile) as books:
        report = make(Chat(asker, profile, books))
    return report._replace(notes=[*report.notes, *map(str, books.failures)])


def cost(words: list[str], asker: Asker) -> tuple[Report, Currency]:
    first = words[0].lower() if words and not words[0].startswith("-") else ""
    if first == "help" or {"-h", "--help"}.intersection(words):
        options = "Options: --days N, --all, --profile NAME, --model NAME, --limit N."
        views = f"Views, as in /cost cron JOB: {', '.join(VIEWS)}."
        return said("What Hermes cost.", *help_of("cost", COST_WORDS), views, options), Currency()
    rest = words[1:] if first else words
    if first == "session" and (not rest or rest[0].startswith("-")):
        first = ""
    if first == "log" and rest and rest[0].isdecimal():
        rest.insert(0, "--limit")
    makers = {"": Chat.this_session, "profile": Chat.profile_report, "fleet": Chat.fleet_report, "log": Chat.log}
    if first not in makers and first not in VIEWS:
        raise unknown("view", words[0], [*filter(None, COST_WORDS), *VIEWS])
    request = parse(["overview", *rest] if first in makers else words, LOG_FLAGS if first == "log" else CHAT_FLAGS)
    return from_the_books(request, asker, makers.get(first, Chat.view)), request.currency


def aux(words: list[str], asker: Asker) -> tuple[Report, Currency]:
    words = ["models" if word == "model" else word for word in map(str.lower, words)]
    for word in words:
        if word not in AUX_WORDS:
            raise unknown("/aux", word, list(filter(None, AUX_WORDS)))
    if "help" in words:
        return said("What auxiliary calls cost in this profile.", *help_of("aux", AUX_WORDS)), Currency()
    if words == ["clear"]:
        deleted = counted(call_log.clear_auxiliary(asker.home), "auxiliary attempt")
        return said(
            f"Deleted {deleted} from the call log.", "The ledger is untouched: calls, tokens and costs stay."
        ), Currency()
    if "clear" in words or {"session", "all"}.issubset(words):
        raise mistake("Give one of session, all and clear. Only the first two go with models")
    return from_the_books(Request(), asker, lambda chat: chat.auxiliary(words)), Currency()


def words_in(arguments: str) -> list[str]:
    """A phone turns two hyphens into a dash, and a job's name may hold an apostrophe."""
    lexer = shlex.shlex(arguments.replace("\u2014", "--").replace("\u201c", '"').replace("\u201d", '"'), posix=True)
    lexer.whitespace_split, lexer.quotes, lexer.escape, lexer.commenters = True, '"', "", ""
    lexer.whitespace += "\u3000\xa0"
    try:
        return [word for word in lexer if word]
    except ValueError:
        raise mistake("A quotation mark is not closed") from None


def answer(command: str, arguments: str, asker: Asker) -> str:
    """A gateway gets a code block, in which the columns line up and a name cannot become a link or a mention."""
    try:
        report, currency = (cost if command == "cost" else aux)(words_in(arguments), asker)
    except Exception as error:
        report, currency = said(str(failure_of(error)).replace("\n", " ")), Currency()
    reply = PhoneLayout(currency).text(report)
    return "```\n" + reply.replace("`", "'") + "\n```" if asker.in_gateway else reply
