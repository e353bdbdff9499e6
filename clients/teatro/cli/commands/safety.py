"""`teatro safety`"""

import os
from typing import Annotated

import typer
from msgspec.structs import replace

from teatro.cli.common import FolderOption, JsonFlag, print_json, print_listing, warn, working_folder
from teatro.cli.settings_common import load, say, say_fields, scope_of, warn_if_untrusted
from teatro.config import manage_policy
from teatro.config.modes import choose_mode
from teatro.config.options import task_options
from teatro.config.policy import Action, build_policy
from teatro.config.resolve import Overrides, chooser_for
from teatro.sdk.sync import Client
from teatro_core.messages.policy import Mode, Policy
from teatro_core.messages.sandbox import SandboxMode
from teatro_core.messages.tasks import TaskOptions
from teatro_core.messages.tools import ToolSpec
from teatro_core.runtime.errors import NotFoundError, UsageError
from teatro_core.runtime.home import Home
from teatro_lib.policy.rules import KINDS, is_disabled
from teatro_lib.sandbox_support import available_mechanism
from teatro_lib.settings.edit import Scope
from teatro_lib.settings.layers import Loaded

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    help="Decide which tool calls run, ask or are refused.",
    epilog="Example: teatro safety deny bash 're:^rm -rf'",
)

Tool = Annotated[str, typer.Argument(metavar="TOOL", help="A tool's name, in which * stands for any text.")]
Pattern = Annotated[str, typer.Argument(metavar="PATTERN", help="A literal prefix, or a regex after re:.")]
InHome = Annotated[bool, typer.Option("--global", help="Edit the home's settings, for every project.")]
InProject = Annotated[bool, typer.Option("--project", help="Edit the project's settings, which is the default.")]


@app.command("tool", epilog="Example: teatro safety tool")
def list_tools(folder: FolderOption = None, as_json: JsonFlag = False) -> None:
    """List every tool with its status and its number of rules."""
    print_listing(
        manage_policy.tool_rows(_tools(folder), _policy(load(folder))),
        {
            "TOOL": lambda row: row.tool,
            "EFFECT": lambda row: row.effect,
            "STATUS": lambda row: "disabled" if row.disabled else "enabled",
            "DENY": lambda row: row.deny,
            "REQUIRE": lambda row: row.require_confirm,
            "ALLOW": lambda row: row.allow,
        },
        as_json,
    )


@app.command("list", epilog="Example: teatro safety list --json")
def list_rules(folder: FolderOption = None, as_json: JsonFlag = False) -> None:
    """List the rules in force, strictest first."""
    print_listing(
        manage_policy.rule_rows(_policy(load(folder))),
        {
            "TOOL": lambda row: row.tool or "(all)",
            "RULE": lambda row: row.kind,
            "PATTERN": lambda row: f"'{row.pattern}'" if row.pattern else "",
            "SOURCE": lambda row: row.source,
        },
        as_json,
        "There are no rules. Add one with `teatro safety allow`, `deny` or `require`.",
    )


@app.command(epilog="Example: teatro safety init --global")
def init(in_home: InHome = False, project: InProject = False, folder: FolderOption = None) -> None:
    """Create a policy.json to fill in."""
    path, is_new = manage_policy.create_policy_file(_scope(folder, project, in_home))
    say(f"Created {path}." if is_new else f"{path} is already there, and was left as it is.")


@app.command(epilog="Example: teatro safety disable web_fetch")
def disable(tool: Tool, in_home: InHome = False, project: InProject = False, folder: FolderOption = None) -> None:
    """Hide a tool from the model, and refuse its calls."""
    _known_tool(tool, folder)
    say(f"Disabled {tool} in {manage_policy.set_disabled(_scope(folder, project, in_home), tool, True)}.")


@app.command(epilog="Example: teatro safety enable web_fetch")
def enable(tool: Tool, in_home: InHome = False, project: InProject = False, folder: FolderOption = None) -> None:
    """Put a disabled tool back."""
    if not is_disabled(tool, build_policy(load(folder)).policy):
        _known_tool(tool, folder)
    manage_policy.set_disabled(_scope(folder, project, in_home), tool, False)
    loaded = load(folder)
    for name in build_policy(loaded).policy.disabled:
        if is_disabled(tool, Policy((name,))):
            path = (*manage_policy.RULES, name, "disabled")
            is_kept = any(layer.kind == "kept" for layer in loaded.sources.get(path, ()))
            remedy = "Run `teatro trust`." if is_kept else "Enable that one there."
            raise UsageError(f"{tool} is still disabled, by the entry {name} in {loaded.source_of(path)}. {remedy}")
    say(f"{tool} is enabled.")


def _rule_command(action: Action, purpose: str) -> None:
    @app.command(action, help=purpose, epilog=f'Example: teatro safety {action} bash "npm run"')
    def add(
        tool: Tool, pattern: Pattern, in_home: InHome = False, project: InProject = False, folder: FolderOption = None
    ) -> None:
        if not pattern:
            raise UsageError("The pattern is empty. To cover every call, write 're:.*'.")
        spec = _known_tool(tool, folder)
        if spec and spec.effect == "none":
            raise UsageError(f"{tool} touches nothing, so it takes no patterns. It can only be disabled.")
        path = manage_policy.add_rule(_scope(folder, project, in_home), tool, action, pattern)
        say(f"Added the {KINDS[action]} rule '{pattern}' for {tool} to {path}.")
        if manage_policy.looks_like_regex(pattern):
            warn("This pattern is a literal prefix, with no wildcards. For a regex, start it with re:.")
        if action == "allow":
            warn_if_untrusted(load(folder))


_rule_command("allow", "Let matching calls run unasked.")
_rule_command("deny", "Refuse matching calls.")
_rule_command("require", "Ask before matching calls, even under --yolo.")


@app.command(epilog='Example: teatro safety unset bash "git push"')
def unset(
    tool: Tool,
    pattern: Annotated[str | None, typer.Argument(metavar="[PATTERN]", help="Exactly as it was added.")] = None,
    in_home: InHome = False,
    project: InProject = False,
    folder: FolderOption = None,
) -> None:
    """Remove one pattern, or all of a tool's rules."""
    try:
        path = manage_policy.remove_rules(_scope(folder, project, in_home), tool, pattern)
    except NotFoundError:
        warn_if_untrusted(load(folder))  # the rule may have left its file already, and still hold
        raise
    say(f"Removed {'the rules' if pattern is None else repr(pattern)} for {tool} from {path}.")


@app.command(epilog="Example: teatro safety check bash command='git push' --yolo")
def check(
    tool: Annotated[str, typer.Argument(metavar="TOOL")],
    arguments: Annotated[list[str] | None, typer.Argument(metavar="[NAME=VALUE]...")] = None,
    yolo: Annotated[bool, typer.Option("-a", "--approve", "--yolo", help="Judge it as under --yolo.")] = False,
    mode: Annotated[Mode | None, typer.Option("--mode", help="Judge it in this mode.")] = None,
    sandbox: Annotated[SandboxMode | None, typer.Option("--sandbox", help="Judge it with this sandbox.")] = None,
    folder: FolderOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Say what would happen to a call, and which rule decides. Nothing runs."""
    loaded = chooser_for(Home(), working_folder(folder), os.environ, Overrides(mode=mode, sandbox=sandbox)).loaded
    options = replace(_options(loaded), yolo=yolo, mode=choose_mode(loaded.settings.mode, False, "")[0])
    verdict = manage_policy.try_call(tool, arguments or [], _tools(folder), options, available_mechanism(Home()))
    if as_json:
        print_json(verdict)
        return
    say_fields(
        {
            "Verdict": verdict.action + (", to run outside the sandbox" if verdict.unconfined else ""),
            "Because": verdict.reason,
            '"Always" covers': ", ".join(verdict.scopes),
            "To allow it": verdict.remedy,
        }
    )


def _scope(folder: str | None, project: bool, in_home: bool) -> Scope:
    return scope_of(folder, project or not in_home, in_home)


def _policy(loaded: Loaded) -> Policy:
    return _options(loaded).policy


def _options(loaded: Loaded) -> TaskOptions:
    warn_if_untrusted(loaded)
    built = build_policy(loaded)
    for notice in built.notices:
        warn(notice)
    return task_options(loaded, (), built)


def _tools(folder: str | None) -> list[ToolSpec]:
    """Those that rules bind. Of the tools that no model is offered, only the merge of a subagent's work is gated."""
    with Client(folder) as client:
        return [spec for spec in client.tools() if not spec.hidden or spec.definition.name == "merge_checkout"]


def _known_tool(tool: str, folder: str | None) -> ToolSpec | None:
    spec = manage_policy.check_tool_name(tool, _tools(folder))
    if spec is None and "*" not in tool:
        warn(f"There is no tool {tool!r} now. `teatro safety tool` lists those that there are.")
    return spec
