"""A client's side of the protocol. It never blocks: an operation is a generator that yields while it must wait."""

import itertools
import os
import sys
import time
from collections.abc import Callable, Generator, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec.structs import replace

from teatro.config.resolve import resolve_grant
from teatro.sdk.feed import Feed
from teatro.sdk.task_feed import TaskFeed
from teatro_core.messages import requests as r
from teatro_core.messages.base import Message
from teatro_core.messages.broker import GiveWay, Ready, Refused
from teatro_core.messages.events import Attendee
from teatro_core.messages.overview import JournalLocked, TaskList, TasksChanged
from teatro_core.messages.process_limits import ProcessLimits
from teatro_core.messages.schedules import FromScheduler
from teatro_core.messages.tasks import Adopt, Submit
from teatro_core.runtime import startup
from teatro_core.runtime.errors import NotFoundError, TeatroError, UsageError
from teatro_core.runtime.home import Home
from teatro_core.runtime.process_limits import limits_of
from teatro_core.transport.link import Link, decoders

if TYPE_CHECKING:
    from teatro.sdk.function_host import FunctionHost

T = TypeVar("T")
Operation = Generator[None, None, T]

CHECK_SECONDS = 0.25  # how long a silence lasts before the supervisor is looked for
STARTUP_SECONDS = 30
GIVE_WAY_SECONDS = 3
_ERRORS = {error.exit_code: error for error in (TeatroError, UsageError, NotFoundError)}
_Overview = TaskList | TasksChanged | JournalLocked
_ACCEPTS = decoders(
    {
        "kernel": r.Done
        | r.Failed
        | r.Tools
        | r.Live
        | r.ContextReport
        | r.Page
        | r.Published
        | r.WorkGiven
        | _Overview,
        "redactor": r.Failed,
        "scheduler": FromScheduler,
    }
)


class Interrupt:
    """What a signal handler shares with the connection.

    `awaited` holds the submitted tasks whose result has not been read, and `cancelled` those that the signal cancelled.
    """

    def __init__(self) -> None:
        self.received = False
        self.awaited: set[str] = set()
        self.cancelled: set[str] = set()


class Connection:
    """`environment` is lent to a followed task whose supervisor died. `notify` gets lines meant for the user."""

    def __init__(
        self,
        home: Home,
        environment: Mapping[str, str],
        notify: Callable[[str], None],
        interrupt: Interrupt | None = None,
    ) -> None:
        self.home, self.environment, self.notify = home, environment, notify
        self._interrupt = interrupt or Interrupt()
        self.feeds: dict[tuple[str, str], Feed] = {}
        self.task_feeds: list[TaskFeed] = []
        self.boot = ""
        self.received = 0
        self.attendee = Attendee()  # how this client shows to the others on a session
        self.withdrawn: set[int] = set()  # submissions whose caller gave up before the kernel answered
        self.function_host: FunctionHost | None = None  # The first task with `tools` makes it.
        self._stale = False
        self._refusal = ""
        self._numbers = itertools.count(1)
        self._open: dict[int, tuple[str, Message]] = {}
        self._replies: dict[int, Any] = {}
        self._heard = time.monotonic()
        self._fingerprint = startup.fingerprint()
        startup.ensure_running(home)
        self.link = Link(home.broker_socket, "client", startup.read_token(home), self._fingerprint, _ACCEPTS)

    def close(self) -> None:
        for project, ref in self.feeds:
            self.link.send("kernel", r.Leave(project=project, session=ref))
        self.link.close()
        if self.function_host:
            self.function_host.close()

    def request(self, to: str, message: Any) -> Operation[Any]:
        """The reply. The request is sent again after each `Ready`, until one comes."""
        yield from self._await_broker(lambda: bool(self.boot))
        number = next(self._numbers)
        if isinstance(message, r.Attach):
            message = replace(message, client_pid=os.getpid())
        only_leaves = isinstance(message, r.Leave) and not message.detach  # no reason to undo a `daemon stop`
        self._open[number] = (to, replace(message, request=number))
        try:
            self.link.send(*self._open[number])
            while number not in self._replies:
                if only_leaves and startup.supervisor_pid(self.home) is None:
                    return r.Done(request=number)
                yield from self.wait(needed=not (only_leaves or isinstance(message, r.AwaitWork)))
        except GeneratorExit:
            if isinstance(message, Submit) and number in self._open:
                self.withdrawn.add(number)
            elif isinstance(message, Submit):
                self._cancel_withdrawn(self._replies.pop(number))
            raise
        finally:
            if number not in self.withdrawn:
                self._open.pop(number, None)
        reply = self._replies.pop(number)
        if isinstance(reply, r.Failed):
            raise _ERRORS.get(reply.exit_code, TeatroError)(reply.text)
        return reply

    def await_current_broker(self) -> Operation[None]:
        """A new task waits for a broker that runs the same code as this client."""
        yield from self._await_broker(lambda: bool(self.boot) and not self._stale)

    def replace_tighter_supervisor(self, limits: ProcessLimits) -> Operation[None]:
        """A supervisor that was started under `ulimit` or `nice` cannot undo that, so an idle one gives way."""
        if sys.platform != "linux" or not (pid := startup.supervisor_pid(self.home)):
            return
        try:
            if not limits_of(pid).is_tighter_than(limits):
                return
        except OSError:  # It has just ended, or runs in another namespace.
            return
        live: r.Live = yield from self.request("kernel", r.ListLive())
        if live.is_idle:
            old, deadline = self.boot, time.monotonic() + GIVE_WAY_SECONDS
            self.link.send("broker", GiveWay())
            # Another client may have started a task meanwhile. The old supervisor then stays, and takes this one too.
            yield from self._await_broker(lambda: bool(self.boot) and (self.boot != old or time.monotonic() > deadline))

    def await_withdrawn(self) -> Operation[None]:
        """A withdrawn task can be cancelled only once the kernel has said where it runs."""
        while self.withdrawn:
            yield from self.wait(needed=False)

    def catch_up(self, feed: Feed) -> Operation[None]:
        """Fetch the next page of a feed that is behind."""
        attach = r.Attach(
            project=feed.project, session=feed.ref, after=feed.seq, follow=feed.follow, attendee=feed.attendee
        )
        page = yield from self.request("kernel", attach)
        if not feed.follow:
            feed.take_page(page)

    def attend(self, feed: Feed, attendee: Attendee, lends: bool = False) -> None:
        """Tell the kernel how this client follows a session, and ask for no events."""
        feed.attendee = attendee
        attach = r.Attach(project=feed.project, session=feed.ref, after=2**62, attendee=attendee)
        self.link.send("kernel", replace(attach, client_pid=os.getpid(), lends=lends))

    def wait(self, needed: bool = True) -> Operation[None]:
        """Take in one message, waiting a little if none is there. With `needed`, a dead supervisor is replaced."""
        if self._interrupt.received:
            self._cancel_own_tasks()
        if not self.link.has_message():
            yield
        if self.link.has_message():
            self._heard, self.received = time.monotonic(), self.received + 1
            if received := self.link.receive():
                self._take(received[1])
        elif needed and time.monotonic() - self._heard >= CHECK_SECONDS:
            self._heard = time.monotonic()
            if startup.supervisor_pid(self.home) is None:
                self._require_current_code()
                startup.raise_load_failure(self.home)
                startup.ensure_running(self.home)
        if self._refusal:
            raise TeatroError(f"{self._refusal} Run `teatro daemon stop --all`, then try again.")

    def _cancel_own_tasks(self) -> None:
        for feed in self.feeds.values():
            if tasks := feed.grants.keys() - feed.ends.keys() - self._interrupt.cancelled:
                self._interrupt.cancelled |= tasks
                self.link.send("kernel", r.Cancel(project=feed.project, session=feed.ref))

    def _cancel_withdrawn(self, reply: r.Page | r.Failed) -> None:
        if isinstance(reply, r.Page):
            self.link.send("kernel", r.Cancel(project=reply.project, session=reply.session))
            if (reply.project, reply.session) not in self.feeds:
                self.link.send("kernel", r.Leave(project=reply.project, session=reply.session))

    def _await_broker(self, is_ready: Callable[[], bool]) -> Operation[None]:
        began, told = time.monotonic(), False
        while not is_ready():
            if self._stale:
                self._require_current_code()
                if not told and time.monotonic() - began > 1:
                    told = True
                    self.notify(
                        "Another version of Teatro is finishing its tasks. `teatro daemon stop --all` ends them."
                    )
                began = time.monotonic() if told else began
            elif time.monotonic() - began > STARTUP_SECONDS:
                raise TeatroError("Teatro's processes did not start. `teatro logs` shows why.")
            yield from self.wait()

    def _take(self, message: Any) -> None:
        match message:
            case r.Published():
                if feed := self.feeds.get((message.project, message.session)):
                    feed.take_live(message.events)
            case TasksChanged():
                for task_feed in self.task_feeds:
                    task_feed.take_changes(message.rows)
            case JournalLocked():
                self.notify(f"There is a delay, since another program has locked the journal of {message.project}.")
            case Ready():
                self._resume(message)
            case Refused():
                self._stale, self.boot = message.stale, ""
                self._refusal = "" if message.stale else message.reason
            case _ if message.request in self.withdrawn:
                self.withdrawn.remove(message.request)
                del self._open[message.request]
                self._cancel_withdrawn(message)
            case _ if message.request in self._open:
                asked = self._open.pop(message.request)[1]
                self._replies[message.request] = message
                if isinstance(message, r.Page) and _follows(asked):
                    # Taken at once, so that no live event slips between a page and its feed.
                    place = (message.project, message.session)
                    self.feeds.setdefault(place, Feed(message, True, self.boot, self.attendee)).take_page(message)
                elif isinstance(message, TaskList) and _follows(asked):
                    for task_feed in self.task_feeds:
                        task_feed.take_list(message.rows)

    def _resume(self, ready: Ready) -> None:
        self.boot, self._stale = ready.boot, ready.stale
        if ready.stale and startup.fingerprint() == self._fingerprint:
            self.link.send("broker", GiveWay())
        for feed in self.feeds.values():
            if feed.running is None:
                feed.boot = ready.boot
            elif feed.boot != ready.boot:
                task, options = feed.running.task, feed.running.options
                grant = feed.grants.get(task) or resolve_grant(self.home, options, self.environment)
                self.link.send("redactor", Adopt(task=task, options=options, grant=grant))
            feed.behind = True
            # At once, since a task with no client is soon cancelled, even if nobody is reading this feed now.
            self.attend(feed, feed.attendee, lends=feed.boot != ready.boot)
        for task_feed in self.task_feeds:
            task_feed.behind = True
        for to, message in self._open.values():
            self.link.send(to, message)

    def _require_current_code(self) -> None:
        if startup.fingerprint() != self._fingerprint:
            raise TeatroError("Teatro was upgraded while this program ran. Start it again.")


def _follows(request: Message) -> bool:
    return (
        request.follow
        if isinstance(request, r.Attach | r.ListTasks)
        else isinstance(request, Submit) and (request.follow or not request.options.detached)
    )
