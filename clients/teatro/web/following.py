"""Waits for the tasks that web clients start, and checks the folders that they name."""

import asyncio
import contextlib
import os

from msgspec.structs import replace

from teatro import AsyncClient, AsyncSession
from teatro.sdk.result import Result
from teatro.web.daemon import Daemon
from teatro_core.messages.requests import Detach
from teatro_core.runtime.errors import NotFoundError, TeatroError, UsageError
from teatro_core.util.project import is_within, working_folder

SHUTDOWN_SECONDS = 1


def folder_within(daemon: Daemon, cwd: str) -> str:
    """Resolves `cwd` from the daemon's folder, and refuses a path outside it."""
    root = daemon.client.operations.folder
    path = root if "\0" in cwd else os.path.realpath(os.path.join(root, cwd))
    if "\0" in cwd or not is_within(path, root):
        raise UsageError(f"cwd must stay inside {root}.")
    return working_folder(path)


async def detach(session: AsyncSession) -> None:
    """Lets the running task go on even if the daemon is killed."""
    with contextlib.suppress(NotFoundError):
        await session.tell(Detach())


def detach_from_start(client: AsyncClient) -> None:
    """The client follows its tasks as usual, but at no moment would its end cancel them."""
    confine = client.operations.confine
    client.operations.confine = lambda options: replace(confine(options), detached=True)


async def wait_for_task(client: AsyncClient, session: AsyncSession) -> Result:
    """Waits for the task's end, and closes `client`. If the daemon ends first, the task goes on."""
    async with client:
        try:
            return await session.result()
        except asyncio.CancelledError:
            with contextlib.suppress(TeatroError, TimeoutError):
                await asyncio.wait_for(session.leave(detach=True), SHUTDOWN_SECONDS)
            raise
