"""Follows a project's control files while commands run.

Where a mechanism cannot refuse a write, nobody knows who made it. What would make git run a program is then held: it
leaves the project, the user is told, and `teatro trust` brings it back. All else stays.
"""

import asyncio
import contextlib
import os
import re
import time
from collections.abc import Iterable, Iterator

from teatro_actors.executor.sandbox.confinement import Enclosure
from teatro_actors.executor.sandbox.controls import Controls, find_controls
from teatro_actors.executor.sandbox.history import History, Origin, is_tracked_place
from teatro_actors.executor.sandbox.holding import Baseline, Plan, cover_missing, take_out
from teatro_actors.executor.sandbox.layout import user_home
from teatro_actors.executor.sandbox.mirror import Change, Mirror
from teatro_actors.executor.sandbox.stamps import Stamps
from teatro_actors.executor.sandbox.trees import Tree, read_tree
from teatro_actors.executor.shell.process import Shell
from teatro_actors.executor.workspace import Workspace
from teatro_core.errors import TeatroError
from teatro_core.git.held import Held, Record, edit_record, printable, record_file, save_record
from teatro_core.project import is_within
from teatro_core.settings.trust import CONFIG, GUARDED_FILES

CHECK_SECONDS = 0.5
MAX_WAITS_FOR_GIT = 3
MAX_NOTES = 5
MAX_NAMED = 8
COVERED_BY_TRUST = (CONFIG, *GUARDED_FILES, "schedules", ".gitignore")
# These take a file for changed if the index has another inode for it. Git's other commands compare the content.
RELIES_ON_INDEX = re.compile(r"\b(reset|apply|diff-index|diff-files|read-tree)\b|--abort|--skip")

REFUSED = "A command changed hooks or Teatro's files, which the sandbox allows only git to do. Not applied: {}."
FETCHED = "Git brought new versions of these files of Teatro's from a remote: {}."
CHANGED = "These files of Teatro's changed while a command could write them. If it was not you, check them: {}."
HELD = (
    "These changes to git's hooks or config came while a command could write them, so they are held and have no "
    "effect: {}. `teatro trust` shows them and puts them into effect, and `teatro trust --discard` drops them."
)
NOT_HELD = "These hooks or git settings changed and could not be held. Check them before you use git here: {}."


class Watch:
    """A command could have made a change from its start until its last process has let go of its pipes.

    `copies` is a folder for the mirrors, and is empty if the mechanism cannot show one.
    """

    def __init__(self, workspace: Workspace, copies: str) -> None:
        self._home, self._environment, self._copies = workspace.home, workspace.environment, copies
        self._project, self._folder = workspace.options.project, workspace.options.folder
        self.suspects: dict[Shell, Enclosure] = {}
        self.controls = Controls()
        self._history: History | None = None
        self._mirrors: dict[str, Mirror] = {}
        self._baseline = Baseline(self._project, since=time.time_ns())
        self._waiting: list[str] = []
        self._placeholders: list[str] = []
        self._waits_for_git = 0
        self._notes: list[str] = []
        self._approved = 0
        self._timer: asyncio.TimerHandle | None = None
        self._survey()

    def follow(self, shell: Shell, enclosure: Enclosure) -> None:
        def release() -> None:
            try:
                self.check()
            finally:
                del self.suspects[shell]

        self.suspects[shell] = enclosure
        shell.when_gone.append(release)
        # A check came just before this command. One in the middle of a short command would judge a state half made.
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(CHECK_SECONDS, self._check_again)

    def check(self) -> None:
        if self._stamps.changed():
            self._survey()
        if not self.suspects:
            return
        for mirror in self._mirrors.values():
            if changes := mirror.copy_out(self._is_gits):
                self._tell_of_copy(changes)

    def prepare_for(self, command: str) -> None:
        if self._history and self._mirrors and "git" in command and RELIES_ON_INDEX.search(command):
            self._history.refresh_index(self._copies)

    def take_notes(self) -> list[str]:
        notes, self._notes = self._notes, []
        return notes

    def held(self) -> str:
        """Words for the user while a change waits for them, and else nothing."""
        return HELD.format(_listed(self._waiting)) if self._waiting else ""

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
        for path in self._placeholders:
            with contextlib.suppress(OSError):
                if os.path.realpath(path) == path and not os.path.getsize(path):
                    os.unlink(path)
        if self._history and (roots := self._tracked_roots()):
            # After a failure the record still names the tips, and the next session goes by them.
            with contextlib.suppress(TeatroError), edit_record(self._home, self._project) as record:
                self._history.end(record, roots)
        if self._mirrors:
            import shutil

            shutil.rmtree(self._copies, ignore_errors=True)

    def _check_again(self) -> None:
        """The mirrors wait for the command's end, since git may be in the middle of a checkout."""
        self._timer = None
        if self.suspects:
            self._timer = asyncio.get_running_loop().call_later(CHECK_SECONDS, self._check_again)
            if self._stamps.changed() and not self._is_checking_out():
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
            self._tell(record, is_news)
            folders = self._checked_out_folders(trees)
            doubted = self._report(trees)
            roots = self._tracked_roots()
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
        for enclosure in self.suspects.values():
            enclosure.forget_lost_mounts()
        if self._history:
            for folder in folders:
                self._mirror(folder, trees[folder], self._history)

    def _hold(self, record: Record) -> tuple[dict[str, Tree], bool]:
        """Returns the control files as they are left, and whether any change was held.

        The search lists each file before those that it leads to. It starts again after a hold, so that a planted
        setting cannot steer it to innocent files.
        """
        trees: dict[str, Tree] = {}
        is_news, is_settled = False, False
        while not is_settled:
            is_settled = True
            self.controls = find_controls(self._project, self._folder, user_home(self._environment))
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
                    is_news, is_settled = True, False
                    break
        if self._copies:
            for path in cover_missing(self._project, self.controls):
                trees[path] = Tree({}, {path: None}, complete=True)  # the next check reads it
                if self.controls.paths[path] == "config":
                    self._placeholders.append(path)
        return {root: trees[root] for root in self.controls.paths if root in trees}, is_news

    def _take_out(self, plans: list[Plan], record: Record) -> None:
        for change, _ in plans:
            record.hold(change)
        try:
            save_record(self._home, self._project, record)  # first, so that a crash loses nothing
        except TeatroError:
            self._note(NOT_HELD, [change.path for change, _ in plans])
            raise
        for change, replacement in plans:
            try:
                take_out(change, replacement)
            except OSError:
                record.waiting.remove(change)
                self._note(NOT_HELD, [change.path])
        save_record(self._home, self._project, record)

    def _tell_of_copy(self, changes: dict[str, Change]) -> None:
        origins = {path: change.origin for path, change in changes.items()}
        held = {
            path: Held(path, file=file, replaces=stands.content if stands else None)
            for path, (origin, file, stands) in changes.items()
            if origin == "unknown" and self._is_gits(path) and not (file and file.is_cut)
        }
        if held:
            with edit_record(self._home, self._project) as record:
                for change in held.values():
                    record.hold(change)
                self._tell(record, is_news=True)
        self._note(REFUSED, [path for path in _having(origins, "unknown") if path not in held])
        self._note(FETCHED, _having(origins, "fetched"))
        if self._history and any(origin != "unknown" for origin in origins.values()):
            self._history.refresh_index(self._project)

    def _tell(self, record: Record, is_news: bool) -> None:
        self._waiting = [change.name(self._project) for change in reversed(record.waiting)]
        if is_news and self._waiting:
            self._add_note(self.held())

    def _is_gits(self, path: str) -> bool:
        return any(kind != "settings" and is_within(path, root) for root, kind in self.controls.paths.items())

    def _tracked_roots(self) -> list[str]:
        roots = (root for root, kind in self.controls.paths.items() if kind in ("hooks", "config"))
        return [root for root in roots if is_tracked_place(root, self._project)]

    def _checked_out_folders(self, trees: dict[str, Tree]) -> list[str]:
        """The outermost control folders in the work tree."""
        roots = [root for root in trees if self.controls.paths[root] in ("settings", "hooks")]
        inside = [root for root in roots if is_tracked_place(root, self._project)]
        folders = [root for root in inside if _is_folder(root) and os.path.realpath(root) == root]
        return [root for root in folders if not any(root.startswith(other + "/") for other in folders)]

    def _mirror(self, folder: str, tree: Tree, history: History) -> None:
        if not self._copies or not tree.complete:
            return
        if folder not in self._mirrors:
            if any(is_within(folder, other) or is_within(other, folder) for other in self._mirrors):
                return  # their copies would overlap, so this one stays read-only
            self._mirrors[folder] = Mirror(folder, self._copies + folder.removeprefix(self._project), history)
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
            self._note(FETCHED, _having(origins, "fetched"))
            self._note(CHANGED, [path for path in unknown if _applies_without_trust(path.removeprefix(root + "/"))])
            doubted.update(unknown)
        return doubted

    def _is_exposed(self, path: str) -> bool:
        return not self._approved and any(enclosure.exposes(path) for enclosure in self.suspects.values())

    def _note(self, wording: str, paths: list[str]) -> None:
        if paths:
            self._add_note(wording.format(_listed(printable(path.removeprefix(self._project + "/")) for path in paths)))

    def _add_note(self, note: str) -> None:
        self._notes = [*self._notes, note][-MAX_NOTES:]


def _applies_without_trust(name: str) -> bool:
    top = name.partition("/")[0]
    return top not in COVERED_BY_TRUST and not top.endswith(".tmp")


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def _having(origins: dict[str, Origin], wanted: Origin) -> list[str]:
    return [path for path, origin in origins.items() if origin == wanted]


def _listed(names: Iterable[str]) -> str:
    unique = list(dict.fromkeys(names))
    more = f" and {len(unique) - MAX_NAMED} more" if len(unique) > MAX_NAMED else ""
    return ", ".join(unique[:MAX_NAMED]) + more
