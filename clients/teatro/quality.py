"""Runs a project's checks on request, and says whether its changes are ready to ship."""

import os
import re
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from teatro.sdk.connection import Operation
from teatro.sdk.feed import Feed
from teatro.sdk.hidden import ask_executor
from teatro.sdk.operations import Operations
from teatro.sdk.result import Result
from teatro.sdk.sync import Client, Session
from teatro_core.messages import events as e
from teatro_core.messages.base import Record
from teatro_core.messages.requests import Leave
from teatro_core.runtime.errors import RequestCancelledError, TeatroError, UsageError
from teatro_lib.checks import FIND_TOOL, MAX_SECONDS, Check, Ending, decode_found
from teatro_lib.git.queries import PATCH_PROBLEMS_TOOL, PatchProblems

if TYPE_CHECKING:
    from teatro.sdk.aio import AsyncClient

LINES_SHOWN = 30
MAX_PROBLEMS_SHOWN = 50
_BEARS_ON_CHECKS = ("sandbox", "trust", "yolo", "memory", "on", "beside")


class _Command(Record, frozen=True):
    """A check, for a shell that stands in the client's folder or in any worker's copy of it."""

    label: str
    line: str


class Outcome(Record, frozen=True):
    """`output` is redacted. For a check that was skipped, it says why."""

    label: str
    ending: Ending
    output: str


class Report(Record, frozen=True):
    """`problems` are those of the patch, or None if it was not looked at."""

    checks: tuple[Outcome, ...]
    problems: tuple[str, ...] | None = None

    @property
    def passed(self) -> bool:
        """A check that did not run has not passed."""
        return not self.problems and all(check.ending == "passed" for check in self.checks)

    def as_text(self) -> str:
        lines = [] if self.checks else ["No checks were found. Set quality.test, quality.lint or quality.typecheck."]
        for check in self.checks:
            lines.append(f"{check.ending.capitalize()}: {check.label}")
            if check.ending != "passed":
                lines += ["  " + line for line in check.output.splitlines()[-LINES_SHOWN:]]
        if self.problems:
            lines += ["Failed: the patch", *("  " + problem for problem in self.problems[:MAX_PROBLEMS_SHOWN])]
            if (more := len(self.problems) - MAX_PROBLEMS_SHOWN) > 0:
                lines.append(f"  and {more} more")
        elif self.problems is not None:
            lines.append("Passed: the patch")
        return "\n".join(lines)


def preflight(
    client: Client,
    arguments: Mapping[str, Any] = {},
    base: str | None = None,
    follow: Callable[[Session], Result] | None = None,
) -> Report:
    """All the checks, then the patch since the commit `base`, or since HEAD. `arguments` are a task's.

    `follow` drives a check's session and answers its approval. Without it, a check that would ask is skipped.
    """
    operations, outcomes = client.operations, []
    for check in client.complete(_find(operations, arguments)):
        session = Session(client, *client.complete(_start(operations, check, follow is not None, arguments)))
        result = follow(session) if follow else session.result()
        outcomes.append(client.complete(_outcome(operations, check, session.feed, result)))
    return Report(tuple(outcomes), client.complete(_patch_problems(operations, arguments, base)))


async def run_checks(
    client: "AsyncClient",
    arguments: Mapping[str, Any],
    approves: Callable[[e.DecisionRequired], Awaitable[bool]] | None,
    with_patch: bool,
) -> Report:
    """For asyncio. With `with_patch`, this is `preflight`. Being cancelled ends the check that runs."""
    import asyncio

    from teatro.sdk.aio import AsyncSession

    operations, outcomes = client.operations, []
    for check in await client.complete(_find(operations, arguments)):
        session = AsyncSession(client, *await client.complete(_start(operations, check, bool(approves), arguments)))
        try:
            async for event in session:
                if approves and isinstance(event, e.DecisionRequired):
                    await (session.approve(event) if await approves(event) else session.deny(event))
        except asyncio.CancelledError:
            if session.feed.running:
                await session.cancel()
            raise
        outcomes.append(await client.complete(_outcome(operations, check, session.feed, await session.result())))
    problems = await client.complete(_patch_problems(operations, arguments, None)) if with_patch else None
    return Report(tuple(outcomes), problems)


def _own(arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {name: arguments[name] for name in _BEARS_ON_CHECKS if name in arguments}


def _find(operations: Operations, arguments: Mapping[str, Any]) -> Operation[list[_Command]]:
    given = _own({**arguments, "memory": True})
    feed, task = yield from operations.start_call(FIND_TOOL, {"everything": True}, False, **given)
    result = yield from operations.result(feed, task)
    yield from operations.tell(feed, Leave())
    if result.status != "done":
        raise TeatroError(f"The project's checks could not be listed. {result.error or ''}".strip())
    found = decode_found(result.final)

    def line(check: Check) -> str:
        return replace(check, folder=os.path.join(".", os.path.relpath(check.folder, found.start))).line("./.")

    return [_Command(check.label(found.project), line(check)) for check in found.checks]


def _start(
    operations: Operations, check: _Command, interactive: bool, arguments: Mapping[str, Any]
) -> Operation[tuple[Feed, str]]:
    operations.notify(f"Running {check.label}.")
    call = {"command": check.line, "timeout": MAX_SECONDS}
    return operations.start_call("bash", call, interactive, **_own(arguments))


def _outcome(operations: Operations, check: _Command, feed: Feed, result: Result) -> Operation[Outcome]:
    """A check was skipped if its command never started, which the session's events tell."""
    stored, has_started = (yield from operations.attach(feed.ref, 0, follow=False)), False
    while event := (yield from operations.next_event(stored)):
        has_started |= isinstance(event, e.ToolStarted) and event.tool_name == "bash"
    yield from operations.tell(feed, Leave())
    if result.status == "cancelled":
        raise RequestCancelledError("The checks were cancelled.")
    output = result.error or result.final
    if result.status == "done":
        return Outcome(check.label, "passed", output)
    if has_started:
        return Outcome(check.label, "failed", output)
    return Outcome(check.label, "skipped", re.sub(r" Do not try .*", "", output))  # that advice is for a model


def _patch_problems(
    operations: Operations, arguments: Mapping[str, Any], base: str | None
) -> Operation[tuple[str, ...]]:
    answer = yield from ask_executor(operations, PATCH_PROBLEMS_TOOL, PatchProblems(base=base), arguments, UsageError)
    return tuple(answer.splitlines())
