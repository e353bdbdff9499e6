"""`teatro stats`."""

from typing import Annotated

import typer

from teatro import Client
from teatro.cli.common import FolderOption, JsonFlag, print_listing
from teatro.render.views import SPENDING_COLUMNS
from teatro.services.usage import MAX_DAYS
from teatro_lib.usage import Grouping

app = typer.Typer(add_completion=False)


@app.command(epilog="Example: teatro stats --by model --days 7")
def stats(
    by: Annotated[Grouping, typer.Option(help="What a row stands for.")] = "day",
    days: Annotated[int, typer.Option(min=1, max=MAX_DAYS, help="How far back to count.")] = 30,
    here: Annotated[bool, typer.Option("--project", help="Count this project alone, as --by session does.")] = False,
    as_json: JsonFlag = False,
    folder: FolderOption = None,
) -> None:
    """Show requests, tool calls, tokens and cost by day, model, project or session."""
    rows = Client(folder).usage(by, days, here)
    print_listing(rows, {by.upper(): lambda row: row.name or "(--memory)"} | SPENDING_COLUMNS, as_json, "No usage yet.")
