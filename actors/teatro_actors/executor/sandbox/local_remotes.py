"""Finds the entries of git's config that would send the user's push to a folder whose hooks a command may write."""

import os
from collections.abc import Callable

from teatro_lib.git.git_config import Entry

ADDRESS_KEYS = ("url", "pushurl")
# Their value is a remote's name, and git takes any other for an address.
CHOICE_KEYS = ("remote", "pushremote", "pushdefault")


def remote_names(entries: list[Entry]) -> set[str]:
    return {_subsection(entry) for entry in entries if (entry.section, entry.key) == ("remote", "url")}


def redirects(
    before: list[Entry], after: list[Entry], earlier_remotes: set[str], is_writable: Callable[[str], bool]
) -> list[Entry]:
    """Returns the new entries that lead to a folder: any for one of the `earlier_remotes`, or else a writable one.

    A new remote is returned whole, since git would take the name of one without an address for a folder.
    """
    known = set(before)
    added = [entry for entry in after if entry not in known]
    addresses = {entry.value for entry in before if _is_address(entry)}  # A remote may have been renamed.
    found = [
        entry
        for entry in added
        if _is_address(entry)
        and _is_folder(entry.value)
        and (_subsection(entry) in earlier_remotes or (entry.value not in addresses and is_writable(entry.value)))
    ]
    new = {_subsection(entry) for entry in found} - remote_names(before)
    names = {".", *remote_names(after)} - new
    return [
        entry
        for entry in added
        if entry in found
        or (entry.section == "remote" and _subsection(entry) in new)
        or (entry.key in CHOICE_KEYS and _is_folder(entry.value) and entry.value not in names)
    ]


def may_write(address: str, config: str, exposes: Callable[[str], bool]) -> bool:
    """Whether a command could write the folder at an address. One that is not spelled plainly counts as writable."""
    path = address.removeprefix("file://").rstrip("/")
    if any(mark in path for mark in "\\%~:\0") or os.path.normpath(path) != path:
        return True
    if not (path.startswith("/") or config.endswith("/.git/config")):  # It starts from a work tree that is elsewhere.
        return True
    path = os.path.normpath(os.path.join(config.removesuffix("/.git/config"), path))
    # Git also tries these endings.
    return any(os.path.realpath(each) != each or exposes(each) for each in (path, path + ".git", path + "/.git"))


def _is_address(entry: Entry) -> bool:
    return entry.section == "remote" and entry.key in ADDRESS_KEYS


def _is_folder(address: str) -> bool:
    return address.startswith("file:") or ":" not in address.partition("/")[0]


def _subsection(entry: Entry) -> str:
    """Git also reads the older form `[remote.name]`."""
    quoted = entry.header.partition('"')[2].rpartition('"')[0]
    return quoted or entry.header.strip("[]").partition(".")[2].lower()
