"""Decides whether the user trusts a file of another agent.

Each file has an entry of its own in trust.json, so trust in a project's `.teatro/` never extends to one.
"""

import os
from collections.abc import Iterable

from msgspec import Struct

from teatro_core.runtime.home import Home
from teatro_core.util.files import settings_lock
from teatro_core.util.project import is_within
from teatro_lib.other_agents import homes
from teatro_lib.settings.kept import KeptRules, Restriction
from teatro_lib.settings.layers import Loaded
from teatro_lib.settings.trust import NEVER_TRUSTED, record_trust, trusted_hash

USER_PLACES = (".claude", ".claude.json", ".codex", ".cursor", ".agents")


class NeedsTrust(Struct, frozen=True):
    """Describes a file to `teatro trust`. Trust lasts while `content` stays the same, and `subjects` are shown.

    With trust, the home keeps `restrictions` in place of those it had. `has_removals` says that it had others.
    """

    path: str
    content: str
    subjects: tuple[str, ...]
    restrictions: tuple[Restriction, ...] | None = None
    has_removals: bool = False


def is_trusted(loaded: Loaded, path: str, content: str) -> bool:
    """`content` is that of the file's `NeedsTrust`."""
    return loaded.trusts_all or is_users_own(loaded, path) or is_recorded(loaded.home, path, content)


def is_recorded(home: Home, path: str, content: str) -> bool:
    """Whether `trust_files` has accepted this very content, for an actor that has no settings to ask."""
    return trusted_hash(home, _entry(path)) == _digest(content)


def is_users_own(loaded: Loaded, path: str) -> bool:
    """Whether a file is among the user's own settings. None in the project is, since commands can write there."""
    if is_within(path, loaded.home.path) and not is_within(loaded.project, loaded.home.path):
        return True
    if is_within(path, loaded.project) or is_within(os.path.realpath(path), loaded.project):
        return False
    user_home = loaded.environment.get("HOME", "")
    places = [
        loaded.home.path,
        *homes.MANAGED_FOLDERS,
        *(loaded.environment.get(name, "") for name in homes.HOME_VARIABLES),
    ]
    places += [os.path.join(user_home, name) for name in USER_PLACES]
    return any(
        is_within(path, os.path.normpath(place)) or is_within(path, os.path.realpath(place))
        for place in filter(os.path.isabs, places)
    )


def has_record(home: Home, path: str) -> bool:
    """Whether the user has trusted this file, as it is now or as it once was."""
    return trusted_hash(home, _entry(path)) not in (None, NEVER_TRUSTED)


def is_declined(home: Home, path: str) -> bool:
    return trusted_hash(home, _entry(path)) == NEVER_TRUSTED


def trust_files(home: Home, files: Iterable[NeedsTrust]) -> None:
    with settings_lock(home):
        for file in files:
            record_trust(home, _entry(file.path), _digest(file.content))
            if file.restrictions is not None:
                KeptRules(home).save(file.path, file.restrictions)


def decline_files(home: Home, files: Iterable[NeedsTrust]) -> None:
    """Stops the chat from asking about these files."""
    with settings_lock(home):
        for file in files:
            record_trust(home, _entry(file.path), NEVER_TRUSTED)


def _entry(path: str) -> str:
    """A hook's script is trusted on first sight under its plain path, which must not count here."""
    return path + "/"


def _digest(content: str) -> str:
    import hashlib

    return hashlib.sha256(content.removeprefix("\ufeff").replace("\r\n", "\n").encode(errors="replace")).hexdigest()
