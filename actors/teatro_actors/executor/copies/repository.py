"""What git does for a copy: it lists the project's files, and lends the copy its objects."""

import os
import re
import shutil
from collections.abc import Callable, Container, Iterable, Iterator
from functools import cache, partial
from pathlib import Path

from teatro_actors.executor.files.paths import is_left_out
from teatro_actors.executor.workspace import Workspace
from teatro_core.util.files import folder_entries
from teatro_core.util.project import is_within
from teatro_lib.git.program import Git
from teatro_lib.policy.paths import PROJECT_KEYS

NO_CONVERSION = (
    "* -text -filter -ident -working-tree-encoding\n"  # With these attributes, git stores bytes as they are.
)
SUBMODULE = 0o160000


def secret_test(workspace: Workspace) -> Callable[[str], bool]:
    """Returns `is_left_out` for the project's paths. It is many times quicker where no rule could cover one."""
    project, policy = workspace.options.project, workspace.options.policy
    places = (workspace.home.path, policy.home, *policy.private)
    has_rules = policy.hidden or any(rule.action == "deny" for rule in policy.rules)
    if has_rules or any(is_within(place.lower(), project.lower()) for place in places):
        return partial(is_left_out, workspace=workspace)
    return lambda path: path.lower().endswith(PROJECT_KEYS)


def files_of(source: Git, workspace: Workspace, unchecked: Container[str] = ()) -> Iterator[str]:
    """Yields the files and links that are neither ignored nor hidden, by their path in the project.

    Those in `unchecked` come whenever git lists them, since the caller looks at them in any case.
    """
    is_real, is_secret = cache(lambda folder: os.path.realpath(folder) == folder), secret_test(workspace)
    files_in = cache(_plain_files)
    start = workspace.options.project.rstrip("/") + "/"
    for name in dict.fromkeys(source.names("ls-files", "-z", "--cached", "--others", "--exclude-standard")):
        if name in unchecked:
            yield name
            continue
        path = os.path.normpath(f"{source.root.rstrip('/')}/{name}")
        folder, _, last = path.rpartition("/")
        if not path.startswith(start) or is_secret(path) or not is_real(folder or "/"):
            continue
        if last in files_in(folder or "/") or os.path.isfile(path) or os.path.islink(path):
            yield path.removeprefix(start)
        elif os.path.exists(path + "/.git"):  # a submodule's files come as plain ones
            yield from files_of(Git(path, workspace.variables), workspace)


def _plain_files(folder: str) -> set[str]:
    """One look at a folder spares a system call for each file in it."""
    return {entry.name for entry in folder_entries(folder) if entry.is_file(follow_symlinks=False)}


def create_repository(git: Git, source: Git | None) -> None:
    """Makes an empty repository that reads the objects and ignore rules of `source`, and never writes there."""
    git.run("init", "--quiet", "--template=", "--initial-branch=checkout", f"--object-format={hashes_of(source)}")
    os.makedirs(git.folder + "/info", exist_ok=True)
    if source:
        common = source.value("rev-parse", "--path-format=absolute", "--git-common-dir")
        Path(git.folder, "objects/info/alternates").write_bytes(os.fsencode(common + "/objects\n"))
        for name in ("info/exclude", "shallow"):
            if os.path.isfile(f"{common}/{name}"):
                shutil.copyfile(f"{common}/{name}", f"{git.folder}/{name}")


def hashes_of(git: Git | None) -> str:
    return git.value("rev-parse", "--show-object-format") if git else "sha1"


def submodules_of(git: Git) -> list[str]:
    rows = git.names("ls-files", "-z", "--stage") if os.path.exists(git.root + "/.gitmodules") else []
    return [row.partition("\t")[2] for row in rows if row.startswith(f"{SUBMODULE:o}")]


def sparse_files(git: Git) -> dict[str, tuple[str, str]]:
    """Returns the mode and the blob of each file that git does not look for on the disk, as in a sparse checkout."""
    rows = re.findall(r"\0S (\d+) (\w+) 0\t([^\0]*)", "\0" + os.fsdecode(git.run("ls-files", "-z", "-t", "--stage")))
    return {name: (mode, blob) for mode, blob, name in rows}


def run_for(git: Git, names: Iterable[str], *arguments: str) -> None:
    """Runs a command that reads names from its input, unless there are none."""
    if feed := os.fsencode("".join(f"{name}\0" for name in names)):
        git.run(*arguments, "-z", "--stdin", feed=feed)
