"""Options, output and the scheduled run."""

import io
from contextlib import redirect_stderr
from unittest import mock

from sync_world import ScriptTest
from world import (
    TOKENS,
)

import hermes_usage_sync


class CommandLine(ScriptTest):
    def test_json_keeps_its_keys(self):
        m = self.m
        m.hermes().call("a", 3)
        assert set(m.json_checked()) >= set(
            [
                "mode",
                "hermesRows",
                "planned",
                "inserted",
                "duplicates",
                "skipped",
                "resets",
                "dryRun",
                "stateDb",
                "ccSwitchDb",
            ]
        )
        assert set(m.json_checked("--check")) >= set(
            ["hermesDb", "hermesRows", "ccSwitchDb", "ccSwitchRows", "stateDb", "snapshots", "problems"]
        )
        report = m.json_checked("--report")
        assert report["hermes"]["api_call_count"] == 3 and report["hermes"]["sessions"] == 1
        assert all(abs(report["hermes"][key] - report["ccSwitch"][key]) < 1e-6 for key in (*TOKENS, "cost_usd"))

    def test_the_scheduled_run_is_silent_unless_it_fails(self):
        m = self.m
        failed = m.run_checked(script="tools/scheduled_sync.py", code=10)
        assert len(failed.stdout.splitlines()) == 1 and not failed.stderr
        m.hermes().call("a", 3)
        with open(m.state / "sync.log", "a") as log:
            log.write("filler\n" * 200_000)
        done = m.run_checked("--", "--cost-source", "hermes", script="tools/scheduled_sync.py")
        m.assert_agrees()
        lines = (m.state / "sync.log").read_text("utf-8").splitlines()
        assert done.stdout + done.stderr == "" and "inserted=3" in lines[-1] and len(lines) < 50_000

    def test_wrong_options_are_explained(self):
        for args in (
            ["--days", 3],
            ["--rows", "x"],
            ["--status-code", "-1"],
            ["--check", "--register-provider"],
            ["--p"],
            ["--book", "--check"],
        ):
            self.assertIn("--help", self.m.json_checked(*args, code=2)["error"])

    def test_a_long_step_shows_progress_on_a_terminal_only(self):
        for on_terminal in (True, False):
            screen = io.StringIO()
            screen.isatty = lambda answer=on_terminal: answer
            with redirect_stderr(screen), hermes_usage_sync.Progress("Writing", 2000) as progress:
                progress.advance(500)
                progress.started -= 2
                progress.advance(500)
            self.assertEqual(screen.getvalue().strip(), "Writing: 1,000 / 2,000" * on_terminal)

    def test_running_out_of_memory_does_not_advise_a_new_ledger(self):
        self.m.hermes().call("a")
        with mock.patch("sqlite3.connect", side_effect=MemoryError):
            error = self.m.json_checked(code=30)["error"]
        self.assertIn("memory", error)
        self.assertNotIn("--adopt", error)

    def test_an_sqlite_that_is_too_old_is_named_and_can_still_export(self):
        m = self.m
        m.hermes().call("a")
        with mock.patch.multiple("sqlite3", sqlite_version="3.22.0", sqlite_version_info=(3, 22, 0)):
            error = m.json_checked(code=42)["error"]
            m.run_checked("--export", m.home / "export")
        self.assertRegex(error, r"3\.22.*3\.24")
        self.assertNotIn("disk", error)
