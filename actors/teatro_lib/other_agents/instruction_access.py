"""Decides which files may be sent as instructions. No call is made for them, so the gate never sees them."""

import os
import stat
from contextlib import suppress

import msgspec

from teatro_core.messages.policy import READ_PATHS
from teatro_core.messages.tasks import TaskOptions
from teatro_core.util.files import read_as_utf8
from teatro_core.util.project import is_within
from teatro_lib.policy.paths import is_hidden, path_matches, shown
from teatro_lib.policy.patterns import PatternError, matches
from teatro_lib.policy.rules import names_tool
from teatro_lib.secret_files import is_secret

MAX_SETTINGS_SIZE = 1_000_000


class _Settings(msgspec.Struct, rename="camel"):
    claude_md_excludes: tuple[str, ...] = ()


def is_blocked(path: str, options: TaskOptions) -> bool:
    return is_hidden(path, options) or any(is_within(path, hidden) for hidden in options.sandbox.hidden)


def is_unfit_target(path: str, options: TaskOptions) -> bool:
    """Whether an import or a link leads to a file of secrets, or to one that the user's rules keep from `read_file`."""
    name = shown(path, options)
    if is_secret(name) or "/.git/" in f"/{name.lower()}" or path.startswith(("/proc/", "/sys/", "/dev/")):
        return True
    restrictions = [rule for rule in options.policy.rules if rule.action != "allow"]
    of_paths = (rule.pattern.lower() for rule in restrictions if rule.tool == READ_PATHS)
    if any(path_matches(pattern, path.lower(), options.project.lower()) for pattern in of_paths):
        return True
    rules = [rule for rule in restrictions if names_tool(rule.tool, "read_file")]
    try:
        return any(matches(rule.pattern, text) for rule in rules for text in (name, path))
    except PatternError:
        return True


def is_shared(folder: str) -> bool:
    """Whether another user could have put a file in a folder, as in /tmp."""
    try:
        status = os.stat(folder)
    except OSError:
        return True
    return status.st_uid not in (0, os.getuid()) or bool(status.st_mode & stat.S_IWOTH)


def excluded_globs(settings_files: list[str]) -> tuple[str, ...]:
    """Returns the absolute paths that Claude Code's `claudeMdExcludes` leaves out."""
    globs: tuple[str, ...] = ()
    for path in settings_files:
        if b"claudeMdExcludes" in (data := read_as_utf8(path, MAX_SETTINGS_SIZE)):
            with suppress(msgspec.DecodeError, RecursionError):
                globs += msgspec.json.decode(data, type=_Settings).claude_md_excludes
    return globs
