"""A browser tab's conversation. It lives in the daemon, so a reload or a lost connection changes nothing in it."""

import asyncio
import contextlib
import itertools
import os
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Literal

from teatro.conversation import registry
from teatro.conversation.commands.rewind import restore_conversation, rewind_to
from teatro.conversation.conversation import Conversation
from teatro.conversation.draft import Draft
from teatro.conversation.frontend import Frontend, Option, Tone
from teatro.conversation.leaving import may_leave
from teatro.conversation.trust import settle_trust
from teatro.plain_text import fenced, printable
from teatro.render.checkpoints import ConflictError
from teatro.services.daemons.confinement import check_request
from teatro.services.mentions import Mentions, mentions_in
from teatro.web.console import protocol as p
from teatro.web.console.choices import KeptChoices
from teatro.web.console.deliveries import Deliveries
from teatro.web.console.device import DeviceConversation
from teatro.web.console.replies import request_for, typed_request
from teatro.web.console.store import ConsoleStore
from teatro.web.console.transcript import Kind, PageTranscript
from teatro.web.daemon import Daemon
from teatro.web.following import detach
from teatro_core.messages import events as e
from teatro_core.messages.requests import Request
from teatro_core.messages.tasks import Reach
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
_AT_CONFLICT = (
    Option("", "Change nothing"),
    Option("--keep", "Leave those paths as they are", "and go on with the rest"),
    Option("--force", "Overwrite them", "which can be taken back"),
)


class Tab(Frontend):
    """The console's front end. `update_ready` is set when there is news, such as `page_actions` to carry out."""

    def __init__(self, daemon: Daemon, name: str, reach: Reach) -> None:
        self.reach = reach
        self.transcript = PageTranscript()
        self.update_ready = asyncio.Event()
        self.page_actions: deque[p.PageAction] = deque(maxlen=MAX_WAITING_LINES)
        self.dialogs: dict[int, tuple[p.Dialog, asyncio.Future[str | None]]] = {}
        self.deliveries = daemon.service(Deliveries)
        given = self, daemon.client.operations.folder, {**daemon.task_arguments, "rejoin": False}, "the console"
        self.conversation = Conversation(*given) if reach == "full" else DeviceConversation(*given, reach)
        self.conversation.operations.attended = True
        self._store = daemon.service(ConsoleStore)
        self._choices = KeptChoices(self._store, self.conversation, name, reach)
        self.is_open = False
        self._work: list[asyncio.Task[None]] = []
        self._turn, self._refreshing = asyncio.Lock(), asyncio.Lock()
        self._numbers = itertools.count(1)
        self._asked_for_trust = reach != "full"  # Trusted settings can run programs outside the sandbox.
        self._said = ""

    @property
    def working(self) -> bool:
        return any(not each.done() for each in self._work)

    @property
    def needed(self) -> bool:
        """Says whether a task or a queued message would be lost if this tab closed."""
        conversation = self.conversation
        is_own = bool(conversation.session and conversation.session.feed.grants)
        if conversation.busy and (is_own or conversation.queue or not conversation.others):
            return True
        return self.working and not self.dialogs

    async def open(self, session: int | None) -> None:
        if session:
            await self.conversation.join(session)
        self.is_open = True
        self._store.listeners.add(self.changed)
        self._choices.sync()
        try:
            await self.conversation.resolve()
        except UsageError as error:  # watching and approving need no model
            self.conversation.spawn(self._tell_when_shown(str(error)))

    async def close(self) -> None:
        self.is_open = False
        self._store.listeners.discard(self.changed)
        await self.conversation.close(detach=self.conversation.busy and self.needed)
        self.deliveries.release_all(self.conversation)

    def submit(self, line: p.Line) -> None:
        if self.deliveries.hold(line.id, self.conversation):
            work = self._in_turn(partial(self._run_typed if registry.is_command(line.text) else self._send, line))
            work.add_done_callback(partial(self._end_line, line))

    def run(self, line: str) -> None:
        if registry.is_command(line):
            self._in_turn(partial(self._run, line))

    def rewind(self, task: str) -> None:
        self._in_turn(partial(rewind_to, self.conversation, task))

    def recover(self, request: p.Recover) -> None:
        self._in_turn(partial(self._recover, request))

    def cancel_work(self) -> None:
        for each in self._work:
            each.cancel()

    def interrupt(self) -> None:
        self.cancel_work()
        self.conversation.spawn(self.conversation.interrupt())

    def respond(self, reply: p.Approve | p.Deny | p.Answer) -> None:
        if (prompt := self._prompt(reply.seq)) and (request := request_for(prompt, reply)):
            self.conversation.spawn(self._reply(prompt, request))

    async def _reply(self, prompt: e.Prompt, request: Request) -> None:
        if session := self.conversation.session:
            check_request(self.reach, session.feed.running, prompt, request)
            await session.reply(prompt, request)

    def refresh(self) -> "asyncio.Task[None]":
        return self.conversation.spawn(self._find_undone())

    def note_typing(self) -> None:
        self.conversation.spawn(self._open_ahead())

    async def _open_ahead(self) -> None:
        """A tab with no session has yet to reach the broker."""
        conversation = self.conversation
        with contextlib.suppress(TeatroError):  # The message meets the same fault, and explains it.
            await conversation.client.complete(conversation.operations.connection.await_current_broker())
            conversation.note_typing()

    async def _find_undone(self) -> None:
        async with self._refreshing:
            await self.conversation.await_shown()
            if self.transcript.may_have_written:
                with contextlib.suppress(TeatroError):  # Checkpoints may be switched off.
                    listed = await self.conversation.client.checkpoints()
                    self.transcript.set_undone({each.task for each in listed if each.state == "undone"})
                    self.update_ready.set()

    def _prompt(self, seq: int) -> e.Prompt | None:
        pending = self.conversation.session.feed.pending.values() if self.conversation.session else ()
        return next((each for each in pending if each.seq == seq), None)

    async def _tell_when_shown(self, text: str) -> None:
        await self.conversation.await_shown()
        self.say(text, "error")

    def _in_turn(self, work: Callable[[], Awaitable[None]]) -> "asyncio.Task[None]":
        """Lines and buttons are carried out one at a time, in the order in which they were sent."""
        self._work = [each for each in self._work if not each.done()]
        is_full = len(self._work) + len(self.conversation.queue) >= MAX_WAITING_LINES

        async def carry_out() -> None:
            if is_full:
                raise UsageError(f"{MAX_WAITING_LINES} messages are waiting, which is the limit.")
            async with self._turn:
                self._said = ""
                try:
                    await work()
                except (TeatroError, OSError):
                    raise
                except Exception as error:
                    log_failure("daemon", error)
                    raise TeatroError("A fault in Teatro itself. `teatro logs` shows where.") from None

        self._work.append(self.conversation.spawn(carry_out()))
        return self._work[-1]

    def _end_line(self, line: p.Line, work: "asyncio.Task[None]") -> None:
        """A message that went through is released later, when it starts a task or the model reads it."""
        is_queued = any(draft.id == line.id for draft in self.conversation.queue)
        if not is_queued and (work.cancelled() or work.exception() or registry.is_command(line.text)):
            self.deliveries.release(line.id)
        self._store.announce()

    async def _run_typed(self, line: p.Line) -> None:
        self.deliveries.mark(line.id, is_delivered=True)
        self.transcript.add("command", line.text.strip())
        self.changed()
        queue = self.conversation.queue
        before = len(queue)
        await self._run(line.text)
        if len(queue) > before and queue[-1].typed and not queue[-1].id:  # The command stood for a message.
            queue[-1] = queue[-1]._replace(id=line.id)
            self.deliveries.mark(line.id, is_delivered=False)

    async def _run(self, line: str) -> None:
        if isinstance(self.conversation, DeviceConversation):
            self.conversation.check_command(line)
        if line.strip().lower() == "/detach":  # A tab's tasks always run on, and its list leads back to them.
            return self.leave()
        try:
            await registry.run(self.conversation, line)
        except ConflictError:
            if flag := await self.pick("These may hold work of yours", _AT_CONFLICT):
                await registry.run(self.conversation, f"{line} {flag}")
            else:
                self.say("Nothing was changed.", "quiet")
        self.refresh()
        return None

    async def _send(self, line: p.Line) -> None:
        prompt = self._prompt(line.prompt)
        if prompt and not (line.later or line.images) and (request := typed_request(prompt, line.text)):
            await self._reply(prompt, request)
            return self.settle(line.id, has_started=True)
        images = [self._store_image(upload) for upload in line.images]
        if not self._asked_for_trust:
            await settle_trust(self.conversation)
            self._asked_for_trust = True
        folder = self.conversation.operations.folder
        mentioned = mentions_in(line.text, folder) if self.reach == "full" else Mentions((), ())
        if mentioned.missing:
            self.say(mentioned.notice, "quiet")
        draft = Draft(line.text.strip(), (*mentioned.found, *images), id=line.id)
        return await self.conversation.send(draft, line.later)

    def _store_image(self, upload: p.Upload) -> str:
        if as_image(upload.name, upload.data) is None:
            raise UsageError(f"{upload.name} is not a PNG, JPEG, GIF or WebP image. Name a project's file with @PATH.")
        return self.conversation.store_image(upload.data, self.conversation.operations.home.run)

    async def _recover(self, request: p.Recover) -> None:
        failed, conversation = self.transcript.failed, self.conversation
        if failed is None or failed.started.task != request.task or conversation.busy:
            return  # It was a second tap, or another device was quicker.
        if request.action == "retry":
            uploads = tuple(p.Upload(name="An image", data=image.data) for image in failed.message.images)
            await self._send(p.Line(id="", text=failed.message.text, images=uploads))
        elif await may_leave(conversation, "Taking the message out"):
            session = conversation.stored_session()
            await restore_conversation(conversation, session, failed.started)
            self.say(f"The message is taken out, and no file is changed back. Session {session} still has it.", "quiet")
            if request.action == "edit":
                self._ask_page(p.PageAction(action="give_back", text=failed.message.text, images=failed.message.images))

    async def show(self, event: e.Event) -> None:
        self.transcript.take(event)
        self.deliveries.follow(event, self.conversation)
        session = self.conversation.session
        if isinstance(event, e.TaskStarted) and session and event.task in session.feed.grants:
            self.conversation.spawn(detach(session))

    def begin(self) -> None:
        self.deliveries.release_steers(self.conversation)
        self.clear()

    def changed(self) -> None:
        self.update_ready.set()
        session = self.conversation.session
        if self.is_open and not (session and session.feed.queue):  # The last of many events will do.
            self._choices.sync()

    def say(self, text: str, tone: Tone = "plain") -> None:
        self._said = text
        if tone == "diff":
            self.transcript.add("answer", fenced(text, "diff"))
        elif text:
            self.transcript.add(_KINDS[tone], text)
        self.update_ready.set()

    def give_back(self, text: str) -> None:
        self._ask_page(p.PageAction(action="give_back", text=text))

    def settle(self, draft_id: str, has_started: bool) -> None:
        self.deliveries.mark(draft_id, has_started)
        self.deliveries.release(draft_id)

    async def pick(self, title: str, options: Sequence[Option], current: str = "") -> str | None:
        shown = tuple(
            p.Choice(value=each.value, label=printable(each.label), detail=printable(each.detail)) for each in options
        )
        chosen = await self._ask("pick", title, current, shown)
        return chosen if any(chosen == option.value for option in options) else None

    async def enter(self, title: str, text: str = "", secret: bool = False) -> str | None:
        return await self._ask("secret" if secret else "line", title, text)

    async def edit(self, path: str) -> None:
        text = await self._ask("document", path, read_text(path) or "")
        if text is not None:
            write_text(path, text, private=False)

    def copy(self, text: str) -> None:
        self._ask_page(p.PageAction(action="copy", text=text))

    def show_changes(self, paths: Sequence[str]) -> bool:
        operations = self.conversation.operations
        names = [os.path.relpath(os.path.join(operations.folder, path), operations.project) for path in paths]
        self._ask_page(p.PageAction(action="show_changes", text="" if os.curdir in names else " ".join(names)))
        return True

    def clear(self) -> None:
        self.transcript = PageTranscript()
        self.changed()

    def leave(self) -> None:
        self._ask_page(p.PageAction(action="leave"))

    async def _ask(
        self,
        kind: Literal["pick", "line", "secret", "document"],
        title: str,
        text: str,
        options: tuple[p.Choice, ...] = (),
    ) -> str | None:
        """Opens a dialog. It repeats what the command said last, since it covers that and may be about it."""
        number, answer = next(self._numbers), asyncio.get_running_loop().create_future()
        about, self._said = printable(self._said), ""
        dialog = p.Dialog(id=number, kind=kind, title=printable(title), about=about, text=text, options=options)
        self.dialogs[number] = dialog, answer
        self.changed()
        try:
            return await answer  # type: ignore[no-any-return]
        finally:
            del self.dialogs[number]
            self.changed()

    def _ask_page(self, action: p.PageAction) -> None:
        self.page_actions.append(action)
        self.changed()
