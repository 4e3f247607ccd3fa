"""The installed plugin inside the real Hermes, against what the mock served."""

import json
import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from cost_world import FIGURES, flat
from real_hermes import HERMES, Rig, needs_hermes
from world import PROJECT

GATEWAY = """
import asyncio, os, sys
import gateway.run
from gateway.session_context import reset_session_vars
from hermes_cli.plugins import get_plugin_command_handler
os.environ["HERMES_SESSION_ID"] = sys.argv[1]
async def dispatch(arguments):
    reset_session_vars()
    print(await get_plugin_command_handler("cost")(arguments))
asyncio.run(dispatch("")), asyncio.run(dispatch("log"))
"""


def billed(requests):
    served = [request for request in requests if "cost_usd" in request]
    return {figure: sum(request.get(figure, 1) for request in served) for figure in FIGURES}


def token_line(spent):
    return "{:,} input, {:,} output, {:,} cache read, {:,} cache write".format(*(spent[name] for name in FIGURES[1:5]))


def request_line(spent):
    prompt = spent["input_tokens"] + spent["cache_read_tokens"] + spent["cache_write_tokens"]
    return f"input {prompt:,}, output {spent['output_tokens']:,}"


@needs_hermes
class RealHermes(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        cls.rig = rig = Rig(folder.name)
        cls.addClassCleanup(rig.close)
        rig.run("", "profile", "create", "work")
        rig.configure(rig.home / "profiles/work")
        cls.run_program(sys.executable, PROJECT / "tools/install.py", "plugin")
        cls.other = rig.chat("LOOP1", step="work", profile="work")
        cls.job = rig.cron("digest", "DELEGATE")
        screen = rig.repl("chat", ["FAILONCE LOOP2", "again", "/cost", "/cost fleet", "/cost log", "/aux all"])
        cls.screen = flat(re.sub(r"\x1b\[[0-9;?]*[ -/]*[@-~]", " ", screen))
        cls.chat = [request for request in rig.requests if request["step"] == "chat"]

    @classmethod
    def run_program(cls, *command):
        env = {**cls.rig.env, "PATH": f"{Path(HERMES).parent}{os.pathsep}{cls.rig.env['PATH']}"}
        done = subprocess.run(list(map(str, command)), env=env, cwd=cls.rig.root, capture_output=True, encoding="utf-8")
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def reply(self, start, end):
        found = re.search(f"{start}.*?{end}", self.screen)
        self.assertTrue(found, self.screen[-3000:])
        return found.group()

    def test_cost_shows_the_session(self):
        spent, reply = billed(self.chat), self.reply("This session cost", "price table")
        self.assertIn(f"~${spent['cost_usd']:.4f} in all, for {spent['calls']} calls", reply)
        self.assertIn(token_line(spent), reply)

    def test_cost_fleet_shows_every_profile(self):
        spent, reply = billed(self.rig.requests), self.reply("Hermes cost", "price table")
        self.assertIn(f"~${spent['cost_usd']:.4f} in the last 30 days, for {spent['calls']} calls", reply)
        self.assertIn(token_line(spent), reply)
        self.assertRegex(reply, r"work ~\$[\d.]+ calls 2,")

    def test_cost_log_shows_each_request(self):
        main = [request for request in self.chat if request["model"] == "mock-main"]
        reply = self.reply(r"The last \d+ requests", "price table")
        self.assertIn(f"The last {len(main)} requests of this session cost ~${billed(main)['cost_usd']:.4f}", reply)
        self.assertRegex(reply, r"failed: \w+ 500")
        for request in main[1:]:
            cost = re.search(rf"~\$([\d.]+) {request_line(request)}", reply)
            self.assertAlmostEqual(float(cost.group(1)), request["cost_usd"], delta=0.0001)

    def test_aux_all_shows_the_title(self):
        spent = billed(request for request in self.chat if request["model"] == "mock-aux")
        expected = f"title_generation ~${spent['cost_usd']:.4f} calls {spent['calls']}, failed -, {request_line(spent)}"
        self.assertIn(expected, self.reply("Auxiliary calls cost", "price table"))

    def test_the_installed_folder_runs_the_views_and_knows_the_cron_run(self):
        document = json.loads(self.run_program(sys.executable, self.rig.home / "plugins/hermes-cost", "cron", "--json"))
        (job,), spent = document["rows"], self.rig.truth()["by_step"]["digest"]
        self.assertEqual(
            [job[key] for key in ("key", "name", "runs", "last_status")], [self.job, "digest", 1, "completed"]
        )
        for figure in FIGURES:
            self.assertAlmostEqual(job[figure], spent[figure], 8)

    def test_in_the_gateways_process_no_session_is_shown(self):
        session = re.search(r"\d{8}_\d{6}_\w{6}", self.screen).group()
        shown = flat(self.run_program(Path(HERMES).with_name("python"), "-c", GATEWAY, session))
        self.assertEqual(shown.count("so these are the profile's totals"), 2, shown)

    def test_hermes_lists_the_skill_and_logs_no_complaint(self):
        self.assertIn("session-analytics", self.rig.run("", "skills", "list"))
        logs = "".join(path.read_text("utf-8") for path in (self.rig.home / "logs").glob("*.log"))
        self.assertNotRegex(logs, "(?i)(WARNING|ERROR).*(hermes.cost|log_call)")
