"""Starting tasks and commands."""

import asyncio
import os
from typing import Annotated

from msgspec import Meta

from teatro.config.resolve import TaskMode
from teatro.sdk.result import Result
from teatro.web.daemon import Daemon
from teatro.web.following import detach_from_start, folder_within, wait_for_task
from teatro.web.registry import Body, route
from teatro.web.routes.sessions import Number
from teatro_core.messages.base import Record
from teatro_core.messages.policy import ApprovalLevel


class NewTask(Body, frozen=True):
    """With no `session`, it starts a new one. `approve` is `--yolo`. Unless `interactive`, it never asks.

    With `wait`, the reply comes when the task has ended.
    """

    goal: str
    session: Number | None = None
    title: str = ""
    model: str | None = None
    mode: TaskMode | None = None
    approve: bool = False
    approvals: ApprovalLevel | None = None
    interactive: bool = True
    wait: bool = False


class StartedTask(Record, frozen=True):
    """The task's events are those above `after`. `result` is null unless it was waited for."""

    task: str
    session_id: int | None
    after: int
    result: Result | None


class ShellCommand(Body, frozen=True):
    """`cwd` must stay inside the daemon's folder. `timeout` is in seconds. `approve` is `--yolo`."""

    command: Annotated[str, Meta(min_length=1)]
    cwd: str = "."
    timeout: Annotated[float, Meta(gt=0, le=3600)] = 120
    approve: bool = False
    approvals: ApprovalLevel | None = None


@route("POST", "/v1/tasks")
async def start_task(daemon: Daemon, caller: str, body: NewTask) -> StartedTask:
    """Start a task. It goes on with no client, and waits at its approvals."""
    client = daemon.connect_as(caller)
    detach_from_start(client)
    try:
        session = await client.start(
            body.goal,
            body.interactive,
            resume=body.session,
            rejoin=False if body.session is None else None,
            title=body.title,
            model=body.model,
            mode=body.mode,
            yolo=body.approve,
            approvals=body.approvals,
            **daemon.task_arguments,
        )
    except BaseException:
        client.close()
        raise
    after = getattr(session.feed.queue[0], "seq", 1) - 1
    ending = daemon.spawn(wait_for_task(client, session))
    return StartedTask(session.task, session.id, after, await asyncio.shield(ending) if body.wait else None)


@route("POST", "/v1/exec")
async def run_command(daemon: Daemon, caller: str, body: ShellCommand) -> Result:
    """Run one shell command, as a `bash` call: judged by the rules, in the sandbox, and redacted.

    Nobody is asked, so a command that needs an approval has the status `blocked` unless `approve` is set.
    The output is in `final`, or in `error` if the command failed.
    """
    async with daemon.connect_as(caller, folder_within(daemon, body.cwd)) as client:
        if _is_nested_project(client.operations.project, daemon):
            daemon.access.require(caller, "all")
        arguments = {"command": body.command, "timeout": body.timeout}
        return await client.call("bash", arguments, yolo=body.approve, approvals=body.approvals)


def _is_nested_project(root: str, daemon: Daemon) -> bool:
    """A command there would have that project's settings, and none of this one's rules."""
    return root != daemon.project and any(os.path.exists(f"{root}/{marker}") for marker in (".git", ".teatro"))
