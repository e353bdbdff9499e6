"""Builds the seccomp filter that refuses the sockets which Landlock's own rules leave out."""

import errno
import os
import socket
import struct

from teatro_actors.executor.tool import ToolError

SOCKET_CALLS = {"x86_64": (0xC000003E, 41), "aarch64": (0xC00000B7, 198)}  # the audit architecture, and socket(2)
ALLOW, REFUSE = 0x7FFF0000, 0x00050000 | errno.EACCES


def socket_filter(*, network: bool, unix: bool) -> bytes:
    """Each flag allows that kind of socket. A pair from socketpair(2) is always allowed.

    Calls of another architecture and io_uring are refused, since they could make a socket unseen.
    """
    if network and unix:
        return b""
    if os.uname().machine not in SOCKET_CALLS:
        raise ToolError("Sockets cannot be closed on this processor without bubblewrap. Ask the user to install it.")
    architecture, socket_call = SOCKET_CALLS[os.uname().machine]
    load, if_equal, if_at_least, answer = 0x20, 0x15, 0x35, 0x06
    x32_calls, io_uring_setup = 0x40000000, 425
    steps = [  # A jump gives the steps to skip if it holds, and if not.
        (load, 0, 0, 4),
        (if_equal, 0, 9, architecture),
        (load, 0, 0, 0),
        (if_at_least, 7, 0, x32_calls),
        (if_equal, 6, 0, io_uring_setup),
        (if_equal, 0, 4, socket_call),
        (load, 0, 0, 16),
        (if_equal, 0, 1, socket.AF_UNIX),
        (answer, 0, 0, ALLOW if unix else REFUSE),
        (answer, 0, 0, ALLOW if network else REFUSE),
        (answer, 0, 0, ALLOW),
        (answer, 0, 0, REFUSE),
    ]
    return b"".join(struct.pack("HBBI", *step) for step in steps)
