"""Records the numbered lines of every result, so that a later edit can name them."""

import asyncio

from teatro_actors.executor.observers import Observer
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.tools import Intent, Output, ToolSpec


class VisibleLines(Observer):
    async def after_call(self, spec: ToolSpec, intent: Intent | None, workspace: Workspace, output: Output) -> Output:
        if not output.error and (numbered := [part for part in output.text if part.first_line and part.source]):
            from teatro_actors.executor.files.shown_lines import record

            await asyncio.to_thread(record, numbered, workspace)
        return output


OBSERVER = VisibleLines()
