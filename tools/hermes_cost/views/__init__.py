"""Runs the view that a request names. Only its own module is loaded."""

from __future__ import annotations

from ..render.report import Report
from ..request import VIEWS
from ..store.reader import Books


def report_of(books: Books) -> Report:
    name = books.request.view
    module = __import__(f"{__package__}.{VIEWS[name].module}", fromlist=[name])
    report: Report = getattr(module, name)(books)
    return report
