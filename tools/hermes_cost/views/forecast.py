"""What this month will cost, if it goes on like the last week."""

from __future__ import annotations

from datetime import date, timedelta
from typing import Mapping, NamedTuple

from ..store.calendar import month_of
from ..sync_script import tr
from .question import Question

RECENT_DAYS = 7  # a whole week, so that a quiet weekend weighs what it should
DAYS_READ = 38  # all of this month, and enough before the recent days to tell a quiet day from one before first use


class Forecast(NamedTuple):
    cost: int
    days: int  # the finished days that it rests on


def days_after(today: date) -> int:
    """In its month."""
    next_month = (today.replace(day=28) + timedelta(4)).replace(day=1)
    return (next_month - today).days - 1


def forecast_from(costs: Mapping[str, int], today: date) -> Forecast | None:
    """`costs` has the days with any usage. Each day to come, and today at least, costs the mean of the recent ones."""
    if not costs:
        return None
    days = min(RECENT_DAYS, max(0, (today - date.fromisoformat(min(costs))).days))
    daily = cost_today = costs.get(str(today), 0)
    if days:
        daily = sum(costs.get(str(today - timedelta(ago)), 0) for ago in range(1, days + 1)) // days
    spent = sum(cost for day, cost in costs.items() if month_of(day) == month_of(str(today)))
    rest_of_today = max(0, daily - cost_today)
    return Forecast(spent + rest_of_today + daily * days_after(today), days)


def forecast_for(question: Question) -> Forecast | None:
    """Under the question's filters, whatever its dates."""
    calendar = question.store.calendar
    days = question.store.spending_by(question.scope.during(calendar.last_days(DAYS_READ)), "day")
    return forecast_from({day: spending.cost for day, spending in days.items()}, calendar.today)


def month_forecast(question: Question) -> int | None:
    forecast = forecast_for(question)
    return forecast.cost if forecast else None


def forecast_sentence(question: Question, cost: int) -> str:
    return tr("This month is on course for {cost}.", cost=f"~{question.currency.amount(cost)}")
