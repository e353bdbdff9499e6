"""`--host`: runs a command line on another machine, as if it ran here."""

import contextlib
import os
import signal
import termios
import time

from teatro.remote import hosts
from teatro.remote.channel import BEAT_SECONDS, PIECE, Channel
from teatro.remote.command import DISPLAY_VARIABLES
from teatro.remote.screen import Screen
from teatro.remote.transports import CurveTransport, Incoming, SshTransport, Transport, write_all
from teatro.render.printing import warn
from teatro_core.messages import relay as m
from teatro_core.messages.broker import Left, OpenRelay, Ready, Refused
from teatro_core.runtime.errors import TeatroError, UsageError
from teatro_core.runtime.home import Home

SILENCE_SECONDS = 4
RELAY_START_SECONDS = 30
RELAY_RETURN_SECONDS = 5
STDIN_AHEAD = 2**20
FILE_FLAGS = ("--attach", "--output-schema")
_INTERRUPTS = {
    signal.SIGINT: m.Interrupt("SIGINT"),
    signal.SIGTERM: m.Interrupt("SIGTERM"),
    signal.SIGQUIT: m.Interrupt("SIGQUIT"),
}


def run_on(name: str, arguments: list[str]) -> int:
    host = hosts.find(Home(), name)
    arguments, pieces = _carry_attachments(arguments)
    transport = CurveTransport(host.credentials) if host.credentials else SshTransport(host.destination)
    with contextlib.closing(RemoteCall(name, transport)) as caller:
        caller.await_relay()
        return caller.run(arguments, pieces, host.folder)


class RemoteCall:
    def __init__(self, name: str, transport: Transport) -> None:
        self.name, self.transport = name, transport
        self.channel = Channel()
        self.screen = Screen.open()
        self.outputs = {"stdout": 1, "stderr": 2, "terminal": self.screen.descriptor if self.screen else 2}
        self.stdin_room: int | None = None  # None when there is nothing more to read
        self.code: int | None = None
        self.heard = self.missing_since = 0.0
        self.linked = True

    def await_relay(self) -> None:
        """Nothing is sent before the relay answers, and none is asked for after, so a command cannot run twice."""
        deadline = float("inf")
        while not self.heard:
            for message in self.transport.wait(BEAT_SECONDS, ())[0]:
                if isinstance(message, Ready):
                    deadline = min(deadline, time.monotonic() + RELAY_START_SECONDS)
                self._take(message)
            if time.monotonic() > deadline:
                raise TeatroError(f"{self.name} could not start the command. `teatro logs` there shows why.")
            if not self.heard and deadline < float("inf"):
                self.transport.send(OpenRelay())

    def run(self, arguments: list[str], pieces: list[m.FilePiece], folder: str) -> int:
        signals = _signal_pipe()
        for piece in pieces:
            self.channel.put(piece)
        self.channel.put(self._opening(arguments, folder))
        next_beat = 0.0
        while self.code is None:
            if (now := time.monotonic()) >= next_beat:
                next_beat = now + BEAT_SECONDS
                self.channel.beat()
            self._flush()
            self._watch_link(now)
            keys = [self.screen.descriptor] if self.screen and self.screen.is_taken else []
            stdin = [0] if (self.stdin_room or 0) > 0 else []
            messages, readable = self.transport.wait(next_beat - now, [signals, *keys, *stdin])
            if keys and keys[0] in readable:  # first, since they were typed before what follows was shown
                self._read_keys(keys[0])
            if 0 in readable:
                self._read_stdin()
            for message in messages:
                self._take(message)
            for number in os.read(signals, 64) if signals in readable else ():
                self._signalled(signal.Signals(number))
        return self.code

    def close(self) -> None:
        if self.screen:
            self.screen.release()
        self._flush()
        self.transport.send(m.CallerLeft())
        self.transport.close()

    def _opening(self, arguments: list[str], folder: str) -> m.StartCommand:
        stdin, stdout, stderr = (bool(self.screen) and os.isatty(descriptor) for descriptor in range(3))
        out: m.Stream = "terminal" if stdout else "stdout"
        err: m.Stream = "terminal" if stderr else out if os.path.sameopenfile(1, 2) else "stderr"
        self.stdin_room = None if stdin or os.isatty(0) or "--no-stdin" in arguments else STDIN_AHEAD
        if self.stdin_room is None:
            self.channel.put(m.StreamData(stream="stdin"))
        return m.StartCommand(
            arguments=tuple(map(os.fsencode, arguments)),
            folder=folder,
            streams=("terminal" if stdin else "stdin", out, err),
            window=self.screen.window if self.screen else None,
            display={name: os.environ[name] for name in DISPLAY_VARIABLES if name in os.environ},
        )

    def _flush(self) -> None:
        for message in self.channel.outgoing():
            self.transport.send(message)

    def _watch_link(self, now: float) -> None:
        linked, was_linked = now - self.heard < SILENCE_SECONDS, self.linked
        if linked and not was_linked:
            warn(f"The link to {self.name} is back.")
        if self.screen:
            with contextlib.suppress(OSError):  # it has hung up
                self.screen.adjust(linked)
        if was_linked and not linked:
            warn(f"The link to {self.name} is down. The command goes on there. Reconnecting; Ctrl+C leaves.")
        self.linked = linked

    def _read_keys(self, terminal: int) -> None:
        data = b""
        with contextlib.suppress(OSError):
            data = os.read(terminal, PIECE)
        if data:
            self.channel.put(m.Keystrokes(data=data, seen=self.channel.received))
        else:
            self._leave(signal.SIGHUP)

    def _read_stdin(self) -> None:
        data = b""
        with contextlib.suppress(IsADirectoryError):
            data = os.read(0, PIECE)
        self.stdin_room = (self.stdin_room or 0) - len(data) if data else None
        self.channel.put(m.StreamData(stream="stdin", data=data))

    def _signalled(self, number: signal.Signals) -> None:
        if number == signal.SIGWINCH:
            if self.screen:
                self.channel.put(m.Resize(self.screen.window))
        elif self.linked and number in _INTERRUPTS:
            self.channel.put(_INTERRUPTS[number])
        else:
            self._leave(number)

    def _leave(self, number: signal.Signals) -> None:
        self.code = 128 + number
        with contextlib.suppress(OSError):
            warn(f"Left the command running. To join its task again: teatro --host {self.name} attach")

    def _take(self, message: Incoming) -> None:
        match message:
            case Refused(stale=False):
                raise TeatroError(f"{self.name} refuses this machine. {message.reason}")
            case Ready():
                self.missing_since = 0
                self.channel.beat()
            case Left() if self.heard:
                self.missing_since = self.missing_since or time.monotonic()
                if time.monotonic() - self.missing_since > RELAY_RETURN_SECONDS:
                    raise TeatroError(
                        f"The command no longer runs on {self.name}, which may have been restarted. "
                        f"`teatro --host {self.name} sessions list` shows what it left."
                    )
            case m.Segment() | m.Progress():
                if item := self.channel.take(message):
                    self._apply(item)
                self.heard, self.missing_since = time.monotonic(), 0

    def _apply(self, item: m.Item) -> None:
        match item:
            case m.StreamData(stream="terminal", data=b"") if self.screen:
                self.screen.discard_keys()
            case m.StreamData() if item.stream in self.outputs:
                self._show(item)
            case m.InputTaken() if self.stdin_room is not None:
                self.stdin_room += item.size
            case m.CommandEnded():
                self.code = item.code
            case m.CommandStopped():
                self._suspend()

    def _suspend(self) -> None:
        if self.screen:
            self.screen.release()
        os.kill(0, signal.SIGTSTP)  # the whole job, as the terminal would have
        if self.screen:
            with contextlib.suppress(OSError, termios.error):  # it has hung up
                self.channel.put(m.Resize(self.screen.window))
        self.channel.put(m.Interrupt("SIGCONT"))

    def _show(self, output: m.StreamData) -> None:
        try:
            if output.stream == "terminal" and self.screen:
                self.screen.note(output.data)
                self._watch_link(self.heard)  # the keys are taken before a prompt for them shows
            write_all(self.outputs[output.stream], output.data)
        except BrokenPipeError:
            del self.outputs[output.stream]
            self.channel.put(m.StreamData(stream=output.stream))


def _signal_pipe() -> int:
    """Returns a descriptor that yields each signal's number. An ignored signal, as under nohup, stays ignored."""
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    for number in (*_INTERRUPTS, signal.SIGHUP, signal.SIGWINCH):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda *_: None)
    return reader


def _carry_attachments(arguments: list[str]) -> tuple[list[str], list[m.FilePiece]]:
    """A file that `FILE_FLAGS` name crosses if it is on this machine, and is otherwise looked for on the other."""
    end = arguments.index("--") if "--" in arguments else len(arguments)
    joined = tuple(f"{flag}=" for flag in FILE_FLAGS)
    words = [part for word in arguments[:end] for part in (word.split("=", 1) if word.startswith(joined) else [word])]
    if not set(FILE_FLAGS) & set(words):
        return arguments, []
    from teatro.sdk.inputs import MAX_INPUT_SIZE, TOO_LARGE

    pieces, room = [], MAX_INPUT_SIZE
    for position, word in enumerate(words[1:], 1):
        if words[position - 1] in FILE_FLAGS and os.path.exists(path := os.path.expanduser(word)):
            try:
                with open(path, "rb") as file:
                    data = file.read(room + 1)
            except OSError as error:
                raise UsageError(f"Cannot attach {word}: {error.strerror}.") from None
            if (room := room - len(data)) < 0:
                raise UsageError(TOO_LARGE)
            pieces += [
                m.FilePiece(position=position, data=data[at : at + PIECE]) for at in range(0, len(data) or 1, PIECE)
            ]
    return words + arguments[end:], pieces
