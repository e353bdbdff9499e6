"""`teatro undo`."""

from typing import Annotated

import typer

from teatro import Client
from teatro.cli.common import FolderOption, JsonFlag, print_listing, print_value, warn
from teatro.render import checkpoints

app = typer.Typer(add_completion=False)

CheckpointArgument = Annotated[
    str, typer.Argument(metavar="[CHECKPOINT]", help="A number or a name; by default the latest.", show_default=False)
]
PreviewFlag = Annotated[bool, typer.Option("--preview", "--dry-run", help="Show the paths, and change nothing.")]
KeepFlag = Annotated[bool, typer.Option("--keep", help="Leave what is in conflict, and do the rest.")]
ForceFlag = Annotated[bool, typer.Option("--force", help="Overwrite the paths in conflict.")]


@app.command(epilog="Example: teatro undo --preview")
def undo(
    checkpoint: CheckpointArgument = "",
    listing: Annotated[bool, typer.Option("--list", help="List the checkpoints, newest first.")] = False,
    preview: PreviewFlag = False,
    confirm: Annotated[bool, typer.Option("--confirm", help="Needed to go back to a saved checkpoint.")] = False,
    conversation: Annotated[
        bool, typer.Option("--conversation", help="Also go on in a copy of the session that ends before the task.")
    ] = False,
    keep: KeepFlag = False,
    force: ForceFlag = False,
    as_json: JsonFlag = False,
    folder: FolderOption = None,
) -> None:
    """Take back what the last task changed in the project's files."""
    with Client(folder, notify=warn) as client:
        if listing or checkpoint == "list":
            print_listing(client.checkpoints(), checkpoints.COLUMNS, as_json, checkpoints.NONE_YET)
            return
        done = client.undo(
            checkpoint, preview=preview, confirm=confirm, conversation=conversation, keep=keep, force=force
        )
    print_value(done, as_json, checkpoints.report(done))
    checkpoints.require_applied(done, preview, confirm)
