"""Work that keeps the broker up, and the daemon in step with the installed code."""

import asyncio

from teatro.services.daemons import lifecycle
from teatro.web.daemon import Daemon
from teatro.web.registry import background
from teatro_core.runtime import startup
from teatro_core.runtime.log import log

CHECK_SECONDS = 5


@background
async def hold_broker(daemon: Daemon) -> None:
    """Stays connected, so that the broker does not idle out and a dead supervisor is replaced."""
    while True:
        await daemon.client.complete(daemon.client.operations.connection.wait())
        await asyncio.sleep(0)


@background
async def stay_findable(daemon: Daemon) -> None:
    """Stops the daemon once its record is gone, since no command could then find it."""
    while lifecycle.find(daemon.home, daemon.project) == daemon.running:
        await asyncio.sleep(CHECK_SECONDS)
    daemon.stopping.set()


@background
async def follow_upgrades(daemon: Daemon) -> None:
    """Restarts the daemon once upgraded files have stopped changing: old code must not talk to a new broker."""
    own = latest = startup.fingerprint()
    while True:
        await asyncio.sleep(CHECK_SECONDS)
        earlier, latest = latest, startup.fingerprint()
        if own != latest == earlier:
            log("daemon", "starts anew, since Teatro was upgraded")
            daemon.upgraded = True
            return daemon.stopping.set()
