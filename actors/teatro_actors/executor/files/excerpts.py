"""Cuts excerpts out of files of any size, with the margins that the redactor needs."""

import io
from bisect import bisect
from collections.abc import Sequence
from typing import BinaryIO

from teatro_actors.executor.files.encoding import readable
from teatro_actors.executor.files.store import Store, whole
from teatro_core.messages.tools import MARGIN, Excerpt


def open_text(store: Store, path: str) -> tuple[BinaryIO, bytes | None]:
    """A file's readable content as a stream, and its raw bytes unless it is too large to hold."""
    file = store.open(path)
    data = whole(file)
    if data is None:
        return file, None
    file.close()
    return io.BytesIO(readable(data)), data


def skip_lines(file: BinaryIO, start: int, count: int) -> int:
    """The offset `count` lines after offset `start`, or that of the file's end."""
    file.seek(start)
    while count and (chunk := file.read(1 << 16)):
        feeds = chunk.count(b"\n")
        if feeds >= count:
            return start + len(chunk) - len(chunk.split(b"\n", count)[-1])
        count -= feeds
        start += len(chunk)
    return start


def cut(file: BinaryIO, start: int, end: int, source: str, first_line: int | None = None) -> Excerpt:
    """Does for a stream what `clip` does for bytes."""
    before = file.seek(max(0, start - MARGIN))
    return Excerpt(
        data=file.read(end + MARGIN - before),
        start=start - before,
        end=end - before,
        first_line=first_line,
        source=source,
    )


def secret_hint(data: bytes, start: int, end: int, source: str = "", cuts: Sequence[int] = ()) -> Excerpt:
    """Shows nothing, but teaches the redactor the secrets in and around a span whose lines are about to be quoted."""
    low, high = max(0, start - MARGIN), end + MARGIN
    inside = tuple(at - low for at in cuts[bisect(cuts, low) : bisect(cuts, high)])
    return Excerpt(data=data[low:high], start=0, end=0, source=source, cuts=inside)
