"""`teatro skills`"""

import os
from typing import Annotated

import typer

from teatro.cli.common import FolderOption, JsonFlag, print_json, print_listing, warn, working_folder
from teatro.cli.settings_common import ProjectFlag, load, say
from teatro.services.skills.manage import Change, Shelf
from teatro_core.runtime.errors import TeatroError, UsageError
from teatro_core.runtime.home import Home
from teatro_lib.settings.config import unset_setting
from teatro_lib.settings.edit import Scope
from teatro_lib.settings.layers import project_of
from teatro_lib.skills import find_skills

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    help="List, find and install skills.",
    epilog="Example: teatro skills install ./my-skill",
)

ForceFlag = Annotated[bool, typer.Option("--force", help="Replace a skill that you changed, and keep a backup.")]


@app.command("list", epilog="Example: teatro skills list --json")
def list_skills(folder: FolderOption = None, as_json: JsonFlag = False) -> None:
    """Show the skills that this project can use."""
    loaded = load(folder)
    shelf = Shelf(loaded.home, loaded.project, os.environ)
    rows = shelf.rows([name for name, skill in loaded.settings.skills.items() if skill.enabled])
    print_listing(
        rows,
        {
            "NAME": lambda row: row.name,
            "SOURCE": lambda row: row.source,
            "ACTIVE": lambda row: "yes" if row.active else "no",
            "DESCRIPTION": lambda row: "(cannot be read)" if row.problem else row.description,
        },
        as_json,
    )
    for problem in [row.problem for row in rows if row.problem] + shelf.role_problems():
        warn(problem)


@app.command(epilog="Example: teatro skills search react testing")
def search(
    words: Annotated[list[str], typer.Argument(metavar="WORDS...", help="What to look for.")],
    limit: Annotated[int, typer.Option("--limit", min=1, max=100, help="The most results to show.")] = 10,
    as_json: JsonFlag = False,
) -> None:
    """Search the public catalogue."""
    from teatro.services.skills import catalogue

    print_listing(
        catalogue.search(" ".join(words), limit, os.environ),
        {"NAME": lambda row: row.name, "INSTALLS": lambda row: row.installs, "SOURCE": lambda row: row.source},
        as_json,
        "The catalogue has no such skill. Try fewer words.",
    )


@app.command(epilog="Example: teatro skills install owner/repo@skill")
def install(
    source: Annotated[str, typer.Argument(help="A path, a git URL with an optional #branch, or owner/repo@skill.")],
    names: Annotated[list[str] | None, typer.Option("--skill", metavar="NAME", help="One of several skills.")] = None,
    every: Annotated[bool, typer.Option("--all", help="Every skill that the source holds.")] = False,
    project: ProjectFlag = False,
    force: ForceFlag = False,
    folder: FolderOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Copy a skill in. Nothing that it holds is run."""
    start = working_folder(folder)
    _report(_shelf(folder).install(source, start, names or (), every=every, in_project=project, force=force), as_json)


@app.command(epilog="Example: teatro skills refresh")
def refresh(
    names: Annotated[list[str] | None, typer.Argument(metavar="[NAME]...", help="By default all of them.")] = None,
    force: ForceFlag = False,
    folder: FolderOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Fetch installed skills again from their sources."""
    _report(_shelf(folder).refresh(names or (), force), as_json)


@app.command(epilog="Example: teatro skills remove deploy")
def remove(
    name: Annotated[str, typer.Argument(help="The skill's name.")],
    project: ProjectFlag = False,
    in_home: Annotated[bool, typer.Option("--global", help="Use the home's, even if the project has one.")] = False,
    folder: FolderOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Remove a skill. One that you wrote or changed is kept as a backup."""
    if project and in_home:
        raise UsageError("Give --project or --global, not both.")
    change = _shelf(folder).remove(name, "project" if project else "home" if in_home else None)
    _report([change], as_json)
    try:
        _turn_off(change.name, folder)
    except TeatroError as error:
        warn(f"Your settings may still turn it on. {error}")


def _turn_off(name: str, folder: str | None) -> None:
    """A setting that turns on a skill which is gone would warn at every task."""
    loaded = load(folder)
    if name not in find_skills(loaded.home, loaded.project):
        for layer in loaded.layers:
            if layer.directory and layer.values.get(("skills", name, "enabled")):
                unset_setting(Scope(loaded.home, layer.directory), f"skills.{name}.enabled")


def _shelf(folder: str | None) -> Shelf:
    return Shelf(Home(), project_of(working_folder(folder), os.environ), os.environ)


def _report(changes: list[Change], as_json: bool) -> None:
    if as_json:
        print_json(changes)
    else:
        say("\n".join(map(Change.told, changes)) or "No skill was added by `teatro skills install`.")
    if failed := [change.name for change in changes if change.status == "failed"]:
        raise TeatroError(f"Not done: {', '.join(failed)}.")
