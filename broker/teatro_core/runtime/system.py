"""Two system calls that some builds of Python leave out. A cold start imports this, so it keeps to built-in modules.

A Python that is built for every Linux, such as conda-forge's, is compiled against an old C library, and lacks whatever
came later. The C library that it runs with has these calls, so there they are made directly.
"""

import _signal  # type: ignore[import-not-found]
import fcntl
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence

    Environment = Mapping[str, str] | Mapping[bytes, bytes]

# A caller may ignore these, and a new program would inherit that.
_RESET = tuple(getattr(_signal, "SIG" + name) for name in ("PIPE", "XFSZ", "INT", "QUIT", "HUP", "TERM", "CHLD"))
_SPAWN_FLAGS = 0x04 | 0x08 | (0x400 if sys.platform == "darwin" else 0x80)  # SETSIGDEF, SETSIGMASK and SETSID


def spawn(arguments: "Sequence[str]", environment: "Environment", descriptors: dict[int, int]) -> int:
    """Start a program in a session of its own, so with no terminal. `descriptors` maps its numbers to ours."""
    clear_of_targets = {
        target: fcntl.fcntl(ours, fcntl.F_DUPFD_CLOEXEC, max(descriptors) + 1) for target, ours in descriptors.items()
    }
    try:
        actions = [(os.POSIX_SPAWN_DUP2, ours, target) for target, ours in clear_of_targets.items()]
        return os.posix_spawn(
            arguments[0], [*arguments], environment, file_actions=actions, setsid=True, setsigdef=_RESET, setsigmask=()
        )
    except NotImplementedError:
        return _spawn_through_libc(arguments, environment, clear_of_targets)
    finally:
        for ours in clear_of_targets.values():
            os.close(ours)


def memory_file(name: str) -> int:
    """A file without a path. Only on Linux is it certain to stay off the disk."""
    if sys.platform != "linux":
        import tempfile

        with tempfile.TemporaryFile() as file:
            return os.dup(file.fileno())
    if hasattr(os, "memfd_create"):
        return os.memfd_create(name)
    import ctypes

    close_on_exec = 1
    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(name.encode(), close_on_exec)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


def _spawn_through_libc(arguments: "Sequence[str]", environment: "Environment", descriptors: dict[int, int]) -> int:
    """`os.posix_spawn` has already refused a NUL in any of the texts."""
    import ctypes

    def strings(texts: list[bytes]) -> "ctypes.Array[ctypes.c_char_p]":
        return (ctypes.c_char_p * (len(texts) + 1))(*texts)

    libc, pid = ctypes.CDLL(None), ctypes.c_int()
    words = strings([os.fsencode(word) for word in arguments])
    variables = strings([os.fsencode(name) + b"=" + os.fsencode(value) for name, value in environment.items()])
    actions, attributes, signals = ((ctypes.c_long * 128)() for _ in range(3))  # opaque, and none is half as large
    libc.posix_spawn_file_actions_init(actions)
    libc.posix_spawnattr_init(attributes)
    libc.posix_spawnattr_setsigmask(attributes, signals)
    for number in _RESET:
        libc.sigaddset(signals, number)
    libc.posix_spawnattr_setsigdefault(attributes, signals)
    errors = [libc.posix_spawn_file_actions_adddup2(actions, ours, target) for target, ours in descriptors.items()]
    error = max(errors, default=0) or libc.posix_spawnattr_setflags(attributes, _SPAWN_FLAGS)
    error = error or libc.posix_spawn(ctypes.byref(pid), words[0], actions, attributes, words, variables)
    libc.posix_spawn_file_actions_destroy(actions)
    libc.posix_spawnattr_destroy(attributes)
    if error:
        raise OSError(error, os.strerror(error), arguments[0])
    return pid.value
