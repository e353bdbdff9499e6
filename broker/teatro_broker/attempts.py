"""Limits the connections that one address may open without showing a key that the broker admits."""

import os
import socket
import time
from contextlib import suppress

MAX_ATTEMPTS = 100
ATTEMPTS_PER_SECOND = 2
REFUND = 2  # A new machine tries its own key before its ticket, so a good key makes up for one more attempt.


class Attempts:
    """Each address has a count that a connection raises, and that time and admitted keys lower."""

    def __init__(self) -> None:
        self._counts: dict[str, float] = {}
        self._lowered = time.monotonic()

    def accept(self, descriptor: int, port: int) -> bool:
        """Counts a new connection, or shuts it and returns False if its address is past the limit."""
        # ZeroMQ owns the descriptor, and may have closed it or reused it for something else by now.
        with suppress(OSError):
            own = os.dup(descriptor)
            try:
                return self._accept(own, port)
            finally:
                os.close(own)
        return True

    def admitted(self, address: str) -> None:
        if address in self._counts:
            self._counts[address] = max(0, self._counts[address] - REFUND)

    def tick(self, now: float) -> None:
        forgiven, self._lowered = (now - self._lowered) * ATTEMPTS_PER_SECOND, now
        self._counts = {address: count - forgiven for address, count in self._counts.items() if count > forgiven}

    def _accept(self, descriptor: int, port: int) -> bool:
        connection = socket.socket(fileno=descriptor)
        try:
            if connection.family == socket.AF_UNIX or connection.getsockname()[1] != port:
                return True
            address = connection.getpeername()[0]
            count = self._counts.get(address, 0) + 1
            if count > MAX_ATTEMPTS:
                connection.shutdown(socket.SHUT_RDWR)
                return False
            self._counts[address] = count
            return True
        finally:
            connection.detach()
