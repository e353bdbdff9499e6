import contextlib
import os
import signal
import sqlite3
import threading

import pytest

from teatro import events
from teatro_core.runtime.home import Home
from tests.actors.kernel.runtime.subagent_script import play
from tests.support.model import Reply, bash, call
from tests.support.stage import eventually


def researching(*queries):
    return Reply(calls=[("subagent_research", {"query": query}) for query in queries])


@pytest.mark.parametrize("flags", [[], ["--memory"]])
def test_subagents_run_side_by_side_and_count_towards_the_task(stage, model, flags):
    together = threading.Barrier(4, timeout=30)
    answer = lambda request: (together.wait(), "Found " + request["messages"][1]["content"][-1])[1]  # noqa: E731
    play(model, [researching("a", "b", "c", "d"), "Done."], [answer])
    result = stage.json(*flags, "look into it")
    assert model.requests[-1].results == ["Found a", "Found b", "Found c", "Found d"]
    assert result["usage"]["completionTokens"] == 60
    assert len(stage.json("sessions", "list")) == (0 if flags else 1)


def test_a_subagent_changes_nothing_even_under_yolo_and_starts_no_other(stage, model):
    attempts = [call("write_file", path="a", content="x"), bash("touch b"), researching("deeper"), "I could not."]
    play(model, [researching("try"), "Done."], attempts)
    stage.run("--yolo", "look into it")
    assert sorted(path.name for path in stage.project.iterdir()) == [".git"]
    assert "There is no tool" in model.requests[-2].results[2]


def test_a_call_that_blocks_a_subagent_blocks_an_unattended_run(stage, model, tmp_path):
    (tmp_path / "outside").write_text("x")
    play(model, [researching("read"), "Done."], [call("read_file", path=str(tmp_path / "outside")), "I could not."])
    assert "outside the project" in stage.run("-y", "look into it", expect=5).stderr


def test_one_budget_covers_the_whole_tree(stage, model):
    play(model, [researching("a", "b"), "Done."], [lambda request: call("glob", pattern=f"*.{request.turn}")])
    usage = stage.json("--budget", "10000", "look into it", expect=2)["usage"]
    assert 10_000 <= usage["totalTokens"] < 14_000


def test_a_subagent_can_be_followed_and_is_cancelled_with_its_parent(stage, model):
    play(model, [researching("wait")], [Reply("abcd", pieces=4, gate=threading.Event())])
    with stage.client() as client:
        parent = client.start("look into it")
        child = client.attach(next(event for event in parent if isinstance(event, events.SubagentStarted)).session)
        assert next(event for event in child if isinstance(event, events.AssistantContentDelta)).text in ("a", "ab")
        parent.cancel()
        assert child.result().status == "cancelled"


@pytest.mark.parametrize("role", ["kernel", "supervisor"])
def test_a_subagent_outlives_a_crash_and_is_not_started_twice(own_stage, model, role):
    gate = threading.Event()
    play(model, [researching("wait"), "Done."], [call("glob", pattern="*"), Reply("abcd", pieces=4, gate=gate)])
    process = own_stage.start("look into it")
    model.await_requests(3)
    pid = own_stage.pids()[role]
    os.kill(pid, signal.SIGKILL)
    eventually(lambda: own_stage.pids()[role] != pid)
    gate.set()
    assert own_stage.finish(process).stdout == "Done.\n"
    assert model.requests[-1].results == ["abcd"]
    assert sum(request.turn == 0 for request in model.requests) == 2


@pytest.mark.parametrize("first_lost", [1, 5], ids=["at-its-start", "later"])
def test_a_subagent_that_cannot_be_journaled_fails_its_parent(stage, model, first_lost):
    stage.run("say hi")
    path = Home(str(stage.home)).project_store(str(stage.project)) + "/journal.db"
    with contextlib.closing(sqlite3.connect(path)) as journal:
        journal.execute(f"""CREATE TRIGGER full BEFORE INSERT ON events WHEN new.session = 3 AND new.seq >= {first_lost}
            BEGIN SELECT raise(FAIL, 'the disk is full'); END""")
    play(model, [researching("look"), "Done."], [call("glob", pattern="*"), "Found it."])
    assert "the disk is full" in stage.run("look into it", expect=1).stderr
