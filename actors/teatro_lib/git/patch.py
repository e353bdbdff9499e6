"""Reads a unified diff as lines or as files, and divides it into parts that fit a model's window."""

import codecs
import os
import re
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from teatro_core.runtime.errors import UsageError

HUNK = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+(\d{1,9})(?:,(\d{1,9}))? @@")
NAMING = ("--- ", "+++ ", "rename from ", "rename to ", "copy from ", "copy to ")


class Line(NamedTuple):
    """`old` and `new` are the line numbers at which it stands in the two files."""

    kind: Literal["header", "hunk", "same", "change", "other"]
    text: str
    old: int
    new: int


class FilePatch(NamedTuple):
    """`header` holds the lines before the first hunk, and `body` the rest. Each line keeps its ending."""

    header: list[str]
    body: list[str]

    @property
    def is_binary(self) -> bool:
        return not self.body and any(line.startswith(("Binary files ", "GIT binary patch")) for line in self.header)

    @property
    def is_submodule(self) -> bool:
        return bool(self.names) and any(re.fullmatch(r"(index|\w+ file mode) .*160000\n", line) for line in self.header)

    @property
    def names(self) -> list[str]:
        """Each path that the header may mean, with and without a prefix such as `b/`. The last is the likeliest."""
        found = [file_name(line[len(start) :]) for line in self.header for start in NAMING if line.startswith(start)]
        if not found and self.header[0].startswith("diff --git "):
            found = [name_in_heading(self.header[0])]
        names = [os.fsencode(name).decode(errors="replace") for name in found if name is not None]
        return [each for name in names for each in (name, name.partition("/")[2] or name)]

    def new_side(self) -> Iterator[tuple[int, bool, str]]:
        """Yields each line's number, whether it is added, and its text. A merge's patch has a column per parent."""
        number, columns = 0, 1
        for line in self.body:
            if hunk := re.match(r"@(@+) [-\d, ]+ \+(\d+)", line):
                columns, number = len(hunk[1]), int(hunk[2])
            elif line[0] in " +\n" and "-" not in line[:columns]:
                yield number, line[:columns] == "+" * columns, line[columns:-1]
                number += 1


def file_name(field: str) -> str | None:
    """Reads a header's name, without its time and git's quoting. None stands for a file that does not exist."""
    name = field.partition("\t")[0].strip()
    if re.fullmatch(r'"(?:[^\\"]|\\[0-3][0-7]{2}|\\[abfnrtv"\\])*"', name):
        name = os.fsdecode(codecs.decode(name[1:-1].encode(), "unicode_escape").encode("latin-1"))
    return None if name == "/dev/null" else name


def name_in_heading(line: str) -> str | None:
    """Reads the second name of a `diff --git` line. Names may hold spaces, so both are taken to be of one length."""
    names = line.removeprefix("diff --git ").rstrip("\n")
    return file_name(names[len(names) // 2 + 1 :])


def read_lines(lines: Iterable[str]) -> Iterator[Line]:
    """Counts off each hunk's lines, because a removed `-- comment` looks just like a file's header."""
    old = new = 1
    old_left = new_left = 0
    for text in lines:
        in_old, in_new = text.startswith((" ", "-", "\n")), text.startswith((" ", "+", "\n"))
        if hunk := HUNK.match(text):
            old, old_left, new, new_left = (int(number or 1) for number in hunk.groups())
            yield Line("hunk", text, old, new)
        elif (in_old or in_new) and old_left >= in_old and new_left >= in_new:
            yield Line("same" if in_old and in_new else "change", text, old, new)
            old_left, new_left = old_left - in_old, new_left - in_new
        elif text.startswith(("--- ", "+++ ", "diff ")):
            old_left = new_left = 0
            yield Line("header", text, old, new)
        else:
            yield Line("other", text, old, new)
        old, new = old + in_old, new + in_new


def parse(data: bytes) -> list[FilePatch]:
    """What comes before the first file, such as a commit message, is passed over."""
    text = data.decode("utf-8-sig", "replace")
    if re.search(r"(?m)^\x1b\[[\d;]*m(diff -|--- )", text):
        text = re.sub(r"\x1b\[[\d;]*m", "", text)
    lines = text.replace("\r\n", "\n").removesuffix("\n").split("\n")
    headed = [n for n, line in enumerate(lines) if line.startswith("diff -")]
    before = range(headed[0] if headed else len(lines))  # `diff -u` on two files writes no such heading
    starts = [n for n in before if [line[:3] for line in lines[n : n + 3]] == ["---", "+++", "@@ "]] + headed
    if text.strip() and (not starts or "\r" in lines[starts[0]]):
        raise UsageError(
            "The input is not a unified diff in UTF-8 with LF or CRLF line ends. Pipe in what `git diff` prints."
        )
    files = []
    for start, end in zip(starts, [*starts[1:], len(lines)], strict=False):
        own = [line + "\n" for line in lines[start:end]]
        first = next((n for n, line in enumerate(own) if line.startswith("@@")), len(own))
        files.append(FilePatch(own[:first], own[first:]))
    return files


def divide(files: list[FilePatch], limit: int) -> list[str]:
    """Parts of at most `limit` bytes that together hold every line, each under its file's header and line numbers."""
    parts: list[list[str]] = []
    room = 0
    for piece in (piece for file in files for piece in _pieces(file, limit)):
        if _size(piece) > room:
            parts.append([])
            room = limit
        parts[-1].append(piece)
        room -= _size(piece)
    return ["".join(part) for part in parts]


def _pieces(file: FilePatch, limit: int) -> Iterator[str]:
    header = "".join(file.header).partition("GIT binary patch")[0]
    lines, used = [header], _size(header)
    for first, block in _blocks(file.body):
        size = sum(map(_size, block))
        if used + size > limit and len(lines) > 1:
            yield "".join(lines)
            lines = [header, "" if first.kind == "hunk" else f"@@ -{first.old} +{first.new} @@ continued\n"]
            used = sum(map(_size, lines))
        lines += block
        used += size
        if used > limit:
            raise UsageError(
                f"{(file.names or ['A file'])[-1]} has a line that is too long to review ({size:,} bytes, with room "
                f"for {limit:,}). Pipe in a diff without it: git diff HEAD -- ':!PATH' | teatro review"
            )
    yield "".join(lines)


def _blocks(lines: list[str]) -> Iterator[tuple[Line, list[str]]]:
    """Yields single lines, but a private key whole: in halves, the redactor might not know it."""
    at, numbered = 0, list(read_lines(lines))
    while at < len(lines):
        end = at
        if "-----BEGIN " in lines[at] and "PRIVATE KEY" in lines[at] and not lines[at].startswith("@@"):
            for n in range(at, min(at + 400, len(lines))):
                if lines[n].startswith("@@") or "-----END " in lines[n]:
                    end = n - lines[n].startswith("@@")
                    break
        yield numbered[at], lines[at : end + 1]
        at = end + 1


def _size(text: str) -> int:
    return len(text.encode())
