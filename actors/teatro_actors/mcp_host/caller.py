"""Lets a running call tell and ask its user, and keeps its time limit."""

import asyncio
import os
from collections.abc import Callable, Sequence

from teatro_core.messages.base import Message
from teatro_core.messages.hosts import HostAnswer, HostNotice, HostQuestion
from teatro_core.messages.tools import RunCall

SECONDS_BETWEEN_NOTICES = 2


class Caller:
    """Stands for one call. Its `limit` restarts with each sign of progress, and pauses while the user is asked."""

    def __init__(self, request: RunCall, send: Callable[[Message], None]) -> None:
        self.task = request.task
        self.limit = asyncio.timeout(None)
        self.seconds: float | None = None
        self.answering = asyncio.Lock()  # one form at a time
        self.question: HostQuestion | None = None
        self._request, self._send = request, send
        self._loop = asyncio.get_running_loop()
        self._answer: asyncio.Future[str | None] = self._loop.create_future()
        self._quiet_until = 0.0
        self._is_over = False

    def restart_timer(self) -> None:
        if not (self._is_over or self.limit.expired()):
            self.limit.reschedule(None if self.question or not self.seconds else self._loop.time() + self.seconds)

    def end(self) -> None:
        self._is_over = True
        if not self._answer.done():
            self._answer.set_result(None)

    def notify(self, line: str) -> None:
        self._send(HostNotice(task=self.task, text=line))

    async def progress(self, progress: float, total: float | None, message: str | None) -> None:
        self.restart_timer()
        if self._loop.time() >= self._quiet_until:
            self._quiet_until = self._loop.time() + SECONDS_BETWEEN_NOTICES
            amount = f"{progress / total:.0%}" if total else f"{progress:g}"
            self.notify(f"{self._request.call.name}: {amount} {message or ''}".strip())

    async def ask(self, text: str, options: Sequence[str]) -> str | None:
        if self._is_over:
            return None
        self.question = HostQuestion(
            task=self.task,
            call_id=self._request.call.id,
            question=os.urandom(6).hex(),
            text=text,
            options=tuple(options),
        )
        self._answer = self._loop.create_future()
        self.restart_timer()
        try:
            self._send(self.question)
            return await self._answer
        finally:
            self.question = None
            self.restart_timer()

    def receive_answer(self, answer: HostAnswer) -> None:
        if self.question and self.question.question == answer.question and not self._answer.done():
            self._answer.set_result(answer.text)
