"""`teatro peers`."""

from typing import Annotated

import typer

from teatro.cli.common import JsonFlag, command_group, print_listing
from teatro.plain_text import local_time, one_line
from teatro.remote import access
from teatro_core.runtime.home import Home

app = command_group("See and revoke the machines and tickets that the broker admits.", "teatro peers revoke laptop")


@app.command("list", epilog="Example: teatro peers list --json")
def list_peers(as_json: JsonFlag = False) -> None:
    """List peers and open tickets."""
    print_listing(
        access.peers(Home()),
        {
            "ID": lambda row: row.id,
            "NAME": lambda row: row.name,
            "ROLE": lambda row: row.role,
            "KIND": lambda row: f"in pool {row.pool}" if row.pool else row.kind,
            "STATE": lambda row: row.state,
            "EXPIRES": lambda row: local_time(row.expires),
        },
        as_json,
        "No other machine is admitted. `teatro invite` makes a ticket.",
    )


@app.command(epilog="Example: teatro peers revoke laptop")
def revoke(which: Annotated[str, typer.Argument(metavar="ID|NAME", help="A peer, a ticket or a pool.")]) -> None:
    """Take a key off the list, cut its connections off and cancel its tasks. A pool takes its workers with it."""
    for row in access.revoke(Home(), which):
        print(f"Revoked {row.id} {one_line(row.name, 80)}".rstrip())
