"""An editing subagent's work arrives or is named, and its checkout does not stay for ever."""

import os
import signal
import threading
from pathlib import Path

import pytest

from teatro import events
from tests.actors.kernel.runtime.subagent_script import play
from tests.support.aging import grow_old
from tests.support.model import Reply, bash, call
from tests.support.repository import start_repository, write
from tests.support.stage import eventually, is_gone

DELEGATE = [call("subagent_general", query="change it"), "Done."]
FILES = {".gitignore": "build/\n*.log\n", "old.txt": "old\n", "was-folder/deep/x": "x\n"}


def checkouts(stage):
    return sorted(Path(stage.env["XDG_DATA_HOME"]).glob("teatro/checkouts/*/*/tree"))


def test_what_its_file_tools_wrote_arrives_and_the_rest_is_named(own_stage, model):
    project = start_repository(own_stage, FILES)
    line = "rm -r was-folder; echo file > was-folder; touch build/out.o; ln -s was-folder link; git add -A"
    calls = [
        ("write_file", {"path": "build/new.txt", "content": "new\n"}),
        ("move_file", {"source": "old.txt", "target": "old.log"}),
        ("delete_file", {"path": "was-folder/deep/x"}),
        ("bash", {"command": f"{line}; git -c user.name=a -c user.email=a@b commit -qm 'Flatten it'"}),
    ]
    play(model, DELEGATE, [Reply(calls=calls), "Changed."])
    told = own_stage.run("--yolo", "go ahead").stderr
    arrived = {"build/new.txt": "new\n", "old.log": "old\n", "was-folder": "file\n", "link": "file\n"}
    assert {name: (project / name).read_text() for name in arrived} == arrived
    for text in (told, model.requests[-1].results[0]):
        assert "not merged: build/out.o." in text and "Flatten it" in text
    assert len(list(own_stage.home.glob("projects/*/kept/*/build/out.o"))) == 1
    assert not checkouts(own_stage) and not list(own_stage.home.glob("projects/tree-*"))


@pytest.mark.parametrize("end", ["cancelled", "failed", "crashed"])
def test_unmerged_work_is_named_and_pruned_only_long_after(own_stage, model, end):
    stage = own_stage
    start_repository(stage, FILES)
    last = Reply("") if end == "failed" else Reply("Wait.", gate=threading.Event())
    play(model, DELEGATE, [call("write_file", path="work.txt", content="work\n"), last])
    process = stage.start("--yolo", "go ahead")
    model.await_requests(3)
    (tree,) = checkouts(stage)
    if end == "crashed":
        pids = [process.pid, *stage.pids().values()]
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for pid in pids:
                os.kill(pid, number)
        eventually(lambda: all(map(is_gone, pids)))
    else:
        if end == "cancelled":
            process.send_signal(signal.SIGINT)
        assert str(tree) in stage.finish(process, expect=None).stderr

    model.play(call("glob", pattern="*"), "Done.")
    grow_old(tree.parent.parent)
    assert str(tree) in stage.run("look around").stderr
    assert str(tree) not in stage.run("look around").stderr and (tree / "work.txt").exists()
    grow_old(tree.parent.parent)
    stage.run("look around")
    assert not list(tree.parent.parent.iterdir()) and len(stage.json("sessions", "list")) == 4


def test_what_an_earlier_version_or_the_user_left_is_never_pruned(stage, model):
    start_repository(stage, FILES)
    folder = Path(stage.env["XDG_DATA_HOME"], "teatro/checkouts/of-another-project")
    write(folder, {"old/ready": "", "old/tree/work.txt": "work\n", "backup/notes.txt": "notes\n"})
    model.play(call("glob", pattern="*"), "Done.")
    grow_old(folder)
    assert f"{folder}/old/tree. It stays until you delete it." in stage.run("look around").stderr
    grow_old(folder)
    assert str(folder) not in stage.run("look around").stderr
    assert (folder / "old/tree/work.txt").exists() and (folder / "backup/notes.txt").exists()


def test_a_checkout_without_work_goes_with_the_next_task_but_not_while_it_is_in_use(stage, model):
    start_repository(stage, FILES)
    before = checkouts(stage)
    play(model, DELEGATE, [Reply("Wait.", gate=threading.Event())])
    with stage.client() as client:
        session = client.start("go ahead", yolo=True)
        next(event for event in session if isinstance(event, events.SubagentStarted))
        model.await_requests(2)
        (tree,) = set(checkouts(stage)) - set(before)
        model.play(bash("true"), "Done.")
        stage.run("--yolo", "meanwhile")
        assert tree.exists()
        session.cancel()
        session.result()
    stage.run("--yolo", "afterwards")
    assert not tree.exists()
