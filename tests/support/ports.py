"""Chooses a port for a program that must be told its port in advance."""

import contextlib
import random
import socket

# The system gives ports above these to outgoing connections, and could do so before the program listens.
PORTS = range(20_000, 32_768)


def free_port():
    while True:
        port = random.SystemRandom().choice(PORTS)
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
