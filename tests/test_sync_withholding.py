"""Usage that stays off the dashboard: it is counted elsewhere, or the user wants it so."""

from sync_world import ScriptTest
from world import SECRET, noon, used


class Withholding(ScriptTest):
    def test_calls_through_the_proxy_count_once(self):
        m = self.m
        h = m.hermes()
        m.dashboard.sql("UPDATE proxy_config SET listen_port = 3088")
        h.call("proxied", 4, url="http://localhost:3088/v1", shown=False)
        h.call("excluded", 2, provider="openai", shown=False)
        h.call("ollama", 3, url="http://127.0.0.1:11434/v1", true_cost=0)
        h.call("keyed", 1, url=f"https://user:{SECRET}@relay.example/{SECRET}/v1?key={SECRET}")
        codex = m.hermes("codex")
        codex.path.with_name("config.yaml").write_text(
            f"model:\n  api_key: {SECRET}\n  openai_runtime: codex_app_server\n"
        )
        codex.call("logged-by-codex", 2, provider="openai-codex", cost=0, shown=False)
        m.sync_checked("--exclude-provider", "openai")
        h.call("excluded", 1, provider="openai", shown=False)
        m.sync_checked()
        assert m.json_checked("--report")["reconciled"] is True and SECRET.encode() not in m.ledger.read_bytes()

    def test_a_baseline_acts_once_and_backfill_undoes_it(self):
        m = self.m
        h = m.hermes()
        h.call("before", 10, at=noon(5))
        history = [m.truth.pop() for _ in range(10)]
        m.sync_checked("--first-run", "baseline")
        h.call("before", 2)
        h.call("after", 5)
        m.sync_checked("--first-run", "baseline")
        assert m.json_checked("--report")["reconciled"] is True
        m.truth += history
        m.sync_checked("--backfill")
        m.sync_checked("--backfill")

    def test_a_proxy_that_does_not_log_hides_nothing(self):
        m, h = self.m, self.m.hermes()
        m.dashboard.sql("UPDATE proxy_config SET enable_logging = 0")
        h.call("a", 2, url="http://127.0.0.1:15721/v1")
        m.sync_checked()
        m.dashboard.sql("UPDATE proxy_config SET enable_logging = 1")
        h.call("a", 3, url="http://127.0.0.1:15721/v1", shown=False)
        m.run_checked("--purge")
        m.sync_checked()
        self.assertEqual(m.json_checked("--report")["differences"]["proxy"]["calls"], -3)

    def test_a_purge_applies_a_change_of_excluded_providers(self):
        m, h = self.m, self.m.hermes()
        h.call("a", 2)
        h.call("b", 3, provider="OpenAI")
        m.sync_checked()
        m.run_checked("--purge", "--exclude-provider", "openai")
        self.assertEqual(m.json_checked()["inserted"], 2)
        m.run_checked("--purge", "--exclude-provider", "")
        m.sync_checked()

    def test_a_commented_out_codex_runtime_is_not_in_use(self):
        h = self.m.hermes()
        h.path.with_name("config.yaml").write_text("model:\r\n  # openai_runtime: codex_app_server\r\n", "utf-8-sig")
        h.call("a", 2, provider="openai")
        self.m.sync_checked()

    def test_a_view_puts_no_profile_on_the_dashboard_that_the_sync_leaves_out(self):
        m, h, private = self.m, self.m.hermes(), self.m.hermes("private")
        for _ in range(2):
            h.call("a", 2)
            private.call("b", 3)
            m.run_checked(script="tools/hermes_cost")
            self.assertEqual(m.json_checked("--hermes-db", h.path)["inserted"], 2)
        m.run_checked("--purge", "--hermes-db", h.path)
        self.assertEqual(m.json_checked("--hermes-db", h.path)["inserted"], 4)
        self.assertEqual(m.json_checked("--report", "--hermes-db", h.path)["differences"]["unselected"]["calls"], -6)
        self.assertIn("6 calls", m.run_checked("daily", script="tools/hermes_cost").stdout.split("Not under Hermes")[1])
        m.sync_checked()

    def test_a_proxy_that_listens_everywhere_is_reached_by_any_private_host(self):
        private = ("172.28.16.1", "192.168.1.20", "10.1.2.3", "desktop.local", "host.docker.internal", "[fd00::1]")
        by_one_address = ("192.168.1.20", "host.docker.internal")
        for address, reached in (("0.0.0.0", private), ("::", private), ("192.168.1.20", by_one_address)):
            with self.subTest(address):
                m = self.another_machine()
                m.dashboard.sql("UPDATE proxy_config SET listen_address = ?", address)
                for name, h in (("here", m.hermes()), ("there", m.server().hermes())):
                    for host in (*private, "relay.example", "172.32.0.1"):
                        h.call(f"{name} {host}", url=f"http://{host}:15721/v1", shown=host not in reached)
                    h.call(f"{name} at another port", url="http://192.168.1.20:8000/v1")
                m.sync_checked("--import", m.server().export_as("vps", m.home / "export"))

    def test_every_sign_of_a_native_importer_stops_the_sync(self):
        def sessions_table(dashboard):
            dashboard.sql("CREATE TABLE agent_session_usage (id, app_type, data_source)")
            dashboard.sql("INSERT INTO agent_session_usage VALUES (1, 'hermes', 'hermes_session_model_usage')")

        for case, sign in {
            "a table": lambda dashboard: dashboard.sql("CREATE TABLE session_Hermes_state (id)"),
            "rows in its table of sessions": sessions_table,
            "another provider": lambda dashboard: dashboard.add_row("n", noon(1), provider="_hermes_native"),
            "another source": lambda dashboard: dashboard.add_row("n", noon(1), source="hermes_session_model_usage"),
        }.items():
            with self.subTest(case):
                m = self.another_machine()
                used(m).call("new", 3)
                sign(m.dashboard)
                before = m.dashboard.fingerprint()
                for args in ([], ["--check"], ["--adopt"]):
                    m.run_checked(*args, code=42)
                self.assertEqual(m.dashboard.fingerprint(), before)

    def test_rows_of_cc_switchs_proxy_and_other_apps_are_no_importer(self):
        m = self.m
        m.dashboard.add_row("proxied", noon(1), provider="some-provider", source="proxy")
        m.dashboard.add_row("proxied long ago", noon(45), provider="some-provider", source="proxy")
        m.dashboard.sql("CREATE TABLE agent_session_usage (id, app_type, data_source)")
        m.dashboard.sql("INSERT INTO agent_session_usage VALUES (1, 'codex', 'codex_session')")
        m.dashboard.rollup()
        m.hermes().call("a", 2)
        m.sync_checked()

    def test_a_purge_leaves_an_importers_rows(self):
        m = self.m
        used(m)
        m.dashboard.add_row("hermes_session:native", noon(1), source="hermes_session_model_usage")
        m.dashboard.add_row("proxied", noon(1), provider="some-provider", source="proxy")
        self.assertEqual(m.json_checked("--purge", "--yes")["purged"], 15)
        left = m.dashboard.sql("SELECT request_id FROM proxy_request_logs WHERE app_type = 'hermes' ORDER BY 1")
        self.assertEqual(left, [("hermes_session:native",), ("proxied",)])
