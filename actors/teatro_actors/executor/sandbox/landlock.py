"""Confines with Landlock: a thread restricts itself, starts the shell, and ends. The shell stays restricted."""

import contextlib
import ctypes
import errno
import os
import stat
import struct
import sys
import threading
from collections.abc import Callable, MutableMapping

from teatro_actors.executor.sandbox.layout import Access, Layout, Rules, access_to
from teatro_actors.executor.tool import ToolError
from teatro_core.util.project import is_within
from teatro_lib.sandbox_support import landlock_version

CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 444, 445, 446
PATH_BENEATH = 1
WRITE_FILE, READ_FILE, TRUNCATE, RESOLVE_UNIX = 1 << 1, 1 << 2, 1 << 14, 1 << 16
MAKE_DEVICE = 1 << 6 | 1 << 11
CHANGE_FOLDER = 0b11111111110000 & ~MAKE_DEVICE  # remove, make, and move between folders
FILE_RIGHTS = WRITE_FILE | READ_FILE | TRUNCATE | RESOLVE_UNIX
SCOPE_ABSTRACT_SOCKETS = 1
SET_SECCOMP, SET_NO_NEW_PRIVILEGES = 22, 38
KEPT_CAPABILITIES = 0b11111011  # as for bubblewrap: those that concern owners and modes
DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts", "shm")
SOCKET_CALLS = {"x86_64": (0xC000003E, 41), "aarch64": (0xC00000B7, 198)}  # the audit architecture, and socket(2)

_libc = ctypes.CDLL(None, use_errno=True)


class Ruleset:
    """Landlock only grants. To leave a path out, it grants the neighbours of each folder on the way to it."""

    def __init__(self, layout: Layout) -> None:
        self._filter = None if layout.network else _no_network_filter()
        version = landlock_version()
        sockets = RESOLVE_UNIX if version >= 9 else 0
        writing = WRITE_FILE | TRUNCATE | CHANGE_FOLDER
        scope = SCOPE_ABSTRACT_SOCKETS if version >= 6 else 0
        handled = struct.pack("QQQ", READ_FILE | writing | MAKE_DEVICE | sockets, 0, scope)
        self._descriptor = _checked(_libc.syscall(CREATE_RULESET, handled, ctypes.c_size_t(len(handled)), 0))
        rules: Rules = {path: access for path, access in layout.rules.items() if os.path.lexists(path)}
        rules["/dev"] = "hidden"
        rules |= dict.fromkeys((f"/dev/{name}" for name in DEVICES), "write")
        self._rules = rules
        self.listed: set[str] = set()  # what appears in these folders later has no rule
        self._grant("/", READ_FILE, rules, ("read", "write"))
        self._grant("/", writing, rules, ("write",))
        if sockets:
            present: Rules = {path: "hidden" for path in layout.sockets if os.path.lexists(path)}
            listed = set(self.listed)
            self._grant("/", sockets, rules | present, ("read", "write"))
            self.listed = listed  # /tmp changes too often to follow for the sake of sockets

    def adjust_temporary_folder(self, environment: MutableMapping[bytes, bytes]) -> None:
        """Nothing can be created in a folder that holds something which is kept from commands."""
        if not self._can_create_in(os.path.realpath(os.fsdecode(environment.get(b"TMPDIR", b"/tmp")))):
            environment[b"TMPDIR"] = b"/var/tmp" if self._can_create_in("/var/tmp") else b"/dev/shm"

    def _can_create_in(self, folder: str) -> bool:
        below = (access for path, access in self._rules.items() if is_within(path, folder))
        return access_to(folder, self._rules) == "write" and all(access == "write" for access in below)

    def spawn(self, start: Callable[[], int]) -> int:
        outcome: list[int | Exception] = []

        def restricted() -> None:
            try:
                self._restrict_thread()
                outcome.append(start())
            except Exception as error:
                outcome.append(error)

        thread = threading.Thread(target=restricted)
        thread.start()
        thread.join()
        if isinstance(outcome[0], Exception):
            raise outcome[0]
        return outcome[0]

    def close(self) -> None:
        os.close(self._descriptor)

    def _grant(self, path: str, rights: int, rules: Rules, wanted: tuple[Access, ...], above: Access = "read") -> None:
        access = rules.get(path, above)
        prefix = path.rstrip("/") + "/"
        below = {inner: rules[inner] for inner in rules if inner.startswith(prefix)}
        if access in wanted and all(inner in wanted for inner in below.values()):
            self._add(path, rights)
            return
        names = {inner[len(prefix) :].partition("/")[0] for inner in below}
        for name in names:
            self._grant(prefix + name, rights, below, wanted, access)
        if access in wanted:
            self.listed.add(path)
            with contextlib.suppress(OSError):
                for name in set(os.listdir(path)) - names:
                    self._add(prefix + name, rights)

    def _add(self, path: str, rights: int) -> None:
        if sys.platform != "linux":
            raise NotImplementedError
        try:
            target = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        except OSError:
            return
        try:
            mode = os.fstat(target).st_mode
            if not stat.S_ISLNK(mode):
                rule = struct.pack("=Qi", rights if stat.S_ISDIR(mode) else rights & FILE_RIGHTS, target)
                _libc.syscall(ADD_RULE, self._descriptor, PATH_BENEATH, rule, 0)  # a failure only grants less
        finally:
            os.close(target)

    def _restrict_thread(self) -> None:
        zero = ctypes.c_ulong(0)
        _checked(_libc.prctl(SET_NO_NEW_PRIVILEGES, ctypes.c_ulong(1), zero, zero, zero))
        header, sets = ctypes.create_string_buffer(struct.pack("Ii", 0x20080522, 0)), (ctypes.c_uint32 * 6)()
        _checked(_libc.capget(header, sets))
        _checked(_libc.capset(header, struct.pack("6I", *(each & KEPT_CAPABILITIES for each in sets[:3]), 0, 0, 0)))
        if self._filter:
            program = struct.pack("HP", len(self._filter) // 8, ctypes.addressof(self._filter))
            _checked(_libc.prctl(SET_SECCOMP, ctypes.c_ulong(2), program, zero, zero))
        _checked(_libc.syscall(RESTRICT_SELF, self._descriptor, 0))


def _no_network_filter() -> "ctypes.Array[ctypes.c_char]":
    """Landlock's own network rules leave protocols out, so a seccomp filter refuses every socket but a local one."""
    if os.uname().machine not in SOCKET_CALLS:
        raise ToolError(
            "The network cannot be closed on this processor without bubblewrap. Ask the user to install it."
        )
    architecture, socket_call = SOCKET_CALLS[os.uname().machine]
    load, if_equal, if_at_least, answer = 0x20, 0x15, 0x35, 0x06
    x32_calls, io_uring_setup, local_family = 0x40000000, 425, 1
    steps = [  # a jump gives the steps to skip if it holds, and if not
        (load, 0, 0, 4),
        (if_equal, 0, 7, architecture),
        (load, 0, 0, 0),
        (if_at_least, 5, 0, x32_calls),
        (if_equal, 4, 0, io_uring_setup),
        (if_equal, 0, 2, socket_call),
        (load, 0, 0, 16),
        (if_equal, 0, 1, local_family),
        (answer, 0, 0, 0x7FFF0000),
        (answer, 0, 0, 0x00050000 | errno.EACCES),
    ]
    return ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps), 8 * len(steps))


def _checked(result: int) -> int:
    if result < 0:
        raise ToolError(f"The sandbox could not start, so nothing ran: {os.strerror(ctypes.get_errno())}.")
    return result
