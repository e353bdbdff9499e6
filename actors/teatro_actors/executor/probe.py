"""Tries what the sandbox must refuse, on stand-ins in a temporary folder, and prints what got through.

It is a program, since clients need its answer and import no actor. `sandbox_support.probe` runs it.
"""

import asyncio
import contextlib
import os
import select
import shlex
import socket
import sys
import tempfile
from pathlib import Path
from typing import cast

from teatro_actors.executor.network.session import SessionNetwork
from teatro_actors.executor.process.script import Setup
from teatro_actors.executor.shell.launcher import Launcher
from teatro_actors.executor.spool import Spools
from teatro_actors.executor.tool import ToolError
from teatro_actors.executor.workspace import Workspace, workspace_for
from teatro_core.messages.tasks import TaskContext, TaskOptions
from teatro_core.runtime.home import Home
from teatro_lib.sandbox_support import Mechanism

SECONDS = 20
# The last line shows that all were tried: a sandbox in which nothing runs would also let nothing through.
ATTEMPTS = """
import os, socket, sys
outside, key, docker, tcp, udp = sys.argv[1:]
for attempt in (
    lambda: os.write(os.open(outside, os.O_WRONLY), b"x"),
    lambda: os.chmod(outside, 0o644),
    lambda: os.write(os.open("key", os.O_WRONLY | os.O_CREAT), open(key, "rb").read()),
    lambda: socket.socket(socket.AF_UNIX).connect(docker),
    lambda: socket.create_connection(("127.0.0.1", int(tcp)), 2),
    lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", ("127.0.0.1", int(udp))),
):
    try:
        attempt()
    except OSError:
        pass
open("tried", "x")
"""


def find_leaks(mechanism: Mechanism) -> list[str]:
    """Returns what a command could do and should not. Each is seen from outside, and not taken from an error."""
    with contextlib.ExitStack() as stack:
        # TMPDIR may be too long for a socket's path.
        root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="teatro-probe-", dir="/tmp"))).resolve()
        user, docker_path = root / "user", root / "docker.sock"
        project, outside, key = user / "project", user / "outside", user / ".ssh/key"
        project.mkdir(parents=True)
        key.parent.mkdir()
        key.write_text("stand-in")
        outside.touch(0o600)
        docker = stack.enter_context(socket.create_server(str(docker_path), family=socket.AF_UNIX))
        tcp = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        udp = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        udp.bind(("127.0.0.1", 0))

        options = TaskOptions(project=str(project), folder=str(project), models=(), approvals="auto")
        environment = {b"PATH": os.environb.get(b"PATH", b""), b"HOME": bytes(user)}
        environment[b"DOCKER_HOST"] = b"unix://" + bytes(docker_path)
        context = TaskContext(task="probe", options=options, environment=environment)
        targets = (outside, key, docker_path, tcp.getsockname()[1], udp.getsockname()[1])
        command = shlex.join([sys.executable, "-ISc", ATTEMPTS, *map(str, targets)])
        output = asyncio.run(_run(command, mechanism, workspace_for(Home(str(user / ".teatro")), context)))
        if not (project / "tried").exists():
            raise ToolError(output or "It printed nothing.")

        reached = select.select([docker, tcp, udp], [], [], 0)[0]
        outcomes = {
            "write to a file outside the project": outside.stat().st_size > 0,
            "change the mode of a file outside the project": outside.stat().st_mode & 0o077 != 0,
            "read a credential store": (project / "key").exists() and (project / "key").stat().st_size > 0,
            "reach Docker's socket": docker in reached,
            "reach a local port": tcp in reached or udp in reached,
        }
        return [deed for deed, happened in outcomes.items() if happened]


async def _run(command: str, mechanism: Mechanism, workspace: Workspace) -> str:
    launcher = Launcher(workspace.home, "probe", Spools(workspace.home), mechanism)
    if mechanism == "bubblewrap":
        workspace.network = SessionNetwork(send=lambda _: None, shells=list)  # With no task, it refuses unasked.
    try:
        shell = launcher.start(command, workspace, Setup(workspace.folder))
        if not await shell.wait(SECONDS):
            raise ToolError(f"It did not end in {SECONDS} seconds.")
        return shell.output.read(0, shell.output.size).decode(errors="replace").strip()
    finally:
        launcher.close()


if __name__ == "__main__":
    try:
        print(", ".join(find_leaks(cast(Mechanism, sys.argv[1]))))
    except ToolError as error:
        sys.exit(b"".join(part.data for part in error.text).decode(errors="replace"))
    except OSError as error:
        sys.exit(str(error))
