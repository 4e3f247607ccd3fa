"""Booking's first two stages: identify the session, and undo seeds and recovery."""

from rule_cases import (
    HERE,
    OTHER_KEY,
    THERE,
    VISION,
    VOICE,
    TableTest,
    at,
    calls,
    counter,
    session,
    snapshot,
    total_snapshot,
)

import hermes_usage_sync as sync
from hermes_usage_sync import Usage


def namesake(start, *snapshots, number=1, holder=THERE, recovered_at=None):
    known = sync.Known(number, "s", at(start), at(recovered_at), "cli", "", "", {holder: 0})
    return sync.Namesake(known, list(snapshots))


class Identity(TableTest):
    @staticmethod
    def same(found, namesakes, replies=()):
        known = sync.same_session(found, namesakes, HERE, list(map(at, replies)))
        return known and known.id

    def test_a_session_is_known_by_a_counter_or_by_its_start(self):
        booked, seeded = namesake(0, snapshot(5, 9)), namesake(3, snapshot(5, 9, first=0))
        self.assert_cases(
            self.same,
            ("a new id", session(1, counter(1)), [], None),
            ("the same counter under an invented start", session(5, counter(5), start=3), [booked], 1),
            ("the same start without its rows", session(5), [booked], 1),
            ("the start that recovery once invented", session(5, start=3), [namesake(0, recovered_at=3)], 1),
            ("a recovered copy with a seed of the true start", session(0, counter(1, 0), start=3), [namesake(0)], 1),
            ("the original of a recovered copy with a seed", session(5), [seeded], 1),
            ("the id used again", session(1, counter(1, 51, 51), start=50), [booked], None),
            ("another counter of the same moment", session(1, counter(1, key=OTHER_KEY), start=0.5), [booked], None),
        )

    def test_without_a_shared_beginning_a_reply_tells(self):
        by_counter = namesake(0, snapshot(5, 9, THERE), total_snapshot(5, 9, THERE))
        in_this_file = namesake(0, snapshot(5, 9), total_snapshot(5, 9))
        by_reply = namesake(0, total_snapshot(5, 9))
        recovered = session(0, start=3, source="recovered")
        with_counter = recovered._replace(counters=[counter(1, 50, 50, OTHER_KEY)])
        self.assert_cases(
            self.same,
            ("a reply just after the counter's last call", recovered, [by_counter], [3, 9.1], 1),
            ("recovered with other counters", with_counter, [by_counter], [3, 9.1], 1),
            ("this file's own session, without its rows", session(5, start=3), [in_this_file], [9.1], 1),
            ("another file's, and not recovered", session(5, start=3), [by_counter], [9.1], None),
            ("no reply near it", recovered, [by_counter], [3, 10], None),
            ("the very reply that dated the total", session(5, start=3), [by_reply], [9], 1),
            ("that reply, and it has counters by now", session(6, counter(1, 50, 50), start=3), [by_reply], [9], 1),
            ("only near that reply", session(5, start=3), [by_reply], [9.1], None),
            ("both have counters of their own", session(1, counter(1, 9), start=8), [by_counter], [9], None),
        )

    def test_without_times_to_compare_it_is_enough_that_they_overlap(self):
        undated = namesake(None, snapshot(5, 9, first=None))
        self.assert_cases(
            self.same,
            ("it began before the other ended", session(5, counter(5), start=0), [undated], 1),
            ("it began afterwards", session(1, counter(1, 51, 51), start=50), [undated], None),
            ("it has no start either", session(5, start=None), [undated], 1),
            ("the other has only its start", session(5, counter(5, 50, 50), start=None), [namesake(0)], None),
            ("the other has no time at all", session(5), [namesake(None)], 1),
            ("their counters can be compared", session(5, counter(5, 2)), [namesake(None, snapshot(5, 9))], None),
        )

    def test_among_several_namesakes(self):
        by_start, by_counter = namesake(0, number=2), namesake(3, snapshot(5, 9))
        self.assert_cases(
            self.same,
            ("the stronger evidence wins", session(5, counter(5)), [by_counter, by_start], 1),
            ("then the one that this file holds", session(5), [namesake(0, holder=HERE), by_start], 1),
            ("then the latest", session(5), [namesake(0), by_start], 2),
        )


class SortingOut(TableTest):
    SEED, ROW = 0, 5  # when a counter was first seen, in a session that started at 0

    @staticmethod
    def numbered(rows):
        return [counter(count, first, key=key) for key, (count, first) in enumerate(rows, 1)]

    def test_the_usage_of_a_session(self):
        def sorted_out(own, rows):
            reading = sync.sort_out(session(own, *self.numbered(rows)), at(0))
            parts = [*(each.usage for each in reading.main_loop), reading.rest]
            self.assertEqual(reading.total.usage, sync.total_of(parts))
            self.assertEqual(parts, [calls(part.calls) for part in parts])
            return [part.calls for part in parts[:-1]], reading.rest.calls

        seed, row = self.SEED, self.ROW
        self.assert_cases(
            sorted_out,
            ("ordinary", 5, [(5, row)], ([5], 0)),
            ("turns run by an older Hermes", 8, [(5, row)], ([5], 3)),
            ("a total that has fallen", 3, [(5, row)], ([5], 0)),
            ("no usage rows", 4, [], ([], 4)),
            ("a seed of calls that have a row", 7, [(2, row), (7, seed)], ([2, 5], 0)),
            ("a second seed", 7, [(5, seed), (2, row), (7, seed)], ([5, 2, 0], 0)),
            ("one seed above the total", 3, [(5, seed)], ([5], 0)),
            ("a total that is lost", 0, [(5, seed), (2, row)], ([5, 2], 0)),
        )

    def test_the_seeds_of_a_recovered_session(self):
        def kept(true_start, rows):
            recovered = session(0, *self.numbered(rows), start=1, source="recovered")
            return [each.usage.calls for each in sync.sort_out(recovered, at(true_start)).main_loop]

        self.assert_cases(
            kept,
            ("a second seed loses what the rows before it hold", 0, [(2, 5), (7, 0)], [2, 5]),
            ("the first seed stays whole", 0, [(7, 0), (2, 5)], [7, 2]),
            ("without the true start, the order shows the seed", None, [(2, 5), (7, 0)], [2, 5]),
            ("with it, a route from after the clock stepped back is no seed", 0, [(2, 5), (7, -60)], [2, 7]),
        )

    def test_what_a_total_holds_beyond_its_rows(self):
        def rest(own, *counters):
            return sync.sort_out(session(own, *counters), at(0)).rest

        voice, vision = counter(2, key=2, route=VOICE), counter(1, key=3, route=VISION)
        seeded_twice, more = [counter(4, 0), counter(4, 0, key=OTHER_KEY)], Usage(0, 0, 90)
        self.assert_cases(
            rest,
            ("a task that counts in both", 7, counter(5), voice, vision, calls(0)),
            ("two such tasks", 8, counter(5), voice, vision, calls(0)),
            ("no sum of its tasks", 9, counter(5), voice, vision, calls(4)),
            ("a session of voice turns alone", 2, voice, calls(0)),
            ("a main loop without rows that equals a task by chance", 1, vision, calls(1)),
            ("sums whose input includes the cache", calls(5).plus(Usage(0, 900)), counter(5), calls(0)),
            ("a second seed has taken its calls", calls(7).plus(more), *seeded_twice, Usage(0, 0, 80)),
            ("tokens without a call counter or rows", Usage(0, 900), Usage(0, 900)),
        )

    def test_the_last_call_is_not_a_copy(self):
        self.assert_cases(
            sync.last_call_among,
            ("ordinary", [1, 9], 2, 9),
            ("a burst of copies", [1, 9, 20, 20.001], 2, 9),
            ("a burst of calls", [1, 1.001, 1.002], 3, 1.002),
            ("an answer without usage has a reply too", [1, 50, 51], 2, 51),
            ("no calls", [1, 1.001], 0, 1.001),
        )
