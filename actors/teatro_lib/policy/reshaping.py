"""Commands that only read, but print their input in a form in which a secret may no longer be recognised."""

import re

from teatro_lib.policy.words import Command

ALWAYS = frozenset(("awk", "base64", "column", "cut", "fold", "hexdump", "od", "rev", "tr", "xxd"))
# These reshape their arguments, which matters where one is only known when the line runs.
WITH_EXPANSION = frozenset(("basename", "dirname", "expr", "printf"))
# For each of the others, the arguments that make it do so.
_ONLY_MATCHING = r"-[A-Za-z]*o.*|--only-matching"
WITH_ARGUMENT = {
    "cmp": r"-\w*[bl].*",
    "diff": r"-\w*y.*|--side-by-side",
    "egrep": _ONLY_MATCHING,
    "fgrep": _ONLY_MATCHING,
    "git": rf"{_ONLY_MATCHING}|--word-diff.*|--color-words.*",
    "grep": _ONLY_MATCHING,
    "head": r"-\w*c.*|--bytes.*",
    "jq": r".*[(@|:].*",
    "rg": rf"{_ONLY_MATCHING}|-[A-Za-z]*r.*|--replace.*",
    "sed": r".*(?<![A-Za-z])s([/|#]).*\1.*\1.*|-e.*s([/|#]).*",
    "tail": r"-\w*c.*|--bytes.*",
}
# These print the names or sizes of files, and nothing that a file holds.
WITHOUT_CONTENTS = frozenset(("cd", "du", "find", "ls", "stat", "wc"))
_NARROWED = r"-[A-Za-z]*[lLcq][A-Za-z]*|-[gt].*|--(?:include|glob|type|count|files).*"


def reshapes(command: Command) -> bool:
    if command.program in WITH_EXPANSION:
        return not all(word.known for word in command.words)
    return command.program in ALWAYS or _has(command, WITH_ARGUMENT.get(command.program))


def searches_every_file(command: Command) -> bool:
    """Whether a search prints lines from any file below its folders, hidden ones included."""
    deep = r"-[A-Za-z]*u[A-Za-z]*|--hidden" if command.program == "rg" else r"-[A-Za-z]*r[A-Za-z]*|--recursive"
    return command.program in ("grep", "egrep", "fgrep", "rg") and _has(command, deep) and not _has(command, _NARROWED)


def prints_secret_variable(command: Command) -> bool:
    """Whether it prints the whole environment, or a variable whose name says that it is a secret."""
    if command.program == "printenv":
        names = command.arguments or ["SECRET"]
    else:
        names = [name for word in command.words if not word.known for name in re.findall(r"\$\{?(\w+)", word.text)]
    return any(re.search(r"PASS|SECRET|TOKEN|KEY|CREDENTIAL|_PWD|DATABASE_URL", name) for name in names)


def _has(command: Command, argument: str | None) -> bool:
    return argument is not None and any(re.fullmatch(argument, text[:200], re.DOTALL) for text in command.arguments)
