"""`teatro redo`."""

import typer

from teatro import Client
from teatro.cli.commands.undo import CheckpointArgument, ForceFlag, KeepFlag, PreviewFlag
from teatro.cli.common import FolderOption, JsonFlag, print_value, warn
from teatro.render.checkpoints import report, require_applied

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
    print_value(done, as_json, report(done, redo=True))
    require_applied(done, preview)
