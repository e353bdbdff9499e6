"""`teatro ps`."""

import time

import typer

from teatro import Client
from teatro.cli.common import JsonFlag, print_listing, warn
from teatro_core.messages.broker import Process
from teatro_core.runtime.home import Home
from teatro_core.runtime.startup import supervisor_pid

app = typer.Typer(add_completion=False)


@app.command(epilog="Example: teatro ps --json")
def ps(as_json: JsonFlag = False) -> None:
    """List Teatro's processes."""
    processes: list[Process] = []
    if supervisor_pid(Home()) is not None:
        with Client("/", notify=warn) as client:  # the current folder may be gone
            processes = client.processes()
    print_listing(
        processes,
        {"ROLE": lambda p: p.role, "PID": lambda p: p.pid, "UP": lambda p: f"{time.time() - p.started:.0f}s"},
        as_json,
        "Nothing is running. The next task starts what it needs.",
    )
