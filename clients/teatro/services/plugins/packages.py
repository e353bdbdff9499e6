"""Picks one plugin out of a folder or a repository, which may be a marketplace of several."""

import posixpath
import re
import shlex
import stat
from typing import Any

import msgspec

from teatro.services.skills.sources import File, Package, Tree
from teatro_core.runtime.errors import NotFoundError, UsageError
from teatro_core.util.files import MAX_FILE_SIZE
from teatro_core.util.json_document import parse_document
from teatro_core.util.wording import first_few
from teatro_lib.other_agents.plugins import MANIFEST

MARKETPLACE = ".claude-plugin/marketplace.json"
PARTS = ("skills/", "commands/", "agents/", "hooks/hooks.json", ".mcp.json", MANIFEST)
MAX_PLUGIN_SIZE = 50_000_000
MAX_FILES = 10_000
MAX_OFFERED = 50


def package_in(tree: Tree, wanted: str) -> Package:
    """`wanted` names one of a marketplace's plugins."""
    base = _inside(tree.source.inside)
    folder, entry = _chosen(tree, base, wanted)
    below = {path.removeprefix(folder): facts for path, facts in tree.files.items() if path.startswith(folder)}
    if folder == base and isinstance(named := entry.get("skills"), list):  # Such plugins share one `skills/`.
        own = tuple(_inside(str(each)) for each in named)
        below = {path: facts for path, facts in below.items() if path.startswith(own) or not path.startswith("skills/")}
    if not (entry or any(path.startswith(PARTS) for path in below)):
        raise NotFoundError(f"{tree.source} holds no plugin. A plugin has one of: {', '.join(PARTS)}.")
    kept = {path: facts for path, facts in below.items() if stat.S_ISREG(facts[0]) and _is_plain(path)}
    if len(kept) > MAX_FILES or sum(size for _, size, _ in kept.values()) > MAX_PLUGIN_SIZE:
        raise UsageError(
            f"The plugin is past the limit of {MAX_FILES:,} files or {MAX_PLUGIN_SIZE // 10**6} MB. "
            "Copy the files that it needs to a folder, and install that."
        )
    contents = tree.contents([key for _, _, key in kept.values()])
    files = {path: File(data, bool(kept[path][0] & 0o100)) for path, data in zip(kept, contents, strict=True)}
    manifest = entry | _document(tree, folder + MANIFEST)
    if entry:  # A marketplace's entry can declare parts, and can stand in for the manifest.
        files[MANIFEST] = File(msgspec.json.format(msgspec.json.encode(manifest)), False)
    unnamed = posixpath.basename(f"{tree.source.address.rstrip('/').removesuffix('.git')}/{folder}".rstrip("/"))
    left_out = [path.encode(errors="replace").decode() for path in below if path not in kept]
    return Package(plugin_name(str(manifest.get("name") or unnamed)), tree.source, files, left_out)


def plugin_name(written: str) -> str:
    """Returns a name that serves as a folder, and as the prefix of the plugin's commands."""
    return re.sub(r"[^a-z0-9_]+", "-", written.lower()).strip("-")[:64] or "plugin"


def _chosen(tree: Tree, base: str, wanted: str) -> tuple[str, dict[str, Any]]:
    """Returns the plugin's folder, and its entry if a marketplace lists it."""
    marketplace = _document(tree, base + MARKETPLACE) if wanted or base + MANIFEST not in tree.files else {}
    listed = marketplace.get("plugins")
    entries = {str(x.get("name")): x for x in listed if isinstance(x, dict)} if isinstance(listed, list) else {}
    if not entries:
        if wanted:
            raise UsageError(f"{tree.source} is no marketplace of plugins. Leave out the name {wanted!r}.")
        return base, {}
    offered = first_few(sorted(entries), MAX_OFFERED)
    if not wanted and len(entries) > 1:
        raise UsageError(f"{tree.source} lists {len(entries)} plugins: {offered}. Choose one with --plugin NAME.")
    if wanted and wanted not in entries:
        raise NotFoundError(f"{tree.source} has no plugin {wanted!r}. It has: {offered}.")
    name = wanted or next(iter(entries))
    source = entries[name].get("source")
    if not isinstance(source, str):
        raise UsageError(f"{tree.source} only points to {name}. {_way_to(source)}")
    metadata = marketplace.get("metadata")
    root = metadata.get("pluginRoot", "") if isinstance(metadata, dict) and not source.startswith(".") else ""
    folder = base + _inside(posixpath.join(str(root), source))
    if not any(path.startswith(folder) for path in tree.files):
        raise NotFoundError(f"{tree.source} lists {name} at {source}, but has no such folder.")
    return folder, entries[name]


def _way_to(source: object) -> str:
    """Only an address that the user gives is fetched."""
    if not (isinstance(source, dict) and (address := source.get("url") or source.get("repo"))):
        return "Download it yourself, and install its folder."
    words = [f"{address}#{source['ref']}" if source.get("ref") else str(address)]
    words += ["--path", str(source["path"])] if source.get("path") else []
    return f"Install it from there: teatro plugins install {shlex.join(words)}"


def _document(tree: Tree, path: str) -> dict[str, Any]:
    mode, size, key = tree.files.get(path, (0, 0, ""))
    if not stat.S_ISREG(mode):
        return {}
    if size > MAX_FILE_SIZE:
        raise UsageError(f"{path} in {tree.source} is larger than the limit of {MAX_FILE_SIZE >> 20} MiB.")
    return parse_document(tree.contents([key])[0].decode(errors="replace"), f"{path} in {tree.source}")


def _inside(folder: str) -> str:
    """Returns the prefix that the paths in a folder have."""
    return "" if (plain := posixpath.normpath(folder)) == "." else plain + "/"


def _is_plain(path: str) -> bool:
    """A repository can name a file so that it would land outside the plugin."""
    return path.isprintable() and all(part.lower() not in ("", ".", "..", ".git") for part in path.split("/"))
