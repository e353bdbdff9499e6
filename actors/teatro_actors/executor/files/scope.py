"""The files that a search covers: regular ones below a folder, but for untracked ones that git ignores.

No link is followed. Files come in the order of their paths, so that a search that is cut always shows the same ones.
"""

import heapq
import os
import re
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import chain, islice

from teatro_actors.executor.files.excerpts import open_text
from teatro_actors.executor.files.ignores import Ignores
from teatro_actors.executor.files.overflow import overflow_note
from teatro_actors.executor.files.paths import is_left_out, real, shown
from teatro_actors.executor.files.patterns import PathGlob, escaped, folder_filter, name_filter, suffixes_of
from teatro_actors.executor.files.programs import KilledError, ProgramError, Programs
from teatro_actors.executor.files.view import store_of
from teatro_actors.executor.tool import ToolError, text
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.tools import Output
from teatro_core.runtime.errors import TeatroError
from teatro_core.util.project import folders_down
from teatro_lib.policy.path_rules import asks_before_reading

MAX_PATHS = 500
MAX_NAMED = 5  # of the ignored paths, in a result's note
FILES_AT_ONCE = 256  # on ripgrep's command line
BINARY_PROBE = 1 << 16  # as far as ripgrep looks for a NUL before it reports a match
NO_MATCH = "No match.\n"
_RIPGREP_FLAGS = ("--no-config", "--hidden", "--no-ignore-dot", "--glob=!.git", "--null", "--no-mmap")


class Scope:
    """`only` is the name of the one file to search, if `path` named a file.

    One that `shows_lines` passes over a file that needs approval to be read, unless the call itself has needed that.
    An `unfiltered` scope also covers ignored and hidden files, so what it finds is not for the model.
    """

    def __init__(
        self,
        path: str,
        glob: str,
        workspace: Workspace,
        programs: Programs,
        file_type: str = "",
        unfiltered: bool = False,
        shows_lines: bool = False,
    ) -> None:
        self.workspace, self.programs, self.store = workspace, programs, store_of(workspace)
        self.ripgrep, self._ignores, self._unfiltered = programs.find("rg"), Ignores(programs, workspace), unfiltered
        self.folder, self.only, self.incomplete = real(path, workspace), "", False
        if self.store.kind(self.folder) != "folder":
            self.store.open(self.folder).close()
            self.folder, self.only = os.path.split(self.folder)
        is_approved = asks_before_reading(os.path.join(self.folder, self.only).rstrip("/"), workspace.options)
        self._withholds, self._has_withheld = shows_lines and not is_approved, False
        glob = self._enter(glob)
        self._named = [glob.removeprefix("./")] if self._is_named(glob.removeprefix("./"), "file") else []
        glob = escaped(glob) if self._named else glob
        self._glob, self._names, self._folders = PathGlob(glob), name_filter(glob), folder_filter(glob)
        self._suffixes, self.no_match = suffixes_of(file_type), NO_MATCH
        if self._suffixes:
            endings = ",".join(self._suffixes)
            self._names = self._names or name_filter(f"*{{{endings}}}" if "," in endings else f"*{endings}")
            self.no_match += f"The type stands for {', '.join(self._suffixes)}.\n"
        start = os.path.join(self.folder, self.only)
        self._is_on_disk = self.store.origin(start) == start if self.only else os.path.isdir(start)
        self._ignored_staged: set[str] = set()
        self._heeds_rules = not (unfiltered or self.only or self._is_ignored_as_a_whole())
        self._ignored_here = self._ask_git(lambda: set(self._ignores.directly_in(self.folder)))

    def _enter(self, glob: str) -> str:
        """Moves into the folders that the glob spells out, which saves a walk and reaches ignored ones."""
        if glob.startswith(self.folder + "/"):
            glob = "." + glob[len(self.folder) :]
        if glob.startswith(("/", "~/")) or ".." in glob.split("/") or "\0" in glob:
            raise ToolError("A glob is relative to `path` and stays below it. Give the folder as `path`.")
        while "/" in glob.removeprefix("./"):
            name, _, rest = glob.removeprefix("./").partition("/")
            if not self._is_named(name, "folder"):
                break
            self.folder, glob = os.path.join(self.folder, name), "./" + (rest or "**")
        return glob

    def _is_named(self, name: str, kind: str) -> bool:
        """Whether a part of a glob is the name of something that exists, such as `[id]`."""
        if self.only or name in ("", ".") or re.search(r"[*?/]", name):
            return False
        try:
            return self.store.kind(os.path.join(self.folder, name)) == kind
        except OSError:
            return False

    def _is_ignored_as_a_whole(self) -> bool:
        """A search in such a folder asks for all that it holds. A repository's root is never one."""
        if os.path.lexists(os.path.join(self.folder, ".git")):
            return False
        if self._ignores.git or not (self.ripgrep and self._is_on_disk):
            return self._ignores.covers(self.folder)
        with closing(self.run_ripgrep("--files", "--glob=!.gitignore", "./")) as output:
            return not any(output)

    def notes(self, is_empty: bool) -> str:
        """What the end of a result must say about its gaps."""
        notes = "[Some files or folders could not be read.]\n" if self.incomplete else ""
        if self._has_withheld:
            notes += "[Files that need approval to be read are searched only as `path`.]\n"
        return notes + self._note_on_ignored(is_empty) if self._heeds_rules else notes

    def _note_on_ignored(self, is_empty: bool) -> str:
        """To list all that is ignored takes a second walk, which only a search that found nothing is worth."""
        ignored = self._ignored_here.result() if self._ignored_here else set()
        if is_empty:
            ignored = set(self._ignores.untracked(self.folder))
        names = [*{*ignored, *self._ignored_staged} - {*self._named}]
        names.sort(key=lambda name: (name.rstrip("/").count("/"), name))
        examples = [shown(os.path.join(self.folder, name), self.workspace) for name in filter(self._may_match, names)]
        if examples:
            return f"[Ignored by git, and searched only as `path`: {', '.join(examples[:MAX_NAMED])} and the like.]\n"
        if is_empty == bool(self._ignores.git):  # Git has listed them all, or without it there is a match to go on.
            return ""
        folders = folders_down(self.workspace.options.root_of(self.folder) or self.folder, self.folder)
        if any(os.path.isfile(os.path.join(folder, ".gitignore")) for folder in folders):
            return "[Ignored files are searched only as `path`.]\n"
        return ""

    def _may_match(self, name: str) -> bool:
        if name.endswith("/"):
            return not is_left_out(os.path.join(self.folder, name[:-1]), self.workspace)
        return bool(self._wanted(name))

    def list_paths(self, paths: Generator[str | tuple[str, int], None, None]) -> Output:
        """As many of `paths` as fit in a result, each with its count if it has one."""
        names: list[str] = []
        budget, overflow = self.workspace.output_limit, ""
        with closing(paths):
            for found in paths:
                if len(names) >= MAX_PATHS or budget <= 0:
                    rest = ((each if isinstance(each, str) else each[0], 1) for each in chain([found], paths))
                    overflow = overflow_note(rest, "files", self.workspace)
                    break
                path, count = (found, "") if isinstance(found, str) else (found[0], f": {found[1]}")
                names.append(f"{shown(path, self.workspace)}{count}\n")
                budget -= len(names[-1])
        return Output(text=text("".join(names) or self.no_match, overflow, self.notes(is_empty=not names)))

    def admit(self, name: str) -> str | None:
        """The real path of a file that was found on disk, unless it is left out or a staged change covers it."""
        path = self._wanted(name)
        return path if path and self.store.origin(path) == path else None

    def staged_files(self) -> list[str]:
        paths = self.store.staged_files(os.path.join(self.folder, self.only) if self.only else self.folder)
        names = [name for path in paths if self._wanted(name := os.path.relpath(path, self.folder))]
        if self._heeds_rules:
            self._ignored_staged = self._ignores.among(self.folder, names) - {*self._named}
        return [os.path.join(self.folder, name) for name in names if name not in self._ignored_staged]

    def _wanted(self, name: str) -> str | None:
        if not self._glob.matches(name) or (self._suffixes and not name.endswith(self._suffixes)):
            return None
        path = os.path.join(self.folder, name)
        if self._withholds and asks_before_reading(path, self.workspace.options):
            self._has_withheld = True
            return None
        return path if self._unfiltered or not is_left_out(path, self.workspace) else None

    def files(self) -> Generator[str, None, None]:
        yield from heapq.merge(self.staged_files(), self.disk_files())

    def disk_files(self) -> Iterator[str]:
        if not self._is_on_disk:
            return iter(())
        names: set[str] = {self.only}
        if not self.only:
            # The walk shows which files it passed over, so git need not test them against its rules, which is slow.
            tracked = self._ask_git(self._tracked)
            if self.ripgrep:
                names = self.names_in(self.run_ripgrep(*self._walk_flags(), "--files", "./"))
            else:
                names = set(self._by_git("") if self._heeds_rules else self._by_walk(""))
            names.update(list(self._beyond_the_walk(tracked, walked=names)))
        return filter(None, map(self.admit, sorted(names)))

    def search(self, *flags: str) -> Generator[bytes, None, None]:
        """What ripgrep prints for all the text files on disk, in no order. A file may come twice."""
        if self.only:
            yield from self.search_files(self.disk_files(), *flags)
        elif self._is_on_disk:
            tracked = self._ask_git(self._tracked_and_maybe_ignored)
            yield from self.run_ripgrep(*self._walk_flags(), *flags, "./")
            paths = (os.path.join(self.folder, name) for name in self._beyond_the_walk(tracked, walked=set()))
            yield from self.search_files(filter(self._is_text, paths), *flags)

    def search_files(self, paths: Iterable[str], *flags: str) -> Generator[bytes, None, None]:
        remaining = iter(paths)
        while batch := ["./" + os.path.relpath(path, self.folder) for path in islice(remaining, FILES_AT_ONCE)]:
            yield from self.run_ripgrep(*flags, *batch)

    def names_in(self, output: Iterable[bytes]) -> set[str]:
        """Of the NUL-terminated names that ripgrep prints, at least those that the glob matches."""
        return {os.fsdecode(name[2:]) for batch in _batches(output) for name in self._glob.candidates(batch)}

    def run_ripgrep(self, *arguments: str) -> Generator[bytes, None, None]:
        """Its output, in which each path starts with `./`."""
        assert self.ripgrep
        command = [self.ripgrep, *_RIPGREP_FLAGS, *arguments]
        try:
            yield from self.programs.output(command, self.folder, {}, self._folders.encode())
        except KilledError as error:
            raise TeatroError(f"The search did not finish, since {error}. Search again.") from None
        except ProgramError as error:
            if "(os error" not in str(error):
                # Its other lines quote the pattern, in which part of a secret would go unrecognised.
                reasons = [line for line in str(error).split("\n") if line.startswith(("error: ", "the literal"))]
                hint = ". To match across lines, set multiline." if "--multiline" in str(error) else ""
                raise ToolError(f"The pattern is not valid. {''.join(reasons[:1])}{hint}") from None
            self.incomplete = True

    def _walk_flags(self) -> list[str]:
        flags = [] if self._heeds_rules else ["--no-ignore-vcs"]
        if self._names:  # A file type narrows the search like --glob, but does not bring ignored files back.
            flags += [f"--type-add=wanted:{self._names}", "--type=wanted"]
        if self._folders:  # Nor does an ignore file, since git's own rules come before it.
            flags.append("--ignore-file=/dev/stdin")
        return flags

    def _ask_git(self, question: Callable[[], set[str]]) -> Future[set[str]] | None:
        """Asks git in a thread while the walk runs."""
        if not (self._heeds_rules and self._ignores.git):
            return None
        threads = ThreadPoolExecutor(1)
        answer = threads.submit(question)
        threads.shutdown(wait=False)
        return answer

    def _tracked(self, *flags: str) -> set[str]:
        names = self._ignores.tracked(self.folder, *flags, "--", "*" if "{" in self._names else f"*{self._names}")
        return self.names_in([os.fsencode("./" + "\0./".join(names) + "\0")]) if names else set()

    def _tracked_and_maybe_ignored(self) -> set[str]:
        """Git tests every tracked file against its rules, whatever the glob. To search a few twice is quicker."""
        if self._folders and len(names := self._tracked()) <= FILES_AT_ONCE:
            return names
        return self._tracked("--ignored", "--exclude-standard")

    def _beyond_the_walk(self, tracked: Future[set[str]] | None, walked: set[str]) -> Iterator[str]:
        """The files that are searched even if a rule ignores them. The index may name what is now a link, or gone."""
        for name in {*self._named, *(tracked.result() if tracked else ())} - walked:
            if (path := self.admit(name)) and os.path.isfile(path) and os.path.realpath(path) == path:
                yield name

    def _is_text(self, path: str) -> bool:
        """Whether a file is text. ripgrep would search a binary one that is named on its command line."""
        with suppress(OSError, ToolError), open_text(self.store, path)[0] as file:
            return b"\0" not in file.read(BINARY_PROBE)
        self.incomplete = True
        return False

    def _by_git(self, below: str) -> Iterator[str]:
        folder = os.path.join(self.folder, below)
        names = self._ignores.unignored(folder)
        if names is None:
            yield from self._by_walk(below)
        for name in names or ():
            if name.endswith("/"):
                yield from self._by_git(below + name)
            elif self._wanted(below + name) and self.store.kind(os.path.join(folder, name)) == "file":
                yield below + name

    def _by_walk(self, top: str) -> Iterator[str]:
        pending = [top]
        while pending:
            self.programs.check()
            below = pending.pop()
            try:
                entries = list(os.scandir(os.path.join(self.folder, below)))
            except OSError:
                self.incomplete = True
                continue
            if self._heeds_rules and below != top and any(entry.name == ".git" for entry in entries):
                yield from self._by_git(below)
                continue
            for entry in entries:
                if entry.name != ".git" and entry.is_dir(follow_symlinks=False):
                    pending.append(f"{below}{entry.name}/")
                elif entry.name != ".git" and entry.is_file(follow_symlinks=False):
                    yield below + entry.name


def _batches(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Output in pieces that hold only whole names, with a NUL between them."""
    rest = b""
    for chunk in chunks:
        names, _, rest = (rest + chunk).rpartition(b"\0")
        if names:
            yield names
