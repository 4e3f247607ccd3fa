"""The installed plugin inside the real Hermes, against what the mock served."""

import json
import re
import sys
import time
import unittest

from cost_world import FIGURES, flat
from hermes_servers import Gateway, install_plugin_checked, new_rig, run_in
from real_hermes import HERMES, needs_hermes
from world import PROJECT

CODE_BLOCK = "^```"


def billed(requests):
    served = [request for request in requests if "cost_usd" in request]
    return {figure: sum(request.get(figure, 1) for request in served) for figure in FIGURES}


def request_line(spent):
    prompt = spent["input_tokens"] + spent["cache_read_tokens"] + spent["cache_write_tokens"]
    return f"input {prompt:,}, output {spent['output_tokens']:,}"


def cost_and_calls(spent):
    return rf"\${spent['cost_usd']:.4f} [^$]*for {spent['calls']} calls"


def complaints(rig):
    logs = "".join(path.read_text("utf-8") for path in (rig.home / "logs").glob("*.log"))
    return re.findall("(?:WARNING|ERROR).*(?:hermes.cost|[Hh]ook|Plugin command).*", logs)


def rig_with_two_profiles(add_cleanup):
    """The profile `work` has had a chat of two calls."""
    rig = new_rig(add_cleanup)
    rig.run("", "profile", "create", "work")
    rig.configure(rig.home / "profiles/work")
    install_plugin_checked(rig)
    rig.chat("LOOP1", step="work", profile="work")
    return rig


@needs_hermes
class InTheTerminal(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.rig = rig = rig_with_two_profiles(cls.addClassCleanup)
        cls.job = rig.cron("digest", "DELEGATE")
        screen = rig.repl("chat", ["FAILONCE LOOP2", "again", "/cost", "/cost fleet", "/cost log", "/aux all"])
        cls.screen = flat(re.sub(r"\x1b\[[0-9;?]*[ -/]*[@-~]", " ", screen))
        cls.chat = [request for request in rig.requests if request["step"] == "chat"]

    def test_cost_shows_the_session_and_cost_fleet_every_profile(self):
        self.assertRegex(self.screen, "This session cost ~?" + cost_and_calls(billed(self.chat)))
        self.assertRegex(self.screen, "Hermes cost ~?" + cost_and_calls(billed(self.rig.requests)))
        self.assertRegex(self.screen, r"work ~?\$[\d.]+ calls 2,")

    def test_cost_log_shows_each_request(self):
        self.assertIn("500", self.screen[self.screen.index("/cost log") :])
        for request in self.chat:
            if request["model"] == "mock-main" and request["status"] == 200:
                cost = re.search(rf"\$([\d.]+) [^$]*{request_line(request)}", self.screen)
                self.assertAlmostEqual(float(cost.group(1)), request["cost_usd"], delta=0.0001)

    def test_aux_all_shows_the_title(self):
        spent = billed(request for request in self.chat if request["model"] == "mock-aux")
        self.assertRegex(self.screen, rf"title_generation ~?\${spent['cost_usd']:.4f} [^$]*{request_line(spent)}")

    def test_hermes_cost_and_the_installed_folder_run_the_views(self):
        spent = self.rig.truth()["by_step"]["digest"]
        for command in ([HERMES, "cost"], [sys.executable, self.rig.home / "plugins/hermes-cost"]):
            (job,) = json.loads(run_in(self.rig, *command, "--json", "cron").stdout)["rows"]
            self.assertEqual([job[key] for key in ("key", "name", "runs")], [self.job, "digest", 1])
            for figure in FIGURES:
                self.assertAlmostEqual(job[figure], spent[figure], 8)

    def test_hermes_cost_keeps_the_profile_filter_the_help_and_the_exit_code(self):
        document = json.loads(run_in(self.rig, HERMES, "cost", "profiles", "--profile", "work", "--json").stdout)
        self.assertEqual([(row["key"], row["calls"]) for row in document["rows"]], [("work", 2)])
        self.assertIn("breakdown", run_in(self.rig, HERMES, "cost", "--help").stdout)
        self.assertEqual(run_in(self.rig, HERMES, "cost", "budget", "--daily", "0.0001").returncode, 1)

    def test_hermes_lists_the_skill_and_logs_no_complaint(self):
        self.assertIn("session-analytics", self.rig.run("", "skills", "list"))
        self.assertEqual(complaints(self.rig), [])


@needs_hermes
class InTheGateway(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.rig = rig_with_two_profiles(cls.addClassCleanup)
        cls.gateway = Gateway(cls.rig, cls.addClassCleanup)
        cls.converse("alice", "LOOP9")
        cls.converse("bob", "LOOP1")

    @classmethod
    def converse(cls, person, prompt):
        """Hermes asks for the chat's title after it has answered."""
        cls.gateway.say(person, prompt, "Mock answer")
        for _ in range(100):
            if "title_generation" in cls.gateway.say(person, "/aux session", CODE_BLOCK):
                return
            time.sleep(0.2)
        raise TimeoutError(f"/aux session never showed the title of {person}'s chat")

    def ask(self, person, line):
        return flat(self.gateway.say(person, line, CODE_BLOCK))

    def requests_of(self, person):
        return [request for request in self.rig.requests if request["step"] == person]

    def test_two_people_each_see_only_their_own_session(self):
        for person, other in (("alice", "bob"), ("bob", "alice")):
            self.assertRegex(
                self.ask(person, "/cost"), "session cost ~?" + cost_and_calls(billed(self.requests_of(person)))
            )
            shown = self.ask(person, "/cost log 3") + self.ask(person, "/aux session")
            for request in self.requests_of(person)[-2:]:
                self.assertIn(request_line(request), shown)
            for request in self.requests_of(other):
                self.assertNotIn(request_line(request), shown)
        self.assertEqual(complaints(self.rig), [])

    def test_a_new_session_starts_from_nothing(self):
        self.assertIn("no usage so far", self.ask("carol", "/cost"))
        self.converse("carol", "hello")
        self.assertIn("for 2 calls", self.ask("carol", "/cost"))
        self.gateway.say("carol", "/new", "Session reset")
        self.assertIn("no usage so far", self.ask("carol", "/cost"))

    def test_other_profiles_show_only_after_share_fleet(self):
        self.assertNotIn("work", self.ask("alice", "/cost profiles") + self.ask("alice", "/cost fleet"))
        install_plugin_checked(self.rig, "--share-fleet")
        self.addCleanup(install_plugin_checked, self.rig, "--no-share-fleet")
        self.assertRegex(self.ask("alice", "/cost fleet"), r"work ~?\$[\d.]+ calls 2,")

    def test_a_reply_fits_the_platforms_limit(self):
        self.assertIn(len(self.gateway.say("alice", "/cost log 100", CODE_BLOCK)), range(300, 601))

    def test_a_reply_is_in_hermes_language(self):
        self.addCleanup(self.rig.run, "", "config", "set", "display.language", "en")
        self.rig.run("", "config", "set", "display.language", "zh")
        chinese = json.loads((PROJECT / "tools/zh_CN.json").read_bytes())
        self.assertIn(chinese["This session"], self.ask("bob", "/cost"))
