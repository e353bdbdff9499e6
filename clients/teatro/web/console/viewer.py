"""Serves a tab over one socket. It starts from the latest items, so a page that reconnects misses nothing."""

import asyncio
import time
from typing import assert_never

from starlette.websockets import WebSocket

from teatro.conversation import mentions
from teatro.conversation import registry as slash
from teatro.conversation.path_search import PathIndex, PathSearch
from teatro.plain_text import one_line
from teatro.web import sockets
from teatro.web.console import protocol as p
from teatro.web.console.tab import Tab
from teatro.web.console.transcript import PageTranscript, view
from teatro.web.console.undo_watch import watch_undos
from teatro.web.registry import decode

PAGE_ITEMS = 60
FRAME_SECONDS = 1 / 30
REST_FACTOR = 3  # a long reply is rendered less often, so that it never takes over the daemon
INDEX_SECONDS = 5  # A pause of this length between completions has the project's files listed anew.
JOB_LINES = 200


class Viewer:
    def __init__(self, tab: Tab, socket: WebSocket) -> None:
        self._tab, self._socket = tab, socket
        self._shown: PageTranscript | None = None
        self._session: int | None = None
        self._first = 0
        self._unfolded: set[int] = set()
        self._tracked: dict[str, None] = {}  # The page awaits these lines' receipts, in this order.
        self._watches_jobs = False
        self._query, self._has_query = "", asyncio.Event()

    async def run(self) -> None:
        self._tab.changed()
        undos = watch_undos(self._tab.conversation, self._tab.refresh)
        await sockets.first_of(self._show(), self._listen(), self._complete(), undos)

    async def _send(self, message: p.ToPage) -> None:
        await sockets.send(self._socket, message)

    @property
    def _is_settled(self) -> bool:
        """It is not while stored events are still being read, or while a command is between two sessions.

        Nor is a closed tab, which has left its session only because it closed.
        """
        if not self._tab.is_open:
            return False
        if session := self._tab.conversation.session:
            return not (session.feed.behind or session.feed.queue)
        return not (self._session and self._tab.working and not self._tab.dialogs)

    async def _show(self) -> None:
        tab = self._tab
        while await tab.update_ready.wait():
            if self._is_settled:
                began = time.monotonic()
                tab.update_ready.clear()
                update = self._update()
                took = time.monotonic() - began
                await self._send(update)
                for _ in update.actions:
                    tab.page_actions.popleft()
                await asyncio.sleep(took * REST_FACTOR)
            await asyncio.sleep(FRAME_SECONDS)

    def _update(self) -> p.Update:
        tab, transcript = self._tab, self._tab.transcript
        if is_new := transcript is not self._shown:
            self._shown, self._unfolded = transcript, set()
            self._first = max(0, min(len(transcript.items) - PAGE_ITEMS, transcript.first_open))
            transcript.changed = set(range(self._first, len(transcript.items)))
        ids, transcript.changed = sorted(each for each in transcript.changed if each >= self._first), set()
        receipts = list(filter(None, map(tab.deliveries.receipt, self._tracked)))
        for receipt in receipts:
            del self._tracked[receipt.id]
        self._session = tab.conversation.session_id
        return p.Update(
            reset=is_new,
            first=self._first,
            items=[view(transcript.items[each], each in self._unfolded) for each in ids],
            state=_state_of(tab, self._watches_jobs),
            receipts=receipts,
            actions=list(tab.page_actions),
        )

    async def _complete(self) -> None:
        """Sends the slash commands, and then answers the latest query for paths whenever there is one."""
        conversation = self._tab.conversation
        commands = await asyncio.to_thread(slash.offered, conversation)
        await self._send(p.Commands([_described(each) for each in commands]))
        index, used = PathIndex.of(()), None
        while await self._has_query.wait():
            if used is None or time.monotonic() - used > INDEX_SECONDS:
                index = await mentions.project_index(conversation.operations.folder)
            self._has_query.clear()
            query = self._query
            paths = await asyncio.to_thread(_paths_for, query, index, self._tab)
            await self._send(p.Completions(query=query, paths=paths))
            used = time.monotonic()

    async def _listen(self) -> None:
        async for frame in sockets.frames(self._socket):
            self._take(decode(frame, p.FromPage))
            self._tab.changed()

    def _take(self, message: p.FromPage) -> None:
        tab = self._tab
        match message:
            case p.Line():
                self._tracked[message.id] = None
                tab.submit(message)
            case p.Track():
                self._tracked |= dict.fromkeys(message.ids)
            case p.Withdraw():
                tab.deliveries.withdraw(message, tab.conversation)
            case p.RunCommand():
                tab.run(message.line)
            case p.Interrupt():
                tab.interrupt()
            case p.Approve() | p.Deny() | p.Answer():
                tab.respond(message)
            case p.Choose():
                if (dialog := tab.dialogs.get(message.dialog)) and not dialog[1].done():
                    dialog[1].set_result(message.value)
            case p.LeavePage():
                if tab.dialogs:
                    tab.cancel_work()
            case p.Rewind():
                tab.rewind(message.task)
            case p.Recover():
                tab.recover(message)
            case p.Earlier():
                if self._shown:
                    first, self._first = self._first, max(0, self._first - PAGE_ITEMS)
                    self._shown.changed.update(range(self._first, first))
            case p.Unfold():
                if self._shown and 0 <= message.item < len(self._shown.items):
                    self._unfolded.add(message.item)
                    self._shown.changed.add(message.item)
            case p.Complete():
                self._query = message.query
                self._has_query.set()
            case p.Typing():
                tab.note_typing()
            case p.WatchJobs():
                self._watches_jobs = message.is_on
            case _:
                assert_never(message)


def _described(command: slash.Command) -> p.SlashCommand:
    return p.SlashCommand(
        name=command.name,
        usage=command.usage,
        purpose=one_line(command.purpose, 200),
        is_harmless=command.name in slash.HARMLESS,
    )


def _paths_for(query: str, index: PathIndex, tab: Tab) -> list[str]:
    search = PathSearch(index, query)
    while not search.is_done:
        search.advance()
    anywhere = mentions.entries_from(query, tab.conversation.operations.folder) if tab.reach == "full" else []
    paths = dict.fromkeys([*anywhere, *search.found])
    # A name that is not UTF-8 can be neither sent nor typed.
    return [path for path in paths if path.isprintable() and not (path == query and path.endswith("/"))]


def _state_of(tab: Tab, with_output: bool) -> p.State:
    conversation, state = tab.conversation, tab.conversation.state
    session, model, failed = conversation.session, conversation.current_model, tab.transcript.failed
    outputs = state.work.job_outputs
    return p.State(
        session=conversation.session_id,
        title=session.feed.info.title if session else "",
        task=session.feed.running.task if session and session.feed.running else "",
        failed_task=failed.started.task if failed else "",
        working=tab.working,
        model=model.name if model else "",
        mode=conversation.current_mode,
        yolo=conversation.is_yolo,
        approvals=conversation.current_level,
        context=state.context_tokens / model.context_window if model else 0,
        cost=state.cost_usd,
        plan=state.plan,
        waiting=tab.deliveries.waiting(conversation),
        others=conversation.others,
        jobs=[
            p.JobOutput(job=job, lines="\n".join(outputs[job.number].latest(JOB_LINES)) if with_output else "")
            for job in state.work.jobs.values()
        ],
        subagents=len(state.work.subagents),
        awaits_command=state.work.awaited_command is not None,
        shows_reasoning=conversation.shows_reasoning,
        dialog=next((dialog for dialog, _ in reversed(tab.dialogs.values())), None),
    )
