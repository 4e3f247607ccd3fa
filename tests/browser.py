"""A headless Chromium, driven through chromedriver. It can resolve no name, so it reaches only 127.0.0.1."""

import json
import os
import re
import shutil
import subprocess
import time
import unittest
from contextlib import closing
from http.client import HTTPConnection

CHROMIUM, DRIVER = shutil.which("chromium") or shutil.which("chromium-browser"), shutil.which("chromedriver")
SWITCHES = (
    "--headless",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-dev-shm-usage",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)
MARKUP = "</title></svg><script>document.title='ran'</script><img src=x onerror=\"document.title='ran'\">&"

needs_chromium = unittest.skipUnless(CHROMIUM and DRIVER and os.name != "nt", "needs chromium and chromedriver")


def brightness(colour):
    return sum(map(int, re.findall(r"\d+", colour)[:3])) / 3


class Browser:
    """`add_cleanup` is a test's addCleanup or addClassCleanup."""

    def __init__(self, add_cleanup):
        driver = subprocess.Popen([DRIVER, "--port=0"], stdout=subprocess.PIPE, text=True)
        add_cleanup(driver.stdout.close)
        add_cleanup(driver.wait)
        add_cleanup(driver.terminate)
        started = next(line for line in driver.stdout if "successfully on port" in line)
        self.port, self.session = int(re.search(r"port (\d+)", started)[1]), "/session"
        as_root = ["--no-sandbox"] if os.geteuid() == 0 else []  # Chromium's sandbox refuses root
        options = {"binary": CHROMIUM, "args": [*SWITCHES, *as_root]}
        self.session += "/" + self.send("", capabilities={"alwaysMatch": {"goog:chromeOptions": options}})["sessionId"]
        add_cleanup(self.send, "", "DELETE")

    def send(self, path, method="POST", **body):
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=120)) as connection:
            connection.request(method, self.session + path, json.dumps(body))
            response = connection.getresponse()
            value = json.load(response)["value"]
        if response.status != 200:
            raise RuntimeError(value)
        return value

    def devtools(self, command, **parameters):
        return self.send("/goog/cdp/execute", cmd=command, params=parameters)

    def open(self, url, width, scheme="light", height=800):
        self.devtools(
            "Emulation.setDeviceMetricsOverride", width=width, height=height, deviceScaleFactor=1, mobile=width < 500
        )
        self.devtools("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        self.send("/url", url=url)

    def run(self, script, *arguments):
        return self.send("/execute/sync", script=script, args=arguments)

    def wait_for(self, script):
        """The first true value that the script returns."""
        deadline = time.monotonic() + 90
        while time.monotonic() < deadline:
            if value := self.run(script):
                return value
            time.sleep(0.1)
        raise TimeoutError(self.run("return document.body.innerText"))

    def click(self, xpath):
        (element,) = self.send("/element", using="xpath", value=xpath).values()
        self.send(f"/element/{element}/click")
