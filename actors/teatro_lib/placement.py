"""Translates a task's options to a worker's paths. The gate and the worker's sandbox both use the result."""

from msgspec.structs import replace

from teatro_core.messages.hosts import Site
from teatro_core.messages.tasks import TaskOptions
from teatro_core.util.project import is_within


def at_site(options: TaskOptions, site: Site) -> TaskOptions:
    """Moves restrictions along with the project and the user's folder, and drops grants outside the project."""
    policy, sandbox = options.policy, options.sandbox

    def moved(path: str) -> str:
        for old, new in ((options.project, site.project), (policy.home, site.user_home)):
            if old and is_within(path, old):
                return new + path[len(old) :]
        return path

    def both(paths: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*paths, *map(moved, paths))))

    restrictions = [replace(rule, pattern=moved(rule.pattern)) for rule in policy.rules if rule.action != "allow"]
    policy = replace(
        policy,
        rules=tuple(dict.fromkeys((*policy.rules, *restrictions))),
        hidden=both(policy.hidden),
        writable=tuple(tuple(map(moved, patterns)) for patterns in policy.writable),
        base_paths=(),
        home=site.user_home,
        private=site.private,
        git_program=site.git_program,
    )
    writable = tuple(moved(path) for path in sandbox.writable if is_within(path, options.project))
    hidden = tuple(dict.fromkeys((*map(moved, sandbox.hidden), *site.hidden)))
    sandbox = replace(sandbox, writable=writable, hidden=hidden)
    return replace(options, project=site.project, folder=site.folder, added_folders=(), policy=policy, sandbox=sandbox)
