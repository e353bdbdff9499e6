"""A custom subagent, as a task knows it."""

from teatro_core.messages.base import Record
from teatro_core.messages.hooks import Hook
from teatro_core.messages.model import Model

PROMPT_TOOL = "agent_prompt"


class Subagent(Record, frozen=True, kw_only=True):
    """`tool` is the name by which the model calls it. Its prompt is read only then.

    `tools` and `denied_tools` may hold `*`. Without `tools`, `model` or `max_turns`, it has its parent's.
    Claude Code's rules and hooks know it by `name`. Its `hooks` add to its parent's.
    """

    tool: str
    description: str
    tools: tuple[str, ...] | None = None
    denied_tools: tuple[str, ...] = ()
    model: Model | None = None
    read_only: bool = False
    background: bool = False
    max_turns: int = 0
    name: str = ""
    hooks: tuple[Hook, ...] = ()
