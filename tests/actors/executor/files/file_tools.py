"""A project in a scratch folder, and the file tools called on it as the executor calls them."""

import asyncio
import json
import os
import subprocess
from pathlib import Path

from teatro_actors.executor.catalogue import all_tools
from teatro_actors.executor.tool import ToolError
from teatro_actors.executor.workspace import Workspace
from teatro_core.messages.model import Model
from teatro_core.messages.tasks import TaskOptions
from teatro_core.runtime.home import Home
from teatro_lib.toolkit.spec import parse_arguments

BY_NAME = {tool.name: tool for _, tool in all_tools()}


def visible(text):
    """What a result shows if it holds no secret."""
    parts = []
    for part in text:
        lines = part.data[part.start : part.end].decode(errors="replace").split("\n")
        for index, line in enumerate(lines):
            if part.first_line and (line or index < len(lines) - 1):
                lines[index] = f"{part.first_line + index}|{line[: part.longest_line]}"
        parts.append("\n".join(lines))
    return "".join(parts)


class FileTools:
    def __init__(self, root, path=None, **options):
        self.root = Path(root).resolve()
        self.project = self.root / "project"
        self.project.mkdir(exist_ok=True)
        model = Model(provider="local", name="model", base_url="http://127.0.0.1", context_window=128_000)
        self.environment = {b"PATH": os.fsencode(os.environ["PATH"] if path is None else path)}
        self.environment[b"HOME"] = bytes(self.root)
        self.workspace = Workspace(
            home=Home(str(self.root / "home")),
            options=TaskOptions(project=str(self.project), folder=str(self.project), models=(model,), **options),
            environment=self.environment,
            session="session",
            task="task",
            folder=str(self.project),
            session_state={},
        )

    def put(self, name, data):
        path = self.project / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data.encode() if isinstance(data, str) else data)
        return path

    def get(self, name):
        return (self.project / name).read_bytes()

    def git(self, *arguments):
        return subprocess.run(["git", *arguments], cwd=self.project, env=self.environment, capture_output=True).stdout

    def start(self, name, arguments, step="run"):
        tool = BY_NAME[name]
        return getattr(tool, step)(parse_arguments(json.dumps(arguments), tool.arguments), self.workspace)

    def output(self, name, **arguments):
        return asyncio.run(self.start(name, arguments))

    def preview(self, name, **arguments):
        return asyncio.run(self.start(name, arguments, "preview"))

    def call(self, name, **arguments):
        return visible(self.output(name, **arguments).text)

    def refusal(self, name, **arguments):
        try:
            answer = self.call(name, **arguments)
        except ToolError as error:
            return visible(error.text)
        raise AssertionError(f"{name} was not refused: {answer}")

    def edit(self, path, find, replace, **more):
        return self.call("edit_file", path=path, edits=[{"find": find, "replace": replace, **more}])

    def failed_edit(self, path, find, replace):
        return self.refusal("edit_file", path=path, edits=[{"find": find, "replace": replace}])
