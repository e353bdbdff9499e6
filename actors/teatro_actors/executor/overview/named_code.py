"""Shows the code that a task names, the surest first, until the room is used up."""

from zlib import crc32

from teatro_actors.executor.files.paths import shown
from teatro_actors.executor.files.programs import Programs
from teatro_actors.executor.overview.locate import MAX_NAMESAKES, Defined, Locator, Source
from teatro_actors.executor.overview.mentions import Mentions
from teatro_actors.executor.overview.part import Part, Quote, listed, note
from teatro_actors.executor.syntax import Definition
from teatro_actors.executor.syntax.outline import ROUTINES
from teatro_actors.executor.tool import clip, text
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.tools import Excerpt

MAX_SIZE = 16_000
MAX_BODY_SIZE = 8_000
SMALL_FILE_SIZE = 4_000  # Such a file is shown whole, since a fix often needs its imports too.
MAX_LINE_LENGTH = 500
NUMBER_COST = 5
AROUND = 15  # lines on each side of a named one, if its definition is too long
MAX_BODIES_PER_NAME = 2
MAX_OUTLINE_NAMES = 40
MAX_TEST_FILES, MAX_TEST_LINES, MAX_TESTS_SHOWN = 4, 5, 2


def parts(mentions: Mentions, workspace: Workspace, programs: Programs) -> list[Part]:
    locator, page = Locator(workspace, programs), _Page(workspace)
    files = locator.files(list(mentions.paths))
    sure = {name: paths[0] for name, paths in files.items() if len(paths) == 1}
    names = [name for name in mentions.names if name not in files]
    defined = locator.defined(names, list(sure.values())) if names else {}
    named = [(source, mentions.paths[name]) for name, path in sure.items() if (source := locator.source(path))]
    for source, lines in named:
        for line in lines:
            page.show_line(source, line)
    for found in defined.values():
        page.show_namesakes(found)
    for source, _ in named:
        page.show_file(source)
    for paths in files.values():
        if len(paths) > 1:
            page.notes.append(f"Files of one name: {listed([shown(path, workspace) for path in paths], MAX_NAMESAKES)}")
    page.widen_small_files()
    if words := sorted({found[0].definition.name for found in defined.values() if len(found) <= MAX_NAMESAKES}):
        _show_tests(locator.tests_of(words), locator, page, workspace)
    return page.parts()


def _show_tests(tests: dict[str, list[int]], locator: Locator, page: "_Page", workspace: Workspace) -> None:
    """A test or two let the model add another in the same style, without a read."""
    if not tests:
        return
    places = [f"{shown(path, workspace)}:{listed(list(map(str, tests[path])), MAX_TEST_LINES, ',')}" for path in tests]
    page.notes.append(f"Tests that mention these: {listed(places, MAX_TEST_FILES, '; ')}")
    path, lines = next(iter(tests.items()))
    source = locator.source(path)
    if source is None or page.take(source, 1, len(source.lines), SMALL_FILE_SIZE):
        return
    around = dict.fromkeys(each for each in map(source.enclosing, lines) if each and each.kind in ROUTINES)
    for test in list(around)[:MAX_TESTS_SHOWN]:
        # A new test goes into the same class, so a small one is shown to its end.
        outer = next(each for each in source.definitions if each.first_line <= test.line <= each.last_line)
        if not page.take(source, outer.first_line, outer.last_line, SMALL_FILE_SIZE // 2):
            page.take(source, test.first_line, test.last_line, SMALL_FILE_SIZE // 2)


class _Page:
    """Collects the lines to show of each file, and the notes on what was found but did not fit."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._room = min(MAX_SIZE, workspace.options.models[0].context_window // 4)
        self._sources: dict[str, Source] = {}
        self._lines: dict[str, set[int]] = {}
        self.notes: list[str] = []

    def take(self, source: Source, first: int, last: int, largest: int = MAX_BODY_SIZE) -> bool:
        """Adds all of the lines, or none if they do not fit."""
        new = set(range(max(1, first), min(last, len(source.lines)) + 1)) - self._lines.get(source.path, set())
        sizes = [len(source.lines[number - 1]) + NUMBER_COST for number in new]
        if sum(sizes) > min(largest, self._room) or max(sizes, default=0) > MAX_LINE_LENGTH:
            return False
        if new:
            self._room -= sum(sizes)
            self._sources[source.path] = source
            self._lines.setdefault(source.path, set()).update(new)
        return True

    def show_line(self, source: Source, line: int) -> None:
        around = source.enclosing(line)
        if not (around and around.kind in ROUTINES and self.take(source, around.first_line, around.last_line)):
            self.take(source, line - AROUND, line + AROUND)

    def show_namesakes(self, found: list[Defined]) -> None:
        """With many of one name, any body would be a guess."""
        if len(found) > MAX_BODIES_PER_NAME:
            places = [self._place(source, definition) for source, definition in found]
            self.notes.append(f"Not shown: {listed(places, MAX_NAMESAKES, '; ')}")
            return
        for source, definition in found:
            if not self.take(source, definition.first_line, definition.last_line):
                inner = [each for each in source.definitions if each.parents == (*definition.parents, definition.name)]
                self.notes.append(f"Too long to show: {self._place(source, definition)}{_outline(inner)}")

    def show_file(self, source: Source) -> None:
        """If a part of the file was named, the rest is of less use."""
        if source.path not in self._lines and not self.take(source, 1, len(source.lines)):
            name = shown(source.path, self._workspace)
            self.notes.append(f"Too long to show: {name}, {len(source.lines)} lines{_outline(source.definitions)}")

    def widen_small_files(self) -> None:
        for source in list(self._sources.values()):
            if len(source.data) <= SMALL_FILE_SIZE:
                self.take(source, 1, len(source.lines))

    def _place(self, source: Source, definition: Definition) -> str:
        lines = f"{definition.first_line}-{definition.last_line}"
        return f"{definition.full_name} at {shown(source.path, self._workspace)}:{lines}"

    def parts(self) -> list[Part]:
        notes = [note(f"note:{number}", words) for number, words in enumerate(dict.fromkeys(self.notes))]
        return [*map(self._part, self._sources.values()), *notes]

    def _part(self, source: Source) -> Part:
        runs, total = _runs(self._lines[source.path]), len(source.lines)
        name = shown(source.path, self._workspace)
        extent = "whole" if runs == [range(1, total + 1)] else f"part of {total} lines"
        pieces: list[str | Excerpt] = [f"{name} ({extent}):\n"]
        for run in runs:
            start, end = (sum(map(len, source.lines[: number - 1])) for number in (run.start, run.stop))
            pieces += ["" if run is runs[0] else "...\n", clip(source.content, start, end, source.path, run.start)]
        key = f"file:{crc32(repr((source.path, runs)).encode()):08x}"
        return Part(key, text(*pieces), Quote(source.path, source.data, runs, total))


def _runs(numbers: set[int]) -> list[range]:
    starts = sorted(number for number in numbers if number - 1 not in numbers)
    ends = sorted(number for number in numbers if number + 1 not in numbers)
    return [range(start, end + 1) for start, end in zip(starts, ends, strict=True)]


def _outline(inner: list[Definition]) -> str:
    """A test's name is free text, which would need the redactor's margins."""
    kept = [each for each in inner if not each.is_local and each.kind != "variable" and each.name.isidentifier()]
    names = [f"{each.name}:{each.line}" for each in kept]
    return f", with {listed(names, MAX_OUTLINE_NAMES)}" if names else ""
