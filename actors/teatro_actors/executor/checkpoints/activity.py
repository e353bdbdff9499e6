"""Tracks what each running task does to files. Every task loads this, so the real work is imported on demand."""

import asyncio
import os
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from teatro_actors.executor.checkpoints import authors
from teatro_actors.executor.checkpoints.authors import Author
from teatro_actors.executor.shell.bash import commands_of
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.policy import SNAPSHOT_FAILURE_FILE
from teatro_core.messages.tasks import TaskOptions
from teatro_core.runtime.errors import TeatroError
from teatro_core.runtime.log import log_failure
from teatro_core.util.files import write_private

if TYPE_CHECKING:
    from concurrent.futures import Future

    from teatro_actors.executor.checkpoints.record import Recorder, Report
    from teatro_actors.executor.checkpoints.tree import Tree
    from teatro_actors.executor.process.shell import Shell

T = TypeVar("T")

LONG_COMMAND_SECONDS = 2  # time enough for a person to save a file
READ_AHEAD_SECONDS = 0.2  # the request to the model goes first
EXIT_SECONDS = 0.5  # a shell that takes longer to go after its command has left a process running


class Activity:
    """Tracks one task. File tools named the real paths in `written`, and `warning` waits for a call's result."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.written: set[str] = set()
        self.ran_commands = self.is_shared = self.has_snapshot = False
        self.commands_running: dict[str, float] = {}  # when each began, by its call's key
        self.looks_running = 0
        self.disowned: set[str] | None = None  # given only by an automatic check
        self.warning = self.failure = ""
        self._recorder: Recorder | None = None
        self._shells: dict[Shell, float] = {}  # those that outlast their calls, each with when it was first seen
        self._job_ran = False

    @property
    def recorder(self) -> "Recorder":
        from teatro_actors.executor.checkpoints.joint_record import recorder_for

        if self._recorder is None:
            self._recorder = _ahead.pop(self.workspace.task, None) or recorder_for(self.workspace)
            self._recorder.workspace = self.workspace  # one that read ahead did not know the session
        return self._recorder

    @property
    def has_job(self) -> bool:
        now = time.monotonic()
        return any(shell.status is None or now - since > EXIT_SECONDS for shell, since in self._shells.items())

    def take_author(self) -> Author | None:
        """Returns who made the changes since this was last asked."""
        author = None
        if self.commands_running:
            is_long = time.monotonic() - min(self.commands_running.values()) > LONG_COMMAND_SECONDS
            author = authors.LONG_COMMAND if is_long else authors.TASK
        elif self.is_shared:
            author = authors.WORKER
        elif self._job_ran or self.has_job:
            author = authors.JOB
        workspace = self.workspace
        for shell in commands_of(workspace).launcher.shells_of(workspace.session) if workspace.commands else ():
            if shell not in self._shells and not shell.waiters:  # A command that runs beside another is no job.
                self._follow(shell)
        self._job_ran = self.has_job
        return author

    def _follow(self, shell: "Shell") -> None:
        def forget() -> None:
            self._job_ran = self._job_ran or self.has_job
            del self._shells[shell]

        self._shells[shell] = time.monotonic()
        shell.when_gone.append(forget)


class Changed(NamedTuple):
    """Holds the real paths of added, changed and deleted files and links. Unless `complete`, there may be more."""

    paths: tuple[str, ...]
    complete: bool


prepared: set[str] = set()  # a running task that is not here began before this process did
active: dict[str, Activity] = {}
_ahead: "dict[str, Recorder]" = {}  # by task, until its first change
_has_worked = False


def is_enabled(options: TaskOptions) -> bool:
    return options.features.checkpoints and not options.memory


def prepare(workspace: Workspace) -> None:
    """Uses the time in which the model thinks to compare the project's files, which a first command would wait for."""
    options = workspace.options
    may_run_commands = options.mode == "agent" and not (options.direct or options.on)
    if is_enabled(options) and may_run_commands:
        asyncio.get_running_loop().call_later(READ_AHEAD_SECONDS, _read_ahead, workspace)
    prepared.add(workspace.task)


def _read_ahead(workspace: Workspace) -> None:
    store = os.path.join(workspace.home.project_store(workspace.options.project), "checkpoints")
    if not may_have_changed(workspace.task) and workspace.task not in _ahead and os.path.isdir(store):
        from teatro_actors.executor.checkpoints.joint_record import recorder_for

        recorder = _ahead[workspace.task] = recorder_for(workspace)
        _submit(workspace, recorder.read_ahead).add_done_callback(_log_failure)


def forget(task: str) -> None:
    prepared.discard(task)
    if recorder := _ahead.pop(task, None):
        _submit(recorder.workspace, recorder.close)


def may_have_changed(task: str) -> bool:
    """Returns whether a running task has called anything that could change files. This costs nothing."""
    return task in active or task not in prepared


async def changed_paths(workspace: Workspace) -> Changed:
    """Returns what the task has changed so far. If it ran commands, this looks at every file of the project."""
    if not may_have_changed(workspace.task):
        return Changed((), True)
    if is_enabled(workspace.options):
        activity = _activity_of(workspace)
        recorder, author = activity.recorder, activity.take_author()
        try:
            return Changed(*await _look(activity, lambda: recorder.files_changed(author)))
        except (TeatroError, OSError) as error:
            log_failure("executor", error)
    activity = active.get(workspace.task) or Activity(workspace)
    return Changed(tuple(sorted(activity.written)), workspace.task in prepared and not activity.ran_commands)


async def in_store(workspace: Workspace, job: "Callable[[Tree], T]") -> T:
    """Runs `job` after all that was asked of the project's store before it."""
    from teatro_actors.executor.checkpoints.store import opened
    from teatro_actors.executor.checkpoints.tree import Tree

    def run() -> T:
        with opened(workspace.home, workspace.options.project) as store:
            return job(Tree(store, workspace))

    return await asyncio.wrap_future(_submit(workspace, run))


async def before_change(workspace: Workspace, paths: tuple[str, ...]) -> None:
    """Call this before a file tool writes `paths`, or with none before a command. `after_change` must follow."""
    activity = _activity_of(workspace)
    activity.written.update(paths)
    activity.ran_commands = activity.ran_commands or not paths
    if not is_enabled(workspace.options):
        return
    recorder, author, running = activity.recorder, activity.take_author(), set(active)
    begins = not paths and workspace.call_key not in activity.commands_running  # a restart repeats a host's call
    if begins:
        activity.commands_running[workspace.call_key] = time.monotonic()
    await _record(activity, workspace, paths, lambda: recorder.before_call(paths, author, running))
    if begins:  # a first snapshot does not make its command a long one
        activity.commands_running[workspace.call_key] = time.monotonic()


async def after_change(workspace: Workspace, paths: tuple[str, ...]) -> None:
    activity = active.get(workspace.task)
    if activity is None or not is_enabled(workspace.options):
        return
    recorder, author = activity.recorder, activity.take_author()
    activity.commands_running.pop(workspace.call_key, None)
    disowned, activity.disowned = activity.disowned, None
    is_check = disowned is not None
    await _record(activity, workspace, paths, lambda: recorder.after_call(paths, author, disowned or (), is_check))
    for path in paths:
        if not workspace.options.root_of(path):
            workspace.warn(f"Undo cannot take back a change to {path}, which is outside the project.")
    if activity.has_job:
        workspace.warn("A background job is running. Undo cannot take back what it writes after this task has ended.")


async def beyond_undo(workspace: Workspace, written: tuple[str, ...], removed: tuple[str, ...]) -> str:
    """Names what undo may not bring back, of the real paths that a file tool writes or a command removes."""
    from teatro_actors.executor.checkpoints.gaps import first_gap

    if workspace.options.parent:  # A subagent's checkout is its own, and the merge is judged by itself.
        return ""
    if not any(map(os.path.lexists, removed)):
        return first_gap(workspace, written)
    try:
        return await in_store(workspace, lambda tree: first_gap(workspace, removed, tree.store))
    except (TeatroError, OSError) as error:
        log_failure("executor", error)
        return "files that no checkpoint holds"


def missing_checkpoint(workspace: Workspace) -> str:
    """Returns why there is no checkpoint, if the level of approvals counts on one."""
    activity, options = active.get(workspace.task), workspace.options
    if not (activity and activity.failure) or options.approvals != "auto" or options.yolo:
        return ""
    if activity.warning in workspace.warnings:  # It speaks of a call that went ahead.
        workspace.warnings.remove(activity.warning)
    activity.warning = ""
    workspace.warn(f"No checkpoint could be taken, so edits and commands now ask first. {activity.failure}")
    return activity.failure


def _note_outcome(activity: Activity, failure: str) -> None:
    """Later tasks start at a lower level until a snapshot succeeds again."""
    workspace = activity.workspace
    path = os.path.join(workspace.home.project_store(workspace.options.project), SNAPSHOT_FAILURE_FILE)
    activity.failure, activity.has_snapshot = failure, not failure
    with suppress(OSError):
        if failure:
            write_private(path, failure.encode(errors="replace"), sync=False)
        else:
            os.unlink(path)


def disown(workspace: Workspace, paths: Iterable[str]) -> None:
    """Marks changes to these real paths as the user's, since the running check knows that it did not make them."""
    if activity := active.get(workspace.task):
        activity.disowned = set(paths)


def is_untouched(workspace: Workspace) -> bool:
    """Returns whether the project is watched, and nothing in it was touched since the task's checkpoint last looked."""
    activity = active.get(workspace.task)
    return activity is not None and is_enabled(workspace.options) and _is_quiet(activity)


def _is_quiet(activity: Activity) -> bool:
    return not activity.looks_running and activity.recorder.is_quiet()


async def share(workspace: Workspace) -> None:
    """Notes that a worker is about to work in this very folder, since its calls do not pass through here."""
    await before_change(workspace, ())
    await after_change(workspace, ())
    _activity_of(workspace).is_shared = True


def _activity_of(workspace: Workspace) -> Activity:
    activity = active.get(workspace.task) or active.setdefault(workspace.task, Activity(workspace))
    activity.workspace.commands = activity.workspace.commands or workspace.commands
    return activity


async def _record(
    activity: Activity, workspace: Workspace, paths: tuple[str, ...], job: "Callable[[], Report]"
) -> None:
    if not paths and _is_quiet(activity):
        return
    try:
        failure, warnings = await _look(activity, job)
    except (TeatroError, OSError) as error:
        from teatro_actors.executor.checkpoints.record import explain

        failure, warnings = explain(error), ()
    for warning in warnings:
        workspace.warn(warning)
    if failure or not (paths or activity.failure or activity.has_snapshot):
        _note_outcome(activity, failure)
    if failure:
        activity.warning = f"No checkpoint was taken, so undo cannot take this back. {failure}"
        workspace.warn(activity.warning)


async def _look(activity: Activity, job: Callable[[], T]) -> T:
    activity.looks_running += 1
    try:
        return await asyncio.wrap_future(_submit(activity.workspace, job))
    finally:
        activity.looks_running -= 1


def _submit(workspace: Workspace, job: Callable[[], T]) -> "Future[T]":
    global _has_worked
    from teatro_actors.executor.checkpoints.queue import submit

    _has_worked = True
    return submit(workspace.options.project, job)


def end(workspace: Workspace, at: float | None = None) -> None:
    """Starts the task's last comparison, which all later work on the store waits for."""
    activity = active.pop(workspace.task, None)
    # A subagent is never prepared, so being unknown here does not mean that it began before a restart.
    if not is_enabled(workspace.options) or (workspace.options.parent and not activity):
        return
    activity = activity or Activity(workspace)
    recorder, author, ended = activity.recorder, activity.take_author(), at or time.time()
    left_a_job = activity.has_job and not activity.commands_running
    _submit(workspace, lambda: recorder.finish(author, ended, left_a_job)).add_done_callback(_log_failure)


def _log_failure(finished: "Future[None]") -> None:
    """The checkpoint then stays unfinished, which undo reports."""
    if error := finished.exception():
        log_failure("executor", error)


def close() -> None:
    for activity in list(active.values()):
        end(activity.workspace)
    if _has_worked:
        from teatro_actors.executor.checkpoints.queue import drain

        drain()
