"""`teatro invite`."""

import os
import stat
import sys
from contextlib import suppress
from typing import Annotated

import typer

from teatro.cli.common import JsonFlag, print_json
from teatro.plain_text import local_time
from teatro.remote import access
from teatro_core.runtime.home import Home
from teatro_core.transport.tickets import PeerRole

app = typer.Typer(add_completion=False)


@app.command(epilog="Example: teatro invite worker --pool --expires 30d > ~/pool.ticket")
def invite(
    role: Annotated[PeerRole, typer.Argument(help="A client can do all that you can here; a worker runs tool calls.")],
    name: Annotated[str, typer.Option("--name", metavar="NAME", help="Its name in `teatro peers list`.")] = "",
    pool: Annotated[bool, typer.Option("--pool", help="Let any number of workers use the ticket.")] = False,
    expires: Annotated[str, typer.Option(metavar="TIME", help="How long it can be used, such as 30m or 7d.")] = "1h",
    address: Annotated[
        str | None, typer.Option(metavar="tcp://HOST:PORT", help="Where the other machine finds this one.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Print a ticket that admits another machine."""
    ticket = access.invite(Home(), role, name.strip(), pool, expires, address)
    with suppress(OSError):  # the shell made the file, by default for all to read
        if stat.S_ISREG(os.fstat(1).st_mode):
            os.fchmod(1, 0o600)
    if as_json:
        print_json({"ticket": ticket.text(), "address": ticket.address, "role": role, "expires": ticket.expires})
        return
    print(ticket.text(), flush=True)
    use = "teatro remote add NAME TICKET" if role == "client" else "teatro worker TICKET"
    until = local_time(ticket.expires)
    print(
        f"This secret admits {'any number of workers' if pool else f'one {role}'} at {ticket.address} until {until}.",
        f"On the other machine, run: {use}",
        sep="\n",
        file=sys.stderr,
    )
