"""A session's staged changes: kept until the user approves them, then applied together."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import msgspec
from msgspec.structs import astuple, replace

from teatro_actors.executor.files.overlay import Overlay
from teatro_actors.executor.files.paths import is_left_out, shown
from teatro_actors.executor.files.store import Change, Move, Remove, Store, Write
from teatro_actors.executor.tool import ToolError
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.tools import Text
from teatro_core.util.files import write_private
from teatro_core.util.project import is_within

MAX_CHANGES = 2000
MAX_BYTES = 128_000_000

_KINDS = {"Write": Write, "Move": Move, "Remove": Remove}


class _Staged:
    """Session state. `changes` is None until the file has been read."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.changes: tuple[Change, ...] | None = None


def overlay(workspace: Workspace, changes: Sequence[Change] | None = None) -> Overlay:
    """The files under `changes`, or else under those that are staged now."""

    def is_barred(path: str) -> bool:
        return is_left_out(path, workspace) or any(is_within(path, each) for each in workspace.options.sandbox.hidden)

    if changes is not None:
        return Overlay(changes, is_barred)
    with held(workspace) as staged:
        return Overlay(staged, is_barred)


@contextmanager
def held(workspace: Workspace) -> Iterator[tuple[Change, ...]]:
    """Locks and yields the staged changes."""
    staged = _state(workspace)
    with staged.lock:
        if staged.changes is None:
            staged.changes = _load(_file(workspace), workspace.options.project)
        yield staged.changes


def stage(changes: Sequence[Change], workspace: Workspace) -> None:
    with held(workspace):
        files = overlay(workspace)
        for change in changes:
            if not files.fits(change):
                name = shown(change.path, workspace)
                raise ToolError(
                    f"Nothing was staged: {name} has just changed, or the path leads through a file or link."
                )
            files.add(change)
        size = sum(
            len(each.before or b"") + len(each.after or b"") for each in files.changes if isinstance(each, Write)
        )
        if len(files.changes) > MAX_CHANGES or size > MAX_BYTES:
            limits = f"{MAX_CHANGES} changes or {MAX_BYTES // 10**6} MB"
            raise ToolError(f"Nothing was staged: a plan holds at most {limits}. Leave the rest until it is approved.")
        _save(files.changes, workspace)


def clear(workspace: Workspace) -> None:
    """Drops the staged changes without reading them, so it works on a damaged file too."""
    staged = _state(workspace)
    with staged.lock:
        with suppress(FileNotFoundError):
            os.unlink(_file(workspace))
        staged.changes = ()


def with_true_sources(parts: Text, files: Store) -> Text:
    """Staged content is the model's: the redactor must not take a secret in it for one that belongs to the file."""
    return tuple(replace(part, source=files.origin(part.source)) if part.source else part for part in parts)


class _DryRun(_Staged):
    """Holds a dry run's changes, so that it neither shows nor drops a plan that awaits approval."""


def _state(workspace: Workspace) -> _Staged:
    return workspace.state(_DryRun if workspace.options.dry_run else _Staged)


def _file(workspace: Workspace) -> str:
    number = workspace.session.rpartition("#")[2]  # the rest is the project's path
    return os.path.join(
        workspace.home.project_store(workspace.options.project),
        "staged",
        number + (".dry" if workspace.options.dry_run else ""),
    )


def _save(changes: Sequence[Change], workspace: Workspace) -> None:
    if not workspace.options.memory:
        path = _file(workspace)
        folder = os.path.dirname(path)
        for level in (os.path.dirname(os.path.dirname(folder)), os.path.dirname(folder), folder):
            os.makedirs(level, 0o700, exist_ok=True)
        rows = [
            (type(change).__name__, [_packed(each, workspace.options.project) for each in astuple(change)])
            for change in changes
        ]
        write_private(path, msgspec.msgpack.encode(rows))
    _state(workspace).changes = tuple(changes)


def _packed(value: object, project: str) -> object:
    """A path is kept as a list of its bytes, since it may not be UTF-8, and from the project, since that may move."""
    return [os.fsencode(value.removeprefix(project + "/"))] if value and isinstance(value, str) else value


def _unpacked(value: object, project: str) -> object:
    return os.path.join(project, os.fsdecode(value[0])) if isinstance(value, list) else value


def _load(path: str, project: str) -> tuple[Change, ...]:
    try:
        with open(path, "rb") as file:
            rows = msgspec.msgpack.decode(file.read())
        return tuple(_KINDS[kind](*(_unpacked(each, project) for each in values)) for kind, values in rows)
    except FileNotFoundError:
        return ()
    except (ValueError, TypeError, LookupError, msgspec.DecodeError):
        raise ToolError(f"The staged changes in {path} are damaged. Ask the user to discard them.") from None
