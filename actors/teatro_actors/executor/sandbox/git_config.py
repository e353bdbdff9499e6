"""Reads git's config files without running git, which a stranger's config could turn against us."""

import os
import re
from typing import NamedTuple

LARGEST_FILE = 2**20

# What `git init`, `git clone` and branch tracking write. None of these names a program or a place to write to.
HARMLESS = {
    "core": {
        *("repositoryformatversion", "filemode", "bare", "logallrefupdates", "ignorecase", "precomposeunicode"),
        *("symlinks", "autocrlf"),
    },
    "extensions": {"objectformat", "refstorage"},
    "user": {"name", "email"},
    "branch": {"remote", "pushremote", "merge", "rebase", "description", "vscode-merge-base"},
    "remote": {"url", "pushurl", "fetch", "push", "prune", "tagopt"},
    "pull": {"rebase", "ff"},
    "push": {"default", "autosetupremote"},
    "submodule": {"url", "active"},
}


class Entry(NamedTuple):
    """`header` and `line` are as written. A line that is not understood has no `key`."""

    section: str
    key: str
    value: str
    header: str
    line: str


def read_text(path: str) -> str:
    """The start of a regular file, or nothing."""
    try:
        if not os.path.isfile(path):
            return ""
        with open(path, "rb") as file:
            return os.fsdecode(file.read(LARGEST_FILE)).replace("\0", "")
    except OSError:
        return ""


def parse(text: str) -> list[Entry]:
    entries, section, header = [], "", ""
    for raw in text.removeprefix("\ufeff").split("\n"):
        line = raw.strip(" \t\r")
        while line.startswith("[") and (start := re.match(r'\[([\w.-]+)(?:\s+"(?:[^"\\]|\\.)*")?\]', line)):
            section, header, line = start[1].lower(), start[0], line[start.end() :].lstrip(" \t\r")
        if not line or line[0] in "#;":
            continue
        key, _, value = line.partition("=")
        if line.endswith("\\") or line.startswith("["):
            key = ""
        entries.append(Entry(section, key.strip().lower(), _unquote(value), header, line))
    return entries


def values(entries: list[Entry], section: str, key: str) -> list[str]:
    return [entry.value for entry in entries if (entry.section, entry.key) == (section, key) and entry.value]


def is_harmless(entry: Entry) -> bool:
    return entry.key in HARMLESS.get(entry.section, ()) and "::" not in entry.value  # `ext::` runs a program


def _unquote(value: str) -> str:
    kept = []
    for index, part in enumerate(value.strip().split('"')):
        unquoted = part if index % 2 else part.partition("#")[0].partition(";")[0]
        kept.append(unquoted if unquoted == part else unquoted.rstrip())
        if unquoted != part:
            break
    return "".join(kept)
