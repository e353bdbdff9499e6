"""A session's events folded into the items that the console shows. Only the items that are sent get rendered."""

from typing import Any, Literal

from msgspec import Struct

from teatro.plain_text import printable
from teatro.render import events as render
from teatro.web.console.diffs import side_by_side
from teatro.web.console.markup import as_html
from teatro_core.messages import events as e
from teatro_core.messages.model import Image

MAX_OPEN_DIFF_LINES = 80  # lines; a longer one is fetched when it is unfolded

Kind = Literal["user", "answer", "thought", "call", "question", "note", "error", "output", "end"]
State = Literal["", "waiting", "running", "done", "failed"]


class Item(Struct):
    """`text` is what always shows, and `output` what a call or a question came to."""

    id: int
    kind: Kind
    text: str
    title: str = ""
    state: State = ""
    output: str = ""
    diff: str = ""
    images: tuple[Image, ...] = ()
    prompt: e.Prompt | None = None
    subagent: str = ""


class Transcript:
    """`changed` holds the ids of the items that the browser has yet to get in their present form."""

    def __init__(self) -> None:
        self.items: list[Item] = []
        self.changed: set[int] = set()
        self._open: dict[str, Item] = {}
        self._reply: dict[Kind, Item] = {}
        self._attempt = ""

    @property
    def first_open(self) -> int:
        return min((item.id for item in self._open.values()), default=len(self.items))

    def add(self, kind: Kind, text: str, **fields: Any) -> Item:
        self.items.append(Item(len(self.items), kind, text, **fields))
        self.changed.add(self.items[-1].id)
        return self.items[-1]

    def take(self, event: e.Event) -> None:
        match event:
            case e.AssistantContentDelta() | e.AssistantThinkingDelta():
                self._stream("answer" if isinstance(event, e.AssistantContentDelta) else "thought", event)
            case e.AssistantComplete():
                self._complete("thought", event.reasoning)
                self._complete("answer", event.text)
            case e.UserMessage():
                self._drop_reply()
                self.add("user", event.text, images=event.images, title="With attached text" if event.attached else "")
            case e.AssistantMessage():
                self.add("answer", event.text)
            case e.SystemNotice():
                self.add("note", event.text)
            case e.AskUser():
                self._open[f"?{event.call_id}"] = self.add("question", event.text, state="waiting", prompt=event)
            case e.DecisionRequired():
                self._update(self._call(event), state="waiting", diff=event.diff, prompt=event)
            case e.DecisionMade() if call := self._open.get(event.call_id):
                self._update(call, state="running" if event.approved else "failed", prompt=None)
            case e.ToolStarted() if event.summary or not event.errand:
                self._update(self._call(event), state="running")
            case e.SubagentStarted() if call := self._open.get(event.call_id):
                self._update(call, subagent=event.session)
            case e.PauseEnded() | e.HostAnswered():
                self._close(f"?{event.call_id}", state="done")
            case e.ToolResult():
                self._result(event)
            case e.TaskTerminated():
                self._end(event)
            case e.HistoryCompacted() | e.HistoryMasked() | e.OptionsChanged():
                self.add("note", render.progress(event, False, 200).strip())

    def _stream(self, kind: Kind, delta: e.Delta) -> None:
        if delta.attempt != self._attempt:
            self._drop_reply()
            self._attempt = delta.attempt
        if kind not in self._reply:
            self._reply[kind] = self.add(kind, "", state="running")
        self._update(self._reply[kind], text=self._reply[kind].text[: delta.offset] + delta.text)

    def _complete(self, kind: Kind, text: str) -> None:
        if streamed := self._reply.pop(kind, None):
            self._update(streamed, text=text, state="")
        elif text.strip():
            self.add(kind, text)

    def _drop_reply(self) -> None:
        """It was not journaled, so it would be gone after a reload too. An item with no text is not shown."""
        for kind in list(self._reply):
            self._complete(kind, "")

    def _call(self, event: e.DecisionRequired | e.ToolStarted) -> Item:
        if event.call_id not in self._open:
            self._open[event.call_id] = self.add("call", event.summary, title=event.tool_name)
        return self._open[event.call_id]

    def _result(self, result: e.ToolResult) -> None:
        outcome = {"state": "failed" if result.error else "done", "output": result.content}
        was_asked = self._close(f"?{result.call_id}", **outcome)
        was_shown = self._close(result.call_id, diff=result.diff, images=result.images, **outcome)
        if result.error and not (was_asked or was_shown) and render.progress(result, False, 200):
            self.add("call", "", title=result.tool_name, **outcome)

    def _end(self, end: e.TaskTerminated) -> None:
        self._drop_reply()
        for key in list(self._open):
            self._close(key, state="failed")
        if end.status == "done":
            calls = ""
            if count := end.tool_call_count:
                calls = " · 1 call" if count == 1 else f" · {count} calls"
            self.add("end", f"Done in {end.elapsed_ms / 1000:,.1f} s{calls}")
        else:
            self.add("note" if end.status == "cancelled" else "error", end.error or f"The task {end.status}.")

    def _close(self, key: str, **fields: Any) -> bool:
        if item := self._open.pop(key, None):
            self._update(item, prompt=None, **fields)
        return item is not None

    def _update(self, item: Item, **fields: Any) -> None:
        for name, value in fields.items():
            setattr(item, name, value)
        self.changed.add(item.id)


def view(item: Item, whole: bool = False) -> dict[str, Any]:
    """What the browser gets. `html` is the one field that is not plain text. With `more`, `whole` would add to it."""
    shown: dict[str, Any] = {"id": item.id, "kind": item.kind, "state": item.state, "title": printable(item.title)}
    if item.kind == "answer":
        return shown | {"html": as_html(item.text)}
    whole = whole or item.kind == "question" or item.prompt is not None
    shows_diff = whole or item.diff.count("\n") <= MAX_OPEN_DIFF_LINES
    shown |= {
        "text": printable(item.text),
        "subagent": item.subagent,
        "images": item.images if whole else [None] * len(item.images),
        "output": printable(item.output) if whole else "",
        "diff": side_by_side(item.diff) if item.diff and shows_diff else None,
        "more": not whole and bool(item.output or item.images or not shows_diff),
    }
    match item.prompt:
        case e.AskUser(call_id=call_id, options=options, multiple=multiple):
            shown["prompt"] = {"callId": call_id, "options": list(map(printable, options)), "multiple": multiple}
        case e.DecisionRequired(call_id=call_id, reason=reason, scopes=scopes):
            shown["prompt"] = {"callId": call_id, "reason": printable(reason), "always": printable(", ".join(scopes))}
    return shown
