"""Starts tasks and acts on sessions. Each request is a generator, which either driver can run."""

import contextlib
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Unpack, cast

from msgspec.json import encode as encode_json
from msgspec.structs import replace

from teatro.config.project import Project
from teatro.config.resolve import Overrides
from teatro.config.resolved import LOCAL_PROVIDER, Resolved
from teatro.sdk import inputs
from teatro.sdk.connection import Connection, Interrupt, Operation
from teatro.sdk.feed import Feed
from teatro.sdk.resolver import TaskResolver, session_choice
from teatro.sdk.result import Result, result_of
from teatro_core.messages import events as e
from teatro_core.messages import requests as r
from teatro_core.messages.broker import ListProcesses, ListWorkers, Process, WorkerList
from teatro_core.messages.model import ToolCall
from teatro_core.messages.policy import Rule
from teatro_core.messages.tasks import PEER_VARIABLE, Submit, TaskOptions
from teatro_core.messages.tools import ToolSpec
from teatro_core.messages.worktrees import LATEST_IN, Worktree
from teatro_core.runtime.errors import NotFoundError, TeatroError
from teatro_core.runtime.process_limits import limits_of

Ref = int | str
Path = str | os.PathLike[str]
Follow = Callable[[Feed, str], Operation[object]]  # It reads a task's events, and may answer its prompts.


class TaskArguments(Overrides, total=False):
    """`rejoin` is `--continue` when true and `--new` when false. `data` stands for piped input.

    A `one_shot` task stops at its turn limit and budget, where an interactive one would pause. One in the
    `background` does not make its session the active one. One `beside` a session runs its tools where that does.
    `tools` are typed functions that the model may call, and that run in this process.
    """

    session: Ref | None
    resume: Ref | None
    rejoin: bool | None
    title: str
    memory: bool
    detach: bool
    yolo: bool
    on: str | None
    beside: Ref | None
    one_shot: bool
    background: bool
    data: bytes | str
    attach: Iterable[Path]
    add_dirs: Sequence[Path]
    tools: Sequence[Callable[..., Any]]


class Operations(TaskResolver):
    """Acts on one project. It connects on first use, so a wrong setting is reported without the broker.

    `confine` has the last word on the options of every task that it starts.
    """

    def __init__(
        self, folder: Path | None, environment: Mapping[str, str] | None, notify: Callable[[str], None] | None
    ) -> None:
        self.interrupt = Interrupt()
        self.is_async = False
        self.confine: Callable[[TaskOptions], TaskOptions] = lambda options: options
        self._connection: Connection | None = None
        super().__init__(Project.at(folder, environment), notify or (lambda _: None))

    def in_project(self, project: str) -> "Operations":
        """Returns the operations of another project, on this connection."""
        other = Operations(project, self.environment, self.notify)
        other.interrupt, other.attended, other.is_async = self.interrupt, self._first.attended, self._first.is_async
        other._connection = self.connection
        other.confine_like(self)
        return other

    def confine_like(self, other: "Operations") -> None:
        self.confine = other._first.confine

    @property
    def connection(self) -> Connection:
        if self._first._connection is None:
            self._first._connection = Connection(self.home, self.environment, self.notify, self.interrupt)
        return self._first._connection

    @property
    def open_connection(self) -> Connection | None:
        return self._first._connection

    def close(self) -> None:
        if connection := self.open_connection:
            connection.close()
        self._first._connection = None

    def resolve(self, goal: str, arguments: Mapping[str, Any], tool: str = "") -> Resolved:
        inputs.require_known(arguments, TaskArguments)
        return super().resolve(goal, arguments, tool)

    def start(
        self,
        goal: str,
        interactive: bool,
        resolved: Resolved | None = None,
        calls: tuple[ToolCall, ...] = (),
        rules: tuple[Rule, ...] = (),
        **given: Unpack[TaskArguments],
    ) -> Operation[tuple[Feed, str]]:
        """Starts a task, which makes `calls` first and also has `rules`. Returns its feed and its id."""
        goal = (inputs.checked_arguments if resolved and resolved.options.direct else inputs.checked_goal)(goal)
        resolved = resolved or self.resolve(goal, given)
        if given.get("allow") or given.get("deny"):
            from teatro.config.run_rules import check_tools

            yield from self.connection.await_current_broker()
            check_tools(given, [spec.definition.name for spec in (yield from self.tools())])
        given = yield from self._within_worktree(given)
        report = yield from self._joined_session(resolved, given)
        resolved = self._fitted_to(report, resolved, goal, given)
        data = given.get("data", b"")
        piped = data.encode(errors="replace") if isinstance(data, str) else data
        attachments, images = inputs.gather(piped, given.get("attach", ()), self.folder)
        if "mcp" in resolved.grant.host_settings and not resolved.options.direct:
            resolved = yield from self._with_instructions(resolved)
        options = self._final_options(resolved, given, interactive, rules)
        task, choice = os.urandom(8).hex(), session_choice(given, resolved.rejoin)
        for notice in resolved.notices:
            self.notify(notice)
        submission = Submit(
            request=0,
            task=task,
            prompt=goal,
            choice=choice,
            options=options,
            grant=resolved.grant,
            attachments=attachments,
            images=images,
            opening_calls=calls,
            follow=not options.detached,
        )
        if functions := given.get("tools"):
            from teatro.sdk.function_tools import with_functions

            submission = yield from with_functions(submission, functions, self.connection, self._first.is_async)
        feed = self._feed((yield from self.submit(submission, resolved)), submission.follow)
        feed.grants[task], feed.boot = resolved.grant, self.connection.boot
        feed.output_schemas[task] = given.get("output_schema")
        return feed, task

    def _within_worktree(self, given: TaskArguments) -> Operation[TaskArguments]:
        """In a worktree, `--continue` goes on with that worktree's latest session."""
        if not (self.worktree and session_choice(given, False).rejoin):
            return given
        yield from self.connection.await_current_broker()
        try:
            return given | {"rejoin": None, "resume": (yield from self.ask_one(r.FindSession(), "")).id}
        except NotFoundError:
            return given | {"rejoin": False}

    def worktree_of(self, resolved: Resolved, given: Mapping[str, Any]) -> Operation[Worktree | None]:
        """Returns the worktree in which a task would go on, if its session has one."""
        joining = yield from self._within_worktree(cast(TaskArguments, given))
        return self._worktree_for((yield from self._joined_session(resolved, joining)), resolved)

    def _own(self, session: Ref) -> str:
        """In a worktree, its latest session stands for the active one."""
        return inputs.valid_text(str(session)) or (LATEST_IN + self.worktree.folder if self.worktree else "")

    def _with_instructions(self, resolved: Resolved) -> Operation[Resolved]:
        """Adds the instructions of a task's MCP servers, after a short wait for any that has never run."""
        from teatro.config.mcp_instructions import first_contact, with_instructions

        if contact := first_contact(resolved, self.home):
            request, direct = contact
            yield from self.finish(*(yield from self.start(encode_json(request).decode(), False, direct, memory=True)))
        return with_instructions(resolved, self.home)

    def kept_arguments(self, resolved: Resolved, given: TaskArguments) -> Operation[dict[str, Any]]:
        """Returns the mode and model of the session that a task will join, where `given` names none."""
        return self._kept_choice((yield from self._joined_session(resolved, given)), given)

    def _joined_session(self, resolved: Resolved, given: TaskArguments) -> Operation[r.ContextReport | None]:
        wanted = session_choice(given, resolved.rejoin)
        if given.get("memory") or not (wanted.ref or wanted.rejoin):
            return None
        yield from self.connection.await_current_broker()
        try:
            return (yield from self.context(wanted.ref or (yield from self.ask_one(r.FindSession(), "")).id or ""))
        except NotFoundError:  # the task makes the session, or reports that there is none
            return None

    def choose(self, session: Ref, choice: e.ChoiceMade) -> Operation[r.ContextReport]:
        return self.connection.request(
            "kernel", r.Choose(choice=choice, project=self.origin.project, session=str(session))
        )

    def submit(self, submission: Submit, resolved: Resolved) -> Operation[r.Page]:
        """Hand a task in with this process's id, umask and limits, once the broker and any local model are up."""
        limits = limits_of()
        yield from self.connection.await_current_broker()
        yield from self.connection.replace_tighter_supervisor(limits)
        if any(model.provider == LOCAL_PROVIDER for model in submission.options.models):
            from teatro.sdk.local_model import ensure_serving

            yield from ensure_serving(self.connection, resolved)
        peer = os.environ.get(PEER_VARIABLE, "")
        options = replace(submission.options, umask=_umask(), process_limits=limits, client_pid=os.getpid(), peer=peer)
        submission = replace(submission, options=self._first.confine(options))
        if self.interrupt.received:
            raise KeyboardInterrupt
        self.interrupt.awaited.add(submission.task)
        try:
            page: r.Page = yield from self.connection.request("redactor", submission)
        except TeatroError:
            self.interrupt.awaited.discard(submission.task)
            raise
        if self.interrupt.received and submission.options.detached:  # nobody follows it to see it end
            with contextlib.suppress(NotFoundError):
                yield from self.ask(r.Cancel(), page.session)
            raise KeyboardInterrupt
        return page

    def start_call(
        self, tool: str, arguments: Mapping[str, Any] | None, interactive: bool, **given: Unpack[TaskArguments]
    ) -> Operation[tuple[Feed, str]]:
        """Starts a task that calls one tool and no model. With no session named, it is journaled apart."""
        resolved = self.resolve("", given, tool)
        return self.start(encode_json(arguments or {}).decode(), interactive, resolved, **given)

    def call(self, tool: str, arguments: Mapping[str, Any], **given: Unpack[TaskArguments]) -> Operation[Result]:
        """Calls one tool unattended, and leaves its session."""
        return (yield from self.finish(*(yield from self.start_call(tool, arguments, False, **given))))

    def context(self, session: Ref, compact: bool = False) -> Operation[r.ContextReport]:
        request = (r.Compact if compact else r.DescribeContext)(project=self.origin.project, session=self._own(session))
        return self.connection.request("kernel", request)

    def attach(self, session: Ref, after: int, follow: bool, latest: int = 0) -> Operation[Feed]:
        attach = r.Attach(
            project=self.origin.project,
            session=self._own(session),
            after=after,
            follow=follow,
            attendee=self.connection.attendee,
            latest=latest,
        )
        feed = self._feed((yield from self.connection.request("kernel", attach)), follow)
        while feed.behind and feed.seq < after:
            yield from self.connection.catch_up(feed)
        return feed

    def stored_events(self, session: Ref) -> Operation[list[e.Event]]:
        feed, events = (yield from self.attach(session, 0, follow=False)), []
        while event := (yield from self.next_event(feed)):
            events.append(event)
        return events

    def next_event(self, feed: Feed, forever: bool = False) -> Operation[e.Event | None]:
        """Returns None once the feed has nothing more and, unless `forever`, no task runs."""
        while not feed.queue:
            if feed.behind:
                yield from self.connection.catch_up(feed)
            elif feed.follow and (feed.running or forever):
                yield from self.connection.wait(needed=feed.running is not None)
            else:
                return None
        return feed.queue.popleft()

    def result(self, feed: Feed, task: str = "") -> Operation[Result]:
        """Pass over the events until `task` ends, or with none until no task runs."""
        while task not in feed.ends:
            if (yield from self.next_event(feed)) is None:
                break
        end = feed.ends.get(task) if task else next(reversed(feed.ends.values()), None)
        if end is None:
            raise NotFoundError("The task has not ended. Attach to its session to wait for it.")
        for _ in range(next((count for count, event in enumerate(feed.queue, 1) if event is end), 0)):
            feed.queue.popleft()
        self.interrupt.awaited.discard(end.task)
        return result_of(end, feed.info.id, feed.output_schemas.get(end.task))

    def reply(self, feed: Feed, prompt: e.Prompt, request: r.Request) -> Operation[None]:
        """Answer a prompt, unless it has closed. A later prompt of its call has the same id, and must not get this."""
        if prompt in feed.pending.values():
            with contextlib.suppress(NotFoundError):  # another client was quicker
                yield from self.tell(feed, request)

    def finish(self, feed: Feed, task: str, follow: Follow | None = None) -> Operation[Result]:
        """Waits for a task that this client started, and leaves its session. A caller that gives up cancels it."""
        try:
            if follow:
                yield from follow(feed, task)
            result = yield from self.result(feed, task)
        except BaseException:
            self.abandon(feed, cancel=task not in feed.ends)
            raise
        yield from self.tell(feed, r.Leave())
        return result

    def watching(self, show: Callable[[e.Event], None]) -> Follow:
        """Returns a follower that gives each of a task's events to `show`."""

        def follow(feed: Feed, _: str) -> Operation[None]:
            while (event := (yield from self.next_event(feed))) and not isinstance(event, e.TaskTerminated):
                show(event)

        return follow

    def abandon(self, feed: Feed, cancel: bool = False) -> None:
        """Leaves a session without waiting for the kernel's answer."""
        feed.follow = False
        if (connection := self.open_connection) and connection.feeds.pop((feed.project, feed.ref), None):
            if cancel:
                connection.link.send("kernel", r.Cancel(project=feed.project, session=feed.ref))
            connection.link.send("kernel", r.Leave(project=feed.project, session=feed.ref))

    def tell(self, feed: Feed, request: r.Request) -> Operation[None]:
        """Act on a followed session."""
        if isinstance(request, r.TextRequest):
            request = replace(request, task=feed.running.task if feed.running else "")
        if isinstance(request, r.Leave):
            self.connection.feeds.pop((feed.project, feed.ref), None)
            feed.follow = False
        yield from self.ask(request, feed.ref, feed.project)

    def ask(self, request: r.Request, session: Ref = "", project: str = "") -> Operation[list[r.SessionInfo]]:
        request = replace(request, project=project or self.origin.project, session=self._own(session))
        if isinstance(request, r.TextRequest):
            request = replace(request, text=inputs.checked_goal(request.text) if request.text.strip() else "")
        done = yield from self.connection.request(
            "redactor" if isinstance(request, r.TextRequest) else "kernel", request
        )
        return list(done.sessions)

    def ask_one(self, request: r.Request, session: Ref) -> Operation[r.SessionInfo]:
        return (yield from self.ask(request, session))[0]

    def sessions(self, search: str) -> Operation[list[r.SessionInfo]]:
        return self.ask(r.ListSessions(search=inputs.valid_text(search)))

    def move(self, source: Path) -> Operation[list[r.SessionInfo]]:
        old_path = os.path.realpath(os.path.join(self.folder, os.path.expanduser(source)))
        return self.ask(r.MoveSessions(source=inputs.valid_text(old_path)))

    def tools(self) -> Operation[list[ToolSpec]]:
        return list((yield from self.connection.request("kernel", r.ListTools())).tools)

    def live(self) -> Operation[list[r.LiveSession]]:
        return list((yield from self.connection.request("kernel", r.ListLive())).sessions)

    def await_work(self) -> Operation[e.WorkOffered]:
        given: r.WorkGiven = yield from self.connection.request("kernel", r.AwaitWork(project=self.origin.project))
        return given.work

    def workers(self) -> Operation[WorkerList]:
        return self.connection.request("broker", ListWorkers())

    def processes(self) -> Operation[list[Process]]:
        return list((yield from self.connection.request("broker", ListProcesses())).processes)

    def _feed(self, page: r.Page, follow: bool) -> Feed:
        if follow:
            return self.connection.feeds[page.project, page.session]
        feed = Feed(page, False, self.connection.boot, e.Attendee())
        feed.take_page(page)
        return feed


def _umask() -> int:
    umask = os.umask(0o077)
    os.umask(umask)
    return umask
