"""Finds the files that a text names as `@path`."""

import os
import re

_MENTION = r'(?<!\S)@(?:"([^"\n]+)"|(\S+))'


def mentioned_files(text: str, folder: str) -> tuple[str, ...]:
    """A word that names no file, such as a decorator or a handle, is only text."""
    found = []
    for quoted, bare in re.findall(_MENTION, text):
        readings = [quoted] if quoted else [bare, bare.rstrip(".,;:!?)'\"")]
        found += [path for path in readings if os.path.isfile(located(path, folder))][:1]
    return tuple(dict.fromkeys(found))


def located(path: str, folder: str) -> str:
    return os.path.join(folder, os.path.expanduser(path) if "\0" not in path else "")
