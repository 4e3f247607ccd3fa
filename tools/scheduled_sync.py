#!/usr/bin/env python3
"""What schedulers run: a sync that prints nothing unless it fails, and logs one line.

    scheduled_sync.py [--log PATH] [--env NAME=VALUE]... [-- SYNC ARGUMENTS]

--env sets a variable first, for schedulers that cannot.
"""

from __future__ import annotations

import gc
import os
import sys
import time

if __name__ == "__main__":
    gc.disable()  # with the exit below, a tenth of an idle run
    sys.path[0] = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))

import hermes_usage_sync as sync

LOG_LIMIT, LOG_KEPT = 2**20, 2**18


def parse(arguments: list[str]) -> tuple[str, list[str]]:
    """Sets the variables, and returns the log's path and the sync's arguments. argparse would double the run time."""
    log, words = "", iter(arguments)
    for word in words:
        if word == "--":
            break
        flag, equals, value = word.partition("=")
        value = value if equals else next(words, "")
        name, _, setting = value.partition("=")
        if flag == "--log" and value:
            log = sync.full_path(value)
        elif flag == "--env" and name and setting:
            os.environ[name] = setting
        else:
            usage = "[--log PATH] [--env NAME=VALUE] [-- SYNC ARGUMENTS]"
            raise sync.Failure(sync.EXIT_USAGE, f"Cannot use {word!r} here. The arguments are: {usage}")
    return log, list(words)


def append(log: str, line: str) -> None:
    sync.make_folder(os.path.dirname(log))
    with open(log, "ab") as file:
        file.write(f"{sync.clock(time.time())} {line}\n".encode())
        size = file.tell()
    if size > LOG_LIMIT:
        with open(log, "r+b") as file:
            file.seek(-LOG_KEPT, os.SEEK_END)
            kept = file.read().partition(b"\n")[2]
            file.seek(0)
            file.write(kept)
            file.truncate()


def main(argv: list[str]) -> int:
    if argv[:1] in (["-h"], ["--help"]):
        sync.say(str(__doc__))
        return 0
    log = ""
    try:
        log, arguments = parse(argv)
        outcome = sync.perform(sync.parse_arguments(arguments))
    except sync.Failure as failure:
        outcome = sync.Outcome({"error": str(failure)}, [], code=failure.code)
    code, result = outcome.code, outcome.document
    if code:
        error = result.get("error") or " ".join(result["problems"])
        line = f"exit={code} error={sync.printable(' '.join(error.split()))}"
    else:
        counts = " ".join(f"{key}={result.get(key, 0)}" for key in ("inserted", "duplicates", "planned"))
        line = f"{counts} mode={result.get('mode', 'other')}"
    try:
        append(log or os.path.join(sync.state_folder(), "sync.log"), line)
    except OSError as error:
        code = code or sync.EXIT_WRITE
        line += f" (cannot write the log {error.filename!r}: {error.strerror}; check --log and the disk)"
    if code:
        sync.prepare_console()
        sync.say(f"hermes-usage-sync: {line}")
    return code


if __name__ == "__main__":
    os._exit(main(sys.argv[1:]))  # every file is closed and every line flushed, so there is nothing to tidy up
