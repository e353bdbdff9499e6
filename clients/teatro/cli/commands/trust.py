"""`teatro trust`"""

import os
import sys
from typing import Annotated

import typer

from teatro.calling_process import require_own_process
from teatro.cli.common import FolderOption, JsonFlag, print_json, print_value, say, warn, working_folder
from teatro.cli.settings_common import caller_in
from teatro.config.report import trust_subjects
from teatro_core.runtime.errors import TeatroError, UsageError
from teatro_core.runtime.home import Home
from teatro_lib.git import held
from teatro_lib.settings.edit import grant_trust, revoke_trust
from teatro_lib.settings.layers import project_of

app = typer.Typer(add_completion=False)


@app.command(epilog="Example: teatro trust --show")
def trust(
    revoke: Annotated[bool, typer.Option("--revoke", help="Stop trusting the project.")] = False,
    discard: Annotated[bool, typer.Option("--discard", help="Drop held changes to hooks and git's config.")] = False,
    show: Annotated[bool, typer.Option("--show", help="Only show what trust covers.")] = False,
    yes: Annotated[bool, typer.Option("-y", "--yes", help="Do not ask, even at a terminal.")] = False,
    folder: FolderOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Accept the project's settings that loosen a rule, run a program or name an endpoint, and held git hooks."""
    if discard and (show or revoke):
        raise UsageError("--discard cannot be combined with --show or --revoke. Give one of them.")
    if discard:
        project = project_of(working_folder(folder), os.environ)
        names = [change.name(project) for change in held.discard(Home(), project)]
        print_value(names, as_json, f"Dropped: {', '.join(names)}." if names else "Nothing is held.")
        if not all(name.startswith(".git/") for name in names):
            warn("Check `git status`: if git has a version that was dropped, `git commit -a` would revert it.")
        return
    if revoke:
        project = project_of(working_folder(folder), os.environ)
        revoke_trust(Home(), project)
        print_value([], as_json, f"{project} is not trusted now.")
        return
    from teatro.services.schedules.folder import ScheduleFolder
    from teatro.services.scripts import scripts_to_trust
    from teatro.services.trust import other_agents_files, subjects_of, untrusted
    from teatro_lib.other_agents.trust import trust_files
    from teatro_lib.settings.scripts import trust_scripts

    loaded = caller_in(folder).load()
    layers = [layer for layer in loaded.layers if layer.kind == "project"]
    subjects = {layer.directory: trust_subjects(layer) for layer in layers}
    schedules = ScheduleFolder(loaded.home, loaded.project, os.environ)
    root = os.path.dirname(schedules.path)
    entries = [entry for entry in schedules.entries() if entry.schedule and root in subjects]
    for entry in entries:
        subjects[root] += entry.subjects()
    doubted = {layer.directory for layer in layers if layer.waits_for_trust}
    doubted |= {root for entry in entries if not entry.trusted}
    files = other_agents_files(loaded)
    subjects |= {file.path: subjects_of(file) for file in files}
    doubted |= {file.path for file in untrusted(loaded, files)}
    git_folder = os.path.join(loaded.project, ".git")
    if waiting := held.read_record(loaded.home, loaded.project).waiting:
        subjects[git_folder] = []
        for change in waiting:
            subjects[git_folder] += [f"held: {change.name(loaded.project)}", *(f"  {x}" for x in change.details())]
        doubted.add(git_folder)
    scripts, changed = scripts_to_trust(loaded)
    if changed:
        subjects[loaded.project] = [f"changed script of a hook or MCP server: {held.printable(x)}" for x in changed]
        doubted.add(loaded.project)
    accepts = not show and bool(doubted)
    asks = accepts and not (yes or as_json) and sys.stdin.isatty() and any(subjects.values())
    if asks:
        require_own_process()
    for directory in () if as_json else subjects:
        say(f"{held.printable(directory)}{'' if directory in doubted else ' (trusted)'}")
        for line in subjects[directory] or ["nothing that needs trust"]:
            say(f"  {line}")
    if asks and not typer.confirm("Trust these?", err=True):
        raise TeatroError("The project stays untrusted.")
    if accepts:
        grant_trust(loaded.home, layers)
        trust_files(loaded.home, files)
        schedules.trust(entries)
        trust_scripts(loaded.home, loaded.project, scripts)
        for path in held.accept(loaded.home, loaded.project, waiting) if waiting else ():
            typer.echo(f"Your newer version is kept as {held.printable(path)}.", err=True)
    if as_json:
        print_json([{"folder": x, "trusted": accepts or x not in doubted, "covers": subjects[x]} for x in subjects])
    elif accepts or not subjects:
        say("Trusted, until one of these changes." if subjects else f"{loaded.project} has nothing to trust.")
