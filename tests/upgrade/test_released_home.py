"""A home that version 0.1.0 wrote opens whole, and work goes on in it. `record.py` made the data."""

import json
import shutil
from pathlib import Path

import pytest

from teatro.services.daemons.lifecycle import stop_everything
from teatro_core.runtime.home import Home
from tests.support.model import Reply, bash, call
from tests.support.repository import IDENTITY, git
from tests.support.stage import Stage
from tests.upgrade import archive
from tests.upgrade.record import FOUND_VALUE, LISTINGS, PROVIDER_KEY, VAULT_VALUE

KINDS_OF_EVENT = 38


@pytest.fixture
def old(model):
    """A stage whose model, key and rules all come from the stored files. `printed` is what 0.1.0 listed."""
    root = archive.new_root()
    printed = archive.unpack(Path(__file__).with_name("home-0.1.0.json").read_text(), root, model.server_port)
    stage = Stage(root / "user", root / "project", model)
    del stage.env["TEATRO_BASE_URL"], stage.env["TEATRO_MODEL"]
    stage.env |= IDENTITY
    git(stage.project, "init", "-qb", "main")
    stage.printed = printed
    yield stage
    stage.end_commands()
    stop_everything(Home(str(stage.home)))  # A daemon that was left running would start the processes again.
    shutil.rmtree(root.parent)


def without_additions(now, then):
    """A later release may add fields to an object, and may change nothing else."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: without_additions(value, then[key]) for key, value in now.items() if key in then}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return [without_additions(*pair) for pair in zip(now, then, strict=True)]
    return now


def test_every_event_and_listing_reads_as_it_did(old):
    sessions = old.printed["events"]
    assert len({event["type"] for events in sessions.values() for event in events}) == KINDS_OF_EVENT
    for line in reversed(LISTINGS):  # The audit trail goes first, since listing checkpoints adds to it.
        then, now = old.printed[line], old.json(*line.split())
        if line == "peers list":  # A ticket is listed only until it expires.
            then, now = ([peer for peer in peers if peer["kind"] == "peer"] for peers in (then, now))
        assert then and without_additions(now, then) == then, line
    for number, then in sessions.items():
        assert without_additions(old.events(number), then) == then, number


def test_every_session_goes_on_with_its_history(old, model):
    remembered = {
        "talk": ["[REDACTED:deploy-token]", "API_TOKEN=[REDACTED:secret-1]", "keep it short", "It says one."],
        "long": ["The rows are long.", "Counted."],
        "server": ["sow the beans", "Sown."],
        "page": ["An error."],
        "worker": ["Outcome unknown", "Worked."],
        "edit": ["rm old.txt"],
        "crashed": ["read a.txt", "changed"],
    }
    with old.client() as client:
        for name, words in remembered.items():
            model.play("Going on.")
            result = client.run("go on", resume=name, on="home")
            assert result.final == "Going on.", (name, result)
            (request,) = model.requests
            assert [word for word in words if word.encode() not in request.body] == [], name
            calls = [each["id"] for message in request["messages"] for each in message.get("tool_calls", ())]
            assert calls == [message["tool_call_id"] for message in request["messages"] if message["role"] == "tool"]
            assert request.headers["authorization"] == f"Bearer {PROVIDER_KEY}"
        assert client.context("talk").goal == "ship the garden"
    requests = sum(day["requests"] for day in old.json("stats"))
    assert requests == old.printed["stats"][0]["requests"] + len(remembered)


def test_checkpoints_are_undone_and_redone(old):
    def files():
        return {path.name: path.read_text() for path in old.project.glob("*.txt")}

    after = {"a.txt": "changed\n", "new.txt": "new\n", "far.txt": "far\n"}
    before = {"a.txt": "one\n", "old.txt": "old\n", "far.txt": "far\n"}
    assert files() == after
    old.run("undo")
    assert files() == before
    old.run("redo")
    assert files() == after
    undone = next(each for each in old.printed["undo --list"] if each["state"] == "undone")
    old.run("redo", undone["id"])
    assert files() == after | {"b.txt": "two\n"}
    old.run("undo", "before", "--confirm")
    assert files() == before


def test_the_plan_secrets_rules_and_schedule_still_work(old, model):
    model.play("The plan stands.")
    with old.client() as client:
        session = client.start("apply it", resume="plan", mode="plan")
        for _ in session:
            for request in session.pending:
                session.approve(request)
    assert (old.project / "planned.txt").read_text() == "staged words\n"

    write = ("write_file", {"path": "out.txt", "content": "[REDACTED:deploy-token] [REDACTED:secret-1]"})
    model.play(Reply(calls=[write]), call("read_file", path="out.txt"), "Done.")
    old.run("--yolo", "--resume", "talk", "write them out")
    assert (old.project / "out.txt").read_text() == f"{VAULT_VALUE} {FOUND_VALUE}"
    assert "[REDACTED:deploy-token] [REDACTED:secret-1]" in model.requests[-1].results[-1]

    model.play(bash("touch allowed"), bash("shred a.txt"), "Done.")
    old.run("-y", "try the rules")
    assert (old.project / "allowed").exists()
    assert "Refused" in model.requests[-1].results[1]

    model.play("Still nothing new.")
    old.run("daemon", "start", "--port", 0)  # Another test run may hold the port that was stored.
    assert old.run("schedule", "run", "brief", "--wait").stdout == "Still nothing new.\n"
    assert "Sum up the year" in json.dumps(model.requests[0])
