"""Which tools exist, which a task may use, and which of those are in its requests."""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase

from msgspec.structs import replace

from teatro_actors.kernel.loop import custom_subagents
from teatro_actors.kernel.loop.subagents import SUBAGENT_SPECS
from teatro_actors.kernel.loop.tools import OWN_TOOLS
from teatro_actors.kernel.loop.tools.message import SayUnattended
from teatro_actors.kernel.loop.tools.toolbox import looked_up
from teatro_core.messages.hosts import OfferTools
from teatro_core.messages.model import ToolCall, ToolDefinition
from teatro_core.messages.tasks import TaskOptions
from teatro_core.messages.tools import ToolSpec, Trait
from teatro_lib import browser
from teatro_lib.policy.gate import is_disabled
from teatro_lib.policy.rules import rules_of
from teatro_lib.toolkit.spec import describe

USUAL_EDIT_TOOL = "edit_file"
IN_EVERY_REQUEST = ("bash", "read_file", "write_file", "edit_file", "grep", "glob", "plan", "message", "toolbox")
_OWN = {name: describe(name, tool.arguments, "none", tool.traits) for name, tool in OWN_TOOLS.items()}
_UNATTENDED_MESSAGE = describe("message", SayUnattended, "none").definition


class Catalogue:
    """`host` and `sandbox` are as the executor announced them."""

    def __init__(self, announced: Iterable[ToolSpec] = (), host: str = "", sandbox: str = "") -> None:
        self.specs = dict(sorted(({spec.definition.name: spec for spec in announced} | _OWN | SUBAGENT_SPECS).items()))
        self.host = host
        self.sandbox = sandbox
        self._offers: Mapping[str, OfferTools] = {}
        self._addresses: dict[str, str] = {}

    def joined(self, options: TaskOptions, offers: Mapping[str, OfferTools]) -> "Catalogue":
        """Adds the tools of a task's other hosts, none of which takes the place of a built-in one, and its subagents.

        A trait can loosen the gate, so a tool that a host offers has none. No client can leave the browser's out.
        """
        joined = Catalogue((), self.host, self.sandbox)
        joined.specs, joined._offers = dict(self.specs), offers
        for use in options.hosts:
            known = list(use.tools)
            if use.address == browser.ADDRESS:
                known = [s if "browser" in s.traits else replace(s, traits=(*s.traits, "browser")) for s in known]
            offered = offers[use.address].tools if use.address in offers else ()
            for spec in (*known, *(replace(spec, traits=()) for spec in offered)):
                if (name := spec.definition.name) not in self.specs:
                    joined.specs[name], joined._addresses[name] = spec, use.address
        if options.subagents:
            joined.specs |= custom_subagents.specs_for(options, joined.specs, SUBAGENT_SPECS["subagent_research"])
        return joined

    def has_trait(self, tool: str, trait: Trait) -> bool:
        return tool in self.specs and trait in self.specs[tool].traits

    def address_of(self, tool: str) -> str:
        return self._addresses.get(tool, "executor")

    def host_at(self, address: str) -> str:
        return self._offers[address].host if address in self._offers else self.host

    def awaits(self, call: ToolCall, options: TaskOptions) -> bool:
        """Whether a call must wait for a host to say which tools it has."""
        if not options.hosts:
            return False
        if call.name in self._addresses:
            return self._addresses[call.name] not in self._offers
        name = looked_up(call) if self.has_trait(call.name, "wraps_calls") else call.name
        family = name.partition("__")[0] + "__"  # An MCP server's tools come all at once.
        is_known = name in self.specs or any(tool.startswith(family) for tool in self._addresses)
        return not is_known and not all((o := self._offers.get(use.address)) and o.settled for use in options.hosts)

    def usable(self, options: TaskOptions) -> dict[str, ToolSpec]:
        """Returns the tools that the model is told of. One that cannot run still answers a call, with the remedy."""
        return {name: spec for name, spec in self.specs.items() if self.find(name, options) and _can_run(spec, options)}

    def find(self, name: str, options: TaskOptions) -> ToolSpec | None:
        """Returns the tool if the task's model may call it."""
        spec = self.specs.get(name)
        if spec is None or spec.hidden or options.mode == "chat" or (options.lean and "shell" not in spec.traits):
            return None
        if options.only_tools and not any(fnmatchcase(name, pattern) for pattern in options.only_tools):
            return None
        if options.parent and "top_level" in spec.traits:
            return None
        return None if options.policy.disabled and is_disabled(name, options.policy) else spec

    def check_pins(self, options: TaskOptions) -> None:
        """Raises `UsageError` for a name that is no tool's."""
        for name in options.pinned_tools:
            if name not in self.specs or self.specs[name].hidden:
                from teatro_lib.tool_names import require_tool

                require_tool(name, (name for name, spec in self.specs.items() if not spec.hidden), "tools.pinned")

    def offered(self, options: TaskOptions) -> tuple[ToolDefinition, ...]:
        """Returns the tools for a request in a fixed order, which keeps the provider's cache."""
        usable = self.usable(options)
        editor = _edit_tool(options, usable)
        core = (editor if name == USUAL_EDIT_TOOL else name for name in IN_EVERY_REQUEST)
        shown = dict.fromkeys(name for name in (*core, *sorted(options.pinned_tools)) if name in usable)
        definitions = {name: usable[name].definition for name in shown}
        if editor in definitions:
            definitions[editor] = replace(definitions[editor], grammar=usable[editor].grammar)
        if options.lean:
            return tuple(map(_required_only, definitions.values()))
        if "message" in definitions and not options.interactive:
            definitions["message"] = _UNATTENDED_MESSAGE
        if toolbox := definitions.get("toolbox"):
            custom = {each.tool: each for each in options.subagents if each.tool in usable}
            behind = " ".join(name for name in usable if name not in shown and name not in custom)
            behind += custom_subagents.index([*custom.values()]) if custom else ""
            definitions["toolbox"] = replace(toolbox, description=f"{toolbox.description} Has: {behind}")
        return tuple(definitions.values())


def _edit_tool(options: TaskOptions, usable: Mapping[str, ToolSpec]) -> str:
    """Returns the model's own edit tool, unless that would take its edits past a rule or a hook of the usual one."""
    own = options.models[0].edit_tool if options.models else USUAL_EDIT_TOOL
    if own == USUAL_EDIT_TOOL or own not in usable or USUAL_EDIT_TOOL not in usable:
        return USUAL_EDIT_TOOL

    def guards(name: str) -> set[object]:
        rules = {(rule.action, rule.pattern) for rule in rules_of(usable[name], options.policy)}
        return {*rules, *((hook.event, hook.command) for hook in options.hooks if hook.concerns(hook.event, name))}

    return own if guards(USUAL_EDIT_TOOL) <= guards(own) else USUAL_EDIT_TOOL


def _can_run(spec: ToolSpec, options: TaskOptions) -> bool:
    """What is missing here may be installed on a worker."""
    is_on_worker = bool(options.on) and "at_home" not in spec.traits
    return is_on_worker or set(spec.needs).isdisjoint(options.missing)


def _required_only(tool: ToolDefinition) -> ToolDefinition:
    """A small model does better with the first sentence and no optional argument."""
    required = tool.parameters["required"]
    properties = {name: {"type": tool.parameters["properties"][name]["type"]} for name in required}
    parameters = {"type": "object", "properties": properties, "required": required}
    return ToolDefinition(name=tool.name, description=tool.description.partition(". ")[0], parameters=parameters)
