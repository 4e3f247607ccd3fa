"""What the tests of the views and the plugin share: cron files, a stand-in for Hermes' plugin host, sample data."""

import importlib
import importlib.util
import json
import os
import random
import sys
import time
import types
from datetime import datetime, timedelta, timezone
from unittest import mock

from world import DAY, PROJECT, SECRET, TOKENS, Database, MachineTest, noon

FOLDER = PROJECT / "tools" / "hermes_cost"
FIGURES = ("calls", *TOKENS, "reasoning_tokens", "cost_usd")
WHOLE_VIEWS = ("overview", "daily", "weekly", "monthly", "models", "profiles", "sources", "sessions", "review")


def plugin(module=""):
    """The package, or a module of it, loaded the way Hermes loads a plugin's folder."""
    name = "hermes_plugins.hermes_cost"
    if name not in sys.modules:
        sys.modules.setdefault("hermes_plugins", types.ModuleType("hermes_plugins")).__path__ = []
        spec = importlib.util.spec_from_file_location(
            name, FOLDER / "__init__.py", submodule_search_locations=[str(FOLDER)]
        )
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return importlib.import_module(f"{name}.{module}" if module else name)


def flat(text):
    return " ".join(text.split())


def write_jobs(hermes, **names):
    folder = hermes.path.parent / "cron"
    folder.mkdir(exist_ok=True)
    jobs = [{"id": job, "name": name, "prompt": SECRET} for job, name in names.items()]
    (folder / "jobs.json").write_text(json.dumps({"jobs": jobs}, ensure_ascii=False), "utf-8-sig")


def executions(hermes):
    file = Database(hermes.path.parent / "cron" / "executions.db")
    file.sql(
        "CREATE TABLE IF NOT EXISTS executions"
        " (id TEXT PRIMARY KEY, job_id, status, claimed_at, started_at, finished_at, error)"
    )
    return file


def execute(hermes, job, at, status="completed", seconds=30, name=None):
    """An execution as Hermes records it, in a time zone that is not the machine's."""
    start, end = (datetime.fromtimestamp(t, timezone(timedelta(hours=8))).isoformat() for t in (at, at + seconds))
    cells = name or f"{job}-{at}", job, status, start, start, None if status == "running" else end, SECRET
    executions(hermes).sql("REPLACE INTO executions VALUES (?, ?, ?, ?, ?, ?, ?)", *cells)


def run_job(hermes, job, at, calls=1, status="completed", **options):
    """An agent's run, and its execution unless `status` is None. Returns the session's id."""
    session = f"cron_{job}_{time.strftime('%Y%m%d_%H%M%S', time.gmtime(at))}"
    hermes.call(session, calls, at=at + 2, source="cron", **options)
    if status:
        execute(hermes, job, at, status)
    return session


def use_tool(hermes, session, tool, count, at):
    with hermes.open() as db:
        db.executemany(
            "INSERT INTO messages (session_id, role, content, tool_name, timestamp) VALUES (?, 'tool', ?, ?, ?)",
            [(session, SECRET, tool, at + number / 1000) for number in range(count)],
        )


class Context:
    """What Hermes hands to a plugin's `register`."""

    def __init__(self):
        self.hooks, self.commands = {}, {}

    def register_hook(self, name, callback):
        self.hooks[name] = callback

    def register_command(self, name, handler, description="", args_hint=""):
        self.commands[name] = handler


class CostTest(MachineTest):
    def cost(self, *args, **options):
        return self.m.run_checked(*args, script="tools/hermes_cost", **options)

    def text(self, *args, **options):
        return flat(self.cost(*args, **options).stdout)

    def document(self, *args, **options):
        return self.m.json_checked(*args, script="tools/hermes_cost", **options)

    def rows(self, *args, **options):
        """A view's rows by key, after checking that they add up to its total."""
        document = self.document(*args, **options)
        for figure in FIGURES:
            self.assertAlmostEqual(sum(row[figure] for row in document["rows"]), document["total"][figure], 7)
        return {row["key"]: row for row in document["rows"]}

    def column(self, figure, *args, **options):
        return {key: row[figure] for key, row in self.rows(*args, **options).items()}


class PluginTest(CostTest):
    """The plugin, loaded into this process as if it were Hermes' in the machine's default profile."""

    def setUp(self):
        super().setUp()
        self.h, self.home, self.context = self.m.hermes(), self.m.root, Context()
        environment = {name: value for name, value in self.m.env.items() if name != "_HERMES_GATEWAY"}
        self.patch(mock.patch.dict(os.environ, environment, clear=True))
        self.add_module("hermes_constants", get_hermes_home=lambda: self.home)
        plugin().register(self.context)

    def patch(self, patcher):
        patcher.start()
        self.addCleanup(patcher.stop)

    def add_module(self, name, **contents):
        sys.modules[name] = types.SimpleNamespace(**contents)
        self.addCleanup(sys.modules.pop, name, None)

    def ask(self, line):
        command, _, arguments = line[1:].partition(" ")
        reply = self.context.commands[command](arguments)
        self.assertNotIn(SECRET, reply)
        self.assertLessEqual(max(map(plugin("render.text").width_of, reply.split("\n"))), 36, reply)
        return flat(reply)

    def fire(self, hook, session, tokens=(1001, 103, 5007, 53), **payload):
        usage = tokens and dict(zip(TOKENS, tokens), reasoning_tokens=tokens[1] // 5)
        usual = {"session_id": session, "model": "glm-5.2", "provider": "zai", "api_duration": 1.5, "usage": usage}
        self.assertIsNone(self.context.hooks[hook](**{**usual, **payload}))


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
            run_job(
                homes[profile], job, at, calls * (2 if profile == "work" and back < 7 else 1), status, **spending(model)
            )
        execute(homes["default"], "5d08e7f3a2c6", at)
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
        write_jobs(homes[profile], **{job: name, "5d08e7f3a2c6": "Disk space check"})
