"""What the demo shows of the views."""

from world import MachineTest


class Demo(MachineTest):
    def test_it_shows_a_call_a_failure_a_plan_and_one_alert(self):
        shown = self.m.run_checked(script="tools/demo.py").stdout
        self.assertRegex(shown, r"gpt-5\.5 +[\d,]+ +[\d,]+ +\d+\.\ds +~\$0\.\d+")
        self.assertIn("failed: 429 RateLimitError", shown)
        self.assertRegex(shown, r"\nzai .* included")
        self.assertEqual(shown.count("Job price watch (default) is running away."), 1)
