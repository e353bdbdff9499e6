"""`teatro status`."""

import typer

from teatro.cli.common import FolderOption, JsonFlag, print_json
from teatro.cli.settings_common import open_chooser, say_fields
from teatro.services.health.status import current_status

app = typer.Typer(add_completion=False)


@app.command(epilog="Example: teatro status --json")
def status(folder: FolderOption = None, as_json: JsonFlag = False) -> None:
    """Show the model in use and what is running."""
    found = current_status(open_chooser(folder))
    if as_json:
        print_json(found)
        return
    is_well = found.broker in ("running", "stopped")
    say_fields(
        {
            "Version": found.version,
            "Project": found.project,
            "Trust": None if found.trust == "not needed" else found.trust,
            "Model": found.model,
            "Key": found.key_source or (found.model and "none"),
            "Problem": found.problem,
            "Broker": found.broker if is_well else f"{found.broker}; see `teatro doctor`",
            "Running tasks": found.running_tasks,
            "Local model": None if found.local_model == "stopped" else found.local_model,
        }
    )
