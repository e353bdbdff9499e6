"""Keeps a worker's copies of projects. Each serves one session at a time, and keeps its ignored files for the next."""

import asyncio
import itertools
import os
import pathlib
import re
import shutil
import threading
import time
import zlib
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from teatro_actors.executor.git.ignored import LIST_IGNORED, command_output, files_at, listed
from teatro_actors.executor.git.merging import EXECUTABLE, LINK, PLAIN
from teatro_actors.executor.kept import DAY, age
from teatro_actors.executor.remote.masking import STAND_IN
from teatro_actors.executor.remote.objects import Objects, create_store, lay_out, terminated
from teatro_actors.executor.remote.snapshot import STORE_SECONDS
from teatro_core.messages.hosts import KEPT_DAYS
from teatro_core.messages.workers import MAX_PATCH_SIZE, FileChange, FileVersion
from teatro_core.runtime.home import Home
from teatro_core.util.files import folder_entries
from teatro_lib.secret_files import is_secret

MAX_TREES = 4
UNSENT = ".unsent"  # An empty file of this name beside a copy makes the copy outlast a restart of the worker.
REPOSITORY = b"160000 "  # the mode of one within the project
EMPTY_BLOB = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"


class Entry(NamedTuple):
    mode: str
    blob: str

    @property
    def is_file(self) -> bool:
        return self.mode in (PLAIN, EXECUTABLE, LINK)


class Difference(NamedTuple):
    path: bytes
    before: Entry
    after: Entry


class Changes(NamedTuple):
    """`trouble` warns of the paths that are `left_out`. With `has_more`, another round has room for some of them."""

    taken: tuple[FileChange, ...]
    left_out: tuple[bytes, ...]
    trouble: str
    has_more: bool


class Store:
    """Holds the objects of one project's copies. `trees` are its latest snapshots, the newest first."""

    def __init__(self, folder: str) -> None:
        create_store(folder)
        self.folder = folder
        self.trees: tuple[str, ...] = ()
        self.commits: dict[str, str] = {}
        self.lock = threading.Lock()
        self.installing = asyncio.Lock()
        self.created = time.time()


class Copy:
    """`base` is the tree of what home is known to have. Whoever looks at the files or changes them holds `lock`.

    One that `takes_snapshots` is Teatro's own; any other is the folder given as `--root`, which `is_shared` if
    it is the project itself. `offered` is the tree of a round that is not settled, and `settled` that of the last one
    that was, while the session lasts. `written` are the names that file tools wrote since the last scan.
    `owed_to` is the session whose last changes are still here: its jobs wrote late, or home could not take them.
    """

    def __init__(self, objects: Objects, store: Store, takes_snapshots: bool) -> None:
        self._objects, self.store, self.takes_snapshots = objects, store, takes_snapshots
        self.root = objects.root
        self.base = self.session = self.last_session = self.owed_to = ""
        self.offered = self.settled = self._probe = ""
        self.has_unsent = self.is_shared = False
        self.written: set[str] = set()
        self._installed: set[str] = set()  # what the installs made that was not there before
        self.last_used = time.time()
        self._indexed = self._complaint = ""  # the tree in the index, and why it lacks files
        self.lock = asyncio.Lock()
        self.index_lock = asyncio.Lock()  # taken before `lock`; a repeated request may overlap the first

    @property
    def holds_work(self) -> bool:
        return self.has_unsent and self.takes_snapshots

    def set_unsent(self, has_unsent: bool) -> None:
        if has_unsent != self.has_unsent and self.takes_snapshots:
            mark = pathlib.Path(os.path.dirname(self.root), UNSENT)
            with suppress(OSError):
                if has_unsent:
                    mark.touch()
                else:
                    mark.unlink()
        self.has_unsent = has_unsent

    async def free_if_unchanged(self) -> None:
        """Otherwise the copy waits for the next task of `owed_to`, which takes home what is here."""
        async with self.index_lock, self.lock:
            if await asyncio.to_thread(self.scan) == self.settled and self.owed_to:
                self.owed_to = ""
                self.set_unsent(False)

    def set_probe(self, name: str = "") -> None:
        """Replaces the marker by which home recognises its own folder. It is an empty folder, which no scan sees."""
        with suppress(OSError):
            os.rmdir(self._probe)
        self._probe = name and os.path.join(self.root, name)
        with suppress(OSError):  # a root that cannot be written has no changes to send
            os.mkdir(self._probe)

    def scan(self) -> str:
        """Returns the tree of the files as they are."""
        self.capture()
        return self.captured()

    def capture(self) -> None:
        """Reads the files into the index. The task's next command waits for only this part of a scan."""
        adding = ("add", "--all", "--ignore-errors", "--verbose")
        added = self._objects.attempt(*adding)
        if added.output or added.complaints:
            self._indexed = ""
        if added.complaints:  # as git does of each repository within
            self._enter_repositories()
            added = self._objects.attempt(*adding)
        self._complaint = added.reason if added.status else ""
        if names := list(map(os.fsencode, files_at(self.root, self.written))):  # This takes ignored files too.
            self._objects.run("update-index", "--add", "--replace", "-z", "--stdin", feed=terminated(names))
            self._indexed = ""
        self.written = set()

    def ignored(self) -> list[str]:
        """Returns the ignored files and folders that do not go home."""
        names = os.fsdecode(self._objects.attempt(*LIST_IGNORED).output).split("\0")[:-1]
        names = [name for name in names if name not in self._installed]
        return command_output(names, self.root, set(files_at(self.root, self.written)))

    def other_files(self) -> set[str]:
        """Returns the files and the whole folders that are not in the index, ignored or not."""
        found = self._objects.run("ls-files", "-z", "--others", "--directory", "--no-empty-directory")
        return set(os.fsdecode(found).split("\0")[:-1])

    def keep_installed_files(self, before: set[str]) -> None:
        """What an install has added stays on the worker, even if the project does not ignore it."""
        now = self.other_files()
        self._installed = (self._installed & now) | (now - before)
        lines = ("/" + re.sub(r"[\\*?\[ ]", r"\\\g<0>", name).replace("\n", "?") + "\n" for name in now - before)
        with open(self.store.folder + "/info/exclude", "ab") as rules:
            rules.write(os.fsencode("".join(lines)))

    def has_installed_files(self) -> bool:
        """A command such as `git clean -x` may have removed them."""
        folders = (name for name in self._installed if name.endswith(("node_modules/", ".venv/")))
        return all(os.path.isdir(os.path.join(self.root, name)) for name in folders)

    def with_stand_ins(self) -> list[str]:
        found = self._objects.attempt("grep", "--cached", "-lzE", STAND_IN.pattern.decode())
        return os.fsdecode(found.output).split("\0")[:-1]

    def has_commits(self) -> bool:
        """Git leaves this file after a commit, and each task starts with a new repository."""
        return self.takes_snapshots and os.path.exists(self.root + "/.git/COMMIT_EDITMSG")

    def captured(self) -> str:
        self._indexed = self._indexed or self._objects.name("write-tree")
        return self._indexed

    def _enter_repositories(self) -> None:
        """Their files count as plain ones. Git looks into one only if the index has an entry below it."""
        staged = self._objects.run("ls-files", "-z", "--stage").split(b"\0")
        found = {row.partition(b"\t")[2] + b"/" for row in staged if row.startswith(REPOSITORY)}
        entered: set[bytes] = set()
        while True:
            # The next scan drops these entries as missing.
            rows = (f"{PLAIN} {EMPTY_BLOB}\t".encode() + name + b".teatro-entry" for name in found)
            self._objects.run("update-index", "-z", "--replace", "--index-info", feed=terminated(rows))
            entered |= found
            others = self._objects.run("ls-files", "-z", "--others", "--exclude-standard").split(b"\0")
            if not (found := {name for name in others if name.endswith(b"/")} - entered):
                return

    def changes(self, state: str) -> Changes:
        """Returns as many of the changes from `base` to `state` as one message holds."""
        found = self._differences(self.base, state)
        blobs = {entry.blob for each in found for entry in (each.before, each.after) if entry.is_file}
        sizes = self._objects.sizes(blobs)
        taken, left_out, room, has_more = [], [], MAX_PATCH_SIZE, False
        for each in found:
            size = sum(sizes[entry.blob] for entry in (each.before, each.after) if entry.is_file)
            if size > room:
                left_out.append(each.path)
                has_more |= size <= MAX_PATCH_SIZE
            else:
                taken.append(each)
                room -= size
        contents = self._objects.contents({e.blob for each in taken for e in (each.before, each.after) if e.is_file})

        def version(entry: Entry) -> FileVersion | None:
            mode: Any = entry.mode
            return FileVersion(mode=mode, content=contents[entry.blob]) if entry.is_file else None

        troubles = [f"Some files could not be read: {self._complaint}"] if self._complaint else []
        if left_out:
            troubles.append(f"These are too large to bring home: {listed(list(map(os.fsdecode, left_out)))}.")
        self.set_unsent(bool(troubles or self.owed_to))
        changes = tuple(
            FileChange(path=each.path, before=version(each.before), after=version(each.after)) for each in taken
        )
        if troubles:
            troubles.append(f"They stay on the worker, in {self.root}.")
        return Changes(changes, tuple(left_out), " ".join(troubles), has_more)

    def settle(self, state: str, held: tuple[bytes, ...]) -> None:
        """The paths in `held` keep their old base, so that their changes are offered again."""
        self.base = self._blend(state, self.base, set(held).__contains__) if held else state
        self.settled = state

    def take_snapshot(self, tree: str, pack: bytes, state: str = "", is_new_task: bool = False) -> None:
        """Only the files that differ are written. Given the `state` that home has seen, what changed since is kept."""
        with self.store.lock:
            if tree not in self.store.trees:
                if pack:
                    self._objects.run("index-pack", "--stdin", feed=pack)
                self.store.commits[tree] = self._objects.name("commit-tree", "-m", "The project at home", tree)
            self.store.trees = tuple(dict.fromkeys((tree, *self.store.trees)))[:MAX_TREES]
        # No snapshot has a secret file, not even one that the task made here.
        wanted = self._blend(tree, state, lambda path: is_secret(os.fsdecode(path))) if state else tree
        if wanted != (state or (self.base and self.scan())):
            self._indexed = ""
            self._objects.run("read-tree", "-u", *(("-m", state) if state else ("--reset",)), wanted)
            self._indexed = "" if state else wanted
        if wanted != state or is_new_task:
            self._give_repository(self.store.commits[tree])
        self.base = self.settled = wanted

    def _blend(self, tree: str, other: str, is_others: Callable[[bytes], bool]) -> str:
        """Returns `tree`, with some paths as they are in `other`."""
        taken = [each for each in self._differences(other, tree) if is_others(each.path)]
        if not taken:
            return tree
        rows = (f"{each.before.mode} {each.before.blob}\t".encode() + each.path for each in taken)
        spare = self._objects.with_index(self._objects.index + "-blend")
        spare.run("read-tree", tree)
        spare.run("update-index", "-z", "--replace", "--index-info", feed=terminated(rows))
        return spare.name("write-tree")

    def _give_repository(self, commit: str) -> None:
        """Serves commands such as `git diff`. Teatro never runs git in it, since a command may have changed it."""
        folder = self.root + "/.git"
        if os.path.islink(folder) or os.path.isfile(folder):
            os.unlink(folder)
        shutil.rmtree(folder, ignore_errors=True)
        with open(self._objects.index, "rb") as index:
            files = {"index": index.read(), "objects/info/alternates": os.fsencode(self.store.folder + "/objects\n")}
        lay_out(folder, files | {"config": b"[core]\nrepositoryformatversion = 0\n", "HEAD": f"{commit}\n".encode()})

    def _differences(self, old: str, new: str) -> list[Difference]:
        if old == new:
            return []
        fields = self._objects.run("diff-tree", "-r", "-z", "--no-renames", old, new).split(b"\0")[:-1]
        rows = ((facts.decode()[1:].split(), path) for facts, path in zip(fields[::2], fields[1::2], strict=True))
        return [Difference(path, Entry(row[0], row[2]), Entry(row[1], row[3])) for row, path in rows]


def clear(folder: str) -> None:
    """Removes what an earlier worker left, except for the copies with recent work that did not go home."""
    for entry in folder_entries(folder):
        mark = os.path.join(entry.path, UNSENT)
        if not os.path.exists(mark) or age(mark) > KEPT_DAYS * DAY:
            shutil.rmtree(entry.path, ignore_errors=True)


class Copies:
    """Keeps the copies below `folder`, except that one may have its files in `root`."""

    def __init__(self, folder: str, root: str, environment: Mapping[str, str]) -> None:
        self._folder, self._root, self._environment = folder, root, environment
        self._stores: dict[str, Store] = {}
        self._copies: dict[tuple[str, bool], list[Copy]] = {}
        self._numbers = (number for number in itertools.count() if not os.path.exists(f"{folder}/{number}"))

    def for_session(self, session: str, origin: str, is_checkout: bool, beside: str, busy: Collection[Copy]) -> Copy:
        """A subagent's checkout is never the root. A copy that holds work which could not go home is left alone.

        The session `beside` lends its copy, with its ignored files. No two tasks share one, so none of `busy` is given.
        """
        takes_snapshots = is_checkout or not self._root
        known = self._copies.setdefault((origin, takes_snapshots), [])
        for copy in known:
            if copy.owed_to == session:
                copy.session, copy.owed_to = session, ""
                copy.set_unsent(False)
        idle = [copy for copy in known if copy not in busy and not copy.holds_work]
        if beside and (lent := next((copy for copy in idle if copy.last_session == beside), None)):
            lent.settled = lent.session and lent.settled
            return lent
        if not (fit := [copy for copy in idle if copy.session in (session, "")]):
            known.append(self._create(origin, takes_snapshots, next(self._numbers)))
        copy = max(fit or known[-1:], key=lambda copy: (copy.session == session, copy.last_session == session))
        copy.settled = copy.session and copy.settled
        copy.session = copy.last_session = session
        return copy

    def release(self, session: str) -> list[Copy]:
        released = [copy for copies in self._copies.values() for copy in copies if copy.session == session]
        for copy in released:
            copy.session, copy.last_used = "", time.time()
        return released

    def prune(self, busy: Collection[Copy], home: Home, is_leaving: bool = False) -> list[str]:
        """Forgets the projects whose store is old and not in use, and returns the folders that are to be removed.

        A store only grows, so it goes after a week, with its copies. Files that did not go home stay longer.
        """
        folders, now = [], time.time()
        for origin, store in list(self._stores.items()):
            copies = [*self._copies.get((origin, True), ()), *self._copies.get((origin, False), ())]
            if not is_leaving and (now - store.created < STORE_SECONDS or any(copy.session for copy in copies)):
                continue
            if any(copy in busy for copy in copies):
                continue
            for copy in copies:
                if copy.session and copy.takes_snapshots and copy.scan() != copy.settled:
                    copy.last_used = now  # A job has written there since the session's last task.
                    copy.set_unsent(True)
            recent = [copy for copy in copies if copy.takes_snapshots and now - copy.last_used < KEPT_DAYS * DAY]
            if any(copy.holds_work or copy.ignored() for copy in recent):
                continue
            folders += [store.folder, *(home.project_store(copy.root) for copy in copies)]
            folders += [os.path.dirname(copy.root) for copy in copies if copy.takes_snapshots]
            del self._stores[origin]
            self._copies = {key: known for key, known in self._copies.items() if key[0] != origin}
        return folders

    def sessions(self) -> tuple[str, ...]:
        return tuple(copy.session for copies in self._copies.values() for copy in copies if copy.session)

    def _create(self, origin: str, takes_snapshots: bool, number: int) -> Copy:
        if origin not in self._stores:
            name = f"{number}-{zlib.crc32(os.fsencode(origin)):08x}"
            self._stores[origin] = Store(os.path.join(self._folder, "objects", name))
        store, root = self._stores[origin], self._root
        if takes_snapshots:
            os.makedirs(
                root := os.path.join(self._folder, str(number), os.path.basename(origin).strip(".") or "project")
            )
        objects = Objects(store.folder, root, f"{store.folder}/index-{number}", self._environment)
        return Copy(objects, store, takes_snapshots)
