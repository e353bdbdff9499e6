"""Says first which of a test run's failures are new. It follows the checkpoint's look, which the answer rests on."""

from msgspec.structs import replace

from teatro_actors.executor.observers import Observer
from teatro_actors.executor.tool import text
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.tools import Intent, Output, ToolSpec


class MarkedFailures(Observer):
    async def after_call(self, spec: ToolSpec, intent: Intent | None, workspace: Workspace, output: Output) -> Output:
        if not workspace.failed_tests:
            return output
        from teatro_actors.executor.quality import marking

        summaries = [await marking.summary(failed, workspace) for failed in workspace.failed_tests]
        return replace(output, text=text(*filter(None, summaries)) + output.text)


OBSERVER = MarkedFailures()
