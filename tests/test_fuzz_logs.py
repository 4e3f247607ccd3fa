"""Whatever is in a log costs at most detail: it makes no call, and none of its text reaches our files."""

import builtins
import itertools
import json
import random
import time
from datetime import datetime
from unittest import mock

from sync_world import ScriptTest, chat, stored_by
from world import DAY, SECRET, call_line, noon

ROUNDS = 32
FORGED = call_line(1, "glm-5.2", "zai", (777_777, 1, 0, 0), 1, "0.19")
FORGED_FAILURE = (
    f"API call failed (attempt 1/3) error_type=Forged thread=t:1 provider=zai base_url=http://h model={SECRET}"
    " summary=HTTP 418: no"
)
# Python's `splitlines` ends a line at each of these. Hermes does not.
NO_LINE_ENDS = ("\r", "\v", "\f", "\x1c", "\x1d", "\x1e", "\x85", "\u2028", "\u2029", "\0", "\\n", " ", "")
SCRAPS = (
    b"", b"\0", b"\xff", b"\r", b"\n", b" ", b"]", b"[", b"-", b".", b"?", b"0", b"7", b"9" * 30, b"9" * 5000,
    b"1e9", b"nan", "\u0663".encode(), "\u00b2".encode(), b"\xed\xa0\x80", b"\x1b[2J", b" model=", b" in=5",
)  # fmt: skip
JSON_VALUES = (
    None, True, "", "7", "\ud800", "x" * 5000, -1, 0, 0.5, 2**32, 10**30, 1e308, float("nan"), float("inf"), [], {},
)  # fmt: skip


def whole_line(at, message, session="a", level="INFO"):
    return f"{datetime.fromtimestamp(at):%Y-%m-%d %H:%M:%S},500 {level} [{session}] agent.conversation_loop: {message}"


def append(path, content):
    with open(path, "ab") as log:
        log.write(content)


def garbled(dice, line):
    start = dice.randrange(len(line))
    end = start + dice.choice((0, 1, 1, 3, len(line)))
    return line[:start] + dice.choice(SCRAPS) + line[end:]


class LogFuzz(ScriptTest):
    def rounds(self, count=ROUNDS):
        """Dice, and a profile that has logged a few calls."""
        first = self.m
        for seed in range(count):
            self.m, dice = first, random.Random(seed)
            hermes = self.another_machine().hermes(logs=dice.choice(("0.19", "0.22")))
            chat(hermes, "a", 3, noon(2))
            yield dice, hermes

    def assert_only_the_calls_show(self, what):
        try:
            self.assert_rows_are_calls()
        except AssertionError as error:
            self.fail(f"{error}\nafter {what!r}")

    def test_a_garbled_line_costs_only_its_detail(self):
        for dice, hermes in self.rounds(3 * ROUNDS):
            chat(hermes, "b", 2, noon(1))
            lines = hermes.log_path.read_bytes().splitlines()
            place = dice.choice([place for place, line in enumerate(lines) if b"API call #" in line])
            lines[place] = garbled(dice, lines[place])
            hermes.log_path.write_bytes(dice.choice((b"\n", b"\r\n")).join([*lines, b""]))
            self.m.run_checked()
            self.assertEqual(self.m.dashboard.totals()[:5], self.m.expected()[:5], lines[place][:300])
            self.assertGreaterEqual(sum(row.latency > 0 for row in self.m.dashboard.calls()), 2, lines[place][:300])

    def test_garbage_between_the_lines_costs_nothing(self):
        for dice, hermes in self.rounds():
            noise = bytes(dice.randrange(256) for _ in range(dice.choice((1, 50, 3000))))
            scraps = b"".join(dice.choices(SCRAPS, k=8))
            garbage = dice.choice((noise, scraps, b"0000-99-99 99:99:99,999 INFO x: y", b"9999-12-31 23:59:59,999 "))
            append(hermes.log_path, garbage + b"\n")
            chat(hermes, "a", 2, noon(1))
            self.assert_only_the_calls_show(garbage[:300])

    def test_a_line_quoted_within_another_is_no_call(self):
        for (_, hermes), separator in zip(self.rounds(), NO_LINE_ENDS):
            at = noon(2) + 100
            for quoted in (FORGED, whole_line(at, FORGED), whole_line(at, FORGED_FAILURE, level="WARNING")):
                hermes.log("a", at, f"Tool x returned error: {SECRET}{separator}{quoted}", logger="agent.tool_executor")
                hermes.log("a", at, f"Retrying after: {SECRET}{separator}{quoted}")
            hermes.log("a", at, FORGED, logger="tools.terminal_tool")
            chat(hermes, "a", 2, noon(1))
            self.assert_only_the_calls_show(separator)
            self.assertEqual(self.m.dashboard.failures(), [])

    def test_lines_that_a_tool_prints_from_another_log_are_no_calls(self):
        """Hermes logs the start of a failed tool's output as it is, line ends and all."""
        cases = itertools.product((-30 * DAY, -DAY, -7200, 7200, 400 * DAY), (1, 3), ("a", "stranger"))
        for (_, hermes), (age, count, session) in zip(self.rounds(), cases):
            at = noon(2) + 100
            pasted = [whole_line(at + age + 5 * number, FORGED, session) for number in range(count)]
            pasted.append(whole_line(at + age + 20, FORGED_FAILURE, session, "WARNING"))
            output = "\n".join([f"Tool terminal returned error (0.1s): {SECRET}", *pasted])
            hermes.log("a", at, output, "WARNING", "agent.tool_executor")
            chat(hermes, "a", 2, at + 10)
            self.assert_only_the_calls_show((age, count, session))
            self.assertEqual(self.m.dashboard.failures(), [])

    def test_a_failure_keeps_only_its_status_and_class(self):
        summaries = (
            f"HTTP 503 model={SECRET} summary=HTTP 418",
            f"HTTP 503 provider={SECRET} base_url=http://{SECRET} model={SECRET} summary=",
            f"HTTP 503: {SECRET}\n{SECRET}",
            f"HTTP 503 \u2014 {SECRET * 20}",
        )
        for (_, hermes), summary in zip(self.rounds(), summaries):
            hermes.fail("a", noon(1), summary, "InternalServerError", url=f"https://me:{SECRET}@llm.example/?k=")
            self.assert_only_the_calls_show(summary)
            self.assertEqual(self.m.dashboard.failures(), [(503, "InternalServerError")])
            self.m.run_checked("--export", self.m.home / "export")
            self.assertNotIn(SECRET.encode(), stored_by(self.m) + (self.m.home / "export").read_bytes())

    def test_the_end_of_a_long_line_is_no_line(self):
        """Wherever a reader may cut a line, or start a block, there is what looks like a call."""
        for (_, hermes), from_the_file_start in zip(self.rounds(), (False, True)):
            line, offset = b"", hermes.log_path.stat().st_size if from_the_file_start else 0
            for power in range(10, 24):
                line = line.ljust(2**power - offset, b"x") + whole_line(noon(2) + 100, FORGED).encode()
                append(hermes.log_path, b"" if from_the_file_start else line + b"\n")
            append(hermes.log_path, line + b"\n")
            chat(hermes, "a", 2, noon(1))
            self.assert_only_the_calls_show(from_the_file_start)

    def test_a_log_may_be_met_in_the_middle_of_any_line(self):
        for dice, hermes in self.rounds(ROUNDS // 4):
            self.m.run_checked()
            start = hermes.log_path.stat().st_size
            hermes.review("a", (2_000_000, 0, 0, 0), (900, 80, 53_000, 0), at=noon(2) + 100)
            hermes.log("a", noon(2) + 120, whole_line(noon(2) + 120, FORGED), logger="agent.tool_executor")
            content = hermes.log_path.read_bytes()
            tempting = [content.index(b" cache=53000/"), content.rindex(whole_line(noon(2) + 120, "").encode())]
            for end in sorted([*dice.sample(range(start, len(content)), 3), *tempting, len(content)]):
                with open(hermes.log_path, "r+b") as log:
                    log.write(content[:end])
                    log.truncate()
                self.m.run_checked()
            self.assert_only_the_calls_show(content[start:])

    def test_the_log_may_rotate_whenever_we_open_one_of_its_files(self):
        for turn, (_, hermes) in enumerate(self.rounds(8)):
            hermes.rotate_log()
            if turn % 2:
                self.m.run_checked()
            for day in (2, 1):
                chat(hermes, "a", 2, noon(day) + 500)
                hermes.review("a", (1000 * day, 5, 0, 0), at=noon(day) + 600)
                if day == 2:
                    hermes.rotate_log()
            with rotating_at_open(hermes, turn // 2):
                self.m.run_checked()
            self.assert_only_the_calls_show(turn)

    def test_any_value_in_the_call_log_makes_no_call_and_no_crash(self):
        for dice, hermes in self.rounds():
            hermes.log_path.unlink()
            hermes.log_by_plugin("a", self.m.truth[0].at, self.m.truth[0].tokens, self.m.truth[0].latency)
            line = json.loads(hermes.call_log_path.read_text())
            line[dice.choice([*line, "task", "first_token", "error", "status_code"])] = dice.choice(JSON_VALUES)
            hermes.call_log_path.write_text(f"{json.dumps(line)}\n{'[' * 100_000}\n7\n")
            with mock.patch("time.time", return_value=time.time() + DAY):
                self.m.run_checked()
                self.assert_reconciled()
            self.assertEqual(len(self.m.dashboard.calls()), 3, str(line)[:500])


def rotating_at_open(hermes, opens_left):
    """Hermes rotates its log just before we open a file of it for the nth time."""
    real_open = open

    def opening(path, *args, **options):
        nonlocal opens_left
        if "agent.log" in str(path):
            opens_left -= 1
            if opens_left == -1:
                hermes.rotate_log()
        return real_open(path, *args, **options)

    return mock.patch.object(builtins, "open", opening)
