"""Keeps a channel's events on disk until a daemon has dealt with them, so that no crash or stop loses one."""

import contextlib
import os
import re
import time
from typing import Any

import msgspec

from teatro_core.runtime.log import log, log_failure
from teatro_core.util.files import folder_entries, write_private

MAX_KEPT = 1000
MAX_EVENT_SIZE = 200_000
KEPT_DAYS = 7


class Inbox:
    """Holds one server's events in the order of their arrival. Each gets a file, whose name is the event's id.

    A file holds the event with its secrets masked. `unstored` are the events that still wait for the redactor.
    """

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._events: dict[str, dict[str, Any]] = {}
        self.unstored: dict[str, dict[str, Any]] = {}
        for name in sorted(entry.name for entry in folder_entries(folder)):
            if re.fullmatch(r"[0-9]{20}-[0-9a-f]+", name):
                with contextlib.suppress(OSError, msgspec.DecodeError), open(os.path.join(folder, name), "rb") as file:
                    self._events[name] = msgspec.json.decode(file.read(), type=dict[str, Any])

    def waiting(self) -> dict[str, dict[str, Any]]:
        """Drops the events that are too old to act on, and returns the others by id."""
        while self._events and time.time() - arrival(oldest := next(iter(self._events))) > KEPT_DAYS * 86_400:
            log("mcp", f"dropped a channel's event: it has waited for {KEPT_DAYS} days")
            self.remove(oldest)
        return self._events

    def add(self, params: dict[str, Any]) -> str | None:
        """Returns the event's id, unless there is no room for it."""
        if len(self.waiting()) >= MAX_KEPT:
            log("mcp", f"dropped a channel's event: {MAX_KEPT} are waiting")
            return None
        if len(msgspec.json.encode(params)) > MAX_EVENT_SIZE:
            params = {"content": ""}
        name = f"{time.time_ns():020}-{os.urandom(4).hex()}"
        self._events[name] = self.unstored[name] = params
        return name

    def store(self, name: str, masked: str) -> None:
        if self.unstored.pop(name, None) is None:
            return
        try:
            os.makedirs(self._folder, 0o700, exist_ok=True)
            draft = os.path.join(self._folder, "new")
            write_private(os.path.join(self._folder, name), masked.encode(), draft=draft, sync=False)
        except OSError as error:  # It waits in memory all the same.
            log_failure("mcp", error)

    def remove(self, name: str) -> None:
        self.unstored.pop(name, None)
        if self._events.pop(name, None) is not None:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(os.path.join(self._folder, name))


def arrival(name: str) -> float:
    return int(name.partition("-")[0]) / 1e9
