"""`teatro undo`."""

from typing import Annotated

import typer

from teatro.cli.common import FolderOption, JsonFlag, print_listing, warn
from teatro.cli.undoing import CheckpointArgument, ForceFlag, KeepFlag, PreviewFlag, restore
from teatro.sdk.sync import Client
from teatro.services import checkpoints
from teatro_core.messages.checkpoints import CheckpointRequest

app = typer.Typer(add_completion=False)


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
    if listing or checkpoint == "list":
        with Client(folder, notify=warn) as client:
            print_listing(checkpoints.listing(client), checkpoints.COLUMNS, as_json, checkpoints.NONE_YET)
    else:
        request = CheckpointRequest("undo", checkpoint, "", preview, checkpoints.on_conflict(keep, force), confirm)
        restore(folder, request, as_json, conversation)
