"""The hidden tool that runs the user's hooks for one event."""

import codecs
import re
from typing import Literal, get_args

import msgspec

from teatro_actors.executor.tool import Tool, clip, text
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.hooks import HOOK_TOOL, Hook, HookEvent
from teatro_core.messages.tools import Arguments, Excerpt, Output

Outcome = Literal["deny", "error", "ask", "allow", "pass"]  # the strictest first
Parts = list[str | Excerpt]

MAX_REMARK_SIZE = 10_000
VERBS = {"deny": "denies this", "ask": "asks for approval", "allow": "allows this"}
# An answer after a stray line of output must not pass for plain text: it may be a denial.
_MEANT_AS_JSON = rb'\A\{|(?m:^[ \t]*\{\s*"(?:decision|reason|context)")'


class RunHooks(Arguments, frozen=True):
    """Run the hooks for an event. The result's first line is deny, error, ask, allow or pass."""

    event: HookEvent
    tool: str = ""
    arguments: str = ""
    text: str = ""
    cut: bool = False


class _Answer(msgspec.Struct, forbid_unknown_fields=True):
    decision: Literal["allow", "deny", "ask"] | None = None
    reason: str = ""
    context: str = ""


async def run_hooks(arguments: RunHooks, workspace: Workspace) -> Output:
    hooks = [hook for hook in workspace.options.hooks if hook.concerns(arguments.event, arguments.tool)]
    event = msgspec.json.encode(arguments) + b"\n"
    results = [await _run(hook, event, workspace) for hook in hooks]
    strictest: Outcome = min((outcome for outcome, _ in results), key=get_args(Outcome).index, default="pass")
    return Output(text=text(strictest, *(part for _, parts in results for part in parts)), verdict=strictest)


async def _run(hook: Hook, event: bytes, workspace: Workspace) -> tuple[Outcome, Parts]:
    """The session's exports stay out, since with them a model could choose what a guard runs."""
    name = f"\nThe {hook.event} hook `{hook.command}`"
    if hook.scripts:
        from teatro_lib.settings.scripts import change_in

        if change := change_in(workspace.options.project, dict(hook.scripts)):
            return "error", [f"{name} did not run: {change}"]
    ran = await workspace.run_command(
        hook.command, folder=workspace.options.project, stdin=event, timeout=hook.timeout_seconds, quiet=True
    )
    if ran.status is None:
        return "error", [f"{name} did not end within {hook.timeout_seconds:g} s."]
    if ran.status:
        return "error", [f"{name} failed with exit code {ran.status}." + ("\n" if ran.text else ""), *ran.text]
    printed = ran.data.removeprefix(codecs.BOM_UTF8).strip()
    if not re.search(_MEANT_AS_JSON, printed):
        return "pass", _remark(printed)
    try:
        answer = msgspec.json.decode(printed, type=_Answer)
    except (msgspec.DecodeError, UnicodeError) as error:
        return "error", [f"{name} must print one JSON object and nothing else: {error}."]
    parts: Parts = []
    if answer.decision and (answer.decision != "allow" or answer.reason):
        parts.append(f"{name} {VERBS[answer.decision]}{':' if answer.reason else '.'}")
    parts += _remark(answer.reason.encode(), " " if parts else "\n") + _remark(answer.context.encode())
    return answer.decision or "pass", parts


def _remark(data: bytes, lead: str = "\n") -> Parts:
    cut = [f"\n[Cut after {MAX_REMARK_SIZE} bytes.]"] if len(data) > MAX_REMARK_SIZE else []
    return [lead, clip(data, 0, min(len(data), MAX_REMARK_SIZE)), *cut] if data else []


TOOLS = (Tool(HOOK_TOOL, RunHooks, "execute", run_hooks, hidden=True, traits=("at_home", "verbatim", "runs_hooks")),)
