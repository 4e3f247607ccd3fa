"""Hermes on other machines: exports, imports and remotes."""

import sys
from pathlib import Path

from world import SECRET, Machine, MachineTest, noon


def server(m, name="vps"):
    other = Machine(m.home / name, dashboard=False)
    other.truth = m.truth
    return other


class Fleet(MachineTest):
    def test_an_export_imports_once(self):
        m = self.m
        vps, first, second = server(m), m.home / "first.export", m.home / "second.export"
        h = vps.hermes("bots")
        for days, calls in ((9, 4), (5, 1), (2, 6)):
            h.call("chat", calls, at=noon(days))
        h.call("local-relay", 2, url=f"http://127.0.0.1:8000/{SECRET}")
        vps.run("--export", first)
        assert SECRET.encode() not in first.read_bytes() and not vps.ledger.exists()
        m.sync("--import", first)
        h.call("chat", 3)
        vps.run("--export", second)
        for export in (second, second, first):
            m.sync("--import", export)
        h.call("chat", 1)
        m.hermes().call("here", 2)
        vps.run("--export", second)
        m.sync("--import", second)
        m.sync()

    def test_a_cut_off_export_is_refused(self):
        m = self.m
        vps, export = server(m), m.home / "vps.export"
        for session in range(20):
            vps.hermes().call(f"s{session}", shown=False)
        vps.run("--export", export)
        export.write_bytes(export.read_bytes()[: export.stat().st_size // 2])
        m.hermes().call("here", 2)
        m.sync("--import", export, code=11)

    def test_a_remote_needs_nothing_installed(self):
        m = self.m
        vps, hop = server(m), m.home / "hop.py"
        vps.hermes().call("there", 3)
        m.hermes().call("here", 2)
        hop.write_text(
            f"import subprocess, sys\nsys.exit(subprocess.call([sys.executable, *sys.argv[1:]], env={vps.env!a}))"
        )
        python = f'"{Path(sys.executable).as_posix()}"'
        m.sync("--remote", f'{python} -c "raise SystemExit(255)"', "--remote", f'{python} "{hop.as_posix()}"', code=10)
        vps.hermes().call("there", 4)
        m.sync("--remote", f'{python} "{hop.as_posix()}"')
