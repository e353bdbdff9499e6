"""`run_tests`, `run_lint` and `run_typecheck`."""

import hashlib
import os

from msgspec.structs import replace

from teatro_actors.executor.inspection import resolve_words
from teatro_actors.executor.quality.choice import Chooser
from teatro_actors.executor.shell.bash import commands_of, with_notes
from teatro_actors.executor.tool import Preview, ToolError, text
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.tools import Intent, Output, Text
from teatro_lib.checks import MAX_SECONDS, Check, Kind
from teatro_lib.policy.as_bash import judge_command
from teatro_lib.policy.gate import SessionContext


def preview(kind: Kind, path: str | None, workspace: Workspace) -> Preview:
    """The approval shows the commands, and holds for these alone."""
    shown = "".join(f"$ {check.line(workspace.options.folder)}\n" for check in _permitted(kind, path, workspace))
    return Preview(Intent(digest=hashlib.sha256(os.fsencode(shown)).hexdigest()), text(shown))


async def run(kind: Kind, path: str | None, workspace: Workspace) -> Output:
    shown: Text = ()
    failed = False
    for check in _permitted(kind, path, workspace):
        ran = await workspace.run_command(
            check.command, folder=check.folder, timeout=MAX_SECONDS, environment=workspace.exports
        )
        ending = f"Killed after {MAX_SECONDS} s" if ran.status is None else f"Exit code {ran.status}"
        heading = ("\n" if shown else "") + f"$ {check.line(workspace.options.folder)}\n"
        shown += with_notes(text(heading, *ran.text), [ending])
        failed |= ran.status != 0
    return Output(text=shown, error=failed)


def _permitted(kind: Kind, path: str | None, workspace: Workspace) -> list[Check]:
    """Returns the checks to run. It refuses a command that the gate would deny, or ask about even under --yolo."""
    chooser, options = Chooser(workspace), workspace.options
    if path and not os.path.exists(workspace.resolve(path)):
        raise ToolError(f"{path} does not exist.")
    found = chooser.nearest([workspace.resolve(path)]) if path else chooser.everything()
    checks = [check for check in found if check.kind == kind]
    if not checks:
        raise ToolError(f"No {kind} command was found here. If you know one, run it with bash.")
    context = SessionContext(options.folder, commands_of(workspace).launcher.mechanism)
    for check in checks:
        line = check.line(options.folder)
        verdict = judge_command(line, replace(options, yolo=True), context, lambda w: resolve_words(w, workspace))
        if verdict.action == "deny":
            raise ToolError(f"`{line}` is refused because {verdict.reason}. Do not try to get around this.")
        if verdict.action == "ask":
            raise ToolError(f"`{line}` needs an approval of its own because {verdict.reason}. Run it with bash.")
    return checks
