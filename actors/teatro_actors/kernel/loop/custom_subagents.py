"""What a custom subagent's file changes: its tool, and its options, which only ever narrow its parent's."""

from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase

from msgspec.structs import replace

from teatro_core.messages.subagents import Subagent
from teatro_core.messages.tasks import TaskOptions
from teatro_core.messages.tools import ToolSpec, Trait

MAX_INDEX_LENGTH = 6_000
ALWAYS_KEPT: tuple[Trait, ...] = ("speaks", "wraps_calls")  # Without these it could not answer or reach its tools.


def named(tool: str, options: TaskOptions) -> Subagent | None:
    return next((each for each in options.subagents if each.tool == tool), None)


def specs_for(options: TaskOptions, specs: Mapping[str, ToolSpec], template: ToolSpec) -> dict[str, ToolSpec]:
    """One that may do more than read gets a checkout. In a mode that changes nothing, all only read."""
    acting = [name for name, spec in specs.items() if _acts(spec)]
    made = {}
    for each in options.subagents:
        may_act = each.tools is None or any("__" in tool or _matching(acting, [tool]) for tool in each.tools)
        made[each.tool] = replace(
            template,
            definition=replace(template.definition, name=each.tool, description=each.description),
            effect="execute" if may_act and options.mode == "agent" and not each.read_only else "read",
        )
    return made


def index(subagents: Sequence[Subagent]) -> str:
    """Gives a line for each. The descriptions shrink to fit."""
    share = MAX_INDEX_LENGTH // len(subagents)
    lines = (f"\n{each.tool}: {each.description[:share]}" for each in subagents)
    return "\nThese subagents take `query`, and `background`:" + "".join(lines)


def narrowed(options: TaskOptions, subagent: Subagent, specs: Mapping[str, ToolSpec]) -> TaskOptions:
    if subagent.tools is not None:
        kept = [name for name, spec in specs.items() if set(spec.traits).intersection(ALWAYS_KEPT)]
        tools = subagent.tools
        if options.only_tools:
            tools = _matching(_matching(specs, tools), options.only_tools)
        options = replace(options, only_tools=(*tools, *kept))
    return replace(
        options,
        models=(subagent.model, *options.models) if subagent.model else options.models,
        max_turns=min(options.max_turns, subagent.max_turns or options.max_turns),
        hooks=options.hooks + subagent.hooks,
        policy=replace(options.policy, disabled=options.policy.disabled + subagent.denied_tools),
    )


def _acts(spec: ToolSpec) -> bool:
    is_barred = spec.hidden or "top_level" in spec.traits
    return spec.effect in ("write", "execute") and "fetches" not in spec.traits and not is_barred


def _matching(names: Iterable[str], patterns: Sequence[str]) -> tuple[str, ...]:
    return tuple(name for name in names if any(fnmatchcase(name, pattern) for pattern in patterns))
