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
from tests.actors.executor.checkpoints.test_store import EDITS, Place, edit
from tests.support.trees import fill, state_of

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="inotify is Linux's")


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.lists(EDITS, min_size=2, max_size=4))
def test_no_history_of_edits_escapes_the_watch(rounds):
    with tempfile.TemporaryDirectory() as folder, closing(Watch()) as watch:
        place = Place(folder)
        with store.opened(place.home, str(place.project)) as opened:
            watched = tree.Tree(opened, place.workspace(), watch=watch)
            root = watched.scan()
            for edits in rounds:
                edit(place.project, edits)
                root = watched.update(root, watch.take())
                assert root == tree.Tree(opened, place.workspace()).scan()
                assert watch.is_quiet()


@pytest.mark.parametrize("meanwhile", ["edits", "new rules", "a cleared store"])
def test_what_the_user_does_after_files_were_read_ahead_stays(tmp_path, monkeypatch, meanwhile):
    place = Place(tmp_path)
    fill(place.project, {".gitignore": "dist/", "a": "old", "src/b": "old", "dist/c": "old"})
    with place.task():
        pass
    recorder = place.recorder()
    recorder.read_ahead()
    fill(place.project, {"a": "user", "new/d": "user"})
    if meanwhile == "new rules":
        fill(place.project, {".gitignore": ""})
    elif meanwhile == "a cleared store":
        place.do(lambda opened: opened.store.forget(set()))
    before = state_of(place.project)
    with monkeypatch.context() as patch:
        if meanwhile == "edits":
            patch.delattr(tree.Tree, "scan")
        recorder.before_call((), None)
    fill(place.project, dict.fromkeys(["a", "src/b", "new/d"], "task"))
    if meanwhile == "new rules":
        fill(place.project, {"dist/c": "task"})
    recorder.after_call((), TASK)
    recorder.finish(None, time.time())
    assert place.ask("undo").applied
    assert state_of(place.project) == before


@pytest.mark.parametrize("fault", ["too many events", "too many folders"])
def test_where_the_watch_gives_up_every_file_is_compared(tmp_path, fault):
    place = Place(tmp_path)
    fill(place.project, {"a": "", "b": ""})
    recorder = place.recorder()
    recorder.before_call((), None)
    if fault == "too many events":
        with open("/proc/sys/fs/inotify/max_queued_events") as limit:
            for _ in range(int(limit.read()) // 2 + 1):
                os.utime(place.project / "a")
                os.utime(place.project / "b")
    else:
        recorder._watch._allowance = 0
    fill(place.project, {"new/task": ""})
    recorder.after_call((), TASK)
    fill(place.project, {"new/mine": ""})
    recorder.finish(None, time.time())
    assert place.ask("undo").applied
    assert set(state_of(place.project)) == {"a", "b", "new", "new/mine"}
