"""Turns page text into excerpts. Nothing is cut before the redactor has seen what lies around the cut."""

from collections import Counter

from teatro_actors.browser.tab import World
from teatro_core.messages.tools import MARGIN, Text
from teatro_lib.toolkit.text import clip, text

MAX_READ_LENGTH = 30_000
MAX_TEXT_LENGTH = 4_000_000  # the page's scripts cut there
OUTLINE_WIDTH = 120
MAX_CHANGES = 12
MAX_CHANGE_LENGTH = 6000


def heading(world: World) -> Text:
    return (clip(line := f"{world.url}\n{world.title}\n---\n".encode(), 0, len(line), longest_line=300),)


def portion(data: bytes, offset: int = 0, width: int | None = None) -> Text:
    size = len(data) - MARGIN if len(data) >= MAX_TEXT_LENGTH else len(data)
    start, end = min(offset, size), min(offset + MAX_READ_LENGTH, size)
    if end < size:
        end = data.rfind(b"\n", max(start, end - 500), end) + 1 or end
        while data[end] & 0xC0 == 0x80:
            end -= 1
        note = f"\n[{size - end} more bytes: read on with offset {end}.]"
    else:
        note = "\n[The page is too long to read further. Give a selector.]" if size < len(data) else ""
    return text(clip(data, start, end, longest_line=width), note) if start < end else text("[No text here.]")


def changes(before: bytes, after: bytes) -> Text:
    """Shows an outline's new lines, all of it if much has changed, or nothing if nothing has."""
    if before == after:
        return ()
    gone, position = Counter(before.split(b"\n")), 0
    spans: list[tuple[int, int]] = []
    for line in after.split(b"\n"):
        end = position + len(line)
        if gone[line]:
            gone[line] -= 1
        else:
            spans.append((spans.pop()[0] if spans and spans[-1][1] == position - 1 else position, end))
        position = end + 1
    removed = gone.total()
    is_large = len(spans) > MAX_CHANGES or sum(end - start for start, end in spans) > MAX_CHANGE_LENGTH
    if is_large or len(after) >= MAX_TEXT_LENGTH or not (spans or removed):
        return text("The page now:\n", *portion(after, width=OUTLINE_WIDTH))
    new = [part for span in spans for part in (clip(after, *span, longest_line=OUTLINE_WIDTH), "\n")]
    fewer = removed - sum(after.count(b"\n", *span) + 1 for span in spans)
    return text("Changed:\n" if spans else "", *new, f"The outline is {fewer} line(s) shorter.\n" if fewer > 0 else "")
