"""Tells of a newer release. A process of its own asks `update.url`, and a later run shows the answer."""

import os
import sys
import time
from collections.abc import Mapping
from contextlib import suppress

import msgspec

from teatro_core import VERSION
from teatro_core.runtime.errors import TeatroError
from teatro_core.runtime.home import Home
from teatro_core.util.files import read_text, settings_lock, write_text

DAY = 24 * 3600
TIMEOUT_SECONDS = 10


class _Record(msgspec.Struct):
    """`since` is the last request or notice. `newer` is a version that the user has yet to hear of."""

    url: str = ""
    since: float = 0
    newer: str = ""


def update_notice(home: Home, url: str | None, environment: Mapping[str, str]) -> str | None:
    """Returns a line for the user at most once a day. It never raises, and never waits for the network."""
    if not url or (not (record := _read(home, url)).newer and not _is_due(record)):
        return None
    with suppress(TeatroError, OSError), settings_lock(home):
        record = _read(home, url)
        if record.newer or _is_due(record):
            _write(home, _Record(url, time.time()))
        if _numbers(record.newer) > _numbers(VERSION):
            return f"Teatro {record.newer} is out, and this is {VERSION}. Upgrade it the way that you installed it."
        if _is_due(record):
            _start_asking(home, url, environment)
    return None


def _is_due(record: _Record) -> bool:
    return not 0 <= time.time() - record.since < DAY


def _numbers(version: str) -> tuple[int, ...]:
    """Parses a final release's version, and gives nothing for any other. Zeros at the end do not count."""
    parts = version.split(".")
    if len(version) > 32 or not all(part.isascii() and part.isdigit() for part in parts):
        return ()
    return tuple(map(int, parts)) + (0,) * (16 - len(parts))


def _read(home: Home, url: str) -> _Record:
    with suppress(TeatroError, msgspec.DecodeError):
        record = msgspec.json.decode(read_text(home.file("cache", "update.json")) or "{}", type=_Record)
        if record.url == url:
            return record
    return _Record(url)


def _write(home: Home, record: _Record) -> None:
    write_text(home.file("cache", "update.json"), msgspec.json.encode(record).decode(), private=True)


def _start_asking(home: Home, url: str, environment: Mapping[str, str]) -> None:
    from teatro_core.runtime.system import spawn
    from teatro_core.util.network_variables import NETWORK_VARIABLES

    variables = {name: environment[name] for name in NETWORK_VARIABLES if name in environment} | {"URL": url}
    with open(os.devnull, "r+b") as nothing:
        spawn([sys.executable, "-P", "-m", __name__, home.path], variables, dict.fromkeys(range(3), nothing.fileno()))


def _ask(home: Home, url: str) -> None:
    """The answer is `{"version": ...}`, or what PyPI's JSON API or GitHub's latest release gives."""
    import signal

    from teatro.config.discovery import fetch_json
    from teatro_core.util.http import client

    os.closerange(3, 4096)  # whoever reads the caller's pipes must not wait for this process
    signal.alarm(TIMEOUT_SECONDS)
    with client(os.environ, follow_redirects=True) as http:
        match fetch_json(http, "GET", url):
            case {"version": str(version)} | {"info": {"version": str(version)}} | {"tag_name": str(version)}:
                if _numbers(version := version.removeprefix("v")) > _numbers(VERSION):
                    with settings_lock(home):
                        _write(home, _Record(url, time.time(), version))


if __name__ == "__main__":
    _ask(Home(sys.argv[1]), os.environ["URL"])
