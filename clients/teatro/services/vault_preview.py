"""Redacts text as a task in a folder would, with no task and without storing anything."""

import os
from collections.abc import Mapping
from contextlib import closing

from teatro.config.grant import build_grant
from teatro.config.keys import Keyring
from teatro_core.messages.tools import Excerpt
from teatro_core.runtime.home import Home
from teatro_core.util.files import read_text
from teatro_core.util.project import folders_down
from teatro_lib.secrets.engine import RedactionEngine
from teatro_lib.settings.layers import load_settings
from teatro_lib.settings.providers import Registry


def preview(home: Home, folder: str, environment: Mapping[str, str], data: bytes) -> str:
    loaded = load_settings(home, folder, environment)
    paths = [os.path.join(each, ".env") for each in folders_down(loaded.project, folder)]
    dotenv = [
        Excerpt(data=(read_text(path) or "").encode(), end=0, source=path) for path in paths if os.path.isfile(path)
    ]
    with closing(RedactionEngine(home, durable=False)) as engine:
        scope = engine.scope(build_grant((), Keyring(Registry(loaded))), loaded.project, folder)
        return scope.render((Excerpt(data=data), *dotenv))
