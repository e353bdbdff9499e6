"""Sends the kernel's messages, and gathers routine events for a moment: waking clients for each slows a quick task."""

import time
from collections.abc import Callable
from typing import Any

from teatro_core.messages.base import Message
from teatro_core.messages.requests import Published

FRAME_SECONDS = 0.016  # No screen shows more than this.

Address = str | tuple[str, ...]


class Outbox:
    """Held events go out before any later message to a client. They are journaled, so a crash only delays them."""

    def __init__(self, send: Callable[[Address, Message], None], clock: Callable[[], float] = time.monotonic) -> None:
        self._send, self._clock = send, clock
        self._held: list[tuple[tuple[str, ...], str, str, list[Any]]] = []
        self._frame_ends = 0.0

    def send(self, to: Address, message: Message) -> None:
        if to not in ("redactor", "broker"):
            self._flush()
        self._send(to, message)

    def send_soon(self, to: tuple[str, ...], news: Published) -> None:
        """Sends the first events at once, and batches those that follow within a frame."""
        now = self._clock()
        if now >= self._frame_ends:
            self._frame_ends = now + FRAME_SECONDS
            self.send(to, news)
        elif held := next(
            (held for held in reversed(self._held) if held[:3] == (to, news.project, news.session)), None
        ):
            held[3].extend(news.events)
        else:
            self._held.append((to, news.project, news.session, list(news.events)))

    def tick(self) -> float | None:
        """Sends what is due. Returns the seconds until more is."""
        if not self._held:
            return None
        left = self._frame_ends - self._clock()
        if left > 0:
            return left
        self._flush()
        self._frame_ends = self._clock() + FRAME_SECONDS
        return None

    def _flush(self) -> None:
        held, self._held = self._held, []
        for to, project, session, events in held:
            self._send(to, Published(project=project, session=session, events=tuple(events)))
