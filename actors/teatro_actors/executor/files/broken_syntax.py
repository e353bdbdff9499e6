"""Tells the model of the syntax that its edit broke."""

import io
from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from teatro_actors.executor.files.diff import changed_blocks
from teatro_actors.executor.files.encoding import readable
from teatro_actors.executor.files.excerpts import cut, secret_hint, skip_lines
from teatro_actors.executor.files.paths import shown
from teatro_actors.executor.files.store import Change, Write
from teatro_actors.executor.syntax import Problem, syntax_errors
from teatro_actors.executor.tool import text
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.tools import Excerpt, Text

MAX_CHECKED = 4_000_000  # in one call
MAX_FILES = 5
MAX_PROBLEMS = 2  # for each file; later ones usually follow from the first
AROUND = 2
MAX_LINE_LENGTH = 200


def broken_syntax(changes: Sequence[Change], workspace: Workspace) -> Text:
    """Each error comes with the lines around it, so that the model can mend it without a read."""
    if not workspace.options.features.diagnostics:
        return ()
    writes = [change for change in changes if isinstance(change, Write)]
    originals = {write.path: write.before for write in reversed(writes)}
    reports: list[list[str | Excerpt]] = []
    checked = 0
    for path, write in {write.path: write for write in writes}.items():
        if not write.after or checked > MAX_CHECKED or len(reports) == MAX_FILES:
            continue
        checked += len(write.after)
        before = originals[path] if originals[path] is not None else originals.get(write.like)
        content = readable(write.after)
        if problems := new_syntax_errors(path, readable(before or b""), content)[:MAX_PROBLEMS]:
            reports.append([secret_hint(content, 0, len(content), path)])  # A message may name a key or an anchor.
            for line, message in problems:
                reports[-1] += [f"{shown(path, workspace)}:{line}: {message}\n", *_around(path, content, line)]
    if not reports:
        return ()
    return text("\nThe change was made, but it has a syntax error:\n", *(part for report in reports for part in report))


def new_syntax_errors(path: str, before: bytes, after: bytes) -> list[Problem]:
    """Returns the errors that a change brought."""
    found = syntax_errors(path, after)
    old = syntax_errors(path, before) if found and before else []
    if not old:
        return found
    # An old error moves, and may hide others. So a new one must lie in the change, and be one more of its kind.
    surplus = Counter(problem.text for problem in found) - Counter(problem.text for problem in old)
    blocks = list(changed_blocks(before.split(b"\n"), after.split(b"\n")))
    return [
        problem
        for problem in found
        if problem.text in surplus and any(start < problem.line <= max(stop, start + 1) for _, _, start, stop in blocks)
    ]


def _around(path: str, content: bytes, line: int) -> Text:
    file, first = io.BytesIO(content), max(1, line - AROUND)
    start = skip_lines(file, 0, first - 1)
    end = skip_lines(file, start, line + AROUND + 1 - first)
    lines = replace(cut(file, start, end, path, first), longest_line=MAX_LINE_LENGTH)
    return text(lines) if content[:end].endswith(b"\n") else text(lines, "\n")
