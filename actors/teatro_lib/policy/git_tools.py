"""Judges a `git_*` call as the shell line that it stands for, under the tool's own rules and the shell's."""

import shlex

from msgspec.structs import replace

from teatro_core.messages.model import ToolDefinition
from teatro_core.messages.tasks import TaskOptions
from teatro_core.messages.tools import ToolSpec
from teatro_lib.git.calls import ACTING, READING, CreatePullRequest
from teatro_lib.policy.commands import LineCheck
from teatro_lib.policy.rules import ToolRules
from teatro_lib.policy.verdict import Findings, SessionContext
from teatro_lib.toolkit.spec import parse_arguments

SHELL = ToolSpec(
    definition=ToolDefinition(name="bash", description="", parameters={}), effect="execute", commands=("command",)
)


def check_git_call(
    spec: ToolSpec, arguments: str, options: TaskOptions, context: SessionContext, findings: Findings
) -> bool:
    """Adds to `findings`, and returns whether this is such a tool. Raises `BadArgumentsError`."""
    name = spec.definition.name
    kind = READING.get(name) or ACTING.get(name)
    if kind is None:
        return False
    words = parse_arguments(arguments, kind).words()
    line = shlex.join(words)
    rules, shell_rules = ToolRules(spec, options.policy, findings), ToolRules(SHELL, options.policy, findings)
    rules.restrictions += shell_rules.restrictions
    rules.allowances += shell_rules.allowances
    if name in READING:  # unlike the line, these run nothing that the repository names
        rules.restrict([line, " ".join(words)])
        return True
    publishes = kind is CreatePullRequest
    check = LineCheck(line, rules, options, replace(context, folder=options.folder), publishes, is_input=False)
    if check.leaves:  # these tools take no exported variable outside
        check.exported = frozenset()
    check.run()
    if publishes and not findings.mandatory and not rules.allowance([line]):  # where there is no sandbox to leave
        findings.require_approval("it opens a pull request", f"add a rule: {rules.suggestion('gh pr create')}")
    return True
