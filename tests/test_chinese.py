"""tools/zh_CN.json agrees with the source. After changing a text, run `python tests/chinese_texts.py`."""

import ast
import re
import unittest
from string import Formatter

from chinese_texts import FILE, entries, sources, texts, uses, uses_in, written

COMMAND, OPTION, VARIABLE = "`[^`]+`", "--[a-z][a-z-]*|(?<![a-z])/[a-z]+", "[A-Z]+_[A-Z_]+"
FILE_NAME, KEY, PROGRAM = r"\w+\.(?:json|db|yaml|py)\b", r"(?<!\w)'\w+'", r"%\(prog\)s"
LOCKED = r"\blocked\b"  # the script knows a busy database by this word of an error
KEPT = re.compile("|".join((COMMAND, OPTION, VARIABLE, FILE_NAME, KEY, PROGRAM, LOCKED)), re.ASCII)
SAME_IN_CHINESE = {"profile", "profile {name}", "tokens", "hermes", "p50", "p95"}


def placeholders(text):
    return {name for _, name, _, _ in Formatter().parse(text) if name is not None}


def fixed_parts(text):
    """What a translation must keep: the placeholders, what a user types, and the indented lines."""
    return placeholders(text), set(KEPT.findall(text)), text.count("\n  ")


def is_unmarked(node):
    """Whether it is a string made on the spot, or a table or a choice that has one."""
    if isinstance(node, ast.Dict):
        return any(map(is_unmarked, node.values))
    if isinstance(node, ast.IfExp):
        return is_unmarked(node.body) or is_unmarked(node.orelse)
    if isinstance(node, ast.Call):
        return getattr(node.func, "attr", "") in ("format", "join")
    return isinstance(node, (ast.Constant, ast.JoinedStr, ast.BinOp))


def assigned_in(nodes):
    values = {}
    for node in nodes:
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
            values.setdefault(node.targets[0].id, []).append(node.value)
    return values


def untranslatable_in(tree, name):
    """Where a text is neither a literal nor marked. test_chinese_output follows those that come through a parameter."""
    constants = assigned_in(tree.body)
    for statement in tree.body:
        if getattr(statement, "name", "") == "counted":  # it makes the text that `Use.text` foresees
            continue
        for use in uses_in(statement, name):
            if use.text is None:
                values = {**constants, **assigned_in(ast.walk(statement))}
                given = use.argument.value if isinstance(use.argument, ast.Subscript) else use.argument
                if use.function != "tr" or any(map(is_unmarked, values.get(getattr(given, "id", None), [given]))):
                    yield use.place


class Entries(unittest.TestCase):
    maxDiff = None

    def test_every_text_has_one(self):
        translated = {text for text, chinese in entries().items() if chinese}
        self.assertEqual(sorted(texts() - translated), [])

    def test_every_one_is_used(self):
        self.assertEqual(sorted(entries().keys() - texts()), [])

    def test_they_keep_placeholders_commands_and_options(self):
        for text, chinese in entries().items():
            with self.subTest(text):
                self.assertEqual(fixed_parts(chinese), fixed_parts(text))

    def test_they_are_chinese(self):
        english = {text for text, chinese in entries().items() if chinese.isascii()}
        self.assertEqual(english - SAME_IN_CHINESE, set())

    def test_a_gbk_console_has_every_character(self):
        characters = set("".join(entries().values()))
        self.assertEqual([character for character in characters if not character.encode("gbk", "ignore")], [])

    def test_they_are_sorted_one_to_a_line(self):
        self.assertTrue(FILE.read_text("utf-8") == written(entries()), "run: python tests/chinese_texts.py")


class Calls(unittest.TestCase):
    def test_each_text_is_a_literal_or_marked(self):
        for name, tree in sources().items():
            self.assertEqual(list(untranslatable_in(tree, name)), [])

    def test_other_texts_are_noticed(self):
        for source in (
            'tr(f"Added {count}.")',
            'tr("Added " + noun)',
            'tr("Added {}.".format(count))',
            'tr("Yes." if done else "No.")',
            'TEXT = "Added."; tr(TEXT)',
            'TEXTS = {1: translatable("One."), 2: "Two."}; tr(TEXTS[count])',
            "counted(3, noun)",
            "translatable(text)",
        ):
            self.assertEqual(list(untranslatable_in(ast.parse(source), "a.py")), ["a.py:1"], source)

    def test_each_gives_the_values_that_its_text_names(self):
        for use in uses():
            given = {keyword.arg for keyword in use.call.keywords}
            if use.function == "tr" and use.text and None not in given:  # None stands for **values
                self.assertEqual(given, placeholders(use.text), use.place)
