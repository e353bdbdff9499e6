"""Turns this process into a worker."""

import os
import re
import sys
from collections.abc import Sequence
from typing import NoReturn

import msgspec

from teatro.config.resolve import Overrides, resolve_direct
from teatro_core.messages.hosts import AT_HOME
from teatro_core.runtime.errors import UsageError
from teatro_core.runtime.home import Home
from teatro_core.transport import tickets
from teatro_core.transport.curve import enrol
from teatro_core.util.project import is_within, working_folder
from teatro_lib.worker_setup import MODULE, WorkerSetup

MAX_LABELS = 16


def become_worker(source: str | None, labels: Sequence[str], root: str | None, capacity: int | None) -> NoReturn:
    """Its commands get this environment, without the ticket and any provider's key."""
    names, folder, home = _checked_labels(labels), _checked_root(root), Home()
    files = _files_among(source, os.environ.get(tickets.VARIABLE))  # before reading the ticket clears the variable
    ticket = tickets.read_ticket(source)
    with open(os.devnull) as nothing:  # stdin may be the ticket's file, which /proc would show to commands.
        os.dup2(nothing.fileno(), 0)
    if ticket.role != "worker":
        raise UsageError("This ticket is for a client. Make one for a worker with `teatro invite worker`.")
    own = resolve_direct(home, "/", os.environ, Overrides(), "")
    private = (*own.options.policy.private, *files)
    setup = WorkerSetup(enrol(home, ticket), names, capacity or os.cpu_count() or 1, folder, private)
    reading, writing = os.pipe()
    with open(writing, "wb") as pipe:
        pipe.write(msgspec.msgpack.encode(setup))
    os.set_inheritable(reading, True)
    environment = {name: value for name, value in own.grant.environment.items() if name != tickets.VARIABLE.encode()}
    os.execve(sys.executable, [sys.executable, "-P", "-m", MODULE, str(reading)], environment)


def _files_among(*sources: str | None) -> list[str]:
    """Returns the real paths of the sources that are files. Linux also tells which file stdin is."""
    names = ("/proc/self/fd/0" if text.strip() == "-" else os.path.expanduser(text.strip()) for text in sources if text)
    return [path for path in map(os.path.realpath, names) if os.path.isfile(path)]


def _checked_labels(given: Sequence[str]) -> tuple[str, ...]:
    labels = tuple(dict.fromkeys(label.strip() for text in given for label in text.split(",")))
    for label in labels:
        if not re.fullmatch(r"[\w][\w.=/-]{0,62}", label):
            raise UsageError(f"{label[:80]!r} cannot be a label. Use up to 63 letters, digits and the signs . = / - _")
        if label.casefold() == AT_HOME:
            raise UsageError(f"{label!r} cannot be a label, since `--on {AT_HOME}` means no worker. Choose another.")
    if len(labels) > MAX_LABELS:
        raise UsageError(f"A worker has at most {MAX_LABELS} labels.")
    return labels


def _checked_root(root: str | None) -> str:
    if root is None:
        return ""
    folder = working_folder(root)
    if is_within(os.path.realpath(os.path.expanduser("~")), folder):
        raise UsageError("--root is your home folder or one above it. Give the folder that holds the project.")
    return folder
