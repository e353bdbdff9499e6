"""Computes the times that a cron expression names in a time zone, as seconds since 1970."""

from collections.abc import Iterator
from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from cronsim import CronSim, CronSimError

from teatro_core.runtime.errors import UsageError

GRACE_SECONDS = 60  # a run that cannot start this soon after its time is missed
SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


def load_zone(zone: str) -> tzinfo:
    """Loads a zone by its IANA name, or from the path of a zone file."""
    try:
        if zone.startswith("/"):
            with open(zone, "rb") as file:
                return ZoneInfo.from_file(file)
        return UTC if zone == "UTC" else ZoneInfo(zone)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise UsageError(f"{zone!r} is not a time zone. Set timezone to a name such as Europe/Paris.") from None


def times_after(cron: str, zone: str, after: float) -> Iterator[float]:
    """Yields rising times. A fixed time of day comes once a day, even if a clock change skips or repeats it."""
    fields = SHORTHANDS.get(cron.lower(), cron).split()
    start = datetime.fromtimestamp(after - 60, load_zone(zone))
    try:
        seconds = sorted(CronSim(" ".join(fields), start).seconds)
    except (CronSimError, ValueError, TypeError) as error:
        cause = str(error).lower() if isinstance(error, CronSimError) else "bad field"
        example = 'Give minute, hour, day, month and weekday, as in "0 8 * * mon-fri".'
        raise UsageError(f"{cron[:80]!r} is not a cron expression: {cause}. {example}") from None
    # CronSim allows for a change of clocks only in five fields, so the seconds are added here.
    for minute in CronSim(" ".join(fields[-5:]), start):
        for second in seconds:
            # From within a repeated hour it also names times in the hour's first passing.
            if (when := minute.timestamp() + second) > after:
                yield (after := when)


def next_time(cron: str, zone: str, after: float) -> float | None:
    return next(times_after(cron, zone, after), None)


def format_time(when: float, zone: str) -> str:
    return datetime.fromtimestamp(when, load_zone(zone)).strftime("%Y-%m-%d %H:%M:%S %Z")
