"""The one way to copy a project: its files, its dependencies and its small ignored files, but no secret path."""

import errno
import os
import re
import shutil
import threading
from collections.abc import Callable, Container, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain
from typing import Literal

from teatro_actors.executor.checkpoints.ignores import GENERATED
from teatro_actors.executor.copies import links, listing, paths
from teatro_actors.executor.copies.index import Index
from teatro_actors.executor.copies.listing import Item
from teatro_actors.executor.copies.repository import files_of, secret_test
from teatro_actors.executor.copies.transfer import StoppedError, copy_entries, copy_files
from teatro_actors.executor.workspace import Workspace
from teatro_core.runtime.errors import TeatroError
from teatro_core.util.files import folder_entries
from teatro_core.util.project import is_within
from teatro_lib.git.program import Git

LARGE_BYTES = 20_000_000
LARGE_ENTRIES = 2_000
MAX_IGNORED_BYTES = 200_000_000  # of the small ones together
MAX_COPIED_BYTES = 4_000_000_000
KEPT_FREE_BYTES = 1_000_000_000
BUILD_FOLDER = re.compile(r"_?build|dist|out|target|cmake-build-.*|\.next|\.cache")
# Other package managers install in these. They hold no absolute paths.
PACKAGE_FOLDERS = ("vendor", ".yarn", ".bundle", "deps", "Pods", "bower_components", "__pypackages__")
PACKAGE_CACHES = (".cache", ".vite", ".vite-temp", ".tmp")

Large = Literal["link", "copy", "leave"]


class Copier:
    """Fills `root` from the workspace's project. Setting `stop` ends the work early, with `StoppedError`.

    `dependencies` are the project's folders that it brought or linked to, and `left_out` the paths that it lacks.
    Those in `too_large` are left out too, for their size.
    """

    def __init__(self, root: str, workspace: Workspace, stop: threading.Event | None = None) -> None:
        self.root, self.project, self.workspace = root, workspace.options.project, workspace
        self.dependencies: list[str] = []
        self.left_out: list[str] = []
        self.too_large: list[str] = []
        self.is_secret: Callable[[str], bool] = secret_test(workspace)
        self._stop = stop or threading.Event()
        self._extras: list[Item] | None = None
        self._ignored_bytes = self._copied_bytes = 0

    def moved(self, text: str) -> str:
        return paths.moved(text, self.project, self.root)

    def is_hidden(self, path: str) -> bool:
        """Whether the sandbox keeps a path of the project from commands."""
        return any(is_within(path, hidden) for hidden in self.workspace.options.sandbox.hidden)

    def add_files(
        self, index: Index, source: Git | None = None, skipped: Iterable[str] = ()
    ) -> tuple[list[str], list[str]]:
        """Copies the files of `index` as they are on the disk, or all that `source` lists outside `skipped`.

        Returns those of `index` that the copy lacks or has otherwise, and the others that it has.
        A virtual environment among them is pointed at the copy.
        """
        committed, new = set(index.names).difference(index.submodules), list[str]()
        unwanted = {name for name in index.names if self.is_secret(f"{self.project}/{name}")} | index.submodules.keys()
        if source:
            prefixes = tuple(f"{name}/" for name in skipped)
            listed = list(files_of(source, self.workspace, unchecked=committed))
            unwanted |= committed.difference(listed)
            new = [name for name in listed if name not in committed and not name.startswith(prefixes)]
        with ThreadPoolExecutor() as pool:
            pool.submit(self._list_extras, committed - unwanted)
            index.rows, different = copy_entries(
                self.project, self.root, index.listing, index.hashes, unwanted, self._stop
            )
            copy_files(self.project, self.root, new, self._stop)
        environments = [name for name in new if name.endswith("/pyvenv.cfg")]
        if b"/pyvenv.cfg\0" in index.listing:
            environments += [name for name in index.names if name.endswith("/pyvenv.cfg")]
        for name in environments:
            rewritten = paths.repoint(os.path.dirname(name), self.project, self.root)
            different = list(dict.fromkeys([*different, *committed.intersection(rewritten)]))
        return different, new

    def lead_links_into_copy(self, index: Index, different: Iterable[str], new: Iterable[str]) -> list[str]:
        """Returns the links that led into the project. `index` takes those for unchanged that were as it has them."""
        different = set(different)
        unchanged = links.lead_into_copy(index.links.keys() - different, self.project, self.root)
        index.take_as_unchanged(unchanged)
        return [*unchanged, *links.lead_into_copy([*different, *new], self.project, self.root)]

    def _list_extras(self, known: Container[str] = ()) -> list[Item]:
        """Lists the dependencies and the ignored paths, once."""
        if self._extras is None:
            found = listing.items(self.project, self.workspace, known)
            self._extras = [item for item in found if item.kind in ("dependencies", "ignored")]
        return self._extras

    def add_what_git_ignores(self, git: Git, skipped: Iterable[str] = ()) -> list[str]:
        """Brings what the copy's `git` ignores, so that none of it shows as a change. Returns the names that it tried.

        It leaves out what lies in the folders `skipped`, and what a build system has marked: that names the original.
        """
        prefixes, found = tuple(f"{name}/" for name in skipped), {}
        for item in self._list_extras():
            parent = os.path.dirname(self._place(item.entry.path))
            is_folder = item.entry.is_dir(follow_symlinks=False)
            if item.name.startswith(prefixes) or os.path.realpath(parent) != parent:
                continue
            if item.kind == "dependencies" or not (is_folder and listing.is_marked_as_build(item.entry.path)):
                found[f"{item.name}/" if is_folder else item.name] = item
        feed = os.fsencode("".join(f"./{name}\0" for name in found))
        ended = git.attempt("check-ignore", "--no-index", "-z", "--stdin", feed=feed)
        if ended.status > 1:
            raise TeatroError(f"git check-ignore failed: {ended.reason}")
        ignored = {name.removeprefix("./") for name in os.fsdecode(ended.output).split("\0")}
        chosen = [item for name, item in found.items() if name in ignored or listing.ignores_itself(item.entry.path)]
        self.add_items(chosen, large="leave")
        return [item.name for item in chosen]

    def add_items(self, items: Iterable[Item], large: Large, since: float = float("inf")) -> None:
        """`large` says what to do with what is large: `link` to it, `copy` it, or `leave` out all but dependencies.

        Ignored files that changed after the time `since` are left out.
        """
        entries, installed = [], []
        for name, entry, kind in items:
            if self._stop.is_set():
                raise StoppedError
            if kind == "dependencies" or (large == "leave" and kind == "ignored" and entry.name in PACKAGE_FOLDERS):
                self.dependencies.append(entry.path)
                if large == "link":
                    entries += self._borrow(entry)
                elif contents := self._within_limit(entry, _packages_in(entry), is_needed=large == "copy"):
                    entries += contents
                    installed.append((name, contents))
            elif kind == "ignored":
                entries += self._ignored(entry, large, since)
            elif kind == "file" and _size(entry) > LARGE_BYTES and large == "link":
                self._link(entry)
            else:
                entries += self._within_limit(entry, [entry], is_needed=True)
        self._add(entries)
        for name, contents in installed:
            paths.repoint(name, self.project, self.root, (self._place(entry.path) for entry in contents))

    def _ignored(self, top: os.DirEntry[str], large: Large, since: float) -> list[os.DirEntry[str]]:
        """Returns what to copy of a file or folder. A build's files belong together, so they all come or none does."""
        is_folder = top.is_dir(follow_symlinks=False)
        is_build = is_folder and (BUILD_FOLDER.fullmatch(top.name) or listing.is_marked_as_build(top.path))
        is_generated = is_build or os.fsencode(top.name) in GENERATED
        kept, changed, size, is_large = [], [], 0, False
        for count, entry in enumerate(chain([top], listing.below(top.path) if is_folder else ()), 1):
            size += _size(entry)
            is_large = size > LARGE_BYTES or count > LARGE_ENTRIES
            if is_changed := _is_changed(entry, since):
                changed.append(entry)
            if not is_changed or entry.is_dir(follow_symlinks=False):
                kept.append(entry)
            is_unwanted = large == "leave" and (is_large or self._ignored_bytes + size > MAX_IGNORED_BYTES)
            has_no_checkpoint = is_generated or count > LARGE_ENTRIES
            if is_unwanted or (is_build and is_large) or (changed and has_no_checkpoint):
                (self.too_large if is_unwanted else self.left_out).append(top.path)
                return []
        self.left_out += [entry.path for entry in changed if not entry.is_dir(follow_symlinks=False)]
        if is_large and large == "link" and not changed:
            self._link(top)
            return []
        self._ignored_bytes += size
        return self._within_limit(top, kept, is_needed=large != "leave")

    def _within_limit(
        self, top: os.DirEntry[str], entries: list[os.DirEntry[str]], is_needed: bool
    ) -> list[os.DirEntry[str]]:
        total = self._copied_bytes + sum(map(_size, entries))
        is_tight = total - self._copied_bytes > LARGE_BYTES and total + KEPT_FREE_BYTES > _free_bytes(self.root)
        if total <= MAX_COPIED_BYTES and not is_tight:
            self._copied_bytes = total
            return entries
        if is_needed:
            cause = "fill the disk" if is_tight else f"take over {MAX_COPIED_BYTES // 10**9} GB"
            raise OSError(errno.ENOSPC, f"a copy of the project would {cause}")
        self.too_large.append(top.path)
        return []

    def _borrow(self, folder: os.DirEntry[str]) -> list[os.DirEntry[str]]:
        """Node's packages are linked one by one, so that those which are links into the project lead into the copy."""
        if folder.name not in ("node_modules", ".bin") and not folder.name.startswith("@"):
            self._link(folder)
            return []
        entries = [folder]
        for entry in folder_entries(folder.path):
            if not entry.is_dir(follow_symlinks=False):
                entries.append(entry)
            elif entry.name not in PACKAGE_CACHES:
                entries += self._borrow(entry)
        return entries

    def _add(self, entries: list[os.DirEntry[str]]) -> None:
        names, hidden = [], tuple(f"{path}/" for path in self.workspace.options.sandbox.hidden)
        for entry in entries:
            if self.is_secret(entry.path) or f"{entry.path}/".startswith(hidden):
                self.pass_over(entry)
            elif entry.is_symlink():
                with suppress(FileNotFoundError):
                    self._link(entry, self._target_of(entry.path))
            elif entry.is_dir():
                self._make_folder(self._place(entry.path))
            elif entry.is_file() and entry.name != ".git":  # That file would lead git to another repository.
                names.append(entry.path.removeprefix(self.project).lstrip("/"))
            else:
                self.left_out.append(entry.path)
        copy_files(self.project, self.root, names, self._stop)

    def pass_over(self, secret: os.DirEntry[str]) -> None:
        """Is told of each secret path that is not copied."""

    def _target_of(self, link: str) -> str:
        """A link into the project leads into the copy, and one out of it keeps its target."""
        target = os.readlink(link)
        absolute = os.path.normpath(os.path.join(os.path.dirname(link), target))
        if is_within(absolute, self.project):
            return self._place(absolute) if os.path.isabs(target) else target
        return links.target_in_copy(absolute, link.removeprefix(self.project + "/"), self.project, self.root)

    def _link(self, entry: os.DirEntry[str], target: str = "") -> None:
        place = self._place(entry.path)
        if self._make_folder(os.path.dirname(place)):
            with suppress(FileExistsError):
                os.symlink(target or entry.path, place)

    def _make_folder(self, path: str) -> bool:
        """The commit that was checked out may have a file or a link where the project now has a folder."""
        if os.path.realpath(path) == path:
            with suppress(FileExistsError, NotADirectoryError):
                os.makedirs(path, exist_ok=True)
                return True
        return False

    def _place(self, path: str) -> str:
        return self.root + path.removeprefix(self.project)


def _packages_in(folder: os.DirEntry[str]) -> list[os.DirEntry[str]]:
    """Python's bytecode comes along, or the first run would compile every package again."""
    if not folder.is_dir(follow_symlinks=False):
        return [folder]
    entries = [folder]
    for entry in folder_entries(folder.path):
        if entry.name not in PACKAGE_CACHES:
            entries += [entry, *(listing.below(entry.path, frozenset()) if entry.is_dir(follow_symlinks=False) else ())]
    return entries


def _size(entry: os.DirEntry[str]) -> int:
    try:
        return entry.stat(follow_symlinks=False).st_size
    except OSError:
        return 0


def _is_changed(entry: os.DirEntry[str], since: float) -> bool:
    try:
        return entry.stat(follow_symlinks=False).st_ctime > since
    except OSError:
        return True


def _free_bytes(folder: str) -> int:
    return shutil.disk_usage(folder).free
