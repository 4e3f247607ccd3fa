"""Usage that stays off the dashboard: it is counted elsewhere, or the user wants it so."""

from world import SECRET, ScriptTest, noon, used


class Withholding(ScriptTest):
    def test_calls_through_the_proxy_count_once(self):
        m = self.m
        h = m.hermes()
        m.dashboard.sql("UPDATE proxy_config SET listen_port = 3088")
        h.call("proxied", 4, url="http://localhost:3088/v1", shown=False)
        h.call("excluded", 2, provider="openai", shown=False)
        h.call("ollama", 3, url="http://127.0.0.1:11434/v1")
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

    def test_a_native_importer_stops_the_sync(self):
        m = self.m
        h = used(m)
        m.dashboard.sql("CREATE TABLE hermes_usage_deltas (id)")
        h.call("new", 3, shown=False)
        m.sync_checked(code=42)
