"""Reads a unified diff as files, and divides it into parts that fit a model's window."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from teatro_core.runtime.errors import UsageError

HUNK = r"@@ -(\d+)(?:,\d+)? \+(\d+)(?:,\d+)? @@"
NAMING = ("--- ", "+++ ", "rename from ", "rename to ", "copy from ", "copy to ")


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
        found = [line[len(start) :] for line in self.header for start in NAMING if line.startswith(start)]
        if not found and self.header[0].startswith("diff --git "):
            pair = self.header[0].removeprefix("diff --git ").rstrip("\n")
            found = [pair[len(pair) // 2 + 1 :]]
        names = [_unquoted(text.partition("\t")[0].rstrip()) for text in found]
        return [each for name in names if name != "/dev/null" for each in (name, name.partition("/")[2] or name)]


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
    lines, used, old, new = [header], _size(header), 1, 1
    for block in _blocks(file.body):
        size, hunk = sum(map(_size, block)), re.match(HUNK, block[0])
        if used + size > limit and len(lines) > 1:
            yield "".join(lines)
            lines = [header, "" if hunk else f"@@ -{old} +{new} @@ continued\n"]
            used = sum(map(_size, lines))
        lines += block
        used += size
        if used > limit:
            raise UsageError(
                f"{(file.names or ['A file'])[-1]} has a line that is too long to review ({size:,} bytes, with room "
                f"for {limit:,}). Pipe in a diff without it: git diff HEAD -- ':!PATH' | teatro review"
            )
        if hunk:
            old, new = int(hunk[1]), int(hunk[2])
        else:
            old += sum(line[0] in " -\n" for line in block)
            new += sum(line[0] in " +\n" for line in block)
    yield "".join(lines)


def _blocks(lines: list[str]) -> Iterator[list[str]]:
    """Single lines, but a private key whole: in halves, the redactor might not know it."""
    at = 0
    while at < len(lines):
        end = at
        if "-----BEGIN " in lines[at] and "PRIVATE KEY" in lines[at] and not lines[at].startswith("@@"):
            for n in range(at, min(at + 400, len(lines))):
                if lines[n].startswith("@@") or "-----END " in lines[n]:
                    end = n - lines[n].startswith("@@")
                    break
        yield lines[at : end + 1]
        at = end + 1


def _size(text: str) -> int:
    return len(text.encode())


def _unquoted(name: str) -> str:
    if len(name) < 2 or name[0] != '"' or name[-1] != '"':
        return name
    escapes = {b"t": b"\t", b"n": b"\n", b"r": b"\r"}
    raw = re.sub(
        rb"\\(?:([0-3][0-7]{2})|(.))",
        lambda found: bytes([int(found[1], 8)]) if found[1] else escapes.get(found[2], found[2]),
        name[1:-1].encode(),
    )
    return raw.decode(errors="replace")
