"""Uses a release as a person would, and prints the home that it leaves, for `test_released_home.py`.

Run it from a checkout of the release, with the Python of the release's own install. It needs Chromium.

    RELEASE/bin/python -m tests.upgrade.record > tests/upgrade/home-VERSION.json
"""

import json
import shutil
import socket
import threading

import psutil

from teatro import events
from tests.support.fleet import Fleet
from tests.support.model import ModelServer, Refusal, Reply, bash, call
from tests.support.repository import start_repository, write
from tests.support.stage import Stage, eventually, is_gone
from tests.upgrade import archive

PROVIDER_KEY = "key-of-the-" + "old-provider-7f3a91"
VAULT_VALUE = "kept-in-the-" + "vault-58c2e0"
FOUND_VALUE = "Zr8qLm2Vx9" + "Tb4Kd7Wn1Hs6"
LISTINGS = (
    "sessions list",
    "undo --list",
    "vault list",
    "stats",
    "peers list",
    "remote list",
    "schedule runs",
    "audit 1000",
)
ASKING_SERVER = """\
import json, sys

def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)

for line in sys.stdin:
    message = json.loads(line)
    method = message.get("method")
    if method == "initialize":
        about = {"serverInfo": {"name": "garden", "version": "1"}, "instructions": "Water in the evening."}
        send(id=message["id"], result={"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, **about})
    elif method == "tools/list":
        send(id=message["id"], result={"tools": [{"name": "sow", "inputSchema": {"type": "object"}}]})
    elif method == "tools/call":
        waiting = message["id"]
        form = {"type": "object", "properties": {"bed": {"type": "string"}}}
        send(id="question", method="elicitation/create", params={"message": "Which bed?", "requestedSchema": form})
    elif message.get("id") == "question":
        send(id=waiting, result={"content": [{"type": "text", "text": "Sown."}]})
    elif "id" in message:
        send(id=message["id"], error={"code": -32601, "message": "No such method"})
"""


def in_order(model, *moves):
    model.play(lambda _: moves[min(len(model.requests), len(moves)) - 1])


def attend(session):
    """Approves everything, and answers each question with its first option."""
    for event in session:
        if isinstance(event, events.DecisionRequired):
            session.approve(event, always=True)
        elif isinstance(event, events.AskUser):
            session.answer(event, event.options[0] if event.options else "the north bed")
    assert session.result().status == "done", session.result()


def set_up(stage):
    start_repository(stage, {"a.txt": "one\n", "old.txt": "old\n", ".gitignore": ".env\n"})
    write(stage.project, {".env": f"API_TOKEN={FOUND_VALUE}\n", "garden.py": ASKING_SERVER})
    stage.run("provider", "add", "old", "--base-url", stage.model.url)
    stage.run("keys", "set", "old", input=PROVIDER_KEY)
    stage.run("model", "add", "old/scripted", "--input-price", 1, "--output-price", 4)
    stage.run("model", "current", "old/scripted")
    stage.run("vault", "add", "deploy-token", input=VAULT_VALUE)
    stage.run("vault", "allow", "deploy-token", "write_file")
    stage.run("safety", "deny", "bash", "shred")
    stage.run("safety", "allow", "bash", "touch allowed")
    stage.run("config", "set", "compaction.summary", "true")


def converse(stage, model):
    held = threading.Event()
    plan = call("plan", goal="Tidy up", phases=[{"title": "Write", "state": "doing", "role": "writing"}])
    moves = [
        Reply("Let me look.", calls=call("read_file", path=".env").calls, gate=held),
        plan,
        call("message", type="ask", text="Short or long?", options=["short", "long"]),
        bash("mkdir -p notes"),
        call("subagent_research", query="What is in a.txt?"),
        call("message", type="result", text="All tidy."),
    ]
    model.play(lambda request: "It says one." if b"You are a subagent" in request.body else moves[len(request.results)])
    with stage.client() as client:
        session = client.start(f"tidy up, and remember {VAULT_VALUE}", session="talk", max_turns=3)
        model.await_requests(1)
        session.steer("keep it short")
        session.adjust(yolo=True)
        session.adjust(yolo=False)
        client.set_goal("ship the garden", "talk")
        session.leave(detach=True)
        session = client.attach("talk")
        held.set()
        attend(session)
        client.fork("talk")


def outgrow_the_window(stage, model):
    def move(request):
        if "about to be dropped" in request["messages"][-1]["content"]:
            return "The rows are long."
        if len(model.requests) == 9:
            return Refusal(400, "This model's maximum context length is 9000 tokens.")
        return bash(f"printf '%03000d\\n' {len(model.requests)}") if len(model.requests) < 12 else "Counted."

    model.play(move)
    stage.run("config", "set", "compaction.historyBudget", "3000")
    stage.run("--yolo", "--session", "long", "--context-window", 12000, "count the rows")
    stage.run("config", "unset", "compaction.historyBudget")
    model.play(move)
    stage.run("--yolo", "--session", "long", "--compact", "max", "--context-window", 6000, "count again")


def use_a_server(stage, model):
    servers = {"mcpServers": {"garden": {"command": "python3", "args": ["garden.py"]}}}
    write(stage.project, {".teatro/mcp.json": json.dumps(servers)})
    stage.run("trust", "-y")
    model.play(call("garden__sow"), "Sown.")
    with stage.client() as client:
        attend(client.start("sow the beans", session="server"))
    (stage.project / ".teatro/mcp.json").unlink()
    stage.run("trust", "-y")


def look_at_a_page(stage, model):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    stage.run("config", "set", "tools.browser.wsPort", port)
    stage.run("config", "set", "tools.browser.visionModel", "old/scripted")
    page = model.url.removesuffix("/v1")
    looking = call("browser_describe_screenshot", question="What is there?")
    in_order(model, call("browser_navigate", url=page), looking, "An error.", "Seen.")
    stage.run("--session", "page", "--target-origin", page, "look at the page")


def work_elsewhere(stage, model, root):
    fleet = Fleet(stage, root)
    first = fleet.add("--label", "pool")
    (stage.project / "door").symlink_to(root / "outside")
    wait = f"touch {root}/started; sleep 60"
    model.play(call("read_file", path="door"), bash(wait), bash("echo far > far.txt"), "Worked.")
    with stage.client() as client:
        session = client.start("work over there", session="worker", on="pool", yolo=True, interactive=False)
        eventually((root / "started").exists)
        second = fleet.add("--label", "pool")
        first.kill()
        session.result()
    (stage.project / "door").unlink()
    fleet.dismiss([second])
    stage.run("remote", "add", "desk", stage.run("invite", "client", "--name", "laptop").stdout.strip())
    stage.run("broker", "close")


def run_a_schedule(stage, model):
    model.play("Nothing new.")
    stage.run("schedule", "add", "brief", "Sum up the year", "--cron", "0 0 29 2 *", "--timezone", "UTC")
    stage.run("daemon", "start")
    stage.run("schedule", "run", "brief", "--wait")
    stage.run("daemon", "stop")


def change_files(stage, model):
    model.play(call("write_file", path="b.txt", content="two\n"), "Written.")
    stage.run("--yolo", "--session", "undone", "write b.txt")
    stage.run("undo")
    with stage.client() as client:
        client.call("checkpoints", {"action": "save", "ref": "before"})
    model.play(bash("echo changed > a.txt; rm old.txt; echo new > new.txt"), "Changed.")
    stage.run("--yolo", "--session", "edit", "change the files")
    model.play(call("write_file", path="planned.txt", content="staged words\n"), "Here is my plan.")
    stage.run("-y", "--session", "plan", "--mode", "plan", "plan a file", expect=5)


def crash(stage, model):
    held = threading.Event()
    model.play(call("read_file", path="a.txt"), Reply("Never finished.", pieces=2, gate=held))
    process = stage.start("--session", "crashed", "read a.txt")
    model.await_requests(2)
    process.kill()
    supervisor = psutil.Process(stage.pids()["kernel"]).parent()
    everything = [supervisor, *supervisor.children()]
    for each in everything:
        each.kill()
    eventually(lambda: all(is_gone(each.pid) for each in everything))
    held.set()


def main():
    root, model = archive.new_root(), ModelServer()
    stage = Stage(root / "user", root / "project", model)
    del stage.env["TEATRO_BASE_URL"], stage.env["TEATRO_MODEL"]
    try:
        set_up(stage)
        for scene in (converse, outgrow_the_window, use_a_server, look_at_a_page):
            scene(stage, model)
        work_elsewhere(stage, model, root)
        for scene in (run_a_schedule, change_files, crash):
            scene(stage, model)
        printed = {line: stage.json(*line.split()) for line in LISTINGS}
        # Opening the interrupted session would end its task, which is left for the later release to do.
        ended = [info["id"] for info in printed["sessions list"] if info["status"] != "interrupted"]
        printed["events"] = {number: stage.events(number) for number in ended}
        stage.stop()
        print(archive.pack(root, model.server_port, printed), end="")
    finally:
        stage.stop()
        shutil.rmtree(root.parent)


if __name__ == "__main__":
    main()
