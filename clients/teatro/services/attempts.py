"""Tries one goal several times at once, each in a worktree, ranks the tries by the project's checks, and merges one."""

import os
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from teatro.sdk.connection import Operation
from teatro.sdk.feed import Feed
from teatro.sdk.inputs import checked_goal
from teatro.sdk.operations import Follow, Operations, Ref
from teatro.sdk.result import EXIT_CODES, Attempt, Merge, Result, total_of
from teatro.sdk.together import together
from teatro.services import merging
from teatro.services import worktree as worktrees
from teatro.services.follow_up import last_options
from teatro.services.task import Task
from teatro_core.messages import events as e
from teatro_core.messages import requests as r
from teatro_core.runtime.errors import NotFoundError, TeatroError, UsageError
from teatro_core.util.wording import first_few
from teatro_lib.git.work import Changes
from teatro_lib.task_ids import task_id

MAX_ATTEMPTS = 16
MAX_NAMED = 3
_UNFIT = {
    "session": "--session",
    "resume": "--resume",
    "rejoin": "--continue",
    "memory": "--memory",
    "pr": "--pr",
    "dry_run": "--dry-run",
    "add_dirs": "--add-dir",
}
# A merge's own tasks get all the other arguments. The model is that of the attempt which is merged.
_ONLY_AT_THE_START = ("model", "title", "data", "attach", "detach", "rejoin", "output_schema", "worktree", "pr")


def models_of(arguments: Mapping[str, Any], count: int) -> list[str | None]:
    """Returns each attempt's model. Those in `a,b` take turns."""
    if isinstance(count, bool) or not isinstance(count, int) or not 1 <= count <= MAX_ATTEMPTS:
        raise UsageError(f"--attempts takes a number from 1 to {MAX_ATTEMPTS}.")
    if not (given := arguments.get("model")):
        return [None] * count
    names = [name.strip() for name in given.split(",")]
    if not all(names):
        raise UsageError("One of the models has no name. Give them as a,b.")
    if len(names) > count:
        raise UsageError(f"{len(names)} models need at least as many attempts. Raise --attempts, or name fewer.")
    return [names[number % len(names)] for number in range(count)]


class Attempts:
    """The attempts that this client starts. `started` has the feed and the task's id of each."""

    def __init__(self, operations: Operations, count: int, arguments: Mapping[str, Any]) -> None:
        if flag := next((flag for name, flag in _UNFIT.items() if arguments.get(name)), None):
            raise UsageError(f"{flag} does not go with --attempts, which gives each try a session and a worktree.")
        self._operations, self.models = operations.origin, models_of(arguments, count)
        self._arguments = {name: value for name, value in arguments.items() if name not in ("worktree", "pr")}
        self._arguments["one_shot"] = True  # The budget is for all, so no attempt asks to go past it alone.
        self.started: list[tuple[Feed, str]] = []
        self._results: dict[int | None, Result] = {}
        self._began = time.monotonic()
        self.is_interrupted = False

    def start(self, goal: str, interactive: bool) -> Operation[None]:
        """Each begins with the project as it is, with its uncommitted changes. If one cannot start, none goes on."""
        operations, group, reserved = self._operations, os.urandom(8).hex(), []
        for model in dict.fromkeys(self.models):  # A wrong setting is reported before anything is made.
            if (
                mode := operations.resolve(checked_goal(goal), self._arguments | {"model": model}).options.mode
            ) != "agent":
                raise UsageError(f"Attempts are ranked by their changes, and {mode} mode makes none. Use --mode agent.")
        try:
            for number, model in enumerate(self.models):
                reserved.append(worktrees.reserve(operations, goal, with_changes=True, group=group))
                there = operations.in_worktree(reserved[-1])
                arguments = self._arguments | {"model": model, "background": True}
                resolved = there.resolve(goal, arguments)
                options = replace(resolved.options, features=replace(resolved.options.features, all_checks=True))
                resolved = replace(resolved, options=options, notices=() if number else resolved.notices)
                self.started.append((yield from Task(there, arguments).start(goal, interactive, resolved)))
        except TeatroError:
            with suppress(TeatroError):
                for feed, _ in self.started:
                    yield from merging.discard(operations, feed.ref)
                for worktree in reserved[len(self.started) :]:
                    yield from worktrees.withdraw(operations, worktree, lambda _: None)
            raise

    def wait(self, follow: Follow | None = None) -> Operation[list[Attempt]]:
        """Returns them all once they have ended, with the best first. `follow` must not block."""
        operations = self._operations
        finishing = [operations.finish(feed, task, follow) for feed, task in self.started]
        results = yield from together(operations.connection, finishing)
        self._results = {result.session_id: result for result in results}
        # The signal has done its work, and would refuse the calls that find out what is to be kept.
        self.is_interrupted, operations.interrupt.received = operations.interrupt.received, False
        return (yield from of_group(operations, self.started[0][0].ref))

    def merge(self, chosen: Attempt, follow: Follow | None = None, checks: bool = True) -> Operation[Merge]:
        arguments = {name: value for name, value in self._arguments.items() if name not in _ONLY_AT_THE_START}
        is_checked = chosen.passed and follow is None  # A person may have edited the worktree while choosing.
        return merging.merge(self._operations, chosen.session_id, follow, checks, True, is_checked, **arguments)

    def conclude(self, ranked: Sequence[Attempt], merge: Merge | None, reason: str = "") -> Operation[Result]:
        """Sums them up. Unless one was merged, those that hold work are kept, and `reason` says why none was."""
        operations, results = self._operations, list(self._results.values())
        chosen = next((each for each in ranked if merge and each.session_id == merge.session_id), ranked[0])
        spent = []
        for each in ranked:  # The merge may have asked a model too.
            spent.append((yield from operations.context(each.session_id)).usage)
        result = replace(
            self._results[chosen.session_id],
            usage=total_of(spent),
            iteration_count=sum(each.iteration_count for each in results),
            tool_call_count=sum(each.tool_call_count for each in results),
            elapsed_ms=round(1000 * (time.monotonic() - self._began)),
            attempts=tuple(ranked),
        )
        if merge:
            merge = replace(merge, message=" ".join([merge.message, *about_tests(ranked)]))
            result = replace(result, merge=merge, checks=merge.checks or result.checks)
            if not merge.exit_code:
                return replace(result, status="done", error=None, exit_code=0)
        kept = []
        for each in ranked:
            with suppress(NotFoundError):
                if (yield from merging.changes(operations, each.session_id)).files:
                    kept.append(each.id)
                else:
                    yield from merging.discard(operations, each.session_id)
        sentences = [merge.message] if merge else [reason, *about_tests(ranked)]
        if kept:
            sentences.append(f"Kept for `teatro tasks diff`, `merge` or `discard`: {', '.join(kept)}.")
        status = "cancelled" if self.is_interrupted or all(x.status == "cancelled" for x in results) else "failed"
        error = " ".join(sentences)
        return replace(result, status=status, final="", structured=None, error=error, exit_code=EXIT_CODES[status])

    def apply_best(self, ranked: Sequence[Attempt]) -> Operation[Result]:
        """Merges the best passing attempt, for a caller that cannot choose."""
        if self.is_interrupted:
            return (yield from self.conclude(ranked, None, "Interrupted, so nothing was applied."))
        if not ranked[0].passed:
            return (yield from self.conclude(ranked, None, why_none_passed(ranked)))
        return (yield from self.conclude(ranked, (yield from self.merge(ranked[0]))))


def run(operations: Operations, goal: str, count: int, arguments: Mapping[str, Any]) -> Operation[Result]:
    """Runs the attempts unattended."""
    if arguments.get("detach"):
        raise UsageError("Detached attempts wait for a person to choose. Start them with `start_attempts`.")
    attempts = Attempts(operations, count, arguments)
    yield from attempts.start(goal, interactive=False)
    return (yield from attempts.apply_best((yield from attempts.wait())))


def of_group(operations: Operations, session: Ref) -> Operation[list[Attempt]]:
    """Returns the attempts of which a session is one, with the best first. Of any other session there are none."""
    info = yield from operations.ask_one(r.FindSession(), session)
    operations = operations.origin
    members = yield from merging.members_of(operations, info.worktree.group if info.worktree else "")
    described = yield from together(operations.connection, [_describe(operations, each) for each in members])
    return sorted(described, key=_rank)


def why_none_passed(ranked: Sequence[Attempt]) -> str:
    best, told = ranked[0], "No attempt passed, so nothing was applied."
    if unmet := [check for check in best.checks if check.status != "passed"]:
        told = f"{told} The best one does not pass {merging.check_names(unmet)}."
        return f"{told} {best.error}" if best.status == "blocked" else told
    if best.status != "done":
        return f"{told} The best one ended as {best.status}: {best.error}"
    if not best.files:
        return f"{told} None changed a file."
    return told if best.checks else f"{told} This project has no checks to pass: set quality.test."


def about_tests(ranked: Sequence[Attempt]) -> list[str]:
    """Returns a sentence for each attempt whose checks ran on other tests than the project has."""
    told = []
    for each in ranked:
        if each.weakened_tests:
            told.append(f"{each.id} removes or switches off tests in {first_few(each.weakened_tests, MAX_NAMED)}.")
        elif each.edited_tests:
            told.append(f"{each.id} changes existing tests in {first_few(each.edited_tests, MAX_NAMED)}.")
    return told


def _describe(operations: Operations, info: r.SessionInfo) -> Operation[Attempt]:
    number, changes = info.id or 0, Changes()
    events = yield from operations.stored_events(number)
    if info.worktree and info.worktree.state == "open":
        changes = yield from merging.changes_in(operations, info.worktree)
    asked = {event.task for event in events if isinstance(event, e.TaskStarted) and not event.options.direct}
    ends = [event for event in events if isinstance(event, e.TaskTerminated)]
    answer, options = next((end for end in reversed(ends) if end.task in asked), None), last_options(events)
    has_ended = answer is not None and len(asked) == sum(end.task in asked for end in ends)
    status = answer.status if answer and has_ended else info.status
    # A merge's run of the checks outdates those after the answer.
    checks = next((end.checks for end in reversed(ends) if end.checks or end is answer), ()) if has_ended else ()
    is_green = bool(checks) and all(check.status == "passed" for check in checks)
    was_merged = bool(info.worktree and info.worktree.state == "merged")
    return Attempt(
        session_id=number,
        id=task_id(operations.home, operations.project, number),
        model=options.models[0].name if options else "",
        status=status,
        passed=status == "done" and is_green and not changes.weakened_tests and (bool(changes.files) or was_merged),
        checks=checks,
        files=len(changes.files),
        added=changes.added,
        removed=changes.removed,
        edited_tests=changes.edited_tests,
        weakened_tests=changes.weakened_tests,
        usage=total_of([(yield from operations.context(number)).usage]),
        final=answer.final if answer and has_ended else "",
        error=(answer.error or None) if answer and has_ended else None,
    )


def _rank(attempt: Attempt) -> tuple[int, ...]:
    broken = sum(check.status == "failed" for check in attempt.checks)
    passed = sum(check.status == "passed" for check in attempt.checks)
    standing = (not attempt.passed, not attempt.files, bool(attempt.weakened_tests), attempt.status != "done")
    size = (attempt.added + attempt.removed, attempt.files)
    return (*standing, broken, -passed, len(attempt.edited_tests), *size, attempt.session_id)
