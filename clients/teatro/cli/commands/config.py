"""`teatro config`"""

from typing import Annotated

import typer

from teatro.cli.common import FolderOption, JsonFlag, print_value
from teatro.cli.settings_common import GlobalFlag, ProjectFlag, caller_in, say_edit
from teatro.render import views
from teatro.services import settings
from teatro_core.runtime.errors import UsageError
from teatro_lib.settings import config

app = typer.Typer(add_completion=False, epilog="Example: teatro config set compaction.level large --project")
KeyArgument = Annotated[str, typer.Argument(help="A dotted key, such as sandbox.mode.")]


@app.callback(invoke_without_command=True)
def merged(context: typer.Context, folder: FolderOption = None, as_json: JsonFlag = False) -> None:
    """Show and change settings.

    Alone, it prints the merged settings as JSON, with secrets masked.
    """
    if context.invoked_subcommand:
        if folder or as_json:
            raise UsageError(f"Put the flags after `config {context.invoked_subcommand}`.")
        return
    view = settings.merged(caller_in(folder))
    print_value(view, as_json, views.indented_json(view))


@app.command(epilog="Example: teatro config show --json")
def show(folder: FolderOption = None, as_json: JsonFlag = False) -> None:
    """List every value with the layer that set it."""
    views.SETTINGS.print(settings.rows(caller_in(folder)), as_json)


@app.command(epilog="Example: teatro config get compaction.level")
def get(key: KeyArgument, folder: FolderOption = None, as_json: JsonFlag = False) -> None:
    """Print the value in force."""
    value = settings.get(caller_in(folder), key)
    print_value(value, as_json, config.as_text(value))


@app.command("set", epilog="Example: teatro config set compaction.level large --project")
def set_(
    key: KeyArgument,
    value: Annotated[list[str], typer.Argument(help="A word, a number, JSON, or the items of a list.")],
    project: ProjectFlag = False,
    in_home: GlobalFlag = False,
    folder: FolderOption = None,
) -> None:
    """Save a value. It applies from the next task on."""
    say_edit(settings.save(caller_in(folder), key, value, project=project, in_home=in_home))


@app.command(epilog="Example: teatro config unset compaction.level --project")
def unset(
    key: KeyArgument, project: ProjectFlag = False, in_home: GlobalFlag = False, folder: FolderOption = None
) -> None:
    """Remove a value, so that the layer below decides."""
    say_edit(settings.unset(caller_in(folder), key, project=project, in_home=in_home))
