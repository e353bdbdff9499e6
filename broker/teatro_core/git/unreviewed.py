"""The hooks and git settings that appeared while a command could write them, until the user accepts them."""

import os
from collections.abc import Collection, Mapping

import msgspec

from teatro_core.errors import UsageError
from teatro_core.home import Home
from teatro_core.settings.files import read_text, settings_lock, write_text


def unreviewed_file(home: Home, project: str) -> str:
    return os.path.join(home.project_store(project), "unreviewed.json")


def read_unreviewed(home: Home, project: str) -> dict[str, str]:
    """Maps the digest of each one's content to its name, for the user to read."""
    path = unreviewed_file(home, project)
    try:
        return msgspec.json.decode(read_text(path, 16 * 1024**2) or "{}", type=dict[str, str])
    except msgspec.DecodeError:
        raise UsageError(f"{path} is damaged. Look over the project's git hooks and config, then delete it.") from None


def save_unreviewed(home: Home, project: str, added: Mapping[str, str], without: Collection[str]) -> None:
    if not added and not without:
        return
    with settings_lock(home):
        left = {digest: name for digest, name in read_unreviewed(home, project).items() if digest not in without}
        write_text(unreviewed_file(home, project), msgspec.json.encode(left | dict(added)).decode(), private=True)
