"""The plugin's hooks, and the lines that they write."""

import json
import os
import subprocess
import sys
from unittest import mock

from plugin_world import PluginTest, plugin
from world import PROJECT, SECRET

WRITER = """
import sys, threading
sys.path.insert(0, sys.argv[1])
from plugin_world import plugin
log = plugin("plugin.call_log")
log.LARGEST, log.KEPT_LINES = 20_000, 10**6  # rewritten again and again, with nothing to drop
def write(thread):
    for number in range(100):
        log.append(sys.argv[2], plugin("plugin.attempts").Attempt(time=2e9, session=f"{sys.argv[3]}-{thread}-{number}"))
threads = [threading.Thread(target=write, args=[thread]) for thread in range(10)]
[thread.start() for thread in threads]
[thread.join() for thread in threads]
"""


class CallLog(PluginTest):
    def setUp(self):
        super().setUp()
        self.log = plugin("plugin.call_log")
        self.path = self.m.root / "plugin-data/hermes-cost/calls.jsonl"

    def lines(self):
        return [json.loads(line) for line in self.path.read_text().splitlines()]

    def sessions(self):
        path = self.home / "plugin-data/hermes-cost/calls.jsonl"
        attempts = map(plugin("plugin.attempts").attempt_on, path.read_bytes().splitlines())
        return [attempt.session for attempt in attempts if attempt]

    def test_each_hook_writes_one_line_and_no_content(self):
        private = {"base_url": f"https://x.example/{SECRET}", "request": {"key": SECRET}, "assistant_message": SECRET}
        self.fire("post_api_request", "s", ended_at=1.8e9, response_model="glm-5.2-0101", **private)
        error = {"type": "RateLimitError", "message": SECRET}
        self.fire("api_request_error", "s", None, error=error, status_code=429, retry_count=0, reason=SECRET, **private)
        self.fire(
            "post_auxiliary_call",
            "s",
            None,
            aux_task="vision",
            retry_count=2,
            streaming=False,
            error=SECRET,
            error_type="Timeout",
        )
        answered, failed, auxiliary = self.lines()
        self.assertEqual(answered, {
            "v": 1, "time": 1.8e9, "session": "s", "provider": "zai", "model": "glm-5.2", "duration": 1.5,
            "response_model": "glm-5.2-0101", "status": "ok", "input_tokens": 1001, "output_tokens": 103,
            "cache_read_tokens": 5007, "cache_write_tokens": 53, "reasoning_tokens": 20,
        })  # fmt: skip
        self.assertEqual(
            [failed[key] for key in ("status", "error", "status_code", "retry_count")],
            ["error", "RateLimitError", 429, 0],
        )
        self.assertEqual(
            [auxiliary[key] for key in ("task", "status", "error", "streaming")], ["vision", "error", "Timeout", False]
        )
        self.assertNotIn(SECRET, self.path.read_text())

    def test_the_first_token_is_in_seconds_from_the_start_where_hermes_gives_it(self):
        for first_chunk_at in (1.8e9 + 0.25, None, 1.8e9 - 1):
            self.fire("post_api_request", "s", started_at=1.8e9, first_chunk_at=first_chunk_at)
        self.assertEqual([line.get("first_token") for line in self.lines()], [0.25, None, None])

    def test_a_strange_payload_raises_nothing_and_leaks_nothing(self):
        fields = (
            "session_id",
            "model",
            "usage",
            "error",
            "error_type",
            "api_duration",
            "started_at",
            "first_chunk_at",
            "ended_at",
            "aux_task",
            "retry_count",
        )
        values = (
            None,
            float("nan"),
            -1,
            10**400,
            b"\xff",
            "\ud800\n",
            [SECRET],
            {"input_tokens": "x"},
            object(),
            f"https://{SECRET}",
            ValueError(SECRET),
            "x" * 10**6,
        )
        for hook in ("post_api_request", "api_request_error", "post_auxiliary_call"):
            for value in values:
                self.assertIsNone(self.context.hooks[hook](**dict.fromkeys(fields, value)))
        self.assertEqual((len(self.lines()), len(self.sessions())), (36, 36))
        self.assertNotIn(SECRET, self.path.read_text())
        self.assertLess(self.path.stat().st_size, 10_000)
        self.assertIn("Auxiliary calls cost", self.ask("/aux all models"))

    def test_a_full_disk_raises_nothing_and_spoils_nothing(self):
        self.fire("post_api_request", "before")
        with mock.patch("os.open", side_effect=OSError(28, "No space left on device")):
            self.fire("post_api_request", "lost")
        with mock.patch.object(self.log, "LARGEST", 1), mock.patch("os.replace", side_effect=OSError(28, "No space")):
            self.fire("post_api_request", "not trimmed")
        self.assertEqual(self.sessions(), ["before", "not trimmed"])
        self.assertEqual(sorted(os.listdir(self.path.parent)), ["calls.jsonl", "calls.jsonl.lock"])

    def test_a_torn_line_and_one_of_a_newer_format_are_skipped(self):
        self.fire("post_api_request", "first")
        with open(self.path, "ab") as file:
            file.write(b'{"v":2,"time":1800000000,"session":"newer"}\n\xff\n[]\n{"v":1,"time":18')
        self.fire("post_api_request", "second")
        self.assertEqual(self.sessions(), ["first", "second"])

    def test_past_2_mb_the_newest_5000_lines_stay(self):
        self.fire("post_api_request", "old")
        line = self.path.read_bytes()
        self.path.write_bytes(line * (2_000_000 // len(line) - 1))
        self.fire("post_api_request", "new")
        self.assertGreater(len(self.lines()), 5000)
        self.fire("post_api_request", "end")
        self.assertEqual(self.sessions(), ["old"] * 4998 + ["new", "end"])

    def test_long_lines_do_not_make_every_call_rewrite_the_log(self):
        names = dict.fromkeys(("model", "provider", "response_model"), "x" * 200)
        self.fire("post_api_request", "s", **names)
        self.path.write_bytes(self.path.read_bytes() * 6000)
        for _ in range(3):
            self.fire("post_api_request", "s", **names)
        self.assertEqual(len(self.lines()), 5002)

    def test_ten_threads_in_each_of_two_processes_lose_no_line(self):
        command = [sys.executable, "-c", WRITER, str(PROJECT / "tests"), str(self.home)]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        for writer in [subprocess.Popen([*command, name], **pipes) for name in "ab"]:
            self.assertFalse(writer.communicate(timeout=100)[1].decode()[-600:])
        self.assertEqual((len(self.lines()), len(set(self.sessions()))), (2000, 2000))

    def test_a_process_that_hangs_with_the_lock_neither_hangs_hermes_nor_has_the_log_rewritten(self):
        self.fire("post_api_request", "first")
        self.in_terminal("first")
        with open(f"{self.path}.lock", "rb+") as other, mock.patch.object(self.log, "LOCK_WAIT", 0.01):
            self.log.set_lock(other.fileno(), True)
            with mock.patch.object(self.log, "LARGEST", 1), mock.patch.object(self.log, "KEPT_LINES", 1):
                self.fire("post_api_request", "second")
            self.assertIn("Another Hermes process holds it", self.ask("/aux clear"))
            self.assertEqual(self.sessions(), ["first", "second"])

    def test_each_profile_of_one_process_has_its_own_log(self):
        self.fire("post_api_request", "here")
        self.home = self.m.root / "profiles/work"
        self.fire("post_api_request", "there")
        self.assertEqual((self.sessions(), [line["session"] for line in self.lines()]), (["there"], ["here"]))
