"""A stand-in for Hermes' plugin host, and for the front ends through which a slash command can come."""

import asyncio
import importlib
import importlib.util
import os
import sys
from types import ModuleType, SimpleNamespace
from unittest import mock

from cost_world import flat
from world import PROJECT, SECRET, TOKENS, MachineTest

FOLDER = PROJECT / "tools" / "hermes_cost"


def plugin(module=""):
    """The package, or a module of it, loaded the way Hermes loads a plugin's folder."""
    name = "hermes_plugins.hermes_cost"
    if name not in sys.modules:
        sys.modules.setdefault("hermes_plugins", ModuleType("hermes_plugins")).__path__ = []
        spec = importlib.util.spec_from_file_location(name, FOLDER / "__init__.py")
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return importlib.import_module(f"{name}.{module}" if module else name)


class Context:
    """What Hermes hands to a plugin's `register`."""

    def __init__(self):
        self.hooks, self.commands, self.descriptions, self.cli_commands = {}, {}, {}, {}

    def register_hook(self, name, callback):
        self.hooks[name] = callback

    def register_command(self, name, handler, description="", args_hint=""):
        self.commands[name], self.descriptions[name] = handler, description

    def register_cli_command(self, name, help, setup_fn, handler_fn=None, description=""):
        self.cli_commands[name] = setup_fn, handler_fn


class OldGateway:
    """What the plugin uses of Hermes 0.19's gateway and its session store. A person's key is their name."""

    def __init__(self, home, longest_reply=4096, **sessions):
        self.adapters = {"telegram": SimpleNamespace(MAX_MESSAGE_LENGTH=longest_reply)}
        self._db = SimpleNamespace(db_path=home / "state.db")
        self.peek_session_id = sessions.get

    def _normalize_source_for_session_key(self, source):
        return source

    def _session_key_for_source(self, source):
        return source.user_id


class PluginTest(MachineTest):
    """The plugin, loaded into this process as if it were Hermes' in the machine's default profile."""

    def setUp(self):
        super().setUp()
        self.h, self.home, self.context = self.m.hermes(logs="0.22"), self.m.root, Context()
        environment = {name: value for name, value in self.m.env.items() if name != "_HERMES_GATEWAY"}
        self.patch(mock.patch.dict(os.environ, environment, clear=True))
        self.add_module("hermes_constants", get_hermes_home=lambda: self.home)
        self.add_module("hermes_cli.profiles", get_profile_dir=lambda name: self.m.root / "profiles" / name)
        plugin().register(self.context)

    def patch(self, patcher):
        patcher.start()
        self.addCleanup(patcher.stop)

    def add_module(self, name, **contents):
        sys.modules[name] = SimpleNamespace(**contents)
        self.addCleanup(sys.modules.pop, name, None)

    def translate(self, chinese):
        self.patch(mock.patch.object(plugin("hermes_usage_sync"), "chinese", lambda: chinese))

    def in_terminal(self, session):
        self.context._manager = SimpleNamespace(_cli_ref=SimpleNamespace(session_id=session))

    def in_server(self, module, key=""):
        """One that binds `key` to the command, if given, and has someone else's session in its environment."""
        self.add_module(module)
        os.environ["HERMES_SESSION_ID"] = "alice-chat"
        self.add_module("gateway.session_context", get_session_env=lambda name: key or os.environ.get(name, ""))

    def share_fleet(self):
        folder = self.home / "plugin-data/hermes-cost"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "share-fleet").touch()

    def handle(self, line):
        command, _, arguments = line[1:].partition(" ")
        return self.context.commands[command](arguments)

    def ask(self, line):
        return flat(self.handle(line))

    def announce(self, gateway, person, profile=None):
        event = SimpleNamespace(
            source=SimpleNamespace(platform="telegram", user_id=person, profile=profile), text=SECRET
        )
        return self.context.hooks["pre_gateway_dispatch"](event=event, gateway=gateway, session_store=gateway, more=1)

    def send(self, gateway, person, line, profile=None):
        """A message's way through Hermes 0.19's gateway."""

        async def dispatch():
            self.announce(gateway, person, profile)
            return await self.handle(line)

        return asyncio.run(dispatch())

    def fire(self, hook, session, tokens=(1001, 103, 5007, 53), **payload):
        usage = tokens and dict(zip(TOKENS, tokens), reasoning_tokens=tokens[1] // 5)
        usual = {"session_id": session, "model": "glm-5.2", "provider": "zai", "api_duration": 1.5, "usage": usage}
        return self.context.hooks[hook](**{**usual, **payload})
