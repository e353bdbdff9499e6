"""Follows a project's control files while commands run.

Nothing that the user could have written is taken back. Where a mechanism cannot refuse a write, nobody knows who made
it: a new hook stays, the user is told, and no command leaves the sandbox until they have accepted or removed it.
"""

import asyncio
import contextlib
import os
import re
from collections.abc import Iterable, Iterator

from teatro_actors.executor.sandbox.confinement import Enclosure
from teatro_actors.executor.sandbox.controls import Controls, find_controls
from teatro_actors.executor.sandbox.history import History, Origin
from teatro_actors.executor.sandbox.layout import user_home
from teatro_actors.executor.sandbox.mirror import Mirror
from teatro_actors.executor.sandbox.programs import find_programs, shown
from teatro_actors.executor.sandbox.stamps import Stamps
from teatro_actors.executor.sandbox.trees import File, Tree, read_tree
from teatro_actors.executor.shell.process import Shell
from teatro_actors.executor.workspace import Workspace
from teatro_core.errors import TeatroError
from teatro_core.git.unreviewed import read_unreviewed, save_unreviewed, unreviewed_file
from teatro_core.project import is_within
from teatro_core.settings.trust import CONFIG, GUARDED_FILES

CHECK_SECONDS = 0.5
MAX_NOTES = 5
MAX_NAMED = 8
COVERED_BY_TRUST = (CONFIG, *GUARDED_FILES, "schedules", ".gitignore")
# These take a file for changed if the index has another inode for it. Git's other commands compare the content.
RELIES_ON_INDEX = re.compile(r"\b(reset|apply|diff-index|diff-files|read-tree)\b|--abort|--skip")

REFUSED = "A command changed hooks or Teatro's files, which the sandbox allows only git to do. Not applied: {}."
FETCHED = "Git brought new versions of these hooks or Teatro's files from a remote: {}."
CHANGED = "These hooks or Teatro's files changed while a command could write them. If it was not you, check them: {}."
REDIRECTED = "A command pointed git at other hooks and config. Removed: {}."
UNREVIEWED = (
    "Git would run these outside the sandbox, and they changed while a command could write them: {}. Check them "
    "before you use git here. No command leaves the sandbox until you remove them or accept them with `teatro trust`."
)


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
        self._files: dict[str, File] = {}
        self._known_programs: set[str] = set()
        self._unreviewed: dict[str, str] = {}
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
            origins = mirror.copy_out()
            self._note(REFUSED, _having(origins, "unknown"))
            self._note(FETCHED, _having(origins, "fetched"))
            if self._history and any(origin != "unknown" for origin in origins.values()):
                self._history.refresh_index(self._project)

    def prepare_for(self, command: str) -> None:
        if self._history and self._mirrors and "git" in command and RELIES_ON_INDEX.search(command):
            self._history.refresh_index(self._copies)

    def take_notes(self) -> list[str]:
        notes, self._notes = self._notes, []
        return notes

    def unreviewed(self) -> str:
        """Words for the user while a hook waits for them, and else nothing."""
        return UNREVIEWED.format(_listed(self._unreviewed.values())) if self._unreviewed else ""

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
        if self._mirrors:
            import shutil

            shutil.rmtree(self._copies, ignore_errors=True)

    def _check_again(self) -> None:
        """The mirrors wait for the command's end, since git may be in the middle of a checkout."""
        self._timer = None
        if self.suspects:
            self._timer = asyncio.get_running_loop().call_later(CHECK_SECONDS, self._check_again)
            if self._stamps.changed():
                self._survey()

    def _survey(self) -> None:
        self._remove_redirections()
        controls = self.controls = find_controls(self._project, self._folder, user_home(self._environment))
        if self._copies:
            _create_hooks_folders(self._project, controls)
        # A `.git` that is no pointer any longer is not read: `git init` has made it a folder.
        roots = [root for root, kind in controls.paths.items() if kind != "pointer" or not _is_folder(root)]
        trees = {root: read_tree(root) for root in roots if root != self._home.path}
        stamps = {path: stamp for tree in trees.values() for path, stamp in tree.stamps.items()}
        watched = {*controls.paths, *controls.signposts, unreviewed_file(self._home, self._project)} - {self._home.path}
        self._stamps = Stamps(watched, earlier={path: stamps[path] for path in stamps if not path.endswith(".sample")})
        folders = self._checked_out_folders(trees)
        doubted = self._report(trees, folders)
        if folders and self._history is None:  # only now, or the commit that brought a folder would vouch for it
            with contextlib.suppress(TeatroError):  # without git, nothing is checked out there
                self._history = History(self._project, self._environment)
        for enclosure in self.suspects.values():
            enclosure.forget_lost_mounts()
        earlier = self._files
        self._files = {path: file for tree in trees.values() for path, file in tree.files.items()}
        if self._history:
            for folder in folders:
                new = {path: file for path, file in trees[folder].files.items() if file != earlier.get(path)}
                self._history.remember({path: file for path, file in new.items() if path not in doubted})
                self._mirror(folder, trees[folder], self._history)

    def _checked_out_folders(self, trees: dict[str, Tree]) -> list[str]:
        """The outermost control folders in the work tree."""
        roots = [root for root in trees if self.controls.paths[root] in ("settings", "hooks")]
        inside = [root for root in roots if is_within(root, self._project) and "/.git/" not in root]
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

    def _remove_redirections(self) -> None:
        """Git writes a `commondir` only for a linked worktree. It cannot be made read-only while it is missing."""
        for path in self.controls.paths:
            repository, name = os.path.split(path)
            if name != "commondir" or path in self._files or os.path.dirname(repository).endswith("/worktrees"):
                continue
            if self._is_exposed(path) and os.path.realpath(repository) == repository:
                with contextlib.suppress(OSError):
                    os.unlink(path)
                    self._note(REDIRECTED, [path])

    def _report(self, trees: dict[str, Tree], folders: list[str]) -> set[str]:
        """Returns the files whose present content a command may have written."""
        origins: dict[str, Origin] = {}
        for root, tree in trees.items():
            if self._is_exposed(root):
                origins |= self._origins(root, tree, self._history if root in folders else None)
        programs = find_programs(self._project, self.controls, trees)
        added = {
            digest: program.name
            for digest, program in programs.items()
            if digest not in self._known_programs and origins.get(program.path) == "unknown"
        }
        waiting = read_unreviewed(self._home, self._project)
        save_unreviewed(self._home, self._project, added, without=waiting.keys() - programs.keys())
        self._unreviewed = {digest: name for digest, name in (waiting | added).items() if digest in programs}
        self._known_programs |= programs.keys() - self._unreviewed.keys()
        if added:
            self._add_note(self.unreviewed())
        self._note(FETCHED, _having(origins, "fetched"))
        self._note(CHANGED, [path for path in _having(origins, "unknown") if self._is_worth_a_note(path, trees)])
        return {*_having(origins, "unknown"), *(programs[digest].path for digest in self._unreviewed)}

    def _origins(self, root: str, tree: Tree, history: History | None) -> dict[str, Origin]:
        paths = {*tree.files, *(path for path in self._files if is_within(path, root))}
        changes = {
            path: tree.files.get(path) for path in sorted(paths) if tree.files.get(path) != self._files.get(path)
        }
        if changes and history:
            return history.origins(root, self._files, changes)
        return dict.fromkeys(changes, "unknown")

    def _is_worth_a_note(self, path: str, trees: dict[str, Tree]) -> bool:
        """That is a hook that is gone, or a file in `.teatro/` that applies without trust, such as a skill."""
        for root in trees:
            kind = self.controls.paths[root]
            if kind == "hooks" and is_within(path, root):
                return path not in trees[root].files and not path.endswith(".sample")
            if kind == "settings" and is_within(path, root):
                name = path.removeprefix(root + "/").partition("/")[0]
                return name not in COVERED_BY_TRUST and not name.endswith(".tmp")
        return False

    def _is_exposed(self, path: str) -> bool:
        return not self._approved and any(enclosure.exposes(path) for enclosure in self.suspects.values())

    def _note(self, wording: str, paths: list[str]) -> None:
        if paths:
            self._add_note(wording.format(_listed(shown(path, self._project) for path in paths)))

    def _add_note(self, note: str) -> None:
        self._notes = [*self._notes, note][-MAX_NOTES:]


def _create_hooks_folders(project: str, controls: Controls) -> None:
    """Only what exists can be mounted on. An empty folder means nothing to git."""
    for path, kind in controls.paths.items():
        is_ours = any(is_within(path, folder) for folder in (project, *controls.git_folders))
        is_no_repository = path.endswith("/.git/hooks") and not os.path.exists(os.path.dirname(path) + "/HEAD")
        if kind == "hooks" and is_ours and not is_no_repository and os.path.realpath(path) == path:
            with contextlib.suppress(OSError):
                os.mkdir(path)


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def _having(origins: dict[str, Origin], wanted: Origin) -> list[str]:
    return [path for path, origin in origins.items() if origin == wanted]


def _listed(names: Iterable[str]) -> str:
    unique = list(dict.fromkeys(names))
    more = f" and {len(unique) - MAX_NAMED} more" if len(unique) > MAX_NAMED else ""
    return ", ".join(unique[:MAX_NAMED]) + more
