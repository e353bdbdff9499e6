"""An actor on an asyncio loop, for those that wait on many things besides the link."""

import asyncio
import signal

import uvloop

from teatro_core.messages.base import Message
from teatro_core.transport.actor import Actor

BATCH = 64  # messages handled before other callbacks get their turn


class AsyncActor(Actor):
    """`handle` runs on the loop and may start tasks on it. `tick` and `post` are not used: the loop offers both."""

    loop: asyncio.AbstractEventLoop

    async def open(self) -> None:
        """Set up, on the loop, before the first message."""

    async def wind_down(self) -> None:
        """After `close`: the cleaning up that has to wait for something."""

    def send(self, to: str | tuple[str, ...], message: Message) -> None:
        self.link.send(to, message)
        self.loop.call_soon(self._drain)  # a send can use up the edge that announces a waiting message

    def run(self) -> None:
        self.loop = uvloop.new_event_loop()
        self.loop.run_until_complete(self._serve())
        self.link.close()

    def end(self, deliberate: bool) -> None:
        if not self._ended.done():
            self._ended.set_result(deliberate)

    async def _serve(self) -> None:
        self._ended: asyncio.Future[bool] = self.loop.create_future()
        self.loop.add_signal_handler(signal.SIGTERM, self.end, True)
        self.loop.add_reader(self.boot.lifeline, self.end, False)
        await self.open()
        self.loop.add_reader(self.link.fileno(), self._drain)
        self._drain()
        self.close(await self._ended)
        self.loop.remove_reader(self.boot.lifeline)  # once it has closed, it is always readable
        await self.wind_down()

    def _drain(self) -> None:
        for _ in range(BATCH):
            if not self.link.has_message():
                return
            self._handle_next()
        self.loop.call_soon(self._drain)
