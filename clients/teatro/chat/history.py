"""Stores the user's earlier messages, for the arrow keys and Ctrl+R."""

import contextlib
import os
from collections.abc import Iterator

from prompt_toolkit.history import FileHistory

MAX_ENTRY_LENGTH = 10_000


class InputHistory(FileHistory):
    """This chat recalls all that was typed in it. The file gets only messages, after the redactor has seen them."""

    def load_history_strings(self) -> Iterator[str]:
        with contextlib.suppress(OSError):
            yield from super().load_history_strings()

    def store_string(self, string: str) -> None:
        pass

    def keep(self, redacted: str) -> None:
        if len(redacted) <= MAX_ENTRY_LENGTH:
            with contextlib.suppress(OSError):  # a message is not worth failing for its history
                os.close(os.open(self.filename, os.O_CREAT, 0o600))
                super().store_string(redacted)
