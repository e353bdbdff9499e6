"""Answers a sandbox's name look-ups without asking anyone: each name gets an address that stands for it."""

import os
import re
import socket
import struct

OWN_ADDRESS = "198.18.0.1"  # 198.18.0.0/15 is set aside for tests of networks, so no real host has such an address.
RESOLVER = ("127.0.0.1", 53)
MAX_NAMES = 65_000
_LABEL = re.compile(rb"[A-Za-z0-9_-]{1,63}")
_A, _NO_SUCH_NAME = 1, 3


def resolver_stand_ins(folder: str) -> dict[str, str]:
    """Writes the files that send every look-up here, and returns them by the real paths that they are to cover.

    The machine's own files apply once a name is approved.
    """
    contents = {
        "resolv.conf": f"nameserver {RESOLVER[0]}\n",
        "hosts": f"127.0.0.1 localhost {socket.gethostname()}\n::1 localhost ip6-localhost ip6-loopback\n",
    }
    os.makedirs(folder, 0o700, exist_ok=True)
    for name, content in contents.items():
        with open(f"{folder}/{name}", "w") as file:
            file.write(content)
            os.fchmod(file.fileno(), 0o644)
    return {os.path.realpath(f"/etc/{name}"): f"{folder}/{name}" for name in contents if os.path.isfile(f"/etc/{name}")}


class Names:
    def __init__(self) -> None:
        self._addresses: dict[str, str] = {}
        self._names: dict[str, str] = {}

    def host_at(self, address: str) -> str:
        """Returns the name that an address stands for, or else the address."""
        return self._names.get(address, address)

    def answer(self, query: bytes) -> bytes:
        """Returns the reply to a DNS query, or nothing if it is not one. Only IPv4 addresses are given."""
        labels, end = [], 12
        while end < len(query) and query[end]:
            labels.append(query[end + 1 : end + 1 + query[end]])
            end += 1 + query[end]
        if len(query) < end + 5 or query[2] & 0xF8 or query[4:6] != b"\0\1":
            return b""
        is_name = labels and end <= 12 + 254 and all(map(_LABEL.fullmatch, labels))
        address = self._address_of(b".".join(labels).decode().lower()) if is_name else ""
        record = b""
        if address and int.from_bytes(query[end + 1 : end + 3]) == _A:
            record = struct.pack("!HHHIH4s", 0xC00C, _A, 1, 60, 4, socket.inet_aton(address))
        flags = 0x8580 | (0 if address else _NO_SUCH_NAME)
        return query[:2] + struct.pack("!5H", flags, 1, bool(record), 0, 0) + query[12 : end + 5] + record

    def _address_of(self, name: str) -> str:
        last = name.rpartition(".")[2]
        if last == "localhost":
            return "127.0.0.1"
        if last in ("invalid", "arpa") and not name.endswith(".home.arpa"):
            return ""
        if name not in self._addresses and len(self._addresses) < MAX_NAMES:
            address = socket.inet_ntoa(
                (int.from_bytes(socket.inet_aton(OWN_ADDRESS)) + len(self._names) + 1).to_bytes(4)
            )
            self._addresses[name], self._names[address] = address, name
        return self._addresses.get(name, "")
