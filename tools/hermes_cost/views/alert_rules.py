"""What is wrong at this moment, each thing in a few lines with its culprit and the next step."""

from __future__ import annotations

import re
from collections import Counter
from datetime import date, timedelta
from typing import Container, Mapping, NamedTuple, Sequence

from ..render.money import marked
from ..store.calendar import Period, month_of
from ..store.jobs import job_names
from ..store.spending import Spending
from ..store.watching import failure_streaks, unpriced_tokens
from ..sync_script import DAY, Failure, command_for, printable, tr
from .budget import verdict_sentence
from .forecast import days_after, forecast_for
from .hermes_cron import cron_command, typed
from .limits import DAILY, MONTHLY, Allowance, Verdict, days_to_judge, judged
from .pace import JOB, Pace, last_hour
from .question import Question
from .sentences import filters_of

LIMIT, FORECAST, RUNAWAY, PAUSED, NOT_PAUSED = "limit", "forecast", "runaway", "paused", "not paused"
FAILING_JOB, FAILING_PROVIDER, NO_PRICE, HEALTH = "failing job", "failing provider", "unpriced", "health"
MOST_DAYS_BACK = 31  # that are judged after a break in the watch
LEAST_FORECAST_DAYS = 3
FAILED_RUNS, FAILED_WITHIN = 3, 14 * DAY
LEAST_ATTEMPTS = 10
UNPRICED_TOKENS, UNPRICED_DAYS = 10**6, 30


class Alert(NamedTuple):
    kind: str
    subject: str  # tells it from the others of its kind, in every language and every copy of the ledger
    culprit: str  # its name
    lines: Sequence[str]  # the last is the next step

    @property
    def key(self) -> str:
        return f"{self.kind}: {self.subject}"

    @property
    def text(self) -> str:
        """A line break in a job's name must not pass for a line of ours."""
        return "\n".join(map(printable, self.lines))


def cost_command(*arguments: str) -> str:
    return f"{command_for('hermes-cost')} {typed(arguments)}"


def see(command: str) -> str:
    return tr("See: {command}", command=command)


def watched_days(today: date, last_look: str) -> Period:
    """Yesterday's last minutes come after its last look, and so may whole days on which the watch did not run."""
    since = today - timedelta(1)
    if last_look:
        since = max(min(since, date.fromisoformat(last_look)), today - timedelta(MOST_DAYS_BACK))
    return Period(since, today, running=True)


def job_label(question: Question, name: str, file: int) -> str:
    store = question.store
    if len(set(store.profile_of.values())) == 1:
        return name
    return f"{name} ({store.profiles_in([file])})"


def dearest_in(question: Question, period: Period) -> str:
    """Names the job that cost most. All that is no job counts by its source, such as telegram."""
    costs: Counter[tuple[str, str]] = Counter()
    for (job, source), spending in question.store.spending_by(question.scope.during(period), "job", "source").items():
        costs[job, "" if job else source] += spending.cost
    (job, source), cost = costs.most_common(1)[0]
    amount = question.currency.amount(cost)
    if job:
        return tr("Dearest: job {name}, {cost}.", name=job_names(question.store).get(job, job), cost=amount)
    return tr("Dearest: {source} sessions, {cost}.", source=source, cost=amount)


def period_of(verdict: Verdict) -> Period:
    if verdict.kind == DAILY:
        day = date.fromisoformat(verdict.period)
        return Period(day, day)
    first = date.fromisoformat(f"{verdict.period}-01")
    return Period(first, first + timedelta(days_after(first)))


def limit_subject(period: str, allowance: Allowance) -> str:
    """A limit that is changed and passed again is news."""
    return f"{period} {allowance.amount} {allowance.currency.code}"


def limit_alert(question: Question, verdict: Verdict) -> Alert:
    period, filters = period_of(verdict), filters_of(question)
    if verdict.kind == DAILY:
        title = tr("Over the daily limit{filters}.", filters=filters)
    else:
        title = tr("Over the monthly limit{filters}.", filters=filters)
    step = see(cost_command("--since", str(period.since), "--until", str(period.until)))
    lines = [title, verdict_sentence(question, verdict), dearest_in(question, period), step]
    return Alert(LIMIT, limit_subject(verdict.period, verdict.allowance), verdict.period, lines)


def forecast_alerts(question: Question, allowance: Allowance) -> list[Alert]:
    forecast, calendar = forecast_for(question), question.store.calendar
    if not forecast or forecast.days < LEAST_FORECAST_DAYS or forecast.cost <= allowance.nano:
        return []
    lines = [
        tr("On course to pass the monthly limit{filters}.", filters=filters_of(question)),
        tr(
            "Forecast: ~{cost} of {limit}.",
            cost=question.currency.amount(forecast.cost),
            limit=allowance.shown_in(question.currency),
        ),
        dearest_in(question, calendar.last_days(max(calendar.today.day, forecast.days + 1))),
        see(cost_command("review")),
    ]
    month = month_of(str(calendar.today))
    return [Alert(FORECAST, limit_subject(month, allowance), month, lines)]


def limit_alerts(question: Question, allowances: Mapping[str, Allowance], last_look: str) -> list[Alert]:
    if not allowances:
        return []
    today = question.store.calendar.today
    period = watched_days(today, last_look)
    verdicts = judged(days_to_judge(question, period, allowances), period, allowances)
    passed = [verdict for verdict in reversed(verdicts) if verdict.over]  # the latest first
    alerts = [limit_alert(question, verdict) for verdict in passed]
    if MONTHLY in allowances and month_of(str(today)) not in {verdict.period for verdict in passed}:
        alerts += forecast_alerts(question, allowances[MONTHLY])
    return alerts


def runaway_alert(question: Question, pace: Pace) -> Alert:
    store = question.store
    name = job_label(question, pace.name, pace.file)
    cost, usual = question.currency.aligned([pace.spending.cost, pace.usual])
    figures = tr("Last hour: {cost}. Usually: {usual}.", cost=marked(cost, pace.spending), usual=usual)
    if pace.kind != JOB:
        title = tr("The {source} session {name} is running away.", source=pace.source, name=name)
        step = tr("Stop it there, or see: {command}", command=cost_command("session", pace.id))
    elif pace.file in store.homes:
        title = tr("Job {name} is running away.", name=name)
        step = tr("Pause it: {command}", command=typed(cron_command(store.homes[pace.file].home, "pause", pace.id)))
    else:
        title = tr("Job {name} is running away.", name=name)
        step = tr("Pause it on its machine: {command}", command=typed(["hermes", "cron", "pause", pace.id]))
    return Alert(RUNAWAY, f"{pace.kind} {pace.id} {store.profiles_in([pace.file])}", name, [title, figures, step])


def failing_job_alerts(question: Question) -> list[Alert]:
    store, alerts = question.store, []
    streaks = failure_streaks(store, question.scope, store.calendar.now - FAILED_WITHIN)
    streaks = [streak for streak in streaks if streak.failures >= FAILED_RUNS]
    names = job_names(store) if streaks else {}
    for streak in streaks:
        name = job_label(question, names.get(streak.job, streak.job), streak.file)
        title = tr("Job {name} has failed {count} times in a row.", name=name, count=f"{streak.failures:,}")
        if streak.file in store.homes:
            step = tr("Its error is in: {command}", command=typed(cron_command(store.homes[streak.file].home, "list")))
        else:
            step = tr("Its error is on its machine, in: {command}", command="hermes cron list")
        subject = f"{streak.job} {store.profiles_in([streak.file])} {streak.since}"
        alerts.append(Alert(FAILING_JOB, subject, name, [title, step]))
    return alerts


def is_failing(spending: Spending) -> bool:
    attempts = spending.calls + spending.failed_attempts
    return attempts >= LEAST_ATTEMPTS and spending.failed_attempts * 2 >= attempts


def failing_provider_alerts(question: Question) -> list[Alert]:
    alerts = []
    for provider, spending in question.store.spending_by(last_hour(question), "provider").items():
        if is_failing(spending):
            failed, attempts = spending.failed_attempts, spending.calls + spending.failed_attempts
            lines = [
                tr("Provider {name} is failing.", name=provider),
                tr("Last hour: {failed} of {count} attempts failed.", failed=f"{failed:,}", count=f"{attempts:,}"),
                see(cost_command("calls", "--provider", provider)),
            ]
            alerts.append(Alert(FAILING_PROVIDER, provider, provider, lines))
    return alerts


def unpriced_to_name(tokens: Mapping[str, int], named: Container[str]) -> list[str]:
    """The models that were named before, and the others once they have a million tokens between them."""
    enough = sum(count for model, count in tokens.items() if model not in named) >= UNPRICED_TOKENS
    return sorted((model for model in tokens if enough or model in named), key=lambda model: (-tokens[model], model))


def unpriced_alerts(question: Question, said: Container[str]) -> list[Alert]:
    store = question.store
    tokens = unpriced_tokens(store, question.scope.during(store.calendar.last_days(UNPRICED_DAYS)))
    alerts = {}
    for model, count in tokens.items():
        lines = [
            tr("Model {name} has no price.", name=model),
            tr("Its {count} tokens count as 0, in limits too.", count=f"{count:,}"),
            tr("For a rule to paste: {command}", command=cost_command("prices")),
        ]
        alerts[model] = Alert(NO_PRICE, model, model, lines)
    named = {model for model, alert in alerts.items() if alert.key in said}
    return [alerts[model] for model in unpriced_to_name(tokens, named)]


def problem_subjects(problems: Sequence[str]) -> list[str]:
    """A lasting problem stays the same one while the times and counts in its text move on."""
    subjects: list[str] = []
    seen: Counter[str] = Counter()
    for problem in problems:
        words = re.sub(r"\b\d[\d,.]*( [a-z]+)?\b", "#", problem)  # with the noun, whose plural comes and goes
        seen[words] += 1
        subjects.append(f"{words} ({seen[words]})")
    return subjects


def health_alerts(problems: Sequence[str], in_english: Sequence[str]) -> list[Alert]:
    title, step = tr("Costs may be incomplete."), see(f"{command_for('hermes-usage-sync')} --check")
    return [
        Alert(HEALTH, subject, "", [title, *problem.split("\n"), step])
        for subject, problem in zip(problem_subjects(in_english), problems)
    ]


def failure_alert(failure: Failure) -> Alert:
    """The failure's message has the next step."""
    return Alert(HEALTH, f"exit {failure.code}", "", [tr("Costs are not being watched."), *str(failure).split("\n")])
