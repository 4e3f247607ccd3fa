"""What spent in the last 60 minutes, against its usual."""

from __future__ import annotations

from collections import Counter
from typing import Sequence

from ..render.report import CALLS, COST, Column, Line, Report, Table, money_column, shortened, summed, text_column
from ..store.spending import Spending
from ..sync_script import counted, tr, translatable
from .pace import JOB, Pace, paces
from .question import Question
from .sentences import filters_of, footnotes


def shown_name(question: Question, pace: Pace) -> str:
    if question.request.masked and pace.kind != JOB:
        return tr("(a {source} session)", source=pace.source)
    return pace.name


def pace_lines(question: Question, found: Sequence[Pace]) -> list[Line]:
    """Ids can coincide across profiles, and a key must not."""
    lines = []
    uses: Counter[str] = Counter()
    for pace in found:
        uses[pace.id] += 1
        key = pace.id if uses[pace.id] == 1 else f"{pace.id}#{uses[pace.id]}"
        facts = {
            "kind": pace.kind,
            "name": pace.name,
            "profile": question.store.profiles_in([pace.file]),
            "source": pace.source,
            "usual_nano": pace.usual,
            "times_usual": pace.spending.cost / pace.usual if pace.usual else None,
            "runaway": pace.runaway,
        }
        below = tr("running away") if pace.runaway else ""
        lines.append(Line(key, pace.spending, facts, shown_name(question, pace), below))
    return lines


def times_usual(line: Line) -> str:
    if "times_usual" not in line.facts:
        return ""
    return "-" if line.fact("times_usual") is None else f"{line.fact('times_usual'):,.1f}"


def conclusion(question: Question, total: Spending, found: Sequence[Pace]) -> str:
    figures = {
        "cost": question.currency.figure(total),
        "filters": filters_of(question),
        "calls": counted(total.calls, "call"),
    }
    spent = tr("Hermes cost {cost} in the last 60 minutes{filters}, for {calls}.", **figures)
    runaways = [shown_name(question, pace) for pace in found if pace.runaway]
    if not runaways:
        return spent
    return tr("Running away: {names}.", names=", ".join(runaways)) + " " + spent


def now(question: Question) -> Report:
    found = paces(question)
    lines = pace_lines(question, found)
    total = summed("total", lines)
    notes = footnotes(question._replace(scope=question.scope.during(None)), total.spending)
    if not lines:
        message = tr("No usage in the last 60 minutes{filters}. Try the view `calls`.", filters=filters_of(question))
        return Report(message, (), (), total.spending, notes)
    columns = (
        text_column(translatable("profile"), "profile", 2),
        CALLS,
        COST,
        money_column(translatable("usual"), "usual_nano"),
        Column(translatable("times"), times_usual),
    )
    shown = shortened(lines, question.request.most_lines())
    table = Table(translatable("job or session"), shown, columns, total, name_room=24)
    notes.append(tr("usual: the median of its hours with any spending in 14 days; for a new session, of its source's."))
    return Report(conclusion(question, total.spending, found), [table], lines, total.spending, notes)
