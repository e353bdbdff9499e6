"""Offers the tools that change a repository. They run git as the user has it set up, hooks included."""

from teatro_actors.executor.tool import text
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.tools import Output
from teatro_core.util.project import is_within
from teatro_lib.git import calls
from teatro_lib.git.changes import literal
from teatro_lib.git.program import MAX_SECONDS

NOBODY_TO_ASK = {b"GIT_EDITOR": b"true", b"GIT_TERMINAL_PROMPT": b"0", b"GH_PROMPT_DISABLED": b"1"}


async def act(call: calls.GitCall, workspace: Workspace) -> Output:
    words, project = call.words(), workspace.options.project
    # Hooks may need an activated environment, but nothing that a command exported follows git out of the sandbox.
    environment = ({} if workspace.unconfined else workspace.exports) | NOBODY_TO_ASK
    if isinstance(call, calls.Push) and call.same_name:
        words[-2] = f"refs/heads/{call.branch}:refs/heads/{call.branch}"
    if isinstance(call, calls.Add | calls.Restore):
        environment[b"GIT_NOGLOB_PATHSPECS"] = b"1"  # or `[id].tsx` would name `i.tsx` too
        hidden = [path[len(project) + 1 :] for path in workspace.options.sandbox.hidden if is_within(path, project)]
        words += literal(await _not_ignored(hidden, workspace), "exclude,top,literal")
    ran = await workspace.run_command(words, timeout=MAX_SECONDS, environment=environment)
    if ran.status == 0:
        return Output(text=ran.text or text("Done."))
    ending = f"Killed after {MAX_SECONDS} s" if ran.status is None else f"Exit code {ran.status}"
    return Output(text=text(*ran.text, f"\n[{ending}]"), error=True)


async def _not_ignored(paths: list[str], workspace: Workspace) -> list[str]:
    """`git add` fails if an ignored file is named, even to exclude it."""
    if not paths:
        return []
    feed = "".join(f"./{path}\0" for path in paths).encode(errors="surrogateescape")
    command, project = ["git", "check-ignore", "-z", "--stdin"], workspace.options.project
    ran = await workspace.run_command(command, timeout=MAX_SECONDS, folder=project, stdin=feed, quiet=True)
    ignored = set(ran.data.decode(errors="surrogateescape").split("\0"))
    return [path for path in paths if f"./{path}" not in ignored]
