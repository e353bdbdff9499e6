"""Shows a run of a file's lines, within a budget of bytes."""

from typing import BinaryIO, NamedTuple

from msgspec.structs import replace

from teatro_actors.executor.files.encoding import split_lines
from teatro_actors.executor.files.excerpts import cut, skip_lines
from teatro_actors.executor.tool import ToolError, text
from teatro_core.messages.tools import Text

MAX_LINES = 2000
MAX_LINE_LENGTH = 2000
NUMBER_COST = 6  # of a line's number, towards the limit on output


class Window(NamedTuple):
    """`runs` are the lines that are shown whole. If more follows, it starts at `next_line`, and `text` ends a line."""

    text: Text
    runs: list[range]
    next_line: int | None

    def with_note(self) -> Text:
        if self.next_line is None:
            return self.text
        return self.text + text(f"[More follows: continue with offset={self.next_line}.]")


def count_lines(content: bytes) -> int:
    return content.count(b"\n") + (content[-1:] not in (b"", b"\n"))


def window(file: BinaryIO, path: str, first: int, limit: int, budget: int) -> Window:
    """Shows up to `limit` lines from `first` on."""
    start = file.seek(skip_lines(file, 0, first - 1))
    lines = split_lines(file.read(budget + 1))[:limit]
    if not lines:
        if first > 1:
            raise ToolError(f"{path} has fewer than {first} lines.")
        return Window(text("[The file is empty.]"), [range(0)], None)
    longest = budget if limit == 1 else min(budget, MAX_LINE_LENGTH)
    size, count, long_lines = 0, 0, []
    for line in lines:
        if count and size + len(line) + count * NUMBER_COST > budget:
            break
        if len(line) > budget or (len(line) > longest and len(line.decode(errors="replace")) > longest):
            long_lines.append(first + count)
        size += len(line)
        count += 1
    parts = text(replace(cut(file, start, start + size, path, first), longest_line=longest))
    ended = lines[count - 1].endswith(b"\n")
    file.seek(start + size if ended else skip_lines(file, start + size, 1))
    next_line = first + count if file.read(1) else None
    if not ended and (long_lines or next_line):
        parts += text("\n")
    if long_lines:
        remedy = "Search it with grep" if limit == 1 else "Read one alone with limit=1 to see more"
        parts += text(f"[Cut to {longest} characters: line {', '.join(map(str, long_lines))}. {remedy}.]\n")
    stops = [*long_lines, first + count]
    runs = [range(after + 1, stop) for after, stop in zip([first - 1, *long_lines], stops, strict=True)]
    return Window(parts, runs, next_line)
