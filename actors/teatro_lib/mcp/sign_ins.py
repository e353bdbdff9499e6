"""Stores the sign-ins to remote servers, in one owner-only file for each address."""

import contextlib
import hashlib
import os
from typing import Any

import msgspec

from teatro_core.runtime.home import Home
from teatro_core.util.files import read_text, write_text


class SignIn(msgspec.Struct, frozen=True, rename="camel"):
    """`tokens` are the MCP SDK's `Tokens`, kept as plain values since its import is slow."""

    tokens: dict[str, Any]


class SignInFile:
    def __init__(self, home: Home, url: str) -> None:
        self.path = home.file("mcp-auth", f"{hashlib.sha256(url.encode()).hexdigest()[:32]}.json")

    def read(self) -> SignIn | None:
        """Returns the saved sign-in. A damaged file counts as none, and the next sign-in replaces it."""
        with contextlib.suppress(msgspec.DecodeError):
            return msgspec.json.decode(read_text(self.path) or "", type=SignIn)
        return None

    def write(self, sign_in: SignIn) -> None:
        write_text(self.path, msgspec.json.encode(sign_in).decode(), private=True)

    def remove(self) -> bool:
        try:
            os.unlink(self.path)
        except FileNotFoundError:
            return False
        return True
