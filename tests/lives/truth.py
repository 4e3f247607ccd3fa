"""What was really spent, what of it the sync could know, and the checks of the dashboard against that."""

from collections import Counter, namedtuple
from dataclasses import dataclass
from datetime import date

DAY, HOUR = 86400, 3600
HELPER = "helper-model"  # makes the auxiliary calls, whose days nothing records
# Dollars per million tokens, for every model. Writes cost what input does, since not every log tells the two apart.
RATES = (1, 4, 0.1, 1)

Row = namedtuple("Row", "session model at status latency_ms cost fresh output read written")


def cost_of(tokens):
    return sum(count * rate for count, rate in zip(tokens, RATES)) / 1e6


@dataclass(eq=False)
class Attempt:
    """A call, or with another status than 200 a failure."""

    session: str
    model: str
    at: float
    tokens: tuple = (0, 0, 0, 0)
    latency_ms: int = 0
    status: int = 200
    line: bytes = b""  # in a log
    counted: bool = True  # by a counter that the sync gets to see
    offered: bool = False  # a sync may have met it
    seen: bool = False  # a sync has met its line
    detailed: bool = False  # the first sync to meet it met its line
    shown: bool = False  # it has been on the dashboard

    def as_row(self):
        cost = cost_of(self.tokens)
        return Row(self.session, self.model, int(self.at), self.status, self.latency_ms, cost, *self.tokens)


def identity(row):
    """What a log says of an attempt."""
    return row.session, row.model, row.at, row.status, row.latency_ms, row.fresh + row.written, row.output, row.read


def identity_in_any_zone(row):
    """Only a call that Hermes still has can tell its log's zone."""
    return identity(row._replace(at=row.at % 900))


def totals(rows):
    return {
        "prompt": sum(row.fresh + row.written for row in rows),
        "output": sum(row.output for row in rows),
        "read": sum(row.read for row in rows),
    }


def assert_same_counts(what, shown, true):
    shown, true = Counter(shown), Counter(true)
    assert shown == true, f"{what}: too many {dict(shown - true)}, too few {dict(true - shown)}"


class Truth:
    def __init__(self, per_call):
        self.attempts = []
        self.turns = {}  # of each session's routes, in order
        self.per_call = per_call  # else some syncs deliver a row for each growth
        self.days_known = True
        self.writes_known = True  # no call with cache writes rests on a line alone

    def add(self, attempt):
        """A call that is dated before an earlier one may lose its detail."""
        attempt.offered = any(other.at > attempt.at for other in self.attempts)
        self.attempts.append(attempt)
        return attempt

    def offer(self, logs, surely_read=True):
        """A sync runs while the logs hold these bytes. One that is killed may or may not have read them."""
        for attempt in self.attempts:
            present = bool(attempt.line) and attempt.line in logs
            if surely_read and present:
                attempt.detailed |= not attempt.offered and not self.is_jumbled(attempt.session)
                attempt.seen = True
            attempt.offered |= surely_read or not present

    def may_lose_detail(self):
        """For the calls that no sync has met yet."""
        for attempt in self.attempts:
            attempt.offered = True

    def is_jumbled(self, session):
        """Where routes of one model take many turns, there can be too many ways to divide the records among them."""
        return max(Counter(model for model, *_ in self.turns.get(session, ())).values(), default=0) > 3

    def note_turn(self, session, route):
        turns = self.turns.setdefault(session, [])
        if turns[-1:] != [route]:
            turns.append(route)

    def forget(self, logs):
        """The ledger is lost, and with it the lines that the logs no longer hold."""
        for attempt in self.attempts:
            attempt.seen &= attempt.line in logs
            attempt.detailed &= attempt.seen and not self.is_jumbled(attempt.session)

    def main_loop_calls(self):
        return [attempt for attempt in self.attempts if attempt.counted and attempt.model != HELPER]

    def due(self, now):
        """The attempts that must be on the dashboard. Any other may be, once."""
        logged_since = min((attempt.at for attempt in self.attempts if attempt.seen), default=now) - 60
        unrecorded = [attempt for attempt in self.main_loop_calls() if not attempt.detailed]
        doubtful = {attempt.session for attempt in unrecorded if attempt.at > logged_since}

        def is_among_unrecorded(attempt):
            """The ledger keeps only the first and last moment of a quarter hour's calls without a record."""
            same_quarter = [call for call in unrecorded if call.at // 900 == attempt.at // 900]
            before = {call.session for call in same_quarter if call.at < attempt.at + 1}
            return any(call.session in before for call in same_quarter if call.at > attempt.at - 1)

        def is_due(attempt):
            if attempt.counted or attempt.shown:
                return True
            if attempt.status != 200:
                return attempt.seen and self.per_call and attempt.at < now
            is_ripe = attempt.seen and attempt.at < now - HOUR - 5
            return is_ripe and attempt.session not in doubtful and not is_among_unrecorded(attempt)

        return [attempt for attempt in self.attempts if is_due(attempt)]

    def note_shown(self, rows):
        """Of attempts that look alike, a row goes first to one that is counted or was shown before."""
        found = Counter(identity(row._replace(latency_ms=0)) for row in rows)
        for attempt in sorted(self.attempts, key=lambda attempt: not (attempt.counted or attempt.shown)):
            looks = identity(attempt.as_row()._replace(latency_ms=0))
            attempt.shown |= found[looks] > 0
            found[looks] -= 1

    def assert_exact(self, rows, now):
        self.note_shown(rows)
        due = self.due(now)
        true = [attempt.as_row() for attempt in due]
        if self.per_call:
            self.assert_records_are_true(rows)
            for field in ("status", "model", "session"):
                assert_same_counts(field, (getattr(row, field) for row in rows), (getattr(row, field) for row in true))
            self.assert_rows_are_their_calls(rows, [attempt.as_row() for attempt in due if attempt.detailed])
        assert_same_counts("tokens", totals(rows), totals(true))
        if self.writes_known:
            assert_same_counts("tokens", *({"written": sum(row.written for row in each)} for each in (rows, true)))
        shown_cost, true_cost = (sum(row.cost for row in each) for each in (rows, true))
        assert abs(shown_cost - true_cost) < self.cost_tolerance(), f"cost: {shown_cost} for {true_cost}"
        if self.per_call and self.days_known:
            assert_same_counts("days", days_of(rows), days_of(true))

    def cost_tolerance(self):
        """A call that is not counted is priced like another, whose tokens may be a rounded share."""
        return 1e-6 + sum(cost_of(attempt.tokens) for attempt in self.attempts if not attempt.counted) / 2000

    def assert_rows_are_their_calls(self, rows, calls):
        missing = Counter(map(identity, calls)) - Counter(map(identity, rows))
        assert not missing, f"no row is the call {list(missing)[:3]}"
        costs = {identity(row): row.cost for row in rows}
        tolerance = self.cost_tolerance()
        for call in calls:
            assert abs(costs[identity(call)] - call.cost) < tolerance, f"{call} costs {costs[identity(call)]}"

    def assert_records_are_true(self, rows, identity=identity):
        """A row with a latency or a failure claims to be one attempt."""
        claims = Counter(identity(row) for row in rows if row.latency_ms or row.status != 200)
        untrue = claims - Counter(identity(attempt.as_row()) for attempt in self.attempts)
        assert not untrue, f"twice, or never made: {list(untrue)[:3]}"

    def assert_nothing_twice(self, rows):
        """For a history that counters cannot decide."""
        self.assert_records_are_true(rows, identity_in_any_zone)
        for session in {row.session for row in rows}:
            shown = totals([row for row in rows if row.session == session])
            true = totals([attempt.as_row() for attempt in self.attempts if attempt.session == session])
            assert not Counter(shown) - Counter(true), f"too many tokens in {session}: {shown} for {true}"

    def assert_records_decide(self, rows, now):
        """A session loses nothing, whatever happens to its counters, while each of its calls is met with its line.

        A record in an unknown zone can take most of a day to seem an hour old.
        """
        calls = [attempt for attempt in self.attempts if attempt.status == 200 and attempt.model != HELPER]
        doubtful = {call.session for call in calls if not call.detailed}
        due = [call.as_row() for call in calls if call.session not in doubtful and call.at < now - DAY]
        missing = Counter(map(identity_in_any_zone, due)) - Counter(map(identity_in_any_zone, rows))
        assert not missing, f"no row is the call {list(missing)[:3]}"


def days_of(rows):
    return [f"{date.fromtimestamp(row.at)} {row.model}" for row in rows if row.model != HELPER]
