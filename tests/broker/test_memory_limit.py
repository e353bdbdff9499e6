"""The broker's answer to a message that ZeroMQ's own limits let through."""

import resource
import sys
from contextlib import closing

import zmq

from tests.support.bare_broker import BareBroker, Note
from tests.support.peers import expect
from tests.support.stage import PATIENCE


def test_a_message_of_too_many_parts_makes_the_broker_ask_for_a_restart(tmp_path):
    # Linux starts a program's peak at that of the process that it came from.
    inherited = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // (2**20 if sys.platform == "darwin" else 2**10)
    megabytes, part = inherited + 60, bytes(2**20)
    with closing(BareBroker(tmp_path, 20 * 2**20)) as broker, zmq.Context() as context:
        broker.client.send("kernel", Note("ordinary"))
        assert expect(broker.actors["kernel"], Note).text == "ordinary"
        with context.socket(zmq.DEALER) as socket:
            socket.set(zmq.LINGER, 0)
            socket.connect(f"ipc://{broker.home.broker_socket}")
            socket.send_multipart([part] * megabytes, copy=False)
            assert broker.process.wait(PATIENCE) == 1
