"""Sessions that Hermes' migration has seeded twice, or that `hermes sessions recover` has made up."""

from sync_world import ScriptTest
from world import noon, used


class Recovery(ScriptTest):
    def test_a_recovered_session_is_still_known_without_its_rows(self):
        m, h = self.m, used(self.m)
        h.sql("UPDATE sessions SET started_at = started_at - 100")
        m.sync_checked()
        h.sql("DROP TABLE session_model_usage")
        m.sync_checked()
        h.sql("DELETE FROM messages")
        h.sql("UPDATE sessions SET source = 'recovered', estimated_cost_usd = estimated_cost_usd / 2")
        m.sync_checked()

    def test_a_second_seed_counts_once_after_its_session_is_recovered(self):
        m, h = self.m, self.m.hermes()
        for session in ("synced before", "never synced"):
            h.call(session, 4)
            h.sql("UPDATE sessions SET billing_mode = 'chat_completions'")
            h.migrate()
            if session == "synced before":
                m.sync_checked()
        h.recover()
        m.sync_checked()
        h.call("synced before", 2)
        h.call("never synced", 3, model="gpt-5")
        m.sync_checked()

    def test_a_recovered_session_that_goes_on_at_once_keeps_its_new_calls(self):
        m, h = self.m, self.m.hermes()
        h.call("seeded", 2, usage_row=False)
        h.migrate()
        for session in ("seeded", "imported"):
            h.call(session, 3, usage_row=False)
        m.sync_checked()
        h.recover()
        for session in ("seeded", "imported"):
            h.call(session, 4)
        m.sync_checked()

    def test_a_recovered_session_adds_nothing_when_its_rows_come_back(self):
        m, h = self.m, self.m.hermes()
        h.call("a", 2, usage_row=False)
        h.migrate()
        m.sync_checked()
        h.recover()
        h.sql("ALTER TABLE session_model_usage RENAME TO aside")
        m.sync_checked()
        h.sql("ALTER TABLE aside RENAME TO session_model_usage")
        h.call("a")
        m.sync_checked()

    def test_a_recovered_copy_is_known_by_its_seed_or_its_messages(self):
        m, h = self.m, self.m.hermes()
        h.call("seeded", 3, at=noon(2), usage_row=False)
        copy = m.hermes("copy")
        copy.restore(h.backup())
        copy.migrate()
        copy.recover()
        m.sync_checked()
        h.call("imported", 2, at=noon(1), usage_row=False)
        m.sync_checked()
        copy.restore(h.backup())
        m.sync_checked()
        copy.call("imported", 6)
        m.sync_checked()
        h.recover(keep_counters=True)
        h.call("imported", 5, model="gpt-5")
        m.sync_checked()

    def test_copies_that_both_go_on_after_one_is_recovered_both_count(self):
        m, h, copy = self.m, self.m.hermes(), self.m.hermes("copy")
        h.call("a", usage_row=False)
        copy.restore(h.backup())
        m.sync_checked()
        copy.recover()
        copy.call("a", 4, model="gpt-5")
        h.call("a", 3)
        m.sync_checked()

    def test_seeds_that_share_new_calls_make_no_extra_row(self):
        m, h = self.m, self.m.hermes()
        for session in ("synced before", "never synced"):
            h.call(session, 4, tokens=(9, 1, 9, 1), cost=1e-5)
            for mode in ("one", "two"):
                h.sql("UPDATE sessions SET billing_mode = ?", mode)
                h.migrate()
            if session == "synced before":
                m.sync_checked()
        h.call("synced before", 3, tokens=(1, 9, 1, 9), cost=1e-5, usage_row=False)
        h.call("never synced", 3, tokens=(1, 2, 1, 2), cost=1e-5, usage_row=False)
        m.sync_checked()
