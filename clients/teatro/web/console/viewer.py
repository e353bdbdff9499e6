"""Serves a tab over one socket. It starts from the latest items, so a page that reconnects misses nothing."""

import asyncio
import time
from typing import Any

from starlette.websockets import WebSocket

from teatro.conversation import registry as slash
from teatro.plain_text import one_line
from teatro.web import sockets
from teatro.web.console import protocol as p
from teatro.web.console.tab import Tab
from teatro.web.console.transcript import PageTranscript, view
from teatro.web.registry import decode

PAGE_ITEMS = 60
FRAME_SECONDS = 1 / 30
REST_FACTOR = 3  # a long reply is rendered less often, so that it never takes over the daemon


class Viewer:
    def __init__(self, tab: Tab, socket: WebSocket) -> None:
        self._tab, self._socket = tab, socket
        self._shown: PageTranscript | None = None
        self._first = 0
        self._unfolded: set[int] = set()

    async def run(self) -> None:
        self._tab.changed()
        await sockets.first_of(self._show(), self._listen(), self._list_commands())

    async def _show(self) -> None:
        tab = self._tab
        while await tab.update_ready.wait():
            began, session = time.monotonic(), tab.conversation.session
            if not (session and (session.feed.behind or session.feed.queue)):
                tab.update_ready.clear()
                update = self._update()
                took = time.monotonic() - began
                await sockets.send(self._socket, update)
                for _ in update["pageActions"]:
                    tab.page_actions.popleft()
                await asyncio.sleep(took * REST_FACTOR)
            await asyncio.sleep(FRAME_SECONDS)

    def _update(self) -> dict[str, Any]:
        transcript = self._tab.transcript
        if is_new := transcript is not self._shown:
            self._shown, self._unfolded = transcript, set()
            self._first = max(0, min(len(transcript.items) - PAGE_ITEMS, transcript.first_open))
            transcript.changed = set(range(self._first, len(transcript.items)))
        ids, transcript.changed = sorted(each for each in transcript.changed if each >= self._first), set()
        return {
            "reset": is_new,
            "first": self._first,
            "items": [view(transcript.items[each], each in self._unfolded) for each in ids],
            "pageActions": list(self._tab.page_actions),
            "state": _state_of(self._tab),
        }

    async def _list_commands(self) -> None:
        commands = await asyncio.to_thread(slash.available, self._tab.conversation)
        listed = [
            (each.name, each.usage, one_line(each.purpose, 200), each.name in slash.HARMLESS)
            for each in commands.values()
        ]
        await sockets.send(self._socket, {"commands": listed})
        await asyncio.Future()

    async def _listen(self) -> None:
        tab = self._tab
        async for frame in sockets.frames(self._socket):
            match message := decode(frame, p.FromPage):
                case p.Line():
                    tab.submit(message)
                case p.Interrupt():
                    tab.interrupt()
                case p.Respond():
                    tab.respond(message)
                case p.Choose() if (dialog := tab.dialogs.get(message.dialog)) and not dialog[1].done():
                    dialog[1].set_result(message.value)
                case p.Earlier() if self._shown:
                    first, self._first = self._first, max(0, self._first - PAGE_ITEMS)
                    self._shown.changed.update(range(self._first, first))
                case p.Unfold() if self._shown and 0 <= message.item < len(self._shown.items):
                    self._unfolded.add(message.item)
                    self._shown.changed.add(message.item)
            tab.changed()


def _state_of(tab: Tab) -> dict[str, Any]:
    conversation, state = tab.conversation, tab.conversation.state
    session, model = conversation.session, conversation.current_model
    return {
        "session": conversation.session_id,
        "title": session.feed.info.title if session else "",
        "busy": conversation.busy,
        "working": tab.working,
        "model": model.name if model else "",
        "mode": conversation.current_mode,
        "yolo": conversation.is_yolo,
        "approvals": conversation.current_level,
        "context": state.context_tokens / model.context_window if model else 0,
        "cost": state.cost_usd,
        "plan": state.plan,
        "queued": [one_line(text, 200) for text in (*state.steering, *(each.text for each in conversation.queue))],
        "others": conversation.others,
        "jobs": len(state.work.running_jobs),
        "subagents": len(state.work.subagents),
        "awaitsCommand": state.work.awaited_command is not None,
        "showsReasoning": conversation.shows_reasoning,
        "dialog": next((dialog for dialog, _ in reversed(tab.dialogs.values())), None),
        "taken": tab.taken,
    }
