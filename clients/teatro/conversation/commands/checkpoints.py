"""Saving the project's files, and going back."""

from teatro.conversation.conversation import Conversation
from teatro.conversation.registry import command
from teatro.render import checkpoints
from teatro.render.views import Table
from teatro_core.runtime.errors import UsageError

CONFLICT_FLAGS = ("--keep", "--force")


@command("checkpoint", "[NAME|list]")
async def checkpoint(conversation: Conversation, name: str) -> None:
    """Save the project's files as they are now"""
    if name.lower() == "list":
        await _list(conversation)
        return
    if conversation.arguments.get("memory"):
        raise UsageError("This chat stores nothing, so it cannot save a checkpoint. Start one without --memory.")
    folders = await conversation.added_folders()
    saved = await conversation.client.checkpoint(name.strip("\"'"), conversation.session_id, folders)
    conversation.frontend.say(f"Saved checkpoint {saved.id}. /revert {saved.id} goes back to it.", "quiet")


@command("revert", "[list|ID --preview|--confirm]")
async def revert(conversation: Conversation, text: str) -> None:
    """Go back to a saved checkpoint, or take back one task"""
    ref, flags = _parse(text, "--preview", "--confirm", *CONFLICT_FLAGS)
    if ref.lower() in ("", "list"):
        await _list(conversation)
        return
    await _restore(conversation, ref, flags if "--confirm" in flags else flags | {"--preview"})
    if flags.isdisjoint(("--preview", "--confirm")):
        conversation.frontend.say("Nothing was changed. Add --confirm to go ahead.", "quiet")


@command("undo", "[ID] [--preview|--conversation|--keep|--force]")
async def undo(conversation: Conversation, text: str) -> None:
    """Take back what this session's last task changed"""
    ref, flags = _parse(text, "--preview", "--conversation", *CONFLICT_FLAGS)
    if not ref:
        conversation.stored_session()
    await _restore(conversation, ref, flags)


@command("redo", "[--preview|--keep|--force]")
async def redo(conversation: Conversation, text: str) -> None:
    """Bring back what the last undo took away"""
    await _restore(conversation, *_parse(text, "--preview", *CONFLICT_FLAGS), redoing=True)


async def _list(conversation: Conversation) -> None:
    listed = await conversation.client.checkpoints()
    conversation.frontend.say(Table(checkpoints.COLUMNS, checkpoints.NONE_YET).text(listed))


def _parse(text: str, *known: str) -> tuple[str, set[str]]:
    words = text.split()
    flags = {word.lower() for word in words if word.startswith("--")}
    if unknown := flags.difference(known):
        raise UsageError(f"There is no flag {min(unknown)} here. These exist: {', '.join(known)}.")
    return " ".join(word for word in words if not word.startswith("--")).strip("\"'"), flags


async def _restore(conversation: Conversation, ref: str, flags: set[str], redoing: bool = False) -> None:
    preview, keep, force, confirm = (flag in flags for flag in ("--preview", "--keep", "--force", "--confirm"))
    if not preview:
        conversation.require_idle()
    if redoing:  # it names no session, because after /undo --conversation the chat is in another one
        done = await conversation.client.redo(ref, preview=preview, keep=keep, force=force)
    else:
        done = await conversation.client.undo(
            ref,
            preview=preview,
            keep=keep,
            force=force,
            confirm=confirm,
            conversation="--conversation" in flags,
            session=conversation.session_id,
        )
    if done.session_id:
        await conversation.join(done.session_id)
    conversation.frontend.say(checkpoints.report(done, redoing))
    checkpoints.require_applied(done, preview, confirm)
