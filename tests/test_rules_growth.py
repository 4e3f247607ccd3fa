"""Booking's third and fourth stages: choose the base, and cap to the session's total."""

from rule_cases import (
    HERE,
    KEY,
    MAIN,
    OTHER_KEY,
    REVIEW,
    THERE,
    VISION,
    T,
    TableTest,
    at,
    calls,
    counter,
    growth,
    session,
    snapshot,
    total,
    total_snapshot,
)

import hermes_usage_sync as sync
from hermes_usage_sync import NOTHING, TOTAL_KEY, Usage, Witness

LOCAL, STALE, REPEATS = Witness(HERE), Witness(HERE, stale=True), Witness(HERE, repeats=True)
SYNCED = [snapshot(5, 5)]
RESTORED = [snapshot(5, 5), snapshot(10, 10, live=0)]
COPIED = [snapshot(5, 5), snapshot(10, 10, THERE)]


def reading_of(*arguments, **about):
    return sync.sort_out(session(*arguments, **about), T)


class Base(TableTest):
    def test_whether_a_file_went_on_alone(self):
        self.assert_cases(
            lambda now, history, witness: sync.went_on_alone(now, history[0], history, witness),
            ("ordinary", counter(8, last=8), SYNCED, LOCAL, True),
            ("the clock stepped back", counter(8, last=2), SYNCED, LOCAL, False),
            ("restored", counter(3, last=3), SYNCED, LOCAL, False),
            ("restored, and went on a little", counter(4, last=20), SYNCED, LOCAL, False),
            ("new calls after a restore", counter(8, last=20), RESTORED, LOCAL, True),
            ("the restore undone", counter(8, last=8), RESTORED, LOCAL, False),
            ("a copy goes its own way", counter(8, last=8), COPIED, LOCAL, True),
            ("a copy refreshed", counter(10, last=10), COPIED, LOCAL, False),
            ("an export that may be old", counter(8, last=20), COPIED, STALE, False),
            ("replies that are booked already", counter(12, last=20), COPIED, REPEATS, False),
        )

    def test_the_base_of_a_counter(self):
        self.assert_cases(
            sync.base_of,
            ("ordinary", counter(8, last=8), SYNCED, LOCAL, calls(5)),
            ("renamed", counter(8, last=8), [snapshot(5, 5, THERE, live=0)], LOCAL, calls(5)),
            ("an old copy", counter(3, last=3), [snapshot(5, 5, THERE)], LOCAL, calls(3)),
            ("back after a delete", counter(12, last=12), RESTORED[1:], LOCAL, calls(10)),
            ("restored", counter(3, last=3), SYNCED, LOCAL, calls(3)),
            ("new calls after a restore", counter(8, last=20), RESTORED, LOCAL, calls(5)),
            ("the restore undone", counter(10, last=10), RESTORED, LOCAL, calls(10)),
            ("the restore half undone", counter(8, last=8), RESTORED, LOCAL, calls(8)),
            ("a copy goes its own way", counter(8, last=20), COPIED, LOCAL, calls(5)),
            ("a copy refreshed", counter(10, last=10), COPIED, LOCAL, calls(10)),
            ("a copy refreshed, and went on", counter(12, last=20), COPIED, REPEATS, calls(10)),
            ("the clock stepped back", counter(8, last=2), SYNCED, LOCAL, calls(5)),
            ("an old export below the peak", counter(8, last=20), COPIED, STALE, calls(8)),
            ("an old export beyond the peak", counter(12, last=20), COPIED, STALE, calls(10)),
        )

    def test_a_cost_that_went_missing_is_not_booked_again(self):
        costless = snapshot(5, 5)._replace(usage=Usage(*calls(5).counts))
        self.assert_cases(
            lambda history: sync.base_of(counter(8, last=20), history, LOCAL),
            ("the same calls had a cost once", [costless, snapshot(5, 5, live=0)], calls(5)),
            ("only other calls had", [costless, snapshot(7, 7, THERE)], costless.usage),
            ("there were no calls", [snapshot(0, 0), snapshot(7, 7, THERE)], NOTHING),
        )

    def test_whether_a_restore_was_undone(self):
        def was_undone(count, snapshots, replies):
            return sync.was_undone(total(count), snapshots, HERE, list(map(at, replies)))

        restored = [total_snapshot(2, 2), total_snapshot(4, 4, live=0)]
        self.assert_cases(
            was_undone,
            ("the old replies are back, and a new one", 5, restored, [1, 2, 3, 4, 20], True),
            ("only new replies", 5, restored, [1, 2, 20, 21, 22], False),
            ("too few replies to tell", 5, restored, [4, 20], False),
            ("never restored", 5, restored[:1], [1, 2, 3, 4, 20], False),
            ("another file is ahead", 5, [restored[0], total_snapshot(4, 4, THERE)], [1, 2, 3, 4, 20], False),
            ("it went on since the restore", 5, [total_snapshot(3, 9), restored[1]], [1, 2, 9, 20, 21], False),
            ("it went on, and was put back", 5, [total_snapshot(3, 9), restored[1]], [1, 2, 3, 4, 20], True),
            ("new to this file", 5, restored[1:], [1, 2, 3, 4, 20], False),
        )

    def test_the_next_snapshots(self):
        def retired(*arguments, **about):
            return snapshot(*arguments, live=0, **about)

        again = snapshot(1, 50, first=50)
        self.assert_cases(
            lambda counters, held, may_fall: sync.next_snapshots(counters, held, HERE, may_fall),
            ("the first", [counter(5, last=5)], [], True, SYNCED),
            ("grown", [counter(8, last=8)], SYNCED, True, [snapshot(8, 8)]),
            ("fallen", [counter(3, last=3)], SYNCED, True, [snapshot(3, 3), retired(5, 5)]),
            ("gone", [], SYNCED, True, [retired(5, 5)]),
            ("begun anew", [counter(1, 50, 50)], SYNCED, True, [again, retired(5, 5)]),
            ("lower in an old export", [counter(3, last=3)], SYNCED, False, SYNCED),
            ("higher in an old export", [counter(8, last=8)], SYNCED, False, [snapshot(8, 8)]),
            ("left out for damage", [], SYNCED, False, SYNCED),
        )


class Cap(TableTest):
    def test_the_counters_that_have_surely_grown(self):
        booked = [snapshot(5, 5), snapshot(5, 10, first=6, key=OTHER_KEY), total_snapshot(10, 10)]
        grown, restored = counter(7, last=20), counter(1, 6, 6, OTHER_KEY)
        same, new, seed = counter(5, 6, 10, OTHER_KEY), counter(2, 15, 20, key=9), counter(2, 0, 20, key=9)
        old = counter(2, 2, 3, key=9)
        booked += [snapshot(9, 30, THERE), total_snapshot(14, 30, THERE), snapshot(9, 9, live=0)]  # not this file's now
        self.assert_cases(
            lambda reading: sync.surely_grown(reading, booked, HERE),
            ("nothing fell, so the total tells", reading_of(12, grown, same), set()),
            ("another counter fell", reading_of(8, grown, restored), {KEY}),
            ("another counter is gone", reading_of(7, grown), {KEY}),
            ("a new counter after a restore", reading_of(7, counter(5, last=5), new), {9}),
            ("a seed's times say nothing", reading_of(7, counter(5, last=5), seed), set()),
            ("an old counter that a restore brought back", reading_of(7, counter(5, last=5), old), set()),
            ("a row is damaged", reading_of(12, grown, same, problem="impossible counts"), {KEY}),
            ("the total is lost", reading_of(0, grown, same, source="recovered"), {KEY}),
        )

    def test_a_seed_has_surely_grown_only_where_its_total_is_lost(self):
        booked, seed = [snapshot(5, 5, first=0), total_snapshot(5, 5)], counter(7, 0, 20)
        self.assert_cases(
            lambda reading: sync.surely_grown(reading, booked, HERE),
            ("damaged", reading_of(7, seed, problem="impossible counts"), set()),
            ("recovered", reading_of(0, seed, source="recovered"), {KEY}),
        )

    def test_main_loop_growth_stays_within_the_total(self):
        def kept(grown, in_total, rest, sure):
            growths = [growth(count, last=count, key=count) for count in grown]
            reading = reading_of(0)._replace(rest=calls(rest))
            found = sync.within_total(growths, growth(in_total, key=TOTAL_KEY), reading, sure)
            return {each.counter.key: each.usage for each in found}

        self.assert_cases(
            kept,
            ("ordinary", [3, 2], 5, 0, set(), {3: calls(3), 2: calls(2)}),
            ("moved from the total into a row", [5], 0, 0, set(), {5: NOTHING}),
            ("moved, and went on", [5], 2, 0, set(), {5: calls(2)}),
            ("the latest counter comes first", [2, 3], 4, 0, set(), {3: calls(3), 2: calls(1)}),
            ("one that has surely grown is not capped", [2, 3], 1, 0, {2}, {2: calls(2), 3: NOTHING}),
            ("what the counters leave is the session's own", [2], 5, 3, set(), {2: calls(2), TOTAL_KEY: calls(3)}),
            ("unless it has no rest", [2], 5, 0, set(), {2: calls(2)}),
        )

    def test_loose_growths_of_the_same_calls_are_pooled(self):
        def part(usage, route=MAIN, loose=True):
            return growth(1, route=route, loose=loose)._replace(usage=usage)

        other, tokens = MAIN._replace(model="other"), Usage(0, 0, 7)
        self.assert_cases(
            lambda *growths: [(each.counter.route, each.usage) for each in sync.pooled(list(growths))],
            ("one", part(calls(2)), [(MAIN, calls(2))]),
            ("one route", part(calls(2)), part(calls(3)), [(MAIN, calls(5))]),
            ("tokens without calls", part(tokens, other), part(calls(2)), [(MAIN, calls(2).plus(tokens))]),
            ("two routes with calls", part(calls(2)), part(calls(1), other), [(MAIN, calls(2)), (other, calls(1))]),
            ("a dated counter", part(calls(2), loose=False), part(calls(3)), [(MAIN, calls(2)), (MAIN, calls(3))]),
        )


class SessionGrowth(TableTest):
    BOOKED = [snapshot(5, 5), total_snapshot(5, 5)]

    @staticmethod
    def grown(reading, snapshots, witness=LOCAL):
        found = sync.session_growth(reading, snapshots, witness)
        return [(each.counter.key, each.usage, each.after and each.after - T) for each in found]

    def test_the_main_loop(self):
        booked, from_total, renamed = self.BOOKED, self.BOOKED[1:], [s._replace(file=THERE) for s in self.BOOKED]
        two_routes = [snapshot(2, 2), snapshot(3, 5, first=3, key=OTHER_KEY), total_snapshot(5, 5)]
        back_to_the_first = reading_of(6, counter(3, last=8), counter(3, 3, 5, OTHER_KEY))
        self.assert_cases(
            self.grown,
            ("a new session", reading_of(5, counter(5)), [], [(KEY, calls(5), None)]),
            ("idle", reading_of(5, counter(5, last=5)), booked, []),
            ("it went on", reading_of(8, counter(8, last=8)), booked, [(KEY, calls(3), 5)]),
            ("it went on in another file", reading_of(8, counter(8, last=8)), renamed, [(KEY, calls(3), 5)]),
            ("restored", reading_of(3, counter(3, last=3)), booked, []),
            ("no usage rows", reading_of(5), [], [(TOTAL_KEY, calls(5), None)]),
            ("Hermes seeded its row", reading_of(5, counter(5, 0, 0)), from_total, []),
            ("seeded, and went on", reading_of(7, counter(7, 0, 8)), from_total, [(KEY, calls(2), 5)]),
            ("a turn by an older Hermes", reading_of(6, counter(5, last=5)), booked, [(TOTAL_KEY, calls(1), 5)]),
            ("a route that is used again", back_to_the_first, two_routes, [(KEY, calls(1), 5)]),
        )

    def test_auxiliary_calls_are_not_capped(self):
        reading = reading_of(5, counter(5, last=5), counter(4, 2, 90, OTHER_KEY, VISION))
        review = reading_of(5, counter(5, last=5), counter(4, 2, 90, OTHER_KEY, REVIEW))
        booked = [*self.BOOKED, snapshot(1, 2, first=2, key=OTHER_KEY)]
        self.assert_cases(
            self.grown,
            ("the first", reading, self.BOOKED, [(OTHER_KEY, calls(4), None)]),
            ("later ones", reading, booked, [(OTHER_KEY, calls(3), 2)]),
            ("they are after the last read", reading, booked, Witness(HERE, at(60)), [(OTHER_KEY, calls(3), 60)]),
            ("but a review is counted when it ends", review, booked, Witness(HERE, at(60)), [(OTHER_KEY, calls(3), 2)]),
        )

    def test_an_absurd_cost_is_dropped(self):
        absurd = calls(5)._replace(cost_nano=10**15)
        reading = reading_of(absurd, counter(5)._replace(usage=absurd))
        self.assertEqual(self.grown(reading, []), [(KEY, Usage(*absurd.counts), None)])
