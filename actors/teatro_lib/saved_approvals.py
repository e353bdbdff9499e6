"""The scopes that the user has approved for good in a project. They are in the home, which no command reaches."""

import os
from collections.abc import Iterable

import msgspec

from teatro_core.runtime.errors import UsageError
from teatro_core.runtime.home import Home
from teatro_core.util.files import read_text, settings_lock, write_text


class SavedApprovals:
    def __init__(self, home: Home, project: str) -> None:
        self._home, self.path = home, os.path.join(home.project_store(project), "approvals.json")

    def read(self) -> tuple[str, ...]:
        text = read_text(self.path) or ""
        try:
            return msgspec.json.decode(text.strip() or "[]", type=tuple[str, ...])
        except msgspec.DecodeError:
            raise UsageError(f"{self.path} is damaged. Delete it, and Teatro asks for each approval again.") from None

    def change(self, add: Iterable[str] = (), remove: Iterable[str] = ()) -> None:
        with settings_lock(self._home):
            scopes = sorted({*self.read(), *add}.difference(remove))
            os.makedirs(os.path.dirname(self.path), 0o700, exist_ok=True)
            write_text(self.path, msgspec.json.format(msgspec.json.encode(scopes)).decode() + "\n", private=True)
