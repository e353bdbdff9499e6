"""Confines with Landlock: a thread restricts itself, starts the shell, and ends. The shell stays restricted."""

import contextlib
import ctypes
import os
import stat
import struct
import sys
import threading
from collections.abc import Callable, MutableMapping
from concurrent.futures import ThreadPoolExecutor

from teatro_actors.executor.sandbox.layout import Access, Layout, Rules, access_to
from teatro_actors.executor.sandbox.seccomp import socket_filter
from teatro_actors.executor.tool import ToolError
from teatro_core.util.project import is_within
from teatro_lib.sandbox_support import landlock_version

CREATE_RULESET, ADD_RULE, RESTRICT_SELF = 444, 445, 446
PATH_BENEATH = 1
WRITE_FILE, READ_FILE, MOVE, TRUNCATE, RESOLVE_UNIX = 1 << 1, 1 << 2, 1 << 13, 1 << 14, 1 << 16
MAKE_DEVICE = 1 << 6 | 1 << 11
CHANGE_FOLDER = 0b11111111110000 & ~MAKE_DEVICE  # remove, make, and move between folders
FILE_RIGHTS = WRITE_FILE | READ_FILE | TRUNCATE | RESOLVE_UNIX
SCOPE_ABSTRACT_SOCKETS, SCOPE_SIGNALS = 1, 2
SCOPES_VERSION, SOCKETS_VERSION = 6, 9  # Linux 6.12 and 7.1
SET_SECCOMP, SET_NO_NEW_PRIVILEGES = 22, 38
KEPT_CAPABILITIES = 0b11111011  # as for bubblewrap: those that concern owners and modes
DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts", "shm")
ZERO = ctypes.c_ulong(0)

_libc = ctypes.CDLL(None, use_errno=True)


class Ruleset:
    """Landlock only grants. To leave a path out, it grants the neighbours of each folder on the way to it."""

    def __init__(self, layout: Layout) -> None:
        version = landlock_version()
        sockets = RESOLVE_UNIX if version >= SOCKETS_VERSION else 0
        ways_out: Rules = {path: "hidden" for path in layout.sockets if os.path.lexists(path)}
        # An older kernel cannot tell Docker's socket from another, so where there is such a one, all are refused.
        self._filter = socket_filter(network=layout.network, unix=bool(sockets) or not ways_out)
        writing = WRITE_FILE | TRUNCATE | CHANGE_FOLDER
        scope = SCOPE_ABSTRACT_SOCKETS if version >= SCOPES_VERSION else 0
        self._descriptor = _create_ruleset(READ_FILE | writing | MAKE_DEVICE | sockets, scope)
        # To hide a file in a writable folder would make each new file beside it unreadable. There the gate asks.
        secrets: Rules = {
            path: access
            for path, access in layout.within.items()
            if access == "hidden" and access_to(path, layout.rules) != "write"
        }
        rules: Rules = {path: access for path, access in (layout.rules | secrets).items() if os.path.lexists(path)}
        rules["/dev"] = "hidden"
        rules |= dict.fromkeys((f"/dev/{name}" for name in DEVICES), "write")
        self._rules = rules
        self._make_pnpm_lock_folder()
        self.listed: set[str] = set()  # what appears in these folders later has no rule
        self._grant("/", READ_FILE, rules, ("read", "write"))
        self._grant("/", writing, rules, ("write",))
        if sockets:
            listed = set(self.listed)
            self._grant("/", sockets, rules | ways_out, ("read", "write"))
            self.listed = listed  # /tmp changes too often to follow for the sake of sockets

    def adjust_temporary_folder(self, environment: MutableMapping[bytes, bytes]) -> None:
        """Nothing can be created in a folder that holds something which is kept from commands."""
        if not self._can_create_in(os.path.realpath(os.fsdecode(environment.get(b"TMPDIR", b"/tmp")))):
            environment[b"TMPDIR"] = b"/var/tmp" if self._can_create_in("/var/tmp") else b"/dev/shm"

    def _make_pnpm_lock_folder(self) -> None:
        """pnpm 12 keeps its locks in /tmp, whatever TMPDIR says."""
        has_pnpm = any(path.endswith("/pnpm/store") for path in self._rules)
        if has_pnpm and not self._can_create_in("/tmp"):
            with contextlib.suppress(OSError):
                os.mkdir(f"/tmp/pnpm-store-operation-locks-{os.getuid()}", 0o700)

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
            _add_rule(self._descriptor, path, rights)
            return
        names = {inner[len(prefix) :].partition("/")[0] for inner in below}
        for name in names:
            self._grant(prefix + name, rights, below, wanted, access)
        if access in wanted:
            self.listed.add(path)
            with contextlib.suppress(OSError):
                for name in set(os.listdir(path)) - names:
                    _add_rule(self._descriptor, prefix + name, rights)

    def _restrict_thread(self) -> None:
        _restrict_thread_to(self._descriptor)
        header, sets = ctypes.create_string_buffer(struct.pack("Ii", 0x20080522, 0)), (ctypes.c_uint32 * 6)()
        _checked(_libc.capget(header, sets))
        _checked(_libc.capset(header, struct.pack("6I", *(each & KEPT_CAPABILITIES for each in sets[:3]), 0, 0, 0)))
        if self._filter:
            steps = ctypes.create_string_buffer(self._filter)
            program = struct.pack("HP", len(self._filter) // 8, ctypes.addressof(steps))
            _checked(_libc.prctl(SET_SECCOMP, ctypes.c_ulong(2), program, ZERO, ZERO))


class SignalScope:
    """Starts a session's shells from one thread, so that they can signal each other and no other process.

    Were the scope part of each shell's own ruleset, a command could not stop an earlier one's server.
    The thread ends when this object is dropped.
    """

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1)
        self._thread.submit(keep_signals_inside).result()

    def spawn(self, ruleset: Ruleset, start: Callable[[], int]) -> int:
        return self._thread.submit(ruleset.spawn, start).result()


def _create_ruleset(rights: int, scopes: int) -> int:
    handled = struct.pack("QQQ", rights, 0, scopes)
    return _checked(_libc.syscall(CREATE_RULESET, handled, ctypes.c_size_t(len(handled)), 0))


def _add_rule(ruleset: int, path: str, rights: int) -> None:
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
            _libc.syscall(ADD_RULE, ruleset, PATH_BENEATH, rule, 0)  # A failure only grants less.
    finally:
        os.close(target)


def _restrict_thread_to(ruleset: int) -> None:
    _checked(_libc.prctl(SET_NO_NEW_PRIVILEGES, ctypes.c_ulong(1), ZERO, ZERO, ZERO))
    _checked(_libc.syscall(RESTRICT_SELF, ruleset, 0))


def keep_signals_inside() -> None:
    """From now on, what this thread starts can signal only the like. Older kernels cannot do that."""
    if landlock_version() < SCOPES_VERSION:
        return
    # Every ruleset refuses to move files between folders unless it grants that.
    ruleset = _create_ruleset(MOVE, SCOPE_SIGNALS)
    try:
        _add_rule(ruleset, "/", MOVE)
        _restrict_thread_to(ruleset)
    finally:
        os.close(ruleset)


def _checked(result: int) -> int:
    if result < 0:
        raise ToolError(f"The sandbox could not start, so nothing ran: {os.strerror(ctypes.get_errno())}.")
    return result
