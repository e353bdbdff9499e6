"""Finds the files that hidden patterns cover, because a sandbox hides paths and not patterns."""

import glob
import os
import re
from collections import deque
from fnmatch import translate
from itertools import islice

from teatro_lib.policy.paths import path_matches

MAX_ENTRIES = 200_000
MAX_FOUND = 500
NOT_SEARCHED = frozenset((".git", "node_modules", ".venv", "venv", "__pycache__"))


def find_hidden(patterns: list[str], project: str) -> tuple[list[str], bool]:
    """Returns the topmost paths that the patterns cover, and whether that is all of them."""
    found: list[str] = []
    deep = []
    for pattern in patterns:
        is_anchored = "/" in pattern.rstrip("/")
        pattern = pattern.rstrip("/").removesuffix("/**")
        if "**" in pattern or not is_anchored:
            deep.append(pattern.lower())
            continue
        candidates = glob.iglob(_without_brackets(pattern), root_dir=project, include_hidden=True)
        paths = (os.path.normpath(os.path.join(project, path)) for path in candidates)
        anchored = os.path.join(".", pattern)
        found += islice((path for path in paths if path_matches(anchored, path, project)), MAX_FOUND + 1)
    is_complete = _walk(deep, project, found) if deep else True
    found = list(dict.fromkeys(found))
    return found[:MAX_FOUND], is_complete and len(found) <= MAX_FOUND


def _without_brackets(pattern: str) -> str:
    """Widens a pattern for the standard library, which finds candidates quickly but reads brackets in another way."""
    return re.sub(r"\[[^/]*", "*", pattern)


def _walk(patterns: list[str], project: str, found: list[str]) -> bool:
    """Goes breadth first, so that a limit drops the deepest paths. Returns whether it saw all."""
    last_names = (_without_brackets(pattern).rstrip("/").rpartition("/")[2] for pattern in patterns)
    could_match = re.compile("|".join(map(translate, last_names)), re.IGNORECASE).match
    folders, seen = deque([project]), 0
    while folders and seen < MAX_ENTRIES:
        try:
            with os.scandir(folders.popleft()) as entries:
                for entry in entries:
                    seen += 1
                    if could_match(entry.name) and any(
                        path_matches(pattern, entry.path.lower(), project.lower()) for pattern in patterns
                    ):
                        found.append(entry.path)
                    elif entry.is_dir(follow_symlinks=False) and entry.name not in NOT_SEARCHED:
                        folders.append(entry.path)
        except OSError:
            continue  # a command cannot list it either
    return not folders
