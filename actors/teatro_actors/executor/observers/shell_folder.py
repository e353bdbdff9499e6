"""Says where a file was written when the shell stands elsewhere, since the model may expect it beside the shell."""

from msgspec.structs import replace

from teatro_actors.executor.observers import Observer
from teatro_actors.executor.tool import text
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.tools import Intent, Output, ToolSpec
from teatro_core.util.project import is_within


class ShellFolder(Observer):
    async def after_call(self, spec: ToolSpec, intent: Intent | None, workspace: Workspace, output: Output) -> Output:
        start, shell = workspace.options.folder, workspace.folder
        if shell == start or output.error or not intent or all(is_within(path, shell) for path in intent.writes):
            return output
        note = f"\n[File tools start from {start}, and not from the shell's folder, {shell}.]"
        return replace(output, text=output.text + text(note))


OBSERVER = ShellFolder()
