"""A task in Windows' Task Scheduler, registered from XML: `/tr` holds 261 characters and has no battery settings."""

from __future__ import annotations

import html
import os
import re
import subprocess
from datetime import datetime, timedelta
from pathlib import Path
from typing import Mapping
from xml.dom import minidom
from xml.etree import ElementTree

from hermes_usage_sync import EXIT_USAGE, EXIT_WRITE, Failure, state_folder, tr, translatable

from ..job import DESCRIPTION, NAME, Job
from ..system import PROGRAM_ENCODING, delete_file, must_run, run, write_file
from .base import Definition, Found, Scheduler

NAMESPACE = "http://schemas.microsoft.com/windows/2004/02/mit/task"
WHERE = translatable("the task hermes-usage-sync")
REMEDY = translatable(
    "If access is denied and you made the task as an administrator, run `schtasks /delete /tn hermes-usage-sync` "
    "as one, then this again. If the task is another user's, schedule with --via hermes."
)
# Task Scheduler expands %NAME%, and has no escape. It leaves every other % alone.
VARIABLE = re.compile(r"%(\w)(?=[\w() .-]*%)")
WORD = re.compile(r'(?:"[^"]*"|[^\s"])+')  # right for paths, which hold no quote on Windows
SETTINGS = {
    "DisallowStartIfOnBatteries": "false",
    "StopIfGoingOnBatteries": "false",
    "StartWhenAvailable": "true",
    "MultipleInstancesPolicy": "IgnoreNew",
    "ExecutionTimeLimit": "PT1H",
}


class TaskScheduler(Scheduler):
    name = "schtasks"
    program = "schtasks"

    def python(self, job: Job) -> str:
        return windowless_python(job)

    def definitions(self, job: Job) -> list[Definition]:
        return [Definition(tr(WHERE), task(job).decode("utf-16"))]

    def install(self, job: Job) -> None:
        if not os.path.lexists(windowless_python(job)):
            message = tr(
                "There is no {path}, so each run would open a window. "
                "Run this with a Python that has one, or use --via hermes.",
                path=windowless_python(job),
            )
            raise Failure(EXIT_WRITE, message)
        path = Path(state_folder(), "task.xml")
        write_file(path, task(job))
        try:
            # Version 1.0's task has the same name, so /f replaces it too.
            must_run(["schtasks", "/create", "/tn", NAME, "/xml", str(path), "/f"], tr(REMEDY))
        finally:
            delete_file(path)

    def find(self) -> list[Found]:
        definition = registered_task()
        return [Found(tr(WHERE), active="<Enabled>false<" not in definition)] if "<Task" in definition else []

    def installed_words(self) -> list[str]:
        return [word.replace('"', "") for word in WORD.findall(registered_arguments())]

    def remove(self) -> None:
        must_run(["schtasks", "/delete", "/tn", NAME, "/f"], tr(REMEDY))

    def when_it_runs(self) -> str:
        return tr("It runs while you are signed in, on battery too.")


def registered_task() -> str:
    """Its XML, or a complaint in the user's language."""
    return run(["schtasks", "/query", "/tn", NAME, "/xml"]).stdout.decode(PROGRAM_ENCODING, "replace")


def registered_arguments() -> str:
    found = re.search("<Arguments>([^<]*)<", registered_task())
    return html.unescape(found[1]) if found else ""


def sync_arguments_of_task() -> str:
    """What a task that we have no record of, such as version 1.0's, passes to the sync: `--` and all after it."""
    try:
        found = re.search(r"\s(--\s.+)", registered_arguments())
    except Failure:  # no Task Scheduler here, or one that the survey will complain of
        return ""
    return found[1] if found else ""


def windowless_python(job: Job) -> str:
    return str(Path(job.python).with_name("pythonw.exe"))


def command(job: Job) -> str:
    python = windowless_python(job)
    if os.path.expandvars(python) != python and VARIABLE.search(python):
        message = tr(
            "Task Scheduler would take a part of Python's path for a variable. "
            "Use another Python, or --via hermes:\n  {path}",
            path=python,
        )
        raise Failure(EXIT_USAGE, message)
    return subprocess.list2cmdline([python])


def arguments(job: Job) -> str:
    # %"T"EMP% names no variable, and Python drops the quotes when it splits its command line.
    return VARIABLE.sub(r'%"\1"', subprocess.list2cmdline(job.words))


def add(parent: ElementTree.Element, path: str, children: Mapping[str, str]) -> ElementTree.Element:
    for tag in path.split("/"):
        parent = ElementTree.SubElement(parent, tag)
    for tag, text in children.items():
        ElementTree.SubElement(parent, tag).text = text
    return parent


def task(job: Job) -> bytes:
    """The definition, in UTF-16 as Task Scheduler exports it."""
    start = (datetime.now() + timedelta(minutes=1)).astimezone().isoformat(timespec="seconds")
    action = {"Command": command(job), "Arguments": arguments(job)}
    root = ElementTree.Element("Task", version="1.3", xmlns=NAMESPACE)
    add(root, "RegistrationInfo", {"Description": DESCRIPTION})
    trigger = add(root, "Triggers/TimeTrigger", {"StartBoundary": start})
    add(trigger, "Repetition", {"Interval": f"PT{job.every}M"})  # With no Duration it repeats for good.
    principal = add(root, "Principals/Principal", {"LogonType": "InteractiveToken", "RunLevel": "LeastPrivilege"})
    principal.set("id", "Author")
    add(root, "Settings", SETTINGS)
    add(ElementTree.SubElement(root, "Actions", Context="Author"), "Exec", action)
    return minidom.parseString(ElementTree.tostring(root)).toprettyxml(indent="  ", encoding="UTF-16")
