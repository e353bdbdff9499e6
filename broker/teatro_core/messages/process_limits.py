"""The resource limits, processors and priority that a task brings from its client."""

import resource

from teatro_core.messages.base import Record

UNLIMITED = resource.RLIM_INFINITY


class ProcessLimits(Record, frozen=True, kw_only=True):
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
