"""What a chat says as it opens: a newer release, and what is left of the daily limits."""

import asyncio

from teatro.conversation.conversation import Conversation
from teatro_core.runtime.errors import TeatroError


async def tell_news(conversation: Conversation) -> None:
    resolved, operations, say = conversation.resolved, conversation.operations, conversation.frontend.say
    if resolved is None:
        return
    if url := resolved.settings.update.url:
        from teatro.services.health.update import update_notice

        if notice := await asyncio.to_thread(update_notice, operations.home, url, operations.environment):
            say(notice, "quiet")
    limits = resolved.options.limits
    if limits.daily_tokens or limits.daily_usd:
        from teatro.render import views
        from teatro.services.usage import left_today

        try:
            left = await asyncio.to_thread(left_today, operations.home, limits)
        except TeatroError as error:
            say(str(error), "error")
        else:
            say(f"Left today: {views.left_today(left)}.", "quiet")
