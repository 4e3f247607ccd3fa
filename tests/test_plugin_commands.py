"""What /cost and /aux answer, against a stand-in for Hermes' plugin host."""

import asyncio
import builtins
import os
import re
import threading
import time
from unittest import mock, skipIf

from cost_world import flat
from plugin_world import Context, OldGateway, PluginTest, plugin
from world import DAY, PROJECT, SECRET, noon


class Cost(PluginTest):
    def setUp(self):
        super().setUp()
        self.h.call("mine", 2, at=noon(50), every=9)
        self.h.call("mine", 1, task="title_generation", model="gpt-5")
        self.h.call("helper", 4, source="subagent", parent="mine")
        self.h.call("last-week", 10, at=noon(6), every=9)
        self.h.call("last-month", 20, at=noon(29), every=9)
        self.m.hermes("work").call("elsewhere", 100)
        self.in_terminal("mine")

    def test_cost_is_this_session_with_its_subagents_and_auxiliary_calls(self):
        self.assertRegex(self.ask("/cost"), r"^This session cost ~\$0.0700 so far, for 7 calls.*helper ~\$0.0400")
        self.assertIn("Tokens: 7,007 input, 721 output", self.ask("/cost"))
        self.assertIn("for 5 calls", self.ask("/cost --days 7"))
        self.in_terminal("just-opened")
        for line in ("/cost", "/cost log"):
            self.assertEqual(self.ask(line), "This session has no usage so far.")

    def test_today_week_and_month(self):
        for word, calls in (("today", 105), ("Week", 115), ("month", 135)):
            self.assertRegex(self.ask(f"/cost {word}"), f"for {calls} calls. model: glm-5.2")
        self.h.call("late", 3, at=noon(1), every=9)
        self.assertIn("for 3 calls", self.ask("/cost yesterday"))

    def test_profile_and_fleet(self):
        self.assertRegex(self.ask("/cost profile"), r"\(profile default\), for 35 calls.* on course for")
        self.assertRegex(self.ask("/cost fleet \u2014all"), r"for 137 calls.* work ~\$1.00 .* default ~\$0.37")
        self.home = self.m.root / "profiles/work"
        self.assertIn("(profile work), for 100 calls", self.ask("/cost profile"))

    def test_log_lists_this_sessions_calls_and_failures_at_the_users_rates(self):
        self.m.write_prices({"model": "*", "input": 1, "output": 100, "cache_read": 0})
        self.h.fail("s", noon(1))
        self.h.call("s", at=noon(1) + 10, tokens=(10**5, 0, 0, 0), latency=1.5)
        self.h.call("s", at=noon(1) + 20, tokens=(1, 10**5, 0, 0), latency=7)
        self.in_terminal("s")
        self.assertRegex(
            self.ask("/cost log"),
            r"^This session cost \$10.10 .* \$10.00 .* 100,000, latency 7.0s .* \$0.10 .* 1.5s .* failed: 429",
        )
        self.assertEqual(re.findall(r"latency \S+", self.ask("/cost log 1")), ["latency 7.0s"])

    def test_help_names_every_word_and_reads_nothing(self):
        for line in ("/cost help", "/cost --help", "/cost daily -h"):
            for word in ("log", "today", "yesterday", "week", "month", "profile", "fleet", "cron"):
                self.assertIn(f"/cost {word}", self.ask(line))
        self.assertIn("/aux clear", self.ask("/aux help"))
        self.assertFalse(self.m.ledger.exists())

    def test_every_view_answers_by_name_within_a_phones_width(self):
        self.h.run_job("news", noon(1), 3)
        self.h.write_jobs(news="Bob's \u65e9\u62a5 ``` @everyone")
        arguments = {"session": "mine", "budget": "--daily 100", "breakdown": "--by model,job"}
        for view in plugin("plugin.slash").CHAT_VIEWS:
            reply = self.handle(f"/cost {view} {arguments.get(view, '')}")
            self.assertRegex(reply, r"\$\d", view)
            self.assertNotIn(SECRET, reply)
            self.assertLessEqual(max(map(plugin("sync_script").width_of, reply.split("\n"))), 36, reply)
        self.assertIn("It had 1 run", self.ask("/cost cron Bob's\u3000\u65e9\u62a5"))
        self.assertEqual(self.send(OldGateway(self.home), "bob", "/cost cron").count("```"), 2)

    def test_a_reply_fits_the_platform_and_keeps_its_total(self):
        for number in range(120):
            self.h.call("mine", model=f"model-{number}-" + "\U0001f600" * 10)
        for limit in (4096, 2000, 450):
            reply = self.send(OldGateway(self.home, limit), "bob", "/cost models --limit 0")
            self.assertIn(len(reply.encode("utf-16-le")) // 2, range(limit // 2, limit + 1))
            self.assertRegex(flat(reply), r"more\) .* total ~\$1.55 ")
        reply = self.send(OldGateway(self.home, 160), "bob", "/cost help")
        self.assertRegex(reply, r"(?s)^```\n.{100,148}\n\.\.\.\n```$")

    def test_replies_and_the_menu_follow_hermes_language(self):
        self.translate({"This session": "\u672c\u4f1a\u8bdd", "What auxiliary calls cost": "\u8f85\u52a9"})
        self.assertIn("This session", self.ask("/cost"))
        self.h.configure("display:\n  language: zh\n")
        self.assertIn("\u672c\u4f1a\u8bdd", self.send(OldGateway(self.home, bob="mine"), "bob", "/cost"))
        plugin().register(context := Context())
        self.assertEqual(context.descriptions["aux"], "\u8f85\u52a9")
        os.environ["HERMES_USAGE_SYNC_LANG"] = "en"
        self.assertIn("This session", self.ask("/cost"))

    def test_a_gateways_event_loop_is_not_held_up(self):
        threads = []

        async def gateway():
            with mock.patch.object(plugin("plugin.slash"), "answer", lambda *_: threads.append(threading.get_ident())):
                await self.handle("/cost")

        asyncio.run(gateway())
        self.assertEqual([thread == threading.get_ident() for thread in threads], [False])

    def test_a_chat_cannot_name_files_or_commands_or_use_up_the_alerts(self):
        for flag in ("--html", "--output", "--state-db", "--hermes-db", "--remote", "--import", "--pause-runaways"):
            for word in ("", "log", "profile", "fleet", "today", "daily"):
                self.assertIn(f"There is no option {flag}", self.ask(f"/cost {word} {flag} x"))
        self.assertIn("There is no /cost alerts", self.ask("/cost alerts"))
        self.assertFalse(self.m.ledger.exists())

    def test_mistakes_and_trouble_get_an_answer(self):
        self.assertIn("Try fleet", self.ask("/cost flet"))
        self.assertIn("Try models", self.ask("/aux modles"))
        self.assertIn("do not go with this session", self.ask("/cost log --job news"))
        self.assertIn("not closed", self.ask('/cost cron "news'))
        self.m.write_prices({"imput": 1})
        self.assertIn("imput", self.ask("/cost"))
        self.assertRegex(flat(self.send(OldGateway(self.home), "bob", "/cost")), "^``` The costs cannot be read[^/]*$")

    @skipIf(os.name == "nt", "only POSIX locks belong to the whole process")
    def test_hermes_databases_are_only_opened_through_sqlite(self):
        """Closing any other handle on one would drop the locks of the Hermes that we run in."""
        self.h.run_job("news", noon(1))
        self.context._manager = None
        self.in_server("gateway.run", "agent:main:bob")
        before = self.h.fingerprint()
        with mock.patch("builtins.open", wraps=builtins.open) as files, mock.patch("os.open", wraps=os.open) as raw:
            for line in ("/cost", "/cost log", "/cost review", "/cost cron", "/aux"):
                self.ask(line)
        opened = [os.path.basename(str(call[0][0])) for call in files.call_args_list + raw.call_args_list]
        self.assertIn("agent.log", opened)
        self.assertEqual([name for name in opened if name.startswith(("state.db", "executions.db"))], [])
        self.assertEqual(self.h.fingerprint(), before)


class Manual(PluginTest):
    def test_its_example_is_what_a_chat_gets(self):
        self.h.call("s", 5)
        self.h.call("s", task="title_generation")
        self.in_terminal("s")
        self.assertIn(f"/cost\n{self.handle('/cost')}\n```", (PROJECT / "docs/plugin.md").read_text("utf-8"))


class Auxiliary(PluginTest):
    def setUp(self):
        super().setUp()
        self.h.call("s", 5)
        self.h.call("s", 2, task="compression", tokens=(100, 10, 1000, 1), cost=0.001)
        self.h.call("old", 3, task="vision", model="gpt-5", at=time.time() - DAY - 1800)
        self.m.hermes("work").call("w", 9, task="compression")
        self.in_terminal("old")

    def attempt(self, tokens=(100, 10, 1000, 1), **payload):
        usual = {"aux_task": "compression", "retry_count": 0, "streaming": False, "error": None, "error_type": None}
        self.fire("post_auxiliary_call", "s", tokens, **{**usual, "response_model": "glm-5.2", **payload})

    def test_without_the_hook_the_ledger_is_enough(self):
        self.assertRegex(
            self.ask("/aux"), r"24 hours. task: compression ~\$0.0020 calls 2, failed -, input 2,202, output 20, time -"
        )
        self.assertRegex(self.ask("/aux all"), r"vision ~\$0.0300 calls 3.* total ~\$0.0320 calls 5")
        self.assertRegex(self.ask("/aux all models"), r"model: gpt-5 ~\$0.0300 .* glm-5.2 ~\$0.0020")
        self.assertRegex(self.ask("/aux session"), r"\$0.0300 in this session. task: vision")

    def test_the_hook_adds_failures_and_time_and_counts_nothing_twice(self):
        self.attempt(None, error="boom", error_type="APIError")
        self.attempt(retry_count=1)
        self.attempt(None, streaming=True, model="an-alias")
        for line in ("/aux", "/aux models"):
            self.assertIn("~$0.0020 calls 2, failed 1, input 2,202, output 20, time 4.5s", self.ask(line))
        self.assertNotIn("compression", self.ask("/aux session"))

    def test_an_answer_that_hermes_did_not_count_is_mentioned(self):
        for _ in range(3):
            self.attempt()
        self.assertIn("The call log has 1 call that Hermes did not count.", self.ask("/aux"))

    def test_clear_deletes_the_attempts_and_nothing_else(self):
        self.attempt(None, error_type="APIError")
        self.fire("post_api_request", "s")
        self.assertIn("failed 1", self.ask("/aux"))
        self.assertIn("Deleted 1 auxiliary attempt from the call log.", self.ask("/aux clear"))
        self.assertIn("calls 2, failed -", self.ask("/aux"))
        self.assertEqual(len((self.home / "plugin-data/hermes-cost/calls.jsonl").read_bytes().splitlines()), 1)
