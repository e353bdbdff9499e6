"""Unified diffs for the terminal."""

import re

from teatro.palette import BOLD, CYAN, DIM, GREEN, RED, paint
from teatro.plain_text import printable


def colour_diff(unified: str, colour: bool, most_lines: int | None = None) -> str:
    """The diff, each line ended by a newline. Lines past `most_lines` are counted in a last line."""
    return "".join(paint(line, style if colour else "") + "\n" for line, style in styled_diff(unified, most_lines))


def styled_diff(unified: str, most_lines: int | None = None) -> list[tuple[str, str]]:
    """Each line, safe to print, with its style."""
    lines = unified.removesuffix("\n").split("\n") if unified else []
    shown = lines[:most_lines]
    # A change of line endings alone would otherwise look like no change.
    if len({line.endswith("\r") for line in lines if line[:1] in "+-" and line[:4] not in ("--- ", "+++ ")}) < 2:
        shown = [line.removesuffix("\r") for line in shown]
    shown = [line.replace("\r", "␍") for line in shown]
    styled = list(zip(shown, _styles(shown), strict=True))
    if hidden := len(lines) - len(shown):
        styled.append((f"… {hidden} more line{'s' if hidden > 1 else ''}", DIM))
    return [(printable(line), style) for line, style in styled]


def _styles(lines: list[str]) -> list[str]:
    """Hunks are counted off, because a removed `-- comment` looks just like a file header."""
    styles = []
    old = new = 0
    for line in lines:
        if hunk := re.match(r"@@ -\d+(?:,(\d{1,9}))? \+\d+(?:,(\d{1,9}))? @@", line):
            old, new = int(hunk[1] or 1), int(hunk[2] or 1)
            styles.append(CYAN)
        elif old <= 0 and new <= 0 and line.startswith(("--- ", "+++ ", "diff ")):
            styles.append(BOLD)
        else:
            sign = line[:1]
            old -= sign not in ("+", "\\")
            new -= sign not in ("-", "\\")
            styles.append({"+": GREEN, "-": RED, "\\": DIM}.get(sign, ""))
    return styles
