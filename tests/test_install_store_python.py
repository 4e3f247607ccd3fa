"""A ledger that a Python from the Microsoft Store left in its private copy of %LOCALAPPDATA%."""

import os
import unittest

from install_fakes import InstallerTest


@unittest.skipUnless(os.name == "nt", "only Windows has such Pythons")
class StorePython(InstallerTest):
    def setUp(self):
        super().setUp()
        package = self.m.state.parent / "Packages" / "PythonSoftwareFoundation.Python.3.12_qbz5n2kfra8p0"
        self.private = package / "LocalCache" / "Local" / "hermes-usage-sync"
        self.m.sync_checked(HERMES_USAGE_SYNC_HOME=str(self.private))
        self.m.hermes().call("later", 2)

    def test_another_python_goes_on_with_it(self):
        self.m.sync_checked()
        self.assertFalse(self.m.state.exists())

    def test_scheduling_moves_it_to_the_usual_place(self):
        self.assertIn("Moved the ledger", self.install_checked("schedule", "--via", "launchd"))
        self.fire_agent_checked()
        self.m.assert_agrees()
        self.assertEqual((self.private.exists(), self.m.ledger.exists()), (False, True))

    def test_it_outranks_a_ledger_that_never_delivered_and_is_not_moved_over_that(self):
        self.m.run_checked(script="tools/hermes_cost", HERMES_USAGE_SYNC_HOME=str(self.m.state))
        self.assertNotIn("Moved", self.install_checked("schedule", "--via", "launchd"))
        self.fire_agent_checked()
        self.m.assert_agrees()
        self.assertTrue((self.private / "sync.log").exists())
