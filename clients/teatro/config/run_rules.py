"""The rules of `--allow` and `--deny`, which hold for one run."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, Literal

from teatro_core.messages.policy import Rule
from teatro_core.runtime.errors import UsageError
from teatro_core.util.values import check_rules
from teatro_lib import packages
from teatro_lib.policy.patterns import check_pattern

ACTIONS: tuple[Literal["deny", "allow"], ...] = ("deny", "allow")
# The tools of MCP servers and custom subagents are not known before a task starts.
LATE_PREFIXES = ("mcp_", "subagent_")


def run_rules(arguments: Mapping[str, Any]) -> Iterator[Rule]:
    for action in ACTIONS:
        entries = arguments.get(action) or ()
        for entry in [entries] if isinstance(entries, str) else entries:
            yield _rule(action, entry)


def check_tools(arguments: Mapping[str, Any], known: Collection[str]) -> None:
    """A deny rule with a mistyped tool would protect nothing, so the task does not start."""
    from teatro_lib.tool_names import require_tool

    given = arguments.get("tools") or ()
    functions = [getattr(function, "__name__", "") for function in ([given] if callable(given) else given)]
    for rule in run_rules(arguments):
        if "__" not in rule.tool and not rule.tool.startswith(LATE_PREFIXES) and rule.tool not in known:
            added = [entry.name for entry in packages.entries("tools")]  # `known` lacks one that was just installed.
            try:
                require_tool(rule.tool, [*known, *functions, *added], rule.source, wildcards=True)
            except UsageError as error:
                raise UsageError(f"{error} {_form(rule.action)}") from None


def _rule(action: Literal["deny", "allow"], entry: str) -> Rule:
    tool, pattern = [*entry.split(maxsplit=1), "", ""][:2]
    if not tool or any(mark in tool for mark in "(,"):
        raise UsageError(f"--{action} cannot read {entry[:80]!r}. {_form(action)}")
    if tool.startswith("mcp__"):
        raise UsageError(
            f"--{action} {entry[:80]!r}: an MCP tool's name is SERVER__TOOL here, with no mcp__ before it."
        )
    if "*" in pattern and not pattern.startswith("re:"):
        raise UsageError(f"--{action} {entry[:80]!r}: a pattern has no wildcards. Write a prefix, or a regex after re:")
    try:
        check_rules((" ".join(entry.split()),))
    except ValueError as error:
        raise UsageError(f"--{action}: {error}") from None
    check_pattern(pattern)
    return Rule(tool=tool, action=action, pattern=pattern, source=f"--{action}")


def _form(action: str) -> str:
    return f"Give one tool and then a pattern, as in --{action} 'bash git push'."
