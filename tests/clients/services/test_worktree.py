import asyncio
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import teatro
from teatro.services.worktree import reserve
from teatro_core.runtime.errors import TeatroError, UsageError
from teatro_core.runtime.home import Home
from tests.support.fleet import Fleet
from tests.support.model import bash, call
from tests.support.repository import git, plant_programs, start_repository, write
from tests.support.terminal import Tmux

ABANDONING = """
import sys, teatro
from teatro.services import hidden_tools, worktree
from teatro_core.messages.worktrees import OPEN_TOOL, OpenRequest

with teatro.Client() as client:
    for goal in sys.argv[1:]:
        there = client.operations.in_worktree(worktree.reserve(client.operations, goal, with_changes=True))
        client.complete(hidden_tools.ask_executor(there, OPEN_TOOL, OpenRequest()))
"""


@pytest.fixture
def project(stage):
    return start_repository(stage, {"a.txt": "one\n", "hush": "private words\n", ".gitignore": "*.log\n__pycache__\n"})


def run_in_worktree(stage, **arguments):
    told = []
    with teatro.Client(stage.project, stage.env, told.append) as client:
        result = client.run("go", worktree=True, **arguments)
    folder = re.search("Working in (.*), on the branch", told[0])[1]
    assert result.status == "done"
    assert (result.worktree.folder if result.worktree else None) == (folder if os.path.exists(folder) else None)
    return Path(folder), told[-1]


def test_a_worktree_with_nothing_in_it_is_removed_with_its_branch(stage, model, project):
    marker = plant_programs(project)
    model.play(bash("mkdir __pycache__ && touch __pycache__/x && pwd"), "Done.")
    folder, _ = run_in_worktree(stage, yolo=True)
    assert model.requests[-1].results == [f"{folder}\n"]
    assert not folder.exists() and not marker.exists()
    assert os.listdir(project / ".git/refs/heads") == ["main"]


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("echo x > new.txt", "uncommitted changes"),
        ("echo x > results.log", "ignored files"),
        ("echo x > a.txt && git commit -qam Work", "commits"),
        ("git switch -qd && git commit -qm Work --allow-empty && git switch -q -", "commits"),
    ],
)
def test_a_worktree_that_holds_work_is_kept_and_named(stage, model, project, command, reason):
    model.play(bash(command), "Done.")
    folder, farewell = run_in_worktree(stage, yolo=True)
    assert folder.exists() and str(folder) in farewell and f"it has {reason}" in farewell
    assert git(project, "status", "--short", "--ignored") == ""


def test_uncommitted_settings_and_trust_hold_in_the_worktree(stage, model, project):
    rules = {"safety": {"toolRules": {"bash": {"allow": ["grep", "mkdir"]}}}}
    write(project, {".teatro/policy.json": '{"secretPaths": ["hush"]}', ".teatro/config.json": json.dumps(rules)})
    model.play(call("read_file", path="hush"), bash("mkdir made; grep -r words ."), "Done.")
    run_in_worktree(stage, trust=True)
    refused, searched = model.requests[-1].results
    assert "blocked path" in refused and "private words" not in searched and "approval" not in searched


def test_one_client_works_in_several_worktrees_at_once(stage, model, project):
    model.play(call("write_file", path="new.txt", content="new\n"), "Done.")

    async def attempt(client, approves):
        session = await client.start("go", worktree=True)
        async for event in session:
            if isinstance(event, teatro.events.DecisionRequired):
                await (session.approve(event) if approves else session.deny(event, "no"))
        assert await session.result() == await session.result()
        return (await session.result()).worktree

    async def both():
        async with teatro.AsyncClient(stage.project, stage.env) as client:
            return await asyncio.gather(attempt(client, True), attempt(client, False))

    kept, removed = asyncio.run(both())
    assert not removed and Path(kept.folder, "new.txt").exists() and not (project / "new.txt").exists()
    assert git(project, "branch", "--format=%(refname:short)").split() == ["main", kept.branch]


def test_an_enclosing_repository_is_left_alone(stage, project):
    stage.project = project / "inner"
    stage.project.mkdir()
    with pytest.raises(UsageError, match="only encloses"):
        run_in_worktree(stage)
    assert not (project / ".git/worktrees").exists()


def test_the_chat_shows_reviews_and_isolates_changes(stage, model, project):
    write(project, {"a.txt": "uno\n"})
    model.play('{"findings": [{"file": "a.txt", "line": 1, "severity": "low", "title": "Spanish"}]}')
    with Tmux(stage) as tmux:
        terminal = tmux.open("teatro", columns=400)
        terminal.await_text("scripted")
        for line, answer in [
            ("/changes", "M a.txt"),
            ("/diff", "+ uno"),
            ("/security-review", "a.txt:1: low: Spanish"),
            ("/worktree on", "Working in"),
            ("/changes", "No changes."),
            ("/worktree off", "so it is removed"),
        ]:
            terminal.send(line)
            terminal.await_text(answer)
        terminal.send("/worktree on")
        terminal.await_text("Working in", times=2)
        terminal.send("/changes")
        terminal.await_text("No changes.", times=2)
        model.play(bash("git branch --show-current"), "Looked.")
        terminal.send("Look at the parser")
        terminal.await_text("Looked.")
        assert model.requests[-1].results == ["teatro/look-at-parser\n"]
        terminal.send("/exit")
        terminal.await_text("so it is removed", times=2)
    assert len(git(project, "worktree", "list").splitlines()) == 1
    assert git(project, "branch", "--format=%(refname:short)") == "main"


def test_the_list_of_tasks_clears_what_a_killed_client_or_removal_left_but_no_work(stage, model, project):
    write(project, {"a.txt": "uncommitted\n", "new.txt": "untracked\n"})
    goals = ("empty", "edited", "half", "by-hand")
    subprocess.run([sys.executable, "-c", ABANDONING, *goals], cwd=project, env=stage.env, check=True)
    parent = next(project.parent.glob("data/teatro/worktrees/*/empty")).parent
    write(parent, {"edited/a.txt": "mine\n"})
    for name in ("half", "by-hand"):
        git(parent / name, "commit", "-qam", "Work")
    (parent / "half").rename(parent / "half.private/closing")
    git(project, "worktree", "remove", "--force", str(parent / "by-hand"))
    with stage.client() as client:
        reserve(client.operations, "about to start")
        listing = stage.run("tasks", "--json")
    assert listing.stderr.count("has no session") == 1 and str(parent / "edited") in listing.stderr
    assert sorted(path.name for path in parent.iterdir() if not path.suffix) == ["about-to-start", "edited"]
    branches = git(project, "branch", "--format=%(refname:short)").split()
    assert branches == ["main", "teatro/by-hand", "teatro/edited"] and not (parent / "half.private").exists()


def test_a_worktree_that_cannot_be_recorded_or_whose_removal_is_killed_leaves_nothing(stage, project, tmp_path):
    store = Path(Home(str(stage.home)).project_store(str(project)))
    write(store, {"worktrees": "This file is in the way of the records, as a full disk would be."})
    with stage.client() as client, pytest.raises(TeatroError, match="Cannot make a worktree"):
        reserve(client.operations, "unrecorded")
    assert not list(project.parent.glob("data/teatro/worktrees/*/*"))
    (store / "worktrees").unlink()

    subprocess.run([sys.executable, "-c", ABANDONING, "empty"], cwd=project, env=stage.env, check=True)
    dying = f'#!/bin/sh\ncase "$*" in *"branch --delete"*) kill -9 $$;; esac\nexec {shutil.which("git")} "$@"\n'
    write(tmp_path, {"dying/git": dying})
    (tmp_path / "dying/git").chmod(0o755)
    path = stage.env["PATH"]
    stage.env["PATH"] = f"{tmp_path}/dying:{path}"
    assert "git branch was killed" in stage.run("tasks").stderr
    stage.env["PATH"] = path
    stage.run("tasks")
    assert git(project, "branch", "--format=%(refname:short)") == "main"
    assert not list(project.parent.glob("data/teatro/worktrees/[!.]*/*"))


def test_a_task_in_a_worktree_runs_on_a_worker_and_is_merged(own_stage, model, tmp_path):
    files = {"a.txt": "one\n", "hush": "private words\n", ".teatro/policy.json": '{"secretPaths": ["hush"]}'}
    project, fleet = start_repository(own_stage, files), Fleet(own_stage, tmp_path / "fleet")
    write(project, {"a.txt": "uncommitted\n"})
    model.play(bash("cat a.txt; ls; echo new > b.txt"), "Done.")
    try:
        fleet.add("--label", "pool")
        ended = own_stage.run("--worktree", "--on", "pool", "--yolo", "--json", "add b")
        kept = Path(json.loads(ended.stdout)["worktree"]["folder"])
        assert "Tools run in" in ended.stderr and model.requests[-1].results == ["one\na.txt\n"]
        assert (kept / "b.txt").exists() and not (project / "b.txt").exists()
        own_stage.run("tasks", "merge", "1")
    finally:
        fleet.dismiss(fleet.processes)
    assert git(project, "status", "--short") == " M a.txt\n?? b.txt" and not kept.exists()


def test_its_session_belongs_to_the_project_and_goes_on_in_the_worktree(stage, model, project):
    def where(*arguments, cwd=None):
        model.play(bash("pwd"), "Done.")
        result = stage.json("--yolo", *arguments, cwd=cwd)
        return result["sessionId"], Path(model.requests[-1].results[-1].strip())

    assert where("look around") == (1, project)
    number, folder = where("-w", "Try the new parser")
    assert (number, folder.name) == (2, "try-new-parser") and not folder.exists()
    assert where("-w", "Try the new parser") == (3, folder.with_name("try-new-parser-2"))

    model.play(bash("echo x > new.txt"), "Done.")
    kept = stage.json("--yolo", "--resume", "2", "now write")["worktree"]
    assert kept == {"folder": str(folder), "branch": "teatro/try-new-parser"} and (folder / "new.txt").exists()
    assert where("--continue", "again") == (2, folder)
    assert where("--resume", "1", "again") == (1, project)
    assert where("--continue", "again", cwd=folder) == (2, folder)
    states = {row["id"]: (row["worktree"] or {}).get("state") for row in stage.json("sessions", "list")}
    assert states == {1: None, 2: "open", 3: "removed"}
    assert [row["branch"] for row in stage.json("tasks") if row["project"] == str(project)] == [kept["branch"]]
    stage.run("undo", cwd=folder)
    assert not (folder / "new.txt").exists() and not (project / "new.txt").exists()


def test_the_first_request_leaves_before_the_setup_ends_and_calls_wait_for_it(stage, model, project, tmp_path):
    os.mkfifo(asked := tmp_path / "asked")
    settings = {"worktree": {"setup": f"cat {asked} > made.log; echo no luck; exit 3"}}
    write(project, {"AGENTS.md": "Uncommitted advice.\n", ".teatro/config.json": json.dumps(settings)})

    def first(_):
        asked.write_text("after the request\n")
        return call("read_file", path="made.log")

    model.play(first, "Done.")
    folder, farewell = run_in_worktree(stage, yolo=True, trust=True, sandbox="off")
    (result,) = model.requests[-1].results
    assert "after the request" in result and "failed with exit code 3" in result and "no luck" in result
    assert "Uncommitted advice." in str(model.requests[0]) and "so it is removed" in farewell and not folder.exists()


def test_a_task_that_cannot_start_leaves_nothing(stage, project):
    with pytest.raises(UsageError):
        run_in_worktree(stage, mode="nonsense")
    assert not list(project.parent.glob("data/teatro/worktrees/*/*")) and not (project / ".git/worktrees").exists()


def test_a_worktree_is_finished_after_the_executor_is_killed_while_it_is_made(stage, model, project, tmp_path):
    os.mkfifo(running := tmp_path / "running")
    setup = f"test -e tried.log || {{ touch tried.log; echo > {running}; sleep 600; }}; echo whole > made.log"
    write(project, {".teatro/config.json": json.dumps({"worktree": {"setup": setup}})})

    def first(_):
        running.read_text()
        os.kill(stage.pids()["executor"], signal.SIGKILL)
        return call("read_file", path="made.log")

    model.play(first, "Done.")
    run_in_worktree(stage, yolo=True, trust=True, sandbox="off")
    assert "whole" in model.requests[-1].results[0]
