"""`teatro config`"""

from typing import Annotated

import msgspec
import typer

from teatro.cli.common import FolderOption, JsonFlag, print_json, print_listing, warn
from teatro.cli.settings_common import GlobalFlag, ProjectFlag, load, say, scope_of, warn_if_untrusted
from teatro_core.runtime.errors import UsageError
from teatro_lib.settings import config
from teatro_lib.settings.providers import Registry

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
    loaded = load(folder)
    warn_if_untrusted(loaded)
    view = config.merged_view(loaded)
    if as_json:
        print_json(view)
    else:
        say(msgspec.json.format(config.as_text(view)))


@app.command(epilog="Example: teatro config show --json")
def show(folder: FolderOption = None, as_json: JsonFlag = False) -> None:
    """List every value with the layer that set it."""
    loaded = load(folder)
    warn_if_untrusted(loaded)
    rows = config.setting_rows(loaded)
    print_listing(rows, {"KEY": lambda r: r.key, "LAYER": lambda r: r.layer, "VALUE": _shown}, as_json)


def _shown(row: config.SettingRow) -> str:
    return "" if row.value is None else config.as_text(row.value)


@app.command(epilog="Example: teatro config get compaction.level")
def get(key: KeyArgument, folder: FolderOption = None, as_json: JsonFlag = False) -> None:
    """Print the value in force."""
    value = config.get_setting(load(folder), key)
    if as_json:
        print_json(value)
    else:
        say(config.as_text(value))


@app.command("set", epilog="Example: teatro config set compaction.level large --project")
def set_(
    key: KeyArgument,
    value: Annotated[list[str], typer.Argument(help="A word, a number, JSON, or the items of a list.")],
    project: ProjectFlag = False,
    in_home: GlobalFlag = False,
    folder: FolderOption = None,
) -> None:
    """Save a value. It applies from the next task on."""
    scope = scope_of(folder, project, in_home)
    if key == "provider" and value != ["null"]:
        Registry(load(folder)).get(value[0])
    say(f"Set {key} in {config.set_setting(scope, key, value)}.")
    try:
        notice = config.shadow_notice(load(folder), scope, config.path_of(key))
    except UsageError as another_mistake:
        notice = str(another_mistake)
    if notice:
        warn(notice)


@app.command(epilog="Example: teatro config unset compaction.level --project")
def unset(
    key: KeyArgument, project: ProjectFlag = False, in_home: GlobalFlag = False, folder: FolderOption = None
) -> None:
    """Remove a value, so that the layer below decides."""
    say(f"Removed {key} from {config.unset_setting(scope_of(folder, project, in_home), key)}.")
