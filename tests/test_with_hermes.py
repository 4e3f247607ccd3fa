"""The real Hermes talks to a mock model; the dashboard must show what the mock served."""

from real_hermes import Rig, needs_hermes
from world import TOKENS, MachineTest


@needs_hermes
class RealHermes(MachineTest):
    def assert_dashboard_shows_what_was_served(self, rig):
        self.m.run_checked()
        shown, served = self.m.dashboard.totals(), rig.truth()["total"]
        self.assertEqual(shown[:5], tuple(served[key] for key in ("calls", *TOKENS)))
        self.assertAlmostEqual(shown.cost, served["cost_usd"], places=8)
        self.assertTrue(self.m.json_checked("--report")["reconciled"])
        return shown.requests

    def test_two_profiles_across_two_syncs(self):
        with Rig(self.m.home) as rig:
            first = rig.chat("hello")
            rig.run("new profile", "profile", "create", "work", "--no-alias", "--no-skills")
            rig.configure(rig.home / "profiles" / "work")
            rig.chat("LOOP2", profile="work")
            self.assertEqual(self.assert_dashboard_shows_what_was_served(rig), 4)
            rig.chat("FAILONCE", "--resume", first)
            rig.chat("another model", "--resume", first, "-m", "mock-unpriced")
            rig.run("rename", "profile", "rename", "work", "job")
            rig.chat("LOOP1", profile="job")
            rig.cron("delegating", "DELEGATE")
            self.assertGreater(self.assert_dashboard_shows_what_was_served(rig), 10)
            self.assertEqual(self.m.json_checked("--check")["unpriced"], ["mock-unpriced"])
