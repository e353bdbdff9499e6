"""Follows a project's control files while commands run.

Where a mechanism cannot refuse a write, nobody knows who made it. What git or Teatro could run is then held: it leaves
the project, the user is told, and `teatro trust` brings it back. All else stays.
"""

import asyncio
import contextlib
import os
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from functools import partial

from teatro_actors.executor.process.shell import Shell
from teatro_actors.executor.sandbox import placeholders
from teatro_actors.executor.sandbox.config_copy import NAMES, ConfigCopy
from teatro_actors.executor.sandbox.confinement import Sandbox
from teatro_actors.executor.sandbox.controls import Controls, applies_without_trust, find_controls, is_bytecode
from teatro_actors.executor.sandbox.history import History, Origin, is_tracked_place
from teatro_actors.executor.sandbox.holding import Baseline, Plan, cover_missing, take_out, untracked_origins
from teatro_actors.executor.sandbox.layout import user_home
from teatro_actors.executor.sandbox.local_remotes import may_write
from teatro_actors.executor.sandbox.mirror import Change, Mirror, Origins
from teatro_actors.executor.sandbox.notes import CHANGED, FETCHED, NEW_ADDRESS, NOT_HELD, REFUSED, Notes
from teatro_actors.executor.sandbox.stamps import Stamps
from teatro_actors.executor.sandbox.submodules import Submodules
from teatro_actors.executor.sandbox.trees import Tree, read_tree
from teatro_actors.executor.workspace import Workspace
from teatro_core.runtime.errors import TeatroError
from teatro_core.util.project import is_within
from teatro_lib.git.files import File
from teatro_lib.git.held import Held, Record, edit_record, record_file, save_record

CHECK_SECONDS = 0.5
MAX_WAITS_FOR_GIT = 3
# These take a file for changed if the index has another inode for it. Git's other commands compare the content.
RELIES_ON_INDEX = re.compile(r"\b(reset|apply|diff-index|diff-files|read-tree)\b|--abort|--skip")


class Watch:
    """A command could have made a change from its start until its last process has let go of its pipes.
    Under bubblewrap, a daemon that has closed them counts too.

    `copies` is a folder for the mirrors, and is empty if the mechanism cannot show one.
    """

    def __init__(self, workspace: Workspace, copies: str) -> None:
        self._home, self._environment, self._copies = workspace.home, workspace.environment, copies
        self._project, self._folder = workspace.options.project, workspace.options.folder
        self.live_shells: dict[Shell, Sandbox] = {}
        self._latest: Sandbox | None = None
        self._is_closed = False
        self.controls = Controls()
        self._history: History | None = None
        self._mirrors: dict[str, Mirror] = {}
        self._configs: dict[str, ConfigCopy] = {}
        self._submodules = Submodules(self._environment)
        self._lingering: dict[Sandbox, Shell] = {}  # Each keeps a shell that is gone among the live ones.
        self._baseline = Baseline(self._project, since=time.time_ns(), exposes=self._could_write)
        self._tracked_roots: list[str] = []
        self._placeholders: list[str] = []
        self._waits_for_git = 0
        self._notes = Notes(self._project, self._in_index)
        self._approved = 0
        self._timer: asyncio.TimerHandle | None = None
        self._survey()

    def follow(self, shell: Shell, sandbox: Sandbox) -> None:
        def release() -> None:
            lingers = sandbox not in self._lingering and sandbox.has_strays()
            try:
                self.check()
            finally:
                if lingers:
                    self._lingering[sandbox] = shell
                else:
                    del self.live_shells[shell]

        self.live_shells[shell] = self._latest = sandbox
        shell.when_gone.append(release)
        # A check came just before this command. One in the middle of a short command would judge a state half made.
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(CHECK_SECONDS, self._check_again)

    def check(self) -> None:
        if self._is_closed:  # The copies are gone, which would look like a command's deleting every hook.
            return
        ended = [sandbox for sandbox in self._lingering if not sandbox.has_strays()]
        self._sync_configs()
        if self._submodules.changed() or self._stamps.changed():
            self._survey()
        for mirror in self._mirrors.values() if self.live_shells else ():
            if changes := mirror.copy_out(self.controls.may_run):
                self._tell_of_copy(changes)
        for sandbox in ended:  # Only now, since its last process may have written something.
            del self.live_shells[self._lingering.pop(sandbox)]

    def prepare_for(self, command: str) -> None:
        self._notes.refuse_reverting(command)
        if self._history and self._mirrors and "git" in command and RELIES_ON_INDEX.search(command):
            self._history.refresh_index(self._copies)

    def take_notes(self) -> tuple[list[str], bool]:
        """Returns the news, and whether the command could do more outside the sandbox."""
        self._notes.compare_with_index()
        return self._notes.take()

    def held(self) -> str:
        return self._notes.held()

    @contextlib.contextmanager
    def approved_changes(self) -> Iterator[None]:
        self.check()
        self._approved += 1
        try:
            yield
            self.check()
        finally:
            self._approved -= 1

    def close(self) -> None:
        self._is_closed = True
        if self._timer:
            self._timer.cancel()
        for copy in self._configs.values():
            copy.close()
        for path in self._placeholders:
            placeholders.remove(path)
        if self._history and self._tracked_roots:
            # After a failure the record still names the tips, and the next session goes by them.
            with contextlib.suppress(TeatroError), edit_record(self._home, self._project) as record:
                self._history.end(record, self._tracked_roots)
        if self._mirrors or self._configs:
            import shutil

            shutil.rmtree(self._copies, ignore_errors=True)

    def _check_again(self) -> None:
        """The mirrors wait for the command's end, since git may be in the middle of a checkout."""
        self._timer = None
        if self.live_shells:
            self._timer = asyncio.get_running_loop().call_later(CHECK_SECONDS, self._check_again)
            for sandbox in set(self.live_shells.values()):
                sandbox.hide_again()
            if not all(sandbox.has_strays() for sandbox in self._lingering):
                self.check()
            elif (self._submodules.changed() or self._stamps.changed()) and not self._is_checking_out():
                self._survey()

    def _is_checking_out(self) -> bool:
        """Until git has written the index, a hook that it removed looks deleted. A command can fake the lock."""
        is_locked = any(os.path.exists(folder + "/index.lock") for folder in self.controls.git_folders)
        self._waits_for_git = self._waits_for_git + 1 if is_locked else 0
        return 0 < self._waits_for_git <= MAX_WAITS_FOR_GIT

    def _survey(self) -> None:
        with edit_record(self._home, self._project) as record:  # its lock keeps `teatro trust` from writing meanwhile
            self._baseline.take_accepted(record)
            trees, is_news = self._hold(record)
            self._notes.follow_record(record, is_news)
            folders = self._checked_out_folders(trees)
            doubted = self._report(trees)
            roots = self._tracked_roots = self._roots_of_programs(trees)
            is_first = self._history is None
            if is_first and (folders or roots):  # only now, or the commit that brought a folder would vouch for it
                with contextlib.suppress(TeatroError):  # without git, nothing is checked out there
                    self._history = History(self._project, self._environment)
            for root, tree in trees.items():
                if self._history and self._history.covers(root):
                    is_gits = self.controls.paths[root] != "settings"  # then all that is left of it is the user's
                    earlier = {} if is_first or is_gits else self._baseline.of(root)
                    new = {path: file for path, file in tree.files.items() if file != earlier.get(path)}
                    self._history.remember({path: file for path, file in new.items() if path not in doubted})
            if self._history and is_first and roots:
                self._history.begin(record, roots)
        self._baseline.update({root: tree.files for root, tree in trees.items()})
        stamps = {path: stamp for tree in trees.values() for path, stamp in tree.stamps.items()}
        watched = {*self.controls.paths, *self.controls.signposts, record_file(self._home, self._project)}
        self._stamps = Stamps(
            watched - {self._home.path}, earlier={path: stamps[path] for path in stamps if not path.endswith(".sample")}
        )
        for sandbox in self.live_shells.values():
            sandbox.forget_lost_mounts()
        if self._history:
            for folder in folders:
                self._mirror(folder, trees[folder], self._history.origins)
        if self._copies:
            self._copy_gits_own(trees)
        self._notes.compare_with_index()

    def _copy_gits_own(self, trees: dict[str, Tree]) -> None:
        for root, tree in trees.items():
            parent, name = os.path.split(root)
            if root in self.controls.loose or os.path.realpath(root) != root:
                continue
            if name == "hooks" and parent in self.controls.git_folders and _is_folder(root):
                self._mirror(root, tree, untracked_origins)
            elif name in NAMES and os.path.isfile(root) and os.path.isfile(parent + "/HEAD"):
                if root not in self._configs:
                    is_writable = partial(may_write, config=root, exposes=self._could_write)
                    self._configs[root] = ConfigCopy(root, f"{self._copies}/.git/{len(self._configs)}", is_writable)
                self.controls.copies[root] = self._configs[root].folder
        self._sync_configs()

    def _sync_configs(self) -> None:
        for path, copy in self._configs.items():
            applied, held = copy.sync(partial(self._baseline.may_run, path))
            if any(entry.section == "remote" and entry.key in ("url", "pushurl") for entry in applied):
                self._notes.add(NEW_ADDRESS, [path])
            if held:
                self._keep_for_trust([held])

    def _hold(self, record: Record) -> tuple[dict[str, Tree], bool]:
        """Returns the control files as they are left, and whether any change was held.

        The search lists each file before those that it leads to. It starts again after a hold, so that a planted
        setting cannot steer it to innocent files.
        """
        trees: dict[str, Tree] = {}
        is_news, is_settled = False, False
        while not is_settled:
            is_settled = True
            self.controls = find_controls(
                self._project, self._folder, user_home(self._environment), self._submodules.of
            )
            for root, kind in self.controls.paths.items():
                # A `.git` that is no pointer any longer is not read: `git init` has made it a folder.
                if root in trees or root == self._home.path or (kind == "pointer" and _is_folder(root)):
                    continue
                if not self._is_exposed(root):
                    trees[root] = read_tree(root)
                    continue
                trees[root], plans = self._baseline.plan(root, self.controls, self._history)
                if plans:
                    self._take_out(plans, record)
                    is_news |= not all(is_bytecode(change.path) for change, _ in plans)
                    is_settled = False
                    break
        if self._copies:
            for path in cover_missing(self._project, self.controls):
                trees[path] = Tree({}, {path: None}, complete=True)  # the next check reads it
                if self.controls.paths[path] == "config":
                    self._placeholders.append(path)
                    placeholders.exclude(path)
        return {root: trees[root] for root in self.controls.paths if root in trees}, is_news

    def _take_out(self, plans: list[Plan], record: Record) -> None:
        for change, _ in plans:
            if not is_bytecode(change.path):
                record.hold(change)
        try:
            save_record(self._home, self._project, record)  # first, so that a crash loses nothing
        except TeatroError:
            self._notes.add(NOT_HELD, [change.path for change, _ in plans])
            raise
        for change, replacement in plans:
            try:
                take_out(change, replacement)
            except OSError:
                record.waiting = [each for each in record.waiting if each != change]
                self._notes.add(NOT_HELD, [change.path])
        save_record(self._home, self._project, record)

    def _tell_of_copy(self, changes: dict[str, Change]) -> None:
        origins = {path: change.origin for path, change in changes.items() if not is_bytecode(path)}
        refused = {path: changes[path] for path in _having(origins, "unknown")}
        # What git has recorded is held too, or nothing would bring the project's file up to date.
        staged = self._in_index({path: change.file for path, change in refused.items()})
        held = {
            path: Held(path, file=file, replaces=stands.content if stands else None)
            for path, (_, file, stands) in refused.items()
            if (self.controls.may_run(path) or path in staged) and not (file and file.is_cut)
        }
        self._notes.has_blocked |= bool(refused)
        if held:
            self._keep_for_trust(held.values())
        self._notes.add(REFUSED, [path for path in refused if path not in held])
        self._notes.add(FETCHED, _having(origins, "fetched"))
        if self._history and any(origin != "unknown" for origin in origins.values()):
            self._history.refresh_index(self._project)

    def _keep_for_trust(self, changes: Iterable[Held]) -> None:
        with edit_record(self._home, self._project) as record:
            for change in changes:
                record.hold(change)
            self._notes.follow_record(record, is_news=True)

    def _in_index(self, files: Mapping[str, File | None]) -> list[str]:
        tracked = {path: file for path, file in files.items() if file and is_tracked_place(path, self._project)}
        return self._history.in_index(tracked) if self._history else []

    def _roots_of_programs(self, trees: dict[str, Tree]) -> list[str]:
        """Returns the control files and folders in the work tree that hold something to run."""
        roots = [root for root, kind in self.controls.paths.items() if kind in ("hooks", "config")]
        settings = (root for root in trees if self.controls.paths[root] == "settings")
        roots += [root for root in settings if any(map(self.controls.may_run, trees[root].files))]
        return [root for root in roots if is_tracked_place(root, self._project)]

    def _checked_out_folders(self, trees: dict[str, Tree]) -> list[str]:
        """Returns the outermost control folders in the work tree."""
        roots = [root for root in trees if self.controls.paths[root] in ("settings", "hooks")]
        inside = [root for root in roots if is_tracked_place(root, self._project)]
        folders = [root for root in inside if _is_folder(root) and os.path.realpath(root) == root]
        return [root for root in folders if not any(root.startswith(other + "/") for other in folders)]

    def _mirror(self, folder: str, tree: Tree, origins: Origins) -> None:
        if not self._copies or not tree.complete:
            return
        if folder not in self._mirrors:
            if any(is_within(folder, other) or is_within(other, folder) for other in self._mirrors):
                return  # their copies would overlap, so this one stays read-only
            copy = os.path.join(self._copies, folder.removeprefix(self._project + "/").lstrip("/"))
            self._mirrors[folder] = Mirror(folder, copy, origins)
        self._mirrors[folder].copy_in(tree.files)
        self.controls.copies[folder] = self._mirrors[folder].copy

    def _report(self, trees: dict[str, Tree]) -> set[str]:
        """Tells of files in `.teatro/` that apply without trust. Returns those that a command may have written."""
        doubted: set[str] = set()
        for root, tree in trees.items():
            if self.controls.paths[root] != "settings" or not self._is_exposed(root):
                continue
            before, now = self._baseline.of(root), tree.files
            changes = {path: now.get(path) for path in sorted({*before, *now}) if now.get(path) != before.get(path)}
            origins: dict[str, Origin] = dict.fromkeys(changes, "unknown")
            if changes and self._history and self._history.covers(root):
                origins = self._history.origins(root, before, changes)
            unknown = _having(origins, "unknown")
            self._notes.add(FETCHED, _having(origins, "fetched"))
            self._notes.add(CHANGED, [path for path in unknown if applies_without_trust(path.removeprefix(root + "/"))])
            doubted.update(unknown)
        return doubted

    def _is_exposed(self, path: str) -> bool:
        return not self._approved and any(sandbox.exposes(path) for sandbox in self.live_shells.values())

    def _could_write(self, path: str) -> bool:
        """A config is carried over late if the user's git has the lock, so the latest sandbox counts too."""
        return any(sandbox and sandbox.exposes(path) for sandbox in (self._latest, *self.live_shells.values()))


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def _having(origins: dict[str, Origin], wanted: Origin) -> list[str]:
    return [path for path, origin in origins.items() if origin == wanted]
