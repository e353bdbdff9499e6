"""Goes far past each limit of docs/limits.md, with every Teatro process under a memory cap. Linux only.

Usage: python -m tests.bench.limits [WORD...]    which runs the cases whose names hold one of the words, or all

Each case has a home of its own. It passes if the expected words come back, no traceback is printed, no actor is
restarted, and a plain task still runs afterwards. The exit code is 1 if one fails.
"""

import contextlib
import itertools
import json
import re
import resource
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import httpx
import psutil
from websockets.exceptions import ConnectionClosed

from teatro.remote.transports import GREETING
from teatro.services.daemons import lifecycle
from teatro_core.messages.broker import Ready
from teatro_core.runtime import startup
from teatro_core.runtime.errors import TeatroError
from teatro_core.runtime.home import Home
from teatro_core.transport.link import Link, decoders
from tests.bench import floods
from tests.bench.floods import DEEP, GB, MB, event, gzipped, pour, repeated, sparse
from tests.support.daemon import Served
from tests.support.mcp_setup import set_servers
from tests.support.model import ModelServer, Reply, bash, call
from tests.support.peers import expect, invite, join
from tests.support.samples import tiny_png
from tests.support.stage import Stage

CAP = 768 * MB  # of each process's heap and stacks, and so less than any flood
LINE = b"An ordinary line of a log, with nothing secret in it at all: 12\n"
EVENTS, JSON, HTML = ({"Content-Type": kind} for kind in ("text/event-stream", "application/json", "text/html"))
PACKED = {"Content-Encoding": "gzip"}


class Capped(Stage):
    """All that its commands start inherits the cap. `peak` is the most that any one process has held."""

    peak = (0, "")

    def start(self, *arguments, **options):
        return super().start(
            *arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP)), **options
        )

    def sample(self, roles):
        pids = [roles["supervisor"], *(command.pid for command in self._started), *roles.get("others", ())]
        for pid in pids:
            with contextlib.suppress(OSError, TypeError):
                held = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024
                self.peak = max(self.peak, (held, next((role for role in roles if roles[role] == pid), "")))
                pids += map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())

    def said(self, *arguments, parts=None):
        command = self.start(*arguments, stdin=subprocess.DEVNULL if parts is None else subprocess.PIPE)
        if parts is not None:
            pour(parts, command.stdin.buffer)
            with contextlib.suppress(OSError):
                command.stdin.close()
            command.stdin = None
        done = self.finish(command, expect=None)
        words = done.stderr if done.returncode else done.stdout
        return f"exit {done.returncode}: {words.strip().splitlines()[-1]}"

    def result(self, move, *flags):
        """What the model is told of its call."""
        self.model.play(move, "Done.")
        self.run("--yolo", "--quiet", *flags, "go ahead")
        return self.model.requests[-1].results[0]


def written(path, size=100 * MB, piece=LINE, tail=b"the end\n"):
    with path.open("wb") as file:
        pour(repeated(b"", piece, tail, size - MB), file)
    return path.name


def saved(stage, name, text):
    (path := stage.project / name).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return name


def from_model(headers, parts, status=200):
    def case(stage):
        with floods.server(lambda _: (status, headers, parts())) as url:
            stage.run("config", "set", "task.retries", "0")
            return stage.said("--quiet", "--base-url", url, "-m", "any", "go ahead")

    return case


def from_site(headers, parts):
    def case(stage):
        with floods.server(lambda _: (200, headers, parts())) as url:
            return stage.result(call("web_fetch", url=url), "--target-origin", url)

    return case


def from_mcp(headers=None, wrap=lambda parts: parts):
    def answer(request):
        return (
            (200, headers, wrap(floods.mcp_answer(request))) if "id" in request else (202 if request else 405, {}, [])
        )

    def case(stage):
        with floods.server(answer) as url:
            set_servers(stage, far={"url": url} if headers else {"command": sys.executable, "args": [floods.__file__]})
            return stage.result(call("far__pour"))

    return case


def to_server(command, parts):
    def case(stage):
        serving = stage.start(command, stdin=subprocess.PIPE)
        pour(
            itertools.chain([b'{"jsonrpc":"2.0","id":1,"method":"ping","params":{"a":'], parts(), [b"}}\n"]),
            serving.stdin.buffer,
        )
        error = json.loads(serving.stdout.readline())["error"]["message"]
        stage.finish(serving)
        return error

    return case


def post(url, headers, parts):
    response = httpx.post(url, content=parts, headers=headers | JSON, trust_env=False, timeout=60)
    return f"{response.status_code}: {response.text}"


def to_mcp_over_http(stage):
    url = re.search(r"http://\S+/mcp", stage.start("mcp", "--port", "0").stderr.readline())[0]
    return post(
        url, {"Authorization": f"Bearer {(stage.home / 'mcp-token').read_text().strip()}"}, repeated(b'"', b"a")
    )


def to_daemon(parts=None):
    def case(stage):
        daemon = Served(stage, "--port", "0")
        stage.roles["daemon"], stage.roles["others"] = daemon.pid, [daemon.pid]
        try:
            if parts:
                return post(daemon.url + "/v1/tasks", daemon.headers, parts())
            with daemon.socket("/v1/overview") as socket:
                with contextlib.suppress(ConnectionClosed):
                    socket.send(itertools.repeat(b"a" * MB, 1024))
                return f"{socket.close_code}: {socket.close_reason}"
        finally:
            assert daemon.get("/v1/status")["pid"] == daemon.pid
            stage.sample(stage.roles)
            daemon.stop()

    return case


def to_broker(is_remote):
    def case(stage):
        home = Home(str(stage.home))
        if is_remote:
            stage.run("broker", "listen", "tcp://127.0.0.1:0")
            link = join(stage.user_home / "far", invite(stage, "worker"))
        else:
            expect(link := Link(home.broker_socket, "client", startup.read_token(home), "", decoders({})), Ready)
        with contextlib.closing(link):
            link.send_frame(bytes(300 * MB))
            expect(link, Ready)
        return "The connection was dropped, and made anew."

    return case


def from_sdk(stage):
    with stage.client() as client:
        try:
            return client.call("write_file", {"path": "a", "content": "a" * 200 * MB}, yolo=True).error
        except TeatroError as error:
            return str(error)


def long_command(stage):
    stage.result(bash("cat > out <<'END'\n" + LINE.decode() * (3 * MB // len(LINE)) + "END"))
    return f"It ran, and wrote {(stage.project / 'out').stat().st_size:,} bytes."


def instructions(stage):
    sparse(stage.project / "AGENTS.md", LINE * 10_000)
    stage.run("go ahead")
    return re.search(r"\[Cut after.*?\]", stage.model.requests[-1]["messages"][0]["content"])[0]


def with_file(name, *arguments, head=b""):
    return lambda stage: sparse(stage.project / name, head) and stage.said(*arguments)


def piped(parts, *arguments):
    return lambda stage: stage.said(*arguments, parts=parts())


def tool(name, make=lambda stage: None, **arguments):
    return lambda stage: (make(stage), stage.result(call(name, **arguments)))[1]


def log(stage):
    written(stage.project / "log")


def one_line(stage):
    written(stage.project / "log", piece=b"word ")


TEXT = b'data: {"choices":[{"delta":{"content":"'
CALL = {"function": {"name": "bash", "arguments": "{}"}}
WORKS, INPUT = "exit 0: Done.", "limit of 100 MB"
CASES = [
    ("stdin: 50 MB", piped(lambda: repeated(b"", LINE, size=50 * MB), "sum up"), WORKS),
    ("stdin: 99 MB in one line", piped(lambda: repeated(b"", b"word ", size=99 * MB), "sum up"), WORKS),
    ("stdin: 1 GB", piped(lambda: repeated(b"", LINE), "sum up"), INPUT),
    ("stdin: 1 GB to review", piped(lambda: repeated(b"", LINE), "review"), INPUT),
    ("stdin: 1 GB to vault test", piped(lambda: repeated(b"", LINE), "vault", "test"), "256 M"),
    ("goal: 50 MB", piped(lambda: repeated(b"", LINE, size=50 * MB)), "1,000,000 characters"),
    ("attachment: 100 MB", lambda stage: stage.said("--attach", written(stage.project / "log"), "sum up"), WORKS),
    ("attachment: 1 GB", with_file("log", "--attach", "log", "sum up"), INPUT),
    ("attachment: endless", lambda stage: stage.said("--attach", "/dev/zero", "sum up"), INPUT),
    (
        "attachment: a 60 MB image",
        lambda s: s.said("--attach", sparse(s.project / "a.png", tiny_png(), 60 * MB), "what is it"),
        "50 MB",
    ),
    ("file: read the end of 100 MB", tool("read_file", log, path="log", offset=99 * MB // len(LINE)), "the end"),
    ("file: read 100 MB in one line", tool("read_file", one_line, path="log"), "word word"),
    ("file: search 100 MB", tool("grep", log, pattern="the end"), "the end"),
    ("file: search 100 MB in one line", tool("grep", one_line, pattern="the end"), "the end"),
    ("file: edit 100 MB", tool("edit_file", log, path="log", edits=[{"find": "the end", "replace": ""}]), "16 MB"),
    ("file: read 1 GB", tool("read_file", lambda s: sparse(s.project / "log", LINE * 5000), path="log"), "ordinary"),
    (
        "file: a notebook 200,000 deep",
        tool("read_file", lambda s: saved(s, "a.ipynb", f'{{"cells":{DEEP}}}'), path="a.ipynb"),
        r"\[\[|notebook",
    ),
    ("command: prints 1 GB", lambda stage: stage.result(bash(f"yes | head -c {GB}")), "recall"),
    ("command: 3 MB long", long_command, "3,145,728 bytes"),
    (
        "command: nested 50,000 deep",
        lambda stage: stage.result(bash("echo " + "$(" * 50_000 + ")" * 50_000)),
        "Exit code",
    ),
    (
        "arguments: 200,000 deep",
        lambda stage: stage.result(Reply(calls=[("bash", f'{{"command":"ls","a":{DEEP}}}')])),
        "nothing ran",
    ),
    ("arguments: 200 MB from the SDK", from_sdk, "limit of"),
    ("model: 1 GB of text", from_model(EVENTS, lambda: repeated(b"", event(content="word " * 100))), "4,000,000"),
    ("model: 1 GB in one line", from_model(EVENTS, lambda: repeated(TEXT, b"a")), "limit of"),
    ("model: 1 GB of comments", from_model(EVENTS, lambda: repeated(b"", b":" + b" " * 4000 + b"\n")), "limit of"),
    ("model: 1 GB of calls", from_model(EVENTS, lambda: repeated(b"", event(tool_calls=[CALL]))), "1,000 calls"),
    ("model: 1 GB, not streamed", from_model(JSON, lambda: repeated(b'{"id":"', b"a")), "limit of"),
    (
        "model: 1 GB, compressed unasked, which is never unpacked",
        from_model(EVENTS | PACKED, lambda: gzipped(repeated(TEXT, b"a"))),
        "before the reply was whole",
    ),
    ("model: a 1 GB error", from_model(JSON, lambda: repeated(b'{"error":"', b"no "), 400), "400"),
    (
        "model: an event 200,000 deep",
        from_model(EVENTS, lambda: [f'data: {{"a":{DEEP}}}\n\n'.encode()]),
        "cannot be read",
    ),
    ("page: 1 GB", from_site(HTML, lambda: repeated(b"<p>", b"word ")), "5 MB"),
    ("page: 1 GB, compressed", from_site(HTML | PACKED, lambda: gzipped(repeated(b"<p>", b"word "))), "5 MB"),
    ("page: 500,000 deep", from_site(HTML, lambda: [b"<div>" * 500_000 + b"word"]), "depth limit"),
    ("MCP server: 1 GB over stdio", from_mcp(), "32 MB"),
    ("MCP server: 1 GB of JSON", from_mcp(JSON), "32 MB"),
    ("MCP server: 1 GB, compressed", from_mcp(JSON | PACKED, gzipped), "32 MB"),
    (
        "MCP server: a 1 GB event",
        from_mcp(EVENTS, lambda parts: itertools.chain([b"data: "], parts, [b"\n\n"])),
        "limit",
    ),
    ("teatro mcp: 1 GB", to_server("mcp", lambda: repeated(b'"', b"a", b'"')), "32 MB"),
    ("teatro mcp: 200,000 deep", to_server("mcp", lambda: [DEEP.encode()]), "100 levels"),
    ("teatro mcp: 1 GB over HTTP", to_mcp_over_http, "413"),
    ("ACP: 1 GB", to_server("acp", lambda: repeated(b'"', b"a", b'"')), "32 MB"),
    ("ACP: 200,000 deep", to_server("acp", lambda: [DEEP.encode()]), "100 levels"),
    ("HTTP: a 1 GB body", to_daemon(lambda: repeated(b'"', b"a")), "413"),
    ("HTTP: 200,000 deep", to_daemon(lambda: [f'{{"goal":{DEEP}}}'.encode()]), "400"),
    ("WebSocket: 1 GB", to_daemon(), "1009"),
    ("settings: 1 GB", with_file(".teatro/config.json", "go ahead"), "1 MiB"),
    (
        "settings: 200,000 deep",
        lambda s: saved(s, ".teatro/config.json", f'{{"a":{DEEP}}}') and s.said("go ahead"),
        "32 levels",
    ),
    ("settings: a 1 GB .env", with_file(".env", "go ahead", head=b"A=1\n"), WORKS),
    ("instructions: 1 GB", instructions, "Cut after"),
    ("skill: 1 GB", with_file(".teatro/skills/big/SKILL.md", "--skill", "big", "go ahead"), "256,000"),
    ("broker: a 300 MB frame", to_broker(False), "dropped"),
    ("broker: a 300 MB frame over CURVE", to_broker(True), "dropped"),
    (
        "ssh bridge: a 1 GB frame",
        piped(lambda: repeated(GREETING + GB.to_bytes(4), b"a"), "remote", "bridge", "a"),
        "16 MB",
    ),
]


def measure(case, expected, folder):
    stage = Capped(folder / "user", folder / "project", ModelServer())
    ended = threading.Event()

    def watch():
        while not ended.wait(0.02):
            stage.sample(stage.roles)

    try:
        stage.run("start up")
        before = stage.pids()
        stage.roles = dict(before)
        assert all(psutil.Process(pid).rlimit(resource.RLIMIT_DATA)[0] == CAP for pid in before.values())
        threading.Thread(target=watch, daemon=True).start()
        began = time.monotonic()
        try:
            said, seconds = case(stage), time.monotonic() - began
            stage.roles |= stage.pids()
            stage.sample(stage.roles)
            assert re.search(expected, said), said[:300]
            assert before.items() <= stage.pids().items(), "an actor was restarted"
            assert not re.search("Error|Traceback", stage.log), stage.log[-300:]
            stage.model.play("Done.")
            stage.run("and now", cwd=stage.user_home)
        except Exception as error:
            return False, f"**FAILED** {error!r}"[:700], time.monotonic() - began, stage.peak
        line = next(line for line in said.splitlines() if re.search(expected, line))
        return True, re.sub(rf"http://127\S+|{folder}\S*", "…", line)[:110], seconds, stage.peak
    finally:
        ended.set()
        stage.end_commands()
        lifecycle.stop_everything(Home(str(stage.home)))
        stage.model.close()


def main(words):
    print(f"| Input | What happened | Seconds | Peak of one process, capped at {CAP // MB} MB |\n|---|---|---|---|")
    passed = []
    for name, case, expected in CASES:
        if not words or any(word in name for word in words):
            with tempfile.TemporaryDirectory() as folder:
                fine, said, seconds, (peak, role) = measure(case, expected, Path(folder).resolve())
            passed.append(fine)
            said = " ".join(said.replace("|", "/").split())
            print(f"| {name} | {said} | {seconds:.1f} | {peak // MB} MB, {role or 'a command'} |", flush=True)
    return 0 if passed and all(passed) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
