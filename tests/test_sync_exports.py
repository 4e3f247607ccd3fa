"""Hermes on other machines, through --export and --import."""

import json
import subprocess
import sys
from unittest import mock

from world import PROJECT, SECRET, ScriptTest, noon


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
        vps.hermes("机器人").call("会话", 3, model="模型")
        for encoding in ("utf-16", "utf-8-sig"):
            (m.home / "saved").write_bytes(self.export_of(vps).replace("\n", "\r\n").encode(encoding))
            m.sync_checked("--import", m.home / "saved")

    def test_a_wrong_export_is_refused_by_name(self):
        m, vps, path = self.m, self.m.server(), self.m.home / "wrong.export"
        vps.hermes().call("a", shown=False)
        good = self.export_of(vps)
        for content, reason in (
            ("", "empty"),
            ('{"jobs": []}', "not an export"),
            (good.replace("1001", "1002"), "damaged"),
            (good.replace('"version": 1', '"version": 2'), "newer"),
            (good[:-9], "cut off"),
        ):
            path.write_text(content)
            self.assertRegex(m.json_checked("--import", path, code=11)["error"], f"wrong.export: .*{reason}")
        path.write_text(good)
        with mock.patch("hermes_usage_sync.LARGEST_EXPORT", 100):
            self.assertIn("it is over", m.perform_checked("--import", path).document["error"])
        m.assert_agrees()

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
        for wsl in (False, True):
            other = m.server(str(wsl))
            other.hermes().call(str(wsl), 2, url="http://127.0.0.1:15721/v1", shown=not wsl)
            path.write_text(json.dumps({**json.loads(self.export_of(other)), "wsl": wsl}))
            m.sync_checked("--import", path)
