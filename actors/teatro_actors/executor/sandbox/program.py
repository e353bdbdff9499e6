"""Becomes a program inside the sandbox, for an actor that cannot import the executor's code.

Its arguments are Teatro's home, the task's options as JSON, and then the program's own command line.
"""

import os
import signal
import sys

import msgspec

from teatro_actors.executor.sandbox import placeholders
from teatro_actors.executor.sandbox.controls import find_controls
from teatro_actors.executor.sandbox.helper import confined_command
from teatro_actors.executor.sandbox.holding import cover_missing
from teatro_actors.executor.sandbox.layout import user_home
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.tasks import TaskOptions
from teatro_core.runtime.home import Home
from teatro_lib.sandbox_support import available_mechanism


def _become(home_path: str, encoded_options: str, *arguments: str) -> None:
    home, options = Home(home_path), msgspec.json.decode(encoded_options, type=TaskOptions)
    command, environment = list(arguments), dict(os.environb)
    if mechanism := available_mechanism(home):
        controls = find_controls(options.project, options.folder, user_home(environment))
        if mechanism == "bubblewrap":
            for path in cover_missing(options.project, controls):
                if controls.paths[path] == "config":
                    placeholders.exclude(path)
        workspace = Workspace(home, options, environment, "", "", options.folder, {})
        command, environment = confined_command(mechanism, arguments, environment, workspace, controls)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execvpe(command[0], command, environment)


if __name__ == "__main__":
    _become(*sys.argv[1:])
