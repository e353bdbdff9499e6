"""Reads and sets what a process hands on to its children: resource limits, processors and priority.

Teatro's processes inherit these from whichever caller started them, so each task brings its own client's.
"""

import os
import resource
import sys

from teatro_core.messages.process_limits import ProcessLimits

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


def limits_of(pid: int = 0) -> ProcessLimits:
    """This process's limits or, on Linux alone, another's."""
    nice = os.getpriority(os.PRIO_PROCESS, pid)
    if sys.platform != "linux":
        resources = {name: resource.getrlimit(_number(name)) for name in ULIMIT_FLAGS}
        return ProcessLimits(resources=resources, cpus="", nice=nice)
    cpus = f"{sum(1 << cpu for cpu in os.sched_getaffinity(pid)):x}"
    resources = {name: resource.prlimit(pid, _number(name)) for name in ULIMIT_FLAGS}
    return ProcessLimits(resources=resources, cpus=cpus, nice=nice)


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
