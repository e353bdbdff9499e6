"""Puts a task's approvals and questions to someone, and withdraws those that another client answers first."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from typing import Any

from teatro.sdk.aio import AsyncSession
from teatro_core.messages.events import Prompt
from teatro_core.messages.requests import Request
from teatro_core.runtime.errors import TeatroError


class PromptRelay:
    """`ask` returns the reply to send, or None to send none. It is cancelled if its prompt closes meanwhile."""

    def __init__(
        self,
        ask: Callable[[Prompt], Awaitable[Request | None]],
        spawn: Callable[[Coroutine[Any, Any, None]], asyncio.Task[None]] = asyncio.create_task,
    ) -> None:
        self._ask, self._spawn = ask, spawn
        self._open: dict[tuple[int, str], asyncio.Task[None]] = {}

    @property
    def is_asking(self) -> bool:
        """A prompt counts until the session says that it is closed."""
        return bool(self._open)

    def update(self, session: AsyncSession | None, ready: Iterable[Prompt]) -> None:
        """Withdraws the prompts that have closed, and asks each of `ready` that is still pending, once."""
        pending = {_key(prompt) for prompt in session.feed.pending.values()} if session else set()
        for key in self._open.keys() - pending:
            self._open.pop(key).cancel()
        for prompt in ready:
            if session and _key(prompt) in pending and _key(prompt) not in self._open:
                self._open[_key(prompt)] = self._spawn(self._relay(session, prompt))

    def withdraw_all(self) -> list[asyncio.Task[None]]:
        """Returns the cancelled tasks, for a caller that waits for their end."""
        tasks = list(self._open.values())
        self.update(None, ())
        return tasks

    async def _relay(self, session: AsyncSession, prompt: Prompt) -> None:
        try:
            if reply := await self._ask(prompt):
                await session.reply(prompt, reply)
        except TeatroError:
            self._open.pop(_key(prompt), None)  # so that it can be asked again
            raise


def _key(prompt: Prompt) -> tuple[int, str]:
    return prompt.seq, prompt.call_id
