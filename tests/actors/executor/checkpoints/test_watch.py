"""Looking only at what the watch reports gives the same tree as reading everything."""

import os
import sys
import tempfile
import time
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from teatro_actors.executor.checkpoints import store, tree
from teatro_actors.executor.checkpoints.authors import TASK
from teatro_actors.executor.checkpoints.watch import Watch
from tests.actors.executor.checkpoints.project import EDITS, CheckpointedProject, edit
from tests.support.trees import fill, state_of

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="inotify is Linux's")


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.lists(EDITS, min_size=2, max_size=4))
def test_no_history_of_edits_escapes_the_watch(rounds):
    with tempfile.TemporaryDirectory() as folder, closing(Watch()) as watch:
        work = CheckpointedProject(folder)
        with store.opened(work.home, str(work.project)) as opened:
            watched = tree.Tree(opened, work.workspace(), watch=watch)
            root = watched.scan()
            for edits in rounds:
                edit(work.project, edits)
                root = watched.update(root, watch.take())
                assert root == tree.Tree(opened, work.workspace()).scan()
                assert watch.is_quiet()


@pytest.mark.parametrize("meanwhile", ["edits", "new rules", "a cleared store"])
def test_what_the_user_does_after_files_were_read_ahead_stays(tmp_path, monkeypatch, meanwhile):
    work = CheckpointedProject(tmp_path)
    fill(work.project, {".gitignore": "dist/", "a": "old", "src/b": "old", "dist/c": "old"})
    with work.task():
        pass
    recorder = work.recorder()
    recorder.read_ahead()
    fill(work.project, {"a": "user", "new/d": "user"})
    if meanwhile == "new rules":
        fill(work.project, {".gitignore": ""})
    elif meanwhile == "a cleared store":
        work.do(lambda opened: opened.store.forget(set()))
    before = state_of(work.project)
    with monkeypatch.context() as patch:
        if meanwhile == "edits":
            patch.delattr(tree.Tree, "scan")
        recorder.before_call((), None)
    fill(work.project, dict.fromkeys(["a", "src/b", "new/d"], "task"))
    if meanwhile == "new rules":
        fill(work.project, {"dist/c": "task"})
    recorder.after_call((), TASK)
    recorder.finish(None, time.time())
    assert work.ask("undo").applied
    assert state_of(work.project) == before


@pytest.mark.parametrize("fault", ["too many events", "too many folders"])
def test_where_the_watch_gives_up_every_file_is_compared(tmp_path, fault):
    work = CheckpointedProject(tmp_path)
    fill(work.project, {"a": "", "b": ""})
    recorder = work.recorder()
    recorder.before_call((), None)
    if fault == "too many events":
        with open("/proc/sys/fs/inotify/max_queued_events") as limit:
            for _ in range(int(limit.read()) // 2 + 1):
                os.utime(work.project / "a")
                os.utime(work.project / "b")
    else:
        recorder._watch._allowance = 0
    fill(work.project, {"new/task": ""})
    recorder.after_call((), TASK)
    fill(work.project, {"new/mine": ""})
    recorder.finish(None, time.time())
    assert work.ask("undo").applied
    assert set(state_of(work.project)) == {"a", "b", "new", "new/mine"}
