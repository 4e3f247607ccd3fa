"""The command hermes-cost."""

from __future__ import annotations

import sys
from typing import Iterable, Sequence

from .render.money import Currency
from .render.report import Report
from .request import FLAGS, VIEWS, Request, parse, parser_of
from .store.reader import open_store
from .sync_script import (
    Profile,
    __version__,
    failure_of,
    language_for,
    prepare_console,
    put,
    say,
    speaking,
    tr,
    wrapped,
    write_output,
)
from .views import report_for
from .views.question import Question, question_for
from .views.sentences import health_notes

EXAMPLES = """\
  hermes-cost daily --days 7
  hermes-cost cron --all --profile work
  hermes-cost breakdown --by day,provider --csv --output costs.csv
  hermes-cost models --job digest --as deepseek-v4-flash
  hermes-cost budget --daily 5 --monthly 100"""


def help_text() -> str:
    about = tr("What Hermes Agent's days, models, profiles, tasks and cron jobs cost.")
    views = [f"  {name + ' ' + view.argument:17}{tr(view.about)}" for name, view in VIEWS.items()]
    exit_codes = {
        0: tr("done"),
        1: tr("over budget"),
        2: tr("a wrong option, name or prices.json"),
        10: tr("no Hermes was found, or a remote failed"),
        11: tr("a Hermes database is unusable"),
        20: tr("--cc-switch-db names no file"),
        30: tr("a write failed; nothing is lost"),
        42: tr("the ledger is damaged or too new"),
    }
    codes = [f"  {code:2}  {meaning}" for code, meaning in exit_codes.items()]
    description = "\n".join([about, "", tr("views:"), *views])
    epilog = "\n".join([tr("examples:"), EXAMPLES, "", tr("exit codes:"), *codes])
    return parser_of(FLAGS, description, epilog).format_help()


def emit(chunks: Iterable[str]) -> None:
    """JSON and CSV are the same bytes on every system."""
    if hasattr(sys.stdout, "reconfigure"):  # pythonw has no streams
        sys.stdout.reconfigure(encoding="utf-8", newline="")
    for chunk in chunks:
        put(chunk)


def save(name: str, chunks: Iterable[str], announce: bool) -> None:
    path = write_output(name, (chunk.encode() for chunk in chunks))
    if announce:
        say(tr("Wrote {path}", path=path))


def complain(*messages: str) -> None:
    for message in messages:
        say(wrapped(message), sys.stderr)


def text_for_terminal(report: Report, currency: Currency) -> str:
    from .render.text import Layout

    return Layout(currency, getattr(sys.stdout, "encoding", None) or "utf-8").text(report)


def data_for(question: Question) -> tuple[Report, Iterable[str]]:
    """The report, and its JSON or CSV. Those are for programs, and so always in English."""
    from .render.json_csv import data_of

    with speaking("en"):
        report = report_for(question)
        return report, data_of(question, report)


def answer(request: Request, also: Sequence[Profile]) -> int:
    """Nothing is printed until the ledger is closed, so that a slow reader holds up no sync."""
    report, page = Report(""), ""
    data: Iterable[str] = ()
    with open_store(request.options, also, request.timezone) as store:
        question = question_for(store, request)
        if request.as_data:
            report, data = data_for(question)
        elif request.view != "overview" or not request.html:
            report = report_for(question)
        if request.html:
            from .render.page import page_of

            page = page_of(question)
        warnings = health_notes(store) if request.csv else []  # a CSV has no place for them
    if page:
        save(request.html, [page], announce=not (request.as_data or request.quiet))
    if request.output:
        save(request.output, data, announce=not request.quiet)
    elif request.as_data:
        emit(data)
    elif report.headline and (report.code or not request.quiet):
        put(text_for_terminal(report, question.currency) + "\n")
    if request.output or not request.json:
        complain(*map(str, store.failures), *warnings)
    return report.code or max((failure.code for failure in store.failures), default=0)


def perform(request: Request, also: Sequence[Profile]) -> int:
    if request.help:
        put(help_text())
        return 0
    if request.version:
        say(f"hermes-cost {__version__}")
        return 0
    if request.view == "alerts":
        from .views.alerts import watch

        watch(request, also, lambda data: save(request.output, data, announce=False) if request.output else emit(data))
        return 0
    return answer(request, also)


def run(arguments: Sequence[str], also: Sequence[Profile] = ()) -> int:
    try:
        return perform(parse(arguments), also)
    except (Exception, KeyboardInterrupt) as error:  # a traceback's exit code, 1, would read as "over budget"
        failure = failure_of(error)
    if "--json" in arguments:
        import json

        emit([json.dumps({"error": str(failure), "code": failure.code}) + "\n"])
    else:
        complain(str(failure))
    return failure.code


def main(argv: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if argv is None else argv
    prepare_console()
    with speaking("en" if "--json" in arguments else language_for()):
        return run(arguments)
