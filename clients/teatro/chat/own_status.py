"""The user's own status line: the first line that the command in `cli.statusLine` prints."""

import asyncio
import os
import re
import signal
import subprocess
import tempfile
from typing import IO, Any

import msgspec

from teatro.chat.programs import ESCAPES
from teatro.chat.widgets import clipped, flat
from teatro.conversation.conversation import Conversation
from teatro.palette import DIM
from teatro.render.rows import Row
from teatro_core import VERSION
from teatro_lib.processes import signal_group

TIMEOUT_SECONDS = 5
REST_SECONDS = 0.3  # A busy task changes the facts at every step.
MAX_BYTES = 4096


class OwnStatus:
    """Runs the command again when a fact has changed, one run at a time and never in the way of a key."""

    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self._asked: tuple[str, dict[str, Any]] | None = None
        self._run: asyncio.Task[None] | None = None
        self._text = ""

    def rows(self, width: int) -> list[Row]:
        resolved = self._conversation.resolved
        if not (resolved and (command := resolved.settings.cli.status_line)):
            return []
        asked = (command, _facts(self._conversation))
        if asked != self._asked and (self._run is None or self._run.done()):
            self._asked, self._run = asked, self._conversation.spawn(self._refresh(*asked))
        return [clipped([("  " + flat(self._text, width), DIM)], width)] if self._text else []

    async def _refresh(self, command: str, facts: dict[str, Any]) -> None:
        try:
            self._text = await asyncio.wait_for(_first_line(command, facts), TIMEOUT_SECONDS)
        except TimeoutError:
            self._text = f"cli.statusLine took over {TIMEOUT_SECONDS} s."
        except (OSError, ValueError) as error:
            self._text = f"cli.statusLine cannot run: {error}"
        self._conversation.frontend.changed()
        await asyncio.sleep(REST_SECONDS)


def _facts(conversation: Conversation) -> dict[str, Any]:
    """The names are those that Claude Code gives its status line, so one script serves both."""
    state, model, operations = conversation.state, conversation.current_model, conversation.operations
    name, window = (model.name, model.context_window) if model else ("", 0)
    return {
        "version": VERSION,
        "session_id": str(conversation.session_id or ""),
        "cwd": operations.folder,
        "workspace": {"current_dir": operations.folder, "project_dir": operations.project},
        "model": {"id": name, "display_name": name},
        "cost": {"total_cost_usd": state.cost_usd},
        "context_window": {
            "context_window_size": window,
            "used_percentage": round(100 * state.context_tokens / window) if window else 0,
        },
        "mode": conversation.current_mode,
        "running": state.task is not None,
    }


async def _first_line(command: str, facts: dict[str, Any]) -> str:
    """The command has no terminal, so it can neither draw on the chat nor take its keys."""
    reading, writing = os.pipe()  # With asyncio's own pipe, a child that lingers would keep the chat from ending.
    with open(reading, "rb") as pipe, open(writing, "wb") as output, tempfile.TemporaryFile(buffering=0) as given:
        given.write(msgspec.json.encode(facts))
        given.seek(0)
        process = await asyncio.create_subprocess_shell(
            command, stdin=given, stdout=output, stderr=subprocess.DEVNULL, cwd=facts["cwd"], start_new_session=True
        )
        try:
            output.close()
            printed = await _read(pipe)
            if not printed and (code := await process.wait()):
                return f"cli.statusLine ended with exit code {code}."
            return re.sub(ESCAPES, "", printed.decode(errors="replace")).strip().partition("\n")[0]
        finally:
            signal_group(process.pid, signal.SIGKILL)
            await process.wait()


async def _read(pipe: IO[bytes]) -> bytes:
    reader = asyncio.StreamReader()
    transport, _ = await asyncio.get_running_loop().connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(reader), pipe
    )
    try:
        return await reader.readexactly(MAX_BYTES)
    except asyncio.IncompleteReadError as short:
        return short.partial
    finally:
        transport.close()
