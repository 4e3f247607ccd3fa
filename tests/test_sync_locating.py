"""Finding Hermes, CC Switch and the ledger, and refusing the wrong files."""

import json
import shutil

from sync_world import ScriptTest
from world import Dashboard, Hermes, used


class Locating(ScriptTest):
    def test_finds_moved_databases(self):
        m = self.m
        m.root = m.home / "数据 #1 50%" / "agent"
        m.hermes().call("a", 2)
        m.hermes("work").call("b", 3)
        m.dashboard = Dashboard(m.home / "云 drive" / "cc-switch.db")
        m.tauri.mkdir(parents=True)
        (m.tauri / "app_paths.json").write_text(
            json.dumps({"app_config_dir_override": "~/云 drive"}, ensure_ascii=False), "utf-8"
        )
        m.sync_checked(HERMES_HOME=str(m.root / "profiles/work"))
        m.hermes().call("a")
        (m.home / ".cc-switch/settings.json").write_text(json.dumps({"hermesConfigDir": str(m.root)}), "utf-8-sig")
        m.sync_checked()
        m.run_checked("--check", PYTHONIOENCODING="cp1252")

    def test_runs_inside_a_profiles_cron_job(self):
        m = self.m
        m.hermes().call("a", 2)
        m.hermes("work").call("b", 3)
        fake = m.root / "profiles/work/home"
        fake.mkdir()
        m.sync_checked(HERMES_HOME=str(fake.parent), HOME=str(fake), HERMES_REAL_HOME=str(m.home))
        m.sync_checked()

    def test_missing_and_wrong_files_have_their_exit_codes(self):
        m = self.m
        assert m.json_checked(code=10)["code"] == 10
        m.hermes().call("a")
        m.run_checked("--cc-switch-db", m.home / "absent.db", code=20)
        assert not (m.home / "absent.db").exists()
        m.run_checked("--cc-switch-db", m.hermes().path, code=21)
        m.run_checked("--hermes-db", m.dashboard.path, code=11)
        (m.home / "text.db").write_text("not a database " * 100)
        m.run_checked("--cc-switch-db", m.home / "text.db", code=21)
        m.sync_checked()

    def test_another_database_is_never_taken_for_the_ledger_or_overwritten(self):
        m, h = self.m, self.m.hermes(journal="DELETE")
        h.call("a")
        before = h.fingerprint(), m.dashboard.fingerprint()
        for path in (h.path, m.dashboard.path):
            m.run_checked("--state-db", path, code=42)
            m.run_checked("--export", path, code=2)
        self.assertEqual((h.fingerprint(), m.dashboard.fingerprint()), before)

    def test_a_database_inside_wsl_is_refused(self):
        self.m.hermes().call("a")
        for path in (r"\\wsl$\Ubuntu\home\me\.hermes\state.db", r"\\WSL.localhost\Ubuntu\state.db"):
            self.assertIn("--remote", self.m.json_checked("--hermes-db", path, code=11)["error"])
        self.m.sync_checked(code=11, HERMES_HOME=r"\\wsl$\Ubuntu\home\me\.hermes")

    def test_the_chinese_desktop_edition_is_found(self):
        home = self.m.tauri.with_name("cn.org.hermesagent.desktop") / "runtime/hermes-home"
        Hermes(home / "state.db", self.m.truth).call("a", 3)
        Hermes(home / "profiles/work/state.db", self.m.truth).call("b", 2)
        self.m.sync_checked()

    def test_a_hermes_that_was_once_found_is_read_until_it_is_gone(self):
        m = self.m
        used(m)
        moved = Hermes(m.home / "data/state.db", m.truth, logs="0.22")
        moved.call("a", 2)
        m.sync_checked(HERMES_HOME=str(moved.home))
        moved.call("a", 5)
        self.assert_rows_are_calls()
        shutil.rmtree(moved.home)
        m.sync_checked()
        self.assertEqual(m.json_checked("--check")["hermesDb"], [str(m.hermes().path)])

    def test_a_hermes_that_was_away_for_a_sync_is_read_when_it_is_back(self):
        m = self.m
        used(m)
        moved = Hermes(m.home / "data/state.db", m.truth)
        moved.call("a", 2)
        m.sync_checked(HERMES_HOME=str(moved.home))
        moved.home.rename(m.home / "unplugged")
        m.sync_checked()
        (m.home / "unplugged").rename(moved.home)
        moved.call("a", 5)
        m.sync_checked()
