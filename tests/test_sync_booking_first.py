"""Usage is booked even when it cannot be delivered, and a command that is refused leaves nothing else behind."""

from contextlib import contextmanager

from sync_world import SCHEDULED, ScriptTest, accounts_of, in_ledger
from world import OURS, noon, used


@contextmanager
def wrong_prices(m):
    m.write_prices({"model": "no rates"})
    yield 2
    m.write_prices()


@contextmanager
def no_cc_switch(m):
    m.dashboard.path.rename(m.home / "away.db")
    yield 20
    (m.home / "away.db").rename(m.dashboard.path)


@contextmanager
def damaged_cc_switch(m):
    content = m.dashboard.path.read_bytes()
    m.dashboard.path.write_bytes(b"garbage " * 1000)
    yield 21
    m.dashboard.path.write_bytes(content)


@contextmanager
def another_writer(m):
    m.dashboard.add_row("stray", noon(1))
    yield 40
    m.dashboard.sql("DELETE FROM proxy_request_logs WHERE request_id = 'stray'")


@contextmanager
def native_importer(m):
    m.dashboard.sql("CREATE TABLE hermes_usage_deltas (id)")
    yield 42
    m.dashboard.sql("DROP TABLE hermes_usage_deltas")


OBSTACLES = wrong_prices, no_cc_switch, damaged_cc_switch, another_writer, native_importer


class BookingFirst(ScriptTest):
    def test_what_hermes_deletes_while_delivery_fails_is_not_lost(self):
        m, h = self.m, used(self.m)
        for obstacle in OBSTACLES:
            with self.subTest(obstacle.__name__):
                h.call(obstacle.__name__, 2)
                h.execute(obstacle.__name__, noon(1))
                with obstacle(m) as code:
                    m.run_checked(code=code)
                self.assertIn((obstacle.__name__,), in_ledger(m, "SELECT job FROM executions"))
                h.delete(obstacle.__name__)
                m.sync_checked()

    def test_book_needs_no_cc_switch_and_no_prices(self):
        m, vps = self.m, self.m.server()
        h = vps.hermes()
        h.call("pruned", 3)
        h.execute("job", noon(1))
        vps.run_checked("--check", code=20)
        vps.run_checked("--book", "--dry-run")
        self.assertFalse(vps.ledger.exists())
        self.assertEqual(vps.run_checked("--", "--book", **SCHEDULED).stdout, "")
        self.assertEqual(vps.json_checked("--check")["problems"], [])
        self.assertEqual(in_ledger(vps, "SELECT job FROM executions"), [("job",)])
        h.delete("pruned")
        vps.run_checked("--cc-switch-db", m.dashboard.path)
        m.assert_agrees()

    def test_book_remembers_its_options_and_its_time(self):
        vps = self.m.server()
        vps.hermes().call("a")
        self.assertIn("--book", vps.json_checked(code=20)["error"])
        vps.run_checked("--book", "--cost-source", "pricing")
        self.assertIsNotNone(vps.json_checked("--check")["lastSync"])
        with accounts_of(vps) as accounts:
            self.assertEqual(accounts.pricer.cost_source, "pricing")

    def test_book_leaves_a_dashboard_alone_and_fails_without_hermes(self):
        m, before = self.m, self.m.dashboard.fingerprint()
        m.run_checked("--book", code=10)
        m.hermes().call("a", 3)
        m.run_checked("--book")
        self.assertEqual(m.dashboard.fingerprint(), before)
        m.sync_checked()


class Refusals(ScriptTest):
    def test_a_refused_command_leaves_no_option_and_no_release(self):
        m, h = self.m, self.m.hermes()
        h.call("old", 10, at=noon(5), shown=False)
        m.sync_checked("--first-run", "baseline")
        options = "--rows", "delta", "--cost-source", "pricing", "--status-code", 204, "--exclude-provider", "zai"
        for obstacle in OBSTACLES:
            with self.subTest(obstacle.__name__):
                with obstacle(m) as code:
                    m.run_checked("--backfill", *options, code=code)
                    m.run_checked("--register-provider", *options, code=code)
                h.call("new", 2)
                m.sync_checked()
                self.assertEqual((m.dashboard.failures(), m.dashboard.sql("SELECT * FROM providers")), ([], []))

    def test_a_refused_first_sync_neither_takes_a_baseline_nor_uses_it_up(self):
        for obstacle in OBSTACLES:
            for args, added in (([], 3), (["--first-run", "baseline"], 0)):
                with self.subTest(obstacle.__name__, args=args):
                    m = self.another_machine()
                    m.hermes().call("old", 3, at=noon(5))
                    with obstacle(m) as code:
                        m.run_checked("--first-run", "baseline", code=code)
                    self.assertEqual(m.json_checked(*args)["inserted"], added)

    def test_a_refused_purge_leaves_no_option(self):
        m, h = self.m, used(self.m)
        with another_writer(m):
            m.run_checked("--purge", "--rows", "delta", code=40)
        h.call("new", 3)
        m.sync_checked()

    def test_a_purge_whose_source_failed_removes_nothing(self):
        m = self.m
        used(m)
        (m.home / "cut.export").write_text(m.run_checked("--export", "-").stdout[:-30])
        before = m.dashboard.sql(f"SELECT * FROM proxy_request_logs WHERE {OURS}")
        for code, *source in (
            (10, "--import", m.home / "typo.export"),
            (10, "--hermes-db", m.home / "typo.db"),
            (10, "--remote", "no-such-program"),
            (11, "--import", m.home / "cut.export"),
        ):
            m.run_checked("--purge", "--yes", *source, code=code)
        m.hermes("broken").path.write_bytes(b"garbage " * 1000)
        m.run_checked("--purge", "--yes", code=11)
        self.assertEqual(m.dashboard.sql(f"SELECT * FROM proxy_request_logs WHERE {OURS}"), before)
