"""`teatro cost`."""

import typer
from msgspec.structs import replace

from teatro.cli.common import FolderOption, JsonFlag, SessionArgument, print_json, print_listing, warn
from teatro.sdk.sync import Client
from teatro.services.usage import SPENDING_COLUMNS, cost_summary
from teatro_core.runtime.errors import NotFoundError

app = typer.Typer(add_completion=False)


@app.command(epilog="Example: teatro cost 7 --json")
def cost(session: SessionArgument = "", as_json: JsonFlag = False, folder: FolderOption = None) -> None:
    """Show the tokens and dollars of a session, this project, today and the last 30 days."""
    with Client(folder, notify=warn) as client:
        try:
            number = str(client.find(session).id)
        except NotFoundError:
            if session:
                raise
            number = None
        summary = cost_summary(client.operations.home, client.operations.project, number)
    names = {"session": f"Session {number}", "project": "This project", "today": "Today, all projects"}
    rows = {key: replace(row, name=names.get(key, "Last 30 days, all projects")) for key, row in summary.items()}
    if as_json:
        print_json(rows)
    else:
        print_listing(list(rows.values()), {"": lambda row: row.name} | SPENDING_COLUMNS, as_json=False)
