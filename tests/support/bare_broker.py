"""A real, listening broker with no actors: whoever uses it plays them."""

import os
import subprocess
import sys
import time

import msgspec

from teatro_core.messages.base import Message
from teatro_core.messages.broker import Ready, Reload, Reloaded
from teatro_core.runtime import startup
from teatro_core.runtime.home import Home
from teatro_core.transport import peers
from teatro_core.transport.actor import Boot
from teatro_core.transport.curve import Credentials
from teatro_core.transport.keys import broker_secret, public_key
from teatro_core.transport.link import Link, decoders
from tests.support.peers import expect

RUN = """
import msgspec, sys
from teatro_broker import broker
from teatro_core.transport.actor import Boot
broker.MAX_MEMORY = int(sys.argv[2]) or broker.MAX_MEMORY
broker.Broker(msgspec.json.decode(sys.argv[1], type=Boot)).run()
"""
ACTORS = ("kernel", "gateway", "executor", "redactor")


class Note(Message, frozen=True):
    text: str


# Every peer takes a note from anyone, so that only the broker can stand in its way.
ANYONE = decoders(dict.fromkeys((*ACTORS, "client", "worker", "remote", "relay"), Note))


class BareBroker:
    def __init__(self, folder, max_memory=0):
        self.home, self.links = Home(str(folder)), []
        for path in (self.home.run, self.home.sockets):
            os.makedirs(path, 0o700, exist_ok=True)
        self.token, self.actor_token = os.urandom(16).hex(), os.urandom(16).hex()
        with open(self.home.token, "w") as file:
            file.write(self.token)
        peers.save_listening(self.home, peers.Listening("tcp://127.0.0.1:0", "tcp://127.0.0.1:0"))
        (lifeline, self._holder), listener = os.pipe(), startup.listen(self.home.broker_socket).detach()
        boot = Boot("boot", self.home.path, self.actor_token, "", lifeline, listener)
        command = [sys.executable, "-c", RUN, msgspec.json.encode(boot), str(max_memory)]
        self.process = subprocess.Popen(
            command, pass_fds=(lifeline, listener), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
        os.close(lifeline)
        os.close(listener)
        self.actors = {role: self.local(role) for role in ACTORS}
        waiting = list(self.actors.values())
        while waiting:  # none is ready until all have said hello
            waiting = [link for link in waiting if not _is_ready(link)]
        self.client = self.local("client")
        expect(self.client, Ready)

    def local(self, role, name=""):
        token = self.actor_token if role in ACTORS else self.token
        self.links.append(Link(self.home.broker_socket, role, token, "", ANYONE, name))
        return self.links[-1]

    def reload(self):
        self.client.send("broker", Reload())
        return expect(self.client, Reloaded)

    def credentials(self, role):
        secret = os.urandom(32)
        with peers.editing(self.home) as entries:
            key = public_key(secret).hex()
            entries[key] = peers.Entry(key, role, "peer", "", int(time.time()))
        return Credentials(self.reload().address, public_key(broker_secret(self.home)), role, secret)

    def close(self):
        for link in self.links:
            link.close()
        os.close(self._holder)
        self.process.communicate()


def _is_ready(link):
    return link.wait(0.01)[0] and isinstance((link.receive() or "  ")[1], Ready)
