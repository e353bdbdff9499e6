"""The `recall` tool: what was cut from a result, or replaced in a file, by its handle."""

from typing import Annotated

from msgspec import Meta

from teatro_actors.executor.excerpts import cut_before, excerpt, showable
from teatro_actors.executor.files import replaced
from teatro_actors.executor.shell.bash import commands_of
from teatro_actors.executor.spool import Kept, Whole
from teatro_actors.executor.tool import Tool, ToolError, text
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.tools import Arguments, Excerpt, Output, Text
from teatro_core.util.linear_regex import BadRegexError, compile_linear

MAX_MATCHES = 100
AROUND_MATCH = 200


class Recall(Arguments, frozen=True):
    """Read output that was cut, by its handle: `limit` bytes from byte `offset`, or the lines there that match the
    regex `pattern`."""

    handle: str
    offset: Annotated[int, Meta(ge=0)] = 0
    limit: Annotated[int, Meta(ge=1)] | None = None
    pattern: str = ""


async def recall(arguments: Recall, workspace: Workspace) -> Output:
    limit = min(arguments.limit or workspace.output_limit, workspace.output_limit)
    spool: Kept | None = commands_of(workspace).spools.find(workspace.options.project, arguments.handle)
    if arguments.handle.startswith(replaced.PREFIX):
        content = replaced.load(workspace, arguments.handle)
        spool = None if content is None else Whole(content)
    if spool is None:
        workspace.warn(
            "The model asked for earlier output or content that is not kept: newer ones crowd the oldest out, "
            "and output is lost when the executor restarts."
        )
        raise ToolError("Nothing is kept under this handle: it is mistyped or has expired. Run the call again.")
    if arguments.offset and arguments.offset >= spool.size:
        raise ToolError(f"The offset is past the end: there are {spool.size} bytes.")
    if arguments.pattern:
        return Output(text=_search(spool, arguments.pattern, arguments.offset, limit))
    return Output(text=_page(spool, arguments.offset, limit))


TOOL = Tool("recall", Recall, "read", recall, traits=("recalls",))


def _page(spool: Kept, offset: int, limit: int) -> Text:
    for low, high in showable(spool):
        if offset < high:
            start = max(low, offset)
            end = high if start + limit >= high else cut_before(spool, start + limit, start)
            before = [f"[Bytes {offset} to {start} were not kept.]\n"] if offset < start else []
            after = [f"\n[{spool.size - end} more bytes; go on at offset {end}.]"] if end < spool.size else []
            return text(*before, excerpt(spool, start, end), *after)
    return text(f"[The bytes from {offset} on were not kept.]")


def _search(spool: Kept, pattern: str, offset: int, limit: int) -> Text:
    try:
        compiled = compile_linear(b"(?m)" + pattern.encode())
    except BadRegexError:
        raise ToolError("The pattern is not a valid RE2 regex. Escape brackets and other special signs.") from None
    parts: list[str | Excerpt] = []
    for low, high in showable(spool):
        data = spool.read(low, high)
        position = max(0, offset - low)
        while position < len(data) and (match := compiled.search(data, position)):
            earliest, latest = max(position, match.start() - AROUND_MATCH), match.start() + 2 * AROUND_MATCH
            start = max(earliest, data.rfind(b"\n", earliest, match.start()) + 1)
            line_end = data.find(b"\n", match.start(), latest)
            end = min(latest, len(data)) if line_end < 0 else line_end
            if len(parts) >= 3 * MAX_MATCHES or limit <= 0:
                return text(*parts, f"[More lines match; go on at offset {low + start}.]")
            parts += [f"{low + start}: ", excerpt(spool, low + start, low + end), "\n"]
            limit -= end - start + 12
            position = end + (line_end >= 0)
    gap_start, gap_end = spool.gap
    unsearched = [f"[Bytes {gap_start} to {gap_end} were not kept, so not searched.]"] if gap_start < gap_end else []
    return text(*(parts or ["No line matches.\n"]), *unsearched)
