"""The project's checks and its Python, so that the model's first command is the right one."""

import os

from teatro_actors.executor.overview.part import Part, listed, note
from teatro_actors.executor.quality import packages
from teatro_actors.executor.workspace import Workspace
from teatro_core.util.files import folder_entries

MAX_CHECKS = 8
PYTHON_SIGNS = (*packages.PYTHON_MANIFESTS, ".venv", "venv")


def parts(workspace: Workspace) -> list[Part]:
    lines = [_checks(workspace), _python(workspace)]
    return [note("checks", "\n".join(filter(None, lines)))] if any(lines) else []


def _checks(workspace: Workspace) -> str:
    options = workspace.options
    is_in_package = any(packages.above(options.folder, options.project))
    if not (options.features.checks or is_in_package or any(packages.below(options.project))):
        return ""
    from teatro_actors.executor.quality.choice import Chooser

    chooser = Chooser(workspace)
    checks = chooser.nearest([options.folder]) or chooser.everything()
    lines = [f"{check.kind} `{check.line(options.folder)}`" for check in checks]
    return f"Checks: {listed(lines, MAX_CHECKS, '; ')}" if lines else ""


def _python(workspace: Workspace) -> str:
    """A worker has programs of its own, so nothing is said of those here."""
    options = workspace.options
    names = (entry.name for each in {options.folder, options.project} for entry in folder_entries(each))
    if options.on or not any(name in PYTHON_SIGNS or name.endswith(".py") for name in names):
        return ""
    from teatro_actors.executor.quality.ecosystems import Folder, python_tool

    folder = Folder(options.folder, options.project, os.fsdecode(workspace.environment.get(b"PATH", b"")))
    command = python_tool(folder, "python3")
    return f"Python: `{command}`" if command != "python3" or folder.program(command) else ""
