"""What release 2.0.0 stored for a few days of use, kept in fixtures/2.0.0.

`python tests/released.py FOLDER` writes the fixtures again, with the release that is in FOLDER.
"""

import importlib.util
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import zlib
from contextlib import closing
from pathlib import Path

from world import DEEPSEEK, LIVE, MILLION, OPENAI, OURS, PLAN, SNAPSHOT, TOKENS, UNKNOWN, Database, Machine, utc

FIXTURES = Path(__file__).with_name("fixtures") / "2.0.0"
START = utc("2026-10-12T12:00")  # off-peak at DeepSeek
BASELINE, SYNCED = START - 3600, START + 3 * 3600
JOB, UNNAMED_JOB = "0a1b2c3d4e5f", "f5e4d3c2b1a0"
HERE, THERE = "/home/user/.hermes/state.db", "/home/server/.hermes/state.db"
TURN = (100_000, 0, 0, 0)
# Each session's one call: what it was, what 2.0.0 delivered, and what it really cost.
# Hermes has deleted those whose name says so.
PRICED = {
    "plan": ({**PLAN, **UNKNOWN, "tokens": TURN}, 0.15, 0),
    "stale": ({**DEEPSEEK, **SNAPSHOT, "model": "deepseek-v4-pro", "tokens": MILLION, "cost": 0.435}, 0.435, 0.66),
    "live": ({**OPENAI, **LIVE, "model": "gpt-5.5", "tokens": TURN, "cost": 0.3}, 0.3, 0.3),
    "deleted local": ({**UNKNOWN, "provider": "lmstudio", "url": "http://127.0.0.1:1234/v1", "tokens": TURN}, 0.15, 0),
    "deleted stale": ({**DEEPSEEK, "model": "deepseek-v4-flash", "tokens": MILLION, "cost": 0.14}, 0.14, 0.15),
    "deleted live": ({**OPENAI, **LIVE, "model": "gpt-5.5", "tokens": TURN, "cost": 0.2}, 0.2, 0.2),
}
ONE_SHOTS = [(SYNCED + 600, (900, 40, 0, 0), 1.25), (SYNCED + 660, (70, 300, 900, 20), 4.5)]


def before_the_baseline(m):
    m.hermes().call("before the baseline", 3, at=BASELINE - 3600, shown=False)


def after_the_baseline(m):
    h = m.hermes(logs="0.19")
    for number in range(4):
        h.call("chat", at=START + 400 * number, tokens=(1000 + number, 100, 5000 * number, 0))
    h.call("chat", at=START + 1300, task="title_generation")
    h.call("proxied", 2, at=START + 1400, url="http://127.0.0.1:15721/v1", shown=False)
    for number, (session, (call, _, true_cost)) in enumerate(PRICED.items()):
        h.call(session, at=START + 1500 + 10 * number, true_cost=true_cost, **call)
    h.write_jobs(**{JOB: "Digest", UNNAMED_JOB: "Summarise what the bank wrote to me about my loans"})
    h.run_job(JOB, START + 2000, calls=2)
    h.execute(JOB, START + 3000, "failed")
    h.execute(UNNAMED_JOB, START + 3100)


def on_the_server(vps):
    vps.hermes().call("there", 3, at=START + 4000, every=600)


def after_the_last_sync(m):
    h = m.hermes()
    for session in PRICED:
        if session.startswith("deleted"):
            h.delete(session)
    shutil.rmtree(h.home / "cron")


def restore(m):
    """Make `m` the machine as 2.0.0 left it. Returns its server."""
    vps = m.server()
    before_the_baseline(m)
    after_the_baseline(m)
    on_the_server(vps)
    after_the_last_sync(m)
    for database, name in ((Database(m.ledger), "ledger.sql"), (m.dashboard, "dashboard.sql")):
        with database.open() as db:
            db.executescript((FIXTURES / name).read_text("utf-8"))
    Database(m.ledger).sql("UPDATE files SET path = ? WHERE path = ?", os.path.normcase(m.hermes().path), HERE)
    return vps


def sealed(export):
    """The text of a format 1 export, with the checksum of what it now holds."""
    profiles = json.dumps(export["profiles"], separators=(",", ":"))
    return json.dumps({**export, "crc32": zlib.crc32(profiles.encode())}) + "\n"


# ------------------------------------------------------------------------------------------ Writing the fixtures


def run_release(machine, program, *args, at):
    clock = f"import platform, runpy, time; time.time = lambda: {at}; platform.node = lambda: {machine.home.name!a}"
    code = f"{clock}; runpy.run_path({str(program)!a}, run_name='__main__')"
    subprocess.run([sys.executable, "-c", code, *map(str, args)], env=machine.env, check=True)


def write_export(vps, release):
    path = FIXTURES / "export.json"
    run_release(vps, release / "hermes_usage_sync.py", "--export", path, at=SYNCED)
    written = path.read_text("ascii")
    profiles = json.loads(written)["profiles"]
    profiles[0]["path"] = THERE
    checksums = (f'"crc32": {json.loads(text)["crc32"]}' for text in (written, sealed({"profiles": profiles})))
    path.write_text(written.replace(str(vps.hermes().path), THERE).replace(*checksums), "ascii")
    return path


def write_databases(m):
    with closing(sqlite3.connect(str(m.ledger))) as db:
        ledger = "\n".join(
            [*db.iterdump(), f"PRAGMA user_version = {db.execute('PRAGMA user_version').fetchone()[0]};"]
        )
    (FIXTURES / "ledger.sql").write_text(ledger.replace(str(m.hermes().path), HERE) + "\n", "utf-8")
    m.dashboard.sql(f"DELETE FROM proxy_request_logs WHERE NOT ({OURS})")
    with m.dashboard.open() as db:
        rows = [f"{line}\n" for line in db.iterdump() if line.startswith('INSERT INTO "proxy_request_logs"')]
    (FIXTURES / "dashboard.sql").write_text("".join(rows), "utf-8")


def write_call_log(m, release):
    spec = importlib.util.spec_from_file_location("call_log", release / "tools/hermes_cost/call_log.py")
    call_log = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(call_log)
    route = {"session_id": "one shot", "model": "glm-5.2", "provider": "zai"}
    error = {"status_code": 503, "error": {"type": "InternalServerError"}, "api_duration": 0.5}
    attempts = [("api_request_error", SYNCED + 590, error)]
    for at, tokens, latency in ONE_SHOTS:
        attempts.append(("post_api_request", at, {"usage": dict(zip(TOKENS, tokens)), "api_duration": latency}))
    attempts.append(("post_auxiliary_call", SYNCED + 700, {"aux_task": "vision", "usage": {"input_tokens": 5}}))
    for hook, at, payload in attempts:
        call_log.append(str(m.root), call_log.call_in(hook, {**route, **payload, "ended_at": at}))
    shutil.copyfile(m.hermes().call_log_path, FIXTURES / "calls.jsonl")


def write_fixtures(m, release):
    script, vps = release / "hermes_usage_sync.py", m.server()
    before_the_baseline(m)
    run_release(m, script, "--first-run", "baseline", at=BASELINE)
    after_the_baseline(m)
    on_the_server(vps)
    run_release(m, script, "--import", write_export(vps, release), at=SYNCED)
    run_release(m, release / "tools/hermes_cost", "cron", "--all", at=SYNCED)
    write_databases(m)
    write_call_log(m, release)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        write_fixtures(Machine(Path(folder).resolve() / "laptop"), Path(sys.argv[1]).resolve())
