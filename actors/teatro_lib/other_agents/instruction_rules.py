"""Reads the front matter that says when a rule of Claude Code, Cursor or Copilot applies."""

import re
from functools import lru_cache
from typing import Any, NamedTuple

from teatro_core.runtime.errors import UsageError
from teatro_core.util.globs import glob_regex
from teatro_core.util.linear_regex import BadRegexError, compile_linear
from teatro_lib.other_agents.instruction_places import Format
from teatro_lib.skills.document import parse
from teatro_lib.skills.library import USER_ONLY

GLOB_KEYS: dict[Format, str] = {"claude_rule": "paths", "cursor_rule": "globs", "copilot_rule": "applyto"}
MAX_GLOBS_LENGTH = 8_000


class Rule(NamedTuple):
    """With `globs` it applies to those files. With a `description` the model decides. With neither it always holds."""

    body: str
    globs: tuple[str, ...] = ()
    description: str = ""


def parse_rule(data: bytes, format: Format) -> Rule:
    """Raises `UsageError` with the reason if the rule never applies by itself."""
    document = parse(data.decode(errors="replace").encode(), "it")
    if format == "skill":
        if document.is_set(USER_ONLY):
            raise UsageError("a subfolder's skill that only you may start is found only from that folder")
        return Rule(document.body, description=document.description)
    if format == "cursor_rule" and document.is_set("alwaysapply"):
        return Rule(document.body)
    if globs := globs_in(document.fields.get(GLOB_KEYS[format], "")):
        return Rule(document.body, () if globs == ("**",) else globs)
    if format == "claude_rule":
        return Rule(document.body)
    if description := document.field("description"):
        return Rule(document.body, description=description)
    raise UsageError("it names no paths and has no description, so it applies only when you mention it")


def globs_in(value: str) -> tuple[str, ...]:
    """Splits a YAML list, or globs with commas between them. Cursor writes the latter, which is often not YAML."""
    if len(value) > MAX_GLOBS_LENGTH:
        raise UsageError(f"its paths are longer than {MAX_GLOBS_LENGTH:,} characters")
    value = re.sub(r"(?m)(?:^|[ \t])#.*|^[ \t]*- |\A\s*[|>][-+]?$", "", value).strip()
    if value.startswith("[") and value.endswith("]"):
        value = value[1:-1]
    words = (word.strip().strip("\"'") for word in re.findall(r"(?:\{[^{}\n]*\}|[^,\n])+", value))
    return tuple(word for word in words if word not in ("", "null", "~"))


def covers(globs: tuple[str, ...], path: str) -> bool:
    """Matches a relative path, or a folder above it. The last glob that fits decides, and `!` makes an exception."""
    for glob in reversed(globs):
        if (pattern := compiled(glob.removeprefix("!"))) and pattern.fullmatch(path.encode(errors="replace")):
            return not glob.startswith("!")
    return False


@lru_cache(maxsize=1024)
def compiled(glob: str) -> Any:
    """Returns None for a glob that cannot be read."""
    glob = glob.rstrip("/")
    try:
        regex = glob_regex("." + glob if glob.startswith("/") else glob)
        return compile_linear(f"(?s){regex}(?:/.*)?".encode())
    except (UsageError, BadRegexError):
        return None
