"""Writes a call as the calls that Claude Code would have made, and matches those against a hook's `if`."""

import os
import re
import shlex
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from teatro_actors.executor.files.patch_format import FilePatch, parse_patch
from teatro_actors.executor.tool import ToolError
from teatro_actors.executor.workspace import Workspace
from teatro_lib.git.calls import ACTING
from teatro_lib.other_agents import claude_rules
from teatro_lib.other_agents.tool_names import SAME_AS, claude_agent, claude_name, own_subagent, own_tools, split_rule
from teatro_lib.policy.gate import url_spellings
from teatro_lib.policy.paths import path_matches
from teatro_lib.policy.patterns import matches
from teatro_lib.policy.rules import names_tool
from teatro_lib.policy.shell import parse_line
from teatro_lib.toolkit.spec import BadArgumentsError, parse_arguments

# Claude Code has another name for these arguments. The rest keep theirs.
RENAMED = {
    "Bash": {"background": "run_in_background", "unsandboxed": "dangerouslyDisableSandbox"},
    "Grep": {"ignore_case": "-i", "context": "-C"},
    "NotebookEdit": {"path": "notebook_path", "source": "new_source", "action": "edit_mode"},
    "Skill": {"name": "skill"},
    "Agent": {"query": "prompt"},
}
PATH_FIELDS = ("file_path", "notebook_path", "path")


class ClaudeCall(NamedTuple):
    name: str
    input: dict[str, Any]

    @property
    def path(self) -> str:
        return next((str(self.input[field]) for field in PATH_FIELDS if self.input.get(field)), "")


def claude_calls(tool: str, arguments: str, workspace: Workspace) -> list[ClaudeCall]:
    """A call that names several files becomes one for each. One that acts through git becomes a command."""
    values = msgspec.json.decode(arguments, type=dict[str, Any])
    if kind := ACTING.get(tool):
        with suppress(BadArgumentsError):
            return [ClaudeCall("Bash", {"command": shlex.join(parse_arguments(arguments, kind).words())})]
    name = claude_name(tool)
    if name in ("Read", "Edit", "Write"):
        with suppress(KeyError, TypeError, AttributeError, ValueError, ToolError):  # The tool refuses such a call.
            calls = _file_calls(name, values)
            return [ClaudeCall(x, fields | {"file_path": workspace.resolve(path)}) for x, path, fields in calls]
    fields = {RENAMED.get(name, {}).get(key, key): value for key, value in values.items()}
    if name in ("Grep", "Glob", "NotebookEdit"):
        fields |= {key: workspace.resolve(fields[key]) for key in PATH_FIELDS if isinstance(fields.get(key), str)}
    if name == "Bash" and isinstance(seconds := fields.pop("timeout", None), int | float):
        fields["timeout"] = round(1000 * seconds)
    if name == "Agent":
        given = (each.name for each in workspace.options.subagents if each.tool == tool and each.name)
        fields["subagent_type"] = next(given, claude_agent(tool))
    return [ClaudeCall(name, fields)]


def _file_calls(name: str, values: dict[str, Any]) -> list[tuple[str, str, dict[str, Any]]]:
    if "patch" in values:
        return [call for file in parse_patch(values["patch"]) for call in _patch_calls(file)]
    paths = values.get("paths") or [values[key] for key in ("path", "source", "target") if key in values]
    if name == "Read":
        fields = {key: values[key] for key in ("offset", "limit") if values.get(key)}
    elif name == "Write":
        fields = {"content": values.get("content", "")}
    else:
        edits = values.get("edits", ())
        fields = {
            "old_string": "\n".join(edit["find"] for edit in edits if edit.get("find")),
            "new_string": "\n".join(edit["replace"] for edit in edits),
            "replace_all": any(edit.get("all") for edit in edits),
        }
    return [(name, path, fields) for path in paths]


def _patch_calls(file: FilePatch) -> list[tuple[str, str, dict[str, Any]]]:
    old, new = ("".join(line for hunk in file.hunks for line in getattr(hunk, side)) for side in ("old", "new"))
    if file.path is None and file.target:
        return [("Write", file.target, {"content": new})]
    fields = {"old_string": old, "new_string": new, "replace_all": False}
    return [("Edit", path, fields) for path in dict.fromkeys((file.path, file.target)) if path]


def meets(condition: str, tool: str, call: ClaudeCall, folder: str, workspace: Workspace) -> bool:
    """`condition` is a permission rule. Where it cannot be decided, the hook runs."""
    name, specifier = split_rule(condition)
    name = SAME_AS.get(name, name)
    if not name:
        return True
    is_same = name == call.name or (name == "Edit" and call.name in claude_rules.WRITERS)
    if not is_same and (name in ("Bash", "Write") or not any(names_tool(own, tool) for own in own_tools(name))):
        return False
    if specifier in ("", "*"):
        return True
    with suppress(claude_rules.NotHonouredError):
        if name == "Bash":
            return _runs(specifier, str(call.input.get("command", "")))
        if name == "WebFetch":
            return matches(claude_rules.domain_pattern(specifier), url_spellings(str(call.input.get("url")))[0])
        if name == "Agent" and not re.match(claude_rules.AGENT_PARAMETER, specifier):
            return own_subagent(specifier) in (tool, own_subagent(call.input.get("subagent_type", "")))
    if name in claude_rules.READERS + claude_rules.WRITERS and call.path:
        project, user_home = workspace.options.project, os.path.realpath(workspace.options.policy.home or "/")
        anchors = claude_rules.Anchors(project=project, user_home=user_home, settings=folder, current=folder)
        with suppress(claude_rules.NotHonouredError):
            patterns = claude_rules.path_patterns(specifier, "allow", anchors)
            return any(path_matches(pattern, call.path, project) for pattern in patterns)
    return True


def _runs(specifier: str, text: str) -> bool:
    line, patterns = parse_line(text), claude_rules.command_patterns(specifier, "deny")
    program = specifier.partition(" ")[0]
    if line.unparsed or any(x.program == program and not all(word.known for word in x.words) for x in line.commands):
        return True
    return any(matches(pattern, command.text) for pattern in patterns for command in line.commands)
