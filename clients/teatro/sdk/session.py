"""What the blocking and the asyncio session share."""

from collections.abc import Callable, Iterable

from msgspec.structs import replace

from teatro.config.approvals import LEVELS, attainable
from teatro.sdk import inputs
from teatro.sdk.connection import Operation
from teatro.sdk.feed import Feed
from teatro.sdk.method import method
from teatro.sdk.operations import Operations
from teatro.sdk.result import Result
from teatro_core.messages import events as e
from teatro_core.messages import requests as r
from teatro_core.messages.policy import ApprovalLevel, Mode
from teatro_core.runtime.errors import UsageError


class SessionMethods:
    """`task` is the task that this client started, if any. `conclude` runs once after it, and amends its result."""

    def __init__(self, operations: Operations, feed: Feed, task: str) -> None:
        self._operations, self.feed, self.task = operations, feed, task
        self.conclude: Callable[[Result], Operation[Result]] | None = None
        self._concluded: Result | None = None

    @property
    def id(self) -> int | None:
        """The session's number, or None if it is kept in memory only."""
        return self.feed.info.id

    @property
    def pending(self) -> list[e.Prompt]:
        """The approvals and questions that nobody has answered yet."""
        return [] if self.feed.behind else list(self.feed.pending.values())

    @property
    def jobs(self) -> list[e.Job]:
        """The commands in the background, with those that ended lately."""
        return list(self.feed.jobs)

    def ends(self, event: e.Event) -> bool:
        """Whether `event` is the end of the task that this client started."""
        return isinstance(event, e.TaskTerminated) and event.task == self.task

    @method
    def result(self) -> Operation[Result]:
        """Wait for the task's end, and pass over the events not yet read."""
        result = yield from self._operations.result(self.feed, self.task)
        conclude, self.conclude = self.conclude, None
        if conclude:
            self._concluded = yield from conclude(result)
        return self._concluded or result

    @method
    def approve(self, request: e.DecisionRequired, always: bool = False, save: bool = False) -> Operation[None]:
        """Allow a call. Its `scopes` too are allowed with `always` for the session, and with `save` in this project."""
        return self._tell(r.Decide(call_id=request.call_id, seq=request.seq, approved=True, always=always, save=save))

    @method
    def deny(self, request: e.DecisionRequired, reason: str = "") -> Operation[None]:
        """Refuse a call. The model gets the reason."""
        return self._tell(r.Decide(call_id=request.call_id, seq=request.seq, approved=False, text=reason))

    @method
    def answer(self, question: e.AskUser, text: str) -> Operation[None]:
        """Answer the model's question."""
        return self._tell(r.Answer(call_id=question.call_id, seq=question.seq, text=text))

    @method
    def steer(self, text: str, attach: Iterable[str] = ()) -> Operation[None]:
        """Add words to the running task, and with them files, folders or images."""
        attachments, images = inputs.gather(b"", attach, self._operations.folder)
        return self._tell(r.Steer(text=text, attachments=attachments, images=images))

    @method
    def adjust(
        self, mode: Mode | None = None, yolo: bool | None = None, approvals: ApprovalLevel | None = None
    ) -> Operation[None]:
        """Change the running task's mode or approvals. A level drops as it would at the start."""
        if approvals not in (None, *LEVELS):
            raise UsageError(f"There is no level {approvals!r}. Give one of: {', '.join(LEVELS)}.")
        if approvals and self.feed.running:
            approvals = attainable(self._operations.home, approvals, self.feed.running.options).name
        return self._tell(r.Adjust(mode=mode, yolo=yolo, approvals=approvals))

    @method
    def move_to_background(self) -> Operation[None]:
        """Turn the commands that the model waits for into jobs, so that it goes on."""
        return self._tell(r.MoveToBackground())

    @method
    def stop_job(self, number: int) -> Operation[None]:
        """End a job. `job_ended` follows, unless it had ended already."""
        return self._tell(r.StopJob(job=number))

    @method
    def cancel(self) -> Operation[None]:
        """Stop the running task."""
        return self._tell(r.Cancel())

    @method
    def leave(self, detach: bool = False) -> Operation[None]:
        """Stop following. With `detach`, the task goes on with no client."""
        return self._tell(r.Leave(detach=detach))

    @method
    def reply(self, prompt: e.Prompt, request: r.Request) -> Operation[None]:
        """Answer a prompt, unless it has closed meanwhile."""
        if isinstance(request, r.PromptReply):
            request = replace(request, seq=prompt.seq)
        return self._operations.reply(self.feed, prompt, request)

    def _tell(self, request: r.Request) -> Operation[None]:
        """Send the session one of the protocol's requests."""
        return self._operations.tell(self.feed, request)

    tell = method(_tell)
