"""Runs the views from this folder, whatever it is called: `python tools/hermes_cost`, `python plugins/hermes-cost`."""

import os
import sys
from types import ModuleType

if __name__ == "__main__":
    package = sys.modules["hermes_cost"] = ModuleType("hermes_cost")
    package.__path__ = [os.path.dirname(os.path.abspath(__file__))]
    from hermes_cost.cli import main

    sys.exit(main())
