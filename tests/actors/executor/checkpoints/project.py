"""A project in a scratch folder with its checkpoint store, and random edits to make in it."""

import os
import shutil
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from hypothesis import strategies as st

from teatro_actors.executor.checkpoints import record, store, tree
from teatro_actors.executor.checkpoints.authors import TASK
from teatro_actors.executor.checkpoints.history import History
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.checkpoints import CheckpointRequest
from teatro_core.messages.tasks import TaskOptions
from teatro_core.runtime.home import Home

needs_git = pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")


class CheckpointedProject:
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
