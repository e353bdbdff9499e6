"""The daemon's own state: it holds the broker up, and keeps up with the installed code."""

import asyncio
from typing import Any

from teatro.services.daemons import lifecycle
from teatro.web import openapi
from teatro.web.daemon import Daemon
from teatro.web.files import console_files
from teatro.web.registry import background, route
from teatro_core import VERSION
from teatro_core.messages.base import Record
from teatro_core.runtime import startup
from teatro_core.runtime.log import log

CHECK_SECONDS = 5


class Status(Record, frozen=True):
    """`caller` is `owner` or the id of a pairing. `pages` are the console's modules."""

    name: str
    project: str
    version: str
    pid: int
    uptime: int
    caller: str
    pages: list[str]


@route("GET", "/v1/status")
async def status(daemon: Daemon, caller: str) -> Status:
    """The daemon and its project."""
    running, pages = daemon.running, [path for path in console_files() if path.startswith("/pages/")]
    modules = [path for path in pages if path.endswith(".js")]
    return Status(running.name, running.project, VERSION, running.pid, running.uptime, caller, modules)


@route("GET", "/v1/openapi.json")
async def describe_api(daemon: Daemon) -> dict[str, Any]:
    """This API's OpenAPI file."""
    return openapi.document()


@background
async def hold_broker(daemon: Daemon) -> None:
    """A connected client keeps the broker from idling out, and one that waits replaces a dead supervisor."""
    while True:
        await daemon.client.complete(daemon.client.operations.connection.wait())
        await asyncio.sleep(0)


@background
async def stay_findable(daemon: Daemon) -> None:
    """If the home is removed, no command could find this daemon to stop it."""
    while lifecycle.find(daemon.home, daemon.project) == daemon.running:
        await asyncio.sleep(CHECK_SECONDS)
    daemon.stopping.set()


@background
async def follow_upgrades(daemon: Daemon) -> None:
    """Old code must not talk to a new broker. The daemon starts anew once the new files have stopped changing."""
    own = latest = startup.fingerprint()
    while True:
        await asyncio.sleep(CHECK_SECONDS)
        earlier, latest = latest, startup.fingerprint()
        if own != latest == earlier:
            log("daemon", "starts anew, since Teatro was upgraded")
            daemon.upgraded = True
            return daemon.stopping.set()
