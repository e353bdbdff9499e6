"""Reads what a hook for Claude Code meant by its exit code and its output."""

from contextlib import suppress
from typing import Literal

import msgspec
from msgspec import Struct

Decision = Literal["stop", "deny", "ask", "allow", "pass"]

BLOCKING_CODE = 2
CAN_BLOCK = ("PreToolUse", "PostToolUse", "PostToolUseFailure", "UserPromptSubmit", "Stop")
PRINTS_CONTEXT = ("UserPromptSubmit", "SessionStart")


class _Permission(Struct, frozen=True, rename="camel"):
    behavior: Literal["allow", "deny"] | None = None
    message: str | None = None
    interrupt: bool = False
    updated_input: object = None


class _Specific(Struct, frozen=True, rename="camel"):
    permission_decision: Literal["allow", "deny", "ask", "defer"] | None = None
    permission_decision_reason: str | None = None
    additional_context: str | None = None
    updated_input: object = None
    updated_tool_output: object = None
    decision: _Permission | None = None


class _Output(Struct, frozen=True, rename="camel"):
    goes_on: bool = msgspec.field(default=True, name="continue")
    stop_reason: str | None = None
    system_message: str | None = None
    decision: Literal["approve", "block"] | None = None
    reason: str | None = None
    hook_specific_output: _Specific | None = None


class Answer(Struct):
    """The model gets `context`, and the `reason` of a denial. The user gets the `warnings`."""

    decision: Decision = "pass"
    reason: str = ""
    context: str = ""
    warnings: list[str] = []


def read_answer(event: str, status: int, stdout: str, stderr: str) -> Answer:
    """As in Claude Code, a hook that fails blocks nothing. Only exit code 2 and a decision in JSON do."""
    answer, output, stdout, stderr = Answer(), None, stdout.strip("\ufeff \t\r\n"), stderr.strip()
    document = None
    with suppress(msgspec.DecodeError, RecursionError):
        document = msgspec.json.decode(stdout, type=dict[str, object])
    if document is not None:
        try:
            output = msgspec.convert(document, _Output)
        except msgspec.ValidationError as error:
            answer.warnings.append(f"printed JSON that is no valid answer: {error}.")
    if output:
        _read_output(event, output, answer)
    elif status == 0 and document is None and event in PRINTS_CONTEXT:
        answer.context = stdout
    if status == BLOCKING_CODE and event in CAN_BLOCK:
        if answer.decision not in ("stop", "deny"):
            answer.decision, answer.reason = "deny", ""
        answer.reason = answer.reason or stderr
    elif status and document is None:
        answer.warnings.append(f"failed with exit code {status}, which blocks nothing. {stderr}".rstrip())
    return answer


def _read_output(event: str, output: _Output, answer: Answer) -> None:
    specific = output.hook_specific_output or _Specific()
    permission = specific.decision or _Permission()
    answer.context = specific.additional_context or ""
    if output.system_message:
        answer.warnings.append(f"says: {output.system_message}")
    if event == "PreToolUse" and specific.permission_decision:
        answer.decision = "ask" if specific.permission_decision == "defer" else specific.permission_decision
        answer.reason = specific.permission_decision_reason or ""
    elif event == "PermissionRequest" and permission.behavior:
        answer.decision = "stop" if permission.behavior == "deny" and permission.interrupt else permission.behavior
        answer.reason = permission.message or ""
    elif output.decision == "block" and event in CAN_BLOCK:
        answer.decision, answer.reason = "deny", output.reason or ""
    elif output.decision == "approve" and event == "PreToolUse":
        answer.decision = "allow"
    elif output.decision == "block" and event == "PreCompact":
        answer.warnings.append(f"cannot hold off compaction. {output.reason or ''}".rstrip())
    if specific.updated_input or permission.updated_input or specific.updated_tool_output:
        answer.warnings.append("wants to rewrite a call or its result, which Teatro does not do.")
        if answer.decision == "allow":  # It allowed another call than this one.
            answer.decision = "pass"
    if not output.goes_on and event not in ("Notification", "PreCompact"):
        answer.decision, answer.reason = "stop", output.stop_reason or ""
    if answer.decision == "allow":
        answer.reason = ""
