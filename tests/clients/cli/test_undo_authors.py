"""Undo takes back the task's changes and leaves the user's, and what it cannot do is said."""

import mmap
import os
import random
import shutil
import sys

import pytest

from tests.actors.executor.checkpoints.git_commands import (
    HEAD_MOVES,
    MOVES,
    VARIABLES,
    everything,
    make_repository,
    shell,
)
from tests.clients.cli.tasks import work
from tests.support.mcp_setup import program, set_servers
from tests.support.model import bash, call
from tests.support.stage import eventually
from tests.support.trees import fill, git, repository_state, state_of

needs_git = pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")
COMMIT = "git -c user.name=Task -c user.email=task@example.invalid commit -q"


def thinking(action, move):
    """The user acts while the model thinks about its next move."""
    return lambda _: (action(), move)[1]


def contents(project):
    states = state_of(project, but=[".git"])
    return {path: state[1] for path, state in states.items() if state[1] is not None and ".git" not in path}


def remarks(restoration):
    return {each["path"]: (each["action"], each["reason"]) for each in restoration["paths"] if each["reason"]}


@needs_git
def test_what_the_user_did_between_calls_and_just_after_stays(stage):
    project = stage.project
    fill(project, {"a": "old", "b": "old", "gone": "old", "both": "1\n2\n3\n4\n5\n6\n7\n", "tool": "1\n2\n3\n4\n"})

    def edit():
        fill(project, {"b": "user", "new/mine": "user", "both": "one\n2\n3\nuser\n5\n6\n7\n"})
        fill(project, {"tool": "one\n2\n3\nuser\n"})
        (project / "gone").unlink()

    work(
        stage,
        bash("echo task > a; perl -pi -e s/1/one/ both"),
        call("edit_file", path="tool", edits=[{"find": "1", "replace": "one"}]),
        call("bash", command="", job=9),  # a call that fails has ended too
        thinking(edit, bash("perl -pi -e s/7/seven/ both; echo task > new/theirs")),
        thinking(lambda: fill(project, {"last": "user"}), "Done."),
    )
    fill(project, {"after": "user"})
    stage.run("undo")
    assert contents(project) == {
        **dict.fromkeys(["b", "new/mine", "last", "after"], b"user"),
        "a": b"old",
        "both": b"1\n2\n3\nuser\n5\n6\n7\n",
        "tool": b"1\n2\n3\nuser\n",
    }


def test_an_edit_to_the_same_line_and_what_a_job_may_have_written_are_shown_first(stage):
    project = stage.project
    fill(project, {"a": "old\n"})
    run = work(
        stage,
        bash("echo task > a"),
        thinking(lambda: fill(project, {"a": "user\n"}), call("bash", command="cat > input", background=True)),
        thinking(lambda: fill(project, {"b": "user"}), "Done."),
    )
    assert "A background job is running" in run.stderr
    assert remarks(stage.json("undo", expect=1)) == {
        "a": ("conflict", "changed since"),
        "b": ("conflict", "changed between two calls, by you or by a background job"),
    }
    stage.run("undo", "--keep")
    assert contents(project) == {"a": b"user\n", "b": b"user"}


@needs_git
def test_an_edit_during_a_long_command_is_never_taken_unasked(stage):
    project = stage.project
    fill(project, {"both": "1\n2\n3\n4\n"})
    tests = "mkdir .pytest_cache; touch .pytest_cache/x .coverage; sleep 2; until test -s mine; do sleep 0.01; done"
    stage.model.play(bash("perl -pi -e s/1/task/ both"), bash(tests), "Done.")
    process = stage.start("--yolo", "Run the tests")
    eventually((project / ".coverage").exists)
    fill(project, {"both": "task\n2\n3\nuser\n", "mine": "user"})
    stage.finish(process)
    doubt = ("conflict", "changed during a long call, by it or by you")
    assert remarks(stage.json("undo", expect=1)) == {"both": doubt, "mine": doubt}
    stage.run("undo", "--keep")
    assert contents(project) == {"both": b"1\n2\n3\nuser\n", "mine": b"user"}
    stage.run("redo")
    stage.run("undo", "--force")
    assert "mine" not in contents(project)
    stage.run("redo")
    assert remarks(stage.json("undo", expect=1))["mine"] == doubt


def test_what_an_mcp_tool_wrote_is_the_tasks(stage):
    set_servers(stage, box=program())
    fill(stage.project, {"calls.log": "old\n"})
    before = contents(stage.project)
    work(stage, call("box__echo"), thinking(lambda: fill(stage.project, {"mine": "user"}), call("box__pid")))
    assert (stage.project / "calls.log").read_text().count("\n") == 3
    stage.run("undo")
    assert contents(stage.project) == before | {"mine": b"user"}


def test_what_an_automatic_check_builds_is_no_cause_for_a_warning(stage):
    fill(stage.project, {".gitignore": "dist/", "Makefile": "test:\n\t@mkdir -p dist; touch dist/a.o\n"})
    run = work(stage, call("write_file", path="a.c", content="int a;\n"))
    assert (stage.project / "dist").exists()
    assert "Undo cannot" not in run.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere every file is compared at each call")
@pytest.mark.parametrize("line", ["echo task | tee -a linked_too mapped", "sed -i '$atask' linked_too mapped"])
def test_writes_through_a_hard_link_or_a_memory_map_are_never_taken_unasked(stage, tmp_path, line):
    project = stage.project
    fill(project, dict.fromkeys(["linked", "linked_too", "mapped"], "old\n"))
    with open(project / "mapped", "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:

        def edit():
            memory[:3] = b"new"
            for name in ("linked", "linked_too"):
                os.link(project / name, tmp_path / name)
                (tmp_path / name).write_text("new\n")
                (tmp_path / name).unlink()

        work(stage, bash("touch a"), thinking(edit, bash(line)), thinking(memory.close, bash("touch b")))
    stage.run("undo", "--keep")
    assert contents(project) == {"linked": b"new\n", "linked_too": b"new\n", "mapped": b"new\ntask\n"}


@needs_git
def test_ignored_and_large_files_come_back_and_the_rest_is_named_at_once(stage, tmp_path):
    project = stage.project
    fill(tmp_path, {"excludes": "target/\n"})
    fill(project, {".gitignore": "*.local\n*.db\ndata/\ndist/\nnode_modules/\n", "big": os.urandom(11_000_000)})
    fill(project, dict.fromkeys(["a.local", "app.db", "data/deep/c", *(f"dist/{n:04}" for n in range(2001))], "old"))
    git(project, "init")
    git(project, "config", "core.excludesFile", str(tmp_path / "excludes"))
    git(project, "add", "-f", "dist")
    stage.run("safety", "allow", "write_file", str(tmp_path / "outside"))
    before = contents(project)
    fill(project, {"node_modules/x/index.js": "old", "target/app": "old"})
    line = "echo task | tee a.local dist/2000 target/app; rm -r big app.db data node_modules; mkfifo pipe"
    outside = call("write_file", path=str(tmp_path / "outside"), content="x")
    run = work(stage, bash(line), outside)
    assert "change to node_modules/ (ignored), pipe (neither a file nor a link), target/ (ignored)." in run.stderr
    assert "outside, which is outside the project" in run.stderr
    assert "does not get its old times" in stage.run("undo").stdout
    assert contents(project) == before | {"target/app": b"task\n"}


@needs_git
def test_the_tasks_commits_branches_stashes_and_index_go_and_the_users_stay(stage, tmp_path):
    project = stage.project
    fill(project, {"a": "old", "b": "old"})
    git(tmp_path, "init", "--bare", "remote")
    for words in ("init -b main", "add .", "commit -m Start", "branch old", f"remote add origin {tmp_path}/remote"):
        git(project, *words.split())
    fill(project, {"a": "stashed"})
    git(project, "stash")
    head, _, stashes, index = repository_state(project)

    def act():
        git(project, "tag", "mine", "main")
        git(project, "push", "origin", "work")

    work(
        stage,
        bash(f"git switch -qc work; echo task > a; {COMMIT} -am Task; git tag v1; git branch -D old"),
        thinking(act, bash("git stash drop; echo task > b; git add b")),
    )
    after = repository_state(project)
    preview = stage.run("undo", "--preview").stdout
    for line in ("delete    branch work (already pushed", "restore   HEAD", "stashes", "restore   index entry b"):
        assert line in preview
    stage.run("undo")
    assert (
        git(project, "for-each-ref", "--format=%(refname:short)").split() == b"main old origin/work stash mine".split()
    )
    assert (head, stashes, index) == tuple(repository_state(project)[part] for part in (0, 2, 3))
    assert git(project, "status", "--short") == b""
    stage.run("redo")
    assert repository_state(project) == after


@needs_git
@pytest.mark.parametrize("seed", range(2))
def test_after_any_interleaving_the_project_is_as_if_only_the_user_had_worked(stage, tmp_path, seed):
    chance, project = random.Random(seed), make_repository(stage.project)
    alone = shutil.copytree(project, tmp_path / "alone")
    start, staged = git(project, "rev-parse", "HEAD", "stash^2").decode().split()
    stage.env |= VARIABLES

    def line(who, number):
        moves = MOVES + HEAD_MOVES if who == ("task", "user")[seed % 2] else MOVES
        return chance.choice(moves).format(who=who, file=chance.choice("abc"), n=number, start=start, staged=staged)

    def turn(number):
        mine = line("user", number)
        return thinking(lambda: (shell(project, mine), shell(alone, mine)), bash(line("task", number)))

    work(stage, bash("touch task/began"), *map(turn, range(12)))
    together = everything(project)
    for command, state in (("undo", everything(alone)), ("redo", together)):
        stage.run(command)
        assert everything(project) == state
