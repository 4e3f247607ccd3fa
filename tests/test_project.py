"""The project as a newcomer meets it: the demo, the manual and the installed commands."""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
import unittest

from world import PROJECT, MachineTest

import hermes_usage_sync


def manual(name):
    return (PROJECT / name).read_text("utf-8")


class Manual(MachineTest):
    def test_every_flag_variable_and_exit_code_is_in_the_reference(self):
        text = manual("docs/reference.md")
        flags = set(re.findall(r"--[a-z-]+", self.m.run_checked("--help").stdout))
        codes = [f"| {code} |" for name, code in vars(hermes_usage_sync).items() if name.startswith("EXIT_")]
        for word in (*(f"`{flag}" for flag in flags), *hermes_usage_sync.LOCATION_VARIABLES, *codes):
            self.assertIn(word, text)
        for flag in flags - {"--help", "--version"}:
            self.assertIn(flag, manual("docs/README.zh-CN.md"))

    def test_every_json_key_is_in_the_reference(self):
        m = self.m
        m.hermes().call("a")
        for args in ([], ["--check"], ["--report"], ["--reprice"], ["--export", m.home / "e"], ["--purge"]):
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

    def test_the_worked_price_example(self):
        m = self.m
        example = json.loads(re.search(r"```json\n(.*?)```", manual("docs/prices.md"), re.S)[1])
        m.write_prices(*example.pop("rules"), **example)
        at = 1_787_191_200  # 2026-08-20 02:00 UTC
        tokens = (1_000_000, 100_000, 5_000_000, 0)
        m.hermes().call("a", at=at, model="deepseek-v4-flash", provider="deepseek", tokens=tokens, true_cost=0.642)
        m.sync_checked()
        self.assertIn("$0.642", manual("docs/prices.md"))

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


class Script(unittest.TestCase):
    def test_each_section_uses_only_those_above_it(self):
        source = manual("hermes_usage_sync.py")
        banners = [number for number, line in enumerate(source.splitlines(), 1) if line.startswith("# ====")]
        self.assertGreater(len(banners), 6)
        section_of, body = {}, ast.parse(source).body
        for node in body:
            targets = [name for target in getattr(node, "targets", ()) for name in ast.walk(target)]
            for name in [getattr(node, "name", None), *(getattr(target, "id", None) for target in targets)]:
                section_of[name] = sum(banner < node.lineno for banner in banners)
        for node in body:
            names = [name for name in ast.walk(node) if isinstance(name, ast.Name)]
            local = {name.id for name in names if isinstance(name.ctx, ast.Store)}
            local |= {getattr(inner, "arg", getattr(inner, "name", "")) for inner in ast.walk(node)}
            here = sum(banner < node.lineno for banner in banners)
            self.assertEqual({n.id for n in names if n.id not in local and section_of.get(n.id, 0) > here}, set())


@unittest.skipUnless(os.environ.get("HERMES_USAGE_TEST_PACKAGING"), "set HERMES_USAGE_TEST_PACKAGING=1; pip downloads")
class Installed(MachineTest):
    def setUp(self):
        super().setUp()
        self.source, self.bin = self.m.home / "source", self.m.home / "venv" / ("Scripts" if os.name == "nt" else "bin")
        shutil.copytree(PROJECT, self.source, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info"))
        self.call(sys.executable, "-m", "venv", self.bin.parent)

    def call(self, *command, env=None):
        done = subprocess.run(list(map(str, command)), cwd=self.m.home, env=env, capture_output=True, text=True)
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        return done.stdout

    def assert_installs(self, what):
        before = set(self.call(self.bin / "pip", "freeze").splitlines())
        self.call(self.bin / "pip", "install", what)
        (added,) = set(self.call(self.bin / "pip", "freeze").splitlines()) - before
        self.assertRegex(added, "^hermes.usage.sync")
        self.m.hermes().call("a", 3)
        self.call(self.bin / "hermes-usage-sync", env=self.m.env)
        self.m.assert_agrees()
        view = self.call(self.bin / "hermes-cost", "models", "--json", env=self.m.env)
        self.assertEqual(json.loads(view)["total"]["calls"], 3)
        self.call(self.bin / "hermes-cost", "--html", "page.html", env=self.m.env)
        self.assertIn("default", self.call(self.bin / "hermes-usage-install", "plugin", "--dry-run", env=self.m.env))

    def test_from_a_wheel(self):
        self.call(self.bin / "pip", "wheel", "--wheel-dir", "wheels", self.source)
        self.assert_installs(*self.m.home.glob("wheels/*.whl"))

    def test_from_a_git_url(self):
        git = ("git", "-C", self.source, "-c", "user.name=test", "-c", "user.email=test@example.invalid")
        for arguments in (["init"], ["add", "."], ["commit", "-m", "Test"]):
            self.call(*git, *arguments)
        self.assert_installs(f"git+{self.source.as_uri()}")
