"""Runs a project's checks on request, and says whether its changes are ready to ship."""

import os
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from teatro.sdk.connection import Operation
from teatro.sdk.feed import Feed
from teatro.sdk.inputs import require_known
from teatro.sdk.operations import Follow, Operations, TaskArguments
from teatro.services.hidden_tools import ask_executor
from teatro_core.messages import events as e
from teatro_core.messages.base import Record
from teatro_core.runtime.errors import RequestCancelledError, TeatroError, UsageError
from teatro_lib.checks import FIND_TOOL, MAX_SECONDS, Ending, decode_found
from teatro_lib.git.queries import PATCH_PROBLEMS_TOOL, PatchProblems

_BEARS_ON_CHECKS = ("sandbox", "trust", "yolo", "approvals", "memory", "on", "beside")


class Outcome(Record, frozen=True):
    """`output` is redacted. For a check that was skipped, it says why."""

    label: str
    ending: Ending
    output: str


class CheckReport(Record, frozen=True):
    """`problems` are those of the patch, or None if it was not looked at."""

    checks: tuple[Outcome, ...]
    problems: tuple[str, ...] | None = None

    @property
    def passed(self) -> bool:
        """A check that did not run has not passed."""
        return not self.problems and all(check.ending == "passed" for check in self.checks)


def run_checks(
    operations: Operations, arguments: Mapping[str, Any], follow: Follow | None, patch: bool, base: str | None
) -> Operation[CheckReport]:
    """Runs every check, and with `patch` then looks over the changes since the commit `base`, or since HEAD."""
    require_known(arguments, TaskArguments)
    given = {name: arguments[name] for name in _BEARS_ON_CHECKS if name in arguments}
    unstored: dict[str, Any] = given | {"memory": True}
    listed = yield from operations.call(FIND_TOOL, {"everything": True}, **unstored)
    if listed.status != "done":
        raise TeatroError(f"The project's checks could not be listed. {listed.error or ''}".strip())
    found, outcomes = decode_found(listed.final), []
    for check in found.checks:
        # A relative folder holds both in the client's folder and in any worker's copy of it.
        line = replace(check, folder=os.path.join(".", os.path.relpath(check.folder, found.start))).line("./.")
        outcomes.append((yield from _run(operations, check.label(found.project), line, given, follow)))
    if not patch:
        return CheckReport(checks=tuple(outcomes))
    answer = yield from ask_executor(operations, PATCH_PROBLEMS_TOOL, PatchProblems(base=base), arguments, UsageError)
    return CheckReport(checks=tuple(outcomes), problems=tuple(answer.splitlines()))


def _run(
    operations: Operations, label: str, line: str, arguments: Mapping[str, Any], follow: Follow | None
) -> Operation[Outcome]:
    """A check counts as skipped if its command never started."""
    has_started = False

    def attend(feed: Feed, task: str) -> Operation[None]:
        nonlocal has_started
        if follow:
            yield from follow(feed, task)
        yield from operations.result(feed, task)
        events = yield from operations.stored_events(feed.ref)
        has_started = any(isinstance(event, e.ToolStarted) and "shell" in event.traits for event in events)

    operations.notify(f"Running {label}.")
    call = {"command": line, "timeout": MAX_SECONDS}
    feed, task = yield from operations.start_call("bash", call, follow is not None, **arguments)
    result = yield from operations.finish(feed, task, attend)
    if result.status == "cancelled":
        raise RequestCancelledError("The checks were cancelled.")
    output = result.error or result.final
    if result.status == "done":
        return Outcome(label=label, ending="passed", output=output)
    return Outcome(label=label, ending="failed" if has_started else "skipped", output=output)
