"""Chooses the files for any copy of a project, and gives the copy a repository that borrows the project's objects."""

import os
import shutil
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from teatro_actors.executor.files.paths import is_left_out
from teatro_actors.executor.workspace import Workspace
from teatro_lib.git.program import Git

NO_CONVERSION = (
    "* -text -filter -ident -working-tree-encoding\n"  # With these attributes, git stores bytes as they are.
)


def files_of(source: Git, workspace: Workspace) -> Iterator[str]:
    """Yields the files and links that are neither ignored nor hidden, by their path in the project."""
    is_real = cache(lambda folder: os.path.realpath(folder) == folder)
    start = workspace.options.project.rstrip("/") + "/"
    for name in dict.fromkeys(source.names("ls-files", "-z", "--cached", "--others", "--exclude-standard")):
        path = os.path.normpath(os.path.join(source.root, name))
        if not path.startswith(start) or is_left_out(path, workspace) or not is_real(os.path.dirname(path)):
            continue
        if os.path.isfile(path) or os.path.islink(path):
            yield path.removeprefix(start)
        elif os.path.exists(path + "/.git"):  # a submodule's files come as plain ones
            yield from files_of(Git(path, workspace.variables), workspace)


def create_repository(git: Git, source: Git | None) -> None:
    """Makes an empty repository that reads the objects and ignore rules of `source`, and never writes there."""
    hashes = source.value("rev-parse", "--show-object-format") if source else "sha1"
    git.run("init", "--quiet", "--template=", "--initial-branch=checkout", f"--object-format={hashes}")
    os.makedirs(git.folder + "/info", exist_ok=True)
    if source:
        common = source.value("rev-parse", "--path-format=absolute", "--git-common-dir")
        Path(git.folder, "objects/info/alternates").write_bytes(os.fsencode(common + "/objects\n"))
        for name in ("info/exclude", "shallow"):
            if os.path.isfile(f"{common}/{name}"):
                shutil.copyfile(f"{common}/{name}", f"{git.folder}/{name}")
