"""Finds private keys in PEM armour, also when only one end shows or each line has a prefix."""

import re

from teatro_core.messages.tools import MARGIN
from teatro_lib.secrets.finding import Finding
from teatro_lib.secrets.randomness import is_wordy

MARKER = "-----(?:BEGIN|END) [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"

MIN_FULL_LINE_LENGTH = 40
MAX_HEADER_LINES = 5

_LINE = rb"(?:[^\r\n\\]|\\{1,4}[^\\rn])+"  # ends at a line break, real or escaped
_RUN = rb"(?:[A-Za-z0-9+/]|\\{1,4}/)+={0,2}"
_BLANK = rb"(?:\s|\\{1,4}[rn])*"

Span = tuple[int, int]


def find(data: bytes, start: int) -> tuple[list[Finding], int]:
    """Finds the key whose first or last line is at `start`. If other text is mixed in, it is found line by line."""
    markers = re.compile(MARKER.encode())
    marker = markers.match(data, start)
    assert marker
    if marker[0].startswith(b"-----END"):
        earlier = data.rfind(b"-----", max(0, start - MARGIN), start)
        return _each(data, _tail(data, max(0, earlier, start - MARGIN), start)), marker.end()
    closing = markers.search(data, marker.end(), marker.end() + MARGIN)
    body = _head(data, marker.end(), closing.start() if closing else marker.end() + MARGIN)
    if body and closing and closing[0].startswith(b"-----END"):
        gaps = zip([marker.end()] + [end for _, end in body], [at for at, _ in body] + [closing.start()], strict=True)
        if all(re.fullmatch(_BLANK, data[left:right]) for left, right in gaps):
            return [Finding(start, closing.end(), data[start : closing.end()])], closing.end()
    return _each(data, body), marker.end()


def body_lines(key: bytes) -> list[bytes]:
    """Returns the base64 lines of a whole key, however they are separated."""
    return [run for run in re.findall(_RUN, re.sub(rb"\\{1,4}[rn]", b"\n", key)) if len(run) >= 16]


def _each(data: bytes, spans: list[Span]) -> list[Finding]:
    return [Finding(start, end, data[start:end], end - start >= 16) for start, end in spans]


def _lines(data: bytes, start: int, end: int) -> list[Span]:
    """Returns the lines that hold more than the quotes and operators that join string literals."""
    lines = re.compile(rb"(?:\\{1,4}[rn])*(" + _LINE + b")?").finditer(data, start, end)
    return [line.span(1) for line in lines if line[1] and re.search(rb"[A-Za-z0-9=]", line[1])]


def _runs(data: bytes, line: Span) -> list[Span]:
    """Returns the runs of base64 in a line. There are several where spaces stand in for line breaks."""
    runs = [run.span() for run in re.compile(_RUN).finditer(data, *line)]
    # Lines of base64 have an even length, so an odd one that starts with a plus is an added line of a diff.
    runs = [(at + (data[at] == ord("+") and (end - at) % 2), end) for at, end in runs]
    # What is followed by one of these is a part of the path or the line number that grep puts first.
    runs = [(at, end) for at, end in runs if at < end and (end >= runs[-1][1] or data[end] not in b".:_-")]
    if full := [run for run in runs if _is_full(data, run)]:
        return full + [run for run in runs if run[0] == full[-1][1] + 1 and _is_last(data, run)]
    return [max(reversed(runs), key=lambda run: (_is_last(data, run), run[1] - run[0]))] if runs else []


def _is_full(data: bytes, run: Span) -> bool:
    text = data[run[0] : run[1]]
    return len(text) >= MIN_FULL_LINE_LENGTH and not text.islower()


def _is_last(data: bytes, run: Span) -> bool:
    return (run[1] - run[0]) % 4 == 0 or run[1] - run[0] >= 16


def _head(data: bytes, start: int, end: int) -> list[Span]:
    body: list[Span] = []
    after_full = False
    for number, line in enumerate(_lines(data, start, end)):
        runs = _runs(data, line)
        full = bool(runs) and _is_full(data, runs[0])
        if full or (after_full and runs and (_is_last(data, runs[0]) or line[1] == len(data))):
            body += runs
        elif body or number > MAX_HEADER_LINES:
            break
        after_full = full
    return body


def _tail(data: bytes, start: int, end: int) -> list[Span]:
    lines = _lines(data, start, end)
    if lines and lines[-1][1] == end and not any(_is_full(data, run) for run in _runs(data, lines[-1])):
        lines.pop()  # the prefix of the closing line
    body: list[Span] = []
    for line in reversed(lines):
        runs = _runs(data, line)
        if runs and data[runs[0][0] - 1 : runs[0][0]] == b"=" and runs[0][1] - runs[0][0] == 4:
            continue  # OpenPGP's checksum
        if not runs or not (_is_full(data, runs[0]) or (not body and _is_last(data, runs[0]))):
            if body and runs and runs[0] == (0, line[1]) and not is_wordy(data[: line[1]]):
                body += runs  # the text starts in the middle of a line
            break
        body += runs
    if len(body) == 1 and not _is_full(data, body[0]):
        text = data[body[0][0] : body[0][1]]
        return body if text.endswith(b"=") or (len(text) >= 16 and not text.islower()) else []
    return body
