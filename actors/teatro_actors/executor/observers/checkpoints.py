"""Looks at the project before and after each call that could change files, for the task's checkpoint."""

from msgspec.structs import replace

from teatro_actors.executor.checkpoints import activity
from teatro_actors.executor.observers import Observer
from teatro_actors.executor.tool import text
from teatro_actors.executor.workspace import Workspace, workspace_for
from teatro_core.messages.tasks import EndTask, TaskContext
from teatro_core.messages.tools import Intent, Output, ToolSpec
from teatro_core.runtime.home import Home

_UNCONFINED = "A command ran outside the sandbox. Undo cannot take back what it changed outside the project."


class Checkpoints(Observer):
    def task_prepared(self, home: Home, context: TaskContext) -> None:
        activity.prepare(workspace_for(home, context))

    async def before_call(self, spec: ToolSpec, intent: Intent | None, workspace: Workspace) -> None:
        if _can_change_files(spec, intent, workspace):
            await activity.before_change(workspace, _written(spec, intent))

    async def after_call(self, spec: ToolSpec, intent: Intent | None, workspace: Workspace, output: Output) -> Output:
        if _can_change_files(spec, intent, workspace):
            await activity.after_change(workspace, _written(spec, intent))
            if spec.commands and workspace.unconfined and activity.is_enabled(workspace.options):
                workspace.warn(_UNCONFINED)
        current = activity.active.get(workspace.task)
        if current is None or not current.warning or spec.hidden:
            return output
        warning, current.warning = current.warning, ""
        return replace(output, text=(*output.text, *text(f"\n[{warning}]")))

    def task_ended(self, home: Home, context: TaskContext, end: EndTask) -> None:
        if activity.may_have_changed(context.task):
            activity.end(workspace_for(home, context, end.session), end.at)
        activity.forget(context.task)

    def close(self) -> None:
        activity.close()


def _written(spec: ToolSpec, intent: Intent | None) -> tuple[str, ...]:
    return intent.writes if intent and spec.effect == "write" else ()


def _can_change_files(spec: ToolSpec, intent: Intent | None, workspace: Workspace) -> bool:
    if spec.effect in ("none", "read") or workspace.changes_nothing or "no_checkpoint" in spec.traits:
        return False
    if spec.effect == "write" and intent and intent.digest and not intent.writes:
        return False  # Its changes were planned, and there are none, as after a subagent that only looked.
    if spec.hidden:  # the checks that follow a task have nothing to do if it changed nothing
        return spec.effect == "write" or bool(workspace.options.direct) or activity.may_have_changed(workspace.task)
    only_fetches = "fetches" in spec.traits or (bool(spec.urls) and not (spec.paths or spec.commands))
    return not (only_fetches or workspace.staged or workspace.options.mode in ("ask", "review"))


OBSERVER = Checkpoints()
