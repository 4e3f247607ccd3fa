#!/usr/bin/env python3
"""Shows the whole product on sample data, in a temporary folder. It needs neither Hermes nor CC Switch."""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from sample import Sample

PROJECT = Path(__file__).resolve().parent.parent
sys.path.append(str(PROJECT))

from hermes_usage_sync import EXIT_INTERRUPTED, prepare_console, say  # noqa: E402

SYNC, COST = "hermes_usage_sync.py", "tools/hermes_cost"


def show(sample: Sample, comment: str, script: str, *arguments: str) -> None:
    say(f"\n# {comment}\n$ python {' '.join((script, *arguments))}")
    code = subprocess.call([sys.executable, str(PROJECT / script), *arguments], env=sample.env)
    if code:
        sys.exit(code)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--html", metavar="FILE", help="also keep the sample's cost page in this file")
    page = parser.parse_args().html
    with tempfile.TemporaryDirectory(prefix="hermes-demo-") as folder:
        sample = Sample(Path(folder), ["default", "work"])
        sample.add_history(sessions=500, days=45)
        say(f"Two sample profiles have made {sample.calls:,} calls in 45 days. The dashboard is empty.")
        show(sample, "What is there, and is all well?", SYNC, "--check")
        show(sample, "The first sync brings the whole history.", SYNC)
        sample.roll_up()
        sample.chat(3)
        show(sample, "CC Switch has rolled up the old rows, and each profile has made 3 more calls.", SYNC)
        show(sample, "A further sync finds nothing.", SYNC)
        show(sample, "Do the numbers agree?", SYNC, "--report")
        show(sample, "Where did the money go?", COST)
        show(sample, "What does each cron job cost?", COST, "cron")
        if page:
            show(sample, "The same as a page.", COST, "--html", page)
    say("\nThe sample folder is gone again. Your own files were not touched.")


if __name__ == "__main__":
    prepare_console()
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(EXIT_INTERRUPTED)
