"""The Costs tab: what its API answers, and how it looks in Chromium in the real `hermes dashboard`."""

import json
import unittest
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

from browser import MARKUP, Browser, brightness, needs_chromium
from hermes_servers import install_plugin_checked, new_rig, start_dashboard
from plugin_world import PluginTest, plugin
from real_hermes import needs_hermes
from world import MILLION, noon

SEEN = """
const tab = document.querySelector('.hermes-cost[aria-busy="false"]');
const page = tab?.querySelector(".hermes-cost-page")?.shadowRoot;
const all = selector => [...page.querySelectorAll(selector)];
if (!page) return null;
return {
  title: document.title, headline: page.querySelector("h1").innerText, text: page.querySelector(".costs").innerText,
  headings: all("h2").map(heading => heading.innerText), foreign: all("script, img").length,
  origins: [...new Set(performance.getEntriesByType("resource").map(entry => new URL(entry.name).origin))],
  overflow: [document.documentElement, tab, ...all(".scroll")].filter(e => e.scrollWidth > e.clientWidth).length,
  ink: getComputedStyle(page.querySelector("td") || tab).color,
};"""


def spend_in(machine):
    """$1 today, $2 three days ago, $4 twenty days ago in the profile `work`, and $8 sixty days ago."""
    hermes, work = machine.hermes(), machine.hermes("work")
    hermes.call("today-chat", tokens=MILLION, cost=1, model=MARKUP, provider="a-provider")
    hermes.run_job("news", noon(3), tokens=MILLION, cost=2)
    hermes.write_jobs(news=f"\u65e9\u62a5 {MARKUP}")
    work.call("work-chat", at=noon(20), tokens=MILLION, cost=4)
    hermes.call("old-chat", at=noon(60), tokens=MILLION, cost=8)


class Api(PluginTest):
    def setUp(self):
        super().setUp()
        spend_in(self.m)

    def content(self, days="30", profile="", locale="en"):
        return json.loads(json.dumps(plugin("dashboard.tab").content(days, profile, locale)))

    def test_each_period_and_profile_that_it_offers_has_its_total(self):
        choices = self.content()["choices"]
        self.assertEqual([choice["value"] for choice in choices["profiles"]], ["", "default", "work"])
        self.assertEqual([choice["value"] for choice in choices["periods"]], ["1", "7", "30", "90"])
        for days, profile, dollars in (("1", "", 1), ("7", "", 3), ("30", "", 7), ("90", "", 15), ("90", "work", 4)):
            self.assertIn(f"<h1>Hermes cost ~${dollars}.00 ", self.content(days, profile)["html"])

    def test_it_takes_no_other_period_and_no_path_or_option(self):
        for days in ("", "2", "-1", "30 --remote x"):
            self.assertEqual(self.content(days), {"error": "The tab shows 1, 7, 30 or 90 days."})
        target = self.m.home / "written"
        for profile in (f"--html={target}", f"work --state-db {target}", str(self.h.path), "../work"):
            self.assertIn("There is no profile named", self.content(profile=profile)["error"])
        self.assertFalse(target.exists())

    def test_a_health_problem_is_on_top_and_a_failure_is_an_answer(self):
        self.assertNotIn('class="problems"', self.content()["html"])
        (self.m.root / "profiles/work/state.db").write_text("damaged" * 1000)
        self.assertRegex(self.content()["html"], '(?s)class="problems".*work.*--check.*class="tiles"')
        self.m.write_prices({"imput": 1})
        self.assertIn("imput", self.content()["error"])

    def test_it_speaks_the_dashboards_language_or_else_hermes(self):
        self.translate({"All profiles": "\u5168\u90e8"})

        def label(locale):
            return self.content(locale=locale)["choices"]["profiles"][0]["label"]

        self.assertEqual([label("en"), label("zh")], ["All profiles", "\u5168\u90e8"])
        self.h.configure("display:\n  language: zh\n")
        self.assertEqual(label("en"), "\u5168\u90e8")


@needs_hermes
@needs_chromium
class InTheDashboard(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.rig = new_rig(cls.addClassCleanup)
        cls.rig.run("", "profile", "create", "work")
        cls.rig.configure(cls.rig.home / "profiles/work")
        cls.rig.chat("hello")
        cls.rig.chat("LOOP2", profile="work")
        cls.rig.cron(f"\u65e9\u62a5 {MARKUP}", "hello")
        install_plugin_checked(cls.rig)
        cls.url = start_dashboard(cls.rig, cls.addClassCleanup)
        cls.browser = Browser(cls.addClassCleanup)

    def seen_after_clicking(self, xpath, words):
        self.browser.click(xpath)
        self.browser.wait_for(SEEN.replace("if (!page)", f"if (!page?.textContent.includes({json.dumps(words)}))"))
        return self.browser.run(SEEN)

    def test_the_tab_is_in_the_menu_and_follows_the_choices(self):
        self.browser.open(f"{self.url}/sessions", 1300)
        self.browser.wait_for("return !!document.querySelector('a[href*=\"/costs\"]')")
        seen = self.seen_after_clicking('//a[contains(@href, "/costs")]', "in the last 30 days")
        self.assertIn(
            f"${self.rig.truth()['total']['cost_usd']:.4f} in the last 30 days, for 5 calls", seen["headline"]
        )
        self.assertLessEqual({"Models", "Providers", "Cron jobs", "Dearest sessions"}, set(seen["headings"]))
        self.assertIn("5 calls", self.seen_after_clicking('//button[.="Today"]', " today, ")["headline"])
        self.assertIn(
            "3 calls", self.seen_after_clicking('//*[@class="hermes-cost"]//*[@value="work"]', "work)")["headline"]
        )

    def test_it_suits_the_theme_and_a_phone_and_names_stay_text(self):
        for width, theme, light_ink in ((360, "nous-blue", False), (1300, "default", True)):
            self.rig.run("", "config", "set", "dashboard.theme", theme)
            self.browser.open(f"{self.url}/costs", width)
            self.browser.wait_for(f"return localStorage.getItem('hermes-dashboard-theme') == '{theme}'")
            seen = self.browser.wait_for(SEEN)
            self.assertEqual([seen[key] for key in ("foreign", "overflow", "origins")], [0, 0, [self.url]])
            self.assertEqual(brightness(seen["ink"]) > 128, light_ink)
            self.assertIn(f"\u65e9\u62a5 {MARKUP}", seen["text"])
            self.assertNotEqual(seen["title"], "ran")

    def test_the_api_is_behind_the_dashboards_token(self):
        with closing(HTTPConnection(urlsplit(self.url).netloc, timeout=60)) as connection:
            connection.request("GET", "/api/plugins/hermes-cost/costs")
            self.assertEqual(connection.getresponse().status, 401)
