"""Names a new worktree, and recognises one from a folder in it. The executor fills it."""

import itertools
import os
import re
import unicodedata
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from teatro.config.project import Project
from teatro_core.messages.worktrees import Worktree
from teatro_core.runtime.errors import TeatroError, UsageError
from teatro_core.runtime.home import Home
from teatro_core.util.files import folder_entries, write_private
from teatro_lib.git.program import Git, checkouts_folder
from teatro_lib.task_ids import short_name

MAX_NAME_WORDS = 5
MAX_NAME_LENGTH = 40
FILLER_WORDS = frozenset(("a", "an", "the", "please"))


class _Record(msgspec.Struct):
    """It lies in Teatro's home, since it says whose settings and trust hold, and no command may change that.

    `reserver` is the process that asked for the worktree. It may yet start a session there.
    """

    origin: str
    worktree: Worktree
    reserver: int = 0


def reserve(
    project: Project, goal: str, with_changes: bool = False, group: str = "", earlier: Worktree | None = None
) -> Worktree:
    """Makes a worktree's empty folder. One that follows an `earlier` one gets its place, which its session knows."""
    home, root, folder, environment = project
    if folder != root and os.path.exists(root + "/.git") and not earlier:
        raise UsageError(
            f"This folder has no repository of its own: the one at {root} only encloses it. "
            "Start there to use a worktree."
        )
    git = Git(root, environment)
    if not (base := git.commit()):
        raise UsageError("A worktree starts from a commit, and this repository has none yet. Commit first.")
    branches = _branches(git)
    if "teatro" in branches:
        raise UsageError("A worktree's branch is named teatro/NAME, which the branch `teatro` rules out. Rename that.")
    parent = checkouts_folder("worktrees", home, root, environment)
    stem = os.path.basename(earlier.folder) if earlier else name_for(goal)
    try:
        os.makedirs(parent, 0o700, exist_ok=True)
        short_name(home, root)  # `teatro tasks` looks for unmerged work in the projects that have a name.
        for name in _numbered(stem):
            worktree = Worktree(
                folder=f"{parent}/{name}", branch=f"teatro/{name}", base=base, with_changes=with_changes, group=group
            )
            # A name stays taken after its worktree has gone, or an old session would take a new worktree for its own.
            is_taken = os.path.exists(_record_path(home, worktree.folder)) and not (earlier and name == stem)
            if not is_taken and worktree.branch not in branches:
                try:
                    os.mkdir(worktree.folder)
                except FileExistsError:
                    continue
                _mark_as_new(home, root, worktree)
                break
    except OSError as error:
        raise TeatroError(f"Cannot make a worktree in {parent}: {error.strerror}. XDG_DATA_HOME moves them.") from None
    return worktree


def rename_branch(project: Project, worktree: Worktree, goal: str) -> Worktree:
    """Names the branch of a worktree that was made before its goal was known. One that has been used keeps its name."""
    if os.path.exists(worktree.unfilled):
        return worktree
    git = Git(worktree.folder, project.environment)
    if git.branch() != worktree.branch or git.commit() != worktree.base:
        return worktree
    taken = _branches(git)
    branch = next(f"teatro/{name}" for name in _numbered(name_for(goal)) if f"teatro/{name}" not in taken)
    # `git branch --move` would rewrite the project's config.
    git.run("update-ref", f"refs/heads/{branch}", worktree.base, "")
    git.run("symbolic-ref", "HEAD", f"refs/heads/{branch}")
    renamed = msgspec.structs.replace(worktree, branch=branch)
    _write_record(project.home, project.root, renamed)
    git.attempt("update-ref", "-d", f"refs/heads/{worktree.branch}", worktree.base)
    return renamed


def _branches(git: Git) -> list[str]:
    return git.value("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads/teatro").split("\n")


def _numbered(stem: str) -> Iterator[str]:
    return (stem if number == 1 else f"{stem}-{number}" for number in itertools.count(1))


def _mark_as_new(home: Home, origin: str, worktree: Worktree) -> None:
    if os.path.exists(worktree.private):  # The user removed the earlier one with git.
        import shutil

        shutil.rmtree(worktree.private)
    os.mkdir(worktree.private, 0o700)
    Path(worktree.unfilled).touch()
    Path(worktree.unprepared).touch()
    try:
        _write_record(home, origin, worktree)
    except OSError:  # Without its record, nothing would ever clear it.
        release(home, worktree)
        raise


def _write_record(home: Home, origin: str, worktree: Worktree) -> None:
    path = _record_path(home, worktree.folder)
    for folder in (home.path, home.file("projects"), home.project_store(origin), os.path.dirname(path)):
        os.makedirs(folder, 0o700, exist_ok=True)
    write_private(path, msgspec.msgpack.encode(_Record(origin, worktree, os.getpid())), sync=False)


def release(home: Home, worktree: Worktree) -> bool:
    """Takes `reserve` back, and returns False if the executor has begun to fill the worktree."""
    try:
        os.rmdir(worktree.folder)
    except OSError:
        return False
    with suppress(OSError):
        for path in (worktree.unfilled, worktree.unprepared):
            os.unlink(path)
        os.rmdir(worktree.private)
        os.unlink(_record_path(home, worktree.folder))
    return True


def name_for(goal: str) -> str:
    """Takes the goal's first words. One that is long or mixes letters and digits may be a secret, so it ends them."""
    plain = unicodedata.normalize("NFKD", goal[:500].strip().partition("\n")[0].lower())
    words: list[str] = []
    for token in "".join(letter for letter in plain if not unicodedata.combining(letter)).split():
        if len(token) > 30 or "=" in token or (len(token) > 7 and re.search(r"\d", token)):
            break
        words += [word for word in re.findall(r"[^\W_]+", token.replace("'", "")) if word not in FILLER_WORDS]
    words = words[:MAX_NAME_WORDS]
    while len("-".join(words)) > MAX_NAME_LENGTH:
        words.pop()
    return unicodedata.normalize("NFC", "-".join(words)) or "task"


def find(home: Home, folder: str) -> tuple[str, Worktree] | None:
    """Returns the project and the worktree that a folder lies in. Those that 0.1.0 made are projects of their own."""
    found = re.match(r".*/teatro/worktrees/[^/]+/[^/]+", folder)
    record = _read_record(home, found[0]) if found else None
    return (record.origin, record.worktree) if record else None


def on_the_disk(home: Home, project: str, environment: Mapping[str, str]) -> Iterator[tuple[Worktree, int]]:
    """Yields each of a project's worktrees that is not wholly removed, with the process that reserved it."""
    for entry in folder_entries(checkouts_folder("worktrees", home, project, environment)):
        record = _read_record(home, os.path.splitext(entry.path)[0])
        if record and record.worktree.private == entry.path:
            yield record.worktree, record.reserver


def _read_record(home: Home, folder: str) -> _Record | None:
    with suppress(OSError, msgspec.DecodeError):
        record = msgspec.msgpack.decode(Path(_record_path(home, folder)).read_bytes(), type=_Record)
        if record.worktree.folder == folder and os.path.isdir(record.origin):
            return record
    return None


def _record_path(home: Home, folder: str) -> str:
    parent, name = os.path.split(folder)
    return home.file("projects", os.path.basename(parent), "worktrees", name)
