"""Reads and edits git's config files without running git, which a stranger's config could turn against us."""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from teatro_core.util.files import read_start
from teatro_lib.git import HARMLESS_VALUES

MAX_FILE_SIZE = 2**20

# None of these names a program or a place to write to. Git and its tools keep adding keys, so any other may.
HARMLESS = {
    "core": {
        *("repositoryformatversion", "filemode", "bare", "logallrefupdates", "ignorecase", "precomposeunicode"),
        *("symlinks", "autocrlf", "eol", "safecrlf", "quotepath", "whitespace", "abbrev", "commentchar"),
        *("sparsecheckout", "sparsecheckoutcone", "untrackedcache", "compression", "longpaths", "excludesfile"),
    },
    "extensions": {"objectformat", "refstorage", "worktreeconfig"},
    "user": {"name", "email", "useconfigonly"},
    "branch": {"remote", "pushremote", "merge", "rebase", "description", "vscode-merge-base", "sort", "autosetupmerge"},
    "remote": {"url", "pushurl", "fetch", "push", "prune", "tagopt", "pushdefault", "gh-resolved"},
    "pull": {"rebase", "ff"},
    "push": {"default", "autosetupremote", "followtags"},
    "fetch": {"prune", "prunetags"},
    "submodule": {"url", "active", "branch"},
    "commit": {"verbose", "cleanup"},
    "diff": {"algorithm", "renames", "colormoved", "context", "mnemonicprefix", "noprefix"},
    "merge": {"ff", "conflictstyle", "log"},
    "rebase": {"autostash", "autosquash", "updaterefs"},
    "init": {"defaultbranch"},
    "log": {"date", "decorate", "follow"},
    "gc": {"auto"},
    "tag": {"sort"},
    "lfs": {"repositoryformatversion", "access", "locksverify", "fetchinclude", "fetchexclude", "concurrenttransfers"},
}
HARMLESS_SECTIONS = {"advice", "color", "column", "index", "pack", "rerere", "status"}
# These say how the repository is stored or what it is tied to, which undo must not change.
STRUCTURAL = ("core.bare", "core.repositoryformatversion", "core.sparse", "extensions.", "lfs.", "index.")
# With a long option or an argument, an alias could write a file or name a program.
HARMLESS_ALIAS = re.compile(r"(add|branch|checkout|commit|diff|log|show|status|switch)( -[abmpsv]+)*")


class Entry(NamedTuple):
    """`header` and `line` are as written. A line that is not understood has no `key`."""

    section: str
    key: str
    value: str
    header: str
    line: str


def read_text(path: str) -> str:
    """Returns the start of a regular file, or nothing."""
    return os.fsdecode(read_start(path, MAX_FILE_SIZE)).replace("\0", "")


def parse(text: str) -> list[Entry]:
    return [entry for _, entry in _lines(text) if entry]


def edit(text: str, remove: list[Entry], add: list[Entry]) -> str:
    """All other lines stay as they are written. New entries go to the end."""
    unwanted, kept, header = set(remove), [], None
    for raw, entry in _lines(text):
        if entry is None or entry not in unwanted:
            kept.append(raw)
        elif headers := raw[: raw.rindex(entry.line)].strip():
            kept.append(headers)
    text = "\n".join(kept)
    if add and text and not text.endswith("\n"):
        text += "\n"
    for entry in add:
        if entry.header != header:
            text += f"{(header := entry.header)}\n"
        text += f"\t{entry.line}\n"
    return text


def _lines(text: str) -> Iterator[tuple[str, Entry | None]]:
    """A value that goes on after a backslash counts as one line."""
    section, header = "", ""
    lines = iter(text.removeprefix("\ufeff").split("\n"))
    for raw in lines:
        line = raw.lstrip(" \t\r")
        while line.startswith("[") and (start := re.match(r'\[([\w.-]+)(?:\s+"(?:[^"\\]|\\.)*")?\]', line)):
            section, header, line = start[1].lower(), start[0], line[start.end() :].lstrip(" \t\r")
        if not line or line[0] in "#;":
            yield raw, None
            continue
        parts = [line]
        while _goes_on(parts[-1]) and (more := next(lines, None)) is not None:
            parts.append(more)
        line = "\n".join(parts).rstrip(" \t\r")
        key, _, value = line.partition("=")
        if len(parts) > 1 or line.endswith("\\") or not re.fullmatch(r"[\w-]+\s*", key):
            key = ""
        yield "\n".join([raw, *parts[1:]]), Entry(section, key.strip().lower(), _unquote(value), header, line)


def _goes_on(line: str) -> bool:
    line = line.removesuffix("\r")
    return (len(line) - len(line.rstrip("\\"))) % 2 == 1


def values(entries: list[Entry], section: str, key: str) -> list[str]:
    return [entry.value for entry in entries if (entry.section, entry.key) == (section, key) and entry.value]


def is_harmless(entry: Entry) -> bool:
    if entry.key and entry.section == "alias":
        return bool(HARMLESS_ALIAS.fullmatch(entry.value))
    if entry.header == '[filter "lfs"]' and entry.key in ("clean", "smudge", "process", "required"):
        return entry.value in HARMLESS_VALUES and (entry.key == "required") == (" " not in entry.value)
    if entry.key and entry.section in HARMLESS_SECTIONS:
        return True
    return entry.key in HARMLESS.get(entry.section, ()) and "::" not in entry.value  # `ext::` runs a program


def is_preference(name: str) -> bool:
    """Whether a setting such as `user.name` runs nothing and belongs to no remote or branch. Undo restores these."""
    section, _, key = name.lower().partition(".")
    if not re.fullmatch(r"[a-z][a-z0-9-]*", key) or name.lower().startswith(STRUCTURAL):
        return False
    return section in HARMLESS_SECTIONS or key in HARMLESS.get(section, ())


def _unquote(value: str) -> str:
    kept = []
    for index, part in enumerate(value.strip().split('"')):
        unquoted = part if index % 2 else part.partition("#")[0].partition(";")[0]
        kept.append(unquoted if unquoted == part else unquoted.rstrip())
        if unquoted != part:
            break
    return "".join(kept)
