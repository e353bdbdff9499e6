"""An executor that is killed in the middle of a change."""

import itertools
import os
import shutil
import signal
import sys

import pytest

from teatro_actors.executor.files.changes import apply_to_disk
from teatro_actors.executor.files.store import Move, Remove, Write
from tests.actors.executor import driver

# The executor kills itself when it opens the file `last` to write, or renames another to that name.
TRAP = """
import os, signal, sys
def trap(event, args):
    writes = event == "open" and args[2] & os.O_WRONLY
    if (writes and str(args[0]).endswith("/last")) or (event == "os.rename" and str(args[1]).endswith("/last")):
        os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(trap)
"""
CHANGING = {"open", "pwrite", "write", "truncate", "ftruncate", "rename", "replace", "unlink", "mkdir", "rmdir"}


def tree(folder):
    return {str(path.relative_to(folder)): path.is_dir() or path.read_bytes() for path in folder.rglob("*")}


def test_the_next_executor_takes_back_a_patch_that_was_cut_off(monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(driver, "PROGRAM", TRAP + driver.PROGRAM)
        executor = driver.ExecutorProcess("")
    try:
        executor.new_project()
        for name in ("plain", "linked", "last"):
            (executor.project / name).write_text("old\n")
        os.link(executor.project / "linked", executor.project / "twin")
        before = tree(executor.project)
        updates = "".join(f"*** Update File: {name}\n-old\n+new\n" for name in ("plain", "linked", "last"))
        patch = f"*** Begin Patch\n*** Add File: sub/new\n+new\n{updates}*** End Patch"
        executor.send(executor.request("apply_patch", {"patch": patch}))
        assert executor.process.wait(30) == -signal.SIGKILL
        executor.process.stdin.close()
        assert tree(executor.project) != before
        executor.start()
        assert tree(executor.project) == before
    finally:
        executor.close()


def is_killed(point, work):
    """Does the work in a fork, which ends at once before its `point`th call that may change the disk."""
    if (pid := os.fork()) == 0:
        calls = itertools.count()

        def profile(frame, event, function):
            if event == "c_call" and function.__name__ in CHANGING and next(calls) == point:
                os._exit(9)

        try:
            sys.setprofile(profile)
            work()
            os._exit(0)
        finally:
            os._exit(1)
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert code in (0, 9)
    return code == 9


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("chosen", [slice(None), slice(0, 1), slice(1, 2), slice(2, 3)])
def test_a_kill_at_any_point_leaves_all_or_nothing(tools, chosen):
    from teatro_actors.executor.files.rollback import recover

    def reset():
        shutil.rmtree(tools.project)
        for name in ("plain", "linked", "folder/gone"):
            tools.put(name, "old old\n")
        os.link(tools.project / "linked", tools.project / "twin")
        return tree(tools.project)

    at = f"{tools.project}/"
    changes = [
        Write(at + "plain", b"old old\n", b"new\n"),
        Write(at + "linked", b"old old\n", b"new\n"),
        Write(at + "a/b/new", None, b"new\n"),
        Move(at + "plain", at + "a/moved"),
        Write(at + "plain", None, b"old old\n"),
        Write(at + "folder/gone", b"old old\n", None),
        Remove(at + "folder"),
    ][chosen]
    before = reset()
    apply_to_disk(changes, tools.workspace)
    after, home = tree(tools.project), tools.workspace.home
    for point in itertools.count():
        reset()
        if not is_killed(point, lambda: apply_to_disk(changes, tools.workspace)):
            break
        is_killed(point // 2, lambda: recover(home))
        recover(home)
        assert tree(tools.project) in (before, after), point
        assert not os.listdir(home.file("run", "changes"))
    assert point > 3 and tree(tools.project) == after


def test_taking_back_spares_what_the_user_has_changed_since(tools):
    from teatro_actors.executor.files.rollback import RollbackLog, SetContent

    log = RollbackLog(tools.workspace.home)
    for name, content in {"torn": "neweold\n", "edited": "the user's\n", "shortened": "n"}.items():
        log.add(SetContent(bytes(tools.put(name, content)), b"old old\n", b"newer text\n", None))
    log.add(SetContent(bytes(tools.put("created", "the user's\n")), None, b"new\n", None))
    expected = tree(tools.project) | {"torn": b"old old\n"}
    log.settle()
    assert tree(tools.project) == expected
