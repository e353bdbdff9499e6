"""Makes what bubblewrap shows in place of hidden files that git tracks, so that git takes them for unchanged.

Each stand-in has its file's size and no content of it. Git then compares it through a filter, which answers with the
index's version. The filter is named in copies of the repository's config and attributes that only commands see.
"""

import contextlib
import os
import re
import stat

from teatro_core.runtime.errors import TeatroError
from teatro_core.util.project import is_within
from teatro_lib.git.git_config import read_text

NOTE = b"# Hidden by Teatro's sandbox.\n"
FILTER = '\n[filter "teatro-hidden"]\n\tclean = git cat-file blob :0:%f\n\tsmudge = cat\n\trequired = true\n'


def make_stand_ins(
    hidden: list[str], project: str, git_folder: str, environment: dict[bytes, bytes], store: str
) -> dict[str, str]:
    """Maps each path to what is mounted on it, which is created in `store`."""
    tracked = _tracked_files(hidden, project, environment)
    config, attributes = git_folder + "/config", git_folder + "/info/attributes"
    if not tracked or any(os.path.realpath(path) != path for path in (config, attributes)):
        return {}
    os.makedirs(os.path.dirname(attributes), exist_ok=True)
    os.close(os.open(attributes, os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK, 0o666))  # to mount on
    for path in tracked:
        os.makedirs(os.path.dirname(store + path), exist_ok=True)
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):  # the user has deleted it
            _imitate(path, store + path)
    covered = [path for path in hidden if os.path.lexists(store + path)]
    patterns = (_pattern(path.removeprefix(project), os.path.isdir(path)) for path in covered)
    lines = "".join(f"\n{pattern} filter=teatro-hidden -text -ident -working-tree-encoding" for pattern in patterns)
    for path, addition in ((config, FILTER), (attributes, lines + "\n")):
        os.makedirs(os.path.dirname(store + path), exist_ok=True)
        with open(store + path, "wb") as file:
            file.write(os.fsencode(read_text(path) + addition))
    return {path: store + path for path in (*covered, config, attributes)}


def _tracked_files(hidden: list[str], project: str, environment: dict[bytes, bytes]) -> list[str]:
    from teatro_lib.git.program import Git

    try:
        git = Git(project, {os.fsdecode(name): os.fsdecode(value) for name, value in environment.items()})
        names = git.names("ls-files", "-z", "--", *(f":(literal){path}" for path in hidden))
    except TeatroError:
        return []  # then a command's git cannot commit either
    # A command can write the index, so its names are checked: none may lead out of the store, or through a link.
    paths = (f"{project}/{name}" for name in dict.fromkeys(names))
    real = (path for path in paths if os.path.realpath(os.path.dirname(path)) == os.path.dirname(path))
    return [path for path in real if os.path.normpath(path) == path and any(is_within(path, top) for top in hidden)]


def _imitate(path: str, stand_in: str) -> None:
    status = os.lstat(path)
    if stat.S_ISLNK(status.st_mode):
        os.symlink(os.readlink(path), stand_in)
    elif stat.S_ISDIR(status.st_mode):  # a submodule
        os.makedirs(stand_in, exist_ok=True)
    else:
        with open(os.open(stand_in, os.O_WRONLY | os.O_CREAT | os.O_EXCL, status.st_mode & 0o777), "wb") as file:
            file.write(NOTE)
            file.truncate(status.st_size)


def _pattern(path: str, is_folder: bool) -> str:
    """Returns a quoted pattern of gitattributes that matches only this path, or all below it."""
    literal = os.fsencode(re.sub(r"[][*?\\]", r"\\\g<0>", path))
    quoted = "".join(f"\\{byte:03o}" for byte in literal)
    return f'"{quoted}/**"' if is_folder else f'"{quoted}"'
