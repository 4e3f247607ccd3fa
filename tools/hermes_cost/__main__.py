"""Runs the views from this folder, whatever it is called: `python tools/hermes_cost`, `python plugins/hermes-cost`."""

import gc
import os
import sys
from types import ModuleType

if __name__ == "__main__":
    gc.disable()  # with the exit below, a tenth of a view's time; rows hold no cycles, so memory does not grow
    package = sys.modules["hermes_cost"] = ModuleType("hermes_cost")
    package.__path__ = [os.path.dirname(os.path.abspath(__file__))]
    from hermes_cost.cli import main

    os._exit(main())  # every file is closed and every line flushed, so there is nothing to tidy up
