"""Short ways to write the cases of the booking rules. Times are seconds after T, and all calls are alike."""

import unittest

import world  # noqa: F401 (puts the project on the path)

from hermes_usage_sync import TOTAL_KEY, Counter, Growth, Record, Route, Session, Snapshot, Usage

T = 1_800_000_000  # the start of a quarter hour
HERE, THERE = 1, 2  # files
KEY, OTHER_KEY = 7, 8
MAIN = Route("glm", "zai", "https://llm.example:443", "", False)
VISION, VOICE, REVIEW = (MAIN._replace(task=task) for task in ("vision", "voice_chat", "background_review"))


def at(seconds):
    return None if seconds is None else T + seconds


def calls(count):
    return Usage(count, 100 * count, 10 * count, 0, 0, 0, 1000 * count)


def counter(count, first=1, last=9, key=KEY, route=MAIN):
    return Counter(key, route, calls(count), at(first), at(last))


def total(count, last=9):
    return counter(count, None, last, TOTAL_KEY)


def snapshot(count, last, file=HERE, live=1, first=1, key=KEY):
    return Snapshot(key, at(first), at(last), file, live, calls(count))


def total_snapshot(count, last, file=HERE, live=1):
    return snapshot(count, last, file, live, None, TOTAL_KEY)


def session(own, *counters, start=0, source="cli", problem=""):
    """`own` is the number of calls in its row of `sessions`, or their usage."""
    usage = own if isinstance(own, Usage) else calls(own)
    return Session("s", at(start), source, "", "", total(0, None)._replace(usage=usage), list(counters), problem)


def growth(count, first=1, last=9, after=None, loose=False, **about):
    return Growth(counter(count, first, last, **about), calls(count), at(after), loose)


def record(seconds, prompt=100, output=10, model="glm", replied=True, **more):
    """Its key is its time."""
    return Record(seconds, "s", at(seconds), model, "zai", prompt, output, replied=replied, **more)


class TableTest(unittest.TestCase):
    def assert_cases(self, rule, *cases):
        """Each case is a name, the rule's arguments and the result to expect."""
        for name, *arguments, expected in cases:
            with self.subTest(name):
                self.assertEqual(rule(*arguments), expected)
