"""Opens a pull request for a task's commits, with the same tools and gate as the model uses."""

import shlex
from collections.abc import Callable, Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from teatro.sdk.connection import Operation
from teatro.sdk.operations import Follow, Operations
from teatro.sdk.result import Result
from teatro.services.hidden_tools import ask_executor
from teatro_core.messages.policy import Rule
from teatro_core.messages.tasks import TaskOptions
from teatro_core.runtime.errors import RequestCancelledError, TeatroError, UsageError
from teatro_lib.git import calls
from teatro_lib.git.queries import BRANCH_STATE_TOOL, BranchState, DescribeBranch

INSTRUCTION = (
    "\n\nWhen the work is done and checked, commit all of it on the current branch. "
    "Do not push or open a pull request: that is done for you afterwards."
)
NOT_OPENED = "Nothing was pushed and no pull request was opened"
Preflight = Callable[[str], Operation[bool]]  # It says whether the work since a commit is sound.


def prepare(operations: Operations, options: TaskOptions, arguments: Mapping[str, Any]) -> "Operation[PullRequest]":
    """Runs before the task, and raises `UsageError` if no pull request could follow it."""
    if arguments.get("detach") or options.dry_run or options.mode not in ("agent", "plan"):
        raise UsageError("--pr waits for a task that commits. Leave out --detach, --dry-run and read-only modes.")
    given = {name: arguments[name] for name in ("sandbox", "trust", "memory") if name in arguments}
    return PullRequest(operations, given, (yield from _branch_state(operations, given, before_task=True)))


def _branch_state(operations: Operations, arguments: Mapping[str, Any], before_task: bool) -> Operation[BranchState]:
    query, failure = DescribeBranch(before_task=before_task), UsageError if before_task else TeatroError
    answer = yield from ask_executor(operations, BRANCH_STATE_TOOL, query, arguments, failure)
    return msgspec.json.decode(answer, type=BranchState)


class PullRequest:
    def __init__(self, operations: Operations, arguments: Mapping[str, Any], before: BranchState) -> None:
        self._operations, self._arguments, self._before = operations, arguments, before

    def open(self, result: Result, preflight: Preflight, follow: Follow | None = None) -> Operation[Result]:
        """Returns the task's result, with the pull request's address after its answer, or with why there is none."""
        try:
            yield from self._check(result, preflight)
        except TeatroError as error:
            status = "cancelled" if isinstance(error, RequestCancelledError) else "failed"
            return replace(result, status=status, error=str(error), exit_code=error.exit_code)
        branch = self._before.branch
        push = calls.Push(remote=self._before.remote, branch=branch, same_name=True)
        steps: list[tuple[str, calls.GitCall, str]] = [
            ("git_push", push, "The push did not succeed, so no pull request was opened."),
            ("git_create_pr", calls.CreatePullRequest(), f"The branch {branch} is pushed, but gh did not succeed."),
        ]
        for tool, call, failure in steps:
            ended = yield from self._call(tool, call, result.session_id, follow)
            if ended.status != "done":
                reason = ended.error or ""
                return replace(result, status=ended.status, error=f"{failure} {reason}", exit_code=ended.exit_code)
        lines = ended.final.strip().splitlines()
        address = next((line for line in reversed(lines) if line.startswith("http")), ended.final.strip())
        return replace(result, final=f"{result.final}\n\n{address}")

    def _check(self, result: Result, preflight: Preflight) -> Operation[None]:
        if result.status != "done":
            raise TeatroError(f"{NOT_OPENED}: the task's status is {result.status}.")
        head = yield from self._committed()
        if head == self._before.commit:
            raise TeatroError(f"{NOT_OPENED}: the task made no commit.")
        if not (yield from preflight(self._before.commit)):
            by_hand = shlex.join(["git", "push", "-u", self._before.remote, self._before.branch])
            raise TeatroError(
                f"{NOT_OPENED}: the project's checks did not pass. The work is committed. "
                f"If it is sound all the same, run `{by_hand}` and `gh pr create` on that branch."
            )
        if (yield from self._committed()) != head:
            raise TeatroError(f"{NOT_OPENED}: the branch moved while the checks ran.")

    def _committed(self) -> Operation[str]:
        before, now = self._before, (yield from _branch_state(self._operations, self._arguments, before_task=False))
        if now.branch != before.branch:
            raise TeatroError(f"{NOT_OPENED}: the task left the branch {before.branch}.")
        if now.first_uncommitted:
            raise TeatroError(f"{NOT_OPENED}: some changes are not committed, such as {now.first_uncommitted}.")
        if (now.remote, now.address_digest) != (before.remote, before.address_digest):
            raise TeatroError(f"{NOT_OPENED}: the address of {before.remote} changed during the task.")
        return now.commit

    def _call(self, tool: str, call: calls.GitCall, session_id: int | None, follow: Follow | None) -> Operation[Result]:
        """The flag counts as an allow rule for this one call, so it lifts no more than such a rule would."""
        operations = self._operations
        resolved = operations.resolve("", self._arguments, tool)
        policy = resolved.options.policy
        approval = Rule(tool=tool, action="allow", pattern=" ".join(call.words()), source="--pr")
        options = replace(resolved.options, mode="agent", policy=replace(policy, rules=(approval, *policy.rules)))
        goal, resolved = msgspec.json.encode(call).decode(), replace(resolved, options=options)
        feed, task = yield from operations.start(
            goal, follow is not None, resolved, resume=session_id, **self._arguments
        )
        return (yield from operations.finish(feed, task, follow))
