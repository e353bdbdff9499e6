"""Notes what file tools write in a copy, keeps its links within it, and has earlier tasks' leftovers pruned."""

import asyncio
import os
from collections import deque

from msgspec.structs import replace

from teatro_actors.executor.observers import Observer
from teatro_actors.executor.tool import text
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.tasks import EndTask, TaskContext
from teatro_core.messages.tools import Intent, Output, ToolSpec
from teatro_core.runtime.home import Home
from teatro_lib.git.program import checkouts_folder


class Copies(Observer):
    def __init__(self) -> None:
        self._running: set[str] = set()
        self._ended: deque[str] = deque(maxlen=256)

    async def before_call(self, spec: ToolSpec, intent: Intent | None, workspace: Workspace) -> None:
        # A task on a worker sweeps as it is placed, since this may be the worker's machine.
        if workspace.task not in self._running and not workspace.options.on:
            for sentence in await self.sweep(workspace):
                workspace.warn(sentence)
        if workspace.options.parent and not workspace.options.on and spec.effect == "write" and intent:
            from teatro_actors.executor.git.checkout import keep_originals

            await asyncio.to_thread(keep_originals, workspace, intent.writes)

    async def after_call(self, spec: ToolSpec, intent: Intent | None, workspace: Workspace, output: Output) -> Output:
        options = workspace.options
        if (
            (options.parent or options.worktree)
            and not options.on
            and spec.effect == "write"
            and intent
            and not output.error
        ):
            from teatro_actors.executor.git.checkout import note_written

            await asyncio.to_thread(note_written, workspace, intent.writes)
        if spec.effect == "execute" and not options.on and options.project != options.owner:
            return await _with_links_led_into_copy(workspace, output)
        return output

    def task_ended(self, home: Home, context: TaskContext, end: EndTask) -> None:
        self._running -= {context.task}
        self._ended.append(context.task)

    def close(self) -> None:
        from teatro_actors.executor.scratch import finish_removals

        finish_removals()

    async def sweep(self, workspace: Workspace) -> list[str]:
        """Returns what to tell the user, who follows neither a subagent nor a lone call."""
        options, home = workspace.options, workspace.home
        self._running |= {workspace.task}
        if options.parent or options.direct:
            return []
        environment = workspace.variables
        checkouts = os.path.dirname(checkouts_folder("checkouts", home, options.project, environment))
        if not (os.path.isdir(checkouts) or os.path.isdir(home.file("peers"))):
            return []
        from teatro_actors.executor import leftovers

        running = {task.partition(".")[0] for task in self._running}  # A subagent's id starts with its parent's.
        return await asyncio.to_thread(leftovers.sweep, workspace, running, tuple(self._ended))


async def _with_links_led_into_copy(workspace: Workspace, output: Output) -> Output:
    from teatro_actors.executor.copies.tracked_links import TrackedLinks
    from teatro_actors.executor.git.ignored import listed

    tracked = workspace.state(TrackedLinks)
    if not tracked.may_have_changed(workspace.options.project):
        return output
    if not (names := await asyncio.to_thread(tracked.lead_into_copy, workspace)):
        return output
    note = (
        f"\n[Git checked out links that led to the original project: {listed(names)}. They lead into this copy now. "
        "If this command used them, it used the wrong files: run that part again.]"
    )
    return replace(output, text=output.text + text(note))


OBSERVER = Copies()
