"""What --check and --report say."""

import shutil
import time

from world import OURS, TOKENS, ScriptTest, used


class Health(ScriptTest):
    def test_the_report_walks_from_hermes_to_the_dashboard(self):
        m, h = self.m, used(self.m)
        h.delete("old")
        shutil.copytree(m.root, m.home / "copy")
        (m.root / "profiles").mkdir()
        (m.home / "copy").rename(m.root / "profiles/copy")
        h.call("free", 2, provider="openai-codex")
        m.run_checked()
        h.call("waiting", 3)
        report = m.json_checked("--report")
        steps = {name: step["calls"] for name, step in report["differences"].items()}
        self.assertEqual(steps, {"copies": -5, "pruned": 10, "pending": -3, "priced": 0})
        for key in (*TOKENS, "cost_usd"):
            walked = report["hermes"][key] + sum(step[key] for step in report["differences"].values())
            self.assertAlmostEqual(walked, report["ccSwitch"][key])
        lines = m.run_checked("--report").stdout.splitlines()
        self.assertTrue(lines[0].startswith("Reconciled") and max(map(len, lines)) <= 80, lines)

    def test_the_report_notices_edited_rows(self):
        m = self.m
        used(m)
        m.dashboard.sql(f"UPDATE proxy_request_logs SET total_cost_usd = '9' WHERE {OURS}")
        self.assertIn("--reprice", m.json_checked("--report", code=42)["problems"][0])
        m.sync_checked("--reprice")
        m.dashboard.sql(f"UPDATE proxy_request_logs SET input_tokens = 9 WHERE {OURS}")
        self.assertIn("--purge", m.json_checked("--report", code=42)["problems"][0])

    def test_check_complains_about_a_quiet_or_failing_schedule(self):
        m = self.m
        used(m)

        def problems(*runs):
            lines = [
                time.strftime("%Y-%m-%d %H:%M:%S ", time.localtime(time.time() - ago)) + text for ago, text in runs
            ]
            (m.state / "sync.log").write_text("\n".join(lines))
            return " ".join(m.json_checked("--check", code=(0, 42))["problems"])

        self.assertEqual(problems((7200, "inserted=0"), (60, "exit=30 error=busy")), "")
        self.assertIn("quiet", problems((2 * 86400, "inserted=0")))
        self.assertIn("error=busy", problems(*[(60, "exit=30 error=busy")] * 3))
