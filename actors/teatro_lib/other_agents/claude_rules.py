"""Translates Claude Code's permission rules, such as `Bash(git push *)` and `Read(./.env)`, into Teatro's."""

import os
import re
import shlex
from contextlib import suppress
from typing import Literal

from msgspec import Struct

from teatro_core.messages.policy import COMMAND_TOOLS, EDIT_PATHS, READ_PATHS, Rule
from teatro_core.util.project import is_within
from teatro_lib.other_agents.tool_names import MCP, NEED_NO_GRANT, SAME_AS, own_subagent, own_tools, split_rule
from teatro_lib.policy.patterns import REGEX_MARK

Action = Literal["deny", "require", "allow"]

MAX_RULE_LENGTH = 2000
READERS, WRITERS = ("Read", "Grep", "Glob"), ("Edit", "Write", "NotebookEdit")
CHECK_TOOLS = ("run_tests", "run_lint", "run_typecheck")
SHELL_PARAMETER = r"(command|description|timeout|run_in_background|dangerouslyDisableSandbox)\s*:"
AGENT_PARAMETER = r"(model|isolation|subagent_type|run_in_background|description|prompt|name|mode)\s*:"
# Teatro has nothing like these, so a rule that denies one holds already.
ABSENT_TOOLS = (
    r"Cd|Cron\w+|Enter\w+|ExitWorktree|Artifact|Monitor|PushNotification|RemoteTrigger|ScheduleWakeup|SendMessage"
    r"|Team\w+|ToolSearch|Workflow"
)
# Reading these is denied to save tokens. Builds need them, so the sandbox does not hide them.
BUILD_FILES = (
    r"(?:^|/)(?:node_modules|\.?venv|vendor|dist|build|out|target|bin|obj|coverage|logs?|te?mp|__pycache__|Pods"
    r"|\.(?:git|next|nuxt|turbo|gradle|tox|yarn|\w*cache))(?:/|$)"
    r"|(?:[.-]lock\w*(?:\.\w+)?|\.sum|\.log|\.pyc|\.map|\.min\.\w+)$"
)


class NotHonouredError(ValueError):
    """`is_harmless` marks a rule that has nothing to bind in Teatro."""

    def __init__(self, reason: str, is_harmless: bool = False) -> None:
        super().__init__(reason)
        self.is_harmless = is_harmless


class Anchors(Struct, frozen=True, kw_only=True):
    """Holds real folders. `/path` starts at `settings`, and `path` at `current`."""

    project: str
    user_home: str
    settings: str
    current: str


class Translation(Struct):
    """The fields add to those of the same name in `Policy`."""

    rules: list[Rule] = []
    disabled: list[str] = []
    hidden: list[str] = []


def translate(text: str, action: Action, anchors: Anchors, source: str) -> Translation:
    """Raises `NotHonouredError`."""
    name, specifier = split_rule(text)
    if not name or "\0" in text:
        raise NotHonouredError("it does not have the form Tool or Tool(pattern)")
    if len(text) > MAX_RULE_LENGTH:
        raise NotHonouredError(f"it is longer than {MAX_RULE_LENGTH:,} characters")
    name, specifier = SAME_AS.get(name, name), specifier.strip()

    def rules(tools: tuple[str, ...], patterns: list[str]) -> Translation:
        found = [(tool, pattern) for tool in tools for pattern in patterns]
        return Translation([Rule(tool=t, action=action, pattern=p, source=source, confined=True) for t, p in found])

    if action == "allow" and name in NEED_NO_GRANT:
        return Translation()
    if action == "allow" and name in READERS + WRITERS and specifier in ("", "*"):
        return rules((READ_PATHS if name in READERS else EDIT_PATHS,), ["./**"])
    if specifier in ("", "*") or (name == "Agent" and not re.match(AGENT_PARAMETER, specifier)):
        tools = _whole_tools(name, specifier, action)
        if action != "deny":
            return rules(tools, [""])
        # The rule binds the tools that stand for a command too, such as git's.
        return Translation(rules((COMMAND_TOOLS,), [""] if "bash" in tools else []).rules, list(tools))
    if name == "Bash" or (name == "PowerShell" and action != "allow"):
        return rules((COMMAND_TOOLS,), command_patterns(specifier, action))
    if name == "WebFetch":
        return rules(own_tools(name), [domain_pattern(specifier)])
    if name == "Skill":
        skill = _wildcards(re.sub(r"^/|[: ]\*$", "", specifier))
        return rules(own_tools(name), [f"{REGEX_MARK}(?i)^\\s*{skill}\\s*$"])
    if name not in READERS + WRITERS:
        _whole_tools(name, "", action)
        raise NotHonouredError("Teatro does not match this tool's parameters")
    if action == "allow" and name not in ("Read", "Edit"):
        raise NotHonouredError("Claude Code ignores it too: only Read and Edit take a path")
    patterns = path_patterns(specifier, action, anchors)
    if name in WRITERS or action != "deny":
        return rules((EDIT_PATHS if name in WRITERS else READ_PATHS,), patterns)
    # The project or the home folder may itself lie in a folder such as /tmp or /build.
    below = specifier.removeprefix(f"/{anchors.project}/").removeprefix(f"/{anchors.user_home}/")
    hidden = [] if re.search(BUILD_FILES, below) else [each for each in patterns if _can_hide(each, anchors)]
    return Translation(rules((READ_PATHS,), [each for each in patterns if each not in hidden]).rules, hidden=hidden)


def hiding_rule(path: object, anchors: Anchors) -> str:
    """Returns the deny rule for a path in `sandbox.filesystem.denyRead`, or nothing if the sandbox cannot hide it."""
    if not isinstance(path, str) or not path.strip() or path.startswith("!"):
        return ""
    # Here `/path` is absolute, and a relative path starts at the folder of the settings.
    if path.startswith("/"):
        rule = f"Read(//{path.lstrip('/')})"
    elif path == "~" or path.startswith("~/"):
        rule = f"Read({path})"
    else:
        rule = f"Read(/{path.removeprefix('./')})"
    with suppress(NotHonouredError):
        found = translate(rule, "deny", anchors, "")
        if found.hidden and not found.rules:
            return rule
    return ""


def _whole_tools(name: str, specifier: str, action: Action) -> tuple[str, ...]:
    if action == "allow" and "*" in (name.removeprefix(MCP).partition("__")[0] if name.startswith(MCP) else name):
        raise NotHonouredError("Claude Code ignores it too: an allow rule must name its tool or server")
    if name == "Agent" and specifier:
        return (own_subagent(specifier),)
    if not (tools := own_tools(name)):
        raise NotHonouredError(f"Teatro has no tool like {name[:80]}", bool(re.fullmatch(ABSENT_TOOLS, name)))
    if action == "allow":
        return tools
    if name == "Edit":
        return tuple(dict.fromkeys(tool for writer in WRITERS for tool in own_tools(writer)))
    if name.startswith(MCP) and "*" not in tools[0]:
        # The MCP host ends a name with a hash if it was too long, or held a sign that Claude Code writes as `_`.
        return (*tools, f"{tools[0][:57]}_{'[0-9a-f]' * 6}*")
    return tools + CHECK_TOOLS if "bash" in tools else tools


def command_patterns(specifier: str, action: Action) -> list[str]:
    """The gate matches each command of a line with its quotes removed, and for a restriction the whole line too."""
    if re.match(SHELL_PARAMETER, specifier) and not re.fullmatch(r"(command|timeout):\*", specifier):
        raise NotHonouredError("Teatro does not match this tool's parameters")
    written = " ".join(re.sub(r":\*$", " *", specifier).split())
    forms = [written]
    if re.search("['\"]", written):
        with suppress(ValueError):
            forms.append(" ".join(shlex.split(written)))
    return [_command_pattern(form, action) for form in dict.fromkeys(forms) if form]


def _command_pattern(written: str, action: Action) -> str:
    start, star, rest = written.partition("*")
    is_prefix = star and not rest and not start.startswith((REGEX_MARK, "^")) and not start.endswith("\\")
    if is_prefix and (start.endswith(" ") or action != "allow"):
        return start  # The gate can tell whether a variable might complete a prefix, which it cannot for a regex.
    ending = "(?: .*)?" if written.endswith(" *") else ""
    return f"{REGEX_MARK}(?s)^{_wildcards(written.removesuffix(' *'))}{ending}$"


def _wildcards(text: str, star: str = ".*") -> str:
    signs = re.findall(r"(?s)\\\*|\*+|.", text)
    return "".join(star if sign[0] == "*" else re.sub(r"[][\\.^$|?*+(){}]", r"\\\g<0>", sign[-1]) for sign in signs)


def domain_pattern(specifier: str) -> str:
    kind, _, domain = specifier.partition(":")
    domain = domain.strip().rstrip(".").lower()
    if kind.strip() != "domain" or not re.fullmatch(r"[\w.*-]+", domain):
        raise NotHonouredError("it does not have the form WebFetch(domain:HOST)")
    if domain == "*":
        return ""
    subdomains = r"[^/]+\." if domain.startswith("*.") else ""
    return rf"{REGEX_MARK}^https?://{subdomains}{_wildcards(domain.removeprefix('*.'), '[^./]*')}\.?(?::\d*)?/"


def path_patterns(specifier: str, action: Action, anchors: Anchors) -> list[str]:
    """Returns patterns for `path_matches`. Those in the project start with `./`, so they hold in its copies too."""
    if specifier.startswith("!"):
        raise NotHonouredError("Teatro's rules have no exceptions", is_harmless=True)
    text = re.sub(r"\\(.)", lambda escape: f"[{escape[1]}]" if escape[1] in "[*?" else escape[1], specifier)
    if text.startswith("//"):
        starts, text = ["/"], text[2:]
    elif text == "~" or text.startswith("~/"):
        starts, text = [anchors.user_home], text[2:]
    elif text.startswith("/"):
        starts, text = [anchors.settings], text[1:]
    else:
        text = text.removeprefix("./")
        starts = [anchors.current]
        name = text if action == "allow" else text.removesuffix("/**")
        if "/" not in name.rstrip("/") and name not in (".", "..", "**"):
            text = "**/" + text
        if action != "allow" and not is_within(anchors.settings, anchors.project):
            starts.append(anchors.project)  # A task in a subfolder can reach the whole project.
    found = [os.path.normpath(os.path.join(start, text)) for start in starts]
    if action != "allow":  # The gate sees real paths, so a rule that names a link must also name its target.
        named = [pattern.replace("/**/", "/", 1) for pattern in found]
        found += [real for path in named if (real := os.path.realpath(path)) != path]
    patterns = ("." + each[len(anchors.project) :] if is_within(each, anchors.project) else each for each in found)
    return list(dict.fromkeys("./**" if pattern == "." else pattern for pattern in patterns))


def _can_hide(pattern: str, anchors: Anchors) -> bool:
    """No command could run in a sandbox that hid the whole project, or a folder of the system."""
    if pattern.startswith("./"):
        return bool(pattern.strip("./*"))
    if pattern.startswith("/**/"):
        return bool(pattern.strip("/*"))
    fixed = os.path.dirname(re.split(r"[*?[]", pattern + "/")[0])
    is_above = is_within(anchors.project, fixed) and not pattern[len(fixed) :].strip("/*")
    return is_within(fixed, anchors.user_home) and not is_above
