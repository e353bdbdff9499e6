"""Finds which sandbox this system offers, and says how to get one."""

import contextlib
import os
import sys
from typing import Literal

from teatro_core.runtime.home import Home

Mechanism = Literal["bubblewrap", "landlock", "seatbelt", ""]

SANDBOX_EXEC = "/usr/bin/sandbox-exec"
# Never PATH, which may lead into a project: this program runs outside the sandbox.
BUBBLEWRAP_FOLDERS = ("/usr/bin", "/bin", "/usr/local/bin", "/run/current-system/sw/bin")
OLDEST_LANDLOCK = 3  # Linux 6.2; before it, any file could be truncated


def available_mechanism(home: Home | None = None) -> Mechanism:
    """Returns the best mechanism that works. With `home`, a passed bubblewrap test is cached until reboot."""
    if sys.platform == "darwin":
        return "seatbelt" if os.access(SANDBOX_EXEC, os.X_OK) else ""
    if _bubblewrap_works(home):
        return "bubblewrap"
    return "landlock" if landlock_version() >= OLDEST_LANDLOCK else ""


def remedy(mechanism: Mechanism) -> str:
    """Says how to get a sandbox, or a stronger one. Returns an empty string if this system has the best."""
    if mechanism in ("bubblewrap", "seatbelt"):
        return ""
    if sys.platform != "linux":
        return "This system has no sandbox that Teatro can use. Run Teatro in a container."
    if find_bubblewrap():
        return (
            "bubblewrap is installed but may not create namespaces. Allow unprivileged user namespaces "
            "(on Ubuntu, with an AppArmor profile for bwrap), then run `teatro daemon stop --all`."
        )
    return "Install the bubblewrap package, then run `teatro daemon stop --all`."


def find_bubblewrap() -> str:
    return next((path for folder in BUBBLEWRAP_FOLDERS if os.access(path := folder + "/bwrap", os.X_OK)), "")


def landlock_version() -> int:
    """Returns the kernel's Landlock ABI version, or a negative number."""
    if sys.platform != "linux":
        return -1
    import ctypes

    create_ruleset, ask_version = 444, 1
    return int(ctypes.CDLL(None).syscall(create_ruleset, None, ctypes.c_size_t(0), ask_version))


def _bubblewrap_works(home: Home | None) -> bool:
    program = find_bubblewrap()
    if not program:
        return False
    conditions = ""
    with contextlib.suppress(OSError), open("/proc/sys/kernel/random/boot_id") as boot:
        conditions = f"{boot.read()} {os.readlink('/proc/self/ns/mnt')} {os.stat(program).st_ctime_ns}"
    if home and conditions:
        with contextlib.suppress(OSError), open(home.file("run", "bubblewrap")) as record:
            if record.read() == conditions:
                return True
    trial = [program, "--unshare-pid", "--as-pid-1", "--ro-bind", "/", "/", "--proc", "/proc", "/bin/sh", "-c", ":"]
    quiet = [(os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0)]
    if os.waitpid(os.posix_spawn(program, trial, {}, file_actions=quiet), 0)[1]:
        return False
    if home:
        with contextlib.suppress(OSError), open(home.file("run", "bubblewrap"), "w") as record:
            record.write(conditions)
    return True
