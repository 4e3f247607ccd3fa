#!/usr/bin/env python3
"""Shows the whole product on sample data, in a temporary folder. It needs neither Hermes nor CC Switch."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from pathlib import Path

from sample import Sample

PROJECT = Path(__file__).resolve().parent.parent
sys.path.append(str(PROJECT))

from hermes_usage_sync import (  # noqa: E402
    Failure,
    argument_parser,
    counted,
    failure_of,
    language_for,
    prepare_console,
    say,
    speaking,
    tr,
)

SYNC, COST = "hermes_usage_sync.py", "tools/hermes_cost"


def show(sample: Sample, comment: str, script: str, *arguments: str) -> None:
    say(f"\n# {comment}\n$ python {' '.join((script, *arguments))}")
    variables = {**sample.env, "HERMES_USAGE_SYNC_LANG": language_for()}
    code = subprocess.call([sys.executable, str(PROJECT / script), *arguments], env=variables)
    if code:
        sys.exit(code)


def show_syncs(sample: Sample) -> None:
    sample.write_catalogue()
    sample.add_history(sessions=500, days=45)
    sample.chat(1)
    sample.fail()
    calls = counted(sample.calls, "call")
    say(tr("Two sample profiles have made {calls} in 45 days. The dashboard is empty.", calls=calls))
    show(sample, tr("What is there, and is all well?"), SYNC, "--check")
    show(sample, tr("The first sync brings the whole history."), SYNC)
    sample.roll_up()
    sample.chat(3)
    show(sample, tr("CC Switch has rolled up the old rows, and each profile has made 3 more calls."), SYNC)
    show(sample, tr("A further sync finds nothing."), SYNC)
    show(sample, tr("Do the numbers agree?"), SYNC, "--report")


def show_views(sample: Sample) -> None:
    show(sample, tr("Where did the money go?"), COST)
    show(sample, tr("What does each cron job cost?"), COST, "cron")
    show(sample, tr("Each call has its own tokens and latency. One attempt failed."), COST, "calls", "--limit", "8")
    show(sample, tr("Does it match the bill? zai is a coding plan, so its calls cost nothing."), COST, "providers")
    sample.run_away(80)
    show(sample, tr("A job gets stuck in a loop. On a schedule, this would reach your phone."), COST, "alerts")
    show(sample, tr("Each alert is said once, so now there is silence."), COST, "alerts")


def main() -> None:
    about = tr("Shows the whole product on sample data. It needs neither Hermes nor CC Switch.")
    parser = argument_parser("demo.py", None, about)
    parser.add_argument("--html", metavar="FILE", help=tr("also keep the sample's cost page in this file"))
    page = parser.parse_args().html
    with tempfile.TemporaryDirectory(prefix="hermes-demo-") as folder:
        sample = Sample(Path(folder), ["default", "work"])
        show_syncs(sample)
        show_views(sample)
        if page:
            show(sample, tr("The same as a page."), COST, "--html", page)
    say("\n" + tr("The sample folder is gone again. Your own files were not touched."))


if __name__ == "__main__":
    prepare_console()
    with speaking(language_for()):
        try:
            main()
        except (Failure, OSError, KeyboardInterrupt) as error:
            failure = failure_of(error)
            say(str(failure), sys.stderr)
            sys.exit(failure.code)
