"""A program that adds mounts to a running bubblewrap sandbox, whose own processes have no right to.

Its arguments are bubblewrap's process id, and then an access, a source and a target for each mount. An empty source
stands for what the sandbox has at the target. A source that is a link is mounted as that link, which bubblewrap cannot
do. It begins once its input is readable, and needs Linux 5.12. Only a process with one thread may enter a namespace.
"""

import ctypes
import fcntl
import os
import select
import struct
import sys

OPEN_TREE, MOVE_MOUNT, MOUNT_SETATTR = 428, 429, 442
HERE, NO_FOLLOW, EMPTY_PATH, RECURSIVE = -100, 0x100, 0x1000, 0x8000
CLONE_TREE, FROM_DESCRIPTOR = 1, 4
READ_ONLY, NO_SETUID, NO_DEVICES = 1, 2, 4
RECEIVE_ONLY = 1 << 19  # A mount made in the sandbox must not spread to the host.
MOUNT_NAMESPACE, USER_NAMESPACE, GET_OWNER = 0x20000, 0x10000000, 0xB701
MAX_WAIT_SECONDS = 5

_libc = ctypes.CDLL(None, use_errno=True)


def _checked(result: int) -> int:
    if result < 0:
        sys.exit(os.strerror(ctypes.get_errno()))
    return result


def _clone(path: str, access: str) -> int:
    tree = _checked(_libc.syscall(OPEN_TREE, HERE, os.fsencode(path), CLONE_TREE | NO_FOLLOW | RECURSIVE))
    flags = NO_SETUID | NO_DEVICES | (0 if access == "write" else READ_ONLY)
    attributes = struct.pack("4Q", flags, 0, RECEIVE_ONLY, 0)
    size = ctypes.c_size_t(len(attributes))
    _checked(_libc.syscall(MOUNT_SETATTR, tree, b"", EMPTY_PATH | RECURSIVE, attributes, size))
    return tree


def _main(bubblewrap: str, *words: str) -> None:
    if not select.select([0], [], [], MAX_WAIT_SECONDS)[0]:
        sys.exit("The sandbox has not started.")
    with open(f"/proc/{bubblewrap}/task/{bubblewrap}/children") as children:
        sandbox = os.open(f"/proc/{int(children.read())}/ns/mnt", os.O_RDONLY)
    owner = fcntl.ioctl(sandbox, GET_OWNER)
    if not os.path.samestat(os.fstat(owner), os.stat("/proc/self/ns/user")):
        _checked(_libc.setns(owner, USER_NAMESPACE))
        _checked(_libc.unshare(MOUNT_NAMESPACE))  # Only in a namespace of its own may it clone the host's files.
    mounts = list(zip(words[::3], words[1::3], words[2::3], strict=True))
    from_host = {target: _clone(source, access) for access, source, target in mounts if source}
    _checked(_libc.setns(sandbox, MOUNT_NAMESPACE))
    for access, source, target in mounts:
        tree = from_host[target] if source else _clone(target, access)
        _checked(_libc.syscall(MOVE_MOUNT, tree, b"", HERE, os.fsencode(target), FROM_DESCRIPTOR))
        os.close(tree)


if __name__ == "__main__":
    _main(*sys.argv[1:])
