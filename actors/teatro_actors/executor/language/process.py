"""A server's process. It starts unasked, so its sandbox is tighter than a command's."""

import asyncio
import os
import signal
from collections.abc import Sequence

from msgspec.structs import replace

from teatro_actors.executor.language.catalogue import is_confined
from teatro_actors.executor.process import processes
from teatro_actors.executor.process.shell import Feed
from teatro_actors.executor.scratch import Scratch
from teatro_actors.executor.workspace import Workspace
from teatro_core.runtime.system import spawn
from teatro_core.util.project import folders_outside
from teatro_lib.processes import signal_group

# What locates toolchains and libraries. The rest of a user's environment may hold keys.
_PASSED_ON = (
    *(b"HOME", b"LANG", b"TMPDIR", b"XDG_CONFIG_HOME", b"XDG_DATA_HOME", b"VIRTUAL_ENV", b"PYTHONPATH"),
    *(b"PYENV_ROOT", b"PYENV_VERSION", b"VOLTA_HOME", b"ASDF_DATA_DIR", b"CARGO_HOME", b"RUSTUP_HOME"),
    *(b"GOPATH", b"GOROOT", b"GOFLAGS", b"GOMODCACHE"),
)
_SCRATCH_VARIABLES = (b"TMPDIR", b"GOCACHE", b"GOPLSCACHE", b"CARGO_TARGET_DIR")


class Process:
    """If the executor is killed, the server sees its input end, and its successor ends what is left."""

    def __init__(self, command: Sequence[str], workspace: Workspace) -> None:
        sandbox = workspace.options.sandbox
        if is_confined(workspace):
            sandbox = replace(sandbox, mode="read-only", network=False)
        options = replace(workspace.options, sandbox=sandbox)
        arguments, variables = replace(workspace, options=options, unconfined=False).helper_command(command)
        marker = processes.MARKER.encode()
        variables = environment(workspace) | {marker: variables[marker]}
        self._scratch = Scratch(workspace.home, "language", "/tmp")
        variables |= dict.fromkeys(_SCRATCH_VARIABLES, os.fsencode(self._scratch.path))
        (its_input, writing), (reading, its_output) = os.pipe(), os.pipe()
        self._input, self._reading = Feed(writing), reading
        self._pid, self._has_ended = 0, False
        self.output = asyncio.StreamReader()
        try:
            with open(os.devnull, "wb") as nothing:
                self._pid = spawn(arguments, variables, {0: its_input, 1: its_output, 2: nothing.fileno()})
        finally:
            os.close(its_input)
            os.close(its_output)
            if not self._pid:
                self.end()
        asyncio.get_running_loop().add_reader(reading, self._read)
        processes.on_exit(self._pid, lambda status: self.end())

    def write(self, data: bytes) -> None:
        if not self._has_ended:
            self._input.write(data)

    def end(self) -> None:
        """A server has nothing to save, so it is simply killed."""
        if self._has_ended:
            return
        self._has_ended = True
        if self._pid:
            signal_group(self._pid, signal.SIGKILL)
        self._input.abandon()
        asyncio.get_running_loop().remove_reader(self._reading)
        os.close(self._reading)
        self.output.feed_eof()
        self._scratch.remove()

    def _read(self) -> None:
        if data := os.read(self._reading, 1 << 16):
            self.output.feed_data(data)
        else:
            self.end()


def environment(workspace: Workspace) -> dict[bytes, bytes]:
    """Takes the project's folders off PATH, or a server would take `node` or `python` from there."""
    folders = folders_outside(workspace.variables.get("PATH", ""), workspace.options.project)
    kept = {name: workspace.environment[name] for name in _PASSED_ON if name in workspace.environment}
    return kept | {b"PATH": os.fsencode(":".join(folders) or "/usr/bin")}
