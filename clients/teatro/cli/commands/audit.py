"""`teatro audit`."""

from typing import Annotated

import typer

from teatro.cli.common import FolderOption, JsonFlag, print_listing
from teatro.sdk.sync import Client
from teatro.services.usage import AUDIT_COLUMNS
from teatro_lib.audit import latest

app = typer.Typer(add_completion=False)


@app.command(epilog="Example: teatro audit 50 --tool bash")
def audit(
    count: Annotated[int, typer.Argument(min=1, help="How many of the latest calls.")] = 20,
    session: Annotated[int | None, typer.Option(help="Only this session's.")] = None,
    tool: Annotated[str | None, typer.Option(help="Only this tool's.")] = None,
    as_json: JsonFlag = False,
    folder: FolderOption = None,
) -> None:
    """Show this project's tool calls: when, how they ended, and who approved them."""
    place = Client(folder).operations
    entries = latest(place.home.project_store(place.project), count, None if session is None else str(session), tool)
    print_listing(entries, AUDIT_COLUMNS, as_json, "No tool call is on record.")
