"""Puts HEAD, branches, tags, stashes, the index and settings back. All is checked before anything is touched."""

import os
import shutil
from contextlib import suppress

from msgspec import Struct, msgpack

from teatro_actors.executor.checkpoints import repository
from teatro_actors.executor.checkpoints.repository import (
    ELSEWHERE,
    HEAD,
    INDEX,
    OPERATION,
    SETTING,
    STASHES,
    objects_of,
)
from teatro_actors.executor.checkpoints.restore import CHANGED_SINCE
from teatro_actors.executor.checkpoints.store import GitChange
from teatro_actors.executor.checkpoints.tree import Tree
from teatro_core.messages.checkpoints import OnConflict, PathAuthor
from teatro_core.runtime.errors import TeatroError

REFLOG_MESSAGE = "teatro: restore a checkpoint"


class GitStep(Struct):
    """Takes one key of the repository's state from `now` to `target`, as `restore.Step` does a path."""

    key: bytes
    now: bytes
    target: bytes
    reason: str = ""
    conflict: bool = False
    note: str = ""
    author: PathAuthor = "task"


class GitPlan:
    """Plans the steps that take `changes` back. `doubts` say why a key may hold someone else's work."""

    def __init__(self, tree: Tree, changes: list[GitChange], doubts: dict[bytes, str], on_conflict: OnConflict) -> None:
        self._repository, self._store, self._on_conflict = tree.repository, tree.store, on_conflict
        self.steps: dict[bytes, GitStep] = {}
        state = self._repository.read(tree.store) if changes else None
        if state is None:
            for change in changes:
                self.steps[change.key] = GitStep(change.key, change.after, change.before, "the repository is gone")
            return
        self._values = state.values
        current = state.values | repository.index_values(tree.store.get(state.index).split(b"\0"))
        objections = {}
        for change in reversed(changes):
            now = current.get(change.key, b"")
            step = self.steps.setdefault(change.key, GitStep(change.key, now, now))
            if change.key == STASHES:
                step.target = _without_change(step.target, change)
                continue
            if step.target not in (change.before, change.after):
                objections[change.key] = CHANGED_SINCE
            step.target = change.before
        for key, reason in (objections | doubts).items():
            if key in self.steps:
                self.steps[key].author = "unknown" if key in doubts else "both"
                if on_conflict != "overwrite":
                    self._object_to(self.steps[key], reason)
        self._protect_checkouts()
        for step in self.taken:
            if step.now and step.key.startswith(b"refs/heads/"):
                step.note = self._pushed(step)

    @property
    def taken(self) -> list[GitStep]:
        return [step for step in self.steps.values() if not step.reason and step.now != step.target]

    def _object_to(self, step: GitStep, reason: str) -> None:
        if step.now != step.target and not step.reason:
            step.reason, step.conflict = reason, self._on_conflict != "keep"

    def _after(self) -> dict[bytes, bytes]:
        """Returns the state that the steps lead to, without the index."""
        return self._values | {step.key: step.target for step in self.taken if not step.key.startswith(INDEX)}

    def _protect_checkouts(self) -> None:
        for name in self._values[ELSEWHERE].split():
            if name in self.steps:
                self._object_to(self.steps[name], "checked out in another worktree")
        if head := self.steps.get(HEAD):
            if head.target in self._values[ELSEWHERE].split():
                self._object_to(head, "its branch is checked out in another worktree")
            elif head.now in self.steps and self.steps[head.now].reason:
                self._object_to(head, "its branch stays as it is")
            elif head.target.startswith(b"refs/") and self._is_missing(head.target):
                self._object_to(head, "its branch is gone")
        # The user has switched to a branch that the task made. Deleting it would leave HEAD with no commit.
        if (branch := self.steps.get(self._after()[HEAD])) and self._is_missing(branch.key):
            self._object_to(branch, "checked out now")

    def _is_missing(self, branch: bytes) -> bool:
        """Before a repository's first commit, HEAD rightly names a branch that does not exist."""
        branches = [key for key, value in self._after().items() if value and key.startswith(b"refs/heads/")]
        return bool(branches) and branch not in branches

    def _pushed(self, step: GitStep) -> str:
        staying = objects_of(item for item in self._after().items() if item[0] != step.key)
        if step.target and self._repository.has_objects([step.target]):
            staying.add(step.target)
        feed = b"".join([step.now + b"\n", *(b"^%b\n" % each for each in staying)])
        words = ("rev-list", "--count", "--ignore-missing", "--stdin")
        leaving, unpushed = (
            int(self._repository.git.run(*words, *more, feed=feed)) for more in ((), ("--not", "--remotes"))
        )
        if pushed := leaving - unpushed:
            return f"already pushed: the remote keeps {pushed} of its commits"
        return ""

    def prepare(self, packs: list[bytes]) -> list[bytes]:
        """Makes sure that git has what the steps need. Returns packs of the objects that they leave unreachable."""
        if not self.taken:
            return []
        for name in (b"index.lock", b"HEAD.lock"):
            if os.path.lexists(lock := self._repository.folder + b"/" + name):
                raise TeatroError(f"Nothing was changed. Git is at work, or has left {os.fsdecode(lock)} behind.")
        if not self._has_targets(self.taken):
            self._repository.bring_objects(self._store, packs)
            if not self._has_targets(self.taken):
                for step in self.taken:
                    if not self._has_targets([step]):
                        step.reason = "not covered: git has deleted its objects"
        leaving = objects_of((step.key, step.now) for step in self.taken)
        return self._repository.keep_objects(self._store, leaving, repository.reachable_from(self._after()))

    def _has_targets(self, steps: list[GitStep]) -> bool:
        return self._repository.has_objects(objects_of((step.key, step.target) for step in steps))

    def apply(self) -> None:
        """If this is cut short, planning anew gives the steps that are left."""
        taken = self.taken
        refs = [step for step in taken if step.key.startswith(b"refs/")]
        # One transaction cannot both delete the branch `a` and create `a/b`.
        self._update_refs([b"delete %b %b\n" % (step.key, step.now) for step in refs if not step.target])
        self._update_refs([b"create %b %b\n" % (step.key, step.target) for step in refs if not step.now])
        self._update_refs([b"update %b %b %b\n" % (s.key, s.target, s.now) for s in refs if s.now and s.target])
        for step in taken:
            if step.key == HEAD and step.target.startswith(b"refs/"):
                self._repository.git.run("symbolic-ref", "-m", REFLOG_MESSAGE, "HEAD", os.fsdecode(step.target))
            elif step.key == HEAD:
                self._update_refs([b"update HEAD %b\n" % step.target])
            elif step.key == STASHES:
                self._set_stashes(step.now.splitlines(), step.target.splitlines())
            elif step.key == OPERATION:
                self._set_operation(msgpack.decode(step.target, type=dict[bytes, bytes]) if step.target else {})
            elif step.key.startswith(SETTING):
                self._repository.set_setting(step.key.removeprefix(SETTING), step.target)
        self._update_index([step for step in taken if step.key.startswith(INDEX)])

    def _update_refs(self, lines: list[bytes]) -> None:
        if lines:
            self._repository.git.run("update-ref", "-m", REFLOG_MESSAGE, "--no-deref", "--stdin", feed=b"".join(lines))

    def _update_index(self, steps: list[GitStep]) -> None:
        removed, added, intended = [], [], {}
        flagged: dict[str, list[bytes]] = {"--skip-worktree": [], "--assume-unchanged": []}
        for step in steps:
            path = step.key.removeprefix(INDEX) + b"\0"
            if step.now:
                removed.append(b"0 %b\t%b" % (step.now.split()[2], path))
            for line in step.target.splitlines():
                flag, _, entry = line.partition(b" ")
                if flag == repository.INTENT_TO_ADD:
                    intended[step.key.removeprefix(INDEX)] = int(entry.split()[0], 8)
                    continue
                added.append(b"%b\t%b" % (entry, path))
                if flag.upper() == b"S":
                    flagged["--skip-worktree"].append(path)
                if flag.islower():
                    flagged["--assume-unchanged"].append(path)
        if steps:
            self._repository.git.run("update-index", "-z", "--index-info", feed=b"".join(removed + added))
        if intended:
            self._repository.intend_to_add(intended)
        for option, paths in flagged.items():
            if paths:
                self._repository.git.run("update-index", option, "-z", "--stdin", feed=b"".join(paths))

    def _set_stashes(self, stack: list[bytes], target: list[bytes]) -> None:
        """Git adds only on top. An entry that must move up is added again before its old place is dropped."""

        def drop(position: int) -> None:
            self._repository.git.run("stash", "drop", "--quiet", f"stash@{{{len(stack) - 1 - position}}}")
            del stack[position]

        for line in [line for line in stack if line not in target]:
            drop(stack.index(line))
        in_place = next((at for at, line in enumerate(stack) if target[at : at + 1] != [line]), len(stack))
        displaced = len(stack) - in_place
        for line in target[in_place:]:
            commit, _, message = os.fsdecode(line).partition(" ")
            self._repository.git.run("stash", "store", "--quiet", f"--message={message}", commit)
            stack.append(line)
        for _ in range(displaced):
            drop(in_place)

    def _set_operation(self, files: dict[bytes, bytes]) -> None:
        for name in repository.OPERATION_FILES:
            path = self._repository.folder + b"/" + name
            if os.path.isdir(path) and not os.path.islink(path):
                shutil.rmtree(path)
            with suppress(FileNotFoundError):
                os.unlink(path)
        for name, content in files.items():
            path = self._repository.folder + b"/" + name
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(path, "xb") as file:
                file.write(content)


def _without_change(stashes: bytes, change: GitChange) -> bytes:
    """Takes out the stashes that a change pushed, and puts those that it dropped back above the one they lay on."""
    before, after = change.before.splitlines(), change.after.splitlines()
    stack = [line for line in stashes.splitlines() if line in before or line not in after]
    position = 0
    for line in before:
        if line not in stack and line not in after:
            stack.insert(position, line)
        if line in stack:
            position = stack.index(line) + 1
    return b"\n".join(stack)


def shown(key: bytes) -> str:
    names = {
        "refs/heads/": "branch ",
        "refs/tags/": "tag ",
        INDEX.decode(): "index entry ",
        SETTING.decode(): "git setting ",
        OPERATION.decode(): "unfinished merge or rebase",
    }
    text = key.decode(errors="backslashreplace")
    return next((name + text.removeprefix(start) for start, name in names.items() if text.startswith(start)), text)
