"""What the gate would say of a command, for code that does not run it through the `bash` tool."""

from collections.abc import Callable

import msgspec

from teatro_core.messages.model import ToolCall, ToolDefinition
from teatro_core.messages.tasks import TaskOptions
from teatro_core.messages.tools import Inspection, Intent, ToolSpec
from teatro_lib.policy.gate import SessionContext, Verdict, judge, words_to_inspect

_BASH = ToolSpec(
    definition=ToolDefinition(name="bash", description="", parameters={}),
    effect="execute",
    commands=("command",),
    traits=("shell",),
)


def judge_command(
    command: str,
    options: TaskOptions,
    context: SessionContext,
    resolve: Callable[[tuple[str, ...]], tuple[str, ...]] = lambda _: (),
) -> Verdict:
    """`resolve` turns the words that name files into real paths. Without it, no path is judged."""
    call = ToolCall(id="", name="bash", arguments=msgspec.json.encode({"command": command, "in_bash": True}).decode())
    reads = resolve(words_to_inspect(_BASH, call, options, context) or ())
    return judge(_BASH, call, Inspection(session="", call_id="", intent=Intent(reads=reads)), options, context)
