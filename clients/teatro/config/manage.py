"""Adds, changes and removes providers, models and keys."""

import subprocess
from collections.abc import Mapping
from typing import Any

from teatro.config.choice import AUTO, Chooser
from teatro.config.keys import clean_key
from teatro_core.runtime.errors import NotFoundError, UsageError
from teatro_core.util.values import names_secret, origin_of
from teatro_lib.packages import require_protocol
from teatro_lib.settings.edit import Document, Scope, editing, home_scope
from teatro_lib.settings.fields import Path, suggest
from teatro_lib.settings.presets import PRESETS
from teatro_lib.settings.providers import BARE_ADDRESS, Provider, Registry
from teatro_lib.settings.trust import KEYS, PROVIDERS

Changes = Mapping[Path, Any]


def save_provider(registry: Registry, scope: Scope, name: str, changes: Changes) -> str:
    """Adds a provider or changes some of its values. Returns the file."""
    if not name or not all(c.isalnum() or c in "-_." for c in name) or name in (BARE_ADDRESS, AUTO):
        raise UsageError(f"{name!r} cannot name a provider. Use letters, digits and hyphens, but not auto or custom.")
    preset = changes.get(("preset",))
    if preset and preset not in PRESETS:
        raise UsageError(f"There is no preset {preset!r}. {suggest(preset, PRESETS)}")
    require_protocol(changes.get(("protocol",)))
    if name not in registry.names and not preset and ("baseUrl",) not in changes:
        raise UsageError(f"{name} is not a preset, so it needs --base-url. {suggest(name, PRESETS)}")
    if scope.is_project:
        _refuse_secret_headers(name, changes)
    path = ("providers", name)
    with editing(scope, PROVIDERS) as document:
        _apply(document, path, changes)
    if address := changes.get(("baseUrl",)):
        _bind_saved_key(scope, document.get((*path, "apiKeyRef"), name), origin_of(address))
    return document.path


def _refuse_secret_headers(name: str, changes: Changes) -> None:
    from teatro_lib.secrets.detect import detect

    for path, value in changes.items():
        if path[0] == "headers" and value and (names_secret(path[-1]) or detect(value.encode())):
            raise UsageError(
                f"The header {path[-1]} looks like a secret, and git would commit the project's {PROVIDERS}. "
                f"Leave out --project, or save it with `teatro keys set {name} --project` "
                f"and name its header with --option keyHeader={path[-1]}."
            )


def _apply(document: Document, path: Path, changes: Changes) -> None:
    if document.get(path) is None:
        document.set(path, {})
    for part, value in changes.items():
        document.set((*path, *part), value)


def _bind_saved_key(scope: Scope, ref: str, origin: str) -> None:
    """A key that was saved before its provider was added belongs to that provider from now on."""
    if ref in PRESETS and PRESETS[ref].hosted:
        return
    for each in {scope, home_scope(scope.home)}:
        with editing(each, KEYS) as document:
            if document.get((ref, "key")) and not document.get((ref, "origin")):
                document.set((ref, "origin"), origin)


def remove_provider(scope: Scope, name: str) -> str:
    """Removes a provider and its models, and unsets it as the current one. Its key stays."""
    with editing(scope, PROVIDERS) as document:
        if not document.unset(("providers", name)):
            hint = suggest(name, document.get(("providers",)) or ())
            raise NotFoundError(f"{document.path} has no provider {name!r}. {hint}")
    with editing(scope) as config:
        if name not in PRESETS and config.get(("provider",)) == name:
            config.unset(("provider",))
            config.unset(("model",))
        elif name not in PRESETS and str(config.get(("model",))).startswith(f"{name}/"):
            config.unset(("model",))
    return document.path


def choose_provider(chooser: Chooser, scope: Scope, name: str) -> str:
    """A model in the same file that belongs to another provider is unset. Returns the file."""
    provider = chooser.registry.get(name)
    _require_visible(scope, provider)
    with editing(scope) as config:
        model, before = config.get(("model",)), config.get(("provider",))
        if model and model != AUTO:
            current = chooser.registry.get(before) if before in chooser.registry.names else None
            owner = chooser.split(model, current)[0]
            if owner is None or owner.name != provider.name:
                config.unset(("model",))
        config.set(("provider",), provider.name)
    return config.path


def choose_model(scope: Scope, provider: Provider | None, model: str) -> str:
    """With no provider, only `auto` makes sense. Returns the file."""
    with editing(scope) as config:
        if provider:
            _require_visible(scope, provider)
            config.set(("provider",), provider.name)
        config.set(("model",), f"{provider.name}/{model}" if provider and model != AUTO else model)
    return config.path


def _require_visible(scope: Scope, provider: Provider) -> None:
    if not scope.is_project and not provider.is_global:
        raise UsageError(f"Only this project has the provider {provider.name}. Add --project.")


def locate_model(chooser: Chooser, ref: str, provider_name: str | None = None) -> tuple[Provider, str]:
    """Returns the provider and id that a command's argument stands for."""
    if provider_name:
        named = chooser.registry.get(provider_name)
        return named, named.model_id(ref)
    name = chooser.loaded.settings.provider
    provider, model = chooser.split(
        ref, chooser.registry.get(name) if name in chooser.registry.names and name else None
    )
    return provider or chooser.only_candidate(model), model


def save_model(scope: Scope, provider: Provider, model: str, changes: Changes, unset: tuple[Path, ...] = ()) -> str:
    """Adds a model or changes some of its values. Returns the file."""
    _require_visible(scope, provider)
    if not model.strip():
        raise UsageError("A model needs an id.")
    path = ("providers", provider.name, "models", model)
    with editing(scope, PROVIDERS) as document:
        _apply(document, path, changes)
        for part in unset:
            if not document.unset((*path, *part), keep=len(path)):
                hint = suggest(part[0], document.get(path))
                raise NotFoundError(f"{document.path} sets no {'.'.join(part)} for {model}. {hint}")
    return document.path


def remove_model(scope: Scope, provider: Provider, model: str) -> str:
    path = ("providers", provider.name, "models")
    with editing(scope, PROVIDERS) as document:
        if not document.unset((*path, model), keep=2):
            hint = suggest(model, document.get(path) or ())
            raise NotFoundError(f"{document.path} has no model {provider.name}/{model}. {hint}")
    with editing(scope) as config:
        if config.get(("model",)) == f"{provider.name}/{model}":
            config.unset(("model",))
    return document.path


def origin_for_key(registry: Registry, scope: Scope, ref: str) -> str | None:
    """Returns the origin for a new key of this name, or None if no provider with an address uses the name."""
    users = (registry.get(name) for name in registry.entries) if scope.is_project else ()
    origins = [user.origin for user in users if user.key_ref == ref and user.origin]
    return next(iter(origins or registry.key_origins(ref)), None)


def save_key(scope: Scope, ref: str, value: str, origin: str | None) -> str:
    """Returns the file, which is owner-only and which git ignores."""
    key = clean_key(value, "The key")
    if not key or not ref.strip():
        raise UsageError("The key or its name is empty, so nothing was saved.")
    with editing(scope, KEYS) as document:
        if scope.is_project and _is_tracked(scope):
            raise UsageError(f"git tracks {document.path}, so a key there would be committed. `git rm --cached` it.")
        document.set((ref,), {"key": key} | ({"origin": origin} if origin else {}))
    return document.path


def _is_tracked(scope: Scope) -> bool:
    command = ["git", "-c", "core.fsmonitor=", "ls-files", "--error-unmatch", "--", KEYS]
    try:
        return subprocess.run(command, cwd=scope.directory, capture_output=True, check=False).returncode == 0
    except FileNotFoundError:
        return False


def remove_key(scope: Scope, ref: str) -> str:
    with editing(scope, KEYS) as document:
        if not document.unset((ref,)):
            raise NotFoundError(f"{document.path} has no key {ref!r}. {suggest(ref, document.content)}")
    return document.path
