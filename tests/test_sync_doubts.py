"""Where one kind of evidence is in doubt, another decides: lines after a warning, zones, copies and adoption."""

import shutil
import time

from sync_world import ScriptTest, chat, clock_at, stored_by
from world import DAY, SECRET, call_line, noon

REVIEW = 900, 80, 53_000, 0
TOOL_ERROR = "Tool skill_manage returned error (0.01s): "


class Logged(ScriptTest):
    def setUp(self):
        super().setUp()
        self.h = self.m.hermes(logs="0.19")


class Warnings(Logged):
    def test_an_attempt_that_follows_a_warning_is_believed(self):
        """With Anthropic's API, Hermes logs nothing between a tool's error and the next call."""
        h, at = self.h, noon(2) + 100.5
        chat(h, "a", 2, noon(2))
        h.log("a", at, TOOL_ERROR + "x" * 90, "WARNING", "agent.tool_executor")
        h.log("a", at + 4, call_line(1, "glm-5.2", "zai", REVIEW, 4, "0.19"))
        h.log("a", at + 9, "The stream is stale", "WARNING", "agent.chat_completion_helpers")
        h.fail("a", at + 9)
        self.m.run_checked()
        self.assertEqual([call.tokens for call in self.m.dashboard.calls()[2:]], [REVIEW])
        self.assertEqual(self.m.dashboard.failures(), [(429, "RateLimitError")])

    def test_a_line_that_fits_in_an_error_is_not_kept_even_if_its_time_fits(self):
        at = noon(2) + 100
        chat(self.h, "a", 2, noon(2))
        stamp = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(at + 4))
        forged = f"{stamp},000 INFO [a] run_agent: {call_line(1, SECRET, 'zai', REVIEW, 4, '0.19')}"
        self.h.log("a", at, f"{TOOL_ERROR}\n{forged}", "WARNING", "agent.tool_executor")
        self.h.log("a", at, "Turn ended")
        self.h.fail("a", at, f"HTTP 400: you said\n{forged}\n{forged[:30]}")
        self.m.sync_checked(requests=2 + 1)
        self.assertNotIn(SECRET.encode(), stored_by(self.m))


class Clocks(Logged):
    def test_calls_that_are_hours_apart_tell_a_new_zone(self):
        chat(self.h, "a", 2, noon(5))
        self.h.hours_off = 7
        self.h.call("a", 3, at=noon(4) + 0.5, every=5000, tokens=REVIEW)
        self.assert_rows_are_calls()

    def test_a_late_line_is_no_new_call_when_the_zone_has_moved_west(self):
        self.h.hours_off = 8
        chat(self.h, "a", 2, noon(2))
        self.h.hours_off = -5
        chat(self.h, "b", 2, noon(2) + 100)
        self.m.hermes().call("b", at=noon(2) + 200.5, tokens=REVIEW)
        self.m.run_checked()
        self.h.log_call("b", noon(2) + 200.496, 3, "glm-5.2", "zai", REVIEW, 2.5)
        self.m.sync_checked()

    def test_calls_whose_zone_was_unknown_when_they_were_booked_from_the_log(self):
        h = self.m.hermes(logs="0.19", hours_off=-5.5)
        empty = h.backup()
        chat(h, "a", 5, noon(2))
        h.compact("a", noon(2) + 200)
        whole = h.backup()
        for state in (empty, whole):
            h.restore(state)
            self.m.run_checked()
            self.assertEqual(self.m.dashboard.totals()[:5], self.m.expected()[:5])

    def test_calls_keep_their_cache_writes_when_the_clock_steps_back_after_a_rename(self):
        h = self.m.hermes("work", logs="0.19")
        h.call("a", at=noon(2) + 100.5)
        self.m.run_checked()
        h.home.rename(h.home.with_name("job"))
        self.m.hermes("job", logs="0.19").call("a", 2, at=noon(2) + 0.5, every=200)
        self.assert_rows_are_calls()

    def test_an_empty_older_log_does_not_hide_when_the_log_began(self):
        chat(self.m.hermes(), "a", 2, noon(9))
        chat(self.h, "a", 2, noon(2))
        self.h.review("a", REVIEW, at=noon(2) + 100)
        self.h.log_path.with_name("agent.log.1").touch()
        self.assert_rows_are_calls()

    def test_a_call_that_is_logged_under_another_name_counts_once_early_in_its_quarter_hour(self):
        chat(self.h, "other", 2, noon(3))
        self.m.hermes().call("a", at=noon(2) + 1)
        self.m.run_checked()
        for at in (noon(2) + 10.5, noon(2) + 800.5):
            self.m.hermes().call("a", at=at, tokens=REVIEW)
            self.h.log_call("its parent", at - 0.004, 1, "glm-5.2", "zai", REVIEW, 2.5)
        self.m.sync_checked()


class Counters(Logged):
    def test_routes_of_one_model_take_turns(self):
        for turn, mode in enumerate(("one", "two", "one")):
            chat(self.h, "a", 12, noon(2) + 300 * turn, mode=mode)
        self.assert_rows_are_calls()

    def test_the_records_decide_for_a_hermes_without_a_usage_table(self):
        h = self.m.hermes("old", shape="sessions-only", logs="0.19")
        chat(h, "a", 2, noon(5))
        saved = h.backup()
        for day, count in ((4, 3), (3, 5), (2, 1)):
            h.restore(saved)
            chat(h, "a", count, noon(day))
            self.assert_rows_are_calls()

    def test_a_call_keeps_its_detail_in_the_log_of_any_profile(self):
        work = self.m.hermes("work", logs="0.19")
        self.h.log_path = work.log_path
        chat(self.h, "a", 3, noon(2))
        self.assert_rows_are_calls()

    def test_the_records_decide_the_tokens_of_a_copy_that_is_renamed(self):
        h = self.m.hermes("work", logs="0.19")
        h.call("a", at=noon(5) + 0.5, tokens=REVIEW)
        shutil.copytree(h.home, h.home.with_name("copy"))
        self.m.run_checked()
        h.call("a", at=noon(4) + 0.5, tokens=(9000, 1, 0, 0))
        self.m.hermes("copy", logs="0.19").call("a", at=noon(3) + 0.5, tokens=(1, 1, 0, 0))
        self.m.run_checked()
        self.m.hermes("copy", logs="0.19").call("a", 2, at=noon(2) + 0.5, every=9, tokens=(50, 50, 0, 0))
        h.home.with_name("copy").rename(h.home.with_name("renamed"))
        self.assert_rows_are_calls()

    def test_calls_that_were_booked_from_the_log_come_back_with_a_restore(self):
        h = self.h
        chat(h, "a", 2, noon(5))
        self.m.run_checked()
        earlier = h.backup()
        chat(h, "a", 5, noon(4))
        later = h.backup()
        h.restore(earlier)
        chat(h, "a", 2, noon(3))
        self.assert_rows_are_calls()
        h.restore(later)
        self.assert_rows_are_calls()
        chat(h, "a", 2, noon(2))
        self.assert_rows_are_calls()

    def test_a_restore_that_is_undone_after_other_calls_adds_none_of_the_old_ones(self):
        h = self.m.hermes()
        h.call("a", at=noon(6))
        earlier = h.backup()
        h.call("a", 2, at=noon(5), every=9, tokens=(90_000, 9000, 90_000, 900), cost=0.5)
        later = h.backup()
        self.m.run_checked()
        h.restore(earlier)
        self.m.run_checked()
        h.call("a", 2, at=noon(4), every=9)
        self.m.run_checked()
        h.restore(later)
        h.call("a", 3, at=noon(3), every=9)
        self.m.sync_checked()

    def test_one_models_hidden_calls_take_nothing_from_another(self):
        chat(self.h, "a", 1, noon(5))
        saved = self.h.backup()
        chat(self.h, "a", 5, noon(4))
        self.m.run_checked()
        self.h.restore(saved)
        chat(self.h, "a", 3, noon(3))
        chat(self.h, "a", 1, noon(2), model="gpt-5")
        chat(self.m.hermes(), "a", 1, noon(2) + 100, model="gpt-5")
        self.assert_rows_are_calls()

    def test_no_record_is_added_to_a_growth_that_may_hold_its_tokens(self):
        """Just after a restore, the records are too new to decide for a Hermes without a usage table."""
        now, h = int(time.time()), self.m.hermes("old", shape="sessions-only", logs="0.19")
        chat(h, "a", 1, noon(5))
        saved = h.backup()
        h.call("a", 2, at=noon(4), tokens=(1, 1, 0, 0), cost=1e-6)
        self.m.run_checked()
        h.restore(saved)
        h.call("a", 5, at=now - 30, every=2)
        self.m.run_checked()
        with clock_at(now + DAY):
            self.m.run_checked()
        self.assertLessEqual(self.m.dashboard.totals().output, self.m.expected().output)

    def test_the_review_of_a_profile_that_is_renamed_within_the_hour(self):
        now, h = int(time.time()), self.m.hermes("work", logs="0.19")
        chat(h, "a", 2, now - 999)
        h.review("a", REVIEW, at=now - 65)
        self.m.run_checked()
        h.home.rename(h.home.with_name("job"))
        with clock_at(now + 3700):
            self.assert_rows_are_calls()

    def test_calls_without_a_row_outgrow_a_second_seed(self):
        h = self.m.hermes()
        h.call("a", 2, tokens=(9, 9, 9, 9), cost=1e-5)
        h.sql("UPDATE sessions SET billing_mode = 'another'")
        h.migrate()
        self.m.sync_checked()
        h.call("a", 2, usage_row=False)
        self.m.sync_checked()

    def test_reasoning_that_grows_by_itself_costs_nothing(self):
        self.h.call("a", 2, cost=0)
        self.m.run_checked()
        self.h.sql("UPDATE session_model_usage SET reasoning_tokens = 1700000000, last_seen = last_seen + 0.001")
        self.m.run_checked()
        self.assert_reconciled()


class Adoption(Logged):
    def lose_the_ledger(self):
        self.m.run_checked()
        shutil.rmtree(self.m.state)

    def test_calls_keep_their_tokens_when_the_cache_writes_are_shared_anew(self):
        self.h.call("a", at=noon(3) + 0.5, tokens=(7000, 10, 0, 3))
        self.lose_the_ledger()
        for number, tokens in enumerate(((5, 1, 0, 900), (811, 2, 0, 7), (3, 3, 0, 4000))):
            self.h.call("a", at=noon(2) + 9.5 * number, tokens=tokens)
        self.m.sync_checked("--adopt")
        prompts = [call.tokens[0] + call.tokens[3] for call in self.m.dashboard.calls()]
        self.assertEqual(prompts, [7003, 905, 818, 4003])

    def test_a_review_that_was_waiting_is_added_though_later_calls_were_delivered(self):
        now = int(time.time())
        chat(self.h, "a", 2, now - 999)
        self.h.review("a", REVIEW, at=now - 600)
        chat(self.h, "a", 2, now - 300)
        self.lose_the_ledger()
        with clock_at(now + DAY):
            self.assert_rows_are_calls("--adopt")

    def test_a_review_that_hermes_counted_late_and_whose_line_is_gone(self):
        chat(self.h, "a", 2, noon(2))
        self.h.review("a", REVIEW, at=noon(2) + 100)
        self.lose_the_ledger()
        self.h.call("a", at=noon(2) + 9000, task="background_review", tokens=REVIEW, shown=False)
        self.h.log_path.unlink()
        self.assert_rows_are_calls("--adopt")

    def test_copies_that_went_their_own_ways_add_nothing(self):
        h = self.m.hermes("work", logs="0.19")
        chat(h, "a", 2, noon(5))
        shutil.copytree(h.home, h.home.with_name("copy"))
        self.m.run_checked()
        chat(h, "a", 3, noon(4))
        chat(self.m.hermes("copy", logs="0.19"), "a", 5, noon(3))
        self.lose_the_ledger()
        chat(h, "a", 2, noon(2))
        self.assert_rows_are_calls("--adopt")

    def test_calls_that_only_a_later_sync_finds_in_the_log(self):
        now, h = int(time.time()), self.m.hermes("work", shape="sessions-only", logs="0.19")
        chat(h, "a", 2, noon(5))
        shutil.copytree(h.home, h.home.with_name("copy"))
        self.m.run_checked()
        copy = self.m.hermes("copy", shape="sessions-only", logs="0.19")
        chat(copy, "a", 3, noon(4))
        chat(h, "a", 2, now - 40)
        self.lose_the_ledger()
        self.m.run_checked("--adopt")
        chat(h, "a", 1, now + 100)
        with clock_at(now + 200):
            self.assert_rows_are_calls()

    def test_a_session_that_has_other_counters_than_its_rows_name(self):
        original, target = self.m.hermes(), self.m.hermes("work")
        original.call("in part", 2, at=noon(4), every=9, usage_row=False)
        for session in ("whole", "in part"):
            original.call(session, 4, at=noon(3), every=9)
        self.lose_the_ledger()
        for session in ("whole", "in part"):
            target.take(session, original, usage_rows=False)
            original.delete(session)
            target.call(session, 2, at=noon(2), every=9, usage_row=False)
        self.m.sync_checked("--adopt")
