"""Starts shells, either in a sandbox as it was laid out at one moment or in none."""

import os
from functools import partial

from teatro_actors.executor.process import processes, script
from teatro_actors.executor.process.shell import Shell, start_child
from teatro_actors.executor.sandbox.bubblewrap import BwrapSandbox
from teatro_actors.executor.sandbox.controls import Controls
from teatro_actors.executor.sandbox.layout import Layout, access_to, plan, user_home
from teatro_actors.executor.sandbox.stamps import Stamps
from teatro_actors.executor.spool import Spool
from teatro_actors.executor.tool import ToolError
from teatro_actors.executor.workspace import Workspace
from teatro_core.runtime.system import spawn
from teatro_core.util.project import is_within
from teatro_lib.policy.paths import MIXED_STORES
from teatro_lib.sandbox_support import Mechanism


def _git_editor(setting: str, otherwise: str) -> bytes:
    """Git ranks its variables above `git -c`, so this editor passes the file on to one that the command has set."""
    return (
        f"sh -c 'editor=$(git config --show-scope {setting} 2>/dev/null); "
        f"case $editor in command*) editor=${{editor#command?}};; *) editor={otherwise};; esac; "
        'eval "$editor \\"\\$@\\""\' sh'
    ).encode()


# Nobody is there to page, edit or type a password.
INERT = {
    **dict.fromkeys((b"PAGER", b"GIT_PAGER", b"MANPAGER", b"GH_PAGER", b"SYSTEMD_PAGER"), b"cat"),
    b"EDITOR": b"true",
    b"GIT_EDITOR": _git_editor("core.editor", otherwise="${VISUAL:-${EDITOR:-true}}"),
    b"GIT_SEQUENCE_EDITOR": _git_editor("sequence.editor", otherwise="$(git var GIT_EDITOR)"),
    b"AWS_PAGER": b"",
    b"GIT_TERMINAL_PROMPT": b"0",
    b"TERM": b"dumb",
}


class Sandbox:
    """This one confines nothing: its shells are plain children of the executor. Each subclass adds a mechanism."""

    keeps_its_processes = False

    def __init__(self, workspace: Workspace) -> None:
        self.environment = workspace.environment | INERT
        self.environment.pop(b"VISUAL", None)  # It would outrank an EDITOR that a command sets.
        self.bash = find_bash(workspace)
        self.command_line = [self.bash, "--norc", "-c", script.STARTUP, "bash"]

    def start(self, marker: str, output: Spool, takes_input: bool) -> Shell:
        return start_child(partial(self._spawn, marker), marker, output, takes_input)

    def is_current(self, workspace: Workspace, controls: Controls) -> bool:
        return True

    def exposes(self, path: str) -> bool:
        """Returns whether a confined command could change this control file."""
        return False

    def forget_lost_mounts(self) -> None:
        """Stops counting on the protection of control files that have been replaced from outside."""

    def kill_group(self, shell: Shell) -> None:
        """Kills the processes that only the sandbox can trace to a shell."""

    def retire(self) -> bool:
        """No more shells will start here. Returns whether it must still be closed."""
        self.close()
        return False

    def close(self) -> None:
        pass

    def _spawn(self, marker: str, descriptors: dict[int, int]) -> int:
        environment = self.environment | {processes.MARKER.encode(): marker.encode()}
        return spawn(self.command_line, environment, descriptors)


class _Confined(Sandbox):
    def __init__(self, workspace: Workspace, controls: Controls) -> None:
        super().__init__(workspace)
        self._basis = _basis(workspace, controls)
        self.layout: Layout = plan(workspace.home, workspace.options, workspace.environment, controls)
        mixed_stores = [os.path.join(user_home(workspace.environment), name) for name in MIXED_STORES]
        self._stamps = Stamps([*self.layout.all_rules(), *mixed_stores], folder_times=False)
        self._protected = {path for path in self.layout.within if os.path.exists(path) and not os.path.islink(path)}

    def is_current(self, workspace: Workspace, controls: Controls) -> bool:
        """A mount does not follow a file that is replaced from outside, nor cover one that appears later."""
        return self._basis == _basis(workspace, controls) and not self._stamps.changed()

    def exposes(self, path: str) -> bool:
        is_protected = any(is_within(path, protected) for protected in self._protected)
        return not is_protected and access_to(path, self.layout.rules) == "write"


class _Bubblewrapped(_Confined):
    keeps_its_processes = True

    def __init__(self, workspace: Workspace, controls: Controls, marker: str) -> None:
        super().__init__(workspace, controls)
        environment = self.environment | {processes.MARKER.encode(): marker.encode()}
        folder = workspace.home.file("run", "pipes", marker)
        self.layout.copies = {path: copy for path, copy in controls.copies.items() if path in self.layout.within}
        self.layout.stand_ins, store = {}, folder + "/stand-ins"
        for root, repository in controls.repositories.items():
            if hidden := [path for path in workspace.options.sandbox.hidden if is_within(path, root)]:
                from teatro_actors.executor.sandbox.stand_ins import make_stand_ins

                self.layout.stand_ins |= make_stand_ins(hidden, root, repository, workspace.environment, store)
        self._originals = Stamps(self.layout.stand_ins)
        self._mounted = {path: _inode(path) for path in self._protected}
        self._bwrap = BwrapSandbox(self.layout, self.bash, environment, folder)

    def start(self, marker: str, output: Spool, takes_input: bool) -> Shell:
        return self._bwrap.start(marker, output, takes_input)

    def is_current(self, workspace: Workspace, controls: Controls) -> bool:
        return self._bwrap.alive and not self._originals.changed() and super().is_current(workspace, controls)

    def forget_lost_mounts(self) -> None:
        self._protected = {path for path in self._protected if _inode(path) == self._mounted[path]}

    def kill_group(self, shell: Shell) -> None:
        self._bwrap.kill_group(shell)

    def retire(self) -> bool:
        self._bwrap.end_if_idle()
        return self._bwrap.alive

    def close(self) -> None:
        self._bwrap.close()


class _Landlocked(_Confined):
    def __init__(self, workspace: Workspace, controls: Controls) -> None:
        from teatro_actors.executor.sandbox.landlock import Ruleset, SignalScope

        super().__init__(workspace, controls)
        self._protected = set()
        self._task = workspace.task
        self._scope = workspace.state(SignalScope)
        self._ruleset: Ruleset | None = Ruleset(self.layout)
        self._neighbours = Stamps(self._ruleset.listed)
        self._ruleset.adjust_temporary_folder(self.environment)

    def is_current(self, workspace: Workspace, controls: Controls) -> bool:
        return (
            self._task == workspace.task and not self._neighbours.changed() and super().is_current(workspace, controls)
        )

    def close(self) -> None:
        if self._ruleset:
            self._ruleset.close()
            self._ruleset = None

    def _spawn(self, marker: str, descriptors: dict[int, int]) -> int:
        if self._ruleset is None:
            raise ToolError("The session was closed, so nothing ran.")
        return self._scope.spawn(self._ruleset, partial(super()._spawn, marker, descriptors))


class _Seatbelted(_Confined):
    def __init__(self, workspace: Workspace, controls: Controls) -> None:
        from teatro_actors.executor.sandbox.seatbelt import command_prefix

        super().__init__(workspace, controls)
        self.command_line = command_prefix(self.layout) + self.command_line


def confine(mechanism: Mechanism, workspace: Workspace, controls: Controls, marker: str) -> Sandbox:
    if mechanism == "bubblewrap":
        return _Bubblewrapped(workspace, controls, marker)
    return (_Landlocked if mechanism == "landlock" else _Seatbelted)(workspace, controls)


def _basis(workspace: Workspace, controls: Controls) -> tuple[object, ...]:
    options = workspace.options
    paths = (controls.paths.keys() - controls.loose, controls.git_folders, dict(controls.copies))
    return options.roots, options.sandbox, options.policy.writable, workspace.environment, paths


def _inode(path: str) -> int | None:
    try:
        return os.lstat(path).st_ino
    except OSError:
        return None


def find_bash(workspace: Workspace) -> str:
    for folder in [*os.fsdecode(workspace.environment.get(b"PATH", b"")).split(":"), "/bin", "/usr/bin"]:
        if os.path.isabs(folder) and os.access(path := os.path.join(folder, "bash"), os.X_OK):
            return path
    raise ToolError("bash was not found on PATH. Ask the user to install it.")
