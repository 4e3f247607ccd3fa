"""When calls are dated where no log tells."""

import time

from sync_world import ScriptTest
from world import OURS, noon


class WithoutRecords(ScriptTest):
    def test_a_long_session_lands_on_its_own_days(self):
        m = self.m
        h = m.hermes()
        for days, calls in ((40, 7), (39, 1), (12, 30), (3, 2)):
            h.call("chat", calls, at=noon(days), every=60)
        m.sync_checked()
        h.call("chat", 4, at=noon(2))
        h.call("chat", 5, at=noon(1), model="gpt-5")
        h.call("chat", 3)
        m.sync_checked()

    def test_calls_keep_their_day_in_any_time_zone(self):
        m = self.m
        midnight = noon(5) // 86400 * 86400 - 5.75 * 3600  # in Kathmandu
        m.hermes().call("chat", 9, at=midnight - 50, every=20)
        m.run_checked()
        times = [at for (at,) in m.dashboard.sql(f"SELECT created_at FROM proxy_request_logs WHERE {OURS}")]
        self.assertEqual((len(times), sum(at < midnight for at in times)), (9, 3))

    def test_compaction_copies_do_not_move_calls(self):
        m, h = self.m, self.m.hermes()
        h.call("chat", 4, at=noon(9), every=60)
        for copy in range(4):
            h.sql("INSERT INTO messages VALUES (NULL, 'chat', 'assistant', '', NULL, ?)", noon(5) + copy / 1e5)
        h.call("chat", 2, at=noon(2), every=60)
        m.sync_checked()

    def test_an_auxiliary_call_in_an_old_session_lands_today(self):
        m, h = self.m, self.m.hermes()
        h.call("chat", at=noon(9), task="compression")
        m.sync_checked()
        h.call("chat", 3, task="compression")
        m.sync_checked()

    def test_a_clock_that_is_ahead_puts_nothing_in_the_future(self):
        self.m.hermes().call("a", 3, at=time.time() + 3600, shown=False)
        self.assertEqual(self.m.json_checked()["inserted"], 3)
        self.assertLessEqual(self.m.dashboard.sql("SELECT MAX(created_at) FROM proxy_request_logs")[0][0], time.time())

    def test_a_route_that_is_used_again_does_not_take_the_days_of_another(self):
        m, h = self.m, self.m.hermes()
        h.call("a", at=noon(9))
        h.call("a", 3, at=noon(8), every=86400, model="gpt-5")
        m.sync_checked()
        h.call("a", 3, at=noon(2), every=60)
        m.sync_checked()

    def test_auxiliary_calls_go_where_their_session_was_active(self):
        h = self.m.hermes()
        for day, calls in ((22, 6), (12, 2), (2, 4)):
            h.call("chat", calls, at=noon(day), every=60)
            h.call("chat", calls // 2, at=noon(day) + 5, every=60, task="vision")
        self.m.sync_checked()

    def test_copies_of_a_message_with_its_old_time_count_once(self):
        h = self.m.hermes()
        h.call("chat", 3, at=noon(9), every=60)
        for _ in range(2):
            h.sql("INSERT INTO messages (session_id, role, timestamp) SELECT session_id, role, timestamp FROM messages")
        h.call("chat", 6, at=noon(2), every=60)
        self.m.sync_checked()

    def test_calls_whose_messages_are_gone_spread_over_the_time_before_the_first_that_is_left(self):
        h = self.m.hermes()
        for day in range(11, 1, -1):
            h.call("chat", 10, at=noon(day), every=60)
        h.sql("DELETE FROM messages WHERE timestamp < ?", noon(2) - 60)
        self.m.sync_checked(requests=100)
        days = self.m.dashboard.requests_by("date")
        self.assertEqual((len(days), max(days.values()) <= 16), (10, True), days)
