"""Runs the views from this folder, whatever it is called: `python tools/hermes_cost`, `python plugins/hermes-cost`."""

import gc
import os
import sys

if __name__ == "__main__":
    gc.disable()
    package = sys.modules["hermes_cost"] = type(sys)("hermes_cost")
    package.__path__ = [os.path.dirname(os.path.abspath(__file__))]
    from hermes_cost.cli import main

    exit_code = main()
    gc.freeze()  # spares the exit a last collection
    sys.exit(exit_code)
