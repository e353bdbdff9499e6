"""Tells the session's own temporary files from those of other programs, by when they last changed."""

import math
import os
import stat
import time
from collections import deque

from teatro_actors.executor.observers import Observer
from teatro_actors.executor.shell.bash import commands_of
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.tasks import EndTask, TaskContext
from teatro_core.messages.tools import Intent, Output, ToolSpec
from teatro_core.runtime.home import Home
from teatro_core.util.project import is_within
from teatro_lib.policy.paths import is_inside

MAX_SPANS = 2000
CLOCK_TICK_SECONDS = 0.01  # File times may lag the clock by this much.


class Span:
    """The time in which a call, or a process that it left running, could write."""

    def __init__(self) -> None:
        self.start, self.end = time.time() - CLOCK_TICK_SECONDS, math.inf
        self.holders = 1

    def release(self) -> None:
        self.holders -= 1
        if not self.holders:
            self.end = time.time()


class Spans:
    """Session state."""

    def __init__(self) -> None:
        self.latest: deque[Span] = deque(maxlen=MAX_SPANS)


class ScratchFiles(Observer):
    def __init__(self) -> None:
        self._running: dict[tuple[str, str], Span] = {}  # by task and call

    async def before_call(self, spec: ToolSpec, intent: Intent | None, workspace: Workspace) -> None:
        if spec.effect in ("write", "execute") and not workspace.changes_nothing:
            span = self._running[workspace.task, workspace.call_key] = Span()
            workspace.state(Spans).latest.append(span)

    async def after_call(self, spec: ToolSpec, intent: Intent | None, workspace: Workspace, output: Output) -> Output:
        if span := self._running.pop((workspace.task, workspace.call_key), None):
            for shell in commands_of(workspace).launcher.shells_of(workspace.session) if workspace.commands else ():
                span.holders += 1
                shell.when_gone.append(span.release)
            span.release()
        return output

    def task_ended(self, home: Home, context: TaskContext, end: EndTask) -> None:
        for cancelled in [key for key in self._running if key[0] == context.task]:
            self._running.pop(cancelled).release()


def leaves_only_for_scratch(intent: Intent, workspace: Workspace) -> bool:
    """Returns whether a call names paths outside the project, and all of them are the session's temporary files."""
    outside = [path for path in intent.reads + intent.writes if not is_inside(path, workspace.options)]
    return bool(outside) and all(_is_own(path, workspace) for path in outside)


def _is_own(path: str, workspace: Workspace) -> bool:
    home, chosen = workspace.options.policy.home, os.fsdecode(workspace.environment.get(b"TMPDIR", b""))
    folders = [os.path.realpath(each) for each in ("/tmp", "/var/tmp", chosen) if os.path.isabs(each)]
    # A home that lies in a temporary folder is still the user's.
    folders = [each for each in folders if not (home and is_within(home, each) and is_within(path, home))]
    if path in folders or not any(is_within(path, folder) for folder in folders):
        return False
    while not os.path.lexists(path):
        if (path := os.path.dirname(path)) in folders:
            return True
    try:
        status = os.lstat(path)
    except OSError:
        return False
    is_plain = stat.S_ISDIR(status.st_mode) or (stat.S_ISREG(status.st_mode) and status.st_nlink == 1)
    holds_users_files = any(is_within(kept, path) for kept in (home, *workspace.options.roots))
    if not is_plain or holds_users_files or status.st_uid != os.getuid():
        return False
    return any(span.start <= status.st_ctime <= span.end for span in workspace.state(Spans).latest)


OBSERVER = ScratchFiles()
