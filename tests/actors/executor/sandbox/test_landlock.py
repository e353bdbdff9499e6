"""What takes Landlock further means to close: signals, sockets on older kernels, and secrets in the project."""

import os
import socket
import subprocess
import sys

import pytest

from teatro_actors.executor.sandbox.controls import find_controls
from teatro_actors.executor.sandbox.helper import confined_command
from teatro_actors.executor.workspace import workspace_for
from teatro_core.messages.sandbox import Sandbox
from teatro_lib.sandbox_support import OLDEST_LANDLOCK, landlock_version
from tests.actors.executor.driver import ExecutorProcess
from tests.actors.executor.sandbox.test_sandbox import HINT, connects

pytestmark = pytest.mark.skipif(landlock_version() < OLDEST_LANDLOCK, reason="the kernel has no Landlock")
OLD_KERNEL = f"import teatro_lib.sandbox_support as support; support.landlock_version = lambda: {OLDEST_LANDLOCK}"


@pytest.mark.skipif(landlock_version() < 6, reason="this kernel's Landlock does not cover signals")
def test_a_command_signals_only_its_sessions_processes_and_still_links_across_folders(executor_with):
    executor = executor_with("landlock")
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as users:
        assert HINT in executor.bash(f"kill {users.pid}")
        assert users.poll() is None
    assert not executor.succeeds(f"kill -0 {executor.process.pid}")
    assert executor.succeeds("mkdir a b; touch a/x; ln a/x b/x")


def test_on_an_old_kernel_an_agents_socket_is_refused_and_the_network_stays_open():
    executor = ExecutorProcess("landlock", prelude=OLD_KERNEL)
    try:
        executor.new_project()
        path = str(executor.root / "agent")
        with socket.create_server(path, family=socket.AF_UNIX), socket.create_server(("127.0.0.1", 0)) as server:
            executor.environment[b"SSH_AUTH_SOCK"] = os.fsencode(path)
            executor.context()
            assert not connects(executor, "AF_UNIX", path)
            assert connects(executor, "AF_INET", server.getsockname())
            assert executor.succeeds(f"{sys.executable} -ISc 'import socket; socket.socketpair()'")
    finally:
        executor.close()


def test_a_helper_reads_the_project_but_for_its_keys_and_secret_paths(executor_with):
    executor = executor_with("landlock")
    executor.as_user("mkdir .teatro src; echo hush | tee .teatro/keys.json src/prod.env; echo code | tee top src/a")
    project = str(executor.project)
    executor.context(sandbox=Sandbox(hidden=(f"{project}/src/prod.env",)))
    command, environment = confined_command(
        "landlock",
        ["cat", ".teatro/keys.json", "src/prod.env", "top", "src/a"],
        executor.environment,
        workspace_for(executor.home, executor.last_brief),
        find_controls(project, project, str(executor.user)),
    )
    assert subprocess.run(command, env=environment, cwd=project, capture_output=True).stdout == b"code\ncode\n"
