"""Any value in any cell that we read gives a clear message or a left-out row, never a crash or a bad row."""

import json
import random
import re
import shutil
import time

from world import OURS, Machine, MachineTest, noon

# SQL literals, so that they can be what Python cannot bind.
VALUES = (
    "NULL", "''", "0", "-1", "0.5", "-0.0", "7", "1e6", "4294967296", "1e13", "9223372036854775807",
    "-9223372036854775808", "1e179", "9e999", "-9e999", "1e-300", "1700000000", "'12'", "'prose, and more of it'",
    "x''", "x'00ff'", "CAST(x'ff00fe' AS TEXT)", "CAST(x'610062' AS TEXT)", "CAST(x'eda080' AS TEXT)", "'模型'",
    "char(27) || '[2J'", "hex(zeroblob(50000))", "'http://[::1'", "'http://h:99999999999'", "'http://h:²'",
    "'1e999'", "'NaN'", "'''; DROP TABLE x; --'", "'auto'", "'9999-99-99'",
)  # fmt: skip
MODES = ((), ("--check",), ("--report",), ("--dry-run", "-v"), ("--reprice",), ("--purge", "--dry-run"))


def spoil(dice, database, table, where):
    """Changes a few cells, in a copy of the table that has no constraints and perhaps no types."""
    names = [column[1] for column in database.sql(f"PRAGMA table_info({table})")]
    if table != "proxy_request_logs":
        cells = "*" if dice.random() < 0.5 else ", ".join(f"+{name} AS {name}" for name in names)
        database.sql(f"CREATE TABLE loose AS SELECT {cells} FROM {table}")
        database.sql(f"DROP TABLE {table}")
        database.sql(f"ALTER TABLE loose RENAME TO {table}")
    changes = ", ".join(f"{name} = {dice.choice(VALUES)}" for name in dice.sample(names, dice.randint(1, 3)))
    database.sql(f"UPDATE OR IGNORE {table} SET {changes} WHERE {where}")
    return f"{table}: {changes}"


class Fuzz(MachineTest):
    ROUNDS = 60

    def rounds(self):
        for seed in range(self.ROUNDS):
            m = Machine(self.m.home / str(seed))
            yield random.Random(seed), m
            shutil.rmtree(m.home)

    def assert_rows_are_sound(self, m, what):
        with m.dashboard.open() as db:
            cursor = db.execute(f"SELECT * FROM proxy_request_logs WHERE {OURS} AND data_source = 'hermes_session'")
            rows = [dict(zip((column[0] for column in cursor.description), cells)) for cells in cursor]
        for row in rows:
            for name, cell in row.items():
                if name.endswith("_tokens"):
                    self.assertTrue(type(cell) is int and 0 <= cell < 2**32, (what, name, cell))
                if name.endswith("_cost_usd"):
                    self.assertTrue(re.fullmatch(r"\d+(\.\d+)?", cell), (what, name, cell))
                if isinstance(cell, str):
                    self.assertTrue("\0" not in cell and len(cell) <= 1024, (what, name))
            self.assertTrue(row["model"] and type(row["created_at"]) is int, what)
            self.assertTrue(946684800 < row["created_at"] <= time.time(), what)

    def test_hermes_cells(self):
        for dice, m in self.rounds():
            h = m.hermes(shape=dice.choice(("current", "current", "no-task", "sessions-only", "usage-only")))
            h.call("good", 3)
            h.call("odd", 3, at=noon(3), every=4000)
            h.call("odd", 2, model="gpt-5", task="vision" if h.shape == "current" else "", provider="auto", cost=0)
            if dice.random() < 0.5:
                m.perform_checked()
            tables = {"sessions": "id", "messages": "session_id", "session_model_usage": "session_id"}
            table = dice.choice([name for (name,) in h.sql("SELECT name FROM sqlite_master") if name in tables])
            what = spoil(dice, h, table, f"{tables[table]} = 'odd'")
            if "api_call_count = 1e6" in what:  # possible, and slow
                continue
            self.assertEqual(m.perform_checked().code, 0, what)
            self.assertEqual(
                len(m.dashboard.sql("SELECT 1 FROM proxy_request_logs WHERE session_id = 'good'")), 3, what
            )
            self.assert_rows_are_sound(m, what)
            self.assertEqual(m.perform_checked().document["inserted"], 0, what)
            self.assertEqual(m.perform_checked("--report").code, 0, what)
            self.assertIn(m.perform_checked("--check").code, (0, 42), what)
            self.assertEqual(m.perform_checked("--export", m.home / "export").code, 0, what)
            other = Machine(m.home / "other")
            self.assertEqual(other.perform_checked("--import", m.home / "export").code, 0, what)
            self.assert_rows_are_sound(other, what)

    def test_dashboard_cells(self):
        for dice, m in self.rounds():
            h = m.hermes()
            h.call("old", 2, at=noon(45))
            h.call("new", 2, cost=0)
            m.perform_checked()
            m.dashboard.rollup()
            table = dice.choice(("proxy_request_logs", "usage_daily_rollups", "model_pricing", "proxy_config"))
            what = spoil(dice, m.dashboard, table, "1" if table in ("model_pricing", "proxy_config") else OURS)
            h.call("later", 2, cost=0)
            for args in (*MODES, ("--adopt",), ("--purge", "--yes")):
                outcome = m.perform_checked(*args)
                self.assertIn(outcome.code, (0, 40, 42), (what, args, outcome.document))
                json.dumps(outcome.document, allow_nan=False)
            if m.perform_checked().code == 0:
                self.assertEqual(m.dashboard.totals().requests, 6, what)
            else:  # rows that are no longer ours still hold their ids
                self.assertRegex(what, "app_type|provider_id|data_source")
            self.assert_rows_are_sound(m, what)

    def test_damaged_files(self):
        for dice, m in self.rounds():
            h = m.hermes(journal="DELETE")
            h.call("a", 3)
            m.perform_checked()
            h.call("a", 2)
            path = dice.choice((h.path, m.ledger, m.dashboard.path))
            content = bytearray(path.read_bytes())
            start = dice.randrange(len(content) // 4096) * 4096
            if dice.random() < 0.3:
                del content[start + 100 :]
            else:
                content[start : start + 4096] = bytes(dice.randrange(256) for _ in range(4096))
            path.write_bytes(content)
            for args in MODES:
                self.assertIn(m.perform_checked(*args).code, (0, 11, 21, 30, 40, 42), (path.name, start))
