"""`teatro doctor`."""

import os
import sys

import typer

from teatro.cli.common import FolderOption, JsonFlag, print_json, working_folder
from teatro.plain_text import wants_colour
from teatro.render import reports

app = typer.Typer(add_completion=False)


@app.command(epilog="Example: teatro doctor --json")
def doctor(folder: FolderOption = None, as_json: JsonFlag = False) -> int:
    """Check the settings, the model and this machine, and say how to mend each fault."""
    from teatro.services.health.doctor import examine

    checks = []
    for check in examine(working_folder(folder), os.environ):
        checks.append(check)
        if not as_json:
            print(reports.diagnosis(check, wants_colour(sys.stdout)), flush=True)
    if as_json:
        print_json(checks)
    return int(any(check.status == "fault" for check in checks))
