"""What `undo` and `redo` share."""

from typing import Annotated

import typer

from teatro.cli.common import print_json
from teatro.render import checkpoints
from teatro_core.messages.checkpoints import Restoration

CheckpointArgument = Annotated[
    str, typer.Argument(metavar="[CHECKPOINT]", help="A number or a name; by default the latest.", show_default=False)
]
PreviewFlag = Annotated[bool, typer.Option("--preview", "--dry-run", help="Show the paths, and change nothing.")]
KeepFlag = Annotated[bool, typer.Option("--keep", help="Leave what is in conflict, and do the rest.")]
ForceFlag = Annotated[bool, typer.Option("--force", help="Overwrite the paths in conflict.")]


def print_restoration(done: Restoration, as_json: bool, redo: bool = False) -> None:
    if as_json:
        print_json(done)
    else:
        print(checkpoints.report(done, redo))
