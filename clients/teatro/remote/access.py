"""Opens this machine's broker to others: listening, invitations and revocation."""

import os
import re
import time
from typing import Literal

import msgspec

from teatro import Client
from teatro_core.messages.broker import Reload, Reloaded
from teatro_core.runtime import startup
from teatro_core.runtime.errors import TeatroError, UsageError
from teatro_core.runtime.home import Home
from teatro_core.transport import peers as registry
from teatro_core.transport.keys import broker_secret, public_key
from teatro_core.transport.tickets import PeerRole, Ticket, join_address, split_address

UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
MAX_LIFE_SECONDS = 366 * 86400
WILDCARDS = ("0.0.0.0", "::")


class Status(msgspec.Struct, frozen=True):
    listening: bool
    address: str | None = None
    metrics: str | None = None
    connected: int = 0
    problem: str | None = None


class PeerRow(msgspec.Struct, frozen=True):
    id: str
    name: str
    role: PeerRole
    kind: str
    state: Literal["connected", "away", "open", "expired", "revoked"]
    expires: int | None
    pool: str | None


def listen(home: Home, address: str, metrics: str | None, lease_seconds: float) -> Status:
    """If the address cannot be bound, the broker goes back to what it did before. Port 0 picks a free one, for good."""
    metrics = f"127.0.0.1:{metrics}" if metrics and metrics.isdigit() else metrics
    wanted = registry.Listening(_tidy(address), _tidy(metrics) if metrics else "", lease_seconds)
    before = registry.read_listening(home)
    registry.save_listening(home, wanted)
    answer = _reload()
    if answer.problem:
        registry.save_listening(home, before)
        _reload()
        raise UsageError(answer.problem)
    registry.save_listening(home, registry.Listening(answer.address, answer.metrics, lease_seconds))
    return _status(answer)


def stop_listening(home: Home) -> None:
    if os.path.exists(registry.listening_path(home)):
        registry.save_listening(home, None)
        if startup.supervisor_pid(home) is not None:
            _reload()


def status(home: Home) -> Status:
    return _status(_reload()) if registry.read_listening(home) else Status(False)


def invite(home: Home, role: PeerRole, name: str, pool: bool, expires: str, address: str | None) -> Ticket:
    if pool and role != "worker":
        raise UsageError("Only workers form a pool. Make one ticket for each client.")
    if not (listening := registry.read_listening(home)):
        raise UsageError("The broker does not listen yet. Start with: teatro broker listen tcp://0.0.0.0:7411")
    host, port = split_address(address or listening.address)
    if not port:
        raise UsageError("No machine can connect to port 0. Give --address the port that leads to the broker.")
    reachable = join_address(os.uname().nodename.lower() if host in WILDCARDS else host, port)
    now, secret = int(time.time()), os.urandom(32)
    ticket = Ticket(reachable, public_key(broker_secret(home)), role, secret, now + _seconds(expires))
    entry = registry.Entry(public_key(secret).hex(), role, "pool" if pool else "ticket", name, now, ticket.expires)
    with registry.editing(home) as entries:
        entries[entry.key] = entry
    if problem := _reload().problem:
        raise TeatroError(problem)
    return ticket


def peers(home: Home) -> list[PeerRow]:
    answer = _reload_if_listening(home)
    connected = set(answer.connected if answer else ())
    return [_row(entry, entry.key in connected) for entry in registry.read_entries(home).values()]


def revoke(home: Home, which: str) -> list[PeerRow]:
    """Returns once the broker has cut them off. Their tasks end too, even if it no longer listens."""
    with registry.editing(home) as entries:
        revoked = registry.revoke(entries, which)
    if startup.supervisor_pid(home) is not None:
        _reload()
    return [_row(entry, False) for entry in revoked]


def _row(entry: registry.Entry, connected: bool) -> PeerRow:
    state: Literal["connected", "away", "open", "expired", "revoked"]
    if entry.revoked:
        state = "revoked"
    elif entry.kind == "peer":
        state = "connected" if connected else "away"
    else:
        state = "open" if entry.is_valid() else "expired"
    return PeerRow(entry.id, entry.name, entry.role, entry.kind, state, entry.expires or None, entry.pool or None)


def _status(answer: Reloaded) -> Status:
    metrics = join_address(*split_address(answer.metrics), "http") + "/metrics" if answer.metrics else None
    return Status(bool(answer.address), answer.address or None, metrics, len(answer.connected), answer.problem or None)


def _tidy(address: str) -> str:
    return join_address(*split_address(address))


def _seconds(text: str) -> int:
    found = re.fullmatch(r"([0-9]{1,9}) ?([smhd])", text.strip().lower())
    if not found or not 0 < (seconds := int(found[1]) * UNITS[found[2]]) <= MAX_LIFE_SECONDS:
        raise UsageError("Give --expires as a number and s, m, h or d, such as 30m or 7d, up to 366d.")
    return seconds


def _reload_if_listening(home: Home) -> Reloaded | None:
    return (
        _reload()
        if os.path.exists(registry.listening_path(home)) and startup.supervisor_pid(home) is not None
        else None
    )


def _reload() -> Reloaded:
    with Client() as client:
        answer: Reloaded = client.complete(client.operations.connection.request("broker", Reload()))
    return answer
