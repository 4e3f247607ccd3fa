"""Reading agent.log: its clock, its rotation, and the free text in it."""

import os
import shutil
import time
import tracemalloc

from sync_world import ScriptTest, chat, stored_by
from world import DAY, SECRET, call_line, noon

FORGED = call_line(9, "glm-5.2", "zai", (10**6, 1, 0, 0), 1, "0.22")


class Log(ScriptTest):
    def setUp(self):
        super().setUp()
        self.h = self.m.hermes(logs="0.22")

    def append(self, content):
        with open(self.h.log_path, "ab") as log:
            log.write(content)

    def test_its_clock_may_be_in_any_zone(self):
        for day, hours in enumerate((8, -5.5, 5.75, -12, 14), 2):
            h = self.m.hermes(f"zone{day}", logs="0.19", hours_off=hours)
            chat(h, f"s{day}", 3, noon(day))
            h.review(f"s{day}", (9, 9, 0, 0), at=noon(day) + 99)
            chat(h, f"s{day}", 2, time.time() - 99 * day)
        self.assert_rows_are_calls()

    def test_its_clock_may_change_zone(self):
        for day, hours in ((9, 0), (8, 1), (7, 0), (6, 8)):
            self.h.hours_off = hours
            chat(self.h, f"s{day}", 3, noon(day))
            chat(self.h, "long", 2, noon(day) + 200)
            if day < 8:
                self.assert_rows_are_calls()

    def test_the_older_files_are_read(self):
        for day in (9, 8, 7, 6):
            self.h.rotate_log()
            chat(self.h, "a", 2, noon(day))
        self.assert_rows_are_calls()

    def test_it_rotates_between_syncs(self):
        for day, rotations in ((9, 0), (8, 1), (7, 2), (6, 3), (5, 1)):
            chat(self.h, "a", 2, noon(day))
            self.h.fail("a", noon(day) + 99)
            for _ in range(rotations):
                self.h.rotate_log()
            chat(self.h, "a", 3, noon(day) + 200)
            self.assert_rows_are_calls()
        self.assertEqual(len(self.m.dashboard.failures()), 5)

    def test_it_is_emptied_deleted_or_put_back(self):
        h = self.h
        chat(h, "a", 3, noon(9))
        h.fail("a", noon(9) + 99)
        h.review("a", (9, 9, 0, 0), at=noon(9) + 200)
        first = h.log_path.read_bytes()
        changes = (lambda: os.truncate(h.log_path, 0), lambda: shutil.rmtree(h.log_path.parent))
        for day, change in zip((8, 7, 6), (*changes, lambda: h.log_path.write_bytes(first))):
            self.assert_rows_are_calls()
            change()
            chat(h, "a", 12 - day, noon(day))
        self.assert_rows_are_calls()
        self.assertEqual(len(self.m.dashboard.failures()), 1)

    def test_a_log_that_cannot_be_read_costs_only_detail(self):
        self.h.log_path.mkdir(parents=True)
        chat(self.m.hermes(), "a", 3, noon(2))
        self.m.sync_checked()

    def test_lines_may_end_in_crlf_and_names_may_be_odd(self):
        chat(self.h, "会话 [1] x", 3, noon(2), model="模型")
        self.h.fail("会话 [1] x", noon(2) + 99, model="模型")
        self.h.log_path.write_bytes(b"\r\n".join(self.h.log_path.read_bytes().splitlines()) + b"\r\n")
        self.assert_rows_are_calls()
        self.assertEqual(self.m.dashboard.requests_by("model"), {"模型": 4})

    def test_the_oldest_versions_logger_is_read(self):
        chat(self.h, "a", 3, noon(2))
        self.h.log_path.write_bytes(self.h.log_path.read_bytes().replace(b"agent.conversation_loop", b"run_agent"))
        self.assert_rows_are_calls()

    def test_a_line_that_is_half_written_is_read_when_it_is_whole(self):
        chat(self.h, "a", 2, noon(2))
        self.h.review("a", (1000, 50, 9000, 0), at=noon(2) + 99)
        content = self.h.log_path.read_bytes()
        cut = content.rindex(b" cache=")
        self.h.log_path.write_bytes(content[:cut])
        self.assertEqual(self.m.json_checked()["inserted"], 2)
        self.append(content[cut:])
        self.assert_rows_are_calls()

    def test_an_idle_sync_reads_only_the_new_bytes(self):
        h = self.h
        chat(h, "a", 40, noon(2))
        h.log("a", noon(2) + 900, "x" * 500)
        for number in range(200):
            h.log("a", noon(2) + 901 + number, "other text " * 9)
        self.m.run_checked()
        stamp = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(noon(2) + 900))
        hidden = f"\n{stamp},000 INFO [a] agent.conversation_loop: {FORGED}\n".ljust(500)
        with open(h.log_path, "r+b") as log:  # only a reader of old bytes can tell
            log.seek(log.read().index(b"x" * 500))
            log.write(hidden.encode())
        chat(h, "a", 2, noon(1))
        self.assert_rows_are_calls()

    def test_text_that_looks_like_a_call_is_none(self):
        h, at = self.h, noon(2) + 99
        chat(h, "a", 3, noon(2))
        frame = "{},000 INFO [a] agent.conversation_loop: " + FORGED
        here, pasted, future = (
            frame.format(time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(moment)))
            for moment in (at, at - 9 * DAY, at + 9 * DAY)
        )
        for text in (
            FORGED,
            here,
            f"\r{here}",
            f"\x0b{here}",
            f"\u2028{here}",
            f"\n {here}",
            f"\n{pasted}",
            f"\n{future}",
        ):
            h.log("a", at, f"Tool terminal returned error: {text}", "WARNING", "agent.tool_executor")
        h.log("a", at, f"x] agent.conversation_loop: {FORGED}", logger="agent.turn_context")
        h.log("a", at, FORGED, logger="tools.web")
        h.log("a", at, f"Retrying: {FORGED}")
        chat(h, "a", 3, at + 9)
        self.assert_rows_are_calls()

    def test_a_line_with_impossible_or_no_counts_is_no_call(self):
        chat(self.h, "a", 2, noon(2))
        for wrong, right in (
            ("in=? out=? total=?", "in=1000000 out=1 total=1000001"),
            ("in=" + "9" * 5000, "in=1000000"),
            ("in=-1000000", "in=1000000"),
            ("out=١", "out=1"),
            ("total=5", "total=1000001"),
            ("latency=1.0s cache=2000000/1000000 (200%)", "latency=1.0s"),
            ("latency=1.0s write=2000000", "latency=1.0s"),
            ("latency=nans", "latency=1.0s"),
        ):
            self.h.log("a", noon(2) + 99, FORGED.replace(right, wrong))
        self.append(f"2026-13-45 99:00:00,000 INFO [a] agent.conversation_loop: {FORGED}\n".encode())
        chat(self.h, "a", 2, noon(1))
        self.assert_rows_are_calls()

    def test_prose_in_a_failures_fields_is_not_kept(self):
        chat(self.h, "a", 2, noon(2))
        self.h.fail("a", noon(2) + 99, error=f"so I told him {SECRET}")
        self.h.fail("a", noon(2) + 100, url=f"https://user:{SECRET}@relay.example/v1?key={SECRET}")
        self.h.fail("a", noon(2) + 101, f"HTTP 400 provider={SECRET} base_url=x model={SECRET} summary=")
        self.h.log_by_plugin("a", noon(2) + 109, None, status="error", error=f"so I told him {SECRET}")
        self.assert_rows_are_calls()
        self.assertNotIn(SECRET, self.m.run_checked("--export", "-").stdout)
        self.assertNotIn(b"told him", stored_by(self.m))

    def test_a_line_of_any_length_takes_little_memory(self):
        chat(self.h, "a", 2, noon(2))
        os.truncate(self.h.log_path, 40 * 2**20)
        self.append(b"\xff\r\n")
        chat(self.h, "a", 2, noon(1))
        tracemalloc.start()
        self.addCleanup(tracemalloc.stop)
        self.m.run_checked()
        self.assertLess(tracemalloc.get_traced_memory()[1], 20 * 2**20)
        self.m.assert_agrees()
        self.assertEqual([call.latency for call in self.m.dashboard.calls()[2:]], [c.latency for c in self.m.truth[2:]])
