"""Finding out whether the project is sound, and ready to ship."""

from teatro.conversation import registry
from teatro.conversation.conversation import Conversation
from teatro.conversation.frontend import Option
from teatro.conversation.registry import command
from teatro_core.messages.events import DecisionRequired
from teatro_core.runtime.errors import TeatroError


@command("quality")
async def quality(conversation: Conversation, _: str) -> None:
    """Run the project's tests, linter and type checker"""
    await _check(conversation, with_patch=False)


@command("preflight")
async def preflight(conversation: Conversation, _: str) -> None:
    """Run the checks, and look over the patch"""
    await _check(conversation, with_patch=True)


@command("ship")
async def ship(conversation: Conversation, _: str) -> None:
    """Run /preflight and, if it passes, /review"""
    if not await _check(conversation, with_patch=True):
        raise TeatroError("This is not ready to ship, so the review was not started.")
    await registry.run(conversation, "/review")


async def _check(conversation: Conversation, with_patch: bool) -> bool:
    from teatro.quality import run_checks

    conversation.require_idle()

    async def approves(request: DecisionRequired) -> bool:
        conversation.frontend.say(f"{request.summary}\nAsks because {request.reason}.")
        return await conversation.frontend.pick("Run it?", [Option("yes", "Yes"), Option("no", "No")]) == "yes"

    asks = approves if conversation.interactive else None
    arguments = {**conversation.arguments, "beside": conversation.session_id}
    report = await run_checks(conversation.client, arguments, asks, with_patch)
    conversation.frontend.say(report.as_text())
    if report.problems or any(check.ending == "failed" for check in report.checks):
        conversation.data.append(f"The project's checks said:\n{report.as_text()}\n")
        conversation.frontend.say("This report goes with your next message.", "quiet")
    return report.passed
