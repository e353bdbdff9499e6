"""Unsaved changes. Tools work on the disk, so the editor's text of a file goes with a message instead."""

import asyncio
import os
from collections.abc import Iterable

import acp

from teatro.conversation.conversation import Conversation
from teatro_core.messages import events as e
from teatro_core.util.project import is_within

MAX_FILES = 20
MAX_BYTES = 2**20
ANSWER_SECONDS = 2


class Buffers:
    """The protocol cannot list unsaved files. This asks about those that were linked, read or written lately."""

    def __init__(self, editor: acp.Client, thread: str, conversation: Conversation) -> None:
        self._editor, self._thread, self._conversation = editor, thread, conversation
        self._sent: dict[str, int | None] = {}  # by path, the latest last: a hash of the text that the model got
        self._has_changed_files = False

    def follow(self, event: e.Event, is_live: bool) -> None:
        if isinstance(event, e.TaskStarted):
            self._has_changed_files = False
        elif isinstance(event, e.ToolStarted) and not event.errand:
            paths = (*event.intent.reads, *event.intent.writes) if event.intent else ()
            new = [path for path in paths if path not in self._sent][:MAX_FILES]
            self._remember(paths)
            if event.effect in ("write", "execute") and not event.changes_nothing:
                self._has_changed_files = True
            elif new and is_live and not self._has_changed_files:
                self._conversation.spawn(self._warn(new))

    async def context(self, linked: Iterable[str]) -> list[str]:
        """Returns the unsaved texts that the model has not had yet."""
        self._remember(os.path.realpath(path) for path in linked if "\0" not in path)
        paths, texts = list(self._sent), []
        for path, text in zip(paths, await asyncio.gather(*map(self._unsaved, paths)), strict=True):
            if text is not None and self._sent.get(path) != hash(text) and await self._may_read(path):
                self._sent[path] = hash(text)
                texts.append(f"{path} has unsaved changes, which tools do not see. The editor has:\n{text}")
        return texts

    def _remember(self, paths: Iterable[str]) -> None:
        for path in paths:
            if is_within(path, self._conversation.operations.project) and os.path.isfile(path):
                self._sent[path] = self._sent.pop(path, None)
        self._sent = dict(list(self._sent.items())[-MAX_FILES:])

    async def _warn(self, paths: list[str]) -> None:
        for path in paths:
            # After a change on disk, the editor may differ only because it has yet to load it.
            if path in self._sent and await self._unsaved(path) is not None and not self._has_changed_files:
                told = (
                    f"{path} has unsaved changes. The model read the saved file, and gets yours with your next message."
                )
                self._conversation.frontend.say(told, "quiet")

    async def _unsaved(self, path: str) -> str | None:
        """Returns the editor's text, if it differs from the file."""
        try:
            if os.path.getsize(path) > MAX_BYTES:
                return None
            async with asyncio.timeout(ANSWER_SECONDS):
                text = (await self._editor.read_text_file(session_id=self._thread, path=path)).content
            with open(path, encoding="utf-8-sig") as file:
                saved = file.read()
        except (acp.RequestError, OSError, ValueError):
            return None
        return None if text.removeprefix("\ufeff").splitlines() == saved.splitlines() else text

    async def _may_read(self, path: str) -> bool:
        """The gate decides, as if the model had asked for the file."""
        conversation = self._conversation
        trust = conversation.trusts
        return (await conversation.client.call("read_file", {"path": path, "limit": 1}, trust=trust)).status == "done"
