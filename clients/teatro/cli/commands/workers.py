"""`teatro workers`."""

import sys

import typer

from teatro.cli.common import JsonFlag, print_listing, warn
from teatro.sdk.sync import Client

app = typer.Typer(add_completion=False)


@app.command(epilog="Example: teatro workers --json")
def workers(as_json: JsonFlag = False) -> None:
    """List the workers that are connected, with their load."""
    from teatro.services.workers.listing import rows_of, worker_list

    with Client(notify=warn) as client:
        found = client.complete(worker_list(client.operations))
    print_listing(
        rows_of(found),
        {
            "ID": lambda row: row.id,
            "MACHINE": lambda row: row.machine,
            "LABELS": lambda row: ",".join(row.labels),
            "RUNNING": lambda row: f"{row.running}/{row.capacity}",
        },
        as_json,
        "No worker is connected. `teatro invite worker` makes a ticket for one.",
    )
    if found.load.queued and not as_json:
        print(f"Waiting for a worker: {found.load.queued}", file=sys.stderr)
