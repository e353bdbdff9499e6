"""`teatro workers`."""

import sys

import typer

from teatro import Client
from teatro.cli.common import JsonFlag, warn
from teatro.render import views

app = typer.Typer(add_completion=False)


@app.command(epilog="Example: teatro workers --json")
def workers(as_json: JsonFlag = False) -> None:
    """List the workers that are connected, with their load."""
    from teatro.services.workers.listing import rows_of

    with Client(notify=warn) as client:
        found = client.complete(client.operations.workers())
    views.WORKERS.print(rows_of(found), as_json)
    if (waiting := views.waiting_calls(found)) and not as_json:
        print(waiting, file=sys.stderr)
