"""Random lives, as tests/lives describes them.

python tests/test_lives.py 1000       that many lives; a failure prints its seed and its shortest story
python tests/test_lives.py 1 417      one life, from seed 417
python tests/test_lives.py 100 0 1    careless lives, with no sync between a restore or a copy and the next calls
"""

import random
import sys
import tempfile
import time
import unittest
from unittest import mock

from lives import copies, in_hermes, in_logs, on_the_desktop
from lives.life import Life

COMMON = [in_hermes.calls] * 12 + [Life.wait] * 4 + [Life.sync] * 3 + [on_the_desktop.rollup, on_the_desktop.killed] * 2
RARE = [*in_hermes.EVENTS, *in_logs.EVENTS, *copies.EVENTS, *on_the_desktop.EVENTS]

TANGLES = [copies.back_up, copies.restore] * 3 + [copies.copy, copies.rename, copies.move_session, in_logs.review]


def plot_of(seed, careless=False):
    """Events, each with dice of its own, so that one can be left out and the others stay much the same."""
    dice = random.Random(seed)
    events = dice.choices(COMMON + dice.sample(RARE, 14) * 2 + TANGLES * 3 * careless, k=30)
    return [(event, dice.random()) for event in (*events, on_the_desktop.reconciled)]


def failure_of(seed, plot, careless):
    """The story of a life that went wrong, or None."""
    with tempfile.TemporaryDirectory() as home:
        life = Life(seed, home, careless)
        try:
            with mock.patch("time.time", lambda: life.now), mock.patch("time.sleep"):
                for event, luck in plot:
                    life.story.append(event.__name__)
                    life.dice.seed(luck)
                    event(life)
        except AssertionError as error:
            return "\n".join([f"seed {seed}:", *life.story, str(error)])
    return None


def shortest_failure_of(seed, careless=False):
    plot = plot_of(seed, careless)
    failure = failure_of(seed, plot, careless)
    if not failure:
        return None
    for step in [*reversed(plot)] * 2:
        shorter = [other for other in plot if other is not step]
        still_failing = len(shorter) < len(plot) and failure_of(seed, shorter, careless)
        if still_failing:
            plot, failure = shorter, still_failing
    return failure


class Lives(unittest.TestCase):
    def assert_all_go_right(self, seeds, careless=False):
        for seed in seeds:
            failure = shortest_failure_of(seed, careless)
            if failure:
                self.fail(failure)

    def test_the_dashboard_shows_the_true_calls_after_every_sync(self):
        self.assert_all_go_right(range(50))

    def test_an_uncounted_call_beside_a_like_one_outlives_a_lost_ledger(self):
        self.assert_all_go_right((1592, 1829, 2112))

    def test_a_change_of_zone_does_not_move_the_logs_beginning(self):
        self.assert_all_go_right([1000])

    def test_what_cannot_be_decided_is_never_counted_twice(self):
        self.assert_all_go_right(range(10), careless=True)


def main(count, first=0, careless=False):
    started, failed = time.monotonic(), []
    for seed in range(first, first + count):
        failure = shortest_failure_of(seed, careless)
        if failure:
            failed.append(seed)
            print(failure, end="\n\n", flush=True)
    print(f"{count - len(failed)} of {count} lives exact in {time.monotonic() - started:.0f} s; failed: {failed}")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
