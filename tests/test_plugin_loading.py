"""What the plugin adds to Hermes when it is loaded, whole or without the script."""

import argparse
import json
import re
import shutil
import subprocess
import sys
from unittest import mock

from plugin_world import FOLDER, Context, PluginTest, plugin
from world import PROJECT

LOAD = """
import pathlib, sys
import plugin_world
plugin_world.FOLDER, path = pathlib.Path(sys.argv[1]), list(sys.path)
plugin_world.plugin().register(context := plugin_world.Context())
"""
ASK_THE_TAB = """
import runpy, unittest.mock
sys.modules["fastapi"] = unittest.mock.Mock()
print(ascii(runpy.run_path(sys.argv[1] + "/dashboard/api.py")["costs"]()))
"""


class Loading(PluginTest):
    def after_loading(self, folder, statement):
        command = [sys.executable, "-c", LOAD + statement, str(folder)]
        return subprocess.run(command, cwd=PROJECT / "tests", input="", capture_output=True, text=True)

    def hermes_cost(self, *words, typed=()):
        """The arguments that reach the views from Hermes' parser, and the exit code."""
        set_up, run = self.context.cli_commands["cost"]
        parser = argparse.ArgumentParser()
        set_up(parser.add_subparsers().add_parser("cost"))
        main = mock.Mock(return_value=7)
        with mock.patch.object(plugin("cli"), "main", main), mock.patch("sys.orig_argv", typed, create=True):  # noqa: SIM117
            with self.assertRaises(SystemExit) as leaving:
                run(parser.parse_args(["cost", *words]))
        return main.call_args[0][0], leaving.exception.code

    def test_the_manifests_declare_the_hooks_and_the_scripts_version(self):
        manifest, version = (FOLDER / "plugin.yaml").read_text("utf-8"), plugin("sync_script").__version__
        self.assertEqual(re.findall(r"^  - (\w+)$", manifest, re.M), list(self.context.hooks))
        self.assertIn(f"\nversion: {version}\n", manifest)
        self.assertEqual(json.loads((FOLDER / "dashboard/manifest.json").read_bytes())["version"], version)

    def test_a_hook_that_hermes_lacks_is_not_registered(self):
        self.add_module("hermes_cli.plugins", VALID_HOOKS={"post_api_request", "api_request_error", "pre_tool_call"})
        plugin().register(context := Context())
        self.assertEqual(list(context.hooks), ["post_api_request", "api_request_error"])
        self.assertEqual(list(context.commands), ["cost", "aux"])

    def test_loading_imports_no_view_and_leaves_hermes_path_alone(self):
        done = self.after_loading(FOLDER, "print([name for name in sys.modules if '.views' in name], sys.path == path)")
        self.assertEqual(done.stdout.strip(), "[] True", done.stderr)

    def test_the_folder_without_the_script_says_how_to_finish(self):
        alone = shutil.copytree(FOLDER, self.m.root / "plugins/hermes-cost")
        done = self.after_loading(
            alone, "print(context.commands['cost']('log')); context.cli_commands['cost'][1](None)"
        )
        self.assertIn("python tools/install.py plugin", done.stdout)
        self.assertEqual((done.stderr, done.returncode), (done.stdout, 1))

    def test_the_tab_answers_from_a_whole_copy_and_from_one_without_the_script(self):
        self.h.call("s")
        folder = shutil.copytree(FOLDER, self.m.root / "plugins/hermes-cost")
        self.assertIn("python tools/install.py plugin", self.after_loading(folder, ASK_THE_TAB).stdout)
        shutil.copy(PROJECT / "hermes_usage_sync.py", folder)
        self.assertIn("<h1>Hermes cost ~$0.0100 in the last 30 days", self.after_loading(folder, ASK_THE_TAB).stdout)

    def test_hermes_cost_hands_on_every_word_and_the_exit_code(self):
        for words in ([], ["--help"], ["--days", "7", "daily", "--json"], ["cron", "a job", "-h"]):
            self.assertEqual(self.hermes_cost(*words), (words, 7))

    def test_the_profile_that_hermes_took_for_itself_is_a_filter(self):
        for typed in ("-p work cost daily", "cost daily --profile work", "cost --profile=work daily"):
            arguments, _ = self.hermes_cost("daily", typed=["python", "hermes", *typed.split()])
            self.assertEqual(arguments, ["daily", "--profile=work"])
