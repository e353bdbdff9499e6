"""Reads the failures in a check's output, and tells whether a later run has any that an earlier one lacks.

A failure is a test's name with what the runner says of it. Values count, so `1 != 2` is not `1 != 3`. What differs
from run to run, or moves with an edit, does not: times, addresses, temporary paths, line numbers and stack frames.
"""

import datetime
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

MAX_LINE_LENGTH = 2_000

# The line with which each runner opens its account of one failed test.
_HEADING = re.compile(
    r"_+ (?!_ )\S.* _+$"  # pytest
    r"|(FAIL|ERROR): \S+ \(\S+\)"  # unittest
    r"|--- FAIL: "  # Go
    r"|---- .* std(out|err) ----$"  # Cargo
    r"|not ok\b(?!.*# (TODO|SKIP))"  # TAP
    r"|✖ (?!failing tests|\d+ problems?)|● (?!Console)|FAIL +\S+ (>|\[) "  # Node, Jest and Vitest
)
_ACCOUNT_END = re.compile(
    r"=+ .* =+$|-+ Captured .* -+$|[-_]+ coverage: |Ran \d+ tests? in |failures:$|1\.\.\d+$|# Subtest: |[▶\u2139] "
    r"|✖ failing|test at \S+$|(Test Suites|Tests):|Test Files |(FAIL|PASS)(\s|$)|● Console|=== RUN |make\S*: "
)
_NEXT_TEST = re.compile(r"ok\s|[✔✓] |--- (PASS|SKIP): ")
_PASS = re.compile(
    r"(ok|PASS|PASSED|SKIP|SKIPPED|--- PASS:|--- SKIP:|\[ *(OK|PASS|PASSED) *\])[:\s]|[✔✓√﹣○] "
    r"|.*(\.\.\.|:) *(ok|OK|PASS|passed|PASSED|ignored|skipped.*)$|\S+::.* (PASSED|SKIPPED|XFAIL)\b"
)
_COUNT = re.compile(
    r"(?i)(?<![\w:])\d+ (tests? |checks? |files? |source files? |previous )?(passed|failed|passing|failing)\b"
    r"|\b\d+ (previous |target |fixable )|(?<![\w:])\d+ (errors?|problems?|failures?|warnings?|failed)\b"
    r"|^[#\u2139] (tests|suites|pass|fail|cancelled|skipped|todo|duration_ms) [\d.]+$"
    r"| Failed (Tests|Suites) \d+ |^FAILED \(\w+=|^Ran \d+ tests? in "
)
_PROGRESS = re.compile(
    r"(Compiling|Checking|Finished|Running|Doc-tests|Downloading|Downloaded|Locking|Updating|Blocking|running) "
    r"|(cc|c\+\+|gcc|g\+\+|clang|clang\+\+|ar|ld|mkdir) |> \S+@|npm (ERR!|error|warn|notice)( |$)"
    r"|[\u00d7\u2192] |(Start at|Duration|Time:) "
    r"|make\S*: (Entering|Leaving|Nothing)|.*\[ *\d+%\]$|\[ *\d+%\] |[.FEsxX]+$|[\W_]+$"
)
_FRAME = re.compile(
    r"at .*(:\d+\)?|\(<anonymous>\)|\(index \d+\))( \{)?$|.* \(\S+:\d+:\d+\)$|\S+:\d+:\d+$|\u276f |\d+: \S+::"
)
_SOURCE = re.compile(r"(> *)?\d* *\|( |$)")
_WARNING = re.compile(r"(?i)(^|: |\d +)\w*warning\b")
_TROUBLE = re.compile(
    r"(?i)\b(error|fail|failed|failure|panic|panicked|fatal|expected|mismatch|not found|fault|aborted)\b"
    r"|(Error|Exception)\b|[a-z][:(]\d+[:,]"
)
_MAKE_ERROR = re.compile(r"make\S*: \*\*\* \[")
_MISSING = re.compile(
    r"(?i)no such file|not found|cannot (find|open)|can't open|ENOENT|no module|does not exist|no rule"
)
_DURATION = r"\d+(\.\d+)? ?([mµun]?s|sec|seconds)\b"
_MOVING = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (
            r"(/private)?(/var/tmp|/var/folders|(?<![\w>.])/tmp)/[^\s'\"`:,)]+|'/[^']{0,99}\.\.\.[^']{0,99}'",
            "<temporary>",
        ),
        (r"\bat 0x[0-9a-fA-F]+|\b0x[0-9a-fA-F]{9,}|\bid='\d+'|(?<=-)[0-9a-f]{16}\b|\(node:\d+\)", "<address>"),
        (r" \(\d+\)(?= panicked)", ""),
        (rf"\({_DURATION}\)$|\b(in|took|after) {_DURATION}|\t{_DURATION}$|duration_ms:? [\d.]+", "<duration>"),
        (r"^\[?\d\d:\d\d:\d\d([.,]\d+)?", "<time>"),
        (r"(\.(?!com|org|net|io)[A-Za-z]\w{0,4}|[Mm]akefile|node:[\w/]+)(:\d+(:\d+)?|\(\d+,\d+\))", r"\1:<line>"),
        (r"(?<=[,:] line )\d+|^\d+:\d+(?= )|(?<=^not ok )\d+|^\d+(?=\) )", "<line>"),
    )
]
_TIMESTAMP = re.compile(r"(\d{4})[-/](\d\d)[-/](\d\d)[T ]\d\d:\d\d(:\d\d([.,]\d+)?)?")
_VALUE = re.compile(r"(?<![\w.-])[\w.-]*\d[\w.-]*")


class Failure(NamedTuple):
    """`lines` are what is compared. `shown` is the first of them as it was printed, and names any test."""

    lines: tuple[str, ...]
    shown: str
    is_test: bool = False


def steady(line: str) -> str:
    """Removes from a line what changes between runs."""
    line = _TIMESTAMP.sub(_unless_given, line)
    for pattern, replacement in _MOVING:
        line = pattern.sub(replacement, line)
    return line


def _unless_given(stamp: re.Match[str]) -> str:
    """A time near the present was read from the clock. Any other is a test's own value."""
    today = datetime.date.today()
    near = [(today + datetime.timedelta(days)).isoformat() for days in (-1, 0, 1)]
    return "<time>" if "-".join(stamp.group(1, 2, 3)) in near else stamp[0]


def read(output: str, root: str) -> list[Failure]:
    """The failures of a run in the folder `root`. If no test is named, every line that says something is one."""
    accounts: list[list[str]] = []
    others: list[str] = []
    current = others
    for line in _without_warnings(output):
        bare = line.strip()
        if _HEADING.match(bare):
            accounts.append(current := [])
        elif _ACCOUNT_END.match(bare) or _NEXT_TEST.match(bare):
            current = others
        current.append(line)
    others = [line for line in map(str.strip, _without_frames(others)) if _says_something(line)]
    if accounts:
        others = [line for line in others if _TROUBLE.search(line)]
    elif not any(_TROUBLE.search(line) and not _MAKE_ERROR.match(line) for line in others):  # it fails on warnings
        lines = (line.strip()[:MAX_LINE_LENGTH] for line in output.splitlines())
        others += [line for line in lines if _WARNING.search(line) and not _COUNT.search(line)]

    def failure(lines: Sequence[str], is_test: bool) -> Failure:
        compared = [" ".join(steady(line.replace(root, "<root>").strip("_ \t")).split()) for line in lines]
        if accounts and compared[0].startswith(("FAILED ", "ERROR ")):  # pytest cuts its summary to the line's width
            compared[0] = compared[0].partition(" - ")[0]
        return Failure(tuple(compared), re.sub(r"^_+ (.*) _+$", r"\1", lines[0].strip()), is_test)

    return [failure(_essence(account), True) for account in accounts] + [failure([line], False) for line in others]


def _without_warnings(output: str) -> Iterator[str]:
    """A warning runs on through the source that it quotes, and pytest's list of them to the next part of its report."""
    goes_on = ""
    for line in output.splitlines():
        if goes_on and re.match(goes_on, line):
            continue
        goes_on = ""
        if re.match(r"warning(\[\w+\])?: |\S+:\d+: \w*[wW]arning: ", line):
            goes_on = r" +\S|\d+ +[|+~-]|\.\.\.|(help|note): "
        elif re.match("=+ warnings summary", line):
            goes_on = "(?!=)"
        elif line.strip():
            yield line[:MAX_LINE_LENGTH]


def _without_frames(lines: list[str]) -> Iterator[str]:
    """Of a Python traceback this keeps the first line of source, which tells a test's assertions apart."""
    indent, frames = None, 0
    for line in lines:
        bare = line.lstrip()
        if re.match(r'File ".*", line \d+', bare):
            indent, frames = len(line) - len(bare), frames + 1
        elif indent is not None and len(line) - len(bare) > indent:
            if frames == 1 and bare.strip("^~ "):
                yield line
        else:
            indent, frames = None, 0
            if not _FRAME.match(bare) and not _SOURCE.match(bare):
                yield line


def _essence(account: list[str]) -> list[str]:
    heading, *lines = account
    if errors := [line for line in lines if line.startswith("E ")]:  # the rest of pytest's account is source
        return [heading, *[line for line in lines if line.startswith(">")][:1], *errors]
    rules = r"\s*([-=⎯_]{3,}.*|\.\.\.|note: run with .*|error: '\d+ subtests? failed')$"
    return [heading, *(line for line in _without_frames(lines) if not re.match(rules, line))]


def _says_something(line: str) -> bool:
    if _PASS.match(line) or _PROGRESS.match(line) or _WARNING.search(line) or line.startswith("# Subtest: "):
        return False
    return not _COUNT.search(line) or re.search(r"(?i)assert|\b(expected|got)\b(?! failures)", line) is not None


def added(before: list[Failure], after: list[Failure], again: Sequence[Failure] = ()) -> list[Failure]:
    """The failures that only the later run has. Values that differ in `again`, a repeat of `before`, do not count."""
    first, second = _values(before), _values(again)
    unsteady = {
        shape: {place for place, values in first[shape].items() if values != second[shape][place]}
        for shape in first.keys() & second.keys()
    }

    def key(failure: Failure) -> tuple[object, ...]:
        shape, values = _split(failure)
        return shape, *(value for place, value in enumerate(values) if place not in unsteady.get(shape, ()))

    known, new = Counter(map(key, before)), []
    for failure in after:
        known[key(failure)] -= 1
        if known[key(failure)] < 0:
            new.append(failure)
    return new


def differ_only_in_values(before: list[Failure], new: list[Failure]) -> bool:
    """Whether a repeat of the earlier run could show that the difference is chance, such as a port or an id."""
    return _values(new).keys() <= _values(before).keys()


def _split(failure: Failure) -> tuple[str, list[str]]:
    whole = "\n".join(failure.lines)
    return _VALUE.sub("#", whole), _VALUE.findall(whole)


def _values(failures: Sequence[Failure]) -> dict[str, dict[int, set[str]]]:
    """By the shape of a failure, the values that were seen in each of its places."""
    seen: dict[str, dict[int, set[str]]] = {}
    for shape, values in map(_split, failures):
        places = seen.setdefault(shape, defaultdict(set))
        for place, value in enumerate(values):
            places[place].add(value)
    return seen


def is_telling(before: list[Failure], after: list[Failure]) -> bool:
    """Whether `after`, which adds nothing, shows how the check failed. A silent run may just have ended sooner."""
    said = [failure for failure in after if not _MAKE_ERROR.match(failure.shown)]
    names_trouble = any(
        len(each.lines) > 1 or _HEADING.match(each.shown) or _TROUBLE.search(each.shown) for each in said
    )
    return names_trouble or (bool(said) and len(after) == len(before))


def misses(failures: list[Failure], names: Sequence[str]) -> str:
    """The first of these names of files that a failure says it could not find."""
    lines = [line for failure in failures for line in failure.lines if _MISSING.search(line)]
    words = {word for line in lines for word in re.findall(r"[\w.@+-]+", line)}
    return next((name for name in names if name in words), "")
