"""A link that leads into the project must lead into the copy there, and into the project again when it is merged."""

import os
from collections.abc import Iterable
from contextlib import suppress

from teatro_core.util.project import is_within
from teatro_lib.git.program import Git

_MODE = 0o120000


def target_in_copy(target: str, name: str, project: str, copy: str) -> str:
    """Returns what the copy's link `name` must hold in place of `target`, which may reach the project by any name."""
    path = os.path.normpath(os.path.join(copy, os.path.dirname(name), target))
    if is_within(path, copy):
        return target
    parts = path.split("/")
    for count in range(2, len(parts) + 1):
        if is_within(real := os.path.realpath("/".join(parts[:count])), project):
            return "/".join([copy + real.removeprefix(project), *parts[count:]])
    return target


def target_in_project(target: str, project: str, copy: str) -> str:
    return project + target.removeprefix(copy) if is_within(target, copy) else target


def portable_target(target: str, name: str, project: str) -> str:
    """Returns a target that leads to the same place within the project, wherever a copy of it lies."""
    direct = target_in_copy(target, name, project, project)
    if not (os.path.isabs(direct) and is_within(os.path.normpath(direct), project)):
        return target
    return os.path.relpath(direct, os.path.dirname(os.path.join(project, name)))


def may_be_in_index(path: str) -> bool:
    """Looks for a link's mode in git's index file, which spares most projects a run of git."""
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return _MODE.to_bytes(4) in file.read()


def in_index(git: Git) -> dict[str, str]:
    """Returns the digest of each link that git tracks."""
    rows = (row.partition("\t") for row in git.names("ls-files", "-z", "--stage") if row.startswith(f"{_MODE:o}"))
    return {name: facts.split()[1] for facts, _, name in rows}


def lead_into_copy(names: Iterable[str], project: str, copy: str) -> list[str]:
    """Changes those of the copy's `names` that are links into the project, and returns them."""
    changed = []
    for name in names:
        path, old = f"{copy}/{name}", ""
        with suppress(OSError):
            old = os.readlink(path)
        if not old or os.path.realpath(parent := os.path.dirname(path)) != parent:
            continue
        if (new := target_in_copy(old, name, project, copy)) != old:
            os.unlink(path)
            os.symlink(new, path)
            changed.append(name)
    return changed
