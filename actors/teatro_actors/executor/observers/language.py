"""Adds to an edit's result the errors that it brought."""

import asyncio
import os
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

from teatro_actors.executor.observers import Observer
from teatro_actors.executor.tool import ToolError
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.tasks import TaskContext
from teatro_core.messages.tools import Intent, Output, ToolSpec
from teatro_core.runtime.home import Home

if TYPE_CHECKING:
    from teatro_actors.executor.language.source import Source


class _Before(dict[Intent, "list[Source]"]):
    """The source files of a session's running edits, as they were."""


class NewErrors(Observer):
    _has_swept = False

    def task_prepared(self, home: Home, context: TaskContext) -> None:
        """The first task clears away the temporary folders of an executor that was killed."""
        if self._has_swept:
            return
        self._has_swept, folder = True, home.file("run", "scratch")
        if os.path.isdir(folder) and (names := os.listdir(folder)):
            from teatro_actors.executor.scratch import remove_leftovers

            links = [os.path.join(folder, name) for name in names]
            asyncio.get_running_loop().run_in_executor(None, remove_leftovers, links)

    async def before_call(self, spec: ToolSpec, intent: Intent | None, workspace: Workspace) -> None:
        if spec.effect != "write" or not intent or workspace.staged or not workspace.options.features.diagnostics:
            return
        from teatro_actors.executor.language.catalogue import is_served

        for path in intent.writes:
            with suppress(ToolError, OSError):
                if is_served(path, workspace):
                    from teatro_actors.executor.language.source import load

                    before = workspace.state(_Before)
                    others = [source for source in before.get(intent, ()) if source.path != path]
                    before[intent] = [*others, load(path, workspace)]

    async def after_call(self, spec: ToolSpec, intent: Intent | None, workspace: Workspace, output: Output) -> Output:
        before = workspace.state(_Before).pop(intent, None) if intent and spec.effect == "write" else None
        if not before or output.error:
            return output
        from teatro_actors.executor.language.diagnostics import after_edit

        return await after_edit(before, "moves_code" in spec.traits, workspace, output)

    def close(self) -> None:
        if pool := sys.modules.get("teatro_actors.executor.language.pool"):
            pool.close()


OBSERVER = NewErrors()
