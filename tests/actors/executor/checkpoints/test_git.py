"""Undo of what a task did to a real repository, while the user works in it too."""

import shutil
import tempfile
import time

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from teatro_actors.executor.checkpoints import record
from teatro_actors.executor.checkpoints.authors import TASK
from teatro_core.runtime.errors import TeatroError
from tests.actors.executor.checkpoints.git_commands import HEAD_MOVES, MOVES, everything, make_repository, shell
from tests.actors.executor.checkpoints.project import CheckpointedProject, needs_git
from tests.support.trees import fill, git

pytestmark = needs_git


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    return make_repository(tmp_path_factory.mktemp("template"))


def copy_of(template, folder):
    work = CheckpointedProject(folder)
    shutil.copytree(template, work.project, dirs_exist_ok=True)
    return work


@pytest.fixture
def work(template, tmp_path):
    return copy_of(template, tmp_path)


def task(work, line):
    with work.task():
        shell(work.project, line)


STEPS = st.tuples(st.sampled_from(["task", "user"]), st.sampled_from(MOVES + HEAD_MOVES), st.sampled_from("abc"))


@settings(derandomize=True, max_examples=6, deadline=None, database=None, phases=[Phase.generate])
@given(st.lists(STEPS, min_size=8, max_size=14), st.sampled_from(["task", "user"]), st.booleans())
def test_after_undo_the_project_is_as_if_only_the_user_had_worked(template, steps, moves_head, is_watched):
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        if not is_watched:
            patch.setattr(record, "open_watch", lambda _: None)
        work = copy_of(template, folder)
        alone = shutil.copytree(template, work.user / "alone")
        start, staged = git(alone, "rev-parse", "HEAD", "stash^2").decode().split()
        recorder = work.recorder()
        for number, (who, move, file) in enumerate([("task", "touch task/began", ""), *steps]):
            if move in HEAD_MOVES and who != moves_head:
                continue
            line = move.format(who=who, file=file, n=number, start=start, staged=staged)
            if who == "task":
                recorder.before_call((), None)
                shell(work.project, line)
                recorder.after_call((), TASK)
            else:
                shell(work.project, line)
                shell(alone, line)
        recorder.finish(None, time.time())
        together = everything(work.project)
        assert work.ask("undo").applied
        assert everything(work.project) == everything(alone)
        shell(work.project, "git -c gc.refs/stash.reflogExpire=never reflog expire --expire=now HEAD main; git prune")
        assert work.ask("redo").applied
        assert everything(work.project) == together
        assert not list(work.project.rglob("*.lock"))


GC = "git reflog expire --expire=now HEAD $(git for-each-ref --format='%(refname)' refs/heads); git gc --prune=now"


def test_commits_stashes_and_staged_work_outlive_gc(work):
    shell(work.project, "git switch -c work; echo w > w; git add w; git commit -m Work; git switch main")
    shell(work.project, "echo staged > user/b; git add user/b; echo later > user/b")
    shell(work.project, "git update-index --skip-worktree task/b")
    before = everything(work.project)
    task(work, "git update-index --no-skip-worktree task/b; git branch -D work; git stash clear; git reset --hard")
    task(work, "git branch work/new; echo t > t; git add t; git commit -m Task")
    after = everything(work.project)
    for action, state in (("undo", before), ("redo", after)):
        shell(work.project, GC)
        assert work.ask(action).applied and work.ask(action).applied
        assert everything(work.project) == state
        git(work.project, "fsck", "--connectivity-only")


@pytest.mark.parametrize("version", [3, 4])
def test_a_file_that_was_to_be_added_comes_back_unstaged(work, version):
    shell(work.project, "touch empty z; echo new | tee 'n*' kept nb; chmod +x kept; git add empty z")
    shell(work.project, f"git add -N ':(literal)n*' kept; git update-index --index-version {version}")
    before = git(work.project, "status", "--porcelain=v2")
    task(work, "rm 'n*'; git add -A")
    assert work.ask("undo").applied and git(work.project, "status", "--porcelain=v2") == before


def test_a_branch_whose_commits_the_same_command_pruned_is_named(work):
    shell(work.project, "git branch work $(git commit-tree -m Work HEAD^{tree})")
    task(work, f"git branch -D work user-old; {GC}")
    assert "may not be able to bring back" in work.warnings[0]
    assert work.left() == {"branch work": ("keep", "not covered: git has deleted its objects")}
    git(work.project, "rev-parse", "user-old")


@pytest.mark.parametrize("command", ["merge", "rebase"])
def test_an_unfinished_operation_goes_and_comes_back(work, command):
    shell(work.project, "git switch -c other; echo 1 > shared; git commit -am One; git switch main")
    shell(work.project, "echo 2 > shared; git commit -am Two")
    before = everything(work.project), git(work.project, "status")
    task(work, f"git {command} other")
    after = everything(work.project), git(work.project, "status")
    for action, state in (("undo", before), ("redo", after)):
        assert work.ask(action).applied
        assert (everything(work.project), git(work.project, "status")) == state
    git(work.project, command, "--abort")


def test_the_users_commit_on_top_of_the_tasks_is_a_conflict_and_is_never_lost(work):
    task(work, "git switch -c work; echo t > t; git add t; git commit -m Task")
    shell(work.project, "echo u > u; git add u; git commit -m User")
    mine = everything(work.project)
    assert work.left() == {
        "branch work": ("conflict", "changed since"),
        "HEAD": ("conflict", "its branch stays as it is"),
    }
    assert everything(work.project) == mine
    work.ask("undo", on_conflict="overwrite")
    shell(work.project, GC)
    work.ask("redo")
    assert everything(work.project) == mine


def test_a_branch_that_the_user_has_switched_to_is_not_deleted(work):
    task(work, "git branch work")
    shell(work.project, "git switch work")
    assert work.left(on_conflict="overwrite") == {"branch work": ("conflict", "checked out now")}


def test_head_does_not_go_back_to_a_branch_that_the_user_has_deleted(work):
    task(work, "git switch user-old")
    shell(work.project, "git branch -D main")
    assert work.left() == {"HEAD": ("conflict", "its branch is gone")}


def test_a_first_commit_is_undone(tmp_path):
    work = CheckpointedProject(tmp_path)
    shell(work.project, "git init -b main; echo a > a")
    task(work, "git add a; git commit -m First")
    assert work.ask("undo").applied
    assert git(work.project, "status", "--short", "--branch") == b"## No commits yet on main\n?? a\n"


def test_a_linked_worktree_is_covered_and_the_others_branches_are_left(work):
    main = work.project
    shell(main, "git worktree add -b linked ../linked; mkdir .git/info; echo out/ > .git/info/exclude")
    work.project = work.user / "linked"
    shell(work.project, "mkdir -p out/deep; echo old > out/deep/kept; git add -f out")
    before = everything(work.project)[0]
    with work.task():
        shell(work.project, "echo task > out/deep/kept; git commit -am Task")
        shell(main, "git commit --allow-empty -m User")
    assert work.left() == {}
    assert everything(work.project)[0] == before
    assert git(work.project, "status", "--short") == b"A  out/deep/kept\n"
    assert [git(main, "log", "-1", "--format=%s", name) for name in ("main", "linked")] == [b"User\n", b"Start\n"]


def test_no_program_of_the_repository_runs_and_a_lock_stops_undo_first(work):
    before = everything(work.project)
    task(work, "echo t > task/a; git commit -am Task; git stash drop; git switch -c work")
    settings = (work.project / ".git/config").read_text()
    hooks = ("reference-transaction", "post-index-change", "post-checkout", "pre-auto-gc")
    fill(work.project / ".git", {f"hooks/{name}": f"#!/bin/sh\ntouch {work.user}/ran\n" for name in hooks})
    fill(work.project / ".git", {"info/attributes": "* filter=x\n", "index.lock": ""})
    shell(work.project, "chmod +x .git/hooks/*")
    for key in ("core.fsmonitor", "filter.x.clean", "filter.x.smudge"):
        git(work.project, "config", key, f"touch {work.user}/ran")
    with pytest.raises(TeatroError, match=r"Nothing was changed.*index\.lock"):
        work.ask("undo")
    (work.project / ".git/index.lock").unlink()
    assert work.ask("undo").applied
    assert not (work.user / "ran").exists()
    shutil.rmtree(work.project / ".git/hooks")
    fill(work.project, {".git/config": settings})
    assert everything(work.project) == before


def test_redo_passes_over_what_undo_kept(tmp_path):
    work = CheckpointedProject(tmp_path)
    make_repository(work.project)
    with work.task():
        fill(work.project, {"one": "task", "two": "task"})
        git(work.project, "add", ".")
        git(work.project, "commit", "-m", "Task")
    fill(work.project, {"one": "user"})
    git(work.project, "commit", "-am", "User")
    together = everything(work.project)
    assert work.ask("undo", on_conflict="keep").applied
    assert not (work.project / "two").exists()
    assert work.ask("redo").applied
    assert everything(work.project) == together
    assert not work.ask("undo").applied
