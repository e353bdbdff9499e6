"""The rest that speeds a flooding command up stops the executor's whole loop."""

import asyncio
import os
import sys
import time

import pytest

from teatro_actors.executor.process.script import Setup
from teatro_actors.executor.process.shell import FLOOD, Pipes, Shell
from teatro_actors.executor.spool import Spool, Spools
from teatro_core.runtime.home import Home


async def flood(count, store):
    """Each shell's pipe is written to, and the loop reads them all, ten times over."""
    shells = {}
    for number in range(count):
        (output, printing), (report, reporting), (reading, command) = os.pipe(), os.pipe(), os.pipe()
        os.set_blocking(output, False)
        shell = Shell(Pipes(output, report, command), f"{count}:{number}:", Spool(store, "/"))
        shell.run("", Setup("/"))
        shells[shell] = (printing, reporting, reading)
    for turn in range(1, 11):
        for printing, _, _ in shells.values():
            os.write(printing, bytes(FLOOD // 4))
        while any(shell.output.size < turn * FLOOD // 4 for shell in shells):
            await asyncio.sleep(0)
    for shell, ends in shells.items():
        for end in ends:
            os.close(end)
        await shell.finished.wait()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux widens a pipe")
@pytest.mark.parametrize("count", [1, 8])
def test_only_a_flood_that_is_alone_gets_a_rest(count, tmp_path, monkeypatch):
    rests = []
    monkeypatch.setattr(time, "sleep", rests.append)
    asyncio.run(flood(count, Spools(Home(str(tmp_path)))))
    assert bool(rests) == (count == 1)
