"""`teatro audit`."""

from typing import Annotated

import typer

from teatro.cli.common import FolderOption, JsonFlag
from teatro.cli.settings_common import caller_in
from teatro.render import views
from teatro.services import usage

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
    views.AUDIT.print(usage.audit(caller_in(folder).operations, count, session=session, tool=tool), as_json)
