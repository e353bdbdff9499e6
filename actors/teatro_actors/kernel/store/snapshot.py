"""The state of a long session, kept between tasks so that opening it reads only the events that came after.

A snapshot is a cache: the events alone are the truth, and one that other code made is not used.
"""

import contextlib
import sqlite3

import msgspec

from teatro_actors.kernel.loop.state import State
from teatro_actors.kernel.store.journal import Journal
from teatro_core.messages.base import encode

EVERY = 1_000  # A snapshot is due after this many events.


def load(journal: Journal, session: int, code: str) -> State:
    """Returns the empty state if there is no snapshot to use."""
    if body := journal.snapshot(session, code):
        with contextlib.suppress(msgspec.DecodeError):
            return msgspec.msgpack.decode(body, type=State)
    return State()


def save(journal: Journal, session: int, code: str, state: State) -> None:
    with contextlib.suppress(sqlite3.Error):  # A full disk costs the next opening some time, and nothing else.
        journal.keep_snapshot(session, state.seq, code, encode(state))
