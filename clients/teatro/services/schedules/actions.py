"""Lists, adds and runs schedules, and warns of what would keep one from running."""

from collections.abc import Iterable, Sequence
from typing import Annotated

from msgspec import Meta

from teatro.plain_text import local_time
from teatro.sdk.connection import Operation
from teatro.sdk.inputs import checked_goal, valid_text
from teatro.sdk.operations import Operations
from teatro.services.daemons import lifecycle
from teatro.services.schedules.format import new_text, tool_names
from teatro.services.schedules.service import ScheduleInfo, ScheduleService
from teatro_core.messages.schedules import OPEN, Run


def listing(operations: Operations) -> Operation[list[ScheduleInfo]]:
    rows = yield from ScheduleService(operations).listing(5)
    for row in rows:
        if row.state in ("broken", "untrusted"):
            operations.notify(row.problem)
        if missed := next((run for run in row.runs[:2] if run.status == "missed"), None):
            operations.notify(f"{row.name} missed its run of {local_time(missed.due)}. {missed.note}")
    _warn_if_unsettled(operations, (run for row in rows for run in row.runs))
    if any(row.state == "enabled" for row in rows):
        _warn_if_no_daemon(operations)
    return rows


def add(
    operations: Operations,
    name: str,
    duty: str,
    *,
    cron: str,
    timezone: str = "",
    tool: Sequence[str] = (),
    allow: Sequence[str] = (),
    catch_up: bool = False,
) -> Operation[str]:
    """Returns the path of the new file."""
    service = ScheduleService(operations)
    lists = ([valid_text(word) for word in words] for words in (tool, allow))
    text = new_text(valid_text(cron), checked_goal(duty), valid_text(timezone), catch_up, *lists)
    if tool:
        yield from service.check_tools(tool_names(tool))
    path = service.folder.add(name, text).path
    _warn_if_no_daemon(operations)
    return path


def run(operations: Operations, name: str, *, wait: bool = False) -> Operation[Run]:
    service = ScheduleService(operations)
    service.folder.find(name).runnable()
    lifecycle.require(operations.home, operations.project)
    fired = yield from service.run_now(name, to_end=False)
    if wait:
        fired = yield from service.follow(fired)
    if fired.note:
        operations.notify(fired.note)
    return fired


def runs(
    operations: Operations, name: str = "", *, limit: Annotated[int, Meta(ge=1, le=100)] = 20
) -> Operation[Sequence[Run]]:
    service = ScheduleService(operations)
    rows = yield from service.runs(name and service.folder.find(name).name, limit)
    _warn_if_unsettled(operations, rows)
    return rows


def set_enabled(enabled: bool, operations: Operations, name: str) -> str:
    """Returns the schedule's name as its file spells it."""
    entry = ScheduleService(operations).folder.set_enabled(name, enabled)
    if enabled and entry.problem:
        operations.notify(entry.problem)
    elif enabled:
        _warn_if_no_daemon(operations)
    return entry.name


def _warn_if_no_daemon(operations: Operations) -> None:
    if not lifecycle.find(operations.home, operations.project):
        operations.notify("Schedules run only while the project's daemon does. Start it with `teatro daemon start`.")


def _warn_if_unsettled(operations: Operations, runs: Iterable[Run]) -> None:
    names = ", ".join(dict.fromkeys(run.schedule for run in runs if run.status in OPEN))
    if names and not lifecycle.find(operations.home, operations.project):
        operations.notify(
            f"The last run of {names} may be over. No daemon is there to record its end, and the next one will."
        )
