"""Rows for tasks, sessions, checkpoints and what was spent."""

import shutil

from teatro_actors.executor.checkpoints.store import store_folder
from tests.bench.latency import steps
from tests.bench.latency.inputs import LAST_LINE
from tests.bench.latency.row import LOCAL, Row, command, listing, route, slash, task
from tests.bench.latency.steps import change_files, end_task, holding, once, sleeping_task
from tests.support.model import call

OLDEST = "Fix the login form in package 0, ticket 0"
COUNTED = r"\b[1-9][\d,]*\s+[1-9][\d,]*\s+[1-9]"


def long(machine):
    return machine.facts["long"]


def read_whole(machine):
    events = list(machine.client.attach(long(machine), follow=False))
    assert len(events) >= machine.inputs.size.events
    return events[-1]


def note_answer(machine):
    machine.facts["last"] = machine.fill("Finished $n.")


def copy_long(machine):
    machine.facts["copy"] = machine.client.fork(long(machine)).id


def make_movable(machine):
    for name in ("old", "new"):
        (machine.folder / machine.fill(f"{name}$n/.git")).mkdir(parents=True)
    machine.model.play("Done.")
    machine.stage.run("Before the move", cwd=machine.folder / machine.fill("old$n"))


def checkpoint_step(action):
    return lambda machine: machine.client.call("checkpoints", {"action": action})


def drop_checkpoints(machine):
    machine.settle()
    shutil.rmtree(store_folder(machine.client.operations.home, str(machine.project)), ignore_errors=True)


TASKS = [
    slash(
        "/checkpoint",
        "Saved checkpoint",
        name="/checkpoint, the project's first",
        before=[drop_checkpoints],
        only=["chat"],
    ),
    task("a question", sent="Do job $n"),
    task(
        "a question in the long session",
        sent="Do job $n",
        cli="exec --resume $long 'Do job $n'",
        sdk=lambda machine: machine.client.run(machine.fill("Do job $n"), resume=long(machine)),
        body={"goal": "Do job $n", "session": "$long", "wait": True},
        in_long_session=True,
        after=[note_answer],
    ),
    task(
        "a question with piped input",
        sent=LAST_LINE,
        stdin="$piped",
        sdk=lambda machine: machine.client.run("Read it", data=machine.inputs.piped.read_bytes()),
        chat="",
        http="",
    ),
    task(
        "a question with the file attached",
        sent=LAST_LINE,
        cli="--attach $file 'Read it'",
        chat="Read @$file please",
        sdk=lambda machine: machine.client.run("Read it", attach=[machine.facts["file"]]),
        only=(*LOCAL, "chat", "sdk", "remote"),
    ),
    command("loop --yolo 'Go on'", "Finished $n", model=[call("message", type="result", text="Finished $n")]),
    command("chat", "of context", stays=True, only=["terminal"]),
    command("chat --resume $long", "$last", stays=True, only=["terminal"]),
    command(
        "cancel $busy",
        {"cli": "Cancelled the task", "": "cancelled"},
        sdk=lambda machine: machine.client.cancel(machine.facts["busy"]),
        http="POST /v1/sessions/$busy/cancel",
        before=[sleeping_task],
    ),
    route("POST /v1/sessions/$busy/steer", "running", body={"text": "More"}, before=[sleeping_task], after=[end_task]),
    route("GET /v1/sessions/$busy/pending", "Which one", listing=True, before=[steps.asking_task], after=[end_task]),
    route(
        "POST /v1/sessions/$busy/answers",
        '"id":$busy',
        body={"callId": "$call", "text": "This one"},
        before=[steps.asking_task],
        after=[end_task],
    ),
    route(
        "POST /v1/sessions/$busy/decisions",
        '"id":$busy',
        body={"callId": "$call", "approved": False},
        before=[steps.unapproved_task],
        after=[end_task],
    ),
    route("POST /v1/exec", '"final":"$n', body={"command": "echo $n"}),
    slash("/send $busy Do more", "Handed to", before=[sleeping_task], after=[end_task]),
    slash("/ask $busy What now", "Asked ", before=[sleeping_task], after=[end_task], only=["chat"]),
]

SESSIONS = [
    *listing(
        "sessions list",
        {"acp": "A very long session", "": OLDEST},
        sdk=lambda machine: machine.client.sessions(),
        http="GET /v1/sessions",
        acp=lambda agent: agent.ask("session/list", cwd=str(agent.machine.project)),
    ),
    slash("/status", "Context: ", listing=True),
    slash("/sessions", r"Sessions[\s\S]*done, ", listing=True, stays=True),
    *listing("sessions list --search 'login fixed'", OLDEST, http="GET /v1/sessions?q=login+fixed"),
    *listing(
        "sessions current",
        "A very long session",
        sdk=lambda machine: machine.client.find(),
        http="GET /v1/sessions/$long",
        before=[lambda machine: machine.client.switch(long(machine))],
    ),
    *listing("sessions show $long", "$last"),
    route("GET /v1/sessions/$long/events?after=10", '"seq":11,', listing=True),
    command(
        "sessions switch $long",
        {"cli": "is active", "sdk": "active=True", "": "$last"},
        chat="/sessions $long",
        sdk=lambda machine: machine.client.switch(long(machine)),
        acp=lambda agent: agent.open("session/load", str(long(agent.machine))),
    ),
    command("sessions export $long", "$last", only=["piped", "remote"]),
    command("attach --jsonl $long", "$last", sdk=read_whole, only=["piped", "sdk"]),
    command(
        "sessions rename 1 'Title $n'",
        "Title $n",
        name="sessions rename",
        sdk=lambda machine: machine.client.rename(1, machine.fill("Title $n")),
        http="PATCH /v1/sessions/1",
        body={"title": "Title $n"},
        after=[lambda machine: machine.client.rename(1, OLDEST)],
    ),
    command(
        "sessions fork $long",
        {"cli": "is the copy", "chat": "$last", "": r"\(fork\)"},
        chat="/fork",
        sdk=lambda machine: machine.client.fork(long(machine)),
        http="POST /v1/sessions/$long/fork",
        in_long_session=True,
    ),
    command(
        "sessions delete $copy",
        {"cli": "Deleted session $copy", "": r"\(fork\)"},
        sdk=lambda machine: machine.client.delete(machine.facts["copy"]),
        http="DELETE /v1/sessions/$copy",
        before=[copy_long],
    ),
    command("sessions move $outside/old$n $outside/new$n", "Before the move", before=[make_movable]),
    slash("/new", "starts a new session", in_long_session=True),
    slash("/clear", "of context", in_long_session=True),
    slash("/copy", "(?i)copied|clipboard", in_long_session=True),
    slash("/goal Aim $n", "Goal: Aim $n", name="/goal", in_long_session=True, only=["chat"]),
    Row(
        "/context",
        "tool results",
        chat="/context",
        sdk=lambda machine: machine.client.context(long(machine)),
        in_long_session=True,
        listing=True,
    ),
    Row(
        "/compact",
        {"sdk": "digest", "": "(?i)nothing to compact|compacted"},
        chat="/compact",
        sdk=lambda machine: machine.client.compact(long(machine)),
        in_long_session=True,
    ),
]

SPENDING = [
    *listing("cost $long", r"This project\s+" + COUNTED, '"requests":[1-9]', chat="/cost"),
    slash("/usage", "Limits: ", listing=True),
    *listing("stats", {"http": '"requests":[1-9]', "": COUNTED}, '"requests":[1-9]', http="GET /v1/usage"),
    *listing("stats --by session", COUNTED, '"requests":[1-9]'),
    *listing("audit", r"\sok\s", '"outcome":"ok"', chat="/audit"),
    *listing("audit --session 1", "read_file"),
]

CHECKPOINTS = [
    *listing("undo --list", r"work/\d+\.txt", chat="/revert list", before=[once(change_files)]),
    command(
        "undo",
        {"sdk": "done", "http": '"applied":true', "": "Undid"},
        sdk=checkpoint_step("undo"),
        http="POST /v1/undo",
        body={},
        before=[change_files],
        after=[holding("work/$n.txt", None)],
    ),
    command(
        "redo",
        {"sdk": "done", "http": '"applied":true', "": "Redid"},
        sdk=checkpoint_step("redo"),
        http="POST /v1/redo",
        body={},
        before=[change_files, checkpoint_step("undo")],
        after=[holding("work/$n.txt", "written")],
    ),
    slash(
        "/undo $point",
        "Undid",
        before=[change_files, steps.noting("point", "undo --list", lambda found: found[0]["id"])],
        after=[holding("work/$n.txt", None)],
    ),
    slash(
        "/redo",
        "Redid",
        before=[change_files, checkpoint_step("undo")],
        after=[holding("work/$n.txt", "written")],
    ),
    slash("/checkpoint", "Saved checkpoint"),
]
