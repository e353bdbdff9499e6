"""A session's events as the protocol's updates. It does no I/O."""

import base64
import os
from collections.abc import Iterator
from typing import Any, Literal

from acp import schema as s

from teatro.plain_text import one_line, printable
from teatro.render import events as render
from teatro.render.hunks import read_diff
from teatro.render.transcript import fenced
from teatro_core.messages import events as e
from teatro_core.messages.model import Image
from teatro_core.messages.tools import Effect

Update = Any  # the SDK spells this union out in a signature, and gives it no name
MAX_TITLE_LENGTH = 200
_KINDS: dict[Effect, s.ToolKind] = {"none": "other", "read": "read", "write": "edit", "execute": "execute"}
_STATES: dict[str, Literal["pending", "in_progress", "completed"]] = {
    "todo": "pending",
    "doing": "in_progress",
    "done": "completed",
}


class Translator:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._calls: dict[str, tuple[str, ...]] = {}  # the open ones, with the paths that each writes
        self._attempt = ""
        self._streamed: dict[type, int] = {}
        self._in_text = False
        self.cut_short = False  # the latest reply met the model's limit

    def updates(self, event: e.Event) -> Iterator[Update]:
        match event:
            case e.UserMessage():
                self._in_text = False
                yield s.UserMessageChunk(content=s.TextContentBlock(text=event.text))
                yield from (s.UserMessageChunk(content=_picture(image)) for image in event.images)
            case e.AssistantContentDelta() | e.AssistantThinkingDelta():
                if event.attempt != self._attempt:
                    self._attempt, self._streamed = event.attempt, {}
                yield from self._reply(type(event), event.text)
            case e.AssistantComplete():
                for kind, text in (e.AssistantThinkingDelta, event.reasoning), (e.AssistantContentDelta, event.text):
                    yield from self._reply(kind, text[self._streamed.get(kind, 0) :])
                self._streamed, self.cut_short = {}, event.cut_short and not event.calls
            case e.AssistantMessage() | e.SystemNotice():
                yield self.paragraph(event.text)
            case e.AskUser():
                yield self.paragraph(render.request(event, False) + ("Choose one or more." if event.multiple else ""))
            case e.HistoryCompacted() | e.OptionsChanged():
                yield self.paragraph(render.progress(event, False, MAX_TITLE_LENGTH).strip())
            case e.PlanUpdated():
                steps = [s.PlanEntry(content=x.title, priority="medium", status=_STATES[x.state]) for x in event.phases]
                yield s.AgentPlanUpdate(entries=steps)
            case e.DecisionRequired():
                yield self._call(event, **self.awaiting(event))
            case e.ToolStarted() if event.summary or not event.errand:
                yield self._call(event, **_described(event), kind=_KINDS[event.effect], status="in_progress")
            case e.ToolResult() if event.call_id in self._calls:
                yield self._result(event)
            case e.ToolResult(error=True, errand=False):
                self._in_text = False
                yield s.ToolCallStart(
                    tool_call_id=event.call_id,
                    title=event.tool_name,
                    name=event.tool_name,
                    status="failed",
                    content=_text(event.content),
                )
            case e.TaskTerminated():
                yield from (s.ToolCallProgress(tool_call_id=call_id, status="failed") for call_id in self._calls)
                self._calls, self._streamed = {}, {}

    def paragraph(self, text: str) -> Update:
        """An editor joins the chunks that follow one another."""
        gap, self._in_text = "\n\n" if self._in_text else "", True
        return _words(gap + text)

    def new_turn(self) -> None:
        self._in_text = False

    def awaiting(self, request: e.DecisionRequired) -> dict[str, Any]:
        """The fields of a call that needs approval. Nothing of what is approved is cut."""
        writes = request.intent.writes if request.intent else ()
        about = f"{printable(request.summary)}\n\nAsks because {printable(request.reason)}."
        content = [*self._changes(request.diff, writes), *_text(about)]
        kind = "edit" if request.diff else "execute"
        return _described(request) | {"kind": kind, "status": "pending", "content": content}

    def _reply(self, kind: type, text: str) -> Iterator[Update]:
        if not text:
            return
        earlier = self._streamed.get(kind, 0)
        self._streamed[kind] = earlier + len(text)
        if kind is e.AssistantThinkingDelta:
            yield s.AgentThoughtChunk(content=s.TextContentBlock(text=text))
        else:
            yield _words(text) if earlier else self.paragraph(text)

    def _call(self, event: e.DecisionRequired | e.ToolStarted, **fields: Any) -> Update:
        announce = s.ToolCallProgress if event.call_id in self._calls else s.ToolCallStart
        self._calls[event.call_id], self._in_text = event.intent.writes if event.intent else (), False
        return announce(tool_call_id=event.call_id, **fields)

    def _result(self, result: e.ToolResult) -> Update:
        changes = list(self._changes(result.diff, self._calls.pop(result.call_id)))
        pictures = [s.ContentToolCallContent(content=_picture(each)) for each in result.images]
        content = [*changes, *_text(result.content), *pictures]
        return s.ToolCallProgress(
            tool_call_id=result.call_id, status="failed" if result.error else "completed", content=content
        )

    def _changes(self, diff: str, writes: tuple[str, ...]) -> Iterator[Any]:
        """One diff for each hunk: whole files would have to be read past the redactor."""
        for file in read_diff(diff) if diff else ():
            name = file.path.rpartition(" → ")[2]
            path = os.path.normpath(os.path.join(self._folder, name))
            path = path if path in writes else next((each for each in writes if each.endswith(f"/{name}")), path)
            old = new = ""
            for block in file.blocks:
                if block.kind != "note":
                    old += _lines(block.new if block.kind == "same" else block.old)
                    new += _lines(block.new)
                elif not (note := _lines(block.new)).startswith("\\"):
                    if old or new:
                        yield s.FileEditToolCallContent(path=path, new_text=new, old_text=old or None)
                    old = new = ""
                    yield from () if note.startswith("@@") else _text(note)
            if old or new:
                yield s.FileEditToolCallContent(path=path, new_text=new, old_text=old or None)


def _described(event: e.DecisionRequired | e.ToolStarted) -> dict[str, Any]:
    paths = dict.fromkeys((*event.intent.writes, *event.intent.reads) if event.intent else ())
    title = one_line(f"{event.tool_name} {event.summary}", MAX_TITLE_LENGTH)
    return {"title": title, "name": event.tool_name, "locations": [s.ToolCallLocation(path=path) for path in paths]}


def _words(text: str) -> Update:
    return s.AgentMessageChunk(content=s.TextContentBlock(text=text))


def _lines(rows: list[str]) -> str:
    return "".join(row + "\n" for row in rows)


def _text(text: str) -> list[Any]:
    return [s.ContentToolCallContent(content=s.TextContentBlock(text=fenced(text)))] if text.strip() else []


def _picture(image: Image) -> s.ImageContentBlock:
    return s.ImageContentBlock(data=base64.b64encode(image.data).decode(), mime_type=image.media_type)
