"""How a task ended."""

from collections.abc import Sequence
from typing import Any, Literal

from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from teatro_core.messages.base import Record
from teatro_core.messages.events import CheckResult, TaskTerminated
from teatro_core.messages.model import Usage
from teatro_core.runtime.errors import UsageError

EXIT_CODES = {"done": 0, "failed": 1, "stopped": 2, "blocked": 5, "cancelled": 130}


class TotalUsage(Record, frozen=True):
    prompt_tokens: int = 0
    completion_tokens: int = 0
    total_tokens: int = 0
    cached_tokens: int = 0
    cost_usd: float | None = None


class KeptWorktree(Record, frozen=True):
    folder: str
    branch: str


class Merge(Record, frozen=True, kw_only=True):
    """How merging a worktree's work ended. Unless it is `merged`, the project is as it was.

    `files` are those that the task changed. The model has `resolved` some conflicts, and `conflicts` remain.
    """

    outcome: Literal["merged", "unchanged", "conflict", "checks_failed", "refused"]
    message: str
    session_id: int
    files: tuple[str, ...] = ()
    resolved: tuple[str, ...] = ()
    conflicts: tuple[str, ...] = ()
    checks: tuple[CheckResult, ...] = ()
    exit_code: int = 0


class Attempt(Record, frozen=True, kw_only=True):
    """One of several tries at a goal. It has `passed` if it is done, changed something, and every check passed.

    It has not if it removed or switched off tests, in the files `weakened_tests`. In `edited_tests` it changed tests.
    These, `files`, `added` and `removed` describe its change while its worktree is there. `usage` covers its session.
    """

    session_id: int
    id: str
    model: str
    status: str
    passed: bool = False
    checks: tuple[CheckResult, ...] = ()
    files: int = 0
    added: int = 0
    removed: int = 0
    edited_tests: tuple[str, ...] = ()
    weakened_tests: tuple[str, ...] = ()
    usage: TotalUsage = TotalUsage()
    final: str = ""
    error: str | None = None


class Result(Record, frozen=True):
    """What `--json` prints. `status` is `done`, `failed`, `stopped`, `blocked` or `cancelled`."""

    status: str
    final: str = ""
    session_id: int | None = None
    usage: TotalUsage = TotalUsage()
    iteration_count: int = 0
    tool_call_count: int = 0
    elapsed_ms: int = 0
    error: str | None = None
    exit_code: int = 0
    checks: tuple[CheckResult, ...] = ()
    structured: Any = None  # It is the answer that fits the task's output schema.
    worktree: KeptWorktree | UnsetType = UNSET  # It is set if the task's worktree holds work.
    attempts: tuple[Attempt, ...] | UnsetType = UNSET  # They are set after `--attempts`, with the best first.
    merge: Merge | UnsetType = UNSET  # It is set if one of them was chosen.


def total_of(usages: Sequence[Usage | TotalUsage]) -> TotalUsage:
    prompt, completion = sum(x.prompt_tokens for x in usages), sum(x.completion_tokens for x in usages)
    costs = [x.cost_usd for x in usages if x.cost_usd is not None]
    cached = sum(x.cached_tokens for x in usages)
    return TotalUsage(prompt, completion, prompt + completion, cached, sum(costs) if costs else None)


def result_of(end: TaskTerminated, session_id: int | None, output_schema: object = None) -> Result:
    status, usage = "failed" if end.status == "interrupted" else end.status, total_of([end.usage])
    code = UsageError.exit_code if end.misconfigured else EXIT_CODES[status]
    counts = (end.iteration_count, end.tool_call_count, end.elapsed_ms)
    result = Result(status, end.final, session_id, usage, *counts, end.error or None, code, end.checks)
    if not end.structured_json:
        return result
    from teatro.config.output_schema import parse_answer

    try:
        return replace(result, structured=parse_answer(end.structured_json, output_schema))
    except ValueError as error:
        reason = f"The answer fits the type's JSON Schema, but the type refuses it: {error}"
        return replace(result, status="failed", error=reason, exit_code=EXIT_CODES["failed"])
