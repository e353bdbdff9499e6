"""Reads the MCP servers in `~/.claude.json`, and nothing else of that file."""

import codecs
import contextlib
import os
import stat
import time
from typing import Any

import msgspec
from msgspec import Struct

from teatro_core.runtime.errors import UsageError
from teatro_core.runtime.home import Home
from teatro_core.util.files import is_settled, read_start, write_text

MAX_SIZE = 256 * 2**20
CACHED_FROM = 2**20  # A smaller file is read in about a millisecond.


class ProjectState(Struct, frozen=True, rename="camel", omit_defaults=True):
    """`disabled_mcpjson_servers` are those of the project's `.mcp.json` that the user has rejected."""

    mcp_servers: dict[str, Any] = {}
    disabled_mcp_servers: list[str] = []
    disabled_mcpjson_servers: list[str] = []


class State(Struct, frozen=True, rename="camel"):
    mcp_servers: dict[str, Any] = {}
    projects: dict[str, ProjectState] = {}


class _Cached(Struct):
    version: list[int]
    state: State


def read_state(path: str, home: Home) -> State:
    """The file also holds history, and can grow to many megabytes. Such a one is read only when it has changed."""
    try:
        status = os.stat(path)
    except OSError as error:
        raise UsageError(f"Cannot read it: {error.strerror}.") from None
    if not stat.S_ISREG(status.st_mode) or status.st_size > MAX_SIZE:
        raise UsageError(f"It is not a regular file within the limit of {MAX_SIZE >> 20} MiB.")
    if status.st_size < CACHED_FROM:
        return _parsed(path)
    cache = home.file("cache", "claude-servers.json")
    version = [status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns]
    with contextlib.suppress(msgspec.DecodeError):
        cached = msgspec.json.decode(read_start(cache, status.st_size), type=_Cached)
        if cached.version == version:
            return cached.state
    may_cache = is_settled(status.st_ctime_ns, time.time_ns()) and os.path.isdir(home.path)
    state = _parsed(path)
    if may_cache:
        with contextlib.suppress(UsageError):  # A full disk costs only time.
            write_text(cache, msgspec.json.encode(_Cached(version, state)).decode(), private=True)
    return state


def _parsed(path: str) -> State:
    try:
        with open(path, "rb") as file:
            data = file.read().removeprefix(codecs.BOM_UTF8) or b"{}"
        try:
            state = msgspec.json.decode(data, type=State)
        except msgspec.DecodeError:  # JavaScript can write half of a surrogate pair, which msgspec refuses.
            import json

            state = msgspec.convert(json.loads(data), State)
    except (OSError, ValueError, msgspec.ValidationError, RecursionError) as error:
        raise UsageError(f"Cannot read it as JSON: {error}.") from None
    return State(state.mcp_servers, {place: each for place, each in state.projects.items() if each != ProjectState()})
