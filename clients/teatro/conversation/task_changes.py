"""Finds the files that a task changed, for the summary at its end."""

import contextlib
import time

import msgspec

from teatro import AsyncClient
from teatro.render.hunks import read_diff
from teatro.render.transcript import Call, Item
from teatro_core.messages import events as e
from teatro_core.messages.checkpoints import CHANGES_TOOL, LISTED_FILES, ChangedFile, ChangedFiles, ListChanges
from teatro_core.runtime.errors import TeatroError

RECENT_SECONDS = 30  # An older event is a replay of the session's history.


def is_recent(event: e.Journaled) -> bool:
    return time.time() - event.ts < RECENT_SECONDS


class TaskChanges:
    """Follows one task's calls. Their diffs name the file tools' changes, and only its checkpoint knows the rest."""

    def __init__(self) -> None:
        self.may_have_written = False
        self._paths: set[str] = set()

    def follow(self, item: Item) -> None:
        if not (isinstance(item, Call) and (started := item.started)):
            return
        if not (started.effect in ("none", "read") or started.changes_nothing or started.staged):
            self.may_have_written = True
            if item.result and item.result.diff and not item.result.error:
                self._paths.update(file.path for file in read_diff(item.result.diff) if file.path)

    def known(self) -> ChangedFiles:
        files = tuple(ChangedFile(path=path) for path in sorted(self._paths)[:LISTED_FILES])
        return ChangedFiles(files=files, count=len(self._paths))

    async def from_checkpoint(self, client: AsyncClient, task: e.TaskStarted) -> ChangedFiles:
        from teatro.services.hidden_tools import ask_executor

        if task.options.features.checkpoints and not task.options.memory:
            with contextlib.suppress(TeatroError, msgspec.DecodeError):
                answer = await client.complete(
                    ask_executor(client.operations, CHANGES_TOOL, ListChanges(task=task.task))
                )
                return msgspec.json.decode(answer, type=ChangedFiles)
        return self.known()
