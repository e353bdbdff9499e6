"""Keeps the open tabs' conversations, and closes those that are no longer needed."""

import asyncio

from starlette.websockets import WebSocket

from teatro.web import sockets
from teatro.web.console.tab import Tab
from teatro.web.console.viewer import Viewer
from teatro.web.daemon import Daemon
from teatro_core.runtime.errors import TeatroError

LINGER_SECONDS = 30  # for a page to come back to a tab that has nothing to do
MAX_TABS = 200


class Tabs:
    """Finds a tab by its caller and the name that the page chose. Only the latest socket shows a tab."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._tabs: dict[tuple[str, str], Tab] = {}
        self._viewers: dict[Tab, asyncio.Event] = {}
        self._left: dict[Tab, float] = {}
        self._opening = asyncio.Lock()

    async def attach(self, key: tuple[str, str], session: int | None, socket: WebSocket) -> None:
        """Shows a tab on the socket, and returns when another socket takes it over."""
        async with self._opening:
            tab = self._tabs.get(key) or await self._open(key, session)
        if earlier := self._viewers.get(tab):
            earlier.set()
        displaced = self._viewers[tab] = asyncio.Event()
        try:
            await sockets.first_of(Viewer(tab, socket).run(), displaced.wait())
        finally:
            if not displaced.is_set():
                del self._viewers[tab]
                self._left[tab] = asyncio.get_running_loop().time()

    async def release(self, session: int) -> None:
        """Moves the tabs on an idle session to a new one, so that it can be deleted."""
        for conversation in [tab.conversation for tab in self._tabs.values()]:
            if conversation.session_id == session and not conversation.busy:
                await conversation.new_session()

    async def _open(self, key: tuple[str, str], session: int | None) -> Tab:
        if len(self._tabs) >= MAX_TABS:
            raise TeatroError(f"{MAX_TABS} conversations are open, which is the limit. Close some tabs.")
        tab = Tab(self._daemon)
        try:
            await tab.open(session)
        except BaseException:
            await tab.close()
            raise
        self._tabs[key] = tab
        self._daemon.spawn(self._keep(key, tab))
        return tab

    async def _keep(self, key: tuple[str, str], tab: Tab) -> None:
        clock = asyncio.get_running_loop().time
        try:
            while tab in self._viewers or tab.needed or clock() - self._left.get(tab, clock()) < LINGER_SECONDS:
                await asyncio.sleep(1)
        finally:
            del self._tabs[key]
            self._left.pop(tab, None)
            await tab.close()
