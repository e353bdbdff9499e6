"""Shows, parses and changes settings for `teatro config`."""

from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct

from teatro_core.runtime.errors import NotFoundError, UsageError
from teatro_core.util.values import names_secret
from teatro_lib.settings.edit import Scope, editing
from teatro_lib.settings.fields import Field, Path, Section, choices, dotted, find_field, flatten, value_at
from teatro_lib.settings.layers import Loaded
from teatro_lib.settings.providers import Registry
from teatro_lib.settings.schema import USER_ONLY, Providers, Settings

MASK = "********"
BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


class SettingRow(Struct, frozen=True):
    """Describes one value in force. For a list that layers add to, `layer` and `source` name them all."""

    key: str
    value: Any
    layer: str
    source: str


def path_of(key: str) -> Path:
    return tuple(key.split("."))


def masked(field: Field, value: Any) -> Any:
    """Converts a setting to plain JSON values, with its secrets masked."""
    if field.is_value:
        return MASK if field.key.secret and value else msgspec.to_builtins(value)
    parts = value if field.is_table else {name: getattr(value, m.attribute) for name, m in field.members.items()}
    return {name: masked(child, part) for name, part in parts.items() if (child := field.child(name))}


def merged_view(loaded: Loaded) -> dict[str, Any]:
    providers = Providers(Registry(loaded).entries)
    return dict(masked(Field(Settings), loaded.settings) | _without_unset(masked(Field(Providers), providers)))


def _without_unset(values: dict[str, Any]) -> dict[str, Any]:
    kept = {name: _without_unset(part) if isinstance(part, dict) else part for name, part in values.items()}
    return {name: part for name, part in kept.items() if part is not None}


def get_setting(loaded: Loaded, key: str) -> Any:
    return masked(find_field(Settings, path_of(key), "config get"), value_at(loaded.settings, path_of(key)))


def setting_rows(loaded: Loaded) -> list[SettingRow]:
    """Lists every value in force, with the layer that set it."""

    def rows(path: Path, field: Field, value: Any) -> list[SettingRow]:
        if field.is_value:
            kinds = "+".join(dict.fromkeys(layer.kind for layer in loaded.sources.get(path, ()))) or "built-in"
            return [SettingRow(dotted(path), value, kinds, loaded.source_of(path))]
        children = ((name, field.child(name)) for name in value)
        return [row for name, child in children if child for row in rows((*path, name), child, value[name])]

    return rows((), Field(Settings), masked(Field(Settings), loaded.settings))


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def read_value(root: type[Section], path: Path, words: list[str], source: str) -> Any:
    """Converts what the user typed to the setting's type. It may be JSON, a word or the items of a list."""
    field = find_field(root, path, source)
    text = words[0]
    readings: list[Any] = [words]
    if len(words) == 1:
        is_names = field.key.merge == "replace"  # a rule or a pattern may hold a comma, a name cannot
        items = [item.strip() for item in text.split(",") if item.strip()] if is_names else words
        readings = [text, items]
        if choices(field.type) == ["true", "false"]:
            readings = [BOOLEANS.get(text.lower(), text)]
        with suppress(msgspec.DecodeError, UnicodeError):
            decoded = msgspec.json.decode(text)
            is_whole = isinstance(decoded, list | dict) or (decoded is None and not field.is_list)
            readings = [decoded] if is_whole else [decoded, *readings]
    errors = []
    for reading in readings:
        try:
            flatten(root, reading, source, path)
            return reading
        except UsageError as error:
            errors.append(error)
    raise errors[-1] if field.is_list else errors[readings.index(text) if field.key.check and text in readings else 0]


def set_setting(scope: Scope, key: str, words: list[str]) -> str:
    """Saves a value, and returns the file's path."""
    with editing(scope) as document:
        if scope.is_project and find_field(Settings, path_of(key), document.path).key.untrusted is USER_ONLY:
            raise UsageError(f"A project cannot set {key}. Save it in your own settings, without --project.")
        document.set(path_of(key), read_value(Settings, path_of(key), words, document.path))
    return document.path


def unset_setting(scope: Scope, key: str) -> str:
    """Removes a key, even one that is no setting, and returns the file's path."""
    with editing(scope) as document:
        if not (document.unset(path_of(key)) or document.unset((key,))):
            find_field(Settings, path_of(key), document.path)
            raise NotFoundError(f"{key} is not set in {document.path}.")
    return document.path


def shadow_notice(loaded: Loaded, scope: Scope, path: Path) -> str | None:
    """Explains why a value that was just saved is not the one in force, if it is not."""
    if any(item.layer.directory == scope.directory and item.path[: len(path)] == path for item in loaded.waiting):
        return loaded.trust_notice()
    layers = loaded.sources.get(path, [])
    if layers and all(layer.directory != scope.directory for layer in layers):
        return f"Here {dotted(path)} is still decided by {loaded.source_of(path)}."
    return None


def without_secrets(value: Any, name: str = "") -> Any:
    """A reference to a variable stays in sight, since it tells what the project would get."""
    if isinstance(value, dict):
        return {inner: without_secrets(part, inner) for inner, part in value.items()}
    return MASK if isinstance(value, str) and names_secret(name) and "$" not in value else value
