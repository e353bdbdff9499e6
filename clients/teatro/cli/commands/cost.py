"""`teatro cost`."""

import typer

from teatro.cli.common import FolderOption, JsonFlag, SessionArgument, print_json
from teatro.cli.settings_common import caller_in
from teatro.render import views
from teatro.services import usage

app = typer.Typer(add_completion=False)


@app.command(epilog="Example: teatro cost 7 --json")
def cost(session: SessionArgument = "", as_json: JsonFlag = False, folder: FolderOption = None) -> None:
    """Show the tokens and dollars of a session, this project, today and the last 30 days."""
    caller = caller_in(folder)
    rows = usage.cost_summary(caller, usage.session_number(caller, session))
    if as_json:
        print_json(rows)
    else:
        views.COST.print(list(rows.values()), as_json=False)
