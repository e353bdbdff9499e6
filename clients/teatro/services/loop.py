"""A task that goes on, with no user and no client, until the project's checks pass."""

from typing import Unpack, cast

from msgspec.structs import replace

from teatro.config.resolved import Resolved
from teatro.sdk.operations import TaskArguments
from teatro.sdk.sync import Client, Session
from teatro_core.messages.events import TaskStarted
from teatro_core.runtime.errors import UsageError

MAX_TURNS = 2_000
PATIENCE_SECONDS = 12 * 3600


def start_loop(
    client: Client, goal: str, resolved: Resolved | None = None, **arguments: Unpack[TaskArguments]
) -> Session:
    """Start the task, detached, and follow it."""
    resolved = resolved or client.operations.resolve(goal, arguments)
    if kept := client.complete(client.operations.kept_arguments(resolved, arguments)):
        arguments = cast(TaskArguments, arguments | kept)
        resolved = client.operations.resolve(goal, arguments)
    options = resolved.options
    if options.mode != "agent":
        raise UsageError(f"A loop changes files and runs checks, which {options.mode} mode does not. Use --mode agent.")
    if arguments.get("memory"):
        raise UsageError("A loop outlives its client, so it needs a stored session. Leave out --memory.")
    *others, last = options.models  # while a fallback is left, it is better than a wait
    options = replace(
        options,
        models=(*others, replace(last, patience=PATIENCE_SECONDS)),
        max_turns=arguments.get("max_turns") or MAX_TURNS,
        features=replace(options.features, until_checks_pass=True),
    )
    arguments["detach"] = True
    first, task = client.complete(client.operations.start(goal, False, replace(resolved, options=options), **arguments))
    began = next((x.seq - 1 for x in first.queue if isinstance(x, TaskStarted) and x.task == task), first.seq)
    feed = client.complete(client.operations.attach(first.ref, began, follow=True))
    feed.grants |= first.grants  # to lend again if the supervisor is replaced
    return Session(client, feed, task)
