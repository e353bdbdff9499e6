"""What a process hands on to its children: resource limits, processors and priority.

Teatro's processes inherit these from whichever caller started them, so each task brings its own client's.
"""

import os
import resource
import sys

from teatro_core.messages.base import Record

UNLIMITED = resource.RLIM_INFINITY
# Each resource has a flag of bash's `ulimit`, which counts in this unit.
ULIMIT_FLAGS = {
    "AS": ("v", 1024),
    "CORE": ("c", 1024),
    "CPU": ("t", 1),
    "DATA": ("d", 1024),
    "FSIZE": ("f", 1024),
    "MEMLOCK": ("l", 1024),
    "NOFILE": ("n", 1),
    "NPROC": ("u", 1),
    "STACK": ("s", 1024),
}


class ProcessLimits(Record, frozen=True):
    """`resources` holds each soft and hard limit. `cpus` is a hexadecimal mask, and is empty on a system with none."""

    resources: dict[str, tuple[int, int]]
    cpus: str
    nice: int

    def can_reach(self, wanted: "ProcessLimits") -> bool:
        """Whether a process with these limits may take on the wanted ones, which only root may do in every case."""
        hard_limits = ((self.resources[name][1], hard) for name, (_, hard) in wanted.resources.items())
        return self.nice <= wanted.nice and not any(is_below(*pair) for pair in hard_limits)

    def is_tighter_than(self, other: "ProcessLimits") -> bool:
        soft_limits = ((self.resources[name][0], soft) for name, (soft, _) in other.resources.items())
        lacks_cpus = int(other.cpus or "0", 16) & ~int(self.cpus or "0", 16)
        return bool(lacks_cpus) or not self.can_reach(other) or any(is_below(*pair) for pair in soft_limits)


def is_below(limit: int, other: int) -> bool:
    return limit != UNLIMITED and (other == UNLIMITED or limit < other)


def limits_of(pid: int = 0) -> ProcessLimits:
    """This process's limits or, on Linux alone, another's."""
    nice = os.getpriority(os.PRIO_PROCESS, pid)
    if sys.platform != "linux":
        return ProcessLimits({name: resource.getrlimit(_number(name)) for name in ULIMIT_FLAGS}, "", nice)
    cpus = f"{sum(1 << cpu for cpu in os.sched_getaffinity(pid)):x}"
    return ProcessLimits({name: resource.prlimit(pid, _number(name)) for name in ULIMIT_FLAGS}, cpus, nice)


def take_on(limits: ProcessLimits) -> None:
    """Gives this process limits that it can reach."""
    for name, pair in limits.resources.items():
        resource.setrlimit(_number(name), pair)
    if sys.platform == "linux":
        mask = int(limits.cpus, 16)
        os.sched_setaffinity(0, [cpu for cpu in range(mask.bit_length()) if mask >> cpu & 1])
    os.setpriority(os.PRIO_PROCESS, 0, limits.nice)


def _number(name: str) -> int:
    return int(getattr(resource, f"RLIMIT_{name}"))
