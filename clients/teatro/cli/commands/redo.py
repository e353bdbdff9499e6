"""`teatro redo`."""

import typer

from teatro.cli.common import FolderOption, JsonFlag
from teatro.cli.undoing import CheckpointArgument, ForceFlag, KeepFlag, PreviewFlag, restore
from teatro.services.checkpoints import on_conflict
from teatro_core.messages.checkpoints import CheckpointRequest

app = typer.Typer(add_completion=False)


@app.command(epilog="Example: teatro redo")
def redo(
    checkpoint: CheckpointArgument = "",
    preview: PreviewFlag = False,
    keep: KeepFlag = False,
    force: ForceFlag = False,
    as_json: JsonFlag = False,
    folder: FolderOption = None,
) -> None:
    """Bring back the changes that the last undo took away."""
    restore(folder, CheckpointRequest("redo", checkpoint, "", preview, on_conflict(keep, force)), as_json)
