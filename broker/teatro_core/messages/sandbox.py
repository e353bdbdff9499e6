"""How commands are confined."""

from typing import Literal

from teatro_core.messages.base import Record

SandboxMode = Literal["workspace", "read-only", "off"]
ConnectionAnswer = Literal["granted", "once", "declined", "unattended"]  # The first holds for the session.


class Sandbox(Record, frozen=True, kw_only=True):
    """`writable` and `hidden` are real paths, added to the built-in ones."""

    mode: SandboxMode = "workspace"
    network: bool = True
    writable: tuple[str, ...] = ()
    hidden: tuple[str, ...] = ()
