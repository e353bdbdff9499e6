"""What routes and background work share inside a running daemon."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from teatro import AsyncClient
from teatro.services.daemons.access import Access
from teatro.services.daemons.lifecycle import Running
from teatro_core.runtime.log import log_failure

T = TypeVar("T")


class Daemon:
    """`client` is for requests. A client has one feed for each session, so whatever follows one calls `connect`."""

    def __init__(self, client: AsyncClient, running: Running, origins: tuple[str, ...], on_loopback: bool) -> None:
        self.client, self.running = client, running
        self.origins, self.on_loopback = origins, on_loopback
        self.home, self.project = client.operations.home, client.operations.project
        self.access = Access(self.home, self.project)
        self.stopping = asyncio.Event()
        self.upgraded = False
        # What the daemon's own flags add to every task.
        self.task_arguments: dict[str, Any] = {"target_origins": running.launch.target_origins}
        self._services: dict[Any, Any] = {}
        self._work: set[asyncio.Task[Any]] = set()

    def connect(self, folder: str | None = None) -> AsyncClient:
        """Returns a new client, with the environment of the shell that started the daemon."""
        return AsyncClient(folder or self.client.operations.folder, self.client.operations.environment)

    def service(self, make: Callable[["Daemon"], T]) -> T:
        """Returns the daemon's one instance of a class, which is made on first use."""
        if make not in self._services:
            self._services[make] = make(self)
        return self._services[make]  # type: ignore[no-any-return]

    def spawn(self, work: Coroutine[Any, Any, T]) -> "asyncio.Task[T]":
        """Run something that outlives a request. It is cancelled when the daemon stops."""
        task = asyncio.create_task(work)
        self._work.add(task)
        task.add_done_callback(self._settle)
        return task

    async def close(self) -> None:
        for task in self._work:
            task.cancel()
        await asyncio.gather(*self._work, return_exceptions=True)
        self.client.close()

    def _settle(self, task: "asyncio.Task[Any]") -> None:
        self._work.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log_failure("daemon", error)
