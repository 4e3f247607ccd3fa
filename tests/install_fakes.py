"""Models of the programs that the installer drives, and a test case in which it can reach no real one."""

import io
import json
import os
import plistlib
import re
import shutil
import subprocess
import sys
import unittest
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from unittest import mock
from xml.etree import ElementTree

from world import PROJECT, Machine, MachineTest

sys.path.append(str(PROJECT / "tools"))

from installer import cli
from installer.schedulers import schtasks

# The last part stands between two % signs, as the name of a variable does on Windows.
ODD = "张三's & Co; 100% $HOME %PATH%" + ("" if os.name == "nt" else ' "q" `id` \\% \\\\')
REAL_RUN = subprocess.run
SCHEDULERS = ("schtasks", "launchd", "systemd", "cron", "hermes")
posix_only = unittest.skipIf(os.name == "nt", "needs a POSIX shell")


class Program:
    """Answers with (exit code, stdout, stderr). `refuses` holds the words that make a call fail."""

    def __init__(self):
        self.calls, self.refuses = [], set()

    def __call__(self, words, stdin, env):
        self.calls.append(words)
        return (1, b"", b"not allowed") if self.refuses.intersection(words) else self.answer(words, stdin, env)


class Crontab(Program):
    content = None

    def answer(self, words, stdin, env):
        if words == ["-l"]:
            return (1, b"", b"no crontab for someone\n") if self.content is None else (0, self.content, b"")
        assert words == ["-"] and stdin[-1:] in (b"", b"\n"), (words, stdin)
        self.content = stdin
        return 0, b"", b""

    def lines(self):
        return [line for line in os.fsdecode(self.content or b"").splitlines() if "hermes-usage-install" in line]


class Schtasks(Program):
    def __init__(self):
        super().__init__()
        self.tasks = {}

    def answer(self, words, stdin, env):
        name = words[words.index("/tn") + 1]
        if words[0] == "/create" and (name not in self.tasks or "/f" in words):
            self.tasks[name] = Path(words[words.index("/xml") + 1]).read_bytes().decode("utf-16")
        elif words[0] == "/query" and name in self.tasks:
            return 0, self.tasks[name].encode("gbk"), b""
        elif words[0] == "/delete" and name in self.tasks and "/f" in words:
            del self.tasks[name]
        else:
            return 1, b"", "错误: 系统找不到指定的文件。".encode("gbk")
        return 0, b"", b""

    def value(self, path):
        space = {"": "http://schemas.microsoft.com/windows/2004/02/mit/task"}
        return ElementTree.fromstring(self.tasks["hermes-usage-sync"].encode("utf-16")).findtext(path, None, space)


class Launchctl(Program):
    def __init__(self):
        super().__init__()
        self.loaded = {}

    def answer(self, words, stdin, env):
        verb, target = words[:2]
        if verb == "bootstrap":
            agent = plistlib.loads(Path(words[2]).read_bytes())
            if f"{target}/{agent['Label']}" in self.loaded or agent["StartInterval"] in self.refuses:
                return 5, b"", b"Bootstrap failed: 5: Input/output error"
            self.loaded[f"{target}/{agent['Label']}"] = agent
        elif verb != "enable" and target not in self.loaded:
            return 113, b"", b"Could not find service"
        elif verb == "bootout":
            del self.loaded[target]
        return 0, b"", b""


class Systemctl(Program):
    active = enabled = False

    def answer(self, words, stdin, env):
        assert words[0] == "--user", words
        verb = words[1] if words[-1].endswith(".timer") else None
        if verb in ("restart", "stop") or "--now" in words:
            self.active = verb == "restart"
        if verb in ("enable", "disable"):
            self.enabled = verb == "enable"
        return 3 * (verb == "is-active" and not self.active), b"", b""


class HermesCommand(Program):
    """Like Hermes, it exits 0 when it fails. Its config.yaml is JSON."""

    def __call__(self, words, stdin, env):
        self.calls.append(words)
        home = Path(env["HERMES_HOME"])
        if words[:2] == ["-p", "default"]:
            words = words[2:]
        elif (home / "active_profile").exists():
            home = home / "profiles" / (home / "active_profile").read_text().strip()
        if self.refuses.intersection(words):
            return 0, b"Failed: not allowed", b""
        return self.cron(home, *words[1:]) if words[0] == "cron" else self.plugins(home, *words[1:])

    def cron(self, home, verb, subject, *options):
        jobs = [job for job in jobs_in(home) if job["id"] != subject]
        if verb == "create":
            schedule = {"kind": "interval", "minutes": int(re.fullmatch(r"every (\d+)m", subject).group(1))}
            job = {"id": f"job{len(self.calls)}", "no_agent": "--no-agent" in options, "schedule": schedule}
            jobs.append({**job, **{key: options[options.index(f"--{key}") + 1] for key in ("script", "deliver")}})
        save_jobs(home, jobs)
        return 0, b"", b""

    def plugins(self, home, verb, name):
        enabled = enabled_in(home)
        found = [path.parent.name for path in home.glob("plugins/*/plugin.yaml")]
        if verb == "list":
            listing = [{"name": one, "status": "enabled" if one in enabled else "not enabled"} for one in found]
            return 0, json.dumps(listing, indent=2).encode(), b""
        if name in found:
            enabled = enabled | {name} if verb == "enable" else enabled - {name}
            (home / "config.yaml").write_text(json.dumps({"plugins": {"enabled": sorted(enabled)}}))
        return 0, b"", b""


def enabled_in(home):
    config = home / "config.yaml"
    return set(json.loads(config.read_text())["plugins"]["enabled"]) if config.exists() else set()


def jobs_in(home):
    path = home / "cron" / "jobs.json"
    return json.loads(path.read_text("utf-8-sig"))["jobs"] if path.exists() else []


def save_jobs(home, jobs, encoding="utf-8"):
    (home / "cron").mkdir(exist_ok=True)
    (home / "cron" / "jobs.json").write_text(json.dumps({"jobs": jobs}), encoding)


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def as_cron_runs(line):
    """The shell command in a crontab line, by crontab(5): a bare % ends it, and \\% is a %."""
    return re.split(r"(?<!\\)%", line.split(None, 5)[5])[0].replace("\\%", "%")


class InstallerTest(MachineTest):
    """Runs the installer in this process, in a home with an odd name, where `self.programs` is all of PATH."""

    def setUp(self):
        super().setUp()
        self.elsewhere, self.m = self.m, Machine(self.m.home / ODD)
        self.m.hermes().call("first", 3)
        self.crontab, self.schtasks, self.launchctl = Crontab(), Schtasks(), Launchctl()
        self.systemctl, self.hermes = Systemctl(), HermesCommand()
        self.programs = {
            name: getattr(self, name) for name in ("crontab", "schtasks", "launchctl", "systemctl", "hermes")
        }
        self.patch(mock.patch.dict(os.environ, self.m.env, clear=True))
        self.patch(mock.patch.object(shutil, "which", self.which))
        self.patch(mock.patch.object(subprocess, "run", self.answer))
        self.patch(mock.patch.object(os, "getuid", lambda: 501, create=True))
        self.patch(mock.patch.object(schtasks, "PROGRAM_ENCODING", "gbk"))
        if os.name != "nt":
            pythonw = self.elsewhere.home / "pythonw.exe"
            pythonw.touch()
            self.patch(mock.patch.object(schtasks, "windowless_python", lambda job: str(pythonw)))
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(self.m.home)

    def patch(self, patcher):
        patcher.start()
        self.addCleanup(patcher.stop)

    def which(self, name):
        return name if name in self.programs or name == sys.executable else None

    def answer(self, command, **options):
        if isinstance(command, str) or command[0] == sys.executable:  # a Windows command line, or a tool of ours
            return REAL_RUN(command, **options)
        if command[0] not in self.programs:  # such as uname, which Python 3.8's platform module tries
            raise FileNotFoundError(command[0])
        answer = self.programs[command[0]](command[1:], options["input"], options["env"])
        return subprocess.CompletedProcess(command, *answer)

    def running(self):
        """The scheduler of each schedule."""
        counts = (
            len(self.schtasks.tasks),
            len(self.launchctl.loaded),
            self.systemctl.active or self.systemctl.enabled,
            len(self.crontab.lines()),
            sum(job["script"] == "hermes-usage-sync-job.py" for job in jobs_in(self.m.root)),
        )
        return [via for via, count in zip(SCHEDULERS, counts) for _ in range(count)]

    def agent(self):
        return self.launchctl.loaded["gui/501/local.hermes-usage-sync"]

    def fire_agent_checked(self):
        self.fire_checked(self.agent()["ProgramArguments"])

    def install_checked(self, *arguments, code=0, **variables):
        """What the installer printed, with its lines joined."""
        printed = io.StringIO()
        with redirect_stdout(printed), redirect_stderr(printed), mock.patch.dict(os.environ, variables):
            self.assertEqual(cli.main(list(map(str, arguments))), code, printed.getvalue())
        for line in printed.getvalue().partition("\n--- ")[0].splitlines():
            self.assertTrue(len(line) <= 80 or line.startswith("  ") or " " not in line, line)
        return " ".join(printed.getvalue().split())

    def fire_checked(self, command, **options):
        """Run a job as a scheduler does: in another folder, without the installing shell's variables."""
        done = REAL_RUN(
            command, env=self.elsewhere.env, cwd=self.elsewhere.home, input=b"", capture_output=True, **options
        )
        self.assertEqual((done.returncode, done.stdout, done.stderr), (0, b"", b""))
