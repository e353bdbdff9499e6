"""Keeps a transcript's items as the entries that the console shows. Only those that are sent get rendered."""

from typing import Any, Literal

from msgspec import Struct

from teatro.plain_text import printable
from teatro.render.transcript import Call, Chunk, Item, LatestLines, Note, Question, ReplyDropped, Transcript
from teatro.web.console.markup import as_html, side_by_side
from teatro_core.messages import events as e
from teatro_core.messages.model import Image

MAX_OPEN_DIFF_LINES = 80  # a longer diff is fetched when it is unfolded

Kind = Literal["user", "answer", "thought", "call", "question", "note", "error", "output", "drawing", "end"]
_PAGE_STATES = {"approved": "running", "delegated": "running", "declined": "failed"}


class Entry(Struct):
    """`text` always shows. `output` is a call's result or a question's answer."""

    id: int
    kind: Kind
    text: str
    title: str = ""
    state: str = ""
    output: str = ""
    diff: str = ""
    images: tuple[Image, ...] = ()
    prompt: e.Prompt | None = None
    subagent: str = ""
    live: str = ""  # The latest lines of a command that still runs.


class PageTranscript:
    """`changed` holds the ids of the entries that the browser has yet to get in their present form."""

    def __init__(self) -> None:
        self.items: list[Entry] = []
        self.changed: set[int] = set()
        self._transcript = Transcript()
        self._open: dict[tuple[Kind, str], Entry] = {}

    @property
    def first_open(self) -> int:
        return min((entry.id for entry in self._open.values()), default=len(self.items))

    def add(self, kind: Kind, text: str, **fields: Any) -> Entry:
        self.items.append(Entry(len(self.items), kind, text, **fields))
        self.changed.add(self.items[-1].id)
        return self.items[-1]

    def take(self, event: e.Event) -> None:
        for item in self._transcript.take(event):
            self._draw(item)

    def _draw(self, item: Item) -> None:
        match item:
            case Chunk():
                entry = self._entry(item.kind)
                entry.text, entry.state = entry.text + item.text, "running"
            case e.AssistantComplete():
                self._end_reply(item.reasoning, item.text)
            case ReplyDropped():
                self._end_reply("", "")  # the page hides an entry with no text
            case e.UserMessage():
                self.add("user", item.text, images=item.images, title="With attached text" if item.attached else "")
            case e.AssistantMessage():
                self.add("answer", item.text)
            case Note():
                self.add("note", item.text)
            case Question():
                entry = self._entry("question", item.prompt.call_id, closes=item.state != "waiting")
                entry.text, entry.state, entry.output = item.prompt.text, item.state, item.answer
                entry.prompt = item.prompt if item.state == "waiting" else None
            case LatestLines():
                self._entry("call", item.call_id).live = "\n".join(item.lines)
            case Call():
                self._draw_call(item)
            case e.TaskTerminated(status="done"):
                calls = {0: "", 1: " · 1 call"}.get(item.tool_call_count, f" · {item.tool_call_count} calls")
                self.add("end", f"Done in {item.elapsed_ms / 1000:,.1f} s{calls}")
            case e.TaskTerminated():
                self.add("note" if item.status == "cancelled" else "error", item.error or f"The task {item.status}.")

    def _end_reply(self, thought: str, answer: str) -> None:
        texts: dict[Kind, str] = {"thought": thought, "answer": answer}
        for kind, text in texts.items():
            if (kind, "") in self._open or text.strip():
                entry = self._entry(kind, closes=True)
                entry.text, entry.state = text, ""

    def _draw_call(self, call: Call) -> None:
        entry = self._entry("call", call.id, closes=call.state in ("done", "failed"))
        entry.title, entry.text, entry.subagent = call.tool_name, call.summary, call.subagent_session
        entry.state = _PAGE_STATES.get(call.state, call.state)
        entry.prompt = call.approval if call.state == "waiting" else None
        entry.live = "" if call.state in ("done", "failed") else entry.live
        if call.result:
            entry.output, entry.diff, entry.images = call.result.content, call.result.diff, call.result.images
        elif call.approval:
            entry.diff = call.approval.diff

    def _entry(self, kind: Kind, call_id: str = "", closes: bool = False) -> Entry:
        """Returns the open entry, or a new one, and marks it as changed."""
        entry = self._open.pop((kind, call_id), None) or self.add(kind, "")
        if not closes:
            self._open[kind, call_id] = entry
        self.changed.add(entry.id)
        return entry


def view(item: Entry, whole: bool = False) -> dict[str, Any]:
    """Returns what the browser gets. Only `html` is not plain text, and `more` says that `whole` would add to it."""
    shown: dict[str, Any] = {"id": item.id, "kind": item.kind, "state": item.state, "title": printable(item.title)}
    if item.kind == "answer":
        return shown | {"html": as_html(item.text)}
    whole = whole or item.kind == "question" or item.prompt is not None
    shows_diff = whole or item.diff.count("\n") <= MAX_OPEN_DIFF_LINES
    shown |= {
        "text": printable(item.text),
        "subagent": item.subagent,
        "live": item.live,
        "images": item.images if whole else [None] * len(item.images),
        "output": printable(item.output) if whole else "",
        "diff": side_by_side(item.diff) if item.diff and shows_diff else None,
        "more": not whole and bool(item.output or item.images or not shows_diff),
    }
    match item.prompt:
        case e.AskUser(seq=seq, options=options, multiple=multiple):
            shown["prompt"] = {"seq": seq, "options": list(map(printable, options)), "multiple": multiple}
        case e.DecisionRequired(seq=seq, reason=reason, scopes=scopes):
            shown["prompt"] = {"seq": seq, "reason": printable(reason), "always": printable(", ".join(scopes))}
    return shown
