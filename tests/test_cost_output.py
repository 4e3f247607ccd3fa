"""Text, CSV and files; wrong command lines."""

import csv
import io
import re
import subprocess
import sys

from cost_world import FOLDER, WHOLE_VIEWS, CostTest, flat, module
from world import MILLION, noon


class Output(CostTest):
    NAMES = (
        "=cmd|' /C calc'!A0",
        "@SUM(1)",
        "12e345678901",
        'a,"b"\r\n\x1b[2J',
        "\u901a\u4e49\u5343\u95ee",
        "long/" + "x" * 150,
    )

    def setUp(self):
        super().setUp()
        self.h = self.m.hermes()
        for number, name in enumerate(self.NAMES):
            self.h.call(name, model=name, source=name[:60], tokens=(10**11, 10**10, 10**12, 0), cost=10**number)
            self.h.run_job(f"job{number}", noon(1), model=name)
        self.h.write_jobs(**{f"job{number}": name for number, name in enumerate(self.NAMES)})

    def test_every_view_fits_80_columns_and_cannot_steer_the_terminal(self):
        everything = ",".join(module("request").DIMENSIONS)
        others = (
            "aux",
            "cron",
            "cron job5",
            "session long",
            f"breakdown --by {everything}",
            "breakdown --by job,model",
        )
        for view in (*WHOLE_VIEWS, *others, "models --as gpt-5 --currency CNY --rate 7", "--help"):
            shown = self.cost_checked(*view.split()).stdout
            self.assertNotIn("\x1b", shown)
            self.assertLessEqual(max(map(module("render.text").width_of, shown.splitlines())), 80, shown)

    def test_chinese_names_line_up_and_other_consoles_get_no_error(self):
        for encoding, name in (("utf-8", self.NAMES[4]), ("gbk", self.NAMES[4]), ("cp1252", "????")):
            command, env = [sys.executable, str(FOLDER), "models"], {**self.m.env, "PYTHONIOENCODING": encoding}
            shown = subprocess.run(command, env=env, input=b"", capture_output=True, check=True).stdout.decode(encoding)
            lines = [line for line in shown.splitlines() if line.startswith((name, "total"))]
            self.assertEqual(*(len(line.encode("gbk")) for line in lines))
        self.assertIn(" ####", self.text_checked("daily", PYTHONIOENCODING="cp1252"))

    def test_csv_is_utf_8_for_excel_and_holds_no_formula(self):
        self.cost_checked("models", "--csv", "--output", "out.csv", PYTHONIOENCODING="cp1252")
        content = (self.m.home / "out.csv").read_bytes()
        self.assertEqual((content[:6], content.count(b"\r\n"), content.count(b"\r")), (b"\xef\xbb\xbfkey", 7, 7))
        rows = {row["key"]: row for row in csv.DictReader(io.StringIO(content.decode("utf-8-sig")))}
        self.assertLess({"'" + name for name in self.NAMES[:3]} | {self.NAMES[4]}, set(rows))
        self.assertEqual(rows["'@SUM(1)"]["cost_usd"], "10.01")
        self.assertEqual(self.cost_checked("models", "--csv").stdout, content.decode())

    def test_a_currency_moves_no_column_but_for_the_cost_beside_the_cost(self):
        def headings(*args):
            return self.cost_checked("cron", "--csv", *args).stdout.splitlines()[0].split(",")

        plain, converted = headings(), headings("--currency", "CNY", "--rate", 7)
        self.assertEqual(converted.pop(plain.index("cost_usd") + 1), "cost_cny")
        self.assertEqual(converted, [*plain, "mean_cost_cny", "last_cost_cny", "list_cost_cny"])

    def test_a_file_is_not_written_over_a_database_or_into_nowhere(self):
        before = self.h.fingerprint()
        self.assertIn("is a database", flat(self.cost_checked("--html", self.h.path, code=2).stderr))
        self.assertEqual(self.h.fingerprint(), before)
        self.assertIn("folder exists", flat(self.cost_checked("--html", "no/such/page.html", code=30).stderr))


class Mistakes(CostTest):
    def test_a_wrong_command_line_is_explained_and_creates_nothing(self):
        self.m.hermes().call("a")
        for line, words in {
            "dialy": "Try daily", "daily --day 7": "Try --days", "daily --days 0": "whole number",
            "daily --days": "--days", "daily --since 8/16/2026": "a date such as", "daily extra": "no argument",
            "daily --all --days 3": "either", "breakdown": "--by day,model",
            "breakdown --by day,colour": "any of hour,", "daily --profile=": "needs a value", "daily --csv": "either",
            "daily --currency CNY --rate nan": "above 0", "daily --by day": "goes with", "session": "which session",
            "review year": "a quarter", "budget --daily -1": "amount of money",
        }.items():  # fmt: skip
            self.assertIn(words, self.document_checked(*line.split(), code=2)["error"], line)
        self.assertFalse(self.m.ledger.exists())

    def test_options_that_contradict_each_other_are_refused(self):
        self.m.hermes().call("a")
        for line, words in {
            "--since today --until yesterday": "after --until",
            "--currency CNY": "needs --rate",
            "--rate 7": "needs a --currency",
        }.items():
            self.assertIn(words, self.document_checked(*line.split(), code=2)["error"], line)

    def test_words_may_stand_among_the_options(self):
        parse = module("request").parse
        request = parse(["--days=7", "CRON", "morning", "--model", "a", "news", "--model", "b", "--", "--draft"])
        self.assertEqual(request[:3], ("cron", "morning news --draft", 7))
        self.assertEqual(request.models, ("a", "b"))

    def test_a_machine_without_hermes_is_told_where_to_point(self):
        self.assertIn("--hermes-db", self.cost_checked(code=10).stderr)
        self.assertFalse(self.m.ledger.exists())
        self.assertIn("nope.db", self.cost_checked("--hermes-db", "nope.db", code=10).stderr)

    def test_an_empty_result_suggests_the_next_command(self):
        self.m.hermes().call("a", at=noon(99))
        for view in (*WHOLE_VIEWS, "aux", "cron"):
            self.assertIn("Add --all", self.text_checked(view))

    def test_a_wrong_price_file_is_named(self):
        self.m.hermes().call("a")
        self.m.write_prices({"model": "glm-*", "imput": 3})
        self.assertIn("imput", self.document_checked("daily", code=2)["error"])


class Rounding(CostTest):
    def test_a_cost_reads_the_same_everywhere_and_its_column_still_adds_up(self):
        for model, cost in (("a", 6.524), ("b", 1.004), ("c", 1.004)):
            self.m.hermes().call(model, model=model, tokens=MILLION, cost=cost)
        self.assertIn("cost ~$6.52 in", self.text_checked("models", "--model", "a"))
        costs = re.findall(r"^(\S+) [^$\n]*\$([\d.]+)", self.cost_checked("sessions").stdout, re.MULTILINE)
        self.assertEqual(
            costs[1:], [("a", "6.52"), ("b", "1.00"), ("c", "1.00"), ("(rounding)", "0.01"), ("total", "8.53")]
        )

    def test_no_cost_is_rounded_to_nothing(self):
        column = module("render.money").Currency().column
        self.assertEqual(column([5 * 10**12, 30_000]), (["$5,000.00000", "$0.00003"], "", "$5,000.00003"))
        self.assertEqual(column([1_006_000_000] * 3), (["$1.01"] * 3, "-$0.01", "$3.02"))
        self.assertEqual(column([0]), (["$0.00"], "", "$0.00"))

    def test_a_phone_gets_no_total_under_a_single_line_and_one_note(self):
        report, spending = module("render.report"), module("store.spending").Spending()
        lines = [report.Line("only", spending)]
        table = report.Table("", lines, [report.COST], report.summed("total", lines))
        layout = module("render.text").PhoneLayout(module("render.money").Currency())
        shown = layout.text(report.Report("Head.", [table], notes=["First.", "Second."]))
        self.assertEqual(flat(shown), "Head. only $0.00 First.")
