"""Runs one hook for Claude Code, once for each of the calls that it would have seen there."""

import asyncio
import os
import uuid
from typing import Any

import msgspec

from teatro_actors.executor.claude_hooks.answers import Answer, read_answer
from teatro_actors.executor.claude_hooks.calls import ClaudeCall, claude_calls, meets
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.hooks import ClaudeHook, Hook, HookInput
from teatro_core.messages.tasks import TaskOptions
from teatro_lib.other_agents.claude_hooks import TOOL_EVENTS, matches

# It runs $1, and prints a NUL and then stderr after the output. A pipe would wait for what the hook left running.
WITH_STDERR = (
    'file=$(mktemp) && exec 8>"$file" 9<"$file" && rm -f "$file" || exit; '
    "bash -c \"$1\" 2>&8 8>&- 9<&-; status=$?; printf '\\0'; cat <&9; exit $status"
)
MODES = {"ask": "default", "edits": "acceptEdits", "auto": "auto"}


class _Background(set[asyncio.Task[Answer]]):
    """Session state, which keeps the hooks that nobody waits for from being collected."""


async def run_claude_hook(hook: Hook, claude: ClaudeHook, given: HookInput, workspace: Workspace) -> list[Answer]:
    """The task's end would kill an asynchronous hook, so at that event it is waited for like any other."""
    folder = os.path.normpath(os.path.join(workspace.options.project, claude.folder))
    common = {
        # Hooks name temporary files after it, so it must differ between projects.
        "session_id": str(uuid.uuid5(uuid.NAMESPACE_URL, workspace.session)),
        "transcript_path": os.devnull,
        "cwd": workspace.folder,
        "permission_mode": _mode(workspace.options),
        "hook_event_name": claude.event,
    }
    answers = []
    for fields in _inputs(claude, given, folder, workspace):
        run = _run(hook, claude, common | fields, folder, workspace)
        if not claude.is_async:
            answers.append(await run)
        elif given.event == "taskEnd":
            answers.append(Answer(warnings=(await run).warnings))
        else:
            running = workspace.state(_Background)
            running.add(started := asyncio.create_task(run))
            started.add_done_callback(running.discard)
    return answers


async def _run(hook: Hook, claude: ClaudeHook, fields: dict[str, Any], folder: str, workspace: Workspace) -> Answer:
    variables = {"CLAUDE_PROJECT_DIR": folder, **dict(claude.variables)}
    ran = await workspace.run_command(
        ("bash", "-c", WITH_STDERR, "hook", hook.command),
        folder=folder,
        stdin=msgspec.json.encode(fields) + b"\n",
        timeout=hook.timeout_seconds,
        environment={os.fsencode(name): os.fsencode(value) for name, value in variables.items()},
    )
    if ran.status is None:
        return Answer(warnings=[f"did not end within {hook.timeout_seconds:g} s, which blocks nothing."])
    stdout, _, stderr = ran.data.decode(errors="replace").partition("\0")
    answer = read_answer(claude.event, ran.status, stdout, stderr)
    if answer.decision == "allow" and not claude.may_allow:
        answer.decision = "pass"
    return answer


def _inputs(claude: ClaudeHook, given: HookInput, folder: str, workspace: Workspace) -> list[dict[str, Any]]:
    if claude.event not in TOOL_EVENTS:
        return [_event_fields(claude.event, given)]
    calls = [
        call for call in claude_calls(given.tool, given.arguments, workspace) if matches(claude.matcher, call.name)
    ]
    if claude.event == "PostToolUse":  # A formatter would fail on a file that was moved or deleted.
        calls = [call for call in calls if call.name != "Edit" or os.path.exists(call.path)]
    return [
        {"tool_name": call.name, "tool_input": call.input, "tool_use_id": given.call_id, **_outcome(call, given)}
        for call in calls
        if meets(claude.condition, given.tool, call, folder, workspace)
    ]


def _outcome(call: ClaudeCall, given: HookInput) -> dict[str, Any]:
    if given.case == "failed":
        return {"error": given.text, "is_interrupt": False}
    if given.case != "succeeded":
        return {}
    if call.name == "Bash":
        return {"tool_response": {"stdout": given.text, "stderr": "", "interrupted": False, "isImage": False}}
    return {"tool_response": {"success": True, "content": given.text} | ({"filePath": call.path} if call.path else {})}


def _event_fields(event: str, given: HookInput) -> dict[str, Any]:
    match event:
        case "SessionStart":
            return {"source": "compact" if given.event == "beforeCompaction" else given.case}
        case "UserPromptSubmit":
            return {"prompt": given.text}
        case "Stop":
            return {"stop_hook_active": given.case == "again", "last_assistant_message": given.text}
        case "PreCompact":
            return {"trigger": given.case, "custom_instructions": ""}
    return {"notification_type": "permission_prompt", "title": "Teatro", "message": given.text}


def _mode(options: TaskOptions) -> str:
    if options.mode != "agent":
        return "plan"
    return "bypassPermissions" if options.yolo else MODES[options.approvals]
