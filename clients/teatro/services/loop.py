"""Starts a task that goes on, with no user and no client, until the project's checks pass."""

from msgspec.structs import replace

from teatro.config.resolved import Resolved
from teatro.sdk.connection import Operation
from teatro.sdk.feed import Feed
from teatro.sdk.operations import Operations, TaskArguments
from teatro_core.messages.events import TaskStarted
from teatro_core.runtime.errors import UsageError

MAX_TURNS = 2_000
PATIENCE_SECONDS = 12 * 3600


def start_loop(
    operations: Operations, goal: str, given: TaskArguments, resolved: Resolved | None = None
) -> Operation[tuple[Feed, str]]:
    """Starts the task detached, and follows it. Returns the session's feed and the task's id."""
    resolved = resolved or operations.resolve(goal, given)
    kept = yield from operations.kept_arguments(resolved, given)
    arguments = {**given, **kept, "detach": True}
    if kept:
        resolved = operations.resolve(goal, arguments)
    options = resolved.options
    if options.mode != "agent":
        raise UsageError(f"A loop changes files and runs checks, which {options.mode} mode does not. Use --mode agent.")
    if given.get("memory"):
        raise UsageError("A loop outlives its client, so it needs a stored session. Leave out --memory.")
    *others, last = options.models  # While a fallback is left, it is better than a wait.
    options = replace(
        options,
        models=(*others, replace(last, patience=PATIENCE_SECONDS)),
        max_turns=given.get("max_turns") or MAX_TURNS,
        features=replace(options.features, until_checks_pass=True),
    )
    first, task = yield from operations.start(goal, False, replace(resolved, options=options), **arguments)
    began = next((x.seq - 1 for x in first.queue if isinstance(x, TaskStarted) and x.task == task), first.seq)
    feed = yield from operations.attach(first.ref, began, follow=True)
    feed.grants |= first.grants  # They are lent again if the supervisor is replaced.
    return feed, task
