"""Hermes on other machines, through --remote. The remote is another Python on this one, with another home."""

import re
import shutil
import sys
import time
from pathlib import Path

from sync_world import ScriptTest, chat, clock_at
from world import DAY, noon

PYTHON = f'"{Path(sys.executable).as_posix()}"'
HOP = """
import subprocess, sys
print({greeting!a}, flush=True)
python = [sys.executable, *sys.argv[1:]]
if {host!a}:
    python[1:2] = "-c", "import platform, sys; platform.node = lambda: {host!a}; exec(sys.stdin.buffer.read())"
done = subprocess.run(python, env={env!a}, cwd={home!a}, stdout=subprocess.PIPE)
open({answer!a}, "wb").write(done.stdout)
sys.stdout.buffer.write(done.stdout[: {length}])
sys.exit(done.returncode)
"""
MEET = """
import os, sys, time
open(os.path.join({folder!a}, sys.argv[1]), "w").close()
while len(os.listdir({folder!a})) < 3:
    time.sleep(0.01)
sys.exit(int(sys.argv[1]))
"""


class Remotes(ScriptTest):
    def setUp(self):
        super().setUp()
        self.vps, self.answer = self.m.server(), self.m.home / "answer"

    def remote(self, greeting="", length=None, host=""):
        hop, where = self.m.home / "hop.py", {"env": self.vps.env, "home": str(self.vps.home)}
        hop.write_text(HOP.format(greeting=greeting, answer=str(self.answer), length=length, host=host, **where))
        return "--remote", f'{PYTHON} "{hop.as_posix()}"'

    def test_a_remote_needs_nothing_installed_and_keeps_nothing(self):
        m, vps = self.m, self.vps
        vps.hermes().call("there", 3)
        m.hermes().call("here", 2)
        m.sync_checked("--remote", f'{PYTHON} -c "raise SystemExit(255)"', *self.remote(), code=10)
        vps.hermes().call("there", 4)
        m.sync_checked(*self.remote())
        self.assertFalse(vps.state.exists())

    def test_a_remote_that_chatters_or_has_a_bad_profile(self):
        self.vps.hermes().call("there", 3)
        self.vps.hermes("broken").path.write_bytes(b"garbage " * 1000)
        self.assertIn("broken", self.m.json_checked(*self.remote("Welcome {"), code=11)["error"])
        self.m.assert_agrees()

    def test_a_remote_that_hangs_or_cannot_be_started(self):
        m = self.m
        m.hermes().call("here")
        hung = m.json_checked("--remote", f'{PYTHON} -c "import time; time.sleep(99)"', "--remote-timeout", 1, code=10)
        self.assertIn("no answer in 1 s", hung["error"])
        m.sync_checked("--remote", "no-such-program", "--remote", '"unclosed', code=10)

    def test_remotes_run_side_by_side_and_fail_in_the_users_language(self):
        m, meeting = self.m, self.m.home / "meeting"
        meeting.mkdir()
        (m.home / "meet.py").write_text(MEET.format(folder=str(meeting)))
        m.hermes().call("here")
        remotes = [f'--remote={PYTHON} "{(m.home / "meet.py").as_posix()}" {code}' for code in (71, 72, 73)]
        said = m.run_checked(*remotes, "--remote-timeout", 20, code=10, HERMES_USAGE_SYNC_LANG="zh").stderr
        self.assertEqual(re.findall(r"退出码为(7\d)", "".join(said.split())), ["71", "72", "73"])

    def test_a_failed_remotes_message_has_what_it_printed(self):
        as_wsl_does = "import sys; sys.stdout.buffer.write('There is no distribution'.encode('utf-16-le')); sys.exit(1)"
        error = self.m.json_checked("--remote", f'{PYTHON} -c "{as_wsl_does}"', code=10)["error"]
        self.assertEqual(error.count("There is no distribution"), 2, "in the command, and as its answer")

    def test_modules_in_its_working_folder_do_not_break_it(self):
        self.vps.hermes().call("there", 3)
        for module in ("json", "sqlite3", "typing", "argparse"):
            (self.vps.home / f"{module}.py").write_text("raise SystemExit('not the standard library')")
        self.m.sync_checked(*self.remote())

    def test_a_routine_run_brings_back_only_what_has_changed_and_once_a_day_everything(self):
        m, h = self.m, self.vps.hermes(logs="0.22")
        for number in range(60):
            chat(h, f"s{number}", 2, noon(9) + 99 * number)
        m.sync_checked(*self.remote())
        whole = self.answer.stat().st_size
        chat(h, "s7", 2, noon(2))
        for _ in range(2):
            self.assert_rows_are_calls(*self.remote())
            self.assertLess(self.answer.stat().st_size, whole / 5)
        self.assertEqual(self.assert_reconciled(*self.remote())["hermes"]["api_call_count"], 122)
        with clock_at(time.time() + 1.1 * DAY):
            m.sync_checked(*self.remote())
        self.assertGreater(self.answer.stat().st_size, whole / 3)

    def test_it_stays_exact_after_a_restore_there(self):
        m, h = self.m, self.vps.hermes()
        h.call("chat", 3, at=noon(9))
        saved = h.backup()
        h.call("chat", 5, at=noon(8))
        h.call("gone", 2, at=noon(8))
        m.sync_checked(*self.remote())
        h.restore(saved)
        m.sync_checked(*self.remote())
        h.call("chat", 2, at=noon(7))
        h.call("imported", 2, at=noon(20))
        m.sync_checked(*self.remote())

    def test_it_stays_exact_after_an_outdated_or_lost_ledger_here(self):
        m, h = self.m, self.vps.hermes()
        h.call("chat", 3, at=noon(9))
        m.sync_checked(*self.remote())
        ledger, dashboard = m.ledger.read_bytes(), m.dashboard.backup()
        h.call("later", 5, at=noon(8))
        m.sync_checked(*self.remote())
        m.ledger.write_bytes(ledger)
        m.dashboard.restore(dashboard)
        m.sync_checked(*self.remote())
        shutil.rmtree(m.state)
        h.call("chat", 2, at=noon(7))
        m.sync_checked("--adopt", *self.remote())

    def test_what_a_dry_run_or_a_cut_answer_brought_is_asked_for_again(self):
        m, h = self.m, self.vps.hermes(logs="0.22")
        chat(h, "chat", 3, noon(9))
        m.sync_checked(*self.remote())
        chat(h, "chat", 2, noon(8))
        self.assertEqual(m.json_checked("--dry-run", *self.remote())["planned"], 2)
        self.assertIn("next sync", m.json_checked(*self.remote(length=-30), code=10)["error"])
        self.assert_rows_are_calls(*self.remote())

    def test_a_container_keeps_its_label_through_new_host_names(self):
        m = self.m
        self.vps.hermes().execute("job", noon(9))
        (self.vps.root / "state.db").unlink()
        for number in range(1, 4):
            self.vps.hermes("bots").call(f"s{number}", at=noon(9 - number))
            m.sync_checked(*self.remote(host=f"box{number}"))
        self.assertEqual([source["profile"] for source in m.json_checked("--check")["sources"]], ["box1/bots"])
