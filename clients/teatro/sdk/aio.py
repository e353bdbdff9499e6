"""Drives operations on an event loop, any number at once."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from typing import Any, Self, TypeVar

from teatro.sdk.connection import CHECK_SECONDS, Operation
from teatro.sdk.feed import Feed
from teatro.sdk.method import Awaited
from teatro.sdk.operations import Follow, Operations, Path
from teatro.sdk.session import SessionMethods
from teatro_core.messages import events as e

T = TypeVar("T")


class AsyncDriver(Awaited):
    """The base of `teatro.AsyncClient`. It connects on first use."""

    def __init__(
        self,
        folder: Path | None = None,
        environment: Mapping[str, str] | None = None,
        notify: Callable[[str], None] | None = None,
    ) -> None:
        self.operations = Operations(folder, environment, notify)
        self.operations.is_async = True
        self._waiters: list[asyncio.Future[None]] = []
        self._timer: asyncio.TimerHandle | None = None
        self._seen = 0
        self._withdrawing: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """A task that no other client follows is cancelled five seconds later, unless it is detached."""
        withdrawing, self._withdrawing = self._withdrawing, None
        if withdrawing:
            withdrawing.cancel()
        self._wake()
        self.operations.close()

    async def complete(self, operation: Operation[T]) -> T:
        """Drive an operation to its end."""
        try:
            while True:
                next(operation)
                await self._change()
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]
        except asyncio.CancelledError:
            operation.close()
            self._finish_withdrawing()
            raise
        finally:
            operation.close()
            self._share_news()

    def _session(self, feed: Feed, task: str = "") -> "AsyncSession":
        return AsyncSession(self, feed, task)

    def follower(self, follow: Callable[[Any], Any]) -> Follow:
        """Lets an operation hand a session to `follow`, which runs as an asyncio task."""

        def steps(feed: Feed, task: str) -> Operation[object]:
            following = asyncio.create_task(follow(AsyncSession(self, feed, task)))
            following.add_done_callback(lambda _: self._wake())
            try:
                while not following.done():
                    yield from self.operations.connection.wait()
                return following.result()
            finally:
                following.cancel()

        return steps

    def _finish_withdrawing(self) -> None:
        """A task whose start was cancelled must not run on, even if nothing else is waiting for messages."""
        connection = self.operations.open_connection
        if connection and connection.withdrawn and (self._withdrawing is None or self._withdrawing.done()):
            self._withdrawing = asyncio.create_task(self.complete(connection.await_withdrawn()))

    def _change(self) -> asyncio.Future[None]:
        """Resolves when a message may have come, whichever operation takes it in."""
        self._share_news()
        loop = asyncio.get_running_loop()
        if self._timer is None:
            self._timer = loop.call_later(CHECK_SECONDS, self._wake)
            loop.add_reader(self.operations.connection.link.fileno(), self._wake)
        self._waiters.append(loop.create_future())
        return self._waiters[-1]

    def _share_news(self) -> None:
        if self._waiters:
            connection = self.operations.connection
            if connection.received != self._seen or connection.link.has_message():
                self._wake()

    def _wake(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer, self._seen = None, self.operations.connection.received
            asyncio.get_running_loop().remove_reader(self.operations.connection.link.fileno())
        waiters, self._waiters = self._waiters, []
        for waiter in waiters:
            if not waiter.done():
                waiter.set_result(None)


class AsyncSession(SessionMethods, Awaited):
    """Has the methods of `Session` as coroutines. `async for` gives its events until the task ends."""

    def __init__(self, driver: AsyncDriver, feed: Feed, task: str = "") -> None:
        super().__init__(driver.operations, feed, task)
        self.complete = driver.complete

    def __aiter__(self) -> AsyncIterator[e.Event]:
        return self.events()

    async def events(self, forever: bool = False) -> AsyncIterator[e.Event]:
        """With `forever`, the session's later tasks follow too."""
        while event := await self.complete(self._operations.next_event(self.feed, forever)):
            yield event
            if not forever and self.ends(event):
                return
