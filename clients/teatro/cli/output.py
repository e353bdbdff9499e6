"""What a run prints: the answer on stdout, and everything else on stderr."""

import os
import sys
from typing import TYPE_CHECKING

import msgspec

from teatro.cli.common import print_json, warn
from teatro.cli.flags import Format, TaskFlags
from teatro.plain_text import paint, printable, wants_colour
from teatro.render import events as render
from teatro.sdk.result import Result
from teatro_core.messages import events as e
from teatro_lib.settings.schema import Settings

if TYPE_CHECKING:
    from teatro.render.live import LiveAnswer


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
        self._attempt = ""
        self._written = ""  # of the reply under way
        self._last_shown = ""

    def show(self, event: e.Event) -> None:
        if self._style.format == "jsonl":
            print_json(event)
        elif isinstance(event, e.AssistantContentDelta):
            if self._streams:
                if event.attempt != self._attempt:
                    self.pause(discard=True)
                self._attempt = event.attempt
                self._write(event.text)
        elif isinstance(event, e.AssistantComplete):
            self._show_reply(event)
        elif not self._style.quiet:
            self._show_progress(event)

    def pause(self, discard: bool = False) -> None:
        """End the streamed text, so that something else can be written."""
        if self._live:
            self._live.discard() if discard else self._live.finish()
        elif self._written and not self._written.endswith("\n"):
            print(flush=True)
        self._written = ""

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

    def _show_reply(self, reply: e.AssistantComplete) -> None:
        if self._style.verbose and reply.reasoning and not self._written:
            self._say(paint(printable(reply.reasoning).strip(), "dim", self._colour) + "\n")
        if self._streams:
            if not reply.text.startswith(self._written):
                self.pause(discard=True)
            self._write(reply.text[len(self._written) :])
            self.pause()
            self._last_shown = reply.text
        elif self._style.history and not reply.calls:
            self._print_answer(reply.text)
        elif reply.calls and reply.text.strip() and not self._style.quiet:
            self._say(printable(reply.text).strip() + "\n")

    def _show_progress(self, event: e.Event) -> None:
        if isinstance(event, e.UserMessage) and self._style.history:
            self._say(paint(f"> {printable(event.text)}", "bold", self._colour) + "\n")
        elif isinstance(event, e.AssistantMessage) and event.final and self._style.history:
            self._print_answer(event.text)
        elif isinstance(event, e.Journaled):
            width = os.get_terminal_size(2).columns if sys.stderr.isatty() else 0
            self._say(render.progress(event, self._colour, width or 160, self._style.verbose))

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
        self._written += text
        if not self._markdown:
            print(printable(text), end="", flush=True)
            return
        if self._live is None:
            from teatro.render.live import LiveAnswer

            self._live = LiveAnswer(sys.stdout, wants_colour(sys.stdout))
        self._live.feed(text)
