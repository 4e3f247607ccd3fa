"""What the plugin asks of the Hermes that it runs in: which profile is this, and who is asking?"""

from __future__ import annotations

import os
import sys
from typing import Any, Callable, NamedTuple

SERVERS = ("gateway.run", "tui_gateway.server", "acp_adapter.server")  # one process, many conversations


class Asker(NamedTuple):
    home: str
    in_gateway: bool = False  # other people's sessions may be in the same profile
    session: str = ""  # the open session, if Hermes' terminal says which
    session_key: str = ""  # the gateway's name for the chat
    latest_agent: str = ""  # the session of the agent that this process made last


def home() -> str:
    """Asked each time, since one process can serve several profiles."""
    constants = sys.modules.get("hermes_constants")
    if constants:
        return str(constants.get_hermes_home())
    return os.environ.get("HERMES_HOME") or os.path.expanduser("~/.hermes")


def bound_session_key() -> str:
    """Only a key that is bound to this very message. Hermes falls back to the environment, which all chats share."""
    context = sys.modules.get("gateway.session_context")
    key = context.get_session_env("HERMES_SESSION_KEY") if context else ""
    return str(key) if key and key != os.environ.get("HERMES_SESSION_KEY") else ""


def asker(ctx: Any) -> Asker:
    terminal = getattr(getattr(ctx, "_manager", None), "_cli_ref", None)
    session = getattr(terminal, "session_id", None)
    if isinstance(session, str):
        return Asker(home(), session=session)
    key = bound_session_key()
    if key or os.environ.get("_HERMES_GATEWAY") or any(server in sys.modules for server in SERVERS):
        return Asker(home(), in_gateway=True, session_key=key)
    return Asker(home(), latest_agent=os.environ.get("HERMES_SESSION_ID", ""))


def off_the_event_loop(work: Callable[[], str]) -> object:
    """A gateway calls handlers on the loop that serves every chat, and awaits a coroutine if it gets one."""
    asyncio = sys.modules.get("asyncio")
    try:
        loop = asyncio and asyncio.get_running_loop()
    except RuntimeError:
        loop = None

    async def in_a_thread(running: Any) -> object:
        return await running.run_in_executor(None, work)

    return in_a_thread(loop) if loop else work()
