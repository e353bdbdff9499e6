"""The two bases of everything on the wire."""

from typing import Literal

import msgspec
from msgspec import Struct

Role = Literal[
    "broker",
    "kernel",
    "redactor",
    "gateway",
    "executor",
    "scheduler",
    "mcp",
    "browser",
    "client",
    "worker",
    "remote",
    "relay",
]


def _snake_case(name: str) -> str:
    return "".join(f"_{letter.lower()}" if letter.isupper() else letter for letter in name).lstrip("_")


class Record(Struct, frozen=True, rename="camel"):
    """A value inside a message."""


class Message(Record, frozen=True, tag=_snake_case, tag_field="type"):
    """A value that names its own type."""


encode = msgspec.msgpack.Encoder().encode
