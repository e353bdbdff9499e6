"""Prints a transcript's items as finished text, and previews the text that still streams."""

import time
from collections import deque
from typing import TYPE_CHECKING

from msgspec.structs import replace
from rich.cells import cell_len

from teatro.chat.screen import Screen
from teatro.chat.summary import summary_rows
from teatro.chat.widgets import MARK, clipped, flat, labelled_rows, paragraph, plan_rows
from teatro.conversation.frontend import Tone
from teatro.palette import BOLD, DIM, GREEN, ITALIC, RED
from teatro.plain_text import printable
from teatro.render import events as render
from teatro.render.diff import readable_diff
from teatro.render.rows import Row, cells, painted
from teatro.render.tints import MESSAGE, current_tints
from teatro.render.transcript import Call, Item, Note, Question, ReplyDropped
from teatro_core.messages import events as e
from teatro_core.messages.checkpoints import ChangedFiles

if TYPE_CHECKING:
    from teatro.render.markdown import MarkdownStream

KEPT_CALLS = 200
MESSAGE_LINES = 40
FAILURE_LINES = 3
_PREVIEW_REST = 8  # times as long as the last preview took, so that previews cost a fixed share at most


class Printer:
    """`calls` holds the latest finished calls, for the pager."""

    def __init__(self, screen: Screen, colour: bool, verbose: bool, markdown: bool) -> None:
        self.calls: deque[tuple[str, e.ToolResult]] = deque(maxlen=KEPT_CALLS)
        self.thinking = False
        self._screen, self._colour, self._verbose, self._formats = screen, colour, verbose, markdown
        self._markdown: MarkdownStream | None = None
        self._plan: e.PlanUpdated | None = None
        self._kind = self._tail = ""
        self._open = ""  # the kind of text that is streaming
        self._preview: list[str] = []
        self._preview_due = 0.0

    @property
    def _width(self) -> int:
        return self._screen.size.columns

    def reset(self) -> None:
        """Finishes what belongs to a task or a session that has ended."""
        self._close()
        self._plan, self.thinking = None, False

    def preview(self) -> list[str]:
        """Returns the rows of the streaming text that may yet change."""
        if self._open and time.monotonic() >= self._preview_due:
            began = time.monotonic()
            if self._markdown and self._open == "answer":
                self._preview = self._markdown.pending()
            else:
                self._preview = [painted(row, self._colour) for row in self._plain(self._tail[-2000:]) if row]
            self._preview_due = began + _PREVIEW_REST * (time.monotonic() - began)
        return self._preview

    def draw(self, item: Item) -> None:
        """Prints any item but a chunk, whose text goes to `write` in slices."""
        match item:
            case e.AssistantComplete() | ReplyDropped():
                self._close(discard=isinstance(item, ReplyDropped) and item.retried)
                self.thinking = False
            case e.UserMessage():
                self._show_message(item)
            case e.AssistantMessage():
                self.say(item.text, "markdown")
            case Note():
                self.say(item.text, "quiet")
            case e.PlanUpdated():
                self._plan = item
            case Question(state="waiting", prompt=prompt):
                fits_menu = all(cell_len(each) < self._width - 8 for each in prompt.options)
                self._show_prompt(replace(prompt, options=()) if fits_menu else prompt)
            case Question() if item.answer:
                self._show_answer(item.answer, item.state == "failed")
            case Call():
                self._show_call(item)
            case e.TaskTerminated():
                self._show_end(item)

    def say(self, text: str, tone: Tone) -> None:
        if tone == "markdown":
            self._close()
            self.write("answer", text)
            self._close()
        elif tone == "diff":
            self._print("", readable_diff(text, self._colour, self._width - 1))
        elif tone == "copyable":
            self._rows("note", [[(printable(text), DIM)]])
        elif tone == "error":
            self._rows("", paragraph(text, RED, self._width, ("✗ ", RED)))
        elif text and tone == "quiet":
            self._rows("note", paragraph(text, DIM, self._width))
        elif text:
            self._rows("", labelled_rows(text, self._width))

    def show_typed(self, text: str, style: str = BOLD) -> None:
        lines = text.strip().split("\n")
        rows = paragraph("\n".join(lines[:MESSAGE_LINES]), style, self._width, MARK)
        if style == BOLD and (tint := current_tints().get(MESSAGE)):  # a band makes it easy to find in the scrollback
            band = min(self._width - 1, max(map(cells, rows)) + 1)
            padded = ([*row, (" " * (band - cells(row)), "")] for row in rows)
            rows = [[(part, f"{own};{tint.line}".lstrip(";")) for part, own in row] for row in padded]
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
            along.append(", ".join(message.attached_files) or "attached text")
        if along:
            words = flat(f"with {' and '.join(along)}", self._width - 3)
            self._screen.print(painted([(f"  {words}", DIM)], self._colour) + "\n")

    def _show_prompt(self, prompt: e.Prompt) -> None:
        self._print("", render.request(prompt, self._colour, self._width - 1))
        self._kind = "call"

    def _show_answer(self, text: str, failed: bool) -> None:
        self._rows("call", paragraph(text, DIM, self._width, ("✗ ", RED) if failed else ("✓ ", GREEN)))

    def _show_call(self, call: Call) -> None:
        if call.is_first:
            self._close()  # the reply may still stream, but its text before a call is whole
        if call.state == "waiting" and call.approval:
            self._show_prompt(call.approval)
        elif call.result and call.approval and not call.started:
            self._show_answer(call.result.content, call.result.error)
        elif call.result:
            self._show_result(call, call.result)

    def _show_result(self, call: Call, result: e.ToolResult) -> None:
        summary, width = summary_of(call), self._width - 1
        self.calls.append((summary, result))
        lines = len(result.content.splitlines())
        size = [(f" · {lines:,} lines", DIM)] if lines > 1 and not result.diff else []
        if call.started and call.started.staged and result.diff and not call.approval:
            size = [(" · staged", DIM)]
        row = [("● ", RED if result.error else GREEN), (flat(result.tool_name, width), BOLD)]
        self._rows("call", [clipped([*row, (" " + flat(summary, width), "")], width - cells(size)) + size])
        if result.error and result.exit_code is not None and not self._verbose:
            # The row below has the last line and the exit code, and the cause often stands just before them.
            earlier = [line for line in result.content.strip().split("\n")[:-2] if line.strip()][-FAILURE_LINES:]
            self._rows("call", [[(f"  │ {flat(line, width - 4)}", DIM)] for line in earlier])
        if result.error or not (call.approval and result.diff and result.diff == call.approval.diff):
            self._print("call", render.result_lines(result, call.started, self._colour, width, self._verbose))

    def _show_end(self, end: e.TaskTerminated) -> None:
        if plan := self._plan:
            self._rows("", paragraph(plan.goal, BOLD, self._width) + plan_rows(plan, self._width, len(plan.phases)))
        self.reset()
        if end.status == "cancelled":
            self._rows("", paragraph(end.error, DIM, self._width, ("■ ", RED)))
        elif end.status != "done":
            self.say(end.error or f"The task {end.status}.", "error")

    def show_summary(self, end: e.TaskTerminated, changed: ChangedFiles) -> None:
        self._rows("", summary_rows(end, changed, self._width - 1))

    def write(self, kind: str, text: str) -> None:
        """Adds streaming text, and prints the rows that can no longer change."""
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

    def _close(self, discard: bool = False) -> None:
        """Ends the streaming text. With `discard`, the part that is only previewed is not printed."""
        rest = ""
        if self._open == "answer" and self._markdown:
            rest = self._markdown.finish()
        elif self._open and self._tail:
            rest = self._lines(self._plain(self._tail))
        if rest and not discard:
            self._screen.print(rest)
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
        """Starts a block with a blank line, unless it is of the same named kind as the last."""
        self._close()
        if not kind or kind != self._kind:
            self._screen.print("\n")
        self._kind = kind


def summary_of(call: Call) -> str:
    return f"(session {call.subagent_session}) {call.summary}" if call.subagent_session else call.summary
