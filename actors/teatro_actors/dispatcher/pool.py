"""The workers: which task is on which, whose calls run or wait, and what a worker may say. None of them is trusted.

All of this is found again after a restart, since the kernel repeats what it waits for and names the worker.
"""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from teatro_actors.dispatcher.exchange import Exchange
from teatro_core.messages import workers as w
from teatro_core.messages.base import Message
from teatro_core.messages.broker import Load, WorkerInfo, Workers
from teatro_core.messages.hosts import AT_HOME, HostNotice, Sync, Synced, WorkerGone, WorkerParcel
from teatro_core.messages.tasks import CloseSession, EndTask
from teatro_core.messages.tools import InspectCall, OfferCall, RawInspection, RawResult, RunCall
from teatro_core.runtime.log import log_failure
from teatro_core.transport.link import TooLargeError
from teatro_lib.running_task import RunningTask

REPORT_SECONDS = 0.05
CallKey = tuple[str, str]  # It holds a task's id and a call's.


@dataclass
class Worker:
    """A worker must hear of the end of each of its `tasks` and `sessions`. `begun` holds the calls that it reported."""

    info: WorkerInfo
    is_draining: bool = False
    running: dict[CallKey, RunCall] = field(default_factory=dict)
    queued: dict[CallKey, RunCall] = field(default_factory=dict)
    inspecting: dict[CallKey, InspectCall] = field(default_factory=dict)
    tasks: set[str] = field(default_factory=set)
    sessions: set[str] = field(default_factory=set)
    begun: frozenset[tuple[str, int, str]] = frozenset()

    def fits(self, label: str) -> bool:
        return not self.is_draining and w.has_label(self.info, label)

    def next_call(self) -> CallKey | None:
        """A call that the worker began before a crash here needs no capacity: its repeat only fetches the result."""
        if not self.is_draining and len(self.running) < self.info.capacity:
            return next(iter(self.queued), None)
        return next((key for key, run in self.queued.items() if (key[0], run.turn, key[1]) in self.begun), None)

    @property
    def load(self) -> float:
        """Returns the load that the worker would have with one more task."""
        return (1 + max(len(self.tasks), len(self.running) + len(self.queued))) / max(1, self.info.capacity)


@dataclass
class Placement:
    """`sent` are the calls of `turn` that the worker was given. Only the process that placed the task knows them."""

    worker: str
    sent: set[str] | None = None
    turn: int = -1
    project: str = ""
    is_lost: bool = False
    exchange: Exchange | None = None
    next: Sync | None = None
    deferred: Sync | None = None
    outcome: Synced | None = None  # The latest exchange ended with this.


class Pool:
    """`Dispatcher` describes the arguments."""

    def __init__(
        self,
        tasks: Mapping[str, RunningTask],
        send: Callable[[str, Message], None],
        send_home: Callable[[str, WorkerParcel], None],
        redact: Callable[[str, str], str],
    ) -> None:
        self._tasks, self._send, self._send_home, self._redact = tasks, send, send_home, redact
        self._workers: dict[str, Worker] = {}
        self._placements: dict[str, Placement] = {}
        self._unplaced: dict[str, Sync] = {}  # These wait while a matching worker may be on its way back.
        self._left: set[str] = set()  # These said that they left, and the broker has yet to notice.
        self._is_complete = False
        self._reported: Load | None = None
        self._next_report = 0.0

    def update(self, news: Workers) -> None:
        listed = {info.name: info for info in news.workers}
        self._left &= listed.keys()
        has_waited, self._is_complete = news.complete and not self._is_complete, news.complete
        for name, info in listed.items():
            known = self._workers.get(name)
            if name not in self._left and (has_waited or known is None or known.info.admitted != info.admitted):
                self._workers.setdefault(name, Worker(info)).info = info
                self._repeat(self._workers[name])
        if news.complete:
            for name in self._workers.keys() - listed.keys():
                self._lose(name)
        unplaced, self._unplaced = self._unplaced, {}
        for request in unplaced.values():
            self.sync(request)
        self._reported = None

    def resume(self) -> None:
        """Any message may have been lost, so the next list of workers repeats each one's open requests."""
        for worker in self._workers.values():
            worker.info = replace(worker.info, admitted=-1)
        for place in self._placements.values():
            if place.exchange and place.exchange.is_at_home:
                self._ask(place)

    def report(self) -> float | None:
        """Tells the broker of the load, if that has changed. Returns the seconds until it should look again."""
        if (wait := self._next_report - time.monotonic()) > 0:
            return wait
        workers = self._workers.values()
        queued = len(self._unplaced) + sum(len(worker.queued) for worker in workers)
        load = Load(
            queued=queued, running={worker.info.name: len(worker.running) for worker in workers if worker.running}
        )
        if load != self._reported:
            self._reported, self._next_report = load, time.monotonic() + REPORT_SECONDS
            self._send("broker", load)
        return None

    def sync(self, request: Sync) -> None:
        if request.stop and (worker := self._workers.get(request.worker)):
            self._send(
                request.worker, w.to_parcel(w.StopTask(request.task))
            )  # An earlier round may be waiting for a call.
            self._drop_calls(worker, request.task)
        place = self._placements.get(request.task)
        if place and place.outcome and place.outcome.mark == request.mark and not place.is_lost:
            self._send("kernel", place.outcome)  # A new snapshot could undo the work of calls sent since.
            return
        if place:
            place.deferred = request if request.edit else None
        if place and place.deferred:
            return
        if place and place.exchange:
            if request.mark > place.exchange.request.mark:
                place.next = request
        elif place := self._place(request) if request.place else self._placement(request.task, request.worker):
            follows_crash = not (request.place or place.outcome)
            place.exchange = Exchange(request, place.worker, self._tasks[request.task], follows_crash)
            self._ask(place)

    def locate(self, task: str, worker: str) -> str | None:
        """A call shows that an earlier process has placed the task. Placing it again would undo the call's work."""
        self._unplaced.pop(task, None)
        if (place := self._placements.get(task)) and place.exchange and place.exchange.request.place:
            del self._placements[task]
        place = self._placement(task, worker)
        return place.project if place else None

    def send_call(self, request: InspectCall | RunCall) -> None:
        key, worker = (request.task, request.call.id), self._workers[request.address]
        worker.sessions.add(request.session)
        if isinstance(request, InspectCall):
            self._send(request.address, request)
            worker.inspecting[key] = request
        elif type(worker.running.get(key)) is not type(request):
            worker.running.pop(key, None)  # A repeated offer may have crossed its return.
            worker.queued[key] = request
            self._start_queued(worker)
        if key not in worker.running:
            self._catch_up(self._placements[request.task])

    def has_session(self, worker: str, session: str) -> bool:
        return worker in self._workers and session in self._workers[worker].sessions

    def admit(self, sender: str, answer: RawResult | RawInspection) -> RawResult | RawInspection | None:
        worker, key = self._workers.get(sender), (answer.task, answer.call_id)
        if worker is None:
            return None
        asked: InspectCall | RunCall | None
        if isinstance(answer, RawResult):
            asked = worker.running.pop(key, None)
        elif answer.offer is None:
            asked = worker.inspecting.pop(key, None)
        elif not isinstance(asked := worker.running.get(key), OfferCall):
            return None
        elif answer.offer == "returned":
            del worker.running[key]
            place = self._placements[answer.task]
            place.sent = place.sent and place.sent - {answer.call_id}
            self._catch_up(place)
        self._start_queued(worker)
        return replace(answer, session=asked.session) if asked else None

    def take(self, sender: str, parcel: WorkerParcel) -> None:
        message = w.from_parcel(parcel)
        if isinstance(message, w.WorkerStatus) and sender in self._workers:
            self._note(self._workers[sender], message)
        elif isinstance(message, w.Answer) and (place := self._placements.get(message.task)) and place.exchange:
            if not place.exchange.take(sender, message):
                return
            if isinstance(message, w.Merged) and message.warning:
                self._send("kernel", HostNotice(task=message.task, text=self._redact(message.task, message.warning)))
            if place.exchange.outcome:
                self._conclude(place, place.exchange.outcome)
            else:
                self._ask(place)

    def end_task(self, end: EndTask) -> None:
        self._placements.pop(end.task, None)
        self._unplaced.pop(end.task, None)
        for name, worker in self._workers.items():
            if end.task in worker.tasks:
                self._send(name, end)
                worker.tasks.remove(end.task)
                self._drop_calls(worker, end.task)

    def close_session(self, close: CloseSession) -> None:
        for name, worker in self._workers.items():
            if close.session in worker.sessions:
                worker.sessions.remove(close.session)
                self._send(name, close)

    def _place(self, request: Sync) -> Placement | None:
        label, earlier = request.label, self._placements.get(request.task)
        wanted = earlier.worker if earlier and not earlier.is_lost else request.worker
        fitting = [worker for worker in self._workers.values() if worker.fits(label)]
        if fitting:
            name = min(fitting, key=lambda worker: (worker.info.name != wanted, worker.load)).info.name
            self._placements[request.task] = place = Placement(name, set())
            self._workers[name].tasks.add(request.task)
            self._workers[name].sessions.add(request.session)
            return place
        if self._is_complete:
            staying = (worker.info for worker in self._workers.values() if not worker.is_draining)
            failure = f"{w.no_match(label, staying)} `--on {AT_HOME}` brings a session back to this machine."
            self._send("kernel", Synced(task=request.task, mark=request.mark, failure=failure))
        else:
            self._unplaced[request.task] = request
        return None

    def _placement(self, task: str, name: str) -> Placement | None:
        """Finds a task that the kernel has on this worker. If the worker is gone, the kernel is told so."""
        place = self._placements.setdefault(task, Placement(name))
        if place.worker != name:  # The kernel asked before it heard of the loss.
            return None
        if place.is_lost or (name not in self._workers and self._is_complete):
            self._displace(task, place)
            return None
        if name not in self._workers:  # It may be on its way back, and is given nothing until it says so.
            self._workers[name] = Worker(WorkerInfo(name=name, labels=(), capacity=0), is_draining=True)
        self._workers[name].tasks.add(task)
        return place

    def _catch_up(self, place: Placement) -> None:
        """Starts an exchange that was deferred for an edit, since that edit does not run now."""
        if place.deferred:
            self.sync(replace(place.deferred, edit=""))

    def _start_queued(self, worker: Worker) -> None:
        while key := worker.next_call():
            request = worker.running[key] = worker.queued.pop(key)
            place = self._placements[request.task]
            if place.sent is not None:
                place.sent = (place.sent if place.turn == request.turn else set()) | {request.call.id}
                place.turn = request.turn
            self._send(worker.info.name, request)

    def _repeat(self, worker: Worker) -> None:
        name = worker.info.name
        self._send(name, w.to_parcel(w.StatusRequest()))
        for place in list(self._placements.values()):
            if place.worker == name and place.exchange and not place.exchange.is_at_home:
                self._ask(place)
        for request in (*worker.inspecting.values(), *worker.running.values()):
            self._send(name, request)

    def _note(self, worker: Worker, report: w.WorkerStatus) -> None:
        name = worker.info.name
        if report.status == "left":
            for task, unsure in self._placements.items():
                if unsure.worker == name and unsure.sent is None:
                    unsure.sent = {call for owner, _, call in report.calls if owner == task}
            self._left.add(name)
            self._lose(name)
            return
        worker.is_draining, worker.begun = report.status == "draining", frozenset(report.calls)
        if worker.is_draining:
            self._send(name, w.to_parcel(w.NoMoreCalls()))
        worker.sessions.update(report.sessions)
        for task in report.tasks:
            place = self._placements.get(task)
            if task in self._tasks and (place is None or (place.worker == name and not place.is_lost)):
                worker.tasks.add(task)
            elif self._is_complete or place:  # Until then, a client may yet lend the task a new grant.
                self._send(name, EndTask(session="", task=task, stamp="", kill=True))
        self._start_queued(worker)

    def _lose(self, name: str) -> None:
        self._workers.pop(name, None)
        for task, place in list(self._placements.items()):
            if place.worker == name and not place.is_lost:
                asked = place.next or (place.exchange and place.exchange.request)
                self._displace(task, place)
                if asked and asked.place:
                    self.sync(asked)

    def _displace(self, task: str, place: Placement) -> None:
        place.is_lost, place.exchange, place.next = True, None, None
        self._send(
            "kernel", WorkerGone(task=task, worker=place.worker, sent=None if place.sent is None else tuple(place.sent))
        )

    def _drop_calls(self, worker: Worker, task: str) -> None:
        for calls in (worker.running, worker.queued, worker.inspecting):
            for key in [key for key in calls if key[0] == task]:
                del calls[key]
        self._start_queued(worker)

    def _ask(self, place: Placement) -> None:
        exchange = place.exchange
        assert exchange
        try:
            if exchange.is_at_home:
                self._send_home(exchange.request.task, w.to_parcel(exchange.asking))
            else:
                self._send(place.worker, w.to_parcel(exchange.asking))
        except TooLargeError as error:
            self._conclude(place, exchange.failed(str(error)))

    def _conclude(self, place: Placement, outcome: Synced) -> None:
        task, following, place.exchange, place.next = outcome.task, place.next, None, None
        if site := outcome.site:
            place.project = site.project
            outcome = replace(outcome, site=replace(site, machine=self._workers[place.worker].info.machine))
        try:
            trouble, failure = (text and self._redact(task, text) for text in (outcome.trouble, outcome.failure))
        except Exception as error:
            log_failure("redactor", error)
            trouble, failure = "", "Redaction failed, so a worker's report was held back. `teatro logs` shows where."
        place.outcome = replace(outcome, trouble=trouble, failure=failure)
        self._send("kernel", place.outcome)
        if following:
            self.sync(following)
