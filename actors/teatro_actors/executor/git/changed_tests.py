"""Finds what a change did to the tests that were there, since passing tests that it has rewritten proves little."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping

from teatro_actors.executor.files.paths import is_test_path

_SETUP_FILE = re.compile(
    r"(^|/)([Mm]akefile|[Jj]ustfile|conftest\.py|noxfile\.py|pytest\.ini|tox\.ini|(jest|vitest)\.config\.\w+)$"
)
_MANIFEST = re.compile(r"(^|/)(package\.json|pyproject\.toml|setup\.cfg)$")
_COMMENT = re.compile(r"#(?!\[)|//|/\*|\* ")
_IMPORT = re.compile(r"(import|from|use|using|require) ")
_TEST = re.compile(
    r"\b(def test|func Test)|^(it|test)\b(?! *=)|@Test\b|\[(\w+::)?(test|Test|Fact)\b"
    r"|\b([Aa]ssert|expect\b|raises\(|require\.[A-Z]|t\.(Error|Fatal))"
)
_ALWAYS_TRUE = re.compile(r"(assert(True)?|expect)[ (!]+(True|true|1)\b(?! *[=!<>])")
_SWITCH_OFF = re.compile(
    r"[.@]([Ss]kip\w*|xfail|expectedFailure|todo|only|Disabled|Ignore)\b|^(x(it|test|describe)|skip)\b(?! *=)"
    r"|#\[ignore|--deselect|--ignore[= ]|collect_ignore|testPathIgnorePatterns"
)
_EARLY_END = re.compile(r"(return|exit 0);?$")
_RUST_TESTS = "#[cfg(test)]"


def changed_tests(files: Mapping[str, tuple[bytes, bytes]]) -> tuple[list[str], list[str]]:
    """Takes each changed file's content before and after. Returns the edited files, and the weakened ones.

    An edited file has lost a line of its tests or of their setup. It is weakened if the change as a whole leaves fewer
    tests and assertions switched on, so a test that has only moved is not. A change that only adds tests is neither.
    """
    edited, gains = [], {}
    for name, contents in sorted(files.items()):
        before, after = (_test_lines(name, content) for content in contents)
        added = list((after - before).elements())
        is_new_test = not (before or _SETUP_FILE.search(name) or _MANIFEST.search(name))
        if not is_new_test and (before - after or any(_SWITCH_OFF.search(x) or _EARLY_END.match(x) for x in added)):
            edited.append(name)
        gains[name] = _strength(name, after.elements()) - _strength(name, before.elements())
    weakened = [name for name in edited if gains[name] < 0] if sum(gains.values()) < 0 else []
    return [name for name in edited if name not in weakened], weakened


def _test_lines(name: str, content: bytes) -> Counter[str]:
    """Counts the lines that hold tests or say how to run them, without spacing, comments and imports."""
    if is_test_path(name) or _SETUP_FILE.search(name):
        lines = content.decode(errors="replace").splitlines()
    elif _MANIFEST.search(name):
        lines = [x for x in content.decode(errors="replace").splitlines() if '"test"' in x or _SWITCH_OFF.search(x)]
    elif name.endswith(".rs"):
        lines = content.decode(errors="replace").partition(_RUST_TESTS)[2].splitlines()
    else:
        lines = []
    bare = (" ".join(line.split()).removesuffix(",") for line in lines)
    return Counter(line for line in bare if line and not (_COMMENT.match(line) or _IMPORT.match(line)))


def _strength(name: str, lines: Iterable[str]) -> int:
    """Counts tests and assertions, less what switches them off. A test in an unknown form, as in a script, is one."""
    lines = list(lines)
    switches = sum(bool(_SWITCH_OFF.search(line)) for line in lines)
    if _SETUP_FILE.search(name) or _MANIFEST.search(name):
        return -switches
    tests = sum(bool(_TEST.search(line) and not _ALWAYS_TRUE.search(line)) for line in lines)
    return max(tests, 1 if lines else 0) - switches
