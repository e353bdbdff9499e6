"""The rules of one tool, applied to the texts that stand for a call."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from teatro_core.messages.policy import COMMAND_TOOLS, Policy, Rule
from teatro_core.messages.tools import ToolSpec
from teatro_lib.policy.patterns import REGEX_MARK, PatternError, allows, check_pattern, could_match, matches
from teatro_lib.policy.verdict import Findings, quoted

KINDS = {"deny": "deny", "require": "require-confirm", "allow": "allow"}


def names_tool(pattern: str, name: str) -> bool:
    return pattern == name or ("*" in pattern and fnmatchcase(name, pattern))


def is_disabled(name: str, policy: Policy) -> bool:
    """A disabled tool is neither shown nor run."""
    return any(names_tool(pattern, name) for pattern in policy.disabled)


def rules_of(spec: ToolSpec, policy: Policy) -> list[Rule]:
    name = spec.definition.name
    return [
        rule for rule in policy.rules if names_tool(rule.tool, name) or (rule.tool == COMMAND_TOOLS and spec.commands)
    ]


def describe(rule: Rule) -> str:
    pattern = quoted(rule.pattern) if rule.pattern else "for every call"
    return f"the {KINDS[rule.action]} rule {pattern}" + (f" in {rule.source}" if rule.source else "")


class ToolRules:
    """A rule that does not parse fails closed: as a restriction it covers every call, and as an allowance none."""

    def __init__(self, spec: ToolSpec, policy: Policy, findings: Findings) -> None:
        self.tool, self.traits = spec.definition.name, spec.traits
        self.findings = findings
        self.restrictions: list[Rule] = []
        self.allowances: list[Rule] = []
        for rule in rules_of(spec, policy) if policy.rules else ():
            try:
                check_pattern(rule.pattern)
            except PatternError:
                if rule.action != "allow":
                    self._enforce(rule, "does not parse, so it covers every call", "correct that rule")
            else:
                (self.allowances if rule.action == "allow" else self.restrictions).append(rule)

    def restrict(self, spellings: Iterable[str]) -> None:
        """Apply each deny and require-confirm rule that matches any spelling of a part of the call."""
        texts = list(dict.fromkeys(spellings))
        for rule in self.restrictions:
            if any(matches(rule.pattern, text) for text in texts):
                self._enforce(rule, "matches", "remove that rule")

    def restrict_unknown(self, beginning: str) -> None:
        """Ask where the rest of a command, once known, could complete a restricted prefix."""
        for rule in self.restrictions:
            if could_match(rule.pattern, beginning):
                self.findings.require_approval(f"{describe(rule)} may match once the command's arguments are known")

    def allowance(self, spellings: Sequence[str], but_not: str | None = None, is_url: bool = False) -> Rule | None:
        for rule in self.allowances:
            pattern = rule.pattern
            if is_url and not pattern.startswith(REGEX_MARK) and pattern.count("/") == 2 and pattern[-1] != "/":
                pattern += "/"  # a host's name is not a prefix of other hosts' names
            if any(allows(pattern, text) for text in spellings) and (but_not is None or not allows(pattern, but_not)):
                self.findings.grounds.append(f"{describe(rule)} matches")
                return rule
        return None

    def suggestion(self, pattern: str) -> str:
        """The command that adds an allow rule."""
        import shlex

        return f"teatro safety allow {shlex.quote(self.tool)} {shlex.quote(pattern)}" if len(pattern) < 200 else ""

    def _enforce(self, rule: Rule, how: str, remedy: str) -> None:
        report = self.findings.refuse if rule.action == "deny" else self.findings.require_approval
        report(f"{describe(rule)} {how}", remedy)
