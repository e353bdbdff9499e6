"""Finds the packages of a monorepo that depend on others, from their manifests."""

import glob
import os
import re
from collections.abc import Iterable

from teatro_actors.executor.quality import packages
from teatro_actors.executor.quality.ecosystems import Folder, package_json
from teatro_core.util.project import is_within

_NAME_SOURCES = {
    "pyproject.toml": r"(?ms)^\[(?:project|tool\.poetry)\](?:(?!^\[).)*?^name\s*=\s*[\"']([^\"']+)",
    "Cargo.toml": r"(?ms)^\[package\](?:(?!^\[).)*?^name\s*=\s*[\"']([^\"']+)",
    "setup.cfg": r"(?m)^name\s*=\s*(\S+)",
    "setup.py": r"\bname\s*=\s*[\"']([^\"']+)",
    "go.mod": r"(?m)^module\s+\"?([^\s\"]+)",
}


def of(changed: Iterable[str], project: str) -> set[str]:
    """The packages that depend on one of the `changed` ones, directly or through others."""
    others = {path: Folder(path, project, "") for path in packages.below(project) if path not in changed}
    mentions = {path: _mentions(folder) for path, folder in others.items()}
    found: set[str] = set()
    pending = list(changed)
    while pending and others:
        package = pending.pop()
        names = _names(Folder(package, project, ""))
        for path, (words, places) in mentions.items():
            is_named_by_path = not is_within(path, package) and any(is_within(place, package) for place in places)
            if path not in found and (words & names or is_named_by_path):
                found.add(path)
                pending.append(path)
    return found


def _names(folder: Folder) -> set[str]:
    names = [match[1] for name, pattern in _NAME_SOURCES.items() if (match := re.search(pattern, folder.read(name)))]
    if manifest := package_json(folder):
        names.append(manifest.name)
    return {_normalised(name) for name in names if name}


def _mentions(folder: Folder) -> tuple[set[str], set[str]]:
    """The names that a package's manifests hold, and the paths outside it. A needless check is the lesser harm."""
    files = {*packages.MANIFESTS, "tsconfig.json", *glob.glob("requirements*.txt", root_dir=folder.path)}
    sources = {name: folder.read(name) for name in files}
    relative = re.findall(r"(?<![\w./])\.\./[\w./@-]*", "\n".join(sources.values()))
    words = re.findall(r"[\w./-]+", "\n".join(sources[name] for name in files if not name.endswith(".json")))
    words += [word.removesuffix(".workspace") for word in words]  # Cargo's `name.workspace = true`
    if manifest := package_json(folder):
        words += [*manifest.dependencies, *manifest.dev_dependencies]
        words += [*manifest.peer_dependencies, *manifest.optional_dependencies]
    return set(map(_normalised, words)), {os.path.normpath(os.path.join(folder.path, path)) for path in relative}


def _normalised(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()
