"""Finds, before a call deletes or replaces something, whether a checkpoint would hold it."""

import os
from collections.abc import Callable
from functools import cache

from teatro_actors.executor.checkpoints.ignores import CACHES
from teatro_actors.executor.checkpoints.store import Store
from teatro_actors.executor.checkpoints.tree import LARGE_FILE, Tree
from teatro_actors.executor.workspace import Workspace
from teatro_core.util.project import is_within

GIT_DATA = "git's own data"
LARGE = f"a file of over {LARGE_FILE // 10**6} MB"  # Whether the store has room for one is not known in advance.
LEFT_OUT = "ignored dependencies or build output"


def first_gap(workspace: Workspace, paths: tuple[str, ...], store: Store | None = None) -> str:
    """Names the first kind of thing at or below some real paths that undo may not bring back.

    A command's paths come with the `store`. A file tool's need none, since they are copied even where they are ignored.
    """
    for root in workspace.options.roots:
        relative = [os.fsencode(path[len(root) + 1 :]) for path in paths if is_within(path, root)]
        is_left_out = cache(Tree(store, workspace.as_project(root)).leaves_out) if store else lambda _: False
        if gap := _first_below(os.fsencode(root), relative, is_left_out):
            return gap
    return ""


def _first_below(project: bytes, pending: list[bytes], is_left_out: Callable[[bytes], bool]) -> str:
    while pending:
        path = pending.pop()
        full, names = os.path.join(project, path), path.split(b"/")
        try:
            size, is_folder = os.lstat(full).st_size, os.path.isdir(full) and not os.path.islink(full)
            below = os.listdir(full) if is_folder else []
        except OSError:  # What is missing cannot be lost, and a command cannot reach what Teatro cannot.
            continue
        if b".git" in names:
            return GIT_DATA
        if not CACHES.isdisjoint(names):
            continue
        if is_left_out(path if is_folder else os.path.dirname(path)):
            return LEFT_OUT
        if size > LARGE_FILE:
            return LARGE
        pending += [os.path.join(path, name) for name in below]
    return ""
