"""Bare `teatro daemon`, with the test on the far side of a channel."""

import json
import os
import re
import signal
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.mcp_setup import program, set_servers
from tests.support.model import Reply, bash, call
from tests.support.samples import github_token
from tests.support.stage import PATIENCE, eventually

EVENT = "notifications/hooman/channel"


class Source:
    def __init__(self, stage, *flags, relays=("permission", "ask"), senders=("ann",), namespace="hooman", **more):
        self.stage, self.event = stage, f"notifications/{namespace}/channel"
        with socket.create_server(("127.0.0.1", 0)) as listener:
            listener.settimeout(PATIENCE)
            words = ("--channel", listener.getsockname()[1], "--namespace", namespace, "--relays", *relays)
            entry = program(*words, allowedSenders=senders)
            set_servers(stage, talk=entry | more)
            self.start(*flags)
            with listener.accept()[0] as link:
                self.link = link.makefile("rw", 1)

    def start(self, *flags):
        self.daemon = self.stage.start("daemon", *flags)
        self.await_line("Listening to talk")

    def send(self, method, **params):
        print(json.dumps({"method": method, "params": params}), file=self.link, flush=True)

    def say(self, content, user="ann", session="room", **more):
        self.send(
            self.event, content=content, meta={"source": "chat", "from": {"id": user}, "session": session}, **more
        )

    def hear(self, method):
        message = json.loads(self.link.readline())
        assert message["method"] == method
        return message["params"]

    def await_line(self, words):
        seen = []
        for line in self.daemon.stderr:
            seen.append(line)
            if words in line:
                return "".join(seen)
        pytest.fail(f"The daemon ended: {seen}")


def test_an_approval_and_a_question_are_relayed_and_the_reply_goes_through_a_tool(stage, model):
    secret = "ghp_" + "aB3dE5fG7h" * 3 + "J9kL1m"
    (stage.project / "key.txt").write_text(secret)
    model.play(
        call("message", type="ask", text="Which?", options=["tea", "coffee"]),
        call("talk__echo", text="one"),
        call("talk__echo", text="two"),
        call("read_file", path="key.txt"),
        lambda request: bash(f"echo {re.search(r'.REDACTED.*]', request.results[-1])[0]} > copy.txt"),
        "Done.",
    )
    source = Source(stage, "--debug")
    source.say("make a drink", attachments=["/cups.png"], event={"note": secret})
    question = source.hear(f"{EVENT}/ask_request")
    assert question["options"] == [{"id": "answer_0", "label": "tea"}, {"id": "answer_1", "label": "coffee"}]
    source.send(f"{EVENT}/ask", request_id=question["request_id"], option_id="answer_1")
    request = source.hear(f"{EVENT}/permission_request")
    assert re.fullmatch(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", request["request_id"])
    assert (request["tool_name"], request["input_preview"]) == ("talk__echo", "one")
    assert request["meta"] == {"source": "chat", "user": "ann", "session": "room"}
    assert [option["id"] for option in request["options"]] == ["allow_once", "allow_always", "deny"]
    source.send(f"{EVENT}/permission", request_id="another", behavior="deny")
    source.send(f"{EVENT}/permission", request_id=request["request_id"], behavior="deny", meta={"from": {"id": "eve"}})
    source.send(f"{EVENT}/permission", request_id=request["request_id"], behavior="allow_always")
    assert [source.hear("said"), source.hear("said")] == [{"text": "one"}, {"text": "two"}]
    request = source.hear(f"{EVENT}/permission_request")
    assert re.fullmatch(r"echo \[REDACTED:secret-\d+] > copy.txt", request["input_preview"])
    source.send(f"{EVENT}/permission", request_id=request["request_id"], behavior="deny")
    log = source.await_line("done. Done.")
    assert '"content":"make a drink"' in log and secret not in log
    assert not (stage.project / "copy.txt").exists()
    sent = model.requests[-1]
    assert sent.results[0].startswith("coffee") and secret not in sent.body.decode()
    assert all(part in sent["messages"][1]["content"] for part in ("make a drink", "/cups.png", '"note"', "user ann"))


def test_only_an_approver_approves_and_is_named(stage, model):
    model.play(bash("touch made"), bash("mkdir folder"), "Done.")
    source = Source(stage, approvers=["bob"], namespace="teatro")
    source.say("make things")
    for ignored, counted in (("allow_once", "deny"), ("deny", "allow_project")):
        request = source.hear(f"{source.event}/permission_request")
        assert "allow_project" in [option["id"] for option in request["options"]]
        for meta, behaviour in (({}, ignored), ({"from": {"id": "ann"}}, ignored), ({"from": {"id": "bob"}}, counted)):
            source.send(f"{source.event}/permission", request_id=request["request_id"], behavior=behaviour, meta=meta)
    assert "bash: deny, by bob" in source.await_line("done. Done.")
    assert not (stage.project / "made").exists() and (stage.project / "folder").exists()
    assert [row["pattern"] for row in stage.json("safety", "list")] == ["mkdir"]


def test_a_channel_that_is_open_to_everyone_takes_no_approval(stage, model):
    model.play(bash("touch made"), "Done.")
    source = Source(stage, senders=["*"])
    source.say("make it", user="eve")
    assert "denied, with no answer from an approver" in source.await_line("done. Done.")
    assert not (stage.project / "made").exists()


def test_with_no_relay_a_call_is_denied_and_strangers_are_ignored(stage, model):
    model.play(bash("touch made"), "Done.")
    source = Source(stage, relays=())
    source.say("from a stranger", user="eve")
    source.say("")
    source.say("from ann")
    log = source.await_line("done. Done.")
    assert 'add "eve" to the allowedSenders' in log and "empty" in log
    assert len(model.requests) == 2 and b"stranger" not in model.requests[-1].body
    assert "relays no approvals" in model.requests[-1].results[0]
    assert not (stage.project / "made").exists()
    assert "Another `teatro daemon`" in stage.run("daemon", expect=3).stderr


def test_conversations_run_side_by_side_in_order_and_no_stop_loses_a_message(own_stage, model):
    gate = threading.Event()
    model.play(lambda request: Reply("Slow.", pieces=2, gate=gate) if b"apples" in request.body else "Quick.")
    own_stage.home.mkdir(0o700, exist_ok=True)
    (own_stage.home / "config.json").write_text(json.dumps({"safety": {"redactPatterns": ["ACME-[0-9]+"]}}))
    source, token = Source(own_stage), github_token()
    source.say("apples")
    source.say(f"pears for ACME-4711\n{token}", event={"password": "Zq8xLm2Vt9Rk"})
    source.say("plums")
    model.await_requests(1)
    source.say("elsewhere", session="hall")
    source.await_line("talk:chat:hall: done. Quick.")
    source.say("more apples", session="porch")
    model.await_requests(3)
    own_stage.run("cancel", "talk:chat:porch")
    source.await_line("talk:chat:porch: cancelled")
    own_stage.run("daemon", "stop", "--all")
    own_stage.finish(source.daemon)
    kept = own_stage.stored(but=("secrets.db",)).decode(errors="replace")
    assert "pears for [REDACTED]" in kept and not re.search(f"ACME-4711|Zq8xLm2Vt9Rk|{token}", kept)
    gate.set()
    source = Source(own_stage)
    for _ in range(3):
        source.await_line("talk:chat:room: done")
    said = re.findall("apples|pears|plums|elsewhere|Check what is already", str(model.requests[-1]["messages"][1:]))
    assert said == ["apples", "Check what is already", "apples", "pears", "plums"]
    eventually(lambda: not list(own_stage.home.glob("projects/*/channels/talk/*")))
    assert len(model.requests) == 6
    sessions = {(row["name"], row["active"]) for row in own_stage.json("sessions", "list")}
    assert sessions == {(f"talk:chat:{place}", False) for place in ("room", "hall", "porch")}


class Remote(BaseHTTPRequestHandler):
    """A channel over streamable HTTP. It sends one message in each session, which it then forgets."""

    def log_message(self, *_):
        pass

    def reply(self, status, body="", kind="application/json"):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body) + (kind == "text/event-stream")))  # A stream breaks off.
        self.send_header("Mcp-Session-Id", str(self.server.sessions))
        self.end_headers()
        self.wfile.write(body.encode())

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        answer = {"error": {"code": -32601, "message": "No such method."}}
        if request["method"] == "initialize":
            self.server.sessions += 1
            about = {"protocolVersion": "2025-06-18", "serverInfo": {"name": "remote", "version": "1"}}
            answer = {"result": about | {"capabilities": {"experimental": {"teatro/channel": {}}}}}
        self.reply(200 if "id" in request else 202, json.dumps({"jsonrpc": "2.0", "id": request.get("id"), **answer}))

    def do_GET(self):
        session = int(self.headers["Mcp-Session-Id"])
        if session <= self.server.forgotten or session > 2:
            self.reply(404)
            return
        self.server.forgotten = session
        event = {"jsonrpc": "2.0", "method": "notifications/teatro/channel", "params": {"content": f"No. {session}"}}
        self.reply(200, f"data: {json.dumps(event)}\n\n", "text/event-stream")


def test_a_remote_channel_that_restarts_is_heard_again_with_no_call(own_stage, model):
    model.play("Done.")
    with ThreadingHTTPServer(("127.0.0.1", 0), Remote) as server:
        server.sessions = server.forgotten = 0
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        set_servers(own_stage, far={"url": f"http://127.0.0.1:{server.server_port}/mcp", "allowedSenders": ["*"]})
        own_stage.start("daemon")
        model.await_requests(2)
        server.shutdown()
    assert re.findall(r"No\. \d", str(model.requests[-1]["messages"][1:])) == ["No. 1", "No. 2"]


def test_a_pinned_session_takes_all_and_the_daemon_outlasts_crashes_but_not_a_stop(own_stage, model):
    source = Source(own_stage, "--session", "desk", senders=["*"])
    for session, role in (("room", "kernel"), ("hall", "redactor")):
        os.kill(own_stage.pids()[role], signal.SIGKILL)
        source.say(session, user="anyone", session=session)
        source.await_line("desk: done")
    assert [row["name"] for row in own_stage.json("sessions", "list")] == ["desk"]
    own_stage.run("daemon", "stop", "--all")
    own_stage.finish(source.daemon)


def test_with_no_channel_it_says_what_to_run(stage):
    assert "teatro daemon start" in stage.run("daemon", expect=3).stderr
    assert "channels alone" in stage.run("daemon", "--yolo", "status", expect=3).stderr
