"""The product as someone who reads Chinese meets it."""

import csv
import io
import re
import shutil
import sys
import unittest
from contextlib import redirect_stdout
from unittest import mock

from chinese_texts import entries
from cost_world import CostTest, module, sample
from install_fakes import InstallerTest, cli
from plugin_world import OldGateway, PluginTest, plugin
from world import PROJECT, MachineTest, used

import hermes_usage_sync
from hermes_usage_sync import language_for, width_of, wrapped

CHINESE = {"LANG": "zh_CN.UTF-8"}
HAN = "[\u4e00-\u9fff]"
CLOSING = "，。；：、？！）"


class StrictEntries(dict):
    """Notes each text that reaches `tr` with no entry, as one does that was never marked."""

    def __init__(self):
        super().__init__(entries())
        self.lacking = set()

    def get(self, text, default):
        if text not in self and re.search("[a-z]", text):
            self.lacking.add(text)
        return super().get(text, default)


class ChineseTest(unittest.TestCase):
    def watch_texts(self, script=hermes_usage_sync):
        translations = StrictEntries()
        patcher = mock.patch.object(script, "chinese", lambda: translations)
        patcher.start()
        self.addCleanup(patcher.stop)
        self.addCleanup(lambda: self.assertEqual(translations.lacking, set()))

    def assert_chinese(self, text, width=80):
        """It is Chinese, typeset as such, and within the width but for paths, which are never broken."""
        self.assertRegex(text, HAN)
        self.assertNotRegex(text, f"(?m)。 |^ *[{CLOSING}]|（$|[{CLOSING}]\\(|\\){HAN}")
        self.assertNotRegex(text, r"\b(the|is|of|and|to|for|with) ")
        for line in text.splitlines():
            if str(self.m.home) not in line and str(PROJECT) not in line:
                self.assertLessEqual(width_of(line), width, line)


class Language(MachineTest):
    def test_our_variable_comes_first_then_hermes_then_the_system(self):
        for variables, preferred, expected in (
            ({"LANG": "zh_CN.GBK"}, "", "zh"),
            ({"LANG": "zh_CN.UTF-8", "LC_ALL": "C"}, "", "en"),
            ({"LANG": "en_US.UTF-8", "LC_MESSAGES": "zh_SG"}, "", "zh"),
            ({"LANG": "zh_CN.UTF-8"}, "en", "en"),
            ({"LANG": "C"}, "zh", "zh"),
            ({"LANG": "zh_CN.UTF-8", "HERMES_USAGE_SYNC_LANG": "en"}, "zh", "en"),
            ({"LANG": "C", "HERMES_USAGE_SYNC_LANG": "zh"}, "en", "zh"),
        ):
            with mock.patch.dict("os.environ", variables, clear=True):
                self.assertEqual(language_for(preferred), expected, (variables, preferred))

    def test_windows_gives_its_display_language(self):
        for number, expected in ((0x804, "zh"), (0x409, "en")):
            windll = mock.Mock(**{"kernel32.GetUserDefaultUILanguage.return_value": number})
            with mock.patch("ctypes.windll", windll, create=True), mock.patch.dict("os.environ", clear=True):
                with mock.patch.object(sys, "platform", "win32"):
                    language = language_for()
                self.assertEqual(language, expected)

    def test_our_variable_overrides_in_each_command(self):
        for script in ("hermes_usage_sync.py", "tools/hermes_cost", "tools/install.py", "tools/demo.py"):
            self.assertRegex(self.m.run_checked("--help", script=script, HERMES_USAGE_SYNC_LANG="zh").stdout, "用法：")
            english = self.m.run_checked("--help", script=script, HERMES_USAGE_SYNC_LANG="en", **CHINESE)
            self.assertNotRegex(english.stdout, HAN)

    def test_the_script_copied_alone_speaks_english(self):
        self.m.hermes().call("chat", 3)
        alone = shutil.copy(PROJECT / "hermes_usage_sync.py", self.m.home)
        self.assertIn("Added 3 requests to the dashboard.", self.m.run_checked(script=alone, **CHINESE).stdout)

    def test_the_log_stays_english(self):
        self.m.run("--", "--hermes-db", "absent.db", script="tools/scheduled_sync.py", **CHINESE)
        self.m.hermes().call("chat", 3)
        self.m.run_checked(script="tools/scheduled_sync.py", **CHINESE)
        self.assertRegex((self.m.state / "sync.log").read_text("utf-8"), r"There is no Hermes .*\n.*inserted=3")


class Sync(ChineseTest, MachineTest):
    def setUp(self):
        super().setUp()
        self.m.in_process = True
        self.m.env.update(CHINESE)
        self.watch_texts()

    def said_checked(self, *args, **options):
        done = self.m.run_checked(*args, **options)
        self.assert_chinese(done.stdout + done.stderr)
        return done.stdout + done.stderr

    def test_each_mode(self):
        self.m.hermes().call("chat", 3)
        self.assertIn("一切正常：下次同步将写入 3 条请求。", self.said_checked("--check"))
        self.assertIn("将向面板写入 3 条请求。", self.said_checked("--dry-run"))
        self.assertIn("已向面板写入 3 条请求。", self.said_checked())
        self.assertIn("对账一致", self.said_checked("--report"))
        for mode in ("--book", "--reprice", "--backfill", "--adopt", "--purge", "--unregister-provider"):
            self.said_checked(mode)
        self.said_checked("--export", self.m.home / "usage.export")
        self.said_checked("--help", script="hermes_usage_sync.py")

    def test_errors(self):
        self.assertIn("没有找到", self.said_checked(code=10))
        used(self.m)
        for mistake in ("--days", "--days 0", "--rows many", "--check --purge", "--nope"):
            self.assertIn("详见 --help。", self.said_checked(*mistake.split(), code=2))
        self.m.ledger.unlink()
        self.assertIn("已停止：", self.said_checked(code=40))
        self.m.write_prices({"modl": "glm"})
        self.assertIn("'modl'", self.said_checked(code=2))

    def test_the_reports_columns_line_up(self):
        used(self.m).call("new", 2)
        for table in self.said_checked("--report").split("\n\n")[1:3]:
            self.assertEqual(len({width_of(line) for line in table.splitlines()}), 1, table)

    def test_json_stays_english(self):
        used(self.m)
        for args, code in ((["--check"], 0), (["--report"], 0), (["--days"], 2), (["--hermes-db", "absent.db"], 10)):
            self.assertNotRegex(str(self.m.json_checked(*args, code=code)), HAN)

    def test_a_gbk_console_gets_every_character(self):
        self.m.hermes().call("chat", 3)
        with self.m.start(PYTHONIOENCODING="gbk") as process:
            self.assertIn("已向面板写入 3 条请求。", process.stdout.buffer.read().decode("gbk"))


class Views(ChineseTest, CostTest):
    def setUp(self):
        super().setUp()
        self.m.env.update(CHINESE)
        self.watch_texts()

    def said_checked(self, *args, **options):
        done = self.cost_checked(*args, **options)
        self.assert_chinese(done.stdout + done.stderr)
        return done.stdout + done.stderr

    def test_every_view(self):
        sample(self.m)
        self.m.hermes().call("loop", 70, tokens=(9000, 20, 0, 0), cost=0.1)
        self.m.hermes().call("odd", model="mystery", cost=0, status="unknown")
        needs = {"breakdown": "--by job,task", "session": "loop", "budget": "--monthly 9999", "alerts": "--daily 1"}
        for view in module("request").VIEWS:
            with self.subTest(view):
                self.said_checked(view, *needs.get(view, "").split())
        for line in ("cron Triage", "models --as gpt-5.5", "daily --profile work --model g*", "--model none", "--help"):
            self.said_checked(*line.split())
        self.assertRegex(self.said_checked("prices"), "mystery .* 未定价 .* 未定价")

    def test_mistakes(self):
        self.assertEqual(self.said_checked("modls", code=2), "没有 modls 这个视图。可以试试 models。\n")

    def test_columns_line_up_under_wide_headings_and_beside_wide_names(self):
        for model in ("glm-5.2", "通义千问", "a模型"):
            self.m.hermes().call(model, 3, model=model)
        table = self.said_checked("breakdown", "--by", "model").split("\n\n")[1].splitlines()
        self.assertEqual([line.split()[0] for line in table[::4]], ["模型", "合计"])
        self.assertEqual(len(set(map(width_of, table))), 1, table)

    def test_the_page(self):
        used(self.m)
        self.said_checked("--html", "page.html", "--model", "none")
        page = (self.m.home / "page.html").read_text("utf-8")
        self.assertIn('<html lang="zh-CN">', page)
        self.assertIn("<h1>最近 30 天（模型 none）没有用量。`models", page)

    def test_json_and_csv_stay_english(self):
        used(self.m).call("loop", 70, tokens=(9000, 20, 0, 0))
        for view in ("overview", "prices", "review", "calls"):
            self.assertNotRegex(str(self.document_checked(view)), HAN)
            rows = list(csv.reader(io.StringIO(self.cost_checked(view, "--csv").stdout)))
            self.assertIn("cost_usd", rows[0])
            self.assertNotRegex(str(rows), HAN)

    def test_the_guides_prices_in_yuan(self):
        guide = (PROJECT / "docs/README.zh-CN.md").read_text("utf-8")
        self.m.hermes().call("chat", model="qwen-max", tokens=(1_000_000, 100_000, 0, 0))
        self.m.write_prices()
        (self.m.state / "prices.json").write_text(re.search("(?s)```json(.*?)```", guide)[1], "utf-8")
        self.assertIn(re.search("(?s)hermes_cost prices\n(.*?)……", guide)[1], self.said_checked("prices"))
        self.m.run_checked()
        self.assertAlmostEqual(self.m.dashboard.totals().cost, 1.40)


class Chat(ChineseTest, PluginTest):
    def test_it_follows_hermes_display_language_and_fits_a_phone(self):
        self.watch_texts(plugin("hermes_usage_sync"))
        self.h.call("mine", 3)
        self.h.call("mine", task="vision")
        self.h.configure("display:\n  language: zh\n")
        costs = [f"/cost {word}" for word in ("", "log", "week", "profile", "fleet", "review", "now", "help", "nope")]
        for line in (*costs, "/aux", "/aux session models", "/aux help", "/aux clear"):
            with self.subTest(line):
                self.assert_chinese(self.send(OldGateway(self.home, bob="mine"), "bob", line), width=36)


class Installer(ChineseTest, InstallerTest):
    def test_from_setup_to_uninstall(self):
        self.watch_texts()
        for line in ("setup", "alerts --deliver local --daily 5", "status", "uninstall"):
            with redirect_stdout(io.StringIO()) as printed, mock.patch.dict("os.environ", CHINESE):
                self.assertEqual(cli.main(line.split()), 0)
            self.assert_chinese(re.sub("(?m)^  .*", "", printed.getvalue()))  # those lines are paths and commands
        self.assertIn("错误：", self.install_checked("plugin", "--profile", "absent", code=10, **CHINESE))

    def test_a_long_usage_line_goes_on_under_its_first_option(self):
        first, second, *_ = self.m.run_checked("setup", "-h", script="tools/install.py", **CHINESE).stdout.splitlines()
        self.assertEqual(width_of(first.partition("[")[0]), second.index("["))


class Wrapping(unittest.TestCase):
    def test_every_text_fits_loses_nothing_and_keeps_punctuation_with_its_word(self):
        for text in entries().values():
            if "  " in text or text[0] in CLOSING:  # aligned columns are left whole
                continue
            for width in (36, 57, 80):
                lines = wrapped(text, width)
                self.assertLessEqual(max(map(width_of, lines.split("\n"))), width, lines)
                self.assertEqual("".join(lines.split()), "".join(text.split()))
                self.assertNotRegex(lines, f"(?m)^[{CLOSING}]|（$")

    def test_lines_are_filled_and_words_stay_whole(self):
        self.assertEqual(wrapped("一二三四五六七", 7), "一二三\n四五六\n七")
        self.assertEqual(wrapped("一二 --check，三", 12), "一二\n--check，三")
        self.assertEqual(wrapped("一二三（--all）", 10), "一二三\n（--all）")
        self.assertEqual(wrapped("在 C:\\张\\a.db", 8), "在\nC:\\张\\a.db")
