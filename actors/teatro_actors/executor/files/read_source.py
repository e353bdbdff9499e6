"""The parts of `read_file` that parse the file: a read by symbol, and the outline of a huge file."""

import io
import re

from teatro_actors.executor.files.encoding import readable
from teatro_actors.executor.files.outline import KNOWN_LANGUAGES, MAX_OUTLINE, Found, named, outline, search, span
from teatro_actors.executor.files.paths import shown
from teatro_actors.executor.files.programs import Programs
from teatro_actors.executor.files.seen import Seen
from teatro_actors.executor.files.view import store_of
from teatro_actors.executor.files.window import MAX_LINES, NUMBER_COST, count_lines, window
from teatro_actors.executor.syntax import Definition, definitions, language_of
from teatro_actors.executor.tool import ToolError, text
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.tools import Excerpt, Text

HEAD_LINES = 40  # They usually hold the imports.
FEWEST_DEFINITIONS = 5
MAX_SYMBOLS = 20
MAX_SHOWN = 20
MAX_LISTED = 100


def huge_file(path: str, data: bytes, workspace: Workspace, budget: int) -> Text:
    """Shows the file's start and the outline of the rest, or nothing if an outline would say little.

    A file that two reads would cover gets as much text as fits, since that often saves the second read.
    """
    content = readable(data)
    found = definitions(path, content)
    if len(found) < FEWEST_DEFINITIONS:
        return ()
    total = count_lines(content)
    head_lines = MAX_LINES if len(content) < 1.5 * budget else HEAD_LINES
    room = min(MAX_OUTLINE, budget // 2) if head_lines == HEAD_LINES else budget // 8
    head, runs, next_line = window(io.BytesIO(content), path, 1, head_lines, budget - room)
    Seen(workspace).shown(path, data, runs, total)
    if next_line is None:
        return head
    note = f"[The file has {total} lines. Read on with symbol, or offset={next_line}. The rest defines, by line:]\n"
    return text(*head, note, *outline(path, data, [each for each in found if each.last_line >= next_line], room))


def read_symbols(path: str, wanted: str, workspace: Workspace, programs: Programs) -> Text:
    """`wanted` is one name, or several with commas. `path` is a file, or a folder to search."""
    symbols = [name.strip().removesuffix("()") for name in wanted.split(",")]
    symbols = [name for name in symbols if name]
    if not 0 < len(symbols) <= MAX_SYMBOLS or re.search(r"[\0\r\n]", wanted):
        raise ToolError(f"Give up to {MAX_SYMBOLS} names with commas between them, such as total, Cart.add.")
    budget, store = workspace.output_limit, store_of(workspace)
    if store.kind(path) == "folder":
        files, note = search(path, symbols, workspace, programs)
        if not files:
            raise ToolError(f"No source file below {path} defines {', '.join(symbols)}. Search with grep.\n{note}")
    elif (data := store.read(path)) is None:
        raise ToolError(f"{path} does not exist. Give a folder as path to search it for the symbol.")
    else:
        files, note = [_in_file(path, data, symbols, budget)], ""
    places = [(file, each) for file in files for each in file.definitions]
    if missing := [name for name in symbols if not any(each.is_named(name) for _, each in places)]:
        note += _note_on_missing(missing, files)
    parts: list[str | Excerpt] = []
    unshown: list[str] = []
    for index, (file, definition) in enumerate(places):
        heading = f"{shown(file.path, workspace)} {span(definition)}"
        body = _body(file, definition, workspace, budget, is_first=not parts) if index < MAX_SHOWN else ()
        if body:
            budget -= len(heading) + sum(map(_cost, body))
            parts += [heading + "\n", *body]
        else:
            unshown.append(heading)
    if unshown:
        note += f"[{len(unshown)} more did not fit: {', '.join(unshown[:MAX_LISTED])}]\n"
    return text(*parts, note)


def _in_file(path: str, data: bytes, symbols: list[str], budget: int) -> Found:
    if not language_of(path):
        raise ToolError(f"Symbols are known in {KNOWN_LANGUAGES}. Read {path} without symbol, or search it with grep.")
    found = definitions(path, readable(data))
    if matches := named(found, symbols):
        return Found(path, data, matches)
    if not found:
        raise ToolError(f"No definition was found in {path}. Read it without symbol, or search it with grep.")
    advice = f"{path} does not define {', '.join(symbols)}. Give a folder as path to search it. The file defines:\n"
    raise ToolError(advice, *outline(path, data, found, budget // 4))


def _note_on_missing(symbols: list[str], files: list[Found]) -> str:
    """A symbol may lie inside another one that is shown."""
    all_found = [each for file in files for each in definitions(file.path, readable(file.data))]
    missing = [name for name in symbols if not named(all_found, [name])]
    return f"[Not found: {', '.join(missing)}]\n" if missing else ""


def _body(file: Found, definition: Definition, workspace: Workspace, budget: int, is_first: bool) -> Text:
    """Shows a definition whole if it fits. Only the first may be shown in part, with an outline of the rest."""
    content, first, last = readable(file.data), definition.first_line, definition.last_line
    if budget <= 0:
        return ()
    body, runs, next_line = window(io.BytesIO(content), file.path, first, last - first + 1, budget)
    if next_line is not None and next_line <= last:
        if not is_first:
            return ()
        body, runs, next_line = window(io.BytesIO(content), file.path, first, last - first + 1, budget * 3 // 4)
        rest = [each for each in definitions(file.path, content) if (next_line or 0) <= each.last_line <= last]
        note = f"[More follows: continue with offset={next_line}. The rest defines, by line:]\n"
        body += text(note, *outline(file.path, file.data, rest, budget // 4))
    elif next_line is None and not content.endswith(b"\n"):
        body += text("\n")
    Seen(workspace).shown(file.path, file.data, runs, count_lines(content))
    return body


def _cost(part: Excerpt) -> int:
    data = part.data[part.start : part.end]
    return len(data) + NUMBER_COST * data.count(b"\n")
