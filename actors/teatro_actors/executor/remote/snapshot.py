"""Stores the project as git objects, without what is ignored or secret. The user's repository is only read."""

import hashlib
import os
import re
import shutil
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from teatro_actors.executor.copies import links
from teatro_actors.executor.copies.repository import files_of
from teatro_actors.executor.files.paths import is_left_out
from teatro_actors.executor.git.ignored import listed, written_files
from teatro_actors.executor.git.merging import LINK
from teatro_actors.executor.remote.masking import masked_tree
from teatro_actors.executor.remote.objects import Objects, create_store, terminated
from teatro_actors.executor.sandbox.controls import find_controls
from teatro_actors.executor.sandbox.layout import plan, user_home
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.workers import Merge
from teatro_core.runtime.errors import TeatroError
from teatro_core.util.files import folder_entries, write_text
from teatro_core.util.project import is_within
from teatro_lib.git.git_config import read_text
from teatro_lib.git.program import Git
from teatro_lib.policy.paths import MIXED_STORES
from teatro_lib.secret_files import is_secret

MAX_PACK_SIZE = 100_000_000
STORE_SECONDS = 7 * 86_400  # then it is begun anew, which bounds what old snapshots take up
MAX_TREES = 8


class Taken(NamedTuple):
    """Describes a snapshot. `terms` decided which files are in it, and the `masked` files had secrets swapped out."""

    began: float
    terms: object
    tree: str
    masked: list[str]


_latest: dict[str, Taken] = {}  # by store
_locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)


def pack(workspace: Workspace, request: Merge, asked: float) -> tuple[str, bytes]:
    """Returns the snapshot's tree, and those of its objects that are in none of the trees that the worker named.

    Any snapshot that was begun after the moment `asked` will do, so tasks that start together share one.
    """
    options, environment = workspace.options, workspace.variables
    project, origin, trees = options.project, request.origin, request.trees or ()
    masking = (options.features.send_secrets, request.redact_patterns)
    terms = (project, options.folder, options.policy, options.sandbox, environment, masking)
    if is_within(options.policy.home, project):
        raise TeatroError("The project is your home folder or one above it, which is never copied.")
    folder = _store_of(workspace, origin)
    with _locks[folder]:
        _renew(folder)
        taken = _latest.get(folder)
        if not (taken and taken.began > asked and taken.terms == terms and _is_stored(taken.tree, folder)):
            taken = _latest[folder] = Taken(time.monotonic(), terms, *_take(workspace, request, folder))
        if taken.masked and request.arriving and not options.parent:
            workspace.warn(
                f"The worker gets stand-ins for the secrets in these files: {listed(taken.masked)}. "
                "Tests that use those values, even made-up ones, may fail there. "
                "`teatro config set worker.sendSecrets true` sends the real files."
            )
        if (tree := taken.tree) in trees:
            return tree, b""
        known = [name for name in trees[:MAX_TREES] if _is_stored(name, folder)]
        wanted = "".join((f"{tree}\n", *(f"^{name}\n" for name in known)))
        objects = Objects(folder, project, "", environment)
        data = objects.run("pack-objects", "--quiet", "--revs", "--stdout", "--window=0", feed=wanted.encode())
    if len(data) > MAX_PACK_SIZE:
        raise TeatroError(
            f"The project's snapshot is {len(data) // 10**6} MB, past the limit of {MAX_PACK_SIZE // 10**6} MB. "
            "List large files in .gitignore, or give the worker a copy of its own with --root."
        )
    return tree, data


def _take(workspace: Workspace, request: Merge, store: str) -> tuple[str, list[str]]:
    project, origin = workspace.options.project, request.origin
    with tempfile.TemporaryDirectory(dir=store) as scratch:  # a subagent's checkout does not come again
        index = f"{store if project == origin else scratch}/snapshot"
        names, withheld = _names(workspace, store, origin), _withheld(workspace, origin)
        objects = Objects(store, project, index, workspace.variables)
        _record(objects, [name for name in names if name not in withheld])
        _make_links_portable(objects)
        if workspace.options.features.send_secrets:
            return objects.name("write-tree"), []
        return masked_tree(objects, workspace, origin, request.redact_patterns)


def _as_a_worker_wrote(workspace: Workspace, origin: str, sent: set[str]) -> list[str]:
    """Returns the ignored files that still hold just what a worker wrote, so that sending them gives nothing away."""
    project = workspace.options.project
    with written_files(workspace.home, project) as written:
        ignored = (name for name in written if os.fsdecode(name) not in sent)
        same = [name for name in ignored if _digest(os.path.join(project, os.fsdecode(name))) == written[name]]
        if project == origin:  # A checkout needs its whole list for the merge.
            for name in written.keys() - same:
                del written[name]
    return [name for name in map(os.fsdecode, same) if not is_left_out(os.path.join(project, name), workspace)]


def _digest(path: str) -> bytes | None:
    with suppress(OSError):
        if os.path.realpath(path) == path and os.path.isfile(path):
            with open(path, "rb") as file:
                return hashlib.file_digest(file, "sha256").digest()
    return None


def withhold_ignored(workspace: Workspace, origin: str, ruled: Collection[str]) -> None:
    """Keeps what the folders `ruled` ignore out of later snapshots, before a worker changes their ignore rules."""
    folder = _store_of(workspace, origin)
    with _locks[folder]:
        _renew(folder)
        withheld = _withheld(workspace, origin)
        for root in {origin, workspace.options.project}:  # a checkout's changes reach its origin later
            present = {
                os.fsencode(os.path.join(below, name).removeprefix(root.rstrip("/") + "/"))
                for top in ruled
                for below, _, files in os.walk(os.path.join(root, top))
                if "/.git/" not in below.removeprefix(root) + "/"
                for name in files
            }
            there = replace(workspace, options=replace(workspace.options, project=root))
            withheld |= present.difference(_names(there, folder, origin))
        # As hex, since a name need not be text.
        write_text(_list_of(workspace, origin), terminated(sorted(withheld)).hex(), private=True)


def _withheld(workspace: Workspace, origin: str) -> set[bytes]:
    """Returns the files that no snapshot may hold. The user releases one by having git track it."""
    try:
        with open(_list_of(workspace, origin)) as file:
            names = set(bytes.fromhex(file.read()).split(b"\0")[:-1])
    except FileNotFoundError:
        return set()
    if names and _is_repository(origin):
        names.difference_update(Git(origin, workspace.variables).run("ls-files", "-z").split(b"\0"))
    return names


def _store_of(workspace: Workspace, origin: str) -> str:
    return os.path.join(workspace.home.project_store(origin), "snapshots")


def _list_of(workspace: Workspace, origin: str) -> str:
    return os.path.join(workspace.home.project_store(origin), "withheld")


def _is_repository(project: str) -> bool:
    return os.path.isfile(project + "/.git") or os.path.exists(project + "/.git/HEAD")


def _renew(folder: str) -> None:
    with suppress(FileNotFoundError):
        if time.time() - os.stat(folder + "/HEAD").st_mtime > STORE_SECONDS:
            os.unlink(folder + "/HEAD")
    if not os.path.exists(folder + "/HEAD"):
        shutil.rmtree(folder, ignore_errors=True)
        os.makedirs(os.path.dirname(folder), 0o700, exist_ok=True)
        create_store(folder)
    with suppress(FileNotFoundError):
        os.unlink(folder + "/snapshot.lock")  # of a process that was killed


def _names(workspace: Workspace, store: str, origin: str) -> list[bytes]:
    project, environment = workspace.options.project, workspace.variables
    source = Git(project, environment, "" if _is_repository(project) else store)
    names = set(files_of(source, workspace))
    names.update(_as_a_worker_wrote(workspace, origin, names))
    start = os.path.join(project, "")
    paths = {name: start + name for name in sorted(names)}
    secret = {name for name, path in paths.items() if is_secret(name) or _holds_a_token(path)}
    # A secret file may be an ignored link to an ordinary name.
    entries = (entry for folder in {project, workspace.options.folder} for entry in folder_entries(folder))
    top = (os.path.relpath(entry.path, project) for entry in entries if entry.is_symlink())
    secret_links = (os.path.join(project, name) for name in (*secret, *filter(is_secret, top)))
    targets = (path for path in map(os.path.realpath, secret_links) if path != project)
    hidden = tuple(path + "/" for path in (*_hidden_by_sandbox(workspace), *targets) if is_within(path, project))
    return [
        os.fsencode(name) for name, path in paths.items() if name not in secret and not (path + "/").startswith(hidden)
    ]


def _holds_a_token(path: str) -> bool:
    words = MIXED_STORES.get(path.rpartition("/")[2], ())
    return bool(words) and any(word in read_text(path) for word in words)


def _hidden_by_sandbox(workspace: Workspace) -> list[str]:
    """Returns the real paths that a command at home could not read, even if this machine has no sandbox."""
    options, environment = workspace.options, workspace.environment
    controls = find_controls(options.project, options.folder, user_home(environment))
    layout = plan(workspace.home, options, environment, controls)
    return [path for path, access in (layout.rules | layout.within).items() if access == "hidden"]


def _record(objects: Objects, names: list[bytes]) -> None:
    """The index remembers each file's size and times, so only those that changed are read."""
    if gone := set(objects.run("ls-files", "-z").split(b"\0")[:-1]).difference(names):
        objects.run("update-index", "--force-remove", "-z", "--stdin", feed=terminated(gone))
    objects.run("update-index", "--add", "--remove", "--replace", "-z", "--stdin", feed=terminated(names))


def _make_links_portable(objects: Objects) -> None:
    """On a worker, a link with the project's absolute path would lead nowhere, or out of the copy."""
    rows = []
    for name in links.in_index(objects) if links.may_be_in_index(objects.index) else ():
        with suppress(OSError):
            target = os.readlink(os.path.join(objects.root, name))
            if (portable := links.portable_target(target, name, objects.root)) != target:
                blob = objects.name("hash-object", "-w", "--stdin", feed=os.fsencode(portable))
                rows.append(os.fsencode(f"{LINK} {blob}\t{name}"))
    if rows:
        objects.run("update-index", "-z", "--index-info", feed=terminated(rows))


def _is_stored(name: str, folder: str) -> bool:
    return bool(re.fullmatch("[0-9a-f]{40}", name)) and os.path.exists(f"{folder}/objects/{name[:2]}/{name[2:]}")
