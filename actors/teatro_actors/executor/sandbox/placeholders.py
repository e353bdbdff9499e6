"""Has git ignore the empty file that stands for a missing config include, or `git add -A` would commit it."""

import contextlib
import os
import re
from collections.abc import Callable

from teatro_actors.executor.sandbox.controls import pointer_target

REMARK = b"# Teatro's sandbox keeps an empty file here. Delete this rule if you fill it.\n"


def exclude(path: str) -> None:
    _edit_rules(path, lambda rules, rule: rules if rule in rules else rules + rule)


def remove(path: str) -> None:
    """Removes the rule, and the file unless the user has filled it."""
    with contextlib.suppress(OSError):
        if os.path.realpath(path) == path and not os.path.getsize(path):
            os.unlink(path)
    _edit_rules(path, lambda rules, rule: rules.replace(rule, b""))


def _edit_rules(path: str, edit: Callable[[bytes, bytes], bytes]) -> None:
    """`edit` gets the private ignore rules of the repository around `path`, and the rule for that path."""
    tree = os.path.dirname(path)
    while tree != "/" and not os.path.lexists(tree + "/.git"):
        tree = os.path.dirname(tree)
    name, own = path.removeprefix(tree), pointer_target(tree + "/.git")
    if not own or "/.git/" in name or "\n" in name:
        return
    common = pointer_target(own + "/commondir") or own
    rules = common + "/info/exclude"
    if os.path.realpath(rules) != rules or not os.path.isfile(common + "/HEAD"):  # A command can plant links there.
        return
    rule = b"\n" + REMARK + os.fsencode(re.sub(r"[\\*?\[ ]", r"\\\g<0>", name)) + b"\n"
    with contextlib.suppress(OSError):
        os.makedirs(os.path.dirname(rules), exist_ok=True)
        with open(os.open(rules, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW | os.O_NONBLOCK, 0o666), "r+b") as file:
            if (new := edit(old := file.read(), rule)) != old:
                file.seek(0)
                file.write(new)
                file.truncate()
