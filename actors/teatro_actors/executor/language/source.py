"""A source file as a server sees it: text, in which positions count lines and UTF-16 units."""

import re
from bisect import bisect_right
from functools import cached_property

from teatro_actors.executor.files.encoding import decode, encode, readable
from teatro_actors.executor.files.paths import is_left_out, shown
from teatro_actors.executor.files.view import store_of
from teatro_actors.executor.language.protocol import Position, Range, TextEdit
from teatro_actors.executor.tool import ToolError, clip
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.tools import Excerpt
from teatro_core.util.project import is_within

MAX_SOURCE_SIZE = 2_000_000
MAX_LINE_LENGTH = 200


class Source:
    """`data` is None for a file that does not exist."""

    def __init__(self, path: str, data: bytes | None) -> None:
        self.path, self.data = path, data
        self.text = decode(path, data or b"")

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *(ending.end() for ending in re.finditer(r"\r\n?|\n", self.text))]

    @cached_property
    def _content(self) -> bytes:
        return readable(self.data or b"")

    @cached_property
    def _byte_starts(self) -> list[int]:
        return [0, *(ending.end() for ending in re.finditer(rb"\r\n?|\n", self._content)), len(self._content)]

    def line(self, number: int) -> str:
        """Returns a line without its ending. Lines count from 0."""
        starts = self._starts[number : number + 2]
        return self.text[starts[0] : starts[1] if starts[1:] else None].rstrip("\r\n") if starts else ""

    def offset(self, position: Position) -> int:
        if position.line >= len(self._starts):
            return len(self.text)
        # tsserver can name a file's end as the place after the line break, on the last line that has one.
        is_last = self._starts[position.line + 1 : position.line + 2] == [len(self.text)]
        line = self.text[self._starts[position.line] :] if is_last else self.line(position.line)
        units = line.encode("utf-16-le", "surrogatepass")[: 2 * position.character]
        return self._starts[position.line] + len(units.decode("utf-16-le", "surrogatepass"))

    def position(self, offset: int) -> Position:
        line = bisect_right(self._starts, offset) - 1
        return Position(line, len(self.text[self._starts[line] : offset].encode("utf-16-le", "surrogatepass")) // 2)

    def span(self, place: Range) -> str:
        return self.text[self.offset(place.start) : self.offset(place.end)]

    def edited(self, edits: list[TextEdit]) -> "Source":
        """Applies edits in the file's own encoding and line endings. Insertions at one place keep their order."""
        ending = "\r\n" if "\r\n" in self.text else "\n"
        parts, done = [], 0
        for edit in sorted(dict.fromkeys(edits), key=lambda edit: edit.range):
            start = self.offset(edit.range.start)
            if start < done:
                raise ToolError("The language server proposed edits that overlap, so nothing was changed.")
            parts += [self.text[done:start], re.sub(r"\r?\n", ending, edit.new_text)]
            done = self.offset(edit.range.end)
        return Source(self.path, encode(self.path, "".join([*parts, self.text[done:]]), self.data or b""))

    def quote(self, line: int) -> Excerpt:
        """A numbered line, without its ending."""
        line = min(line, len(self._byte_starts) - 2)
        start, end = self._byte_starts[line : line + 2]
        end = start + len(self._content[start:end].rstrip(b"\r\n"))
        return clip(self._content, start, end, self.path, line + 1, MAX_LINE_LENGTH)

    def secret_hint(self) -> Excerpt:
        """Teaches the redactor the file's secrets, before words that a server took from it."""
        return Excerpt(data=self._content, start=0, end=0, source=self.path)


def is_visible(path: str, workspace: Workspace) -> bool:
    options = workspace.options
    if not path or not is_within(path, options.project) or is_left_out(path, workspace):
        return False
    return not any(is_within(path, hidden) for hidden in options.sandbox.hidden)


def load(path: str, workspace: Workspace) -> Source:
    if not is_visible(path, workspace):
        raise ToolError("Language servers are asked only about files that are in the project and not hidden.")
    data = store_of(workspace).read(path)
    if len(data or b"") > MAX_SOURCE_SIZE:
        raise ToolError(f"{shown(path, workspace)} is over {MAX_SOURCE_SIZE // 10**6} MB, too large to analyse.")
    return Source(path, data)


def load_all(paths: list[str], workspace: Workspace) -> list[Source]:
    """Loads the files that can be analysed, and skips the others."""
    sources = []
    for path in paths:
        try:
            sources.append(load(path, workspace))
        except (ToolError, OSError):
            continue
    return [source for source in sources if source.data is not None]


def word(name: str) -> str:
    """A pattern for `name` as a whole identifier."""
    return rf"(?<![\w$]){re.escape(name)}(?![\w$])"
