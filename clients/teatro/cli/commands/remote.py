"""`teatro remote`."""

from typing import Annotated

import typer

from teatro.cli.common import JsonFlag, command_group, print_listing, warn
from teatro.remote import hosts
from teatro_core.runtime.errors import UsageError
from teatro_core.runtime.home import Home
from teatro_core.transport.tickets import argument_warning

app = command_group("Name the machines that `teatro --host NAME` drives.", "teatro remote add desk desk.ticket")

Name = Annotated[str, typer.Argument(metavar="NAME", help="What --host calls it.")]


@app.command(epilog="Example: teatro remote add desk desk.ticket -C code/shop")
def add(
    name: Name,
    ticket: Annotated[
        str | None,
        typer.Argument(help="A ticket, a file with one, - for stdin, or user@host for ssh. By default TEATRO_TICKET."),
    ] = None,
    folder: Annotated[
        str, typer.Option("-C", "--folder", metavar="DIR", help="The folder there in which commands start.")
    ] = "",
) -> None:
    """Enrol with another machine's broker, and save it under a name."""
    if warning := argument_warning(ticket):
        warn(warning)
    host = hosts.add(Home(), name, ticket, folder)
    print(f"Added {name} at {host.address}. Try: teatro --host {name} status")


@app.command("list", epilog="Example: teatro remote list --json")
def list_remotes(as_json: JsonFlag = False) -> None:
    """List the saved machines."""
    print_listing(
        [{"name": name, "address": host.address, "folder": host.folder} for name, host in hosts.saved(Home()).items()],
        {"NAME": lambda row: row["name"], "ADDRESS": lambda row: row["address"], "FOLDER": lambda row: row["folder"]},
        as_json,
        "No remote is saved. `teatro remote add NAME TICKET` adds one.",
    )


@app.command(epilog="Example: teatro remote folder desk code/blog")
def folder(name: Name, path: Annotated[str, typer.Argument(metavar="DIR", help="From the home folder there.")]) -> None:
    """Change the folder in which a machine's commands start."""
    hosts.set_folder(Home(), name, path)
    print(f"Commands on {name} now start in {path or 'the home folder'}.")


@app.command(epilog="Example: teatro remote remove desk")
def remove(name: Name) -> None:
    """Forget a machine. Its broker lists this one's key until `teatro peers revoke` there."""
    hosts.remove(Home(), name)
    print(f"Removed {name}.")


@app.command(hidden=True, epilog="Example: teatro --host me@desk status")
def bridge(name: str) -> None:
    """What `--host user@host` runs at the far end of ssh."""
    from teatro.remote import transports

    if not (name.isascii() and name.isalnum()):
        raise UsageError("Only `teatro --host user@host` runs this.")
    transports.bridge(Home(), name)
