"""Runs one task, with the steps that `--worktree` and `--pr` put before and after it."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from teatro.config.resolved import Resolved
from teatro.sdk.connection import Operation
from teatro.sdk.feed import Feed
from teatro.sdk.operations import Follow, Operations, TaskArguments
from teatro.sdk.result import KeptWorktree, Result
from teatro_core.messages.model import ToolCall
from teatro_core.messages.policy import Rule
from teatro_core.messages.requests import Leave
from teatro_core.runtime.errors import TeatroError, UsageError

if TYPE_CHECKING:
    from teatro.services.checks import CheckReport
    from teatro.services.pull_request import PullRequest
    from teatro.services.worktree import Worktree


class RunArguments(TaskArguments, total=False):
    worktree: bool
    pr: bool


class Task:
    """`tell` learns where the worktree is, and by default is the client's `notify`."""

    _feed: Feed

    def __init__(
        self, operations: Operations, arguments: Mapping[str, Any], tell: Callable[[str], None] | None = None
    ) -> None:
        self._operations, self._arguments, self._tell = operations, dict(arguments), tell or operations.notify
        self._wants_worktree, self._wants_pr = self._arguments.pop("worktree", False), self._arguments.pop("pr", False)
        self._worktree: Worktree | None = None
        self._request: PullRequest | None = None

    def run(self, goal: str) -> Operation[Result]:
        """Runs it unattended. If the caller gives up, the task goes on only while another client follows it."""
        feed, task = yield from self.start(goal, interactive=False)
        try:
            with self.cleaning_up():
                result = yield from self.conclude((yield from self._operations.result(feed, task)))
        except BaseException:
            self._operations.abandon(feed)
            raise
        yield from self._leave()
        return result

    def start(self, goal: str, interactive: bool, resolved: Resolved | None = None) -> Operation[tuple[Feed, str]]:
        """Returns the session's feed and the task's id. `resolved` saves reading the settings again."""
        with self.cleaning_up():
            if self._wants_worktree:
                self._enter_worktree()
                resolved = None
            calls: tuple[ToolCall, ...] = ()
            rules: tuple[Rule, ...] = ()
            if goal.startswith("/"):
                from teatro.services.custom_commands import for_goal

                goal, calls, rules = for_goal(goal, self._operations, bool(self._arguments.get("trust")))
            if self._wants_pr:
                from teatro.services import pull_request

                resolved = resolved or self._operations.resolve(goal, self._arguments)
                self._request = yield from pull_request.prepare(self._operations, resolved.options, self._arguments)
                goal += pull_request.INSTRUCTION
            starting = self._operations.start(goal, interactive, resolved, calls, rules, **self._arguments)
            self._feed, task = yield from starting
        if self._arguments.get("detach"):
            self._finish_worktree(in_use=True)
        return self._feed, task

    def conclude(
        self,
        result: Result,
        follow: Follow | None = None,
        on_failed_checks: "Callable[[CheckReport], None]" = lambda _: None,
    ) -> Operation[Result]:
        """Opens the pull request and tidies the worktree. `follow` answers the approvals of the checks and the push."""

        def passes(base: str) -> Operation[bool]:
            from teatro.services.checks import run_checks

            arguments = self._arguments | {"beside": result.session_id}
            report = yield from run_checks(self._operations, arguments, follow, patch=True, base=base)
            if not report.passed:
                on_failed_checks(report)
            return report.passed

        with self.cleaning_up():
            if self._request and result.status == "done":
                result = yield from self._request.open(result, passes, follow)
            if self._worktree:
                yield from self._leave()
        kept = self._finish_worktree(in_use=False)
        return replace(result, worktree=kept) if kept else result

    @contextmanager
    def cleaning_up(self) -> Iterator[None]:
        """After an error no task runs, so an empty worktree is removed. After an interrupt one may, so it is kept."""
        try:
            yield
        except BaseException as error:
            self._finish_worktree(in_use=not isinstance(error, TeatroError | TypeError))
            raise

    def _enter_worktree(self) -> None:
        from teatro.services.worktree import Worktree

        if self._arguments.get("rejoin") or self._arguments.get("resume") is not None:
            raise UsageError(
                "A new worktree has no session to rejoin. To go on in an earlier one, give its folder to -C."
            )
        self._worktree = Worktree(self._operations)
        self._operations = self._worktree.operations
        self._tell(self._worktree.greeting)

    def _finish_worktree(self, in_use: bool) -> KeptWorktree | None:
        worktree, self._worktree = self._worktree, None
        return worktree.finish(in_use, self._tell) if worktree else None

    def _leave(self) -> Operation[None]:
        if self._feed.follow:
            yield from self._operations.tell(self._feed, Leave())
