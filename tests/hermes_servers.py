"""The real Hermes with the plugin installed, and its two servers: the messaging gateway and the dashboard."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from real_hermes import HERMES, Rig
from world import PROJECT

PATIENCE = 180  # seconds


def run_in(rig, *command):
    env = {**rig.env, "PATH": f"{Path(HERMES).parent}{os.pathsep}{rig.env['PATH']}"}
    return subprocess.run(
        list(map(str, command)),
        env=env,
        cwd=rig.root,
        input="",
        capture_output=True,
        encoding="utf-8",
        timeout=PATIENCE,
    )


def install_plugin_checked(rig, *options):
    done = run_in(rig, sys.executable, PROJECT / "tools/install.py", "plugin", *options)
    assert done.returncode == 0, done.stdout + done.stderr


def new_rig(add_cleanup):
    folder = tempfile.TemporaryDirectory()
    add_cleanup(folder.cleanup)
    rig = Rig(folder.name)
    add_cleanup(rig.close)
    return rig


def start(rig, add_cleanup, *arguments, **variables):
    """Starts a server, and returns the file that gets its output."""
    output = rig.root / f"{arguments[0]}.out"
    with output.open("wb") as file:
        server = subprocess.Popen(
            [HERMES, *arguments],
            env={**rig.env, **variables},
            cwd=rig.root,
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=subprocess.STDOUT,
        )
    add_cleanup(server.wait)
    add_cleanup(server.kill)
    return output


def start_dashboard(rig, add_cleanup):
    """Returns its address."""
    arguments = "dashboard", "--host", "127.0.0.1", "--port", "0", "--no-open", "--skip-build"
    output, deadline = start(rig, add_cleanup, *arguments, PYTHONUNBUFFERED="1"), time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        if ready := re.search(r"http://127\.0\.0\.1:\d+", output.read_text("utf-8")):
            return ready.group()
        time.sleep(0.2)
    raise TimeoutError(output.read_text("utf-8"))


class Gateway:
    """`hermes gateway run` on the stand-in platform, where alice, bob and carol may chat."""

    def __init__(self, rig, add_cleanup, **settings):
        self.rig = rig
        folder = rig.home / "plugins/standin"
        folder.mkdir(parents=True)
        (folder / "plugin.yaml").write_text("name: standin\nkind: platform\n")
        shutil.copy(Path(__file__).with_name("stand_in_platform.py"), folder / "__init__.py")
        rig.configure(
            rig.home,
            plugins={"enabled": ["hermes-cost", "standin"]},
            platforms={"standin": {"enabled": True}},
            platform_toolsets={"standin": ["todo"]},
            **settings,
        )
        with socket.create_server(("127.0.0.1", 0)) as listener:
            listener.settimeout(PATIENCE)
            variables = {"STANDIN_PORT": str(listener.getsockname()[1]), "STANDIN_ALLOWED_USERS": "alice,bob,carol"}
            start(rig, add_cleanup, "gateway", "run", **variables)
            connection, _ = listener.accept()
        with connection:
            connection.settimeout(PATIENCE)
            self.lines = connection.makefile("rw", encoding="utf-8")
        add_cleanup(self.lines.close)

    def say(self, person, text, awaited):
        """The first message to that person that matches `awaited`. Hermes also sends notices of its own."""
        self.rig.step = person
        print(json.dumps([person, text]), file=self.lines, flush=True)
        for line in self.lines:
            receiver, reply = json.loads(line)
            if receiver == person and re.search(awaited, reply):
                return reply
        raise EOFError("the gateway has stopped")
