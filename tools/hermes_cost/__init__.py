"""What Hermes' days, models, profiles, tasks and cron jobs cost: a command, and a Hermes plugin.

    request -> store (the ledger, its sums brought up to date) -> a view's report -> text, JSON, CSV or a page

plugin/ brings the views into chats, and dashboard/ into `hermes dashboard`.
"""

from __future__ import annotations

import sys
from typing import Any

# In English only: the translations come with the script.
UNFINISHED = (
    "The plugin hermes-cost is not fully installed: its folder lacks hermes_usage_sync.py. "
    "Download the whole of hermes-usage-sync, and in its folder run `python tools/install.py plugin`."
)


def lacks_the_script(error: ImportError) -> bool:
    """`hermes plugins install` copies this folder alone."""
    return (error.name or "").endswith("hermes_usage_sync")


def take_every_word(parser: Any) -> None:
    """Keeps the parser that Hermes makes for `hermes cost` from reading our options, --help included."""
    parser.prefix_chars = "\0"
    parser.add_argument("words", nargs="*")


def register(ctx: Any) -> None:
    """Hermes calls this at every start."""
    try:
        from .plugin import registration
    except ImportError as error:
        if not lacks_the_script(error):
            raise
        for command in ("cost", "aux"):
            ctx.register_command(command, lambda arguments="": UNFINISHED, description="Finish installing")
        ctx.register_cli_command("cost", "Finish installing", take_every_word, lambda parsed: sys.exit(UNFINISHED))
    else:
        registration.register(ctx)
