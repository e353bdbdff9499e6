"""The branch, and what is uncommitted."""

import os
from collections.abc import Mapping
from contextlib import closing

from teatro_actors.executor.files.paths import is_left_out, shown
from teatro_actors.executor.files.programs import ProgramError, Programs
from teatro_actors.executor.overview.part import Part, listed, note
from teatro_actors.executor.workspace import Workspace
from teatro_lib.git.program import Finished, Git

MAX_NAMED = 20
MAX_OUTPUT = 200_000
# To look inside a submodule, git would run the filters that the submodule's own settings name.
STATUS = ("status", "--porcelain", "-z", "--branch", "--no-ahead-behind", "--no-renames", "--ignore-submodules=dirty")


def parts(workspace: Workspace, programs: Programs) -> list[Part]:
    project = workspace.options.project
    if not (os.path.isfile(f"{project}/.git") or os.path.isfile(f"{project}/.git/HEAD")):
        return [note("git", "Git: no repository.")]

    def launch(command: list[str], folder: str, environment: Mapping[str, str], feed: bytes) -> Finished:
        variables = {os.fsencode(name): os.fsencode(value) for name, value in environment.items()}
        output = b""
        try:
            with closing(programs.output(command, folder, variables, feed)) as chunks:
                for chunk in chunks:
                    output += chunk
                    if len(output) > MAX_OUTPUT and STATUS[0] in command:  # The list of filters must be whole.
                        break
        except ProgramError as error:
            return Finished(2, b"", str(error).encode())
        return Finished(0, output, b"")

    output = Git(project, workspace.variables, launch=launch).run(*STATUS)
    branch, *entries = os.fsdecode(output).split("\0")[:-1]
    changes = []
    for entry in entries:
        path = os.path.join(project, entry[3:])
        if not is_left_out(path.rstrip("/"), workspace):
            changes.append(f"{entry[:2].strip()} {shown(path, workspace)}")
    state = f"Uncommitted: {listed(changes, MAX_NAMED, ', ')}" if changes else "Nothing is uncommitted."
    if len(output) > MAX_OUTPUT:
        state += ", and many that were not counted"
    return [note("git", f"Git: {branch.removeprefix('## ').partition('...')[0]}. {state}")]
