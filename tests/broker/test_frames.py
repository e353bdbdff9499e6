"""A real broker is sent damaged envelopes and handshakes, on its socket and over CURVE."""

import contextlib
import itertools

import msgspec
import pytest
import zmq
from hypothesis import given
from hypothesis import strategies as st

from teatro_core.messages import broker as m
from teatro_core.messages.base import encode
from teatro_core.transport.curve import RemoteLink
from teatro_core.transport.link import decode_envelope
from tests.support.bare_broker import ANYONE, BareBroker, Note
from tests.support.fuzzing import damaged_bytes, damaged_value, quick
from tests.support.peers import expect
from tests.support.stage import PATIENCE

MESSAGES = [
    m.Busy(True),
    m.ListProcesses(1),
    m.ListWorkers(1),
    m.Load(queued=1, running={"a": 1}),
    m.Pong(),
    m.Enrol(key="0" * 64, machine="desk"),
]
MARKS = itertools.count()
DEEP = b"\x82\xa4type\xa5hello\xa1x" + b"\x91" * 100_000 + b"\x01"


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with contextlib.closing(BareBroker(tmp_path_factory.mktemp("frames"))) as broker:
        broker.links.append(worker := RemoteLink(broker.credentials("worker"), ANYONE))
        broker.guests = {"local": broker.local("client"), "remote": worker}
        for link in broker.guests.values():
            expect(link, m.Ready)
        yield broker


def packed(value):
    with contextlib.suppress(OverflowError, UnicodeError):
        return encode(value)
    return b""


@st.composite
def frames(draw, hello):
    body = draw(st.sampled_from([hello, hello, *map(encode, MESSAGES)]))
    body = draw(damaged_value(msgspec.msgpack.decode(body)).map(packed) | damaged_bytes(body) | st.just(DEEP))
    peers = draw(
        st.just(["broker"]) | st.lists(st.sampled_from(["broker", "kernel", "client:x", "relay:", "é", ""]), max_size=2)
    )
    frame = encode([peers, body])
    return draw(st.just([frame]) | damaged_bytes(frame).map(lambda damaged: [damaged]) | st.just([frame, b"more"]))


@pytest.mark.parametrize("guest", ["local", "remote"])
@quick(60)
@given(st.data())
def test_no_frame_stops_the_broker_or_costs_a_peer_its_way_back_in(broker, guest, data):
    link, (listener, mark) = broker.guests[guest], (broker.actors["redactor"], Note(str(next(MARKS))))
    link._socket.send_multipart(data.draw(frames(bytes(decode_envelope(link._hello).body))), zmq.DONTWAIT)
    link.send_frame(link._hello)
    link.send("redactor", mark)
    heard = None
    while heard != (link.name, mark):
        assert broker.process.poll() is None
        assert listener.wait(PATIENCE, [broker.process.stdout.fileno()])[0], "the broker has stopped routing"
        with contextlib.suppress(msgspec.DecodeError):
            heard = listener.receive()
    for each in broker.links:  # nobody may fall behind
        with contextlib.suppress(zmq.Again):
            while each._socket.recv(zmq.DONTWAIT):
                continue
