"""Saves the ignored files that commands wrote in a copy, and names the packages installed there, before it goes."""

import glob
import os
import shutil
from collections.abc import Iterator

from teatro_actors.executor.copies import listing
from teatro_actors.executor.copies.finishing import changed_after
from teatro_actors.executor.copies.paths import SITE_PACKAGES
from teatro_actors.executor.git.ignored import files_at, listed
from teatro_actors.executor.kept import mark_named, prune_kept
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.hosts import KEPT_DAYS
from teatro_core.util.files import read_start

MAX_KEPT_BYTES = 100_000_000
MAX_KEPT_FILES = 2_000
MAX_MANIFEST_BYTES = 100_000


def keep_ignored(workspace: Workspace, copy: str, label: str, ready: str, names: list[str]) -> list[str]:
    """Saves what was written in the ignored `names` since the mark `ready`, and says so. It is safe to repeat."""
    if not names:
        return []
    prune_kept(workspace.home)
    folder = os.path.join(workspace.home.project_store(workspace.options.owner), "kept", label)
    written = {name: list(changed_after(ready, copy, files_at(copy, [name]))) for name in names}
    sizes = {name: sum(os.lstat(f"{copy}/{file}").st_size for file in files) for name, files in written.items()}
    kept, size, count = [], 0, 0
    for name in sorted(names, key=sizes.__getitem__):
        fits = size + sizes[name] <= MAX_KEPT_BYTES and count + len(written[name]) <= MAX_KEPT_FILES
        if fits and _save(written[name], copy, folder):
            kept.append(name)
            size, count = size + sizes[name], count + len(written[name])
    told = []
    if os.path.isdir(folder):
        mark_named(folder)
    if kept:
        told.append(
            f"Git ignores these, which commands wrote, so they are not merged: {listed(sorted(kept))}. "
            f"They are kept in {folder} for {KEPT_DAYS} days."
        )
    if dropped := [name for name in names if name not in kept]:
        told.append(f"These ignored paths are dropped, since there is no room to keep them: {listed(dropped)}.")
    return told


def _save(files: list[str], copy: str, folder: str) -> bool:
    """A link is saved as a text with its target, so that nothing there can lead elsewhere."""
    try:
        os.makedirs(folder, 0o700, exist_ok=True)
        for name in files:
            source, target = f"{copy}/{name}", f"{folder}/{name}"
            os.makedirs(os.path.dirname(target), exist_ok=True)
            with open(target, "wb") as file:
                if os.path.islink(source):
                    file.write(os.fsencode(os.readlink(source)))
                else:
                    with open(os.open(source, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as original:
                        shutil.copyfileobj(original, file)
    except OSError:
        return False
    return True


def new_packages(workspace: Workspace, copy: str, ready: str) -> list[str]:
    """Says which packages were installed in the copy since the mark `ready`, and are not so in the project."""
    since, names = os.stat(ready).st_mtime_ns, set()
    folders = (item.name for item in listing.items(copy, workspace) if item.kind == "dependencies")
    for package, manifest in (each for folder in folders for each in _packages(copy, folder)):
        here, there = f"{copy}/{manifest}", f"{workspace.options.project}/{manifest}"
        is_new = os.lstat(here).st_ctime_ns >= since
        if is_new and read_start(here, MAX_MANIFEST_BYTES) != read_start(there, MAX_MANIFEST_BYTES):
            names.add(package)
    return [f"Packages are not merged, so install these in the project too: {listed(sorted(names))}."] if names else []


def _packages(root: str, folder: str) -> Iterator[tuple[str, str]]:
    """Yields each package in a virtual environment or a `node_modules`, with the file that describes it."""
    for pattern in (f"{SITE_PACKAGES}/*.dist-info/METADATA", "*/package.json", "@*/*/package.json"):
        for found in glob.glob(pattern, root_dir=f"{root}/{folder}"):
            package = os.path.dirname(found).rpartition("site-packages/")[2].removesuffix(".dist-info")
            yield package, f"{folder}/{found}"
