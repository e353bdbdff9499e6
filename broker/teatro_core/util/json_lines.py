"""JSON-RPC with a message on each line, as MCP and ACP speak it over pipes. Their SDKs put no bound on a line."""

import json
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import NamedTuple

import msgspec

MAX_MESSAGE_SIZE = 32 * 2**20
PAST_THE_LIMIT = f"is past the limit of {MAX_MESSAGE_SIZE >> 20} MB"
MAX_DEPTH = 100
INVALID_REQUEST = -32600
_TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep"
_EDGE = 200  # the bytes at each end of a line in which its id is sought
_ID = rb'"id":(-?\d{1,18}|"[\w.:/-]*")'
_PLAIN_MEMBERS = rb'(?:"(?:jsonrpc|method)":"[^"]*",?)*'


class Line(NamedTuple):
    """A line that `is_cut` keeps only its two ends."""

    data: bytes
    is_cut: bool = False

    @property
    def is_answer(self) -> bool:
        opening = rb"\{" + _PLAIN_MEMBERS + rb"(?:" + _ID + rb",)?" + _PLAIN_MEMBERS
        return bool(re.match(opening + rb'"(?:result|error)"', self._head))

    @property
    def id(self) -> int | str | None:
        """Found without parsing the line. It comes before or after the member that holds the bulk."""
        tail = b"".join(self.data[-_EDGE:].split())
        found = re.match(rb"\{" + _PLAIN_MEMBERS + _ID + b",", self._head)
        found = found or re.search(rb"[,{]" + _ID + b",?" + _PLAIN_MEMBERS + rb"\}$", tail)
        return found and (found[1][1:-1].decode() if found[1].startswith(b'"') else int(found[1]))

    def error(self, text: str) -> bytes:
        """An error that answers this request, or takes this answer's place."""
        return msgspec.json.encode(
            {"jsonrpc": "2.0", "id": self.id, "error": {"code": INVALID_REQUEST, "message": text}}
        )

    @property
    def _head(self) -> bytes:
        return b"".join(self.data[:_EDGE].split())


async def read_lines(read: Callable[[int], Awaitable[bytes]]) -> AsyncIterator[Line]:
    line, is_cut = bytearray(), False
    while data := await read(2**16):
        for number, piece in enumerate(data.split(b"\n")):
            if number:
                yield Line(bytes(line), is_cut)
                line, is_cut = bytearray(), False
            line += piece
            if is_cut := is_cut or len(line) > MAX_MESSAGE_SIZE:
                del line[_EDGE:-_EDGE]
    if line:
        yield Line(bytes(line), is_cut)


async def accepted_lines(
    read: Callable[[int], Awaitable[bytes]], refuse: Callable[[bytes], Awaitable[object]]
) -> AsyncIterator[bytes]:
    """Filters a server's input. A request past a limit is refused, and such an answer becomes an error."""
    async for line in read_lines(read):
        if not (fault := PAST_THE_LIMIT if line.is_cut else _unreadable(line.data)):
            yield line.data
        elif line.is_answer:
            yield line.error(f"The answer {fault}.")
        else:
            await refuse(line.error(f"The message {fault}. Leave the content in a file, and name that."))


def _unreadable(data: bytes) -> str:
    """Why a line would raise an error that the SDKs do not expect. They answer for one that is not JSON."""
    try:
        level = [json.loads(data)]
    except (json.JSONDecodeError, UnicodeDecodeError):
        return ""
    except ValueError:
        return "holds a number of thousands of digits"
    except RecursionError:
        return _TOO_DEEP
    for _ in range(MAX_DEPTH + 1):
        holders = [each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list)]
        if not holders:
            return ""
        level = [inner for each in holders for inner in each]
    return _TOO_DEEP
