"""Where a project's packages are. Most tasks load this, so it is small and looks at little."""

import os
from collections import deque
from collections.abc import Iterator
from operator import attrgetter

from teatro_core.util.files import folder_entries
from teatro_core.util.project import folders_down, is_within

MAKEFILES = ("GNUmakefile", "makefile", "Makefile")  # in the order in which make tries them
PYTHON_MANIFESTS = ("pyproject.toml", "setup.cfg", "setup.py", "tox.ini", "pytest.ini", "requirements.txt")
MANIFESTS = frozenset((*MAKEFILES, *PYTHON_MANIFESTS, "package.json", "go.mod", "Cargo.toml"))
NOT_OURS = frozenset(
    ("node_modules", "venv", "vendor", "third_party", "target", "dist", "build", "testdata", "fixtures", "examples")
)
MAX_DEPTH = 3
MAX_ENTRIES = 20_000


def below(top: str) -> Iterator[str]:
    """The folders with a manifest, from `top` down, the outer ones first."""
    pending, room = deque([(top, 0)]), MAX_ENTRIES
    while pending and room > 0:
        folder, depth = pending.popleft()
        entries = folder_entries(folder)
        room -= len(entries)
        if not MANIFESTS.isdisjoint(map(attrgetter("name"), entries)):
            yield folder
        if depth < MAX_DEPTH:
            names = sorted(entry.name for entry in entries if entry.is_dir(follow_symlinks=False))
            pending += [(os.path.join(folder, n), depth + 1) for n in names if n[0] != "." and n not in NOT_OURS]


def upwards(folder: str, project: str) -> list[str]:
    """Returns `folder` and those above it, as far as the project's root."""
    return folders_down(project, folder)[::-1] if is_within(folder, project) else []


def above(folder: str, project: str) -> Iterator[str]:
    """The folders with a manifest, from `folder` up, the nearest first."""
    for each in upwards(folder, project):
        if any(os.path.isfile(os.path.join(each, name)) for name in MANIFESTS):
            yield each
