"""Adds servers to an mcp.json, and removes them."""

import os

import msgspec

from teatro.config.mcp_servers import check_url, parameters_of
from teatro_core.runtime.errors import NotFoundError, UsageError
from teatro_core.util.values import names_secret
from teatro_lib.mcp.config import FILE, MAX_NAME_LENGTH, Entry, checked_entry, section_of, slug
from teatro_lib.settings.edit import Document, Scope, editing


def add_server(scope: Scope, name: str, entry: Entry, *, overwrite: bool = False) -> Document:
    if slug(name) != name:
        raise UsageError(
            f"A name has up to {MAX_NAME_LENGTH} letters, digits, dashes and single underscores, such as docs."
        )
    checked_entry(msgspec.to_builtins(entry))
    if entry.url and "${" not in entry.url:
        check_url(entry.url)
    _keep_secrets_out(scope, entry)
    with editing(scope, FILE) as document:
        path = (section_of(document.content, name), name)
        if document.get(path) is not None and not overwrite:
            raise UsageError(f"{document.path} has a server named {name}. Replace it with --force.")
        document.set(path, {key: value for key, value in msgspec.to_builtins(entry).items() if value})
    return document


def change_server(scope: Scope, name: str, key: str, value: object) -> Document:
    """Sets one key of a server's entry, or with None removes it."""
    with editing(scope, FILE) as document:
        path = _path_of(document, name)
        if value is None:
            document.unset((*path, key), keep=2)
        else:
            earlier = checked_entry(document.get(path))
            document.set((*path, key), value)
            _keep_secrets_out(scope, checked_entry(document.get(path)), earlier)
        checked_entry(document.get(path))
    return document


def remove_server(scope: Scope, name: str) -> Document:
    with editing(scope, FILE) as document:
        document.unset(_path_of(document, name), keep=1)
    return document


def _keep_secrets_out(scope: Scope, entry: Entry, earlier: Entry | None = None) -> None:
    if scope.is_project and (new := _secrets(entry) - _secrets(earlier or Entry())):
        raise UsageError(
            f"{min(new)[0]} looks like a secret, and a project's mcp.json is shared through git. "
            "Write ${VARIABLE} or ${vault:NAME} for its value, in single quotes in a shell."
        )


def _secrets(entry: Entry) -> set[tuple[str, str]]:
    """Finds the secrets that are written out in an entry, each after a name that is safe to show."""
    from teatro_lib.secrets.detect import detect
    from teatro_lib.secrets.heuristics import is_secret_variable

    tables = [*entry.env.items(), *entry.headers.items()]
    found = {(name, value) for name, value in tables if names_secret(name)}
    found |= {pair for pair in parameters_of(entry) if is_secret_variable(*map(os.fsencode, pair))}
    texts = [*tables, ("Part of the address", entry.url), *(("An argument", word) for word in entry.args)]
    found |= {(name, os.fsdecode(each.secret)) for name, text in texts for each in detect(os.fsencode(text))}
    return {(name, value) for name, value in found if "${" not in value}


def _path_of(document: Document, name: str) -> tuple[str, str]:
    path = (section_of(document.content, name), name)
    if document.get(path) is None:
        raise NotFoundError(
            f"{document.path} has no server named {name!r}. `teatro mcp status` shows where each is set."
        )
    return path
