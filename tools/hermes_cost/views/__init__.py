"""Runs the view that a request names. Only its own module is loaded."""

from __future__ import annotations

from importlib import import_module

from ..render.report import AS_COST, COST, Report, Section, Table
from ..request import VIEWS
from ..sync_script import tr
from .question import Question


def report_for(question: Question) -> Report:
    name = question.request.view
    module = import_module(f"{__package__}.{VIEWS[name].module}")
    report: Report = getattr(module, name)(question)
    if question.request.as_model and report.total.labels:
        return with_other_rates(question, report)
    return report


def with_other_rates(question: Question, report: Report) -> Report:
    """What --as adds to every view: a sentence, and a column beside each cost."""
    cost = "~" + question.currency.amount(report.total.as_cost)
    sentence = tr("At the rates of {model}, the same tokens cost {cost}.", model=question.request.as_model, cost=cost)
    parts: list[Table | Section] = []
    for part in report.parts:
        if isinstance(part, Table) and COST in part.columns:
            after = part.columns.index(COST) + 1
            part = part._replace(columns=[*part.columns[:after], AS_COST, *part.columns[after:]])
        parts.append(part)
    return report._replace(headline=f"{report.headline} {sentence}", parts=parts)
