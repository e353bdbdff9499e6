"""What `undo` and `redo` share."""

from typing import Annotated

import typer

from teatro.cli.common import print_json, warn
from teatro.sdk.sync import Client
from teatro.services import checkpoints
from teatro_core.messages.checkpoints import CheckpointRequest

CheckpointArgument = Annotated[
    str, typer.Argument(metavar="[CHECKPOINT]", help="A number or a name; by default the latest.", show_default=False)
]
PreviewFlag = Annotated[bool, typer.Option("--preview", "--dry-run", help="Show the paths, and change nothing.")]
KeepFlag = Annotated[bool, typer.Option("--keep", help="Leave what is in conflict, and do the rest.")]
ForceFlag = Annotated[bool, typer.Option("--force", help="Overwrite the paths in conflict.")]


def restore(folder: str | None, request: CheckpointRequest, as_json: bool, conversation: bool = False) -> None:
    with Client(folder, notify=warn) as client:
        done = checkpoints.restore(client, request, conversation)
    print_json(done) if as_json else print(checkpoints.report(done, redo=request.action == "redo"))
    checkpoints.require_applied(request, done)
