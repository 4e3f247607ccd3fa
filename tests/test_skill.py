"""Every command that the skill session-analytics has the agent run."""

import json
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from cost_world import FOLDER, CostTest
from real_hermes import HERMES, Rig, needs_hermes
from world import PROJECT, noon

SKILL = (FOLDER / "skill/SKILL.md").read_text("utf-8")
COMMANDS = [
    line.strip() for block in re.findall(r"```sh\n(.*?)```", SKILL, re.S) for line in block.strip().splitlines()
]


def commands_of(program):
    return [shlex.split(line)[1:] for line in COMMANDS if line.startswith(f"{program} ")]


class Skill(CostTest):
    def test_the_model_sees_what_it_is_for_in_the_first_60_characters(self):
        name, description = re.match(r'---\nname: (.*)\ndescription: "(.*)"\n---', SKILL).groups()
        self.assertEqual(name, "session-analytics")
        self.assertRegex(description[:60], "(?i)weekly.*monthly.*quarterly.*cron")

    def test_its_views_run_from_a_copy_of_the_plugin_that_stands_alone(self):
        self.assertEqual(len(commands_of("python")) + len(commands_of("hermes")), len(COMMANDS))
        h, skill, copy = self.m.hermes(), self.m.root / "skills/session-analytics", self.m.root / "plugins/hermes-cost"
        values = {"${HERMES_SKILL_DIR}": str(skill), "SESSION_ID": h.run_job("news", noon(1)), "JOB_ID": "news"}
        values.update(LIMIT="100", CHEAPER_MODEL="deepseek-v4-flash")
        h.call("chat", task="vision")
        shutil.copytree(FOLDER, copy)
        shutil.copy(PROJECT / "hermes_usage_sync.py", copy)
        (self.m.root / "hermes_usage_sync.py").write_text("raise SystemExit('not the copy beside the plugin')")
        skill.mkdir(parents=True)
        for words in commands_of("python"):
            words = [re.sub("|".join(map(re.escape, values)), lambda found: values[found.group()], w) for w in words]
            done = subprocess.run([sys.executable, *words], env=self.m.env, input=b"", capture_output=True)
            self.assertEqual((done.returncode, done.stderr), (0, b""), words)
            self.assertIn(b"~$0.0", done.stdout, words)
            self.assertEqual(b"the same tokens cost" in b" ".join(done.stdout.split()), "--as" in words, words)

    def test_it_never_uses_up_an_alert(self):
        self.assertEqual([words for words in commands_of("python") if "alerts" in words], [])


@needs_hermes
class InRealHermes(unittest.TestCase):
    def test_hermes_own_commands_and_session_search(self):
        call = re.search(r"`(session_search\(.*?\))`", SKILL).group(1)
        with tempfile.TemporaryDirectory() as root, Rig(root) as rig:
            session = rig.chat("a question")
            program = f"from tools.session_search_tool import session_search; print({call})"
            program = program.replace("SESSION_ID", session).replace("PROFILE", "default")

            def output(*command):
                return subprocess.check_output(command, env=rig.env, cwd=root, encoding="utf-8", timeout=120)

            found = json.loads(output(str(Path(HERMES).with_name("python")), "-c", program))
            self.assertIn("Mock answer", str(found["messages"]))
            expected = {"insights": r"Sessions:\s+1\b", "sessions": "Total sessions: 1", "cron": "No scheduled jobs"}
            for words in commands_of("hermes"):
                self.assertRegex(output(HERMES, *words), expected[words[0]])
