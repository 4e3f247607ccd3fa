"""Profiles that are restored, renamed and copied."""

import shutil
import sqlite3
from contextlib import closing

from sync_world import ScriptTest
from world import noon, used


class Copies(ScriptTest):
    def test_a_restored_hermes_counts_only_new_calls(self):
        m = self.m
        h = used(m)
        older = h.backup()
        h.call("new", 5)
        m.sync_checked()
        newer = h.backup()
        for state in (older, newer, older):
            h.restore(state)
            m.sync_checked()
        h.call("new", 5)
        m.sync_checked()

    def test_a_renamed_profile_counts_once(self):
        m = self.m
        names = ("work", "job", "work")
        m.hermes("work").call("a", 10)
        m.sync_checked()
        for old, new in zip(names, names[1:]):
            (m.root / "profiles" / old).rename(m.root / "profiles" / new)
            m.hermes(new).call("a", 3)
            m.sync_checked()

    def test_a_copied_profile_counts_once_then_diverges(self):
        m = self.m
        h = m.hermes("work")
        h.call("a", 10)
        m.sync_checked()
        h.call("a", 2)
        for name in ("copy", "yet-another"):
            shutil.copytree(h.path.parent, m.root / "profiles" / name)
        m.sync_checked()
        h.call("a", 1)
        m.hermes("copy").call("a", 4)
        m.sync_checked()
        m.hermes("yet-another").restore(m.hermes("copy").backup())
        m.sync_checked()
        assert m.json_checked("--report")["reconciled"] is True

    def test_equal_ids_are_not_always_one_session(self):
        m = self.m
        h = m.hermes()
        h.call("api-1234", 5, at=noon(2))
        m.hermes("work").call("api-1234", 5, at=noon(1))
        m.sync_checked()
        h.delete("api-1234")
        h.call("api-1234", 7)
        m.sync_checked()
        h.sql("UPDATE sessions SET started_at = started_at - 100, source = 'recovered'")
        h.call("api-1234", 1)
        m.sync_checked()

    def test_an_undone_restore_is_seen_even_after_new_calls(self):
        m, h = self.m, self.m.hermes()
        h.call("a", 5, at=noon(3), every=60)
        older = h.backup()
        h.call("a", 5, at=noon(2), every=60)
        m.sync_checked()
        newer = h.backup()
        h.restore(older)
        m.sync_checked()
        h.restore(newer)
        h.call("a", 2)
        m.sync_checked()

    def test_calls_on_another_model_count_right_after_a_restore(self):
        m, h = self.m, used(self.m)
        older = h.backup()
        h.call("new", 5)
        m.sync_checked()
        h.restore(older)
        h.call("new", 2, model="gpt-5")
        m.sync_checked()

    def test_a_copy_refreshed_between_two_syncs_adds_nothing(self):
        m, h, copy = self.m, used(self.m), self.m.hermes("copy")
        for _ in range(3):
            h.call("new", 3)
            copy.restore(h.backup())
            h.call("new", 2)
            m.sync_checked()

    def test_copies_that_each_start_the_same_task_both_count(self):
        m, h, copy = self.m, used(self.m), self.m.hermes("copy")
        copy.restore(h.backup())
        for profile in (h, copy):
            profile.call("new", task="vision")
            m.sync_checked()

    def test_a_copy_that_lagged_only_in_auxiliary_calls_is_refreshed(self):
        m, h = self.m, self.m.hermes("original")
        copies = [m.hermes(name) for name in ("a-copy", "z-copy")]
        h.call("a")
        for _ in range(3):
            h.call("a", 4, task="vision")
            for copy in copies:
                copy.restore(h.backup())
            m.sync_checked()
            h.call("a", 2, task="vision")
            m.sync_checked()

    def test_a_session_that_moves_without_its_rows_counts_once(self):
        m, h, other = self.m, used(self.m), self.m.hermes("other")
        other.take("old", h, usage_rows=False)
        h.delete("old")
        m.sync_checked()
        h.recover(keep_counters=True)
        other.take("new", h, usage_rows=False)
        m.sync_checked()
        other.call("old", 2)
        m.sync_checked()

    def test_the_ledger_follows_a_rename_and_keeps_a_link_that_hermes_drops(self):
        m, h = self.m, self.m.hermes("work")
        h.call("child", parent="run")
        m.sync_checked()
        h.sql("UPDATE sessions SET parent_session_id = NULL")
        h.path.parent.rename(h.path.parent.with_name("job"))
        m.sync_checked()
        with closing(sqlite3.connect(str(m.ledger))) as db:
            found = "SELECT profile, parent FROM entries, files, sessions WHERE files.id = file"
            self.assertEqual(db.execute(found).fetchall(), [("job", "run")])

    def test_a_copy_that_is_read_before_its_original_counts_once(self):
        m, h, copy = self.m, used(self.m), self.m.hermes("copy")
        h.call("new", 2)
        copy.restore(h.backup())
        m.sync_checked("--hermes-db", copy.path)
        h.call("new", 3)
        m.sync_checked()
