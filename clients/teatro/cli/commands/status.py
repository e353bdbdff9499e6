"""`teatro status`."""

import typer

from teatro.cli.common import FolderOption, JsonFlag, print_value
from teatro.cli.settings_common import caller_in
from teatro.render import views
from teatro.services.health.status import current_status

app = typer.Typer(add_completion=False)


@app.command(epilog="Example: teatro status --json")
def status(folder: FolderOption = None, as_json: JsonFlag = False) -> None:
    """Show the model in use and what is running."""
    found = current_status(caller_in(folder).chooser())
    print_value(found, as_json, views.status(found))
