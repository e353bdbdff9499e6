"""`teatro cost`."""

import typer

from teatro import Client
from teatro.cli.common import FolderOption, JsonFlag, SessionArgument, print_value, warn
from teatro.render import views

app = typer.Typer(add_completion=False)


@app.command(epilog="Example: teatro cost 7 --json")
def cost(session: SessionArgument = "", as_json: JsonFlag = False, folder: FolderOption = None) -> None:
    """Show the tokens and dollars of a session, this project, today and the last 30 days."""
    with Client(folder, notify=warn) as client:
        rows = client.cost(session)
    print_value(rows, as_json, views.cost(rows))
