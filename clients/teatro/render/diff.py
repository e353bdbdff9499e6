"""Writes unified diffs for the terminal."""

from teatro.palette import BOLD, CYAN, DIM, GREEN, RED, paint
from teatro.plain_text import printable
from teatro_lib.git.patch import read_lines

_KIND_STYLES = {"header": BOLD, "hunk": CYAN}
_SIGN_STYLES = {"+": GREEN, "-": RED, "\\": DIM}


def colour_diff(unified: str, colour: bool, max_lines: int | None = None) -> str:
    """Returns whole lines in the unified format. Those past `max_lines` are counted in a last line."""
    styled = (
        (text, _KIND_STYLES.get(kind) or _SIGN_STYLES.get(text[:1], ""))
        for kind, text, _, _ in read_lines(diff_lines(unified, max_lines))
    )
    return "".join(paint(line, style if colour else "") + "\n" for line, style in styled)


def readable_diff(unified: str, colour: bool, width: int, max_lines: int | None = None, named: str = "") -> str:
    """Returns whole lines, numbered and highlighted. With no colour or no width, the unified format stays."""
    if not (colour and width and unified):
        return colour_diff(unified, colour, max_lines)
    from teatro.render.numbered_diff import numbered_rows
    from teatro.render.rows import painted
    from teatro.render.tints import current_tints

    rows = numbered_rows(diff_lines(unified, max_lines), width, current_tints(), named)
    return "".join(painted(row, colour) + "\n" for row in rows)


def diff_lines(unified: str, max_lines: int | None = None) -> list[str]:
    """Returns each line, safe to print."""
    lines = unified.removesuffix("\n").split("\n") if unified else []
    shown = lines[:max_lines]
    # A change of line endings alone would otherwise look like no change.
    if len({line.endswith("\r") for line in lines if line[:1] in "+-" and line[:4] not in ("--- ", "+++ ")}) < 2:
        shown = [line.removesuffix("\r") for line in shown]
    shown = [printable(line.replace("\r", "␍")) for line in shown]
    if hidden := len(lines) - len(shown):
        shown.append(f"… {hidden} more line{'s' if hidden > 1 else ''}")
    return shown
