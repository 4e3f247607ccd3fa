"""A task in Windows' Task Scheduler, registered from XML: `/tr` holds 261 characters and has no battery settings."""

from __future__ import annotations

import html
import os
import re
import subprocess
import sys
from datetime import datetime, timedelta
from pathlib import Path
from typing import Mapping
from xml.dom import minidom
from xml.etree import ElementTree

from hermes_usage_sync import EXIT_USAGE, EXIT_WRITE, Failure, state_folder

from .job import DESCRIPTION, NAME, Job
from .scheduler import Definition, Found, Scheduler
from .system import PROGRAM_ENCODING, delete_file, must_run, run, write_file

NAMESPACE = "http://schemas.microsoft.com/windows/2004/02/mit/task"
WHERE = f"the task {NAME}"
REMEDY = (
    f"If access is denied and you made {WHERE} as an administrator, run `schtasks /delete /tn {NAME}` as one, "
    "then this again. If the task is another user's, schedule with --via hermes."
)
# Task Scheduler expands %NAME%, and has no escape. It leaves every other % alone.
VARIABLE = re.compile(r"%(\w)(?=[\w() .-]*%)")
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
        return windowless_python()

    def definitions(self, job: Job) -> list[Definition]:
        return [Definition(WHERE, task(job).decode("utf-16"))]

    def install(self, job: Job) -> None:
        if not os.path.lexists(windowless_python()):
            message = f"There is no {windowless_python()}, so each run would open a window."
            raise Failure(EXIT_WRITE, f"{message} Run this with a Python that has one, or use --via hermes.")
        path = Path(state_folder(), "task.xml")
        write_file(path, task(job))
        try:
            # Version 1.0's task has the same name, so /f replaces it too.
            must_run(["schtasks", "/create", "/tn", NAME, "/xml", str(path), "/f"], REMEDY)
        finally:
            delete_file(path)

    def find(self) -> list[Found]:
        definition = registered_task()
        return [Found(WHERE, active="<Enabled>false<" not in definition)] if "<Task" in definition else []

    def remove(self) -> None:
        must_run(["schtasks", "/delete", "/tn", NAME, "/f"], REMEDY)

    def when_it_runs(self) -> str:
        return "It runs while you are signed in, on battery too."


def registered_task() -> str:
    """Its XML, or a complaint in the user's language."""
    return run(["schtasks", "/query", "/tn", NAME, "/xml"]).stdout.decode(PROGRAM_ENCODING, "replace")


def sync_arguments_of_task() -> str:
    """What a task that we have no record of, such as version 1.0's, passes to the sync: `--` and all after it."""
    try:
        found = re.search(r"<Arguments>[^<]*?\s(--\s[^<]+)<", registered_task())
    except Failure:  # no Task Scheduler here, or one that the survey will complain of
        return ""
    return html.unescape(found[1]) if found else ""


def windowless_python() -> str:
    # A virtual environment's pythonw.exe is a launcher, and some start the console interpreter.
    return str(Path(vars(sys)["_base_executable"]).with_name("pythonw.exe"))


def command() -> str:
    python = windowless_python()
    if os.path.expandvars(python) != python and VARIABLE.search(python):
        message = "Task Scheduler would take a part of Python's path for a variable."
        raise Failure(EXIT_USAGE, f"{message} Use another Python, or --via hermes:\n  {python}")
    return subprocess.list2cmdline([python])


def arguments(job: Job) -> str:
    # %"T"EMP% names no variable, and Python drops the quotes when it splits its command line.
    return VARIABLE.sub(r'%"\1"', subprocess.list2cmdline([job.script, *job.arguments]))


def add(parent: ElementTree.Element, path: str, children: Mapping[str, str]) -> ElementTree.Element:
    for tag in path.split("/"):
        parent = ElementTree.SubElement(parent, tag)
    for tag, text in children.items():
        ElementTree.SubElement(parent, tag).text = text
    return parent


def task(job: Job) -> bytes:
    """The definition, in UTF-16 as Task Scheduler exports it."""
    start = (datetime.now() + timedelta(minutes=1)).astimezone().isoformat(timespec="seconds")
    action = {"Command": command(), "Arguments": arguments(job)}
    root = ElementTree.Element("Task", version="1.3", xmlns=NAMESPACE)
    add(root, "RegistrationInfo", {"Description": DESCRIPTION})
    trigger = add(root, "Triggers/TimeTrigger", {"StartBoundary": start})
    add(trigger, "Repetition", {"Interval": f"PT{job.every}M"})  # With no Duration it repeats for good.
    principal = add(root, "Principals/Principal", {"LogonType": "InteractiveToken", "RunLevel": "LeastPrivilege"})
    principal.set("id", "Author")
    add(root, "Settings", SETTINGS)
    add(ElementTree.SubElement(root, "Actions", Context="Author"), "Exec", action)
    return minidom.parseString(ElementTree.tostring(root)).toprettyxml(indent="  ", encoding="UTF-16")
