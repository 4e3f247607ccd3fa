"""Common routes at their true cost, with no set-up: plans, local models, DeepSeek and the catalogue's providers."""

import json

from sync_world import ScriptTest, clock_at, stored_by
from world import DEEPSEEK, LIVE, MILLION, SNAPSHOT, UNKNOWN, price, utc

WHEN = utc("2026-11-18T12:00")
TURN = (100_000, 10_000, 200_000, 0)
LISTED = price("glm-5.2", TURN)
STALE = {**SNAPSHOT, "cost": 0.07}


def listing(api, model, *rates):
    """A provider of the catalogue with one model. The big makers have no `api`."""
    provider = {"models": {model: {"id": model, "cost": dict(zip(("input", "output", "cache_read"), rates))}}}
    return {**provider, "api": api} if api else provider


CATALOGUE = {
    "openai": listing(None, "gpt-5.5", 1, 10, 0.5),
    "anthropic": listing(None, "claude-opus-5", 2, 10, 0.5),
    "google": listing(None, "gemini-3-pro", 3, 10, 0.5),
    "xai": listing(None, "grok-5", 4, 10, 0.5),
    "amazon-bedrock": listing(None, "anthropic.claude-opus-5-v1:0", 5, 10, 0.5),
    "moonshotai": listing("https://api.moonshot.ai/v1", "kimi-k3", 6, 10, 0.5),
    "moonshotai-cn": listing("https://api.moonshot.cn/v1", "kimi-k3", 7, 10, 0.5),
    "zhipuai-coding-plan": listing("https://open.bigmodel.cn/api/coding/paas/v4", "glm-5.2", 0, 0, 0),
    "zhipuai": listing("https://open.bigmodel.cn/api/paas/v4", "glm-5.2", 8, 10, 0.5),
    "minimax-coding-plan": listing("https://api.minimax.io/anthropic/v1", "MiniMax-M3", 0, 0, 0),
    "minimax": listing("https://api.minimax.io/anthropic/v1", "MiniMax-M3", 9, 10, 0.5),
    "fireworks-ai": listing("https://api.fireworks.ai/inference/v1/", "accounts/fireworks/models/k3", 10, 10, 0.5),
    "firepass": listing("https://api.fireworks.ai/inference/v1/", "accounts/fireworks/models/k3", 0, 0, 0),
    "opencode": listing("https://opencode.ai/zen/v1", "glm-5.2", 11, 10, 0.5),
    "opencode-go": listing("https://opencode.ai/zen/go/v1", "glm-5.2", 12, 10, 0.5),
    "alibaba-cn": listing("https://dashscope.aliyuncs.com/compatible-mode/v1", "qwen4-max", 13, 10, 0.5),
    "novita-ai": listing("https://api.novita.ai/openai", "deepseek/deepseek-v4-pro", 14, 10, 0.5),
    "github-copilot": listing("https://api.githubcopilot.com", "gpt-5.5", 15, 10, 0.5),
    "ollama-cloud": listing("https://ollama.com/v1", "glm-5.2", 16, 10, 0.5),
    "openrouter": listing("https://openrouter.ai/api/v1", "z-ai/glm-5.2", 17, 10, 0.5),
    "google-vertex": listing(None, "gemini-3-pro", 18, 10, 0.5),
    "azure": listing(None, "gpt-5.5", 19, 10, 0.5),
    "vercel": listing(None, "openai/gpt-5.5", 20, 10, 0.5),
}


def at_input_rate(rate):
    return "catalogue", rate / 10 + 0.2


class Routes(ScriptTest):
    def assert_routes(self, routes):
        """Each route is a provider, a URL, a model, what Hermes made of it, and the source and cost to expect."""
        expected = {}
        for provider, url, model, by_hermes, outcome in routes:
            session = f"{len(expected)} {provider} {model}"
            self.m.hermes().call(session, at=WHEN, provider=provider, url=url, model=model, tokens=TURN, **by_hermes)
            expected[session] = outcome
        self.assert_prices(expected)

    def test_plans_cost_nothing(self):
        plans = (
            ("openai-codex", "https://chatgpt.com/backend-api/codex"),
            ("xai-oauth", "https://api.x.ai/v1"),
            ("qwen-oauth", "https://portal.qwen.ai/v1"),
            ("minimax-oauth", "https://api.minimaxi.com/anthropic"),
            ("alibaba-coding-plan", ""),
            ("custom", "https://api.z.ai/api/coding/paas/v4"),
            ("zai", "HTTPS://Open.BigModel.cn:443/api/coding/paas/v4/"),
            ("kimi-coding", "https://api.kimi.com/coding/v1"),
            ("custom:kimi", "https://api.kimi.com/coding"),
            ("alibaba", "https://coding.dashscope.aliyuncs.com/v1"),
            ("custom", "https://coding-intl.dashscope.aliyuncs.com/apps/anthropic"),
            ("xiaomi", "https://token-plan-sgp.xiaomimimo.com/v1"),
            ("custom", "https://api.lkeap.cloud.tencent.com/coding/v3"),
            ("stepfun", "https://api.stepfun.ai/step_plan/v1"),
            ("stepfun", "https://api.stepfun.com/step_plan/v1"),
        )
        self.assert_routes(
            (provider, url, "glm-5.2", by_hermes, ("included", 0))
            for provider, url in plans
            for by_hermes in (UNKNOWN, STALE, LIVE)
        )
        self.assertNotIn(b"step_plan", stored_by(self.m))

    def test_the_metered_neighbours_of_plans_are_paid_for(self):
        metered = (
            ("zai", "https://api.z.ai/api/paas/v4"),
            ("kimi-coding", "https://api.moonshot.cn/v1"),
            ("alibaba", "https://dashscope.aliyuncs.com/compatible-mode/v1"),
            ("xiaomi", "https://api.xiaomimimo.com/v1"),
            ("custom", "https://api.lkeap.cloud.tencent.com/v1"),
            ("stepfun", "https://api.stepfun.com/v1"),
            ("custom", "https://relay.example/api.z.ai/api/coding"),
            ("custom", "https://api.z.ai.relay.example/api/coding/v4"),
            ("custom", "https://token-plan-1.relay.example/a.xiaomimimo.com"),
            ("custom", "https://relay.example/v1?to=https://api.kimi.com/coding"),
        )
        self.assert_routes((provider, url, "glm-5.2", UNKNOWN, ("table", LISTED)) for provider, url in metered)

    def test_local_models_cost_nothing_and_local_proxies_do(self):
        free, paid = ("included", 0), ("table", LISTED)
        self.assert_routes(
            (provider, url, model, UNKNOWN, outcome)
            for provider, url, model, outcome in (
                ("lmstudio", "http://workstation:9000/v1", "glm-5.2", free),
                ("custom", "http://[::1]:11434/v1", "glm-5.2:q4", free),
                ("custom", "http://192.168.1.20:11434/v1", "glm-5.2", free),
                ("custom", "http://10.0.0.7:1234/v1", "glm-5.2", free),
                ("custom", "http://172.20.0.1:1234", "glm-5.2", free),
                ("custom", "http://studio.local:1234/v1", "glm-5.2", free),
                ("custom", "http://studio.home.arpa:1234/v1", "glm-5.2", free),
                ("custom", "http://studio.tail1234.ts.net:11434/v1", "glm-5.2", free),
                ("custom", "http://100.101.2.3:11434/v1", "glm-5.2", free),
                ("custom", "http://host.docker.internal:11434/v1", "glm-5.2", free),
                ("custom", "http://localhost:11434/v1", "glm-5.2:cloud", paid),
                ("custom", "http://localhost:11434/v1", "glm-5.2:744b-cloud", paid),
                ("custom", "http://localhost:8317/v1", "glm-5.2", paid),
                ("custom", "https://relay.example:11434/v1", "glm-5.2", paid),
                ("custom", "http://10.0.0.7.relay.example:1234/v1", "glm-5.2", paid),
                ("custom", "http://172.32.0.1:1234/v1", "glm-5.2", paid),
                ("openrouter", "https://openrouter.ai/api/v1", "z-ai/glm-5.2:FREE", free),
                ("opencode-zen", "https://opencode.ai/zen/v1", "glm-5.2-free", free),
                ("custom", "https://relay.example/v1", "free-tier/glm-5.2", paid),
            )
        )

    def test_the_catalogue_knows_a_route_by_its_endpoint_or_its_provider(self):
        self.m.write_catalogue(json.dumps(CATALOGUE), WHEN)
        self.assert_routes(
            (provider, url, model, by_hermes, at_input_rate(rate))
            for by_hermes in (UNKNOWN, STALE)
            for provider, url, model, rate in (
                ("openai", "https://api.openai.com/v1/", "gpt-5.5", 1),
                ("openai-api", "", "gpt-5.5", 1),
                ("custom", "https://api.openai.com/v1", "gpt-5.5", 1),
                ("anthropic", "https://api.anthropic.com", "claude-opus-5", 2),
                ("gemini", "https://generativelanguage.googleapis.com/v1beta", "gemini-3-pro", 3),
                ("xai", "https://api.x.ai/v1", "grok-5", 4),
                ("bedrock", "https://bedrock-runtime.us-east-1.amazonaws.com", "anthropic.claude-opus-5-v1:0", 5),
                ("kimi-coding", "https://api.moonshot.ai/v1", "kimi-k3", 6),
                ("kimi-coding", "https://api.moonshot.cn/v1", "kimi-k3", 7),
                ("zai", "https://open.bigmodel.cn/api/paas/v4", "glm-5.2", 8),
                ("minimax", "https://api.minimax.io/anthropic", "MiniMax-M3", 9),
                ("minimax", "https://api.minimax.io/anthropic", "minimax-m3", 9),
                ("fireworks", "https://api.fireworks.ai/inference/v1", "accounts/fireworks/models/k3", 10),
                ("opencode-zen", "https://opencode.ai/zen/v1", "glm-5.2", 11),
                ("custom", "https://opencode.ai/zen/go/v1", "glm-5.2", 12),
                ("custom:bailian", "https://dashscope.aliyuncs.com/compatible-mode/v1", "qwen4-max", 13),
                ("novita", "https://api.novita.ai/openai/v1", "deepseek/deepseek-v4-pro", 14),
                ("copilot", "https://api.githubcopilot.com", "gpt-5.5", 15),
                ("ollama-cloud", "https://ollama.com/v1", "glm-5.2", 16),
                ("openrouter", "", "z-ai/glm-5.2", 17),
                ("vertex", "https://us-central1-aiplatform.googleapis.com/v1/projects/p", "google/gemini-3-pro", 18),
                ("azure-foundry", "https://acme.openai.azure.com/openai/v1", "gpt-5.5", 19),
                ("custom", "https://ai-gateway.vercel.sh/v1", "openai/gpt-5.5", 20),
                ("openai-api", "https://api.openai.com/v1", "gpt-5.5-2026-04-23", 1),
                ("custom", "https://api.moonshot.cn/anthropic", "kimi-k3", 7),
                ("custom", "https://open.bigmodel.cn/api/anthropic", "glm-5.2", 8),
                ("opencode-zen", "https://opencode.ai/zen/go/v1", "glm-5.2", 12),
            )
        )

    def test_a_price_of_0_counts_only_where_no_metered_api_can_be_meant(self):
        free = {
            "minimax-coding-plan": listing("https://api.minimax.io/anthropic/v1", "glm-5.2", 0, 0, 0),
            "github-copilot": listing("https://api.githubcopilot.com", "glm-5.2", 0, 0, 0),
            "new-coding-plan": listing("https://new.example/coding/v1", "glm-5.2", 0, 0, 0),
            "new": listing("https://new.example/v1", "glm-5.2", 1, 10, 0.5),
            "other-coding-plan": listing("https://other.example/coding/v1", "glm-5.2", 0, 0, 0),
        }
        self.m.write_catalogue(json.dumps({**CATALOGUE, **free}), WHEN)
        self.assert_routes(
            ("custom", url, "glm-5.2", UNKNOWN, outcome)
            for url, outcome in {
                "https://api.minimax.io/anthropic": ("table", LISTED),
                "https://api.githubcopilot.com": ("table", LISTED),
                "https://new.example/coding/v1": ("catalogue", 0),
                "https://new.example/v1": at_input_rate(1),
                "https://other.example/v1": ("table", LISTED),
            }.items()
        )

    def test_a_relay_does_not_get_the_price_of_the_maker_that_it_is_named_after(self):
        self.m.write_catalogue(json.dumps(CATALOGUE), WHEN)
        relay = "https://relay.example/v1"
        self.assert_routes(
            (
                ("openai", relay, "gpt-5.5", UNKNOWN, ("table", price("gpt-5.5", TURN))),
                ("anthropic", relay, "claude-opus-5", STALE, ("hermes", 0.07)),
                ("gemini", relay, "gemini-3-pro", UNKNOWN, ("unpriced", 0)),
                ("deepseek", relay, "deepseek-v4-flash", STALE, ("hermes", 0.07)),
                (
                    "openrouter",
                    "https://openrouter.ai/api/v1",
                    "z-ai/glm-5.2",
                    {**LIVE, "cost": 0.2},
                    ("provider", 0.2),
                ),
            )
        )


class DeepSeek(ScriptTest):
    def assert_rates(self, cases, tokens=MILLION, **route):
        """Each case is a time in UTC, a model and the dollars to expect."""
        expected = {}
        for when, model, dollars in cases:
            call = {**DEEPSEEK, **STALE, **route}
            self.m.hermes().call(f"{when} {model}", at=utc(when), model=model, tokens=tokens, **call)
            expected[f"{when} {model}"] = ("built-in", dollars)
        with clock_at(utc("2027-12-01T00:00")):
            self.assert_prices(expected)

    def test_every_rate_from_its_first_minute(self):
        self.assert_rates(
            (
                ("2026-04-26T00:00", "deepseek-v4-flash", 0.14 + 2.8 + 0.28),
                ("2026-07-23T02:00", "deepseek-chat", 0.14 + 2.8 + 0.28),
                ("2026-06-01T07:00", "deepseek-reasoner", 0.14 + 2.8 + 0.28),
                ("2026-08-16T15:59", "deepseek-v4-flash", 0.14 + 2.8 + 0.28),
                ("2026-08-16T16:00", "deepseek-v4-flash", 0.22 + 6.6 + 0.7),
                ("2026-09-01T12:00", "deepseek-v4-flash-vision-exp", 0.22 + 6.6 + 0.7),
                ("2026-09-10T00:59", "deepseek-v4-flash", 0.22 + 6.6 + 0.7),
                ("2026-09-10T03:59", "deepseek-v4-flash", 2 * (0.22 + 6.6 + 0.7)),
                ("2026-09-10T04:00", "deepseek-v4-flash", 0.15 + 6 + 0.3),
                ("2026-09-10T04:00", "deepseek-v4-flash-vision-exp", 0.15 + 6 + 0.3),
                ("2026-09-10T04:00", "DeepSeek-Flash", 0.15 + 6 + 0.3),
                ("2026-04-24T00:00", "deepseek-v4-pro", 1.74 + 34.8 + 14.5),
                ("2026-05-25T00:00", "deepseek-v4-pro", 0.435 + 8.7 + 0.3625),
                ("2026-08-14T02:00", "deepseek-v4-pro", 0.435 + 8.7 + 0.3625),
                ("2026-08-16T16:00", "deepseek-v4-pro", 0.66 + 19.8 + 2.2),
            ),
            tokens=(600_000, 10_000_000, 100_000_000, 400_000),
        )

    def test_peak_hours_on_working_days(self):
        off_peak = ("00:59", "04:00", "05:59", "10:00", "23:59")
        peak = ("01:00", "03:59", "06:00", "09:59")
        self.assert_rates(
            [(f"2026-11-20T{hour}", "deepseek-v4-pro", 0.66) for hour in off_peak]
            + [(f"2026-11-{day}T{hour}", "deepseek-v4-pro", 1.32) for hour in peak for day in (16, 20)]
            + [(f"2026-11-{day}T02:00", "deepseek-v4-pro", 0.66) for day in (21, 22)]
        )

    def test_holidays_have_no_peak(self):
        holidays = """2026-09-25 2026-10-01 2026-10-07 2027-01-01 2027-02-05 2027-02-09 2027-02-12 2027-04-05
            2027-05-03 2027-05-05 2027-06-09 2027-09-15 2027-10-01 2027-10-07"""
        working_days = "2026-09-24 2026-09-30 2026-10-08 2027-02-04 2027-02-15 2027-05-06 2027-10-08"
        self.assert_rates(
            (f"{day}T07:00", "deepseek-flash", dollars)
            for days, dollars in ((holidays, 0.15), (working_days, 0.3))
            for day in days.split()
        )

    def test_its_api_is_known_by_its_host(self):
        for hour, route in enumerate(
            (
                {"provider": "custom", "url": "https://api.deepseek.com"},
                {"provider": "anthropic", "url": "https://api.deepseek.com/anthropic"},
                {"provider": "auto", "task": "compression"},
                {"url": ""},
            )
        ):
            self.assert_rates([(f"2026-11-18T1{hour}:00", "deepseek-flash", 0.15)], **route)

    def test_a_retired_name_is_left_to_hermes(self):
        self.m.hermes().call("late", at=WHEN, model="deepseek-chat", tokens=MILLION, **DEEPSEEK, **STALE)
        self.assert_prices({"late": ("hermes", 0.07)})

    def test_calls_that_are_synced_together_each_have_their_hour(self):
        call = {"model": "deepseek-flash", "tokens": MILLION, **DEEPSEEK, **STALE}
        self.m.hermes().call("across", 4, at=utc("2026-11-18T00:58:30"), every=60, **call)
        self.assert_costs({"across": 2 * 0.15 + 2 * 0.3})

    def list_flash_at(self, rate, day):
        catalogue = {"deepseek": listing("https://api.deepseek.com", "deepseek-v4-flash", rate, 1)}
        self.m.write_catalogue(json.dumps(catalogue), utc(f"{day}T00:00"))

    def test_a_later_change_can_be_taken_back(self):
        rates = {"2026-11-02": 0.15, "2026-11-09": 0.05, "2026-11-16": 0.15}
        for day, rate in rates.items():
            self.list_flash_at(rate, day)
            call = {"model": "deepseek-v4-flash", "tokens": MILLION, **DEEPSEEK, **STALE}
            self.m.hermes().call(day, at=utc(f"{day}T12:00"), **call)
            self.m.run_checked()
        self.assert_costs(rates)

    def test_a_rate_that_is_new_in_a_newer_catalogue_is_a_later_change(self):
        for case, rate, fetched, later in (
            ("a later change", 0.5, "2026-11-17", 0.5),
            ("a rate that they once had", 0.22, "2026-11-17", 0.15),
            ("an older catalogue", 0.5, "2026-09-09", 0.15),
        ):
            with self.subTest(case):
                m = self.another_machine()
                self.list_flash_at(rate, fetched)
                times = {"2026-11-16T12:00": 0.15, "2026-11-18T12:00": later, "2026-11-18T02:00": 2 * later}
                for when in times:
                    m.hermes().call(when, at=utc(when), model="deepseek-v4-flash", tokens=MILLION, **DEEPSEEK, **STALE)
                self.assert_costs(times)
