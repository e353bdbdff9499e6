"""Whether a repository would run a program even for `git status`, `git diff` or `git log`.

A clone never does, but an unpacked archive brings its own `.git/config` and hooks.
"""

import os
from collections.abc import Iterable

from teatro_core.runtime.errors import UsageError
from teatro_core.util.files import read_text
from teatro_lib.git import HARMLESS_VALUES
from teatro_lib.git.gitlinks import gitlinks
from teatro_lib.policy import GIT_ROOT, GIT_ROOT_FOUND

PROGRAM_KEYS = ("fsmonitor", "external", "command", "textconv", "clean", "smudge", "process", "uploadpack", "path")
# These matter only in a partial clone, which fetches as it reads, and where signatures are shown unasked.
CONDITIONAL_KEYS = {
    **dict.fromkeys(("sshcommand", "helper", "askpass", "gitproxy", "allow"), ("promisor", "partialclone")),
    "program": ("showsignature", "pretty"),
}
INDEX_HOOK = "post-index-change"
MAX_SUBMODULES = 500


def git_roots(paths: Iterable[str]) -> list[str]:
    """The answers to those of some absolute paths that end in `GIT_ROOT`. A `HEAD` may be a bare repository's."""
    roots = []
    for path in paths:
        if path.endswith(GIT_ROOT):
            folder = os.path.realpath(path.removesuffix(GIT_ROOT) or "/")
            while folder != "/" and not any(os.path.lexists(f"{folder}/{name}") for name in (".git", "HEAD")):
                folder = os.path.dirname(folder)
            roots.append(folder + GIT_ROOT_FOUND)
    return roots


def git_program(project: str) -> str:
    """The first setting or hook that would, for the user to read. Git also runs in each submodule."""
    trees = [project]
    for tree in trees:
        program, folder = _own_program(tree)
        if program:
            return program if tree == project else f"a submodule, {tree.removeprefix(project + '/')!r}, with {program}"
        trees += [inner for inner in gitlinks(tree, folder, os.environ) if os.path.lexists(inner + "/.git")]
        if len(trees) > MAX_SUBMODULES:
            return f"more than {MAX_SUBMODULES} submodules"
    return ""


def _own_program(project: str) -> tuple[str, str]:
    """Returns the repository's folder too."""
    try:
        folder = project + "/.git"
        if os.path.isfile(folder):
            folder = os.path.join(project, (read_text(folder) or "").removeprefix("gitdir:").strip())
        elif not os.path.exists(folder + "/HEAD") and os.path.lexists(project + "/HEAD"):
            folder = project
        common = os.path.join(folder, (read_text(folder + "/commondir") or "").strip())
        config = "\n".join(read_text(path) or "" for path in (common + "/config", folder + "/config.worktree"))
    except (UsageError, ValueError):
        return "git settings that cannot be read", ""
    hooks = [common + "/hooks"]
    for row in config.replace("]", "]\n").split("\n"):  # a setting may follow its section's header on one line
        before, _, value = row.partition("=")
        key, value = before.strip().lower(), value.strip()
        if key == "hookspath" and not any(mark in value for mark in '"\\#;]'):
            hooks.append(os.path.join(project, value))
        elif value not in HARMLESS_VALUES and (
            key in (*PROGRAM_KEYS, "hookspath") or any(word in config.lower() for word in CONDITIONAL_KEYS.get(key, ()))
        ):
            return f"`{key}` in its git settings", folder
    has_hook = any(os.path.lexists(f"{path}/{INDEX_HOOK}") for path in hooks)
    return f"a {INDEX_HOOK} hook" if has_hook else "", folder
