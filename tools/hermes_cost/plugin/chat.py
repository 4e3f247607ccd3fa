"""The reports of a chat, made from only as much of the ledger as the asker may see."""

from __future__ import annotations

import os
from contextlib import ExitStack, contextmanager
from typing import Iterator, NamedTuple

from ..render.report import CALLS, COST, Report, Section, Table
from ..request import Request, mistake
from ..store.calendar import chosen_calendar
from ..store.reader import Store
from ..store.sessions import family_of, session_info, sessions_named
from ..sync_script import EXIT_ATTENTION, Failure, tr
from ..views import report_for
from ..views.calls import calls
from ..views.forecast import forecast_sentence, month_forecast
from ..views.overview import recent_lines
from ..views.question import Question, question_for
from ..views.sentences import empty_report, footnotes, headline, token_note, when
from ..views.sessions import session_report
from .asker import Asker, Place
from .shared_store import store_for


class Chat(NamedTuple):
    asker: Asker
    question: Question
    files: frozenset[int]  # of the profile that is asked

    def own_session(self) -> list[int]:
        """Its id in the ledger, unless it has no usage yet. An app can count it in another profile than it says."""
        store, name = self.question.store, self.asker.session
        if not name:
            return []
        found = sessions_named(store, name, self.files)
        if not found and self.asker.place is Place.APP:
            found = sessions_named(store, name)
        return found[-1:]

    def about_own_session(self) -> Question:
        """All of it, unless dates were given, and with its subagents."""
        store, request, scope, _ = self.question
        if not request.dated:
            scope = scope.during(None)
        return self.question.within(scope._replace(sessions=family_of(store, self.own_session())))

    def about_own_profile(self) -> Question:
        store, request, scope, _ = self.question
        request = request._replace(profiles=sorted({store.profile_of[file] for file in self.files}))
        return self.question._replace(request=request, scope=scope._replace(files=self.files))


def files_at(store: Store, home: str) -> frozenset[int]:
    """By the folder, since profiles of two installations or machines can share a name."""
    folder = os.path.realpath(home)
    return frozenset(file for file, profile in store.homes.items() if os.path.realpath(profile.home) == folder)


@contextmanager
def open_chat(asker: Asker, request: Request, home: str) -> Iterator[Chat]:
    """Only the asker's own mistakes leave here with EXIT_USAGE. A wrong prices.json is not one."""
    if request.timezone:
        chosen_calendar(request.timezone)
    with ExitStack() as opened:
        try:
            store = opened.enter_context(store_for(request, home))
        except Failure as failure:
            raise Failure(EXIT_ATTENTION, str(failure)) from None
        files = files_at(store, home)
        if not asker.sees_every_profile:
            store.confine_to(files)
        yield Chat(asker, question_for(store, request._replace(masked=not asker.sees_every_session)), files)


def profile_report(chat: Chat) -> Report:
    question = chat.about_own_profile()
    total, forecast = question.store.total(question.scope), month_forecast(question)
    if not total.labels:
        return empty_report(question)
    parts: list[Table | Section] = [Table("", recent_lines(question), (CALLS, COST))]
    if forecast:
        parts.append(Section("", [forecast_sentence(question, forecast)]))
    return Report(headline(question, total), parts, total=total, notes=footnotes(question, total))


def in_place_of_the_session(report: Report) -> Report:
    reason = tr("Hermes does not say which session is asking, so these are the profile's totals.")
    return report._replace(headline=f"{reason} {report.headline}")


def own_session_report(chat: Chat) -> Report:
    if chat.asker.session is None:
        return in_place_of_the_session(profile_report(chat))
    report = session_report(chat.about_own_session(), chat.own_session(), tr("This session"))
    if not report.parts:
        return report
    tokens = token_note(report.total)  # a phone shows only the first note, and no column of tokens
    notes = [note for note in report.notes if note != tokens]
    return report._replace(parts=[*report.parts, Section("", [tokens])], notes=notes)


def log_report(chat: Chat) -> Report:
    if chat.asker.session is None:
        return in_place_of_the_session(profile_report(chat))
    question, subject = chat.about_own_session(), tr("This session")
    report = calls(question, subject)
    if not report.parts:
        return report._replace(headline=tr("{subject} has no usage {when}.", subject=subject, when=when(question)))
    return report


def check_session_is_open_to(chat: Chat, name: str) -> None:
    """One answer for a session that is another person's and for one that does not exist."""
    store = chat.question.store
    own, named = family_of(store, chat.own_session()), sessions_named(store, name)
    if not named or not all(session in own or session_info(store, session).job for session in named):
        raise mistake(tr("Here, give the whole id of this session or of a cron run. For others, use a terminal."))


def view_report(chat: Chat) -> Report:
    request = chat.question.request
    if request.masked and request.view == "session":
        check_session_is_open_to(chat, request.argument)
    if chat.asker.sees_every_profile:
        return report_for(chat.question)
    return report_for(chat.about_own_profile())  # the store is confined to it already; this makes the headline say so
