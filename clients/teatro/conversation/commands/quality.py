"""Finding out whether the project is sound, and ready to ship."""

from typing import Any

from teatro import AsyncSession
from teatro.conversation import registry
from teatro.conversation.conversation import Conversation
from teatro.conversation.frontend import Option
from teatro.conversation.registry import command
from teatro.render import reports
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
    conversation.require_idle()

    async def ask(check: AsyncSession) -> None:
        async for event in check:
            if isinstance(event, DecisionRequired):
                conversation.frontend.say(f"{event.summary}\nAsks because {event.reason}.")
                answer = await conversation.frontend.pick("Run it?", [Option("yes", "Yes"), Option("no", "No")])
                await (check.approve(event) if answer == "yes" else check.deny(event))

    arguments: dict[str, Any] = {**conversation.arguments, "beside": conversation.session_id}
    report = await conversation.client.checks(with_patch, follow=ask if conversation.interactive else None, **arguments)
    conversation.frontend.say(reports.checks(report))
    if report.problems or any(check.ending == "failed" for check in report.checks):
        conversation.data.append(f"The project's checks said:\n{reports.checks(report)}\n")
        conversation.frontend.say("This report goes with your next message.", "quiet")
    return report.passed
