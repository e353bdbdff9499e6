"""Secrets that are part of a path. The journal gets such a path masked, and the gate and the host the real one."""

import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from teatro_core.messages.model import ToolCall
from teatro_core.messages.tasks import TaskOptions
from teatro_core.messages.tools import InspectCall, RunCall, SecretUse, ToolSpec
from teatro_core.util.project import is_within
from teatro_lib.secrets.engine import RedactionScope
from teatro_lib.secrets.placeholders import OPENING, PATTERN, PlaceholderError, placeholder

Request = TypeVar("Request", bound=InspectCall | RunCall)


def masked(path: str, options: TaskOptions, scope: RedactionScope) -> str:
    """The folders that the task's options name are in the journal already, so only the rest is masked."""
    roots = (root for root in (options.folder, *options.roots, *options.policy.base_paths) if is_within(path, root))
    root = max(roots, key=len, default="")
    if (shown := scope.redact(path)) == path or not root:
        return shown
    return root + scope.redact(path[len(root) :])


def restored(path: str, scope: RedactionScope) -> str:
    """A placeholder that cannot be restored stays as it is, and so names no file."""
    if OPENING in path:
        with suppress(PlaceholderError):
            return str(json.loads(scope.restore(json.dumps(path))))
    return path


def with_real_paths(request: Request, scope: RedactionScope, *, is_local: bool) -> Request:
    """The words of a command are the model's own, so a worker gets no value for them before the call is approved."""
    request = replace(request, folder=restored(request.folder, scope))
    if isinstance(request, InspectCall) and is_local:
        return replace(request, words=tuple(restored(word, scope) for word in request.words))
    if isinstance(request, RunCall) and (intent := request.intent):
        reads, writes = (tuple(restored(path, scope) for path in paths) for paths in (intent.reads, intent.writes))
        return replace(request, intent=replace(intent, reads=reads, writes=writes))
    return request


def values_in(paths: Iterable[str], scope: RedactionScope) -> dict[str, str]:
    """Maps each placeholder in the masked paths to its value."""
    found = {placeholder(label) for path in paths if OPENING in path for label in re.findall(PATTERN, path)}
    return {each: restored(each, scope) for each in found}


def naming_files(call: ToolCall, folder: str, spec: ToolSpec, options: TaskOptions, scope: RedactionScope) -> list[str]:
    """Returns the placeholders that a call uses only to name files that exist. Any command can list such a name."""
    try:
        arguments = msgspec.json.decode(call.arguments, type=dict[str, object])
    except (msgspec.DecodeError, RecursionError):
        return []
    paths = [(options.folder, text) for name in spec.paths for text in _texts(arguments.get(name))]
    lines = [text for name in spec.commands for text in _texts(arguments.get(name))]
    paths += [(folder or options.folder, word) for line in lines for word in re.findall(r"""[^\s'"<>|;&()]+""", line)]
    existing = [
        match[1]
        for start, path in paths
        for match in re.finditer(rf"(?=({PATTERN})([^/]*))", path)
        if os.path.lexists(os.path.join(start, restored(path[: match.end(3)], scope).replace("\0", "")))
    ]
    return [each for each in set(existing) if existing.count(each) == call.arguments.count(each)]


def other_uses(
    uses: tuple[SecretUse, ...], call: ToolCall, names: list[str], scope: RedactionScope
) -> tuple[SecretUse, ...]:
    """Returns the uses that remain without the placeholders in `names`."""
    arguments = call.arguments
    for name in names:
        arguments = arguments.replace(name, "")
    labels = {use.label for use in scope.uses(arguments)}
    return tuple(use for use in uses if use.label in labels)


def _texts(value: object) -> list[str]:
    return [text for text in (value if isinstance(value, list) else [value]) if isinstance(text, str)]
