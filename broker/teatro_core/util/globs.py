"""Translates globs into regular expressions for RE2. No wildcard matches a NUL, so NULs can separate paths."""

import re

from teatro_core.runtime.errors import UsageError

ANY_FOLDERS = r"(?:[^\x00]*/)?"
ANYTHING = r"[^\x00]*"
_WITHIN_NAME = r"[^\x00/]*"
_BRACKET = r"\[!?+.[^\]]*\]"
_TOKEN = r"(?s)(?<![^/{,])\*\*(?:/|(?![^,}]))|" + _BRACKET + r"|\\.|."
_GIT_TOKEN = r"(?<![^/])\*\*+/|\*+|\[[!^]?+\]?+(?:\[:[a-z]+:\]|\\.|[^\]]){0,256}+\]|\\.|."


def glob_regex(glob: str, *, star_crosses_folders: bool = False) -> str:
    """A glob without a slash matches a name at any depth.

    Brackets, and braces without a comma, also match themselves: `[id]` and `{name}` are common in paths.
    """
    parts = [] if "/" in glob else [ANY_FOLDERS]
    closers: list[str] = []
    glob = glob.removeprefix("./")
    for match in re.finditer(_TOKEN, glob):
        token = match[0]
        if token == "**" or (token == "*" and star_crosses_folders):
            parts.append(ANYTHING)
        elif token == "{":
            is_choice = "," in glob[match.end() :].partition("}")[0]
            parts.append("(?:" if is_choice else r"(?:\{?")
            closers.append(")" if is_choice else r"\}?)")
        elif closers and token in (",", "}"):
            parts.append("|" if token == "," else closers.pop())
        else:
            parts.append(_name_part(token))
    if closers:
        raise UsageError("The glob has a { without its }.")
    return "".join(parts)


def path_pattern_regex(pattern: str) -> str:
    """Translates a policy's pattern, which has no braces or escapes. Each name in the path must end in a slash."""
    parts = []
    for name in pattern.split("/"):
        if name == "**":
            parts.append(ANY_FOLDERS)
        elif name not in ("", "."):
            parts += [*map(_name_part, re.findall(rf"(?s){_BRACKET}|.", name)), "/"]
    return "".join(parts)


def gitignore_regex(pattern: str) -> str:
    """Translates a pattern as git reads it. The relative path to match ends in a slash if it is a folder's."""
    bare = pattern.rstrip(" ")
    pattern = pattern[: len(bare) + bare.endswith("\\")]
    ending = "/" if pattern.endswith("/") else "/?"
    pattern = pattern.removesuffix("/")
    start = "" if "/" in pattern else ANY_FOLDERS
    if pattern.endswith("/**"):
        pattern += "/*"
    parts = []
    for token in re.findall(_GIT_TOKEN, pattern.removeprefix("/")):
        if token in ("[", "\\"):  # It is left open, so the pattern matches nothing.
            parts.append(r"\x00")
        elif token.startswith(("[!", "[^")):
            parts.append("[^/" + re.sub(r"^[]-]", r"\\\g<0>", token[2:]))
        else:
            parts.append(token if token.startswith("[") else _name_part(token))
    if parts[-2:] in ([_literal("/"), _WITHIN_NAME], [ANY_FOLDERS, _WITHIN_NAME]):
        parts[-1] = "[^/]+"  # `a/*` does not match the folder `a/` itself.
    return start + "".join(parts) + ending


def _name_part(token: str) -> str:
    if token.startswith("[") and token != "[":
        return _bracket(token)
    if token.startswith("*"):
        return ANY_FOLDERS if token.endswith("/") else _WITHIN_NAME
    return r"[^\x00/]" if token == "?" else _literal(token[-1])


def _bracket(source: str) -> str:
    is_negated = source[1] in "!^"
    ranges = re.findall("(?s)(.)(?:-(.))?", source[2:-1] if is_negated else source[1:-1])
    if any(high and low > high for low, high in ranges):  # No set can be meant by `[user-id]`.
        return _literal(source)
    members = "".join(f"{_literal(low)}-{_literal(high or low)}" for low, high in ranges)
    one_of = f"[^\\x00/{members}]" if is_negated else f"[{members}]"
    return f"(?:{one_of}|{_literal(source)})"


def _literal(signs: str) -> str:
    return "".join(f"\\x{{{ord(sign):x}}}" for sign in signs)
