"""Sets up the chats of Claude Code and Codex in a home of their own, against a model on loopback."""

import fcntl
import json
import os
import socket
import struct
import sys
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.stage import PLAIN_PATH

ARROW = "\N{HEAVY RIGHT-POINTING ANGLE QUOTATION MARK ORNAMENT}"
SET_INTERFACE_FLAGS, INTERFACE_UP = 0x8914, 1


@dataclass
class Agent:
    name: str
    command: list
    prompt: str
    env: dict
    approve_all: list


def isolate():
    """Starts this program again with no network but loopback. All that it starts then ends with it."""
    if os.getpid() != 1:
        os.execvp("unshare", ["unshare", "--net", "--pid", "--mount-proc", "--kill-child", *sys.orig_argv])
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", INTERFACE_UP))


def claude_code(program, home, project, url):
    key = "none"
    settled = {
        "hasCompletedOnboarding": True,
        "customApiKeyResponses": {"approved": [key], "rejected": []},
        "projects": {str(project): {"hasTrustDialogAccepted": True}},
    }
    (home / ".claude.json").write_text(json.dumps(settled))
    env = {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": key, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
    approve_all = ["--allowedTools=Bash", "--permission-mode=default"]
    return Agent("Claude Code", [os.path.abspath(program)], ARROW, _plain_env(home) | env, approve_all)


def codex(program, home, project, url):
    (home / ".codex").mkdir()
    (home / ".codex/config.toml").write_text(f"""
model = "scripted"
model_provider = "local"
check_for_update_on_startup = false
analytics.enabled = false
model_providers.local = {{ name = "local", base_url = "{url}/v1", wire_api = "responses" }}
projects."{project}".trust_level = "trusted"
""")
    prompt = "\N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK}"
    approve_all = ["--sandbox=danger-full-access", "--ask-for-approval=never"]
    return Agent("Codex", [os.path.abspath(program)], prompt, _plain_env(home), approve_all)


def _plain_env(home):
    return {"HOME": str(home), "PATH": PLAIN_PATH, "LANG": "C.UTF-8"}


class PeerModel(ThreadingHTTPServer):
    """Asks for `command` by Messages or Responses, and sets `has_result` when its result comes."""

    daemon_threads = True

    def __init__(self, command, has_result):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.command, self.has_result = command, has_result
        threading.Thread(target=self.serve_forever, daemon=True).start()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        command = self.server.command
        if b'"call_flood"' in body:
            self.server.has_result.set()
            command = None
        elif not json.loads(body).get("tools"):  # It asks for a title or the like.
            command = None
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for kind, fields in _by_responses(command) if "/responses" in self.path else _by_messages(command):
            self.wfile.write(f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode())


def _by_responses(command):
    item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}
    if command:
        arguments = json.dumps({"cmd": command, "yield_time_ms": 30_000})
        item = {"type": "function_call", "call_id": "call_flood", "name": "exec_command", "arguments": arguments}
    yield "response.output_item.done", {"item": item}
    yield "response.completed", {"response": {"id": "reply"}}


def _by_messages(command):
    block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."}
    if command:
        block = {"type": "tool_use", "id": "call_flood", "name": "Bash", "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps({"command": command})}
    usage = {"input_tokens": 1, "output_tokens": 1}
    yield "message_start", {"message": {"id": os.urandom(4).hex(), "role": "assistant", "content": [], "usage": usage}}
    yield "content_block_start", {"index": 0, "content_block": block}
    yield "content_block_delta", {"index": 0, "delta": delta}
    yield "content_block_stop", {"index": 0}
    yield "message_delta", {"delta": {"stop_reason": "tool_use" if command else "end_turn"}, "usage": usage}
    yield "message_stop", {}
