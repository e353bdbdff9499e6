"""Folds a session's events into the items that every front end draws. It does no I/O."""

from collections.abc import Iterator
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from teatro.plain_text import one_line
from teatro.render.output_log import OutputLog
from teatro_core.messages import events as e

LATEST_LINES = 12
TextKind = Literal["thought", "answer"]


class Chunk(Struct, frozen=True):
    """More text of the model's reply. A reply's chunks hold each character once, whether or not it streamed."""

    kind: TextKind
    text: str
    is_first: bool


class ReplyDropped(Struct, frozen=True):
    """The chunks since the last reply will not be journaled. If the reply is `retried`, others replace them."""

    retried: bool


class Note(Struct, frozen=True):
    """Teatro tells the user something."""

    text: str


class Call(Struct, frozen=True, kw_only=True):
    """A tool call, which comes again whenever its state changes. It fails with no result if its task ends first."""

    id: str
    tool_name: str
    summary: str = ""
    state: Literal["waiting", "approved", "declined", "running", "delegated", "done", "failed"] = "running"
    is_first: bool = True
    is_internal: bool = False
    approval: e.DecisionRequired | None = None
    started: e.ToolStarted | None = None
    result: e.ToolResult | None = None
    subagent_session: str = ""
    job: int = 0


class LatestLines(Struct, frozen=True):
    """The end of what a running call's command has printed, safe to show. Each replaces the one before."""

    call_id: str
    lines: tuple[str, ...]


class Question(Struct, frozen=True):
    """A question for the user, which comes again when it closes."""

    prompt: e.AskUser
    state: Literal["waiting", "done", "failed"] = "waiting"
    answer: str = ""


# Some events are items as they are. `AssistantComplete` follows its chunks. If calls start while a reply streams, the
# text before them ends with one too, and each then holds only the text since the last.
Item = (
    Chunk
    | ReplyDropped
    | Note
    | Call
    | LatestLines
    | Question
    | e.UserMessage
    | e.AssistantComplete
    | e.AssistantMessage
    | e.PlanUpdated
    | e.TaskTerminated
)


def note_of(event: e.Event) -> str:
    """Returns the sentence that tells the user of an event, or nothing."""
    match event:
        case e.SystemNotice():
            return event.text
        case e.GoalSet():
            return f"Goal: {event.text}" if event.text else "The goal is cleared."
        case e.OptionsChanged() if event.approvals and not event.yolo:
            return f"Mode: {event.mode}, with approvals at the level {event.approvals}."
        case e.OptionsChanged():
            return f"Mode: {event.mode}{', approving by itself' if event.yolo else ''}."
        case e.DecisionMade() if event.granted:
            return f"Allowed for this session: {', '.join(event.granted)}"
        case e.DecisionMade() if event.saved:
            return f"Always allowed in this project: {', '.join(event.saved)}"
        case e.SubagentRejoined():
            return f"{event.tool_name} has reported from the background."
        case e.JobEnded(job=job):
            end = "was stopped" if job.is_stopped else f"ended with exit code {job.exit_code}"
            return f"Job {job.number} {end}: {one_line(job.command, 100)}"
        case e.SummaryRequested():
            return "The model is summarising the history."
        case e.HistoryCompacted():
            return f"Compacted the history: about {event.tokens_freed:,} tokens freed."
        case e.HistoryMasked():
            return f"Masked old output: about {event.tokens_freed:,} tokens freed."
    return ""


class Transcript:
    """Keeps only the reply, calls and questions that are open. A call may come between the chunks of a reply."""

    def __init__(self) -> None:
        self.calls: dict[str, Call] = {}
        self._questions: dict[str, e.AskUser] = {}
        self._outputs: dict[str, OutputLog] = {}
        self._jobs: set[int] = set()
        self._attempt = ""
        self._streamed: dict[TextKind, list[str]] = {}
        self._completed: dict[TextKind, int] = {}  # So many characters of the open reply came before its calls.

    @property
    def is_asking(self) -> bool:
        return bool(self._questions) or any(call.state == "waiting" for call in self.calls.values())

    def take(self, event: e.Event) -> Iterator[Item]:
        """Yields what the event adds or changes. Events come from a `Feed`, so deltas have no gap and no repeat."""
        # Nearly all of a long session is these kinds, and each pattern that is tried costs time.
        if isinstance(event, e.ToolResult):
            yield from self._finish_call(event)
        elif isinstance(event, e.ToolStarted):
            if event.summary or not event.errand:
                yield self._announce(event, state="running", started=event, is_internal=event.errand)
        elif isinstance(event, e.AssistantComplete):
            yield from self._complete_reply(event)
            self._completed = {}
        elif isinstance(event, e.Delta):
            yield from self._take_delta(event)
        else:
            yield from self._take_other(event)

    def _take_other(self, event: e.Event) -> Iterator[Item]:
        match event:
            case e.CallsReceived():
                part = e.AssistantComplete(text=event.text, reasoning=event.reasoning, calls=event.calls)
                yield from self._complete_reply(part)
            case e.UserMessage(is_wake_up=True):
                yield Note(f"{event.text} The model is told.")
            case e.UserMessage():
                yield from self._drop_reply(retried=False)  # steering cuts off the reply under way
                yield event
            case e.AssistantMessage() | e.PlanUpdated():
                yield event
            case e.AskUser():
                self._questions[event.call_id] = event
                yield Question(event)
            case e.PauseEnded() | e.HostAnswered() if event.call_id in self._questions:
                answer = "Going on" if isinstance(event, e.PauseEnded) else ""
                yield Question(self._questions.pop(event.call_id), "done", answer)
            case e.DecisionRequired():
                yield self._announce(event, state="waiting", approval=event)
            case e.DecisionMade() if event.call_id in self.calls and self.calls[event.call_id].started:
                yield self._change(event.call_id, state="approved")  # It goes on even without the connection.
            case e.DecisionMade() if event.call_id in self.calls:
                yield self._change(event.call_id, state="approved" if event.approved else "declined")
            case e.SubagentStarted() if event.call_id in self.calls and event.session.isdigit():  # it is stored
                yield self._change(event.call_id, state="delegated", subagent_session=event.session)
            case e.CommandOutput() if event.call_id in self.calls:
                log = self._outputs.setdefault(event.call_id, OutputLog(LATEST_LINES))
                log.add(event)
                yield LatestLines(event.call_id, tuple(log.latest(LATEST_LINES)))
            case e.Jobs():
                self._note_new_jobs(event.jobs)
            case e.TaskTerminated():
                yield from self._end_task(event)
        if note := note_of(event):
            yield Note(note)

    def _take_delta(self, delta: e.Delta) -> Iterator[Item]:
        kind: TextKind = "answer" if isinstance(delta, e.AssistantContentDelta) else "thought"
        if delta.attempt != self._attempt:
            self._attempt = delta.attempt
            yield from self._drop_reply(retried=True)
        # A client that attaches late gets the text before a call from the journal, and then again as a delta.
        if text := delta.text[max(0, self._completed.get(kind, 0) - delta.offset) :]:
            self._streamed.setdefault(kind, []).append(text)
            yield Chunk(kind, text, len(self._streamed[kind]) == 1)

    def _drop_reply(self, retried: bool) -> Iterator[Item]:
        if self._streamed:
            self._streamed = {}
            yield ReplyDropped(retried)

    def _complete_reply(self, reply: e.AssistantComplete) -> Iterator[Item]:
        reply = replace(reply, text=self._new("answer", reply.text), reasoning=self._new("thought", reply.reasoning))
        answer = "".join(self._streamed.get("answer", ()))
        if not (reply.text.startswith(answer) or answer.startswith(reply.text)):  # this client missed the last attempt
            yield from self._drop_reply(retried=True)
        if "answer" not in self._streamed:
            yield from self._rest_of("thought", reply.reasoning)
        yield from self._rest_of("answer", reply.text)
        wholes: dict[TextKind, str] = {"thought": reply.reasoning, "answer": reply.text}
        for kind, whole in wholes.items():
            shown = max(len(whole), sum(map(len, self._streamed.get(kind, ()))))
            self._completed[kind] = self._completed.get(kind, 0) + shown
        self._streamed = {}
        yield reply

    def _new(self, kind: TextKind, whole: str) -> str:
        return whole[self._completed.get(kind, 0) :]

    def _rest_of(self, kind: TextKind, whole: str) -> Iterator[Item]:
        rest = whole[sum(map(len, self._streamed.get(kind, ()))) :]
        if rest and whole.strip():
            yield Chunk(kind, rest, kind not in self._streamed)

    def _announce(self, event: e.DecisionRequired | e.ToolStarted, **fields: Any) -> Call:
        if event.call_id in self.calls:
            return self._change(event.call_id, summary=event.summary, **fields)
        self.calls[event.call_id] = Call(id=event.call_id, tool_name=event.tool_name, summary=event.summary, **fields)
        return self.calls[event.call_id]

    def _change(self, call_id: str, **fields: Any) -> Call:
        self.calls[call_id] = replace(self.calls[call_id], is_first=False, **fields)
        return self.calls[call_id]

    def _note_new_jobs(self, jobs: tuple[e.Job, ...]) -> None:
        for job in jobs:
            call = self.calls.get(job.call_id)
            if job.number not in self._jobs and call and call.started and job.came_from(call.started):
                self.calls[call.id] = replace(call, job=job.number)
        self._jobs = {job.number for job in jobs}

    def _finish_call(self, result: e.ToolResult) -> Iterator[Item]:
        """A call that was never announced, such as one of Teatro's own, is shown only if it fails."""
        self._outputs.pop(result.call_id, None)
        call = self.calls.pop(result.call_id, None)
        job = call.job if call and result.exit_code is None else 0
        if job:  # Only the model is to take an unfinished command for a failure.
            result = replace(result, error=False)
        state: Literal["done", "failed"] = "failed" if result.error else "done"
        if question := self._questions.pop(result.call_id, None):
            yield Question(question, state, result.content)
        if call:
            yield replace(call, state=state, is_first=False, is_internal=result.errand, result=result)
            if job:
                yield Note(f"It runs in the background, as job {job}.")
        elif result.error and not question:
            yield Call(
                id=result.call_id, tool_name=result.tool_name, state=state, is_internal=result.errand, result=result
            )

    def _end_task(self, end: e.TaskTerminated) -> Iterator[Item]:
        yield from self._drop_reply(retried=False)
        yield from (Question(question, "failed") for question in self._questions.values())
        yield from (replace(call, state="failed", is_first=False) for call in self.calls.values())
        self.calls, self._questions, self._completed, self._outputs = {}, {}, {}, {}
        yield end
