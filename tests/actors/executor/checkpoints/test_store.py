"""Snapshots and restoring, on real folders and with no processes between."""

import asyncio
import os
import re
import shutil
import sqlite3
import sys
import tempfile
import time
import tracemalloc
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from teatro_actors.executor.checkpoints import activity, record, store, tree
from teatro_actors.executor.checkpoints.authors import TASK
from teatro_actors.executor.checkpoints.history import History
from teatro_actors.executor.checkpoints.ignores import Rules
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.checkpoints import CheckpointRequest
from teatro_core.messages.tasks import TaskOptions
from teatro_core.runtime.errors import NotFoundError, TeatroError
from teatro_core.runtime.home import Home
from tests.support.trees import fill, git, state_of

needs_git = pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")


class Place:
    def __init__(self, folder):
        self.user = Path(folder).resolve()
        self.project, self.home = self.user / "project", Home(str(self.user / "home"))
        self.project.mkdir()
        self.environment = {b"HOME": bytes(self.user), b"PATH": os.environb[b"PATH"]}

    def workspace(self, task="", session="1", memory=False):
        project, task = str(self.project), task or os.urandom(4).hex()
        options = TaskOptions(project=project, folder=project, models=(), memory=memory)
        return Workspace(self.home, options, self.environment, f"{project}#{session}", task, project, {})

    def do(self, job, *arguments, **at):
        with store.opened(self.home, str(self.project)) as opened:
            return job(tree.Tree(opened, self.workspace(**at)), *arguments)

    def recorder(self, session="1"):
        return record.Recorder(self.workspace(session=session))

    @contextmanager
    def task(self, commands=True, session="1"):
        """A task of one call. Yields the function with which a file tool announces its paths."""
        recorder, author, announced = self.recorder(session), TASK if commands else None, []

        def announce(*names):
            announced.extend(str(self.project / name) for name in names)
            recorder.before_call(tuple(announced), author)

        if commands:
            recorder.before_call((), None)
        yield announce
        self.warnings = recorder.after_call(tuple(announced), author).warnings
        recorder.finish(None, time.time())

    def ask(self, action, ref="", **fields):
        answer = self.do(lambda tree: History(tree, CheckpointRequest(action, ref, **fields), set()).answer())
        return answer.restoration or answer.checkpoints

    def left(self, action="undo", **fields):
        return {each.path: (each.action, each.reason) for each in self.ask(action, **fields).paths if each.reason}


@pytest.fixture
def place(tmp_path):
    return Place(tmp_path)


NAMES = st.lists(st.sampled_from(["a", "b", "a b", "é\n"]), min_size=1, max_size=3).map("/".join)
CONTENTS = st.sampled_from([b"", b"one\r\ntwo\r\n", b"one\ntwo\n", b"two\none\n"]) | st.binary(max_size=20)
EDITS = st.lists(
    st.tuples(st.just("write"), NAMES, CONTENTS)
    | st.tuples(st.sampled_from(["rename", "link"]), NAMES, NAMES)
    | st.tuples(st.sampled_from(["delete", "folder"]), NAMES, st.none())
    | st.tuples(st.just("mode"), NAMES, st.sampled_from([0o700, 0o750, 0o755, 0o777, 0o1775])),
    max_size=12,
)


def edit(root, edits):
    """Whatever is in an edit's way is removed, so files, links and folders take each other's place."""

    def clear(path):
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)

    for kind, name, value in edits:
        path = root / name
        for above in reversed(Path(name).parents[:-1]):
            if (root / above).is_symlink() or not (root / above).is_dir():
                clear(root / above)
                (root / above).mkdir()
        if kind == "mode":
            if path.exists() and not path.is_symlink():
                path.chmod(value)
            continue
        if not (kind == "write" and path.is_file() and not path.is_symlink()):
            clear(path)
        with suppress(OSError):
            {
                "write": path.write_bytes,
                "link": path.symlink_to,
                "rename": lambda source, path=path: (root / source).rename(path),
                "folder": lambda _, path=path: path.mkdir(),
                "delete": lambda _: None,
            }[kind](value)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(EDITS, st.lists(EDITS, min_size=1, max_size=3))
def test_undo_and_redo_walk_exactly_through_any_history(first, tasks):
    with tempfile.TemporaryDirectory() as folder:
        place = Place(folder)
        edit(place.project, first)
        states = [state_of(place.project)]
        for edits in tasks:
            with place.task():
                edit(place.project, edits)
            if state_of(place.project) != states[-1]:
                states.append(state_of(place.project))
        for action, expected in (("undo", states[-2::-1]), ("redo", states[1:])):
            for state in expected:
                assert place.ask(action).applied
                assert state_of(place.project) == state
            with pytest.raises(NotFoundError):
                place.ask(action)


@needs_git
def test_ignore_rules_agree_with_git(tmp_path):
    names = ["a", "b.c", "-", "a b"]
    folders = [[], ["d"], ["a.d"], ["d", "d"], ["a.d", "d"], ["d", "a.d", "d"]]
    paths = ["/".join([*folder, name]) for folder in folders for name in names]
    fill(tmp_path, dict.fromkeys(paths, ""))
    git(tmp_path, "init")
    parts = ["a", "d", "*", "**", "*.c", "a*", "?", "[a-c]", "[!a]", "[^-]", "a.d", r"a\ b", "[[:alpha:]].c", "[a"]
    middle = st.lists(st.sampled_from(parts), min_size=1, max_size=3).map("/".join)
    pattern = st.tuples(st.sampled_from(["", "", "!", "/", "!/"]), middle, st.sampled_from(["", "", "/", " "]))

    @settings(derandomize=True, max_examples=150, deadline=None, database=None)
    @given(st.lists(pattern.map("".join), min_size=1, max_size=4), st.sampled_from(["", "\ufeff"]), st.booleans())
    def check(lines, mark, windows):
        source = (mark + "".join(line + ("\r\n" if windows else "\n") for line in lines)).encode()
        (tmp_path / ".gitignore").write_bytes(source)
        rules = Rules(b"", source)
        kept = {
            path
            for path in paths
            if not rules.ignores(path.encode(), False)
            and not any(rules.ignores(bytes(above), True) for above in Path(path).parents[:-1])
        }
        listed = git(tmp_path, "ls-files", "-zo", "--exclude-standard").decode().split("\0")
        assert kept == set(listed) - {"", ".gitignore"}

    check()


def test_a_later_edit_stops_undo_before_anything_is_touched(place):
    fill(place.project, {"a": "old", "b": "old", "mine/c": "old"})
    with place.task():
        fill(place.project, {"a": "task", "b": "task"})
    fill(place.project, {"b": "user", "mine/c": "user"})
    edited = state_of(place.project, times=True)
    assert place.left() == {"b": ("conflict", "changed since")}
    assert state_of(place.project, times=True) == edited
    assert place.ask("undo", on_conflict="overwrite").applied
    assert [(place.project / name).read_text() for name in ("a", "b", "mine/c")] == ["old", "old", "user"]
    place.ask("redo")
    assert [(place.project / name).read_text() for name in ("a", "b")] == ["task", "user"]


def test_keeping_later_edits_undoes_the_rest(place):
    with place.task():
        fill(place.project, {"new/a": "task", "new/b": "task", "other/c": "task"})
    fill(place.project, {"new/b": "user", "other/d": "user"})
    place.ask("undo", on_conflict="keep")
    assert set(state_of(place.project)) == {"new", "new/b", "other", "other/d"}


def test_a_task_with_only_file_tools_leaves_what_the_user_edited_meanwhile(place):
    with place.task(commands=False) as announce:
        announce("deep/er/a")
        fill(place.project, {"deep/er/a": "task", "mine": "user"})
    place.ask("undo")
    assert set(state_of(place.project)) == {"mine"}


def test_changing_the_ignore_rules_neither_exposes_nor_hides_a_file(place):
    fill(place.project, {".gitignore": ".env\ndata/\n", ".env": "mine", "data/x": "mine", "src/a": "old"})
    before = state_of(place.project)
    with place.task():
        fill(place.project, {".gitignore": "src/\n", "src/a": "task"})
    place.ask("undo")
    assert state_of(place.project) == before


def test_files_in_a_build_folder_are_covered_only_when_a_file_tool_writes_them(place):
    fill(place.project, {".gitignore": "out/\n*.log\n", "out/a": "old", "out/b": "old", "x.log": "old"})
    with place.task() as announce:
        announce("out/a", "out/new/c")
        fill(place.project, {"out/a": "task", "out/new/c": "task", "out/b": "built"})
        (place.project / "x.log").unlink()
    assert place.left() == {"out/": ("keep", "not covered: ignored")}
    assert (place.project / "x.log").read_text() == "old"
    assert {path: state[1] for path, state in state_of(place.project / "out").items()} == {"a": b"old", "b": b"built"}


@needs_git
def test_tracked_files_are_covered_although_ignored_and_no_program_of_the_repository_runs(place):
    fill(place.project, {".gitignore": "dist/\n", "dist/a.js": "old", ".gitattributes": "* filter=x text=auto"})
    git(place.project, "init")
    git(place.project, "add", "-f", ".")
    for key in ("core.fsmonitor", "filter.x.clean", "filter.x.smudge"):
        git(place.project, "config", key, f"touch {place.user}/ran")
    repository = state_of(place.project / ".git", times=True)
    with place.task():
        fill(place.project, {"dist/a.js": "task"})
    place.ask("undo")
    assert (place.project / "dist/a.js").read_text() == "old"
    assert state_of(place.project / ".git", times=True) == repository
    assert not (place.user / "ran").exists()


def test_a_nested_repository_gets_its_files_back_and_keeps_its_own_data(place):
    place.environment[b"PATH"] = b""
    fill(place.project, {"lib/.git/HEAD": "old", "lib/a": "old", "gone/.git/HEAD": "old", "gone/b": "old"})
    with place.task():
        fill(place.project, {"lib/.git/HEAD": "committed", "lib/a": "task"})
        shutil.rmtree(place.project / "gone")
    assert place.left() == {"gone/.git/": ("keep", "not covered: git's own data")}
    assert [(place.project / n).read_text() for n in ("lib/.git/HEAD", "lib/a", "gone/b")] == [
        "committed",
        "old",
        "old",
    ]


def test_undo_never_writes_through_a_link_that_replaced_a_folder(place):
    fill(place.user, {"project/src/a": "old", "elsewhere/a": "task"})
    with place.task():
        fill(place.project, {"src/a": "task"})
    shutil.rmtree(place.project / "src")
    (place.project / "src").symlink_to(place.user / "elsewhere")
    assert place.left(on_conflict="overwrite") == {"src/a": ("conflict", "its folder is gone")}
    assert (place.user / "elsewhere/a").read_text() == "task"


def test_a_folder_with_the_users_files_is_not_swapped_for_a_file(place):
    fill(place.project, {"a": "old"})
    with place.task():
        edit(place.project, [("write", "a/b", b"task")])
    fill(place.project, {"a/mine": "user"})
    assert not place.ask("undo", on_conflict="overwrite").applied
    assert set(state_of(place.project)) == {"a", "a/b", "a/mine"}


def test_read_only_files_and_folders_come_back(place):
    fill(place.project, {"locked/a": "old", os.fsdecode(b"caf\xc3\xa9"): "old"})
    (place.project / "locked/a").chmod(0o400)
    (place.project / "locked").chmod(0o500)
    before = state_of(place.project)
    with place.task():
        (place.project / "locked").chmod(0o700)
        shutil.rmtree(place.project / "locked")
    place.ask("undo")
    assert state_of(place.project) == before


def test_an_edit_that_keeps_size_and_time_is_seen_in_a_settled_tree(place, monkeypatch):
    fill(place.project, {"a": "old", "d/b": "old"})
    status = (place.project / "a").stat()
    time.sleep(0.03)  # past the clock's tick, so that the stamps are trusted
    with place.task():
        pass
    with place.task():
        copy, copied = tree.Tree._copy, []
        monkeypatch.setattr(tree.Tree, "_copy", lambda *given: copied.append(given[1]) or copy(*given))
        fill(place.project, {"a": "new"})
        os.utime(place.project / "a", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert set(copied) == {b"a"}
    place.ask("undo")
    assert (place.project / "a").read_text() == "old"


def test_what_is_too_large_or_no_file_is_named_and_left(place, monkeypatch):
    monkeypatch.setattr(tree, "MAX_FILE_SIZE", 10**6)
    fill(place.project, {"big": bytes(10**6 + 1), "untouched": bytes(10**6 + 1)})
    with place.task():
        fill(place.project, {"big": "small"})
        os.mkfifo(place.project / "pipe")
    assert place.left() == {
        "big": ("keep", "not covered: over 1 MB"),
        "pipe": ("keep", "not covered: neither a file nor a link"),
    }


@pytest.mark.parametrize("cause", ["home folder", "more than 2 files"])
def test_undo_does_not_pass_over_a_failed_snapshot(place, monkeypatch, cause):
    with place.task():
        fill(place.project, {"a": "first", "b": "", "c": ""})
    if cause == "home folder":
        place.environment[b"HOME"] = bytes(place.project)
    else:
        monkeypatch.setattr(tree, "MAX_ENTRIES", 2)
    with place.task():
        fill(place.project, {"d": "second"})
    with pytest.raises(TeatroError, match=f"snapshot failed.*{cause}"):
        place.ask("undo")
    assert [each.state for each in place.ask("list")] == ["failed", "done"]


def test_an_edit_between_the_tasks_end_and_its_last_snapshot_is_not_the_tasks(place):
    recorder = place.recorder()
    recorder.before_call((), None)  # the task is cancelled in this call
    fill(place.project, {"mine": "user"})
    recorder.finish(TASK, time.time() - 1)
    assert place.left() == {"mine": ("conflict", "may have changed after the task ended")}


def test_the_work_of_a_task_that_ran_at_the_same_time_is_not_taken(place):
    with place.task(session="1") as announce:
        announce("mine")
        with place.task(commands=False, session="2") as other:
            other("theirs")
            fill(place.project, {"mine": "", "theirs": ""})
    assert list(place.left(session="1", on_conflict="keep")) == ["theirs"]
    assert set(state_of(place.project)) == {"theirs"}


def test_a_revert_needs_confirming_and_can_be_undone(place):
    fill(place.project, {"a": "saved", "d/b": b"\0\1"})
    saved = state_of(place.project)
    place.ask("save", "Before  it")
    edit(place.project, [("write", "a", b"later"), ("delete", "d", None), ("write", "c", b"later")])
    later = state_of(place.project)
    assert place.ask("undo", "before it").counts == {"restore": 1, "create": 2, "delete": 1}
    assert state_of(place.project) == later
    place.ask("undo", "before it", confirm=True)
    assert state_of(place.project) == saved
    place.ask("undo")
    assert state_of(place.project) == later


def test_old_checkpoints_and_their_contents_are_dropped(place, monkeypatch):
    monkeypatch.setattr(store, "MAX_KEPT", 2)
    fill(place.project, {"a": "saved", "same/b": "always"})
    place.ask("save", "kept")
    for number in range(8):
        with place.task():
            fill(place.project, {"a": os.urandom(500_000) + bytes([number])})
    assert [each.kind for each in place.ask("list")] == ["task", "task", "task", "named"]
    folder = Path(store.store_folder(place.home, str(place.project)))
    assert (folder / "store.db").stat().st_size < 2_300_000
    assert [path.stat().st_mode & 0o077 for path in (folder, folder / "store.db")] == [0, 0]
    monkeypatch.setattr(store, "MAX_KEPT_SECONDS", 0)
    with place.task():
        shutil.rmtree(place.project / "same")
    assert [each.kind for each in place.ask("list")] == ["task", "named"]
    place.ask("undo", "kept", confirm=True)
    assert [(place.project / name).read_text() for name in ("a", "same/b")] == ["saved", "always"]


def test_a_full_store_copies_no_more_and_says_so(place, monkeypatch):
    monkeypatch.setattr(store, "MAX_STORE_SIZE", 100_000)
    fill(place.project, {"a": os.urandom(200_000)})
    with place.task():
        (place.project / "a").unlink()
    assert place.left() == {"a": ("keep", "not covered: the store is full")}


def test_a_damaged_copy_stops_undo_before_anything_is_touched(place):
    fill(place.project, {"z": "old"})
    with place.task():
        fill(place.project, {"a": "task", "z": "task"})
    with closing(sqlite3.connect(store.store_folder(place.home, str(place.project)) + "/store.db")) as file, file:
        file.execute("UPDATE contents SET data = ? WHERE data = ?", (b"odd", b"old"))
    with pytest.raises(TeatroError, match="damaged"):
        place.ask("undo")
    assert set(state_of(place.project)) == {"a", "z"}


@pytest.mark.parametrize("memory", [False, True])
def test_a_running_task_learns_what_it_has_changed(place, monkeypatch, memory):
    workspace, written, built = place.workspace(memory=memory), str(place.project / "a"), str(place.project / "d/b")
    monkeypatch.setattr(activity, "prepared", {workspace.task})
    monkeypatch.setattr(activity, "active", {})
    fill(place.project, {".gitignore": "*.log\n"})

    async def task():
        assert not activity.may_have_changed(workspace.task)
        assert await activity.changed_paths(workspace) == ((), True)
        await activity.before_change(workspace, (written,))
        fill(place.project, {"a": "tool"})
        await activity.after_change(workspace, (written,))
        assert activity.may_have_changed(workspace.task)
        assert await activity.changed_paths(workspace) == ((written,), True)
        await activity.before_change(workspace, ())
        fill(place.project, {"d/b": "command", "run.log": "a by-product"})
        await activity.after_change(workspace, ())
        fill(place.project, {"mine": "user"})
        assert await activity.changed_paths(workspace) == (((written,), False) if memory else ((written, built), True))
        activity.close()

    asyncio.run(task())


def test_a_large_file_is_never_whole_in_memory(place):
    content = os.urandom(2**20) * 12
    fill(place.project, {"big": content})
    tracemalloc.start()
    try:
        with place.task():
            (place.project / "big").unlink()
        place.ask("undo")
        assert tracemalloc.get_traced_memory()[1] < len(content) / 2
    finally:
        tracemalloc.stop()
    assert (place.project / "big").read_bytes() == content


def test_bulky_files_leave_room_for_the_others_and_are_named(place, monkeypatch):
    monkeypatch.setattr(tree, "RESERVED_ROOM", store.MAX_STORE_SIZE)
    monkeypatch.setattr(tree, "MAX_IGNORED_ENTRIES", 2)
    names = [".env", "data/a", "many/a", "many/b", "many/c", "env2/pyvenv.cfg", "__pycache__/a.pyc"]
    fill(place.project, {".gitignore": ".env\ndata/\nmany/\n", "env2/.gitignore": "*\n", **dict.fromkeys(names, "old")})
    with place.task():
        fill(place.project, dict.fromkeys(names, "task's"))
    assert place.warnings == (
        "Undo cannot take back the change to data/a (the store is full), env2/ (ignored), many/ (ignored).",
    )
    place.ask("undo")
    assert [name for name in names if (place.project / name).read_text() == "old"] == [".env"]


def test_dropped_history_is_told(place, monkeypatch):
    monkeypatch.setattr(store, "MAX_STORE_SIZE", 4_000_000)
    told = []
    for _ in range(7):
        recorder = place.recorder()
        told += recorder.before_call((), None).warnings
        fill(place.project, {"a": os.urandom(450_000)})
        recorder.finish(TASK, time.time() + 1)
    dropped = [int(re.search(r"has dropped (\d+) of its oldest checkpoints", warning)[1]) for warning in told]
    assert sum(dropped) == 7 - len(place.ask("list")) > 0


@pytest.mark.skipif(sys.platform != "linux", reason="only a watch can tell")
def test_an_edit_during_the_first_snapshot_is_the_users(place, monkeypatch):
    scan = tree.Tree.scan
    with monkeypatch.context() as patch:
        patch.setattr(tree.Tree, "scan", lambda *given: (scan(*given), fill(place.project, {"mine": "user"}))[0])
        recorder = place.recorder()
        recorder.before_call((), None)
    fill(place.project, {"a": "task"})
    recorder.finish(TASK, time.time() + 1)
    place.ask("undo")
    assert set(state_of(place.project)) == {"mine"}


def test_a_forgotten_session_leaves_no_trace(place):
    for session in "12":
        with place.task(session=session):
            fill(place.project, {session: f"content of session {session}"})
        (place.project / session).unlink()
    place.do(lambda tree: tree.store.forget({"1"}))
    stored = b"".join(path.read_bytes() for path in Path(store.store_folder(place.home, str(place.project))).iterdir())
    assert [f"content of session {session}".encode() in stored for session in "12"] == [False, True]
    assert [each.session for each in place.ask("list")] == ["2"]
