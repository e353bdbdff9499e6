"""Decides what the passing of time means for one schedule. It reads no clock and does no I/O."""

from itertools import islice, takewhile
from typing import NamedTuple

from teatro_core.messages.schedules import Timetable, Trigger
from teatro_lib.cron import GRACE_SECONDS, times_after

MAX_SETBACK_SECONDS = 25 * 3600  # a clock that goes back further was wrong before, and is not waited for
MAX_COUNTED = 1000


class Firing(NamedTuple):
    """Says what came due up to `through`. `missed` holds the first of the times that passed with no run."""

    through: float
    missed: tuple[float, ...] = ()
    run: tuple[Trigger, float] | None = None


def fire(timetable: Timetable, through: float | None, last_recorded: float, now: float) -> Firing:
    """Decides which times were missed and which is due. It starts at most one run, however much time has passed.

    `through` is from the last call, and None for a timetable that is new. `last_recorded` is the latest time up to
    `now` that has a run already, which keeps even a clock that was far off from repeating it.
    """
    if through is None or through > now + MAX_SETBACK_SECONDS:
        return Firing(now)
    through = max(through, last_recorded)

    def passed(after: float) -> list[float]:
        times = times_after(timetable.cron, timetable.zone, after)
        return list(islice(takewhile(lambda when: when <= now, times), MAX_COUNTED))

    due = max(passed(max(through, now - GRACE_SECONDS)), default=None)
    missed = tuple(when for when in passed(through) if when != due)
    if due is not None:
        return Firing(now, missed, ("cron", due))
    return Firing(max(through, now), missed, ("catch-up", now) if missed and timetable.catch_up else None)
