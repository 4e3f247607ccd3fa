"""Whether a day or a calendar month has cost more than it may, or is on course to."""

from __future__ import annotations

from datetime import timedelta
from typing import Any, Sequence

from ..render.report import Line, Report, Section
from ..request import mistake
from ..store.calendar import FIRST_DAY, Period, month_of
from ..store.spending import added
from ..sync_script import tr
from .forecast import forecast_sentence, month_forecast
from .limits import (
    MONTHLY,
    Allowance,
    Verdict,
    days_to_judge,
    given_allowances,
    in_force,
    judged,
    remembered_allowances,
)
from .question import Question
from .sentences import filters_of, footnotes

EXIT_OVER = 1


def verdict_sentence(question: Question, verdict: Verdict) -> str:
    currency, today = question.currency, question.store.calendar.today
    names = {
        str(today): tr("Today"),
        str(today - timedelta(1)): tr("Yesterday"),
        month_of(str(today)): tr("This month"),
    }
    figures = {
        "period": names.get(verdict.period, verdict.period),
        "cost": currency.figure(verdict.spending),
        "limit": verdict.allowance.shown_in(currency),
        "gap": currency.amount(abs(verdict.spending.cost - verdict.allowance.nano)),
    }
    if verdict.over:
        return tr("{period}: {cost} of {limit}, {gap} over.", **figures)
    return tr("{period}: {cost} of {limit}, {gap} left.", **figures)


def verdict_fields(verdict: Verdict) -> dict[str, Any]:
    return {
        "period": verdict.period,
        "kind": verdict.kind,
        "limit_nano": verdict.allowance.nano,
        "cost_nano": verdict.spending.cost,
        "over": verdict.over,
    }


def conclusion(question: Question, verdicts: Sequence[Verdict], will_pass: bool) -> str:
    filters, times = filters_of(question), sum(verdict.over for verdict in verdicts)
    if times > 1 and question.request.dated:
        return tr("Over budget{filters}, {count} times.", filters=filters, count=f"{times:,}")
    if times:
        return tr("Over budget{filters}.", filters=filters)
    if will_pass:
        return tr("Not over budget yet{filters}, but on course to pass the monthly limit.", filters=filters)
    return tr("Within budget{filters}.", filters=filters)


def refuse_unused_filters(question: Question) -> None:
    """A misspelt name would match nothing, and so keep a watch silent for good."""
    scope = question.scope
    if frozenset() in (scope.models, scope.providers, scope.sources):
        message = tr(
            "Nothing has ever been used{filters}. The views `models --all`, `providers --all` and `sources --all` "
            "list the names.",
            filters=filters_of(question),
        )
        raise mistake(message)


def allowances_for(question: Question) -> dict[str, Allowance]:
    allowances = in_force(given_allowances(question.request, question.currency) or remembered_allowances(question))
    if not allowances:
        raise mistake(tr("Give budget --daily or --monthly, or give them to `alerts`, which keeps them."))
    return allowances


def budget(question: Question) -> Report:
    refuse_unused_filters(question)
    allowances, today = allowances_for(question), question.store.calendar.today
    period = question.scope.period or Period(FIRST_DAY, today, running=True)
    days = days_to_judge(question, period, allowances)
    verdicts, forecast = judged(days, period, allowances), month_forecast(question)
    sentences = [verdict_sentence(question, verdict) for verdict in verdicts]
    will_pass = False
    if forecast and period.holds(str(today)):
        sentences.append(forecast_sentence(question, forecast))
        will_pass = MONTHLY in allowances and forecast > allowances[MONTHLY].nano
    over, total = any(verdict.over for verdict in verdicts), added(days.values())
    more = {
        "over": over,
        "budgets": [verdict_fields(verdict) for verdict in verdicts],
        "forecast_nano": forecast,
        "on_course_to_pass": will_pass,
    }
    return Report(
        conclusion(question, verdicts, will_pass),
        [Section("", sentences)],
        [Line(day, days[day]) for day in sorted(days)],
        total,
        footnotes(question, total),
        more,
        EXIT_OVER if over else 0,
    )
