"""Finds secrets in text that a program has laid out: with colours in it, or as a dump of its bytes."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from itertools import accumulate

from teatro_lib.secrets.finding import Finding
from teatro_lib.secrets.regex import fixed

Search = Callable[[bytes], list[Finding]]

_COLOUR = rb"(?:\x1b|\^\[)\[[0-9;:]*[mK]"  # `cat -v` writes the escape as `^[`
_NEARBY = 1024
_ROW = r"(?im)^[0-9a-f]{6,8}:? ([^\n]+)"
_HEX_COLUMNS = (
    rb"(?i) ?((?:[0-9a-f]{2}){1,16}(?: (?:[0-9a-f]{2}){1,16}| {2}[0-9a-f]{2}(?= [0-9a-f]{2} | {2}))*)(?:  |$)"
)


def coloured(data: bytes, search: Search) -> list[Finding]:
    """Returns what `search` finds once the colour codes are taken out."""
    found = []
    for start, end in _coloured_stretches(data):
        inside = _without_colours(data[start:end], search)
        found += [each._replace(start=start + each.start, end=start + each.end) for each in inside]
    return found


def _coloured_stretches(data: bytes) -> Iterator[tuple[int, int]]:
    """Yields the ranges around colour codes, which alone are searched a second time."""
    for opening in (b"\x1b[", b"^[["):
        first = data.find(opening) if opening[:1] in data else -1
        while first >= 0:
            last = first
            while (later := data.rfind(opening, last + 1, last + 2 * _NEARBY)) >= 0:
                last = later
            start = max(first - _NEARBY, data.rfind(b"\n", max(0, first - _NEARBY), first) + 1)
            end = data.find(b"\n", last, last + _NEARBY)
            yield start, last + _NEARBY if end < 0 else end
            first = data.find(opening, last + 1)


def _without_colours(data: bytes, search: Search) -> list[Finding]:
    parts = re.split(b"(" + _COLOUR + b")", data)
    plain_ends = list(accumulate(map(len, parts[::2])))
    skipped = [0, *accumulate(map(len, parts[1::2]))]

    def place(offset: int) -> int:
        return offset + skipped[bisect_right(plain_ends, offset)]

    plain = search(b"".join(parts[::2]))
    return [found._replace(start=place(found.start), end=place(found.end - 1) + 1) for found in plain]


def dumped(data: bytes, search: Search) -> list[Finding]:
    """Returns the rows of `xxd`, `hexdump` or `od` that hold a part of what `search` finds in the dumped bytes."""
    if not data.startswith(b"00000") and b"\n00000" not in data:
        return []
    rows = [(row.span(1), row[1]) for row in fixed(_ROW).finditer(data)]
    found = []
    for decoded in zip(*(_decodings(text) for _, text in rows), strict=True):
        ends = list(accumulate(map(len, decoded)))
        for each in search(b"".join(decoded)):
            held = rows[bisect_right(ends, each.start) : bisect_right(ends, each.end - 1) + 1]
            found += [Finding(start, end, each.secret, mask_everywhere=False) for (start, end), _ in held]
    return found


def _decodings(row: bytes) -> Iterator[bytes]:
    """Decodes a row in four ways: as hex, as little-endian hex words, as octal words and as `od -c` output."""
    columns = re.match(_HEX_COLUMNS, row)
    groups = [bytes.fromhex(group.decode()) for group in columns[1].split()] if columns else []
    yield b"".join(groups)
    yield b"".join(group[::-1] for group in groups)
    yield b"".join(int(word, 8).to_bytes(2, "little") for word in re.findall(rb"\b[01][0-7]{5}\b", row))
    cells = (row[at : at + 3].strip() or b" " for at in range(0, len(row), 4))
    yield b"".join(cell if len(cell) == 1 else b"\n" for cell in cells)
