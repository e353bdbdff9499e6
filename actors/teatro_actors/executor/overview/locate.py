"""Finds the files that a task's paths mean, the definitions of its names, and the tests that mention those."""

import os
import re
from contextlib import closing
from itertools import islice
from typing import NamedTuple

from teatro_actors.executor.files.encoding import is_binary, is_utf8, readable, split_lines
from teatro_actors.executor.files.hits import Hit, Pattern, matching_lines
from teatro_actors.executor.files.paths import is_left_out, is_test_path
from teatro_actors.executor.files.programs import Programs
from teatro_actors.executor.files.scope import Scope
from teatro_actors.executor.quality.packages import NOT_OURS
from teatro_actors.executor.syntax import Definition, definitions, language_of
from teatro_actors.executor.syntax.languages import LANGUAGES
from teatro_actors.executor.workspace import Workspace
from teatro_core.util.files import read_start
from teatro_core.util.project import is_within

MAX_FILE_SIZE = 500_000
MAX_PARSED_SIZE = 1_500_000  # in all, besides the files that the task names
MAX_HITS = 2_000
MAX_FILES_PER_NAME = 8
MAX_NAMESAKES = 5

_KEYWORD = r"\b(?:def|class|function\*?|func|fn|struct|enum|trait|interface|type|module|record|define|macro_rules!)"
_SOURCE_GLOB = "*{" + ",".join(ending for language in LANGUAGES for ending in language.endings) + "}"


class Source(NamedTuple):
    path: str
    data: bytes
    content: bytes  # It lacks any byte order mark.
    lines: list[bytes]
    definitions: list[Definition]

    def enclosing(self, line: int) -> Definition | None:
        """Returns the innermost definition that holds a line, unless that is local to a function."""
        around = [each for each in self.definitions if each.first_line <= line <= each.last_line and not each.is_local]
        return around[-1] if around else None


class Defined(NamedTuple):
    source: Source
    definition: Definition


class Locator:
    """Looks only at the project's own files, and never at a secret path."""

    def __init__(self, workspace: Workspace, programs: Programs) -> None:
        self._workspace, self._programs, self._project = workspace, programs, workspace.options.project
        self._sources: dict[str, Source | None] = {}
        self._parsed = 0

    def source(self, path: str) -> Source | None:
        """Returns None for what is too large, or is no text that would be shown as it is on disk."""
        if path not in self._sources:
            self._programs.check()
            data = read_start(path, MAX_FILE_SIZE + 1)
            self._sources[path] = None
            if 0 < len(data) <= MAX_FILE_SIZE and not is_binary(data[:8192]) and is_utf8(data, is_whole=True):
                content = readable(data)
                self._sources[path] = Source(path, data, content, split_lines(content), definitions(path, content))
        return self._sources[path]

    def files(self, written: list[str]) -> dict[str, list[str]]:
        """Returns the real paths that each could mean. One that does not exist may be the end of a longer path."""
        found = {name: self._existing(name) for name in written}
        missing = [name for name in written if not found[name] and language_of(name) and ".." not in name]
        if missing:
            glob = "{" + ",".join(sorted({os.path.basename(name) for name in missing})) + "}"
            with closing(self._scope(glob).files()) as paths:
                candidates = list(islice(paths, MAX_HITS))
            for name in missing:
                ending = "/" + name.removeprefix("./").lstrip("/")
                found[name] = [path for path in candidates if path.endswith(ending) or self._ends(ending, path)]
        return {name: sorted(paths, key=self._rank) for name, paths in found.items() if paths}

    def _ends(self, ending: str, path: str) -> bool:
        """Whether a path from another machine, as in a log, ends in a file's path within the project."""
        inner = path.removeprefix(self._project)
        return inner.count("/") > 1 and ending.endswith(inner)

    def _existing(self, name: str) -> list[str]:
        for folder in (self._workspace.options.folder, self._project):
            path = os.path.realpath(os.path.join(folder, name))
            if is_within(path, self._project) and os.path.isfile(path) and not is_left_out(path, self._workspace):
                parts = path.removeprefix(self._project).split("/")
                is_foreign = any(part in (".git", "site-packages", "node_modules") for part in parts)
                return [] if is_foreign or ".env" in parts[-1] else [path]
        return []

    def defined(self, names: list[str], named_files: list[str]) -> dict[str, list[Defined]]:
        """A search finds the lines that look like definitions, and only the likeliest files are then parsed."""
        words = sorted({word for name in names for word in name.split(".")[-2:]})
        hits = self._search(_definition_pattern("|".join(words)))
        found = {}
        for name in names:
            *outer, word = name.split(".")
            paths = self._likeliest(word, hits, self._defining(outer[-1], hits) if outer else set())
            sources = filter(None, map(self._source_in_budget, dict.fromkeys((*named_files, *paths))))
            all_named = [
                Defined(source, each)
                for source in sources
                for each in source.definitions
                if each.name == word and not each.is_local and each.kind not in ("test", "impl")
            ]
            if best := self._best(all_named, outer, named_files):
                found[name] = best
        return found

    def _defining(self, word: str, hits: list[Hit]) -> set[str]:
        strong = re.compile(rf"{_KEYWORD}\s+(?:\([^)]*\)\s*)?{word}\b".encode())
        return {hit.path for hit in hits if strong.search(hit.content or b"")}

    def _likeliest(self, word: str, hits: list[Hit], beside_parent: set[str]) -> list[str]:
        sure, mention = self._defining(word, hits), re.compile(rf"\b{word}\b".encode())
        paths = {hit.path for hit in hits if mention.search(hit.content or b"")}
        ranked = sorted(paths, key=lambda path: (path not in beside_parent, path not in sure, self._rank(path)))
        return ranked[:MAX_FILES_PER_NAME]

    def _source_in_budget(self, path: str) -> Source | None:
        if path in self._sources:
            return self._sources[path]
        source = self.source(path) if self._parsed < MAX_PARSED_SIZE else None
        self._parsed += len(source.data) if source else 0
        return source

    def _best(self, found: list[Defined], outer: list[str], named_files: list[str]) -> list[Defined]:
        """Of several with one name, keeps those that fit the task best."""

        def misfit(each: Defined) -> tuple[bool, ...]:
            path, definition = each.source.path, each.definition
            module = os.path.splitext(os.path.basename(path))[0]
            is_in_other = bool(outer) and outer[-1] not in (*definition.parents, module)
            is_minor = definition.kind in ("variable", "prototype")
            return is_in_other, path not in named_files, *self._rank(path)[:2], is_minor

        least = min(map(misfit, found), default=None)
        return [each for each in found if misfit(each) == least]

    def tests_of(self, words: list[str]) -> dict[str, list[int]]:
        """Returns the lines that mention the words, by test file. The file with the most comes first."""
        with closing(self._scope(_SOURCE_GLOB).files()) as paths:
            tests = [path for path in paths if is_test_path(path.removeprefix(self._project))]
        names = sorted({os.path.basename(path) for path in tests})
        # A glob of few names saves a search of all the other files.
        is_few = len(names) <= 200 and all(re.fullmatch(r"[\w.-]+", name) for name in names)
        glob = "{" + ",".join(names) + "}" if is_few else _SOURCE_GLOB
        found: dict[str, list[int]] = {}
        for hit in self._search(rf"\b(?:{'|'.join(words)})\b", glob) if tests else ():
            if is_test_path(hit.path.removeprefix(self._project)):
                found.setdefault(hit.path, []).append(hit.line)
        return dict(sorted(found.items(), key=lambda item: -len(item[1])))

    def _search(self, pattern: str, glob: str = _SOURCE_GLOB) -> list[Hit]:
        with closing(matching_lines(self._scope(glob), Pattern(pattern), 0, MAX_HITS // 20)) as hits:
            return list(islice(hits, MAX_HITS))

    def _scope(self, glob: str) -> Scope:
        return Scope(self._project, glob, self._workspace, self._programs)

    def _rank(self, path: str) -> tuple[bool, bool, bool, int, str]:
        """Puts the project's own code before borrowed code and tests, and the task's folder before others."""
        inner = path.removeprefix(self._project)
        is_borrowed = not NOT_OURS.isdisjoint(inner.split("/"))
        is_elsewhere = not is_within(path, self._workspace.options.folder)
        return is_borrowed, is_test_path(inner), is_elsewhere, inner.count("/"), path


def _definition_pattern(words: str) -> str:
    """Matches a name after a keyword, one that is given a value, and a function that has only a type before it.

    In C that type may stand in a macro, as in `API(char *) name(void)`.
    """
    name = f"(?:{words})"
    return (
        rf"{_KEYWORD}\s+(?:\([^)]*\)\s*)?(?:self\.)?{name}\b"
        rf"|^(?:[\w.]+\.|\s*(?:(?:export|pub|static|final|public|private|const|let|var)\s+)+(?:\w+ )?)?{name}\s*[:=]"
        rf"|^\s*{name}\s*[:=]\s*(?:async |function\b|\(.*=>)"
        rf"|^(?:\w+\([\w\s*]*\))?[\w\s:<>,*&~?\[\]]*\b{name}\s*(?:<[^>]*>)?\((?:[^;]*\{{|[^;]*,|[^;=]*\)[\w\s]*|)\s*$"
        rf"|^[\w\s:<>,*&~?\[\]]*\b{name}\s*\(.*\{{.*\}}\s*$"
    )
