"""The lines that match a regular expression, found by ripgrep or, without it, by RE2."""

import heapq
import io
import os
import re
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import islice
from typing import Any, BinaryIO, NamedTuple

from teatro_actors.executor.files.encoding import split_lines
from teatro_actors.executor.files.excerpts import open_text
from teatro_actors.executor.files.patterns import compile_regex, with_unicode_classes
from teatro_actors.executor.files.scope import BINARY_PROBE, Scope
from teatro_actors.executor.files.store import MAX_FILE_SIZE
from teatro_actors.executor.tool import ToolError

MAX_LINE_LENGTH = 500

# A path cannot hold a NUL, nor can a line of text. Notices about binary files have none, and are skipped.
_RECORD = rb"(?:[^\0]*\(found \"\\0\" byte[^\n]*\n)?\./([^\0]+)\0(\d+)(?::(\d+):|-)([^\n]*)\n"
_COUNT = rb"\./([^\0]+)\0(\d+)\r?\n"


class Pattern(NamedTuple):
    """One that is `multiline` is left to RE2: to ripgrep a `\\n` in it would not match a CRLF."""

    source: str
    multiline: bool = False


class Hit(NamedTuple):
    """A matching line or its context. `column` counts bytes from 0, and `content` is None if it is too long."""

    path: str
    line: int
    column: int
    content: bytes | None
    is_match: bool


def _hit(path: str, line: int, column: int | None, content: bytes) -> Hit:
    """A line of context has no `column`."""
    content = content.rstrip(b"\r\n")
    is_long = len(content) > MAX_LINE_LENGTH or content.startswith(b"[Omitted long ")
    return Hit(path, line, column or 0, None if is_long else content, column is not None)


def as_word(name: str) -> str:
    """A pattern for `name` as a whole word, which ripgrep and RE2 both take."""
    edges = [r"\b" if re.fullmatch(r"\w", end, re.ASCII) else "" for end in (name[:1], name[-1:])]
    return re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", name).join(edges)


def matching_lines(scope: Scope, pattern: Pattern, context: int, most: int) -> Generator[Hit, None, None]:
    """The hits in the order of their paths and lines. No more than `most` will be taken."""
    found = (hit for _, hits in _beyond_ripgrep(scope, pattern, context) for hit in hits)
    if not scope.ripgrep or pattern.multiline:
        yield from found
        return
    # All threads find the files. One then goes through them in order, only until the result is full.
    paths = scope.disk_files() if scope.only else _files_by_ripgrep(scope, pattern)
    flags = ["--with-filename", "--line-number", "--column", "--no-context-separator", f"--context={context}"]
    flags += [f"--max-columns={2 * MAX_LINE_LENGTH}", f"--max-count={most}", "--threads=1"]
    with closing(scope.search_files(paths, *flags, *_search(pattern))) as output:
        records = _records(scope, _RECORD, output)
        hits = (_hit(path, int(match[2]), int(match[3]) - 1 if match[3] else None, match[4]) for path, match in records)
        yield from heapq.merge(found, hits, key=lambda hit: hit.path)


def matching_files(scope: Scope, pattern: Pattern) -> Generator[str, None, None]:
    found = (path for path, hits in _beyond_ripgrep(scope, pattern) if any(hits))
    yield from heapq.merge(found, _files_by_ripgrep(scope, pattern) if scope.ripgrep and not pattern.multiline else ())


def counted_lines(scope: Scope, pattern: Pattern) -> Generator[tuple[str, int], None, None]:
    """Each file that has matching lines, with their number."""
    found = ((path, count) for path, hits in _beyond_ripgrep(scope, pattern) if (count := sum(1 for _ in hits)))
    counts = {}
    if scope.ripgrep and not pattern.multiline:
        output = scope.search("--with-filename", "--count", *_search(pattern))
        counts = {path: int(match[2]) for path, match in _records(scope, _COUNT, output)}
    yield from heapq.merge(found, sorted(counts.items()))


def _files_by_ripgrep(scope: Scope, pattern: Pattern) -> Iterator[str]:
    names = scope.names_in(scope.search("--files-with-matches", *_search(pattern)))
    return filter(None, map(scope.admit, sorted(names)))


def _search(pattern: Pattern) -> list[str]:
    return ["--crlf", f"--regexp={pattern.source}"]


def _records(scope: Scope, form: bytes, output: Iterator[bytes]) -> Iterator[tuple[str, re.Match[bytes]]]:
    """What ripgrep prints of each file in the scope. The first group of `form` is the file's name."""
    record, rest = re.compile(form), b""
    for chunk in output:
        rest, at = rest + chunk, 0
        while match := record.match(rest, at):
            at = match.end()
            if admitted := scope.admit(os.fsdecode(match[1])):
                yield admitted, match
        rest = rest[at:]


def _beyond_ripgrep(scope: Scope, pattern: Pattern, context: int = 0) -> Iterator[tuple[str, Iterator[Hit]]]:
    """The text files for RE2, each with its hits: the staged ones or, where ripgrep does not search, all."""
    staged = scope.staged_files() if scope.ripgrep and not pattern.multiline else None
    if staged == []:
        return
    source = with_unicode_classes(pattern.source, pattern.multiline)
    regex = compile_regex((b"(?ms)" if pattern.multiline else b"(?m)") + source.encode())
    scan = _scan_whole if pattern.multiline else _scan
    with closing((path for path in staged) if staged else scope.files()) as paths:
        for path in paths:
            try:
                file, _ = open_text(scope.store, path)
            except (OSError, ToolError):
                scope.incomplete = True
                continue
            with file:
                if b"\0" not in file.read(BINARY_PROBE):
                    file.seek(0)
                    yield path, scan(scope, path, file, regex, context)


def _scan(scope: Scope, path: str, file: BinaryIO, regex: Any, context: int) -> Iterator[Hit]:
    earlier: deque[Hit] = deque(maxlen=context)
    number = context_left = 0
    while chunk := (file.read(1 << 20) + file.readline()).replace(b"\r\n", b"\n"):
        scope.programs.check()
        lines = split_lines(chunk)
        if not context_left and not regex.search(chunk):
            skipped = max(0, len(lines) - context)
            number, lines = number + skipped, lines[skipped:]
        for line in lines:
            number += 1
            if match := regex.search(line.removesuffix(b"\n")):
                yield from earlier
                earlier.clear()
                yield _hit(path, number, match.start(), line)
                context_left = context
            elif context_left:
                yield _hit(path, number, None, line)
                context_left -= 1
            elif context:
                earlier.append(_hit(path, number, None, line))


def _scan_whole(scope: Scope, path: str, file: BinaryIO, regex: Any, context: int) -> Iterator[Hit]:
    """Every line that a match touches is a hit."""
    scope.programs.check()
    if file.seek(0, os.SEEK_END) > MAX_FILE_SIZE:
        scope.incomplete = True
        return
    file.seek(0)
    content = file.read().replace(b"\r\n", b"\n")
    lines = enumerate(io.BytesIO(content))
    first = counted = given = 0
    for match in regex.finditer(content):
        scope.programs.check()
        start, end = match.span()
        first, counted = first + content.count(b"\n", counted, start), start
        after = first + content.count(b"\n", start, max(start, end - 1)) + context + 1
        for index, line in islice(lines, max(0, first - context - given), after - given):
            column = start - content.rfind(b"\n", 0, start) - 1 if index == first else 0
            yield _hit(path, index + 1, column if first <= index < after - context else None, line)
        given = after
