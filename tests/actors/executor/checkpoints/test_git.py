"""Undo of what a task did to a real repository, while the user works in it too."""

import os
import shutil
import subprocess
import tempfile
import time

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from teatro_actors.executor.checkpoints import record
from teatro_actors.executor.checkpoints.authors import TASK
from teatro_core.runtime.errors import TeatroError
from tests.actors.executor.checkpoints.test_store import Place, needs_git
from tests.support.trees import fill, git, repository_state, state_of

pytestmark = needs_git

# With fixed dates, the same commit has the same id in two repositories.
VARIABLES = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "Test"), ("EMAIL", "test@example.invalid"), ("DATE", "1700000000 +0000"))
}


def shell(folder, line):
    variables = VARIABLES | {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    subprocess.run(["sh", "-c", line], cwd=folder, env=variables, capture_output=True)


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    return make_repository(tmp_path_factory.mktemp("template"))


def make_repository(folder):
    files = {f"{who}/{name}": f"{name}\n" for who in ("task", "user") for name in "abc"}
    fill(folder, files | {".gitignore": "*.env\n", "task.env": "old\n", "user.env": "old\n"})
    fill(folder, {"shared": "task\n1\n2\n3\n4\nuser\n"})
    shell(folder, "git init -q --template= -b main && git add . && git commit -m Start")
    for who in ("task", "user"):
        shell(folder, f"git branch {who}-old; git tag {who}-v0; echo kept >> {who}/a; git stash push -m {who}-first")
    return folder


def place_like(template, folder):
    place = Place(folder)
    shutil.copytree(template, place.project, dirs_exist_ok=True)
    return place


@pytest.fixture
def place(template, tmp_path):
    return place_like(template, tmp_path)


def everything(project):
    files = {path: state for path, state in state_of(project).items() if path.split("/")[0] != ".git"}
    return files, repository_state(project)


def task(place, line):
    with place.task():
        shell(place.project, line)


# Each side has its own files, branches, tags and stashes, and its own end of the file `shared`.
MOVES = [
    "echo {n} >> {who}/{file}",
    "rm -f {who}/{file}",
    "mkdir -p {who}/new{n} && echo {n} > {who}/new{n}/{file}",
    "mv {who}/{file} {who}/moved",
    "chmod +x {who}/{file}",
    "echo {n} > {who}.env",
    "perl -pi -e 's/^{who}.*/{who} {n}/' shared",
    "echo {n} >> {who}/{file}; git add -A {who}",
    "git rm -q --cached {who}/{file}",
    "git branch {who}-{n} {start}",
    "git branch -D {who}-old",
    "git branch -f {who}-old $(git commit-tree -m {n} -p {start} {start}^{{tree}})",
    "git tag -a -m {n} {who}-v{n} {start}",
    "git tag -d {who}-v0",
    "git stash store -m {who}-{n} $(git commit-tree -m {who}{n} -p {start} -p {staged} {start}^{{tree}})",
    "git stash drop $(git stash list | grep {who}- | tail -1 | cut -d: -f1 | grep . || echo none)",
    "git pack-refs --all; git status",
]
# Only one side moves the branch that is checked out, since commits on top of each other are a conflict.
HEAD_MOVES = [
    "echo {n} >> {who}/{file}; git add {who}; git commit -m {n} {who}",
    "git checkout -b {who}-work{n}",
    "git checkout --detach",
    "git reset --soft {start}",
]
STEPS = st.tuples(st.sampled_from(["task", "user"]), st.sampled_from(MOVES + HEAD_MOVES), st.sampled_from("abc"))


@settings(derandomize=True, max_examples=6, deadline=None, database=None, phases=[Phase.generate])
@given(st.lists(STEPS, min_size=8, max_size=14), st.sampled_from(["task", "user"]), st.booleans())
def test_after_undo_the_project_is_as_if_only_the_user_had_worked(template, steps, moves_head, is_watched):
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        if not is_watched:
            patch.setattr(record, "open_watch", lambda _: None)
        place = place_like(template, folder)
        alone = shutil.copytree(template, place.user / "alone")
        start, staged = git(alone, "rev-parse", "HEAD", "stash^2").decode().split()
        recorder = place.recorder()
        for number, (who, move, file) in enumerate([("task", "touch task/began", ""), *steps]):
            if move in HEAD_MOVES and who != moves_head:
                continue
            line = move.format(who=who, file=file, n=number, start=start, staged=staged)
            if who == "task":
                recorder.before_call((), None)
                shell(place.project, line)
                recorder.after_call((), TASK)
            else:
                shell(place.project, line)
                shell(alone, line)
        recorder.finish(None, time.time())
        together = everything(place.project)
        assert place.ask("undo").applied
        assert everything(place.project) == everything(alone)
        shell(place.project, "git -c gc.refs/stash.reflogExpire=never reflog expire --expire=now HEAD main; git prune")
        assert place.ask("redo").applied
        assert everything(place.project) == together
        assert not list(place.project.rglob("*.lock"))


GC = "git reflog expire --expire=now HEAD $(git for-each-ref --format='%(refname)' refs/heads); git gc --prune=now"


def test_commits_stashes_and_staged_work_outlive_gc(place):
    shell(place.project, "git switch -c work; echo w > w; git add w; git commit -m Work; git switch main")
    shell(place.project, "echo staged > user/b; git add user/b; echo later > user/b")
    shell(place.project, "git update-index --skip-worktree task/b")
    before = everything(place.project)
    task(place, "git update-index --no-skip-worktree task/b; git branch -D work; git stash clear; git reset --hard")
    task(place, "git branch work/new; echo t > t; git add t; git commit -m Task")
    after = everything(place.project)
    for action, state in (("undo", before), ("redo", after)):
        shell(place.project, GC)
        assert place.ask(action).applied and place.ask(action).applied
        assert everything(place.project) == state
        git(place.project, "fsck", "--connectivity-only")


def test_a_branch_whose_commits_the_same_command_pruned_is_named(place):
    shell(place.project, "git branch work $(git commit-tree -m Work HEAD^{tree})")
    task(place, f"git branch -D work user-old; {GC}")
    assert "may not be able to bring back" in place.warnings[0]
    assert place.left() == {"branch work": ("keep", "not covered: git has deleted its objects")}
    git(place.project, "rev-parse", "user-old")


@pytest.mark.parametrize("command", ["merge", "rebase"])
def test_an_unfinished_operation_goes_and_comes_back(place, command):
    shell(place.project, "git switch -c other; echo 1 > shared; git commit -am One; git switch main")
    shell(place.project, "echo 2 > shared; git commit -am Two")
    before = everything(place.project), git(place.project, "status")
    task(place, f"git {command} other")
    after = everything(place.project), git(place.project, "status")
    for action, state in (("undo", before), ("redo", after)):
        assert place.ask(action).applied
        assert (everything(place.project), git(place.project, "status")) == state
    git(place.project, command, "--abort")


def test_the_users_commit_on_top_of_the_tasks_is_a_conflict_and_is_never_lost(place):
    task(place, "git switch -c work; echo t > t; git add t; git commit -m Task")
    shell(place.project, "echo u > u; git add u; git commit -m User")
    mine = everything(place.project)
    assert place.left() == {
        "branch work": ("conflict", "changed since"),
        "HEAD": ("conflict", "its branch stays as it is"),
    }
    assert everything(place.project) == mine
    place.ask("undo", on_conflict="overwrite")
    shell(place.project, GC)
    place.ask("redo")
    assert everything(place.project) == mine


def test_a_branch_that_the_user_has_switched_to_is_not_deleted(place):
    task(place, "git branch work")
    shell(place.project, "git switch work")
    assert place.left(on_conflict="overwrite") == {"branch work": ("conflict", "checked out now")}


def test_head_does_not_go_back_to_a_branch_that_the_user_has_deleted(place):
    task(place, "git switch user-old")
    shell(place.project, "git branch -D main")
    assert place.left() == {"HEAD": ("conflict", "its branch is gone")}


def test_a_first_commit_is_undone(tmp_path):
    place = Place(tmp_path)
    shell(place.project, "git init -b main; echo a > a")
    task(place, "git add a; git commit -m First")
    assert place.ask("undo").applied
    assert git(place.project, "status", "--short", "--branch") == b"## No commits yet on main\n?? a\n"


def test_a_linked_worktree_is_covered_and_the_others_branches_are_left(place):
    main = place.project
    shell(main, "git worktree add -b linked ../linked; mkdir .git/info; echo out/ > .git/info/exclude")
    place.project = place.user / "linked"
    shell(place.project, "mkdir -p out/deep; echo old > out/deep/kept; git add -f out")
    before = everything(place.project)[0]
    with place.task():
        shell(place.project, "echo task > out/deep/kept; git commit -am Task")
        shell(main, "git commit --allow-empty -m User")
    assert place.left() == {}
    assert everything(place.project)[0] == before
    assert git(place.project, "status", "--short") == b"A  out/deep/kept\n"
    assert [git(main, "log", "-1", "--format=%s", name) for name in ("main", "linked")] == [b"User\n", b"Start\n"]


def test_no_program_of_the_repository_runs_and_a_lock_stops_undo_first(place):
    before = everything(place.project)
    task(place, "echo t > task/a; git commit -am Task; git stash drop; git switch -c work")
    settings = (place.project / ".git/config").read_text()
    hooks = ("reference-transaction", "post-index-change", "post-checkout", "pre-auto-gc")
    fill(place.project / ".git", {f"hooks/{name}": f"#!/bin/sh\ntouch {place.user}/ran\n" for name in hooks})
    fill(place.project / ".git", {"info/attributes": "* filter=x\n", "index.lock": ""})
    shell(place.project, "chmod +x .git/hooks/*")
    for key in ("core.fsmonitor", "filter.x.clean", "filter.x.smudge"):
        git(place.project, "config", key, f"touch {place.user}/ran")
    with pytest.raises(TeatroError, match=r"Nothing was changed.*index\.lock"):
        place.ask("undo")
    (place.project / ".git/index.lock").unlink()
    assert place.ask("undo").applied
    assert not (place.user / "ran").exists()
    shutil.rmtree(place.project / ".git/hooks")
    fill(place.project, {".git/config": settings})
    assert everything(place.project) == before


def test_redo_passes_over_what_undo_kept(tmp_path):
    place = Place(tmp_path)
    make_repository(place.project)
    with place.task():
        fill(place.project, {"one": "task", "two": "task"})
        git(place.project, "add", ".")
        git(place.project, "commit", "-m", "Task")
    fill(place.project, {"one": "user"})
    git(place.project, "commit", "-am", "User")
    together = everything(place.project)
    assert place.ask("undo", on_conflict="keep").applied
    assert not (place.project / "two").exists()
    assert place.ask("redo").applied
    assert everything(place.project) == together
    assert not place.ask("undo").applied
