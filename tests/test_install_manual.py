"""The installer's help, against docs/scheduling.md."""

import re

from install_fakes import cli
from world import PROJECT, MachineTest


class Manual(MachineTest):
    def test_every_command_flag_and_choice_is_documented(self):
        manual = (PROJECT / "docs" / "scheduling.md").read_text("utf-8")
        block = manual.split("## Commands")[1].split("```")[1]
        synopses = dict(re.findall(r"^hermes-usage-install (\w+)(.*(?:\n +\[.*)*)", block, re.M))
        self.assertEqual(synopses.keys(), cli.COMMANDS.keys())
        for name, synopsis in synopses.items():
            for action in cli.parser_of(name)._actions:
                for word in {*action.option_strings, *(action.choices or ())} - {"-h", "--help"}:
                    self.assertIn(word, synopsis)

    def test_each_help_fits_80_columns(self):
        for words in ([], *([name, "--help"] for name in cli.COMMANDS)):
            lines = self.m.run_checked(*words, script="tools/install.py").stdout.splitlines()
            self.assertLessEqual(max(map(len, lines)), 80, words)
