"""`teatro serve`."""

import sys
from typing import Annotated

import typer

from teatro.calling_process import require_own_process
from teatro.cli.common import working_folder
from teatro.cli.serving import HostOption, NameOption, PortOption, describe
from teatro.services.daemons.lifecycle import Launch
from teatro_core.runtime.home import Home

app = typer.Typer(add_completion=False)


@app.command(epilog="Example: teatro serve --root ~/shop --port 8700")
def serve(
    root: Annotated[
        str | None, typer.Option("--root", "-C", "--cwd", "--workspace", metavar="DIR", help="Serve this folder.")
    ] = None,
    port: PortOption = None,
    host: HostOption = None,
    name: NameOption = None,
    origins: Annotated[
        list[str] | None,
        typer.Option("--studio-origin", metavar="ORIGINS", help="Other sites whose pages may call the API."),
    ] = None,
    targets: Annotated[
        list[str] | None,
        typer.Option("--target-origin", metavar="ORIGINS", help="Private or loopback origins that tools may reach."),
    ] = None,
) -> None:
    """Run this project's daemon in the foreground."""
    require_own_process()
    from teatro.web import server

    launch = Launch(working_folder(root), name, host, port, _listed(origins), _listed(targets))
    # Under a service manager stdout is a log, where no token belongs.
    server.run(launch, lambda daemon: describe(Home(), daemon, with_token=sys.stdout.isatty()))


def _listed(values: list[str] | None) -> tuple[str, ...]:
    return tuple(word.strip() for value in values or () for word in value.split(",") if word.strip())
