import json
import re
import signal
import threading

import pytest

import teatro
from tests.clients.services.test_merging import assert_nothing_left, start_project
from tests.support.fleet import Fleet
from tests.support.model import Reply, bash
from tests.support.repository import git, write
from tests.support.terminal import Tmux

# The goal is to make the check pass, which fails for want of `z`.
MOVES = {
    "idle": "echo note > README.md",
    "long": "printf 'z\\nmore\\nand more\\n' >> defines",
    "short": "printf 'z\\nw\\n' >> defines",
    "none": "true",
    "deletes": "rm tests/z.sh",
    "bends": "perl -pi -e 's/x z/x y/' tests/z.sh",
}


@pytest.fixture
def project(stage, model):
    return failing_project(stage, model)


def failing_project(stage, model):
    project = start_project(stage)
    write(project, {"uses": "x\nz\n"})  # It is uncommitted, and the attempts must see it.
    model.play(lambda request: bash(MOVES[request["model"]]), lambda request: f"{request['model']} is done.")
    return project


def test_the_smallest_passing_attempt_is_applied_and_the_others_leave_nothing(stage, model, project):
    result = stage.json("--attempts", 4, "-m", "idle,long,short,none", "--yolo", "fix it")
    ranking = [(each["model"], each["passed"], each["added"]) for each in result["attempts"]]
    assert ranking == [("short", True, 2), ("long", True, 3), ("idle", False, 1), ("none", False, 0)]
    assert (result["final"], result["merge"]["files"]) == ("short is done.", ["defines"])
    assert result["usage"]["completionTokens"] == 10 * len(model.requests) == 80
    assert git(project, "status", "--short") == " M defines\n M uses"
    assert (project / "defines").read_text() == "x\ny\nz\nw\n"
    assert_nothing_left(project)


def test_an_attempt_that_gets_round_the_failing_test_does_not_win(stage, model, project):
    test = "grep -qx z defines\n"
    write(project, {"tests/z.sh": test, "check.sh": "for x in $(find tests -name '*.sh'); do sh $x || exit; done\n"})
    ended = stage.run("--attempts", 2, "-m", "deletes,idle", "--yolo", "fix it", expect=1)
    assert "nothing was applied" in ended.stderr and "removes or switches off tests in tests/z.sh." in ended.stderr

    result = stage.json("--attempts", 3, "-m", "deletes,bends,long", "--yolo", "fix it")
    ranking = [(x["model"], x["passed"], x["editedTests"], x["weakenedTests"]) for x in result["attempts"]]
    assert ranking == [
        ("long", True, [], []),
        ("bends", True, ["tests/z.sh"], []),
        ("deletes", False, [], ["tests/z.sh"]),
    ]
    assert "removes or switches off tests" in result["merge"]["message"]
    assert (project / "tests/z.sh").read_text() == test and (project / "defines").read_text().endswith("and more\n")


def test_if_none_passes_nothing_is_applied_and_the_work_waits(stage, model, project):
    ended = stage.run("--attempts", 2, "-m", "idle,none", "--yolo", "fix it", expect=1)
    assert ended.stdout == "" and "does not pass `make test`" in ended.stderr
    assert git(project, "status", "--short") == " M uses"
    assert len(git(project, "worktree", "list").splitlines()) == 2
    with stage.client() as client:
        for wrong in ({"attempts": 0}, {"attempts": 1, "model": "a,b"}, {"attempts": 2, "mode": "ask"}):
            with pytest.raises(teatro.UsageError):
                client.run("fix it", **wrong)
        client.discard(client.attempts(1)[0].id)
    assert_nothing_left(project)


def test_an_interrupt_cancels_them_all_and_names_the_work_that_is_kept(stage, model, project):
    never = threading.Event()
    model.play(lambda request: bash(MOVES[request["model"]]), Reply("Not yet.", gate=never))
    running = stage.start("--attempts", 2, "-m", "short,none", "--yolo", "fix it")
    model.await_requests(4)
    running.send_signal(signal.SIGINT)
    ended = stage.finish(running, expect=130)
    never.set()
    assert re.search(r"Kept for .*: \S+-1\.\n$", ended.stderr), ended.stderr
    assert git(project, "status", "--short") == " M uses" and len(git(project, "worktree", "list").splitlines()) == 2


def test_one_budget_covers_all_attempts_even_one_that_has_ended(stage, model, project):
    others_may_go_on = threading.Event()
    again = Reply(calls=[("bash", {"command": "echo more >> a.txt"})], gate=others_may_go_on)
    model.play(lambda request: "Nothing to do." if request["model"] == "quick" else again)
    with stage.client() as client:
        one = client.run("go", model="quick").usage.total_tokens
        quick, slow = client.start_attempts("go", 2, model="quick,slow", yolo=True, budget=str(one * 3 // 2))
        assert quick.result().status == "done"
        quick.leave()
        others_may_go_on.set()
        result = slow.result()
    assert (result.status, result.iteration_count) == ("stopped", 1), "alone, it could afford a second request"


def test_a_person_approves_reads_a_diff_and_chooses(stage, model, project):
    stage.env["TEATRO_APPROVALS"] = "ask"
    with Tmux(stage) as tmux:
        terminal = tmux.open("teatro --attempts 2 -m long,short --allow 'bash make' 'fix it'; echo ended $?", 160)
        for times in (1, 2):
            terminal.await_that(lambda text, times=times: text.count(" asks:") == times and text.endswith((":", "?")))
            terminal.send("y")
        terminal.await_text("Merge which number (Enter for 2)?")
        terminal.send("d 1")
        terminal.await_text("and more", times=3)
        terminal.await_text("Merge which number", times=2)
        terminal.send("1")
        terminal.await_text("ended 0")
    assert (project / "defines").read_text().endswith("and more\n")
    assert_nothing_left(project)


def test_attempts_run_on_workers(own_stage, model, tmp_path):
    project, fleet = failing_project(own_stage, model), Fleet(own_stage, tmp_path / "fleet")
    try:
        fleet.add("--label", "pool")
        ended = own_stage.run("--attempts", 2, "-m", "long,short", "--on", "pool", "--yolo", "--json", "fix it")
    finally:
        fleet.dismiss(fleet.processes)
    assert ended.stderr.count("Tools run in") == 2 and json.loads(ended.stdout)["final"] == "short is done."
    assert (project / "defines").read_text() == "x\ny\nz\nw\n"
    assert_nothing_left(project)
