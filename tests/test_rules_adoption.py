"""Adoption: which of the ledger's entries the dashboard already has."""

import random

from rule_cases import KEY, T, TableTest, at, calls

import hermes_usage_sync as sync
from hermes_usage_sync import Usage

FROM_THE_LOG, FROM_2_0_0 = 0, None  # in place of an entry's counter


def entries(*spans, counter=KEY, latency_ms=None):
    """Each span is a number of calls, and the times of the first and the last."""
    made, reached = [], 0
    for number, (count, first, last) in enumerate(spans, 1):
        reached += count
        entry = sync.Entry(number, 1, 1, 1, 1, "first read", 0, at(first), at(last), calls(count), latency_ms)
        made.append(entry._replace(counter=counter, reached=sync.state_text(calls(reached)) if counter else None))
    return made


def usage_of(some):
    return sync.total_of([entry.usage for entry in some])


CHAT = (2, 0, 10), (5, 1000, 1040), (3, 2000, 2020)


class Cut(TableTest):
    def test_the_last_calls_are_those_that_are_due(self):
        def cut(due):
            return [[(entry.id, entry.usage) for entry in side] for side in sync.cut(entries(*CHAT), due)]

        first, second, third = (1, calls(2)), (2, calls(5)), (3, calls(3))
        self.assert_cases(
            cut,
            ("nothing", calls(0), [[first, second, third], []]),
            ("a rest without tokens", Usage(2, cost_nano=9), [[first, second, third], []]),
            ("everything", calls(10), [[], [first, second, third]]),
            ("more than there is", calls(11), [[], [first, second, third]]),
            ("whole entries", calls(8), [[first], [second, third]]),
            ("a part of one", calls(5), [[first, (0, calls(3))], [(2, calls(2)), third]]),
            ("a part of the first", calls(9), [[(0, calls(1))], [(1, calls(1)), second, third]]),
        )

    def test_a_part_has_its_own_time_and_its_counters_state(self):
        _, late = sync.cut(entries(*CHAT), calls(5))
        found = [(entry.first_at - T, entry.last_at - T, sync.state_in(entry.reached)) for entry in late]
        self.assertEqual(found, [(1030, 1040, calls(7)), (2000, 2020, calls(10))])

    def test_a_recorded_call_keeps_its_tokens(self):
        chat = entries((4, 0, 30), (1, 50, 50))
        chat[1] = chat[1]._replace(latency_ms=900)
        _, late = sync.cut(chat, Usage(3, 370, 30, cost_nano=3000))
        self.assertEqual([entry.usage for entry in late], [Usage(2, 270, 20, cost_nano=2000), calls(1)])

    def test_both_sides_add_up_whatever_is_due(self):
        dice = random.Random(1)
        for _ in range(500):
            chat = entries(*((dice.randint(1, 5), 900 * n, 900 * n + 60) for n in range(dice.randint(1, 5))))
            whole = usage_of(chat)
            due = Usage(dice.randint(1, whole.calls), *(dice.randint(min(1, n), max(0, n - 1)) for n in whole[1:]))
            early, late = sync.cut(chat, due)
            self.assertEqual((usage_of(early), usage_of(late)), (whole.minus(due), due))
            self.assertGreaterEqual(min(min(entry.usage) for entry in early + late), 0)


class RowsOfRecords(TableTest):
    def test_a_row_goes_first_to_an_entry_of_its_own_counter(self):
        (call,) = entries((1, 0, 0))
        uncounted, counted = call._replace(latency_ms=900, counter=0), call._replace(id=2, latency_ms=900, counter=7)

        def entries_with_rows(some, *counters):
            tokens = call.usage.prompt_tokens, call.usage.output_tokens
            rows = [sync.DeliveredRecord(rowid, int(T), *tokens, counter) for rowid, counter in enumerate(counters)]
            return {entry: row.counter for entry, row in sync.rows_of_records(some, rows).items()}

        self.assert_cases(
            entries_with_rows,
            ("only the counted call went out", [uncounted, counted], 7, {2: 7}),
            ("only the uncounted one did", [counted, uncounted], 0, {1: 0}),
            ("both did", [uncounted, counted], 7, 0, {1: 0, 2: 7}),
            ("Hermes has counted it since", [counted], 0, {2: 0}),
            ("Hermes has lost it since", [uncounted], 7, {1: 7}),
        )


def delivered(counter=None, session=(None, sync.NOTHING), strays=(), shown=(), horizon=None):
    """`session` is the time of its newest row without a record, and the sums of its rows that name no counter."""
    counters, (newest, usage) = {KEY: counter} if counter else {}, session
    return sync.Delivered(counters, strays, sync.DeliveredSession(at(newest) or 0, usage), set(shown), at(horizon) or 0)


def up_to(count, last, rows_left=None):
    return sync.DeliveredCounter(at(last), calls(count), calls(rows_left or count))


class Judge(TableTest):
    def due(self, chat, dashboard):
        inherited, due = sync.judge(chat, dashboard)
        self.assertEqual(usage_of(inherited + due), usage_of(chat))
        return usage_of(due)

    def test_a_row_with_its_counters_state_tells_how_far_it_was_delivered(self):
        chat = entries(*CHAT)
        self.assert_cases(
            self.due,
            ("never delivered", chat, delivered(), calls(10)),
            ("all delivered", chat, delivered(up_to(10, 2020)), calls(0)),
            ("it went on", chat, delivered(up_to(4, 1010)), calls(6)),
            ("all but one row are rolled up", chat, delivered(up_to(4, 1010, rows_left=1), horizon=1005), calls(6)),
            ("the state counts, and not the estimated times", chat, delivered(up_to(9, 10)), calls(1)),
            ("restored, and then it went on", chat, delivered(up_to(20, 1500)), calls(3)),
        )

    def test_where_states_mislead_the_records_decide(self):
        chat = entries((1, 0, 0), (1, 10, 10), (1, 2000, 2000), (1, 2010, 2010), latency_ms=900)
        self.assert_cases(
            self.due,
            ("restored, and then it went past that state", chat, delivered(up_to(3, 20), shown={1, 2}), calls(2)),
            ("a copy delivered them under a lower state", chat, delivered(up_to(1, 10), shown={1, 2, 3, 4}), calls(0)),
        )

    def test_other_rows_are_subtracted(self):
        chat, one_row = entries(*CHAT, counter=FROM_2_0_0), calls(7)._replace(calls=1)
        self.assert_cases(
            self.due,
            ("all delivered", chat, delivered(session=(2020, calls(10))), calls(0)),
            ("more than Hermes has", chat, delivered(session=(2020, calls(12))), calls(0)),
            ("it went on", chat, delivered(session=(1040, calls(7))), calls(3)),
            ("a row for several calls", chat, delivered(session=(1040, one_row)), calls(3)),
            ("a row dated at its import", chat, delivered(session=(5000, one_row)), calls(3)),
            ("a rest without tokens", chat, delivered(session=(10, calls(10)._replace(calls=1))), calls(0)),
            ("delivered under another counter", entries(*CHAT), delivered(strays=[up_to(7, 1040)]), calls(3)),
            ("a counter from before it began", entries(*CHAT), delivered(strays=[up_to(7, -60)]), calls(10)),
        )

    def test_only_what_has_no_session_is_judged_by_time(self):
        chat = entries(*CHAT)
        self.assert_cases(
            self.due,
            ("all rolled up", chat, delivered(horizon=3000), calls(0)),
            ("partly rolled up", chat, delivered(horizon=900), calls(8)),
            ("partly rolled up, with later rows", chat, delivered(session=(1040, calls(5)), horizon=900), calls(3)),
        )

    def test_a_call_that_only_a_log_has(self):
        logged = entries((1, 0, 0), (1, 2000, 2000), counter=FROM_THE_LOG, latency_ms=900)
        self.assert_cases(
            self.due,
            ("never delivered", logged, delivered(), calls(2)),
            ("it has its row", logged, delivered(shown={2}), calls(1)),
            ("it may be in a row without a record", logged, delivered(session=(1040, calls(0))), calls(1)),
            ("rolled up", logged, delivered(horizon=3000), calls(0)),
        )
