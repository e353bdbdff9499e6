import json
import os
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from teatro.config.policy import build_policy
from teatro_actors.executor.inspection import resolve_words
from teatro_actors.executor.shell.bash import Bash
from teatro_actors.executor.skills import Skills
from teatro_core.messages.model import ToolCall, ToolDefinition
from teatro_core.messages.sandbox import Sandbox
from teatro_core.messages.tasks import TaskOptions
from teatro_core.messages.tools import Inspection, Intent, ToolSpec
from teatro_core.runtime.home import Home
from teatro_lib.policy.gate import SessionContext, judge, words_to_inspect
from teatro_lib.settings.layers import load_settings
from teatro_lib.toolkit.spec import describe


def spec(name, effect, **marked):
    return name, ToolSpec(definition=ToolDefinition(name=name, description="", parameters={}), effect=effect, **marked)


SPECS = dict(
    [
        ("bash", describe("bash", Bash, "execute", ("shell",))),
        ("skills", describe("skills", Skills, "read")),
        spec("read_file", "read", paths=("path",)),
        spec("write_file", "write", paths=("path",)),
        spec("delete_file", "write", paths=("path",)),
        spec("move_file", "write", paths=("source", "target")),
        spec("web_fetch", "execute", urls=("url",), traits=("fetches",)),
        spec("tracker__close", "execute"),
        spec("run_tests", "execute", traits=("runs_project",)),
        spec("git_push", "execute", traits=("git", "publishes")),
        spec("plan", "none"),
        spec("exit_plan_mode", "write", traits=("applies_plan",)),
    ]
)


class Gate:
    """The gate over a real project and its settings files, asked as the kernel asks it."""

    def __init__(self, root):
        self.user = root / "user"
        self.project = self.user / "project"
        self.home = self.user / "teatro-home"
        for folder in (self.project / ".teatro", self.project / ".git", self.project / "src", self.home):
            folder.mkdir(parents=True)
        self.load()

    def load(self, trust=True):
        loaded = load_settings(Home(str(self.home)), str(self.project), {"HOME": str(self.user)}, trust=trust)
        self.built = build_policy(loaded)
        sandbox = Sandbox(hidden=self.built.hidden)
        self.options = TaskOptions(
            project=str(self.project), folder=str(self.project), models=(), policy=self.built.policy, sandbox=sandbox
        )

    def configure(self, content, name="config.json", trust=True):
        (self.project / ".teatro" / name).write_text(json.dumps(content))
        self.load(trust)

    def rules(self, tool="bash", **entry):
        self.configure({"safety": {"toolRules": {tool: entry}}})

    def call(self, tool, arguments, *, yolo=False, mode="agent", sandbox="bubblewrap", folder=None, **more):
        spec, options = SPECS[tool], replace(self.options, yolo=yolo, mode=mode)
        call = ToolCall(id="1", name=tool, arguments=arguments if isinstance(arguments, str) else json.dumps(arguments))
        sets = (frozenset(more.pop(name, ())) for name in ("granted", "exported"))
        context = SessionContext(str(folder or self.project), sandbox, *sets)
        words = words_to_inspect(spec, call, options, context)
        self.inspected = words is not None
        inspection = None
        if self.inspected:
            host = SimpleNamespace(folder=context.folder, exports={}, environment={b"HOME": bytes(self.user)})
            named = tuple(os.path.realpath(self.project / arguments[name]) for name in spec.paths)
            intent = (
                Intent(writes=named) if spec.effect == "write" else Intent(reads=named + resolve_words(words, host))
            )
            inspection = Inspection(session="session", call_id="1", intent=intent, **more)
        return judge(spec, call, inspection, options, context)

    def shell(self, command, **more):
        return self.call("bash", {"command": command}, **more)


@pytest.fixture
def gate(tmp_path):
    return Gate(tmp_path.resolve())
