"""Reads a table of hooks in Claude Code's format, as its settings and plugins hold one."""

import re
import shlex
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from teatro_core.messages.hooks import ClaudeHook, Hook, HookCase, HookEvent
from teatro_core.util.linear_regex import BadRegexError, compile_linear
from teatro_lib.git.calls import ACTING
from teatro_lib.other_agents.reading import Reading, Skipped
from teatro_lib.other_agents.tool_names import MCP, SAME_AS, TOOLS

MAX_HOOKS = 200
MAX_SECONDS = 3600
TOOL_EVENTS: dict[str, tuple[HookEvent, tuple[HookCase, ...]]] = {
    "PreToolUse": ("beforeTool", ()),
    "PermissionRequest": ("beforeTool", ("asks",)),
    "PostToolUse": ("afterTool", ("succeeded",)),
    "PostToolUseFailure": ("afterTool", ("failed",)),
}
# Each of these says when a hook runs for each value that its matcher may name.
OTHER_EVENTS: dict[str, dict[str, tuple[HookEvent, tuple[HookCase, ...]]]] = {
    "SessionStart": {
        "startup": ("taskStart", ("startup",)),
        "resume": ("taskStart", ("resume",)),
        "compact": ("beforeCompaction", ("auto",)),
    },
    "UserPromptSubmit": {"": ("taskStart", ())},
    "Stop": {"": ("taskEnd", ())},
    "Notification": {"permission_prompt": ("approvalAwaited", ())},
    "PreCompact": {"auto": ("beforeCompaction", ("auto",)), "manual": ("beforeCompaction", ("manual",))},
}


class _Handler(Struct, frozen=True):
    type: str = "command"
    command: str = ""
    args: tuple[str, ...] | None = None
    timeout: Annotated[float, Meta(gt=0)] | None = None
    shell: str = "bash"
    condition: str = msgspec.field(default="", name="if")
    is_async: bool = msgspec.field(default=False, name="async")
    rewakes: bool = msgspec.field(default=False, name="asyncRewake")


class Entry(Struct, frozen=True):
    """One handler as it is written, with its event and its group's matcher."""

    event: str
    matcher: Any
    handler: Any

    @property
    def program(self) -> str:
        handler = self.handler if isinstance(self.handler, dict) else {}
        what = handler.get("command") or handler.get("type") or self.handler
        return f"{what} {handler['args']}" if handler.get("args") else str(what)

    def describe(self) -> str:
        return f"{self.event}{f'({self.matcher})' if self.matcher else ''} hook: {self.program}"


class ParsedHooks(Struct):
    """`honoured` counts the entries behind `hooks`. `lost_guards` are the skipped ones that could refuse a call."""

    hooks: list[Hook] = []
    honoured: int = 0
    skipped: list[Skipped] = []
    lost_guards: list[Skipped] = []

    def reading(self, path: str) -> Reading:
        return Reading(path=path, kind="hooks", honoured=self.honoured, skipped=tuple(self.skipped))


def entries_of(table: object) -> Iterator[Entry]:
    """What has the wrong shape comes as an entry too, for `parse_entries` to report."""
    for event, groups in table.items() if isinstance(table, dict) else [("hooks", table)] if table else ():
        for group in groups if isinstance(groups, list) else [groups]:
            if isinstance(group, dict) and isinstance(group.get("hooks"), list):
                yield from (Entry(str(event), group.get("matcher") or "", handler) for handler in group["hooks"])
            else:
                yield Entry(str(event), None, group)


def parse_entries(entries: list[Entry], folder: str, variables: Mapping[str, str]) -> ParsedHooks:
    """`folder` holds the `.claude/` that the entries come from, and is relative to the project.

    Each hook gets `variables`, such as `CLAUDE_PLUGIN_ROOT`.
    """
    parsed = ParsedHooks()
    for entry in entries:
        try:
            if parsed.honoured == MAX_HOOKS:
                raise ValueError(f"a file can have {MAX_HOOKS} hooks")
            parsed.hooks += _hooks_of(entry, folder, variables)
            parsed.honoured += 1
        except (ValueError, msgspec.ValidationError) as error:
            parsed.skipped.append(Skipped(entry.describe()[:200], str(error)))
            if entry.event == "PreToolUse":
                parsed.lost_guards.append(parsed.skipped[-1])
    return parsed


def matches(matcher: str, value: str) -> bool:
    """A matcher is a list of exact names, or else a regex that may match anywhere. Raises `BadRegexError`."""
    if matcher in ("", "*"):
        return True
    if (names := _exact_names(matcher)) is not None:
        return value in names
    return compile_linear(matcher).search(value) is not None


def _exact_names(matcher: str) -> list[str] | None:
    if not re.fullmatch(r"[\w ,|-]+", matcher):
        return None
    names = [name.strip() for name in re.split("[,|]", matcher)]
    return [*names, SAME_AS["Task"]] if "Task" in names else names


def _hooks_of(entry: Entry, folder: str, variables: Mapping[str, str]) -> list[Hook]:
    """Raises `ValueError` with the reason why the entry cannot be honoured."""
    if not isinstance(entry.matcher, str):
        raise ValueError('it is not in a group of the form {"matcher": "…", "hooks": […]}')
    if entry.event not in TOOL_EVENTS and entry.event not in OTHER_EVENTS:
        raise ValueError("Teatro has no such event")
    handler = msgspec.convert(entry.handler, _Handler)
    if handler.type != "command" or handler.shell != "bash":
        raise ValueError("Teatro runs only hooks that are bash commands")
    if not handler.command.strip() or "\0" in "".join((handler.command, *(handler.args or ()))):
        raise ValueError("it has no command that can be run")
    try:
        tools = _tools_for(entry.matcher) if entry.event in TOOL_EVENTS else ()
        times = _times_for(entry, handler)
    except BadRegexError as error:
        raise ValueError(f"its matcher is not a valid RE2 regex ({error})") from None
    claude = ClaudeHook(
        event=entry.event,
        matcher=entry.matcher,
        condition=handler.condition,
        folder=folder,
        variables=tuple(variables.items()),
        is_async=handler.is_async or handler.rewakes,
    )
    seconds = min(handler.timeout or (30 if entry.event == "UserPromptSubmit" else 600), MAX_SECONDS)
    line = handler.command if handler.args is None else " ".join(map(_quoted, (handler.command, *handler.args)))
    return [
        Hook(event=event, cases=cases, command=line, tools=tools, timeout_seconds=seconds, claude=claude)
        for event, cases in times
    ]


def _times_for(entry: Entry, handler: _Handler) -> list[tuple[HookEvent, tuple[HookCase, ...]]]:
    if entry.event in TOOL_EVENTS:
        return [TOOL_EVENTS[entry.event]]
    if handler.condition:
        raise ValueError("Claude Code ignores it too: only the events of tools take `if`")
    times = [time for value, time in OTHER_EVENTS[entry.event].items() if not value or matches(entry.matcher, value)]
    if not times:
        raise ValueError("Teatro has no such event")
    return times


def _tools_for(matcher: str) -> tuple[str, ...]:
    """Lists the tools that may match, so that other calls do not wait. The executor then matches exactly."""
    if matcher in ("", "*", ".*"):
        return ()
    tools = [own for name, owns in TOOLS.items() if matches(matcher, name) for own in owns]
    if "bash" in tools:
        tools += ACTING
    names = _exact_names(matcher)
    if names is None or any(name.startswith(MCP) for name in names):
        tools.append("*__*")
    if not tools:
        raise ValueError("its matcher names no tool that Teatro has")
    return tuple(dict.fromkeys(tools))


def _quoted(argument: str) -> str:
    """Quotes one argument for bash, which then fills in only the placeholders for paths."""
    parts = re.split(r"(\$\{CLAUDE_(?:PROJECT_DIR|PLUGIN_ROOT|PLUGIN_DATA)\})", argument)
    return "".join(f'"{part}"' if index % 2 else shlex.quote(part) for index, part in enumerate(parts) if part) or "''"
