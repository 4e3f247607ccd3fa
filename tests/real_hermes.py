"""Drives a real Hermes Agent against a model server on loopback, and keeps the truth about what it spent.

    python3.11 -m venv VENV && VENV/bin/pip install hermes-agent==0.19.0
    HERMES_USAGE_TEST_HERMES=VENV/bin/hermes python -m unittest discover -s tests

Hermes gets an empty environment, a throw-away HOME, and the mock as its HTTP proxy. The mock forwards nothing;
attempts to leave the machine are listed in `Rig.refused`.

Words in a prompt steer the mock: LOOPn (n tool calls first), DELEGATE, FAILONCE (one 500), NOUSAGE (no usage block),
LENGTH (an answer cut short), BIG (a long answer).
"""

import json
import os
import re
import select
import subprocess
import threading
import time
import unittest
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

HERMES = os.environ.get("HERMES_USAGE_TEST_HERMES") and os.path.abspath(os.environ["HERMES_USAGE_TEST_HERMES"])
PRICE = {"input_tokens": 2e-6, "output_tokens": 8e-6, "cache_read_tokens": 2e-7, "cache_write_tokens": 2.5e-6}
COUNTERS = (*PRICE, "reasoning_tokens")
THINKING = 0.15  # seconds before each answer: Hermes logs latency in tenths
REVIEW_PROMPT = "Review the conversation above"
AUXILIARY_TASKS = (
    "vision", "web_extract", "compression", "skills_hub", "approval", "mcp", "title_generation",
    "memory_query_rewrite", "tts_audio_tags", "triage_specifier", "kanban_decomposer", "profile_describer",
    "goal_judge", "curator", "monitor", "background_review", "moa_reference", "moa_aggregator",
)  # fmt: skip


def needs_hermes(test):
    """Skip a test or a class unless there is a real Hermes to drive."""
    if not HERMES:
        return unittest.skip("set HERMES_USAGE_TEST_HERMES to the path of the hermes command")(test)
    return unittest.skipIf(os.name == "nt", "the rig gives Hermes a POSIX environment")(test)


def answer(prompt, number, tool_results):
    """The assistant's message and finish reason."""
    loop = re.search(r"LOOP(\d+)", prompt)
    if loop and tool_results < int(loop.group(1)):
        name, arguments = "todo", {"todos": [{"id": str(number), "content": f"item {number}", "status": "completed"}]}
    elif "DELEGATE" in prompt and not tool_results:
        name, arguments = "delegate_task", {"goal": "LOOP1 as a child"}
    else:
        text = f"Mock answer {number}." + (" filler words" * 600 if "BIG" in prompt else "")
        return {"role": "assistant", "content": text}, "length" if "LENGTH" in prompt else "stop"
    function = {"name": name, "arguments": json.dumps(arguments)}
    call = {"index": 0, "id": f"call_{number}", "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [call]}, "tool_calls"


def usage_block(spent):
    prompt = spent["input_tokens"] + spent["cache_read_tokens"] + spent["cache_write_tokens"]
    return {
        "prompt_tokens": prompt,
        "completion_tokens": spent["output_tokens"],
        "total_tokens": prompt + spent["output_tokens"],
        "prompt_tokens_details": {
            "cached_tokens": spent["cache_read_tokens"],
            "cache_write_tokens": spent["cache_write_tokens"],
        },
        "completion_tokens_details": {"reasoning_tokens": spent["reasoning_tokens"]},
    }


class Mock(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def reply(self, code, body, kind="application/json"):
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(code)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def do_CONNECT(self):
        self.server.rig.refused.append(self.path)
        self.reply(403, {})

    def do_GET(self):
        if not self.path.startswith("/"):
            return self.do_CONNECT()
        if self.path != "/v1/models":
            return self.reply(404, {})
        rates = dict(zip(("prompt", "completion", "cache_read", "cache_write"), map(str, PRICE.values())))
        priced = [{"id": model, "context_length": 200000, "pricing": rates} for model in ("mock-main", "mock-aux")]
        return self.reply(200, {"data": [*priced, {"id": "mock-unpriced", "context_length": 200000}]})

    def do_POST(self):
        rig = self.server.rig
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.path != "/v1/chat/completions":
            return self.do_GET()
        request = json.loads(body)
        messages, model = request["messages"], request["model"]
        last = max(index for index, message in enumerate(messages) if message["role"] == "user")
        prompt = "" if model == "mock-aux" else str(messages[last]["content"])
        with rig.lock:
            number = len(rig.requests) + 1
            record = {"n": number, "ts": time.time(), "step": rig.step, "model": model, "status": 200}
            record["review"] = REVIEW_PROMPT in str(messages[last]["content"])
            rig.requests.append(record)
        time.sleep(THINKING)
        if "FAILONCE" in prompt and prompt not in rig.failed:
            rig.failed.add(prompt)
            record["status"] = 500
            return self.reply(500, {"error": {"message": "mock failure"}})
        usage = None
        if "NOUSAGE" not in prompt:
            spent = {counter: base + number for counter, base in zip(COUNTERS, (1000, 100, 500, 50, 10))}
            cost = 0.0 if model == "mock-unpriced" else sum(spent[counter] * rate for counter, rate in PRICE.items())
            record.update(spent, cost_usd=cost)
            usage = usage_block(spent)
        message, finish = answer(prompt, number, sum(message["role"] == "tool" for message in messages[last:]))
        head = {"id": f"mock-{number}", "created": int(time.time()), "model": model}
        return self.complete(head, message, finish, usage, request.get("stream"))

    def complete(self, head, message, finish, usage, stream):
        if not stream:
            choice = {"index": 0, "message": message, "finish_reason": finish}
            return self.reply(200, dict(head, object="chat.completion", usage=usage, choices=[choice]))
        head = dict(head, object="chat.completion.chunk")
        chunks = [
            dict(head, choices=[{"index": 0, "delta": message, "finish_reason": None}]),
            dict(head, choices=[{"index": 0, "delta": {}, "finish_reason": finish}]),
            dict(head, choices=[], usage=usage),
        ]
        events = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks)
        return self.reply(200, events + "data: [DONE]\n\n", "text/event-stream")


class Rig:
    """A Hermes whose HOME is `root`. Close it, or use it in a `with` statement."""

    def __init__(self, root):
        self.root = Path(root).resolve()
        self.home = self.root / ".hermes"
        self.requests, self.refused, self.failed = [], [], set()
        self.lock, self.step, self.plugins = threading.Lock(), "", []
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Mock)
        self.server.rig = self
        threading.Thread(target=self.server.serve_forever, daemon=True).start()
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        (self.root / "tmp").mkdir(parents=True, exist_ok=True)
        self.env = {
            "PATH": "/usr/bin:/bin",
            "HOME": str(self.root),
            "HERMES_HOME": str(self.home),
            "TMPDIR": str(self.root / "tmp"),
            "LANG": "C.UTF-8",
            "TERM": "xterm",
            "PYTHONDONTWRITEBYTECODE": "1",
            "HTTP_PROXY": self.url,
            "HTTPS_PROXY": self.url,
            "NO_PROXY": "127.0.0.1",
        }
        # `hermes --version` would check for updates.
        program = "from importlib.metadata import version; print(version('hermes-agent'))"
        python = str(Path(HERMES).with_name("python"))
        self.version = subprocess.check_output([python, "-c", program], env=self.env, text=True).strip()
        self.configure(self.home)

    def close(self):
        self.server.shutdown()
        self.server.server_close()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.close()

    def configure(self, home, **extra):
        """Point the profile in `home` at the mock; `extra` replaces top-level keys of config.yaml."""
        route = {"provider": "custom", "base_url": self.url + "/v1", "api_key": "mock-key"}
        config = {
            "model": dict(route, default="mock-main", context_length=200000),
            "auxiliary": {task: dict(route, model="mock-aux") for task in AUXILIARY_TASKS},
            "platform_toolsets": {platform: ["todo", "delegation"] for platform in ("cli", "cron")},
            "agent": {"environment_probe": False},
            "model_catalog": {"enabled": False},
            "security": {"tirith_enabled": False, "allow_lazy_installs": False},
            "curator": {"enabled": False},
            "lsp": {"enabled": False},
            "approvals": {"destructive_slash_confirm": False},
            "compression": {"protect_last_n": 2, "protect_first_n": 1},
            "plugins": {"enabled": self.plugins},
            **extra,
        }
        (home / "cache").mkdir(parents=True, exist_ok=True)
        (home / "config.yaml").write_text(json.dumps(config, indent=1))  # JSON is valid YAML
        (home / ".no-bundled-skills").touch()
        # These look-ups have no switch; a fresh cache file keeps each quiet for an hour.
        checked = {"ts": time.time(), "behind": 0, "rev": None, "ver": self.version}
        (home / ".update_check").write_text(json.dumps(checked))
        (home / "models_dev_cache.json").write_text('{"mock": {"models": {}}}')
        (home / "cache" / "openrouter_model_metadata.json").write_text('{"mock": {}}')

    def run(self, step, *args):
        """Run `hermes ARGS` and return its output. `step` labels the requests it makes in `truth()`."""
        self.step = step
        return subprocess.run(
            [HERMES, *args], env=self.env, cwd=self.root, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT, encoding="utf-8", timeout=120, check=False,
        ).stdout  # fmt: skip

    def chat(self, prompt, *args, step=None, profile=None):
        """One non-interactive turn; returns the session id."""
        output = self.run(step or prompt, *(["-p", profile] if profile else []), "chat", "-Q", "-q", prompt, *args)
        found = re.search(r"session_id: (\S+)", output)
        assert found, output
        return found.group(1)

    def review_every_turn(self):
        """From now on a background review follows each turn in the REPL, on the chat's own model, as by default."""
        config = json.loads((self.home / "config.yaml").read_text())
        del config["auxiliary"]["background_review"]
        config["platform_toolsets"]["cli"].append("memory")
        config["memory"] = {"memory_enabled": True, "nudge_interval": 1}
        (self.home / "config.yaml").write_text(json.dumps(config))

    def wait_for_reviews(self, count):
        """They run on threads of their own, which leaving the REPL would cut short."""
        deadline = time.time() + 60
        while time.time() < deadline:
            log = (self.home / "logs/agent.log").read_text("utf-8")
            reviews = [request for request in self.requests if request["review"] and "cost_usd" in request]
            if len(reviews) >= count and all(f" out={review['output_tokens']} " in log for review in reviews):
                return
            time.sleep(0.1)
        raise TimeoutError(f"Hermes has not finished {count} background reviews")

    def repl(self, step, lines, reviews=0):
        """Type lines into the classic REPL and return the screen. Titles, reviews and slash commands need this."""
        self.step = step
        terminal, child = os.openpty()
        process = subprocess.Popen(
            [HERMES, "chat", "--cli"], env=self.env, cwd=self.root, stdin=child, stdout=child, stderr=child,
            start_new_session=True,
        )  # fmt: skip
        os.close(child)
        try:
            screen = read_until_quiet(terminal, 0.8, "\u276f".encode())
            for line in [*lines, "/exit"]:
                if line == "/exit" and reviews:
                    self.wait_for_reviews(reviews)
                os.write(terminal, b"\x15" + line.encode())  # Ctrl-U first: /undo pre-fills the prompt
                screen += read_until_quiet(terminal, 0.3)
                os.write(terminal, b"\r")
                screen += read_until_quiet(terminal, 0.8, b"" if line.startswith("/") else b"Mock answer")
            process.wait(20)
        finally:
            process.kill()
            process.wait()
            os.close(terminal)
        return screen.decode(errors="replace")

    def cron(self, name, *args):
        """Create a job and fire it once; returns the job id."""
        output = self.run(name, "cron", "create", "every 1h", *args, "--name", name, "--deliver", "local")
        found = re.search(r"Created job: (\w+)", output)
        assert found, output
        self.run(name, "cron", "run", found.group(1))
        return found.group(1)

    def truth(self):
        """What the mock billed: calls, the five token counts and cost_usd, under "total" and "by_step"."""

        def total(requests):
            billed = [request for request in requests if "cost_usd" in request]
            sums = {key: round(sum(request[key] for request in billed), 10) for key in (*COUNTERS, "cost_usd")}
            return dict(sums, calls=len(billed))

        steps = dict.fromkeys(request["step"] for request in self.requests)
        by_step = {step: total([request for request in self.requests if request["step"] == step]) for step in steps}
        return {"total": total(self.requests), "by_step": by_step}


def read_until_quiet(terminal, seconds, marker=b""):
    """Read until `marker` has appeared and nothing more has for `seconds`."""
    seen, deadline = b"", time.time() + 40
    while time.time() < deadline:
        if select.select([terminal], [], [], seconds)[0]:
            try:
                chunk = os.read(terminal, 65536)
            except OSError:  # Linux reports a closed terminal as EIO, macOS as an empty read.
                chunk = b""
            if not chunk:
                break
            seen += chunk
        elif marker in seen:
            break
    return seen
