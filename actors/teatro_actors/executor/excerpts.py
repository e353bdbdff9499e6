"""Turns spans of a spool into the text of a result."""

import re

from teatro_actors.executor.spool import Kept, Spool, Spools
from teatro_actors.executor.tool import text
from teatro_core.messages.tools import MARGIN, Excerpt, Text

# Control sequences, strings such as window titles, and short escapes. `re` compiles it on first use.
ESCAPES = rb"\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])?"
NEAR = 200  # how far a cut moves to fall between lines
# A progress bar draws its line again and again. This matches all but the last drawing.
OLD_FRAMES = rb"(?m)^(?:[^\r\n]*+\r++(?=[^\n])){10,}+"
MAX_FRAMES_SIZE = 4 * 2**20  # A longer output is not searched for progress bars.
MAX_BARS = 100


def strip_escapes(data: bytes) -> bytes:
    return re.sub(ESCAPES, b"", data) if b"\x1b" in data else data


def showable(spool: Kept) -> list[tuple[int, int]]:
    """The spans that may be shown. Next to the gap the redactor would lack its margin, so those bytes are not."""
    start, end = spool.gap
    if start == end:
        return [(0, spool.size)]
    return [(low, high) for low, high in ((0, start - MARGIN), (end + MARGIN, spool.size)) if low < high]


def excerpt(spool: Kept, start: int, end: int) -> Excerpt:
    """A showable span with its margins. Escapes go first, so that colour inside a secret does not hide it."""
    low = max(0, start - MARGIN)
    raw = spool.read(low, end + MARGIN)
    return Excerpt(
        data=strip_escapes(raw), start=len(strip_escapes(raw[: start - low])), end=len(strip_escapes(raw[: end - low]))
    )


def cut_before(spool: Kept, offset: int, low: int) -> int:
    """A place at or before `offset`, and after `low`, that splits no character and, if one is near, no line."""
    start = max(low, offset - NEAR)
    near = spool.read(start, offset + 1)
    if (line_end := near.rfind(b"\n", 0, offset - start)) >= 0:
        return start + line_end + 1
    whole = start + len(near.rstrip(bytes(range(0x80, 0xC0)))) - 1
    return whole if low < whole and offset - whole < 4 else offset


def head_and_tail(spools: Spools, spool: Spool, limit: int, start: int = 0, end: int | None = None) -> Text:
    """A span whole if it fits in `limit` bytes, else its two ends around a note that says how to get the rest."""
    end = spool.size if end is None else end
    if start >= end:
        return ()
    spans = [(max(low, start), min(high, end)) for low, high in showable(spool) if low < end and start < high]
    if spans == [(start, end)] and end - start <= limit:
        return (excerpt(spool, start, end),)
    share = max(NEAR, (limit - 2 * NEAR) // 2 - NEAR)
    head_end, tail_start = start, end
    if spans and spans[0][0] == start:
        head_end = cut_before(spool, min(start + share, spans[0][1]), start)
    if spans and spans[-1][1] == end:
        low = max(head_end, spans[-1][0])
        tail_start = cut_before(spool, max(end - share, low), low)
    note = (
        f"\n[{tail_start - head_end} of {end - start} bytes cut here. The recall tool reads or searches them: "
        f"handle {spools.handle(spool)}, offset {head_end}.]\n"
    )
    head = [excerpt(spool, start, head_end)] if start < head_end else []
    tail = [excerpt(spool, tail_start, end)] if tail_start < end else []
    return text(*head, note, *tail)


def command_output(spools: Spools, spool: Spool, limit: int, start: int = 0, end: int | None = None) -> Text:
    """As `head_and_tail`, but a progress bar shows only its last frame, and a flood only a little of each end."""
    end = spool.size if end is None else end
    frames = _old_frames(spool, start, end)
    if 0 < len(frames) <= MAX_BARS and end - start - sum(high - low for low, high in frames) <= limit:
        parts: list[str | Excerpt] = [f"[Old progress frames are cut. The recall handle is {spools.handle(spool)}.]\n"]
        for low, high in [*frames, (end, end)]:
            if start < low:
                parts.append(excerpt(spool, start, low))
            start = high
        return text(*parts)
    return head_and_tail(spools, spool, limit if end - start <= 2 * limit else limit // 5, start, end)


def _old_frames(spool: Spool, start: int, end: int) -> list[tuple[int, int]]:
    if end - start > MAX_FRAMES_SIZE or showable(spool) != [(0, spool.size)]:
        return []
    data = spool.read(start, end)
    if b"\r" not in data:
        return []
    return [(start + match.start(), start + match.end()) for match in re.finditer(OLD_FRAMES, data)]


def shares(sizes: list[int], limit: int) -> list[int]:
    """Divide `limit` evenly, and pass on what the small ones leave."""
    shares = [0] * len(sizes)
    for done, index in enumerate(sorted(range(len(sizes)), key=sizes.__getitem__)):
        shares[index] = min(sizes[index], limit // (len(sizes) - done))
        limit -= shares[index]
    return shares
