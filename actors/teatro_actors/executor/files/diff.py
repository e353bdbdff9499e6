"""Line diffs, in time that grows about as the files do."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import AnyStr, NamedTuple

from teatro_actors.executor.files.encoding import is_binary, readable, size_of, split_lines
from teatro_actors.executor.files.excerpts import secret_hint
from teatro_actors.executor.tool import clip, text
from teatro_core.messages.tools import MARGIN, Excerpt, Text

CONTEXT = 3
MAX_LINE_LENGTH = 10_000
MAX_PAIRS = 250_000  # of lines that difflib may compare, which takes quadratic time or worse


class Block(NamedTuple):
    """`old[start:stop]` became `new[new_start:new_stop]`."""

    start: int
    stop: int
    new_start: int
    new_stop: int


def changed_blocks(old: Sequence[AnyStr], new: Sequence[AnyStr]) -> Iterator[Block]:
    """The differences, in order. Lines that occur once on each side split the work."""
    start, stop, new_start, new_stop = _trim(old, new, Block(0, len(old), 0, len(new)))
    anchors: list[tuple[int, int]] = [
        (start + i, new_start + j) for i, j in _anchors(old[start:stop], new[new_start:new_stop])
    ]
    for i, j in [*anchors, (stop, new_stop)]:
        if (i > start or j > new_start) and old[start:i] != new[new_start:j]:
            yield from _compare(old, new, _trim(old, new, Block(start, i, new_start, j)))
        start, new_start = i + 1, j + 1


def _trim(old: Sequence[AnyStr], new: Sequence[AnyStr], block: Block) -> Block:
    start, stop, new_start, new_stop = block
    while start < stop and new_start < new_stop and old[start] == new[new_start]:
        start, new_start = start + 1, new_start + 1
    while start < stop and new_start < new_stop and old[stop - 1] == new[new_stop - 1]:
        stop, new_stop = stop - 1, new_stop - 1
    return Block(start, stop, new_start, new_stop)


def _anchors(old: Sequence[AnyStr], new: Sequence[AnyStr]) -> list[tuple[int, int]]:
    """The longest rising run of the lines that occur once on each side."""
    old_counts, new_counts = Counter(old), Counter(new)
    places = {line: j for j, line in enumerate(new) if new_counts[line] == 1}
    shared = [(i, places[line]) for i, line in enumerate(old) if line in places and old_counts[line] == 1]
    if shared == sorted(shared, key=itemgetter(1)):  # No line has moved.
        return shared
    tails: list[int] = []
    ranked = []
    for i, j in shared:
        rank = bisect_left(tails, j)
        tails[rank : rank + 1] = [j]
        ranked.append((rank, i, j))
    run: list[tuple[int, int]] = []
    for rank, i, j in reversed(ranked):
        if rank == len(tails) - len(run) - 1:
            run.append((i, j))
    return run[::-1]


def _compare(old: Sequence[AnyStr], new: Sequence[AnyStr], block: Block) -> Iterator[Block]:
    start, stop, new_start, new_stop = block
    removed, added = stop - start, new_stop - new_start
    if 2 < removed * added <= MAX_PAIRS:
        from difflib import SequenceMatcher

        for tag, a, b, c, d in SequenceMatcher(None, old[start:stop], new[new_start:new_stop]).get_opcodes():
            if tag != "equal":
                yield Block(start + a, start + b, new_start + c, new_start + d)
    elif removed == added:
        pairs = zip(range(start, stop), range(new_start, new_stop), strict=True)
        yield from (Block(i, i + 1, j, j + 1) for i, j in pairs if old[i] != new[j])
    else:
        yield block


def unified(
    name: str, path: str, before: bytes | None, after: bytes | None, budget: int, cuts: Sequence[int] = ()
) -> Text:
    """One file's unified diff, after the hints that let the redactor know a secret's lines behind their prefixes.

    Only old content names its source: a secret that a change would put into a file does not come from that file.
    """
    header = f"--- {'/dev/null' if before is None else name}\n+++ {'/dev/null' if after is None else name}\n"
    old_data, new_data = readable(before or b""), readable(after or b"")
    if is_binary(old_data) or is_binary(new_data):
        return text(header + "Binary content is not shown.\n")
    old, new = split_lines(old_data), split_lines(new_data)
    parts: list[Excerpt] = []
    body = bytearray(header.encode(errors="replace"))
    last, offset, new_offset = Block(0, 0, 0, 0), 0, 0
    old_span, new_span = _Spans(), _Spans()
    hidden = 0
    for hunk, lines in _hunks(old, new):
        offset += size_of(old[last.start : hunk.start])
        new_offset += size_of(new[last.new_start : hunk.new_start])
        last, at, new_at = hunk, offset, new_offset
        if budget > 0:
            body += b"@@ -%s +%s @@\n" % (_range(hunk.start, hunk.stop), _range(hunk.new_start, hunk.new_stop))
        for sign, line in lines:
            if budget <= 0:
                hidden += sign != b" "
                continue
            shown = min(len(line), MAX_LINE_LENGTH)
            budget -= shown
            data, start = (new_data, new_at) if sign == b"+" else (old_data, at)
            if sign != b"+":
                old_span.add(at, at + shown)
                at += len(line)
            if sign != b"-":
                new_span.add(new_at, new_at + shown)
                new_at += len(line)
            if shown < len(line):
                parts += Excerpt(data=bytes(body + sign)), clip(line, 0, shown)
                body = bytearray(b" [%d more bytes are not shown]\n" % (len(line) - shown))
            elif _ends_key(data, start, line):
                parts += Excerpt(data=bytes(body + sign)), clip(data, start, start + len(line.rstrip(b"\n")))
                body = bytearray(b"\n")
            else:
                body += sign + line + (b"" if line.endswith(b"\n") else b"\n\\ No newline at end of file\n")
    if hidden:
        body += b"[%d more changed lines are not shown]\n" % hidden
    hints = [secret_hint(old_data, *span, path, cuts) for span in old_span] + [
        secret_hint(new_data, *span) for span in new_span
    ]
    return (*hints, *parts, Excerpt(data=bytes(body)))


def _ends_key(data: bytes, start: int, line: bytes) -> bool:
    """Whether this is a key's last line, which can be too short for the redactor to know out of its place."""
    following = data[start + len(line) : start + len(line) + 100].partition(b"\n")[0]
    return b"-----END" in following and b"PRIVATE KEY" in following


class _Spans(list[tuple[int, int]]):
    """Rising spans of bytes, merged where their margins would overlap."""

    def add(self, start: int, end: int) -> None:
        if self and start - self[-1][1] < 2 * MARGIN:
            start = self.pop()[0]
        self.append((start, end))


def _range(start: int, stop: int) -> bytes:
    return b"%d,%d" % (start + (stop > start), stop - start)


def hunk_blocks(old: list[bytes], new: list[bytes]) -> list[list[Block]]:
    """Groups the differences whose context would touch."""
    groups: list[list[Block]] = []
    for block in changed_blocks(old, new):
        if not groups or block.start - groups[-1][-1].stop > 2 * CONTEXT:
            groups.append([])
        groups[-1].append(block)
    return groups


def _hunks(old: list[bytes], new: list[bytes]) -> Iterator[tuple[Block, list[tuple[bytes, bytes]]]]:
    for group in hunk_blocks(old, new):
        first, last = group[0], group[-1]
        lead, trail = min(CONTEXT, first.start), min(CONTEXT, len(old) - last.stop)
        lines, at = [], first.start - lead
        for block in group:
            lines += [(b" ", line) for line in old[at : block.start]]
            lines += [(b"-", line) for line in old[block.start : block.stop]]
            lines += [(b"+", line) for line in new[block.new_start : block.new_stop]]
            at = block.stop
        lines += [(b" ", line) for line in old[at : at + trail]]
        yield Block(first.start - lead, at + trail, first.new_start - lead, last.new_stop + trail), lines
