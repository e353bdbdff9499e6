"""What Ctrl+O shows: the output of commands as it comes, and to the left of those, the finished calls."""

from collections.abc import Sequence

from teatro.chat.pager import Pager
from teatro.chat.widgets import clipped, flat, hint_row
from teatro.conversation.running_work import RunningWork
from teatro.palette import BOLD, DIM
from teatro.render.output_log import OutputLog
from teatro.render.rows import Row, fold
from teatro_core.messages.events import ToolResult


class Follower:
    """Pages count from 0 for jobs and running commands, and back from -1 for finished calls."""

    def __init__(self, calls: Sequence[tuple[str, ToolResult]], work: RunningWork) -> None:
        self._logs = [*work.job_outputs.values(), *work.commands.values()]
        self._finished, self._call_count = Pager(calls), len(calls)
        self._index = -1 if calls and not work.commands else len(self._logs) - 1
        self._end: int | None = None  # The lines before this one show. With None, the view follows.
        self._page = 1

    @property
    def is_empty(self) -> bool:
        return not (self._logs or self._call_count)

    def press(self, key: str) -> bool:
        """Returns whether it stays open."""
        before = self._index
        if step := {"left": -1, "right": 1}.get(key):
            self._index, self._end = max(-self._call_count, min(before + step, len(self._logs) - 1)), None
        if before < 0 and self._index < 0:
            return self._finished.press(key)
        if self._index >= 0:
            self._scroll(key, self._logs[self._index])
        return key not in ("escape", "q", "c-o", "c-c", "c-d", "enter")

    def rows(self, width: int, height: int) -> list[Row]:
        if self._index < 0:
            return self._finished.rows(width, height)
        log, self._page = self._logs[self._index], max(1, height - 2)
        end = log.count if self._end is None else max(self._end, min(log.first + self._page, log.count))
        body = [row for line in log.lines(end - self._page, end) for row in fold([(line, "")], width)]
        # Long lines take several rows, and the first line must still be reachable.
        is_at_start = self._end is not None and end <= log.first + self._page
        body = body[: self._page] if is_at_start else body[-self._page :]
        state = "ended" if not log.is_running else "following" if self._end is None else "End follows"
        title = [(flat(log.title, width - len(state) - 3), BOLD), (f" · {state}", DIM)]
        hint = f"Esc closes · ←→ other calls · ↑↓ scroll · line {end:,} of {log.count:,}"
        return [clipped(title, width), *body, *[[]] * (self._page - len(body)), hint_row(hint, width)]

    def _scroll(self, key: str, log: OutputLog) -> None:
        page, whole = self._page, log.count
        moves = {"up": -1, "down": 1, "pageup": -page, "pagedown": page, " ": page, "home": -whole, "end": whole}
        if key in moves:
            end = max((whole if self._end is None else self._end) + moves[key], min(log.first + page, whole))
            self._end = None if end >= whole and moves[key] > 0 else end
