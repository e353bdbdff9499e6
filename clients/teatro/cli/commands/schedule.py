"""`teatro schedule`"""

import sys
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated

import typer

from teatro.calling_process import require_own_process
from teatro.cli.common import FolderOption, JsonFlag, print_json, print_listing, warn
from teatro.cli.settings_common import say
from teatro.sdk.inputs import checked_goal, valid_text
from teatro.sdk.result import EXIT_CODES
from teatro.sdk.sync import Client
from teatro.services.daemons import lifecycle
from teatro_core.messages.schedules import OPEN, Run
from teatro_core.runtime.errors import TeatroError, UsageError

if TYPE_CHECKING:
    from teatro.services.schedules.service import ScheduleService

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    help="Have the project's daemon run tasks at set times.",
    epilog='Example: teatro schedule add brief "Sum up yesterday\'s commits" --cron "0 8 * * mon-fri"',
)

Name = Annotated[str, typer.Argument(metavar="NAME", help="The file's name, without .md.")]
AnyName = Annotated[str, typer.Argument(metavar="[NAME]", help="By default all of them.", show_default=False)]


@app.command("list", epilog="Example: teatro schedule list --json")
def list_schedules(folder: FolderOption = None, as_json: JsonFlag = False) -> None:
    """Show each schedule with its next time and its last run."""
    with Client(folder, notify=warn) as client:
        rows = client.complete(_desk(client).listing(5))
    print_listing(
        rows,
        {
            "NAME": lambda row: row.name,
            "CRON": lambda row: f"{row.cron} {row.timezone or ''}",
            "STATE": lambda row: row.state,
            "NEXT": lambda row: _local(row.next),
            "LAST": lambda row: f"{_local(row.runs[0].due)} {row.runs[0].status}" if row.runs else "",
        },
        as_json,
        "This project has no schedules. `teatro schedule add` writes one.",
    )
    for row in rows:
        if row.state in ("broken", "untrusted"):
            warn(row.problem)
        if missed := next((run for run in row.runs[:2] if run.status == "missed"), None):
            warn(f"{row.name} missed its run of {_local(missed.due)}. {missed.note}")
    _warn_if_unsettled(client, (run for row in rows for run in row.runs))
    if any(row.state == "enabled" for row in rows):
        _warn_if_no_daemon(client)


@app.command(epilog='Example: teatro schedule add fetch "Report new commits" --cron @hourly --allow "bash git fetch"')
def add(
    name: Name,
    duty: Annotated[str, typer.Argument(metavar="DUTY", help="What to do each time.")],
    cron: Annotated[str, typer.Option("--cron", help="Minute, hour, day, month and weekday.")],
    zone: Annotated[str, typer.Option("--timezone", help="Such as Asia/Tokyo. By default the system's.")] = "",
    tools: Annotated[list[str] | None, typer.Option("--tool", help="Offer only this tool. Repeatable.")] = None,
    allow: Annotated[
        list[str] | None, typer.Option("--allow", help='What it may do unasked: "TOOL [PATTERN]". Repeatable.')
    ] = None,
    catch_up: Annotated[bool, typer.Option("--catch-up", help="Make up for missed runs, with one run.")] = False,
    folder: FolderOption = None,
) -> None:
    """Write a schedule to .teatro/schedules/, and trust it."""
    from teatro.services.schedules.format import new_text, tool_names

    lists = ([valid_text(word) for word in words or ()] for words in (tools, allow))
    text = new_text(valid_text(cron), checked_goal(duty), valid_text(zone), catch_up, *lists)
    with Client(folder) as client:
        if tools:
            client.complete(_desk(client).check_tools(tool_names(tools)))
        say(f"Wrote {_desk(client).folder.add(name, text).path}.")
        _warn_if_no_daemon(client)


@app.command(epilog="Example: teatro schedule run brief --wait")
def run(
    name: Name,
    wait: Annotated[bool, typer.Option("--wait", help="Print its answer, and exit as a task does.")] = False,
    folder: FolderOption = None,
    as_json: JsonFlag = False,
) -> int:
    """Have the daemon run a schedule now, even a disabled one."""
    from teatro.services.schedules.service import session_name

    with Client(folder, notify=warn) as client:
        desk = _desk(client)
        desk.folder.find(name).runnable()
        lifecycle.require(client.operations.home, client.operations.project)
        fired = client.complete(desk.run_now(name, to_end=False))
        if wait:
            fired = client.complete(desk.follow(fired))
    if as_json:
        print_json(fired)
    elif fired.status == "running":
        say(f"Started. `teatro attach {session_name(fired.schedule)}` follows it.")
    elif fired.result:
        say(fired.result)
    if fired.note:
        warn(fired.note)
    return 0 if fired.status == "running" else EXIT_CODES.get(fired.status, TeatroError.exit_code)


@app.command(epilog="Example: teatro schedule runs brief")
def runs(
    name: AnyName = "",
    limit: Annotated[int, typer.Option("--limit", min=1, max=100, help="The most to show of each schedule.")] = 20,
    folder: FolderOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Show past runs, with those that were missed or skipped."""
    with Client(folder, notify=warn) as client:
        desk = _desk(client)
        rows = client.complete(desk.runs(name and desk.folder.find(name).name, limit))
    print_listing(
        rows,
        {
            "NAME": lambda row: row.schedule,
            "DUE": lambda row: _local(row.due),
            "TRIGGER": lambda row: row.trigger,
            "STATUS": lambda row: row.status,
            "OUTCOME": lambda row: row.note or row.result,
        },
        as_json,
        "Nothing has run yet.",
    )
    _warn_if_unsettled(client, rows)


@app.command(epilog="Example: teatro schedule enable brief")
def enable(name: Name, folder: FolderOption = None) -> None:
    """Set `enabled: true` in a schedule's file."""
    client = Client(folder)
    entry = _desk(client).folder.set_enabled(name, True)
    say(f"{entry.name} is enabled.")
    warn(entry.problem) if entry.problem else _warn_if_no_daemon(client)


@app.command(epilog="Example: teatro schedule disable brief")
def disable(name: Name, folder: FolderOption = None) -> None:
    """Set `enabled: false` in a schedule's file. A run under way goes on."""
    say(f"{_desk(Client(folder)).folder.set_enabled(name, False).name} is disabled.")


@app.command(epilog="Example: teatro schedule trust brief")
def trust(
    name: AnyName = "",
    yes: Annotated[bool, typer.Option("-y", "--yes", help="Do not ask, even at a terminal.")] = False,
    folder: FolderOption = None,
) -> None:
    """Show the schedules that are new or changed, and let them run."""
    files = _desk(Client(folder)).folder
    entries = [files.find(name)] if name else files.entries()
    if name and entries[0].fault:
        raise UsageError(entries[0].fault)
    doubted = [entry for entry in entries if entry.schedule and not entry.trusted]
    if asks := doubted and not yes and sys.stdin.isatty():
        require_own_process()
    for entry in entries:
        if entry.fault:
            warn(entry.fault)
    for line in (line for entry in doubted for line in entry.subjects()):
        say(line)
    if asks and not typer.confirm("Let these run unattended?", err=True):
        raise TeatroError("They stay untrusted.")
    files.trust(doubted)
    say("Trusted, each until its file changes." if doubted else "No schedule waits for trust.")


def _desk(client: Client) -> "ScheduleService":
    from teatro.services.schedules.service import ScheduleService

    return ScheduleService(client.operations)


def _local(when: float | None) -> str:
    return "" if when is None else time.strftime("%Y-%m-%d %H:%M", time.localtime(when))


def _warn_if_no_daemon(client: Client) -> None:
    if not lifecycle.find(client.operations.home, client.operations.project):
        warn("Schedules run only while the project's daemon does. Start it with `teatro daemon start`.")


def _warn_if_unsettled(client: Client, runs: Iterable[Run]) -> None:
    names = ", ".join(dict.fromkeys(run.schedule for run in runs if run.status in OPEN))
    if names and not lifecycle.find(client.operations.home, client.operations.project):
        warn(f"The last run of {names} may be over. No daemon is there to record its end, and the next one will.")
