"""Prints a run: the answer on stdout, and everything else on stderr."""

import os
import sys
from typing import TYPE_CHECKING

import msgspec

from teatro.cli.common import print_json, warn
from teatro.cli.flags import Format, TaskFlags
from teatro.plain_text import paint, printable, wants_colour
from teatro.render import events as render
from teatro.render.transcript import Call, Chunk, Item, LatestLines, Note, ReplyDropped, Transcript
from teatro.sdk.result import Result
from teatro_core.messages import events as e
from teatro_lib.settings.schema import Settings

if TYPE_CHECKING:
    from teatro.render.live import LiveAnswer
    from teatro.render.live_tail import LiveTail


class Style(msgspec.Struct, frozen=True):
    """With `history`, what the user said and each answer are shown too, as for a client that joins later."""

    format: Format = "text"
    quiet: bool = False
    verbose: bool = False
    show_tokens: bool = False
    markdown: bool = True
    history: bool = False


def style_of(flags: TaskFlags, settings: Settings) -> Style:
    verbose = flags.verbose or settings.cli.verbose
    return Style(
        flags.chosen_format() or settings.cli.format, flags.quiet, verbose, flags.show_tokens, not flags.no_markdown
    )


class Output:
    """A terminal sees each reply as it streams. A pipe gets only the journaled answer, so a retry never shows twice."""

    def __init__(self, style: Style) -> None:
        self._style = style
        self._colour = wants_colour(sys.stderr)
        self._on_terminal = style.format == "text" and sys.stdout.isatty()
        self._streams = self._on_terminal and not style.quiet
        self._markdown = self._on_terminal and style.markdown and os.environ.get("TERM") != "dumb"
        self._live: LiveAnswer | None = None
        self._can_redraw = not style.quiet and sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._tail: LiveTail | None = None
        self._transcript = Transcript()
        self._line_is_open = False
        self._last_shown = ""

    def show(self, event: e.Event) -> None:
        if self._style.format == "jsonl":
            print_json(event)
        elif not isinstance(event, e.Delta) or (self._streams and isinstance(event, e.AssistantContentDelta)):
            for item in self._transcript.take(event):
                self._draw(item)

    def pause(self, discard: bool = False) -> None:
        """End the streamed text, so that something else can be written."""
        if self._tail:
            self._tail.erase()
        self._end_text(discard)

    def _end_text(self, discard: bool = False) -> None:
        if self._live and discard:
            self._live.discard()
        elif self._live:
            self._live.finish()
        elif self._line_is_open:
            print(flush=True)
        self._line_is_open = False

    def finish(self, result: Result) -> None:
        self.pause()
        if self._style.format == "json":
            print_json(result)
        elif self._style.format == "text" and result.final and result.final != self._last_shown:
            # A dry run's diff is added to an answer that has been streamed.
            self._print_answer(result.final.removeprefix(self._last_shown + "\n" if self._last_shown else ""))
        if result.error:
            warn(result.error)
        if self._style.show_tokens:
            warn(render.usage_line(result.usage))

    def _draw(self, item: Item) -> None:
        match item:
            case Chunk(kind="answer"):
                if self._streams:
                    self._write(item.text)
            case Chunk() if self._style.verbose:
                self._say(paint(printable(item.text).strip(), "dim", self._colour) + "\n")
            case LatestLines():
                self._show_tail(item.lines)
            case ReplyDropped():
                self.pause(discard=item.retried)
            case e.AssistantComplete() if self._streams:
                self.pause()
                self._last_shown = item.text
            case e.AssistantComplete() | e.AssistantMessage() if self._style.history and _is_final(item):
                self._print_answer(item.text)
            case _ if not self._style.quiet:
                self._say(self._progress(item))

    def _progress(self, item: Item) -> str:
        colour, verbose = self._colour, self._style.verbose
        width = (os.get_terminal_size(2).columns if sys.stderr.isatty() else 0) or 160
        match item:
            case e.AssistantComplete() | e.AssistantMessage() if item.text.strip() and not _is_final(item):
                return printable(item.text).strip() + "\n"
            case e.UserMessage() if self._style.history:
                return paint(f"> {printable(item.text)}", "bold", colour) + "\n"
            case e.PlanUpdated():
                return render.plan_lines(item, colour, width)
            case Note():
                return f"teatro: {printable(item.text)}\n"
            case Call(state="running") if item.started:
                return render.start_line(item.started, colour, width, verbose)
            case Call(state="delegated"):
                return paint(f"  Follow it with: teatro attach {item.subagent_session}", "dim", colour) + "\n"
            case Call() if item.result and (item.result.error or not item.is_internal):
                return render.result_lines(item.result, item.started, colour, width, verbose)
        return ""

    def _show_tail(self, lines: tuple[str, ...]) -> None:
        """An open question has the terminal to itself."""
        if self._can_redraw and not self._transcript.is_asking:
            from teatro.render.live_tail import LiveTail

            self._end_text()
            self._tail = self._tail or LiveTail(sys.stderr, self._colour)
            self._tail.draw(lines)

    def _print_answer(self, text: str) -> None:
        self._last_shown = text
        if self._on_terminal:
            self._write(text)
            self.pause()
        else:
            print(text.removesuffix("\n"), flush=True)

    def _say(self, text: str) -> None:
        if text:
            self.pause()
            sys.stderr.write(text)

    def _write(self, text: str) -> None:
        if not text:
            return
        if self._tail:
            self._tail.erase()
        if not self._markdown:
            self._line_is_open = text[-1] != "\n"
            print(printable(text), end="", flush=True)
            return
        if self._live is None:
            from teatro.render.live import LiveAnswer

            self._live = LiveAnswer(sys.stdout, wants_colour(sys.stdout))
        self._live.feed(text)


def _is_final(said: e.AssistantComplete | e.AssistantMessage) -> bool:
    return said.final if isinstance(said, e.AssistantMessage) else not said.calls
