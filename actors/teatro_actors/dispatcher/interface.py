"""All that the redactor knows of the dispatcher, which runs in its process."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from teatro_core.messages.base import Message
from teatro_core.messages.broker import Ready, Workers
from teatro_core.messages.hosts import Sync, WorkerParcel
from teatro_core.messages.tasks import CloseSession, EndTask
from teatro_core.messages.tools import InspectCall, RawInspection, RawResult, RunCall
from teatro_lib.running_task import RunningTask

if TYPE_CHECKING:
    from teatro_actors.dispatcher.pool import Pool


class Dispatcher:
    """`send_home` reaches the local executor for a task. `redact` takes a task and a text, and raises if it fails.

    Most users have no worker, so the pool is loaded only once there is one, or a task that wants one.
    """

    def __init__(
        self,
        tasks: Mapping[str, RunningTask],
        send: Callable[[str, Message], None],
        send_home: Callable[[str, WorkerParcel], None],
        redact: Callable[[str, str], str],
    ) -> None:
        self._tasks, self._send, self._send_home, self._redact = tasks, send, send_home, redact
        self._workers = Workers(workers=(), complete=False)
        self._pool: Pool | None = None

    def handle(self, sender: str, message: Sync | WorkerParcel | Workers | Ready | EndTask | CloseSession) -> None:
        match message:
            case Sync() if message.task in self._tasks:
                self._open_pool().sync(message)
            case Workers():
                self._workers = message
                if self._pool or message.workers:
                    self._open_pool().update(message)
            case WorkerParcel() if self._pool:
                self._pool.take(sender, message)
            case Ready() if self._pool:
                self._pool.resume()
            case EndTask() if self._pool:
                self._pool.end_task(message)
            case CloseSession() if self._pool:
                self._pool.close_session(message)

    def locate(self, task: str, worker: str) -> str | None:
        """Returns the task's project folder on the worker. None means that the task is no longer there."""
        return self._open_pool().locate(task, worker)

    def send_call(self, request: InspectCall | RunCall) -> None:
        """Sends or queues a call of a task that `locate` has just found."""
        self._open_pool().send_call(request)

    def has_session(self, worker: str, session: str) -> bool:
        """Whether a worker is there, and has been given work of the session."""
        return bool(self._pool and self._pool.has_session(worker, session))

    def admit(self, sender: str, answer: RawResult | RawInspection) -> RawResult | RawInspection | None:
        """Returns the answer, not yet redacted, if its call waits for this very worker."""
        return self._pool.admit(sender, answer) if self._pool else None

    def tick(self) -> float | None:
        """Returns the seconds until it should be called again."""
        return self._pool.report() if self._pool else None

    def _open_pool(self) -> "Pool":
        if self._pool is None:
            from teatro_actors.dispatcher.pool import Pool

            self._pool = Pool(self._tasks, self._send, self._send_home, self._redact)
            self._pool.update(self._workers)
        return self._pool
