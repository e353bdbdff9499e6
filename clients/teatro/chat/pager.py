"""Tool calls in full, on the whole screen."""

from collections.abc import Sequence

from teatro.chat.widgets import clipped, flat, hint_row
from teatro.palette import BOLD, CYAN, DIM
from teatro.plain_text import printable
from teatro.render.diff import diff_lines
from teatro.render.numbered_diff import numbered_rows
from teatro.render.rows import Row, fold
from teatro.render.tints import current_tints
from teatro_core.messages.events import ToolResult


class Pager:
    def __init__(self, calls: Sequence[tuple[str, ToolResult]]) -> None:
        self._calls = list(calls)
        self._index, self._top, self._page = len(calls) - 1, 0, 1
        self._body: list[Row] = []
        self._body_of = (-1, 0)

    def press(self, key: str) -> bool:
        """Returns whether the pager stays open."""
        if step := {"left": -1, "right": 1}.get(key):
            self._index, self._top = max(0, min(self._index + step, len(self._calls) - 1)), 0
        page, whole = self._page, len(self._body)
        moves = {"up": -1, "down": 1, "pageup": -page, "pagedown": page, " ": page, "home": -whole, "end": whole}
        self._top += moves.get(key, 0)
        return key not in ("escape", "q", "c-o", "c-c", "c-d", "enter")

    def rows(self, width: int, height: int) -> list[Row]:
        summary, result = self._calls[self._index]
        if self._body_of != (self._index, width):
            lines = [*((line, CYAN) for line in printable(summary).split("\n")), ("", "")]
            if not result.diff:
                lines += [(line, "") for line in printable(result.content).split("\n")]
            self._body = [row for text, style in lines for row in fold([(text.expandtabs(4), style)], width)]
            self._body += numbered_rows(diff_lines(result.diff), width, current_tints(), summary)
            self._body_of = (self._index, width)
        self._page = max(1, height - 2)
        self._top = max(0, min(self._top, len(self._body) - self._page))
        body = self._body[self._top : self._top + self._page]
        title = [(flat(result.tool_name, width), BOLD), (f" · call {self._index + 1} of {len(self._calls)}", DIM)]
        hint = f"Esc closes · ←→ other calls · ↑↓ scroll · row {self._top + len(body):,} of {len(self._body):,}"
        return [clipped(title, width), *body, *[[]] * (self._page - len(body)), hint_row(hint, width)]
