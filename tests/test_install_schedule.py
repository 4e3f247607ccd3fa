"""`schedule` and `uninstall`, whichever the scheduler."""

import json
import os
import shlex
import sys
import unittest
from unittest import mock

from install_fakes import ODD, SCHEDULERS, InstallerTest, as_cron_runs, contents, jobs_in, posix_only
from world import PROJECT


class AnyScheduler(InstallerTest):
    def test_scheduling_again_in_any_way_leaves_one_schedule(self):
        for via in (*SCHEDULERS, SCHEDULERS[0]):
            for every in (15, 15, 30):
                self.install_checked("schedule", "--via", via, "--every", every)
                self.assertEqual(self.running(), [via])
            self.assertIn(f"Scheduled every 30 minutes via {via}", self.install_checked("status"))

    def test_uninstalling_leaves_the_ledger_and_no_file_of_the_schedule(self):
        self.m.perform_checked()
        before = contents(self.m.home)
        for via in SCHEDULERS:
            self.install_checked("schedule", "--via", via)
            self.assertIn(f"Removed the schedule via {via}", self.install_checked("uninstall"))
            self.assertEqual(self.running(), [])
        after = contents(self.m.home)
        self.assertEqual({os.path.basename(name) for name in after.keys() - before}, {"schedule.json", "jobs.json"})
        self.assertEqual({name: after[name] for name in before}, before)
        self.assertIn("Nothing is scheduled", self.install_checked("uninstall"))

    def test_a_dry_run_shows_the_definition_and_changes_nothing(self):
        self.install_checked("schedule", "--via", "cron")
        before = contents(self.m.home), self.crontab.content
        for via in SCHEDULERS:
            self.assertIn(
                "scheduled_sync.py", self.install_checked("schedule", "--via", via, "--every", 5, "--dry-run")
            )
        self.assertIn("Would remove the schedule via cron", self.install_checked("uninstall", "--dry-run"))
        self.assertEqual((contents(self.m.home), self.crontab.content), before)
        self.assertEqual(self.running(), ["cron"])

    def test_a_refused_schedule_leaves_the_old_one_running(self):
        self.install_checked("schedule", "--via", "cron")
        before = contents(self.m.home)
        refusals = {"schtasks": "/create", "launchctl": "bootstrap", "systemctl": "enable", "hermes": "create"}
        for via, (program, word) in zip(("schtasks", "launchd", "systemd", "hermes"), refusals.items()):
            self.programs[program].refuses.add(word)
            self.assertIn("not allowed", self.install_checked("schedule", "--via", via, code=30))
            self.assertEqual((self.running(), contents(self.m.home)), (["cron"], before))

    def test_an_old_schedule_that_will_not_go_is_reported(self):
        self.install_checked("schedule", "--via", "schtasks")
        self.schtasks.refuses.add("/delete")
        self.assertIn("may still run", self.install_checked("schedule", "--via", "cron", code=42))
        self.assertIn("There are 2 schedules", self.install_checked("status", code=42))
        self.assertIn("may still run", self.install_checked("uninstall", code=30))
        self.assertEqual(self.running(), ["schtasks"])

    def test_auto_takes_the_systems_own_scheduler(self):
        self.install_checked("schedule")
        self.assertEqual(self.running(), [{"win32": "schtasks", "darwin": "launchd"}.get(sys.platform, "systemd")])

    @unittest.skipUnless(sys.platform == "linux", "other systems have a scheduler of their own")
    def test_auto_takes_cron_where_systemd_does_not_answer(self):
        self.systemctl.refuses.add("--user")
        self.install_checked("schedule")
        self.assertEqual(self.running(), ["cron"])

    @unittest.skipUnless(sys.platform == "linux", "other systems have a scheduler of their own")
    def test_auto_takes_hermes_where_there_is_no_other(self):
        del self.programs["systemctl"], self.programs["crontab"]
        self.install_checked("schedule")
        self.assertEqual(self.running(), ["hermes"])

    def test_a_scheduler_that_is_not_there_is_named(self):
        self.programs.clear()
        for via in SCHEDULERS:
            self.assertIn("on PATH", self.install_checked("schedule", "--via", via, code=30))
        self.assertFalse(self.m.state.exists())

    def test_a_schedule_that_cannot_be_looked_at_is_not_called_removed(self):
        self.install_checked("schedule", "--via", "cron")
        del self.programs["crontab"]
        self.assertIn("may still run", self.install_checked("uninstall", code=30))

    def test_what_cannot_be_scheduled_is_refused_before_any_change(self):
        cases = {
            ("--every", "0"): "whole minutes",
            ("--every", "1.5"): "whole minutes",
            ("--every", "99999"): "whole minutes",
            ("--via", "at"): "cannot be 'at'",
            ("--via", "cron", "--every", "45"): "divides an hour",
            ("--profile", "default"): "needs --via hermes",
            ("--evry", "5"): "--evry",
            ("--", "--nonsense"): "--nonsense",
            ("--", "--purge"): "--purge cannot be scheduled",
            ("--", "--dry-run"): "--dry-run cannot be scheduled",
            ("--", "--import", "-"): "no standard input",
            ("--", "--remote", "bin/python3"): "full path",
            ("--", "--remote", "'ssh vps"): "Check its quotes",
            ("--", "--exclude-provider", "a\n* * * * * b"): "control character",
        }
        for arguments, message in cases.items():
            with self.subTest(arguments):
                self.assertIn(message, self.install_checked("schedule", *arguments, code=2))
        self.assertEqual((self.running(), self.m.state.exists()), ([], False))

    def test_scheduling_before_cc_switch_has_started_works_and_says_so(self):
        self.assertNotIn("will fail", self.install_checked("schedule"))
        self.m.dashboard.path.unlink()
        self.assertIn("Start CC Switch once", self.install_checked("schedule"))

    def test_ctrl_c_leaves_no_record_of_a_schedule(self):
        self.schtasks.answer = mock.Mock(side_effect=KeyboardInterrupt)
        self.assertIn("Interrupted", self.install_checked("schedule", "--via", "schtasks", code=130))
        self.assertEqual(contents(self.m.state), {})


class SchedulingAgain(InstallerTest):
    def command(self):
        return self.agent()["ProgramArguments"]

    def test_the_interval_and_the_scheduler_stay_until_others_are_given(self):
        self.install_checked("schedule", "--via", "cron", "--every", 30)
        self.assertIn("every 30 minutes via cron", self.install_checked("schedule"))
        self.assertIn("every 30 minutes via launchd", self.install_checked("schedule", "--via", "launchd"))
        self.assertIn("every 5 minutes via launchd", self.install_checked("schedule", "--every", 5))

    def test_a_hermes_job_stays_in_its_profile(self):
        work = self.m.hermes("work").path.parent
        self.install_checked("schedule", "--via", "hermes", "--profile", "work")
        self.install_checked("schedule", "--every", 30)
        self.assertEqual((len(jobs_in(self.m.root)), len(jobs_in(work))), (0, 1))

    def test_the_arguments_stay_until_others_are_given_or_cleared(self):
        self.install_checked("schedule", "--via", "launchd", "--", "--state-db", "my.db")
        os.chdir(self.elsewhere.home)
        self.assertIn("my.db", self.install_checked("schedule"))
        self.assertEqual(self.command()[-3:], ["--", "--state-db", str(self.m.home / "my.db")])
        self.install_checked("schedule", "--rows", "delta")
        self.assertEqual(self.command()[-3:], ["--", "--rows", "delta"])
        self.install_checked("schedule", "--")
        self.assertNotIn("--", self.command())

    def test_a_variable_stays_when_the_shell_no_longer_has_it(self):
        self.m.root.rename("moved")
        self.install_checked("schedule", "--via", "launchd", HERMES_HOME="moved")
        self.install_checked("schedule", "--", "--rows", "call")
        self.fire_agent_checked()
        self.m.assert_agrees()

    def test_a_state_folder_stays_when_the_shell_no_longer_names_it(self):
        too_long_for_a_crontab = ["--exclude-provider", "long" * 300]
        for via, arguments in (*((via, []) for via in SCHEDULERS), ("cron", too_long_for_a_crontab)):
            name = "张三's 100% %PATH%" if via == "schtasks" else ODD  # no name on Windows holds a quote
            state = self.elsewhere.home / "state" / name
            with self.subTest(via):
                first = "schedule", "--via", via, "--every", 30, *arguments
                self.install_checked(*first, HERMES_USAGE_SYNC_HOME=str(state))
                self.assertIn(f"every 30 minutes via {via}", self.install_checked("schedule"))
                self.assertIn(f"every 30 minutes via {via}", self.install_checked("status"))
                self.install_checked("uninstall")
                self.assertEqual((self.running(), os.listdir(state)), ([], ["schedule.json"]))
                self.assertFalse(self.m.state.exists())

    def test_a_new_state_folder_keeps_the_rest_and_then_stays(self):
        self.install_checked("schedule", "--via", "launchd", "--", "--rows", "delta")
        self.install_checked("schedule", HERMES_USAGE_SYNC_HOME="new")
        self.install_checked("schedule")
        expected = [f"HERMES_USAGE_SYNC_HOME={self.m.home / 'new'}", "--", "--rows", "delta"]
        self.assertEqual(self.command()[-4:], expected)

    def test_a_new_place_for_cc_switch_is_not_outranked_by_the_old_one(self):
        self.install_checked("schedule", "--via", "launchd", CC_SWITCH_DB="old.db")
        self.install_checked("schedule", CC_SWITCH_HOME=str(self.m.dashboard.path.parent))
        self.fire_agent_checked()
        self.m.assert_agrees()

    @posix_only
    def test_a_remotes_path_stays(self):
        os.mkdir("bin")
        self.install_checked("schedule", "--via", "launchd", "--remote", "far-python", PATH=os.path.abspath("bin"))
        self.install_checked("schedule", PATH="/bin")
        self.assertIn(f"PATH=/bin:{self.m.home / 'bin'}", self.command())

    def test_uninstall_forgets_it_all(self):
        self.install_checked("schedule", "--every", 30, "--", "--rows", "delta", CC_SWITCH_DB="old.db")
        self.install_checked("uninstall", "schedule")
        self.assertIn("every 15 minutes", self.install_checked("schedule", "--via", "launchd"))
        self.assertNotRegex(" ".join(self.command()), "old.db|delta")


class MadeByVersion2(InstallerTest):
    """Version 2.0.0 scheduled the project's own scheduled_sync.py."""

    def setUp(self):
        super().setUp()
        self.m.root.rename("moved")
        variables = {"HOME": self.m.home, "HERMES_HOME": self.m.home / "moved", "HERMES_USAGE_SYNC_HOME": self.m.state}
        command = [str(PROJECT / "tools" / "scheduled_sync.py")]
        command += [word for name, value in variables.items() for word in ("--env", f"{name}={value}")]
        command += ["--", "--cc-switch-db", str(self.m.dashboard.path)]
        self.record = {"every": 30, "since": 0, "via": "cron", "python": sys.executable, "command": command}
        self.write_record()
        line = shlex.join([sys.executable, *command]).replace("\\", "\\''").replace("%", "\\%")
        self.crontab.content = f"*/30 * * * * {line} # hermes-usage-sync: written by hermes-usage-install\n".encode()

    def write_record(self):
        self.m.state.mkdir(parents=True, exist_ok=True)
        (self.m.state / "schedule.json").write_text(json.dumps({**self.record, "hermes_home": None}))

    def test_it_keeps_working_and_can_be_removed(self):
        self.fire_checked([sys.executable, *self.record["command"]])
        self.m.assert_agrees()
        self.assertRegex(self.install_checked("status"), "every 30 minutes via cron.*inserted=3.*Run `setup`")
        self.install_checked("uninstall")
        self.assertEqual(self.running(), [])

    @posix_only
    def test_it_is_renewed_with_all_that_it_had(self):
        self.assertRegex(self.install_checked("schedule"), "every 30 minutes via cron.*--cc-switch-db")
        self.fire_checked(as_cron_runs(*self.crontab.lines()), shell=True)
        self.m.assert_agrees()

    def test_an_argument_that_is_no_longer_taken_is_traced_to_it(self):
        self.record["command"] += ["--row", "delta"]
        self.write_record()
        self.assertIn("earlier schedule's arguments", self.install_checked("schedule", code=2))
        self.install_checked("schedule", "--", "--rows", "delta")
