"""What a conversation needs of the front end that shows it."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Literal, NamedTuple, Protocol

from teatro_core.messages import events as e

Tone = Literal["plain", "quiet", "error", "markdown"]


class Option(NamedTuple):
    value: str
    label: str
    detail: str = ""


class Frontend(Protocol):
    """All text is raw: the host makes it safe to show. A question that the user dismisses gives None."""

    async def show(self, event: e.Event) -> None:
        """The next event of the followed session."""

    def begin(self) -> None:
        """The events that follow are of another session."""

    def changed(self) -> None:
        """The conversation's settings, queue or state have changed."""

    def say(self, text: str, tone: Tone = "plain") -> None: ...

    def give_back(self, text: str) -> None:
        """Return words that were not sent, for the user to edit."""

    async def pick(self, title: str, options: Sequence[Option], current: str = "") -> str | None: ...

    async def enter(self, title: str, text: str = "", secret: bool = False) -> str | None: ...

    async def edit(self, path: str) -> None:
        """Let the user edit a text file."""

    def copy(self, text: str) -> None: ...

    def clear(self) -> None: ...

    def whole_screen(self) -> AbstractContextManager[None]:
        """The questions asked inside replace the transcript, which comes back afterwards."""

    def leave(self) -> None: ...
