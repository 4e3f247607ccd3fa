"""Booking's last stage: divide a growth into calls."""

import random

from rule_cases import MAIN, REVIEW, VISION, T, TableTest, at, calls, growth, record

import hermes_usage_sync as sync
from hermes_usage_sync import Usage, Window


def keys_of(records):
    return sorted(each.key for each in records)


def by_prompt(route, usage, moment):
    return usage.prompt_tokens


class Times(TableTest):
    def test_the_window_of_a_growth(self):
        def window(grown, opened=0, closed=None, recent=True):
            return tuple(moment - T for moment in sync.window_of(grown, at(opened), at(closed), at(100), recent))

        self.assert_cases(
            window,
            ("a counter's first calls", growth(3, 1, 9), (1, 9)),
            ("later calls", growth(3, 1, 9, after=5), (5, 9)),
            ("a clock that is ahead", growth(3, 1, 500), (1, 100)),
            ("a clock that stepped back", growth(3, 1, 4, after=5), (4, 4)),
            ("a seed goes by its session", growth(3, 0, 0, loose=True), 0, 50, (0, 50)),
            ("a total goes by its session", growth(3, None, None, loose=True), 2, 50, (2, 50)),
            ("a seed with a later reply", growth(3, 0, 0, 20, loose=True), 0, 50, (20, 50)),
            ("a seed whose session has no end", growth(3, 5, 7, loose=True), 2, (5, 7)),
            ("a counter without a last time", growth(3, 5, None, loose=True), 2, (5, 5)),
            ("only the start is known", growth(3, None, None, loose=True), 2, (2, 2)),
            ("nothing is known", growth(3, None, None, loose=True), None, (100, 100)),
            ("nothing later is known, and it is recent", growth(3, 0, 0, 50, loose=True), 0, 50, (50, 100)),
            ("nothing later is known, and it may be old", growth(3, 0, 0, 50, loose=True), 0, 50, False, (50, 50)),
        )

    def test_placing_calls(self):
        def place(replies, *growths):
            windows = [Window(each.after or each.counter.first_seen, each.counter.last_seen) for each in growths]
            placed = sync.place_calls(list(growths), windows, list(map(at, replies)))
            return [[round(moment - T) for moment in moments] for moments in placed]

        burst, three = [3000 + number / 1e6 for number in range(3)], growth(3, 0, 4000)
        self.assert_cases(
            place,
            ("no replies", [], three, [[0, 2000, 4000]]),
            ("no replies, later growth", [], growth(2, 0, 4001, after=1), [[2001, 4001]]),
            ("replies", [0.1, 50, 4000.1], three, [[0, 50, 4000]]),
            ("the last booked call's reply", [1.1, 3900, 4000], growth(2, 0, 4000, after=1), [[3900, 4000]]),
            ("copies made by a compaction", [0, 50, *burst, 4000], three, [[0, 50, 4000]]),
            ("deleted replies", [3900, 4000], growth(5, 0, 4000), [[0, 1950, 3900, 3900, 4000]]),
            ("two routes", [0, 9, 1000, 2000, 4000], three, growth(2, 1000, 2000), [[0, 9, 4000], [1000, 2000]]),
            ("auxiliary calls far from any reply", [9000], growth(2, 0, 4000, route=VISION), [[0, 4000]]),
            ("a bill without calls", [9], growth(0, 0, 50, route=VISION), [[50]]),
            ("auxiliary calls", [0, 9, 20, 4000], growth(4, 0, 4000, route=VISION), [[0, 9, 20, 4000]]),
        )


class Records(TableTest):
    def test_the_records_that_add_up_to_some_usage(self):
        small, medium, large, twin = record(1, 100), record(2, 200), record(3, 400), record(4, 100)
        cached = record(5, 100, cache_read_tokens=60)
        self.assert_cases(
            lambda usage, *records: keys_of(sync.choose_records(usage, list(records))),
            ("all", Usage(2, 300, 20), small, medium, [1, 2]),
            ("some", Usage(2, 500, 20), small, medium, large, [1, 3]),
            ("of two alike, the likelier", Usage(1, 100, 10), twin, small, [4]),
            ("a prompt includes the cache", Usage(1, 30, 10, 60, 10), small, cached, [5]),
            ("a token off", Usage(2, 301, 20), small, medium, []),
            ("the tokens of another number of calls", Usage(1, 300, 20), small, medium, []),
            ("too few", Usage(3, 300, 20), small, medium, []),
            ("no calls", Usage(0, 100, 10), small, []),
        )

    def test_each_growth_claims_its_records(self):
        def claims(growths, records, has_replies=True):
            return list(map(keys_of, sync.claim_records(growths, records, has_replies)))

        one, five, nine, review = record(1), record(5), record(9), record(6, replied=False)
        other = growth(1, 5, 5, route=MAIN._replace(model="other"))
        self.assert_cases(
            claims,
            ("ordinary", [growth(3)], [one, five, nine], [[1, 5, 9]]),
            ("not those of booked calls", [growth(1, after=5)], [five, nine], [[9]]),
            ("not those that Hermes has yet to count", [growth(2, last=5)], [one, nine], [[1]]),
            ("not a review's with the same tokens", [growth(2)], [one, review, nine], [[1, 9]]),
            ("by model", [growth(2), other], [one, record(5, model="other"), nine], [[1, 9], [5]]),
            ("a review's own", [growth(2), growth(1, 8, 8, route=REVIEW)], [one, review, nine], [[1, 9], [6]]),
            ("no record twice", [growth(2), growth(1, route=VISION)], [one, nine], [[1, 9], []]),
            ("some calls have none", [growth(4)], [one, review, nine], [[1, 9]]),
            ("some have none, in a file without messages", [growth(4)], [review], False, [[6]]),
            ("more tokens than were counted", [growth(2)], [record(1, 900)], [[]]),
            ("auxiliary calls are not logged", [growth(4, route=VISION)], [review], [[]]),
        )


class Pieces(TableTest):
    @staticmethod
    def divide(usage, records, moments):
        pieces = sync.divide(growth(1)._replace(usage=usage), records, list(map(at, moments)), by_prompt)
        return [(piece.first_at - T, piece.last_at - T, piece.usage) for piece in pieces]

    def test_without_records_there_is_a_piece_for_each_quarter_hour(self):
        self.assert_cases(
            self.divide,
            ("one", calls(3), [], [0, 5, 899], [(0, 899, calls(3))]),
            ("two", calls(3), [], [0, 899, 900], [(0, 899, calls(2)), (900, 900, calls(1))]),
            ("a bill without calls", Usage(cost_nano=9), [], [5], [(5, 5, Usage(cost_nano=9))]),
        )

    def test_each_record_is_a_piece(self):
        def whole(first, second):
            return [(1, 1, Usage(1, *first)), (9, 9, Usage(1, *second))]

        untold = [record(1, 100, 10), record(9, 300, 30)]
        told = [record(1, 100, 10, cache_write_tokens=80), record(9, 300, 30, cache_write_tokens=0)]
        priced, writing = Usage(2, 400, 40, 0, 0, 8, 1000), Usage(2, 320, 40, 0, 80)
        with_rest = [(1, 1, Usage(1, 100, 10)), (4, 5, Usage(2, 50, 5)), (9, 9, Usage(1, 300, 30))]
        self.assert_cases(
            self.divide,
            ("cost and reasoning", priced, untold, [9], whole((100, 10, 0, 0, 2, 250), (300, 30, 0, 0, 6, 750))),
            ("cache writes in proportion", writing, untold, [9], whole((80, 10, 0, 20), (240, 30, 0, 60))),
            ("cache writes as logged", writing, told, [9], whole((20, 10, 0, 80), (300, 30, 0, 0))),
            ("logged writes that Hermes did not count", Usage(2, 400, 40), told, [9], whole((100, 10), (300, 30))),
            ("the other calls share what is left", Usage(4, 450, 45), untold, [4, 5], with_rest),
        )

    def test_the_pieces_add_up_exactly(self):
        dice = random.Random(1)
        for _ in range(300):
            moments = sorted(dice.uniform(0, 5000) for _ in range(dice.randint(1, 20)))
            made = [Usage(1, *(dice.randrange(10 ** dice.randint(1, 9)) for _ in range(6))) for _ in moments]
            logged = dice.randrange(len(made))
            records = [
                record(moment, usage.prompt_tokens, usage.output_tokens, cache_read_tokens=usage.cache_read_tokens)
                for moment, usage in zip(moments, made[:logged])
            ]
            usages = [usage for _, _, usage in self.divide(sync.total_of(made), records, moments[logged:])]
            self.assertEqual(sync.total_of(usages), sync.total_of(made))
            self.assertEqual(len(usages), logged + len({moment // 900 for moment in moments[logged:]}))
            self.assertGreaterEqual(min(map(min, usages)), 0)

    def test_shares_add_up_exactly(self):
        dice = random.Random(2)
        for _ in range(300):
            amount, weights = dice.randrange(10**13), [dice.randrange(4) for _ in range(dice.randint(1, 9))]
            shares, parts = sync.share(amount, len(weights)), sync.apportion(amount, weights)
            self.assertEqual((len(shares), sum(shares), sum(parts)), (len(weights), amount, amount))
            self.assertLessEqual(max(shares) - min(shares), 1)
            for part, weight in zip(parts, weights):
                self.assertLessEqual(abs(part * sum(weights) - amount * weight), sum(weights))
