"""The seats that a daemon keeps, and when it gives one up."""

import asyncio

from starlette.websockets import WebSocket

from teatro.web import sockets
from teatro.web.console.tab import Tab
from teatro.web.console.viewer import Viewer
from teatro.web.daemon import Daemon
from teatro_core.runtime.errors import TeatroError

LINGER_SECONDS = 30  # for a page to come back to a seat that has nothing to do
MAX_SEATS = 200


class Tabs:
    """By caller and the name that the page chose. A seat has one viewer: the latest to come."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._seats: dict[tuple[str, str], Tab] = {}
        self._viewers: dict[Tab, asyncio.Event] = {}
        self._left: dict[Tab, float] = {}
        self._opening = asyncio.Lock()

    async def sit(self, key: tuple[str, str], session: int | None, socket: WebSocket) -> None:
        """Returns when another viewer takes the seat."""
        async with self._opening:
            seat = self._seats.get(key) or await self._open(key, session)
        if earlier := self._viewers.get(seat):
            earlier.set()
        displaced = self._viewers[seat] = asyncio.Event()
        try:
            await sockets.first_of(Viewer(seat, socket).run(), displaced.wait())
        finally:
            if not displaced.is_set():
                del self._viewers[seat]
                self._left[seat] = asyncio.get_running_loop().time()

    async def release(self, session: int) -> None:
        """Move the seats on a session that is idle to a new one, so that it can be deleted."""
        for conversation in [seat.conversation for seat in self._seats.values()]:
            if conversation.session and conversation.session.id == session and not conversation.busy:
                await conversation.renew()

    async def _open(self, key: tuple[str, str], session: int | None) -> Tab:
        if len(self._seats) >= MAX_SEATS:
            raise TeatroError(f"{MAX_SEATS} conversations are open, which is the limit. Close some tabs.")
        seat = Tab(self._daemon)
        try:
            await seat.open(session)
        except BaseException:
            await seat.close()
            raise
        self._seats[key] = seat
        self._daemon.spawn(self._keep(key, seat))
        return seat

    async def _keep(self, key: tuple[str, str], seat: Tab) -> None:
        clock = asyncio.get_running_loop().time
        try:
            while seat in self._viewers or seat.needed or clock() - self._left.get(seat, clock()) < LINGER_SECONDS:
                await asyncio.sleep(1)
        finally:
            del self._seats[key]
            self._left.pop(seat, None)
            await seat.close()
