"""Makes the overview's parts at the same time, within one limit of time."""

import asyncio
from collections.abc import Callable

from teatro_actors.executor.files.programs import Programs, with_programs
from teatro_actors.executor.overview import changes, checks, tree
from teatro_actors.executor.overview.mentions import mentions_in
from teatro_actors.executor.overview.part import Part, note
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.tasks import Prepare, TaskOptions
from teatro_core.runtime.errors import TeatroError
from teatro_core.runtime.log import log_failure
from teatro_lib.policy.rules import names_tool

MAX_SECONDS = 2
STANDS_FOR = ("read_file", "grep")  # The overview must not show what the user keeps from these tools.


async def gather(request: Prepare, workspace: Workspace) -> list[Part]:
    """A part that is late or fails is named as left out, since no task should wait or fail for its overview."""
    makers: dict[str, Callable[[Programs], list[Part]]] = {
        "git's status": lambda programs: changes.parts(workspace, programs),
        "the list of files": lambda _: tree.parts(workspace),
        "the checks": lambda _: checks.parts(workspace),
    }
    mentions = mentions_in(request.prompt, request.attachments)
    if (mentions.names or mentions.paths) and _may_read_unasked(workspace.options):

        def named_code(programs: Programs) -> list[Part]:
            from teatro_actors.executor.overview import named_code  # It loads the search and the parsers.

            return named_code.parts(mentions, workspace, programs)

        makers["what the task names"] = named_code
    jobs = {topic: asyncio.ensure_future(with_programs(make, workspace)) for topic, make in makers.items()}
    try:
        await asyncio.wait(jobs.values(), timeout=MAX_SECONDS)
        return [part for topic, job in jobs.items() for part in _outcome(topic, job)]
    finally:
        for job in jobs.values():
            job.cancel()


def _outcome(topic: str, job: asyncio.Future[list[Part]]) -> list[Part]:
    if not job.done():
        return [note(topic, f"Left out, since it took over {MAX_SECONDS} s: {topic}.")]
    if error := job.exception():
        if not isinstance(error, TeatroError | OSError):
            log_failure("executor", error)
        return [note(topic, f"Left out, since it could not be read: {topic}.")]
    return job.result()


def _may_read_unasked(options: TaskOptions) -> bool:
    """No call is made for the overview, so no rule or hook could judge it."""
    restricted = [rule.tool for rule in options.policy.rules if rule.action != "allow"] + list(options.policy.disabled)
    return not any(
        any(names_tool(pattern, tool) for pattern in restricted)
        or any(hook.concerns("beforeTool", tool) for hook in options.hooks)
        for tool in STANDS_FOR
    )
