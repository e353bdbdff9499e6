"""Tasks and folders that web clients name."""

import asyncio
import contextlib
import os

from teatro.sdk.aio import AsyncClient, AsyncSession
from teatro.sdk.result import Result
from teatro.web.daemon import Daemon
from teatro_core.runtime.errors import TeatroError, UsageError
from teatro_core.util.project import is_within, working_folder

SHUTDOWN_SECONDS = 1


def folder_within(daemon: Daemon, cwd: str) -> str:
    """The real path of a folder that is named from the daemon's own, and may not lie outside it."""
    root = daemon.client.operations.folder
    path = root if "\0" in cwd else os.path.realpath(os.path.join(root, cwd))
    if "\0" in cwd or not is_within(path, root):
        raise UsageError(f"cwd must stay inside {root}.")
    return working_folder(path)


async def wait_for_task(client: AsyncClient, session: AsyncSession) -> Result:
    """Stay a task's client to its end, and close `client`. If the daemon stops first, the task goes on detached."""
    async with client:
        try:
            return await session.result()
        except asyncio.CancelledError:
            with contextlib.suppress(TeatroError, TimeoutError):
                await asyncio.wait_for(session.leave(detach=True), SHUTDOWN_SECONDS)
            raise
