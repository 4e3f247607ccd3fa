"""What the plugin asks of the Hermes that it runs in."""

from __future__ import annotations

import asyncio
import os
import sys
from contextvars import copy_context
from importlib import import_module
from typing import Any, Callable

from ..sync_script import config_value, language_for


def home() -> str:
    """Asked each time, since one process can serve several profiles."""
    constants = sys.modules.get("hermes_constants")
    if constants:
        return str(constants.get_hermes_home())
    return os.environ.get("HERMES_HOME") or os.path.expanduser("~/.hermes")


def home_of(profile: str) -> str:
    return str(import_module("hermes_cli.profiles").get_profile_dir(profile))


def language_of(profile_home: str) -> str:
    return language_for(os.environ.get("HERMES_LANGUAGE") or config_value(profile_home, "display", "language"))


def has_hook(name: str) -> bool:
    """Hermes warns at every start about a hook that it does not know."""
    return name in getattr(sys.modules.get("hermes_cli.plugins"), "VALID_HOOKS", [name])


def current_task() -> asyncio.Task[Any] | None:
    try:
        return asyncio.current_task()
    except RuntimeError:  # no event loop runs on this thread
        return None


def off_the_event_loop(work: Callable[[], str]) -> object:
    """A gateway calls handlers on the loop that serves every chat, and awaits a coroutine if it gets one."""
    context = copy_context()  # it holds the profile and the chat's key

    async def in_a_thread() -> str:
        return await asyncio.get_running_loop().run_in_executor(None, context.run, work)

    return in_a_thread() if current_task() else work()
