"""`teatro init`"""

from typing import Annotated

import typer

from teatro.cli.common import FolderOption, say
from teatro.cli.settings_common import caller_in
from teatro.config.scaffold import initialise

app = typer.Typer(add_completion=False)


@app.command(epilog="Example: teatro init --agents")
def init(
    agents: Annotated[bool, typer.Option("--agents", help="Have the model write AGENTS.md from the code.")] = False,
    folder: FolderOption = None,
) -> int:
    """Create the project's .teatro/ and, if it has no instructions yet, a TEATRO.md."""
    if agents:
        from teatro.cli.commands.exec import start
        from teatro.cli.flags import TaskFlags
        from teatro.services.skills.prompts import WRITE_AGENTS_MD

        return start(
            WRITE_AGENTS_MD, TaskFlags(new=True, no_stdin=True, title="Write AGENTS.md", folder=folder), chat=False
        )
    made = initialise(caller_in(folder).scope(project=True, in_home=False))
    say("\n".join(f"Created {path}" for path in made) or "This project is already set up.")
    return 0
