"""What the console's page sends over its socket. It is private to the page, which is served with it."""

from teatro_core.messages.base import Message, Record


class Upload(Record, frozen=True):
    name: str
    data: bytes


class Line(Message, frozen=True):
    """A message or a slash command. `id` comes back as `taken`, so the page knows after a drop whether it arrived."""

    id: str
    text: str
    images: tuple[Upload, ...] = ()
    later: bool = False


class Interrupt(Message, frozen=True):
    """Stops the command that is being carried out, and the task."""


class Respond(Message, frozen=True):
    """Answers an approval or a question with a line as the terminal takes it: yes, session, always, no, or words."""

    seq: int
    line: str


class Choose(Message, frozen=True):
    """Answers a command's dialog, or with null dismisses it."""

    dialog: int
    value: str | None


class Earlier(Message, frozen=True):
    """Asks for the items before those that were sent."""


class Unfold(Message, frozen=True):
    """Asks for the whole of an item."""

    item: int


FromPage = Line | Interrupt | Respond | Choose | Earlier | Unfold
