"""Listing, adding and running schedules. A change returns a sentence that says what was done."""

from collections.abc import Iterable, Sequence
from typing import Annotated

from msgspec import Meta

from teatro.plain_text import local_time
from teatro.sdk.inputs import checked_goal, valid_text
from teatro.services.caller import Caller
from teatro.services.daemons import lifecycle
from teatro.services.schedules.format import new_text, tool_names
from teatro.services.schedules.service import ScheduleInfo, ScheduleService
from teatro_core.messages.schedules import OPEN, Run


def listing(caller: Caller) -> list[ScheduleInfo]:
    with caller.client as client:
        rows = client.complete(_service(caller).listing(5))
    for row in rows:
        if row.state in ("broken", "untrusted"):
            caller.warn(row.problem)
        if missed := next((run for run in row.runs[:2] if run.status == "missed"), None):
            caller.warn(f"{row.name} missed its run of {local_time(missed.due)}. {missed.note}")
    _warn_if_unsettled(caller, (run for row in rows for run in row.runs))
    if any(row.state == "enabled" for row in rows):
        _warn_if_no_daemon(caller)
    return rows


def add(
    caller: Caller,
    name: str,
    duty: str,
    *,
    cron: str,
    timezone: str = "",
    tool: Sequence[str] = (),
    allow: Sequence[str] = (),
    catch_up: bool = False,
) -> str:
    lists = ([valid_text(word) for word in words] for words in (tool, allow))
    text = new_text(valid_text(cron), checked_goal(duty), valid_text(timezone), catch_up, *lists)
    if tool:
        with caller.client as client:
            client.complete(_service(caller).check_tools(tool_names(tool)))
    path = _service(caller).folder.add(name, text).path
    _warn_if_no_daemon(caller)
    return f"Wrote {path}."


def run(caller: Caller, name: str, *, wait: bool = False) -> Run:
    with caller.client as client:
        service = _service(caller)
        service.folder.find(name).runnable()
        lifecycle.require(caller.home, caller.project)
        fired = client.complete(service.run_now(name, to_end=False))
        if wait:
            fired = client.complete(service.follow(fired))
    if fired.note:
        caller.warn(fired.note)
    return fired


def runs(caller: Caller, name: str = "", *, limit: Annotated[int, Meta(ge=1, le=100)] = 20) -> Sequence[Run]:
    with caller.client as client:
        service = _service(caller)
        rows = client.complete(service.runs(name and service.folder.find(name).name, limit))
    _warn_if_unsettled(caller, rows)
    return rows


def enable(caller: Caller, name: str) -> str:
    entry = _service(caller).folder.set_enabled(name, True)
    if entry.problem:
        caller.warn(entry.problem)
    else:
        _warn_if_no_daemon(caller)
    return f"{entry.name} is enabled."


def disable(caller: Caller, name: str) -> str:
    return f"{_service(caller).folder.set_enabled(name, False).name} is disabled."


def _service(caller: Caller) -> ScheduleService:
    return ScheduleService(caller.client.operations)


def _warn_if_no_daemon(caller: Caller) -> None:
    if not lifecycle.find(caller.home, caller.project):
        caller.warn("Schedules run only while the project's daemon does. Start it with `teatro daemon start`.")


def _warn_if_unsettled(caller: Caller, runs: Iterable[Run]) -> None:
    names = ", ".join(dict.fromkeys(run.schedule for run in runs if run.status in OPEN))
    if names and not lifecycle.find(caller.home, caller.project):
        caller.warn(
            f"The last run of {names} may be over. No daemon is there to record its end, and the next one will."
        )
