"""Hermes on other machines, through --export and --import."""

import os
import re
import shutil
import subprocess
import sys
import time
import tracemalloc
from unittest import mock

from sync_world import ScriptTest, in_ledger
from world import PROJECT, SECRET, noon


class Exports(ScriptTest):
    def test_an_export_imports_once(self):
        m = self.m
        vps, first, second = m.server(), m.home / "first.export", m.home / "second.export"
        h = vps.hermes("bots")
        for days, calls in ((9, 4), (5, 1), (2, 6)):
            h.call("chat", calls, at=noon(days))
        h.call("local-relay", 2, url=f"http://127.0.0.1:8000/{SECRET}")
        vps.run_checked("--export", first)
        assert SECRET.encode() not in first.read_bytes() and not vps.ledger.exists()
        m.sync_checked("--import", first)
        h.call("chat", 3)
        vps.run_checked("--export", second)
        for export in (second, second, first):
            m.sync_checked("--import", export)
        h.call("chat", 1)
        m.hermes().call("here", 2)
        vps.run_checked("--export", second)
        m.sync_checked("--import", second)
        m.sync_checked()

    def test_a_cut_off_export_is_refused(self):
        m = self.m
        vps, export = m.server(), m.home / "vps.export"
        for session in range(20):
            vps.hermes().call(f"s{session}", shown=False)
        vps.run_checked("--export", export)
        export.write_bytes(export.read_bytes()[: export.stat().st_size // 2])
        m.hermes().call("here", 2)
        m.sync_checked("--import", export, code=11)

    def export_of(self, machine):
        return machine.run_checked("--export", "-").stdout

    def test_an_export_survives_powershell(self):
        m, vps = self.m, self.m.server()
        for encoding in ("utf-16", "utf-8-sig"):
            vps.hermes("机器人").call("会话", 3, model="模型")
            (m.home / "saved").write_bytes(self.export_of(vps).replace("\n", "\r\n").encode(encoding))
            m.sync_checked("--import", m.home / "saved")

    def test_a_wrong_export_is_refused_by_name(self):
        m, vps, path = self.m, self.m.server(), self.m.home / "wrong.export"
        for session in "abc":
            vps.hermes().call(session, shown=False)
        good = self.export_of(vps)
        lines = good.splitlines(keepends=True)
        for content, reason in (
            ("", "empty"),
            ('{"jobs": []}', "not an export"),
            (good.replace("1001", "1002"), "damaged"),
            (re.sub(r'"version": ?2', '"version": 3', good), "newer"),
            (good[:-9], "cut off"),
            ("".join(lines[:-1]), "cut off"),
            ("".join(lines[:-2] + lines[-1:]), "damaged"),
            (lines[0] + "[" * 100_000 + "\n" + lines[-1], "damaged"),
        ):
            with self.subTest(content[-60:]):
                path.write_text(content)
                self.assertRegex(m.json_checked("--import", path, code=11)["error"], f"wrong.export.*{reason}")
        m.hermes()
        m.sync_checked()

    def test_an_export_past_the_limit_is_refused_unread(self):
        vps, path = self.m.server(), self.m.home / "huge.export"
        vps.hermes().call("a")
        vps.export_as("vps", path)
        os.truncate(path, 2**20 + 1)
        with mock.patch("hermes_usage_sync.LARGEST_EXPORT", 2**20):
            self.assertRegex(self.m.json_checked("--import", path, code=11)["error"], "over 1 MiB.*--hermes-db")

    def test_importing_our_own_export_adds_nothing(self):
        m, h = self.m, self.m.hermes()
        for _ in range(2):
            h.call("a", 3)
            m.run_checked("--export", m.home / "own")
            m.sync_checked("--import", m.home / "own")
        self.assertEqual(m.json_checked("--report")["differences"], {})

    def test_a_folder_and_standard_input(self):
        m, folder = self.m, self.m.home / "drop"
        folder.mkdir()
        m.run_checked("--import", folder, code=10)
        (folder / "desktop.ini").write_text("[.ShellClassInfo]")
        for name in ("one", "two"):
            other = m.server(name)
            other.hermes().call(name, 2)
            other.run_checked("--export", folder / name)
        m.sync_checked("--import", folder)
        other.hermes().call("two")
        command = [sys.executable, PROJECT / "hermes_usage_sync.py", "--import", "-"]
        subprocess.run(command, input=self.export_of(other), text=True, env=m.env, check=True, capture_output=True)
        m.assert_agrees()

    def test_another_machines_loopback_is_not_our_proxy_except_under_wsl(self):
        m, path = self.m, self.m.home / "export"
        for wsl in (False, True) if sys.platform == "linux" else (False,):
            other = m.server(str(wsl))
            other.hermes().call(str(wsl), 2, url="http://127.0.0.1:15721/v1", shown=not wsl)
            release = "5.15.0-microsoft-standard-WSL2" if wsl else "6.1.0"
            with mock.patch("platform.release", return_value=release):
                other.export_as(str(wsl), path)
            m.sync_checked("--import", path)

    def test_a_huge_counter_takes_little_memory(self):
        m, vps = self.m, self.m.server()
        vps.hermes(shape="usage-only").call("busy", 2, at=noon(9), every=86400)
        vps.hermes().sql("UPDATE session_model_usage SET api_call_count = 1000000")
        export = vps.export_as("vps", m.home / "export")
        tracemalloc.start()
        self.addCleanup(tracemalloc.stop)
        m.run_checked("--book", "--import", export)
        self.assertLess(tracemalloc.get_traced_memory()[1], 64 * 2**20)
        self.assertEqual(in_ledger(m, "SELECT SUM(calls) FROM entries"), [(1_000_000,)])


class Exporting(ScriptTest):
    def test_an_export_that_fails_leaves_the_last_one(self):
        m, export = self.m, self.m.home / "drop/export"
        export.parent.mkdir()
        export.write_text("the last one")
        m.run_checked("--export", export, code=10)
        m.run_checked("--export", export, "--hermes-db", m.home / "typo.db", code=10)
        m.hermes().call("a")
        m.run_checked("--export", export, "--dry-run")
        with mock.patch("os.replace", side_effect=OSError(28, "No space left on device")):
            self.assertIn("No space", m.json_checked("--export", export, code=30)["error"])
        m.hermes().path.write_bytes(b"garbage " * 1000)
        m.run_checked("--export", export, code=11)
        self.assertEqual([path.read_text() for path in export.parent.iterdir()], ["the last one"])

    def test_a_place_that_cannot_be_written_is_named(self):
        m = self.m
        m.hermes().call("a")
        (m.home / "a file").write_text("")
        self.assertIn("a file", m.json_checked("--export", m.home / "a file/export", code=30)["error"])

    def test_a_broken_profile_is_named_at_both_ends_and_the_rest_arrives(self):
        m, vps, export = self.m, self.m.server(), self.m.home / "export"
        vps.hermes().call("a", 3)
        vps.hermes("broken").path.write_bytes(b"garbage " * 1000)
        vps.hermes("zoo").call("b", 2)
        self.assertIn("broken", vps.json_checked("--export", export, code=11)["error"])
        self.assertIn("broken", m.json_checked("--import", export, code=11)["error"])
        m.assert_agrees()

    def test_a_closed_pipe_ends_it_quietly(self):
        for number in range(9):
            self.m.hermes().call(f"{number}" * 20_000)
        with self.m.start("--export", "-") as process:
            process.stdout.close()
            self.assertEqual((process.stderr.read(), process.wait()), ("", 0))


class Identity(ScriptTest):
    """Which machine an export is from, and whether it is its latest word."""

    def sync_from(self, machine, host, at=None):
        self.m.sync_checked("--import", machine.export_as(host, self.m.home / "export", at))

    def labels(self):
        return sorted(
            {label for (label,) in in_ledger(self.m, "SELECT profile FROM files, entries WHERE files.id = file")}
        )

    def test_a_server_with_our_paths_is_not_us(self):
        m, h = self.m, self.m.hermes()
        h.call("chat", 5, at=noon(9), every=60)
        m.sync_checked()
        here = there = h.backup()
        for day in (8, 7):
            h.restore(there)
            h.call("chat", 4, at=noon(day), every=60)
            there, export = h.backup(), m.export_as("vps", m.home / "export")
            h.restore(here)
            m.sync_checked("--import", export)
        h.call("chat", 2)
        m.sync_checked()
        self.assertEqual(self.labels(), ["default", "vps/default"])

    def test_a_server_that_is_restored_counts_its_new_calls(self):
        vps = self.m.server()
        h = vps.hermes()
        h.call("chat", 5, at=noon(9), every=60)
        saved = h.backup()
        h.call("chat", 9, at=noon(8), every=60)
        self.sync_from(vps, "vps", noon(7))
        old = shutil.copy(self.m.home / "export", self.m.home / "old")
        h.restore(saved)
        self.sync_from(vps, "vps", noon(6))
        for day in (5, 4):
            h.call("chat", 2, at=noon(day), every=60)
            self.sync_from(vps, "vps", noon(day) + 999)
            self.m.sync_checked("--import", old)

    def test_an_older_export_is_no_restore(self):
        m, vps, folder = self.m, self.m.server(), self.m.home / "drop"
        folder.mkdir()
        for day in (9, 8, 7):
            vps.hermes().call("chat", 3, at=noon(day), every=60)
            vps.export_as("vps", folder / str(day), noon(day) + 999)
        m.sync_checked("--import", folder)
        m.sync_checked("--import", folder / "9")
        vps.hermes().call("chat", 2, at=noon(2))
        self.sync_from(vps, "vps")

    def test_an_export_from_a_clock_that_was_ahead_hides_no_later_one(self):
        vps = self.m.server()
        for day, at in ((9, time.time() + 900 * 86400), (8, None), (7, None)):
            vps.hermes().call("chat", 3, at=noon(day))
            self.sync_from(vps, "vps", at)

    def test_a_container_keeps_its_label_through_new_host_names(self):
        box = self.m.server()
        for day in range(14, 2, -1):
            for profile in ("default", "bots"):
                box.hermes(profile).call(f"{profile} {day}", at=noon(day))
            self.sync_from(box, f"{day:012x}", noon(day) + 99)
        self.assertEqual(self.labels(), ["00000000000e/bots", "00000000000e/default"])
        self.assertEqual(len(self.m.json_checked("--check", code=42)["sources"]), 2)

    def test_a_folder_keeps_the_exports_of_earlier_host_names(self):
        m, box, folder = self.m, self.m.server(), self.m.home / "shared"
        folder.mkdir()
        for number in range(3):
            box.hermes().call("chat", 2, at=noon(5 - number))
            box.export_as(f"box{number}", folder / str(number))
            m.sync_checked("--import", folder)
        m.sync_checked("--import", folder)
        self.assertEqual(self.sources(), ["box0/default"])

    def test_a_clone_is_a_machine_of_its_own_once_the_first_exports_again(self):
        vps = self.m.server()
        h = vps.hermes()
        h.call("chat", 3, at=noon(9))
        self.sync_from(vps, "first", noon(9) + 99)
        states = {"first": h.backup(), "clone": h.backup()}
        for day, host in ((8, "clone"), (7, "first"), (6, "clone"), (5, "first")):
            h.restore(states[host])
            h.call("chat", day, at=noon(day))
            states[host] = h.backup()
            self.sync_from(vps, host, noon(day) + 99)
        self.assertEqual(self.labels(), ["clone/default", "first/default"])

    def test_a_host_that_lacks_a_session_of_another_does_not_take_its_place(self):
        vps = self.m.server()
        for session in ("shared", "own"):
            vps.hermes().call(session, at=noon(9))
        self.sync_from(vps, "first")
        vps.hermes().delete("own")
        vps.hermes().call("other", at=noon(8))
        self.sync_from(vps, "second")
        self.assertEqual(self.labels(), ["first/default", "second/default"])

    def sources(self):
        return sorted(source["profile"] for source in self.m.json_checked("--check")["sources"])

    def test_a_profile_that_is_deleted_or_renamed_there_is_no_source_any_more(self):
        vps = self.m.server()
        for profile in ("default", "deleted", "old", "broken"):
            vps.hermes(profile).call(profile, at=noon(9))
        self.sync_from(vps, "vps")
        shutil.rmtree(vps.root / "profiles/deleted")
        (vps.root / "profiles/old").rename(vps.root / "profiles/new")
        vps.hermes("new").call("old", 2, at=noon(8))
        vps.hermes("broken").path.write_bytes(b"garbage " * 1000)
        self.m.sync_checked("--import", vps.export_as("vps", self.m.home / "export"), code=11)
        self.assertEqual(self.sources(), ["vps/broken", "vps/default", "vps/new"])
        self.assertNotIn("copies", self.assert_reconciled()["differences"])

    def test_an_export_of_one_profile_or_of_another_user_leaves_the_other_sources(self):
        m, users = self.m, [self.m.server("ann"), self.m.server("bob")]
        for user in users:
            user.hermes().call(user.home.name, at=noon(9))
            user.hermes(user.home.name).call(f"{user.home.name} at work", at=noon(9))
            self.sync_from(user, "vps")
        with mock.patch("platform.node", lambda: "vps"):
            users[0].perform("--export", m.home / "export", "--hermes-db", users[0].hermes().path)
        m.sync_checked("--import", m.home / "export")
        self.assertEqual(self.sources(), ["vps/ann", "vps/bob", "vps/default", "vps/default"])
