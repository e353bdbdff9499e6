"""Outputs that are kept for `recall`."""

import os
import tracemalloc

import psutil

from teatro_actors.executor import spool as spooling
from teatro_actors.executor.spool import IN_MEMORY, Spool, Spools
from teatro_core.runtime.home import Home


def test_kept_outputs_share_one_file_and_only_the_latest_takes_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(spooling, "IN_ALL", 24 * spooling.BLOCK)
    spools, outputs = Spools(Home(str(tmp_path))), [os.urandom(size) for size in (50_000, 200_000, 2**20 + 1) * 10]
    spools.file()
    descriptors = psutil.Process().num_fds()
    tracemalloc.start()
    try:
        handles = [spools.handle(Spool.holding(spools, "project", output)) for output in outputs]
        assert tracemalloc.get_traced_memory()[0] < 2 * IN_MEMORY
    finally:
        tracemalloc.stop()
    assert psutil.Process().num_fds() <= descriptors
    kept = [spool.read(0, spool.size) for handle in handles if (spool := spools.find("project", handle))]
    assert kept == outputs[-18:]


def test_an_output_that_still_grows_stays_whole_when_a_later_one_is_kept(tmp_path):
    spools = Spools(Home(str(tmp_path)))
    spools.handle(growing := Spool.holding(spools, "project", b"start "))
    spools.handle(Spool.holding(spools, "project", b"other"))
    growing.append(b"end")
    assert growing.read(0, growing.size) == b"start end"
    growing.release()
    growing.append(b" and more")
    assert growing.read(0, growing.gap[0]) == b"start end and more"
