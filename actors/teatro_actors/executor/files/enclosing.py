"""Names the definition that holds each hit of a search."""

from contextlib import suppress

from teatro_actors.executor.files.encoding import readable
from teatro_actors.executor.files.hits import MAX_LINE_LENGTH, Hit
from teatro_actors.executor.files.store import Store
from teatro_actors.executor.syntax import Definition, definitions, language_of
from teatro_actors.executor.tool import ToolError
from teatro_core.messages.tools import Excerpt

MAX_PARSED = 2_000_000  # for one search; the hits in later files go without


def headings(store: Store, files: dict[str, list[Hit]]) -> dict[Hit, Excerpt]:
    """Gives a heading to each hit at which another definition begins. One that holds only context gets none."""
    result: dict[Hit, Excerpt] = {}
    parsed = 0
    for path, hits in files.items():
        found: list[Definition] = []
        if language_of(path) and parsed < MAX_PARSED:
            with suppress(OSError, ToolError):
                data = store.read(path) or b""
                if not _is_minified(data):
                    parsed, found = parsed + len(data), definitions(path, readable(data))
        found = [each for each in found if each.first_line < each.last_line and each.kind != "module"]
        holders = [_innermost(found, hit.line) for hit in hits]
        matched = {holder for hit, holder in zip(hits, holders, strict=True) if hit.is_match}
        last = None
        for hit, holder in zip(hits, holders, strict=True):
            if holder and holder is not last and holder in matched:
                name = holder.name if holder.kind == "test" else ".".join((*holder.parents[-1:], holder.name))
                heading = f"[in {name} {holder.first_line}-{holder.last_line}]\n"
                result[hit], last = Excerpt(data=heading.encode(), source=path), holder
    return result


def _is_minified(data: bytes) -> bool:
    """Such a file takes seconds to parse, and its definitions have no lines of their own."""
    return len(data) > MAX_LINE_LENGTH * (data.count(b"\n") + 1)


def _innermost(found: list[Definition], line: int) -> Definition | None:
    return next((each for each in reversed(found) if each.first_line <= line <= each.last_line), None)
