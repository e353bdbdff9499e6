"""The base of every actor: a loop over the link that ends with the supervisor."""

import contextlib
import os
import signal
from collections import deque
from collections.abc import Mapping
from typing import Any, ClassVar

from teatro_core.messages.base import Message, Record, Role
from teatro_core.runtime.home import Home
from teatro_core.runtime.log import log_failure
from teatro_core.transport.link import Link, decoders, seal

ON_DEMAND = ("scheduler", "mcp", "browser")  # started by the first message for them


class Boot(Record, frozen=True):
    """What the supervisor hands to each process that it starts.

    `lifeline` is a pipe that closes when the supervisor dies. `resource` is a descriptor that outlives the process:
    the broker's listening socket, or memory for the redactor's grants or the kernel's write-offs. The broker
    writes to `start_requests` the position in `ON_DEMAND` of an actor that is wanted.
    """

    id: str
    home: str
    token: str
    fingerprint: str
    lifeline: int
    resource: int = -1
    idle_seconds: float = 600
    start_requests: int = -1


class Actor:
    """Subclasses name their role, say who may send them what, and handle one message at a time."""

    role: ClassVar[Role]
    accepts: ClassVar[Mapping[Role, Any]]

    def __init__(self, boot: Boot) -> None:
        self.boot = boot
        self.home = Home(boot.home)
        self.link = self.connect()
        self._outbox: deque[bytes] = deque()
        self._wakeups, self._wake = os.pipe()
        os.set_blocking(self._wake, False)
        self._asked_to_stop = False

    @classmethod
    def warm_up(cls) -> None:
        """Build what the first task would, such as patterns. The supervisor may call this before it forks the actor."""
        decoders(cls.accepts)

    def connect(self) -> Link:
        return Link(self.home.broker_socket, self.role, self.boot.token, self.boot.fingerprint, decoders(self.accepts))

    def handle(self, sender: str, message: Any) -> None:
        """Act on one message. The broker's `Ready` and `Left` arrive here too."""

    def tick(self) -> float | None:
        """Do what is due, and return the seconds until more is. It is called before every wait."""
        return None

    def close(self, deliberate: bool) -> None:
        """Clean up before the process ends. `deliberate` is false when the supervisor died."""

    def send(self, to: str | tuple[str, ...], message: Message) -> None:
        self.link.send(to, message)

    def post(self, to: str, message: Message) -> None:
        """Send from another thread."""
        self._outbox.append(seal((to,), message))
        with contextlib.suppress(BlockingIOError):  # a full pipe wakes the loop as well
            os.write(self._wake, b".")

    def run(self) -> None:
        signal.set_wakeup_fd(self._wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGTERM, self._ask_to_stop)
        watched = (self._wakeups, self.boot.lifeline)
        while not self._asked_to_stop:
            has_message, readable = self.link.wait(self.tick(), watched)
            if self.boot.lifeline in readable:
                break
            if readable:
                os.read(self._wakeups, 4096)
                while self._outbox:
                    self.link.send_frame(self._outbox.popleft())
            if has_message:
                self._handle_next()
        self.close(self._asked_to_stop)
        self.link.close()

    def _ask_to_stop(self, *_: object) -> None:
        self._asked_to_stop = True

    def _handle_next(self) -> None:
        try:
            if received := self.link.receive():
                self.handle(*received)
        except Exception as error:  # one bad message must not take every session down
            log_failure(self.role, error)
