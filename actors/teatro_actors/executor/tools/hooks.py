"""The hidden tool that runs the user's hooks for one event."""

import asyncio
import codecs
import re
from typing import Literal, get_args

import msgspec

from teatro_actors.executor.tool import Tool, clip, text
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.hooks import HOOK_TOOL, ClaudeHook, Hook, HookInput
from teatro_core.messages.tools import Excerpt, Output

Outcome = Literal["stop", "deny", "error", "ask", "allow", "pass"]  # the strictest first
Parts = list[str | Excerpt]

MAX_REMARK_SIZE = 10_000
MAX_WARNING_LENGTH = 2000
INPUT_FIELDS = ("event", "tool", "arguments", "text", "cut")
VERBS = {"stop": "stops the task", "ask": "asks for approval", "allow": "allows this"}
# An answer after a stray line of output must not pass for plain text: it may be a denial.
_MEANT_AS_JSON = rb'\A\{|(?m:^[ \t]*\{\s*"(?:decision|reason|context)")'


class _Answer(msgspec.Struct, forbid_unknown_fields=True):
    decision: Literal["allow", "deny", "ask"] | None = None
    reason: str = ""
    context: str = ""


async def run_hooks(given: HookInput, workspace: Workspace) -> Output:
    """Teatro's own hooks run one after the other. Claude Code's follow, side by side as they do there."""
    hooks = [hook for hook in workspace.options.hooks if hook.concerns(given.event, given.tool, given.case)]
    event = msgspec.json.encode({name: getattr(given, name) for name in INPUT_FIELDS}) + b"\n"
    results = [await _run(hook, event, workspace) for hook in hooks if not hook.claude]
    others = (_run_claude(hook, hook.claude, given, workspace) for hook in hooks if hook.claude)
    results += [result for several in await asyncio.gather(*others) for result in several]
    results.sort(key=lambda result: get_args(Outcome).index(result[0]))
    strictest: Outcome = results[0][0] if results else "pass"
    return Output(text=text(strictest, *(part for _, parts in results for part in parts)), verdict=strictest)


async def _run_claude(
    hook: Hook, claude: ClaudeHook, given: HookInput, workspace: Workspace
) -> list[tuple[Outcome, Parts]]:
    from teatro_actors.executor.claude_hooks.running import run_claude_hook

    name = f"The {claude.event} hook `{hook.command}`"
    if change := _changed_script(hook, workspace):
        if claude.event == "PreToolUse":
            return [("error", [f"\n{name} did not run: {change}"])]
        workspace.warn(f"{name} did not run: {change}")
        return []
    results: list[tuple[Outcome, Parts]] = []
    for answer in await run_claude_hook(hook, claude, given, workspace):
        for warning in answer.warnings:  # The redactor finds no secret that is cut, so the cut is between words.
            is_long = len(warning) > MAX_WARNING_LENGTH
            workspace.warn(f"{name} {warning[:MAX_WARNING_LENGTH].rpartition(' ')[0] + ' …' if is_long else warning}")
        results.append((answer.decision, _said(hook, f"\n{name}", answer.decision, answer.reason, answer.context)))
    return results


def _changed_script(hook: Hook, workspace: Workspace) -> str:
    if not hook.scripts:
        return ""
    from teatro_lib.settings.scripts import change_in

    return change_in(workspace.options.project, dict(hook.scripts))


async def _run(hook: Hook, event: bytes, workspace: Workspace) -> tuple[Outcome, Parts]:
    """The session's exports stay out, since with them a model could choose what a guard runs."""
    name = f"\nThe {hook.event} hook `{hook.command}`"
    if change := _changed_script(hook, workspace):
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
    return answer.decision or "pass", _said(hook, name, answer.decision or "pass", answer.reason, answer.context)


def _said(hook: Hook, name: str, decision: Outcome, reason: str, context: str) -> Parts:
    if decision == "deny":  # The reason comes first, since a client shows only the start of the line.
        return [*_remark(reason.encode() or b"It gave no reason."), f" (`{hook.command}`)", *_remark(context.encode())]
    parts: Parts = []
    if decision != "pass" and (decision != "allow" or reason):
        parts.append(f"{name} {VERBS[decision]}{':' if reason else '.'}")
    return parts + _remark(reason.encode(), " " if parts else "\n") + _remark(context.encode())


def _remark(data: bytes, lead: str = "\n") -> Parts:
    cut = [f"\n[Cut after {MAX_REMARK_SIZE} bytes.]"] if len(data) > MAX_REMARK_SIZE else []
    return [lead, clip(data, 0, min(len(data), MAX_REMARK_SIZE)), *cut] if data else []


TOOLS = (Tool(HOOK_TOOL, HookInput, "execute", run_hooks, hidden=True, traits=("at_home", "verbatim", "runs_hooks")),)
