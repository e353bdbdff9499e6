"""Takes what git or Teatro would run back out of the control files, where a command may have written it."""

import contextlib
import os
import re
import stat
from collections.abc import Callable, Iterator
from functools import partial

from teatro_actors.executor.sandbox.controls import Controls, Kind, pointer_target
from teatro_actors.executor.sandbox.history import History, Origin, is_tracked_place
from teatro_actors.executor.sandbox.local_remotes import may_write, redirects
from teatro_actors.executor.sandbox.stamps import CLOCK_TICK_NS
from teatro_actors.executor.sandbox.trees import Tree, read_tree
from teatro_core.util.project import is_within
from teatro_lib.git import git_config
from teatro_lib.git.files import LINK, PLAIN, File, put_path
from teatro_lib.git.held import INERT, Held, Record

Plan = tuple[Held, File | None]  # a change, and what takes its place
# Git LFS installs these whenever it runs, and without them a push leaves its files behind. The message varies.
LFS_HOOK = re.compile(
    rb"#!/bin/sh\ncommand -v git-lfs >/dev/null 2>&1 \|\| \{ (?:echo|printf) >&2 "
    rb"""(?:"(?:[\w '.,;/()%-]|\\n)*" ?){1,2}; exit 2; \}\n"""
    rb'git lfs (pre-push|post-checkout|post-commit|post-merge) "\$@"\n?'
)


class Baseline:
    """Keeps a project's control files as the user has them, by root. A root that goes out of sight is remembered."""

    def __init__(self, project: str, since: int, exposes: Callable[[str], bool]) -> None:
        self._project, self._exposes = project, exposes
        self._since = self._accepted_at = since
        self._files: dict[str, dict[str, File]] = {}
        self._in_sight: set[str] = set()

    def of(self, root: str) -> dict[str, File]:
        return self._files.get(root, {})

    def update(self, files: dict[str, dict[str, File]]) -> None:
        self._files |= files
        self._in_sight = set(files)

    def take_accepted(self, record: Record) -> None:
        if record.accepted_at <= self._accepted_at:
            return
        self._accepted_at = record.accepted_at
        self._since = record.accepted_at + CLOCK_TICK_NS  # an accepted setting may lead to hooks that are there
        for change in record.accepted:
            for files in (files for root, files in self._files.items() if is_within(change.path, root)):
                file = read_tree(change.path).files.get(change.path) if change.aside else None
                if file := file or change.applied_to(files.pop(change.path, None)):
                    files[change.path] = file

    def plan(self, root: str, controls: Controls, history: History | None) -> tuple[Tree, list[Plan]]:
        """Returns `root` as it will be once the plans are carried out.

        It is not read again, or what a job wrote meanwhile would become the user's.
        """
        kind, parent = controls.paths[root], os.path.dirname(root)
        if kind in ("hooks", "settings"):
            _open_up(root)
        tree = read_tree(root)
        before, now = self.of(root), tree.files
        is_gone = not os.path.isdir(parent) and not (kind == "hooks" and is_tracked_place(root, self._project))
        if is_gone or os.path.realpath(parent) != parent:
            return tree._replace(files=before), []  # it left with its repository, or its real path is a root too
        # What did not come back with a root is not restored: the repository may be a new one.
        paths = {*now, *before} if root in self._in_sight else set(now)
        changes = {path: now.get(path) for path in sorted(paths) if now.get(path) != before.get(path)}
        if kind in ("hooks", "settings"):
            programs = (path for path in changes if path == root or not path.endswith(INERT))
            changes = {path: changes[path] for path in programs if controls.may_run(path)}
        if root not in self._files:  # a new line in `.gitmodules` can bring old files to light
            changes = {path: file for path, file in changes.items() if self._is_recent(path, parent)}
        if changes and history and history.covers(root):
            origins = history.origins(root, before, changes)
            changes = {path: file for path, file in changes.items() if origins[path] != "known"}
        found = (self._plan(path, kind, before.get(path), file, controls) for path, file in changes.items())
        # Removals come first, since a link may stand where a folder was.
        plans = sorted(filter(None, found), key=lambda plan: plan[1] is not None)
        for change, replacement in plans:
            now.pop(change.path, None)
            if replacement:
                now[change.path] = replacement
        return tree, plans

    def _plan(self, path: str, kind: Kind, old: File | None, new: File | None, controls: Controls) -> Plan | None:
        if kind == "pointer" and (new is None or _is_harmless_pointer(path, controls)):
            return None
        if kind == "hooks" and old is None and is_lfs_hook(path, new):
            return None
        if kind == "config" and all(file is None or (file.mode != LINK and not file.is_cut) for file in (old, new)):
            before, after = (git_config.parse(os.fsdecode(file.content)) if file else [] for file in (old, new))
            local = redirects(before, after, set(), partial(may_write, config=path, exposes=self._exposes))
            added = [entry for entry in after if entry in local or (self.may_run(path, entry) and entry not in before)]
            replaced = {(entry.header, entry.key) for entry in local}
            gone = [entry for entry in before if entry not in after]
            removed = [entry for entry in gone if self.may_run(path, entry) or (entry.header, entry.key) in replaced]
            if not added and not (removed and path in self._in_sight):
                return None
            if new:
                text = git_config.edit(os.fsdecode(new.content), remove=added, add=removed)
                return Held(path, added=added, removed=removed), File(PLAIN, os.fsencode(text))
        if old and old.is_cut:
            old = None
        stands = old.content if old else None
        if new and new.is_cut:
            return Held(path, aside=f"{path}.held-{os.urandom(3).hex()}{INERT}", replaces=stands), old
        return (Held(path, file=new, replaces=stands), old) if old or new else None

    def may_run(self, path: str, entry: git_config.Entry) -> bool:
        return not git_config.is_harmless(entry) and not self._is_own_tree(path, entry)

    def _is_own_tree(self, path: str, entry: git_config.Entry) -> bool:
        """A submodule's config names its folder in the project."""
        if (entry.section, entry.key) != ("core", "worktree") or "\\" in entry.line or "\0" in entry.value:
            return False
        tree = os.path.realpath(os.path.join(os.path.dirname(path), entry.value))
        return "/modules/" in path and is_within(tree, self._project) and "/.git/" not in tree + "/"

    def _is_recent(self, path: str, parent: str) -> bool:
        """A repository that is moved into place keeps the times of its files, but not its own."""
        paths = [path, parent] if os.path.lexists(parent + "/HEAD") else [path]
        try:
            return any(os.lstat(each).st_ctime_ns >= self._since - CLOCK_TICK_NS for each in paths)
        except OSError:
            return True


def is_lfs_hook(path: str, file: File | None) -> bool:
    found = file and file.mode != LINK and LFS_HOOK.fullmatch(file.content)
    return bool(found and found[1] == os.fsencode(os.path.basename(path)))


def untracked_origins(root: str, before: dict[str, File], changes: dict[str, File | None]) -> dict[str, Origin]:
    """Judges changes to the hooks in git's own folder, where nothing is checked out."""
    is_known = {path: path not in before and is_lfs_hook(path, file) for path, file in changes.items()}
    return {path: "known" if is_known[path] else "unknown" for path in changes}


def take_out(change: Held, replacement: File | None) -> None:
    _open_up(os.path.dirname(change.path))
    if change.aside:
        os.rename(change.path, change.aside)
    put_path(change.path, replacement)


def cover_missing(project: str, controls: Controls) -> Iterator[str]:
    """Creates and yields what git would read and is missing, since only what exists can be mounted on.

    An empty folder or config means nothing to git. A `commondir` has no such form: git stops at an empty one.
    """
    for path, kind in controls.paths.items():
        is_ours = any(is_within(path, folder) for folder in (project, *controls.git_folders))
        if kind not in ("hooks", "config") or not is_ours or os.path.lexists(path) or os.path.realpath(path) != path:
            continue
        parent, name = os.path.split(path)
        if parent.endswith("/.git") and name in ("hooks", "config") and not os.path.exists(parent + "/HEAD"):
            continue  # it is no repository
        if path in controls.loose or (name in ("hooks", "config") and os.path.exists(parent + "/commondir")):
            continue  # it is another worktree's, or git reads the main repository's instead
        with contextlib.suppress(OSError):
            if kind == "hooks":
                os.makedirs(path)
                yield path
            elif name != "config.worktree" or _reads_worktree_config(parent):
                os.makedirs(parent, exist_ok=True)
                os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666))
                yield path


def _reads_worktree_config(repository: str) -> bool:
    common = pointer_target(repository + "/commondir") or repository
    entries = git_config.parse(git_config.read_text(common + "/config"))
    return any((entry.section, entry.key) == ("extensions", "worktreeconfig") for entry in entries)


def _open_up(folder: str) -> None:
    """Git can run a hook from a folder that a command has closed to listing or writing."""
    with contextlib.suppress(OSError):
        mode = os.lstat(folder).st_mode
        if stat.S_ISDIR(mode) and not os.access(folder, os.R_OK | os.W_OK) and os.path.realpath(folder) == folder:
            os.chmod(folder, stat.S_IMODE(mode) | stat.S_IRWXU)


def _is_harmless_pointer(path: str, controls: Controls) -> bool:
    """A new worktree or submodule points into the repository."""
    if os.path.islink(path):
        return False
    target = pointer_target(path)
    if path.endswith("/commondir"):
        listing = os.path.dirname(os.path.dirname(path))
        return listing == target + "/worktrees" if target else listing.endswith("/worktrees")
    # Without a target, git is still writing it.
    return not target or any(is_within(target, own + "/modules") for own in controls.git_folders)
