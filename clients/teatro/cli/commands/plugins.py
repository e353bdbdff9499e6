"""`teatro plugins`"""

import sys
from typing import Annotated

import typer

from teatro.calling_process import require_own_process
from teatro.cli.common import JsonFlag, command_group, print_value, say
from teatro.cli.settings_common import caller_in
from teatro.render.plugins import PLUGINS, details
from teatro.services.plugins import actions
from teatro_core.runtime.errors import TeatroError

app = command_group("List, install and remove plugins in Claude Code's layout.", "teatro plugins install ./my-plugin")


@app.command("list", epilog="Example: teatro plugins list --verbose")
def list_plugins(
    verbose: Annotated[bool, typer.Option("-v", "--verbose", help="Show what each holds and runs.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Show the installed plugins."""
    rows = actions.listing(caller_in(None))
    if verbose and rows and not as_json:
        say("\n\n".join(map(details, rows)))
    else:
        PLUGINS.print(rows, as_json)


@app.command(epilog="Example: teatro plugins install https://example.com/team/plugins.git --plugin review")
def install(
    source: Annotated[str, typer.Argument(help="A folder, a git URL with an optional #branch, or owner/repo.")],
    plugin: Annotated[str, typer.Option("--plugin", metavar="NAME", help="One of a marketplace's plugins.")] = "",
    path: Annotated[str, typer.Option("--path", metavar="DIR", help="The plugin's folder in a repository.")] = "",
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what it holds and would run.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace a plugin of its name from another source.")] = False,
    yes: Annotated[bool, typer.Option("-y", "--yes", help="Do not ask, even at a terminal.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Copy a plugin in or update it, and show what it would run. Nothing that it holds is run."""
    asks = not (yes or as_json or dry_run) and sys.stdin.isatty()
    if asks:
        require_own_process()

    def accept(row: actions.PluginRow) -> bool:
        if not as_json:
            say(details(row))
        if asks and row.contents.runs and not typer.confirm("Install it?", err=True):
            raise TeatroError("Nothing was installed.")
        return not dry_run

    row = actions.install(caller_in(None), source, accept, plugin=plugin, path=path, force=force or dry_run)
    print_value(row, as_json, "Nothing was installed." if dry_run else f"Installed {row.name} in {row.path}.")


@app.command(epilog="Example: teatro plugins remove review")
def remove(name: Annotated[str, typer.Argument(help="The plugin's name.")], as_json: JsonFlag = False) -> None:
    """Remove a plugin, and the data that it has saved."""
    row = actions.remove(caller_in(None), name)
    print_value(row, as_json, f"Removed {row.name}.")
