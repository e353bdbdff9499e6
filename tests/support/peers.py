"""Peers of a listening broker, played in the test's own process over real CURVE connections."""

import time
from typing import Any

from teatro_core.messages.broker import ListWorkers, Ready
from teatro_core.runtime.home import Home
from teatro_core.transport.curve import RemoteLink, enrol
from teatro_core.transport.link import decoders
from teatro_core.transport.tickets import parse_ticket
from tests.support.stage import PATIENCE


def invite(stage, *arguments):
    return parse_ticket(stage.run("invite", *arguments).stdout)


def expect(link, kind, until=lambda message: True):
    """The next message of a kind. Others are passed over."""
    deadline = time.monotonic() + PATIENCE
    while link.wait(deadline - time.monotonic())[0]:
        if (received := link.receive()) and isinstance(received[1], kind) and until(received[1]):
            return received[1]
        assert time.monotonic() < deadline, f"no {kind} came"
    raise AssertionError(f"no {kind} came")


def join(folder, ticket, accepts=None, **details):
    link = RemoteLink(enrol(Home(str(folder)), ticket), decoders(accepts or {"redactor": Any}), **details)
    expect(link, Ready)
    return link


def workers_of(stage):
    with stage.client() as client:
        return client.complete(client.operations.connection.request("broker", ListWorkers())).workers
