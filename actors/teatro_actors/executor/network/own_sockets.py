"""A program that becomes its arguments, once Landlock lets it reach only the socket files that its descendants make.

It is the first thing to run in a sandbox, since bubblewrap could mount nothing under that rule. It needs Linux 7.1.
"""

import _signal  # type: ignore[import-not-found]  # `signal` would double the time that this takes.
import ctypes
import os
import struct
import sys

CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 444, 445, 446
PATH_BENEATH = 1
MOVE, RESOLVE_UNIX = 1 << 13, 1 << 16  # Every ruleset refuses to move files between folders unless it grants that.


def _main(*arguments: str) -> None:
    call = ctypes.CDLL(None, use_errno=True).syscall
    ruleset = call(CREATE_RULESET, struct.pack("Q", MOVE | RESOLVE_UNIX), ctypes.c_size_t(8), 0)
    everywhere = struct.pack("=Qi", MOVE, os.open("/", os.O_PATH))
    if ruleset < 0 or call(ADD_RULE, ruleset, PATH_BENEATH, everywhere, 0) or call(RESTRICT_SELF, ruleset, 0):
        sys.exit(f"Landlock failed: {os.strerror(ctypes.get_errno())}.")
    # Python has changed both the signals and the locale's variables.
    for number in (_signal.SIGPIPE, _signal.SIGXFSZ):
        _signal.signal(number, _signal.SIG_DFL)
    with open("/proc/self/environ", "rb") as given:
        environment = dict(entry.split(b"=", 1) for entry in given.read().split(b"\0") if entry.find(b"=") > 0)
    os.execve(arguments[0], arguments, environment)


if __name__ == "__main__":
    _main(*sys.argv[1:])
