"""A browser tab's conversation. It lives in the daemon, so a reload or a lost connection changes nothing in it."""

import asyncio
import itertools
from collections import deque
from collections.abc import Sequence
from typing import Any

from teatro.conversation import registry
from teatro.conversation.conversation import Conversation, Draft
from teatro.conversation.frontend import Frontend, Option, Tone
from teatro.conversation.trust import settle_trust
from teatro.plain_text import fenced, printable
from teatro.render.replies import reply_to
from teatro.services.mentions import mentions_in
from teatro.web.console.protocol import Line, Respond, Upload
from teatro.web.console.transcript import Kind, PageTranscript
from teatro.web.daemon import Daemon
from teatro_core.messages import events as e
from teatro_core.runtime.errors import TeatroError, UsageError
from teatro_core.runtime.log import log_failure
from teatro_core.util.files import read_text, write_text
from teatro_core.util.images import as_image

MAX_WAITING_LINES = 100
_KINDS: dict[Tone, Kind] = {
    "plain": "output",
    "drawing": "drawing",
    "quiet": "note",
    "copyable": "note",
    "error": "error",
    "markdown": "answer",
}


class Tab(Frontend):
    """The console's front end. `update_ready` is set when there is news, such as `page_actions` to carry out."""

    def __init__(self, daemon: Daemon) -> None:
        self.transcript = PageTranscript()
        self.update_ready = asyncio.Event()
        self.page_actions: deque[dict[str, str]] = deque(maxlen=MAX_WAITING_LINES)
        self.dialogs: dict[int, tuple[dict[str, Any], asyncio.Future[str | None]]] = {}
        self.taken = ""
        self.conversation = Conversation(
            self, daemon.client.operations.folder, {**daemon.task_arguments, "rejoin": False}, "the console"
        )
        self.conversation.operations.attended = True
        self._lines: list[asyncio.Task[None]] = []
        self._turn = asyncio.Lock()
        self._numbers = itertools.count(1)
        self._asked_for_trust = False
        self._said = ""

    @property
    def working(self) -> bool:
        return any(not line.done() for line in self._lines)

    @property
    def needed(self) -> bool:
        """Says whether a task would be lost if this tab closed."""
        conversation = self.conversation
        is_own = bool(conversation.session and conversation.session.feed.grants)
        if conversation.busy and (is_own or conversation.queue or not conversation.others):
            return True
        return self.working and not self.dialogs

    async def open(self, session: int | None) -> None:
        if session:
            await self.conversation.join(session)
        try:
            await self.conversation.resolve()
        except UsageError as error:  # watching and approving need no model
            self.conversation.spawn(self._tell_when_shown(str(error)))

    async def close(self) -> None:
        await self.conversation.close(detach=self.conversation.busy and self.needed)

    def submit(self, line: Line) -> None:
        self.taken, self._lines = line.id, [each for each in self._lines if not each.done()]
        if len(self._lines) + len(self.conversation.queue) >= MAX_WAITING_LINES:
            self.give_back(line.text)
            self.say(f"{MAX_WAITING_LINES} messages are waiting, which is the limit.", "error")
        else:
            self._lines.append(self.conversation.spawn(self._carry_out(line)))
        self.changed()

    def interrupt(self) -> None:
        for line in self._lines:
            line.cancel()
        self.conversation.spawn(self.conversation.interrupt())

    def respond(self, response: Respond) -> None:
        session = self.conversation.session
        pending = session.feed.pending.values() if session else ()
        prompt = next((each for each in pending if each.seq == response.seq), None)
        if session and prompt and (reply := reply_to(prompt, response.line)):
            self.conversation.spawn(session.reply(prompt, reply))

    async def _tell_when_shown(self, text: str) -> None:
        await self.conversation.await_shown()
        self.say(text, "error")

    async def _carry_out(self, line: Line) -> None:
        """Lines are carried out one at a time, in the order in which they were sent."""
        async with self._turn:
            self._said = ""
            try:
                if registry.is_command(line.text):
                    await registry.run(self.conversation, line.text)
                else:
                    await self._send(line)
            except (TeatroError, OSError):
                raise
            except Exception as error:
                log_failure("daemon", error)
                self.give_back(line.text)
                raise TeatroError("A fault in Teatro itself. `teatro logs` shows where.") from None

    async def _send(self, line: Line) -> None:
        try:
            images = [self._store(upload) for upload in line.images]
            if not self._asked_for_trust:
                self._asked_for_trust = True
                await settle_trust(self.conversation)
        except BaseException:
            self.give_back(line.text)
            raise
        mentioned = mentions_in(line.text, self.conversation.operations.folder)
        if mentioned.missing:
            self.say(mentioned.notice, "quiet")
        await self.conversation.send(Draft(line.text.strip(), (*mentioned.found, *images)), line.later)

    def _store(self, upload: Upload) -> str:
        if as_image(upload.name, upload.data) is None:
            raise UsageError(f"{upload.name} is not a PNG, JPEG, GIF or WebP image. Name a project's file with @PATH.")
        return self.conversation.store_image(upload.data, self.conversation.operations.home.run)

    async def show(self, event: e.Event) -> None:
        self.transcript.take(event)

    def begin(self) -> None:
        self.transcript = PageTranscript()
        self.changed()

    def changed(self) -> None:
        self.update_ready.set()

    def say(self, text: str, tone: Tone = "plain") -> None:
        self._said = text
        if tone == "diff":
            self.transcript.add("answer", fenced(text, "diff"))
        elif text:
            self.transcript.add(_KINDS[tone], text)
        self.changed()

    def give_back(self, text: str) -> None:
        self._ask_page("giveBack", text)

    async def pick(self, title: str, options: Sequence[Option], current: str = "") -> str | None:
        shown = [(option.value, printable(option.label), printable(option.detail)) for option in options]
        chosen = await self._ask(title, kind="pick", options=shown, text=current)
        return chosen if any(chosen == option.value for option in options) else None

    async def enter(self, title: str, text: str = "", secret: bool = False) -> str | None:
        return await self._ask(title, kind="secret" if secret else "line", text=text)

    async def edit(self, path: str) -> None:
        text = await self._ask(path, kind="document", text=read_text(path) or "")
        if text is not None:
            write_text(path, text, private=False)

    def copy(self, text: str) -> None:
        self._ask_page("copy", text)

    def clear(self) -> None:
        self.begin()

    def leave(self) -> None:
        self._ask_page("leave", "")

    async def _ask(self, title: str, **fields: Any) -> str | None:
        """Opens a dialog. It repeats what the command said last, since it covers that and may be about it."""
        number, answer = next(self._numbers), asyncio.get_running_loop().create_future()
        about, self._said = printable(self._said), ""
        self.dialogs[number] = {"id": number, "title": printable(title), "about": about, **fields}, answer
        self.changed()
        try:
            return await answer  # type: ignore[no-any-return]
        finally:
            del self.dialogs[number]
            self.changed()

    def _ask_page(self, action: str, text: str) -> None:
        self.page_actions.append({"action": action, "text": text})
        self.changed()
