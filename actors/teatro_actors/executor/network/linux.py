"""Asks Linux which sockets listen, and gives a network namespace its route."""

import os
import re
import socket
import stat
import struct
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

Endpoint = tuple[str, int]

NETLINK_ROUTE, NETLINK_SOCK_DIAG = 0, 4
_ERROR, _DONE, _NEW_ADDRESS, _NEW_ROUTE, _SOCK_DIAG = 2, 3, 20, 24, 20
_CREATE, _DUMP = 0x405, 0x301  # The first asks for an acknowledgement.
_HEADER = struct.Struct("=IHHII")
_LOOPBACK_INDEX = 1
_LISTENING = 1 << 10
_WILDCARDS = {"0.0.0.0": ("127.0.0.1",), "::": ("127.0.0.1", "::1")}
# The columns are flags, type, state, inode and path. A socket takes data if it listens, or is for datagrams.
_BOUND = re.compile(rb" (?:00010000 \d{4}|\d{8} 0002) \d\d +(\d+) ([^@\n].*)")


def _ask(link: socket.socket, kind: int, flags: int, body: bytes) -> Iterator[bytes]:
    link.send(_HEADER.pack(_HEADER.size + len(body), kind, flags, 0, 0) + body)
    while True:
        data, start = link.recv(65536), 0
        while start < len(data):
            length, answer, *_ = _HEADER.unpack_from(data, start)
            if answer in (_ERROR, _DONE):
                if number := -struct.unpack_from("=i", data, start + _HEADER.size)[0]:
                    raise OSError(number, os.strerror(number))
                return
            yield data[start + _HEADER.size : start + length]
            start += (length + 3) & ~3


def route_everything_to_loopback(link: socket.socket, own_address: str) -> None:
    """Does what `ip address add ADDRESS dev lo` and `ip route add default dev lo` do.

    A packet for any other address then comes back in, and Linux does not refuse it, since the route is not a local one.
    Without an address besides 127.0.0.1, some resolvers take the machine to be offline.
    """
    local = struct.pack("=HH4s", 8, 2, socket.inet_aton(own_address))
    list(_ask(link, _NEW_ADDRESS, _CREATE, struct.pack("=4BI", socket.AF_INET, 32, 0, 0, _LOOPBACK_INDEX) + local))
    main_table, at_boot, on_link, unicast = 254, 3, 253, 1
    route = struct.pack("=8BI", socket.AF_INET, 0, 0, 0, main_table, at_boot, on_link, unicast, 0)
    list(_ask(link, _NEW_ROUTE, _CREATE, route + struct.pack("=HHI", 8, 4, _LOOPBACK_INDEX)))


def local_listeners(link: socket.socket) -> set[Endpoint]:
    """Returns the loopback addresses and TCP ports that take connections in the namespace of `link`."""
    found = set()
    for family, size in ((socket.AF_INET, 4), (socket.AF_INET6, 16)):
        for entry in _ask(link, _SOCK_DIAG, _DUMP, struct.pack("=BBxxI48x", family, socket.IPPROTO_TCP, _LISTENING)):
            bound = socket.inet_ntop(family, entry[8 : 8 + size]).removeprefix("::ffff:")
            port = int.from_bytes(entry[4:6])
            found |= {(each, port) for each in _WILDCARDS.get(bound, (bound,)) if is_loopback(each)}
    return found


def is_loopback(address: str) -> bool:
    return address == "::1" or address.startswith("127.")


def socket_files() -> set[tuple[bytes, bytes]]:
    """Returns the number and the path of each Unix socket that takes data in this process's network namespace."""
    with open("/proc/net/unix", "rb", buffering=0) as table:
        bound = set(_BOUND.findall(table.readall()))
    relative = frozenset(each for each in bound if not each[1].startswith(b"/"))
    return (bound - relative) | _located(relative) if relative else bound


@lru_cache(maxsize=1)
def _located(relative: frozenset[tuple[bytes, bytes]]) -> set[tuple[bytes, bytes]]:
    """Linux shows a path as its server gave it, so a relative one is looked for in the folder of each process."""
    folders = set()
    for pid in filter(bytes.isdigit, os.listdir(b"/proc")):
        with suppress(OSError):
            folders.add(os.readlink(b"/proc/%s/cwd" % pid))
    found = set()
    for number, name in relative:
        for folder in folders:
            with suppress(OSError):
                if stat.S_ISSOCK(os.stat(path := os.path.join(folder, name)).st_mode):
                    found.add((number, os.path.realpath(path)))
    return found
