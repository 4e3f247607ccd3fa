"""Sessions, and the subagents that work for them."""

from cost_world import CostTest, module
from world import noon


class Sessions(CostTest):
    def setUp(self):
        super().setUp()
        self.h = h = self.m.hermes()
        h.call("parent", 2)
        h.call("parent", 1, task="vision", model="gpt-5")
        h.call("child", 3, source="subagent", parent="parent")
        h.call("grandchild", 4, source="subagent", parent="child", model="gpt-5")
        h.call("branch", 5, parent="parent")

    def test_subagents_count_towards_their_session_and_a_branch_does_not(self):
        rows = self.rows_checked("sessions")
        self.assertEqual([(key, row["calls"]) for key, row in rows.items()], [("parent", 10), ("branch", 5)])
        self.assertEqual(
            [(row["key"], row["calls"]) for row in rows["parent"]["subagents"]], [("grandchild", 4), ("child", 3)]
        )
        self.assertIn("of which 2 subagents: 7 calls, ~$0.0700", self.text_checked("sessions"))

    def test_one_session_by_model_and_task(self):
        self.assertEqual(
            self.column_checked("calls", "session", "par"), {"glm-5.2": 5, "gpt-5": 4, "gpt-5 (vision)": 1}
        )
        self.assertEqual(self.column_checked("calls", "session", "child"), {"glm-5.2": 3, "gpt-5": 4})
        self.assertIn("no session nope", self.document_checked("session", "nope", code=2)["error"])

    def test_one_session_is_shown_whole_however_old(self):
        self.h.call("old", 2, at=noon(100))
        self.h.call("older", 2, at=noon(101))
        self.assertEqual(self.column_checked("calls", "session", "old"), {"glm-5.2": 2})
        self.assertEqual(self.column_checked("calls", "session", "old", "--days", 7), {})
        self.assertIn("old, older", self.document_checked("session", "ol", code=2)["error"])

    def test_equal_ids_in_two_profiles_keep_their_own_subagents(self):
        work = self.m.hermes("work")
        work.call("parent", 20)
        work.call("other-child", 30, source="subagent", parent="parent")
        found = {(row["key"], row["profile"]): row["calls"] for row in self.document_checked("sessions")["rows"]}
        self.assertEqual(found, {("parent", "work"): 50, ("parent", "default"): 10, ("branch", "default"): 5})
        self.assertEqual(self.column_checked("calls", "session", "parent", "--profile", "work"), {"glm-5.2": 50})

    def test_a_subagent_stays_with_a_parent_that_hermes_has_pruned(self):
        self.cost_checked("sessions")
        self.h.delete("parent")
        self.h.sql("UPDATE sessions SET parent_session_id = NULL WHERE parent_session_id = 'parent'")
        self.h.call("child", 1)
        self.assertEqual(self.column_checked("calls", "sessions"), {"parent": 11, "branch": 5})

    def test_a_parent_that_turns_up_later_gets_its_subagent(self):
        self.h.call("orphan", 6, source="subagent", parent="imported")
        self.assertEqual(self.column_checked("calls", "sessions")["orphan"], 6)
        self.h.call("imported", 1)
        self.assertEqual(self.column_checked("calls", "sessions"), {"parent": 10, "branch": 5, "imported": 7})

    def test_sessions_that_are_each_others_parent_count_once(self):
        self.h.call("a", 1, source="subagent", parent="b")
        self.h.call("b", 1, source="subagent", parent="a")
        self.assertEqual(self.column_checked("calls", "sessions"), {"parent": 10, "branch": 5, "a": 2})

    def test_a_long_table_ends_in_one_row_for_the_rest_and_json_is_complete(self):
        self.assertRegex(
            self.text_checked("sessions", "--limit", 1), r"\(all others\) 5 30,820 ~\$0.0500 total 15 92,460"
        )
        self.assertIn("(1 more) 5 30,820", self.text_checked("models", "--limit", 1))
        self.assertEqual(len(self.rows_checked("sessions", "--limit", 1)), 2)

    def test_a_run_shows_its_jobs_name(self):
        run = self.h.run_job("0a1b2c3d4e5f", noon(1))
        self.h.write_jobs(**{"0a1b2c3d4e5f": "Morning briefing"})
        self.assertEqual(self.rows_checked("sessions")[run]["job_name"], "Morning briefing")
        self.assertRegex(self.text_checked("sessions"), f"{run} (default )?Morning briefing 1")

    def test_a_chain_of_parents_ends_at_its_top(self):
        topmost = module("store.lineage").topmost
        self.assertEqual(topmost({4: 3, 3: 2, 2: 1, 9: 3}), {2: 1, 3: 1, 4: 1, 9: 1})
        self.assertEqual(topmost({1: 7, 7: 5, 5: 6, 6: 7}), {1: 5, 5: 5, 6: 5, 7: 5})
