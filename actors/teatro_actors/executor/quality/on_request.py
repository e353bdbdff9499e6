"""`run_tests`, `run_lint` and `run_typecheck`."""

import hashlib
import os
import time

from msgspec.structs import replace

from teatro_actors.executor.files.paths import is_test_path
from teatro_actors.executor.inspection import resolve_words
from teatro_actors.executor.quality.choice import Chooser
from teatro_actors.executor.quality.ecosystems import native_commands
from teatro_actors.executor.quality.selection import narrowed
from teatro_actors.executor.shell.bash import commands_of, with_notes
from teatro_actors.executor.tool import Preview, ToolError, text
from teatro_actors.executor.workspace import FailedTests, Workspace
from teatro_core.messages.tools import Intent, Output, Text
from teatro_lib.checks import MAX_SECONDS, Check, Kind
from teatro_lib.policy.as_bash import judge_command
from teatro_lib.policy.gate import SessionContext


def preview(kind: Kind, path: str | None, name: str, workspace: Workspace) -> Preview:
    """The approval shows the commands, and holds for these alone."""
    checks = _permitted(kind, path, name, workspace)
    shown = "".join(f"$ {check.line(workspace.options.folder)}\n" for check in checks)
    return Preview(Intent(digest=hashlib.sha256(os.fsencode(shown)).hexdigest()), text(shown))


async def run(kind: Kind, path: str | None, name: str, workspace: Workspace) -> Output:
    shown: Text = ()
    failed = False
    for check in _permitted(kind, path, name, workspace):
        began = time.monotonic()
        ran = await workspace.run_command(
            check.command, folder=check.folder, timeout=MAX_SECONDS, environment=workspace.exports
        )
        ending = f"Killed after {MAX_SECONDS} s" if ran.status is None else f"Exit code {ran.status}"
        heading = ("\n" if shown else "") + f"$ {check.line(workspace.options.folder)}\n"
        shown += with_notes(text(heading, *ran.text), [ending])
        failed |= ran.status != 0
        if ran.status and kind == "test" and not workspace.options.direct:
            workspace.failed_tests.append(FailedTests(check, ran, time.monotonic() - began))
    return Output(text=shown, error=failed)


def _permitted(kind: Kind, path: str | None, name: str, workspace: Workspace) -> list[Check]:
    """Returns the checks to run. It refuses a command that the gate would deny, or ask about even under --yolo."""
    chooser, options = Chooser(workspace), workspace.options
    if path and "::" in path and kind == "test":  # It is a test's id, as pytest prints it.
        path, _, name = path.partition("::")
    if path and not os.path.exists(workspace.resolve(path)):
        raise ToolError(f"{path} does not exist.")
    found = chooser.nearest([workspace.resolve(path)]) if path else chooser.everything()
    checks = [check for check in found if check.kind == kind]
    if not checks:
        raise ToolError(f"No {kind} command was found here. If you know one, run it with bash.")
    if kind == "test":
        checks = _chosen_tests(checks, workspace.resolve(path) if path else "", name, chooser)
    context = SessionContext(options.folder, commands_of(workspace).launcher.mechanism)
    for check in checks:
        line = check.line(options.folder)
        verdict = judge_command(line, replace(options, yolo=True), context, lambda w: resolve_words(w, workspace))
        if verdict.action == "deny":
            raise ToolError(f"`{line}` is refused because {verdict.reason}. Do not try to get around this.")
        if verdict.action == "ask":
            raise ToolError(f"`{line}` needs an approval of its own because {verdict.reason}. Run it with bash.")
    return checks


def _chosen_tests(checks: list[Check], path: str, name: str, chooser: Chooser) -> list[Check]:
    """A path that holds no tests only names its package. Make cannot choose tests, so their own runner is used."""
    chosen = []
    for check in checks:
        folder = chooser.folder(check.folder)
        inner = path.removeprefix(check.folder + "/") if path.startswith(check.folder + "/") else ""
        inner = inner if is_test_path(inner) else ""
        if not (inner or name):
            continue
        commands = [check.command]
        if check.command.startswith("make "):
            commands = [each["test"] for each in native_commands(folder).values() if "test" in each]
        lines = (narrowed(command, folder, inner, name) for command in commands)
        chosen += [replace(check, command=line) for line in lines if line]
    if name and not chosen:
        raise ToolError(f"Teatro cannot choose among the tests of `{checks[0].command}` by name. Run them with bash.")
    return chosen or checks
