"""A session's events as finished text. It depends on the events alone, so every terminal shows the same."""

import time
from collections import deque
from typing import TYPE_CHECKING

from msgspec.structs import replace
from rich.cells import cell_len

from teatro.chat.screen import Screen
from teatro.chat.widgets import MARK, clipped, duration, flat, paragraph, plan_rows
from teatro.conversation.frontend import Tone
from teatro.conversation.session_state import SessionState
from teatro.palette import BOLD, DIM, GREEN, ITALIC, RED
from teatro.plain_text import printable
from teatro.render import events as render
from teatro.render.diff import colour_diff
from teatro.render.rows import Row, cells, painted
from teatro_core.messages import events as e

if TYPE_CHECKING:
    from teatro.render.markdown import MarkdownStream

KEPT_CALLS = 200
MESSAGE_LINES = 40
TIMED_FROM_MS = 10_000
_PREVIEW_REST = 8  # times as long as the last preview took, so that previews cost a fixed share at most


class Transcript:
    """`running` are the calls that have no result yet, and `calls` the latest that have one."""

    def __init__(self, screen: Screen, colour: bool, verbose: bool, markdown: bool) -> None:
        self.running: dict[str, e.ToolStarted] = {}
        self.calls: deque[tuple[str, e.ToolResult]] = deque(maxlen=KEPT_CALLS)
        self.thinking = False
        self._screen, self._colour, self._verbose, self._formats = screen, colour, verbose, markdown
        self._markdown: MarkdownStream | None = None
        self._asked: dict[str, e.Prompt] = {}
        self._kind = self._attempt = self._tail = ""
        self._streamed = {"answer": 0, "thought": 0}
        self._open = ""  # the kind of text that is streaming
        self._preview: list[str] = []
        self._preview_due = 0.0

    @property
    def _width(self) -> int:
        return self._screen.size.columns

    def stream(self, kind: str, attempt: str, text: str) -> None:
        """More of an `answer` or a `thought`."""
        if attempt != self._attempt:
            self.end_reply()
            self._attempt = attempt
        self._streamed[kind] += len(text)
        self._write(kind, text)

    def unstreamed(self, reply: e.AssistantComplete) -> list[tuple[str, str, str]]:
        """What `stream` has yet to get of a reply."""
        parts = {"thought": "" if self._streamed["answer"] else reply.reasoning, "answer": reply.text}
        return [(kind, self._attempt, text[self._streamed[kind] :]) for kind, text in parts.items()]

    def end_reply(self) -> None:
        self._close()
        self._attempt, self._streamed, self.thinking = "", dict.fromkeys(self._streamed, 0), False

    def preview(self) -> list[str]:
        """The rows of the streaming text that may yet change."""
        if self._open and time.monotonic() >= self._preview_due:
            began = time.monotonic()
            if self._markdown and self._open == "answer":
                self._preview = self._markdown.pending()
            else:
                self._preview = [painted(row, self._colour) for row in self._plain(self._tail[-2000:]) if row]
            self._preview_due = began + _PREVIEW_REST * (time.monotonic() - began)
        return self._preview

    def show(self, event: e.Event, state: SessionState) -> None:
        """`state` is as it was before the event."""
        match event:
            case e.AssistantComplete():
                self.end_reply()
            case e.UserMessage():
                self.end_reply()  # steering cuts off the reply under way
                self._show_message(event)
            case e.AssistantMessage():
                self.say(event.text, "markdown")
            case e.SystemNotice():
                self.end_reply()
                self.say(event.text, "quiet")
            case e.GoalSet():
                self.say(f"Goal: {event.text}" if event.text else "The goal is cleared.", "quiet")
            case e.PauseEnded():
                self._rows("call", paragraph("Going on", DIM, self._width, ("✓ ", GREEN)))
            case e.ToolStarted(errand=True, summary=""):
                pass
            case e.ToolResult(errand=True) if event.call_id not in (*self.running, *self._asked):
                self._print("call", render.progress(event, self._colour, self._width))
            case e.ToolStarted():
                self.running[event.call_id] = event
            case e.ToolResult():
                self._show_result(event)
            case e.SubagentStarted():
                if (call := self.running.get(event.call_id)) and event.session.isdigit():
                    self.running[event.call_id] = replace(call, summary=f"(session {event.session}) {call.summary}")
            case e.DecisionMade():
                if event.granted:
                    self._rows(
                        "call", paragraph(f"Always: {', '.join(event.granted)}", DIM, self._width, ("✓ ", GREEN))
                    )
            case e.TaskTerminated():
                self._show_end(event, state)
            case _ if isinstance(event, e.Prompt):
                self._asked[event.call_id] = event
                if isinstance(event, e.AskUser) and all(cell_len(each) < self._width - 8 for each in event.options):
                    event = replace(event, options=())  # the menu shows them whole
                self._print("", render.request(event, self._colour, self._width))
                self._kind = "call"
            case e.Journaled() if not isinstance(event, e.PlanUpdated):
                self._print("note", render.progress(event, self._colour, self._width))

    def say(self, text: str, tone: Tone) -> None:
        if tone == "markdown":
            self._close()
            self._write("answer", text)
            self._close()
        elif tone == "quiet" and ": teatro " in text:  # a command, which a line break would spoil for copying
            self._rows("note", [[(printable(text), DIM)]])
        elif tone == "error":
            self._rows("", paragraph(text, RED, self._width, ("✗ ", RED)))
        elif text:
            self._rows("note" if tone == "quiet" else "", paragraph(text, DIM if tone == "quiet" else "", self._width))

    def show_typed(self, text: str, style: str = BOLD) -> None:
        lines = text.strip().split("\n")
        rows = paragraph("\n".join(lines[:MESSAGE_LINES]), style, self._width, MARK)
        more = len(lines) - MESSAGE_LINES
        self._rows("", rows + ([[(f"  … {more:,} more lines", DIM)]] if more > 0 else []))

    def show_output(self, lines: list[str]) -> None:
        self._print("output", "".join(printable(line) + "\n" for line in lines))

    def _show_message(self, message: e.UserMessage) -> None:
        self.show_typed(message.text)
        count = len(message.images)
        along = []
        if count:
            along.append("1 image" if count == 1 else f"{count} images")
        if message.attached:
            along.append("attached text")
        if along:
            self._screen.print(painted([(f"  with {' and '.join(along)}", DIM)], self._colour) + "\n")

    def _show_result(self, result: e.ToolResult) -> None:
        started, asked = self.running.pop(result.call_id, None), self._asked.pop(result.call_id, None)
        if isinstance(asked, e.AskUser) or (asked and not started):
            mark = ("✗ ", RED) if result.error else ("✓ ", GREEN)
            self._rows("call", paragraph(result.content, DIM, self._width, mark))
        elif started or result.error:
            summary, width = started.summary if started else "", self._width - 1
            self.calls.append((summary, result))
            lines = len(result.content.splitlines())
            size = [(f" · {lines:,} lines", DIM)] if lines > 1 and not result.diff else []
            if started and started.staged and result.diff and not asked:
                size = [(" · staged", DIM)]
            row = [("● ", RED if result.error else GREEN), (flat(result.tool_name, width), BOLD)]
            self._rows("call", [clipped([*row, (" " + flat(summary, width), "")], width - cells(size)) + size])
            if result.diff and not result.error:
                if result.diff != getattr(asked, "diff", ""):
                    most = None if self._verbose else render.DIFF_LINES
                    self._print("call", colour_diff(_hunks_of(result.diff, summary), self._colour, most))
            else:
                self._print("call", render.progress(result, self._colour, width, self._verbose))

    def _show_end(self, end: e.TaskTerminated, state: SessionState) -> None:
        self.end_reply()
        self.running.clear()
        self._asked.clear()
        if plan := state.plan:
            self._rows("", paragraph(plan.goal, BOLD, self._width) + plan_rows(plan, self._width, len(plan.phases)))
        if end.status == "cancelled":
            self._rows("", paragraph(end.error, DIM, self._width, ("■ ", RED)))
        elif end.status != "done":
            self.say(end.error or f"The task {end.status}.", "error")
        elif end.elapsed_ms >= TIMED_FROM_MS:
            self.say(f"Done in {duration(end.elapsed_ms / 1000)}", "quiet")

    def _write(self, kind: str, text: str) -> None:
        if kind != self._open:
            if not text.strip():
                if not self._open:
                    self._tail += text
                return
            text = ("" if self._open else self._tail) + text
            self._begin("")
            self._open, self._tail = kind, ""
        if kind == "answer" and self._formats:
            if self._markdown is None:
                from teatro.render.markdown import MarkdownStream

                self._markdown = MarkdownStream(lambda: self._width, self._colour)
            finished = self._markdown.feed(text)
        else:
            lines, newline, rest = text.rpartition("\n")
            finished = self._lines(self._plain(self._tail + lines)) if newline else ""
            self._tail = rest if newline else self._tail + rest
        if finished:
            self._screen.print(finished)
            self._preview_due = 0

    def _close(self) -> None:
        if self._open == "answer" and self._markdown:
            self._screen.print(self._markdown.finish())
        elif self._open and self._tail:
            self._screen.print(self._lines(self._plain(self._tail)))
        self._open, self._tail, self._preview = "", "", []

    def _plain(self, text: str) -> list[Row]:
        return paragraph(text, f"{DIM};{ITALIC}" if self._open == "thought" else "", self._width)

    def _lines(self, rows: list[Row]) -> str:
        return "".join(painted(row, self._colour) + "\n" for row in rows)

    def _rows(self, kind: str, rows: list[Row]) -> None:
        self._print(kind, self._lines(rows))

    def _print(self, kind: str, text: str) -> None:
        if text and self._open:  # a line of the user's own must not end the code block that is streaming
            self._screen.print(f"\n{text}\n")
        elif text:
            self._begin(kind)
            self._screen.print(text)

    def _begin(self, kind: str) -> None:
        """A blank line parts blocks, unless they are of the same named kind."""
        self._close()
        if not kind or kind != self._kind:
            self._screen.print("\n")
        self._kind = kind


def _hunks_of(diff: str, summary: str) -> str:
    """Without the header of its one file, if the call's row has just named that."""
    header = f"--- {summary}\n+++ {summary}\n"
    return diff.removeprefix(header)
