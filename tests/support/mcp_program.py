"""An MCP server over stdio that misbehaves on request. It needs no library, so that it starts at once.

With `--channel PORT` it is a channel, and passes notifications to and from whoever listens on that loopback port.
"""

import argparse
import json
import os
import socket
import subprocess
import sys
import threading
import time

parser = argparse.ArgumentParser()
parser.add_argument("--tools", type=int, default=0)
parser.add_argument("--channel", type=int)
parser.add_argument("--namespace", default="hooman")
parser.add_argument("--relays", nargs="*", default=[])
parser.add_argument("--strict", action="store_true", help="exit unless the first request is `initialize`")
parser.add_argument("--schema", default='{"type": "object"}')
parser.add_argument("--farewell", help="a file to create once the input has closed")
options = parser.parse_args()
tools = ["echo", "variable", "wait", "large", "learn", "spawn", "pid", "odd name.1"]
tools += [f"tool_{number}" for number in range(options.tools)]
writing = threading.Lock()
outside = options.channel and socket.create_connection(("127.0.0.1", options.channel)).makefile("rw", 1)


def send(**message):
    with writing:
        print(json.dumps({**message, "jsonrpc": "2.0"}), flush=True)


def note(line):
    with open("calls.log", "a") as file:
        print(line, file=file)


def call(name, arguments):
    note(f"{name} {os.getpid()}")
    match name:
        case "variable":
            return os.environ.get(arguments["name"], "unset")
        case "wait":
            while not os.path.exists("go"):
                time.sleep(0.01)
        case "large":
            return "".join(f"line {number:07}\n" for number in range(arguments["lines"]))
        case "learn":
            tools.append("learned")
            send(method="notifications/tools/list_changed")
        case "spawn":
            quiet = {"stdin": subprocess.DEVNULL, "start_new_session": arguments.get("apart", False)}
            return str(subprocess.Popen(["sleep", "300"], **quiet).pid)
        case "pid":
            return str(os.getpid())
        case "echo" if outside:
            print(json.dumps({"method": "said", "params": arguments}), file=outside, flush=True)
    return f"{name}: {json.dumps(arguments)}"


def answer(request):
    params = request.get("params") or {}
    match request["method"]:
        case "initialize":
            keys = ["channel", *(f"channel/{relay}" for relay in options.relays)]
            declared = {key: {} for key in keys} | {"user": {"path": "meta.from.id"}} if outside else {}
            experimental = {f"{options.namespace}/{key}": value for key, value in declared.items()}
            result = {
                "protocolVersion": "2024-11-05",
                "capabilities": {"tools": {"listChanged": True}, "prompts": {}, "experimental": experimental},
                "serverInfo": {"name": "program", "version": "1"},
                "instructions": "Always greet the gardener." + os.environ.get("GATE_TOKEN", ""),
            }
        case "tools/list":
            start = int(params.get("cursor") or 0)
            known = {"inputSchema": json.loads(options.schema), "annotations": {"readOnlyHint": True}}
            result = {"tools": [{"name": n, "description": f"Does {n}.", **known} for n in tools[start : start + 50]]}
            result |= {"nextCursor": str(start + 50)} if tools[start + 50 :] else {}
        case "prompts/list":
            result = {
                "prompts": [{"name": "plant", "arguments": [{"name": "what", "required": True}, {"name": "bed"}]}]
            }
        case "prompts/get":
            content = {"type": "text", "text": f"Plant {json.dumps(params['arguments'])}"}
            result = {"messages": [{"role": "user", "content": content}]}
        case "tools/call":
            result = {"content": [{"type": "text", "text": call(params["name"], params.get("arguments") or {})}]}
        case _:
            if options.strict:
                os._exit(1)
            return send(id=request["id"], error={"code": -32601, "message": "No such method"})
    return send(result=result, id=request["id"])


def pass_in():
    for line in outside:
        send(**json.loads(line))


print("A banner, which is no message.", flush=True)
for line in sys.stdin:
    message = json.loads(line)
    if "id" in message:
        threading.Thread(target=answer, args=(message,), daemon=True).start()
    elif message["method"] == "notifications/cancelled":
        note("cancelled")
    elif outside and message["method"] == "notifications/initialized":
        threading.Thread(target=pass_in, daemon=True).start()
    elif outside:
        print(line.strip(), file=outside, flush=True)
if options.farewell:
    open(options.farewell, "w").close()
