"""What the tab shows. It is told a period, a profile's name and a language, and nothing else."""

from __future__ import annotations

from ..plugin import hermes_context
from ..plugin.shared_store import store_for
from ..render.page import costs_of
from ..request import Request, mistake
from ..store.reader import Store
from ..sync_script import counted, failure_of, language_for, speaking, tr
from ..views.question import question_for

PERIODS = ("1", "7", "30", "90")


def choices_in(store: Store) -> dict[str, object]:
    periods = {days: tr("Today") if days == "1" else counted(int(days), "day") for days in PERIODS}
    profiles = {"": tr("All profiles"), **{name: name for name in sorted(store.profile_of.values())}}
    return {
        "periods": [{"value": value, "label": label} for value, label in periods.items()],
        "profiles": [{"value": value, "label": label} for value, label in profiles.items()],
        "profileLabel": tr("profile"),
    }


def drawn(days: str, profile: str, home: str) -> dict[str, object]:
    if days not in PERIODS:
        raise mistake(tr("The tab shows 1, 7, 30 or 90 days."))
    request = Request(days=int(days), profiles=[profile] if profile else [])
    with store_for(request, home) as store:
        html = costs_of(question_for(store, request), store.health().problems)
        return {"choices": choices_in(store), "html": html}


def content(days: str, profile: str, locale: str) -> dict[str, object]:
    """The dashboard's locale is English until someone picks another, so English gives way to Hermes' setting."""
    home = hermes_context.home()
    language = language_for(locale) if locale.startswith("zh") else hermes_context.language_of(home)
    with speaking(language):
        try:
            return drawn(days, profile, home)
        except Exception as error:
            return {"error": str(failure_of(error))}
