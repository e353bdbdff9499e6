"""What the levels `edits` and `auto` let run unasked: what the sandbox confines and undo can take back."""

import os
import re
from collections.abc import Sequence

from teatro_core.messages.tasks import TaskOptions
from teatro_core.messages.tools import Intent
from teatro_core.util.project import is_within
from teatro_lib.policy import paths
from teatro_lib.policy.flags import parse_flags
from teatro_lib.policy.git import split_git
from teatro_lib.policy.hazards import DELETERS
from teatro_lib.policy.verdict import SessionContext
from teatro_lib.policy.words import Command, Word

AUTO_GROUND = "the level auto runs it in the sandbox"
TEMPORARY_FOLDERS = ("/tmp", "/var/tmp", "/dev/shm")
DEVICES = ("/dev/null", "/dev/zero", "/dev/urandom", "/dev/stdin", "/dev/stdout", "/dev/stderr")
DATA_FOLDERS = ("/home", "/Users", "/root", "/mnt", "/media", "/srv", *TEMPORARY_FOLDERS)
# These only read or add, or change what a checkpoint holds: files, the index, HEAD, branches, tags and stashes.
UNDOABLE_GIT = frozenset(
    """add am annotate apply archive bisect blame branch bundle cat-file check-attr check-ignore checkout cherry
    cherry-pick clean clone commit commit-tree count-objects describe diff diff-files diff-index diff-tree fetch
    for-each-ref format-patch fsck grep hash-object help init log ls-files ls-remote ls-tree merge merge-base merge-tree
    mv name-rev pull range-diff rebase reset restore rev-list rev-parse revert rm shortlog show show-branch show-ref
    stash status switch tag var verify-commit verify-tag version write-tree""".split()  # noqa: SIM905
)
# Of these subcommands, only the listed verbs do. The empty verb is the bare subcommand.
UNDOABLE_VERBS = {
    "lfs": ("", "env", "fetch", "ls-files", "pull", "status", "track", "untrack", "version"),
    "notes": ("", "list", "show"),
    "reflog": ("", "show"),
    "remote": ("", "add", "get-url", "show"),
    "submodule": ("", "status", "summary"),
    "worktree": ("list",),
}
CONFIG_READING_FLAGS = {"--global", "--local", "--system", "--get", "--list", "-l", "--show-origin"}
# It matches the arguments of a `find` that deletes only Python's bytecode and caches, which come back by themselves.
CACHE_SWEEP = (
    r"[\w./][\w./-]*( -type [df])? -name (__pycache__|\*\.pyc|\.(pytest|mypy|ruff)_cache)( -type [df])?( -prune)?"
    r" (-delete|-exec rm( -[rf]+)? \{\} [+;])"
)
NO_UNDO = "which undo cannot take back"


def runs_commands(options: TaskOptions, context: SessionContext) -> bool:
    """Whether the level lets a command in the sandbox run unasked."""
    # An executor that started under Landlock keeps it after bubblewrap is installed and the probe passes.
    has_sandbox = context.sandbox not in ("", "landlock") and options.sandbox.mode != "off"
    return options.approvals == "auto" and options.mode == "agent" and has_sandbox and not options.yolo


def objection_to_edit(intent: Intent, options: TaskOptions) -> str:
    """Says why a file tool's change needs an approval even at the level `edits`, if it does."""
    if intent.beyond_undo:
        return f"it changes {intent.beyond_undo}, {NO_UNDO}"
    for path in intent.writes:
        if not options.root_of(path) and (paths.is_inside(path, options) or not intent.own_scratch):
            return f"it changes {path}, {NO_UNDO}"
        if any(is_within(path, folder) for folder in options.policy.hook_folders):
            return f"git runs {paths.shown(path, options)} later, outside the sandbox"
    return ""


def is_scratch(path: str, options: TaskOptions) -> bool:
    """Whether a path is a harmless device or a temporary file, which a project's or a home's neighbour is not."""
    for folder in TEMPORARY_FOLDERS:
        if is_within(path, folder):
            top = os.path.join(folder, path[len(folder) + 1 :].partition("/")[0]).rstrip("/")
            is_kept = is_within(options.project, top) or is_within(options.policy.home, top)
            return path == folder or not (is_kept or paths.is_private(path, options))
    return path in DEVICES or path.startswith("/dev/fd/")


def is_users_data(path: str, options: TaskOptions) -> bool:
    """Whether a word that spells this path names the user's files outside the project, and no program or URL path."""
    if paths.is_inside(path, options) or is_scratch(path, options) or paths.is_skill_file(path, options):
        return False
    folders = (*DATA_FOLDERS, options.policy.home, os.path.dirname(options.project))
    return any(is_within(path, folder) for folder in folders if folder.strip("/"))


def removed_by(command: Command) -> Sequence[Word]:
    """Returns the words that name what a command deletes or moves away."""
    name, words = command.program, command.words[1:]
    operands = [word for word in words if not word.text.startswith("-")]
    find = command.outer or command
    if find.program == "find" and re.fullmatch(CACHE_SWEEP, " ".join(find.arguments)):
        return ()
    if name in DELETERS:
        return operands
    if name == "mv":
        return operands[:-1]
    if name == "rsync" and any(text.startswith("--del") for text in command.arguments):
        return operands[-1:]
    if name == "find" and "-delete" in command.arguments:
        end = next(n for n, word in enumerate(words) if word.text.startswith(("-", "(", "!")))
        return words[:end] or [Word(".")]
    return ()


def git_moves(command: Command) -> list[Word] | None:
    """Returns the folders given with `-C`, or None if git is sent to its repository in another way."""
    parsed = parse_flags(split_git(command.words[1:])[0], "-P -Cc= --no-pager --no-optional-locks --version --help")
    return parsed.flags.get("-C", []) if parsed else None


def git_beyond_undo(command: Command) -> str:
    """Says what a git command that is not read-only may do that no checkpoint holds, if anything."""
    name, *arguments = [word.text for word in split_git(command.words[1:])[1]] or ["help"]
    flags = [text for text in arguments if text.startswith("-")]
    letters = "".join(text for text in flags if not text.startswith("--"))
    if name == "clean" and "n" not in letters and "--dry-run" not in flags:
        if "x" in letters.lower() or letters.count("f") + flags.count("--force") > 1:
            return "deletes ignored files or nested repositories"
    elif name == "stash" and ("a" in letters or "--all" in flags):
        return "moves ignored files away"
    if "--recurse-submodules" in flags and name not in ("clone", "fetch", "grep", "ls-files"):
        return "changes submodules"
    if name == "config" and len(arguments) - len(flags) <= 1 and set(flags) <= CONFIG_READING_FLAGS:
        return ""
    if name == "config" and _sets_preference(split_git(command.words[1:])[1][1:]):
        return ""
    verb = next((text for text in arguments if not text.startswith("-")), "")
    if name in UNDOABLE_GIT or verb in UNDOABLE_VERBS.get(name, ()):
        return ""
    return "may change git's own data"


def _sets_preference(words: Sequence[Word]) -> bool:
    """Whether the arguments of `git config` change, in the repository's own file, a setting that undo restores."""
    from teatro_lib.git.git_config import is_preference

    parsed = parse_flags(words, "--local --add --replace-all --unset --unset-all --bool --int")
    names = [word.text for word in parsed.operands if word.text not in ("set", "unset")] if parsed else []
    return bool(names) and is_preference(names[0])
