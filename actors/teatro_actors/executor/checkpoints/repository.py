"""Reads what checkpoints keep of the project's git repository: HEAD, branches, tags, stashes, the index and settings.

The state is a map from keys to values. A branch's or a tag's key is its full name, and its value an object's id.
"""

import os
import re
import stat
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import compress
from typing import IO

from msgspec import msgpack

from teatro_actors.executor.checkpoints.ignores import USUALLY_IGNORED, Rules, read_rules
from teatro_actors.executor.checkpoints.store import GitState, Store
from teatro_actors.executor.checkpoints.watch import Watch
from teatro_actors.executor.workspace import Workspace
from teatro_core.runtime.errors import TeatroError
from teatro_lib.git import git_config
from teatro_lib.git.program import MAX_SECONDS, Finished, Git

HEAD = b"HEAD"  # a branch's full name, or a commit's id
STASHES = b"stashes"  # a line for each, with its id and message, oldest first
INDEX = b"index/"  # with a path: a line for each stage, with its flag, mode, id and number
OPERATION = b"operation"  # the files of an unfinished merge, rebase, cherry-pick or revert
ELSEWHERE = b"elsewhere"  # a line for each branch that another worktree has checked out
SETTING = b"setting/"  # With a name, it has each value and a NUL. Alone, it marks a state that records settings.
OPERATION_FILES = b"""MERGE_HEAD MERGE_MSG MERGE_MODE MERGE_AUTOSTASH SQUASH_MSG CHERRY_PICK_HEAD REVERT_HEAD
    REBASE_HEAD rebase-merge rebase-apply sequencer""".split()
WATCH_PREFIX = b"/"  # no path of the project starts with it
SUBMODULE_MODE = b"160000"
NO_SUCH_SETTING = 5
INTENT_TO_ADD = b"I"  # This flag is none of git's own.
PLAIN_INDEX = b"DIRC\0\0\0\2"  # An index that begins so has no extended flags.
HAS_EXTENDED_FLAGS, INTENT_TO_ADD_BIT = 0x40, 0x20
EMPTY_BLOBS = (  # These are its ids under SHA-1 and SHA-256.
    b"e69de29bb2d1d6434b8b29ae775ad8c2e48c5391",
    b"473a0f4c3be8a93681a267e3b1e9a7dcda1185436fe141f7749120a303721813",
)


class Repository:
    """Reads the project's repository. `folder` holds this worktree's data, and `common` what worktrees share."""

    def __init__(self, workspace: Workspace) -> None:
        self._project = workspace.options.project
        self._environment = workspace.variables
        self._redirected: dict[str, IO[bytes]] = {}
        self._index: tuple[object, bytes] | None = None  # its file's stamp, and its listing
        self._settings: tuple[str, dict[bytes, bytes]] = ("", {})  # The config's text, and what it sets.
        self._tracked: tuple[bytes, set[bytes]] = (b"", set())
        self._stamps: object = None
        self.folder = self.common = os.fsencode(self._project) + b"/.git"

    @cached_property
    def git(self) -> Git:
        return Git(self._project, self._environment, launch=self._launch)

    def exists(self) -> bool:
        """Returns whether there is a repository, and finds its folders, which a worktree names in a file."""
        project = os.fsencode(self._project)
        named = read_rules(project + b"/.git").removeprefix(b"gitdir: ").strip()
        self.folder = os.path.join(project, named or b".git")
        self.common = os.path.normpath(os.path.join(self.folder, read_rules(self.folder + b"/commondir").strip()))
        return os.path.lexists(self.folder + b"/HEAD")

    @cached_property
    def outer_rules(self) -> Rules:
        """Returns the rules of the user's own ignore file, and then of the repository's private one."""
        variables, own = self._environment, ""
        if self.exists():
            with suppress(TeatroError):
                own = self.git.value("config", "--path", "core.excludesFile")
        settings = variables.get("XDG_CONFIG_HOME") or variables.get("HOME", "") + "/.config"
        files = (
            os.fsencode(os.path.join(self._project, own or settings + "/git/ignore")),
            self.common + b"/info/exclude",
        )
        usual = b"" if os.path.lexists(self._project + "/.git") else USUALLY_IGNORED
        return Rules(b"", b"\n".join([usual, *map(read_rules, files)]))

    def tracked(self) -> set[bytes]:
        """Returns the files in the index, and the folders above them."""
        try:
            listing = self._index_listing() if self.exists() else b""
        except TeatroError:
            listing = b""
        if listing is not self._tracked[0]:
            paths = {line.partition(b"\t")[2] for line in listing.split(b"\0")}
            above = paths
            while above := {path.rpartition(b"/")[0] for path in above} - paths:
                paths |= above
            self._tracked = (listing, paths)
        return self._tracked[1]

    def has_changed(self, watch: Watch | None) -> bool:
        """Returns whether git has written any of the state since the last call. This runs no program."""
        earlier, stamps = self._stamps, {}
        if self.exists():
            tops = [self.folder + b"/" + name for name in (b"HEAD", b"index", b"reftable", *OPERATION_FILES)]
            shared = b"config packed-refs reftable refs/heads refs/tags refs/stash logs/refs/stash".split()
            for folder in (self.folder, self.common, self.common + b"/refs", self.common + b"/logs/refs"):
                if watch:
                    watch.add(folder, WATCH_PREFIX)
            for path, status in _files([*tops, *(self.common + b"/" + name for name in shared)], watch):
                stamps[path] = (status.st_ino, status.st_size, status.st_ctime_ns)
        self._stamps = stamps
        return stamps != earlier

    def read(self, store: Store) -> GitState | None:
        if not self.exists():
            return None
        values, elsewhere = {}, []
        fields = "--format=%(HEAD)%00%(refname)%00%(objectname)%00%(symref)%00%(if)%(worktreepath)%(then)1%(end)"
        for line in self.git.run("for-each-ref", fields, "refs/heads", "refs/tags", "refs/stash").splitlines():
            mark, name, value, link, is_checked_out = line.split(b"\0")
            if name == b"refs/stash":
                listed = self.git.run("log", "--walk-reflogs", "--format=%H %gs", "refs/stash", "--")
                values[STASHES] = b"\n".join(reversed(listed.splitlines()))
            elif not link:
                values[name] = value
                if mark == b"*":
                    values[HEAD] = name
                elif is_checked_out:
                    elsewhere.append(name)
        if HEAD not in values:
            values[HEAD] = os.fsencode(self.git.value("symbolic-ref", "--quiet", "HEAD") or self.git.commit())
        values[ELSEWHERE] = b"\n".join(elsewhere)
        files = sorted(path for path, _ in _files([self.folder + b"/" + name for name in OPERATION_FILES]))
        if files:
            values[OPERATION] = msgpack.encode({path[len(self.folder) + 1 :]: _content(path) for path in files})
        return GitState(values | self._read_settings(), store.put(self._index_listing()))

    def read_ahead(self) -> None:
        """Runs those of git's commands whose answers `read` keeps, so that they can overlap a look at the files."""
        with suppress(TeatroError, OSError):  # `read` meets the error again.
            self._index_listing()
            self._read_settings()

    def set_setting(self, name: bytes, values: bytes) -> None:
        config = ("config", "--file", os.fsdecode(self.common + b"/config"))
        unset = self.git.attempt(*config, "--unset-all", os.fsdecode(name))
        if unset.status not in (0, NO_SUCH_SETTING):
            raise TeatroError(f"git could not restore {os.fsdecode(name)}: {unset.reason}")
        for value in values.split(b"\0")[:-1]:
            self.git.run(*config, "--add", "--", os.fsdecode(name), os.fsdecode(value))

    def intend_to_add(self, modes: Mapping[bytes, int]) -> None:
        """Git needs the files for this, and the project's may not be back yet. So it is shown empty ones elsewhere."""
        import tempfile

        with tempfile.TemporaryDirectory() as tree:
            for name, mode in modes.items():
                if b".." in name.split(b"/") or name.startswith(b"/"):  # A command can write the index.
                    raise TeatroError(f"Git's index had a path outside the project: {os.fsdecode(name)}.")
                os.makedirs(os.path.dirname(path := os.fsencode(tree) + b"/" + name), exist_ok=True)
                if stat.S_ISLNK(mode):
                    os.symlink(".", path)
                else:
                    os.close(os.open(path, os.O_CREAT, stat.S_IMODE(mode)))
            names = b"".join(b":(literal)%b\0" % name for name in modes)
            git = Git(tree, self._environment, os.fsdecode(self.folder))
            git.run("add", "--intent-to-add", "--force", "--pathspec-from-file=-", "--pathspec-file-nul", feed=names)

    def _read_settings(self) -> dict[bytes, bytes]:
        path = os.fsdecode(self.common + b"/config")
        if (text := git_config.read_text(path)) != self._settings[0]:
            values = {SETTING: b"1"}
            for entry in self.git.run("config", "--file", path, "--list", "-z").split(b"\0") if text else ():
                name, has_value, value = entry.partition(b"\n")
                if git_config.is_preference(os.fsdecode(name)):
                    values[SETTING + name] = values.get(SETTING + name, b"") + (value if has_value else b"true") + b"\0"
            self._settings = (text, values)
        return self._settings[1]

    def keep_objects(self, store: Store, wanted: set[bytes], kept: set[bytes]) -> list[bytes]:
        """Copies into the store what `wanted` reach and `kept` do not, where no `git gc` can remove it."""
        if not wanted - kept:
            return []
        import tempfile

        feed = b"".join([each + b"\n" for each in wanted] + [b"^%b\n" % each for each in kept])
        with tempfile.TemporaryFile(dir=store.folder) as pack:
            self._run_with(
                {"stdout": pack}, "pack-objects", "--revs", "--stdout", "--missing=allow-promisor", feed=feed
            )
            if os.fstat(pack.fileno()).st_size > store.room:
                raise TeatroError("The store of checkpoints has no room for a copy of these commits.")
            pack.seek(0)
            return list(filter(None, [store.put_file(pack)]))

    def bring_objects(self, store: Store, packs: list[bytes]) -> None:
        import tempfile

        for digest in packs:
            with tempfile.TemporaryFile(dir=store.folder) as pack:
                pack.writelines(store.chunks(digest))
                pack.seek(0)
                self._run_with({"stdin": pack}, "unpack-objects", "-q")

    def has_objects(self, wanted: Iterable[bytes]) -> bool:
        """Returns whether git has the `wanted` objects, and all that they reach."""
        words = ("rev-list", "--objects", "--quiet", "--missing=allow-promisor", "--stdin", "--not", "--all")
        return not self.git.attempt(*words, feed=b"".join(each + b"\n" for each in wanted)).status

    def _index_listing(self) -> bytes:
        stamp = [(status.st_ino, status.st_ctime_ns) for _, status in _files([self.folder + b"/index"])]
        if self._index is None or self._index[0] != stamp:
            listing = self.git.run("ls-files", "--stage", "-v", "-z")
            self._index = (stamp, _with_intents(listing, self.folder + b"/index"))
        return self._index[1]

    def _run_with(self, files: dict[str, IO[bytes]], *arguments: str, feed: bytes = b"") -> None:
        """A pack can be large, so it goes through a file. `read` has run, so git starts only once here."""
        self._redirected = files
        try:
            self.git.run(*arguments, feed=feed)
        finally:
            self._redirected = {}

    def _launch(self, command: list[str], folder: str, environment: Mapping[str, str], feed: bytes) -> Finished:
        source, sink = self._redirected.get("stdin"), self._redirected.get("stdout", subprocess.PIPE)
        try:
            ended = subprocess.run(
                command,
                cwd=folder,
                env=environment,
                input=None if source else feed,
                stdin=source,
                stdout=sink,
                stderr=subprocess.PIPE,
                timeout=MAX_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise TeatroError(f"git was stopped after {MAX_SECONDS} s.") from None
        return Finished(ended.returncode, ended.stdout or b"", ended.stderr)


def _with_intents(listing: bytes, index: bytes) -> bytes:
    """Flags the entries of `git add --intent-to-add`, which git lists as empty files. Only the index file tells."""
    try:
        with open(os.open(index, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            data = b"" if file.read(len(PLAIN_INDEX)) == PLAIN_INDEX else file.read()
    except OSError:
        return listing
    for blob in EMPTY_BLOBS if data else ():
        # After an entry's id come two bytes of flags, and two more if the first has the bit for that.
        flags = re.findall(re.escape(bytes.fromhex(blob.decode())) + b"(.).(.)", data, re.DOTALL)
        intents = [first[0] & HAS_EXTENDED_FLAGS and extended[0] & INTENT_TO_ADD_BIT for first, extended in flags]
        if not any(intents):
            continue
        starts = [found.start() for found in re.finditer(rb"(?<![^\0]). \d+ %b " % blob, listing)]
        if len(intents) >= len(starts):  # A split or sparse index may have fewer.
            marked = bytearray(listing)
            for start in compress(starts, intents):
                marked[start : start + 1] = INTENT_TO_ADD
            return bytes(marked)
    return listing


def index_values(lines: Iterable[bytes]) -> dict[bytes, bytes]:
    values: dict[bytes, bytes] = {}
    for line in filter(None, lines):
        entry, _, path = line.partition(b"\t")
        values[INDEX + path] = values.get(INDEX + path, b"") + entry + b"\n"
    return values


def differences(store: Store, old: GitState, new: GitState) -> Iterator[tuple[bytes, bytes, bytes]]:
    """Yields each key that differs, with both values. A branch that another worktree has is that worktree's affair."""
    before, after = dict(old.values), dict(new.values)
    if old.index != new.index:
        listings = [store.get(state.index).split(b"\0") for state in (old, new)]
        paths = {line.partition(b"\t")[2] for line in set(listings[0]).symmetric_difference(listings[1])}
        for values, listing in zip((before, after), listings, strict=True):
            values |= index_values(line for line in listing if line.partition(b"\t")[2] in paths)
    foreign = {ELSEWHERE, *before[ELSEWHERE].split(), *after[ELSEWHERE].split()}
    if SETTING not in before or SETTING not in after:  # An earlier release recorded none.
        foreign.update(key for key in (*before, *after) if key.startswith(SETTING))
    for key in sorted((before.keys() | after.keys()) - foreign):
        if before.get(key) != after.get(key):
            yield key, before.get(key, b""), after.get(key, b"")


def objects_of(values: Iterable[tuple[bytes, bytes]]) -> set[bytes]:
    """Returns the ids that some keys' values name."""
    ids: set[bytes] = set()
    for key, value in values:
        lines = [line.split() for line in value.splitlines()]
        if key.startswith(INDEX):
            ids.update(words[2] for words in lines if words[1] != SUBMODULE_MODE)
        elif key != OPERATION and not key.startswith(SETTING):
            ids.update(words[0] for words in lines if not words[0].startswith(b"refs/"))
    return ids


def reachable_from(values: Mapping[bytes, bytes]) -> set[bytes]:
    """Returns the revisions of a state, for `keep_objects`. Git passes over a commit's files only if told its tree."""
    head = values.get(values[HEAD], values[HEAD])
    return objects_of(values.items()) | {each + b"^{tree}" for each in objects_of([(HEAD, head)])}


def _files(paths: list[bytes], watch: Watch | None = None) -> Iterator[tuple[bytes, os.stat_result]]:
    """Yields the regular files among `paths` and below them."""
    while paths:
        with suppress(FileNotFoundError, NotADirectoryError):
            status = os.lstat(path := paths.pop())
            if stat.S_ISREG(status.st_mode):
                yield path, status
            elif stat.S_ISDIR(status.st_mode):
                if watch:
                    watch.add(path, WATCH_PREFIX)
                paths += [path + b"/" + name for name in os.listdir(path)]


def _content(path: bytes) -> bytes:
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        return file.read()
