"""Where code lives: the script stands alone, tools/ uses only what it offers, and the views' SQL is in one place."""

import ast
import re
import unittest

from world import PROJECT

import hermes_usage_sync

SCRIPT = PROJECT / "hermes_usage_sync.py"
TOOLS = sorted((PROJECT / "tools").rglob("*.py"))
VIEWS = PROJECT / "tools/hermes_cost"
SCRIPT_NAMES = ("hermes_usage_sync", "sync_script")
SQL = r"(?s)\b(SELECT .*FROM|INTO|DELETE FROM|UPDATE .* SET|CREATE (TABLE|INDEX)|PRAGMA|WHERE|GROUP BY)\b"


def nodes_of(path, *kinds):
    return [node for node in ast.walk(ast.parse(path.read_text("utf-8"))) if isinstance(node, kinds)]


def definitions_in(source):
    """The top-level statement that makes each name."""
    definitions = {}
    for node in ast.parse(source).body:
        targets = getattr(node, "targets", [getattr(node, "target", None)])
        names = [getattr(name, "id", None) for target in targets if target for name in ast.walk(target)]
        definitions.update(dict.fromkeys(filter(None, [getattr(node, "name", None), *names]), node))
    return definitions


def outer_names_in(node):
    """The names that a statement uses and does not make itself."""
    nodes = list(ast.walk(node))
    names = [inner for inner in nodes if isinstance(inner, ast.Name)]
    local = {name.id for name in names if isinstance(name.ctx, ast.Store)}
    local |= {inner.arg for inner in nodes if isinstance(inner, ast.arg)}
    return {name.id for name in names} - local


def taken_from_the_script(path):
    """By `from SCRIPT import NAME`, or as an attribute of the script under any name that the file gives it."""
    names, aliases = set(), set()
    for node in nodes_of(path, ast.Import, ast.ImportFrom):
        if (getattr(node, "module", None) or "").endswith(SCRIPT_NAMES):
            names.update(alias.name for alias in node.names)
        aliases.update(alias.asname or alias.name for alias in node.names if alias.name in SCRIPT_NAMES)
    names.update(node.attr for node in nodes_of(path, ast.Attribute) if getattr(node.value, "id", None) in aliases)
    return names - {"__file__", "*"}


class Layout(unittest.TestCase):
    def test_each_section_uses_only_those_above_it(self):
        source = SCRIPT.read_text("utf-8")
        banners = [number for number, line in enumerate(source.splitlines(), 1) if line.startswith("# ====")]
        self.assertGreater(len(banners), 6)
        definitions = definitions_in(source)

        def section_of(node):
            return sum(banner < node.lineno for banner in banners)

        for node in ast.parse(source).body:
            inner_definitions = {getattr(inner, "name", "") for inner in ast.walk(node)}
            used = (outer_names_in(node) - inner_definitions) & set(definitions)
            self.assertEqual({name for name in used if section_of(definitions[name]) > section_of(node)}, set())

    def test_what_a_remote_is_sent_has_all_that_an_export_can_reach(self):
        whole, sent = definitions_in(SCRIPT.read_bytes()), definitions_in(hermes_usage_sync.script_for_remotes())
        reached = ["main", "export"]
        for name in reached:
            used = outer_names_in(whole[name]) & set(whole)
            reached += used - {"MODES", "sync", *reached}  # those two lead to the other modes
        self.assertIn("Exporter", reached)
        self.assertEqual(set(reached) - set(sent), set())
        self.assertNotIn("Ledger", sent)

    def test_tools_takes_exactly_the_names_that_the_script_offers(self):
        taken = set().union(*map(taken_from_the_script, TOOLS))
        self.assertEqual(taken & set(vars(hermes_usage_sync)), set(hermes_usage_sync.__all__))

    def test_the_script_imports_nothing_of_tools(self):
        imported = {alias.name for node in nodes_of(SCRIPT, ast.Import) for alias in node.names}
        imported |= {node.module for node in nodes_of(SCRIPT, ast.ImportFrom)}
        ours = {"tools", "hermes_usage_tools", *(path.stem for path in (PROJECT / "tools").iterdir())}
        self.assertIn("sqlite3", imported)
        self.assertEqual({name.partition(".")[0] for name in imported} & ours, set())

    def test_the_views_have_sql_only_under_store(self):
        folders = {
            path.relative_to(VIEWS).parts[0]
            for path in VIEWS.rglob("*.py")
            if any(re.search(SQL, str(node.value)) for node in nodes_of(path, ast.Constant))
        }
        self.assertEqual(folders, {"store"})

    def test_the_top_folder_has_one_python_file(self):
        self.assertEqual(list(PROJECT.glob("*.py")), [SCRIPT])
