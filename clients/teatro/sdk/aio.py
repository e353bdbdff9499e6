"""The asyncio API. It mirrors `sync`, and one client serves any number of concurrent tasks."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from typing import TYPE_CHECKING, Any, Self, TypeVar, Unpack

from teatro.sdk.connection import CHECK_SECONDS, Operation
from teatro.sdk.feed import Feed
from teatro.sdk.operations import Operations, Path, Ref, TaskArguments
from teatro.sdk.result import Result
from teatro.sdk.view import SessionView
from teatro_core.messages import events as e
from teatro_core.messages import requests as r
from teatro_core.messages.broker import Process
from teatro_core.messages.policy import Mode
from teatro_core.messages.tools import ToolSpec

if TYPE_CHECKING:
    from teatro.sdk.checkpoints import RedoOptions, UndoOptions
    from teatro_core.messages.checkpoints import CheckpointInfo, Restoration

T = TypeVar("T")


class AsyncClient:
    """See `Client`."""

    def __init__(
        self,
        folder: Path | None = None,
        environment: Mapping[str, str] | None = None,
        notify: Callable[[str], None] | None = None,
    ) -> None:
        self.operations = Operations(folder, environment, notify)
        self._waiters: list[asyncio.Future[None]] = []
        self._timer: asyncio.TimerHandle | None = None
        self._seen = 0
        self._withdrawing: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        withdrawing, self._withdrawing = self._withdrawing, None
        if withdrawing:
            withdrawing.cancel()
        self._wake()
        self.operations.close()

    async def run(self, goal: str, **arguments: Unpack[TaskArguments]) -> Result:
        session = await self.start(goal, interactive=False, **arguments)
        try:
            return await session.result()
        finally:
            await session.leave()

    async def start(self, goal: str, interactive: bool = True, **arguments: Unpack[TaskArguments]) -> "AsyncSession":
        return AsyncSession(self, *await self.complete(self.operations.start(goal, interactive, **arguments)))

    async def call(
        self,
        tool: str,
        arguments: Mapping[str, Any] | None = None,
        interactive: bool = False,
        **options: Unpack[TaskArguments],
    ) -> Result:
        session = await self.start_call(tool, arguments, interactive, **options)
        try:
            return await session.result()
        finally:
            if "session" not in options:
                await session.leave()

    async def start_call(
        self,
        tool: str,
        arguments: Mapping[str, Any] | None = None,
        interactive: bool = True,
        **options: Unpack[TaskArguments],
    ) -> "AsyncSession":
        starting = self.operations.start_call(tool, arguments, interactive, **options)
        return AsyncSession(self, *await self.complete(starting))

    async def context(self, session: Ref = "") -> r.ContextReport:
        return await self.complete(self.operations.context(session))

    async def compact(self, session: Ref = "") -> r.ContextReport:
        return await self.complete(self.operations.context(session, compact=True))

    async def set_goal(self, goal: str, session: Ref = "") -> r.SessionInfo:
        return await self.complete(self.operations.ask_one(r.SetGoal(text=goal), session))

    async def attach(self, session: Ref = "", after: int = 0, follow: bool = True, latest: int = 0) -> "AsyncSession":
        return AsyncSession(self, await self.complete(self.operations.attach(session, after, follow, latest)))

    async def cancel(self, session: Ref = "") -> r.SessionInfo:
        return await self.complete(self.operations.ask_one(r.Cancel(), session))

    async def sessions(self, search: str = "") -> list[r.SessionInfo]:
        return await self.complete(self.operations.sessions(search))

    async def find(self, session: Ref = "") -> r.SessionInfo:
        return await self.complete(self.operations.ask_one(r.FindSession(), session))

    async def switch(self, session: Ref) -> r.SessionInfo:
        return await self.complete(self.operations.ask_one(r.SwitchSession(), session))

    async def fork(self, session: Ref = "", before_task: str = "") -> r.SessionInfo:
        return await self.complete(self.operations.ask_one(r.ForkSession(before_task=before_task), session))

    async def rename(self, session: Ref, title: str) -> r.SessionInfo:
        return await self.complete(self.operations.ask_one(r.RenameSession(text=title), session))

    async def delete(self, session: Ref) -> r.SessionInfo:
        from teatro.sdk.deletion import delete_session

        return await self.complete(delete_session(self.operations, session))

    async def move(self, source: Path) -> list[r.SessionInfo]:
        return await self.complete(self.operations.move(source))

    async def checkpoints(self) -> "list[CheckpointInfo]":
        from teatro.sdk import checkpoints

        return await self.complete(checkpoints.listing(self.operations))

    async def checkpoint(self, name: str = "", session: int | None = None) -> "CheckpointInfo":
        from teatro.sdk import checkpoints

        return await self.complete(checkpoints.save(self.operations, name, session))

    async def undo(self, checkpoint: Ref = "", **options: "Unpack[UndoOptions]") -> "Restoration":
        from teatro.sdk import checkpoints

        return await self.complete(checkpoints.undo(self.operations, checkpoint, **options))

    async def redo(self, checkpoint: Ref = "", **options: "Unpack[RedoOptions]") -> "Restoration":
        from teatro.sdk import checkpoints

        return await self.complete(checkpoints.redo(self.operations, checkpoint, **options))

    async def tools(self) -> list[ToolSpec]:
        return await self.complete(self.operations.tools())

    async def processes(self) -> list[Process]:
        return await self.complete(self.operations.processes())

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


class AsyncSession(SessionView):
    """See `Session`."""

    def __init__(self, client: AsyncClient, feed: Feed, task: str = "") -> None:
        super().__init__(feed, task)
        self._client = client

    def __aiter__(self) -> AsyncIterator[e.Event]:
        return self.events()

    async def events(self, forever: bool = False) -> AsyncIterator[e.Event]:
        while event := await self._client.complete(self._client.operations.next_event(self.feed, forever)):
            yield event
            if not forever and self.ends(event):
                return

    async def result(self) -> Result:
        return await self._client.complete(self._client.operations.result(self.feed, self.task))

    async def approve(self, request: e.DecisionRequired, always: bool = False) -> None:
        await self.tell(r.Decide(call_id=request.call_id, approved=True, always=always))

    async def deny(self, request: e.DecisionRequired, reason: str = "") -> None:
        await self.tell(r.Decide(call_id=request.call_id, approved=False, text=reason))

    async def answer(self, question: e.AskUser, text: str) -> None:
        await self.tell(r.Answer(call_id=question.call_id, text=text))

    async def steer(self, text: str) -> None:
        await self.tell(r.Steer(text=text))

    async def adjust(self, mode: Mode | None = None, yolo: bool | None = None) -> None:
        await self.tell(r.Adjust(mode=mode, yolo=yolo))

    async def cancel(self) -> None:
        await self.tell(r.Cancel())

    async def leave(self, detach: bool = False) -> None:
        await self.tell(r.Leave(detach=detach))

    async def reply(self, prompt: e.Prompt, request: r.Request) -> None:
        await self._client.complete(self._client.operations.reply(self.feed, prompt, request))

    async def tell(self, request: r.Request) -> None:
        await self._client.complete(self._client.operations.tell(self.feed, request))
