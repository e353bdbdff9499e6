"""Each call works alike through Python and, where its build lacks the call, through the C library."""

import os
import signal
import sys

import pytest

from teatro_core.runtime import system

REPORT = """
import os, signal
print(os.getsid(0), os.environ["WORD"], signal.getsignal(signal.SIGHUP), signal.pthread_sigmask(signal.SIG_BLOCK, ()))
"""


@pytest.fixture(params=["as it is", "without the calls"], autouse=True)
def build(request, monkeypatch):
    def unavailable(*_, **__):
        raise NotImplementedError

    if request.param != "as it is":
        monkeypatch.setattr(os, "posix_spawn", unavailable)
        monkeypatch.delattr(os, "memfd_create", raising=False)


def test_a_program_starts_in_its_own_session_with_plain_signals():
    reading, writing = os.pipe()
    handler = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR1})
    try:
        pid = system.spawn([sys.executable, "-SI", "-c", REPORT], {"WORD": "a=b"}, {1: writing})
    finally:
        signal.signal(signal.SIGHUP, handler)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        os.close(writing)
    with open(reading) as output:
        assert output.read() == f"{pid} a=b 0 set()\n"
    assert os.waitpid(pid, 0) == (pid, 0)


def test_a_missing_program_is_an_error_that_names_it(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        system.spawn([str(tmp_path / "absent")], {}, {})


def test_a_memory_file_has_no_path_and_is_not_inherited():
    with open(system.memory_file("sample"), "r+b") as file:
        assert (os.fstat(file.fileno()).st_nlink, os.get_inheritable(file.fileno())) == (0, False)
        if sys.platform == "linux":
            assert os.readlink(f"/proc/self/fd/{file.fileno()}").startswith("/memfd:sample")
