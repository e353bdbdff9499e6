"""The model of a chaos run. Each call that changes something leaves a mark of its own, so a second run of it shows."""

import contextlib
import itertools
import json
import random
import re
import select
import socket
import sys
import zlib
from collections import Counter

from tests.chaos.record import Conversation
from tests.support.model import ModelServer, Reply, _Handler

GOAL = re.compile(r"Take (\d+) steps as (goal\d+)")
THINKING_SECONDS = (0.05, 0.6)  # most tasks wait at any moment, as real ones do
STUCK = "Get stuck"
OPENING = re.compile(rf"(?<=steps as )goal\d+|question \d+|{STUCK}, \w+")
MAX_CUTS = 2  # of one request, which keeps within the gateway's retries


class RandomModel(ModelServer):
    """`streams` are the replies that stand halfway or after a call, by connection. `goals` has each one's goal."""

    def __init__(self, seed, record):
        super().__init__()
        self.RequestHandlerClass = _HaltingHandler
        self.streams, self.goals = {}, {}
        self.released = False
        self._seed, self._record = seed, record
        self._marks = itertools.count(1)
        self._cuts = Counter()
        self.play(self._move)

    def cut_a_stream(self, dice, goals=None):
        """Cuts any stream, or one of those `goals`. Returns whether there was one to cut."""
        streams = [each for each in self.streams.copy().items() if goals is None or self.goals.get(each[0]) in goals]
        streams = [(connection, place) for connection, place in streams if self._cuts[place] < MAX_CUTS]
        if streams:
            connection, place = dice.choice(streams)
            self._cuts[place] += 1
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        return bool(streams)

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), json.JSONDecodeError):  # the gateway died while it sent the request
            super().handle_error(request, client_address)

    def _move(self, request):
        self.requests.clear()
        messages = request["messages"]
        self._note(request)
        texts = [str(message["content"]) if message["role"] == "user" else "" for message in messages]
        if STUCK in texts[1]:
            return self._stuck(request)
        if "You are a subagent" in texts[1]:
            return Reply("Found it.", pieces=3) if request.results else Reply(calls=[("read_file", {"path": ".env"})])
        start = max(place for place, text in enumerate(texts) if GOAL.search(text))
        steps, goal = GOAL.findall(texts[start])[-1]
        step = sum(message["role"] == "assistant" for message in messages[start:])
        dice = random.Random(f"{self._seed} {goal} {step}")
        request.goal = goal
        request.halt = dice.uniform(*THINKING_SECONDS) if int(steps) else 0
        if step >= int(steps):
            return Reply(f"Finished {goal}.", pieces=4)
        calls = [self._call(dice, goal) for _ in range(dice.choice((1, 1, 1, 3)))]
        gate_after = dice.choice((0, dice.randint(1, len(calls))))
        return Reply(f"This is step {step} of {goal}.", calls, pieces=6, gate_after=gate_after)

    def _call(self, dice, goal):
        mark = f"mark{next(self._marks)}"

        def command(rest, **options):
            return "bash", {"command": f"echo {mark} >> ran && echo marked && {rest}", **options}

        linger = f"sleep 600.{goal.removeprefix('goal')}"
        edit = {"find": "The end", "replace": f"{mark}\nThe end"}
        weighted = [
            (8, command("true")),
            (4, command("sleep 0.2")),
            (2, command('echo "$DEPLOY_TOKEN"; cat .env signing')),
            (1, command(f"seq 40000; cat notes/{goal}")),
            (1, command("export SHADE=$RANDOM")),
            (2, command(f"(setsid {linger} >/dev/null 2>&1 &)")),
            (2, command(linger, background=True)),
            (3, ("edit_file", {"path": f"notes/{goal}", "edits": [edit]})),
            (3, ("read_file", {"path": f"notes/{goal}"})),
            (1, ("read_file", {"path": "signing"})),
            (1, ("subagent_research", {"query": f"Look into question {mark[4:]}."})),
        ]
        return dice.choices([call for _, call in weighted], [weight for weight, _ in weighted])[0]

    def _stuck(self, request):
        """A job that outlasts the run, and a reply that does not end until it is released."""
        if not request.results:
            return Reply(calls=[("bash", {"command": "sleep 600", "background": True})])
        request.halt = None
        return Reply("Free again.", pieces=2)

    def _note(self, request):
        record, messages = self._record, request["messages"]
        if record.dye.encode() in request.body:
            record.written[f"request {len(record.requests)} to the model"] = request.body
        turns = []
        for message in messages:
            if message["role"] == "assistant":
                turns.append(([call["id"] for call in message.get("tool_calls") or ()], []))
            elif message["role"] == "tool":
                turns[-1][1].append(message["tool_call_id"])
        # What the user says twice in a row is sent as one message.
        parts = [p for m in messages for p in (m["content"].split("\n\n") if m["role"] == "user" else [m])]
        texts = tuple(sys.intern(json.dumps(part)) for part in (request.get("tools"), *parts))
        record.requests.append(Conversation(OPENING.search(messages[1]["content"])[0], texts, tuple(turns)))


class _HaltingHandler(_Handler):
    """It serves as its reply's gate, which opens after a while or when the connection ends."""

    def _stream(self, reply, request):
        self.request_body = request
        reply.gate = self
        super()._stream(reply, request)

    def wait(self, _):
        request, server = self.request_body, self.server
        seconds = getattr(request, "halt", 0)
        server.goals[self.connection] = getattr(request, "goal", "")
        server.streams[self.connection] = zlib.crc32(request.body)
        try:
            while not select.select([self.connection], [], [], 0.05 if seconds is None else seconds)[0]:
                if seconds is not None or server.released:
                    return
            raise ConnectionResetError
        finally:
            del server.streams[self.connection], server.goals[self.connection]
