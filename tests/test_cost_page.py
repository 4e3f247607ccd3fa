"""The page that --html writes, as text and in Chromium."""

import json
import os
import re
import shutil
import subprocess
import unittest
from contextlib import closing, contextmanager
from http.client import HTTPConnection

from cost_world import CostTest, run_job, write_jobs
from world import MILLION, noon

CHROMIUM, DRIVER = shutil.which("chromium") or shutil.which("chromium-browser"), shutil.which("chromedriver")
MARKUP = "</title></svg><script>document.title='ran'</script><img src=x>\"&"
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


@contextmanager
def browser():
    """Yields a function that sends one WebDriver command to a Chromium that can resolve no name."""
    with subprocess.Popen([DRIVER, "--port=0"], stdout=subprocess.PIPE, text=True) as driver:
        try:
            port = next(found for line in driver.stdout if (found := re.search(r"successfully on port (\d+)", line)))[1]

            def send(path, method="POST", **body):
                with closing(HTTPConnection("127.0.0.1", int(port), timeout=90)) as connection:
                    connection.request(method, f"/session{path}", json.dumps(body))
                    response = connection.getresponse()
                    value = json.load(response)["value"]
                assert response.status == 200, value
                return value

            options = {
                "binary": CHROMIUM,
                "args": ["--headless", "--no-sandbox", "--host-resolver-rules=MAP * ~NOTFOUND"],
            }
            session = send("", capabilities={"alwaysMatch": {"goog:chromeOptions": options}})["sessionId"]
            try:
                yield lambda path, **body: send(f"/{session}/{path}", **body)
            finally:
                send(f"/{session}", "DELETE")
        finally:
            driver.terminate()


def brightness(colour):
    return sum(map(int, re.findall(r"\d+", colour)[:3])) / 3


class Page(CostTest):
    def setUp(self):
        super().setUp()
        self.h, self.page = self.m.hermes(), self.m.home / "\u8d39\u7528 page.html"
        self.h.call("a", at=noon(2), tokens=MILLION, cost=3, model="anthropic/claude-sonnet-4.5-with-a-long-name")
        self.m.hermes("work").call("b", at=noon(2), tokens=MILLION, cost=1, model=MARKUP, task="vision")
        run_job(self.h, "news", noon(1), tokens=MILLION, cost=2, model=MARKUP)
        write_jobs(self.h, news=f"\u65e9\u62a5 {MARKUP}")

    def written(self, *args):
        self.cost("--html", self.page, *args)
        return self.page.read_text("utf-8")

    def test_it_names_nothing_outside_itself_and_follows_the_filters(self):
        self.assertNotRegex(self.written(), r"https?:|url\(|@import|<script|<img")
        self.assertIn(
            "cost ~CNY 7.00 in the last 30 days (profile work)",
            self.written("--profile", "work", "--currency", "CNY", "--rate", 7),
        )
        self.assertIn("No usage today", self.written("--days", 1))

    def test_many_models_share_one_colour_and_free_ones_draw_nothing(self):
        for number in range(9):
            self.h.call("c", model=f"model-{number}:free")
        self.assertIn('<i class="c6"></i>(5 more)', self.written("--all"))
        self.assertNotIn("<rect", self.written("--days", 1))

    @unittest.skipUnless(CHROMIUM and DRIVER and os.name != "nt", "needs chromium and chromedriver on the PATH")
    def test_in_chromium_light_and_dark_on_a_desk_and_a_phone(self):
        self.written()
        with browser() as send:
            for width, scheme in ((1200, "light"), (360, "dark")):
                metrics = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": width < 500}
                features = [{"name": "prefers-color-scheme", "value": scheme}]
                send("goog/cdp/execute", cmd="Emulation.setDeviceMetricsOverride", params=metrics)
                send("goog/cdp/execute", cmd="Emulation.setEmulatedMedia", params={"features": features})
                send("url", url=self.page.as_uri())
                seen = send("execute/sync", script=MEASURE, args=[])
                self.assertEqual(
                    [seen[key] for key in ("title", "foreign", "overflow", "width")], ["Hermes costs", 0, 0, width]
                )
                self.assertIn(f"\u65e9\u62a5 {MARKUP}", seen["text"])
                self.assertIn("vision", seen["text"])
                self.assertEqual([[sorted(bar) for bar in chart] for chart in seen["bars"]], [[[250, 750], [500]]] * 2)
                paper, ink = map(brightness, seen["colours"])
                self.assertGreater(paper - ink if scheme == "light" else ink - paper, 150)
