"""Two machines on one: network namespaces joined by a virtual link that can be cut and tapped. It needs root.

A test that uses it has the mark `namespaces`.
"""

import contextlib
import ctypes
import os
import shutil
import socket
import subprocess
import threading

import pytest

EVERY_PROTOCOL = 3
NEEDS_ROOT = "needs Linux, iproute2 and root; for other users, test_without_root.py runs it in a user namespace"


class Machine:
    def __init__(self, address):
        self.name, self.address = f"teatro-{os.urandom(4).hex()}", address

    def ip(self, *arguments):
        subprocess.run(["ip", "-n", self.name, *arguments], check=True)

    @contextlib.contextmanager
    def entered(self):
        """Sockets and processes that this thread makes meanwhile are on this machine, and stay there."""
        with open("/proc/thread-self/ns/net") as before, open(f"/run/netns/{self.name}") as own:
            _enter(own)
            try:
                yield
            finally:
                _enter(before)


class VirtualNetwork:
    """A context manager. `near` and `far` are its two machines."""

    def __enter__(self):
        self.near, self.far = machines = Machine("10.211.0.1"), Machine("10.211.0.2")
        if os.getuid() or not shutil.which("ip") or subprocess.run(["ip", "netns", "add", self.near.name]).returncode:
            pytest.skip(NEEDS_ROOT)
        subprocess.run(["ip", "netns", "add", self.far.name], check=True)
        self.near.ip("link", "add", "veth0", "type", "veth", "peer", "name", "veth0", "netns", self.far.name)
        for machine in machines:
            machine.ip("address", "add", f"{machine.address}/24", "dev", "veth0")
            machine.ip("link", "set", "lo", "up")
            machine.ip("link", "set", "veth0", "up")
        return self

    def __exit__(self, *_):
        for machine in (self.near, self.far):
            subprocess.run(["ip", "netns", "delete", machine.name], check=True)

    @contextlib.contextmanager
    def cut(self):
        """Packets vanish without a word."""
        self.far.ip("link", "set", "veth0", "down")
        yield
        self.far.ip("link", "set", "veth0", "up")

    @contextlib.contextmanager
    def tapped(self):
        """Yields a buffer that gathers every packet, in both directions."""
        with self.near.entered():
            tap = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(EVERY_PROTOCOL))
        tap.bind(("veth0", EVERY_PROTOCOL))
        tap.settimeout(0.05)
        captured, done = bytearray(), threading.Event()

        def gather():
            while True:
                try:
                    captured.extend(tap.recv(2**17))
                except TimeoutError:
                    if done.is_set():
                        return

        thread = threading.Thread(target=gather)
        thread.start()
        try:
            yield captured
        finally:
            done.set()
            thread.join()
            tap.close()


def _enter(namespace):
    if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), 0):
        raise OSError(ctypes.get_errno(), "cannot enter the namespace")
