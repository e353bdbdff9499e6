"""The path that every writing tool takes: plan changes as values, then preview or apply them."""

import asyncio
import hashlib
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from msgspec import Struct

from teatro_actors.executor.files import replaced, staging
from teatro_actors.executor.files.broken_syntax import broken_syntax
from teatro_actors.executor.files.diff import unified
from teatro_actors.executor.files.numbering import Numbering, Splice
from teatro_actors.executor.files.paths import printable, shown
from teatro_actors.executor.files.seen import Seen
from teatro_actors.executor.files.store import Change, Move, Remove, Write
from teatro_actors.executor.tool import Preview, Tool, ToolError, require_approved, text
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.tools import Intent, Output, Text
from teatro_lib.toolkit.spec import A

MAX_DIFF_SIZE = 250_000
MAX_HANDLES = 10  # in a result; a longer list is itself kept under a handle
STAGED = "\nThis is staged, not applied: file tools see it, but commands do not."

# A path always maps to the same lock, in every session.
_LOCKS = [threading.Lock() for _ in range(64)]


class Plan(Struct, frozen=True):
    """What a call would change, and what the model is told once it has. With `is_whole`, it gave all the content.

    `splices` say exactly which lines of its one file change. Without them, the model's line numbers are void.
    `cuts` are the rising offsets in that file at which it named lines by number.
    """

    changes: list[Change]
    summary: str
    is_whole: bool = False
    splices: Sequence[Splice] = ()
    cuts: Sequence[int] = ()


def writing_tool(
    name: str,
    arguments: type[A],
    targets: Callable[[A, Workspace], list[str]],
    plan: Callable[[A, Workspace], Plan],
    sources: Callable[[A, Workspace], list[str]] = lambda args, workspace: [],
) -> Tool[A]:
    """Builds a tool from `plan`, which changes nothing. `targets` and `sources` give the paths it writes and reads."""

    def attempt(args: A, workspace: Workspace) -> tuple[Intent, Plan | ToolError | OSError]:
        paths: list[str] = []
        reads: tuple[str, ...] = ()
        try:
            paths, reads = targets(args, workspace), tuple(sources(args, workspace))
            planned = plan(args, workspace)
        except (ToolError, OSError) as error:
            return Intent(reads=reads, writes=tuple(dict.fromkeys(paths))), error
        writes = tuple(dict.fromkeys(paths + [_changed_path(change) for change in planned.changes]))
        return Intent(reads=reads, writes=writes, digest=digest_of(planned.changes)), planned

    def preview(args: A, workspace: Workspace) -> Preview:
        intent, planned = attempt(args, workspace)
        if isinstance(planned, Plan):
            return Preview(intent, diff_of(planned.changes, workspace, cuts=planned.cuts))
        return Preview(intent, failure=planned.text if isinstance(planned, ToolError) else text(str(planned)))

    def run(args: A, workspace: Workspace) -> Output:
        with staging.held(workspace) if workspace.staged else locked(targets(args, workspace)):
            intent, planned = attempt(args, workspace)
            require_approved(intent, workspace)
            if not isinstance(planned, Plan):
                raise planned
            if workspace.staged:
                staging.stage(planned.changes, workspace)
                note = STAGED if planned.changes else ""
            else:
                note = apply_to_disk(planned.changes, workspace)
            _follow(planned, workspace)
        broken, diff = broken_syntax(planned.changes, workspace), diff_of(planned.changes, workspace)
        return Output(text=text(planned.summary + note) + broken, diff=diff, verdict="fail" if broken else None)

    return Tool(
        name,
        arguments,
        "write",
        lambda args, workspace: asyncio.to_thread(run, args, workspace),
        lambda args, workspace: asyncio.to_thread(preview, args, workspace),
        checks_intent=True,
    )


@contextmanager
def locked(paths: Iterable[str]) -> Iterator[None]:
    with ExitStack() as held:
        for index in sorted({hash(path) % len(_LOCKS) for path in paths}):
            held.enter_context(_LOCKS[index])
        yield


def apply_to_disk(changes: Sequence[Change], workspace: Workspace) -> str:
    """Makes all the changes in order, or none. Returns a note on the old content that was kept."""
    from teatro_actors.executor.files.disk import apply

    note = _keep(changes, workspace)
    apply(changes, workspace)
    return note


def _changed_path(change: Change) -> str:
    return change.target if isinstance(change, Move) and change.new_link else change.path


def digest_of(changes: Sequence[Change]) -> str:
    digest = hashlib.sha256()
    for change in changes:
        digest.update(os.fsencode(_changed_path(change)) + b"\0")
        if isinstance(change, Move) and change.new_link:
            digest.update(os.fsencode(change.new_link) + b"\0")
        if isinstance(change, Write):
            for data in (change.before, change.after):
                digest.update(b"-" if data is None else b"+" + hashlib.sha256(data).digest())
    return digest.hexdigest()


def diff_of(
    changes: Sequence[Change], workspace: Workspace, budget: int = MAX_DIFF_SIZE, cuts: Sequence[int] = ()
) -> Text:
    parts: Text = ()
    for change in changes:
        name = shown(_changed_path(change), workspace)
        match change:
            case Write(path, before, after):
                parts += unified(name, path, before, after, budget // len(changes), cuts)
            case Move(_, _, new_link) if new_link:
                parts += text(f"link {name} to {printable(new_link)}\n")
            case Move(_, target):
                parts += text(f"rename from {name}\nrename to {shown(target, workspace)}\n")
            case Remove():
                parts += text(f"remove {name}\n")
    return parts


def _keep(changes: Sequence[Change], workspace: Workspace) -> str:
    lost = [(change.path, change.before) for change in changes if isinstance(change, Write) and change.keep]
    contents = {path: data for path, data in lost if data}
    if not contents or workspace.options.memory:
        return ""
    handles = replaced.keep(workspace, list(contents.values()))
    listing = "\n".join(f"{handle}: {shown(path, workspace)}" for handle, path in zip(handles, contents, strict=True))
    if len(handles) > MAX_HANDLES:
        (handle,) = replaced.keep(workspace, [os.fsencode(listing)])
        listing = f"{handle}: the handles of {len(handles)} files"
    return f"\nTo get old content back, call recall with its handle:\n{listing}"


def _follow(plan: Plan, workspace: Workspace) -> None:
    seen = Seen(workspace)
    for change in plan.changes:
        if isinstance(change, Write):
            seen.written(change.path, change.before, change.after, plan.is_whole)
            if plan.splices:
                Numbering(workspace).edited(change.path, change.before or b"", change.after or b"", plan.splices)
        elif isinstance(change, Move):
            seen.moved(change.path, change.target)
