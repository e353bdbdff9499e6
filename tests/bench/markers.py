"""Compares the markers that Claude Code and Teatro send: `python -m tests.bench.markers PATH/TO/claude`.

Both get the files of tests/support/markers.py and a scripted model on loopback, which reads one file and answers.
"""

import json
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.support.markers import TOUCHED, markers_in, plant
from tests.support.model import ModelServer, call
from tests.support.stage import PLAIN_PATH, Stage


class Messages(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self.server.bodies.append(body)
        block, stop = {"type": "text", "text": ""}, "end_turn"
        delta = {"type": "text_delta", "text": "Done."}
        if "toolu_read" not in body:
            block, stop = {"type": "tool_use", "id": "toolu_read", "name": "Read", "input": {}}, "tool_use"
            delta = {"type": "input_json_delta", "partial_json": json.dumps({"file_path": self.server.touched})}
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"m{len(body)}", "type": "message", "role": "assistant", "content": [], "usage": usage}
        events = {
            "message_start": {"message": message | {"model": json.loads(body)["model"]}},
            "content_block_start": {"index": 0, "content_block": block},
            "content_block_delta": {"index": 0, "delta": delta},
            "content_block_stop": {"index": 0},
            "message_delta": {"delta": {"stop_reason": stop}, "usage": usage},
            "message_stop": {},
        }
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for name, data in events.items():
            self.wfile.write(f"event: {name}\ndata: {json.dumps({'type': name} | data)}\n\n".encode())


def sent_by_claude(program, user_home):
    project = plant(user_home)
    with ThreadingHTTPServer(("127.0.0.1", 0), Messages) as server:
        server.bodies, server.touched = [], str(project / TOUCHED)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        environment = {
            "HOME": str(user_home),
            "PATH": PLAIN_PATH,
            "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{server.server_port}",
            "ANTHROPIC_API_KEY": "none",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }
        subprocess.run([program, "-p", "look around"], cwd=project, env=environment, input=b"", check=True, timeout=120)
        server.shutdown()
        return Counter(markers_in(max(server.bodies, key=len)))


def sent_by_teatro(user_home):
    model = ModelServer()
    stage = Stage(user_home, plant(user_home), model)
    model.play(call("read_file", path=TOUCHED), "Done.")
    try:
        stage.run("look around")
    finally:
        stage.stop()
    return Counter(markers_in(model.requests[-1].body.decode()))


def main():
    with tempfile.TemporaryDirectory() as folder:
        theirs, ours = sent_by_claude(sys.argv[1], Path(folder, "one")), sent_by_teatro(Path(folder, "two"))
    for marker in sorted(theirs | ours):
        print(f"{marker:32} Claude Code {theirs[marker]}  Teatro {ours[marker]}")
    missing, twice = sorted(theirs.keys() - ours.keys()), [marker for marker, count in ours.items() if count > 1]
    print(f"Claude Code sends {len(theirs)} and Teatro {len(ours)}. Missing: {missing}. Twice: {twice}.")
    return bool(missing or twice)


if __name__ == "__main__":
    sys.exit(main())
