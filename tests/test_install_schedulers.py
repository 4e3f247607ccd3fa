"""What each scheduler is given, against models of them; the commands themselves are run."""

import json
import os
import re
import shutil
import subprocess
import sys
import unittest
from datetime import datetime
from unittest import mock

from install_fakes import REAL_RUN, InstallerTest, as_cron_runs, jobs_in, posix_only, save_jobs, schtasks
from world import Dashboard

ANALYZE = shutil.which("systemd-analyze")


class Cron(InstallerTest):
    def test_other_lines_stay_byte_for_byte(self):
        others = b"MAILTO=me\r\n# caf\xe9\x0c\n\n5 * * * * backup hermes-usage-sync # hermes-usage-sync"
        self.crontab.content = others
        self.install_checked("schedule", "--via", "cron")
        self.crontab.content += b"@reboot later\n"
        self.install_checked("schedule", "--via", "cron", "--every", 5)
        self.install_checked("uninstall")
        self.assertEqual(self.crontab.content, others + b"\n@reboot later\n")

    def test_a_crontab_that_cannot_be_read_is_not_replaced(self):
        self.crontab.content = b"@daily backup\n"
        self.crontab.refuses.add("-l")
        self.assertIn("left alone", self.install_checked("schedule", "--via", "cron", code=30))
        self.assertEqual(self.crontab.content, b"@daily backup\n")

    def test_intervals_become_even_steps(self):
        for every, fields in {1: "*/1 *", 15: "*/15 *", 60: "0 */1", 360: "0 */6", 1440: "0 0"}.items():
            self.install_checked("schedule", "--via", "cron", "--every", every)
            self.assertTrue(self.crontab.lines()[0].startswith(f"{fields} * * * "), self.crontab.lines())

    @posix_only
    def test_the_line_fills_the_dashboard(self):
        self.install_checked("schedule", "--via", "cron")
        self.fire_checked(as_cron_runs(*self.crontab.lines()), shell=True)
        self.m.assert_agrees()

    @posix_only
    def test_a_command_too_long_for_cron_runs_from_a_file(self):
        excluded = [f"--exclude-provider=provider-{number}" for number in range(40)]
        self.install_checked("schedule", "--via", "cron", "--", *excluded, "--status-code", 299)
        self.assertLess(len(self.crontab.content), 1000)
        self.fire_checked(as_cron_runs(*self.crontab.lines()), shell=True)
        self.assertEqual(
            self.m.dashboard.sql("SELECT COUNT(*) FROM proxy_request_logs WHERE status_code = 299"), [(3,)]
        )
        self.install_checked("uninstall")
        self.assertEqual(list(self.m.state.glob("*.py")), [])


class Launchd(InstallerTest):
    def test_the_agent_fills_the_dashboard(self):
        self.install_checked("schedule", "--via", "launchd")
        self.assertEqual((self.agent()["StartInterval"], self.agent()["RunAtLoad"]), (900, True))
        self.assertTrue((self.m.home / "Library/LaunchAgents/local.hermes-usage-sync.plist").is_file())
        self.fire_agent_checked()
        self.m.assert_agrees()

    def test_a_python_that_cannot_start_leaves_a_log_that_status_names(self):
        self.install_checked("schedule", "--via", "launchd")
        log = self.agent()["StandardErrorPath"]
        with open(log, "ab") as errors:
            REAL_RUN([sys.executable, "gone.py"], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=errors)
        self.assertRegex(self.install_checked("status", code=42), "could not run the sync.*launchd.log")
        self.fire_agent_checked()
        self.install_checked("status")

    def test_a_refused_change_loads_the_old_agent_again(self):
        self.install_checked("schedule", "--via", "launchd")
        self.launchctl.refuses.add(5 * 60)
        self.install_checked("schedule", "--via", "launchd", "--every", 5, code=30)
        self.assertEqual(self.agent()["StartInterval"], 900)

    def test_variables_and_relative_paths_hold_under_the_scheduler(self):
        self.m.root.rename("moved hermes")
        self.m.dashboard = Dashboard(self.m.home / "moved dashboard" / "cc-switch.db")
        variables = {"HERMES_HOME": "moved hermes", "CC_SWITCH_HOME": "~/moved dashboard", "API_KEY": "sk-secret"}
        self.install_checked(
            "schedule", "--via", "launchd", "--", "--state-db=my.db", HERMES_USAGE_SYNC_HOME="logs", **variables
        )
        self.fire_agent_checked()
        self.m.assert_agrees()
        self.assertTrue(os.path.isfile("my.db") and os.path.isfile("logs/sync.log"))
        self.assertNotIn("sk-secret", str(self.agent()))

    @posix_only
    def test_a_remotes_program_is_still_found(self):
        os.mkdir("bin")
        with open("bin/far-python", "w", opener=lambda path, flags: os.open(path, flags, 0o700)) as program:
            program.write(f'#!/bin/sh\nHERMES_HOME="$HOME/far" exec "{sys.executable}" "$@"\n')
        self.m.root.rename("far")
        self.install_checked(
            "schedule", "--via", "launchd", "--", "--remote", "far-python", PATH=os.path.abspath("bin")
        )
        self.fire_agent_checked()
        self.m.assert_agrees()


class Systemd(InstallerTest):
    def units(self, config=".config"):
        return [self.m.home / config / f"systemd/user/hermes-usage-sync.{kind}" for kind in ("service", "timer")]

    @unittest.skipUnless(ANALYZE, "needs systemd-analyze")
    def test_systemd_accepts_the_units(self):
        self.install_checked("schedule", "--via", "systemd", "--every", 7)
        # systemd-analyze puts the units' folder in a list of paths, where an odd name does not survive.
        copies = [shutil.copy(unit, self.elsewhere.home) for unit in self.units()]
        done = REAL_RUN([ANALYZE, "verify", *copies], capture_output=True, encoding="utf-8")
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertNotIn("hermes-usage-sync", done.stderr)
        self.assertIn("OnUnitActiveSec=7min\n", self.units()[1].read_text())

    @posix_only
    def test_the_service_fills_the_dashboard(self):
        self.install_checked("schedule", "--via", "systemd")
        line = re.search("ExecStart=(.*)", self.units()[0].read_text("utf-8")).group(1)
        # systemd.service(5): %% and $$ stand for one sign; a single one would be replaced.
        line = re.sub(r"([%$])(.)", lambda found: found[1] if found[1] == found[2] else "replaced", line)
        words = re.findall(r""""(?:\\.|[^"])*"|'[^']*'|\S+""", line)
        self.fire_checked([json.loads(word) if word[0] == '"' else word.strip("'") for word in words])
        self.m.assert_agrees()

    def test_units_under_xdg_config_home_are_linked_for_systemd(self):
        self.install_checked("schedule", "--via", "systemd", XDG_CONFIG_HOME=str(self.m.home / "xdg"))
        self.assertIn(["--user", "link", "--force", *map(str, self.units("xdg"))], self.systemctl.calls)
        self.assertTrue(all(unit.is_file() for unit in self.units("xdg")))


class TaskScheduler(InstallerTest):
    def test_the_task_runs_on_battery_catches_up_and_opens_no_window(self):
        self.install_checked("schedule", "--via", "schtasks", "--every", 90)
        expected = {
            "Triggers/TimeTrigger/Repetition/Interval": "PT90M",
            "Triggers/TimeTrigger/Repetition/Duration": None,
            "Settings/DisallowStartIfOnBatteries": "false",
            "Settings/StopIfGoingOnBatteries": "false",
            "Settings/StartWhenAvailable": "true",
            "Principals/Principal/LogonType": "InteractiveToken",
        }
        self.assertEqual({path: self.schtasks.value(path) for path in expected}, expected)
        self.assertRegex(self.schtasks.value("Actions/Exec/Command"), r'pythonw\.exe"?$')
        self.assertTrue(datetime.fromisoformat(self.schtasks.value("Triggers/TimeTrigger/StartBoundary")).tzinfo)
        self.assertNotIn("%PATH%", self.schtasks.value("Actions/Exec/Arguments"))

    def test_version_1s_task_is_replaced_and_others_stay(self):
        self.schtasks.tasks = {"hermes-usage-sync": "<Task>old</Task>", "backup": "<Task>mine</Task>"}
        self.install_checked("schedule", "--via", "schtasks")
        self.assertEqual(self.schtasks.value("Triggers/TimeTrigger/Repetition/Interval"), "PT15M")
        self.schtasks.tasks["hermes-usage-sync"] = "<Task>old</Task>"
        self.install_checked("schedule", "--via", "hermes")
        self.assertEqual(self.schtasks.tasks, {"backup": "<Task>mine</Task>"})

    def test_the_arguments_of_version_1s_task_are_named_before_they_go(self):
        arguments = r'"C:\a b\scheduled_sync.py" --log x.log -- --state-db &quot;D:\R&amp;D\s.db&quot;'
        self.schtasks.tasks["hermes-usage-sync"] = f"<Task><Exec><Arguments>{arguments}</Arguments></Exec></Task>"
        kept = r'again with -- --state-db "D:\R&D\s.db"'
        self.assertIn(kept, self.install_checked("schedule", "--via", "schtasks", "--dry-run"))
        self.assertIn(kept, self.install_checked("schedule", "--via", "schtasks"))
        self.assertNotIn("To keep them", self.install_checked("schedule", "--via", "schtasks"))

    def test_a_python_that_would_open_a_window_is_refused(self):
        with mock.patch.object(schtasks, "windowless_python", lambda job: str(self.elsewhere.home / "bare.exe")):
            self.assertIn("open a window", self.install_checked("schedule", "--via", "schtasks", code=30))
        self.assertEqual(self.schtasks.tasks, {})

    def test_a_disabled_task_is_noticed(self):
        self.schtasks.tasks["hermes-usage-sync"] = "<Task><Settings><Enabled>false</Enabled></Settings></Task>"
        self.assertIn("switched off", self.install_checked("status", code=42))

    @unittest.skipUnless(os.name == "nt", "needs pythonw.exe")
    def test_the_task_fills_the_dashboard(self):
        import winreg

        self.install_checked("schedule", "--via", "schtasks")
        line = " ".join(self.schtasks.value(f"Actions/Exec/{part}") for part in ("Command", "Arguments"))
        self.fire_checked(winreg.ExpandEnvironmentStrings(line))
        self.m.assert_agrees()


class HermesCron(InstallerTest):
    def setUp(self):
        super().setUp()
        self.work = self.m.hermes("work").path.parent

    def test_the_jobs_script_fills_the_dashboard(self):
        self.install_checked("schedule", "--via", "hermes")
        (job,) = jobs_in(self.m.root)
        self.fire_checked([sys.executable, str(self.m.root / "scripts" / job["script"])])
        self.m.assert_agrees()

    def test_other_jobs_stay_even_under_our_name(self):
        theirs = {"id": "theirs", "name": "hermes-usage-sync", "script": None, "schedule": {"kind": "cron"}}
        save_jobs(self.m.root, [theirs], "utf-8-sig")
        self.install_checked("schedule", "--via", "hermes")
        self.install_checked("uninstall")
        self.assertEqual(jobs_in(self.m.root), [theirs])

    def test_the_job_goes_to_the_profile_in_use_and_moves_on_request(self):
        def counts():
            return len(jobs_in(self.m.root)), len(jobs_in(self.work))

        self.install_checked("schedule", "--via", "hermes", HERMES_HOME=str(self.work))
        self.assertEqual(counts(), (0, 1))
        (self.m.root / "active_profile").write_text("work\n")
        self.install_checked("schedule", "--via", "hermes", "--profile", "Default")
        self.assertEqual(counts(), (1, 0))
        self.install_checked("schedule", "--via", "hermes")
        self.assertEqual(counts(), (0, 1))
        self.assertIn(
            "default, work", self.install_checked("schedule", "--via", "hermes", "--profile", "play", code=10)
        )

    def test_a_job_under_another_hermes_home_is_still_removed(self):
        os.mkdir("other")
        self.install_checked("schedule", "--via", "hermes", HERMES_HOME="other")
        self.assertEqual(len(jobs_in(self.m.home / "other")), 1)
        self.install_checked("uninstall")
        self.assertEqual(jobs_in(self.m.home / "other"), [])

    def test_a_paused_job_is_noticed_and_replaced(self):
        self.install_checked("schedule", "--via", "hermes")
        save_jobs(self.m.root, [dict(job, enabled=False) for job in jobs_in(self.m.root)])
        self.assertIn("switched off", self.install_checked("status", code=42))
        self.install_checked("schedule", "--via", "hermes")
        self.assertEqual([job.get("enabled", True) for job in jobs_in(self.m.root)], [True])

    def test_a_removal_that_only_seems_to_work_is_noticed(self):
        self.install_checked("schedule", "--via", "hermes")
        self.hermes.refuses.add("remove")
        self.assertIn("did not remove", self.install_checked("uninstall", code=30))

    def test_jobs_that_are_keyed_by_id_are_found(self):
        self.install_checked("schedule", "--via", "hermes")
        save_jobs(self.m.root, {job.pop("id"): job for job in jobs_in(self.m.root)})
        self.assertIn("via hermes: job job1", self.install_checked("status"))

    def test_a_damaged_list_of_jobs_is_left_alone(self):
        save_jobs(self.m.root, [], "utf-16")
        self.assertIn("jobs.json", self.install_checked("schedule", "--via", "hermes", code=30))
        self.assertEqual(self.hermes.calls, [])
