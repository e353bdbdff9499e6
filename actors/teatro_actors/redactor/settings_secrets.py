"""Keeps the secrets in a task's hooks and allow rules from the kernel, which journals its options."""

import hashlib

from msgspec.structs import replace

from teatro_core.messages.hooks import Hook
from teatro_core.messages.policy import EDIT_PATHS, READ_PATHS, Rule
from teatro_core.messages.tasks import TaskOptions
from teatro_lib.secrets.engine import RedactionScope

LOST = "This hook holds a secret, which was lost when Teatro restarted. The next task has it again."


def withheld(options: TaskOptions, scope: RedactionScope) -> TaskOptions:
    """The executor gets the real hooks from the redactor. The gate sees placeholders, so such a rule cannot match.

    Claude Code saves each command that is approved for good as a rule, with any token that it holds.
    """
    rules = options.policy.rules
    texts = [hook.command for hook in _all_hooks(options)] + [rule.pattern for rule in rules if _is_saved(rule)]
    if not texts or scope.scrub(joined := "\n".join(texts)) == joined:
        return options

    def masked(hooks: tuple[Hook, ...]) -> tuple[Hook, ...]:
        return tuple(hook if scope.scrub(hook.command) == hook.command else _stand_in(hook) for hook in hooks)

    kept = tuple(rule for rule in rules if not _is_saved(rule) or scope.scrub(rule.pattern) == rule.pattern)
    return replace(
        options,
        hooks=masked(options.hooks),
        subagents=tuple(replace(each, hooks=masked(each.hooks)) for each in options.subagents),
        policy=replace(options.policy, rules=kept),
    )


def with_real_hooks(options: TaskOptions, parents: TaskOptions) -> TaskOptions:
    """A subagent's options come from the kernel, and so have the stand-ins."""
    real = {_stand_in(hook): hook for hook in _all_hooks(parents)}
    return replace(options, hooks=tuple(real.get(hook, hook) for hook in options.hooks))


def _all_hooks(options: TaskOptions) -> list[Hook]:
    return [*options.hooks, *(hook for each in options.subagents for hook in each.hooks)]


def _is_saved(rule: Rule) -> bool:
    return rule.action == "allow" and rule.confined and rule.tool not in (READ_PATHS, EDIT_PATHS)


def _stand_in(hook: Hook) -> Hook:
    """It runs only in a task that was taken up from the journal. A guard then refuses the call."""
    digest = hashlib.sha256(hook.command.encode(errors="replace")).hexdigest()[:8]
    return replace(hook, command=f"echo '{LOST}' >&2; exit {2 if hook.event == 'beforeTool' else 1} # {digest}")
