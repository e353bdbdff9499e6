"""Lists, installs and removes plugins. They are kept in the home, and serve every project."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from msgspec import Struct
from msgspec.structs import replace

from teatro.services.caller import Caller
from teatro.services.plugins.packages import package_in, plugin_name
from teatro.services.skills.sources import File, opened, parse_source, write_files
from teatro_core.runtime.errors import NotFoundError, TeatroError, UsageError
from teatro_core.runtime.home import Home
from teatro_core.util.files import read_start, settings_lock
from teatro_lib.other_agents.plugin_contents import Contents, contents_of
from teatro_lib.other_agents.plugins import FOLDER, Plugin, installed, plugin_named

SOURCE_FILE = ".teatro-source"
CLUTTER = (".git", ".DS_Store", "__pycache__")


class PluginRow(Struct, frozen=True, rename="camel"):
    """`left_out` are the links and submodules that an installation did not copy."""

    name: str
    path: str
    installed_from: str
    contents: Contents
    left_out: list[str] = []


def listing(caller: Caller) -> list[PluginRow]:
    return [_row(plugin) for plugin in installed(caller.home)]


def install(
    caller: Caller, source: str, accept: Callable[[PluginRow], bool], *, plugin: str = "", path: str = "", force: bool
) -> PluginRow:
    """Copies a plugin in, or updates it, if `accept` agrees with what it holds. Nothing of it runs."""
    parsed, named = parse_source(source, caller.folder)
    with opened(replace(parsed, inside=path or parsed.inside), caller.environment, CLUTTER) as tree:
        package = package_in(tree, plugin or named)
    target = plugin_named(caller.home, package.name)
    if os.path.lexists(target.root) and not force and _source_of(target).partition("#")[0] != parsed.address:
        raise UsageError(f"Another plugin named {target.name} is installed. Add --force to replace it.")
    with _scratch(caller.home) as scratch:
        draft = replace(target, root=os.path.join(scratch, target.name))
        write_files(package.files | {SOURCE_FILE: File(os.fsencode(str(parsed)), False)}, draft.root)
        row = replace(_row(draft), path=target.root, left_out=package.left_out)
        if accept(row):
            with settings_lock(caller.home):
                os.makedirs(target.data, 0o700, exist_ok=True)
                if os.path.lexists(target.root):
                    os.rename(target.root, os.path.join(scratch, ".old"))
                os.rename(draft.root, target.root)
    return row


def remove(caller: Caller, name: str) -> PluginRow:
    """Removes a plugin, and the data that it has saved."""
    plugins = {plugin.name: plugin for plugin in installed(caller.home)}
    if not (plugin := plugins.get(name) or plugins.get(plugin_name(name))):
        known = f"There are: {', '.join(plugins)}." if plugins else "None is installed."
        raise NotFoundError(f"There is no plugin named {name!r}. {known}")
    row = _row(plugin)
    with _scratch(caller.home) as scratch, settings_lock(caller.home):
        os.rename(plugin.root, os.path.join(scratch, ".old"))
        if os.path.isdir(plugin.data):
            shutil.rmtree(plugin.data)
    return row


def _row(plugin: Plugin) -> PluginRow:
    return PluginRow(plugin.name, plugin.root, _source_of(plugin), contents_of(plugin))


def _source_of(plugin: Plugin) -> str:
    return read_start(os.path.join(plugin.root, SOURCE_FILE), 4096).decode(errors="replace")


@contextmanager
def _scratch(home: Home) -> Iterator[str]:
    """Gives a hidden folder, from which a plugin can be renamed into place."""
    folder = home.file(FOLDER)
    try:
        with settings_lock(home):
            os.makedirs(folder, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".changing-", dir=folder) as scratch:
            yield scratch
    except OSError as error:
        raise TeatroError(f"Cannot change the plugins in {folder}: {error.strerror or error}.") from None
