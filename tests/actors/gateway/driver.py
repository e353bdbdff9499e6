"""Runs a real gateway process, and stands in for the broker, the redactor and the kernel around it."""

import functools
import itertools
import operator
import os
import subprocess
import sys
import tempfile

import msgspec
import zmq

from teatro_core.messages.model import (
    AskModel,
    AssistantEntry,
    Credentials,
    HistoryNeeded,
    Image,
    Model,
    ModelCalled,
    ModelDelta,
    ModelFailed,
    ModelNotice,
    ModelReplied,
    ModelSpent,
    Prefix,
    ToolDefinition,
    ToolEntry,
    UserEntry,
)
from teatro_core.runtime.home import Home
from teatro_core.transport.link import decode_envelope, seal

KEY = "-".join(["test", "key", "0123456789"])
PICTURE = Image(media_type="image/png", data=b"\x89PNG\r\n\x1a\npixels")
BASH = ToolDefinition(
    name="bash",
    description="Run a command.",
    parameters={"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]},
)
NAMES = {"anthropic": "claude-sonnet-4-6", "bedrock": "global.anthropic.claude-sonnet-4-6:0", "gemini": "gemini-4-neon"}
START = """
import sys
from teatro_actors.gateway.actor import Gateway
from teatro_core.transport.actor import Boot
Gateway(Boot("boot", sys.argv[1], "token", "fingerprint", 0)).run()
"""

_ADDRESSEES = {
    ModelDelta: "kernel",
    ModelCalled: "kernel",
    ModelReplied: "kernel",
    ModelSpent: "kernel",
    HistoryNeeded: "kernel",
    ModelNotice: "redactor",
    ModelFailed: "redactor",
}
_decode = msgspec.msgpack.Decoder(functools.reduce(operator.or_, _ADDRESSEES)).decode
_numbers = itertools.count()


class GatewayProcess:
    def __enter__(self):
        self._folder = tempfile.TemporaryDirectory()
        path = Home(self._folder.name).broker_socket
        os.makedirs(os.path.dirname(path), exist_ok=True)
        self._context = zmq.Context()
        self._socket = self._context.socket(zmq.ROUTER)
        self._socket.set(zmq.RCVTIMEO, 30_000)
        self._socket.bind(f"ipc://{path}")
        environment = {"PATH": os.environ["PATH"], "HOME": self._folder.name, "AWS_EC2_METADATA_DISABLED": "true"}
        command = [sys.executable, "-c", START, self._folder.name]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, env=environment)
        self._peer, _ = self._socket.recv_multipart()
        return self

    def __exit__(self, *_):
        self._process.communicate(timeout=10)
        self._context.destroy(0)
        self._folder.cleanup()

    def send(self, message, sender="redactor"):
        self._socket.send_multipart([self._peer, seal((sender,), message)])

    def receive(self):
        envelope = decode_envelope(self._socket.recv_multipart()[1])
        message = _decode(envelope.body)
        assert envelope.peers == (_ADDRESSEES[type(message)],)
        return message


class Conversation:
    """One session, which sends only its new entries, as the kernel does."""

    def __init__(self, gateway, provider, protocol="openai", tools=(BASH,), credentials=None, **model):
        self.gateway, self.provider = gateway, provider
        self.session, self.task = f"session-{next(_numbers)}", "task"
        # The gateway remembers what it learns of an address, and a port may come round again.
        usual = {"name": NAMES.get(protocol, "m"), "base_url": f"{provider.url}/{self.session}"}
        self.model = Model(provider="test", protocol=protocol, **usual | model)
        self.credentials = credentials or Credentials(api_key=KEY, key_source="TEST_KEY")
        self.prefix = Prefix(system="Be brief.", tools=tuple(tools))
        self.entries, self.sent, self.epoch = [], 0, 0
        self.deltas, self.notices, self.spent = [], [], []

    def restart(self, *entries):
        """Begins an epoch with these entries."""
        self.entries, self.sent, self.epoch = list(entries), 0, self.epoch + 1

    def start(self, *entries, **fields):
        self.entries += [UserEntry(text=entry) if isinstance(entry, str) else entry for entry in entries]
        new, prefix = tuple(self.entries[self.sent :]), None if self.sent else self.prefix
        request = f"request-{next(_numbers)}"
        self.last = AskModel(
            session=self.session,
            task=self.task,
            request=request,
            model=self.model,
            epoch=self.epoch,
            offset=self.sent,
            entries=new,
            prefix=prefix,
            credentials=self.credentials,
            **fields,
        )
        self.sent, self.deltas, self.notices = len(self.entries), [], []
        self.gateway.send(self.last)

    def next(self):
        while (message := self.gateway.receive()).session != self.session or isinstance(message, ModelSpent):
            if message.session == self.session:
                self.spent.append(message.usage)
        if isinstance(message, ModelDelta):
            self.deltas.append(message)
        elif isinstance(message, ModelNotice):
            self.notices.append(message.text)
        return message

    def outcome(self):
        while isinstance(message := self.next(), ModelDelta | ModelCalled | ModelNotice):
            pass
        return message

    def ask(self, *entries, gets=(), **fields):
        """The outcome of a request that the provider answers with `gets`. A reply joins the history."""
        self.provider.play(*gets)
        self.start(*entries, **fields)
        outcome = self.outcome()
        if isinstance(outcome, ModelReplied):
            assert (self.shown(), self.shown(reasoning=True)) == (outcome.text, outcome.reasoning)
            self.entries.append(AssistantEntry(text=outcome.text, calls=outcome.calls, replay=outcome.replay))
        return outcome

    def shown(self, reasoning=False):
        """What a client has on its screen."""
        text = ""
        for delta in self.deltas:
            if delta.attempt == self.deltas[-1].attempt and delta.reasoning == reasoning:
                assert delta.offset == len(text)
                text += delta.text
        return text

    @property
    def request(self):
        return self.provider.requests[-1].json


def results(reply, text="done", **fields):
    return [ToolEntry(call_id=call.id, name=call.name, text=text, **fields) for call in reply.calls]


def calls(reply):
    return [(call.name, msgspec.json.decode(call.arguments)) for call in reply.calls]
