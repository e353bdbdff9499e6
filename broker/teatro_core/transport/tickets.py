"""Addresses, and the tickets that carry one to another machine."""

import base64
import os
import re
import zlib
from typing import Annotated, Literal

import msgspec

from teatro_core.runtime.errors import UsageError

PREFIX = "teatro-ticket-"
VARIABLE = "TEATRO_TICKET"
MAX_FILE_SIZE = 4096

PeerRole = Literal["client", "worker"]
Key = Annotated[bytes, msgspec.Meta(min_length=32, max_length=32)]


class Ticket(msgspec.Struct, frozen=True, array_like=True):
    """`secret` is a CURVE key that the broker admits for one purpose: to put the holder's own key on its list."""

    address: str
    broker: Key
    role: PeerRole
    secret: Key
    expires: int

    def __repr__(self) -> str:
        return f"Ticket({self.address}, {self.role})"

    def text(self) -> str:
        data = msgspec.msgpack.encode(self)
        return PREFIX + base64.urlsafe_b64encode(data + _checksum(data)).decode().rstrip("=")


def split_address(text: str) -> tuple[str, int]:
    """The host, without brackets, and the port of `tcp://HOST:PORT` or `HOST:PORT`."""
    found = re.fullmatch(r"(?:tcp://)?(?:\[([0-9a-f:.]+)\]|([a-z0-9_.-]+|\*)):([0-9]{1,5})/?", text.strip().lower())
    if not found or int(found[3]) > 65535:
        raise UsageError(f"{text[:80]!r} is not an address. Write it as tcp://HOST:PORT, such as tcp://0.0.0.0:7411.")
    return found[1] or found[2].replace("*", "0.0.0.0"), int(found[3])


def join_address(host: str, port: int, scheme: str = "tcp") -> str:
    return f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"


def read_ticket(source: str | None) -> Ticket:
    """Reads a ticket from its text, from a named file, from stdin for `-`, or else from the environment."""
    inherited = os.environ.pop(VARIABLE, "")  # a worker's commands must not find it
    source = (source or inherited).strip()
    if not source:
        raise UsageError(f"Give a ticket, or a file that holds one, or set {VARIABLE}. `teatro invite` makes one.")
    if _is_text(source):
        return parse_ticket(source)
    try:
        with open(0 if source == "-" else os.path.expanduser(source), "rb", closefd=source != "-") as file:
            return parse_ticket(file.read(MAX_FILE_SIZE).decode("utf-8-sig", "replace"))
    except OSError as error:  # the source is not quoted, since it may be most of a ticket
        raise UsageError(
            f"That is neither a ticket, which starts with {PREFIX}, nor a file to read one from ({error.strerror})."
        ) from None


def argument_warning(argument: str | None) -> str:
    """What to tell a user who gave the ticket itself as an argument. It is empty for a file's name."""
    if not argument or not _is_text(argument.strip()):
        return ""
    return (
        "A ticket in the arguments shows in the process list and stays in your shell's history. "
        "Give the name of a file that holds it, or pipe it in and write -."
    )


def _is_text(source: str) -> bool:
    return source.startswith(PREFIX) and not os.path.exists(source)


def parse_ticket(text: str) -> Ticket:
    """Spaces and line breaks, which mail and chat programs add, are ignored."""
    text = "".join(text.split())
    if not text.startswith(PREFIX):
        raise UsageError(f"A ticket is UTF-8 text that starts with {PREFIX}. Give only what `teatro invite` printed.")
    try:
        data = base64.urlsafe_b64decode(text.removeprefix(PREFIX) + "==")
        if data[-4:] == _checksum(data[:-4]):
            ticket = msgspec.msgpack.decode(data[:-4], type=Ticket)
            return msgspec.structs.replace(ticket, address=join_address(*split_address(ticket.address)))
    except (ValueError, msgspec.DecodeError):
        pass
    raise UsageError("The ticket is damaged or cut short. Copy it again, whole.")


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4, "big")
