"""The project as a newcomer meets it: the demo, the manual and the installed commands."""

import json
import os
import re
import shutil
import subprocess
import sys
import unittest

from world import PROJECT, MachineTest

import hermes_usage_sync

INSTALLER_ACTIONS = ("setup", "schedule", "plugin", "alerts", "status", "uninstall")
OUR_COMMANDS = r"(?:hermes.usage.(?:sync|install)|hermes.cost|install\.py|scheduled_sync\.py|bench\.py)[^`\n|\"#]*"


def flags_in(text):
    return set(re.findall(r"--[a-z][a-z-]+", text))


def manual(name):
    return (PROJECT / name).read_text("utf-8")


class Manual(MachineTest):
    def test_every_flag_variable_and_exit_code_is_in_the_reference(self):
        text = manual("docs/reference.md")
        flags = flags_in(self.m.run_checked("--help").stdout)
        codes = [f"| {code} |" for name, code in vars(hermes_usage_sync).items() if name.startswith("EXIT_")]
        for word in (*(f"`{flag}" for flag in flags), *hermes_usage_sync.LOCATION_VARIABLES, *codes):
            self.assertIn(word, text)
        for flag in flags - {"--help", "--version"}:
            self.assertIn(flag, manual("docs/README.zh-CN.md"))

    def test_the_reference_has_no_flag_that_help_lacks(self):
        listed = re.findall(r"(?m)^\| `(--[a-z-]+)", manual("docs/reference.md"))
        self.assertGreater(len(listed), 20)
        self.assertEqual(set(listed) - flags_in(self.m.run_checked("--help").stdout), set())

    def test_every_flag_in_the_manual_belongs_to_one_of_the_commands(self):
        commands = ["hermes_usage_sync.py"], ["tools/scheduled_sync.py"], ["tools/hermes_cost"], ["tools/bench.py"]
        actions = [["tools/install.py", *action.split()] for action in ("", *INSTALLER_ACTIONS)]
        helps = [self.m.run_checked(*words, "--help", script=script).stdout for script, *words in (*commands, *actions)]
        for page in (PROJECT / "README.md", *PROJECT.glob("docs/*.md")):
            used = " ".join(re.findall(OUR_COMMANDS, page.read_text("utf-8")))
            self.assertEqual(flags_in(used) - flags_in(" ".join(helps)), set(), page.name)

    def test_every_json_key_is_in_the_reference(self):
        m = self.m
        m.hermes().call("a")
        for args in ([], ["--check"], ["--report"], ["--reprice"], ["--book"], ["--export", m.home / "e"], ["--purge"]):
            for key in m.json_checked(*args):
                self.assertIn(f"`{key}`", manual("docs/reference.md"), args)

    def test_every_link_between_pages_leads_somewhere(self):
        for page in (PROJECT / "README.md", *PROJECT.glob("docs/*.md")):
            for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
                path = page.parent / target if target else page
                self.assertTrue(path.exists(), (page.name, target))
                if anchor:
                    titles = re.findall(r"(?m)^#+ (.*)", path.read_text("utf-8").lower())
                    self.assertIn(anchor, [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles])

    def test_help_fits_80_columns(self):
        self.assertLessEqual(max(map(len, self.m.run_checked("--help").stdout.splitlines())), 80)

    def test_the_demo_runs_and_touches_nothing_of_the_users(self):
        before = set(self.m.home.rglob("*")), self.m.dashboard.fingerprint()
        shown = self.m.run_checked(script="tools/demo.py").stdout
        for words in ("All is well", "Added 6 requests", "Nothing to add", "Reconciled", "morning briefing"):
            self.assertIn(words, shown)
        self.assertEqual((set(self.m.home.rglob("*")), self.m.dashboard.fingerprint()), before)

    def test_a_reader_that_has_left_changes_no_exit_code_and_causes_no_error(self):
        self.m.hermes().call("a", 3)
        for code, script, *arguments in (
            (0, "hermes_usage_sync.py", "--help"),
            (0, "hermes_usage_sync.py", "--json"),
            (2, "tools/scheduled_sync.py", "--wrong"),
            (0, "tools/install.py", "schedule", "--via", "hermes", "--dry-run"),
            (0, "tools/hermes_cost", "daily", "--csv"),
            (1, "tools/hermes_cost", "budget", "--daily", "0.001"),
            (0, "tools/demo.py"),
        ):
            with self.m.start(*arguments, script=script) as process:
                process.stdout.close()
                self.assertEqual((process.stderr.read(), process.wait()), ("", code), (script, arguments))

    @unittest.skipUnless(os.path.exists("/dev/full"), "needs /dev/full")
    def test_output_to_a_full_disk_is_an_error_by_name(self):
        self.m.hermes().call("a", 3)
        for script, argument in (("hermes_usage_sync.py", "--check"), ("tools/hermes_cost", "--csv")):
            with open("/dev/full", "wb") as full:
                command = sys.executable, str(PROJECT / script), argument
                done = subprocess.run(command, env=self.m.env, stdout=full, stderr=subprocess.PIPE, check=False)
            self.assertEqual((done.returncode, done.stderr[:24]), (30, b"Cannot write the output:"))


@unittest.skipUnless(os.environ.get("HERMES_USAGE_TEST_PACKAGING"), "set HERMES_USAGE_TEST_PACKAGING=1; pip downloads")
class Installed(MachineTest):
    def setUp(self):
        super().setUp()
        self.source, self.bin = self.m.home / "source", self.m.home / "venv" / ("Scripts" if os.name == "nt" else "bin")
        shutil.copytree(PROJECT, self.source, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info"))
        self.call_checked(sys.executable, "-m", "venv", self.bin.parent)

    def call_checked(self, *command, env=None):
        done = subprocess.run(list(map(str, command)), cwd=self.m.home, env=env, capture_output=True, text=True)
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        return done.stdout

    def assert_installs(self, what):
        before = set(self.call_checked(self.bin / "pip", "freeze").splitlines())
        self.call_checked(self.bin / "pip", "install", what)
        (added,) = set(self.call_checked(self.bin / "pip", "freeze").splitlines()) - before
        self.assertRegex(added, "^hermes.usage.sync")
        self.m.hermes().call("a", 3)
        self.call_checked(self.bin / "hermes-usage-sync", env=self.m.env)
        self.m.assert_agrees()
        view = self.call_checked(self.bin / "hermes-cost", "models", "--json", env=self.m.env)
        self.assertEqual(json.loads(view)["total"]["calls"], 3)
        self.call_checked(self.bin / "hermes-cost", "--html", "page.html", env=self.m.env)
        self.assertIn(
            "default", self.call_checked(self.bin / "hermes-usage-install", "plugin", "--dry-run", env=self.m.env)
        )

    def test_from_a_wheel(self):
        self.call_checked(self.bin / "pip", "wheel", "--wheel-dir", "wheels", self.source)
        self.assert_installs(*self.m.home.glob("wheels/*.whl"))

    def test_from_a_git_url(self):
        git = ("git", "-C", self.source, "-c", "user.name=test", "-c", "user.email=test@example.invalid")
        for arguments in (["init"], ["add", "."], ["commit", "-m", "Test"]):
            self.call_checked(*git, *arguments)
        self.assert_installs(f"git+{self.source.as_uri()}")
