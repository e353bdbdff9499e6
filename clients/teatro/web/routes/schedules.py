"""Schedules and their runs."""

from typing import Annotated

from msgspec import Meta

from teatro.services.schedules.service import ScheduleInfo, ScheduleService
from teatro.web.daemon import Daemon
from teatro.web.registry import Body, background, route
from teatro.web.schedule_runner import Runner
from teatro_core.messages.schedules import Run


class ScheduleChange(Body, frozen=True):
    enabled: bool


@route("GET", "/v1/schedules")
async def list_schedules(daemon: Daemon, runs: Annotated[int, Meta(ge=0, le=100)] = 10) -> list[ScheduleInfo]:
    """The project's schedules, each with its latest runs."""
    return await daemon.client.complete(ScheduleService(daemon.client.operations).listing(runs))


@route("POST", "/v1/schedules/{name}/runs")
async def run_schedule(daemon: Daemon, name: str, wait: bool = False) -> Run:
    """Run a trusted schedule now. The reply comes when the run has started or, with `wait`, ended."""
    return await daemon.client.complete(ScheduleService(daemon.client.operations).run_now(name, wait))


@route("PATCH", "/v1/schedules/{name}")
async def change_schedule(daemon: Daemon, name: str, body: ScheduleChange) -> None:
    """Enable or disable a schedule. This does not trust it."""
    ScheduleService(daemon.client.operations).folder.set_enabled(name, body.enabled)


@background
async def run_schedules(daemon: Daemon) -> None:
    await Runner(lambda: daemon.connect(daemon.project), daemon.task_arguments).run()
