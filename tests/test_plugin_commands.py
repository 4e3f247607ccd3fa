"""/cost and /aux, against a stand-in for Hermes' plugin host."""

import asyncio
import builtins
import os
import sys
import time
import types
from unittest import mock

from cost_world import PluginTest, plugin, run_job, write_jobs
from world import DAY, MILLION, noon


class Chats(PluginTest):
    def setUp(self):
        super().setUp()
        self.h.call("mine", 2, at=noon(50))
        self.h.call("mine", 1, task="title_generation", model="gpt-5")
        self.h.call("helper", 4, source="subagent", parent="mine")
        self.h.call("alice-chat", 10, source="telegram", model="alice-model")
        self.h.call("bob-chat", 20, source="telegram")
        self.h.sql("UPDATE sessions SET session_key = 'telegram:' || id WHERE source = 'telegram'")
        self.m.hermes("work").call("elsewhere", 100)
        for session, tokens in (("helper", 111), ("alice-chat", 222), ("bob-chat", 333)):
            self.fire("post_api_request", session, (tokens, 1, 0, 0))

    def in_gateway(self, key=""):
        os.environ.update(_HERMES_GATEWAY="1", HERMES_SESSION_ID="alice-chat")
        self.add_module("gateway.session_context", get_session_env=lambda name: key or os.environ.get(name, ""))

    def test_in_the_terminal_cost_is_this_session_with_its_subagents_and_auxiliary_calls(self):
        self.context._manager = types.SimpleNamespace(_cli_ref=types.SimpleNamespace(session_id="mine"))
        self.assertIn("This session cost ~$0.0700 in all, for 7 calls.", self.ask("/cost"))
        self.assertIn("7,007 input, 721 output, 35,049 cache read, 371 cache write", self.ask("/cost"))
        self.assertRegex(self.ask("/cost log"), "The last 1 request of this session.* input 111,")
        self.context._manager._cli_ref.session_id = "just-opened"
        self.assertEqual(self.ask("/cost"), "This session has no usage so far.")

    def test_a_subagent_that_took_over_the_variable_does_not_become_this_session(self):
        os.environ["HERMES_SESSION_ID"] = "helper"
        self.assertIn("for 7 calls", self.ask("/cost"))

    def test_profile_and_fleet(self):
        self.assertIn("(profile default), for 35 calls", self.ask("/cost profile"))
        self.assertRegex(self.ask("/cost fleet \u2014all"), r"for 137 calls.* work ~\$1.00 .* default ~\$0.37")
        self.home = self.m.root / "profiles/work"
        self.assertIn("(profile work), for 100 calls", self.ask("/cost profile"))

    def test_a_gateway_that_does_not_say_who_asks_shows_the_profiles_totals(self):
        self.in_gateway()
        os.environ["HERMES_SESSION_KEY"] = "telegram:alice-chat"  # left over, and shared by every chat
        for line in ("/cost", "/cost log", "/cost session", "/aux session"):
            reply = self.ask(line)
            self.assertIn("does not say which session is asking, so these are the profile's totals", reply)
            self.assertNotRegex(reply, "alice|222")

    def test_a_chat_session_in_the_variable_is_not_trusted_even_without_a_sign_of_a_gateway(self):
        os.environ["HERMES_SESSION_ID"] = "alice-chat"
        for line in ("/cost", "/cost log"):
            self.assertIn("the profile's totals", self.ask(line))

    def test_a_gateway_that_says_who_asks_shows_that_session_only(self):
        self.in_gateway("telegram:bob-chat")
        self.assertRegex(self.ask("/cost"), r"^``` This session cost ~\$0.2000 in all, for 20 calls.*```$")
        self.assertRegex(self.ask("/cost log"), "The last 1 request of this session.* input 333,")
        self.assertIn("for 20 calls", self.ask("/cost session bob-chat"))
        self.h.call("alice-chat", 2, tokens=MILLION)
        for line in ("/cost sessions", "/cost review", "/cost session alice", "/cost session alice-chat"):
            self.assertNotIn("alice-chat", self.ask(line))

    def test_a_gateways_event_loop_is_not_held_up(self):
        async def gateway():
            pending = self.context.commands["cost"]("fleet")
            self.assertFalse(self.m.ledger.exists())
            return await pending

        self.assertIn("135 calls", asyncio.run(gateway()))

    def test_every_view_answers_by_name(self):
        run_job(self.h, "news", noon(1), 3)
        write_jobs(self.h, news="Bob's \u65e9\u62a5 ``` @everyone")
        arguments = {"session": "mine", "budget": "--daily 100"}
        for view in plugin("request").VIEWS:
            self.assertRegex(self.ask(f"/cost {view} {arguments.get(view, '')}"), r"~\$\d", view)
        self.assertIn("It had 1 run", self.ask("/cost cron Bob's \u65e9\u62a5"))
        self.in_gateway()
        self.assertEqual(self.ask("/cost cron").count("```"), 2)

    def test_a_chat_cannot_name_files_or_commands(self):
        for flag in ("--html", "--output", "--state-db", "--hermes-db", "--remote", "--import"):
            self.assertIn(f"There is no option {flag}", self.ask(f"/cost daily {flag} {self.m.home.name}"))
        self.assertFalse(self.m.ledger.exists())

    def test_mistakes_and_trouble_get_an_answer(self):
        self.assertIn("Try fleet", self.ask("/cost flet"))
        self.assertIn("Try models", self.ask("/aux modles"))
        self.assertIn("no option --model", self.ask("/cost log --model gpt-5"))
        self.assertIn("not closed", self.ask('/cost cron "news'))
        self.assertIn("/aux clear", self.ask("/aux help"))
        self.m.write_prices({"imput": 1})
        self.assertIn("imput", self.ask("/cost"))

    def test_hermes_database_is_only_opened_through_sqlite_and_its_path_is_left_alone(self):
        self.in_gateway("telegram:bob-chat")
        before = self.h.fingerprint(), list(sys.path)
        with mock.patch("builtins.open", wraps=builtins.open) as files, mock.patch("os.open", wraps=os.open) as raw:
            for line in ("/cost", "/cost log", "/cost review", "/cost cron", "/aux"):
                self.ask(line)
        opened = [os.path.basename(str(call[0][0])) for call in files.call_args_list + raw.call_args_list]
        self.assertIn("calls.jsonl", opened)
        self.assertEqual([name for name in opened if name.startswith(("state.db", "executions.db"))], [])
        self.assertEqual((self.h.fingerprint(), sys.path), before)


class Log(PluginTest):
    def test_requests_share_what_hermes_charged_and_failures_cost_nothing(self):
        self.fire("api_request_error", "s", None, error={"type": "Timeout"}, status_code=504)
        for tokens, cost in ((100_000, 0.1), (300_000, 0.3)):
            self.h.call("s", tokens=(tokens, 0, 0, 0), cost=cost)
            self.fire("post_api_request", "s", (tokens, 0, 0, 0))
        self.fire("post_api_request", "s", None)
        self.assertRegex(
            self.ask("/cost log"),
            r"4 requests of this profile cost ~\$0.4000.* failed: Timeout 504 .* ~\$0.1000 input 100,000, output 0, "
            r"time 1.5s .* ~\$0.3000 input 300,000.* no usage reported "
            r"total ~\$0.4000 input 400,000, output 0, time 6.0s",
        )
        self.assertIn("last 2 requests", self.ask("/cost log 2"))

    def test_the_users_rates_price_a_request_exactly(self):
        self.m.write_prices({"model": "*", "input": 1, "output": 100, "cache_read": 0})
        for tokens in ((10**6, 0, 0, 0), (0, 10**6, 0, 0)):
            self.h.call("s", tokens=tokens)
            self.fire("post_api_request", "s", tokens)
        self.assertRegex(self.ask("/cost log"), r" \$1.00 input.* \$100.00 input.* total \$101.00")


class Auxiliary(PluginTest):
    def setUp(self):
        super().setUp()
        self.h.call("s", 5)
        self.h.call("s", 2, task="compression", tokens=(100, 10, 1000, 1), cost=0.001)
        self.h.call("old", 3, task="vision", model="gpt-5", at=time.time() - DAY - 1800)
        self.m.hermes("work").call("w", 9, task="compression")

    def attempt(self, tokens=(100, 10, 1000, 1), **payload):
        usual = {"aux_task": "compression", "retry_count": 0, "streaming": False, "error": None, "error_type": None}
        self.fire("post_auxiliary_call", "s", tokens, **{**usual, "response_model": "glm-5.2", **payload})

    def test_without_the_hook_the_ledger_is_enough(self):
        self.assertRegex(
            self.ask("/aux"),
            r"24 hours. task: compression ~\$0.0020 calls 2, failed -, input 2,202, output 20, time - total",
        )
        self.assertRegex(self.ask("/aux all"), r"vision ~\$0.0300 calls 3.* total ~\$0.0320 calls 5")
        self.assertRegex(self.ask("/aux all models"), r"model: gpt-5 ~\$0.0300 .* glm-5.2 ~\$0.0020")
        os.environ["HERMES_SESSION_ID"] = "old"
        self.assertRegex(self.ask("/aux session"), r"in this session. task: vision .* total ~\$0.0300")

    def test_the_hook_adds_failures_and_time_and_counts_nothing_twice(self):
        self.attempt(None, error="boom", error_type="APIError")
        self.attempt(retry_count=1)
        self.attempt(None, streaming=True, model="an-alias", response_model=None)
        for line in ("/aux", "/aux models"):
            reply = self.ask(line)
            self.assertIn("total ~$0.0020 calls 3, failed 1, input 2,202, output 20, time 4.5s", reply)
            self.assertIn("2 attempts without usage", reply)

    def test_what_only_the_log_knows_is_shown_without_a_cost(self):
        self.attempt(aux_task="approval")
        self.assertRegex(
            self.ask("/aux"),
            r"approval \$0.0000 calls 1, failed 0, input 1,101.* 1,111 of the tokens are only in the call log",
        )

    def test_clear_deletes_the_attempts_and_nothing_else(self):
        self.attempt(None, error_type="APIError")
        self.fire("post_api_request", "s")
        self.assertIn("failed 1", self.ask("/aux"))
        ledger = self.m.ledger.read_bytes()
        self.assertRegex(
            self.ask("/aux clear"), "Deleted 1 auxiliary attempt from the call log. The ledger is untouched"
        )
        self.assertEqual(self.m.ledger.read_bytes(), ledger)
        self.assertIn("calls 2, failed -", self.ask("/aux"))
        self.assertIn("last 1 request", self.ask("/cost log"))
