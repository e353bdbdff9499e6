"""How a task ended."""

from typing import Any

from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from teatro_core.messages.base import Record
from teatro_core.messages.events import CheckResult, TaskTerminated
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


def result_of(end: TaskTerminated, session_id: int | None, output_schema: object = None) -> Result:
    status, used = "failed" if end.status == "interrupted" else end.status, end.usage
    total = used.prompt_tokens + used.completion_tokens
    usage = TotalUsage(used.prompt_tokens, used.completion_tokens, total, used.cached_tokens, used.cost_usd)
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
