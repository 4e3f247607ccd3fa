"""The installed alerts job, fired by the real Hermes. Its chat is an ntfy server of the test's own."""

import os
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

from install_fakes import jobs_in
from real_hermes import HERMES, Rig, needs_hermes
from world import MILLION, MachineTest

HOUR = 3600


class Chat(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.messages.append(self.rfile.read(int(self.headers["Content-Length"])).decode())
        self.send_response(200)
        self.end_headers()

    def log_message(self, *arguments):
        pass


@needs_hermes
class RealAlerts(MachineTest):
    def setUp(self):
        super().setUp()
        chat = HTTPServer(("127.0.0.1", 0), Chat)
        self.messages = chat.messages = []
        threading.Thread(target=chat.serve_forever, daemon=True).start()
        self.addCleanup(chat.server_close)
        self.addCleanup(chat.shutdown)
        self.rig = Rig(self.m.home)
        self.addCleanup(self.rig.close)
        address = f"http://127.0.0.1:{chat.server_port}"
        self.rig.env.update(NTFY_SERVER_URL=address, NTFY_TOPIC="costs", NTFY_HOME_CHANNEL="costs")
        self.m.env = self.rig.env

    def install_checked(self, *arguments):
        self.m.run_checked(*arguments, script="tools/install.py", PATH=os.path.dirname(HERMES))

    def alerts_job(self):
        (job,) = [job for job in jobs_in(self.rig.home) if job["name"] == "hermes-cost-alerts"]
        return job

    def fire_checked(self):
        """Returns the messages that reached the chat."""
        self.messages.clear()
        self.rig.run("fire", "cron", "run", self.alerts_job()["id"])
        job = self.alerts_job()
        self.assertEqual((job["last_status"], job["last_delivery_error"]), ("ok", None), job["last_error"])
        return list(self.messages)

    def job_with_history(self, profile, name, cost_now):
        """A real job whose runs cost $0.10 each, until the latest."""
        hermes = self.m.hermes(profile)
        self.rig.run("create", "-p", profile, "cron", "create", "every 6h", "Say hello", "--name", name)
        job = jobs_in(hermes.path.parent)[-1]["id"]
        for hours_ago in range(6, 72, 6):
            hermes.run_job(job, time.time() - hours_ago * HOUR, status=None, tokens=MILLION, cost=0.1)
        hermes.run_job(job, time.time() - 600, status=None, tokens=MILLION, cost=cost_now)
        return job

    def paused(self):
        homes = [self.rig.home, *self.rig.home.glob("profiles/*")]
        return [job["id"] for home in homes for job in jobs_in(home) if not job["enabled"]]

    def test_an_alert_is_delivered_once_and_then_the_job_is_silent(self):
        # Hermes takes a failed script's 429 for a provider's rate limit.
        self.m.hermes().call("dear", tokens=(100_000_000, 0, 0, 0), cost=429.5)
        self.install_checked("alerts", "--daily", "$5")
        (message,) = self.fire_checked()
        self.assertIn("$429.50", message)
        self.assertEqual(self.fire_checked(), [])
        self.assertEqual(self.alerts_job()["repeat"]["completed"], 2)
        self.install_checked("status")
        self.install_checked("uninstall")
        self.assertEqual((jobs_in(self.rig.home), self.rig.refused), ([], []))

    def test_pause_runaways_pauses_the_right_job_and_no_other(self):
        self.rig.configure(self.rig.home / "profiles" / "work")
        self.job_with_history("default", "digest", cost_now=0.1)
        self.job_with_history("work", "steady", cost_now=0.2)
        runaway = self.job_with_history("work", "digest", cost_now=9)
        self.install_checked("alerts", "--deliver", "ntfy", "--pause-runaways")
        (message,) = self.fire_checked()
        self.assertEqual(self.paused(), [runaway])
        self.assertIn(f"cron resume {runaway}", message)

    def test_without_that_option_a_runaway_is_named_and_goes_on(self):
        self.job_with_history("default", "digest", cost_now=9)
        self.install_checked("alerts")
        (message,) = self.fire_checked()
        self.assertIn("digest", message)
        self.assertEqual(self.paused(), [])
