"""The manual names every view, option, slash command and key."""

import re

from cost_world import FOLDER, PluginTest, plugin, run_job
from world import PROJECT, noon

COSTS, PLUGIN = ((PROJECT / "docs" / name).read_text("utf-8") for name in ("costs.md", "plugin.md"))


def missing(names, manual):
    return [name for name in names if not re.search(rf"`{re.escape(name)}[ `]", manual)]


class Manual(PluginTest):
    def test_every_view_and_option_is_documented_and_no_other_option_is(self):
        request = plugin("request")
        self.assertEqual(missing([*request.VIEWS, *request.FLAGS], COSTS), [])
        self.assertEqual(set(re.findall(r"--[a-z][a-z-]+", COSTS)) - set(request.FLAGS), {"--cost-source", "--reprice"})

    def test_every_slash_command_and_hook_is_documented(self):
        words = {"cost": plugin("plugin.slash").COST_WORDS, "aux": plugin("plugin.slash").AUX_WORDS}
        commands = [f"/{command} {word}".strip() for command in self.context.commands for word in words[command]]
        self.assertEqual(missing([*commands, *self.context.hooks], PLUGIN), [])

    def test_every_key_of_the_json_and_the_call_log_is_documented(self):
        session, keys = run_job(self.h, "news", noon(1)), set()
        self.h.call(session, task="vision")
        arguments = {"session": [session], "budget": ["--daily", 9]}
        for words in [["cron", "news"], *([view, *arguments.get(view, [])] for view in plugin("request").VIEWS)]:
            document = self.document(*words)
            keys.update(document, document["rows"][0])
        self.assertEqual(missing(keys - {"rows"}, COSTS), [])
        log = plugin("plugin.call_log")
        self.assertEqual(missing({*log.Call._fields, *log.TOKENS} - {"tokens"}, PLUGIN), [])

    def test_the_manifest_has_the_scripts_version(self):
        self.assertIn(f"version: {plugin('sync_script').__version__}\n", (FOLDER / "plugin.yaml").read_text())
