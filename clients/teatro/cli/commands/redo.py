"""`teatro redo`."""

import typer

from teatro import Client
from teatro.cli.common import FolderOption, JsonFlag, warn
from teatro.cli.undoing import CheckpointArgument, ForceFlag, KeepFlag, PreviewFlag, print_restoration
from teatro.render.checkpoints import require_applied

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
    with Client(folder, notify=warn) as client:
        done = client.redo(checkpoint, preview=preview, keep=keep, force=force)
    print_restoration(done, as_json, redo=True)
    require_applied(done, preview)
