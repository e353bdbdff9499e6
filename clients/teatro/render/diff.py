"""Colours unified diffs for the terminal."""

from teatro.palette import BOLD, CYAN, DIM, GREEN, RED, paint
from teatro.plain_text import printable
from teatro_lib.git.patch import read_lines

_KIND_STYLES = {"header": BOLD, "hunk": CYAN}
_SIGN_STYLES = {"+": GREEN, "-": RED, "\\": DIM}


def colour_diff(unified: str, colour: bool, max_lines: int | None = None) -> str:
    """Returns whole lines. Those past `max_lines` are counted in a last line."""
    return "".join(paint(line, style if colour else "") + "\n" for line, style in styled_diff(unified, max_lines))


def styled_diff(unified: str, max_lines: int | None = None) -> list[tuple[str, str]]:
    """Returns each line, safe to print, with its style."""
    lines = unified.removesuffix("\n").split("\n") if unified else []
    shown = lines[:max_lines]
    # A change of line endings alone would otherwise look like no change.
    if len({line.endswith("\r") for line in lines if line[:1] in "+-" and line[:4] not in ("--- ", "+++ ")}) < 2:
        shown = [line.removesuffix("\r") for line in shown]
    shown = [line.replace("\r", "␍") for line in shown]
    styled = [
        (text, _KIND_STYLES.get(kind) or _SIGN_STYLES.get(text[:1], "")) for kind, text, _, _ in read_lines(shown)
    ]
    if hidden := len(lines) - len(shown):
        styled.append((f"… {hidden} more line{'s' if hidden > 1 else ''}", DIM))
    return [(printable(line), style) for line, style in styled]
