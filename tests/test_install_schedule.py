"""`schedule`, `status` and `uninstall`, against models of the schedulers."""

import json
import os
import re
import shutil
import sys
import time
import unittest
from datetime import datetime
from unittest import mock

from install_fakes import REAL_RUN, InstallerTest, as_cron_runs, cli, contents, jobs_in, save_jobs
from world import PROJECT, Dashboard

SCHEDULERS = ("schtasks", "launchd", "systemd", "cron", "hermes")
ANALYZE = shutil.which("systemd-analyze")
posix_only = unittest.skipIf(os.name == "nt", "needs a POSIX shell")


class AnyScheduler(InstallerTest):
    def running(self):
        counts = (
            len(self.schtasks.tasks),
            len(self.launchctl.loaded),
            self.systemctl.active + self.systemctl.enabled > 0,
            len(self.crontab.lines()),
            len(jobs_in(self.m.root)),
        )
        return [via for via, count in zip(SCHEDULERS, counts) for _ in range(count)]

    def test_scheduling_again_in_any_way_leaves_one_schedule(self):
        for via in (*SCHEDULERS, SCHEDULERS[0]):
            for every in (15, 15, 30):
                self.install("schedule", "--via", via, "--every", every)
                self.assertEqual(self.running(), [via])
            self.assertIn(f"Scheduled every 30 minutes via {via}", self.install("status"))

    def test_uninstalling_leaves_the_ledger_and_no_file_of_the_schedule(self):
        self.fire([sys.executable, str(PROJECT / "tools/scheduled_sync.py"), "--", "--state-db", str(self.m.ledger),
                   "--hermes-db", str(self.m.root), "--cc-switch-db", str(self.m.dashboard.path)])  # fmt: skip
        before = contents(self.m.home)
        for via in SCHEDULERS:
            self.install("schedule", "--via", via)
            self.assertIn(f"Removed the schedule via {via}", self.install("uninstall"))
            self.assertEqual(self.running(), [])
        after = contents(self.m.home)
        self.assertEqual({os.path.basename(name) for name in after.keys() - before}, {"schedule.json", "jobs.json"})
        self.assertEqual({name: after[name] for name in before}, before)
        self.assertIn("Nothing is scheduled", self.install("uninstall"))

    def test_a_dry_run_shows_the_definition_and_changes_nothing(self):
        self.install("schedule", "--via", "cron")
        before = contents(self.m.home), self.crontab.content
        for via in SCHEDULERS:
            self.assertIn("scheduled_sync.py", self.install("schedule", "--via", via, "--every", 5, "--dry-run"))
        self.assertIn("Would remove the schedule via cron", self.install("uninstall", "--dry-run"))
        self.assertEqual((contents(self.m.home), self.crontab.content), before)
        self.assertEqual(self.running(), ["cron"])

    def test_a_refused_schedule_leaves_the_old_one_running(self):
        self.install("schedule", "--via", "cron")
        before = contents(self.m.home)
        refusals = {"schtasks": "/create", "launchctl": "bootstrap", "systemctl": "enable", "hermes": "create"}
        for via, (program, word) in zip(("schtasks", "launchd", "systemd", "hermes"), refusals.items()):
            self.programs[program].refuses.add(word)
            self.assertIn("not allowed", self.install("schedule", "--via", via, code=30))
            self.assertEqual((self.running(), contents(self.m.home)), (["cron"], before))

    def test_an_old_schedule_that_will_not_go_is_reported(self):
        self.install("schedule", "--via", "schtasks")
        self.schtasks.refuses.add("/delete")
        self.assertIn("may still run", self.install("schedule", "--via", "cron", code=42))
        self.assertIn("There are 2 schedules", self.install("status", code=42))
        self.assertIn("may still run", self.install("uninstall", code=30))
        self.assertEqual(self.running(), ["schtasks"])

    def test_auto_takes_the_systems_own_scheduler(self):
        self.install("schedule")
        self.assertEqual(self.running(), [{"win32": "schtasks", "darwin": "launchd"}.get(sys.platform, "systemd")])

    @unittest.skipUnless(sys.platform == "linux", "other systems have a scheduler of their own")
    def test_auto_takes_cron_where_systemd_does_not_answer(self):
        self.systemctl.refuses.add("--user")
        self.install("schedule")
        self.assertEqual(self.running(), ["cron"])

    def test_a_scheduler_that_is_not_there_is_named(self):
        self.programs.clear()
        for via in SCHEDULERS:
            self.assertIn("on PATH", self.install("schedule", "--via", via, code=30))
        self.assertFalse(self.m.state.exists())

    def test_a_schedule_that_cannot_be_looked_at_is_not_called_removed(self):
        self.install("schedule", "--via", "cron")
        del self.programs["crontab"]
        self.assertIn("may still run", self.install("uninstall", code=30))

    def test_what_cannot_be_scheduled_is_refused_before_any_change(self):
        cases = {
            ("--every", "0"): "whole minutes",
            ("--every", "1.5"): "whole minutes",
            ("--every", "99999"): "whole minutes",
            ("--via", "at"): "invalid choice",
            ("--via", "cron", "--every", "45"): "divides an hour",
            ("--profile", "default"): "needs --via hermes",
            ("--remote", "x"): "go after `--`",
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
                self.assertIn(message, self.install("schedule", *arguments, code=2))
        self.assertEqual((self.running(), self.m.state.exists()), ([], False))

    def test_scheduling_before_cc_switch_has_started_works_and_says_so(self):
        self.assertNotIn("will fail", self.install("schedule"))
        self.m.dashboard.path.unlink()
        self.assertIn("Start CC Switch once", self.install("schedule"))

    def test_arguments_that_a_new_schedule_drops_are_named(self):
        self.install("schedule", "--", "--remote", "python3")
        self.assertIn("again with -- --remote python3", self.install("schedule", "--every", 30))
        self.assertNotIn("again with", self.install("schedule"))

    def test_ctrl_c_leaves_no_record_of_a_schedule(self):
        self.schtasks.answer = mock.Mock(side_effect=KeyboardInterrupt)
        self.assertIn("Interrupted", self.install("schedule", "--via", "schtasks", code=130))
        self.assertEqual(contents(self.m.state), {})


class Status(InstallerTest):
    def setUp(self):
        super().setUp()
        self.install("schedule", "--via", "cron")
        self.record = self.m.state / "schedule.json"

    def change_record(self, **changes):
        self.record.write_text(json.dumps({**json.loads(self.record.read_text()), **changes}))

    def log(self, *lines, ago=0):
        stamp = datetime.fromtimestamp(time.time() - ago).strftime("%Y-%m-%d %H:%M:%S")
        (self.m.state / "sync.log").write_text("".join(f"{stamp} {line}\n" for line in lines))
        return stamp

    def test_it_says_when_the_last_run_was(self):
        self.assertIn("Last run: none yet", self.install("status"))
        stamp = self.log("inserted=3 duplicates=0 planned=3 mode=sync")
        self.assertIn(f"Last run: {stamp} inserted=3", self.install("status"))

    def test_it_complains_of_a_quiet_schedule_until_that_is_removed(self):
        self.change_record(since=int(time.time()) - 86400)
        self.log("inserted=3", ago=80000)
        self.assertIn("gone quiet", self.install("status", code=42))
        self.install("uninstall")
        self.assertIn("Nothing is scheduled", self.install("status"))

    def test_it_complains_of_runs_that_keep_failing(self):
        self.log(*["exit=20 error=No dashboard"] * 3)
        self.assertIn("keep failing: exit=20 error=No dashboard", self.install("status", code=42))

    def test_it_notices_a_schedule_that_was_switched_off_or_deleted(self):
        self.crontab.content = b"# " + self.crontab.content
        self.assertIn("switched off", self.install("status", code=42))
        self.crontab.content = b""
        self.assertIn("gone from cron", self.install("status", code=42))

    def test_it_notices_that_python_has_moved(self):
        self.change_record(python=str(self.m.home / "old-python"))
        self.assertRegex(self.install("status", code=42), "is gone.*old-python")

    def test_a_damaged_record_does_not_hide_the_schedule(self):
        for damage in (b"", b"\xff", b"[]", b'{"every": "x"}'):
            self.record.write_bytes(damage)
            self.assertIn("Scheduled via cron", self.install("status"))
        self.install("uninstall")
        self.assertEqual(self.crontab.lines(), [])


class Cron(InstallerTest):
    def test_other_lines_stay_byte_for_byte(self):
        others = b"MAILTO=me\r\n# caf\xe9\x0c\n\n5 * * * * backup hermes-usage-sync # hermes-usage-sync"
        self.crontab.content = others
        self.install("schedule", "--via", "cron")
        self.crontab.content += b"@reboot later\n"
        self.install("schedule", "--via", "cron", "--every", 5)
        self.install("uninstall")
        self.assertEqual(self.crontab.content, others + b"\n@reboot later\n")

    def test_a_crontab_that_cannot_be_read_is_not_replaced(self):
        self.crontab.content = b"@daily backup\n"
        self.crontab.refuses.add("-l")
        self.assertIn("left alone", self.install("schedule", "--via", "cron", code=30))
        self.assertEqual(self.crontab.content, b"@daily backup\n")

    def test_intervals_become_even_steps(self):
        for every, fields in {1: "*/1 *", 15: "*/15 *", 60: "0 */1", 360: "0 */6", 1440: "0 0"}.items():
            self.install("schedule", "--via", "cron", "--every", every)
            self.assertTrue(self.crontab.lines()[0].startswith(f"{fields} * * * "), self.crontab.lines())

    @posix_only
    def test_the_line_fills_the_dashboard(self):
        self.install("schedule", "--via", "cron")
        self.fire(as_cron_runs(*self.crontab.lines()), shell=True)
        self.m.assert_agrees()

    @posix_only
    def test_a_command_too_long_for_cron_runs_from_a_file(self):
        excluded = [f"--exclude-provider=provider-{number}" for number in range(40)]
        self.install("schedule", "--via", "cron", "--", *excluded, "--status-code", 299)
        self.assertLess(len(self.crontab.content), 1000)
        self.fire(as_cron_runs(*self.crontab.lines()), shell=True)
        self.assertEqual(
            self.m.dashboard.sql("SELECT COUNT(*) FROM proxy_request_logs WHERE status_code = 299"), [(3,)]
        )
        self.install("uninstall")
        self.assertEqual(list(self.m.state.glob("*.py")), [])


class Launchd(InstallerTest):
    def agent(self):
        return self.launchctl.loaded["gui/501/local.hermes-usage-sync"]

    def test_the_agent_fills_the_dashboard(self):
        self.install("schedule", "--via", "launchd")
        self.assertEqual((self.agent()["StartInterval"], self.agent()["RunAtLoad"]), (900, True))
        self.assertTrue((self.m.home / "Library/LaunchAgents/local.hermes-usage-sync.plist").is_file())
        self.fire(self.agent()["ProgramArguments"])
        self.m.assert_agrees()

    def test_a_refused_change_loads_the_old_agent_again(self):
        self.install("schedule", "--via", "launchd")
        self.launchctl.refuses.add(5 * 60)
        self.install("schedule", "--via", "launchd", "--every", 5, code=30)
        self.assertEqual(self.agent()["StartInterval"], 900)

    def test_variables_and_relative_paths_hold_under_the_scheduler(self):
        self.m.root.rename("moved hermes")
        self.m.dashboard = Dashboard(self.m.home / "moved dashboard" / "cc-switch.db")
        variables = {"HERMES_HOME": "moved hermes", "CC_SWITCH_HOME": "~/moved dashboard", "API_KEY": "sk-secret"}
        self.install("schedule", "--via", "launchd", "--", "--state=my.db", HERMES_USAGE_SYNC_HOME="logs", **variables)
        self.fire(self.agent()["ProgramArguments"])
        self.m.assert_agrees()
        self.assertTrue(os.path.isfile("my.db") and os.path.isfile("logs/sync.log"))
        self.assertNotIn("sk-secret", str(self.agent()))

    @posix_only
    def test_a_remotes_program_is_still_found(self):
        os.mkdir("bin")
        with open("bin/far-python", "w", opener=lambda path, flags: os.open(path, flags, 0o700)) as program:
            program.write(f'#!/bin/sh\nHERMES_HOME="$HOME/far" exec "{sys.executable}" "$@"\n')
        self.m.root.rename("far")
        self.install("schedule", "--via", "launchd", "--", "--remote", "far-python", PATH=os.path.abspath("bin"))
        self.fire(self.agent()["ProgramArguments"])
        self.m.assert_agrees()


class Systemd(InstallerTest):
    def units(self, config=".config"):
        return [self.m.home / config / f"systemd/user/hermes-usage-sync.{kind}" for kind in ("service", "timer")]

    @unittest.skipUnless(ANALYZE, "needs systemd-analyze")
    def test_systemd_accepts_the_units(self):
        self.install("schedule", "--via", "systemd", "--every", 7)
        # systemd-analyze puts the units' folder in a list of paths, where an odd name does not survive.
        copies = [shutil.copy(unit, self.elsewhere.home) for unit in self.units()]
        done = REAL_RUN([ANALYZE, "verify", *copies], capture_output=True, encoding="utf-8")
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertNotIn("hermes-usage-sync", done.stderr)
        self.assertIn("OnUnitActiveSec=7min\n", self.units()[1].read_text())

    @posix_only
    def test_the_service_fills_the_dashboard(self):
        self.install("schedule", "--via", "systemd")
        line = re.search("ExecStart=(.*)", self.units()[0].read_text("utf-8")).group(1)
        # systemd.service(5): %% and $$ stand for one sign; a single one would be replaced.
        line = re.sub(r"([%$])(.)", lambda found: found[1] if found[1] == found[2] else "replaced", line)
        words = re.findall(r""""(?:\\.|[^"])*"|'[^']*'|\S+""", line)
        self.fire([json.loads(word) if word[0] == '"' else word.strip("'") for word in words])
        self.m.assert_agrees()

    def test_units_under_xdg_config_home_are_linked_for_systemd(self):
        self.install("schedule", "--via", "systemd", XDG_CONFIG_HOME=str(self.m.home / "xdg"))
        self.assertIn(["--user", "link", "--force", *map(str, self.units("xdg"))], self.systemctl.calls)
        self.assertTrue(all(unit.is_file() for unit in self.units("xdg")))


class TaskScheduler(InstallerTest):
    def test_the_task_runs_on_battery_catches_up_and_opens_no_window(self):
        self.install("schedule", "--via", "schtasks", "--every", 90)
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
        self.install("schedule", "--via", "schtasks")
        self.assertEqual(self.schtasks.value("Triggers/TimeTrigger/Repetition/Interval"), "PT15M")
        self.schtasks.tasks["hermes-usage-sync"] = "<Task>old</Task>"
        self.install("schedule", "--via", "hermes")
        self.assertEqual(self.schtasks.tasks, {"backup": "<Task>mine</Task>"})

    def test_the_arguments_of_version_1s_task_are_named_before_they_go(self):
        arguments = r'"C:\a b\scheduled_sync.py" --log x.log -- --state-db &quot;D:\R&amp;D\s.db&quot;'
        self.schtasks.tasks["hermes-usage-sync"] = f"<Task><Exec><Arguments>{arguments}</Arguments></Exec></Task>"
        kept = r'again with -- --state-db "D:\R&D\s.db"'
        self.assertIn(kept, self.install("schedule", "--via", "schtasks", "--dry-run"))
        self.assertIn(kept, self.install("schedule", "--via", "schtasks"))
        self.assertNotIn("To keep them", self.install("schedule", "--via", "schtasks"))

    def test_a_python_that_would_open_a_window_is_refused(self):
        with mock.patch.object(sys, "_base_executable", str(self.elsewhere.home / "bare" / "python.exe")):
            self.assertIn("open a window", self.install("schedule", "--via", "schtasks", code=30))
        self.assertEqual(self.schtasks.tasks, {})

    def test_a_disabled_task_is_noticed(self):
        self.schtasks.tasks["hermes-usage-sync"] = "<Task><Settings><Enabled>false</Enabled></Settings></Task>"
        self.assertIn("switched off", self.install("status", code=42))

    @unittest.skipUnless(os.name == "nt", "needs pythonw.exe")
    def test_the_task_fills_the_dashboard(self):
        import winreg

        self.install("schedule", "--via", "schtasks")
        line = " ".join(self.schtasks.value(f"Actions/Exec/{part}") for part in ("Command", "Arguments"))
        self.fire(winreg.ExpandEnvironmentStrings(line))
        self.m.assert_agrees()


class HermesCron(InstallerTest):
    def setUp(self):
        super().setUp()
        self.work = self.m.hermes("work").path.parent

    def test_the_jobs_script_fills_the_dashboard(self):
        self.install("schedule", "--via", "hermes")
        (job,) = jobs_in(self.m.root)
        self.fire([sys.executable, str(self.m.root / "scripts" / job["script"])])
        self.m.assert_agrees()

    def test_other_jobs_stay_even_under_our_name(self):
        theirs = {"id": "theirs", "name": "hermes-usage-sync", "script": None, "schedule": {"kind": "cron"}}
        save_jobs(self.m.root, [theirs], "utf-8-sig")
        self.install("schedule", "--via", "hermes")
        self.install("uninstall")
        self.assertEqual(jobs_in(self.m.root), [theirs])

    def test_the_job_goes_to_the_profile_in_use_and_moves_on_request(self):
        def counts():
            return len(jobs_in(self.m.root)), len(jobs_in(self.work))

        self.install("schedule", "--via", "hermes", HERMES_HOME=str(self.work))
        self.assertEqual(counts(), (0, 1))
        (self.m.root / "active_profile").write_text("work\n")
        self.install("schedule", "--via", "hermes", "--profile", "Default")
        self.assertEqual(counts(), (1, 0))
        self.install("schedule", "--via", "hermes")
        self.assertEqual(counts(), (0, 1))
        self.assertIn("default, work", self.install("schedule", "--via", "hermes", "--profile", "play", code=10))

    def test_a_job_under_another_hermes_home_is_still_removed(self):
        os.mkdir("other")
        self.install("schedule", "--via", "hermes", HERMES_HOME="other")
        self.assertEqual(len(jobs_in(self.m.home / "other")), 1)
        self.install("uninstall")
        self.assertEqual(jobs_in(self.m.home / "other"), [])

    def test_a_paused_job_is_noticed_and_replaced(self):
        self.install("schedule", "--via", "hermes")
        save_jobs(self.m.root, [dict(job, enabled=False) for job in jobs_in(self.m.root)])
        self.assertIn("switched off", self.install("status", code=42))
        self.install("schedule", "--via", "hermes")
        self.assertEqual([job.get("enabled", True) for job in jobs_in(self.m.root)], [True])

    def test_a_removal_that_only_seems_to_work_is_noticed(self):
        self.install("schedule", "--via", "hermes")
        self.hermes.refuses.add("remove")
        self.assertIn("did not remove", self.install("uninstall", code=30))

    def test_a_damaged_list_of_jobs_is_left_alone(self):
        save_jobs(self.m.root, [], "utf-16")
        self.assertIn("jobs.json", self.install("schedule", "--via", "hermes", code=30))
        self.assertEqual(self.hermes.calls, [])


class Manual(unittest.TestCase):
    def test_every_command_flag_and_choice_is_documented(self):
        manual = (PROJECT / "docs" / "scheduling.md").read_text("utf-8")
        synopses = dict(
            re.findall(r"^hermes-usage-install (\w+)(.*(?:\n +\[.*)*)", manual.split("## Commands")[1], re.M)[::-1]
        )
        commands = next(action.choices for action in cli.make_parser()._actions if action.dest == "command")
        for name, parser in commands.items():
            self.assertIn(name, synopses)
            for action in parser._actions[1:]:
                for word in (*action.option_strings, *(action.choices or ())):
                    self.assertIn(word, synopses[name])
