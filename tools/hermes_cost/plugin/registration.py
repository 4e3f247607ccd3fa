"""What the plugin adds to Hermes: hooks, /cost, /aux and `hermes cost`. The views are loaded on first use."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from functools import partial
from typing import Any, Sequence

from .. import take_every_word
from ..sync_script import speaking, tr
from . import call_log, hermes_context
from .asker import asker_of, current_message, note_message
from .attempts import attempt_in


def log_attempt(hook: str, /, **payload: object) -> None:
    with suppress(Exception):  # a lost line must never cost the user an answer
        call_log.append(hermes_context.home(), attempt_in(hook, payload))


HOOKS = {
    "post_api_request": partial(log_attempt, "post_api_request"),
    "api_request_error": partial(log_attempt, "api_request_error"),
    "post_auxiliary_call": partial(log_attempt, "post_auxiliary_call"),
    "pre_gateway_dispatch": note_message,
}


def handle(command: str, ctx: Any, arguments: str = "") -> object:
    message = current_message()

    def reply() -> str:
        from . import slash

        return slash.answer(command, arguments or "", asker_of(ctx, message))

    return hermes_context.off_the_event_loop(reply)


def profile_filter(typed: Sequence[str]) -> list[str]:
    """Hermes takes -p or --profile out of the command line, wherever it stands. To a view it is a filter."""
    parser = ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("-p", "--profile", action="append", nargs="?", default=[])
    known, _ = parser.parse_known_args(typed)
    return [f"--profile={name}" for name in known.profile[:1] if name]


def run_in_terminal(parsed: Namespace) -> None:
    """Hermes ignores what a command returns, so the exit code is raised."""
    from .. import cli

    typed = getattr(sys, "orig_argv", [])
    sys.exit(cli.main([*parsed.words, *profile_filter(typed)]))


def register(ctx: Any) -> None:
    for name, callback in HOOKS.items():
        if hermes_context.has_hook(name):
            ctx.register_hook(name, callback)
    with speaking(hermes_context.language_of(hermes_context.home())):
        about_cost = tr("What this session, this profile or a cron job cost")
        about_aux = tr("What auxiliary calls cost")
        about_views = tr("What each day, model, provider, profile and cron job cost")
    ctx.register_command("cost", partial(handle, "cost", ctx), about_cost, "[today|week|month|log|cron|help]")
    ctx.register_command("aux", partial(handle, "aux", ctx), about_aux, "[session|all|clear] [models]")
    ctx.register_cli_command("cost", about_views, take_every_word, run_in_terminal)
