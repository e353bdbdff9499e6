"""Paths as tools take and show them."""

import os
import re

from teatro_actors.executor.tool import ToolError
from teatro_actors.executor.workspace import Workspace
from teatro_core.util.project import is_within
from teatro_lib.policy.path_rules import is_unreadable
from teatro_lib.policy.paths import is_hidden

_TEST_PATH = r"(^|/)(tests?|specs?|__tests__)(/|$)|(^|/)test[_-][^/]*$|([._-](tests?|spec)|[a-z]Tests?|/tests?)\.\w+$"


def real(path: str, workspace: Workspace) -> str:
    if "\0" in path:
        raise ToolError("A path cannot hold a NUL character.")
    return workspace.resolve(path)


def entry(path: str, workspace: Workspace) -> str:
    """Like `real`, but a link stands for itself: to move or delete one must leave its target alone."""
    folder, name = os.path.split(path.rstrip("/"))
    if name in ("", ".", "..", "~") or "\0" in name:
        return real(path, workspace)
    return os.path.join(real(folder, workspace), name)


def shown(path: str, workspace: Workspace) -> str:
    """A real path in the short form that a later call can use."""
    return printable(path.removeprefix(workspace.options.folder.rstrip("/") + "/"))


def printable(name: str) -> str:
    """Quotes a name that would otherwise break the lines of a listing."""
    return name if name.isprintable() else repr(name)


def is_left_out(path: str, workspace: Workspace) -> bool:
    """Whether listings and searches must pass over a real path."""
    home, project = workspace.home.path, workspace.options.project
    if is_within(path, home) and not (project != home and is_within(project, home) and is_within(path, project)):
        return True
    return is_hidden(path, workspace.options) or is_unreadable(path, workspace.options)


def is_test_path(path: str) -> bool:
    """Judges a path within the project by the names that the common test runners look for."""
    return re.search(_TEST_PATH, path) is not None
