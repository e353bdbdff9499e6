"""Works out which lines of which files a result shows whole, whichever tool made it."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from teatro_actors.executor.files.encoding import readable
from teatro_actors.executor.files.numbering import Numbering
from teatro_actors.executor.files.view import store_of
from teatro_actors.executor.tool import ToolError
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.tools import Excerpt

MAX_BYTES = 20_000_000  # of the files that are checked for one result


def record(numbered: Sequence[Excerpt], workspace: Workspace) -> None:
    by_file: dict[str, list[Excerpt]] = {}
    for excerpt in numbered:
        by_file.setdefault(excerpt.source, []).append(excerpt)
    budget = MAX_BYTES
    for path, excerpts in by_file.items():
        with suppress(ToolError, OSError):
            if budget > 0 and (data := store_of(workspace).read(path)):
                budget -= len(data)
                lines = readable(data).split(b"\n")
                runs = [run for excerpt in excerpts for run in _whole_lines(excerpt, lines)]
                Numbering(workspace).shown(path, data, runs)


def _whole_lines(excerpt: Excerpt, lines: list[bytes]) -> Iterator[range]:
    """A line counts only if the file has it under that number. It may have changed, or be a notebook shown as cells."""
    start = number = excerpt.first_line or 1
    body, longest = excerpt.data[excerpt.start : excerpt.end], excerpt.longest_line
    for line in body.removesuffix(b"\n").split(b"\n") if body else ():
        line = line.rstrip(b"\r")
        is_cut = longest is not None and len(line) > longest and len(line.decode(errors="replace")) > longest
        if is_cut or number > len(lines) or lines[number - 1].rstrip(b"\r") != line:
            yield range(start, number)
            start = number + 1
        number += 1
    yield range(start, number)
