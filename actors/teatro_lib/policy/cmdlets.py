"""PowerShell's cmdlets that only read. Each is judged as a program that reads the same files."""

import re

from teatro_lib.policy.words import Command, Word, read_word

_VALUES = {
    "count": r"[0-9]+",
    "names": r"""(['"]?)(?!.*\.\.)[A-Za-z_*][\w*.-]*\1""",
    # No drive or wildcard, no `..`, which PowerShell takes by the name, and nothing that could be a number.
    "path": r"""(['"]?)(?!.*\.\.|\.?[0-9])[\w./][\w./ -]*\1""",
    "text": r"""[A-Za-z][\w.-]*|'[^']+'|"[^"$]+\"""",
}
_PATH = {"-path": "path", "-literalpath": "path"}
_COUNTS = dict.fromkeys(("-first", "-last"), "count")
# The program, the flags whose names may be left out, and each flag's kind of value.
# `-Name` is missing, since with `-Recurse` it follows links.
_CMDLETS: dict[str, tuple[str, tuple[str, ...], dict[str, str]]] = {
    "Get-ChildItem": (
        "ls",
        ("-path",),
        _PATH | {"-depth": "count", "-filter": "names", "-recurse": "", "-force": "", "-file": "", "-directory": ""},
    ),
    "Get-Content": ("cat", ("-path",), _PATH | _COUNTS | {"-totalcount": "count", "-tail": "count", "-raw": ""}),
    "Get-Location": ("pwd", (), {}),
    "Measure-Object": ("wc", (), {"-line": "", "-word": "", "-character": ""}),
    "Select-Object": ("head", (), _COUNTS | {"-skip": "count"}),
    "Select-String": ("cat", ("-pattern", "-path"), _PATH | {"-pattern": "text", "-simplematch": ""}),
    "Test-Path": ("ls", ("-path",), _PATH),
}
PIPED_PATHS = r"(?i)(?<!\|)\|\s*+(?:get-|test-|select-string)"  # these take the files to read from their input


def as_program(name: str, *arguments: str) -> list[Command] | None:
    """The cmdlet as rules may spell it, then its program. None for any other cmdlet, flag or value."""
    proper = next((known for known in _CMDLETS if known.lower() == name.lower()), None)
    if proper is None:
        return None
    program, positions, flags = _CMDLETS[proper]
    values: dict[str, str] = {}
    unnamed = []
    rest = iter(arguments)
    for word in rest:
        if not word.startswith("-"):
            unnamed.append(word)
        elif (flag := word.lower()) in flags and flag not in values:
            values[flag] = next(rest, "") if flags[flag] else ""
        else:
            return None
    free = [flag for flag in positions if flag not in values and not (flag == "-path" and "-literalpath" in values)]
    values |= zip(free, unnamed, strict=False)
    if len(unnamed) > len(free) or not all(
        re.fullmatch(_VALUES[flags[flag]], value) for flag, value in values.items() if flags[flag]
    ):
        return None
    paths = [read_word(value) for flag, value in values.items() if flag in _PATH]
    if values.keys() & {"-recurse", "-depth"} and any(path.text != "." for path in paths):
        return None  # a path that does not exist is searched for, through links too
    words = tuple(map(read_word, arguments))
    spellings = [Command((Word(each), *words), wraps=True) for each in dict.fromkeys((name, proper, name.lower()))]
    return [*spellings, Command((Word(program), *paths))]
