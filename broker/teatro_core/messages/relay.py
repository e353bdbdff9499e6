"""Between a command given with `--host` and the relay that runs it on the other machine."""

from typing import Literal

from teatro_core.messages.base import Message, Record

Stream = Literal["stdin", "stdout", "stderr", "terminal"]


class Window(Record, frozen=True, kw_only=True):
    rows: int
    columns: int


class FilePiece(Message, frozen=True, kw_only=True):
    """Part of an attached file. `position` is that of the argument which names the file."""

    position: int
    data: bytes


class StartCommand(Message, frozen=True, kw_only=True):
    """`streams` says where descriptors 0, 1 and 2 lead. With no `window` there is no terminal."""

    arguments: tuple[bytes, ...]
    folder: str
    streams: tuple[Stream, Stream, Stream]
    window: Window | None
    display: dict[str, str]


class StreamData(Message, frozen=True, kw_only=True):
    """Carries a stream's bytes. With no `data`, the stream has ended, or its reader has gone."""

    stream: Stream
    data: bytes = b""


class Keystrokes(Message, frozen=True, kw_only=True):
    """`seen` is how many of the relay's segments had been shown when the keys were typed."""

    data: bytes
    seen: int


class InputTaken(Message, frozen=True):
    """The command has read so many more bytes of stdin."""

    size: int


class Resize(Message, frozen=True):
    window: Window


class Interrupt(Message, frozen=True):
    """Forwards a signal by name, since systems number their signals differently."""

    signal: Literal["SIGINT", "SIGTERM", "SIGQUIT", "SIGCONT"]


class CommandStopped(Message, frozen=True):
    """The command was stopped, as by Ctrl+Z. The caller stops too, and sends SIGCONT when it is resumed."""


class CommandEnded(Message, frozen=True):
    code: int


Item = (
    FilePiece | StartCommand | StreamData | Keystrokes | InputTaken | Resize | Interrupt | CommandStopped | CommandEnded
)


class Segment(Message, frozen=True, kw_only=True):
    """Each side numbers its items from 0, and keeps them until they are acknowledged."""

    number: int
    item: Item


class Progress(Message, frozen=True, kw_only=True):
    """Acknowledges segments, and shows whether any were lost. With `again`, all after `received` are wanted anew."""

    received: int
    sent: int
    again: bool = False


class CallerLeft(Message, frozen=True):
    """The caller will not be back. The command goes on, and its output is dropped."""


Relayed = Segment | Progress | CallerLeft
