"""State folders that a Python from the Microsoft Store has in its private copy of %LOCALAPPDATA%."""

import os
import sys
import unittest
from unittest import mock

from install_fakes import InstallerTest
from world import MachineTest

import hermes_usage_sync as sync

windows_only = unittest.skipUnless(os.name == "nt", "needs Windows' cmd")


def private_folder(app_data, version):
    package = f"PythonSoftwareFoundation.Python.{version}_qbz5n2kfra8p0"
    return app_data / "Packages" / package / "LocalCache" / "Local" / "hermes-usage-sync"


class Choice(MachineTest):
    def test_every_python_takes_the_folder_that_was_used_last(self):
        # For each folder: the days on which its ledger last delivered and last changed, or 0.
        cases = [
            ({"3.12": (1, 1)}, "3.12"),
            ({"3.12": (0, 1)}, "3.12"),
            ({"3.12": (0, 0)}, "3.12"),
            ({"3.12": (2, 2), "3.13": (1, 3)}, "3.12"),
            ({"3.12": (1, 1), "usual": (0, 2)}, "3.12"),
            ({"3.12": (1, 1), "usual": (1, 1)}, "3.12"),  # as that Python sees it
            ({"3.12": (0, 2), "usual": (1, 1)}, "usual"),
            ({"3.12": (1, 1), "3.13": (0, 0), "usual": (2, 2)}, "usual"),
        ]
        for number, (uses, expected) in enumerate(cases):
            app_data = self.m.home / f"case {number}"
            folders = {name: private_folder(app_data, name) for name in uses}
            folders["usual"] = app_data / "hermes-usage-sync"
            for name, days in uses.items():
                folders[name].mkdir(parents=True)
                for file, day in zip(("sync-state.db.last-sync", "sync-state.db"), days):
                    if day:
                        (folders[name] / file).touch()
                        os.utime(folders[name] / file, (day * 86400, day * 86400))
            ledgers = len(list(app_data.rglob("*.db")))
            with self.subTest(uses), mock.patch.dict(os.environ, {"LOCALAPPDATA": str(app_data)}, clear=True):
                with mock.patch.object(sys, "platform", "win32"):
                    self.assertEqual(sync.state_folder(), str(folders[expected]))
                # A private folder would hide the usual one from its Python.
                left = {name for name in uses if folders[name].exists()}
                self.assertEqual(left, {"usual"} if expected == "usual" else set(uses))
                self.assertEqual(len(list(app_data.rglob("*.db"))), ledgers)

    @windows_only
    def test_a_store_python_leaves_a_new_folder_to_cmd(self):
        folder = self.m.home / "new & 100% %PATH%" / "state"
        prefix = r"C:\Program Files\WindowsApps\PythonSoftwareFoundation.Python.3.12"
        with mock.patch.object(sys, "base_prefix", prefix), mock.patch.object(os, "makedirs"):
            sync.make_folder(str(folder))
        self.assertTrue(folder.is_dir())


@windows_only
class PrivateLedger(InstallerTest):
    def setUp(self):
        super().setUp()
        self.private = private_folder(self.m.state.parent, "3.12")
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

    def test_a_ledger_that_never_delivered_makes_way_for_it_and_the_prices_stay(self):
        self.m.run_checked(script="tools/hermes_cost", HERMES_USAGE_SYNC_HOME=str(self.m.state))
        self.m.write_prices({"model": "another", "per_call": 1})
        self.assertRegex(self.install_checked("schedule", "--via", "launchd"), "Set aside.*Moved the ledger")
        self.fire_agent_checked()
        self.m.assert_agrees()
        self.assertTrue((self.m.state / "prices.json").exists())
        self.assertEqual(len(list(self.m.state.parent.glob("*.unused-*/sync-state.db"))), 1)
