"""Hermes on other machines, through --remote."""

import sys
from pathlib import Path

from world import ScriptTest


class Remotes(ScriptTest):
    def test_a_remote_needs_nothing_installed(self):
        m = self.m
        vps, hop = m.server(), m.home / "hop.py"
        vps.hermes().call("there", 3)
        m.hermes().call("here", 2)
        hop.write_text(
            f"import subprocess, sys\nsys.exit(subprocess.call([sys.executable, *sys.argv[1:]], env={vps.env!a}))"
        )
        python = f'"{Path(sys.executable).as_posix()}"'
        m.sync_checked(
            "--remote", f'{python} -c "raise SystemExit(255)"', "--remote", f'{python} "{hop.as_posix()}"', code=10
        )
        vps.hermes().call("there", 4)
        m.sync_checked("--remote", f'{python} "{hop.as_posix()}"')

    def test_a_remote_that_hangs_chatters_or_has_a_bad_profile(self):
        m, vps, hop = self.m, self.m.server(), self.m.home / "hop.py"
        vps.hermes().call("there", 3)
        vps.hermes("broken").path.write_bytes(b"garbage " * 1000)
        hop.write_text(
            "import subprocess, sys\nprint('Welcome {', flush=True)\n"
            f"sys.exit(subprocess.call([sys.executable, *sys.argv[1:]], env={vps.env!a}))"
        )
        python = f'"{Path(sys.executable).as_posix()}"'
        self.assertIn("broken", m.json_checked("--remote", f'{python} "{hop.as_posix()}"', code=11)["error"])
        m.hermes().call("here")
        hung = m.json_checked("--remote", f'{python} -c "import time; time.sleep(99)"', "--remote-timeout", 1, code=10)
        self.assertIn("no answer in 1 s", hung["error"])
        m.sync_checked("--remote", "no-such-program", "--remote", '"unclosed', code=10)
