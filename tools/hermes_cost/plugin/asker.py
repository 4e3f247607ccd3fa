"""Who gave a slash command? Hermes hands over only its arguments, and each of its front ends leaves another clue.

Where the clues do not tell, the asker is taken for a stranger in a messaging chat, who has no session.
"""

from __future__ import annotations

import os
import sys
from enum import Enum
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from ..store.chats import session_with_key, terminal_session_behind
from . import call_log, hermes_context

USUAL_LONGEST_REPLY = 2000  # Discord's and WeChat's


class Place(Enum):
    TERMINAL = "Hermes' classic prompt"
    APP = "the TUI or the desktop app"
    MESSAGING = "a chat on a platform, whose people need not own the machine"


class Asker(NamedTuple):
    place: Place
    home: str  # of the profile that is asked
    session: str | None = None  # empty if the chat has none yet; None if Hermes does not say
    session_home: str = ""  # where the session is counted, if not in `home`
    longest_reply: int | None = None

    @property
    def sees_every_profile(self) -> bool:
        """`install.py plugin --share-fleet` writes the file."""
        share_fleet = os.path.join(call_log.data_folder_in(self.home), "share-fleet")
        return self.place is not Place.MESSAGING or os.path.exists(share_fleet)

    @property
    def sees_every_session(self) -> bool:
        return self.place is not Place.MESSAGING and self.session is not None


class Message(NamedTuple):
    """One that Hermes' gateway is about to handle, in Hermes' own objects."""

    source: Any
    gateway: Any
    session_store: Any


# Not a context variable: a task that was started from another chat's would inherit that chat's message.
message_of_task: WeakKeyDictionary[object, Message] = WeakKeyDictionary()


def note_message(event: Any = None, gateway: Any = None, session_store: Any = None, **_: object) -> None:
    """The hook `pre_gateway_dispatch`. Hermes fires it in the task that goes on to run the message's command."""
    task = hermes_context.current_task()
    if task:
        message_of_task[task] = Message(getattr(event, "source", None), gateway, session_store)


def current_message() -> Message | None:
    task = hermes_context.current_task()
    return message_of_task.get(task) if task else None


def longest_reply_to(message: Message) -> int:
    """A platform states its limit on its adapter, or else in Hermes' registry."""
    platform = message.source.platform
    limit = getattr(message.gateway.adapters.get(platform), "MAX_MESSAGE_LENGTH", 0)
    registry = sys.modules.get("gateway.platform_registry")
    if registry and not limit:
        limit = getattr(registry.platform_registry.get(platform.value), "max_message_length", 0)
    return int(limit or USUAL_LONGEST_REPLY)


def sender_of(message: Message, home: str) -> Asker:
    """Finds the session as the gateway would for the chat's next turn.

    A gateway that serves several profiles counts the chats of all in its own database.
    """
    source, gateway, store = message
    key = gateway._session_key_for_source(gateway._normalize_source_for_session_key(source))
    session_home = os.path.dirname(store._db.db_path)
    return Asker(Place.MESSAGING, home, store.peek_session_id(key) or "", session_home, longest_reply_to(message))


def bound_key() -> str:
    """Only a key that is bound to this very command. Hermes falls back to the environment, which all chats share."""
    context = sys.modules.get("gateway.session_context")
    key = context.get_session_env("HERMES_SESSION_KEY") if context else ""
    if not key or key == os.environ.get("HERMES_SESSION_KEY"):
        return ""
    return str(key)


def asker_without_message(home: str) -> Asker:
    """After 0.19, a gateway binds the chat's key, which starts with `agent:`, and the apps bind the session's id."""
    key = bound_key()
    in_app = "tui_gateway.server" in sys.modules
    in_gateway = "gateway.run" in sys.modules or "_HERMES_GATEWAY" in os.environ
    stranger = Asker(Place.MESSAGING, home, longest_reply=USUAL_LONGEST_REPLY)
    if key and in_app and not key.startswith("agent:"):
        return Asker(Place.APP, home, key)
    if key:
        return stranger._replace(session=session_with_key(home, key))
    if in_gateway:
        return stranger
    if in_app:
        return Asker(Place.APP, home)
    session = terminal_session_behind(home, os.environ.get("HERMES_SESSION_ID", ""))
    return Asker(Place.TERMINAL, home, session) if session else stranger


def asker_of(ctx: Any, message: Message | None) -> Asker:
    home = hermes_context.home()
    if message:
        profile = getattr(message.source, "profile", None)
        if profile:
            home = hermes_context.home_of(profile)
        try:
            return sender_of(message, home)
        except (AttributeError, TypeError):  # the gateway's insides are no promise, and a later one binds a key
            return asker_without_message(home)
    prompt = getattr(getattr(ctx, "_manager", None), "_cli_ref", None)
    if prompt:
        return Asker(Place.TERMINAL, home, prompt.session_id)
    return asker_without_message(home)
