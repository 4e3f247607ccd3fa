"""Whatever is in an export, it is refused with a remedy or gives sound rows, and the ledger goes on working."""

import json
import random
import shutil
import time
import zlib

from sync_world import ScriptTest, chat
from test_fuzz_logs import JSON_VALUES, SCRAPS
from world import OURS, Machine, noon

ROUNDS = 150


def places_in(value):
    """Each container in a JSON value with each of its keys."""
    if isinstance(value, (list, dict)):
        for key in range(len(value)) if isinstance(value, list) else value:
            yield value, key
            yield from places_in(value[key])


def sealed(lines):
    """An export of these lines, with a checksum that is right."""
    texts = [json.dumps(line) for line in lines]
    return "\n".join([*texts, json.dumps({"crc32": zlib.crc32("".join(texts).encode())}), ""]).encode()


class ExportFuzz(ScriptTest):
    def setUp(self):
        super().setUp()
        vps = self.m.server()
        hermes = vps.hermes(logs="0.22")
        vps.catalogue()
        chat(hermes, "a", 2, noon(2), url="https://api.z.ai/api/paas/v4")
        hermes.call("a", at=noon(2) + 50, task="vision")
        hermes.fail("a", noon(2) + 100)
        hermes.review("a", (900, 80, 0, 0), at=noon(2) + 200)
        hermes.write_jobs(job="A job")
        hermes.execute("job", noon(2))
        self.export = vps.export_as("vps", self.m.home / "export")

    def rounds(self, count):
        for seed in range(count):
            m = Machine(self.m.home / str(seed))
            yield random.Random(seed), m
            shutil.rmtree(m.home)

    def test_any_value_under_a_right_checksum(self):
        codes = set()
        for dice, m in self.rounds(ROUNDS):
            lines = [json.loads(line) for line in self.export.read_text().splitlines()[:-1]]
            container, key = dice.choice(list(places_in(lines)))
            container[key] = dice.choice(JSON_VALUES)
            what, file = str(container)[:300], m.home / "export"
            file.write_bytes(sealed(lines))
            m.hermes().call("local", 2)
            codes.add(m.perform_checked("--import", file).code)
            self.assertLessEqual(codes, {0, 11}, what)
            for at, *amounts in m.dashboard.sql(
                f"SELECT created_at, latency_ms, {m.dashboard.SUMS} FROM proxy_request_logs WHERE {OURS}"
            ):
                self.assertTrue(946684800 < at <= time.time(), what)
                self.assertTrue(all(type(amount) is int and 0 <= amount < 2**32 for amount in amounts), what)
            self.assertEqual(m.perform_checked("--import", self.export).code, 0, what)
            self.assertEqual(m.perform_checked("--report").code, 0, what)
        self.assertEqual(codes, {0, 11})

    def test_damage_is_refused_whole_or_is_harmless(self):
        content = self.export.read_bytes()
        for dice, m in self.rounds(ROUNDS // 3):
            start = dice.randrange(len(content))
            end = start + dice.choice((0, 1, 30, len(content)))
            (m.home / "export").write_bytes(content[:start] + dice.choice(SCRAPS) + content[end:])
            code = m.perform_checked("--import", m.home / "export").code
            self.assertIn((code, m.dashboard.totals().requests), ((0, 5), (11, 0)), content[start - 50 : end])
