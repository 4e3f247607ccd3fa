"""What Hermes' days, models, profiles, tasks and cron jobs cost: a command, and a Hermes plugin.

    request -> books (the ledger, its sums brought up to date) -> a view's report -> text, JSON, CSV or a page

Hermes imports this file at every start, so everything else is loaded on first use.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

HOOKS = ("post_api_request", "api_request_error", "post_auxiliary_call")
COMMANDS = (
    ("cost", "What this session, profile or fleet cost", "[profile|fleet|log|cron|help]"),
    ("aux", "What auxiliary calls cost", "[session|all|clear] [models]"),
)


def register(ctx: Any) -> None:
    known = getattr(sys.modules.get("hermes_cli.plugins"), "VALID_HOOKS", HOOKS)
    for hook in HOOKS:
        if hook in known:  # Hermes warns about any other at every start
            ctx.register_hook(hook, logger_of(hook))
    for name, description, hint in COMMANDS:
        ctx.register_command(name, handler_of(name, ctx), description=description, args_hint=hint)


def logger_of(hook: str) -> Callable[..., None]:
    def log_call(*_: object, **payload: object) -> None:
        try:
            from .plugin import call_log, hermes_context

            call_log.append(hermes_context.home(), call_log.call_in(hook, payload))
        except Exception:  # a lost line must never cost the user an answer
            pass

    return log_call


def handler_of(command: str, ctx: Any) -> Callable[[str], object]:
    def handle(arguments: str = "") -> object:
        from .plugin import hermes_context, slash

        asker = hermes_context.asker(ctx)
        return hermes_context.off_the_event_loop(lambda: slash.answer(command, arguments or "", asker))

    return handle
