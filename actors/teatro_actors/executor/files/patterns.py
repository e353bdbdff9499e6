"""Globs and regular expressions from the model, matched in linear time."""

import re
from typing import Any

from teatro_actors.executor.tool import ToolError
from teatro_core.runtime.errors import UsageError
from teatro_core.util.globs import glob_regex
from teatro_core.util.linear_regex import BadRegexError, compile_linear

SPECIAL = set("*?[]{}\\")
# What ripgrep means by these escapes. To RE2 they cover ASCII only.
_CLASSES = {"w": r"\pL\pM\p{Nd}\p{Nl}\p{Pc}\x{200C}\x{200D}", "d": r"\p{Nd}", "s": r"\t-\r\x{85}\pZ"}
# The names of each type that is more than one extension, and its extensions.
_TYPES = {
    "py python": "py pyi",
    "js javascript": "js jsx mjs cjs",
    "ts typescript": "ts tsx mts cts",
    "c": "c h",
    "cpp c++": "cpp cc cxx hpp hh hxx h",
    "csharp c#": "cs",
    "rust": "rs",
    "golang": "go",
    "ruby": "rb",
    "kotlin": "kt kts",
    "sh shell": "sh bash zsh",
    "html": "html htm",
    "md markdown": "md markdown mdx",
    "yaml yml": "yaml yml",
}


def suffixes_of(file_type: str) -> tuple[str, ...]:
    """Returns a type's endings. ripgrep's own types are not used, so that a search is the same without it."""
    name = file_type.strip().lstrip("*.")
    known = (extensions for names, extensions in _TYPES.items() if name.lower() in names.split())
    if (extensions := next(known, None)) is None and not re.fullmatch(r"[\w.+-]*", name):
        raise ToolError("A type is one language or extension, such as rust or toml. For several, use glob.")
    return tuple(f".{extension}" for extension in (extensions or name).split())


def compile_regex(pattern: bytes) -> Any:
    try:
        return compile_linear(pattern)
    except BadRegexError as error:
        raise ToolError(f"The pattern is not valid: {str(error).partition(':')[0]}.") from None


def with_unicode_classes(pattern: str, multiline: bool) -> str:
    """A regular expression for RE2 that matches the lines that `pattern` does in ripgrep, as far as RE2 allows."""

    def member(escape: re.Match[str]) -> str:
        return _CLASSES.get(escape[1], escape[0])

    def translated(token: re.Match[str]) -> str:
        if token[1] is None:
            return re.sub(r"\\(.)", member, token[0])
        if members := _CLASSES.get(token[1].lower()):
            return f"[^{members}]" if token[1].isupper() else f"[{members}]"
        return token[0]

    # RE2 sees no boundary beside a letter outside ASCII. At the pattern's ends, the neighbour can stand for one.
    if not multiline:
        pattern = re.sub(r"^((?:\(\?i\))?)\\b(?=[^\W\0-\x7f](?![?*{]))", r"\1(?:^|\\W)", pattern)
        pattern = re.sub(r"(?<=[^\W\0-\x7f])\\b$", r"(?:\\W|$)", pattern)
    return re.sub(r"\\(.)|\[\^?+\]?+(?:\[:\^?\w+:\]|\\.|[^\]\\])*+\]?", translated, pattern)


def escaped(name: str) -> str:
    """A glob that matches just this name."""
    return re.sub(r"[][{}\\*?!]", r"\\\g<0>", name)


class PathGlob:
    """Tests relative paths. As in `.gitignore`, a glob without a slash matches a name at any depth."""

    def __init__(self, glob: str) -> None:
        self._negated = glob.startswith("!")
        glob = glob.removeprefix("!")
        name = glob.removeprefix("**/")
        self._suffix, self._regex = name.lstrip("*"), None
        if name and not (name.startswith("*") and "/" not in name and not SPECIAL & set(self._suffix)):
            try:
                source = glob_regex(glob)
            except UsageError as error:
                raise ToolError(str(error)) from None
            self._regex = compile_regex(f"\\x00\\./(?:{source})\\x00".encode(errors="replace"))

    def matches(self, path: str) -> bool:
        if self._regex is None:
            return path.endswith(self._suffix) != self._negated
        return bool(self._regex.match(f"\0./{path}\0".encode(errors="replace"))) != self._negated

    def candidates(self, paths: bytes) -> list[bytes]:
        """Of NUL-separated paths that start with `./`, at least those that match. One scan is far quicker than many."""
        if self._regex is None or self._negated or not paths.isascii():
            return paths.split(b"\0")
        return [found[1:-1] for found in self._regex.findall(b"\0" + paths.replace(b"\0", b"\0\0") + b"\0")]


def name_filter(glob: str) -> str:
    """A glob for names alone that lets through all that `glob` matches, or nothing if there is no plain one."""
    name = glob.rpartition("/")[2]
    inside_braces = glob[: len(glob) - len(name)].count("{") != glob[: len(glob) - len(name)].count("}")
    unusual = any(sign in name for sign in ("**", ":", "[", "\\", "{,", ",}", ",,")) or name.count("{") > 1
    unusual = unusual or bool(re.search(r"\{[^,]*\}", name))
    name = re.sub(r"[*?]+", "*", name)  # to ripgrep ? is one byte, not one character
    return "" if glob.startswith("!") or inside_braces or unusual or name == "*" else name


def folder_filter(glob: str) -> str:
    """Ignore rules that leave out the files in folders where `glob` cannot match, or nothing if it is not plain."""
    folders, _, name = glob.removeprefix("./").rpartition("/")
    is_plain = all(re.fullmatch(r"\*\*|\*?(?:[\w.-]\*?)*", each) and each for each in folders.split("/"))
    if not is_plain or not folders.strip("*/"):
        return ""
    if re.fullmatch(r"\*\.\w+", name):  # ripgrep is quickest with rules that end in an extension
        return f"{name}\n!{name}/\n!**/{folders}/{name}\n"
    return f"*\n!*/\n!**/{folders}/{'**' if '**' in name else '*'}\n"
