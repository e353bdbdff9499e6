"""What tools use to run programs."""

import asyncio
import os
import subprocess

import pytest

from teatro_actors.executor.shell.bash import Commands
from teatro_actors.executor.shell.launcher import Launcher
from teatro_actors.executor.spool import Spools
from teatro_actors.executor.workspace import Workspace
from teatro_core.runtime.home import Home
from tests.actors.executor.driver import running, shown, sleeper


@pytest.fixture
def in_workspace(any_executor):
    def run(body):
        async def main():
            home, context = Home(str(any_executor.project) + "-home"), any_executor.last_brief
            spools = Spools(home)
            launcher = Launcher(home, "host", spools, any_executor.mechanism)
            workspace = Workspace(home, context.options, context.environment, "s", "t", context.options.folder, {})
            workspace.commands = Commands(launcher, spools, lambda _: None)
            try:
                await body(workspace)
            finally:
                launcher.close()

        asyncio.run(main())

    return run


def test_a_tool_runs_a_command_apart_from_the_session(in_workspace):
    async def body(workspace):
        data = os.urandom(300_000)
        assert (await workspace.run_command(["cat"], stdin=data, timeout=30)).data == data
        ran = await workspace.run_command("cd /; export B=1; echo $A; exit 3", environment={b"A": b"a"}, timeout=30)
        assert (ran.status, shown(ran.text)) == (3, "a\n")
        assert (workspace.folder, workspace.exports) == (workspace.options.folder, {})
        assert (await workspace.run_command("echo 'a'; echo b >&2", quiet=True, timeout=30)).data == b"a\n"
        assert (await workspace.run_command("echo b >&2; exit 2", quiet=True, timeout=30))[::2] == (2, b"b\n")
        assert (await workspace.run_command(command := sleeper(), timeout=0.1)).status is None
        assert not running(command)

    in_workspace(body)


def test_a_helper_is_confined_like_a_command(any_executor, in_workspace):
    outside = any_executor.user / "written-by-a-helper"

    async def body(workspace):
        arguments, environment = workspace.helper_command(["sh", "-c", 'cat; pwd; : >"$0"', str(outside)])
        done = subprocess.run(arguments, env=environment, cwd=any_executor.project, input=b"hi\n", capture_output=True)
        assert done.stdout.decode() == f"hi\n{any_executor.project}\n", done.stderr
        assert outside.exists() == (not any_executor.mechanism)

    in_workspace(body)
