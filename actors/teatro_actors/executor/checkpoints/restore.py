"""Puts paths back as a checkpoint has them. All is checked before anything is touched."""

import os
import stat
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from msgspec import Struct

from teatro_actors.executor.checkpoints.merge import without_change
from teatro_actors.executor.checkpoints.store import Change, Entry
from teatro_actors.executor.checkpoints.tree import Tree
from teatro_core.messages.checkpoints import OnConflict, PathAuthor
from teatro_core.util.files import replacing

CHANGED_SINCE = "changed since"
MERGED = "the other changes to it stay"
UNLINKED = "its other hard links keep their content"


class Step(Struct):
    """Takes a path from its state `now` to `target`, unless there is a `reason` not to. A `conflict` stops all."""

    path: bytes
    now: Entry | None
    target: Entry | None
    reason: str = ""
    conflict: bool = False
    note: str = ""
    author: PathAuthor = "task"

    @property
    def removes(self) -> bool:
        """A rename puts a file or a link in the place of another, but cannot swap either with a folder."""
        return self.now is not None and (self.target is None or self.now.is_folder != self.target.is_folder)


def plan(tree: Tree, changes: list[Change], doubts: dict[bytes, str], on_conflict: OnConflict) -> list[Step]:
    """Returns the steps that take `changes` back, by path. `doubts` say why a path may hold someone else's work."""
    steps: dict[bytes, Step] = {}
    histories: dict[bytes, list[Change]] = {}
    for change in changes:
        histories.setdefault(change.path, []).append(change)

    def object_to(step: Step, reason: str) -> None:
        step.reason, step.conflict = reason, on_conflict != "keep"

    for path, history in sorted(histories.items()):
        step, collides = _rewind(tree, path, history)
        steps[path] = step
        if path in doubts:
            step.author = "unknown"
        if gap := next((change.gap for change in history if change.gap), ""):
            step.reason = f"not covered: {gap}"
        elif step.now == step.target:
            continue
        elif step.now and step.now.gap:
            object_to(step, f"{CHANGED_SINCE}, and cannot be copied: {step.now.gap}")
        elif on_conflict != "overwrite" and (collides or step.path in doubts):
            object_to(step, doubts.get(step.path, CHANGED_SINCE))
        elif step.target and not _will_be_folder(tree, os.path.dirname(step.path), steps):
            object_to(step, "its folder is gone")
    for step in reversed(steps.values()):
        if not step.reason and step.removes and step.now and step.now.is_folder:
            inside = [steps.get(os.path.join(step.path, name)) for name in os.listdir(tree.full(step.path))]
            if not all(each and not each.reason and each.target is None for each in inside):
                step.reason = "holds other files"
                if step.target:
                    object_to(step, "a folder with other files is in its place")
    return list(steps.values())


def _rewind(tree: Tree, path: bytes, history: list[Change]) -> tuple[Step, bool]:
    """Takes a path's changes back, the latest first. Also returns whether that overwrites anyone else's."""
    now, collides = tree.look(path), False
    step = Step(path, now, now)
    is_merged = False
    for change in reversed(history):
        if step.target in (change.before, change.after):
            step.target = change.before
            continue
        step.author = "both"
        if merged := without_change(tree, step.target, change.before, change.after):
            step.target, is_merged = merged, True
        else:
            step.target, collides = change.before, True
    notes = [MERGED] if is_merged and not collides else []
    if now and step.target and not now.is_folder and (status := tree.status(path)) and status.st_nlink > 1:
        notes.append(UNLINKED)
    if not all(change.is_of_folder for change in history):
        step.note = "; ".join(notes)
    return step, collides


def _will_be_folder(tree: Tree, path: bytes, steps: dict[bytes, Step]) -> bool:
    step = steps.get(path)
    entry = (step.now if step.reason else step.target) if step else tree.look(path)
    return entry is not None and entry.is_folder


def check_copies(tree: Tree, steps: list[Step]) -> None:
    """A damaged store must show before the first path is touched."""
    for step in steps:
        if step.target and not step.target.is_folder:
            deque(tree.store.chunks(step.target.digest), maxlen=0)


def apply(tree: Tree, steps: list[Step]) -> None:
    """`steps` are in order of path. If this is cut short, planning anew gives the steps that are left."""
    for step in reversed(steps):
        if step.removes:
            with _writable_folder(tree, step.path):
                (os.rmdir if step.now and step.now.is_folder else os.unlink)(tree.full(step.path))
    for step in steps:
        # Where names ignore case, removing `a` may just have removed the `A` that is wanted.
        if step.target and (step.now != step.target or tree.status(step.path) is None):
            with _writable_folder(tree, step.path):
                _put(tree, tree.full(step.path), step.target)


def _put(tree: Tree, path: bytes, entry: Entry) -> None:
    if entry.is_folder:
        if not os.path.lexists(path):
            os.mkdir(path, stat.S_IRWXU)
            _keep_owner(path, os.path.dirname(path))
        os.chmod(path, stat.S_IMODE(entry.mode))
        return
    folder = os.path.dirname(path)
    draft = os.path.join(folder, b".teatro-" + os.urandom(6).hex().encode())
    with replacing(path, draft):
        if stat.S_ISLNK(entry.mode):
            os.symlink(tree.store.get(entry.digest), draft)
        else:
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                file.writelines(tree.store.chunks(entry.digest))
            _keep_attributes(draft, path)
        _keep_owner(draft, path if os.path.lexists(path) else folder)
        if stat.S_ISREG(entry.mode):
            os.chmod(draft, stat.S_IMODE(entry.mode))


def _keep_owner(path: bytes, like: bytes) -> None:
    status = os.lstat(like)
    with suppress(PermissionError):
        os.lchown(path, status.st_uid, status.st_gid)


def _keep_attributes(path: bytes, like: bytes) -> None:
    if sys.platform == "linux":
        with suppress(OSError):
            for name in os.listxattr(like, follow_symlinks=False):
                os.setxattr(path, name, os.getxattr(like, name, follow_symlinks=False))


@contextmanager
def _writable_folder(tree: Tree, path: bytes) -> Iterator[None]:
    """Opens the folder of `path` for a moment if it is read-only, and refuses one that has just become a link."""
    folder = os.path.dirname(tree.full(path))
    if os.path.realpath(folder) != folder:
        raise NotADirectoryError(0, "A link has taken the place of the folder", folder)
    mode = stat.S_IMODE(os.stat(folder).st_mode)
    with ExitStack() as stack:
        if not os.access(folder, os.W_OK):
            os.chmod(folder, mode | stat.S_IWUSR)
            stack.callback(os.chmod, folder, mode)
        yield
