"""Asks questions at the user's terminal, whatever stdin and stdout are."""

import os
import termios
from collections.abc import Mapping, Sequence
from typing import TypeVar

from teatro import calling_process
from teatro.plain_text import one_line, printable
from teatro_core.runtime.errors import UsageError

T = TypeVar("T")

LOCAL_MODES = 3  # the index of ECHO's flags in a terminal's attributes
MAX_LINE_LENGTH = 4096


class LeftError(UsageError):
    """The user ended the input."""


class Dialogue:
    def __init__(self, terminal: int) -> None:
        self._terminal = terminal
        self.out = open(terminal, "w", 1, "utf-8", "replace", closefd=False)  # noqa: SIM115

    def say(self, text: str = "", end: str = "\n") -> None:
        print(printable(text), end=end, file=self.out, flush=True)

    def line(self, question: str, default: str = "") -> str:
        calling_process.await_foreground()
        self.say(f"{question}{f' [{default}]' if default else ''}: ", end="")
        try:
            typed = os.read(self._terminal, MAX_LINE_LENGTH)
        except KeyboardInterrupt:
            self.say()
            raise
        if not typed:
            self.say()
            raise LeftError("Set-up was left unfinished. `teatro setup` starts it again.")
        return typed.decode(errors="replace").strip().removeprefix("\ufeff") or default

    def secret(self, question: str) -> str:
        calling_process.await_foreground()
        before, unseen = termios.tcgetattr(self._terminal), termios.tcgetattr(self._terminal)
        unseen[LOCAL_MODES] = unseen[LOCAL_MODES] & ~termios.ECHO | termios.ECHONL
        try:
            termios.tcsetattr(self._terminal, termios.TCSAFLUSH, unseen)
            return self.line(question)
        finally:  # the flush keeps the rest of a pasted text from the next question, which would show it
            termios.tcsetattr(self._terminal, termios.TCSAFLUSH, before)

    def confirm(self, question: str) -> bool:
        while (answer := self.line(f"{question} [Y/n]").lower()) not in ("", "y", "yes", "n", "no"):
            self.say("Type y or n.")
        return not answer.startswith("n")

    def menu(self, labels: Sequence[str]) -> None:
        for number, label in enumerate(labels, 1):
            self.say(f"  {number:2}  {one_line(label, 110)}")

    def pick(self, question: str, options: Mapping[str, T]) -> T:
        """Lets the user choose by number, or by the start of a label. Enter takes the first."""
        labels = list(options)
        self.menu(labels)
        while True:
            answer = self.line(question, "1").lower()
            matches = [label for number, label in enumerate(labels, 1) if answer == str(number)]
            matches = matches or [label for label in labels if label.lower().startswith(answer)]
            if len(matches) == 1:
                return options[matches[0]]
            self.say(f"Type a number from 1 to {len(labels)}, or a name.")


def open_dialogue() -> Dialogue | None:
    terminal = calling_process.open_terminal()
    return None if terminal is None else Dialogue(terminal)
