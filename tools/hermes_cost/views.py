"""Runs the view that a request names. Only its own module is loaded."""

from __future__ import annotations

from .books import Books
from .report import Report
from .request import VIEWS
from .script import EXIT_ATTENTION, EXIT_WRITE, Failure


def report_of(books: Books) -> Report:
    name = books.request.view
    module = __import__(f"{__package__}.{VIEWS[name].module}", fromlist=[name])
    report: Report = getattr(module, name)(books)
    return report


def failure_of(error: Exception) -> Failure:
    """No error may end as a traceback: its exit code, 1, would read as "over budget"."""
    if isinstance(error, Failure):
        return error
    if isinstance(error, OSError):
        return Failure(EXIT_WRITE, f"{error.filename or 'A file'}: {error.strerror}. Check it, then try again.")
    remedy = "Run `hermes-usage-sync --check`; if that finds nothing, please report this."
    return Failure(EXIT_ATTENTION, f"Unexpected {type(error).__name__}: {error}. {remedy}")
