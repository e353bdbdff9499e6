"""Tells a command that only runs tests, and so can be repeated on a copy of the project."""

import os
import re

from teatro_lib.checks import Check

_WORD = r"""(?:[\w@%+=:,./*\[\]^-]|'[^'\n]*'|"[^"\\$`\n]*")++"""
_RUNNER = (
    r"(?:(?:uv|poetry|pdm|hatch) run |npx |pnpm exec |bundle exec )?(?:[\w./-]*/)?"
    r"(?:pytest|python[\d.]* -m (?:pytest|unittest)|(?:go|cargo|make|bun|npm|pnpm|yarn) test"
    r"|(?:npm|pnpm|yarn|bun) run tests?|node --test|jest|vitest|mocha)"
)
_LINE = rf"(?:cd (?P<folder>[\w./-]+) *&& *)?(?P<command>(?:\w+={_WORD} +)*{_RUNNER}(?: +(?!2>){_WORD})*)(?: +2>&1)?"


def as_check(line: str, folder: str, configured: str) -> Check | None:
    """Returns None if the line does more, or pipes the output on. `configured` is the project's own test command."""
    line = line.strip()
    if line == configured:
        return Check("test", folder, line)
    match = re.fullmatch(_LINE, line) if len(line) < 2_000 else None
    return match and Check("test", os.path.realpath(os.path.join(folder, match["folder"] or "")), match["command"])
