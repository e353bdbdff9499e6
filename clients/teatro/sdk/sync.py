"""The blocking API. A client and its sessions belong to one thread."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeVar, Unpack

from teatro.sdk.connection import CHECK_SECONDS, Operation
from teatro.sdk.feed import Feed
from teatro.sdk.operations import Operations, Path, Ref, TaskArguments
from teatro.sdk.result import Result
from teatro.sdk.view import SessionView
from teatro_core.messages import events as e
from teatro_core.messages import requests as r
from teatro_core.messages.broker import Process
from teatro_core.messages.policy import Mode
from teatro_core.messages.tools import ToolSpec

if TYPE_CHECKING:
    from teatro.sdk.checkpoints import RedoOptions, UndoOptions
    from teatro_core.messages.checkpoints import CheckpointInfo, Restoration

T = TypeVar("T")


class Client:
    """Works in `folder`, with `environment` (by default the process's own). `notify` gets lines meant for the user."""

    def __init__(
        self,
        folder: Path | None = None,
        environment: Mapping[str, str] | None = None,
        notify: Callable[[str], None] | None = None,
    ) -> None:
        self.operations = Operations(folder, environment, notify)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """A task that no other client follows is cancelled five seconds later, unless it is detached."""
        self.operations.close()

    def run(self, goal: str, **arguments: Unpack[TaskArguments]) -> Result:
        """Run a task to its end, unattended: a call that needs approval is refused."""
        session = self.start(goal, interactive=False, **arguments)
        result = session.result()
        session.leave()
        return result

    def start(self, goal: str, interactive: bool = True, **arguments: Unpack[TaskArguments]) -> "Session":
        """Start a task. If `interactive`, it waits for answers to its approvals and questions."""
        return Session(self, *self.complete(self.operations.start(goal, interactive, **arguments)))

    def call(
        self,
        tool: str,
        arguments: Mapping[str, Any] | None = None,
        interactive: bool = False,
        **options: Unpack[TaskArguments],
    ) -> Result:
        """Call one tool through the gate, with no model. `final` is its redacted text."""
        session = self.start_call(tool, arguments, interactive, **options)
        result = session.result()
        if "session" not in options:
            session.leave()
        return result

    def start_call(
        self,
        tool: str,
        arguments: Mapping[str, Any] | None = None,
        interactive: bool = True,
        **options: Unpack[TaskArguments],
    ) -> "Session":
        return Session(self, *self.complete(self.operations.start_call(tool, arguments, interactive, **options)))

    def context(self, session: Ref = "") -> r.ContextReport:
        """What fills the model's window."""
        return self.complete(self.operations.context(session))

    def compact(self, session: Ref = "") -> r.ContextReport:
        return self.complete(self.operations.context(session, compact=True))

    def set_goal(self, goal: str, session: Ref = "") -> r.SessionInfo:
        """Give a session a standing goal, which its later tasks and forks keep. Empty clears it."""
        return self.complete(self.operations.ask_one(r.SetGoal(text=goal), session))

    def attach(self, session: Ref = "", after: int = 0, follow: bool = True, latest: int = 0) -> "Session":
        """A session's events after number `after`, or about the `latest` so many, and with `follow` its live ones."""
        return Session(self, self.complete(self.operations.attach(session, after, follow, latest)))

    def cancel(self, session: Ref = "") -> r.SessionInfo:
        return self.complete(self.operations.ask_one(r.Cancel(), session))

    def sessions(self, search: str = "") -> list[r.SessionInfo]:
        return self.complete(self.operations.sessions(search))

    def find(self, session: Ref = "") -> r.SessionInfo:
        return self.complete(self.operations.ask_one(r.FindSession(), session))

    def switch(self, session: Ref) -> r.SessionInfo:
        return self.complete(self.operations.ask_one(r.SwitchSession(), session))

    def fork(self, session: Ref = "", before_task: str = "") -> r.SessionInfo:
        return self.complete(self.operations.ask_one(r.ForkSession(before_task=before_task), session))

    def rename(self, session: Ref, title: str) -> r.SessionInfo:
        return self.complete(self.operations.ask_one(r.RenameSession(text=title), session))

    def delete(self, session: Ref) -> r.SessionInfo:
        from teatro.sdk.deletion import delete_session

        return self.complete(delete_session(self.operations, session))

    def move(self, source: Path) -> list[r.SessionInfo]:
        """Take over the sessions of the path that this project had before."""
        return self.complete(self.operations.move(source))

    def checkpoints(self) -> "list[CheckpointInfo]":
        """The project's checkpoints, newest first."""
        from teatro.sdk import checkpoints

        return self.complete(checkpoints.listing(self.operations))

    def checkpoint(self, name: str = "", session: int | None = None) -> "CheckpointInfo":
        """Save the project's files as they are now."""
        from teatro.sdk import checkpoints

        return self.complete(checkpoints.save(self.operations, name, session))

    def undo(self, checkpoint: Ref = "", **options: "Unpack[UndoOptions]") -> "Restoration":
        """Take back a task, by default the last, or go back to a saved checkpoint. See `applied` in the result."""
        from teatro.sdk import checkpoints

        return self.complete(checkpoints.undo(self.operations, checkpoint, **options))

    def redo(self, checkpoint: Ref = "", **options: "Unpack[RedoOptions]") -> "Restoration":
        """Bring back what an undo took away, by default the last."""
        from teatro.sdk import checkpoints

        return self.complete(checkpoints.redo(self.operations, checkpoint, **options))

    def tools(self) -> list[ToolSpec]:
        return self.complete(self.operations.tools())

    def processes(self) -> list[Process]:
        return self.complete(self.operations.processes())

    def complete(self, operation: Operation[T]) -> T:
        """Drive an operation to its end."""
        try:
            while True:
                next(operation)
                self.operations.connection.link.wait(CHECK_SECONDS)
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]
        finally:
            operation.close()


class Session(SessionView):
    """A followed session. Iterating gives its events until the task ends."""

    def __init__(self, client: Client, feed: Feed, task: str = "") -> None:
        super().__init__(feed, task)
        self._client = client
        self._next: Operation[e.Event | None] | None = None

    def __iter__(self) -> Iterator[e.Event]:
        return self.events()

    def events(self, forever: bool = False) -> Iterator[e.Event]:
        """With `forever`, the session's later tasks follow too."""
        queue, client = self.feed.queue, self._client
        while event := queue.popleft() if queue else client.complete(client.operations.next_event(self.feed, forever)):
            yield event
            if not forever and self.ends(event):
                return

    def poll(self, descriptors: Sequence[int]) -> e.Event | list[int] | None:
        """The next event, or those of `descriptors` that became readable first, or None when no task runs."""
        self._next = self._next or self._client.operations.next_event(self.feed)
        try:
            while True:
                next(self._next)
                if readable := self._client.operations.connection.link.wait(CHECK_SECONDS, descriptors)[1]:
                    return readable
        except StopIteration as end:
            self._next = None
            return end.value  # type: ignore[no-any-return]

    def result(self) -> Result:
        """Wait for the task's end, passing over the events not yet read."""
        return self._client.complete(self._client.operations.result(self.feed, self.task))

    def approve(self, request: e.DecisionRequired, always: bool = False) -> None:
        self.tell(r.Decide(call_id=request.call_id, approved=True, always=always))

    def deny(self, request: e.DecisionRequired, reason: str = "") -> None:
        self.tell(r.Decide(call_id=request.call_id, approved=False, text=reason))

    def answer(self, question: e.AskUser, text: str) -> None:
        self.tell(r.Answer(call_id=question.call_id, text=text))

    def steer(self, text: str) -> None:
        self.tell(r.Steer(text=text))

    def adjust(self, mode: Mode | None = None, yolo: bool | None = None) -> None:
        """Change the running task."""
        self.tell(r.Adjust(mode=mode, yolo=yolo))

    def cancel(self) -> None:
        self.tell(r.Cancel())

    def leave(self, detach: bool = False) -> None:
        """Stop following. With `detach`, the task goes on with no client."""
        self.tell(r.Leave(detach=detach))

    def reply(self, prompt: e.Prompt, request: r.Request) -> None:
        self._client.complete(self._client.operations.reply(self.feed, prompt, request))

    def tell(self, request: r.Request) -> None:
        self._client.complete(self._client.operations.tell(self.feed, request))


def run(goal: str, folder: Path | None = None, **arguments: Unpack[TaskArguments]) -> Result:
    """Run one task to its end, unattended."""
    with Client(folder) as client:
        return client.run(goal, **arguments)
