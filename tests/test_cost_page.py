"""The page that --html writes, as text and in Chromium."""

from browser import MARKUP, Browser, brightness, needs_chromium
from cost_world import CostTest
from world import MILLION, noon

MEASURE = """
const all = selector => [...document.querySelectorAll(selector)], style = getComputedStyle(document.body);
return {
  title: document.title, text: document.body.innerText, colours: [style.backgroundColor, style.color],
  foreign: all("script, img").length + performance.getEntriesByType("resource").length,
  overflow: [document.documentElement, ...all(".scroll")].filter(e => e.scrollWidth > e.clientWidth).length,
  width: innerWidth,
  bars: all("svg").map(svg => [...svg.querySelectorAll("g")].map(g => [...g.querySelectorAll("rect")]
    .map(rect => Math.round(1000 * rect.getBoundingClientRect().height / svg.getBoundingClientRect().height)))),
};"""


class Page(CostTest):
    def setUp(self):
        super().setUp()
        self.h, self.page = self.m.hermes(), self.m.home / "\u8d39\u7528 page.html"
        self.h.call("a", at=noon(2), tokens=MILLION, cost=3, model="anthropic/claude-sonnet-4.5-with-a-long-name")
        self.m.hermes("work").call("b", at=noon(2), tokens=MILLION, cost=1, model=MARKUP, task="vision")
        self.h.run_job("news", noon(1), tokens=MILLION, cost=2, model=MARKUP)
        self.h.write_jobs(news=f"\u65e9\u62a5 {MARKUP}")

    def page_checked(self, *args):
        self.cost_checked("--html", self.page, *args)
        return self.page.read_text("utf-8")

    def test_it_names_nothing_outside_itself_and_follows_the_filters(self):
        self.assertNotRegex(self.page_checked(), r"https?:|url\(|@import|<script|<img")
        self.assertIn(
            "cost ~CNY 7.00 in the last 30 days (profile work)",
            self.page_checked("--profile", "work", "--currency", "CNY", "--rate", 7),
        )
        self.assertIn("No usage today", self.page_checked("--days", 1))

    def test_it_has_the_providers_and_the_forecast_of_the_views(self):
        page, forecast = self.page_checked(), self.document_checked("budget", "--monthly", 1000)["forecast_usd"]
        self.assertRegex(page, r"(?s)<h2>Providers</h2>.*?>zai</td>.*?~\$6.00.*<h2>Cron jobs")
        self.assertIn(f"<h2>Forecast</h2><b>~${forecast:.2f}</b>", page)

    def test_many_models_share_one_colour_and_free_ones_draw_nothing(self):
        for number in range(9):
            self.h.call("c", model=f"model-{number}:free")
        self.assertIn('<i class="c6"></i>(5 more)', self.page_checked("--all"))
        self.assertNotIn("<rect", self.page_checked("--days", 1))

    def test_one_day_is_drawn_by_the_hour(self):
        self.assertRegex(self.page_checked("--since", "yesterday", "--until", "yesterday"), '(?s)Hourly cost.*x="12.1"')

    def test_beside_json_it_is_the_same_page(self):
        beside_json, alone = self.page_checked("--json"), self.page_checked()
        self.assertEqual(beside_json.partition("Made by")[0], alone.partition("Made by")[0])

    def test_a_source_that_cannot_be_read_is_mentioned_on_top_without_its_path(self):
        self.page_checked()
        (self.m.root / "profiles/work/state.db").write_text("damaged" * 1000)
        self.cost_checked("--html", self.page, code=11)
        self.assertRegex(self.page.read_text("utf-8"), '(?s)class="problems".*--check.*class="tiles"')
        self.assertNotIn(self.m.home.name, self.page.read_text("utf-8"))

    @needs_chromium
    def test_in_chromium_light_and_dark_on_a_desk_and_a_phone(self):
        self.page_checked()
        browser = Browser(self.addCleanup)
        for width, scheme in ((1200, "light"), (360, "dark")):
            browser.open(self.page.as_uri(), width, scheme)
            seen = browser.run(MEASURE)
            self.assertEqual(
                [seen[key] for key in ("title", "foreign", "overflow", "width")], ["Hermes costs", 0, 0, width]
            )
            self.assertIn(f"\u65e9\u62a5 {MARKUP}", seen["text"])
            self.assertIn("vision", seen["text"])
            self.assertEqual([[sorted(bar) for bar in chart] for chart in seen["bars"]], [[[250, 750], [500]]] * 2)
            paper, ink = map(brightness, seen["colours"])
            self.assertGreater(paper - ink if scheme == "light" else ink - paper, 150)
