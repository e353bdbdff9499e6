"""Undo, redo and checkpoints, as the commands and the chat share them."""

import time
from collections.abc import Callable, Iterator

import msgspec
from msgspec.structs import asdict, replace

from teatro.plain_text import one_line, printable
from teatro.sdk.sync import Client
from teatro_core.messages.checkpoints import (
    TOOL,
    CheckpointAnswer,
    CheckpointInfo,
    CheckpointRequest,
    OnConflict,
    Restoration,
)
from teatro_core.runtime.errors import NotFoundError, TeatroError, UsageError

PATHS_AFTER_APPLYING = 20
NONE_YET = "This project has no checkpoints yet."


def listing(client: Client) -> tuple[CheckpointInfo, ...]:
    """Newest first."""
    return (_ask(client, CheckpointRequest("list"))).checkpoints


def save(client: Client, name: str = "", session: str = "") -> CheckpointInfo:
    return (_ask(client, CheckpointRequest("save", name, session))).checkpoints[0]


def restore(client: Client, request: CheckpointRequest, conversation: bool = False) -> Restoration:
    """Undo or redo. With `conversation`, a copy of the task's session that ends before it becomes the active one."""
    if not conversation:
        restoration = (_ask(client, request)).restoration
        assert restoration, "undo and redo answer with one, or with an error"
        return restoration
    checkpoint = (restore(client, replace(request, preview=True))).checkpoint
    if not (checkpoint.task and checkpoint.session.isdecimal()):
        raise UsageError(f"Checkpoint {checkpoint.id} belongs to no conversation. Leave out --conversation.")
    client.find(checkpoint.session)  # if it was deleted, that shows before a file is touched
    done = restore(client, replace(request, ref=str(checkpoint.id)))
    if not done.applied:
        return done
    return replace(done, session_id=(client.fork(checkpoint.session, before_task=checkpoint.task)).id)


def _ask(client: Client, request: CheckpointRequest) -> CheckpointAnswer:
    result = client.call(TOOL, arguments=asdict(request))
    if result.status != "done":
        raise TeatroError(result.error or result.final or f"The request was {result.status}.")
    answer = msgspec.json.decode(result.final, type=CheckpointAnswer)
    if answer.error:
        kinds = {kind.exit_code: kind for kind in (UsageError, NotFoundError)}
        raise kinds.get(answer.exit_code, TeatroError)(answer.error)
    return answer


def on_conflict(keep: bool, force: bool) -> OnConflict:
    if keep and force:
        raise UsageError("Give --keep or --force, not both.")
    return "keep" if keep else "overwrite" if force else "stop"


def require_applied(request: CheckpointRequest, restoration: Restoration) -> None:
    if request.preview or restoration.applied:
        return
    if restoration.checkpoint.kind == "named" and not request.confirm:
        raise UsageError("Nothing was changed. This takes back your own edits too, so add --confirm to go ahead.")
    raise TeatroError(
        "Nothing was changed, because of the conflicts. "
        "Add --keep to leave those paths as they are, or --force to overwrite them, which can be taken back."
    )


def _summary(checkpoint: CheckpointInfo) -> str:
    """What a listing says a checkpoint holds."""
    if checkpoint.kind == "named":
        return checkpoint.name
    more = checkpoint.path_count - len(checkpoint.paths)
    paths = ", ".join(checkpoint.paths) + (f" and {more} more" if more else "")
    if checkpoint.changed_git:
        paths = f"{paths}; changes to git" if paths else "changes to git"
    return checkpoint.failure or (f"revert to {checkpoint.name}: {paths}" if checkpoint.kind == "revert" else paths)


COLUMNS: dict[str, Callable[[CheckpointInfo], object]] = {
    "ID": lambda each: each.id,
    "TIME": lambda each: time.strftime("%b %d %H:%M", time.localtime(each.created)),
    "SESSION": lambda each: each.session if each.session.isdecimal() else "",
    "STATE": lambda each: each.state,
    "HOLDS": _summary,
}


def report(restoration: Restoration, redo: bool = False) -> str:
    return "\n".join(map(printable, _lines(restoration, redo)))


def _lines(restoration: Restoration, redo: bool) -> Iterator[str]:
    checkpoint, total = restoration.checkpoint, sum(restoration.counts.values())
    will, did = ("Redoing", "Redid") if redo else ("Undoing", "Undid")
    if checkpoint.kind == "named":
        will, did = "Reverting to", "Reverted to"
    session = f"session {checkpoint.session}" if checkpoint.session.isdecimal() else "no session"
    origins = {"task": session, "revert": "a revert", "named": checkpoint.name or "unnamed"}
    subject = f"checkpoint {checkpoint.id} ({origins[checkpoint.kind]})"
    if not total:
        yield f"{will} {subject} needs no change to any file."
    else:
        yield f"{did} {subject}:" if restoration.applied else f"{will} {subject} would do this:"
    remarked = sum(bool(each.reason) for each in restoration.paths)
    shown = restoration.paths[: remarked + PATHS_AFTER_APPLYING] if restoration.applied else restoration.paths
    for each in shown:
        yield f"  {each.action:<8}  {one_line(each.path, 1000)}" + (f" ({each.reason})" if each.reason else "")
    if total > len(shown):
        yield f"  and {total - len(shown)} more"
    if checkpoint.state == "unfinished":
        yield "This task's last snapshot is missing, so its changes cannot be told from later ones."
    if checkpoint.failure:
        yield f"What the task's commands changed may not be covered. {checkpoint.failure}"
    if checkpoint.left_a_job:
        yield "A background job was running when the task ended. What it has written since is not covered."
    if any(each.action == "create" and not each.git for each in restoration.paths):
        yield "A file that is created anew does not get its old times, hard links, owner or extended attributes."
    if restoration.undo_id:
        yield f"Checkpoint {restoration.undo_id} holds the files as they were. Undo brings them back."
    if restoration.session_id:
        yield f"Session {restoration.session_id} holds the conversation up to that task."
