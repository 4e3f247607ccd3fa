"""What the tests of the cost views share: ways to run a view, and sample data."""

import importlib
import io
import json
import os
import random
import sys
import time
from contextlib import redirect_stderr, redirect_stdout
from datetime import date, timedelta
from subprocess import CompletedProcess
from unittest import mock

from world import DAY, PROJECT, SECRET, TOKENS, MachineTest, noon

FOLDER = PROJECT / "tools" / "hermes_cost"
FIGURES = ("calls", *TOKENS, "reasoning_tokens", "cost_usd")
WHOLE_VIEWS = (
    "overview", "daily", "weekly", "monthly", "models", "providers", "profiles", "sources", "sessions", "calls",
    "prices", "review",
)  # fmt: skip


def module(name):
    """A module of the package, such as render.text."""
    with mock.patch.object(sys, "path", [str(FOLDER.parent), *sys.path]):
        return importlib.import_module(f"hermes_cost.{name}")


def flat(text):
    return " ".join(text.split())


def day(days_ago):
    return str(date.today() - timedelta(days_ago))


def use_tool(hermes, session, tool, count, at):
    with hermes.open() as db:
        db.executemany(
            "INSERT INTO messages (session_id, role, content, tool_name, timestamp) VALUES (?, 'tool', ?, ?, ?)",
            [(session, SECRET, tool, at + number / 1000) for number in range(count)],
        )


def run_here(m, args):
    """The command inside this process, which is ten times quicker."""
    main, folder = module("cli").main, os.getcwd()
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", newline="\n", write_through=True) for _ in range(2))
    os.chdir(m.home)
    try:
        with mock.patch.dict(os.environ, m.env, clear=True), redirect_stdout(out), redirect_stderr(err):
            code = main(list(map(str, args)))
    finally:
        os.chdir(folder)
    return CompletedProcess(args, code, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())


class CostTest(MachineTest):
    def setUp(self):
        super().setUp()
        self.m.in_process = True

    def cost_checked(self, *args, code=0, **env):
        """Run a view, in a process of its own if it is given variables. Check its exit code and that nothing leaked."""
        done = self.m.run(*args, script="tools/hermes_cost", **env) if env else run_here(self.m, args)
        said = done.stdout + done.stderr
        self.assertEqual(done.returncode, code, (args, said))
        self.assertNotRegex(said, f"Traceback|Unexpected|{SECRET}")
        return done

    def text_checked(self, *args, **options):
        return flat(self.cost_checked(*args, **options).stdout)

    def document_checked(self, *args, **options):
        return json.loads(self.cost_checked(*args, "--json", **options).stdout)

    def rows_checked(self, *args, **options):
        """A view's rows by key, after checking that they add up to its total."""
        document = self.document_checked(*args, **options)
        for figure in (*FIGURES, "list_cost_usd"):
            self.assertAlmostEqual(sum(row[figure] for row in document["rows"]), document["total"][figure], 7)
        return {row["key"]: row for row in document["rows"]}

    def column_checked(self, figure, *args, **options):
        return {key: row[figure] for key, row in self.rows_checked(*args, **options).items()}


def sample(m):
    """A month of made-up use: chats, bots and cron jobs in three profiles."""
    dice, homes = random.Random(7), {name: m.hermes(name) for name in ("default", "work", "research")}
    models = {"anthropic/claude-sonnet-4.5": 0.05, "gpt-5.5": 0.06, "glm-5.2": 0.02, "deepseek-v4-flash": 0.004}
    jobs = (
        ("a41f09c2d7e3", "Morning briefing", "default", "glm-5.2", 14),
        ("7be20d5c91aa", "Triage new issues", "work", "anthropic/claude-sonnet-4.5", 11),
        ("c93d4e60b1f8", "\u6bcf\u65e5\u8bba\u6587\u6458\u8981", "research", "deepseek-v4-flash", 30),
    )

    def spending(model):
        tokens = (dice.randint(900, 4000), dice.randint(300, 900), dice.randint(9000, 40000), 200)
        return {"model": model, "tokens": tokens, "cost": models[model] * dice.uniform(0.6, 1.4)}

    for back in range(29, -1, -1):
        at = min(noon(back), time.time() - DAY / 24)
        for job, _, profile, model, calls in jobs:
            status = "failed" if profile == "work" and back % 9 == 4 else "completed"
            homes[profile].run_job(
                job, at, calls * (2 if profile == "work" and back < 7 else 1), status, **spending(model)
            )
        homes["default"].execute("5d08e7f3a2c6", at)
        for number in range(dice.randint(1, 2) if back % 7 in (1, 2) else dice.randint(3, 6)):
            hermes, chat = (
                dice.choice(list(homes.values())),
                f"{time.strftime('%Y%m%d', time.localtime(at))}_12000{number}_5eed",
            )
            source = dice.choice(("cli", "telegram"))
            hermes.call(chat, dice.randint(5, 40), at=at, source=source, **spending(dice.choice(list(models))))
            use_tool(hermes, chat, dice.choice(("terminal", "read_file", "web_search")), dice.randint(3, 15), at)
            for task in ("title_generation", *dice.sample(("compression", "vision", "web_extract"), 2)):
                hermes.call(
                    chat,
                    1 if "title" in task else dice.randint(1, 6),
                    at=at,
                    task=task,
                    **spending("deepseek-v4-flash"),
                )
    for job, name, profile, _, _ in jobs:
        homes[profile].write_jobs(**{job: name, "5d08e7f3a2c6": "Disk space check"})
