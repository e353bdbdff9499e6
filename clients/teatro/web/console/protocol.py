"""What the console's page and the daemon send each other. It is private to the page, which is served with it.

`teatro.web.typescript` turns these into the types against which the page's scripts are checked.
"""

from typing import Literal

from teatro.render.hunks import FileDiff
from teatro.web.overview import SessionRow
from teatro_core.messages import events as e
from teatro_core.messages.base import Message, Record
from teatro_core.messages.model import Image

Spans = list[tuple[str, str]]
CallState = Literal["waiting", "running", "done", "failed", "declined", "stopped", "staged", "undone"]
TextKind = Literal["note", "error", "output", "drawing", "command"]
Recovery = Literal["retry", "edit", "remove"]


class Upload(Record, frozen=True, kw_only=True):
    name: str
    data: bytes


class Line(Message, frozen=True, kw_only=True):
    """A typed message or slash command. The page keeps it until a `Receipt` names its `id`.

    `prompt` is the `seq` of the approval or question that was waiting on the page.
    """

    id: str
    text: str
    images: tuple[Upload, ...] = ()
    later: bool = False
    prompt: int = 0


class Track(Message, frozen=True):
    """Asks for the receipts of lines that went over an earlier socket."""

    ids: tuple[str, ...]


class Withdraw(Message, frozen=True):
    """Takes back a line that waits. Unless it `is_removed`, it returns to the editor."""

    id: str
    is_removed: bool


class RunCommand(Message, frozen=True):
    """A slash command that a button stands for."""

    line: str


class Interrupt(Message, frozen=True):
    """Stops the command that is being carried out, and the task."""


class Approve(Message, frozen=True):
    seq: int
    scope: Literal["once", "session", "always"]


class Deny(Message, frozen=True):
    seq: int
    reason: str


class Answer(Message, frozen=True):
    """Answers a question with some of its `options`, by their index, and with the user's own words."""

    seq: int
    options: tuple[int, ...]
    text: str


class Choose(Message, frozen=True):
    """Answers a command's dialog, or with null dismisses it."""

    dialog: int
    value: str | None


class LeavePage(Message, frozen=True):
    """The user has gone to another page, so a command that waits at a dialog ends."""


class Rewind(Message, frozen=True):
    """Goes back to before the message that began a task."""

    task: str


class Recover(Message, frozen=True):
    """Goes on after the last task has failed."""

    task: str
    action: Recovery


class Earlier(Message, frozen=True):
    """Asks for the items before those that were sent."""


class Unfold(Message, frozen=True):
    """Asks for the whole of an item."""

    item: int


class Complete(Message, frozen=True):
    """Asks for the paths that match what follows an `@`."""

    query: str


class Typing(Message, frozen=True):
    """The user is writing a message, so the model's connection can be opened."""


class WatchJobs(Message, frozen=True):
    """Says whether the page shows the output of jobs."""

    is_on: bool


FromPage = (Line | Track | Withdraw | RunCommand | Interrupt | Approve | Deny | Answer | Choose | LeavePage) | (
    Rewind | Recover | Earlier | Unfold | Complete | Typing | WatchJobs
)


class BaseItem(Message, frozen=True, kw_only=True):
    """Only a field named `html` is not plain text. `has_more` says that `Unfold` would add to the item."""

    id: int
    has_more: bool = False


class UserItem(BaseItem, frozen=True, kw_only=True):
    """`task` is set if the message began one."""

    text: str
    task: str
    images: tuple[Image, ...]
    attached: tuple[str, ...]


class AnswerItem(BaseItem, frozen=True, kw_only=True):
    html: str


class ThoughtItem(BaseItem, frozen=True, kw_only=True):
    text: str
    is_streaming: bool


class Approval(Record, frozen=True, kw_only=True):
    """`scopes` says what a lasting approval would cover. `html` is a plan's text."""

    seq: int
    title: str
    reason: str
    scopes: str
    html: str
    needs_owner: bool


class CallItem(BaseItem, frozen=True, kw_only=True):
    """`live` has the latest lines of a running command. A diff that `is_folded` shows only with the output."""

    title: str
    text: str
    state: CallState
    output: str
    live: str
    images: tuple[Image, ...]
    diff: list[FileDiff[Spans]]
    is_folded: bool
    subagent: str
    approval: Approval | None


class QuestionItem(BaseItem, frozen=True, kw_only=True):
    """`seq` is 0 once the question is closed."""

    html: str
    seq: int
    options: tuple[str, ...]
    multiple: bool
    answer: str


class TextItem(BaseItem, frozen=True, kw_only=True):
    kind: TextKind
    text: str


class EndItem(BaseItem, frozen=True, kw_only=True):
    task: str
    text: str
    is_undone: bool


class ChangesItem(BaseItem, frozen=True, kw_only=True):
    """Stands at the end of a task that may have changed files. The page asks which."""

    task: str


Item = UserItem | AnswerItem | ThoughtItem | CallItem | QuestionItem | TextItem | EndItem | ChangesItem


class Choice(Record, frozen=True, kw_only=True):
    value: str
    label: str
    detail: str = ""


class Dialog(Record, frozen=True, kw_only=True):
    """A command's question. `text` is the present value, and `about` what the command said last."""

    id: int
    kind: Literal["pick", "line", "secret", "document"]
    title: str
    about: str
    text: str
    options: tuple[Choice, ...]


class WaitingMessage(Record, frozen=True, kw_only=True):
    """A message that the model has yet to read. One with no `id` cannot be taken back."""

    id: str
    kind: Literal["steer", "queued"]
    text: str


class JobOutput(Record, frozen=True, kw_only=True):
    """`lines` is empty unless the page watches jobs."""

    job: e.Job
    lines: str


class State(Record, frozen=True, kw_only=True):
    """`task` is the running task, and `failed_task` the last one if it failed. A command may be `working`."""

    session: int | None
    title: str
    task: str
    failed_task: str
    working: bool
    model: str
    mode: str
    yolo: bool
    approvals: str
    context: float
    cost: float | None
    plan: e.PlanUpdated | None
    waiting: list[WaitingMessage]
    others: list[str]
    jobs: list[JobOutput]
    subagents: int
    awaits_command: bool
    shows_reasoning: bool
    dialog: Dialog | None


class Receipt(Record, frozen=True, kw_only=True):
    """The page may forget a line, or if it `is_returned` puts it back in the editor."""

    id: str
    is_returned: bool


class PageAction(Record, frozen=True, kw_only=True):
    action: Literal["give_back", "copy", "leave", "show_changes"]
    text: str = ""
    images: tuple[Image, ...] = ()


class Update(Message, frozen=True, kw_only=True):
    """With `reset`, the items replace all earlier ones. `first` is the id of the earliest that the page has."""

    reset: bool
    first: int
    items: list[Item]
    state: State
    receipts: list[Receipt]
    actions: list[PageAction]


class SlashCommand(Record, frozen=True, kw_only=True):
    name: str
    usage: str
    purpose: str
    is_harmless: bool


class Commands(Message, frozen=True):
    commands: list[SlashCommand]


class Completions(Message, frozen=True, kw_only=True):
    query: str
    paths: list[str]


class Heartbeat(Message, frozen=True):
    """Comes every second, so that the page notices a link that has died silently."""


class Sessions(Message, frozen=True):
    rows: list[SessionRow]


ToPage = Update | Commands | Completions | Heartbeat
ToSidebar = Sessions | Heartbeat
