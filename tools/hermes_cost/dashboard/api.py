"""The tab's one route. Hermes loads this file alone, and mounts `router` behind the dashboard's token."""

import sys
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

from fastapi import APIRouter  # type: ignore[import-not-found, unused-ignore]

PACKAGE = "hermes_cost_in_dashboard"


def load_package() -> Any:
    """The plugin's folder is not on Hermes' path, and its name is none that Python could import."""
    spec = spec_from_file_location(PACKAGE, Path(__file__).resolve().parent.parent / "__init__.py")
    assert spec and spec.loader
    module = sys.modules[PACKAGE] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def costs(days: str = "30", profile: str = "", locale: str = "") -> Any:
    try:
        tab = import_module(f"{PACKAGE}.dashboard.tab")
    except ImportError as error:
        if not package.lacks_the_script(error):
            raise
        return {"error": package.UNFINISHED}
    return tab.content(days, profile, locale)


package = load_package()
router = APIRouter()
router.add_api_route("/costs", costs)
