"""A worker's connection is reset by a relay on loopback, and strangers knock at the broker's port."""

import contextlib
import socket
import struct
import threading

import msgspec
import pytest

from teatro import events
from teatro_core.transport.tickets import parse_ticket, split_address
from tests.support.model import bash
from tests.support.stage import eventually


class Relay:
    """While it `is_down`, it resets each new connection and counts it in `turned_away`."""

    def __init__(self, target):
        self._target, self._server, self._open = target, socket.create_server(("127.0.0.1", 0)), []
        self.address = f"tcp://127.0.0.1:{self._server.getsockname()[1]}"
        self.is_down, self.turned_away = False, 0
        threading.Thread(target=self._serve, daemon=True).start()

    def cut(self, reset):
        self.is_down, self.turned_away = True, 0
        while self._open:
            _end(self._open.pop(), reset)

    def close(self):
        self.cut(reset=False)
        _end(self._server, reset=False)

    def _serve(self):
        with contextlib.suppress(OSError):
            while near := self._server.accept()[0]:
                if self.is_down:
                    self.turned_away += 1
                    _end(near, reset=True)
                    continue
                self._open += [near, far := socket.create_connection(self._target)]
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=_pump, args=ends, daemon=True).start()


def _pump(source, target):
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            target.sendall(data)


def _end(connection, reset):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", reset, 0))
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RD if reset else socket.SHUT_RDWR)  # This wakes the thread that reads it.
    connection.close()


def test_a_worker_keeps_its_task_through_a_reset_and_a_closed_connection(stage, model, fleet, tmp_path):
    ticket = parse_ticket(fleet.ticket)
    with contextlib.closing(Relay(split_address(ticket.address))) as relay, stage.client() as client:
        worker = fleet.add(TEATRO_TICKET=msgspec.structs.replace(ticket, address=relay.address).text())

        def while_closed(request):
            relay.cut(reset=False)
            eventually(lambda: relay.turned_away)
            return bash("cat result.txt")

        held = (
            f"echo once >> {tmp_path}/starts; until [ -e {tmp_path}/open ]; do sleep 0.02; done; echo ran > result.txt"
        )
        model.play(bash(held), while_closed, "Done.")
        session = client.start("go ahead", on=worker.id, yolo=True)
        eventually((tmp_path / "starts").exists)
        relay.cut(reset=True)
        (tmp_path / "open").touch()
        eventually(lambda: relay.turned_away >= 5)  # By then the broker has pinged in vain.
        assert worker.id in [row["id"] for row in stage.json("workers")]
        relay.is_down = False
        model.await_requests(2)
        eventually(lambda: relay.is_down and relay.turned_away >= 2)
        relay.is_down = False
        assert not [event for event in session if isinstance(event, events.WorkerLost)]
        assert session.result().status == "done"
        fleet.dismiss([worker])
    assert model.requests[-1].results[1] == "ran\n"
    assert (tmp_path / "starts").read_text() == "once\n" and (stage.project / "result.txt").exists()


def test_an_address_that_keeps_knocking_is_shut_out_and_others_are_not(stage, fleet):
    port = split_address(parse_ticket(fleet.ticket).address)
    with contextlib.ExitStack() as stack:
        try:
            knocks = [
                stack.enter_context(socket.create_connection(port, 3, source_address=("127.0.0.2", 0)))
                for _ in range(130)
            ]
        except OSError:
            pytest.skip("this system has one loopback address")
        with contextlib.suppress(ConnectionResetError):
            while knocks[-1].recv(64):  # A connection that is left open times out here.
                pass
        stage.run("remote", "add", "self", "-", input=stage.run("invite", "client").stdout)
        stage.run("remote", "remove", "self")
