"""Lists what in git's control files would run a program outside the sandbox."""

import os
from collections.abc import Iterator
from hashlib import blake2b
from typing import NamedTuple

from teatro_actors.executor.sandbox import git_config
from teatro_actors.executor.sandbox.controls import Controls, pointer_target
from teatro_actors.executor.sandbox.trees import LINK, File, Tree
from teatro_core.project import is_within


class Program(NamedTuple):
    """A hook, a line of config or a pointer to another repository. `name` holds no value, which may be a secret."""

    path: str
    name: str


def find_programs(project: str, controls: Controls, trees: dict[str, Tree]) -> dict[str, Program]:
    """By a digest that changes with the content."""
    programs = {}
    for root, tree in trees.items():
        for path, file in tree.files.items():
            for detail, content in _programs_in(path, file, root, project, controls):
                digest = blake2b(repr((path, content)).encode(), digest_size=16).hexdigest()
                programs[digest] = Program(path, shown(path, project) + detail)
    return programs


def shown(path: str, project: str) -> str:
    """A command may have chosen the name, so control characters are escaped."""
    name = path.removeprefix(project + "/")
    return name if name.isprintable() else ascii(name)


def _programs_in(path: str, file: File, root: str, project: str, controls: Controls) -> Iterator[tuple[str, object]]:
    kind = controls.paths[root]
    is_hook = kind == "hooks" and not path.endswith(".sample")
    is_redirection = kind == "pointer" and not _is_harmless_pointer(path, controls)
    is_unread_config = kind == "config" and (file.mode == LINK or file.is_cut)
    if is_hook or is_redirection or is_unread_config:
        yield "", file
    elif kind == "config":
        for entry in git_config.parse(os.fsdecode(file.content)):
            if not git_config.is_harmless(entry) and not _is_submodule_tree(path, entry, project):
                key = entry.key if entry.key.replace("-", "").isalnum() else "..."
                yield f" ({entry.section}.{key})", (entry.header, entry.line)


def _is_harmless_pointer(path: str, controls: Controls) -> bool:
    """A new worktree or submodule points into the repository."""
    if os.path.islink(path):
        return False
    target = pointer_target(path)
    if not target:
        return True  # git is still writing it
    if path.endswith("/commondir"):
        return os.path.dirname(os.path.dirname(path)) == target + "/worktrees"
    return any(is_within(target, own + "/modules") for own in controls.git_folders)


def _is_submodule_tree(path: str, entry: git_config.Entry, project: str) -> bool:
    if (entry.section, entry.key) != ("core", "worktree") or "\\" in entry.line or "\0" in entry.value:
        return False
    tree = os.path.realpath(os.path.join(os.path.dirname(path), entry.value))
    return "/modules/" in path and is_within(tree, project) and "/.git/" not in tree + "/"
