"""The command hermes-cost."""

from __future__ import annotations

import gc
import sys

from .render.money import Currency
from .render.report import Report
from .request import FLAGS, VIEWS, Request, parse
from .store.reader import Books
from .sync_script import (
    Failure,
    __version__,
    combined,
    even_if_unread,
    failure_of,
    prepare_console,
    put,
    say,
    wrapped,
    write_output,
)
from .views import report_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Sequence

EPILOG = """examples:
  hermes-cost daily --days 7
  hermes-cost cron --all --profile work
  hermes-cost budget --daily 5 --monthly 100 --quiet
  hermes-cost --html costs.html --currency CNY --rate 7.1

exit codes:
   0  done                          11  a Hermes database is unusable
   1  over budget                   20  --cc-switch-db names no file
   2  wrong option or prices.json   30  a write failed; nothing is lost
  10  no Hermes, or a remote failed 42  the ledger is damaged or too new"""


def help_text() -> str:
    views = [f"  {f'{name} {view.argument}':17}{view.about}" for name, view in VIEWS.items()]
    flags = [f"  {f'{name} {flag.value}':24}  {flag.about}" for name, flag in FLAGS.items()]
    about = "What Hermes Agent's days, models, profiles, tasks and cron jobs cost."
    return "\n".join(
        ["usage: hermes-cost [VIEW] [OPTION ...]", "", about, "", "views:", *views, "", "options:", *flags, "", EPILOG]
    )


def emit(content: bytes) -> None:
    """Past the console's encoding and newline translation."""
    if sys.stdout:
        with even_if_unread(sys.stdout):
            sys.stdout.buffer.write(content)
            sys.stdout.flush()


def encoded(books: Books, report: Report) -> bytes:
    from .render.json_csv import as_csv, as_json, document_of
    from .views.footnotes import unpriced_models

    request = books.request
    if request.csv:
        return as_csv(report, request.currency)
    document = document_of(report, request.window, request.currency, unpriced_models(books, report.total))
    if books.failures:
        document.update(error=str(combined(books.failures)), code=combined(books.failures).code)
    return as_json(document)


def text_of_report(report: Report, currency: Currency) -> str:
    from .render.text import Layout

    return Layout(currency, getattr(sys.stdout, "encoding", None) or "utf-8").text(report)


def save(name: str, content: bytes, announce: bool) -> None:
    path = write_output(name, content)
    if announce:
        say(f"Wrote {path}")


def complain(failure: Failure) -> None:
    say(wrapped(str(failure)), sys.stderr)


def show(request: Request) -> int:
    as_data, page = request.json or request.csv, b""
    with Books(request) as books:
        report = report_of(books) if as_data or not request.html or request.view != "overview" else None
        content = encoded(books, report) if report and as_data else b""
        if request.html:
            from .render.page import page_of

            page = page_of(books).encode()
    if page:
        save(request.html, page, announce=not (as_data or request.quiet))
    if request.output:
        save(request.output, content, announce=not request.quiet)
    elif as_data:
        emit(content)
    elif report and (report.code or not request.quiet):
        put(text_of_report(report, request.currency) + "\n")
    for failure in books.failures if request.output or not request.json else ():
        complain(failure)
    return (report.code if report else 0) or max((failure.code for failure in books.failures), default=0)


def run(arguments: Sequence[str]) -> int:
    try:
        request = parse(arguments)
        if request.help or request.version:
            say(help_text() if request.help else f"hermes-cost {__version__}")
            return 0
        return show(request)
    except (Exception, KeyboardInterrupt) as error:  # a traceback's exit code, 1, would read as "over budget"
        failure = failure_of(error)
    if "--json" in arguments:
        from .render.json_csv import as_json

        emit(as_json({"error": str(failure), "code": failure.code}))
    else:
        complain(failure)
    return failure.code


def main(argv: Sequence[str] | None = None) -> int:
    prepare_console()
    gc.set_threshold(100_000)  # a long table is many objects and no cycles
    return run(sys.argv[1:] if argv is None else argv)
