"""Finds the messages of a session that it can go back to, and the changes that were made since each."""

from collections.abc import Iterable
from typing import NamedTuple

from teatro.sdk.connection import Operation
from teatro.sdk.operations import Operations
from teatro.services import checkpoints
from teatro_core.messages import events as e
from teatro_core.messages.checkpoints import CheckpointInfo


class Point(NamedTuple):
    """A message that began a task. `changes` are those of this task and all later ones, the newest first."""

    started: e.TaskStarted
    message: e.UserMessage
    changes: tuple[CheckpointInfo, ...]


def points(operations: Operations, session: int) -> Operation[list[Point]]:
    """Lists the newest first. A checkpoint is found by its task, since a fork shares tasks with its original."""
    tasks = _tasks((yield from operations.stored_events(session)))
    in_force = {each.task: each for each in (yield from checkpoints.listing(operations)) if _holds_changes(each)}
    found: list[Point] = []
    changes: tuple[CheckpointInfo, ...] = ()
    for started, message in reversed(tasks):
        if started.task in in_force:
            changes += (in_force[started.task],)
        if message:
            found.append(Point(started, message, changes))
    return found


def _holds_changes(checkpoint: CheckpointInfo) -> bool:
    if checkpoint.state == "done":
        return bool(checkpoint.path_count or checkpoint.changed_git)
    return checkpoint.state != "undone"


def _tasks(events: Iterable[e.Event]) -> list[tuple[e.TaskStarted, e.UserMessage | None]]:
    """A task's own message follows any that the last task left unread, and comes before its first steer."""
    tasks: list[tuple[e.TaskStarted, e.UserMessage | None]] = []
    is_opening = False
    for event in events:
        if isinstance(event, e.TaskStarted):
            tasks.append((event, None))
            is_opening = True
        elif isinstance(event, e.InputQueued | e.AssistantComplete):
            is_opening = False
        elif isinstance(event, e.UserMessage) and is_opening:
            tasks[-1] = (tasks[-1][0], None if event.is_wake_up else event)
    return tasks
