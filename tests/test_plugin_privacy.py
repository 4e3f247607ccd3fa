"""Who asks, and what they may see."""

import asyncio
import os
import re
from unittest import mock

from cost_world import flat
from plugin_world import OldGateway, PluginTest, plugin
from world import MILLION, UNKNOWN, noon

NO_SESSION = "Hermes does not say which session is asking"
OWN_SESSION_COMMANDS = ("/cost", "/cost session", "/cost log", "/cost calls", "/aux session")
OF_THE_OTHER_PROFILE = "hidden|77,777"
OF_ALICE = "alice-chat|alice-helper|2,222"


class PrivacyTest(PluginTest):
    def setUp(self):
        super().setUp()
        self.h.call("mine", 2)
        self.h.call("alice-chat", 10, source="telegram", tokens=(2222, 1, 0, 0), cost=1)
        self.h.call("alice-helper", 3, source="subagent", parent="alice-chat", tokens=(2222, 1, 0, 0))
        self.h.call("bob-chat", 20, source="telegram", tokens=(333, 1, 0, 0))
        self.h.call("bob-chat", 1, source="telegram", task="vision")
        self.h.sql("UPDATE sessions SET session_key = 'agent:main:' || id WHERE source = 'telegram'")
        self.run_id = self.h.run_job("news", noon(1), 4)
        self.h.write_jobs(news="Morning news")
        self.gateway = OldGateway(self.m.root, alice="alice-chat", bob="bob-chat")

    def add_other_profile(self):
        other = self.m.hermes("hidden-profile", logs="0.22")
        route = {"model": "hidden-model", "provider": "hidden-provider", "tokens": (77_777, 0, 0, 0)}
        other.call("hidden-chat", 100, source="hidden-source", **route, **UNKNOWN)
        other.call("hidden-chat", task="hidden-task", **route)
        self.other_run_id = other.run_job("j2", noon(1), model="hidden-model", tokens=MILLION, cost=500)
        other.write_jobs(j2="A hidden job")

    def bob(self, line):
        return flat(self.send(self.gateway, "bob", line))

    def every_command(self):
        """Each view with each way to name what a chat may not see. None holds a name that the tests look for."""
        views = [*plugin("request").VIEWS, "fleet", "profile", "today", "week", "month", "log"]
        filters = ("", "--all", "--profile nobody", "--model *", "--job j2", "--job idden", "--source telegram")
        commands = [f"/cost {view} {options}" for view in views for options in filters]
        commands += [f"/cost session {start}" for start in ("a", "alice-c", "alice-h", "h", "cron_", "cron_j2")]
        commands += ["/cost cron j2", "/cost cron idden", "/cost cron nothing", "/cost budget --daily 1 --monthly 1"]
        commands += [f"/cost breakdown --by {by}" for by in ("profile,job", "model,provider", "source,task", "session")]
        return [*commands, "/aux all", "/aux all models", "/aux session"]


class OtherProfile(PrivacyTest):
    def test_no_reply_changes_when_another_profile_appears(self):
        guesses = [f"--{kind} hidden*" for kind in ("model", "provider", "source", "profile", "job")]
        lines = [f"/cost {view} {guess}" for view in ("daily", "log", "budget --daily 1") for guess in guesses]
        lines += self.every_command()
        before = list(map(self.bob, lines))
        self.add_other_profile()
        self.assertEqual([line for line, reply in zip(lines, before) if self.bob(line) != reply], [])


class Askers(PrivacyTest):
    def setUp(self):
        super().setUp()
        self.add_other_profile()

    def test_two_people_in_the_gateway_of_0_19_each_see_their_own_session(self):
        self.assertRegex(flat(self.send(self.gateway, "alice", "/cost")), r"^``` This session .* for 13 calls.*```$")
        self.assertRegex(self.bob("/cost"), "This session .* for 21 calls")
        self.assertRegex(self.bob("/cost session bob-chat"), "for 21 calls")
        self.assertIn("input 333", self.bob("/cost log"))
        self.assertIn("vision", self.bob("/aux session"))
        self.assertNotIn("vision", self.send(self.gateway, "alice", "/aux session"))

    def test_someone_who_has_not_chatted_yet_has_no_usage(self):
        for line in OWN_SESSION_COMMANDS:
            self.assertNotRegex(self.send(self.gateway, "carol", line), r"\d", line)

    def test_a_chat_learns_nothing_of_another_profile_or_another_persons_session(self):
        (self.m.root / "profiles/hidden-broken").mkdir()
        (self.m.root / "profiles/hidden-broken/state.db").write_text("damaged" * 100)
        (self.m.root / "profiles/hidden-profile/cron/executions.db").write_text("damaged" * 100)
        for line in self.every_command():
            reply = self.bob(line)
            self.assertNotRegex(reply, f"{OF_THE_OTHER_PROFILE}|{OF_ALICE}|{self.other_run_id}|\\$5\\d\\d", line)
            self.assertNotIn(self.m.home.name, re.sub(r"\s", "", reply), line)
            self.assertNotIn("Unexpected", reply, line)

    def test_another_profile_and_another_session_are_answered_like_ones_that_do_not_exist(self):
        for line, real, made_up in (
            ("/cost daily --profile {}", "hidden-profile", "absent-profile"),
            ("/cost session {}", "alice-chat", "carol-chat"),
            ("/cost session {}", self.other_run_id, "cron_j3_20200101_000000"),
        ):
            self.assertEqual(self.bob(line.format(real)).replace(real, made_up), self.bob(line.format(made_up)))

    def test_a_chat_sees_its_profiles_totals_and_cron_runs(self):
        self.assertIn("for 40 calls", self.bob("/cost profile"))
        self.assertIn("Morning news", self.bob("/cost cron"))
        self.assertIn("for 4 calls", self.bob(f"/cost session {self.run_id}"))
        self.assertRegex(self.bob("/cost fleet"), "only its own profile.*--share-fleet")

    def test_share_fleet_opens_the_other_profiles_and_no_session(self):
        self.share_fleet()
        self.assertIn("hidden-profile", self.bob("/cost fleet"))
        self.assertIn("A hidden job", self.bob("/cost cron"))
        for line in self.every_command():
            self.assertNotRegex(self.bob(line), f"{OF_ALICE}|hidden-chat", line)

    def test_a_gateway_that_serves_several_profiles_goes_by_the_chats_profile(self):
        self.share_fleet()  # only in the gateway's own profile
        self.assertIn("for 21 calls", flat(self.send(self.gateway, "bob", "/cost", "hidden-profile")))
        self.add_module("gateway.run")
        for gateway in (self.gateway, object()):
            reply = flat(self.send(gateway, "bob", "/cost cron", "hidden-profile"))
            self.assertIn("A hidden job", reply)
            self.assertNotIn("Morning news", reply)

    def test_trouble_with_a_file_gets_an_answer_that_names_no_path(self):
        self.fire("post_auxiliary_call", "bob-chat", aux_task="vision")
        with mock.patch("os.replace", side_effect=OSError(28, "No space", str(self.home))):
            self.assertRegex(self.bob("/aux clear"), "^``` The costs cannot be read[^/]*$")
        self.bob("/cost")
        self.h.path.write_text("damaged" * 1000)
        self.in_server("gateway.run", "agent:main:bob-chat")
        self.assertRegex(self.ask("/cost"), "^[^/]*may be incomplete[^/]*$")

    def test_a_task_that_another_chat_started_does_not_inherit_its_asker(self):
        self.add_module("gateway.run")

        async def without_the_hook():
            return await self.handle("/cost")

        async def alices_turn():
            self.assertIsNone(self.announce(self.gateway, "alice"))
            return await asyncio.create_task(without_the_hook())

        self.assertIn(NO_SESSION, flat(asyncio.run(alices_turn())))

    def test_a_later_gateway_binds_the_chats_key(self):
        self.in_server("gateway.run", "agent:main:bob-chat")
        self.add_module("tui_gateway.server")
        self.assertIn("for 21 calls", self.ask("/cost"))
        self.assertIn("for 21 calls", flat(self.send(object(), "alice", "/cost")))
        self.assertNotIn("hidden", self.ask("/cost profiles"))

    def test_a_chat_that_resumed_an_earlier_session_sees_that_one(self):
        self.in_server("gateway.run", "agent:main:bob-chat")
        self.h.call("bob-later", 5, source="telegram")
        self.h.sql("UPDATE sessions SET session_key = 'agent:main:bob-chat' WHERE id = 'bob-later'")
        self.assertIn("for 5 calls", self.ask("/cost"))
        self.h.sql("UPDATE sessions SET ended_at = started_at + 1 WHERE id = 'bob-later'")
        self.assertIn("for 21 calls", self.ask("/cost"))

    def test_a_later_tui_or_desktop_app_binds_the_sessions_id_and_its_user_sees_everything(self):
        self.in_server("tui_gateway.server", "mine")
        self.assertRegex(self.ask("/cost"), "This session .* for 2 calls")
        self.assertIn("input 6,061", self.ask("/cost log"))
        self.assertIn("hidden-profile", self.ask("/cost fleet"))
        self.assertIn("alice-chat", self.ask("/cost sessions"))

    def assert_no_session_is_shown(self):
        for line in OWN_SESSION_COMMANDS:
            self.assertIn(NO_SESSION, self.ask(line))
        for line in (*OWN_SESSION_COMMANDS, "/cost sessions", "/cost session alice-c", "/cost now", "/cost review"):
            self.assertNotRegex(self.ask(line), OF_ALICE)

    def test_the_tui_of_0_19_names_no_session(self):
        self.in_server("tui_gateway.server")
        self.assert_no_session_is_shown()
        self.assertIn("hidden-profile", self.ask("/cost fleet"))

    def test_a_key_in_the_environment_is_not_the_askers(self):
        self.in_server("gateway.run")
        os.environ["HERMES_SESSION_KEY"] = "agent:main:alice-chat"
        self.assert_no_session_is_shown()

    def test_a_plugin_in_a_process_of_its_own_takes_the_asker_for_a_stranger(self):
        for left_over in ("", "alice-chat", "alice-helper"):
            os.environ["HERMES_SESSION_ID"] = left_over
            self.assert_no_session_is_shown()
            self.assertNotIn("hidden", self.ask("/cost profiles"))

    def test_a_terminal_is_known_by_its_session_even_after_a_subagent_took_the_variable(self):
        self.h.call("my-helper", 4, source="subagent", parent="mine")
        os.environ["HERMES_SESSION_ID"] = "my-helper"
        self.assertRegex(self.ask("/cost"), "^This session .* for 6 calls")
