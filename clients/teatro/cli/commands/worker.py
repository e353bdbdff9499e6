"""`teatro worker`."""

from typing import Annotated

import typer

from teatro.calling_process import require_own_process
from teatro.cli.common import warn
from teatro_core.transport.tickets import argument_warning

app = typer.Typer(add_completion=False)


@app.command(epilog="Example: teatro worker pool.ticket --label gpu --capacity 4")
def worker(
    ticket: Annotated[
        str | None,
        typer.Argument(metavar="[TICKET]", help="A ticket, a file that holds one, or - (default: TEATRO_TICKET)."),
    ] = None,
    labels: Annotated[
        list[str] | None, typer.Option("--label", metavar="LABEL", help="A name that --on can ask for.")
    ] = None,
    root: Annotated[
        str | None, typer.Option(metavar="DIR", help="The project on this machine. Without it, a snapshot is sent.")
    ] = None,
    capacity: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=1024, help="Calls that run at once (default: one a core).")
    ] = None,
) -> None:
    """Run tool calls for another machine's broker, until stopped."""
    require_own_process()
    from teatro.services.workers.starting import become_worker

    if warning := argument_warning(ticket):
        warn(warning)
    become_worker(ticket, labels or (), root, capacity)
