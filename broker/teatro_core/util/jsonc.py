"""JSON with comments and trailing commas: reading it, and changing one value while the rest of the text stays."""

import re
from typing import Any

import msgspec
import pyjson5

from teatro_core.runtime.errors import UsageError
from teatro_core.util.files import MAX_DEPTH

MAX_SPLICES = 32  # each one scans the text again
MAX_NUMBER_LENGTH = 400  # Python cannot print one of thousands of digits, not even in an error
_TOKEN = re.compile(
    r"""//[^\r\n\u2028\u2029]*|/\*.*?(?:\*/|\Z)|"(?:[^"\\]|\\.)*+"?|'(?:[^'\\]|\\.)*+'?|[^\s\ufeff{}\[\]:,/]+|[^\s\ufeff]""",
    re.DOTALL,
)
_COMMENT = ("//", "/*")


class _Node:
    """A value's place in the text. `first` is where its name starts, if it has one; `comma` is the one after it."""

    def __init__(self, first: int, start: int, end: int) -> None:
        self.first = first
        self.start = start
        self.end = end
        self.comma: int | None = None
        self.children: dict[str | int, _Node] = {}


def parse(text: str, source: str) -> dict[str, Any]:
    """The object in a file. A file with nothing but comments is an empty one."""
    if all(token[0].startswith(_COMMENT) for token in _TOKEN.finditer(text)):
        text += "\n{}"
    try:
        document = pyjson5.decode(text, maxdepth=MAX_DEPTH)
    except pyjson5.Json5NestingTooDeep:
        raise UsageError(f"{source} is nested more than {MAX_DEPTH} levels deep.") from None
    except pyjson5.Json5Exception as error:
        near = re.search(r"near (\d+)", str(error.message))
        line = _line(text, max(int(near[1]) - 1, 0) if near else len(text))
        raise UsageError(
            f"{source}, line {line}: this is not valid JSON. Look for a missing comma, quote or bracket."
        ) from None
    if not isinstance(document, dict):
        raise UsageError(f"{source} must hold one object, such as {{}}.")
    _outline(text, source)
    return document


def _line(text: str, offset: int) -> int:
    return len((text[:offset] + ".").splitlines())


def _outline(text: str, source: str = "") -> _Node:
    """Where each value of a valid document is. A repeated key is refused, since one of the two would be lost."""
    top = _Node(0, 0, 0)
    open_nodes, last = [top], top
    name: re.Match[str] | None = None
    for token in _TOKEN.finditer(text):
        word, parent = token[0], open_nodes[-1]
        in_object = parent is not top and text[parent.start] == "{"
        if word.startswith(_COMMENT) or word == ":":
            continue
        if word == ",":
            last.comma = token.start()
        elif word in ("}", "]"):
            last = open_nodes.pop()
            last.end = token.end()
        elif in_object and name is None:
            name = token
        else:
            if len(word) > MAX_NUMBER_LENGTH and word[0] not in "\"'":
                raise UsageError(
                    f"{source}, line {_line(text, token.start())}: this number is too long. Put it in quotes."
                )
            key = next(iter(pyjson5.decode(f"{{{name[0]}:0}}"))) if name else len(parent.children)
            if key in parent.children:
                raise UsageError(f"{source}, line {_line(text, token.start())}: {key!r} is set twice. Keep one.")
            last = parent.children[key] = _Node((name or token).start(), token.start(), token.end())
            name = None
            if word in ("{", "["):
                open_nodes.append(last)
    return top.children[0]


def rewrite(text: str, wanted: dict[str, Any]) -> str:
    """Valid text, changed as little as possible to hold `wanted`. Every comment stays."""
    newline = "\r\n" if "\r\n" in text else "\n"
    if all(token[0].startswith(_COMMENT) for token in _TOKEN.finditer(text)):
        text += f"{newline if text.strip() and not text.endswith(newline) else ''}{{}}{newline}"
    editor = _Editor(text, newline)
    editor.change((), parse(text, ""), wanted)
    return editor.text


def _same(old: object, new: object) -> bool:
    """Unlike `==`, tells true from 1."""
    return repr(old) == repr(new)


def _list_steps(old: list[Any], new: list[Any]) -> tuple[list[int], list[Any]] | None:
    """The indexes to remove and the items to append, unless they are so many that the list is better written anew."""
    removed: list[int] = []
    for index, item in enumerate(old):
        kept = index - len(removed)
        if kept >= len(new) or not _same(item, new[kept]):
            removed.append(index)
    added = new[len(old) - len(removed) :]
    return (removed, added) if len(removed) + len(added) <= MAX_SPLICES else None


class _Editor:
    def __init__(self, text: str, newline: str) -> None:
        self.text = text
        self.newline = newline

    def change(self, path: tuple[str | int, ...], old: Any, new: Any) -> None:
        if _same(old, new):
            return
        if isinstance(old, dict) and isinstance(new, dict) and len(old.keys() ^ new.keys()) <= MAX_SPLICES:
            for name, value in new.items():
                if name in old:
                    self.change((*path, name), old[name], value)
                else:
                    self._append(path, f"{self._render(name)}: ", value)
            for name in old.keys() - new.keys():
                self._remove((*path, name))
        elif isinstance(old, list) and isinstance(new, list) and (steps := _list_steps(old, new)):
            for index in reversed(steps[0]):
                self._remove((*path, index))
            for item in steps[1]:
                self._append(path, "", item)
        else:
            node = self._find(path)
            rendered = self._render(new, self._indent(node.first))
            self._splice(node.start, node.end, self._comments(node.start, node.end) + rendered)

    def _find(self, path: tuple[str | int, ...]) -> _Node:
        node = _outline(self.text)
        for name in path:
            node = node.children[name]
        return node

    def _splice(self, start: int, end: int, new: str) -> None:
        self.text = self.text[:start] + new + self.text[end:]

    def _render(self, value: object, indent: str = "") -> str:
        try:
            rendered = msgspec.json.format(msgspec.json.encode(value), indent=2).decode()
        except UnicodeEncodeError:
            raise UsageError("The value is not valid UTF-8 text.") from None
        return rendered.replace("\n", self.newline + indent)

    def _line_start(self, offset: int) -> int:
        return self.text.rfind("\n", 0, offset) + 1

    def _indent(self, offset: int) -> str:
        line = self.text[self._line_start(offset) : offset]
        return line[: len(line) - len(line.lstrip(" \t"))]

    def _comments(self, start: int, end: int) -> str:
        found = [token for token in _TOKEN.findall(self.text, start, end) if token.startswith(_COMMENT)]
        return "".join(comment + self.newline + self._indent(start) for comment in found)

    def _append(self, path: tuple[str | int, ...], label: str, value: object) -> None:
        parent = self._find(path)
        last = next(reversed(parent.children.values()), None)
        outer, close = self._indent(parent.start), parent.end - 1
        on_own_line = last is not None and self._line_start(last.first) > parent.start
        indent = self._indent(last.first) if last and on_own_line else outer + "  "
        member = label + self._render(value, indent) + ("," if last and last.comma is not None else "")
        end_of_content = len(self.text[:close].rstrip())
        if last and "\n" not in self.text[parent.start : close] and "\n" not in member:
            self._splice(close, close, " " + member)
        else:
            self._splice(end_of_content, close, self.newline + indent + member + self.newline + outer)
        if last and last.comma is None:
            self._splice(last.end, last.end, ",")

    def _remove(self, path: tuple[str | int, ...]) -> None:
        siblings = self._find(path[:-1]).children
        node = siblings.pop(path[-1])
        start, end = node.first, node.end if node.comma is None else node.comma + 1
        comments = self._comments(start, end)
        line_start, line_end = self._line_start(start), self.text.find("\n", end) + 1
        if not comments and line_end and not (self.text[line_start:start] + self.text[end:line_end]).strip():
            start, end = line_start, line_end
        self._splice(start, end, comments)
        before = next(reversed(siblings.values()), None)
        if node.comma is None and before and before.comma is not None:
            self._splice(before.comma, before.comma + 1, "")
