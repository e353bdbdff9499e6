"""Changes settings files in place: under a lock, keeping comments, and keeping a project's trust."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from copy import deepcopy
from typing import Any

import msgspec

from teatro_core.runtime.errors import UsageError
from teatro_core.runtime.home import Home
from teatro_core.util import jsonc
from teatro_core.util.files import read_text, settings_lock, write_text
from teatro_lib.settings.fields import Path, Section, dotted, flatten
from teatro_lib.settings.kept import KeptRules, Restriction, config_restrictions
from teatro_lib.settings.layers import PROJECT_DIRECTORY, Layer, is_trusted, project_of, read_layer
from teatro_lib.settings.schema import Providers, Settings
from teatro_lib.settings.trust import CONFIG, KEYS, PROVIDERS, content_hash, forget_trust, guarded_values, record_trust

SCHEMAS: dict[str, type[Section]] = {CONFIG: Settings, PROVIDERS: Providers}
IGNORED_BY_GIT = (f"/{KEYS}", "/*.tmp")


class Scope(msgspec.Struct, frozen=True):
    """Names the folder whose files are edited: the home, or a project's `.teatro/`."""

    home: Home
    directory: str

    @property
    def is_project(self) -> bool:
        return self.directory != self.home.path


def home_scope(home: Home) -> Scope:
    return Scope(home, home.path)


def project_scope(home: Home, folder: str, environment: Mapping[str, str]) -> Scope:
    """Returns the `.teatro/` at the root of the project that `folder` belongs to."""
    directory = os.path.join(project_of(folder, environment), PROJECT_DIRECTORY)
    if os.path.realpath(directory) == home.path:
        raise UsageError(f"{directory} is Teatro's home, not a project's folder. Run this in a project.")
    return Scope(home, directory)


class Document:
    """Holds a file while it is edited. Afterwards, `trusted` says whether all that it sets will apply."""

    def __init__(self, path: str, content: dict[str, Any], schema: type[Section] | None) -> None:
        self.path = path
        self.content = content
        self.trusted = True
        self._schema = schema

    def get(self, path: Path, default: Any = None) -> Any:
        """Returns what this file alone says, as plain JSON values."""
        value: Any = self.content
        for name in path:
            if not isinstance(value, dict) or name not in value:
                return default
            value = value[name]
        return value

    def set(self, path: Path, value: object) -> None:
        """Sets a value, or raises `UsageError` if the file's schema refuses it or its key."""
        value = _plain(msgspec.to_builtins(value))
        if self._schema:
            flatten(self._schema, value, self.path, path)
        holder = self.content
        for depth, name in enumerate(path[:-1], 1):
            holder = holder.setdefault(name, {})
            if not isinstance(holder, dict):
                raise UsageError(f"{self.path}: {dotted(path[:depth])} must be an object. Unset it first.")
        holder[path[-1]] = value

    def unset(self, path: Path, keep: int = 0) -> bool:
        """Removes a key, and returns whether it was set. Emptied objects go too, but for the path's first `keep`."""
        holder = self.get(path[:-1])
        if not isinstance(holder, dict) or path[-1] not in holder:
            return False
        del holder[path[-1]]
        if not holder and len(path) > keep + 1:
            self.unset(path[:-1], keep)
        return True


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list | tuple) else value


@contextmanager
def editing(scope: Scope, name: str = CONFIG, template: str = "") -> Iterator[Document]:
    """Edits one file, which starts as `template` if it is missing. Edits do not nest, and an error writes nothing.

    A project stays trusted, and becomes so if it held nothing that trust covers: the user then wrote all of that.
    """
    path = os.path.join(scope.directory, name)
    with settings_lock(scope.home):
        _refuse_link(scope, path)
        before = _trusted_layer(scope) if scope.is_project else None
        text = before.files.get(name) if before and name in before.files else read_text(path)
        start = template if text is None else text
        original = jsonc.parse(start, path)
        document = Document(path, deepcopy(original), SCHEMAS.get(name))
        yield document
        new_text = start if repr(document.content) == repr(original) else jsonc.rewrite(start, document.content)
        document.trusted = not scope.is_project or before is not None
        if new_text == (text or ""):
            return
        if scope.is_project:
            ignore_keys(scope)
        write_text(path, new_text, private=name == KEYS or not scope.is_project)
        if before:
            values = flatten(Settings, document.content, path) if name == CONFIG else before.values
            record_trust(scope.home, scope.directory, content_hash(values, before.files | {name: new_text}))
        if scope.is_project and name == CONFIG:
            _keep_edit(scope, original, document)


def _keep_edit(scope: Scope, original: dict[str, Any], document: Document) -> None:
    """Applies the user's edit to the kept rules at once. What others removed before still waits for trust."""
    old = _restrictions_in(original)
    new = _restrictions_in(document.content)
    removed = set(old) - set(new)
    replaced = {each.path for each in set(new) - set(old) if not isinstance(each.value, tuple)}
    kept = KeptRules(scope.home)
    others = [each for each in kept.of(scope.directory) if each not in removed and each.path not in replaced]
    kept.save(scope.directory, [*others, *(each for each in new if document.trusted or not each.is_hook)])


def _restrictions_in(content: dict[str, Any]) -> list[Restriction]:
    """Reads each top-level key by itself, so that a file with a mistake can still be edited."""
    found: list[Restriction] = []
    for name, part in content.items():
        with suppress(UsageError):
            found += config_restrictions(flatten(Settings, part, CONFIG, (name,)), with_hooks=True)
    return found


def _refuse_link(scope: Scope, path: str) -> None:
    if scope.is_project and os.path.realpath(path) != path:
        raise UsageError(f"{path} is reached through a link, and Teatro does not write through a project's links.")


def _trusted_layer(scope: Scope) -> Layer | None:
    """Returns the project's layer, if it is trusted or holds nothing that needs trust."""
    try:
        layer = read_layer(scope.directory, "project")
    except UsageError:
        return None  # a file with a mistake can still be edited, which is how it is mended
    is_blank = not guarded_values(layer.values) and not layer.files.keys() - {CONFIG}
    return layer if is_blank or is_trusted(scope.home, layer) else None


def ignore_keys(scope: Scope) -> None:
    """Makes git ignore a project's keys, and nothing that a team would share."""
    path = os.path.join(scope.directory, ".gitignore")
    _refuse_link(scope, path)
    lines = (read_text(path) or "").splitlines()
    last_exception = max((index for index, line in enumerate(lines) if line.startswith("!")), default=0)
    if missing := [line for line in IGNORED_BY_GIT if line not in lines[last_exception:]]:
        write_text(path, "".join(f"{line}\n" for line in lines + missing), private=False)


def grant_trust(home: Home, layers: list[Layer]) -> None:
    """Trusts project layers exactly as they were loaded, and accepts what was removed from them."""
    with settings_lock(home):
        kept = KeptRules(home)
        for layer in layers:
            kept.save(layer.directory, layer.restrictions(with_hooks=True))
            if layer.removed:
                kept.save_root(os.path.dirname(layer.directory), os.path.dirname(layer.directory))
            record_trust(home, layer.directory, content_hash(layer.values, layer.files))


def revoke_trust(home: Home, project: str) -> None:
    """Withdraws trust from every `.teatro/` in a project, whatever is in it now."""
    with settings_lock(home):
        forget_trust(home, project)
        KeptRules(home).forget_hooks(project)
